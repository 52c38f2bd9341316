//! Which kernels compute a convolution's gradients, and on which threads.

use std::ops::Range;

use super::forward::output;
use super::{Conv, weight_order};
use crate::kernels::conv::depthwise_gradient::{self, Gradient};
use crate::kernels::conv::geometry::Geometry;
use crate::kernels::conv::implicit_gemm::add_patches;
use crate::kernels::gemm::epilogue::Epilogue;
use crate::kernels::gemm::packing::Matrix;
use crate::kernels::gemm::{Block, Gemm, multiply};
use crate::kernels::layout::copy::transpose;
use crate::kernels::reduce::{self, Reduction};
use crate::ops::matmul::gemm::{self, Packed};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{Array, Axes, Few, threads};
use crate::{Element, Result};

impl Conv {
    /// The input and the output channels of each group.
    fn group_channels(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let (inputs, outputs) = (self.inputs / self.groups, self.outputs / self.groups);
        (0..self.groups).map(move |group| {
            (group * inputs..(group + 1) * inputs, group * outputs..(group + 1) * outputs)
        })
    }

    /// The convolution that gives this one's input gradient, from the [flipped] weight.
    ///
    /// There is one only for stride 1, and it is worth using only if it is not mostly padding.
    pub fn reversed(&self) -> Option<Self> {
        let Geometry { input, output, mut windows } = self.geometry;
        for (axis, window) in windows.iter_mut().enumerate() {
            let before = window.padding[0];
            let after = (input[axis] + before).checked_sub(output[axis]);
            window.padding =
                [window.reach().checked_sub(before)?, after.filter(|_| window.stride == 1)?];
        }
        let geometry = Geometry { input: output, output: input, windows };
        let pixels = |sizes: [usize; 3]| sizes.iter().map(|&size| size as f64).product::<f64>();
        let worth_it = self.is_depthwise() || pixels(input) <= 1.25 * pixels(output);
        worth_it.then_some(Self { geometry, inputs: self.outputs, outputs: self.inputs, ..*self })
    }
}

/// The weight of [`Conv::reversed`]: the taps backwards, and in each group inputs for outputs.
pub fn flipped<E: Real + Element>(conv: &Conv, weight: &Array) -> Result<Array> {
    let (order, groups) = (weight_order(weight.sizes().len()), conv.groups);
    let (inputs, outputs) = (conv.inputs / groups, conv.outputs / groups);
    let weight = weight.arranged(&order)?;
    let mut out =
        Array::unwritten(E::DTYPE, weight.sizes().with(0, conv.inputs).with(1, outputs), &order)?;
    let tap = inputs * conv.outputs;
    for (from, to) in
        weight.dense::<E>().chunks(tap).rev().zip(out.dense_mut::<E>().chunks_mut(tap))
    {
        if conv.is_depthwise() {
            to.copy_from_slice(from);
            continue;
        }
        for (columns, rows) in conv.group_channels() {
            let block = Matrix::row_major(from, inputs, conv.outputs).column_range(rows);
            transpose(level(), block.transposed(), &mut to[columns.start..], conv.inputs);
        }
    }
    Ok(out)
}

pub fn weight_gradient<E: Real + Element>(conv: &Conv, x: &Array, g: &Array) -> Result<Array> {
    if let Some(conv) = conv.interleaved::<E>() {
        let x = conv.reorder::<E>(&x.channels_last()?, conv.inputs, false)?;
        let g = conv.reorder::<E>(&g.channels_last()?, conv.outputs, false)?;
        return conv.reorder::<E>(&weight_gradient::<E>(&conv, &x, &g)?, conv.outputs, true);
    }
    let (geometry, batch, rank) = (&conv.geometry, x.sizes()[0], x.sizes().len());
    let kernel = geometry.windows[5 - rank..].iter().map(|window| window.kernel);
    let sizes: Axes =
        [conv.outputs, conv.inputs / conv.groups / conv.lanes].into_iter().chain(kernel).collect();
    let (mut out, g) =
        (Array::unwritten(x.dtype(), sizes, &weight_order(rank))?, g.channels_last()?);
    if batch == 0 {
        return Ok(out.zeroed());
    }

    if conv.is_depthwise() {
        let (x, len) = (x.channels_last()?, out.len());
        let mut by_image = Array::row_major(x.dtype(), &[batch, len])?.zeroed();
        let (x_len, g_len) = (x.len() / batch, g.len() / batch);
        threads::for_each_item(
            by_image.dense_mut::<E>(),
            len,
            g_len * geometry.taps(),
            |image, out| {
                let of = Gradient::Weight { input: &x.dense()[image * x_len..] };
                depthwise_gradient::add(
                    level(),
                    geometry,
                    conv.inputs,
                    &g.dense()[image * g_len..][..g_len],
                    of,
                    out,
                );
            },
        );
        reduce::columns::<E>(level(), Reduction::Sum, by_image.dense(), out.dense_mut());
        return Ok(out);
    }

    let padded = conv.padded::<E>(x)?;
    let g = Matrix::row_major(g.strided::<E>(), batch * geometry.output_pixels(), conv.outputs);
    let (lhs, groups) = conv.patches(padded.dense(), batch);
    gemm::product(lhs.transposed(), g, groups, &[], out.dense_mut())?;
    Ok(out)
}

