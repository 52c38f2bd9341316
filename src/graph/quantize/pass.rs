//! Which values are rounded, and how. A layer is int8 if it can be, and another op only if an operand is already.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::params::{
    LARGEST_BIAS, LEAST_SHARE, MOST_TAPS, MOST_TERMS, ONE, covering, multiplier_unit, saturates,
};
use super::tables::{LookupTable, Tables};
use super::weights::{Channels, Int8Weight, channels_first};
use super::{Mode, Precision};
use crate::graph::layers::{Layer, Layers};
use crate::graph::passes::{Rewrite, prune};
use crate::graph::{Graph, Node, NodeId, Op, Source, ValueId};
use crate::kernels::int8::rows::{LONGEST_SOFTMAX, PROBABILITIES};
use crate::runtime::{Binary, QuantParams, Reduction, Unary};
use crate::tensor::Layout;
use crate::{DType, Result};

/// How a graph's nodes group into the steps that quantization treats as wholes.
struct Structure {
    layers: Layers,
    /// For each sum that only a `relu` or a `relu6` reads, that reader's output. The sum takes its range, and so
    /// clips by saturating.
    clipped: HashMap<ValueId, ValueId>,
}

impl Structure {
    fn of(graph: &Graph) -> Self {
        let uses = graph.uses();
        let (layers, mut clipped) = (Layers::find(graph, &uses, &|_| true), HashMap::new());
        for (id, node) in graph.nodes.iter().enumerate() {
            if let (Op::Binary { function: Binary::Add | Binary::Sub }, None) =
                (&node.op, layers.of(id))
                && let Some(reader) =
                    uses[node.outputs[0]].only_reader().map(|reader| &graph.nodes[reader])
                && let Op::Unary { function: Unary::Relu | Unary::Relu6 } = reader.op
            {
                clipped.insert(node.outputs[0], reader.outputs[0]);
            }
        }
        Self { layers, clipped }
    }

    /// Whether the node `id` is the last of its layer, or in none.
    fn is_last(&self, id: NodeId) -> bool {
        self.layers.of(id).is_none_or(|layer| layer.nodes.last() == Some(&id))
    }

    /// The name of the step that the node `id` ends, if users see one there.
    fn step_name(&self, graph: &Graph, id: NodeId) -> Option<String> {
        let (node, output) = (&graph.nodes[id], graph.nodes[id].outputs[0]);
        if !self.is_last(id)
            || graph.ty(output).dtype != DType::F32
            || self.clipped.contains_key(&output)
        {
            return None;
        }
        match (self.layers.of(id), graph.producer(node.inputs[0])) {
            (Some(layer), _) => Some(layer.name(graph)),
            _ if node.op.as_view().is_some() => None,
            (_, Some(sum)) if self.clipped.contains_key(&node.inputs[0]) => {
                Some(format!("{} + {}", sum.name(), node.name()))
            }
            _ => Some(node.name()),
        }
    }
}

/// The name and the output of each step in `f32`, apart from those that only rearrange. Users count them in this order.
pub fn steps(graph: &Graph) -> Vec<(String, ValueId)> {
    let structure = Structure::of(graph);
    let step = |id: NodeId| Some((structure.step_name(graph, id)?, graph.nodes[id].outputs[0]));
    (0..graph.nodes.len()).filter_map(step).collect()
}

/// The values that may be rounded, and so need a range.
pub fn rounding_points(graph: &Graph) -> Vec<ValueId> {
    let structure = Structure::of(graph);
    let needs_range = |&value: &ValueId| match graph.values[value].source {
        _ if graph.ty(value).dtype != DType::F32 || structure.clipped.contains_key(&value) => false,
        Source::Input(_) | Source::State(_) => true,
        Source::Constant { .. } => false,
        Source::Node(id) => structure.is_last(id),
    };
    (0..graph.values.len()).filter(needs_range).collect()
}

/// What the outputs of a quantized graph are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// The model's.
    None,
    /// The output of each of its [`steps`].
    Total,
    /// The same, with each step on the inputs that it has in the `f32` model.
    Own,
}

pub struct Quantized {
    pub graph: Graph,
    /// For each of the [`steps`], whether it computes in int8, and whether it has int8 weights.
    pub steps: Vec<(bool, bool)>,
}

