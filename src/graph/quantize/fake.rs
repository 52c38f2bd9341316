//! Fake quantization: running an `f32` graph with eager ops, rounded wherever its quantized form is, so that its weights can learn
//! to bear that. The gradient passes straight through each rounding.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::layers::weight_key;
use super::simulate::Kind;
use super::weights::channels_first;
use super::{
    Calibration, Int8Range, Mode, Precision, Saturation, Statistics, Structure, WeightFormat,
    Width, quantize,
};
use crate::graph::passes::{Rewrite, prune};
use crate::graph::{Graph, NodeId, Op, ValueId};
use crate::ops::layout::view::View;
use crate::runtime::{Comparison, Reduction};
use crate::tensor::{Array, Axes, RawTensor};
use crate::{PadMode, Result};

/// An operand that learns.
#[derive(Clone, Copy, Debug)]
struct Operand {
    /// Its place in [`Sites::weights`], where its channels come first.
    weight: usize,
    axis: usize,
    /// How it is rounded, if it is.
    format: Option<WeightFormat>,
}

/// A graph, with what learns in it and where it is rounded. Graphs of one model for other sizes have these in the same order.
#[derive(Debug)]
pub struct Sites {
    graph: Graph,
    /// The format of the weights if only they are rounded.
    format: Option<WeightFormat>,
    operands: HashMap<(NodeId, usize), Operand>,
    /// As they are in the graph.
    pub weights: Vec<Array>,
    /// Each tensor that has a range, with the ends beyond which its reader tells no values apart.
    pub tensors: Vec<(ValueId, [f32; 2])>,
    rounded: HashSet<ValueId>,
}

fn tensors(structure: &Structure<'_>) -> Vec<ValueId> {
    structure.observed().into_iter().filter(|&own| structure.point(own) == own).collect()
}

/// The precision in which the [`tensors`] have these `ranges`.
fn precision(
    structure: &Structure<'_>,
    format: Option<WeightFormat>,
    ranges: &mut dyn Iterator<Item = [f32; 2]>,
) -> Precision {
    let mut statistics = vec![None; structure.graph.values.len()];
    for (value, range) in tensors(structure).into_iter().zip(ranges) {
        statistics[value] = Some(Statistics {
            range,
            range_with_outliers: range,
            clipped: range,
            with_headroom: range,
            is_fixed: true,
            least_magnitude: 0.0,
            least_peak: range[0],
            // So few that no tensor is stored less an offset, which training has not seen.
            count: 0,
            channels: Vec::new(),
        });
    }
    let calibration = Calibration {
        statistics: statistics.into(),
        equalization: [].into(),
        width: Width::Int8,
        integers_only: false,
        int8_range: Int8Range::Seen,
        corrects_bias: false,
        covers_outliers: false,
    };
    Precision {
        mode: format.map_or(Mode::Integer(calibration), Mode::WeightOnly),
        ..Precision::default()
    }
}

/// The value of `rounded`, with the gradient of `x`.
fn straight_through(x: RawTensor, rounded: RawTensor) -> Result<RawTensor> {
    rounded.sub(x.clone())?.detach().add(x)
}

/// `x` as the nearest of the steps of `scale` from `low` to `high`. All three are broadcast to it.
fn stepped(x: RawTensor, scale: RawTensor, [low, high]: [RawTensor; 2]) -> Result<RawTensor> {
    let (sizes, scale) = (x.sizes(), scale.broadcast(&x.sizes())?);
    x.div(scale.clone())?
        .round()?
        .at_least(low.broadcast(&sizes)?)?
        .at_most(high.broadcast(&sizes)?)?
        .mul(scale)
}

/// The rows of `rows` in steps of `format`, with a scale each.
fn rounded_rows(rows: RawTensor, format: WeightFormat) -> Result<RawTensor> {
    let extreme =
        |reduction| rows.clone().extreme_keep("quantize", reduction, Axes::from_iter([1]));
    let (least, most) = (extreme(Reduction::Min)?, extreme(Reduction::Max)?);
    let (scale, ends) = match format {
        // The largest weight gets the side that has one more step.
        WeightFormat::Int4 { .. } => {
            let is_negative = least.clone().add(most.clone())?.compare_with(Comparison::Lt, 0.0)?;
            (is_negative.choose("quantize", least, most)?.scale(-0.125)?, [-8.0, 7.0])
        }
        _ => (least.negate()?.maximum(most)?.scale(1.0 / 127.0)?, [-127.0, 127.0]),
    };
    let [low, high] = ends.map(|end| scale.constant_like(end));
    stepped(rows, scale.one_if_zero()?, [low?, high?])
}

