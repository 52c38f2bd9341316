//! The integer steps that give TFLite Micro's results. Images are stored channels last.

use shapewise_macros::{Source, step};

use super::{
    Arithmetic, Context, GateScale, Geometry, LstmScales, Multiplier, Operand, OutputScale,
    OutputStage, Positions, Ramp,
};
use crate::fixed_point::Integer;
use crate::gemm::epilogue::Residual;
use crate::int8::requantize::Requantize;
use crate::int8::scalar::{self, Epilogue};
use crate::simd::integers::MAX_INTEGERS;
use crate::tflite::layer::{self, Accumulator, Layer};
use crate::tflite::{Element, elementwise, lstm, math, resize, softmax};

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteQuantize {
    pub scale: f32,
    pub output: OutputStage,
}

#[step(unit = super::LINES)]
impl TfliteQuantize {
    pub fn run<U: Element>(&self, context: Context, x: &[f32], out: &mut [U]) {
        let Self { scale, output } = *self;
        context.map(
            x,
            out,
            #[inline(always)]
            move |x| elementwise::quantize(x, scale, output),
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteRamp {
    pub ramp: Ramp,
}

#[step(unit = super::LINES)]
impl TfliteRamp {
    pub fn run<T: Element, U: Element>(&self, context: Context, x: &[T], out: &mut [U]) {
        let ramp = self.ramp;
        context.map(
            x,
            out,
            #[inline(always)]
            move |x| ramp.apply(x.into()),
        );
    }
}

/// The sigmoid or the hyperbolic tangent.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteGate {
    pub tanh: bool,
    pub scale: GateScale,
}

#[step(unit = super::LINES)]
impl TfliteGate {
    pub fn run(&self, context: Context, x: &[i16], out: &mut [i16]) {
        for (out, &x) in out.iter_mut().zip(&x[context.start..]) {
            *out = if self.tanh {
                math::tanh_16(self.scale.apply(x))
            } else {
                math::sigmoid_16(self.scale.apply(x))
            };
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteBinary {
    pub arithmetic: Arithmetic,
    /// If it is not 0, the second operand has only so many elements, which repeat.
    pub period: usize,
}

#[step(unit = if self.period > 0 { self.period } else { super::LINES }, cost = len.saturating_mul(4), in_place)]
impl TfliteBinary {
    /// Inlined, so that emitted code links only the operation that it uses.
    #[inline(always)]
    pub fn run<T: Element>(&self, context: Context, a: Operand<'_, T>, b: &[T], out: &mut [T]) {
        match context.part(a) {
            Operand::Slice(a) => out.copy_from_slice(&a[..out.len()]),
            Operand::Scalar(a) => out.fill(a),
            Operand::Output => {}
        }
        let b = if self.period > 0 { &b[..self.period] } else { &b[context.start..] };
        self.arithmetic.apply(context.level, out, b);
    }
}

/// A sum of two tensors of bytes, by a table of what each byte of each adds. The multiplier is as the int8 layers store theirs.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteAdd {
    pub multiplier: [i32; 2],
    pub output_scale: OutputScale,
}

#[step(unit = super::LINES, cost = len.saturating_mul(4), in_place)]
impl TfliteAdd {
    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        a: Operand<'_, i8>,
        b: &[i8],
        tables: &[i32],
        out: &mut [i8],
    ) {
        let [multipliers, shifts] =
            [&[self.multiplier[0]; MAX_INTEGERS], &[self.multiplier[1]; MAX_INTEGERS]];
        let requantize = Requantize {
            bias: &[],
            multipliers,
            shifts,
            output_scale: self.output_scale,
            residual: Residual::None,
        };
        let a = if let Operand::Slice(a) = context.part(a) { Some(a) } else { None };
        scalar::add(
            &tables.as_chunks().0.as_chunks().0[0],
            &Epilogue::of(&requantize),
            a,
            &b[context.start..],
            out,
        );
    }
}

/// A convolution or a linear layer that the int8 microkernels cannot take.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteConv {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    /// The input's and the weights'.
    pub zero_points: [i8; 2],
    pub output: OutputStage,
}

#[step(
    unit = self.geometry.output[2] * self.outputs,
    cost = len.saturating_mul(self.geometry.taps()).saturating_mul(self.inputs / self.groups) / 2
)]
impl TfliteConv {
    pub fn run<T: Integer, W: Integer, A: Accumulator, U: Element>(
        &self,
        context: Context,
        x: &[T],
        weights: &[W],
        bias: &[A],
        multipliers: &[i32],
        out: &mut [U],
    ) {
        let Self { ref geometry, inputs, outputs, groups, zero_points, output } = *self;
        let (bias, multipliers) = (&bias[..outputs], multipliers.as_chunks().0);
        let layer =
            Layer { geometry, inputs, groups, zero_points, weights, bias, multipliers, output };
        layer.convolve(context.level, x, context.items(out, geometry.output[2] * outputs), out);
    }
}

/// Batches of `[rows, depth]` times the transposes of `[columns, depth]`.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteMatMul {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub zero_points: [i8; 2],
    pub multiplier: Multiplier,
    pub output: OutputStage,
}

