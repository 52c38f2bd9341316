//! The steps of convolutions in `f32`.

use super::gemm::{Epilogue, plain_gemm};
use super::layout::{Home, Located, Place};
use super::weights::Weight;
use super::{Lowering, about};
use crate::Result;
use crate::graph::ir::geometry::image_sizes;
use crate::graph::layers::Layer;
use crate::graph::{Graph, Node};
use crate::kernels::conv::implicit_gemm::{patches_of_planes, rows_for_pool};
use crate::kernels::conv::planar::Planar;
use crate::ops::conv::{Conv, weight_order};
use crate::plan::program::{About, Target};
use crate::plan::weights::Packing;
use crate::runtime::banded::{Banded, DepthwiseBand, PointwiseBand};
use crate::runtime::call::{Call, Slice};
use crate::runtime::host::{PlanarConv, WinogradConv};
use crate::runtime::{
    Col2im, Depthwise, DepthwiseTransposed, Gemm, Geometry, Pad, Span, TransposedConv,
};
use crate::tensor::{Axes, Layout};

/// The convolution of `node`, if its padded input is not too large to count.
pub fn conv_of(graph: &Graph, node: &Node) -> Result<Conv> {
    let (conv, x) = (node.op.conv(&graph.types(&node.inputs))?, graph.ty(node.inputs[0]).sizes);
    Layout::row_major(image_sizes(x, conv.inputs, conv.geometry.padded())).map(|_| conv)
}

/// Whether the microkernels can take the maximum of each 2×2 pixels of the convolution `head`.
pub fn can_pool(graph: &Graph, head: &Node) -> bool {
    conv_of(graph, head)
        .is_ok_and(|conv| crate::kernels::gemm::can_pool(&conv.patches::<f32>(&[], 1).0.depth))
}

/// Whether each output pixel is made of the input pixel in its place alone.
pub fn is_pointwise(geometry: &Geometry) -> bool {
    geometry.taps() == 1
        && geometry.windows.iter().all(|own| (own.stride, own.padding) == (1, [0; 2]))
}

/// A convolution's weight as a matrix, with a row for each tap and input channel.
pub fn as_rows(weight: &Located) -> Located {
    weight.with_layout(weight.layout.permuted(&weight_order(weight.sizes().len())))
}

