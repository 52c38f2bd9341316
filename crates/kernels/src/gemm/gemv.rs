//! A matrix times one vector, where packing the matrix would cost more than the product.

use super::epilogue::Finish;
use super::packing::Matrix;
use crate::simd::{Level, Real, Vector, dispatch, unrolled};

/// Writes the dot product of each row of `matrix` with `vector`. Rows must be contiguous.
pub fn dot_rows<E: Real>(level: Level, matrix: Matrix<'_, E>, vector: &[E], out: &mut [E]) {
    assert!(matrix.column_step == 1 && vector.len() == matrix.columns && out.len() == matrix.rows);
    dispatch!(level, E, dot_rows_with(matrix, vector, out));
}

#[inline(always)]
fn dot_rows_with<V: Vector>(
    token: V::Token,
    matrix: Matrix<'_, V::Scalar>,
    vector: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    const ROWS: usize = 4;
    let len = vector.len();
    for (block, out) in out.chunks_mut(ROWS).enumerate() {
        let mut rows = [vector; ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            let index = block * ROWS + index.min(out.len() - 1);
            *row = &matrix.data[index * matrix.row_step..][..len];
        }
        let mut sums = [V::zero(token); ROWS];
        for at in (0..len).step_by(V::LANES) {
            let factor = V::load_some(token, &vector[at..]);
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum = V::load_some(token, &row[at..len]).mul_add(factor, *sum);
            }
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = sum.sum();
        }
    }
}

/// Writes the sum of the rows of `matrix`, each times its element of `vector`. Rows must be
/// contiguous.
pub fn combine_rows<E: Real>(
    level: Level,
    vector: &[E],
    matrix: Matrix<'_, E>,
    finish: Finish<'_, E>,
    out: &mut [E],
) {
    assert!(matrix.column_step == 1 && vector.len() == matrix.rows && out.len() == matrix.columns);
    dispatch!(level, E, combine_rows_with(vector, matrix, finish, out));
}

#[inline(always)]
fn combine_rows_with<V: Vector>(
    token: V::Token,
    vector: &[V::Scalar],
    matrix: Matrix<'_, V::Scalar>,
    finish: Finish<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let mut column = 0;
    while column < out.len() {
        // As many sums as hide the latency of a multiply-add, where the row is that wide.
        column += match (out.len() - column).div_ceil(V::LANES) {
            7.. => band::<V, 8>(token, vector, matrix, finish, column, out),
            3.. => band::<V, 4>(token, vector, matrix, finish, column, out),
            _ => band::<V, 2>(token, vector, matrix, finish, column, out),
        };
    }
}

/// Does `WIDTH` vectors of columns from `column` on, and returns how many columns that is.
#[inline(always)]
fn band<V: Vector, const WIDTH: usize>(
    token: V::Token,
    vector: &[V::Scalar],
    matrix: Matrix<'_, V::Scalar>,
    finish: Finish<'_, V::Scalar>,
    column: usize,
    out: &mut [V::Scalar],
) -> usize {
    let mut sums = [V::zero(token); WIDTH];
    let (data, width) = (matrix.data.get(column..).unwrap_or_default(), WIDTH * V::LANES);
    // Lanes past the last column read on into the next row, and are dropped.
    let whole = data
        .len()
        .checked_sub(width)
        .map_or(0, |room| room / matrix.row_step.max(1) + 1)
        .min(vector.len());
    for (row, &factor) in vector[..whole].iter().enumerate() {
        // SAFETY: `whole` counts the rows that have `width` elements in `data`.
        let row =
            unsafe { data.get_unchecked(row * matrix.row_step..row * matrix.row_step + width) };
        unrolled!(WIDTH, |index| sums[index] =
            V::splat(token, factor).mul_add(V::load(token, &row[index * V::LANES..]), sums[index]));
    }
    let mut sums = core::hint::black_box(sums); // or the loops below would keep them all in memory
    for (row, &factor) in vector.iter().enumerate().skip(whole) {
        for (index, sum) in sums.iter_mut().enumerate() {
            let lanes = data.get(row * matrix.row_step + index * V::LANES..).unwrap_or_default();
            *sum = V::splat(token, factor).mul_add(V::load_some(token, lanes), *sum);
        }
    }
    for (index, &sum) in sums.iter().enumerate() {
        let at = column + index * V::LANES;
        if at < out.len() {
            finish.store(
                sum + V::load_some(token, finish.bias.get(at..).unwrap_or_default()),
                at,
                &mut out[at..],
            );
        }
    }
    WIDTH * V::LANES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_all, plain_finish};

    #[test]
    fn combined_rows_match_plain_loops() {
        for_all(60, |case| {
            let (rows, columns) = (case.size(0, 20), case.size(1, 200));
            let (data, vector) = (case.values(rows * columns), case.values(rows));
            let [bias, residual, start] = [0; 3].map(|_| case.values(columns));
            let (finish, mut out) = (case.finish(&bias, &residual), start.clone());
            combine_rows(
                case.level,
                &vector,
                Matrix::row_major(&data, rows, columns),
                finish,
                &mut out,
            );
            let sum = |column| {
                (0..rows).map(|row| f64::from(vector[row] * data[row * columns + column])).sum()
            };
            let expected: Vec<_> =
                (0..columns).map(|at| plain_finish(finish, sum(at), at, at, &start)).collect();
            case.assert_close(&out, &expected);
        });
    }

    #[test]
    fn dot_products_match_plain_loops() {
        for_all(60, |case| {
            let (rows, columns) = (case.size(0, 11), case.size(1, 70));
            let (data, vector) = (case.values(rows * (columns + 2)), case.values(columns));
            let matrix =
                Matrix { data: &data, rows, columns, row_step: columns + 2, column_step: 1 };
            let mut out = vec![f32::NAN; rows];
            dot_rows(case.level, matrix, &vector, &mut out);
            let dot = |row: &[f32]| row.iter().zip(&vector).map(|(a, b)| f64::from(a * b)).sum();
            case.assert_close(&out, &data.chunks(columns + 2).map(dot).collect::<Vec<_>>());
        });
    }
}
