//! The steps on int8 tensors, and those that convert to and from them. Images are stored channels last.

use core::ops::Range;

use bytemuck::cast_slice_mut;

use shapewise_macros::{Source, step};

use super::gemm::residual_part;
use super::{Bands, Context, Geometry, Mean, Operand, OutputScale, QuantParams};
use crate::fixed_point::Integer;
use crate::int8::gemm::{self, Images, Layer};
use crate::int8::requantize::{ChannelMultiplier, Requantize};
use crate::int8::scalar::gemm::most_scratch_len;
use crate::int8::{depthwise, pool, rows};

#[derive(Clone, Copy, Debug, Source)]
pub struct Quantize {
    pub quant: QuantParams,
}

#[step(unit = super::LINES)]
impl Quantize {
    #[inline(always)]
    pub fn run<T: Integer>(&self, context: Context, x: &[f32], out: &mut [T]) {
        let quant = self.quant;
        context.map(
            x,
            out,
            #[inline(always)]
            move |x| quant.encode(x),
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Dequantize {
    pub quant: QuantParams,
}

#[step(unit = super::LINES)]
impl Dequantize {
    pub fn run<T: Integer>(&self, context: Context, x: &[T], out: &mut [f32]) {
        let quant = self.quant;
        context.map(
            x,
            out,
            #[inline(always)]
            move |x| quant.decode(x),
        );
    }
}

/// Any function of a byte, from a table of its 256 values.
#[derive(Clone, Copy, Debug, Source)]
pub struct LookupTable {}

#[step(unit = super::LINES, grain = 1)]
impl LookupTable {
    pub fn run<T: bytemuck::Pod>(&self, context: Context, x: &[u8], table: &[T], out: &mut [T]) {
        rows::look_up(context.level, &table.as_chunks().0[0], &x[context.start..], out);
    }
}

#[inline(always)]
fn requantize<'a, M>(
    context: Context,
    output_scale: OutputScale,
    (bias, multipliers, shifts): (&'a [i32], &'a [M], &'a [i32]),
    residual: Operand<'a, i8>,
) -> Requantize<'a, M> {
    Requantize {
        bias,
        multipliers,
        shifts,
        output_scale,
        residual: residual_part(context, residual),
    }
}

/// Has `compute` write the lines of `len` bytes that `out` holds. If that is also the input, it is whole, and goes by `bands`.
#[inline(always)]
fn by_lines(
    context: Context,
    (bands, len): (Bands, usize),
    x: Operand<'_, i8>,
    (scratch, out): (&mut [u8], &mut [i8]),
    mut compute: impl FnMut(Context, &[i8], Range<usize>, &mut [u8], &mut [i8]),
) {
    if let Operand::Slice(x) = x {
        return compute(context, x, context.items(out, len), scratch, out);
    }
    let (lines, scratch) = scratch.split_at_mut(bands.scratch_bytes(len));
    let at =
        |lines: &Range<usize>, compact| Context { start: lines.start * len, compact, ..context };
    // A closure is not inlined, so each needs its own constant, or both kinds of kernel would be linked.
    if context.compact {
        bands.replace(len, out, lines, &mut |x, lines, out| {
            compute(at(&lines, true), x, lines, scratch, out)
        });
    } else {
        bands.replace(len, out, lines, &mut |x, lines, out| {
            compute(at(&lines, false), x, lines, scratch, out)
        });
    }
}

/// A linear layer, or a convolution of single pixels. These steps are inlined, so that emitted code links only the kernels that it uses.
#[derive(Clone, Copy, Debug, Source)]
pub struct Int8Linear {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub output_scale: OutputScale,
    pub bands: Bands,
}

#[step(
    unit = self.columns * if self.bands.lines > 0 { self.rows } else { crate::simd::integers::MAX_ROWS },
    grain = self.columns,
    cost = super::gemm_cost(len, self.depth),
    in_place
)]
impl Int8Linear {
    pub fn firmware_scratch_bytes(&self) -> usize {
        most_scratch_len(self.depth, self.columns, self.rows > 1, false) * size_of::<i32>()
            + self.bands.scratch_bytes(self.columns)
    }

    pub const fn scratch_bytes(&self) -> usize {
        gemm::scratch_len(self.depth, self.columns, self.rows > 1, false) * size_of::<i32>()
            + self.bands.scratch_bytes(self.columns)
    }

    #[inline(always)]
    pub fn run<M: ChannelMultiplier>(
        &self,
        context: Context,
        x: Operand<'_, i8>,
        weights: &[i32],
        bias: &[i32],
        multipliers: &[M],
        shifts: &[i32],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let Self { rows, depth, columns, output_scale, bands } = *self;
        by_lines(
            context,
            (bands, columns),
            x,
            (scratch, out),
            #[inline(always)]
            move |context, x, lines, scratch, out| {
                let requantize =
                    requantize(context, output_scale, (bias, multipliers, shifts), residual);
                let layer = Layer { depth, width: columns, groups: 1, weights, requantize };
                let (x, scratch) = (&x[lines.start * depth..], cast_slice_mut(scratch));
                match rows {
                    1 => gemm::multiply_row(context.level, &layer, x, scratch, out),
                    _ => gemm::multiply((context.level, context.compact), &layer, x, scratch, out),
                }
            },
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int8Conv {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    /// The input's.
    pub zero_point: i8,
    pub output_scale: OutputScale,
    pub bands: Bands,
}

#[step(
    unit = self.line() * if self.bands.lines > 0 { self.geometry.output[1] } else { 1 },
    grain = self.line(),
    cost = super::gemm_cost(len, self.depth()),
    in_place
)]
impl Int8Conv {
    pub fn firmware_scratch_bytes(&self) -> usize {
        most_scratch_len(self.depth(), self.outputs / self.groups, true, true) * size_of::<i32>()
            + self.bands.scratch_bytes(self.line())
    }

