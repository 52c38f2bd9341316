//! A number for each pair of a row of one matrix and a row of another.

use num_traits::{Float, Zero};

use super::reduce::Fold;
use super::row::Row;
use crate::simd::{Level, Real, Single, Vector, dispatch};

/// What is measured of two rows `a` and `b`. All but the last are norms of `a - b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Nonzero,
    Manhattan,
    Euclidean,
    Largest,
    /// The norm of the order that is given with it.
    Power,
    /// `ln Σ exp(a + b)`
    LogSumExp,
}

#[derive(Clone, Copy, PartialEq)]
enum Term {
    Differs,
    Gap,
    Square,
    Power,
    Sum,
    Exp,
}

impl Term {
    #[inline(always)]
    fn of<V: Vector>(self, a: V, b: V, parameter: V) -> V {
        match self {
            Self::Differs => V::select(a.equals(b), a.constant(0.0), a.constant(1.0)),
            Self::Gap => (a - b).abs(),
            Self::Square => (a - b) * (a - b),
            Self::Power => (a - b).abs().pow(parameter),
            Self::Sum => a + b,
            Self::Exp => (a + b - parameter).exp(),
        }
    }

    #[inline(always)]
    fn fold<V: Vector>(
        self,
        token: V::Token,
        fold: Fold,
        [a, b]: [&[V::Scalar]; 2],
        parameter: V::Scalar,
    ) -> V::Scalar {
        let parameter = V::splat(token, parameter);
        Row::<V>::new(token, a.len()).fold(
            fold,
            [a, b],
            #[inline(always)]
            |[a, b]| self.of(a, b, parameter),
        )
    }
}

/// Measures `row` against each of the rows of `others`, of which `out` has one element each.
pub fn measure<E: Real>(
    level: Level,
    measure: Measure,
    power: E,
    row: &[E],
    others: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, measure_with(measure, power, row, others, out));
}

#[inline(always)]
fn measure_with<V: Vector>(
    token: V::Token,
    measure: Measure,
    power: V::Scalar,
    row: &[V::Scalar],
    others: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let zero = V::Scalar::zero();
    for (index, out) in out.iter_mut().enumerate() {
        let rows = [row, &others[index * row.len()..][..row.len()]];
        *out = match measure {
            Measure::Nonzero => Term::Differs.fold::<V>(token, Fold::Sum, rows, zero),
            Measure::Manhattan => Term::Gap.fold::<V>(token, Fold::Sum, rows, zero),
            Measure::Euclidean => Term::Square.fold::<V>(token, Fold::Sum, rows, zero).sqrt(),
            Measure::Largest => Single(Term::Gap.fold::<V>(token, Fold::Max, rows, zero)).relu().0,
            Measure::Power => {
                Single(Term::Power.fold::<V>(token, Fold::Sum, rows, power))
                    .pow(Single(power.recip()))
                    .0
            }
            Measure::LogSumExp => match Term::Sum.fold::<V>(token, Fold::Max, rows, zero) {
                largest if !largest.is_finite() => largest,
                largest => {
                    largest + Single(Term::Exp.fold::<V>(token, Fold::Sum, rows, largest)).ln().0
                }
            },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::for_all;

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
                measure(case.level, kind, 1.5, &row, &others, &mut out);
                case.assert_close(
                    &out,
                    &others.chunks(len).map(terms).map(plain).collect::<Vec<_>>(),
                );
            };
            check(Measure::Nonzero, &|terms| terms.iter().filter(|(a, b)| a != b).count() as f64);
            check(Measure::Manhattan, &norm(1.0));
            check(Measure::Euclidean, &norm(2.0));
            check(Measure::Power, &norm(1.5));
            check(Measure::Largest, &|terms| {
                terms.iter().map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
            });
            check(Measure::LogSumExp, &|terms| {
                terms.iter().map(|(a, b)| (a + b).exp()).sum::<f64>().ln()
            });
        });
    }
}
