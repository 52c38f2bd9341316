//! The passes of batch normalisation, over a matrix with a column per channel.

use super::reduce::{Fold, fold_columns};
use crate::simd::{Level, Real, Vector, dispatch};

/// A matrix less one number per column.
#[derive(Clone, Copy, Debug)]
pub struct Centred<'a, E> {
    pub values: &'a [E],
    pub centre: &'a [E],
}

impl<E: Real> Centred<'_, E> {
    #[inline(always)]
    fn load<V: Vector<Scalar = E>>(&self, token: V::Token, at: usize, column: usize) -> V {
        V::load_some(token, &self.values[at..]) - V::load_some(token, &self.centre[column..])
    }
}

/// Sums `a * b` down each column.
///
/// Centring before multiplying avoids the cancellation of a variance taken in one pass.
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
    fold_columns(
        token,
        Fold::Sum,
        a.values.len(),
        out,
        #[inline(always)]
        |at, column| a.load::<V>(token, at, column) * b.load::<V>(token, at, column),
    );
}

/// Writes `shift` plus each term's matrix times its scale. Shift and scales are per column.
pub fn affine<E: Real, const N: usize>(
    level: Level,
    terms: [(Centred<'_, E>, &[E]); N],
    shift: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, affine_with(&terms, shift, out));
}

#[inline(always)]
fn affine_with<V: Vector>(
    token: V::Token,
    terms: &[(Centred<'_, V::Scalar>, &[V::Scalar])],
    shift: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let width = shift.len();
    for (row, out) in out.chunks_exact_mut(width).enumerate() {
        for column in (0..width).step_by(V::LANES) {
            let mut sum = V::load_some(token, &shift[column..]);
            for (matrix, scale) in terms {
                let value: V = matrix.load(token, row * width + column, column);
                sum = value.mul_add(V::load_some(token, &scale[column..]), sum);
            }
            sum.store_some(&mut out[column..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::for_all;

    #[test]
    fn both_passes_match_plain_loops() {
        for_all(60, |case| {
            let (rows, width) = (case.size(0, 150), case.size(1, 40));
            let [a, b] = [0; 2].map(|_| case.values(rows * width));
            let [a_centre, b_centre, a_scale, b_scale, shift] = [0; 5].map(|_| case.values(width));
            let (a, b) = (
                Centred { values: &a, centre: &a_centre },
                Centred { values: &b, centre: &b_centre },
            );

            let (mut dots, mut sums) = (vec![0.0; width], Vec::new());
            for (at, column) in (0..rows * width).map(|at| (at, at % width)) {
                let [x, y] = [a, b].map(|m| f64::from(m.values[at]) - f64::from(m.centre[column]));
                dots[column] += x * y;
                sums.push(
                    x * f64::from(a_scale[column])
                        + y * f64::from(b_scale[column])
                        + f64::from(shift[column]),
                );
            }
            let mut out = vec![f32::NAN; width];
            column_dots(case.level, a, b, &mut out);
            case.assert_close(&out, &dots);
            let mut out = vec![f32::NAN; rows * width];
            affine(case.level, [(a, &a_scale), (b, &b_scale)], &shift, &mut out);
            case.assert_close(&out, &sums);
        });
    }
}
