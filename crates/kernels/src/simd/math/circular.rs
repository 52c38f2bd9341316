//! Sine, cosine, tangent and their inverses.

use core::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI};

use super::{Binary32, polynomial, round};
use crate::simd::MAX_LANES;

/// π/2 in pieces of 12 bits, so that the product of each with up to 4,096 is exact.
const QUARTER_TURN: [f64; 5] = [
    3216.0 / (1_u64 << 11) as f64,
    4058.0 / (1_u64 << 23) as f64,
    2594.0 / (1_u64 << 35) as f64,
    360.0 / (1_u64 << 47) as f64,
    5.390_302_858_158_119e-15,
];

/// Beyond this, there are too many quarter turns to take off exactly.
const FAR: f32 = 6400.0;

/// The nearest whole number of quarter turns, and the sine and cosine of what is left.
#[inline(always)]
fn reduce<V: Binary32>(x: V) -> (V, V, V) {
    let (turns, mut rest) = (round(x * x.constant(FRAC_2_PI)), x);
    for piece in QUARTER_TURN {
        rest = turns.mul_add(x.constant(-piece), rest);
    }
    let square = rest * rest;
    let odd = polynomial(square, [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]);
    let even =
        polynomial(square, [-0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40320.0, -1.0 / 3_628_800.0]);
    (turns, (rest * square).mul_add(odd, rest), square.mul_add(even, x.constant(1.0)))
}

/// `turns` less a whole number of `period`s, at most half a period from 0.
#[inline(always)]
fn remainder<V: Binary32>(turns: V, period: f64) -> V {
    turns - round(turns * turns.constant(period.recip())) * turns.constant(period)
}

#[inline(always)]
fn sine_after<V: Binary32>(turns: V, sine: V, cosine: V) -> V {
    let quarter = remainder(turns, 4.0);
    let (size, one) = (quarter.abs(), turns.constant(1.0));
    V::select(size.equals(one), quarter * cosine, V::select(size.less(one), sine, -sine))
}

/// `near`, but with `exact` of each lane of `x` that is far from 0.
#[inline(always)]
fn unless_far<V: Binary32>(x: V, near: V, exact: fn(f32) -> f32) -> V {
    #[cold]
    fn patch(inputs: &[f32], outputs: &mut [f32], exact: fn(f32) -> f32) {
        for (&x, out) in inputs.iter().zip(outputs).filter(|(x, _)| x.abs() > FAR) {
            *out = exact(x);
        }
    }
    // NaN counts, or the compiler may test the lanes' maximum, in which a signalling one hides the others.
    if !V::any(x.constant(FAR.into()).less(x.abs()) | x.is_nan()) {
        return near;
    }
    let (mut inputs, mut outputs) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
    x.store(&mut inputs);
    near.store(&mut outputs);
    patch(&inputs, &mut outputs, exact);
    V::load(x.token(), &outputs)
}

#[inline(always)]
pub fn sin<V: Binary32>(x: V) -> V {
    let (turns, sine, cosine) = reduce(x.abs());
    unless_far(x, sine_after(turns, sine, cosine) * x.constant(1.0).copysign(x), libm::sinf)
}

#[inline(always)]
pub fn cos<V: Binary32>(x: V) -> V {
    let (turns, sine, cosine) = reduce(x);
    unless_far(x, sine_after(turns + x.constant(1.0), sine, cosine), libm::cosf)
}

#[inline(always)]
pub fn tan<V: Binary32>(x: V) -> V {
    let (turns, sine, cosine) = reduce(x.abs());
    let is_even = remainder(turns, 2.0).equals(x.constant(0.0));
    let size = V::select(is_even, sine, -cosine) / V::select(is_even, cosine, sine);
    unless_far(x, size * x.constant(1.0).copysign(x), libm::tanf)
}

/// `angle + term`, with the part of `angle` that an `f32` cannot hold.
#[inline(always)]
fn past<V: Binary32>(angle: f64, term: V) -> V {
    term.constant(angle) + (term + term.constant(angle - f64::from(angle as f32)))
}

/// The arctangent of `y / x`, neither of which is negative.
#[inline(always)]
fn first_quadrant<V: Binary32>(y: V, x: V) -> V {
    const SERIES: [f64; 6] = [
        -0.333_333_329,
        0.199_998_752_5,
        -0.142_798_011,
        0.110_068_807,
        -0.082_355_058_17,
        0.042_256_860_37,
    ];
    let (is_steep, one) = (x.less(y), x.constant(1.0));
    let slope = V::select(x.equals(y), one, V::select(is_steep, x, y) / V::select(is_steep, y, x));
    let is_diagonal = x.constant(0.5).less(slope);
    let t = V::select(is_diagonal, (slope - one) / (slope + one), slope);
    let small = (t * t * t).mul_add(polynomial(t * t, SERIES), t);
    let turned = V::select(is_steep, -small, small);
    V::select(
        is_diagonal,
        past(FRAC_PI_4, turned),
        V::select(is_steep, past(FRAC_PI_2, turned), turned),
    )
}

#[inline(always)]
pub fn atan<V: Binary32>(x: V) -> V {
    first_quadrant(x.abs(), x.constant(1.0)).copysign(x)
}

#[inline(always)]
pub fn atan2<V: Binary32>(y: V, x: V) -> V {
    let zero = x.constant(0.0);
    let angle = V::select((x.abs() + y.abs()).equals(zero), zero, first_quadrant(y.abs(), x.abs()));
    V::select(x.constant(1.0).copysign(x).less(zero), past(PI, -angle), angle).copysign(y)
}

/// Whether `x` is over a half from 0, and then twice the arcsine of √((1 - |x|) / 2), else that of |x|.
#[inline(always)]
fn arcsine_parts<V: Binary32>(x: V) -> (V::Mask, V) {
    const SERIES: [f64; 6] = [
        0.166_666_663_4,
        0.075_000_945_44,
        0.044_599_401_49,
        0.031_100_663_04,
        0.017_149_237_24,
        0.033_690_848_72,
    ];
    let (size, half) = (x.abs(), x.constant(0.5));
    let is_large = half.less(size);
    let square = V::select(is_large, half - half * size, size * size);
    let t = V::select(is_large, square.sqrt(), size);
    let angle = (t * square).mul_add(polynomial(square, SERIES), t);
    (is_large, V::select(is_large, angle + angle, angle))
}

#[inline(always)]
pub fn asin<V: Binary32>(x: V) -> V {
    let (is_large, angle) = arcsine_parts(x);
    V::select(is_large, past(FRAC_PI_2, -angle), angle).copysign(x)
}

#[inline(always)]
pub fn acos<V: Binary32>(x: V) -> V {
    let (is_large, angle) = arcsine_parts(x);
    let large = V::select(x.less(x.constant(0.0)), past(PI, -angle), angle);
    V::select(is_large, large, past(FRAC_PI_2, -angle.copysign(x)))
}
