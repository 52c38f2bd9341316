//! Plain loops for integers, complex numbers and truth values.

use shapewise_macros::Source;

use super::Binary;
use crate::Complex;
use crate::reduce::Reduction;
use crate::simd::{Operand, Real};

/// A negative power is rounded towards 0.
fn integer_power(base: i64, exponent: i64) -> i64 {
    let bits = (0..u64::BITS - exponent.leading_zeros()).rev().map(|bit| exponent >> bit & 1);
    let step =
        |power: i64, bit| power.wrapping_mul(power).wrapping_mul(if bit == 1 { base } else { 1 });
    if exponent < 0 && base.unsigned_abs() != 1 { 0 } else { bits.fold(1, step) }
}

/// Integers wrap around.
#[inline(always)]
pub fn combine_integers(function: Binary, operands: [Operand<'_, i64>; 2], out: &mut [i64]) {
    for (index, out) in out.iter_mut().enumerate() {
        let [a, b] = operands.map(|operand| operand.get(index).unwrap_or(*out));
        *out = match function {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::Maximum | Binary::AtLeast => a.max(b),
            Binary::Minimum | Binary::AtMost => a.min(b),
            Binary::Pow => integer_power(a, b),
            _ => unreachable!("the function is offered only for floats"),
        };
    }
}

/// Smith's method: the plain formula overflows on the squares of large parts.
#[inline(always)]
fn complex_quotient<E: Real>(a: Complex<E>, b: Complex<E>) -> Complex<E> {
    let turn = |z: Complex<E>| Complex::new(z.im, -z.re);
    let (a, b) = if b.re.abs() >= b.im.abs() { (a, b) } else { (turn(a), turn(b)) };
    if b.re.is_zero() {
        return a.unscale(E::zero());
    }
    let ratio = b.im / b.re;
    (a + turn(a).scale(ratio)).unscale(b.re + b.im * ratio)
}

#[inline(always)]
pub fn combine_complex<E: Real>(
    function: Binary,
    operands: [Operand<'_, Complex<E>>; 2],
    out: &mut [Complex<E>],
) {
    for (index, out) in out.iter_mut().enumerate() {
        let [a, b] = operands.map(|operand| operand.get(index).unwrap_or(*out));
        *out = match function {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => complex_quotient(a, b),
            _ => unreachable!("the function is offered only for real numbers"),
        };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// Calls `write` with each of `slots` and its two operands, neither of which may be the output.
/// Each form of the operands has a loop of its own, which the compiler can vectorise.
#[inline(always)]
fn for_pairs<T: Copy, Slot>(
    operands: [Operand<'_, T>; 2],
    slots: impl Iterator<Item = Slot>,
    write: impl Fn(Slot, T, T),
) {
    use Operand::{Scalar, Slice};
    match operands {
        [Slice(a), Slice(b)] => slots.zip(a).zip(b).for_each(|((slot, &a), &b)| write(slot, a, b)),
        [Slice(a), Scalar(b)] => slots.zip(a).for_each(|(slot, &a)| write(slot, a, b)),
        [Scalar(a), Slice(b)] => slots.zip(b).for_each(|(slot, &b)| write(slot, a, b)),
        [Scalar(a), Scalar(b)] => slots.for_each(|slot| write(slot, a, b)),
        _ => unreachable!("these kernels do not work in place"),
    }
}

#[inline(always)]
pub fn compare<T: PartialOrd + Copy, Truth: From<bool>>(
    comparison: Comparison,
    [a, b]: [Operand<'_, T>; 2],
    out: &mut [Truth],
) {
    use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
    let (operands, out) =
        (if matches!(comparison, Gt | Ge) { [b, a] } else { [a, b] }, out.iter_mut());
    match comparison {
        Eq | Ne => {
            for_pairs(operands, out, |out, a, b| *out = ((a == b) == (comparison == Eq)).into())
        }
        Lt | Gt => for_pairs(operands, out, |out, a, b| *out = (a < b).into()),
        Le | Ge => for_pairs(operands, out, |out, a, b| *out = (a <= b).into()),
    }
}

/// The first operand where `mask` is not 0, and the second where it is.
pub fn choose<T: Copy>(mask: &[u8], operands: [Operand<'_, T>; 2], out: &mut [T]) {
    for_pairs(operands, out.iter_mut().zip(mask), |(out, &mask), yes, no| {
        *out = core::hint::select_unpredictable(mask != 0, yes, no);
    });
}

/// The line along the middle axis of `input`, which is `[outer, len, inner]`, for output `index`.
fn line<T: Copy>(input: &[T], len: usize, inner: usize, index: usize) -> impl Iterator<Item = T> {
    let start = index / inner * len * inner + index % inner;
    (0..len).map(move |step| input[start + step * inner])
}

/// Folds the middle axis of `input`, which is `[outer, len, inner]`.
pub fn fold_integers(
    reduction: Reduction,
    input: &[i64],
    len: usize,
    inner: usize,
    out: &mut [i64],
) {
    for (index, out) in out.iter_mut().enumerate() {
        let line = line(input, len, inner, index);
        *out = match reduction {
            Reduction::Sum => line.fold(0, i64::wrapping_add),
            Reduction::Product => line.fold(1, i64::wrapping_mul),
            Reduction::Max => line.fold(i64::MIN, i64::max),
            Reduction::Min => line.fold(i64::MAX, i64::min),
        };
    }
}

/// The position of the first extreme, or first NaN, along the middle axis of `[outer, len, inner]`.
pub fn arg_reduce<T: PartialOrd + Copy>(
    reduction: Reduction,
    input: &[T],
    len: usize,
    inner: usize,
    out: &mut [i64],
) {
    const BLOCK: usize = 16;
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let beats = |x: T, best: T| {
        !is_nan(best)
            && (is_nan(x) || if reduction == Reduction::Max { x > best } else { x < best })
    };
    let better = |best: (T, i64), next: (T, i64)| if beats(next.0, best.0) { next } else { best };
    if inner == 1 && len >= 4 * BLOCK {
        for (row, out) in input.chunks_exact(len).zip(out) {
            let mut best = (row[0], 0);
            for (block, start) in row.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
                // Most blocks have no contender, and this test of all at once is vectorised.
                let loses =
                    |x: T| if reduction == Reduction::Max { x <= best.0 } else { x >= best.0 };
                if !block.iter().fold(true, |all, &x| all & loses(x)) {
                    best = block.iter().copied().zip(start..).fold(best, better);
                }
            }
            *out = best.1;
        }
        return;
    }
    if inner >= BLOCK && (1..=u32::MAX as usize).contains(&len) && !cfg!(target_os = "none") {
        return match reduction {
            Reduction::Max => arg_reduce_columns(
                input,
                [len, inner],
                out,
                #[inline(always)]
                |x, best| x <= best,
            ),
            _ => arg_reduce_columns(
                input,
                [len, inner],
                out,
                #[inline(always)]
                |x, best| x >= best,
            ),
        };
    }
    for (index, out) in out.iter_mut().enumerate() {
        let best = line(input, len, inner, index).zip(0..).reduce(better);
        *out = best.map_or(0, |(_, position)| position);
    }
}

/// The same for many columns side by side, in plain loops that the compiler vectorises.
fn arg_reduce_columns<T: PartialOrd + Copy>(
    input: &[T],
    [len, inner]: [usize; 2],
    out: &mut [i64],
    loses: impl Fn(T, T) -> bool,
) {
    const COLUMNS: usize = 256;
    crate::simd::Level::best().vectorise(
        #[inline(always)]
        || {
            for (matrix, out) in input.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
                for (first, out) in (0..).step_by(COLUMNS).zip(out.chunks_mut(COLUMNS)) {
                    let (mut best, mut positions) = ([matrix[first]; COLUMNS], [0_u32; COLUMNS]);
                    best[..out.len()].copy_from_slice(&matrix[first..][..out.len()]);
                    for (position, row) in (0..).zip(matrix.chunks_exact(inner)).skip(1) {
                        for ((best, at), &x) in
                            best.iter_mut().zip(&mut positions).zip(&row[first..][..out.len()])
                        {
                            // Only a NaN does not lose to itself.
                            let wins = loses(*best, *best) & !loses(x, *best);
                            (*best, *at) =
                                (if wins { x } else { *best }, if wins { position } else { *at });
                        }
                    }
                    out.iter_mut()
                        .zip(positions)
                        .for_each(|(out, position)| *out = position.into());
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn long_rows_have_the_extremes_of_their_transposes() {
        for_all(10, |case| {
            let len = case.size(60, 200);
            let mut rows: Vec<f32> =
                case.values(2 * len).iter().map(|x| (x * 20.0).round()).collect();
            rows[case.size(0, len - 1)] = f32::NAN;
            let columns: Vec<_> = (0..2 * len).map(|at| rows[at % 2 * len + at / 2]).collect();
            for reduction in [Reduction::Max, Reduction::Min] {
                let (mut fast, mut plain) = ([-1; 2], [-2; 2]);
                arg_reduce(reduction, &rows, len, 1, &mut fast);
                arg_reduce(reduction, &columns, len, 2, &mut plain);
                assert_eq!(fast, plain);
            }
        });
    }
}
