//! Exponentials and logarithms.

use core::f64::consts::{LN_2, LOG2_E, LOG10_2, LOG10_E, SQRT_2};

use super::{Binary32, clamp, polynomial, round};

/// The first 12 bits of ln 2: few enough that its product with any exponent is exact.
const LN_2_HIGH: f64 = 2839.0 / 4096.0;
const LN_2_LOW: f64 = LN_2 - LN_2_HIGH;

/// `n` and `p` such that `exp(x) = 2^n * (1 + p)`.
#[inline(always)]
pub(super) fn exp_parts<V: Binary32>(x: V) -> (V, V) {
    let n = round(x * x.constant(LOG2_E));
    let rest = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x));
    let series = [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
    (n, (rest * rest).mul_add(polynomial(rest, series), rest))
}

/// `x * 2^n`. Scaling in two halves reaches the subnormal numbers, zero and infinity.
#[inline(always)]
pub(super) fn scaled<V: Binary32>(x: V, n: V) -> V {
    if let Some(scaled) = x.scale_at_once(n) {
        return scaled;
    }
    let half = round(n * x.constant(0.5));
    x * half.power_of_two() * (n - half).power_of_two()
}

#[inline(always)]
pub fn exp<V: Binary32>(x: V) -> V {
    let (n, p) = exp_parts(clamp(x, -105.0, 89.0));
    scaled(p + x.constant(1.0), n)
}

/// 2^x, from -1/2 to 1/2.
pub(super) const POWER: [f64; 6] =
    [1.0, 0.693_146_977_5, 0.240_222_419_3, 0.055_507_338_31, 9.671_523_296e-3, 1.326_473_192e-3];

#[inline(always)]
pub fn exp_of_negative<V: Binary32>(x: V) -> V {
    // At the limit the power's bits are those of 0.
    let (x, log2_e, large) = (clamp(x, -88.0, 0.0), x.constant(LOG2_E), x.constant(12_582_912.0));
    let whole = x.mul_add(log2_e, large) - large;
    polynomial(x.mul_add(log2_e, -whole), POWER) * whole.power_of_two()
}

#[inline(always)]
pub fn exp_m1<V: Binary32>(x: V) -> V {
    let (n, p) = exp_parts(clamp(x, -20.0, 89.0));
    let one = x.constant(1.0);
    // 2^n (p + 1 - 2^-n), in which the 1 is dropped once it is too small to matter.
    scaled(p + (one - clamp(-n, -100.0, 100.0).power_of_two()), n).copysign(x)
}

/// `n` and `small` such that `ln(x) = n ln 2 + small`, the latter as a large and a small part.
#[inline(always)]
fn ln_parts<V: Binary32>(x: V) -> (V, V, V) {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let subnormal = x.less(x.constant(f32::MIN_POSITIVE.into()));
    let (mantissa, exponent) = V::select(subnormal, x * x.constant(16_777_216.0), x).split();
    let exponent = exponent - V::select(subnormal, x.constant(24.0), zero);

    let high = x.constant(SQRT_2).less(mantissa);
    let f = V::select(high, mantissa * x.constant(0.5), mantissa) - one;
    // With s = f / (2 + f), ln(1 + f) = 2s + 2s³/3 + .., and 2s = f - s f.
    let s = f / (f + x.constant(2.0));
    let tail = s * s * polynomial(s * s, [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    (exponent + V::select(high, one, zero), f, s * (tail - f))
}

/// `finite` if `x` is positive and finite, and else what any logarithm of it is.
#[inline(always)]
fn logarithm<V: Binary32>(x: V, finite: V) -> V {
    let (zero, infinity) = (x.constant(0.0), x.constant(f64::INFINITY));
    let positive = V::select(x.less(infinity), finite, x);
    V::select(x.less(zero), x.constant(f64::NAN), V::select(x.equals(zero), -infinity, positive))
}

/// `ln(x) + correction`, if that is small.
#[inline(always)]
fn ln_plus<V: Binary32>(x: V, correction: Option<V>) -> V {
    let (n, large, small) = ln_parts(x);
    let small = match correction {
        Some(correction) => small + correction,
        None => small,
    };
    logarithm(x, n.mul_add(x.constant(LN_2_HIGH), n.mul_add(x.constant(LN_2_LOW), small) + large))
}

#[inline(always)]
pub fn ln<V: Binary32>(x: V) -> V {
    ln_plus(x, None)
}

#[inline(always)]
pub fn ln_1p<V: Binary32>(x: V) -> V {
    let one = x.constant(1.0);
    let sum = x + one;
    // What the sum lost to rounding, times the logarithm's slope.
    ln_plus(sum, Some((x - (sum - one)) / sum)).copysign(x)
}

#[inline(always)]
pub fn log2<V: Binary32>(x: V) -> V {
    let (n, large, small) = ln_parts(x);
    logarithm(x, (large + small).mul_add(x.constant(LOG2_E), n))
}

#[inline(always)]
pub fn log10<V: Binary32>(x: V) -> V {
    /// The first 12 bits of the logarithm of 2, as for `LN_2_HIGH`.
    const HIGH: f64 = 1233.0 / 4096.0;
    let (n, large, small) = ln_parts(x);
    let rest = (large + small).mul_add(x.constant(LOG10_E), n * x.constant(LOG10_2 - HIGH));
    logarithm(x, n.mul_add(x.constant(HIGH), rest))
}
