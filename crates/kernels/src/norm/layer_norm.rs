//! Normalising each row of a matrix, as layer, group, instance and RMS norm do.

use num_traits::{Float, Zero};

use shapewise_macros::precompiled;

use crate::reduce::row::Row;
use crate::reduce::{Reduction, scaled_norm};
use crate::simd::{Level, Real, Vector, dispatch};

#[derive(Clone, Copy, Debug)]
pub struct Rows<'a, E> {
    pub len: usize,
    /// Whether each row's mean is taken off.
    pub centred: bool,
    pub eps: E,
    /// One number per column, or none.
    pub weight: &'a [E],
}

/// A row's mean, as its first number and the mean distance from that. One number could not hold the mean
/// of a row that lies far from 0 as exactly as its small differences need.
#[derive(Clone, Copy)]
struct Mean<V>(V, V);

impl<V: Vector> Mean<V> {
    #[inline(always)]
    fn taken_off(self, x: V) -> V {
        x - self.0 - self.1
    }
}

/// A row's mean, and one over its deviation.
#[inline(always)]
fn moments<V: Vector>(
    token: V::Token,
    rows: &Rows<'_, V::Scalar>,
    x: &[V::Scalar],
) -> (Mean<V>, V) {
    let (row, count) = (Row::<V>::new(token, rows.len), V::Scalar::of(rows.len as f64));
    let mut centre = [V::Scalar::zero(); 2];
    if rows.centred {
        let first = V::splat(token, x[0]);
        let sum = row.fold(
            Reduction::Sum,
            [x],
            #[inline(always)]
            |[x]| x - first,
        );
        centre = [x[0], sum / count];
    }
    let mean = Mean(V::splat(token, centre[0]), V::splat(token, centre[1]));
    // The mean of the squares less the square of the mean would cancel.
    let squares = row.fold(
        Reduction::Sum,
        [x],
        #[inline(always)]
        |[x]| mean.taken_off(x) * mean.taken_off(x),
    );
    let deviation = match squares.is_infinite() {
        true => scaled_norm(x.len(), &|at| (x[at] - centre[0] - centre[1]) / count.sqrt()),
        false => (squares / count + rows.eps).sqrt(),
    };
    (mean, V::splat(token, deviation.recip()))
}

/// `bias` has one number per column, or none. There is none without a weight.
#[precompiled]
pub fn normalise<E: Real>(level: Level, rows: Rows<'_, E>, bias: &[E], x: &[E], out: &mut [E]) {
    dispatch!(level, E, normalise_with(rows, bias, x, out));
}

#[inline(always)]
fn normalise_with<V: Vector>(
    token: V::Token,
    rows: Rows<'_, V::Scalar>,
    bias: &[V::Scalar],
    x: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let row = Row::<V>::new(token, rows.len);
    for (x, out) in x.chunks_exact(rows.len).zip(out.chunks_exact_mut(rows.len)) {
        let (mean, inverse) = moments::<V>(token, &rows, x);
        match (rows.weight, bias) {
            ([], _) => row.map(
                [x],
                out,
                #[inline(always)]
                |[x]| mean.taken_off(x) * inverse,
            ),
            (weight, []) => row.map(
                [x, weight],
                out,
                #[inline(always)]
                |[x, weight]| mean.taken_off(x) * inverse * weight,
            ),
            (weight, _) => row.map(
                [x, weight, bias],
                out,
                #[inline(always)]
                |[x, weight, bias]| (mean.taken_off(x) * inverse).mul_add(weight, bias),
            ),
        }
    }
}

/// From `x` and the output's gradient, writes that of `x`. If there is a weight, it also writes the
/// terms whose column sums are the weight's gradient.
#[precompiled]
pub fn gradients<E: Real>(
    level: Level,
    rows: Rows<'_, E>,
    given: [&[E]; 2],
    out: &mut [E],
    terms: &mut [E],
) {
    dispatch!(level, E, gradients_with(rows, given, out, terms));
}

