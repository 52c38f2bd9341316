//! Scaled dot-product attention for one head, a query at a time.

use shapewise_macros::Source;

use super::math::exp_of_negative;
use super::{Integer, Requantizer, Rescale, dot};
use crate::gemm::packing::Matrix;
use crate::simd::Level;

#[derive(Clone, Copy, Debug, Source)]
pub struct AttentionScales {
    pub query_zero_point: i8,
    pub key_zero_point: i8,
    pub value_zero_point: i8,
    /// From a dot product to a score in Q16.
    pub score: Rescale,
    /// From the bias to Q16.
    pub bias: Rescale,
    /// It takes 2^-8 of the values' steps.
    pub output: Requantizer,
}

/// The widest query whose dot products a [`Rescale`] takes.
pub const WIDEST: usize = 256;

/// The rows of its queries, keys and values are dense.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a, T> {
    pub queries: Matrix<'a, T>,
    pub keys: Matrix<'a, T>,
    pub values: Matrix<'a, T>,
    /// What is added to each score, unless it has no data. The least `i16` hides a key, as minus infinity does.
    pub bias: Matrix<'a, i16>,
    pub causal: bool,
}

#[inline(always)]
fn row<'a, T>(matrix: &Matrix<'a, T>, index: usize) -> &'a [T] {
    &matrix.data[index * matrix.row_step..][..matrix.columns]
}

impl<T: Integer> Head<'_, T> {
    /// `scratch` has room for a score for each key, and a sum for each column of the values. A query that sees no key
    /// gets zeros.
    pub fn attend<U: Integer>(
        &self,
        level: Level,
        scales: &AttentionScales,
        scratch: &mut [i64],
        out: &mut [U],
    ) {
        const HIDDEN: i64 = i64::MIN;
        let Self { queries, keys, values, bias, causal } = self;
        let (scores, sums) = scratch[..keys.rows + values.columns].split_at_mut(keys.rows);
        level.vectorise(
            #[inline(always)]
            || {
                for (query, out) in out.chunks_exact_mut(values.columns).enumerate() {
                    let seen = if *causal {
                        (keys.rows + query + 1).saturating_sub(queries.rows)
                    } else {
                        keys.rows
                    };
                    for (key, score) in scores[..seen].iter_mut().enumerate() {
                        *score = match bias.data.get(query * bias.row_step + key * bias.column_step)
                        {
                            Some(&i16::MIN) => HIDDEN,
                            term => {
                                let product = dot(
                                    (row(queries, query), scales.query_zero_point),
                                    (row(keys, key), scales.key_zero_point),
                                );
                                scales.score.apply(product)
                                    + term.map_or(0, |&term| scales.bias.apply(term.into()))
                            }
                        };
                    }
                    let (largest, mut total) =
                        (scores[..seen].iter().copied().fold(HIDDEN, i64::max), 0);
                    sums.fill(0);
                    for (key, &score) in
                        scores[..seen].iter().enumerate().filter(|own| *own.1 != HIDDEN)
                    {
                        let weight = ((exp_of_negative(largest - score) + (1 << 14)) >> 15) as i32;
                        total += i64::from(weight);
                        for (sum, value) in sums.iter_mut().zip(row(values, key)) {
                            *sum += i64::from(weight * value.steps(scales.value_zero_point));
                        }
                    }
                    let inverse = (1 << 46) / total.max(1);
                    for (out, sum) in out.iter_mut().zip(&*sums) {
                        *out = scales.output.apply((sum * inverse) >> 38);
                    }
                }
            },
        );
    }
}
