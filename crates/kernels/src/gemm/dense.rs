//! A product with no epilogue and no edges, for kernels that make many small ones in their own scratch.

use super::microkernel::{Ahead, Factors, Run, accumulators};
use super::packing::strip_vectors;
use super::short_rows;
use crate::simd::Vector;

/// Products of `rows` by `depth` times `depth` by `columns`, which are whole vectors.
#[derive(Clone, Copy)]
pub struct Dense {
    rows: usize,
    depth: usize,
    columns: usize,
    /// The distance between the lhs's rows.
    step: usize,
    ahead: Ahead<f32>,
}

impl Dense {
    /// Up to so many rows after the result's last may be written too.
    pub const SPARE_ROWS: usize = 3;

    #[inline(always)]
    pub fn new<V: Vector>([rows, depth, columns]: [usize; 3], step: usize) -> Self {
        assert!(rows > 0 && depth <= step && columns.is_multiple_of(V::LANES));
        let ahead = Ahead::new(core::ptr::null(), strip_vectors::<V>(columns) * V::LANES, rows);
        Self { rows, depth, columns, step, ahead }
    }

    /// `rhs` is [packed](super::packing::pack). What follows it is prefetched.
    #[inline(always)]
    pub fn multiply<V: Vector<Scalar = f32>>(
        &self,
        token: V::Token,
        lhs: &[f32],
        rhs: &[f32],
        out: &mut [f32],
    ) {
        let Self { rows, depth, columns, step, .. } = *self;
        assert!(
            lhs.len() >= rows * step
                && rhs.len() >= depth * columns
                && out.len() >= (rows + Self::SPARE_ROWS) * columns
        );
        let mut column = 0;
        while column < columns {
            let (vectors, rhs, out) =
                (strip_vectors::<V>(columns - column), &rhs[column * depth..], &mut out[column..]);
            // SAFETY: the lengths are checked above.
            unsafe {
                match vectors {
                    1 => self.strip::<V, 8, 1>(token, lhs, rhs, out),
                    2 if const { V::REGISTERS < 32 } => self.strip::<V, 6, 2>(token, lhs, rhs, out),
                    2 if const { V::REGISTERS >= 32 } => {
                        self.strip::<V, 8, 2>(token, lhs, rhs, out)
                    }
                    3 if const { V::REGISTERS >= 32 } => {
                        self.strip::<V, 8, 3>(token, lhs, rhs, out)
                    }
                    4 if const { V::REGISTERS >= 32 } => {
                        self.strip::<V, 6, 4>(token, lhs, rhs, out)
                    }
                    _ => unreachable!("only 32 registers allow a wider strip"),
                }
            }
            column += vectors * V::LANES;
        }
    }

    /// # Safety
    /// `lhs` has all rows, `rhs` a strip of `WIDTH` vectors, and `out` that strip's place in each row and spare row.
    #[inline(never)] // so that nothing else competes for its registers
    unsafe fn strip<V: Vector<Scalar = f32>, const TALL: usize, const WIDTH: usize>(
        &self,
        token: V::Token,
        lhs: &[f32],
        rhs: &[f32],
        out: &mut [f32],
    ) {
        V::enable(
            token,
            #[inline(always)]
            || {
                let (Self { rows, depth, columns, step, .. }, rhs_step) = (*self, WIDTH * V::LANES);
                let (mut ahead, runs) = (
                    self.ahead.at(rhs.as_ptr().wrapping_add(depth * rhs_step)),
                    [Run { offset: 0, len: depth }],
                );
                let (factors, tall) = (
                    Factors {
                        lhs,
                        rows: &[],
                        runs: &runs,
                        terms: &[],
                        lhs_step: 1,
                        rhs,
                        rhs_step,
                        ahead,
                    },
                    rows - short_rows::<TALL>(rows),
                );
                macro_rules! microkernels {
                    ($height:expr, $rows:expr) => {
                        let mut first = $rows.start;
                        while first < $rows.end {
                            let offsets =
                                core::array::from_fn(|row| (first + row).min(rows - 1) * step);
                            // SAFETY: the caller vouches for these rows.
                            unsafe {
                                let sums = accumulators::<V, $height, WIDTH, false>(
                                    token, &factors, &offsets, &mut ahead,
                                );
                                for (row, sums) in sums.iter().enumerate() {
                                    for (vector, sum) in sums.iter().enumerate() {
                                        sum.write(
                                            out.as_mut_ptr()
                                                .add((first + row) * columns + vector * V::LANES),
                                        );
                                    }
                                }
                            }
                            first += $height;
                        }
                    };
                }
                microkernels!(TALL, 0..tall);
                microkernels!(4, tall..rows);
            },
        );
    }
}
