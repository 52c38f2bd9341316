//! Quantizes the steps that have weights: convolutions, linear and recurrent layers, and embeddings.

use std::collections::hash_map::Entry;

use super::domain::shifted;
use super::formats::{StoredWeight, WeightFormat};
use super::params::{
    LARGEST_BIAS, LEAST_SHARE, MOST_TERMS, MOST_WIDE_TERMS, ONE, QuantType, multiplier_unit,
    saturates,
};
use super::pass::Pass;
use super::ranges::union;
use super::simulate::Kind;
use super::weights::{Channels, channels_first};
use super::{Mode, Width};
use crate::graph::layers::Layer;
use crate::graph::{Graph, Node, NodeId, Op, Source, ValueId};
use crate::kernels::fixed_point::layer::MOST_TAPS;
use crate::runtime::Activation;
use crate::tensor::{Array, Layout};
use crate::{DType, Result};

/// What tells the constant `weight`, whose channels are on `axis`, from others. A tied one has the same.
pub fn weight_key(graph: &Graph, weight: ValueId, axis: usize) -> Option<(usize, Layout)> {
    let Source::Constant { data, layout } = graph.values[weight].source else { return None };
    (graph.ty(weight).dtype == DType::F32)
        .then(|| (data, layout.permuted(&channels_first(layout.sizes.len(), axis))))
}

/// The types of a layer's tensors. Its input and its output are stored less their offsets.
struct Types {
    input: (QuantType, f32),
    residual: Option<QuantType>,
    output: (QuantType, f32),
    /// Those of its weights.
    scales: Vec<f32>,
    /// What an output saturates beyond, whatever the input.
    bias_limits: Vec<[f64; 2]>,
}

