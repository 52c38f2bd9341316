//! The hyperbolic functions, their inverses, and the error function.

use core::f64::consts::LN_2;

use super::exponential::{POWER, exp, exp_parts, ln_1p, scaled};
use super::{Binary32, clamp, polynomial, round};

/// Half of `exp(|x|)`, which overflows later than that.
#[inline(always)]
fn half_exp<V: Binary32>(x: V) -> V {
    let (n, p) = exp_parts(clamp(x.abs(), 0.0, 90.0));
    scaled(p + x.constant(1.0), n - x.constant(1.0))
}

#[inline(always)]
pub fn sinh<V: Binary32>(x: V) -> V {
    let series = [1.0 / 6.0, 1.0 / 120.0, 1.0 / 5040.0, 1.0 / 362_880.0, 1.0 / 39_916_800.0];
    let (small, large) = ((x * x * x).mul_add(polynomial(x * x, series), x), half_exp(x));
    V::select(x.abs().less(x.constant(1.0)), small, large - x.constant(0.25) / large).copysign(x)
}

#[inline(always)]
pub fn cosh<V: Binary32>(x: V) -> V {
    let large = half_exp(x);
    large + x.constant(0.25) / large
}

#[inline(always)]
pub fn tanh<V: Binary32>(x: V) -> V {
    let (n, p) = exp_parts(clamp(x.abs() + x.abs(), 0.0, 20.0));
    let scale = n.power_of_two();
    let exp_minus_one = scale.mul_add(p, scale - x.constant(1.0));
    (exp_minus_one / (exp_minus_one + x.constant(2.0))).copysign(x)
}

#[inline(always)]
pub fn gate_tanh<V: Binary32>(x: V) -> V {
    // tanh(x) / x as a quotient of polynomials in x², fitted up to 9.
    const ABOVE: [f64; 5] =
        [1.0, 0.133_839_804_8, 3.498_996_323e-3, 2.066_126_669e-5, 1.341_982_775e-8];
    const BELOW: [f64; 5] =
        [1.0, 0.467_173_019_6, 2.589_020_731e-2, 3.291_038_778e-4, 7.804_731_735e-7];
    let x = clamp(x, -9.0, 9.0);
    clamp(x * polynomial(x * x, ABOVE) / polynomial(x * x, BELOW), -1.0, 1.0)
}

/// `ln(1 + excess)` or, if `x` is so large that its square would overflow, `ln(2x)`.
#[inline(always)]
fn area<V: Binary32>(x: V, excess: V) -> V {
    let is_large = x.constant(1e10).less(x);
    ln_1p(V::select(is_large, x, excess)) + V::select(is_large, x.constant(LN_2), x.constant(0.0))
}

#[inline(always)]
pub fn asinh<V: Binary32>(x: V) -> V {
    let (size, one) = (x.abs(), x.constant(1.0));
    area(size, size + x * x / (one + x.mul_add(x, one).sqrt())).copysign(x)
}

#[inline(always)]
pub fn acosh<V: Binary32>(x: V) -> V {
    let over = x - x.constant(1.0);
    // The first root makes NaN of all that is under 1.
    area(x, over.sqrt().mul_add((x + x.constant(1.0)).sqrt(), over))
}

#[inline(always)]
pub fn atanh<V: Binary32>(x: V) -> V {
    let size = x.abs();
    (ln_1p((size + size) / (x.constant(1.0) - size)) * x.constant(0.5)).copysign(x)
}

#[inline(always)]
pub fn erf<V: Binary32>(x: V) -> V {
    // erf(x) / x - 1, in x², up to 1.
    const NEAR: [f64; 7] = [
        0.128_379_165_8,
        -0.376_126_266_7,
        0.112_835_947_2,
        -0.026_854_212_01,
        0.005_189_087_423,
        -0.000_801_686_428_1,
        7.875_875_045e-5,
    ];
    // ln(1 - erf(x)), in x - 1, from 1 to 4.
    const TAIL: [f64; 9] = [
        -1.849_605_507,
        -2.638_967_7,
        -0.843_104_741_6,
        -0.041_575_740_36,
        0.010_077_808_04,
        -0.002_054_300_961,
        0.000_320_239_568_4,
        -3.296_083_179e-5,
        1.637_151_451e-6,
    ];
    let one = x.constant(1.0);
    let far = one - exp(polynomial(clamp(x.abs(), 1.0, 4.0) - one, TAIL));
    V::select(x.abs().less(one), x.mul_add(polynomial(x * x, NEAR), x), far).copysign(x)
}

#[inline(always)]
pub fn normal_cdf<V: Binary32>(x: V) -> V {
    // log2 of the tail beyond x, fitted up to `END` for the least absolute error.
    const TAIL: [f64; 9] = [
        -1.0,
        -1.151_108_095,
        -0.459_175_226_9,
        -0.052_616_399_88,
        7.260_941_583e-3,
        -3.028_470_738e-4,
        -1.126_166_305e-4,
        2.308_257_639e-5,
        -1.421_968_507e-6,
    ];
    const END: f64 = 5.75;
    let (zero, exponent) = (x.constant(0.0), polynomial(x.abs(), TAIL));
    let whole = round(exponent);
    let tail = V::select(
        x.constant(END).less(x.abs()),
        zero,
        polynomial(exponent - whole, POWER) * whole.power_of_two(),
    );
    V::select(x.less(zero), tail, x.constant(1.0) - tail)
}
