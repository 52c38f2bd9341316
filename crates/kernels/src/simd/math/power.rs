//! Powers and cube roots.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::Binary32;
use super::exponential::{exp, ln};
use crate::simd::MAX_LANES;

#[inline(always)]
pub fn cbrt<V: Binary32>(x: V) -> V {
    let (size, third) = (x.abs(), x.constant(1.0 / 3.0));
    let guess = exp(ln(size) * third);
    let root = (size / (guess * guess) - guess).mul_add(third, guess);
    // Zeros and infinities are their own roots.
    V::select((x + x).equals(x), x, root.copysign(x))
}

/// `base`, which is positive and finite, to a power.
///
/// The logarithm needs more bits than an `f32` has. This has no branches, so that a loop over it
/// becomes vector code.
#[inline(always)]
fn positive_power(base: f32, exponent: f32) -> f32 {
    /// Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    let bits = f64::from(base).to_bits();
    let twos = (bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let mantissa = f64::from_bits(bits.wrapping_sub((i64::from(twos) << 52) as u64));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let series = [11.0, 9.0, 7.0, 5.0, 3.0, 1.0]
        .iter()
        .fold(1.0 / 13.0, |sum, odd| sum * (s * s) + 1.0 / odd);
    let logarithm = (f64::from(twos) + 2.0 * LOG2_E * s * series) * f64::from(exponent);

    let logarithm = logarithm.clamp(-200.0, 200.0);
    let whole = logarithm + ROUNDER;
    let rest = (logarithm - (whole - ROUNDER)) * LN_2;
    let factorials = [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0];
    let series =
        factorials.iter().fold(1.0 / 40320.0, |sum, factorial| sum * rest + 1.0 / factorial);
    (series * f64::from_bits(whole.to_bits().wrapping_add(1023) << 52)) as f32
}

#[inline(always)]
pub fn pow<V: Binary32>(base: V, exponent: V) -> V {
    let (mut sizes, mut exponents) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
    base.abs().store(&mut sizes);
    exponent.store(&mut exponents);
    for lane in 0..V::LANES {
        sizes[lane] = positive_power(sizes[lane], exponents[lane]);
    }

    // The rest is C's table of special cases.
    let (zero, one, infinity) =
        (base.constant(0.0), base.constant(1.0), base.constant(f64::INFINITY));
    let is_extreme = (base + base).equals(base);
    let extreme = V::select(exponent.less(zero), one / base.abs(), base.abs());
    let size = V::select(is_extreme, extreme, V::load(base.token(), &sizes));
    let size = V::select(
        base.abs().equals(one),
        V::select(exponent.abs().equals(infinity), one, size),
        size,
    );

    let half = exponent * base.constant(0.5);
    let of_fraction = V::select(is_extreme | zero.less(base), size, base.constant(f64::NAN));
    let of_whole = V::select(half.floor().equals(half), size, size.copysign(base));
    let signed = V::select(exponent.floor().equals(exponent), of_whole, of_fraction);
    let signed = V::select(base.is_nan() | exponent.is_nan(), base + exponent, signed);
    V::select(exponent.equals(zero) | base.equals(one), one, signed)
}
