//! The steps whose weights are int8, with a scale for each column, and whose inputs are `f32`.

use shapewise_macros::{Source, step};

use super::gemm::epilogue;
use super::{Activation, Context, Operand, RnnLayer, StridedIndex};
use crate::gemm::packing::Panels;
use crate::gemm::weight_only::{BAND, Columns, combine_rows, expand};
use crate::gemm::{Block, Gemm, Lhs, multiply, multiply_and_pool};
use crate::rnn::Given;

/// As [`Gemm`](super::Gemm). It turns a band of the weights into `f32` at a time.
#[derive(Clone, Copy, Debug, Source)]
pub struct WeightOnlyGemm {
    pub rows: StridedIndex,
    pub depth: StridedIndex,
    pub columns: usize,
    pub groups: usize,
    pub group_step: usize,
    pub pooled: bool,
    pub activation: Activation,
}

#[step(unit = super::gemm::ROWS * self.columns, block = crate::gemm::BLOCK_ROWS * self.columns, cost = super::gemm_cost(len, self.depth.len() * if self.pooled { 4 } else { 1 }), in_place)]
impl WeightOnlyGemm {
    pub const fn scratch_bytes(&self) -> usize {
        self.depth.len() * BAND * size_of::<f32>()
    }

    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        bytes: &[i8],
        scales: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (level, depth, width) = (context.level, self.depth.len(), self.columns / self.groups);
        let (rows, epilogue) =
            (context.items(out, self.columns), epilogue(context, bias, residual, self.activation));
        let scratch: &mut [f32] = bytemuck::cast_slice_mut(&mut scratch[..self.scratch_bytes()]);
        for group in 0..self.groups {
            let lhs = Lhs {
                data: &x[group * self.group_step..],
                rows: self.rows,
                depth: self.depth,
                by_lane: false,
            };
            for first in (group * width..(group + 1) * width).step_by(BAND) {
                let len = BAND.min((group + 1) * width - first);
                let step = len.next_multiple_of(level.lanes::<f32>());
                expand(
                    level,
                    Columns {
                        bytes: &bytes[first..],
                        row_step: self.columns,
                        scales: &scales[first..],
                    },
                    step,
                    &mut scratch[..depth * step],
                );
                let gemm = Gemm {
                    lhs,
                    rhs: Panels::by_rows(scratch, depth, len, step),
                    epilogue: epilogue.skip(first, first),
                };
                match self.pooled {
                    true => multiply_and_pool(
                        level,
                        &gemm,
                        rows.clone(),
                        &mut out[first..],
                        self.columns,
                    ),
                    false => multiply(
                        level,
                        &gemm,
                        Block { rows: rows.clone(), depth: 0..depth },
                        &mut out[first..],
                        self.columns,
                    ),
                }
            }
        }
    }
}

/// A linear layer on one sample.
#[derive(Clone, Copy, Debug, Source)]
pub struct WeightOnlyGemv {
    pub depth: usize,
    pub columns: usize,
    pub activation: Activation,
}

#[step(unit = super::LINES, cost = super::gemm_cost(len, self.depth), in_place)]
impl WeightOnlyGemv {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        bytes: &[i8],
        scales: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let columns = Columns {
            bytes: &bytes[context.start..],
            row_step: self.columns,
            scales: &scales[context.start..],
        };
        let epilogue = epilogue(context, bias, residual, self.activation).skip(context.start, 0);
        combine_rows(context.level, &x[..self.depth], columns, epilogue, out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct WeightOnlyRnn {
    pub layer: RnnLayer,
}

#[step(unit = self.layer.len(self.layer.cell.states()), cost = self.layer.cost_of(len))]
impl WeightOnlyRnn {
    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        sums: &[f32],
        weight: &[i8],
        scales: &[f32],
        bias: &[f32],
        start: &[f32],
        out: &mut [f32],
    ) {
        let given = self.layer.share(context, Given { sums, weight, scales, bias, start });
        self.layer.forward(context.level, given, out, &mut []);
    }
}