    const fn depth(&self) -> usize {
        self.geometry.taps() * (self.inputs / self.groups)
    }

    #[inline(always)]
    const fn line(&self) -> usize {
        self.geometry.output[2] * self.outputs
    }

    pub const fn scratch_bytes(&self) -> usize {
        gemm::scratch_len(self.depth(), self.outputs / self.groups, true, true) * size_of::<i32>()
            + self.bands.scratch_bytes(self.line())
    }

    #[inline(always)]
    pub fn run<M: ChannelMultiplier>(
        &self,
        context: Context,
        x: Operand<'_, i8>,
        weights: &[i32],
        bias: &[i32],
        multipliers: &[M],
        shifts: &[i32],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let Self {
            ref geometry,
            inputs: channels,
            outputs,
            groups,
            zero_point,
            output_scale,
            bands,
        } = *self;
        by_lines(
            context,
            (bands, self.line()),
            x,
            (scratch, out),
            #[inline(always)]
            move |context, data, lines, scratch, out| {
                let requantize =
                    requantize(context, output_scale, (bias, multipliers, shifts), residual);
                let layer = Layer {
                    depth: self.depth(),
                    width: outputs / groups,
                    groups,
                    weights,
                    requantize,
                };
                gemm::convolve(
                    (context.level, context.compact),
                    &layer,
                    &Images { geometry, data, channels, zero_point },
                    lines,
                    cast_slice_mut(scratch),
                    out,
                );
            },
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int8Depthwise {
    pub geometry: Geometry,
    pub channels: usize,
    /// The input's.
    pub zero_point: i8,
    pub output_scale: OutputScale,
    pub bands: Bands,
}

#[step(
    unit = self.line() * if self.bands.lines > 0 { self.geometry.output[1] } else { 1 },
    grain = self.line(),
    cost = len.saturating_mul(self.geometry.taps()) / 2,
    in_place
)]
impl Int8Depthwise {
    #[inline(always)]
    const fn line(&self) -> usize {
        self.geometry.output[2] * self.channels
    }

    pub const fn scratch_bytes(&self) -> usize {
        depthwise::scratch_bytes(self.geometry.taps()) + self.bands.scratch_bytes(self.line())
    }

    #[inline(always)]
    pub fn run<M: ChannelMultiplier>(
        &self,
        context: Context,
        x: Operand<'_, i8>,
        weights: &[i8],
        bias: &[i32],
        multipliers: &[M],
        shifts: &[i32],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let Self { ref geometry, channels, zero_point, output_scale, bands } = *self;
        by_lines(
            context,
            (bands, self.line()),
            x,
            (scratch, out),
            #[inline(always)]
            move |context, data, lines, scratch, out| {
                let requantize =
                    requantize(context, output_scale, (bias, multipliers, shifts), residual);
                depthwise::convolve(
                    (context.level, context.compact),
                    &Images { geometry, data, channels, zero_point },
                    weights,
                    &requantize,
                    lines,
                    scratch,
                    out,
                );
            },
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int8MaxPool {
    pub geometry: Geometry,
    pub channels: usize,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()) / 2)]
impl Int8MaxPool {
    pub fn run(&self, context: Context, x: &[i8], out: &mut [i8]) {
        let Self { ref geometry, channels } = *self;
        let lines = context.items(out, geometry.output[2] * channels);
        pool::max(
            context.level,
            &Images { geometry, data: x, channels, zero_point: 0 },
            lines,
            out,
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int8AvgPool {
    pub geometry: Geometry,
    pub channels: usize,
    /// The input's.
    pub zero_point: i8,
    pub mean: Mean,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()))]
impl Int8AvgPool {
    pub fn run(&self, context: Context, x: &[i8], out: &mut [i8]) {
        let Self { ref geometry, channels, zero_point, ref mean } = *self;
        let lines = context.items(out, geometry.output[2] * channels);
        pool::average(
            context.level,
            &Images { geometry, data: x, channels, zero_point },
            mean,
            lines,
            out,
        );
    }
}

/// The weights and the offset count in 2^-16 of the output's steps.
#[derive(Clone, Copy, Debug, Source)]
pub struct Int8Add {
    pub weights: [i32; 2],
    pub offset: i32,
}

#[step(unit = super::LINES)]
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
#[derive(Clone, Copy, Debug, Source)]
pub struct Int8Softmax {
    pub len: usize,
}

#[step(unit = self.len)]
impl Int8Softmax {
    pub fn run(&self, context: Context, x: &[i8], powers: &[u16], out: &mut [i8]) {
        rows::softmax(self.len, &powers.as_chunks().0[0], &x[context.start..], out);
    }
}
