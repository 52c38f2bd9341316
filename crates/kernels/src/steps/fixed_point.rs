//! The steps on `i16` tensors, and those on `i8` or `i16` that work in 64 bits. Most can write either type.

use bytemuck::cast_slice_mut;
use shapewise_macros::{Source, step};

use super::{
    AttentionScales, Context, Geometry, Limits, Requantizer, Rescale, RnnLayer, RnnScales, Stack,
};
use crate::fixed_point::attention::Head;
use crate::fixed_point::layer::{self, Epilogue, Images};
use crate::fixed_point::{Integer, dot, rnn, rows, table};
use crate::pool::Divisor;

/// A change of scale.
#[derive(Clone, Copy, Debug, Source)]
pub struct Requantize {
    pub output: Requantizer,
}

#[step(unit = super::LINES, cost = len.saturating_mul(2))]
impl Requantize {
    pub fn run<U: Integer>(&self, context: Context, x: &[i16], out: &mut [U]) {
        out.iter_mut()
            .zip(&x[context.start..])
            .for_each(|(out, &x)| *out = self.output.apply(x.into()));
    }
}

/// Any smooth function of an `i16`, from its values at some of them.
#[derive(Clone, Copy, Debug, Source)]
pub struct InterpolatedTable {}

#[step(unit = super::LINES, cost = len.saturating_mul(4))]
impl InterpolatedTable {
    pub fn run<U: Integer>(&self, context: Context, x: &[i16], values: &[i32], out: &mut [U]) {
        for (out, &x) in out.iter_mut().zip(&x[context.start..]) {
            *out = U::saturated(table::interpolate(values, x));
        }
    }
}

/// Its terms count in 2^-8 of the output's steps.
#[derive(Clone, Copy, Debug, Source)]
pub struct Int16Add {
    pub first: Rescale,
    pub second: Rescale,
    /// The output's.
    pub zero_point: i8,
}

