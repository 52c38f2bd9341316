//! Keeps what lies past a run's length out of the ops that would read it.

use super::extents::{Extent, Extents, effect, plus};
use crate::graph::ir::Requirement;
use crate::graph::passes::{Rewrite, prune};
use crate::graph::{Builder, Graph, Node, Op, ValueId};
use crate::runtime::{Comparison, Length, Surround};
use crate::tensor::{Array, Axes, Scalar};
use crate::{DType, Result};

/// That `length` as a value.
pub(super) fn length_of(builder: &mut Builder, length: Length) -> Result<ValueId> {
    let input = builder
        .graph
        .inputs
        .iter()
        .find(|port| port.length_axis.is_some())
        .expect("an input has the length")
        .value;
    builder.apply(Op::Length { length }, &[input])
}

fn pad_end(
    builder: &mut Builder,
    x: ValueId,
    Extent { axis, size, length, .. }: Extent,
    count: usize,
    mode: Surround,
    fill: f64,
) -> Result<ValueId> {
    let length = length_of(builder, length)?;
    builder.apply(Op::PadEnd { axis, size, count: count.min(size), mode, fill }, &[x, length])
}

/// `graph`, with padding where an op reads past the length. It must have none yet.
pub fn mask_ends(graph: &Graph) -> Result<Graph> {
    let (extents, mut rewrite) = (Extents::find(graph)?, Rewrite::new(graph)?);
    for node in &graph.nodes {
        let (mut inputs, builder) = (rewrite.inputs(node)?, &mut rewrite.builder);
        for (operand, (input, &old)) in inputs.iter_mut().zip(&node.inputs).enumerate() {
            for &own in extents.of(old) {
                if let Some((count, fill)) =
                    effect(graph, node, operand, own).and_then(|own| own.mask)
                {
                    *input = pad_end(builder, *input, own, count, Surround::Fill, fill)?;
                }
            }
        }
        let new = masked(builder, (graph, &extents), node, &mut inputs)?;
        let outputs = new.map_or_else(|| rewrite.copy_with(node, &inputs), Ok)?;
        rewrite.set(node.outputs[0], outputs);
    }
    prune(rewrite.finish()?)
}

/// What stands for `node`, if it needs more than masked `inputs`.
fn masked(
    builder: &mut Builder,
    (graph, extents): (&Graph, &Extents),
    node: &Node,
    inputs: &mut [ValueId],
) -> Result<Option<ValueId>> {
    let (sizes, along) = (graph.ty(node.inputs[0]).sizes, |operand: usize, axis| {
        extents.along(node.inputs[operand], axis)
    });
    match node.op {
        // A crop is a view.
        Op::Pad { ref margins, .. } if margins.as_flattened().iter().all(|&own| own <= 0) => {
            let crop = |x, (axis, &[before, after]): (usize, &[isize; 2])| {
                builder.apply(
                    Op::Narrow {
                        axis,
                        start: before.unsigned_abs(),
                        len: sizes[axis].saturating_add_signed(before + after),
                    },
                    &[x],
                )
            };
            margins.iter().enumerate().try_fold(inputs[0], crop).map(Some)
        }
        Op::Pad { ref margins, mode, fill } => {
            let padded = builder.node(node.op.clone(), inputs, &node.origin)?[0];
            let mut ends =
                extents.of(node.outputs[0]).iter().filter(|own| margins[own.axis][1] > 0);
            let pad = |x, own: &Extent| {
                let after = margins[own.axis][1];
                pad_end(
                    builder,
                    x,
                    Extent { length: plus(own.length, -after), ..*own },
                    after.unsigned_abs(),
                    mode,
                    fill,
                )
            };
            ends.try_fold(padded, pad).map(Some)
        }
        Op::IndexSelect { axis } | Op::Gather { axis } if !graph.is_constant(node.inputs[1]) => {
            let Some(own) = along(0, axis) else { return Ok(None) };
            let (length, sizes) =
                (length_of(builder, own.length)?, builder.graph.ty(inputs[1]).sizes);
            let length = builder.apply(Op::Broadcast { sizes }, &[length])?;
            let holds =
                builder.apply(Op::Compare { comparison: Comparison::Lt }, &[inputs[1], length])?;
            let holds =
                builder.apply(Op::Check { requirement: Requirement::WithinLength }, &[holds])?;
            // A plan keeps only what an output depends on.
            inputs[1] = builder.apply(Op::Select {}, &[holds, inputs[1], inputs[1]])?;
            Ok(None)
        }
        Op::Attention { scale, causal }
            if (0..2).any(|operand| along(operand, sizes.len() - 2).is_some()) =>
        {
            let mut all = inputs[..3].to_vec();
            for operand in 0..2 {
                let rows = graph.ty(node.inputs[operand]).sizes[sizes.len() - 2];
                all.push(match along(operand, sizes.len() - 2) {
                    Some(own) => length_of(builder, own.length)?,
                    None => builder.constant(&Array::repeat(
                        DType::I64,
                        Scalar::Int(rows as i64),
                        Axes::default(),
                    )?)?,
                });
            }
            all.extend(inputs.get(3));
            Ok(Some(builder.node(Op::PartialAttention { scale, causal }, &all, &node.origin)?[0]))
        }
        _ => Ok(None),
    }
}