pub fn quantize(graph: &Graph, precision: &Precision, probe: Probe) -> Result<Quantized> {
    let structure = Structure::of(graph);
    let mut pass = Pass {
        rewrite: Rewrite::new(graph)?,
        structure: &structure,
        precision,
        tables: Tables::default(),
        tied: HashSet::new(),
        weights: HashMap::new(),
    };
    for layer in structure.layers.iter().filter(|layer| !precision.kept.contains(&layer.output)) {
        if let Node { op: Op::MatMul {}, inputs, .. } = layer.head(graph) {
            pass.tied.extend(weight_key(graph, inputs[1], 1));
        }
    }
    let (mut steps, mut probes, mut exact) = (Vec::new(), Vec::new(), HashMap::new());
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| structure.is_last(id)) {
        let (layer, output, alone) = (structure.layers.of(id), node.outputs[0], [id]);
        let nodes = layer.map_or(&alone[..], |layer| &layer.nodes);
        let is_kept = precision.kept.contains(structure.clipped.get(&output).unwrap_or(&output));
        let has_int8_weights = match (&precision.mode, layer) {
            (Mode::WeightOnly, _) if !is_kept => pass.weight_only(nodes)?,
            (Mode::Int8(_), Some(layer)) if !is_kept => {
                pass.int8_layer(layer)? || pass.copy(nodes)?
            }
            (Mode::Int8(_), None) if !is_kept => pass.int8_op(node).map(|()| false)?,
            _ => pass.copy(nodes)?,
        };
        let (mut value, is_step) =
            (pass.rewrite.get(output)?, structure.step_name(graph, id).is_some());
        let is_int8 = !is_kept && pass.table(output)?.is_some();
        if probe == Probe::Own {
            let (params, exact) = (pass.params(output)?, pass.exact(nodes, &mut exact)?);
            if !is_int8 && !has_int8_weights {
                value = exact;
            }
            if is_step || !is_int8 {
                // Its readers must find bytes where they do in the plan, or they would stay in `f32`.
                let read = params
                    .filter(|_| is_int8)
                    .map_or(Ok(exact), |params| pass.round(exact, params))?;
                pass.rewrite.set(output, read);
            }
        }
        if is_step {
            steps.push((is_int8, has_int8_weights));
            probes.push((probes.len().to_string(), value));
        }
    }
    let graph =
        if probe == Probe::None { pass.rewrite.finish() } else { pass.rewrite.finish_with(probes) };
    Ok(Quantized { graph: prune(graph?)?, steps })
}

/// What tells the constant `weight`, whose channels are on `axis`, from others. A tied one has the same.
fn weight_key(graph: &Graph, weight: ValueId, axis: usize) -> Option<(usize, Layout)> {
    let Source::Constant { data, layout } = graph.values[weight].source else { return None };
    (graph.ty(weight).dtype == DType::F32)
        .then(|| (data, layout.permuted(&channels_first(layout.sizes.len(), axis))))
}

/// Its methods take values of the old graph, unless they say otherwise.
struct Pass<'a> {
    rewrite: Rewrite<'a>,
    structure: &'a Structure,
    precision: &'a Precision,
    /// Those of the new graph.
    tables: Tables,
    /// The weights of the linear layers, for embeddings to share.
    tied: HashSet<(usize, Layout)>,
    weights: HashMap<(usize, Layout), Option<Int8Weight>>,
}

