//! The gradients that no forward step computes. Images are stored channels last.

use shapewise_macros::{Source, step};

use super::{Attention, Context, Divisor, Format, Frame, Geometry, RnnLayer, Stack, slice_of_mut};
use crate::attention::gradient_scratch_len;
use crate::conv::depthwise_gradient::{self, Gradient};
use crate::conv::implicit_gemm::patches;
use crate::gemm::epilogue::Epilogue;
use crate::gemm::packing::Matrix;
use crate::gemm::unpacked;
use crate::layout::pad::{pad, unpad};
use crate::norm::layer_norm::{Rows, gradients};
use crate::pool::{self, argmax};
use crate::rnn::backward::{Recorded, Undoing};

/// A convolution's weight gradient, as `[taps, inputs of a group, outputs]`, for each `part` images of a batch.
#[derive(Clone, Copy, Debug, Source)]
pub struct ConvWeightGradient {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    pub batch: usize,
    pub part: usize,
    /// So many images are padded at a time.
    pub images: usize,
    /// The elements of a padded image, or 0 if there is no padding.
    pub padded_len: usize,
}

#[step(unit = if self.part < self.batch { self.rows() } else { super::gemm::ROWS } * self.outputs, cost = super::gemm_cost(len, self.part * self.geometry.output_pixels()))]
impl ConvWeightGradient {
    const fn rows(&self) -> usize {
        self.geometry.taps() * self.inputs / self.groups
    }

    const fn bytes(&self, firmware: bool) -> usize {
        let [planes, down, across] = self.geometry.output;
        let packed = unpacked::scratch_len(
            [self.images * planes * down * across, self.outputs / self.groups],
            firmware,
        );
        (packed + self.images * self.padded_len) * size_of::<f32>()
    }

    pub const fn scratch_bytes(&self) -> usize {
        self.bytes(false)
    }

    pub const fn firmware_scratch_bytes(&self) -> usize {
        self.bytes(true)
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        upstream: &[f32],
        scratch: &mut [u8],
        mut out: &mut [f32],
    ) {
        let Self { ref geometry, inputs, outputs, groups, .. } = *self;
        let scratch = slice_of_mut(&mut scratch[..self.scratch_bytes()]);
        let (packed, padded) = scratch.split_at_mut(scratch.len() - self.images * self.padded_len);
        let (mut rows, pixels) = (context.items(out, outputs), geometry.output_pixels());
        while !rows.is_empty() {
            let (start, first) = (rows.start / self.rows() * self.part, rows.start % self.rows());
            let (count, end) =
                (rows.len().min(self.rows() - first), self.batch.min(start + self.part));
            for image in (start..end).step_by(self.images) {
                let (images, mut x) =
                    (self.images.min(end - image), &x[image * geometry.input_pixels() * inputs..]);
                if self.padded_len > 0 {
                    pad(&geometry.frame(inputs), 0.0, x, &mut padded[..images * self.padded_len]);
                    x = padded;
                }
                let upstream = Matrix::row_major(
                    &upstream[image * pixels * outputs..],
                    images * pixels,
                    outputs,
                );
                for group in 0..groups {
                    let part = |len: usize| group * (len / groups)..(group + 1) * (len / groups);
                    let lhs = patches(geometry, x, images, inputs, part(inputs), 1).transposed();
                    let rhs = (
                        upstream.column_range(part(outputs)),
                        if image == start { Epilogue::NONE } else { Epilogue::ADD_TO_OUTPUT },
                    );
                    unpacked::product(
                        context.level,
                        (lhs, first..first + count),
                        rhs,
                        packed,
                        (&mut out[part(outputs).start..], outputs),
                    );
                }
            }
            (rows.start, out) = (rows.start + count, &mut out[count * outputs..]);
        }
    }
}

/// The same with one filter for each channel, for each image.
#[derive(Clone, Copy, Debug, Source)]
pub struct DepthwiseWeightGradient {
    pub geometry: Geometry,
    pub channels: usize,
}

#[step(unit = self.geometry.taps() * self.channels, cost = len.saturating_mul(self.geometry.output_pixels()) / 2)]
impl DepthwiseWeightGradient {
    pub fn run(&self, context: Context, x: &[f32], upstream: &[f32], out: &mut [f32]) {
        let Self { ref geometry, channels } = *self;
        let [len, full, pooled] =
            [geometry.taps(), geometry.input_pixels(), geometry.output_pixels()]
                .map(|own| own * channels);
        out.fill(0.0);
        for (image, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            let of = Gradient::Weight { input: &x[image * full..] };
            depthwise_gradient::add(
                context.level,
                geometry,
                channels,
                &upstream[image * pooled..][..pooled],
                of,
                out,
            );
        }
    }
}

/// Adds each of `pooled` numbers to the pixel that won its window, in images of `full` pixels.
#[derive(Clone, Copy, Debug, Source)]
pub struct MaxPoolGradient {
    pub channels: usize,
    pub full: usize,
    pub pooled: usize,
}

