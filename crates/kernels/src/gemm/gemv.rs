//! A matrix times one vector, where packing the matrix would cost more than the product.

use shapewise_macros::precompiled;

use super::epilogue::Epilogue;
use super::packing::Matrix;
#[cfg(any(feature = "std", test))]
use super::packing::Panels;
use crate::simd::{Level, Real, Vector, dispatch, unrolled};

/// Writes the dot product of each row of `matrix` with `vector`. Rows must be contiguous.
#[precompiled]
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
#[precompiled]
pub fn combine_rows<E: Real>(
    level: Level,
    vector: &[E],
    matrix: Matrix<'_, E>,
    epilogue: Epilogue<'_, E>,
    out: &mut [E],
) {
    assert!(matrix.column_step == 1 && vector.len() == matrix.rows && out.len() == matrix.columns);
    dispatch!(level, E, combine_rows_with(vector, matrix, epilogue, out));
}

#[inline(always)]
fn combine_rows_with<V: Vector>(
    token: V::Token,
    vector: &[V::Scalar],
    matrix: Matrix<'_, V::Scalar>,
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let mut column = 0;
    while column < out.len() {
        // As many sums as hide the latency of a multiply-add, where the row is that wide.
        column += match (out.len() - column).div_ceil(V::LANES) {
            7.. => band::<V, 8>(token, vector, matrix, epilogue, column, out),
            3.. => band::<V, 4>(token, vector, matrix, epilogue, column, out),
            _ => band::<V, 2>(token, vector, matrix, epilogue, column, out),
        };
    }
}

/// Does `WIDTH` vectors of columns from `column` on, and returns how many columns that is.
#[inline(always)]
fn band<V: Vector, const WIDTH: usize>(
    token: V::Token,
    vector: &[V::Scalar],
    matrix: Matrix<'_, V::Scalar>,
    epilogue: Epilogue<'_, V::Scalar>,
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
            epilogue.store(
                sum + V::load_some(token, epilogue.bias.get(at..).unwrap_or_default()),
                at,
                &mut out[at..],
            );
        }
    }
    WIDTH * V::LANES
}

/// [`combine_rows`] of a matrix that was packed for the GEMM, so that both can share it.
#[cfg(any(feature = "std", test))]
pub fn combine_panels(
    level: Level,
    vector: &[f32],
    panels: Panels<'_, f32>,
    epilogue: Epilogue<'_, f32>,
    out: &mut [f32],
) {
    assert!(vector.len() == panels.depth && out.len() == panels.columns);
    dispatch!(level, f32, combine_panels_with(vector, panels, epilogue, out));
}

#[cfg(any(feature = "std", test))]
#[inline(always)]
fn combine_panels_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    vector: &[f32],
    panels: Panels<'_, f32>,
    epilogue: Epilogue<'_, f32>,
    out: &mut [f32],
) {
    let mut column = 0;
    while column < out.len() {
        // Several strips at once hide the latency of a multiply-add.
        column += match (out.len() - column).div_ceil(V::LANES) {
            8.. => strips::<V, 8>(token, vector, panels, epilogue, column, out),
            4.. => strips::<V, 4>(token, vector, panels, epilogue, column, out),
            3 if const { V::REGISTERS >= 32 } => {
                strips::<V, 3>(token, vector, panels, epilogue, column, out)
            }
            2.. => strips::<V, 2>(token, vector, panels, epilogue, column, out),
            _ => strips::<V, 1>(token, vector, panels, epilogue, column, out),
        };
    }
}

/// Does `WIDTH` vectors of columns from `column` on, which are whole strips of one width.
#[cfg(any(feature = "std", test))]
#[inline(always)]
fn strips<V: Vector<Scalar = f32>, const WIDTH: usize>(
    token: V::Token,
    vector: &[f32],
    panels: Panels<'_, f32>,
    epilogue: Epilogue<'_, f32>,
    column: usize,
    out: &mut [f32],
) -> usize {
    let width = super::packing::strip_vectors::<V>(WIDTH * V::LANES) * V::LANES;
    let data = &panels.strip(column, width, 0).0[..WIDTH * V::LANES * vector.len()];
    let mut accumulators = [V::zero(token); WIDTH];
    for (row, &factor) in vector.iter().enumerate() {
        unrolled!(WIDTH, |index| {
            let (strip, lane) = (index * V::LANES / width, index * V::LANES % width);
            let at = (strip * vector.len() + row) * width + lane;
            // SAFETY: `data` holds the strips, each of which has a row for each factor.
            let weights = V::load(token, unsafe { data.get_unchecked(at..at + V::LANES) });
            accumulators[index] = V::splat(token, factor).mul_add(weights, accumulators[index]);
        });
    }
    for (at, sum) in (column..).step_by(V::LANES).zip(core::hint::black_box(accumulators)) {
        let bias = V::load_some(token, epilogue.bias.get(at..).unwrap_or_default());
        epilogue.store(sum + bias, at, &mut out[at..]);
    }
    WIDTH * V::LANES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::packing::{column_of, pack};
    use crate::testing::{for_all, plain_epilogue};

    #[test]
    fn combined_rows_match_plain_loops() {
        for_all(60, |case| {
            let (rows, columns) = (case.size(0, 20), case.size(1, 200));
            let (data, vector) = (case.values(rows * columns), case.values(rows));
            let [bias, residual, start] = [0; 3].map(|_| case.values(columns));
            let (epilogue, mut out) = (case.epilogue(&bias, &residual), start.clone());
            combine_rows(
                case.level,
                &vector,
                Matrix::row_major(&data, rows, columns),
                epilogue,
                &mut out,
            );
            let sum = |column| {
                (0..rows).map(|row| f64::from(vector[row] * data[row * columns + column])).sum()
            };
            let expected: Vec<_> =
                (0..columns).map(|at| plain_epilogue(epilogue, sum(at), at, at, &start)).collect();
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

    #[test]
    fn a_packed_matrix_gives_the_same_sums_and_its_own_columns() {
        for_all(40, |case| {
            let (k, n) = (case.size(0, 20), case.size(1, 300));
            let (x, weights) = (case.values(k), case.values(k * n));
            let (bias, residual, start) = (case.values(n), case.values(n), case.values(n));
            let mut packed = vec![f32::NAN; Panels::<f32>::packed_len(k, n)];
            pack(case.level, Matrix::row_major(&weights, k, n), &mut packed);
            let (epilogue, mut out) = (case.epilogue(&bias, &residual), start.clone());
            combine_panels(case.level, &x, Panels::packed(&packed, k, n), epilogue, &mut out);
            let expected = |j: usize| {
                let sum = (0..k).map(|i| f64::from(x[i]) * f64::from(weights[i * n + j])).sum();
                crate::testing::plain_epilogue(epilogue, sum, j, j, &start)
            };
            case.assert_close(&out, &(0..n).map(expected).collect::<Vec<_>>());
            for j in 0..n {
                let (first, step) = column_of(case.level, [k, n], j);
                assert!((0..k).all(|i| packed[first + i * step] == weights[i * n + j]));
            }
        });
    }
}