impl Pass<'_> {
    /// Copies `nodes` as they are. It returns false, as they then have no int8 weights.
    fn copy(&mut self, nodes: &[NodeId]) -> Result<bool> {
        let graph = self.rewrite.old;
        nodes
            .iter()
            .try_for_each(|&id| self.rewrite.copy(&graph.nodes[id]).map(drop))
            .map(|()| false)
    }

    /// Computes `nodes` as the `f32` model does, and returns the new value of the last.
    fn exact(
        &mut self,
        nodes: &[NodeId],
        exact: &mut HashMap<ValueId, ValueId>,
    ) -> Result<ValueId> {
        let graph = self.rewrite.old;
        for node in nodes.iter().map(|&id| &graph.nodes[id]) {
            let input = |input: &ValueId| {
                exact.get(input).map_or_else(|| self.rewrite.get(*input), |&own| Ok(own))
            };
            let inputs = node.inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
            let outputs = self.rewrite.builder.node(node.op.clone(), &inputs, &node.origin)?;
            exact.extend(node.outputs.iter().copied().zip(outputs));
        }
        Ok(exact[&graph.nodes[nodes[nodes.len() - 1]].outputs[0]])
    }

    fn range(&self, value: ValueId) -> Option<[f32; 2]> {
        let Mode::Int8(ranges) = &self.precision.mode else { return None };
        ranges[*self.structure.clipped.get(&value).unwrap_or(&value)]
    }

    fn table(&mut self, value: ValueId) -> Result<Option<&LookupTable>> {
        let new = self.rewrite.get(value)?;
        if matches!(self.precision.mode, Mode::Int8(_)) {
            self.tables.update(&self.rewrite.builder.graph)?;
        }
        Ok(self.tables.get(new))
    }

    /// The parameters with which an int8 step should read `value`, if it can.
    fn params(&mut self, value: ValueId) -> Result<Option<QuantParams>> {
        Ok(self
            .table(value)?
            .and_then(LookupTable::params)
            .or_else(|| covering(self.range(value)?, 0.0)))
    }

    /// The new value `x`, quantized and dequantized again.
    fn round(
        &mut self,
        x: ValueId,
        QuantParams { scale, zero_point }: QuantParams,
    ) -> Result<ValueId> {
        let bytes = self.rewrite.builder.apply(Op::Quantize { scale, zero_point }, &[x])?;
        self.rewrite.builder.apply(Op::Dequantize {}, &[bytes])
    }

    /// The new value that is `value` in steps of `params`.
    fn rounded(&mut self, value: ValueId, params: QuantParams) -> Result<ValueId> {
        let (new, own) =
            (self.rewrite.get(value)?, self.table(value)?.and_then(LookupTable::params));
        if own == Some(params) { Ok(new) } else { self.round(new, params) }
    }

    /// Copies `nodes`, with int8 weights for the first if it can have them.
    fn weight_only(&mut self, nodes: &[NodeId]) -> Result<bool> {
        let (graph, is_layer) = (self.rewrite.old, self.structure.layers.of(nodes[0]).is_some());
        let node = &graph.nodes[nodes[0]];
        let (operand, axis) = match node.op {
            Op::MatMul {} if is_layer => (1, 1),
            Op::Conv { .. }
                if is_layer && !node.op.conv(&graph.types(&node.inputs))?.is_depthwise() =>
            {
                (1, 0)
            }
            Op::Rnn { .. } => (1, 0),
            Op::IndexSelect { axis: 0 }
                if weight_key(graph, node.inputs[0], 0)
                    .is_some_and(|key| self.tied.contains(&key)) =>
            {
                (0, 0)
            }
            _ => return self.copy(nodes),
        };
        let (Some(key), Some(weight)) =
            (weight_key(graph, node.inputs[operand], axis), graph.constant(node.inputs[operand]))
        else {
            return self.copy(nodes);
        };
        if let Entry::Vacant(entry) = self.weights.entry(key) {
            let quantized = |own: Channels| {
                own.quantize(own.largest.iter().map(|largest| largest / 127.0).collect())
            };
            entry.insert(Channels::of(&weight, axis)?.map(quantized).transpose()?);
        }
        let Some(weight) = &self.weights[&key] else { return self.copy(nodes) };
        let mut inputs = self.rewrite.inputs(node)?;
        inputs[operand] = weight.add(&mut self.rewrite.builder, axis)?;
        self.rewrite.copy_with(node, &inputs)?;
        self.copy(&nodes[1..]).map(|_| true)
    }

    /// Adds `layer` in int8, if it can be.
    fn int8_layer(&mut self, layer: &Layer) -> Result<bool> {
        let (graph, head) = (self.rewrite.old, layer.head(self.rewrite.old));
        let axis = usize::from(matches!(head.op, Op::MatMul {}));
        let residual = layer.residual.map(|residual| self.params(residual)).transpose()?;
        let (
            Op::MatMul {} | Op::Conv { .. },
            Some(input),
            None | Some(Some(_)),
            Some(range),
            Some(weight),
        ) = (
            &head.op,
            self.params(head.inputs[0])?,
            residual,
            self.range(layer.output),
            graph.constant(head.inputs[1]),
        )
        else {
            return Ok(false);
        };
        let Some(channels) = Channels::of(&weight, axis)?.filter(|own| own.terms() <= MOST_TERMS)
        else {
            return Ok(false);
        };
        let bias = head
            .inputs
            .get(2)
            .and_then(|&bias| graph.constant(bias))
            .map(|bias| bias.to_vec())
            .transpose()?;
        let residual = residual.flatten();
        let Some((output, scales)) =
            layer_scales(&channels.largest, &bias.unwrap_or_default(), input, residual, range)
                .filter(|&(output, _)| {
                    saturates(output, layer.activation) && graph.ty(layer.output).len() > 0
                })
        else {
            return Ok(false);
        };

        let mut inputs = self.rewrite.inputs(head)?;
        inputs[0] = self.rounded(head.inputs[0], input)?;
        inputs[1] = channels.quantize(scales)?.add(&mut self.rewrite.builder, axis)?;
        let residual = layer
            .residual
            .zip(residual)
            .map(|(value, params)| self.rounded(value, params))
            .transpose()?;
        let mut value = self.rewrite.copy_with(head, &inputs)?;
        // The pool comes last, where it works on bytes.
        for node in layer.nodes[1..]
            .iter()
            .filter(|&&id| Some(id) != layer.pool)
            .map(|&id| &graph.nodes[id])
        {
            let inputs: Vec<_> =
                [value].into_iter().chain(residual).take(node.inputs.len()).collect();
            value = self.rewrite.builder.node(node.op.clone(), &inputs, &node.origin)?[0];
        }
        value = self.round(value, output)?;
        if let Some(pool) = layer.pool.map(|id| &graph.nodes[id]) {
            let pooled = self.rewrite.builder.node(pool.op.clone(), &[value], &pool.origin)?[0];
            value = self.round(pooled, output)?;
        }
        self.rewrite.set(layer.output, value);
        Ok(true)
    }

    /// Adds `node`, and rounds its result if it has an int8 form and reads bytes.
    fn int8_op(&mut self, node: &Node) -> Result<()> {
        let output = node.outputs[0];
        self.rewrite.copy(node)?;
        let mut reads_bytes = false;
        let mut inputs = Vec::new();
        for &input in &node.inputs {
            reads_bytes |= self.table(input)?.is_some();
            inputs.push(self.params(input)?);
        }
        let inputs: Option<Vec<_>> = inputs.into_iter().collect();
        let (Some(inputs), Some(range), true) =
            (inputs, self.range(output), reads_bytes && self.table(output)?.is_none())
        else {
            return Ok(());
        };
        let (x, ty) = (f64::from(inputs[0].scale), self.rewrite.old.ty(output));
        let params = match node.op {
            _ if ty.len() == 0 => None,
            Op::Binary { function: Binary::Add | Binary::Sub } => {
                covering(range, LEAST_SHARE * x.max(inputs[1].scale.into()))
            }
            Op::Concat { .. } => covering(range, 0.0),
            Op::Pad { fill: 0.0, .. }
            | Op::MaxPool { .. }
            | Op::Reduce { reduction: Reduction::Max, .. } => Some(inputs[0]),
            // A mean is a sum and then a division, which only changes the scale.
            Op::AvgPool { .. } | Op::Reduce { reduction: Reduction::Sum, .. } => {
                covering(range, x / MOST_TAPS as f64)
            }
            Op::Softmax { log: false, axis } if ty.sizes[axis] <= LONGEST_SOFTMAX => {
                Some(PROBABILITIES)
            }
            _ => None,
        };
        let Some(params) = params else { return Ok(()) };
        let joined = match node.op {
            // Its parts are rounded once, as a whole.
            Op::Concat { .. } => self.rewrite.get(output)?,
            _ => {
                let rounded = node
                    .inputs
                    .iter()
                    .zip(inputs)
                    .map(|(&input, params)| self.rounded(input, params));
                let rounded = rounded.collect::<Result<Vec<_>>>()?;
                self.rewrite.copy_with(node, &rounded)?
            }
        };
        let rounded = self.round(joined, params)?;
        self.rewrite.set(output, rounded);
        Ok(())
    }
}

