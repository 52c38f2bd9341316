//! Convolutions and matrix products.

use shapewise_macros::{Source, step};

use super::{Activation, Context, Operand, Stack, StridedIndex};
use crate::gemm::epilogue::{Epilogue, Residual};
use crate::gemm::gemv::combine_rows;
use crate::gemm::packing::{Matrix, Panels};
use crate::gemm::{self, Block, Groups, Lhs, multiply_and_pool, multiply_groups, unpacked};

/// The height of the widest microkernels.
pub(super) const ROWS: usize = 6;

/// How the rhs of a GEMM or GEMV is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Format {
    /// Row by row, with spare elements at its end, which suits every CPU.
    Rows,
    /// In bands of so many columns, each of which lies by rows.
    Bands(usize),
    /// Packed for this CPU's microkernels, group by group.
    Panels,
}

impl Format {
    /// The first group's `depth` by `width` of a `matrix` that has so many `columns` in all.
    #[inline(always)]
    pub(super) fn panels(
        self,
        matrix: &[f32],
        [depth, width]: [usize; 2],
        columns: usize,
    ) -> Panels<'_, f32> {
        match self {
            Self::Panels => Panels::packed(matrix, depth, width),
            _ => Panels::by_rows(matrix, depth, width, columns),
        }
    }
}

/// What follows a layer's sums.
#[inline]
pub fn epilogue<'a>(
    context: Context,
    bias: &'a [f32],
    residual: Operand<'a, f32>,
    activation: Activation,
) -> Epilogue<'a, f32> {
    Epilogue { bias, residual: residual_part(context, residual), activation }
}

/// A step's `residual` for its part of the output. One with no elements is none.
#[inline(always)]
pub(super) fn residual_part<T>(context: Context, residual: Operand<'_, T>) -> Residual<'_, T> {
    match residual {
        Operand::Slice([]) | Operand::Scalar(_) => Residual::None,
        Operand::Slice(values) => Residual::Slice(&values[context.start..]),
        Operand::Output => Residual::Output,
    }
}

/// The elements of an output of so many `columns` that are computed before an epilogue takes them. Large weights are read less often.
#[cfg(feature = "std")]
pub(super) fn block_len(depth: usize, columns: usize) -> usize {
    columns
        * if depth.saturating_mul(columns) > 1 << 16 { gemm::MOST_ROWS } else { gemm::BLOCK_ROWS }
}

/// A convolution or a linear layer: the input, read in place through two strided indices, times a matrix.
#[derive(Clone, Copy, Debug, Source)]
pub struct Gemm {
    pub rows: StridedIndex,
    pub depth: StridedIndex,
    /// The columns of all groups together.
    pub columns: usize,
    pub groups: usize,
    /// The distance in the input from one group's channels to the next's.
    pub group_step: usize,
    pub format: Format,
    /// Whether each row of the output is the largest of four.
    pub pooled: bool,
    pub activation: Activation,
}

#[step(unit = ROWS * self.columns, grain = self.columns, block = block_len(self.depth.len(), self.columns), cost = super::gemm_cost(len, self.depth.len() * if self.pooled { 4 } else { 1 }), in_place)]
impl Gemm {
    /// Inlined, so that emitted code links only the microkernels that it uses.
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
        let (rows, epilogue) =
            (context.items(out, self.columns), epilogue(context, bias, residual, self.activation));
        #[cfg(feature = "std")]
        if self.format == Format::Panels
            && self.groups == 1
            && !self.pooled
            && rows == (0..1)
            && self.depth.is_dense()
        {
            let rhs = Panels::packed(matrix, depth, width);
            return gemm::gemv::combine_panels(context.level, &x[..depth], rhs, epilogue, out);
        }
        let rhs = self.format.panels(matrix, [depth, width], self.columns);
        let lhs = Lhs { data: x, rows: self.rows, depth: self.depth, by_lane: false };
        let (first, groups) = (
            gemm::Gemm { lhs, rhs, epilogue },
            Groups { count: self.groups, step: self.group_step },
        );
        match self.pooled {
            true => multiply_and_pool(context.level, &first, rows, out, self.columns),
            false => {
                multiply_groups(context.level, &first, groups, Block { rows, depth: 0..depth }, out)
            }
        }
    }
}

/// A linear layer on one sample.
#[derive(Clone, Copy, Debug, Source)]
pub struct Gemv {
    pub depth: usize,
    pub columns: usize,
    pub format: Format,
    pub activation: Activation,
}

#[step(unit = super::LINES, cost = super::gemm_cost(len, self.depth), in_place)]
impl Gemv {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        matrix: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let epilogue = epilogue(context, bias, residual, self.activation).skip(context.start, 0);
        let (Self { depth, columns, format, .. }, mut done) = (*self, 0);
        #[cfg(feature = "std")]
        if format == Format::Panels {
            // A thread's part starts at a multiple of 64 columns, and so is a packed matrix itself.
            let own = Panels::packed(&matrix[context.start * depth..], depth, out.len());
            return gemm::gemv::combine_panels(context.level, &x[..depth], own, epilogue, out);
        }
        let band = if let Format::Bands(band) = format { band } else { columns };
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
                epilogue.skip(done, done),
                &mut out[done..][..len],
            );
            done += len;
        }
    }
}

/// Each matrix that begins at one of `starts`, times its own of `rhs`, which is no constant.
#[derive(Clone, Copy, Debug, Source)]
pub struct BatchedGemm {
    pub starts: StridedIndex,
    pub rows: StridedIndex,
    pub depth: StridedIndex,
    pub rhs: Stack,
    pub activation: Activation,
}

#[step(unit = ROWS * self.rhs.columns, grain = self.rhs.columns, block = 2 * gemm::MOST_ROWS * self.rhs.columns, cost = super::gemm_cost(len, self.depth.len()), in_place)]
impl BatchedGemm {
    pub const fn scratch_bytes(&self) -> usize {
        unpacked::scratch_len([self.rhs.rows, self.rhs.columns], false) * size_of::<f32>()
    }

    pub const fn firmware_scratch_bytes(&self) -> usize {
        unpacked::scratch_len([self.rhs.rows, self.rhs.columns], true) * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        rhs: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (height, columns) = (self.rows.len(), self.rhs.columns);
        let (all, scratch) = (
            context.items(out, columns),
            super::slice_of_mut(&mut scratch[..self.scratch_bytes()]),
        );
        let (epilogue, mut row) = (epilogue(context, bias, residual, self.activation), all.start);
        while row < all.end {
            let (matrix, first, at) = (row / height, row % height, (row - all.start) * columns);
            let count = (all.end - row).min(height - first).min(2 * gemm::MOST_ROWS.max(128));
            let data = x.get(self.starts.at(matrix).step()..).unwrap_or_default();
            let lhs = Lhs { data, rows: self.rows, depth: self.depth, by_lane: false };
            let rhs = (self.rhs.matrix(rhs, matrix), epilogue.skip(0, at));
            unpacked::product(
                context.level,
                (lhs, first..first + count),
                rhs,
                scratch,
                (&mut out[at..], columns),
            );
            row += count;
        }
    }
}