#[inline(always)]
fn gradients_with<V: Vector>(
    token: V::Token,
    rows: Rows<'_, V::Scalar>,
    [x, upstream]: [&[V::Scalar]; 2],
    out: &mut [V::Scalar],
    terms: &mut [V::Scalar],
) {
    let (len, row) = (rows.len, Row::<V>::new(token, rows.len));
    let count = V::Scalar::of(len as f64);
    for (start, out) in (0..).step_by(len).zip(out.chunks_exact_mut(len)) {
        let (x, upstream) = (&x[start..][..len], &upstream[start..][..len]);
        let (mean, inverse) = moments::<V>(token, &rows, x);
        // The gradient of the normalised row waits where the terms will be.
        let g = if rows.weight.is_empty() {
            upstream
        } else {
            row.map(
                [upstream, rows.weight],
                &mut terms[start..],
                #[inline(always)]
                |[g, weight]| g * weight,
            );
            &terms[start..][..len]
        };
        let sum = if rows.centred {
            row.fold(
                Reduction::Sum,
                [g],
                #[inline(always)]
                |[g]| g,
            )
        } else {
            Zero::zero()
        };
        let dot = row.fold(
            Reduction::Sum,
            [x, g],
            #[inline(always)]
            |[x, g]| mean.taken_off(x) * g,
        );
        let (g_mean, slope) =
            (V::splat(token, sum / count), V::splat(token, dot / count) * inverse * inverse);
        row.map(
            [x, g],
            out,
            #[inline(always)]
            |[x, g]| (g - g_mean - mean.taken_off(x) * slope) * inverse,
        );
        if !rows.weight.is_empty() {
            row.map(
                [x, upstream],
                &mut terms[start..],
                #[inline(always)]
                |[x, g]| mean.taken_off(x) * inverse * g,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_all, widen};

    #[test]
    fn both_passes_match_plain_loops() {
        for_all(40, |case| {
            let (len, centred, parts) = (case.size(1, 70), case.size(0, 1) == 1, case.size(0, 2));
            let [x, upstream] = [0; 2].map(|_| case.values(2 * len));
            let [weight, bias] =
                [1, 2].map(|part| case.values(if parts >= part { len } else { 0 }));
            let (wide_weight, wide_bias, mut expected) =
                (widen(&weight), widen(&bias), [0; 3].map(|_| Vec::new()));
            for (x, upstream) in widen(&x).chunks(len).zip(widen(&upstream).chunks(len)) {
                let mean =
                    |term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>() / len as f64;
                let centre = |term: &dyn Fn(usize) -> f64| if centred { mean(term) } else { 0.0 };
                let inverse = (mean(&|at| (x[at] - centre(&|at| x[at])).powi(2)) + 0.5).powf(-0.5);
                let normal: Vec<_> =
                    x.iter().map(|own| (own - centre(&|at| x[at])) * inverse).collect();
                let scale = |at: usize| *wide_weight.get(at).unwrap_or(&1.0);
                let g = |at: usize| upstream[at] * scale(at);
                for at in 0..len {
                    expected[0].push(normal[at] * scale(at) + wide_bias.get(at).unwrap_or(&0.0));
                    expected[1].push(
                        (g(at) - centre(&g) - normal[at] * mean(&|at| g(at) * normal[at]))
                            * inverse,
                    );
                    expected[2].push(if parts > 0 { normal[at] * upstream[at] } else { f64::NAN });
                }
            }
            let (rows, mut found) = (
                Rows { len, centred, eps: 0.5, weight: &weight },
                [0; 3].map(|_| vec![f32::NAN; 2 * len]),
            );
            let [out, gradient, terms] = &mut found;
            normalise(case.level, rows, &bias, &x, out);
            gradients(case.level, rows, [&x, &upstream], gradient, terms);
            found
                .iter()
                .zip(&expected)
                .for_each(|(found, expected)| case.assert_close(found, expected));
        });
    }
}