impl Pass<'_> {
    /// The operands of `head`, with that of this number in that `format` if it can be.
    fn with_weight_in(
        &mut self,
        format: WeightFormat,
        head: &Node,
        output: ValueId,
        operand: usize,
        axis: usize,
    ) -> Result<Option<Vec<ValueId>>> {
        let graph = self.rewrite.old;
        let (Some(key), Some(weight)) =
            (weight_key(graph, head.inputs[operand], axis), graph.constant(head.inputs[operand]))
        else {
            return Ok(None);
        };
        if let Entry::Vacant(entry) = self.weights.entry((key, format)) {
            entry.insert(
                Channels::of(&weight, axis)?
                    .map(|own| own.stored_as(format))
                    .transpose()?
                    .flatten(),
            );
        }
        let Some(weight) = self.weights[&(key, format)].clone() else { return Ok(None) };
        let mut inputs = self.rewrite.inputs(head)?.to_vec();
        inputs[operand] = weight.add(&mut self.rewrite.builder, axis)?;
        self.record_weights(head, output, Kind::Weights { weight, operand, axis, bias: None });
        Ok(Some(inputs))
    }

    /// Copies `nodes`, with narrower weights for the first if it can have them.
    pub(super) fn weight_only(&mut self, nodes: &[NodeId]) -> Result<bool> {
        let (graph, is_layer) = (self.rewrite.old, self.structure.layers.of(nodes[0]).is_some());
        let (head, output) =
            (&graph.nodes[nodes[0]], graph.nodes[nodes[nodes.len() - 1]].outputs[0]);
        let format =
            if let Mode::WeightOnly(own) = self.precision.mode { own } else { WeightFormat::Int8 };
        let ungrouped =
            if let WeightFormat::Int4 { .. } = format { WeightFormat::Int8 } else { format };
        // In integers, a table that no layer shares would lose precision and save no time.
        let is_narrowed = |table| {
            let is_half = matches!(format, WeightFormat::F16 | WeightFormat::BF16);
            graph.ty(table).sizes.len() == 2
                && weight_key(graph, table, 0)
                    .is_some_and(|key| is_half || self.tied.contains(&key))
        };
        let (format, operand, axis) = match head.op {
            Op::MatMul {} if is_layer => (format, 1, 1),
            Op::Conv { .. }
                if is_layer && !head.op.conv(&graph.types(&head.inputs))?.is_depthwise() =>
            {
                (ungrouped, 1, 0)
            }
            Op::Rnn { .. } => (ungrouped, 1, 0),
            Op::IndexSelect { axis: 0 } if is_narrowed(head.inputs[0]) => (format, 0, 0),
            _ => return self.copy(nodes),
        };
        let Some(inputs) = self.with_weight_in(format, head, output, operand, axis)? else {
            return self.copy(nodes);
        };
        self.rewrite.copy_with(head, &inputs)?;
        self.copy(&nodes[1..]).map(|_| true)
    }

    /// Adds the recurrent layer `node` in integers, if it can be. It starts from states of the type that it writes.
    pub(super) fn integer_rnn(&mut self, node: &Node) -> Result<bool> {
        let (&[sums, _, bias, start], output) = (&*node.inputs, node.outputs[0]) else {
            return Ok(false);
        };
        let width = self.common_width(&[sums, start], Some(output))?.max(Width::Int16);
        let ranges = self.range(output, width)?.zip(self.range(start, width)?);
        let states = ranges.and_then(|(own, start)| {
            QuantType::covering(union(union(own, start), [-1.0, 1.0]), width, 0.0)
        });
        let (Some(input), Some(states), true) =
            (self.operand_type(sums, width)?, states, self.rewrite.old.is_constant(bias))
        else {
            return Ok(false);
        };
        let Some(mut inputs) = self.with_weight_in(WeightFormat::Int8, node, output, 1, 0)? else {
            return Ok(false);
        };
        (inputs[0], inputs[3]) = (self.rounded(sums, input)?, self.rounded(start, states)?);
        self.rewrite.copy_with(node, &inputs)?;
        self.round_output(output, states).map(|()| true)
    }

    /// What the output of `layer` must span. If it is only concatenated, it is written as the whole needs it.
    fn output_range(&self, layer: &Layer, width: Width) -> Result<Option<[f32; 2]>> {
        let reader =
            self.structure.uses[layer.output].only_reader().map(|id| &self.rewrite.old.nodes[id]);
        let whole = match reader {
            Some(Node { op: Op::Concat { .. }, outputs, .. })
                if self.width(outputs[0]) == width =>
            {
                self.range(outputs[0], width)?
            }
            _ => None,
        };
        let suits = |[low, high]: &[f32; 2]| {
            (high - low).is_finite() && (*low >= 0.0 || layer.activation == Activation::None)
        };
        let is_free = self.statistics(layer.output).is_some_and(|own| !own.is_fixed);
        whole
            .filter(|own| is_free && suits(own))
            .map_or_else(|| self.range(layer.output, width), |own| Ok(Some(own)))
    }

    /// The types of `layer` with operands of that `width`, if its kernel can take any.
    fn layer_types(
        &mut self,
        layer: &Layer,
        channels: &Channels,
        bias: &[f64],
        width: Width,
    ) -> Result<Option<Types>> {
        let (graph, head) = (self.rewrite.old, layer.head(self.rewrite.old));
        let (x, own_width, is_wide) =
            (head.inputs[0], self.width(layer.output), width > Width::Int8);
        let (is_padded, is_depthwise) = match &head.op {
            Op::Conv { windows, .. } => (
                windows.iter().any(|own| own.padding != Some([0; 2])),
                head.op.conv(&graph.types(&head.inputs))?.is_depthwise(),
            ),
            _ => (false, false),
        };
        let most_terms = if !is_wide {
            MOST_TERMS
        } else if is_depthwise {
            MOST_TAPS
        } else {
            MOST_WIDE_TERMS
        };
        let input = match self.centred(x, width).filter(|_| !is_padded) {
            Some((offset, range)) if self.affine(x)?.is_none() => {
                QuantType::covering(range, width, 0.0).map(|own| (own, offset))
            }
            _ => self.operand_type(x, width)?.map(|own| (own, 0.0)),
        };
        let residual =
            layer.residual.map(|residual| self.operand_type(residual, width)).transpose()?;
        let most = if layer.activation == Activation::Relu6 { 6.0 } else { f32::INFINITY };
        let output = match self
            .centred(layer.output, own_width)
            .filter(|_| layer.activation == Activation::None)
        {
            None => self
                .output_range(layer, own_width)?
                .map(|range| (0.0, range.map(|end| end.min(most)))),
            centred => centred,
        };
        let (Some(input), None | Some(Some(_)), Some((offset, range)), true) =
            (input, residual, output, channels.terms() <= most_terms)
        else {
            return Ok(None);
        };

        // A mask may be in the bias. Beyond what saturates the output, its size would only cost the weights their steps.
        let (residual, steps) = (residual.flatten(), if is_wide { 32_768.0 } else { 255.0 });
        let [low, high] = union(range, [0.0; 2]).map(f64::from);
        let limits = |&largest: &f32| {
            let sum = f64::from(largest) * channels.terms() as f64 * input.0.scale();
            let reach =
                2.0 * steps * (sum + residual.map_or(0.0, QuantType::scale)) + 2.0 * (high - low);
            [low - reach, high + reach]
        };
        let bias_limits: Vec<_> = channels.largest.iter().map(limits).collect();
        let mut bias: Vec<_> = bias.iter().map(|own| own - f64::from(offset)).collect();
        if input.1 != 0.0 {
            let sums = channels.response(1, &|_| input.1.into())?;
            bias.iter_mut().zip(sums).for_each(|(own, sum)| *own += sum);
        }
        bias.iter_mut()
            .zip(&bias_limits)
            .for_each(|(own, [low, high])| *own = own.max(*low).min(*high));

        let share = residual.map_or(0.0, |residual| LEAST_SHARE * residual.scale());
        let found = if is_wide {
            // An output could not show much finer steps than the accumulators have.
            let scales = channels.finest_scales();
            let coarsest = f64::from(scales.iter().copied().fold(0.0, f32::max)) * input.0.scale();
            QuantType::covering(range, own_width, coarsest.max(share) / 256.0)
                .map(|output| (output, scales))
        } else {
            int8_scales(&channels.largest, &bias, input.0, share, range)
                .filter(|(output, _)| saturates(output.params, layer.activation))
        };
        Ok(found.map(|(output, scales)| Types {
            input,
            residual,
            output: (output, offset),
            scales,
            bias_limits,
        }))
    }

    /// Adds `layer` in integers, if it can be.
    pub(super) fn integer_layer(&mut self, layer: &Layer) -> Result<bool> {
        let (graph, head) = (self.rewrite.old, layer.head(self.rewrite.old));
        let (x, operands) =
            (head.inputs[0], Vec::from_iter([head.inputs[0]].into_iter().chain(layer.residual)));
        let (axis, groups) = match head.op {
            Op::MatMul {} => (1, 1),
            Op::Conv { groups, .. } => (0, groups),
            _ => return Ok(false),
        };
        let (width @ (Width::Int8 | Width::Int16), Some(weight), 1..) = (
            self.common_width(&operands, Some(layer.output))?,
            graph.constant(head.inputs[1]),
            graph.ty(layer.output).len(),
        ) else {
            return Ok(false);
        };
        let Some(channels) = Channels::of(&weight, axis)? else { return Ok(false) };
        let mut bias = match head.inputs.get(2).and_then(|&bias| graph.constant(bias)) {
            Some(bias) => bias.to_vec::<f32>()?.into_iter().map(f64::from).collect(),
            None => vec![0.0; channels.largest.len()],
        };
        let types = match self.layer_types(layer, &channels, &bias, width)? {
            None if width == Width::Int8 => {
                self.layer_types(layer, &channels, &bias, Width::Int16)?
            }
            found => found,
        };
        let Some(Types {
            input: (input, centre),
            residual,
            output: (output, offset),
            scales,
            bias_limits,
        }) = types
        else {
            return Ok(false);
        };

        // Bias correction: the weights' errors add a known amount at the input's mean.
        let calibration = self.calibration.filter(|own| own.corrects_bias);
        let means = calibration
            .and_then(|own| own.statistics[x].as_ref())
            .map_or(&[][..], |own| &own.channels);
        let weight = channels.quantize_filters(scales)?;
        if !means.is_empty() || centre != 0.0 {
            let mean = |input: usize| means.get(input).map_or(centre.into(), |own| own.mean);
            let responses =
                channels.response(groups, &mean)?.into_iter().zip(weight.response(groups, &mean)?);
            bias.iter_mut()
                .zip(responses)
                .for_each(|(own, (exact, rounded))| *own += exact - rounded);
        }
        let mut stored = bias.clone();
        if centre != 0.0 {
            stored
                .iter_mut()
                .zip(weight.response(groups, &|_| centre.into())?)
                .for_each(|(own, sum)| *own += sum);
        }
        let limited = |(own, [low, high]): (f64, [f64; 2])| {
            (own - f64::from(offset)).max(low).min(high) as f32
        };
        let stored = Array::from_vec(stored.into_iter().zip(bias_limits).map(limited).collect());

        let x = if centre == 0.0 {
            self.rounded(x, input)?
        } else {
            self.rounded_less(x, input, centre)?
        };
        let residual =
            layer.residual.zip(residual).map(|(value, ty)| self.rounded(value, ty)).transpose()?;
        let (builder, weight) = (&mut self.rewrite.builder, StoredWeight::Int8(weight));
        let inputs = [x, weight.add(builder, axis)?, builder.constant(&stored)?];
        let mut value = builder.node(head.op.clone(), &inputs, &head.origin)?[0];
        // The pool comes last, where it works on integers.
        for node in layer.nodes[1..]
            .iter()
            .filter(|&&id| Some(id) != layer.pool)
            .map(|&id| &graph.nodes[id])
        {
            let inputs: Vec<_> =
                [value].into_iter().chain(residual).take(node.inputs.len()).collect();
            value = builder.node(node.op.clone(), &inputs, &node.origin)?[0];
        }
        value = output.round(builder, value)?;
        if let Some(pool) = layer.pool.map(|id| &graph.nodes[id]) {
            let pooled = builder.node(pool.op.clone(), &[value], &pool.origin)?[0];
            value = output.round(builder, pooled)?;
        }
        value = shifted(builder, value, offset)?;
        self.rewrite.set(layer.output, value);
        self.record(layer.output, output, offset);
        let bias = Some(Array::from_vec(bias.into_iter().map(|own| own as f32).collect()));
        self.record_weights(head, layer.output, Kind::Weights { weight, operand: 1, axis, bias });
        Ok(true)
    }
}

