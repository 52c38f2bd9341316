//! Cross-layer equalization. A channel that is far smaller than others of its tensor gets few steps. Where only ops that
//! commute with a positive factor lie between two layers, the first makes it larger, and the second undoes that.

use super::weights::Channels;
use super::{Channel, Statistics, Structure};
use crate::Result;
use crate::graph::layers::Layer;
use crate::graph::{Graph, Op, Source, ValueId};
use crate::runtime::{Activation, Binary, Reduction};
use crate::tensor::{Array, Layout, RawTensor};

/// A channel is made no larger than this part of the largest, as fresh inputs may go beyond its own range.
const HEADROOM: f64 = 4.0;
/// The share of the rounding noise that must go, for a pair to be changed.
const LEAST_GAIN: f64 = 0.5;

/// Two layers by the outputs of their first nodes, and what each channel between them is divided by.
#[derive(Clone, Debug)]
pub struct Pair {
    first: ValueId,
    second: ValueId,
    factors: Vec<f32>,
}

/// The axis of the output channels in the weight of `op`, and its groups.
fn channel_axis(op: &Op) -> Option<(usize, usize)> {
    match *op {
        Op::MatMul {} => Some((1, 1)),
        Op::Conv { groups, .. } => Some((0, groups)),
        _ => None,
    }
}

/// The layer whose channels reach `layer` alone, and unchanged but for positive factors.
fn before<'a>(
    structure: &'a Structure<'_>,
    layer: &Layer,
    statistics: &[Option<Statistics>],
) -> Option<&'a Layer> {
    let graph = structure.graph;
    let (mut value, leading) =
        (layer.head(graph).inputs[0], |value| graph.ty(value).sizes.get(..2).map(<[_]>::to_vec));
    let own = leading(value);
    loop {
        let is_free = statistics[structure.key(value)].as_ref().is_some_and(|own| !own.is_fixed);
        if structure.uses[value].count > 1 || leading(value) != own || !is_free {
            return None;
        }
        if let Some(first) = structure.layer_of(value) {
            let is_homogeneous = first.residual.is_none() && first.activation != Activation::Relu6;
            return (is_homogeneous && leading(first.head(graph).outputs[0]) == own)
                .then_some(first);
        }
        let node = graph.producer(value)?;
        match node.op {
            Op::Reshape { .. }
            | Op::MaxPool { .. }
            | Op::AvgPool { .. }
            | Op::Reduce { reduction: Reduction::Sum | Reduction::Max, .. } => {}
            Op::Pad { ref margins, fill: 0.0, .. } if margins[1] == [0; 2] => {}
            Op::Binary { function: Binary::Mul | Binary::Div }
                if graph.scalar(node.inputs[1]).is_some() => {}
            _ => return None,
        }
        value = node.inputs[0];
    }
}

/// The factors for these `channels` of the input of a layer with these `weights`, if they are worth it.
fn factors(channels: &[Channel], weights: &Channels, groups: usize) -> Result<Option<Vec<f32>>> {
    let (mut largest, mut squares) = (vec![0.0_f64; channels.len()], vec![0.0; channels.len()]);
    let magnitude =
        |taps: &[f32]| f64::from(taps.iter().fold(0.0_f32, |most, own| most.max(own.abs())));
    weights.for_each(groups, |_, input, taps| {
        largest[input] = largest[input].max(magnitude(taps));
        squares[input] += taps.iter().map(|&own| f64::from(own) * f64::from(own)).sum::<f64>();
    })?;
    // Where each input has outputs of its own, their scales take up the factor. Elsewhere it is shared with the weights.
    let aim = |(channel, &weight): (&Channel, &f64)| match f64::from(channel.largest) {
        own if groups == channels.len() => own,
        own => {
            if weight > 0.0 {
                (own / weight).sqrt()
            } else {
                0.0
            }
        }
    };
    let aims: Vec<_> = channels.iter().zip(&largest).map(aim).collect();
    let (highest, widest) = (
        aims.iter().copied().fold(0.0, f64::max),
        channels.iter().fold(0.0, |most, own| f64::from(own.largest).max(most)),
    );
    let factor = |(channel, &aim): (&Channel, &f64)| match aim {
        0.0 => 1.0,
        _ => (HEADROOM * (aim / highest).max(f64::from(channel.largest) / widest)).clamp(1e-4, 1.0),
    };
    let factors: Vec<_> = channels.iter().zip(&aims).map(factor).collect();

    // What rounding the input and the weights adds to the variance of all outputs, times 12.
    let noise = |factors: &[f64]| {
        let mut outputs = vec![[0.0_f64; 2]; weights.largest.len()];
        weights.for_each(groups, |output, input, taps| {
            let [step, energy] = &mut outputs[output];
            *step = step.max(magnitude(taps) * factors[input] / 127.0);
            *energy +=
                taps.len() as f64 * channels[input].mean_square / (factors[input] * factors[input]);
        })?;
        let gain: f64 =
            squares.iter().zip(factors).map(|(own, factor)| own * factor * factor).sum();
        Result::<_>::Ok(
            gain * widest * widest / (255.0 * 255.0)
                + outputs.iter().map(|[step, energy]| step * step * energy).sum::<f64>(),
        )
    };
    let helps = noise(&factors)? < (1.0 - LEAST_GAIN) * noise(&vec![1.0; channels.len()])?;
    Ok(helps.then(|| factors.into_iter().map(|own| own as f32).collect()))
}