/// `weight`, whose channels come first, as `format` holds it.
fn rounded_weight(weight: RawTensor, format: WeightFormat) -> Result<RawTensor> {
    let (sizes, len) = (weight.sizes(), weight.array.len() / weight.sizes()[0]);
    let group = if let WeightFormat::Int4 { group } = format { group.min(len) } else { len };
    let (rows, padded) =
        (weight.clone().detach().reshape(&[sizes[0], len])?, len.next_multiple_of(group));
    let rows = if padded > len {
        rows.pad(&[(0, (padded - len) as isize)], PadMode::ZEROS)?
    } else {
        rows
    };
    let rows = rounded_rows(rows.reshape(&[sizes[0] * padded / group, group])?, format)?;
    straight_through(
        weight,
        rows.reshape(&[sizes[0], padded])?.narrow("", 1, 0, len)?.reshape(&sizes)?,
    )
}

/// `x` in the bytes that span `range` and zero. Beyond those, it has no gradient.
fn rounded_tensor(x: RawTensor, range: &RawTensor) -> Result<RawTensor> {
    let [low, high] = [0, 1].map(|end| range.clone().select(0, end));
    let (low, high, sizes) = (low?, high?, x.sizes());
    let (low, high) =
        (low.clone().at_most(low.zeros_like()?)?, high.clone().at_least(high.zeros_like()?)?);
    let scale = high.sub(low.clone())?.scale(1.0 / 255.0)?.at_least(low.constant_like(1e-12)?)?;
    let first = low.div(scale.clone())?.round()?;
    let ends = [first.clone(), first.shift(255.0)?];
    let [least, most] = ends.clone().map(|end| end.mul(scale.clone())?.broadcast(&sizes));
    straight_through(x.clone().at_least(least?)?.at_most(most?)?, stepped(x.detach(), scale, ends)?)
}

/// The least and the largest element of `x`, within `limits`.
pub fn range_of(x: &RawTensor, limits: [f32; 2]) -> Result<RawTensor> {
    let end = |reduction| {
        x.clone()
            .detach()
            .extreme_keep("quantize", reduction, Axes::in_order(x.rank()))?
            .reshape(&[1])
    };
    let ends = RawTensor::concat(vec![end(Reduction::Min)?, end(Reduction::Max)?], 0)?;
    let [low, high] = limits.map(|own| ends.constant_like(own.into()));
    ends.at_least(low?)?.at_most(high?)
}

impl Sites {
    /// Those of `graph` in int8 or, with a `format`, with only its weights in that.
    pub fn of(graph: Graph, format: Option<WeightFormat>) -> Result<Self> {
        let (structure, mut rounded, mut formats) =
            (Structure::of(&graph), HashSet::new(), HashMap::new());
        // What is rounded does not depend on the ranges, as long as they are ordinary ones.
        for own in quantize(
            &structure,
            &precision(&structure, format, &mut std::iter::repeat([0.0, 1.0])),
            None,
        )?
        .roundings
        {
            match own.kind {
                Kind::Tensor { ty, .. } => {
                    rounded.extend((ty.width() == Width::Int8).then_some(own.at))
                }
                Kind::Weights { weight, operand, .. } => {
                    formats.insert((own.at, operand), weight.format());
                }
            }
        }
        let (mut operands, mut weights, mut known) = (HashMap::new(), Vec::new(), HashMap::new());
        for (id, node) in graph.nodes.iter().enumerate() {
            let is_layer = structure.layers.of(id).is_some();
            let learning: &[_] = match node.op {
                Op::MatMul {} if is_layer => &[(1, 1), (2, 0)],
                Op::Conv { .. } | Op::ConvTranspose { .. } if is_layer => &[(1, 0), (2, 0)],
                Op::Rnn { .. } => &[(1, 0)],
                Op::IndexSelect { axis: 0 } if graph.ty(node.inputs[0]).sizes.len() == 2 => {
                    &[(0, 0)]
                }
                _ => &[],
            };
            for &(operand, axis) in learning {
                let value =
                    node.inputs.get(operand).copied().filter(|&own| graph.ty(own).len() > 0);
                let Some((array, key)) =
                    value.and_then(|own| graph.constant(own).zip(weight_key(&graph, own, axis)))
                else {
                    continue;
                };
                // Tied weights stay so. Biases that are only equal do not.
                let weight =
                    *known.entry((key, (operand == 2).then_some(id))).or_insert(weights.len());
                if weight == weights.len() {
                    weights.push(
                        array.view(
                            array.layout.permuted(&channels_first(array.sizes().len(), axis)),
                        ),
                    );
                }
                operands.insert(
                    (id, operand),
                    Operand {
                        weight,
                        axis,
                        format: formats.get(&(node.outputs[0], operand)).copied(),
                    },
                );
            }
        }
        let limits = |value| match structure.saturations.get(&value) {
            Some(&Saturation::Outside(ends)) => (value, ends),
            _ => (value, [f32::MIN, f32::MAX]),
        };
        let tensors =
            tensors(&structure).into_iter().filter(|_| format.is_none()).map(limits).collect();
        Ok(Self { graph, format, operands, weights, tensors, rounded })
    }

