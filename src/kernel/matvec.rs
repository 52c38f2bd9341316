//! A matrix times one vector, where packing the matrix would cost more than the product.

use super::panels::Matrix;
use crate::simd::{Level, Real, Vector, dispatch};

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::for_all;

    #[test]
    fn matches_plain_loops() {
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