/// The parameters of a layer's output, and the scales of its weights, whose channels have these `largest` magnitudes.
fn layer_scales(
    largest: &[f32],
    bias: &[f32],
    input: QuantParams,
    residual: Option<QuantParams>,
    range: [f32; 2],
) -> Option<(QuantParams, Vec<f32>)> {
    // What 1 in each channel's accumulator must stand for at the least.
    let least: Vec<f64> = (0..largest.len())
        .map(|channel| {
            let bias = f64::from(bias.get(channel).copied().unwrap_or(0.0));
            (f64::from(largest[channel]) / 127.0 * f64::from(input.scale))
                .max(bias.abs() / LARGEST_BIAS)
        })
        .collect();
    let coarsest = least.iter().copied().fold(0.0, f64::max);
    // A multiplier is under a half. An output could not show finer steps than the accumulators have anyway.
    let share = residual.map_or(0.0, |residual| LEAST_SHARE * f64::from(residual.scale));
    let output = covering(range, (2.01 * coarsest).max(share))?;
    // The multipliers are rounded first, and the weights then scaled to suit them, so that 15 bits lose nothing.
    let one = f64::from(output.scale) / ONE;
    let unit = multiplier_unit(coarsest / one + 1.0) * one;
    let scale = |least: &f64| {
        ((least / unit).ceil().clamp(1.0, 32_768.0) * unit / f64::from(input.scale)) as f32
    };
    let scales: Vec<f32> = least.iter().map(scale).collect();
    scales.iter().all(|scale| scale.is_normal()).then_some((output, scales))
}
