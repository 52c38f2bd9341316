//! How a constant differs between the traces of two lengths.

use super::extents::Extent;
use crate::DType;
use crate::runtime::Length;
use crate::tensor::{Array, Axes, Scalar};

/// Whether `holds` of each element of `short`, and of the one of `long` that has its place. `extents` are the axes that differ.
fn all_pairs(
    long: &Array,
    short: &Array,
    extents: &[Extent],
    mut holds: impl FnMut(Scalar, Scalar) -> bool,
) -> bool {
    let repeats = |axis: usize| long.layout.strides[axis] == 0 && short.layout.strides[axis] == 0;
    let sizes: Axes = short
        .sizes()
        .iter()
        .enumerate()
        .map(|(axis, &size)| if repeats(axis) { size.min(1) } else { size })
        .collect();
    (0..sizes.iter().product()).all(|mut at: usize| {
        let mut index = sizes;
        for (place, &size) in index.iter_mut().zip(&*sizes).rev() {
            (*place, at) = (at % size, at / size);
        }
        let mut far = index;
        for own in extents {
            let len = short.sizes()[own.axis] / (long.sizes()[own.axis] / own.size);
            far[own.axis] = index[own.axis] / len * own.size + index[own.axis] % len;
        }
        holds(long.scalar(&far), short.scalar(&index))
    })
}

/// Whether `short` is the start of `long`, as positions are.
pub fn is_prefix(long: &Array, short: &Array, extents: &[Extent]) -> bool {
    let is_dense = long.layout.dense_order().is_some()
        && (long.layout.sizes, long.layout.strides) == (short.layout.sizes, short.layout.strides);
    long.is_same(short)
        || is_dense && long.bytes() == short.bytes()
        || all_pairs(long, short, extents, |a, b| {
            a == b || a.as_f64().is_nan() && b.as_f64().is_nan()
        })
}

/// A constant as a function of some length `n`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formula {
    /// Its integers at the longest run, plus so many for each item more.
    Shifted(i64),
    /// One number: `factor × n + term`, as the divisor of a mean or of a variance.
    Linear { factor: f64, term: f64 },
    /// One number: the inverse of `factor × n`.
    Inverse { factor: f64 },
}

/// The formula that gives both constants for a `length` at the two `runs`. Each has one whole number to choose, and two points to meet.
pub fn formula(
    long: &Array,
    short: &Array,
    extents: &[Extent],
    length: Length,
    runs: [usize; 2],
) -> Option<Formula> {
    let [n, m] = runs.map(|run| length.of(run) as f64);
    let origin = Axes::from_iter(long.sizes().iter().map(|_| 0));
    let [a, b] = [long, short].map(|own| (own.len() > 0).then(|| own.scalar(&origin).as_f64()));
    let (a, b) = a.zip(b).filter(|_| n != m)?;
    if long.dtype() == DType::I64 {
        let shifts = all_pairs(long, short, extents, |x, y| x.as_f64() - y.as_f64() == a - b);
        return (shifts && ((a - b) / (n - m)).fract() == 0.0)
            .then_some(Formula::Shifted(((a - b) / (n - m)) as i64));
    }
    if long.dtype() != DType::F32 || !long.layout.is_repeated() || !short.layout.is_repeated() {
        return None;
    }
    let meets = |formula: &dyn Fn(f64) -> f64| {
        [(n, a), (m, b)].iter().all(|&(len, own)| (formula(len) - own).abs() <= 2e-7 * own.abs())
    };
    let linear = [0.0, -1.0]
        .into_iter()
        .map(|term| (((a - term) / n).round(), term))
        .find(|&(factor, term)| meets(&|len| factor * len + term));
    let inverse =
        Some((a * n).recip().round()).filter(|&factor| meets(&|len| (factor * len).recip()));
    linear
        .map(|(factor, term)| Formula::Linear { factor, term })
        .or(inverse.map(|factor| Formula::Inverse { factor }))
}
