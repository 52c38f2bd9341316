//! Sums, products, maxima and minima along the rows or down the columns of a matrix.

use shapewise_macros::{Source, precompiled};

use super::row::Row;
use crate::simd::{Level, Real, Vector, dispatch};

/// A way to fold numbers into one. NaN wins every maximum and minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

impl Reduction {
    /// The result for no numbers.
    #[inline(always)]
    pub(crate) fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Product => 1.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        }
    }

    #[inline(always)]
    pub(crate) fn apply<V: Vector>(self, a: V, b: V) -> V {
        match self {
            Self::Sum => a + b,
            Self::Product => a * b,
            Self::Max => a.maximum(b),
            Self::Min => a.minimum(b),
        }
    }
}

/// Evaluates `$code` with `$reduction` as a constant, so that no loop tests it.
macro_rules! specialise {
    (|$reduction:ident| $code:expr) => {
        match $reduction {
            Reduction::Sum => {
                let $reduction = Reduction::Sum;
                $code
            }
            Reduction::Product => {
                let $reduction = Reduction::Product;
                $code
            }
            Reduction::Max => {
                let $reduction = Reduction::Max;
                $code
            }
            Reduction::Min => {
                let $reduction = Reduction::Min;
                $code
            }
        }
    };
}

/// Independent chains of results, to hide the latency of each step.
const CHAINS: usize = 4;
/// Steps after which the chains start afresh, which keeps the rounding error of long sums small.
const BLOCK: usize = 64;

/// Folds the middle axis of `input`, which is `[outer, len, inner]`.
#[precompiled]
pub fn middle<E: Real>(
    level: Level,
    reduction: Reduction,
    input: &[E],
    inner: usize,
    out: &mut [E],
) {
    if inner == 1 {
        return rows(level, reduction, input, out);
    }
    let block = input.len() / (out.len() / inner);
    for (index, out) in out.chunks_exact_mut(inner).enumerate() {
        columns(level, reduction, &input[index * block..][..block], out);
    }
}

/// Folds each row of `input` into one element of `out`.
fn rows<E: Real>(level: Level, reduction: Reduction, input: &[E], out: &mut [E]) {
    dispatch!(level, E, rows_with(reduction, input, out));
}

#[inline(always)]
fn rows_with<V: Vector>(
    token: V::Token,
    reduction: Reduction,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let len = input.len().checked_div(out.len()).unwrap_or(0);
    let row = Row::<V>::new(token, len);
    specialise!(|reduction| for (index, out) in out.iter_mut().enumerate() {
        *out = row.fold(
            reduction,
            [&input[index * len..][..len]],
            #[inline(always)]
            |[x]| x,
        );
    });
}

/// Writes the sum of the squares of each row of `input`.
#[precompiled]
pub fn squares<E: Real>(level: Level, input: &[E], out: &mut [E]) {
    dispatch!(level, E, squares_with(input, out));
}

#[inline(always)]
fn squares_with<V: Vector>(token: V::Token, input: &[V::Scalar], out: &mut [V::Scalar]) {
    let len = input.len().checked_div(out.len()).unwrap_or(0);
    let row = Row::<V>::new(token, len);
    for (index, out) in out.iter_mut().enumerate() {
        *out = row.fold(
            Reduction::Sum,
            [&input[index * len..][..len]],
            #[inline(always)]
            |[x]| x * x,
        );
    }
}

/// Folds `term(0)` to `term(count - 1)`, lane by lane.
#[inline(always)]
pub(crate) fn fold_terms<V: Vector>(
    token: V::Token,
    reduction: Reduction,
    count: usize,
    term: impl Fn(usize) -> V,
) -> V {
    let identity = V::splat(token, V::Scalar::of(reduction.identity()));
    let mut total = identity;
    for start in (0..count).step_by(BLOCK * CHAINS) {
        let end = count.min(start + BLOCK * CHAINS);
        let (mut chains, mut index) = ([identity; CHAINS], start);
        while index + CHAINS <= end {
            for chain in &mut chains {
                *chain = reduction.apply(*chain, term(index));
                index += 1;
            }
        }
        for index in index..end {
            chains[0] = reduction.apply(chains[0], term(index));
        }
        let [a, b, c, d] = chains;
        total =
            reduction.apply(total, reduction.apply(reduction.apply(a, b), reduction.apply(c, d)));
    }
    total
}

/// Folds each column of `input` into one element of `out`.
#[precompiled]
pub fn columns<E: Real>(level: Level, reduction: Reduction, input: &[E], out: &mut [E]) {
    dispatch!(level, E, columns_with(reduction, input, out));
}

#[inline(always)]
fn columns_with<V: Vector>(
    token: V::Token,
    reduction: Reduction,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    if out.len() >= WIDE {
        return specialise!(|reduction| fold_wide::<V>(token, reduction, input, out));
    }
    specialise!(|reduction| fold_columns(
        token,
        reduction,
        input.len(),
        [],
        out,
        #[inline(always)]
        |at, []| V::load_some(token, &input[at..])
    ));
}