/// The type of an int8 layer's output, with a scale of at least `share`, and the scales of its weights, whose channels
/// have these `largest` magnitudes.
fn int8_scales(
    largest: &[f32],
    bias: &[f64],
    input: QuantType,
    share: f64,
    range: [f32; 2],
) -> Option<(QuantType, Vec<f32>)> {
    // What 1 in each channel's accumulator must stand for at the least.
    let least = |(&largest, bias): (&f32, &f64)| {
        (f64::from(largest) / 127.0 * input.scale()).max(bias.abs() / LARGEST_BIAS)
    };
    let least: Vec<f64> = largest.iter().zip(bias).map(least).collect();
    let coarsest = least.iter().copied().fold(0.0, f64::max);
    // A multiplier is under a half. An output could not show finer steps than the accumulators have anyway.
    let output = QuantType::covering(range, Width::Int8, (2.01 * coarsest).max(share))?;
    // The multipliers are rounded first, and the weights then scaled to suit them, so that 15 bits lose nothing.
    let one = output.scale() / ONE;
    let unit = multiplier_unit(coarsest / one + 1.0) * one;
    let scale =
        |least: &f64| ((least / unit).ceil().clamp(1.0, 32_768.0) * unit / input.scale()) as f32;
    let scales: Vec<f32> = least.iter().map(scale).collect();
    scales.iter().all(|scale| scale.is_normal()).then_some((output, scales))
}
