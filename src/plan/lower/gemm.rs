//! The steps of layers in `f32`, and of matrix products.

use std::collections::HashMap;
use std::rc::Rc;

use super::layout::{Home, Located, Place};
use super::weights::{Weight, with_format};
use super::{Lowering, about};
use crate::Result;
use crate::graph::ir::Uses;
use crate::graph::layers::{Layer, Layers};
use crate::graph::{Graph, NodeId, Op, Quantization, Source, TensorType};
use crate::kernels::gemm::chain::Link;
use crate::ops::sequence::attention::stack;
use crate::plan::program::{About, Role, Target};
use crate::plan::weights::Packing;
use crate::runtime::call::{Call, Slice, Slot};
use crate::runtime::host::GemvChain;
use crate::runtime::{Activation, BatchedGemm, Format, Gemm, Gemv, WeightOnlyGemm, WeightOnlyGemv};
use crate::simd::MAX_LANES;
use crate::tensor::{Array, Axes, Layout};

/// A larger layer on one sample takes so long that its call does not count, and threads may share it.
const SMALL: usize = 1 << 14;
/// Chains are stored whole. Short ones repeat where a layer does, and so are stored once.
const MOST_LINKS: usize = 16;

/// What follows a layer's accumulators.
#[derive(Clone, Copy)]
pub struct Epilogue {
    pub bias: Place,
    pub residual: Place,
    pub activation: Activation,
}

impl Epilogue {
    pub const NONE: Self =
        Self { bias: Place::ABSENT, residual: Place::ABSENT, activation: Activation::None };
}

/// See [`Analysis::flattened`](super::Analysis::flattened).
pub fn flattened(graph: &Graph, uses: &[Uses], layers: &Layers) -> HashMap<NodeId, NodeId> {
    let reshape_before = |layer: &Layer| {
        let (Op::MatMul {}, mut x) = (&layer.head(graph).op, layer.head(graph).inputs[0]) else {
            return None;
        };
        // Its rows cannot be reordered without their groups.
        if let Some(Quantization::Grouped { .. }) =
            graph.values[graph.weight(layer.head(graph).inputs[1])?].quant
        {
            return None;
        }
        loop {
            let (Source::Node(id), 1) = (graph.values[x].source, uses[x].count) else {
                return None;
            };
            x = graph.nodes[id].inputs[0];
            match graph.nodes[id].op {
                Op::Quantize { .. } | Op::Dequantize {} => {}
                Op::Reshape { .. } => return Some((id, layer.nodes[0])),
                _ => return None,
            }
        }
    };
    layers.iter().filter_map(reshape_before).collect()
}

/// See [`Analysis::tied`](super::Analysis::tied).
pub fn tied(graph: &Graph, layers: &Layers) -> HashMap<(usize, Layout), usize> {
    let table = |layer: &Layer| {
        let head = layer.head(graph);
        let (Op::MatMul {}, Source::Constant { data, layout }) =
            (&head.op, graph.values[graph.weight(head.inputs[1])?].source)
        else {
            return None;
        };
        Some(((data, layout.permuted(&[1, 0])), graph.ty(head.inputs[0]).sizes[0]))
    };
    layers.iter().filter_map(table).collect()
}

