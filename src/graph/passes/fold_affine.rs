//! Folds batch norm, and a constant that is added to each channel, into the weight and bias of the layer before.

use std::collections::HashMap;

use super::Rewrite;
use crate::Result;
use crate::graph::layers::is_head;
use crate::graph::{Graph, Node, Op, Origin, ValueId};
use crate::ops::norm::batch_norm::BatchNorm;
use crate::runtime::Binary;
use crate::tensor::{Array, Axes, RawTensor};

/// `(x - mean) * scale + shift`, channel by channel.
pub struct Affine {
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
}

impl Affine {
    /// That of a batch norm in `f32` whose parameters and statistics are constants.
    pub fn of(graph: &Graph, node: &Node) -> Result<Option<Self>> {
        let constants: Option<Vec<_>> =
            node.inputs[1..].iter().map(|&own| graph.constant(own)).collect();
        let (&Op::BatchNorm { eps }, Some([weight, bias, mean, variance])) =
            (&node.op, constants.as_deref())
        else {
            return Ok(None);
        };
        if weight.dtype() != crate::DType::F32 {
            return Ok(None);
        }
        let [_, scale] = BatchNorm { eps, own_statistics: None }.scales(weight, variance)?;
        Ok(Some(Self { mean: mean.to_vec()?, scale, shift: bias.to_vec()? }))
    }
}

/// The weights that have been scaled, by what they were and by their factors' bits, so that a shared layer stays shared.
type Scaled = HashMap<(ValueId, String, Vec<u32>), ValueId>;

pub fn fold_affine(graph: &Graph) -> Result<Graph> {
    let (mut rewrite, uses, mut scaled) = (Rewrite::new(graph)?, graph.uses(), Scaled::new());
    let is_alone = |value: ValueId| uses[value].count == 1;
    // The old values that are a layer's output, or a product's in another shape, which nothing else reads.
    let mut is_open = vec![false; graph.values.len()];
    for node in &graph.nodes {
        let open = node.inputs.iter().position(|&input| is_open[input]);
        let folded = match (&node.op, open) {
            (Op::BatchNorm { .. }, Some(0)) => fold_norm(&mut rewrite, node, &mut scaled)?,
            (Op::Binary { function: Binary::Add }, Some(side)) => {
                fold_bias(&mut rewrite, node, side)?
            }
            _ => None,
        };
        match folded {
            Some(new) => rewrite.set(node.outputs[0], new),
            None => drop(rewrite.copy(node)?),
        }
        let is_plain = is_head(graph, node) && graph.is_constant(node.inputs[1]);
        let is_reshaped = open.is_some() && matches!(node.op, Op::Reshape { .. });
        is_open[node.outputs[0]] =
            is_alone(node.outputs[0]) && (folded.is_some() || is_plain || is_reshaped);
    }
    rewrite.finish()
}

/// The new layer that computes the old `value`, directly or in another shape.
fn layer_of(rewrite: &mut Rewrite<'_>, value: ValueId) -> Result<Option<Node>> {
    let new = rewrite.get(value)?;
    Ok(match rewrite.producer(new) {
        Some(Node { op: Op::Reshape { .. }, inputs, .. }) => rewrite.producer(inputs[0]),
        other => other,
    })
}

/// Adds `layer` again with another `weight`, and with `change` of each channel's bias.
fn with_bias(
    rewrite: &mut Rewrite<'_>,
    (layer, folded): (&Node, &Origin),
    weight: ValueId,
    change: &dyn Fn(usize, f32) -> f32,
) -> Result<ValueId> {
    let graph = &rewrite.builder.graph;
    let mut bias = match layer.inputs.get(2).and_then(|&bias| graph.constant(bias)) {
        Some(bias) => bias.to_vec()?,
        None => vec![0.0; graph.ty(layer.outputs[0]).sizes[1]],
    };
    bias.iter_mut().enumerate().for_each(|(channel, own)| *own = change(channel, *own));
    let inputs = [layer.inputs[0], weight, rewrite.builder.constant(&Array::from_vec(bias))?];
    let origin = layer.origin.joined(folded);
    Ok(rewrite.builder.node(layer.op.clone(), &inputs, &origin)?[0])
}

fn fold_bias(rewrite: &mut Rewrite<'_>, node: &Node, side: usize) -> Result<Option<ValueId>> {
    let (x, other) = (node.inputs[side], node.inputs[1 - side]);
    let (Some(layer), Some(term)) = (layer_of(rewrite, x)?, rewrite.old.constant(other)) else {
        return Ok(None);
    };
    let sizes = rewrite.builder.graph.ty(layer.outputs[0]).sizes;
    let is_bias = |strides: Axes| {
        (0..sizes.len()).all(|axis| axis == 1 || sizes[axis] == 1 || strides[axis] == 0)
    };
    let Some(layout) =
        term.layout.reshaped(sizes)?.filter(|own| own.len() > 0 && is_bias(own.strides))
    else {
        return Ok(None);
    };
    let add = |channel: usize, bias: f32| bias + term.strided::<f32>()[channel * layout.strides[1]];
    let new = with_bias(rewrite, (&layer, &node.origin.named("bias")), layer.inputs[1], &add)?;
    rewrite.builder.apply(Op::Reshape { sizes: term.sizes() }, &[new]).map(Some)
}

fn fold_norm(
    rewrite: &mut Rewrite<'_>,
    node: &Node,
    scaled: &mut Scaled,
) -> Result<Option<ValueId>> {
    let (Some(layer), Some(Affine { mean, scale, shift })) =
        (layer_of(rewrite, node.inputs[0])?, Affine::of(rewrite.old, node)?)
    else {
        return Ok(None);
    };
    let graph = &rewrite.builder.graph;
    if graph.ty(layer.outputs[0]) != rewrite.old.ty(node.inputs[0]) {
        return Ok(None);
    }
    let weight = graph.constant(layer.inputs[1]).expect("an open layer has a plain weight");
    let (sizes, ones) = (weight.sizes(), weight.sizes().iter().map(|_| 1).collect::<Axes>());
    let factors = RawTensor::from(Array::from_vec(scale.clone()));
    // Where the output channels are in the weight.
    let (place, factors) = match layer.op {
        Op::Conv { .. } => ("rows".to_owned(), factors.reshape(&ones.with(0, sizes[0]))?),
        Op::ConvTranspose { groups, .. } => {
            let by_input = factors.reshape(&[groups, 1, sizes[1]])?.broadcast(&[
                groups,
                sizes[0] / groups,
                sizes[1],
            ])?;
            (
                format!("{groups} groups"),
                by_input.reshape(&ones.with(0, sizes[0]).with(1, sizes[1]))?,
            )
        }
        _ => ("columns".to_owned(), factors),
    };
    let key = (layer.inputs[1], place, scale.iter().map(|factor| factor.to_bits()).collect());
    let weight = match scaled.get(&key) {
        Some(&known) => known,
        None => {
            let product = RawTensor::from(weight).mul(factors.broadcast(&sizes)?)?;
            *scaled.entry(key).or_insert(rewrite.builder.constant(&product.array)?)
        }
    };
    let change =
        |channel: usize, bias: f32| (bias - mean[channel]) * scale[channel] + shift[channel];
    with_bias(rewrite, (&layer, &node.origin.named("batch_norm")), weight, &change).map(Some)
}