pub fn input_gradient<E: Real + Element>(
    conv: &Conv,
    g: &Array,
    weight: &Array,
    bias: Option<&Array>,
) -> Result<Array> {
    let (geometry, rank) = (&conv.geometry, weight.sizes().len());
    if let Some(reversed) = conv.reversed() {
        return output::<E>(&reversed, g, &flipped::<E>(conv, weight)?, bias);
    }

    let mut out = g.images_like(conv.inputs, geometry.input)?;
    if out.len() == 0 {
        return Ok(out);
    }
    let (g, weight) = (g.channels_last()?, weight.arranged(&weight_order(rank))?);
    let bias = bias.map(Array::contiguous).transpose()?;
    let start = Epilogue::bias(bias.as_ref().map(Array::dense::<E>).unwrap_or_default());
    let (x_len, g_len) =
        (geometry.input_pixels() * conv.inputs, geometry.output_pixels() * conv.outputs);
    if conv.is_depthwise() {
        threads::for_each_item(out.dense_mut(), x_len, g_len * geometry.taps(), |image, out| {
            start.begin(out);
            let of = Gradient::Input { weight: weight.dense() };
            depthwise_gradient::add(
                level(),
                geometry,
                conv.inputs,
                &g.dense()[image * g_len..][..g_len],
                of,
                out,
            );
        });
        return Ok(out);
    }

    // Each output pixel's gradient times the weight is a patch, to be added where it came from.
    let weight = Matrix::row_major(weight.strided::<E>(), conv.depth(), conv.outputs).transposed();
    let group = |(inputs, outputs): (_, Range<usize>)| {
        Ok((inputs, outputs.clone(), Packed::new(weight.row_range(outputs), 1)?))
    };
    let groups = conv.group_channels().map(group).collect::<Result<Few<_>>>()?;
    let (batch, width, depth) = (g.sizes()[0], geometry.output[2], conv.depth());
    // Enough lines for several tiles, but few enough that their patches stay in the cache.
    let band = 96_usize.div_ceil(width);
    let cost = gemm::cost(batch * geometry.output_pixels(), conv.outputs, depth);
    let share = threads::share(batch, cost);
    let tasks = out.dense_mut().chunks_mut(share * x_len).zip(g.dense::<E>().chunks(share * g_len));
    threads::try_for_each(tasks, cost, |(out, g)| {
        let mut rows = Array::row_major(E::DTYPE, &[band * width, depth])?;
        let (rows, g) =
            (rows.dense_mut(), Matrix::row_major(g, g.len() / conv.outputs, conv.outputs));
        start.begin(out);
        for first in (0..g.rows / width).step_by(band) {
            let lines = first..(first + band).min(g.rows / width);
            for (inputs, outputs, weight) in &groups {
                let gemm = Gemm {
                    lhs: g.column_range(outputs.clone()).into(),
                    rhs: weight.panels(),
                    epilogue: Epilogue::NONE,
                };
                let part =
                    Block { rows: lines.start * width..lines.end * width, depth: 0..outputs.len() };
                multiply(level(), &gemm, part, rows, depth);
                add_patches(
                    level(),
                    geometry,
                    lines.clone(),
                    Matrix::row_major(rows, lines.len() * width, depth),
                    conv.inputs,
                    inputs.clone(),
                    out,
                );
            }
        }
        Ok(())
    })?;
    Ok(out)
}