impl Lowering<'_> {
    /// Images in NHWC order as rows, with no copy, if only a linear layer reads them. Its weight then takes that order.
    pub(super) fn flatten(
        &mut self,
        id: NodeId,
        x: &Located,
        rows: TensorType,
    ) -> Result<Option<Located>> {
        let (Some(&product), sizes) = (self.analysis.flattened.get(&id), x.sizes()) else {
            return Ok(None);
        };
        let suits = sizes.len() > 2
            && sizes[0] == rows.sizes[0]
            && matches!(x.home, Home::Slot(_))
            && x.layout.is_dense_in(&Axes::channels_last(sizes.len()))
            && !x.layout.is_dense_in(&Axes::in_order(sizes.len()));
        if !suits {
            return Ok(None);
        }
        self.nhwc_rows.insert(product, sizes[1]);
        Ok(Some(
            x.with_layout(Layout { offset: x.layout.offset, ..Layout::row_major(rows.sizes)? }),
        ))
    }

    /// The weight of the linear `layer`, with its rows in the order of its input's columns.
    pub(super) fn linear_weight(&mut self, layer: &Layer) -> Result<Weight> {
        let mut weight = self.weight(layer.head(self.graph).inputs[1], 1)?;
        if let (Some(&channels), &[k, columns]) =
            (self.nhwc_rows.get(&layer.nodes[0]), &*weight.located.sizes())
        {
            let split = weight.located.layout.reshaped(Axes::from_iter([
                channels,
                k / channels,
                columns,
            ]))?;
            weight.located.layout =
                split.expect("splitting an axis needs no copy").permuted(&[1, 0, 2]);
        }
        Ok(weight)
    }

    /// How a matrix of `k × columns` in `f32` is stored for a product with so many `rows`.
    pub(super) fn format(
        &self,
        rows: usize,
        [k, columns]: [usize; 2],
        groups: usize,
    ) -> (Format, Packing) {
        match self.program.target {
            Target::Host(level) => (Format::Panels, Packing::Panels { level, columns, groups }),
            // A large matrix is then read from one end to the other.
            Target::Portable(_) if rows == 1 && k * columns > SMALL => {
                (Format::Bands(64), Packing::Bands { columns, width: 64, padded: false })
            }
            Target::Portable(_) => {
                (Format::Rows, Packing::Rows { spare: if rows == 1 { 0 } else { MAX_LANES } })
            }
        }
    }

    /// The step of `gemm`, whose format is chosen here.
    pub(super) fn gemm(
        &mut self,
        gemm: Gemm,
        x: Place,
        weight: &Weight,
        epilogue: Epilogue,
    ) -> Result<Call> {
        let (
            Gemm { rows, depth, columns, groups, group_step, pooled, .. },
            Epilogue { bias, residual, activation },
        ) = (gemm, epilogue);
        if let Some(format) = weight.format {
            let step = WeightOnlyGemm {
                rows,
                depth,
                columns,
                group: weight.group(depth.len()),
                groups,
                group_step,
                pooled,
                activation,
            };
            return Ok(with_format!(format, |W| {
                let (data, scales) = self.bands::<W>(weight, columns)?;
                step.bind(x.slice(), data, scales, bias.slice(), residual.aligned())
            }));
        }
        let (format, packing) = self.format(usize::MAX, [depth.len(), columns], groups);
        let matrix = self.packed(&weight.located, packing)?;
        Ok(Gemm { format, activation, ..gemm }.bind(
            x.slice(),
            matrix,
            bias.slice(),
            residual.aligned(),
        ))
    }

    /// The bias and the residual of `layer`, whose output is dense in `order`.
    pub(super) fn epilogue(&mut self, layer: &Layer, order: &[usize]) -> Result<Epilogue> {
        let head = layer.head(self.graph);
        let bias = head.inputs.get(2).map(|&bias| self.plain(bias)).transpose()?;
        let residual =
            match (layer.residual.map(|residual| self.plain(residual)).transpose()?, &head.op) {
                (Some(residual), Op::Conv { .. } | Op::ConvTranspose { .. }) => {
                    self.dense(&residual, order)?
                }
                (residual, _) => self.optional(residual.as_ref())?,
            };
        Ok(Epilogue { bias: self.optional(bias.as_ref())?, residual, activation: layer.activation })
    }

    /// What the summary says of `layer`.
    pub(super) fn about_layer(&self, layer: &Layer) -> About {
        let (graph, head) = (self.graph, layer.head(self.graph));
        let [x, weight, out] =
            [head.inputs[0], head.inputs[1], head.outputs[0]].map(|own| graph.ty(own));
        let (pixels, sums) = (
            x.len() / x.sizes[1].max(1),
            if layer.pool.is_some() { 4 * graph.ty(layer.output).len() } else { out.len() },
        );
        About {
            name: layer.name(graph),
            inputs: [x.sizes]
                .into_iter()
                .chain(layer.residual.map(|own| graph.ty(own).sizes))
                .collect(),
            multiply_adds: weight.len().saturating_mul(if let Op::ConvTranspose { .. } = head.op {
                pixels
            } else {
                sums / out.sizes[1].max(1)
            }),
            weights: None,
            role: Role::Layer,
        }
    }

    /// The order in which the output of `layer` is dense.
    pub(super) fn layer_order(&self, layer: &Layer) -> Axes {
        let rank = self.graph.ty(layer.output).sizes.len();
        if let Op::MatMul {} = layer.head(self.graph).op {
            Axes::in_order(rank)
        } else {
            Axes::channels_last(rank)
        }
    }

    pub(super) fn layer(&mut self, layer: &Layer) -> Result<()> {
        let (head, ty, order) =
            (layer.head(self.graph), self.graph.ty(layer.output), self.layer_order(layer));
        let mut about = self.about_layer(layer);
        let out = if ty.len() == 0 {
            self.allocate(ty, &order)?
        } else if self.link(layer).is_some() {
            return self.chain(layer);
        } else {
            let x = self.plain(head.inputs[0])?;
            let call = match head.op {
                Op::MatMul {} => self.linear(layer, &x, &mut about)?,
                Op::Conv { .. } => self.conv(layer, &x, &mut about)?,
                _ => self.conv_transpose(layer, &x, &mut about)?,
            };
            self.compute(call, about, ty, &order)?
        };
        self.plain[layer.output] = Some(out);
        Ok(())
    }

    fn linear(&mut self, layer: &Layer, x: &Located, about: &mut About) -> Result<Call> {
        let (weight, columns) =
            (self.linear_weight(layer)?, self.graph.ty(layer.head(self.graph).outputs[0]).sizes[1]);
        about.weights = weight.format;
        let epilogue @ Epilogue { bias, residual, activation } = self.epilogue(layer, &[])?;
        if let Home::Slot(_) = weight.located.home {
            return self.product([x, &weight.located], epilogue);
        }
        let [1, depth] = *x.sizes() else {
            let (x, layout) = self.strided(x, &[0, 1])?;
            return self.gemm(plain_gemm(&layout, &[0], 1, columns), x, &weight, epilogue);
        };
        let x = self.dense(x, &[0, 1])?.slice();
        if let Some(format) = weight.format {
            let step = WeightOnlyGemv { depth, columns, group: weight.group(depth), activation };
            return Ok(with_format!(format, |W| {
                let (data, scales) = self.bands::<W>(&weight, columns)?;
                step.bind(x, data, scales, bias.slice(), residual.aligned())
            }));
        }
        let (format, packing) = self.format(1, [depth, columns], 1);
        let matrix = self.packed(&weight.located, packing)?;
        Ok(Gemv { depth, columns, format, activation }.bind(
            x,
            matrix,
            bias.slice(),
            residual.aligned(),
        ))
    }

    /// `layer` as a link of a chain, if it is a small linear layer on one sample, on a host.
    fn link(&self, layer: &Layer) -> Option<Link> {
        let (graph, head) = (self.graph, layer.head(self.graph));
        let (Op::MatMul {}, Target::Host(_), None) =
            (&head.op, self.program.target, layer.residual)
        else {
            return None;
        };
        let (&[1, depth], columns) =
            (&*graph.ty(head.inputs[0]).sizes, graph.ty(head.outputs[0]).sizes[1])
        else {
            return None;
        };
        (head.inputs[1..].iter().all(|&own| graph.is_constant(own))
            && columns > 0
            && depth.max(1).saturating_mul(columns) <= SMALL)
            .then_some(Link { depth, columns, activation: layer.activation })
    }

    /// One step for `first` and the links that follow it.
    fn chain(&mut self, first: &Layer) -> Result<()> {
        let (analysis, graph) = (Rc::clone(&self.analysis), self.graph);
        let next = |layer: &&Layer| {
            let reader = analysis.uses[layer.output].only_reader()?;
            analysis
                .layers
                .of(reader)
                .filter(|next| next.nodes[0] == reader && self.link(next).is_some())
        };
        let layers: Vec<_> = std::iter::successors(Some(first), next).take(MOST_LINKS).collect();
        let (links, mut parts) =
            (layers.iter().filter_map(|layer| self.link(layer)).collect::<Vec<_>>(), Vec::new());
        let x = self.plain(first.head(graph).inputs[0])?;
        for (layer, link) in layers.iter().zip(&links) {
            let bias = match layer.head(graph).inputs.get(2) {
                Some(&bias) => self.plain(bias)?,
                None => self.constant(&Array::from_vec(vec![0.0_f32; link.columns]))?,
            };
            let packing =
                Packing::Bands { columns: link.columns, width: link.width(), padded: true };
            parts.extend([bias.part(packing), self.linear_weight(layer)?.located.part(packing)]);
        }
        let abouts: Vec<_> = layers.iter().map(|layer| self.about_layer(layer)).collect();
        let about = About {
            name: abouts.iter().map(|own| own.name.as_str()).collect::<Vec<_>>().join(" + "),
            multiply_adds: abouts.iter().map(|own| own.multiply_adds).sum(),
            ..abouts[0].clone()
        };
        let weights = Slice::new(Slot::Constant(self.store.store(&parts)?), 0);
        let (call, last) = (
            GemvChain { links }.bind(self.dense(&x, &[0, 1])?.slice(), weights),
            layers[layers.len() - 1],
        );
        let out = self.compute(call, about, graph.ty(last.output), &self.layer_order(last))?;
        // Nothing else reads the links' outputs, so this only marks them as done.
        layers.iter().for_each(|layer| self.plain[layer.output] = Some(out));
        Ok(())
    }

    /// The step of a product whose rhs is not one constant matrix.
    pub(super) fn product(
        &mut self,
        [lhs, rhs]: [&Located; 2],
        epilogue: Epilogue,
    ) -> Result<Call> {
        let (order, Epilogue { bias, residual, activation }) =
            (Axes::in_order(lhs.sizes().len()), epilogue);
        let ((lhs, layout), (rhs, other)) =
            (self.strided(lhs, &order)?, self.strided(rhs, &order)?);
        let (batch, matrix) = order.split_at(order.len() - 2);
        let [starts, rows, depth] =
            [batch, &matrix[..1], &matrix[1..]].map(|axes| layout.strided_index(axes));
        let step = BatchedGemm { starts, rows, depth, rhs: stack(&other), activation };
        Ok(step.bind(lhs.slice(), rhs.slice(), bias.slice(), residual.aligned()))
    }

    pub(super) fn matmul(&mut self, operands: &[Located], ty: TensorType) -> Result<Located> {
        let (bias, rank) = (self.optional(operands.get(2))?, ty.sizes.len());
        let call =
            self.product([&operands[0], &operands[1]], Epilogue { bias, ..Epilogue::NONE })?;
        let multiply_adds = ty.len().saturating_mul(operands[0].sizes()[rank - 1]);
        let about = About { multiply_adds, role: Role::Layer, ..about("matmul", operands) };
        self.compute(call, about, ty, &Axes::in_order(rank))
    }
}

/// A GEMM of one group, whose lhs has its rows on the axes `rows` of `layout` and K on the axis `k`.
pub fn plain_gemm(layout: &Layout, rows: &[usize], k: usize, columns: usize) -> Gemm {
    let (rows, depth) = (layout.strided_index(rows), layout.strided_index(&[k]));
    Gemm {
        rows,
        depth,
        columns,
        groups: 1,
        group_step: 0,
        format: Format::Rows,
        pooled: false,
        activation: Activation::None,
    }
}