#[step(unit = self.full * self.channels)]
impl MaxPoolGradient {
    pub fn run<I: Copy + Into<i64>>(
        &self,
        context: Context,
        upstream: &[f32],
        at: &[I],
        out: &mut [f32],
    ) {
        let (full, pooled) = (self.full * self.channels, self.pooled * self.channels);
        for (image, out) in context.items(out, full).zip(out.chunks_exact_mut(full)) {
            argmax::add(
                self.channels,
                &at[image * pooled..][..pooled],
                &upstream[image * pooled..],
                out,
            );
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct AvgPoolGradient {
    pub geometry: Geometry,
    pub channels: usize,
    pub divisor: Divisor,
}

#[step(unit = self.geometry.input_pixels() * self.channels, cost = len.saturating_mul(2))]
impl AvgPoolGradient {
    pub fn run(&self, context: Context, upstream: &[f32], out: &mut [f32]) {
        let Self { ref geometry, channels, divisor } = *self;
        let (full, pooled) =
            (geometry.input_pixels() * channels, geometry.output_pixels() * channels);
        out.fill(0.0);
        for (image, out) in context.items(out, full).zip(out.chunks_exact_mut(full)) {
            pool::add_shares(
                context.level,
                geometry,
                divisor,
                channels,
                &upstream[image * pooled..][..pooled],
                out,
            );
        }
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct PadGradient {
    pub frame: Frame,
}

#[step(unit = self.frame.lens().0)]
impl PadGradient {
    pub fn run(&self, context: Context, upstream: &[f32], out: &mut [f32]) {
        let (plain, padded) = self.frame.lens();
        unpad(&self.frame, &upstream[context.start / plain * padded..], out);
    }
}

/// Adds each of `count` items of `inner` elements to the one of `size` that its index names, among zeros.
#[derive(Clone, Copy, Debug, Source)]
pub struct IndexAdd {
    pub size: usize,
    pub count: usize,
    pub inner: usize,
}

#[step(unit = self.size * self.inner)]
impl IndexAdd {
    /// The step that picked by these `indices` has checked them.
    pub fn run(&self, context: Context, upstream: &[f32], indices: &[i64], out: &mut [f32]) {
        let Self { size, count, inner } = *self;
        out.fill(0.0);
        for (outer, out) in context.items(out, size * inner).zip(out.chunks_exact_mut(size * inner))
        {
            for (values, &index) in
                upstream[outer * count * inner..].chunks_exact(inner).zip(&indices[..count])
            {
                if let Some(sums) = usize::try_from(index)
                    .ok()
                    .and_then(|index| out.chunks_exact_mut(inner).nth(index))
                {
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                }
            }
        }
    }
}

/// That of a layer norm with no weight.
#[derive(Clone, Copy, Debug, Source)]
pub struct LayerNormGradient {
    pub len: usize,
    pub centred: bool,
}

#[step(unit = self.len, cost = len.saturating_mul(4))]
impl LayerNormGradient {
    pub fn run(&self, context: Context, x: &[f32], upstream: &[f32], eps: &[f32], out: &mut [f32]) {
        let rows = Rows { len: self.len, centred: self.centred, eps: eps[0], weight: &[] };
        gradients(
            context.level,
            rows,
            [&x[context.start..], &upstream[context.start..]],
            out,
            &mut [],
        );
    }
}

/// For each head, the gradients of its queries, then of its keys, and then of its values.
#[derive(Clone, Copy, Debug, Source)]
pub struct AttentionGradient {
    pub forward: Attention,
    pub upstream: Stack,
}

#[step(unit = self.head_len(), cost = super::gemm_cost(len, 2 * self.forward.stacks[1].rows))]
impl AttentionGradient {
    pub const fn head_len(&self) -> usize {
        let [queries, keys, values, _] = &self.forward.stacks;
        queries.rows * queries.columns + keys.rows * (keys.columns + values.columns)
    }

    pub const fn scratch_bytes(&self) -> usize {
        let [queries, keys, values, _] = &self.forward.stacks;
        gradient_scratch_len([queries.rows, keys.rows], [keys.columns, values.columns])
            * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        queries: &[f32],
        keys: &[f32],
        values: &[f32],
        bias: &[f32],
        upstream: &[f32],
        scale: &[f32],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (len, scratch) = (self.head_len(), slice_of_mut(&mut scratch[..self.scratch_bytes()]));
        for (index, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            let head = self.forward.head([queries, keys, values, bias], scale[0], index);
            let (of_queries, rest) = out.split_at_mut(head.queries.rows * head.queries.columns);
            let (of_keys, of_values) = rest.split_at_mut(head.keys.rows * head.keys.columns);
            head.gradients(
                context.level,
                self.upstream.matrix(upstream, index),
                scratch,
                [of_queries, of_keys, of_values],
            );
        }
    }
}

/// A recurrent layer that also writes what its gradient needs.
#[derive(Clone, Copy, Debug, Source)]
pub struct RnnRecord {
    pub layer: RnnLayer,
}

#[step(unit = self.layer.len(self.layer.cell.recorded()), cost = self.layer.cost_of(len / self.layer.cell.recorded() * self.layer.cell.states()))]
impl RnnRecord {
    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        sums: &[f32],
        weight: &[f32],
        bias: &[f32],
        start: &[f32],
        out: &mut [f32],
    ) {
        let (layer, cell) = (&self.layer, self.layer.cell);
        let context = Context { start: context.start / cell.recorded() * cell.states(), ..context };
        let given =
            layer.share(context, crate::rnn::Given { sums, weight, scales: &[], bias, start });
        crate::rnn::unroll(context.level, layer, given, true, out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct RnnGradient {
    pub undoing: Undoing,
    pub format: Format,
}

#[step(unit = self.undoing.layer.len(self.undoing.parts()), cost = super::gemm_cost(len, self.undoing.layer.hidden))]
impl RnnGradient {
    pub const fn scratch_bytes(&self) -> usize {
        self.undoing.scratch_len() * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        rows: &[f32],
        weight: &[f32],
        start: &[f32],
        upstream: &[f32],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let layer @ RnnLayer { cell, hidden, .. } = self.undoing.layer;
        let recorded = Recorded { start, rows, upstream }
            .from(&layer, context.start / layer.len(self.undoing.parts()));
        let weight = self.format.panels(weight, [cell.gates() * hidden, hidden], hidden);
        self.undoing.unroll(
            context.level,
            recorded,
            weight,
            slice_of_mut(&mut scratch[..self.scratch_bytes()]),
            out,
        );
    }
}
