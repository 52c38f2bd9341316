//! The innermost loop of every product: a block of sums that stays in registers.

use core::slice;

use crate::simd::Vector;

/// `len` terms of a sum, whose left factors start `offset` into each row.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub offset: usize,
    pub len: usize,
}

/// The factors of a tile's sums.
pub struct Factors<'a, E> {
    pub left: &'a [E],
    pub runs: &'a [Run],
    /// The distance in `left` between the terms of a run.
    pub left_step: usize,
    pub right: &'a [E],
    /// The distance in `right` between one term's vectors and the next's.
    pub right_step: usize,
}

/// The sums of `ROWS` rows, which start at `rows` in `left`, by `WIDTH` vectors of columns.
///
/// # Safety
/// `left` has an element at `row + run.offset + term * left_step` for every row, run and term.
/// `right` has `WIDTH` vectors at `term * right_step` for every term of all runs together.
#[inline(always)]
pub unsafe fn sums<V: Vector, const ROWS: usize, const WIDTH: usize>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    rows: [usize; ROWS],
) -> [[V; WIDTH]; ROWS] {
    let mut starts = [factors.left.as_ptr(); ROWS];
    for row in 0..ROWS {
        starts[row] = starts[row].wrapping_add(rows[row]);
    }
    let mut right = factors.right.as_ptr();
    let mut sums = [[V::zero(token); WIDTH]; ROWS];
    for run in factors.runs {
        let mut at = run.offset;
        for _ in 0..run.len {
            let mut columns = [V::zero(token); WIDTH];
            for (vector, column) in columns.iter_mut().enumerate() {
                // SAFETY: the caller vouches for this term's vectors.
                let lanes =
                    unsafe { slice::from_raw_parts(right.add(vector * V::LANES), V::LANES) };
                *column = V::load(token, lanes);
            }
            for row in 0..ROWS {
                // SAFETY: the caller vouches for this row's term.
                let factor = V::splat(token, unsafe { *starts[row].add(at) });
                for vector in 0..WIDTH {
                    sums[row][vector] = factor.mul_add(columns[vector], sums[row][vector]);
                }
            }
            at = at.wrapping_add(factors.left_step);
            right = right.wrapping_add(factors.right_step);
        }
    }
    sums
}
