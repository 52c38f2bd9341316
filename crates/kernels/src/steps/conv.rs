//! The parts of convolutions that are not products, on images that are stored channels last.

use shapewise_macros::{Source, step};

use super::gemm::epilogue;
use super::{Activation, Context, Geometry, Operand, Unary};
use crate::conv::depthwise::{self, Gradient};
use crate::conv::implicit_gemm::add_patches;
use crate::elementwise::map;
use crate::gemm::epilogue::Epilogue;
use crate::gemm::packing::Matrix;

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
    add: impl Fn(usize, &mut [f32]),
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
            depthwise::add_gradient(context.level, geometry, channels, x, of, out);
        });
    }
}
