//! The steps whose weights are int8, with a scale for each column, and whose inputs are `f32`.
#![expect(clippy::too_many_arguments, reason = "a step takes each of its arguments on its own")]

use super::gemm::finish;
use super::{Clip, Context, Operand, Sequences, Walk};
use crate::gemm::packing::Panels;
use crate::gemm::weight_only::{BAND, Columns, combine_rows, expand};
use crate::gemm::{Left, Part, Product, multiply, multiply_and_pool};
use crate::rnn::Given;

/// As [`Product`](super::Product). It turns a band of the weights into `f32` at a time.
#[derive(Clone, Copy, Debug)]
pub struct ByteProduct {
    pub rows: Walk,
    pub depth: Walk,
    pub columns: usize,
    pub groups: usize,
    pub group_step: usize,
    pub pooled: bool,
    pub clip: Clip,
}

impl ByteProduct {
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
        let (rows, finish) =
            (context.items(out, self.columns), finish(context, bias, residual, self.clip));
        let scratch: &mut [f32] = bytemuck::cast_slice_mut(&mut scratch[..self.scratch_bytes()]);
        for group in 0..self.groups {
            let left = Left {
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
                let product = Product {
                    left,
                    right: Panels::by_rows(scratch, depth, len, step),
                    finish: finish.skip(first, first),
                };
                match self.pooled {
                    true => multiply_and_pool(
                        level,
                        &product,
                        rows.clone(),
                        &mut out[first..],
                        self.columns,
                    ),
                    false => multiply(
                        level,
                        &product,
                        Part { rows: rows.clone(), depth: 0..depth },
                        &mut out[first..],
                        self.columns,
                    ),
                }
            }
        }
    }
}

/// A linear layer on one sample.
#[derive(Clone, Copy, Debug)]
pub struct ByteVectorProduct {
    pub depth: usize,
    pub columns: usize,
    pub clip: Clip,
}

impl ByteVectorProduct {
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
        let finish = finish(context, bias, residual, self.clip).skip(context.start, 0);
        combine_rows(context.level, &x[..self.depth], columns, finish, out);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ByteSequences {
    pub layer: Sequences,
}

impl ByteSequences {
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
        self.layer.run_on(context, Given { sums, weight, scales, bias, start }, out);
    }
}