#[step(unit = self.columns, cost = len.saturating_mul(self.depth) / 2)]
impl TfliteMatMul {
    pub fn run<T: Integer + Element>(&self, context: Context, lhs: &[T], rhs: &[T], out: &mut [T]) {
        let Self { rows, depth, columns, zero_points, multiplier, output } = *self;
        for (row, out) in context.items(out, columns).zip(out.chunks_exact_mut(columns)) {
            let (a, matrix) = (&lhs[row * depth..][..depth], &rhs[row / rows * columns * depth..]);
            for (out, b) in out.iter_mut().zip(matrix.chunks_exact(depth)) {
                let wide = || {
                    a.iter().zip(b).fold(0_i64, |sum, (a, b)| {
                        sum.add(a.steps(zero_points[0]) * b.steps(zero_points[1]))
                    })
                };
                *out = output.apply(match size_of::<T>() {
                    1 => layer::dot(0_i32, a, b, zero_points).scaled(multiplier),
                    _ => wide().scaled(multiplier),
                });
            }
        }
    }
}

/// Each window's sum or, rounded away from the zero point, its mean, times a multiplier.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteSumPool {
    pub geometry: Geometry,
    pub channels: usize,
    pub zero_point: i32,
    pub mean: bool,
    pub multiplier: Multiplier,
    pub output: OutputStage,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()))]
impl TfliteSumPool {
    pub fn run<T: Integer + Element>(&self, context: Context, x: &[T], out: &mut [T]) {
        let Self { ref geometry, channels, zero_point, mean, multiplier, output } = *self;
        let lines = context.items(out, geometry.output[2] * channels);
        context.level.vectorise(
            #[inline(always)]
            || {
                layer::sum_windows(
                    (geometry, channels),
                    x,
                    lines,
                    out,
                    #[inline(always)]
                    move |sum, count| {
                        let sum = sum.wrapping_sub(zero_point.wrapping_mul(count));
                        output.apply(multiplier.apply(if mean {
                            math::rounded_quotient(sum, count.max(1))
                        } else {
                            sum
                        }))
                    },
                )
            },
        );
    }
}

/// Along the innermost axis, as are the next three.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteSoftmax {
    pub len: usize,
}

#[step(unit = self.len, cost = len.saturating_mul(8))]
impl TfliteSoftmax {
    pub fn run<U: Integer>(&self, context: Context, x: &[i8], exponentials: &[i32], out: &mut [U]) {
        for (x, out) in
            x[context.start..].chunks_exact(self.len).zip(out.chunks_exact_mut(self.len))
        {
            softmax::softmax(&exponentials[..256], x, out);
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteLogSoftmax {
    pub len: usize,
    pub scale: Multiplier,
}

#[step(unit = self.len, cost = len.saturating_mul(8))]
impl TfliteLogSoftmax {
    pub fn run(&self, context: Context, x: &[i8], exponentials: &[i32], out: &mut [i8]) {
        for (x, out) in
            x[context.start..].chunks_exact(self.len).zip(out.chunks_exact_mut(self.len))
        {
            softmax::log_softmax(self.scale, &exponentials[..256], x, out);
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteSoftmax16 {
    pub len: usize,
    pub scale: Multiplier,
}

#[step(unit = self.len, cost = len.saturating_mul(8))]
impl TfliteSoftmax16 {
    pub fn run(&self, context: Context, x: &[i16], tables: &[i16], out: &mut [i16]) {
        for (x, out) in
            x[context.start..].chunks_exact(self.len).zip(out.chunks_exact_mut(self.len))
        {
            softmax::softmax_16(self.scale, &tables.as_chunks().0.as_chunks().0[0], x, out);
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteL2Norm {
    pub len: usize,
    pub zero_point: i8,
    pub scales_first: bool,
}

#[step(unit = self.len, cost = len.saturating_mul(4))]
impl TfliteL2Norm {
    pub fn run(&self, context: Context, x: &[i8], out: &mut [i8]) {
        elementwise::l2_normalize(
            self.len,
            self.zero_point,
            self.scales_first,
            &x[context.start..],
            out,
        );
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteResize {
    /// The input's height, width and channels.
    pub image: [usize; 3],
    pub positions: [Positions; 2],
}

#[step(cost = len.saturating_mul(4))]
impl TfliteResize {
    pub fn run<T: Element>(&self, _: Context, x: &[T], out: &mut [T]) {
        resize::bilinear(self.image, self.positions, x, out);
    }
}

/// For each sequence, it writes the hidden state after each step, and then the last cell state.
#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteLstm {
    pub steps: usize,
    pub inputs: usize,
    pub units: usize,
    pub scales: LstmScales,
}

#[step(unit = (self.steps + 1) * self.units, cost = len.saturating_mul(2 * (self.inputs + self.units)))]
impl TfliteLstm {
    pub fn run<T: Integer, A: Accumulator>(
        &self,
        context: Context,
        x: &[T],
        input: &[i8],
        recurrent: &[i8],
        bias: &[A],
        hidden: &[i16],
        cells: &[i16],
        out: &mut [i16],
    ) {
        let Self { steps, inputs, units, ref scales } = *self;
        let (weights, len) = (lstm::Weights { input, recurrent, bias }, (steps + 1) * units);
        for (sequence, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            let (states, own) = out.split_at_mut(steps * units);
            own.copy_from_slice(&cells[sequence * units..][..units]);
            let mut before = &hidden[sequence * units..][..units];
            for (x, after) in x[sequence * steps * inputs..]
                .chunks_exact(inputs)
                .zip(states.chunks_exact_mut(units))
            {
                context.level.vectorise(
                    #[inline(always)]
                    || scales.step(&weights, x, before, own, after),
                );
                before = after;
            }
        }
    }
}
