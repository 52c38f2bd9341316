//! Which kernels compute a convolution and its gradients, and on which threads.

use std::ops::Range;

use super::conv::{Conv, weight_order};
use super::gemm::{self, Packed};
use crate::kernel::conv::{add_patches, pad, patches};
use crate::kernel::depthwise::{self, Gradient};
use crate::kernel::finish::Finish;
use crate::kernel::geometry::Geometry;
use crate::kernel::panels::Matrix;
use crate::kernel::product::{Part, Product, multiply};
use crate::kernel::reduce::{self, Fold};
use crate::shape::WindowSizes;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{Array, Axes, threads};
use crate::{Element, Result};

impl Conv {
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.inputs && self.groups == self.outputs
    }

    /// The input and the output channels of each group.
    fn group_channels(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let (inputs, outputs) = (self.inputs / self.groups, self.outputs / self.groups);
        (0..self.groups).map(move |group| {
            (group * inputs..(group + 1) * inputs, group * outputs..(group + 1) * outputs)
        })
    }

    /// The terms in each output's sum.
    fn depth(&self) -> usize {
        self.geometry.taps() * (self.inputs / self.groups)
    }

    fn padded<E: Real + Element>(&self, x: &Array) -> Result<Array> {
        let (geometry, x) = (&self.geometry, x.channels_last()?);
        if geometry.padded() == geometry.input {
            return Ok(x);
        }
        let mut out = x.images_like(self.inputs, geometry.padded())?;
        let (from, to) = (geometry.input_pixels() * self.inputs, out.len() / x.sizes()[0]);
        threads::for_each_chunk(out.dense_mut::<E>(), to, to, |images, out| {
            pad(geometry, self.inputs, &x.dense()[images.start * from..images.end * from], out);
        });
        Ok(out)
    }

    /// The convolution that gives this one's input gradient, from the flipped weight.
    ///
    /// There is one only for stride 1, and it is worth using only if it is not mostly padding.
    fn reversed(&self) -> Option<Self> {
        let mut windows = self.geometry.windows;
        for window in &mut windows {
            let WindowSizes { kernel, stride: 1, padding, dilation } = *window else { return None };
            window.padding = ((kernel - 1) * dilation).checked_sub(padding)?;
        }
        let geometry = Geometry::new(&self.geometry.output, &windows)?;
        let worth_it =
            self.groups == 1 && 4 * geometry.output_pixels() <= 5 * geometry.input_pixels();
        worth_it.then_some(Self { geometry, inputs: self.outputs, outputs: self.inputs, groups: 1 })
    }
}

pub fn output<E: Real + Element>(
    conv: &Conv,
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
) -> Result<Array> {
    let (geometry, batch) = (&conv.geometry, x.sizes()[0]);
    let mut out = x.images_like(conv.outputs, geometry.output)?;
    if batch == 0 {
        return Ok(out);
    }
    let weight = weight.arranged(&weight_order(weight.sizes().len()))?;
    let bias = bias.map(Array::contiguous).transpose()?;
    let bias = bias.as_ref().map(Array::dense::<E>).unwrap_or_default();

    if conv.is_depthwise() {
        let (x, line) = (x.channels_last()?, geometry.output[2] * conv.outputs);
        threads::for_each_chunk(out.dense_mut(), line, line * geometry.taps() / 2, |lines, out| {
            depthwise::forward(
                level(),
                geometry,
                lines,
                x.dense(),
                weight.dense(),
                Finish::bias(bias),
                out,
            );
        });
        return Ok(out);
    }

    let padded = conv.padded::<E>(x)?;
    let weight = Matrix::row_major(weight.strided(), conv.depth(), conv.outputs);
    for (inputs, outputs) in conv.group_channels() {
        let left = patches(geometry, padded.dense(), batch, conv.inputs, inputs);
        let (bias, out) =
            (bias.get(outputs.clone()).unwrap_or_default(), &mut out.dense_mut()[outputs.start..]);
        gemm::product(left, weight.column_range(outputs), bias, out, conv.outputs)?;
    }
    Ok(out)
}

pub fn weight_gradient<E: Real + Element>(conv: &Conv, x: &Array, g: &Array) -> Result<Array> {
    let (geometry, batch, rank) = (&conv.geometry, x.sizes()[0], x.sizes().len());
    let kernel = geometry.windows[5 - rank..].iter().map(|window| window.kernel);
    let sizes: Axes = [conv.outputs, conv.inputs / conv.groups].into_iter().chain(kernel).collect();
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
                depthwise::add_gradient(
                    level(),
                    geometry,
                    conv.inputs,
                    &g.dense()[image * g_len..][..g_len],
                    of,
                    out,
                );
            },
        );
        reduce::columns::<E>(level(), Fold::Sum, by_image.dense(), out.dense_mut());
        return Ok(out);
    }

    let padded = conv.padded::<E>(x)?;
    let g = Matrix::row_major(g.strided::<E>(), batch * geometry.output_pixels(), conv.outputs);
    for (inputs, outputs) in conv.group_channels() {
        let left = patches(geometry, padded.dense(), batch, conv.inputs, inputs).transposed();
        let out = &mut out.dense_mut()[outputs.start..];
        gemm::product(left, g.column_range(outputs), &[], out, conv.outputs)?;
    }
    Ok(out)
}

pub fn input_gradient<E: Real + Element>(conv: &Conv, g: &Array, weight: &Array) -> Result<Array> {
    let (geometry, rank) = (&conv.geometry, weight.sizes().len());
    if let Some(reversed) = conv.reversed() {
        let swapped =
            weight.view(weight.layout.permuted(&Axes::in_order(rank).with(0, 1).with(1, 0)));
        let mut flipped = swapped.copied(&weight_order(rank))?;
        // Reversing it all, and then each tap's block again, reverses the order of the taps.
        flipped.dense_mut::<E>().reverse();
        flipped.dense_mut::<E>().chunks_mut(conv.inputs * conv.outputs).for_each(<[E]>::reverse);
        return output::<E>(&reversed, g, &flipped, None);
    }

    let (g, weight) = (g.channels_last()?, weight.arranged(&weight_order(rank))?);
    let mut out = g.images_like(conv.inputs, geometry.input)?;
    let (x_len, g_len) =
        (geometry.input_pixels() * conv.inputs, geometry.output_pixels() * conv.outputs);
    if conv.is_depthwise() {
        threads::for_each_item(out.dense_mut(), x_len, g_len * geometry.taps(), |image, out| {
            out.fill(E::zero());
            let of = Gradient::Input { weight: weight.dense() };
            depthwise::add_gradient(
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
        Ok((inputs, outputs.clone(), Packed::new(weight.row_range(outputs))?))
    };
    let groups = conv.group_channels().map(group).collect::<Result<Vec<_>>>()?;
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
        out.fill(E::zero());
        for first in (0..g.rows / width).step_by(band) {
            let lines = first..(first + band).min(g.rows / width);
            for (inputs, outputs, weight) in &groups {
                let product = Product {
                    left: g.column_range(outputs.clone()).into(),
                    right: weight.panels(),
                    finish: Finish::NONE,
                };
                let part =
                    Part { rows: lines.start * width..lines.end * width, depth: 0..outputs.len() };
                multiply(level(), &product, part, rows, depth);
                add_patches(
                    level(),
                    geometry,
                    lines.clone(),
                    rows,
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
