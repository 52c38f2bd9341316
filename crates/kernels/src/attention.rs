//! Scaled dot-product attention for one head, a band of queries at a time, so that its matrix of scores is never stored.

use num_traits::Float;
use shapewise_macros::precompiled;

use crate::gemm::epilogue::Epilogue;
use crate::gemm::gemv::{combine_rows, dot_rows};
use crate::gemm::packing::{Matrix, Panels, pack};
use crate::gemm::{Block, Gemm, multiply, unpacked};
use crate::reduce::softmax::{gradient, softmax};
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch};

/// Queries at a time: a whole number of tiles, whose scores stay in the cache.
const BAND: usize = 24;
/// For so few queries, packing the keys and values would take longer than reading them for each.
const FEW: usize = 4;

/// It has at least one query and one key.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a, E> {
    pub queries: Matrix<'a, E>,
    pub keys: Matrix<'a, E>,
    pub values: Matrix<'a, E>,
    /// What is added to each score, unless it has no data.
    pub bias: Matrix<'a, E>,
    pub scale: E,
    /// Whether a query sees only the keys up to its own position. The queries are the last positions.
    pub causal: bool,
}

/// The scratch that [`Head::attend`] needs, for these counts and the widths of a key and a value.
pub const fn scratch_len([queries, keys]: [usize; 2], [depth, width]: [usize; 2]) -> usize {
    let band = if queries < BAND { queries } else { BAND };
    Panels::<f32>::packed_len(depth, keys)
        + Panels::<f32>::packed_len(keys, width)
        + band * keys.next_multiple_of(MAX_LANES)
}

/// Queries at a time in a gradient, where each band adds to that of every key.
const GRADIENT_BAND: usize = if cfg!(target_os = "none") { 8 } else { 96 };

/// The same for [`Head::gradients`].
pub const fn gradient_scratch_len(
    [queries, keys]: [usize; 2],
    [depth, width]: [usize; 2],
) -> usize {
    let band = if queries < GRADIENT_BAND { queries } else { GRADIENT_BAND };
    let longest = band + keys + depth + width;
    2 * band * keys + unpacked::scratch_len([longest; 2], false)
}

fn product<E: Real>(level: Level, lhs: Matrix<'_, E>, rhs: Panels<'_, E>, out: &mut [E]) {
    let part = Block { rows: 0..lhs.rows, depth: 0..rhs.depth };
    multiply(
        level,
        &Gemm { lhs: lhs.into(), rhs, epilogue: Epilogue::NONE },
        part,
        out,
        rhs.columns,
    );
}

/// Packs `matrix` into the start of `scratch`, which it takes off.
fn packed<'a, E: Real>(
    level: Level,
    matrix: Matrix<'_, E>,
    scratch: &mut &'a mut [E],
) -> Panels<'a, E> {
    let (own, rest) =
        core::mem::take(scratch).split_at_mut(Panels::<E>::packed_len(matrix.rows, matrix.columns));
    *scratch = rest;
    pack(level, matrix, own);
    Panels::packed(own, matrix.rows, matrix.columns)
}

#[precompiled]
fn scale_and_mask<E: Real>(level: Level, head: &Head<'_, E>, first: usize, scores: &mut [E]) {
    dispatch!(level, E, mask(head, (first, head.keys.rows), scores));
}

/// Turns the dot products of the queries from `first` on into weights that lack their `factors`. Rows are whole vectors, `len` long.
#[precompiled]
fn exponentiate<E: Real>(
    level: Level,
    head: &Head<'_, E>,
    rows: (usize, usize),
    scores: &mut [E],
    factors: &mut [E],
) {
    dispatch!(level, E, exponentiate_with(head, rows, scores, factors));
}

