//! The passes of batch normalisation, over a matrix with a column per channel.

use shapewise_macros::precompiled;

use crate::reduce::{Reduction, fold_columns};
use crate::simd::{Level, Real, Vector, dispatch};

/// A matrix less one number per column.
#[derive(Clone, Copy, Debug)]
pub struct Centred<'a, E> {
    pub values: &'a [E],
    pub centre: &'a [E],
}

/// Sums `a` down each column.
#[precompiled]
pub fn column_sums<E: Real>(level: Level, a: Centred<'_, E>, out: &mut [E]) {
    dispatch!(level, E, column_sums_with(a, out));
}

#[inline(always)]
fn column_sums_with<V: Vector>(token: V::Token, a: Centred<'_, V::Scalar>, out: &mut [V::Scalar]) {
    fold_columns(
        token,
        Reduction::Sum,
        a.values.len(),
        [a.centre],
        out,
        #[inline(always)]
        |at, [centre]: [V; 1]| V::load_some(token, &a.values[at..]) - centre,
    );
}

/// Sums `a * b` down each column.
///
/// Centring before multiplying avoids the cancellation of a variance taken in one pass.
#[precompiled]
pub fn column_dots<E: Real>(level: Level, a: Centred<'_, E>, b: Centred<'_, E>, out: &mut [E]) {
    dispatch!(level, E, column_dots_with(a, b, out));
}

#[inline(always)]
fn column_dots_with<V: Vector>(
    token: V::Token,
    a: Centred<'_, V::Scalar>,
    b: Centred<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let centres = [a.centre, b.centre];
    fold_columns(
        token,
        Reduction::Sum,
        a.values.len(),
        centres,
        out,
        #[inline(always)]
        |at, [a_centre, b_centre]: [V; 2]| {
            (V::load_some(token, &a.values[at..]) - a_centre)
                * (V::load_some(token, &b.values[at..]) - b_centre)
        },
    );
}

/// A matrix, and what each of its columns is multiplied by.
type Term<'a, E> = (Centred<'a, E>, &'a [E]);

/// Writes `shift` plus each term's matrix times its scale. Shift and scales are per column. There are one or two terms.
#[inline(always)]
pub fn affine<E: Real>(level: Level, terms: &[Term<'_, E>], shift: &[E], out: &mut [E]) {
    #[precompiled]
    fn one<E: Real>(level: Level, terms: [Term<'_, E>; 1], shift: &[E], out: &mut [E]) {
        dispatch!(level, E, affine_with::<1>(&terms, shift, out));
    }
    #[precompiled]
    fn two<E: Real>(level: Level, terms: [Term<'_, E>; 2], shift: &[E], out: &mut [E]) {
        dispatch!(level, E, affine_with::<2>(&terms, shift, out));
    }
    match *terms {
        [term] => one(level, [term], shift, out),
        [first, second] => two(level, [first, second], shift, out),
        _ => unreachable!("there are one or two terms"),
    }
}

#[inline(always)]
fn affine_with<V: Vector, const N: usize>(
    token: V::Token,
    terms: &[Term<'_, V::Scalar>; N],
    shift: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    /// Elements per band of rows: few enough to stay in the L1 cache from column to column.
    const BAND: usize = 2048;
    let (width, len) = (shift.len(), out.len());
    let band = (BAND / width).max(4) * width;
    for first in (0..len).step_by(band) {
        // The last columns come first, so that what they spill onto the next row is overwritten.
        for column in (0..width).step_by(V::LANES).rev() {
            let shift = V::load_some(token, &shift[column..]);
            let mut factors = [[shift; 2]; N];
            for (factors, (matrix, scale)) in factors.iter_mut().zip(terms) {
                *factors = [
                    V::load_some(token, &matrix.centre[column..]),
                    V::load_some(token, &scale[column..]),
                ];
            }
            for at in (first + column..len.min(first + band)).step_by(width) {
                let mut sum = shift;
                for ((matrix, _), [centre, scale]) in terms.iter().zip(factors) {
                    sum = (V::load_some(token, &matrix.values[at..]) - centre).mul_add(scale, sum);
                }
                sum.store_some(&mut out[at..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn each_pass_matches_plain_loops() {
        for_all(60, |case| {
            let (rows, width) = (case.size(0, 150), case.size(1, 40));
            let [a, b] = [0; 2].map(|_| case.values(rows * width));
            let [a_centre, b_centre, a_scale, b_scale, shift] = [0; 5].map(|_| case.values(width));
            let (a, b) = (
                Centred { values: &a, centre: &a_centre },
                Centred { values: &b, centre: &b_centre },
            );

            let (mut totals, mut dots, mut sums) = (vec![0.0; width], vec![0.0; width], Vec::new());
            for (at, column) in (0..rows * width).map(|at| (at, at % width)) {
                let [x, y] = [a, b].map(|m| f64::from(m.values[at]) - f64::from(m.centre[column]));
                totals[column] += x;
                dots[column] += x * y;
                sums.push(
                    x * f64::from(a_scale[column])
                        + y * f64::from(b_scale[column])
                        + f64::from(shift[column]),
                );
            }
            let mut out = vec![f32::NAN; width];
            column_sums(case.level, a, &mut out);
            case.assert_close(&out, &totals);
            column_dots(case.level, a, b, &mut out);
            case.assert_close(&out, &dots);
            let mut out = vec![f32::NAN; rows * width];
            affine(case.level, &[(a, &a_scale), (b, &b_scale)], &shift, &mut out);
            case.assert_close(&out, &sums);
        });
    }
}
