//! The steps on int8 tensors, and those that convert to and from them. Images are stored channels last.
#![expect(clippy::too_many_arguments, reason = "a step takes each of its arguments on its own")]

use bytemuck::{NoUninit, cast_slice, cast_slice_mut};

use super::gemm::addend;
use super::{Coding, Context, Geometry, Mean, Operand, Rescale};
use crate::int8::gemm::{self, Images, Layer};
use crate::int8::requantize::Ending;
use crate::int8::{depthwise, pool, rows};

#[derive(Clone, Copy, Debug)]
pub struct Quantize {
    pub coding: Coding,
}

impl Quantize {
    #[inline(always)]
    pub fn run(&self, context: Context, x: &[f32], out: &mut [i8]) {
        out.iter_mut().zip(&x[context.start..]).for_each(|(out, &x)| *out = self.coding.encode(x));
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Dequantize {
    pub coding: Coding,
}

impl Dequantize {
    pub fn run(&self, context: Context, x: &[i8], out: &mut [f32]) {
        out.iter_mut().zip(&x[context.start..]).for_each(|(out, &x)| *out = self.coding.decode(x));
    }
}

/// Any function of a byte, from a table of its 256 values.
#[derive(Clone, Copy, Debug)]
pub struct Table {}

impl Table {
    pub fn run<B: NoUninit, T: Copy>(&self, context: Context, x: &[B], table: &[T], out: &mut [T]) {
        let (x, table): (&[u8], _) = (cast_slice(&x[context.start..]), &table[..256]);
        out.iter_mut().zip(x).for_each(|(out, &byte)| *out = table[usize::from(byte)]);
    }
}

#[inline(always)]
fn ending<'a>(
    context: Context,
    rescale: Rescale,
    bias: &'a [i32],
    multipliers: &'a [u16],
    residual: Operand<'a, i8>,
) -> Ending<'a> {
    Ending { bias, multipliers, rescale, residual: addend(context, residual) }
}

/// A linear layer, or a convolution of single pixels.
#[derive(Clone, Copy, Debug)]
pub struct Int8Linear {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub rescale: Rescale,
}

impl Int8Linear {
    pub const fn scratch_bytes(&self) -> usize {
        gemm::scratch_len(self.depth, self.rows) * size_of::<i32>()
    }

    /// Inlined, so that emitted code links only the kernel that it uses.
    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        x: &[i8],
        weights: &[i32],
        bias: &[i32],
        multipliers: &[u16],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let ending = ending(context, self.rescale, bias, multipliers, residual);
        let layer = Layer { depth: self.depth, width: self.columns, groups: 1, weights, ending };
        let (x, scratch) =
            (&x[context.start / self.columns * self.depth..], cast_slice_mut(scratch));
        match self.rows {
            1 => gemm::multiply_row(context.level, &layer, x, scratch, out),
            _ => gemm::multiply(context.level, &layer, x, scratch, out),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Int8Conv {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    /// The input's.
    pub zero: i8,
    pub rescale: Rescale,
}

impl Int8Conv {
    const fn depth(&self) -> usize {
        self.geometry.taps() * (self.inputs / self.groups)
    }

    pub const fn scratch_bytes(&self) -> usize {
        gemm::scratch_len_with_patch(self.depth()) * size_of::<i32>()
    }

    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        x: &[i8],
        weights: &[i32],
        bias: &[i32],
        multipliers: &[u16],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let Self { ref geometry, inputs: channels, outputs, groups, zero, rescale } = *self;
        let ending = ending(context, rescale, bias, multipliers, residual);
        let layer = Layer { depth: self.depth(), width: outputs / groups, groups, weights, ending };
        let (images, lines) = (
            Images { geometry, data: x, channels, zero },
            context.items(out, geometry.output[2] * outputs),
        );
        gemm::convolve(context.level, &layer, &images, lines, cast_slice_mut(scratch), out);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Int8Depthwise {
    pub geometry: Geometry,
    pub channels: usize,
    /// The input's.
    pub zero: i8,
    pub rescale: Rescale,
}

impl Int8Depthwise {
    pub const fn scratch_bytes(&self) -> usize {
        self.geometry.taps() * size_of::<depthwise::Tap>()
    }

    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        x: &[i8],
        weights: &[i8],
        bias: &[i32],
        multipliers: &[u16],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let Self { ref geometry, channels, zero, rescale } = *self;
        let (images, lines) = (
            Images { geometry, data: x, channels, zero },
            context.items(out, geometry.output[2] * channels),
        );
        let (ending, taps) = (
            ending(context, rescale, bias, multipliers, residual),
            cast_slice_mut(&mut scratch[..self.scratch_bytes()]),
        );
        depthwise::convolve(context.level, &images, weights, &ending, lines, taps, out);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Int8MaxPool {
    pub geometry: Geometry,
    pub channels: usize,
}

impl Int8MaxPool {
    pub fn run(&self, context: Context, x: &[i8], out: &mut [i8]) {
        let Self { ref geometry, channels } = *self;
        let lines = context.items(out, geometry.output[2] * channels);
        pool::max(context.level, &Images { geometry, data: x, channels, zero: 0 }, lines, out);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Int8AvgPool {
    pub geometry: Geometry,
    pub channels: usize,
    /// The input's.
    pub zero: i8,
    pub mean: Mean,
}

impl Int8AvgPool {
    pub fn run(&self, context: Context, x: &[i8], out: &mut [i8]) {
        let Self { ref geometry, channels, zero, ref mean } = *self;
        let lines = context.items(out, geometry.output[2] * channels);
        pool::average(
            context.level,
            &Images { geometry, data: x, channels, zero },
            mean,
            lines,
            out,
        );
    }
}

/// The weights and the offset count in 2^-16 of the output's steps.
#[derive(Clone, Copy, Debug)]
pub struct Int8Add {
    pub weights: [i32; 2],
    pub offset: i32,
}

impl Int8Add {
    pub fn run(&self, context: Context, a: &[i8], b: &[i8], out: &mut [i8]) {
        rows::add(
            context.level,
            self.weights,
            self.offset,
            [&a[context.start..], &b[context.start..]],
            out,
        );
    }
}

/// Along the innermost axis.
#[derive(Clone, Copy, Debug)]
pub struct Int8Softmax {
    pub len: usize,
}

impl Int8Softmax {
    pub fn run(&self, context: Context, x: &[i8], powers: &[u16], out: &mut [i8]) {
        rows::softmax(self.len, &powers.as_chunks().0[0], &x[context.start..], out);
    }
}
