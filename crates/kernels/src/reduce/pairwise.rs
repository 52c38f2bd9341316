//! A number for each pair of a row of one matrix and a row of another.

use num_traits::Float;

use shapewise_macros::{Source, precompiled};

use super::row::Row;
use super::{Reduction, scaled_norm};
use crate::simd::{Level, Real, Single, Vector, dispatch};

/// What is measured of two rows `a` and `b`. All but the last are norms of `a - b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Metric {
    Nonzero,
    Manhattan,
    Euclidean,
    Largest,
    /// The norm of the order that is given with it.
    Power,
    /// `ln Σ exp(a + b)`
    LogSumExp,
}

/// In a smaller sum, terms that vanished or lost digits could matter.
pub fn least_exact_sum<E: Float>() -> E {
    E::min_positive_value() / E::epsilon()
}

/// Measures `row` against each of the rows of `others`, of which `out` has one element each.
#[precompiled]
pub fn distances<E: Real>(
    level: Level,
    metric: Metric,
    power: E,
    row: &[E],
    others: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, distances_with(metric, power, row, others, out));
}

#[inline(always)]
fn distances_with<V: Vector>(
    token: V::Token,
    metric: Metric,
    power: V::Scalar,
    row: &[V::Scalar],
    others: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let vectors = Row::<V>::new(token, row.len());
    for (index, out) in out.iter_mut().enumerate() {
        let rows = [row, &others[index * row.len()..][..row.len()]];
        macro_rules! fold {
            ($fold:ident, |$a:ident, $b:ident| $term:expr) => {
                vectors.fold(
                    Reduction::$fold,
                    rows,
                    #[inline(always)]
                    |[$a, $b]| $term,
                )
            };
        }
        *out = match metric {
            Metric::Nonzero => {
                fold!(Sum, |a, b| V::select(a.equals(b), a.constant(0.0), a.constant(1.0)))
            }
            Metric::Manhattan => fold!(Sum, |a, b| (a - b).abs()),
            Metric::Euclidean => match fold!(Sum, |a, b| (a - b) * (a - b)) {
                sum if sum.is_infinite() || sum < least_exact_sum() => {
                    scaled_norm(row.len(), &|at| rows[0][at] - rows[1][at])
                }
                sum => sum.sqrt(),
            },
            Metric::Largest => Single(fold!(Max, |a, b| (a - b).abs())).relu().0,
            Metric::Power => {
                // Divided by the largest, no power overflows.
                let largest = fold!(Max, |a, b| (a - b).abs());
                let scale = if largest.is_normal() { largest } else { num_traits::One::one() };
                let (divisor, exponent) = (V::splat(token, scale), V::splat(token, power));
                let sum = fold!(Sum, |a, b| ((a - b).abs() / divisor).pow(exponent));
                Single(sum).pow(Single(power.recip())).0 * scale
            }
            Metric::LogSumExp => match fold!(Max, |a, b| a + b) {
                largest if !largest.is_finite() => largest,
                largest => {
                    let sum = fold!(Sum, |a, b| (a + b - V::splat(token, largest)).exp());
                    largest + Single(sum).ln().0
                }
            },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn matches_plain_loops() {
        for_all(20, |case| {
            let (len, count) = (case.size(1, 50), case.size(1, 4));
            let (row, mut others) = (case.values(len), case.values(count * len));
            others[0] = row[0];
            let norm = |p: f64| {
                move |terms: Vec<(f64, f64)>| {
                    terms.iter().map(|(a, b)| (a - b).abs().powf(p)).sum::<f64>().powf(1.0 / p)
                }
            };
            let check = |kind, plain: &dyn Fn(Vec<(f64, f64)>) -> f64| {
                let terms = |other: &[f32]| {
                    row.iter().zip(other).map(|(&a, &b)| (a.into(), b.into())).collect()
                };
                let mut out = vec![f32::NAN; count];
                distances(case.level, kind, 1.5, &row, &others, &mut out);
                case.assert_close(
                    &out,
                    &others.chunks(len).map(terms).map(plain).collect::<Vec<_>>(),
                );
            };
            check(Metric::Nonzero, &|terms| terms.iter().filter(|(a, b)| a != b).count() as f64);
            check(Metric::Manhattan, &norm(1.0));
            check(Metric::Euclidean, &norm(2.0));
            check(Metric::Power, &norm(1.5));
            check(Metric::Largest, &|terms| {
                terms.iter().map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
            });
            check(Metric::LogSumExp, &|terms| {
                terms.iter().map(|(a, b)| (a + b).exp()).sum::<f64>().ln()
            });
        });
    }
}