impl Lowering<'_> {
    pub(super) fn conv(&mut self, layer: &Layer, x: &Located, about: &mut About) -> Result<Call> {
        let (head, order, batch) = (layer.head(self.graph), self.layer_order(layer), x.sizes()[0]);
        let conv @ Conv { geometry, inputs: channels, outputs: columns, groups, .. } =
            conv_of(self.graph, head)?;
        let (pooled, activation) = (layer.pool.is_some(), layer.activation);
        if conv.is_depthwise() {
            let (x, weight) = (self.dense(x, &order)?, self.plain(head.inputs[1])?);
            let weight = self.packed(&as_rows(&weight), Packing::Rows { spare: 0 })?;
            let Epilogue { bias, residual, .. } = self.epilogue(layer, &order)?;
            let (step, (x, bias, residual)) = (
                Depthwise { geometry, channels, activation },
                (x.slice(), bias.slice(), residual.aligned()),
            );
            let banded = Banded::new(
                geometry,
                [channels; 2],
                DepthwiseBand(step).bind(x, weight, bias, residual),
            );
            return Ok(Call { banded, ..step.bind(x, weight, bias, residual) });
        }
        let weight = self.weight(head.inputs[1], 0)?;
        let weight = Weight { located: as_rows(&weight.located), ..weight };
        about.weights = weight.format;
        // A tile would mix what is past a run's length into what is not.
        let is_whole = self.analysis.extents.of(head.inputs[0]).iter().all(|own| own.axis == 0);
        let in_order = Axes::in_order(order.len());
        if let (Target::Host(level), None, None, true, 1) =
            (self.program.target, weight.format, layer.residual, is_whole, groups)
            && let Some(planar) = Planar::choose(
                level,
                &geometry,
                [channels, columns],
                pooled,
                x.layout.is_dense_in(&in_order),
            )
        {
            let (x, weights) = (
                self.dense(x, &in_order)?,
                self.packed(&weight.located, Packing::Rows { spare: Planar::SPARE })?,
            );
            return Ok(PlanarConv { planar, activation }.bind(
                x.slice(),
                weights,
                self.epilogue(layer, &order)?.bias.slice(),
            ));
        }
        if let (Target::Host(level), false, None, true) =
            (self.program.target, pooled, weight.format, is_whole)
            && let Some(tiles) =
                conv.winograd(level, batch, matches!(weight.located.home, Home::Data(_)))
        {
            let mut weight = weight;
            if matches!(weight.located.home, Home::Slot(_))
                && !weight.located.layout.is_dense_in(&in_order)
            {
                weight.located = self.copied("pack", &weight.located, &in_order)?;
            }
            let (x, transformed) = (
                self.dense(x, &order)?,
                self.packed(&weight.located, Packing::Winograd { level, tiles })?,
            );
            let plain = self.packed(&weight.located, Packing::Rows { spare: 0 })?;
            let Epilogue { bias, residual, .. } = self.epilogue(layer, &order)?;
            return Ok(WinogradConv { tiles, batch, activation }.bind(
                x.slice(),
                transformed,
                plain,
                bias.slice(),
                residual.aligned(),
            ));
        }
        let (lhs, gemm) = if is_pointwise(&geometry)
            && groups == 1
            && !pooled
            && x.layout.suits_channels_last()
        {
            // The pixels need not follow each other, so a chunk of the channels is read where it lies.
            let (lhs, layout) = self.strided(x, &order)?;
            (lhs, plain_gemm(&layout, &order[..order.len() - 1], 1, columns))
        } else if self.reads_planes(layer, x, &conv) {
            let (padded, [rows, depth]) =
                (self.padded(x, &conv, &in_order)?, patches_of_planes(&geometry, batch, channels));
            (
                self.dense(&padded, &in_order)?,
                Gemm { rows, depth, ..plain_gemm(&x.layout, &[], 1, columns) },
            )
        } else {
            let (padded, (patches, each)) =
                (self.padded(x, &conv, &order)?, conv.patches::<f32>(&[], batch));
            let rows =
                if pooled { rows_for_pool(&geometry, batch, channels) } else { patches.rows };
            let gemm = Gemm {
                rows,
                depth: patches.depth,
                groups,
                group_step: each.step,
                pooled,
                ..plain_gemm(&x.layout, &[], 1, columns)
            };
            (self.dense(&padded, &order)?, gemm)
        };
        let epilogue = self.epilogue(layer, &order)?;
        let call = self.gemm(gemm, lhs, &weight, epilogue)?;
        let is_dense = x.layout.is_dense_in(&order);
        let (Target::Host(_), None, true) = (
            self.program.target,
            weight.format,
            is_pointwise(&geometry) && groups == 1 && !pooled && is_dense,
        ) else {
            return Ok(call);
        };
        let (matrix, Epilogue { bias, residual, .. }) =
            (Slice::new(call.arguments[1].slot, 0), epilogue);
        let band = PointwiseBand { depth: channels, columns, activation }.bind(
            lhs.slice(),
            matrix,
            bias.slice(),
            residual.aligned(),
        );
        Ok(Call { banded: Banded::new(geometry, [channels, columns], band), ..call })
    }

    /// Whether `layer` reads its input's planes where they lie. So few colours are read term by term in either order, which makes a transpose a waste.
    fn reads_planes(&self, layer: &Layer, x: &Located, conv: &Conv) -> bool {
        let (rank, input) = (x.sizes().len(), layer.head(self.graph).inputs[0]);
        matches!(self.program.target, Target::Host(_))
            && (conv.groups == 1
                && layer.pool.is_none()
                && self.analysis.extents.of(input).is_empty())
            && (conv.inputs <= 4 && conv.geometry.windows[2].kernel <= 7)
            && x.layout.is_dense_in(&Axes::in_order(rank))
            && !x.layout.is_dense_in(&Axes::channels_last(rank))
    }

    /// `order` is that of planes, or has the channels last.
    fn padded(&mut self, x: &Located, conv: &Conv, order: &[usize]) -> Result<Located> {
        let geometry = &conv.geometry;
        if geometry.padded() == geometry.input {
            return Ok(*x);
        }
        let frame = geometry.frame(if order.ends_with(&[1]) { conv.inputs } else { 1 });
        let call = Pad { frame }.bind::<f32>(self.dense(x, order)?.slice(), Slice::ABSENT);
        self.compute(
            call,
            about("pad", &[*x]),
            x.ty().with_sizes(image_sizes(x.sizes(), conv.inputs, geometry.padded())),
            order,
        )
    }

    /// Unless it is depthwise, it makes a patch of each pixel and adds those up, in one step or in two.
    pub(super) fn conv_transpose(
        &mut self,
        layer: &Layer,
        x: &Located,
        about: &mut About,
    ) -> Result<Call> {
        let (head, order, activation) =
            (layer.head(self.graph), self.layer_order(layer), layer.activation);
        let conv @ Conv { geometry, inputs: channels, outputs, groups, .. } =
            conv_of(self.graph, head)?;
        let (pixels, weight) = (self.dense(x, &order)?, self.plain(head.inputs[1])?);
        if conv.is_depthwise() {
            let weight = self.packed(&as_rows(&weight), Packing::Rows { spare: 0 })?;
            let Epilogue { bias, residual, .. } = self.epilogue(layer, &order)?;
            return Ok(DepthwiseTransposed { geometry, channels, activation }.bind(
                pixels.slice(),
                weight,
                bias.slice(),
                residual.aligned(),
            ));
        }
        // A row for each input channel of a group, and in it each group's taps and output channels.
        let (k, rank) = (outputs / groups, weight.sizes().len());
        let split = weight
            .layout
            .reshaped(Axes::from_iter([groups, k]).followed_by(&weight.sizes()[1..]))?;
        let layout = split
            .expect("splitting an axis needs no copy")
            .permuted(&[1, 0].into_iter().chain(3..=rank).chain([2]).collect::<Axes>());
        let (rows, columns) = (x.layout.len() / outputs, geometry.taps() * channels);
        let lhs = Layout::row_major(Axes::from_iter([rows, outputs]))?.narrowed(1, 0, k);
        let gemm = Gemm { groups, group_step: k, ..plain_gemm(&lhs, &[0], 1, columns) };
        // Windows that touch and do not overlap only need moving to their places, so the product can finish them.
        let tile = |own: &Span| (own.stride, own.padding, own.dilation) == (own.kernel, [0; 2], 1);
        let are_tiles = groups == 1
            && layer.residual.is_none()
            && geometry.windows.iter().all(tile)
            && geometry.input_pixels() == geometry.output_pixels() * geometry.taps();
        // Threads share the patches of one image, and else whole images.
        if !are_tiles && x.sizes()[0] > 1 {
            let (format, packing) = self.format(usize::MAX, [k, columns], groups);
            let (matrix, Epilogue { bias, residual, .. }) =
                (self.packed(&weight.with_layout(layout), packing)?, self.epilogue(layer, &order)?);
            let rows = if let Target::Host(_) = self.program.target { 96_usize } else { 4 };
            let lines = rows.div_ceil(geometry.output[2]).min(geometry.lines(1));
            let step = TransposedConv {
                geometry,
                inputs: channels,
                outputs,
                groups,
                lines,
                format,
                activation,
            };
            return Ok(step.bind(pixels.slice(), matrix, bias.slice(), residual.aligned()));
        }
        let mut epilogue = Epilogue::NONE;
        if are_tiles {
            let bias = head.inputs.get(2).map(|&bias| self.plain(bias)).transpose()?;
            let each_tap = |own: Located| {
                own.layout
                    .broadcast(Axes::from_iter([geometry.taps(), channels]))
                    .map(|layout| own.with_layout(layout))
            };
            if let Some(bias) = bias.map(each_tap).transpose()? {
                epilogue.bias = Place::of(self.packed(&bias, Packing::Rows { spare: 0 })?);
            }
            epilogue.activation = activation;
        }
        let call = self.gemm(gemm, pixels, &Weight::plain(weight.with_layout(layout)), epilogue)?;
        let first = About {
            multiply_adds: std::mem::take(&mut about.multiply_adds),
            ..super::about("patches", &[*x])
        };
        let patches = self.compute(
            call,
            first,
            x.ty().with_sizes(Axes::from_iter([rows, columns])),
            &[0, 1],
        )?;
        if are_tiles {
            let ([planes, down, across], [z, y, _]) = (geometry.output, geometry.windows);
            let run = columns / z.kernel / y.kernel;
            let sizes =
                Axes::from_iter([x.sizes()[0] * planes, down, across, z.kernel, y.kernel, run]);
            let (tiles, len) = (patches.with_layout(Layout::row_major(sizes)?), rows * columns);
            return self.copy_rows(&tiles, &[0, 3, 1, 4, 2, 5], [0, len, len]);
        }
        let (patches, Epilogue { bias, residual, .. }) =
            (self.dense(&patches, &[0, 1])?, self.epilogue(layer, &order)?);
        Ok(Col2im { geometry, channels, groups, activation }.bind(
            patches.slice(),
            bias.slice(),
            residual.aligned(),
        ))
    }
}
