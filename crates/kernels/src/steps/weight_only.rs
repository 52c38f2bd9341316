//! The steps whose weights are stored in fewer bits, and whose inputs are `f32`. So many rows as a `group` share a scale.

use shapewise_macros::{Source, step};

use super::gemm::{ROWS, epilogue};
use super::{Activation, Context, Operand, RnnLayer, StridedIndex};
use crate::gemm::packing::Panels;
use crate::gemm::weight_only::{Bands, EXPANDED, Weight};
use crate::gemm::{Block, Gemm, Lhs, multiply, multiply_and_pool};
use crate::layout::indexing::{IndexError, check_indices};
use crate::rnn::Given;

/// As [`Gemm`](super::Gemm). It turns some columns of the weights into `f32` at a time.
#[derive(Clone, Copy, Debug, Source)]
pub struct WeightOnlyGemm {
    pub rows: StridedIndex,
    pub depth: StridedIndex,
    pub columns: usize,
    pub group: usize,
    pub groups: usize,
    pub group_step: usize,
    pub pooled: bool,
    pub activation: Activation,
}

#[step(unit = ROWS * self.columns, grain = self.columns, block = super::gemm::block_len(self.depth.len(), self.columns), cost = super::gemm_cost(len, self.depth.len() * if self.pooled { 4 } else { 1 }), in_place)]
impl WeightOnlyGemm {
    pub const fn scratch_bytes(&self) -> usize {
        self.depth.len() * EXPANDED * size_of::<f32>()
    }

    #[inline(always)]
    pub fn run<W: Weight<f32>>(
        &self,
        context: Context,
        x: &[f32],
        data: &[W],
        scales: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (level, depth, width) = (context.level, self.depth.len(), self.columns / self.groups);
        let (rows, epilogue) =
            (context.items(out, self.columns), epilogue(context, bias, residual, self.activation));
        let bands = Bands { data, scales, depth, columns: self.columns, group: self.group };
        // So few rows are no thread's share, so the bits do not depend on the threads.
        let are_few = rows.start == 0 && rows.end < ROWS && self.depth.is_dense();
        if are_few && self.groups == 1 && !self.pooled {
            let mut starts = self.rows.at(0);
            let vectors: [_; ROWS] = core::array::from_fn(|_| &x[starts.step()..][..depth]);
            return bands.combine_rows(level, &vectors[rows], 0, epilogue, out);
        }
        let scratch: &mut [f32] = bytemuck::cast_slice_mut(&mut scratch[..self.scratch_bytes()]);
        for group in 0..self.groups {
            let lhs = Lhs {
                data: &x[group * self.group_step..],
                rows: self.rows,
                depth: self.depth,
                by_lane: false,
            };
            for first in (group * width..(group + 1) * width).step_by(EXPANDED) {
                let len = EXPANDED.min((group + 1) * width - first);
                let step = len.next_multiple_of(level.lanes::<f32>());
                bands.expand(level, first..first + len, step, &mut scratch[..depth * step]);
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
    pub group: usize,
    pub activation: Activation,
}

#[step(unit = super::LINES, cost = super::gemm_cost(len, self.depth), in_place)]
impl WeightOnlyGemv {
    pub fn run<W: Weight<f32>>(
        &self,
        context: Context,
        x: &[f32],
        data: &[W],
        scales: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let epilogue = epilogue(context, bias, residual, self.activation).skip(context.start, 0);
        let bands =
            Bands { data, scales, depth: self.depth, columns: self.columns, group: self.group };
        bands.combine_rows(context.level, &[&x[..self.depth]], context.start, epilogue, out);
    }
}

/// Looks up embeddings, which are the columns of a matrix that a linear layer may share.
#[derive(Clone, Copy, Debug, Source)]
pub struct WeightOnlyGather {
    pub depth: usize,
    pub columns: usize,
    pub group: usize,
}

#[step(grain = self.depth)]
impl WeightOnlyGather {
    pub fn run<W: Weight<f32>>(
        &self,
        context: Context,
        data: &[W],
        scales: &[f32],
        indices: &[i64],
        out: &mut [f32],
    ) -> Result<(), IndexError> {
        let (bands, indices) = (
            Bands { data, scales, depth: self.depth, columns: self.columns, group: self.group },
            &indices[context.items(out, self.depth)],
        );
        check_indices(indices, self.columns)?;
        for (&column, out) in indices.iter().zip(out.chunks_exact_mut(self.depth)) {
            bands.expand(context.level, column as usize..column as usize + 1, 1, out);
        }
        Ok(())
    }
}

/// Its weights lie as those in `f32` do, and int8 ones have a scale for each row.
#[derive(Clone, Copy, Debug, Source)]
pub struct WeightOnlyRnn {
    pub layer: RnnLayer,
}

#[step(unit = self.layer.len(self.layer.cell.states()), grain = self.layer.cell.states() * self.layer.hidden, cost = self.layer.cost_of(len))]
impl WeightOnlyRnn {
    #[inline(always)]
    pub fn run<W: Weight<f32>>(
        &self,
        context: Context,
        sums: &[f32],
        weight: &[W],
        scales: &[f32],
        bias: &[f32],
        start: &[f32],
        out: &mut [f32],
    ) {
        let given = self.layer.share(context, Given { sums, weight, scales, bias, start });
        self.layer.within(out).forward(context.level, given, false, out);
    }
}
