//! The parts of convolutions that are not products, on images that are stored channels last.

use shapewise_macros::{Source, step};

use super::gemm::epilogue;
use super::{Activation, Context, Format, Geometry, Operand, Unary};
use crate::conv::depthwise;
use crate::conv::depthwise_gradient::{self, Gradient};
use crate::conv::implicit_gemm::add_patches;
use crate::elementwise::map;
use crate::gemm::epilogue::Epilogue;
use crate::gemm::packing::Matrix;
use crate::gemm::{Block, Gemm, multiply};

#[derive(Clone, Copy, Debug, Source)]
pub struct Depthwise {
    pub geometry: Geometry,
    pub channels: usize,
    pub activation: Activation,
}

#[step(unit = self.geometry.output[2] * self.channels, block = 16 * self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()) / 2, in_place)]
impl Depthwise {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weight: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        let weight = &weight[..self.geometry.taps() * self.channels];
        depthwise::forward(
            context.level,
            &self.geometry,
            lines,
            x,
            weight,
            epilogue(context, bias, residual, self.activation),
            out,
        );
    }
}

/// Calls `add` with each image of `out`, once that holds what `epilogue` adds, and then clips it.
#[inline(always)]
fn add_to_images(
    context: Context,
    epilogue: Epilogue<'_, f32>,
    (out, len): (&mut [f32], usize),
    mut add: impl FnMut(usize, &mut [f32]),
) {
    for (index, out) in out.chunks_exact_mut(len).enumerate() {
        epilogue.skip(0, index * len).begin(out);
        add(context.start / len + index, out);
        match epilogue.activation {
            Activation::None => {}
            Activation::Relu => map(context.level, Unary::Relu, Operand::Output, out),
            Activation::Relu6 => map(context.level, Unary::Relu6, Operand::Output, out),
        }
    }
}

/// The second half of a transposed convolution: adds each pixel's patch to its window.
///
/// A patch is stored group by group, and within a group tap by tap.
#[derive(Clone, Copy, Debug, Source)]
pub struct Col2im {
    pub geometry: Geometry,
    pub channels: usize,
    pub groups: usize,
    pub activation: Activation,
}

#[step(unit = self.geometry.input_pixels() * self.channels, in_place)]
impl Col2im {
    pub fn run(
        &self,
        context: Context,
        patches: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let Self { ref geometry, channels, groups, activation } = *self;
        let (pixels, patch) = (geometry.output_pixels(), geometry.taps() * channels);
        let out = (out, geometry.input_pixels() * channels);
        add_to_images(context, epilogue(context, bias, residual, activation), out, |image, out| {
            for group in 0..groups {
                let part = |len: usize| group * (len / groups)..(group + 1) * (len / groups);
                let rows = Matrix::row_major(&patches[image * pixels * patch..], pixels, patch);
                let (lines, rows) = (0..geometry.lines(1), rows.column_range(part(patch)));
                add_patches(context.level, geometry, lines, rows, channels, part(channels), out);
            }
        });
    }
}

/// Both halves of a transposed convolution, a few lines at a time, so that the patches are never stored.
#[derive(Clone, Copy, Debug, Source)]
pub struct TransposedConv {
    /// Those of the convolution that it reverses, as are the channels.
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    /// So many at a time.
    pub lines: usize,
    pub format: Format,
    pub activation: Activation,
}

#[step(unit = self.geometry.input_pixels() * self.inputs, block = (1_usize << 15).next_multiple_of(self.geometry.input_pixels() * self.inputs), cost = super::gemm_cost(len / self.geometry.input_pixels() * self.geometry.output_pixels(), self.geometry.taps() * self.outputs / self.groups), in_place)]
impl TransposedConv {
    /// The elements of one group's patch.
    const fn patch(&self) -> usize {
        self.geometry.taps() * self.inputs / self.groups
    }

    pub const fn scratch_bytes(&self) -> usize {
        self.lines * self.geometry.output[2] * self.patch() * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        matrix: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (Self { ref geometry, inputs, outputs, groups, .. }, patch) = (*self, self.patch());
        let (rhs, width) = (
            self.format.panels(matrix, [outputs / groups, patch], groups * patch),
            geometry.output[2],
        );
        let (scratch, pixels) =
            (super::slice_of_mut(&mut scratch[..self.scratch_bytes()]), geometry.output_pixels());
        let out = (out, geometry.input_pixels() * inputs);
        add_to_images(
            context,
            epilogue(context, bias, residual, self.activation),
            out,
            |image, out| {
                let x = Matrix::row_major(&x[image * pixels * outputs..], pixels, outputs);
                for first in (0..geometry.lines(1)).step_by(self.lines) {
                    let lines = first..geometry.lines(1).min(first + self.lines);
                    for group in 0..groups {
                        let part =
                            |len: usize| group * (len / groups)..(group + 1) * (len / groups);
                        let gemm = Gemm {
                            lhs: x.column_range(part(outputs)).into(),
                            rhs: rhs.group(group),
                            epilogue: Epilogue::NONE,
                        };
                        let block = Block {
                            rows: lines.start * width..lines.end * width,
                            depth: 0..outputs / groups,
                        };
                        multiply(context.level, &gemm, block, scratch, patch);
                        let rows = Matrix::row_major(scratch, lines.len() * width, patch);
                        add_patches(
                            context.level,
                            geometry,
                            lines.clone(),
                            rows,
                            inputs,
                            part(inputs),
                            out,
                        );
                    }
                }
            },
        );
    }
}

/// A transposed convolution with one filter per channel.
#[derive(Clone, Copy, Debug, Source)]
pub struct DepthwiseTransposed {
    pub geometry: Geometry,
    pub channels: usize,
    pub activation: Activation,
}

#[step(unit = self.geometry.input_pixels() * self.channels, cost = len.saturating_mul(self.geometry.taps()) / 2, in_place)]
impl DepthwiseTransposed {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weight: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let Self { ref geometry, channels, activation } = *self;
        let (len, out) =
            (geometry.output_pixels() * channels, (out, geometry.input_pixels() * channels));
        add_to_images(context, epilogue(context, bias, residual, activation), out, |image, out| {
            let (x, of) = (&x[image * len..][..len], Gradient::Input { weight });
            depthwise_gradient::add(context.level, geometry, channels, x, of, out);
        });
    }
}