/// The pairs of layers that gain from equalization.
pub fn find(structure: &Structure<'_>, statistics: &[Option<Statistics>]) -> Result<Vec<Pair>> {
    let (graph, mut pairs) = (structure.graph, Vec::new());
    let is_own =
        |value: ValueId| structure.uses[value].count == 1 || graph.scalar(value) == Some(0.0);
    for layer in structure.layers.iter() {
        let second = layer.head(graph);
        if let Some(first) = before(structure, layer, statistics).map(|first| first.head(graph))
            && let (Some(_), Some((axis, groups))) =
                (channel_axis(&first.op), channel_axis(&second.op))
            && let (Some(weight), true) =
                (graph.constant(second.inputs[1]), graph.is_constant(first.inputs[1]))
            && first.inputs[1..].iter().chain(&second.inputs[1..2]).all(|&own| is_own(own))
            && let Some(seen) =
                statistics[second.inputs[0]].as_ref().filter(|own| !own.channels.is_empty())
            && let Some(weights) = Channels::of(&weight, axis)?
            && let Some(factors) = factors(&seen.channels, &weights, groups)?
        {
            pairs.push(Pair { first: first.outputs[0], second: second.outputs[0], factors });
        }
    }
    Ok(pairs)
}

/// Multiplies the constant `value` by `factors`, which have the sizes of its first axes or 1 in their place.
fn scale(graph: &mut Graph, value: ValueId, factors: Vec<f32>, first: &[usize]) -> Result<()> {
    let (Some(old), false) = (graph.constant(value), graph.scalar(value) == Some(0.0)) else {
        return Ok(());
    };
    let sizes: Vec<_> =
        (0..old.sizes().len()).map(|axis| first.get(axis).copied().unwrap_or(1)).collect();
    let factors =
        RawTensor::from(Array::from_vec(factors)).reshape(&sizes)?.broadcast(&old.sizes())?;
    let new = RawTensor::from(old).mul(factors)?.array.contiguous()?;
    graph.data.push(new.view(Layout {
        offset: new.layout.offset,
        ..Layout::row_major([new.len()].into_iter().collect())?
    }));
    graph.values[value].source =
        Source::Constant { data: graph.data.len() - 1, layout: Layout::row_major(new.sizes())? };
    Ok(())
}

/// `graph` with other weights for these `pairs`, and the same values and nodes.
pub fn equalize(graph: &Graph, pairs: &[Pair]) -> Result<Graph> {
    let mut new = graph.clone();
    for Pair { first, second, factors } in pairs {
        let [first, second] =
            [first, second].map(|&value| graph.producer(value).expect("it is a layer"));
        let (count, inverses) =
            (factors.len(), Vec::from_iter(factors.iter().map(|own| own.recip())));
        if let Some(&bias) = first.inputs.get(2) {
            scale(&mut new, bias, inverses.clone(), &[count])?;
        }
        scale(
            &mut new,
            first.inputs[1],
            inverses,
            &if let Op::MatMul {} = first.op { [1, count] } else { [count, 1] },
        )?;
        if let Op::Conv { groups, .. } = second.op {
            let (outputs, size) = (graph.ty(second.inputs[1]).sizes[0], count / groups);
            let each = (0..outputs)
                .flat_map(|output| &factors[output / (outputs / groups) * size..][..size]);
            scale(&mut new, second.inputs[1], each.copied().collect(), &[outputs, size])?;
        } else {
            scale(&mut new, second.inputs[1], factors.clone(), &[count, 1])?;
        }
    }
    Ok(new)
}
