//! Functions of one integer or of two.

use shapewise_macros::Source;

use super::{Element, Multiplier, OutputStage, math};
use crate::simd::Level;

/// `x / scale` in the steps of `output`, with halves rounded away from 0.
#[inline(always)]
pub fn quantize<U: Element>(x: f32, scale: f32, output: OutputStage) -> U {
    // With a whole half, the number just below a half would be rounded up.
    let steps = x / scale;
    let steps = if steps.is_nan() { 0.0 } else { steps.clamp(-1e6, 1e6) };
    // SAFETY: it is finite, and an `i32` holds it. A cast that saturates is not vectorised.
    output.apply(unsafe { (steps + 0.499_999_97_f32.copysign(steps)).to_int_unchecked() })
}

/// A function with one slope on each side of the zero point: a change of scale, a `relu` of any kind, or `abs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Ramp {
    pub zero_point: i32,
    pub negative: Multiplier,
    pub positive: Multiplier,
    pub output: OutputStage,
}

impl Ramp {
    #[inline(always)]
    pub fn apply<U: Element>(&self, x: i32) -> U {
        let steps = x.wrapping_sub(self.zero_point);
        self.output.apply(if steps < 0 { self.negative } else { self.positive }.apply(steps))
    }
}

/// What brings an `i16` to the unit of the 16-bit sigmoid and tanh: `factor / 2^shift`, with halves rounded up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct GateScale {
    pub factor: i32,
    /// At most 31.
    pub shift: u8,
}

impl GateScale {
    #[inline(always)]
    pub fn apply(self, x: i16) -> i32 {
        let half = (1_u32.wrapping_shl(self.shift.into()) >> 1) as i32;
        i32::from(x).wrapping_mul(self.factor).wrapping_add(half).wrapping_shr(self.shift.into())
    }
}

/// What [`Arithmetic`] does with `a` and `b`, which are its operands less their zero points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Operation {
    /// `(a * first + b * second) * result`, and likewise the next two.
    Add,
    Sub,
    SquaredDifference,
    /// `a * b * result`
    Mul,
    /// `a / b * result`
    Div,
    /// `a * first` from 0 on, and `a * b * result` below.
    Prelu,
    /// These and the rest take no multiplier.
    Maximum,
    Minimum,
    /// Rounded towards 0.
    Quotient,
    FloorDiv,
    FloorMod,
}

/// A division by 0 gives 0, so a graph checks its divisors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Arithmetic {
    pub operation: Operation,
    pub zero_points: [i32; 2],
    pub first: Multiplier,
    pub second: Multiplier,
    pub result: Multiplier,
    pub output: OutputStage,
}

fn divide(a: i32, b: i32, result: Multiplier) -> i32 {
    let a = if b < 0 { a.wrapping_neg() } else { a };
    let (inverse, bits) = math::reciprocal(b.unsigned_abs().into());
    let headroom = ((a ^ (a >> 31)).leading_zeros() - 1).min(30);
    match (bits + headroom) as i32 - result.exponent() {
        _ if a == 0 || b == 0 || result.mantissa == 0 => 0,
        ..=0 => a.signum() << 30,
        right @ 1..=31 => {
            Multiplier::new(result.mantissa, -right).apply(math::mul(a << headroom, inverse))
        }
        _ => 0,
    }
}

/// The quotient that is rounded down, and what it leaves.
fn floor_divide(a: i32, b: i32) -> (i32, i32) {
    let (quotient, rest) = if b == 0 { (0, 0) } else { (a.wrapping_div(b), a.wrapping_rem(b)) };
    if rest != 0 && (rest < 0) != (b < 0) { (quotient - 1, rest + b) } else { (quotient, rest) }
}

impl Arithmetic {
    /// Replaces each of `a` with the result. `b` starts again whenever it runs out.
    #[inline(always)]
    pub fn apply<T: Element>(&self, level: Level, a: &mut [T], b: &[T]) {
        level.vectorise(
            #[inline(always)]
            || apply_with(self, a, b),
        );
    }
}

/// Plain loops, which the compiler vectorises.
#[inline(always)]
fn apply_with(arithmetic: &Arithmetic, all: &mut [impl Element], others: &[impl Element]) {
    let Arithmetic { operation, zero_points, first, second, result, output } = *arithmetic;
    macro_rules! each {
        (|$a:ident, $b:ident| $steps:expr) => {
            for part in all.chunks_mut(others.len()) {
                for (own, &other) in part.iter_mut().zip(others) {
                    let ($a, $b): (i32, i32) = ((*own).into(), other.into());
                    let ($a, $b) =
                        ($a.wrapping_sub(zero_points[0]), $b.wrapping_sub(zero_points[1]));
                    *own = output.apply($steps);
                }
            }
        };
    }
    match operation {
        Operation::Add => each!(|a, b| result.apply(first.apply(a).wrapping_add(second.apply(b)))),
        Operation::Sub => each!(|a, b| result.apply(first.apply(a).wrapping_sub(second.apply(b)))),
        Operation::SquaredDifference => {
            each!(|a, b| result.apply(first.apply(a).wrapping_sub(second.apply(b)).wrapping_pow(2)))
        }
        Operation::Mul => each!(|a, b| result.apply(a.wrapping_mul(b))),
        Operation::Div => each!(|a, b| divide(a, b, result)),
        Operation::Prelu => {
            each!(|a, b| if a < 0 { result.apply(a.wrapping_mul(b)) } else { first.apply(a) })
        }
        Operation::Maximum => each!(|a, b| a.max(b)),
        Operation::Minimum => each!(|a, b| a.min(b)),
        Operation::Quotient => each!(|a, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
        Operation::FloorDiv => each!(|a, b| floor_divide(a, b).0),
        Operation::FloorMod => each!(|a, b| floor_divide(a, b).1),
    }
}

/// Divides each row of `len` bytes by its Euclidean norm, and writes that in 128ths. The kernel for `u8` `scales_first`.
pub fn l2_normalize(len: usize, zero_point: i8, scales_first: bool, x: &[i8], out: &mut [i8]) {
    let steps = |&x: &i8| i32::from(x) - i32::from(zero_point);
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let inverse =
            math::inverse_sqrt(x.iter().map(steps).fold(0, |sum, x| sum.saturating_add(x * x)));
        let factor = if scales_first {
            Multiplier { left: 7, ..inverse }
        } else {
            Multiplier::new(inverse.mantissa, inverse.exponent() + 7)
        };
        out.iter_mut()
            .zip(x)
            .for_each(|(out, x)| *out = factor.apply(steps(x)).clamp(-128, 127) as i8);
    }
}
