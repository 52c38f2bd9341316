//! Plain loops for integers, truth values and indices.

use core::cmp::Ordering::{Equal, Greater, Less};

use super::elementwise::Binary;
use super::reduce::Fold;
use crate::simd::Operand;

/// An index that is out of range for its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexError {
    /// The index.
    pub index: i64,
    /// The size of the axis.
    pub size: usize,
}

impl core::fmt::Display for IndexError {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "index {} is out of range for an axis of size {}", self.index, self.size)
    }
}

impl core::error::Error for IndexError {}

pub fn check_indices(indices: &[i64], size: usize) -> Result<(), IndexError> {
    let wrong =
        indices.iter().find(|&&index| !usize::try_from(index).is_ok_and(|index| index < size));
    wrong.map_or(Ok(()), |&index| Err(IndexError { index, size }))
}

/// Picks items of `inner` elements from `input`, which is `[outer, size, inner]`. `out` starts at
/// item `first` of the result.
pub fn index_select<T: Copy>(
    input: &[T],
    indices: &[i64],
    size: usize,
    inner: usize,
    first: usize,
    out: &mut [T],
) {
    for (item, out) in (first..).zip(out.chunks_exact_mut(inner)) {
        let source = item / indices.len() * size + indices[item % indices.len()] as usize;
        out.copy_from_slice(&input[source * inner..][..inner]);
    }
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
            _ => unreachable!("the function is offered only for floats"),
        };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// Neither operand may be the output.
#[inline(always)]
pub fn compare<T: PartialOrd + Copy, Truth: From<bool>>(
    comparison: Comparison,
    [a, b]: [Operand<'_, T>; 2],
    out: &mut [Truth],
) {
    for (index, out) in out.iter_mut().enumerate() {
        let outcome = a.get(index).partial_cmp(&b.get(index));
        *out = Truth::from(match comparison {
            Comparison::Eq => outcome == Some(Equal),
            Comparison::Ne => outcome != Some(Equal),
            Comparison::Lt => outcome == Some(Less),
            Comparison::Le => matches!(outcome, Some(Less | Equal)),
            Comparison::Gt => outcome == Some(Greater),
            Comparison::Ge => matches!(outcome, Some(Greater | Equal)),
        });
    }
}

/// The line along the middle axis of `input`, which is `[outer, len, inner]`, for output `index`.
fn line<T: Copy>(input: &[T], len: usize, inner: usize, index: usize) -> impl Iterator<Item = T> {
    let start = index / inner * len * inner + index % inner;
    (0..len).map(move |step| input[start + step * inner])
}

/// Folds the middle axis of `input`, which is `[outer, len, inner]`.
pub fn fold_integers(fold: Fold, input: &[i64], len: usize, inner: usize, out: &mut [i64]) {
    for (index, out) in out.iter_mut().enumerate() {
        let line = line(input, len, inner, index);
        *out = match fold {
            Fold::Sum => line.fold(0, i64::wrapping_add),
            Fold::Max => line.fold(i64::MIN, i64::max),
            Fold::Min => line.fold(i64::MAX, i64::min),
        };
    }
}

/// The position of the first extreme, or first NaN, along the middle axis of `[outer, len, inner]`.
pub fn locate<T: PartialOrd + Copy>(
    fold: Fold,
    input: &[T],
    len: usize,
    inner: usize,
    out: &mut [i64],
) {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let beats = |x: T, best: T| {
        !is_nan(best) && (is_nan(x) || if fold == Fold::Max { x > best } else { x < best })
    };
    for (index, out) in out.iter_mut().enumerate() {
        let best = line(input, len, inner, index)
            .zip(0..)
            .reduce(|best, next| if beats(next.0, best.0) { next } else { best });
        *out = best.map_or(0, |(_, position)| position);
    }
}