    /// The operand that `own` is, from the `weights` that are learning.
    fn operand(own: Operand, weights: &[RawTensor]) -> Result<RawTensor> {
        let weight = weights[own.weight].clone();
        let order = channels_first(weight.rank(), own.axis);
        own.format.into_iter().try_fold(weight, rounded_weight)?.view(View::Permute(order))
    }

    /// The graph's outputs. `range` is given each of the [`tensors`](Self::tensors) with its number, and returns the range for it.
    pub fn run(
        &self,
        inputs: Vec<RawTensor>,
        weights: &[RawTensor],
        range: &mut dyn FnMut(usize, &RawTensor) -> Result<RawTensor>,
    ) -> Result<Vec<RawTensor>> {
        let (graph, mut left) =
            (&self.graph, Vec::from_iter(self.graph.uses().iter().map(|own| own.count)));
        let mut values = Vec::from_iter(
            (0..graph.values.len()).map(|own| graph.constant(own).map(RawTensor::from)),
        );
        let mut observed = |value: ValueId, x: RawTensor| {
            let Ok(index) = self.tensors.binary_search_by_key(&value, |own| own.0) else {
                return Ok(x);
            };
            let range = range(index, &x)?;
            if self.rounded.contains(&value) { rounded_tensor(x, &range) } else { Ok(x) }
        };
        for (port, input) in graph.inputs.iter().zip(inputs) {
            values[port.value] = Some(observed(port.value, input)?);
        }
        let mut take = |values: &mut [Option<RawTensor>], value: ValueId| {
            left[value] -= 1;
            if left[value] == 0 { values[value].take() } else { values[value].clone() }
                .expect("it has been computed")
        };
        for (id, node) in graph.nodes.iter().enumerate() {
            let mut operand = |(index, &value)| {
                let plain = take(&mut values, value);
                self.operands
                    .get(&(id, index))
                    .map_or(Ok(plain), |&own| Self::operand(own, weights))
            };
            let operands =
                node.inputs.iter().enumerate().map(&mut operand).collect::<Result<Vec<_>>>()?;
            for (&value, output) in node.outputs.iter().zip(node.op.apply(&operands)?) {
                values[value] = Some(observed(value, output)?);
            }
        }
        Ok(graph.outputs.iter().map(|port| take(&mut values, port.value)).collect())
    }

    /// The quantized graph with these `weights` and `ranges`. The weights are rounded as in training first, and so get the same steps.
    pub fn quantized(&self, weights: &[RawTensor], ranges: &[[f32; 2]]) -> Result<Graph> {
        let (mut rewrite, mut rounded) = (Rewrite::new(&self.graph)?, HashMap::new());
        for (id, node) in self.graph.nodes.iter().enumerate() {
            let mut inputs = rewrite.inputs(node)?;
            for (index, input) in inputs.iter_mut().enumerate() {
                let Some(&own) = self.operands.get(&(id, index)) else { continue };
                let array = match rounded.entry((own.weight, own.format)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(Self::operand(Operand { axis: 0, ..own }, weights)?.array)
                    }
                };
                *input =
                    rewrite.builder.constant(&array.view(
                        array.layout.permuted(&channels_first(array.sizes().len(), own.axis)),
                    ))?;
            }
            let outputs = rewrite.builder.push(node.op.clone(), &inputs, &node.origin)?;
            node.outputs.iter().zip(outputs).for_each(|(&old, new)| rewrite.set(old, new));
        }
        let graph = rewrite.finish()?;
        let structure = Structure::of(&graph);
        prune(
            quantize(
                &structure,
                &precision(&structure, self.format, &mut ranges.iter().copied()),
                None,
            )?
            .graph,
        )
    }
}
