//! `exp`, `ln` and `tanh` on vectors of `f32`.
//!
//! Each reduces its argument to a short interval and sums a Taylor series there. The tests at the
//! end state their largest errors.

use core::f64::consts::{LN_2, LOG2_E, SQRT_2};

use super::Vector;

/// A vector with the bit layout of `f32`.
pub trait Binary32: Vector<Scalar = f32> {
    /// 2 to the power of a whole number from -126 to 127.
    fn power_of_two(self) -> Self;
    /// The mantissa, from 1 to under 2, and the exponent of a positive normal number.
    fn split(self) -> (Self, Self);
}

/// The first 12 bits of ln 2: few enough that its product with any exponent is exact.
const LN_2_HIGH: f64 = 2839.0 / 4096.0;
const LN_2_LOW: f64 = LN_2 - LN_2_HIGH;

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
    let (low, high) = (x.constant(low), x.constant(high));
    V::select(x.less(low), low, V::select(high.less(x), high, x))
}

/// `n` and `p` such that `exp(x) = 2^n * (1 + p)`.
#[inline(always)]
fn exp_parts<V: Binary32>(x: V) -> (V, V) {
    let n = round(x * x.constant(LOG2_E));
    let rest = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x));
    let factorials = [2.0, 6.0, 24.0, 120.0, 720.0, 5040.0];
    (n, (rest * rest).mul_add(polynomial(rest, factorials.map(f64::recip)), rest))
}

#[inline(always)]
pub fn exp<V: Binary32>(x: V) -> V {
    let (n, p) = exp_parts(clamp(x, -105.0, 89.0));
    // Scaling in two halves reaches the subnormal numbers, zero and infinity.
    let half = round(n * x.constant(0.5));
    (p + x.constant(1.0)) * half.power_of_two() * (n - half).power_of_two()
}

#[inline(always)]
pub fn tanh<V: Binary32>(x: V) -> V {
    let (n, p) = exp_parts(clamp(x.abs() + x.abs(), 0.0, 20.0));
    let scale = n.power_of_two();
    let exp_minus_one = scale.mul_add(p, scale - x.constant(1.0));
    let size = exp_minus_one / (exp_minus_one + x.constant(2.0));
    let zero = x.constant(0.0);
    V::select(x.less(zero), -size, V::select(x.equals(zero), x, size))
}

#[inline(always)]
pub fn ln<V: Binary32>(x: V) -> V {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let subnormal = x.less(x.constant(f32::MIN_POSITIVE.into()));
    let (mantissa, exponent) = V::select(subnormal, x * x.constant(16_777_216.0), x).split();
    let exponent = exponent - V::select(subnormal, x.constant(24.0), zero);
    let high = x.constant(SQRT_2).less(mantissa);
    let f = V::select(high, mantissa * x.constant(0.5), mantissa) - one;
    let exponent = exponent + V::select(high, one, zero);

    // With s = f / (2 + f), ln(1 + f) = 2s + 2s³/3 + .., and 2s = f - s f.
    let s = f / (f + x.constant(2.0));
    let tail = s * s * polynomial(s * s, [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let small = exponent.mul_add(x.constant(LN_2_LOW), s * (tail - f)) + f;
    let finite = exponent.mul_add(x.constant(LN_2_HIGH), small);

    let infinity = x.constant(f64::INFINITY);
    let positive = V::select(x.less(infinity), finite, x);
    V::select(x.less(zero), x.constant(f64::NAN), V::select(x.equals(zero), -infinity, positive))
}

#[cfg(test)]
mod tests {
    use crate::kernel::elementwise::{Unary, map};
    use crate::simd::{Level, Operand};

    type Exact = fn(f64) -> f64;

    /// Each function's largest error, in units in the last place of the exact result.
    const BOUNDS: [(Unary, Exact, f64); 4] = [
        (Unary::Exp, f64::exp, 1.5),
        (Unary::Ln, f64::ln, 1.5),
        (Unary::Tanh, f64::tanh, 3.0),
        (Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 3.0),
    ];

    fn check(level: Level, inputs: &[f32]) {
        let mut outputs = vec![0.0; inputs.len()];
        for (function, exact, bound) in BOUNDS {
            map(level, function, Operand::Slice(inputs), &mut outputs);
            for (&x, &y) in inputs.iter().zip(&outputs) {
                let expected = exact(x.into());
                let rounded = expected as f32;
                let unit = f64::from(rounded.abs()) - f64::from(rounded.abs().next_down());
                let close = (f64::from(y) - expected).abs() <= bound * unit && rounded.is_finite();
                let same = y == rounded || (y.is_nan() && rounded.is_nan());
                assert!(
                    same || close,
                    "{function:?}({x:e}) = {y:e}, not {expected:e}, at {level:?}"
                );
            }
        }
    }

    #[test]
    fn a_sample_of_all_f32_is_within_the_bounds() {
        let mut inputs: Vec<f32> = (0..=u32::MAX).step_by(40_009).map(f32::from_bits).collect();
        inputs.extend([0.0, -0.0, 1.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY]);
        inputs.extend([88.7228, 88.7229, -87.34, -103.9, -104.0, f32::MIN_POSITIVE, 1e-45]);
        for level in Level::all().into_iter().skip(1) {
            check(level, &inputs);
        }
    }

    #[test]
    #[ignore = "takes minutes: run it with --release"]
    fn every_f32_is_within_the_bounds() {
        for high in 0..1 << 16 {
            let inputs: Vec<f32> =
                (0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect();
            check(Level::best(), &inputs);
        }
    }
}
