//! Elementary functions on vectors of `f32`.
//!
//! Each reduces its argument to a short interval, and there sums a Taylor series or a polynomial that
//! agrees with it at Chebyshev's points. `elementwise/accuracy.rs` states their largest errors.

mod circular;
mod exponential;
mod hyperbolic;
mod power;

pub use circular::{acos, asin, atan, atan2, cos, sin, tan};
pub use exponential::{exp, exp_m1, exp_of_negative, ln, ln_1p, log2, log10};
pub use hyperbolic::{acosh, asinh, atanh, cosh, erf, gate_tanh, normal_cdf, sinh, tanh};
pub use power::{cbrt, pow};

use super::Vector;

/// Passes each function to the macro `$then`, with `libm`'s names for it in `f32` and `f64`.
macro_rules! elementary_functions {
    ($then:ident) => {
        $then! {
            exp() expf exp;
            exp_m1() expm1f expm1;
            ln() logf log;
            ln_1p() log1pf log1p;
            log2() log2f log2;
            log10() log10f log10;
            cbrt() cbrtf cbrt;
            pow(exponent) powf pow;
            sin() sinf sin;
            cos() cosf cos;
            tan() tanf tan;
            asin() asinf asin;
            acos() acosf acos;
            atan() atanf atan;
            atan2(x) atan2f atan2;
            sinh() sinhf sinh;
            cosh() coshf cosh;
            tanh() tanhf tanh;
            asinh() asinhf asinh;
            acosh() acoshf acosh;
            atanh() atanhf atanh;
            erf() erff erf;
        }
    };
}
pub(super) use elementary_functions;

/// A vector with the bit layout of `f32`.
pub trait Binary32: Vector<Scalar = f32> {
    /// 2 to the power of a whole number from -126 to 127.
    fn power_of_two(self) -> Self;
    /// The mantissa, from 1 to under 2, and the exponent of a positive normal number.
    fn split(self) -> (Self, Self);
    /// Whether any lane is true.
    fn any(mask: Self::Mask) -> bool;
}

/// `coefficients[0] + coefficients[1] * x + ..`
#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f64; N]) -> V {
    let mut sum = x.constant(coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.constant(coefficients[power]));
    }
    sum
}

/// The nearest whole number: an `f32` as large as 1.5 × 2^23 has no bits left for a fraction.
#[inline(always)]
fn round<V: Binary32>(x: V) -> V {
    let large = x.constant(12_582_912.0);
    (x + large) - large
}

/// Keeps NaN, as both comparisons are false for it.
#[inline(always)]
fn clamp<V: Vector>(x: V, low: f64, high: f64) -> V {
    x.clamp(low, high)
}