#[inline(always)]
fn exponentiate_with<V: Vector>(
    token: V::Token,
    head: &Head<'_, V::Scalar>,
    (first, len): (usize, usize),
    scores: &mut [V::Scalar],
    factors: &mut [V::Scalar],
) {
    let (zero, lowest) = (V::Scalar::default(), V::Scalar::neg_infinity());
    mask::<V>(token, head, (first, len), scores);
    // A row's passes wait for each other, so each pass takes all rows. A NaN that this one misses reaches the total.
    for (factor, scores) in factors.iter_mut().zip(scores.chunks_exact(len)) {
        let mut largest = V::splat(token, lowest);
        for scores in scores.chunks_exact(V::LANES) {
            let own = V::load(token, scores);
            largest = V::select(largest.less(own), own, largest);
        }
        *factor = Some(largest.largest()).filter(|&own| own > lowest).unwrap_or(zero);
    }
    for (factor, scores) in factors.iter_mut().zip(scores.chunks_exact_mut(len)) {
        let (largest, mut total) = (V::splat(token, *factor), V::zero(token));
        for scores in scores.chunks_exact_mut(V::LANES) {
            let weights = (V::load(token, scores) - largest).exp_of_negative();
            weights.store(scores);
            total = total + weights;
        }
        // A query that sees no key gets zeros.
        *factor = Some(total.sum()).filter(|&own| own != zero).map_or(zero, Float::recip);
    }
}

impl<E: Real> Head<'_, E> {
    /// How many keys `query` sees.
    #[inline(always)]
    fn seen(&self, query: usize) -> usize {
        if self.causal {
            (self.keys.rows + query + 1).saturating_sub(self.queries.rows)
        } else {
            self.keys.rows
        }
    }

    /// Turns the dot products of the queries from `first` on into weights. A query that sees no key gets zeros.
    fn weigh(&self, level: Level, first: usize, scores: &mut [E], weights: &mut [E]) {
        let keys = self.keys.rows;
        scale_and_mask(level, self, first, scores);
        softmax(level, false, keys, scores, weights);
        for (scores, weights) in scores.chunks_exact(keys).zip(weights.chunks_exact_mut(keys)) {
            if weights[0].is_nan() && scores.iter().all(|&score| score == E::neg_infinity()) {
                weights.fill(E::zero());
            }
        }
    }

    /// Writes the gradients of the queries, the keys and the values, given that of the result. The weights are computed again.
    pub fn gradients(
        &self,
        level: Level,
        upstream: Matrix<'_, E>,
        scratch: &mut [E],
        [queries, keys, values]: [&mut [E]; 3],
    ) {
        let (band, len) = (GRADIENT_BAND.min(self.queries.rows), self.keys.rows);
        let (both, packed) = scratch.split_at_mut(2 * band * len);
        let mut product = |lhs: Matrix<'_, E>, rhs: Matrix<'_, E>, adds: bool, out: &mut [E]| {
            let epilogue = if adds { Epilogue::ADD_TO_OUTPUT } else { Epilogue::NONE };
            unpacked::product(
                level,
                (lhs.into(), 0..lhs.rows),
                (rhs, epilogue),
                packed,
                (out, rhs.columns),
            );
        };
        for first in (0..self.queries.rows).step_by(band) {
            let rows = first..self.queries.rows.min(first + band);
            let (own, upstream) = (self.queries.row_range(rows.clone()), upstream.row_range(rows));
            let (scores, weights) = both[..2 * own.rows * len].split_at_mut(own.rows * len);
            product(own, self.keys.transposed(), false, scores);
            self.weigh(level, first, scores, weights);
            product(
                Matrix::row_major(weights, own.rows, len).transposed(),
                upstream,
                first > 0,
                values,
            );
            product(upstream, self.values.transposed(), false, scores);
            gradient(level, len, self.scale, weights, scores);
            let of_scores = Matrix::row_major(scores, own.rows, len);
            product(of_scores, self.keys, false, &mut queries[first * own.columns..]);
            product(of_scores.transposed(), own, first > 0, keys);
        }
    }

    /// Writes a row for each query.
    pub fn attend(&self, level: Level, mut scratch: &mut [E], out: &mut [E]) {
        let (lanes, width, mut factors) =
            (level.lanes::<E>(), self.values.columns, [E::zero(); BAND]);
        let lie_by_rows =
            [self.queries, self.keys, self.values].iter().all(|own| own.column_step == 1);
        let panels = (self.queries.rows > FEW || !lie_by_rows).then(|| {
            [self.keys.transposed(), self.values].map(|own| packed(level, own, &mut scratch))
        });
        let band = if panels.is_some() { BAND } else { 1 };
        for (first, out) in (0..).step_by(band).zip(out.chunks_mut(band * width)) {
            let rows = out.len() / width;
            // A packed matrix can be cut at any multiple of 64 columns.
            let seen = self.seen(first + rows - 1).max(1);
            let len = seen.next_multiple_of(64).min(self.keys.rows.next_multiple_of(lanes));
            let (queries, scores) =
                (self.queries.row_range(first..first + rows), &mut scratch[..rows * len]);
            match panels {
                Some([mut keys, values]) => {
                    keys.columns = len;
                    product(level, queries, keys, scores);
                    exponentiate(level, self, (first, len), scores, &mut factors);
                    product(
                        level,
                        Matrix::row_major(scores, rows, len).column_range(0..seen),
                        values.top(seen),
                        out,
                    );
                }
                None => {
                    dot_rows(
                        level,
                        self.keys.row_range(0..seen),
                        &queries.data[..queries.columns],
                        &mut scores[..seen],
                    );
                    exponentiate(level, self, (first, len), scores, &mut factors);
                    combine_rows(
                        level,
                        &scores[..seen],
                        self.values.row_range(0..seen),
                        Epilogue::NONE,
                        out,
                    );
                }
            }
            for (out, &factor) in out.chunks_exact_mut(width).zip(&factors) {
                out.iter_mut().for_each(|own| *own = *own * factor);
            }
        }
    }
}

