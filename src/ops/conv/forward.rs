//! Which kernels compute a convolution, and on which threads.

use super::{Conv, weight_order};
use crate::kernels::conv::depthwise;
use crate::kernels::conv::implicit_gemm::patches;
use crate::kernels::conv::winograd::Winograd;
use crate::kernels::gemm::epilogue::Epilogue;
use crate::kernels::gemm::packing::Matrix;
use crate::kernels::gemm::{Block, Gemm, Groups, Lhs, multiply_groups};
use crate::kernels::layout::pad::pad;
use crate::ops::matmul::gemm::{self, Packed};
use crate::simd::{Level, Real};
use crate::tensor::trace::level;
use crate::tensor::{Array, Layout, threads};
use crate::{DType, Element, Result};

impl Conv {
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.inputs && self.groups == self.outputs
    }

    /// Winograd's form of it, if that is quicker. It needs vectors: scalar code is for results that are the same everywhere.
    pub fn winograd(&self, level: Level, batch: usize, constant: bool) -> Option<Winograd> {
        let suits = self.groups == 1 && self.lanes == 1 && level.lanes::<f32>() > 1;
        Winograd::choose(&self.geometry, [self.inputs, self.outputs], batch, constant)
            .filter(|_| suits)
    }

    /// The terms in each output's sum.
    pub(crate) fn depth(&self) -> usize {
        self.geometry.taps() * (self.inputs / self.groups / self.lanes)
    }

    /// The first group's patches of a padded batch, and the way to the others.
    pub fn patches<'a, E>(&self, padded: &'a [E], batch: usize) -> (Lhs<'a, E>, Groups) {
        let groups = Groups { count: self.groups, step: self.inputs / self.groups };
        (patches(&self.geometry, padded, batch, self.inputs, 0..groups.step, self.lanes), groups)
    }

    pub(crate) fn padded<E: Real + Element>(&self, x: &Array) -> Result<Array> {
        let (geometry, x) = (&self.geometry, x.channels_last()?);
        if geometry.padded() == geometry.input {
            return Ok(x);
        }
        let mut out = x.images_like(self.inputs, geometry.padded())?;
        let frame = geometry.frame(self.inputs);
        let (from, to) = frame.lens();
        threads::for_each_chunk(out.dense_mut::<E>(), to, to, |items, out| {
            pad(&frame, E::zero(), &x.dense()[items.start * from..], out);
        });
        Ok(out)
    }

    /// Pads and convolves a few images at a time, so that they are still in the cache. It returns
    /// false, and does nothing, if the batch is too small for that to pay. The bits are the same.
    fn by_bands<E: Real + Element>(
        &self,
        x: &Array,
        weight: Matrix<'_, E>,
        bias: &[E],
        out: &mut [E],
    ) -> Result<bool> {
        /// About a quarter of a second-level cache.
        const BAND: usize = 64 << 10;
        let (geometry, batch) = (&self.geometry, x.sizes()[0]);
        let padded =
            Layout::row_major(geometry.padded().into_iter().chain([self.inputs]).collect())?.len();
        let (images, pixels) = ((BAND / padded).max(1), geometry.output_pixels());
        let cost = gemm::cost(batch * pixels, self.depth(), self.outputs);
        if geometry.padded() == geometry.input
            || batch / images < 4 * threads::count_for(cost)
            || gemm::parts(batch * pixels, self.depth()) > 1
        {
            return Ok(false);
        }
        let (weight, frame) = (
            Packed::beside(&self.patches(&[], 0).0, weight, self.groups)?,
            geometry.frame(self.inputs),
        );
        let inputs = x.dense::<E>().chunks(images * (x.len() / batch));
        threads::try_for_each(
            out.chunks_mut(images * pixels * self.outputs).zip(inputs),
            cost,
            |(out, input)| {
                let count = out.len() / pixels / self.outputs;
                let mut band = Array::row_major(E::DTYPE, &[images, padded])?;
                pad(&frame, E::zero(), input, &mut band.dense_mut()[..count * padded]);
                let (lhs, groups) = self.patches(band.dense(), count);
                let first = Gemm { lhs, rhs: weight.panels(), epilogue: Epilogue::bias(bias) };
                multiply_groups(
                    level(),
                    &first,
                    groups,
                    Block { rows: 0..count * pixels, depth: 0..self.depth() },
                    out,
                );
                Ok(())
            },
        )?;
        Ok(true)
    }
}

fn by_winograd(
    own: &Winograd,
    x: &Array,
    weight: &Array,
    bias: &[f32],
    out: &mut [f32],
) -> Result<()> {
    let (batch, mut weights) = (x.sizes()[0], Array::row_major(DType::F32, &[own.weights_len()])?);
    own.transform_weights(level(), weight.dense(), weights.dense_mut());
    let (item, cost) = (own.item_len(batch), own.multiply_adds(batch) / 4);
    // Each task reads all the weights, so there are few.
    let len = out.len().div_ceil(item).div_ceil(threads::count_for(cost) * batch.min(2)) * item;
    let len = if threads::count_for(cost) == 1 { out.len() } else { len };
    threads::try_for_each(out.chunks_mut(len).enumerate(), cost, |(index, out)| {
        let mut scratch = Array::row_major(DType::F32, &[own.scratch_len(batch)])?;
        own.convolve(
            level(),
            x.dense(),
            [weights.dense(), weight.dense()],
            Epilogue::bias(bias),
            scratch.dense_mut(),
            index * len,
            out,
        );
        Ok(())
    })
}

pub fn output<E: Real + Element>(
    conv: &Conv,
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
) -> Result<Array> {
    let (geometry, batch) = (&conv.geometry, x.sizes()[0]);
    if batch == 0 {
        return x.images_like(conv.outputs, geometry.output);
    }
    let weight = weight.arranged(&weight_order(weight.sizes().len()))?;
    let (x, bias) = (x.channels_last()?, bias.map(Array::contiguous).transpose()?);
    if let Some(conv) = conv.interleaved::<E>() {
        let interleave = |array: &Array| conv.reorder::<E>(array, conv.outputs, false);
        let (x, bias) = (
            conv.reorder::<E>(&x, conv.inputs, false)?,
            bias.as_ref().map(interleave).transpose()?,
        );
        return conv.reorder::<E>(
            &output::<E>(&conv, &x, &interleave(&weight)?, bias.as_ref())?,
            conv.outputs,
            true,
        );
    }
    let mut out = x.images_like(conv.outputs, geometry.output)?;
    if let Some(own) = conv.winograd(level(), batch, false).filter(|_| E::DTYPE == DType::F32) {
        by_winograd(&own, &x, &weight, bias.as_ref().map_or(&[], Array::dense), out.dense_mut())?;
        return Ok(out);
    }
    let bias = bias.as_ref().map(Array::dense::<E>).unwrap_or_default();

    if conv.is_depthwise() {
        let line = geometry.output[2] * conv.outputs;
        threads::for_each_chunk(out.dense_mut(), line, line * geometry.taps() / 2, |lines, out| {
            depthwise::forward(
                level(),
                geometry,
                lines,
                x.dense(),
                weight.dense(),
                Epilogue::bias(bias),
                out,
            );
        });
        return Ok(out);
    }

    let weight = Matrix::row_major(weight.strided(), conv.depth(), conv.outputs);
    if !conv.by_bands::<E>(&x, weight, bias, out.dense_mut())? {
        let padded = conv.padded::<E>(&x)?;
        let (lhs, groups) = conv.patches(padded.dense(), batch);
        gemm::product(lhs, weight, groups, bias, out.dense_mut())?;
    }
    Ok(out)
}
