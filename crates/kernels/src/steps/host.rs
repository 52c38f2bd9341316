//! The steps that trade memory for speed, and whose weights are packed for one CPU.

use shapewise_macros::step;

use super::gemm::{epilogue, residual_part};
use super::{Activation, Context, IntegerAttention, Operand, slice_of_mut};
use crate::conv::planar::Planar;
use crate::conv::winograd::Winograd;
use crate::gemm::chain::{self, Link};
use crate::gemm::packing::{Matrix, Panels, pack};
use crate::int8::packed::{self, Rounding};

/// A convolution with windows of 3×3, or of 3.
#[derive(Clone, Copy, Debug)]
pub struct WinogradConv {
    pub tiles: Winograd,
    pub batch: usize,
    pub activation: Activation,
}

#[step(
    unit = self.tiles.item_len(self.batch),
    block = (1_usize << 16).next_multiple_of(self.tiles.item_len(self.batch)),
    cost = self.tiles.multiply_adds(self.batch) / 4,
    in_place,
    host_only
)]
impl WinogradConv {
    pub fn scratch_bytes(&self) -> usize {
        self.tiles.scratch_len(self.batch) * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        transformed: &[f32],
        weight: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (epilogue, weights) =
            (epilogue(context, bias, residual, self.activation), [transformed, weight]);
        let scratch = slice_of_mut(&mut scratch[..self.scratch_bytes()]);
        self.tiles.convolve(context.level, x, weights, epilogue, scratch, context.start, out);
    }
}

/// Transforms a weight that is no constant, for a [`WinogradConv`].
#[derive(Clone, Copy, Debug)]
pub struct WinogradWeights {
    pub tiles: Winograd,
}

#[step(host_only)]
impl WinogradWeights {
    pub fn run(&self, context: Context, weight: &[f32], out: &mut [f32]) {
        self.tiles.transform_weights(context.level, weight, out);
    }
}

/// Packs each group of the columns of a matrix that is no constant.
#[derive(Clone, Copy, Debug)]
pub struct Pack {
    pub rows: usize,
    pub columns: usize,
    pub groups: usize,
}

#[step(unit = self.group_len(), host_only)]
impl Pack {
    pub fn group_len(&self) -> usize {
        Panels::<f32>::packed_len(self.rows, self.columns / self.groups)
    }

    pub fn run(&self, context: Context, matrix: &[f32], out: &mut [f32]) {
        let (matrix, width) =
            (Matrix::row_major(matrix, self.rows, self.columns), self.columns / self.groups);
        for (group, out) in
            context.items(out, self.group_len()).zip(out.chunks_exact_mut(self.group_len()))
        {
            pack(context.level, matrix.column_range(group * width..(group + 1) * width), out);
        }
    }
}

/// A convolution with few outputs, of images that lie in planes.
#[derive(Clone, Copy, Debug)]
pub struct PlanarConv {
    pub planar: Planar,
    pub activation: Activation,
}

#[step(unit = self.planar.line_len(), cost = super::gemm_cost(len, self.planar.depth()), host_only)]
impl PlanarConv {
    pub fn scratch_bytes(&self) -> usize {
        self.planar.scratch_len() * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weights: &[f32],
        bias: &[f32],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (lines, scratch) = (
            context.items(out, self.planar.line_len()),
            slice_of_mut(&mut scratch[..self.scratch_bytes()]),
        );
        self.planar.convolve(
            context.level,
            (x, lines),
            (weights, bias, self.activation),
            scratch,
            out,
        );
    }
}

/// Small linear layers on one sample.
#[derive(Clone, Debug)]
pub struct GemvChain {
    pub links: Vec<Link>,
}

#[step(cost = 0, host_only)]
impl GemvChain {
    pub fn scratch_bytes(&self) -> usize {
        chain::scratch_len(&self.links) * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weights: &[f32],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        chain::run(context.level, &self.links, x, weights, slice_of_mut(scratch), out);
    }
}

/// A convolution or a linear layer on bytes. Threads share so many `lines` at a time.
#[derive(Clone, Debug)]
pub struct PackedInt8Conv {
    pub conv: packed::Conv,
    pub rounding: Rounding,
    pub lines: usize,
}

#[step(
    unit = self.lines * self.conv.line_len(),
    grain = self.conv.line_len(),
    cost = super::gemm_cost(len, self.conv.depth()) / 3,
    in_place,
    host_only
)]
impl PackedInt8Conv {
    pub fn scratch_bytes(&self) -> usize {
        self.conv.scratch_bytes()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[i8],
        weights: &[i8],
        numbers: &[i32],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let (lines, residual) =
            (context.items(out, self.conv.line_len()), residual_part(context, residual));
        let scratch = slice_of_mut(&mut scratch[..self.scratch_bytes()]);
        self.conv.convolve(
            (x, lines),
            (weights, numbers),
            (&self.rounding, residual),
            scratch,
            out,
        );
    }
}

/// The same for 3×3 windows on AVX2.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Debug)]
pub struct Int8WinogradConv {
    pub conv: packed::Winograd,
    pub rounding: Rounding,
}

#[cfg(target_arch = "x86_64")]
#[step(
    unit = 2 * self.conv.line_len(),
    grain = self.conv.line_len(),
    cost = super::gemm_cost(len, self.conv.depth()) / 2,
    in_place,
    host_only
)]
impl Int8WinogradConv {
    pub fn scratch_bytes(&self) -> usize {
        self.conv.scratch_bytes()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[i8],
        weights: &[i8],
        numbers: &[i32],
        residual: Operand<'_, i8>,
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let (lines, residual) =
            (context.items(out, self.conv.line_len()), residual_part(context, residual));
        let scratch = slice_of_mut(&mut scratch[..self.scratch_bytes()]);
        self.conv.convolve(
            (x, lines),
            (weights, numbers),
            (&self.rounding, residual),
            scratch,
            out,
        );
    }
}

/// What the `portable` step does, on bytes.
#[derive(Clone, Debug)]
pub struct PackedInt8Attention {
    pub portable: IntegerAttention,
    pub packed: packed::Attention,
}

#[step(unit = self.portable.head_len(), cost = len.saturating_mul(self.portable.stacks[1].rows) / 8, host_only)]
impl PackedInt8Attention {
    pub fn scratch_bytes(&self) -> usize {
        self.packed.scratch_bytes()
    }

    pub fn run(
        &self,
        context: Context,
        queries: &[i8],
        keys: &[i8],
        values: &[i8],
        bias: &[i16],
        scratch: &mut [u8],
        out: &mut [i8],
    ) {
        let (len, scratch) =
            (self.portable.head_len(), slice_of_mut(&mut scratch[..self.scratch_bytes()]));
        for (index, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            self.packed.attend(
                &self.portable.head([queries, keys, values], bias, index),
                scratch,
                out,
            );
        }
    }
}

/// What [`TfliteBinary`](super::TfliteBinary) does, on bytes.
#[derive(Clone, Copy, Debug)]
pub struct PackedTfliteBinary {
    pub arithmetic: packed::Arithmetic,
    pub period: usize,
}

#[step(unit = if self.period > 0 { self.period } else { super::LINES }, host_only)]
impl PackedTfliteBinary {
    pub fn run(&self, context: Context, a: &[i8], b: &[i8], out: &mut [i8]) {
        let b = if self.period > 0 { &b[..self.period] } else { &b[context.start..] };
        self.arithmetic.apply(&a[context.start..], b, out);
    }
}
