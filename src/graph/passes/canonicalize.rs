//! Puts products and convolutions with constant weights into the forms that back ends and quantization know.

use std::collections::HashMap;

use super::Rewrite;
use crate::graph::ir::geometry::windows_of;
use crate::graph::layers::is_head;
use crate::graph::{Builder, Graph, Node, Op, ValueId};
use crate::ops::conv::backward::flipped;
use crate::ops::conv::windows::Role;
use crate::tensor::{Array, Axes, Layout};
use crate::{DType, Result};

/// A narrower weight on the right would leave lanes idle.
const NARROWEST: usize = 16;

pub fn canonicalize(graph: &Graph) -> Result<Graph> {
    let (mut rewrite, mut flips) = (Rewrite::new(graph)?, HashMap::new());
    for node in &graph.nodes {
        let new = match node.op {
            Op::MatMul {} if graph.ty(node.outputs[0]).dtype == DType::F32 => {
                linear(&mut rewrite, node)?
            }
            Op::ConvTranspose { .. } if is_head(graph, node) => {
                untransposed(&mut rewrite, node, &mut flips)?
            }
            Op::ConvTranspose { .. } if graph.weight(node.inputs[1]).is_none() => {
                untransposed(&mut rewrite, node, &mut flips)?
            }
            _ => None,
        };
        match new {
            Some(new) => rewrite.set(node.outputs[0], new),
            None => drop(rewrite.copy(node)?),
        }
    }
    rewrite.finish()
}

/// The one matrix that the constant `value` has for its whole batch.
fn shared_matrix(graph: &Graph, value: ValueId) -> Option<Array> {
    let array = graph.constant(value)?;
    let (Layout { sizes, strides, offset }, batch) = (array.layout, array.sizes().len() - 2);
    let last = |all: Axes| all[batch..].iter().copied().collect();
    (array.len() > 0 && strides[..batch].iter().all(|&stride| stride == 0))
        .then(|| array.view(Layout { sizes: last(sizes), strides: last(strides), offset }))
}

/// `W @ x` as `(xᵀ @ Wᵀ)ᵀ`, and a batch times one matrix as one product. The weight is then packed once.
fn linear(rewrite: &mut Rewrite<'_>, node: &Node) -> Result<Option<ValueId>> {
    let (graph, sizes) = (rewrite.old, rewrite.old.ty(node.outputs[0]).sizes);
    let (&[lhs, rhs], &[.., rows, columns]) = (&*node.inputs, &*sizes) else { return Ok(None) };
    let (x, weight, is_transposed) = match (shared_matrix(graph, lhs), shared_matrix(graph, rhs)) {
        (_, Some(weight)) if sizes.len() > 2 => (lhs, weight, false),
        (Some(weight), None) if rows >= NARROWEST.min(columns) => {
            (rhs, weight.view(weight.layout.permuted(&[1, 0])), true)
        }
        _ => return Ok(None),
    };
    let (x, builder, rank) = (rewrite.get(x)?, &mut rewrite.builder, sizes.len());
    // Transposing a vector only changes its shape.
    let transposes = is_transposed && columns > 1;
    let order = Axes::in_order(rank).ending_in(&[rank - 1, rank - 2]);
    let x = if transposes { builder.apply(Op::Permute { order }, &[x])? } else { x };
    let k = weight.sizes()[0];
    let matrix = Axes::from_iter([builder.graph.ty(x).len() / k, k]);
    let inputs = [builder.apply(Op::Reshape { sizes: matrix }, &[x])?, builder.constant(&weight)?];
    let product = builder.node(Op::MatMul {}, &inputs, &node.origin.named("linear"))?[0];
    if !transposes {
        return builder.apply(Op::Reshape { sizes }, &[product]).map(Some);
    }
    let product = builder.apply(Op::Reshape { sizes: sizes.pick(&order) }, &[product])?;
    builder.apply(Op::Permute { order }, &[product]).map(Some)
}

/// A transposed convolution of stride 1 as a plain one, where that is no more work.
fn untransposed(
    rewrite: &mut Rewrite<'_>,
    node: &Node,
    flips: &mut HashMap<(ValueId, usize), ValueId>,
) -> Result<Option<ValueId>> {
    let (graph, conv) = (rewrite.old, node.op.conv(&rewrite.old.types(&node.inputs))?);
    let (stored, sizes) = (graph.weight(node.inputs[1]), graph.ty(node.inputs[1]).sizes);
    let Some(reversed) = conv.reversed().filter(|_| stored.is_none_or(|own| own == node.inputs[1]))
    else {
        return Ok(None);
    };
    let (mut inputs, key) = (rewrite.inputs(node)?, (node.inputs[1], conv.groups));
    inputs[1] = match (flips.get(&key), graph.constant(node.inputs[1])) {
        (Some(&known), _) => known,
        (None, Some(weight)) => {
            *flips.entry(key).or_insert(rewrite.builder.constant(&flipped::<f32>(&conv, &weight)?)?)
        }
        (None, None) => flipped_by_ops(&mut rewrite.builder, inputs[1], conv.groups)?,
    };
    let windows = windows_of(&reversed.geometry, sizes.len(), Role::Conv);
    Ok(Some(
        rewrite.builder.node(Op::Conv { windows, groups: conv.groups }, &inputs, &node.origin)?[0],
    ))
}

/// [`flipped`] for a weight that is no constant. It ends with the taps outermost, as the kernels read it.
fn flipped_by_ops(builder: &mut Builder, weight: ValueId, groups: usize) -> Result<ValueId> {
    let (sizes, axes) =
        (builder.graph.ty(weight).sizes, |items: &[usize]| items.iter().copied().collect::<Axes>());
    let (outputs, inputs, taps) = (sizes[0] / groups, sizes[1], sizes[2..].iter().product());
    let split =
        builder.apply(Op::Reshape { sizes: axes(&[groups, outputs, inputs, taps]) }, &[weight])?;
    let by_tap = builder.apply(Op::Permute { order: axes(&[3, 1, 0, 2]) }, &[split])?;
    let rows = builder.apply(Op::Reshape { sizes: axes(&[taps, sizes[0] * inputs]) }, &[by_tap])?;
    let backwards = builder.constant(&Array::from_vec((0..taps as i64).rev().collect()))?;
    let rows = builder.apply(Op::IndexSelect { axis: 0 }, &[rows, backwards])?;
    let kernel = builder.apply(
        Op::Reshape { sizes: axes(&sizes[2..]).followed_by(&[outputs, groups * inputs]) },
        &[rows],
    )?;
    let rank = sizes.len();
    builder.apply(
        Op::Permute { order: [rank - 1, rank - 2].into_iter().chain(0..rank - 2).collect() },
        &[kernel],
    )
}