/// The width from which only a few rows at a time stay in the L1 cache.
const WIDE: usize = 256;

/// The Euclidean norm of `len` terms whose squares would overflow or vanish.
#[cold]
#[inline(never)]
pub fn scaled_norm<E: Real>(len: usize, term: &dyn Fn(usize) -> E) -> E {
    let largest = (0..len).fold(E::zero(), |largest, at| largest.max(term(at).abs()));
    if largest == E::zero() || largest.is_infinite() {
        return largest;
    }
    let square = |at| (term(at) / largest) * (term(at) / largest);
    (0..len).fold(E::zero(), |sum, at| sum + square(at)).sqrt() * largest
}

/// Folds eight rows at a time into `out`.
#[inline(always)]
fn fold_wide<V: Vector>(
    token: V::Token,
    reduction: Reduction,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let (width, identity) = (out.len(), V::Scalar::of(reduction.identity()));
    out.fill(identity);
    for band in input.chunks(8 * width) {
        // It may overlap the vector before it, and so is read before that is written.
        let last = V::load(token, &out[width - V::LANES..]);
        for at in (0..width).step_by(V::LANES) {
            let is_last = at + V::LANES >= width;
            let (at, mut total) = (at.min(width - V::LANES), V::splat(token, identity));
            if band.len() == 8 * width {
                for row in 0..8 {
                    // SAFETY: the band has this row, and the vector ends within it.
                    let lanes = unsafe {
                        band.get_unchecked(row * width + at..row * width + at + V::LANES)
                    };
                    total = reduction.apply(total, V::load(token, lanes));
                }
            } else {
                for start in (at..band.len()).step_by(width) {
                    total = reduction.apply(total, V::load(token, &band[start..]));
                }
            }
            reduction
                .apply(if is_last { last } else { V::load(token, &out[at..]) }, total)
                .store(&mut out[at..]);
        }
    }
}

/// Folds, down the columns of a matrix of `len` elements, `term` of each offset and of that
/// column's numbers in `per_column`.
///
/// A term's lanes past the last column are dropped, so it may read on into the next row.
#[inline(always)]
pub(crate) fn fold_columns<V: Vector, const N: usize>(
    token: V::Token,
    reduction: Reduction,
    len: usize,
    per_column: [&[V::Scalar]; N],
    out: &mut [V::Scalar],
    term: impl Fn(usize, [V; N]) -> V,
) {
    /// Elements per band of rows: few enough to stay in the L1 cache from column to column.
    const BAND: usize = 4096;
    let width = out.len();
    out.fill(V::Scalar::of(reduction.identity()));
    let Some(rows) = len.checked_div(width) else { return };
    let band = (BAND / width).max(2 * CHAINS);
    for first in (0..rows).step_by(band) {
        for column in (0..width).step_by(V::LANES) {
            let (count, mut constants) = (band.min(rows - first), [V::zero(token); N]);
            for (constant, values) in constants.iter_mut().zip(per_column) {
                *constant = V::load_some(token, &values[column..]);
            }
            let part = fold_terms(
                token,
                reduction,
                count,
                #[inline(always)]
                |row| term((first + row) * width + column, constants),
            );
            reduction
                .apply(V::load_some(token, &out[column..]), part)
                .store_some(&mut out[column..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    fn plain(reduction: Reduction, values: impl Iterator<Item = f32>) -> f64 {
        values.map(f64::from).fold(reduction.identity(), |a, b| match reduction {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Reduction::Sum => a + b,
            Reduction::Product => a * b,
            Reduction::Max => a.max(b),
            Reduction::Min => a.min(b),
        })
    }

    #[test]
    fn rows_and_columns_match_plain_loops() {
        for_all(60, |case| {
            let sizes =
                [case.size(1, 40), [case.size(1, 40), case.size(4000, 5000)][case.size(0, 4) / 4]];
            let (height, width) = [(sizes[0], sizes[1]), (sizes[1], sizes[0])][case.size(0, 1)];
            let mut input = case.values(height * width);
            input.iter_mut().for_each(|value| *value += 0.25);
            input[case.size(0, height * width - 1)] = f32::NAN;
            for reduction in [Reduction::Sum, Reduction::Product, Reduction::Max, Reduction::Min] {
                let (mut by_row, mut by_column) = (vec![7.0; height], vec![7.0; width]);
                rows(case.level, reduction, &input, &mut by_row);
                columns(case.level, reduction, &input, &mut by_column);
                let row = |row: &[f32]| plain(reduction, row.iter().copied());
                let column =
                    |column| plain(reduction, input.iter().copied().skip(column).step_by(width));
                case.assert_close(&by_row, &input.chunks(width).map(row).collect::<Vec<_>>());
                case.assert_close(&by_column, &(0..width).map(column).collect::<Vec<_>>());
            }
        });
    }
}
