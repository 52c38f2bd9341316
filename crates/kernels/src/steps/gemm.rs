//! Convolutions and matrix products.

use super::{Clip, Context, Operand, Walk};
use crate::gemm::epilogue::{Addend, Finish};
use crate::gemm::gemv::combine_rows;
use crate::gemm::packing::{Matrix, Panels, pack};
use crate::gemm::{self, Groups, Left, Part, multiply, multiply_and_pool, multiply_groups};

/// What follows a layer's sums.
#[inline]
pub fn finish<'a>(
    context: Context,
    bias: &'a [f32],
    residual: Operand<'a, f32>,
    clip: Clip,
) -> Finish<'a, f32> {
    Finish { bias, addend: addend(context, residual), clip }
}

/// A step's `residual` for its part of the output. One with no elements is none.
#[inline(always)]
pub(super) fn addend<T>(context: Context, residual: Operand<'_, T>) -> Addend<'_, T> {
    match residual {
        Operand::Slice([]) | Operand::Scalar(_) => Addend::None,
        Operand::Slice(values) => Addend::Slice(&values[context.start..]),
        Operand::Output => Addend::Output,
    }
}

/// A convolution or a linear layer: the input, read through two walks, times a matrix.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub rows: Walk,
    pub depth: Walk,
    /// The columns of all groups together.
    pub columns: usize,
    pub groups: usize,
    /// The distance in the input from one group's channels to the next's.
    pub group_step: usize,
    /// Whether the matrix is packed, group by group. If not, it lies by rows with a spare vector
    /// at its end, which suits every CPU.
    pub packed: bool,
    /// Whether each row of the output is the largest of four.
    pub pooled: bool,
    pub clip: Clip,
}

impl Product {
    /// Inlined, so that emitted code links only the tiles that it uses.
    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        matrix: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let (depth, width) = (self.depth.len(), self.columns / self.groups);
        let (rows, finish) =
            (context.items(out, self.columns), finish(context, bias, residual, self.clip));
        let right = match self.packed {
            true => Panels::packed(matrix, depth, width),
            false => Panels::by_rows(matrix, depth, width, self.columns),
        };
        let left = Left { data: x, rows: self.rows, depth: self.depth, by_lane: false };
        let (first, groups) = (
            gemm::Product { left, right, finish },
            Groups { count: self.groups, step: self.group_step },
        );
        match self.pooled {
            true => multiply_and_pool(context.level, &first, rows, out, self.columns),
            false => {
                multiply_groups(context.level, &first, groups, Part { rows, depth: 0..depth }, out)
            }
        }
    }
}

/// A linear layer on one sample.
#[derive(Clone, Copy, Debug)]
pub struct VectorProduct {
    pub depth: usize,
    pub columns: usize,
    /// The matrix is stored in bands of this many columns, each of which lies by rows.
    pub band: usize,
    pub clip: Clip,
}

impl VectorProduct {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        matrix: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let finish = finish(context, bias, residual, self.clip).skip(context.start, 0);
        let (Self { depth, columns, band, .. }, mut done) = (*self, 0);
        while done < out.len() {
            let (column, first) = (context.start + done, (context.start + done) / band * band);
            let width = band.min(columns - first);
            let len = (first + width - column).min(out.len() - done);
            let own = Matrix::row_major(&matrix[first * depth..], depth, width)
                .column_range(column - first..column - first + len);
            combine_rows(
                context.level,
                &x[..depth],
                own,
                finish.skip(done, done),
                &mut out[done..][..len],
            );
            done += len;
        }
    }
}

/// Packs the matrices that begin at `starts`, for products in which they are not constant.
#[derive(Clone, Copy, Debug)]
pub struct Pack {
    pub starts: Walk,
    pub rows: usize,
    pub columns: usize,
    pub row_step: usize,
    pub column_step: usize,
}

impl Pack {
    pub fn item_len(&self) -> usize {
        Panels::<f32>::packed_len(self.rows, self.columns)
    }

    pub fn run(&self, context: Context, matrices: &[f32], out: &mut [f32]) {
        let Self { rows, columns, row_step, column_step, .. } = *self;
        let mut starts = self.starts.at(context.items(out, self.item_len()).start);
        for out in out.chunks_exact_mut(self.item_len()) {
            pack(
                context.level,
                Matrix { data: &matrices[starts.step()..], rows, columns, row_step, column_step },
                out,
            );
        }
    }
}

/// Each matrix that begins at one of `starts`, times its own packed matrix.
#[derive(Clone, Copy, Debug)]
pub struct BatchedProduct {
    pub starts: Walk,
    pub rows: Walk,
    pub depth: Walk,
    pub columns: usize,
}

impl BatchedProduct {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        packed: &[f32],
        bias: &[f32],
        mut out: &mut [f32],
    ) {
        let (height, depth, columns) = (self.rows.len(), self.depth.len(), self.columns);
        let mut rows = context.items(out, columns);
        while !rows.is_empty() {
            let (matrix, first) = (rows.start / height, rows.start % height);
            let count = rows.len().min(height - first);
            let data = x.get(self.starts.at(matrix).step()..).unwrap_or_default();
            let right = Panels::packed(
                &packed[matrix * Panels::<f32>::packed_len(depth, columns)..],
                depth,
                columns,
            );
            let product = gemm::Product {
                left: Left { data, rows: self.rows, depth: self.depth, by_lane: false },
                right,
                finish: Finish::bias(bias),
            };
            multiply(
                context.level,
                &product,
                Part { rows: first..first + count, depth: 0..depth },
                out,
                columns,
            );
            (rows.start, out) = (rows.start + count, &mut out[count * columns..]);
        }
    }
}
