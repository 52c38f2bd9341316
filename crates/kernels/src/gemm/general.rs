//! The general matrix product, from `matrixmultiply`: any strides and fast `f64`, but it allocates.

use super::packing::Matrix;
use crate::layout::strided::StridedIndex;
use crate::simd::Real;

/// A matrix is a pointer, a row step and a column step.
type Gemm<E> = unsafe fn(
    usize,
    usize,
    usize,
    E,
    *const E,
    isize,
    isize,
    *const E,
    isize,
    isize,
    E,
    *mut E,
    isize,
    isize,
);

/// An element type that `matrixmultiply` has a product for.
pub trait General: Real {
    const GEMM: Gemm<Self>;
}
impl General for f32 {
    const GEMM: Gemm<f32> = matrixmultiply::sgemm;
}
impl General for f64 {
    const GEMM: Gemm<f64> = matrixmultiply::dgemm;
}

/// Adds `lhs * rhs` to the row-major `out`.
pub fn add_product<E: General>(lhs: Matrix<'_, E>, rhs: Matrix<'_, E>, out: &mut [E]) {
    let (m, k, n) = (lhs.rows, lhs.columns, rhs.columns);
    assert!(k == rhs.rows && m.checked_mul(n) == Some(out.len()));
    if k == 0 || out.is_empty() {
        return;
    }
    let [(a, a_row, a_column), (b, b_row, b_column)] = [lhs, rhs].map(|matrix| {
        let strided = StridedIndex::new(&[
            (matrix.rows, matrix.row_step),
            (matrix.columns, matrix.column_step),
        ]);
        assert!(strided.reach() < matrix.data.len());
        // The step along an axis of size 1 is arbitrary, but must not offset a pointer far.
        let step = |size: usize, step: usize| if size > 1 { step as isize } else { 1 };
        (
            matrix.data.as_ptr(),
            step(matrix.rows, matrix.row_step),
            step(matrix.columns, matrix.column_step),
        )
    });
    // SAFETY: all three matrices were checked to lie within their slices, and `out` is exclusive.
    unsafe {
        E::GEMM(
            m,
            k,
            n,
            E::one(),
            a,
            a_row,
            a_column,
            b,
            b_row,
            b_column,
            E::one(),
            out.as_mut_ptr(),
            n as isize,
            1,
        )
    }
}