#[step(unit = super::LINES, cost = len.saturating_mul(3))]
impl Int16Add {
    pub fn run<U: Integer>(&self, context: Context, a: &[i16], b: &[i16], out: &mut [U]) {
        for ((out, &a), &b) in out.iter_mut().zip(&a[context.start..]).zip(&b[context.start..]) {
            let sum = self.first.apply(a.into()) + self.second.apply(b.into());
            *out = U::saturated(((sum + 128) >> 8) + i64::from(self.zero_point));
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct IntegerMul {
    pub first_zero_point: i8,
    pub second_zero_point: i8,
    pub output: Requantizer,
}

#[step(unit = super::LINES, cost = len.saturating_mul(2))]
impl IntegerMul {
    pub fn run<T: Integer, U: Integer>(&self, context: Context, a: &[T], b: &[T], out: &mut [U]) {
        for ((out, a), b) in out.iter_mut().zip(&a[context.start..]).zip(&b[context.start..]) {
            *out = self
                .output
                .apply((a.steps(self.first_zero_point) * b.steps(self.second_zero_point)).into());
        }
    }
}

/// `[batch, rows, depth]` times the transposes of `[batch, columns, depth]`. Each sum loses its last `dropped` bits
/// before it is rescaled.
#[derive(Clone, Copy, Debug, Source)]
pub struct IntegerMatMul {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub dropped: u32,
    pub product: IntegerMul,
}

#[step(unit = self.columns, cost = len.saturating_mul(self.depth))]
impl IntegerMatMul {
    pub fn run<T: Integer, U: Integer>(&self, context: Context, a: &[T], b: &[T], out: &mut [U]) {
        let Self { rows, depth, columns, dropped, product } = *self;
        for (row, out) in context.items(out, columns).zip(out.chunks_exact_mut(columns)) {
            let (a, b) = (&a[row * depth..][..depth], &b[row / rows * columns * depth..]);
            for (out, b) in out.iter_mut().zip(b.chunks_exact(depth)) {
                let sum = dot((a, product.first_zero_point), (b, product.second_zero_point));
                *out = product.output.apply(sum >> dropped);
            }
        }
    }
}

#[inline(always)]
fn epilogue<'a>(
    context: Context,
    limits: Limits,
    rescales: &'a [i32],
    bias: &'a [i64],
    residual: &'a [i16],
) -> Epilogue<'a> {
    Epilogue { rescales, bias, residual: residual.get(context.start..).unwrap_or_default(), limits }
}

/// A linear layer, or a convolution of single pixels. Its weights are `[columns, depth]`.
#[derive(Clone, Copy, Debug, Source)]
pub struct Int16Linear {
    pub depth: usize,
    pub columns: usize,
    pub limits: Limits,
}

#[step(unit = self.columns, cost = super::gemm_cost(len, self.depth).saturating_mul(2))]
impl Int16Linear {
    pub fn run<U: Integer>(
        &self,
        context: Context,
        x: &[i16],
        weights: &[i8],
        rescales: &[i32],
        bias: &[i64],
        residual: &[i16],
        out: &mut [U],
    ) {
        let (Self { depth, columns, limits }, rows) = (*self, context.items(out, self.columns));
        let epilogue = epilogue(context, limits, rescales, bias, residual);
        let (x, weights) = (&x[rows.start * depth..rows.end * depth], &weights[..columns * depth]);
        layer::multiply(context.level, depth, x, weights, &mut |place, sums| {
            epilogue.store(place, sums, out)
        });
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int16Conv {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    pub limits: Limits,
}

#[step(unit = self.geometry.output[2] * self.outputs, cost = super::gemm_cost(len, self.depth()).saturating_mul(2))]
impl Int16Conv {
    const fn depth(&self) -> usize {
        self.geometry.taps() * (self.inputs / self.groups)
    }

    pub const fn scratch_bytes(&self) -> usize {
        layer::PIXELS * self.depth() * size_of::<i16>()
    }

    pub fn run<U: Integer>(
        &self,
        context: Context,
        x: &[i16],
        weights: &[i8],
        rescales: &[i32],
        bias: &[i64],
        residual: &[i16],
        scratch: &mut [u8],
        out: &mut [U],
    ) {
        let epilogue = epilogue(context, self.limits, rescales, bias, residual);
        layer::convolve(
            context.level,
            Images { geometry: &self.geometry, data: x, channels: self.inputs },
            (&weights[..self.outputs * self.depth()], self.groups),
            context.items(out, self.geometry.output[2] * self.outputs),
            cast_slice_mut(&mut scratch[..self.scratch_bytes()]),
            &mut |place, sums| epilogue.store(place, sums, out),
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int16Depthwise {
    pub geometry: Geometry,
    pub channels: usize,
    pub limits: Limits,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps() + 2))]
impl Int16Depthwise {
    pub fn run<U: Integer>(
        &self,
        context: Context,
        x: &[i16],
        weights: &[i8],
        rescales: &[i32],
        bias: &[i64],
        residual: &[i16],
        out: &mut [U],
    ) {
        let epilogue = epilogue(context, self.limits, rescales, bias, residual);
        layer::depthwise(
            context.level,
            Images { geometry: &self.geometry, data: x, channels: self.channels },
            weights,
            context.items(out, self.geometry.output[2] * self.channels),
            &mut |place, sums| epilogue.store(place, sums, out),
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int16MaxPool {
    pub geometry: Geometry,
    pub channels: usize,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()))]
impl Int16MaxPool {
    pub fn run(&self, context: Context, x: &[i16], out: &mut [i16]) {
        let Self { ref geometry, channels } = *self;
        out.fill(i16::MIN);
        geometry.for_each_window(
            context.items(out, geometry.output[2] * channels),
            |pixel, window| {
                let out = &mut out[pixel * channels..][..channels];
                window.for_each_tap(|_, from| {
                    out.iter_mut()
                        .zip(&x[from * channels..])
                        .for_each(|(out, &x)| *out = x.max(*out));
                });
            },
        );
    }
}

/// Its `output` takes a mean in 2^-2 of the input's steps.
#[derive(Clone, Copy, Debug, Source)]
pub struct Int16AvgPool {
    pub geometry: Geometry,
    pub channels: usize,
    pub divisor: Divisor,
    pub output: Requantizer,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps() + 8))]
impl Int16AvgPool {
    pub fn run<U: Integer>(&self, context: Context, x: &[i16], out: &mut [U]) {
        let Self { ref geometry, channels, divisor, output } = *self;
        geometry.for_each_window(
            context.items(out, geometry.output[2] * channels),
            |pixel, window| {
                let divisor = divisor.of(window).max(1) as i64;
                for (channel, out) in out[pixel * channels..][..channels].iter_mut().enumerate() {
                    let mut sum = 0;
                    window.for_each_tap(|_, from| sum += i64::from(x[from * channels + channel]));
                    *out = output.apply(4 * sum / divisor);
                }
            },
        );
    }
}

/// Along the innermost axis.
#[derive(Clone, Copy, Debug, Source)]
pub struct IntegerSoftmax {
    pub len: usize,
    pub input: Rescale,
    pub output: Requantizer,
}

#[step(unit = self.len, cost = len.saturating_mul(16))]
impl IntegerSoftmax {
    pub fn run<T: Integer, U: Integer>(&self, context: Context, x: &[T], out: &mut [U]) {
        rows::softmax(self.len, self.input, self.output, &x[context.start..], out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Int16LayerNorm {
    pub len: usize,
    pub centred: bool,
    pub eps: i64,
    pub limits: Limits,
}

#[step(unit = self.len, cost = len.saturating_mul(8))]
impl Int16LayerNorm {
    pub fn run<U: Integer>(
        &self,
        context: Context,
        x: &[i16],
        rescales: &[i32],
        bias: &[i64],
        out: &mut [U],
    ) {
        let epilogue = epilogue(context, self.limits, rescales, bias, &[]);
        rows::layer_norm(self.len, self.centred, self.eps, &epilogue, &x[context.start..], out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct IntegerAttention {
    /// The queries, keys, values and bias.
    pub stacks: [Stack; 4],
    pub causal: bool,
    pub scales: AttentionScales,
}

#[step(unit = self.head_len(), cost = len.saturating_mul(self.stacks[1].rows))]
impl IntegerAttention {
    /// The elements of one head's result.
    pub(super) const fn head_len(&self) -> usize {
        self.stacks[0].rows * self.stacks[2].columns
    }

    #[inline(always)]
    pub(super) fn head<'a, T>(
        &self,
        [queries, keys, values]: [&'a [T]; 3],
        bias: &'a [i16],
        index: usize,
    ) -> Head<'a, T> {
        Head {
            queries: self.stacks[0].matrix(queries, index),
            keys: self.stacks[1].matrix(keys, index),
            values: self.stacks[2].matrix(values, index),
            bias: self.stacks[3].matrix(bias, index),
            causal: self.causal,
        }
    }

    pub const fn scratch_bytes(&self) -> usize {
        (self.stacks[1].rows + self.stacks[2].columns) * size_of::<i64>()
    }

    pub fn run<T: Integer, U: Integer>(
        &self,
        context: Context,
        queries: &[T],
        keys: &[T],
        values: &[T],
        bias: &[i16],
        scratch: &mut [u8],
        out: &mut [U],
    ) {
        let (len, scratch) =
            (self.head_len(), cast_slice_mut(&mut scratch[..self.scratch_bytes()]));
        for (index, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            let head = self.head([queries, keys, values], bias, index);
            head.attend(context.level, &self.scales, scratch, out);
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct IntegerRnn {
    pub layer: RnnLayer,
    pub scales: RnnScales,
}

#[step(unit = self.layer.len(self.layer.cell.states()), cost = self.layer.cost_of(len).saturating_mul(2))]
impl IntegerRnn {
    pub fn run(
        &self,
        context: Context,
        sums: &[i16],
        matrix: &[i8],
        rescales: &[i32],
        bias: &[i32],
        start: &[i16],
        out: &mut [i16],
    ) {
        let (layer @ RnnLayer { cell, hidden, .. }, weights) =
            (self.layer, rnn::Weights { matrix, rescales, bias });
        let len = layer.len(cell.states());
        for (index, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            let (sums, start) = (
                &sums[index * layer.len(cell.gates())..],
                &start[index * cell.states() * hidden..],
            );
            rnn::unroll(context.level, (layer, self.scales), weights, sums, start, out);
        }
    }
}
