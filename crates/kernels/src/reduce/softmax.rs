//! Softmax and its logarithm, along rows.

use num_traits::Float;

use shapewise_macros::precompiled;

use super::Reduction;
use super::row::Row;
use crate::simd::{Level, Real, Vector, dispatch};

/// Writes the softmax of each row of `len` numbers, or its logarithm.
#[precompiled]
pub fn softmax<E: Real>(level: Level, log: bool, len: usize, input: &[E], out: &mut [E]) {
    dispatch!(level, E, softmax_with(log, len, input, out));
}

const BAND_ROWS: usize = 16;
/// Few enough to stay in the L1 cache.
const BAND_ELEMENTS: usize = 2048;

#[inline(always)]
fn softmax_with<V: Vector>(
    token: V::Token,
    log: bool,
    len: usize,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let row = Row::<V>::new(token, len);
    // A row's passes wait for each other, so each pass takes several rows.
    let band = (BAND_ELEMENTS / len).clamp(1, BAND_ROWS) * len;
    for (input, out) in input.chunks(band).zip(out.chunks_mut(band)) {
        let mut largest = [V::Scalar::default(); BAND_ROWS];
        for (largest, x) in largest.iter_mut().zip(input[..out.len()].chunks_exact(len)) {
            *largest = row.fold(
                Reduction::Max,
                [x],
                #[inline(always)]
                |[x]| x,
            );
        }
        let rows = input.chunks_exact(len).zip(largest);
        for ((x, largest), out) in rows.clone().zip(out.chunks_exact_mut(len)) {
            row.map(
                [x],
                out,
                #[inline(always)]
                |[x]| (x - V::splat(token, largest)).exp(),
            );
        }
        for ((x, largest), out) in rows.zip(out.chunks_exact_mut(len)) {
            let total = row.fold(
                Reduction::Sum,
                [out],
                #[inline(always)]
                |[x]| x,
            );
            if log {
                let log_total = V::splat(token, total).ln();
                row.map(
                    [x],
                    out,
                    #[inline(always)]
                    |[x]| x - V::splat(token, largest) - log_total,
                );
            } else {
                row.scale(out, V::splat(token, total.recip()));
            }
        }
    }
}

/// The same down each column of matrices of `len` rows of `inner` numbers. It is quick if the rows are few.
#[precompiled]
pub fn softmax_of_columns<E: Real>(
    level: Level,
    log: bool,
    sizes: [usize; 2],
    input: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, columns_with(log, sizes, input, out));
}

#[inline(always)]
fn columns_with<V: Vector>(
    token: V::Token,
    log: bool,
    [len, inner]: [usize; 2],
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    for (x, out) in input.chunks_exact(len * inner).zip(out.chunks_exact_mut(len * inner)) {
        for first in (0..inner).step_by(V::LANES) {
            let lanes = V::LANES.min(inner - first);
            let rows = || (0..len).map(|row| row * inner + first..row * inner + first + lanes);
            let (mut largest, mut total) =
                (V::zero(token).constant(f64::NEG_INFINITY), V::zero(token));
            for row in rows() {
                largest = largest.maximum(V::load_some(token, &x[row]));
            }
            for row in rows() {
                let power = (V::load_some(token, &x[row.clone()]) - largest).exp();
                power.store_some(&mut out[row]);
                total = total + power;
            }
            let last = if log { total.ln() } else { total.constant(1.0) / total };
            for row in rows() {
                let result = match log {
                    true => V::load_some(token, &x[row.clone()]) - largest - last,
                    false => V::load_some(token, &out[row.clone()]) * last,
                };
                result.store_some(&mut out[row]);
            }
        }
    }
}

/// Turns the gradient of each row of `weights`, a softmax of scaled scores, into that of the scores.
#[precompiled]
pub fn gradient<E: Real>(level: Level, len: usize, scale: E, weights: &[E], derivatives: &mut [E]) {
    dispatch!(level, E, gradient_with(len, scale, weights, derivatives));
}

#[inline(always)]
fn gradient_with<V: Vector>(
    token: V::Token,
    len: usize,
    scale: V::Scalar,
    weights: &[V::Scalar],
    derivatives: &mut [V::Scalar],
) {
    let row = Row::<V>::new(token, len);
    for (weights, derivatives) in weights.chunks_exact(len).zip(derivatives.chunks_exact_mut(len)) {
        let mean = row.fold(
            Reduction::Sum,
            [weights, derivatives],
            #[inline(always)]
            |[weight, slope]| weight * slope,
        );
        for (slope, &weight) in derivatives.iter_mut().zip(weights) {
            *slope = (*slope - mean) * weight * scale;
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
            let (rows, len) = (case.size(0, 20), case.size(1, 70));
            let input: Vec<f32> = case.values(rows * len).iter().map(|x| 5.0 * x + 200.0).collect();
            let mut expected = Vec::new();
            for row in input.chunks(len) {
                let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
                expected.extend(row.iter().map(|&x| f64::from(x).exp() / total));
            }
            let mut out = vec![f32::NAN; input.len()];
            softmax(case.level, false, len, &input, &mut out);
            case.assert_close(&out, &expected);
            let mut derivatives = case.values(input.len());
            let mean = |at: usize| {
                (at / len * len..)
                    .take(len)
                    .map(|at| expected[at] * f64::from(derivatives[at]))
                    .sum::<f64>()
            };
            let plain: Vec<_> = (0..out.len())
                .map(|at| (f64::from(derivatives[at]) - mean(at)) * expected[at] * 0.5)
                .collect();
            gradient(case.level, len, 0.5, &out, &mut derivatives);
            case.assert_close(&derivatives, &plain);
            let transposed = |at: usize| at % rows * len + at / rows;
            let (columns, mut found) =
                (Vec::from_iter((0..out.len()).map(|at| input[transposed(at)])), out.clone());
            for log in [false, true].into_iter().filter(|_| rows > 0) {
                softmax_of_columns(case.level, log, [len, rows], &columns, &mut found);
                let plain = (0..out.len())
                    .map(|at| expected[transposed(at)])
                    .map(|p| if log { p.ln() } else { p });
                case.assert_close(&found, &Vec::from_iter(plain));
            }
            softmax(case.level, true, len, &input, &mut out);
            case.assert_close(&out, &expected.iter().map(|p| p.ln()).collect::<Vec<_>>());
        });
    }
}
