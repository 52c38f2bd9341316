//! Steps that are given only the lines of their input that they read, so that a host can run several layers in one pass through the cache.
//!
//! What each writes at a time is whole lines of one image.

use core::ops::Range;

use shapewise_macros::step;

use super::call::Call;
use super::gemm::epilogue;
use super::{Activation, Context, Depthwise, Geometry, MaxPool, Operand};
use crate::conv::depthwise;
use crate::gemm::packing::{Matrix, Panels};
use crate::gemm::{Block, Gemm, multiply};
use crate::pool;

/// Such a form of a step.
#[derive(Clone)]
pub struct Banded {
    pub geometry: Geometry,
    /// The elements of a line of the input, and of the output.
    pub line_lens: [usize; 2],
    pub call: Call,
}

impl Banded {
    /// `None` unless its images are single planes, and no window is all padding. `channels` are the input's and the output's.
    pub fn new(geometry: Geometry, channels: [usize; 2], call: Call) -> Option<Box<Self>> {
        let line_lens = [geometry.input[2] * channels[0], geometry.output[2] * channels[1]];
        let down = geometry.windows[1];
        let suits = geometry.padded()[0] == 1
            && down.dilation == 1
            && down.padding.iter().all(|&own| own < down.kernel);
        (suits && !line_lens.contains(&0)).then(|| Box::new(Self { geometry, line_lens, call }))
    }

    /// The lines of the input that these `lines` read.
    pub fn reads(&self, lines: Range<usize>) -> Range<usize> {
        band(&self.geometry, lines).1
    }

    /// The most that so many lines read.
    pub fn most_read(&self, lines: usize) -> usize {
        let down = self.geometry.windows[1];
        (lines - 1)
            .saturating_mul(down.stride)
            .saturating_add(down.kernel)
            .min(self.geometry.input[1])
    }
}

/// The geometry of `lines` as an image of their own, and the lines that are its input.
fn band(geometry: &Geometry, lines: Range<usize>) -> (Geometry, Range<usize>) {
    let (mut own, [height, down]) = (*geometry, [geometry.input[1], geometry.output[1]]);
    let (span, first, image) = (&mut own.windows[1], lines.start % down, lines.start / down);
    let [top, end] = [first * span.stride, (first + lines.len() - 1) * span.stride + span.kernel];
    let read = top.saturating_sub(span.padding[0]).min(height)..(end - span.padding[0]).min(height);
    span.padding = [span.padding[0].saturating_sub(top), end - span.padding[0] - read.end];
    (own.input[1], own.output[1]) = (read.len(), lines.len());
    (own, image * height + read.start..image * height + read.end)
}

/// A convolution of single pixels, whose matrix is packed.
#[derive(Clone, Copy, Debug)]
pub struct PointwiseBand {
    pub depth: usize,
    pub columns: usize,
    pub activation: Activation,
}

#[step(cost = super::gemm_cost(len, self.depth), host_only)]
impl PointwiseBand {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        matrix: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let (Self { depth, columns, activation }, rows) = (*self, out.len() / self.columns);
        let gemm = Gemm {
            lhs: Matrix::row_major(x, rows, depth).into(),
            rhs: Panels::packed(matrix, depth, columns),
            epilogue: epilogue(context, bias, residual, activation),
        };
        multiply(context.level, &gemm, Block { rows: 0..rows, depth: 0..depth }, out, columns);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DepthwiseBand(pub Depthwise);

#[step(cost = len.saturating_mul(self.0.geometry.taps()) / 2, host_only)]
impl DepthwiseBand {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weight: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let Depthwise { ref geometry, channels, activation } = self.0;
        let (own, _) = band(geometry, context.items(out, geometry.output[2] * channels));
        let (weight, epilogue) =
            (&weight[..own.taps() * channels], epilogue(context, bias, residual, activation));
        depthwise::forward(context.level, &own, 0..own.output[1], x, weight, epilogue, out);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MaxPoolBand(pub MaxPool);

#[step(cost = len.saturating_mul(self.0.geometry.taps()), host_only)]
impl MaxPoolBand {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let MaxPool { ref geometry, channels } = self.0;
        let (own, _) = band(geometry, context.items(out, geometry.output[2] * channels));
        pool::max(context.level, &own, 0..own.output[1], channels, x, out);
    }
}