/// Plain loops, which the compiler vectorises with the level's instructions.
#[inline(always)]
fn mask<V: Vector>(
    _: V::Token,
    head: &Head<'_, V::Scalar>,
    (first, len): (usize, usize),
    scores: &mut [V::Scalar],
) {
    let Head { bias, scale, .. } = *head;
    for (query, scores) in (first..).zip(scores.chunks_exact_mut(len)) {
        let (seen, hidden) = scores.split_at_mut(head.seen(query));
        hidden.fill(Float::neg_infinity());
        match (bias.data.get(query * bias.row_step..).unwrap_or_default(), bias.column_step) {
            ([], _) => seen.iter_mut().for_each(|score| *score = *score * scale),
            (terms, 1) => {
                seen.iter_mut().zip(terms).for_each(|(score, &term)| *score = *score * scale + term)
            }
            (terms, step) => seen
                .iter_mut()
                .enumerate()
                .for_each(|(key, score)| *score = *score * scale + terms[key * step]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn matches_plain_loops() {
        for_all(50, |case| {
            let [queries, keys, depth, width] =
                [[5, 90][case.size(0, 1)], [40, 150][case.size(0, 1)], 20, 20]
                    .map(|most| case.size(1, most));
            let [q, k, v] =
                [queries * depth, keys * depth, keys * width].map(|len| case.values(len));
            let bias_len = case.size(0, 1) * queries * keys;
            let bias: Vec<_> = case
                .values(bias_len)
                .iter()
                .map(|&x| if x < 0.0 { f32::NEG_INFINITY } else { x })
                .collect();
            let head = Head {
                queries: Matrix::row_major(&q, queries, depth),
                keys: [
                    Matrix::row_major(&k, keys, depth),
                    Matrix::row_major(&k, depth, keys).transposed(),
                ][case.size(0, 1)],
                values: Matrix::row_major(&v, keys, width),
                bias: [
                    Matrix::row_major(&bias, queries, keys),
                    Matrix::row_major(&bias, keys, queries).transposed(),
                ][case.size(0, 1)],
                scale: 0.5,
                causal: case.size(0, 1) == 1,
            };
            let at = |x: Matrix<f32>, i: usize, j: usize| {
                x.data.get(i * x.row_step + j * x.column_step).map_or(0.0, |&x| f64::from(x))
            };
            let element = |index: usize| {
                let (i, column) = (index / width, index % width);
                let seen = (0..keys).filter(|&j| !head.causal || j + queries <= i + keys);
                let dot = |j| {
                    (0..depth).map(|p| at(head.queries, i, p) * at(head.keys, j, p)).sum::<f64>()
                };
                let weight = |j| (dot(j) * 0.5 + at(head.bias, i, j)).exp();
                seen.clone().map(|j| weight(j) * at(head.values, j, column)).sum::<f64>()
                    / seen.map(weight).sum::<f64>().max(1e-300)
            };
            let (mut scratch, mut out) = (
                vec![f32::NAN; scratch_len([queries, keys], [depth, width])],
                vec![f32::NAN; queries * width],
            );
            head.attend(case.level, &mut scratch, &mut out);
            case.assert_close(&out, &(0..out.len()).map(element).collect::<Vec<_>>());
        });
    }
}
