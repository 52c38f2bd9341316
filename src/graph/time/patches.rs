//! Computes a network's first layers in patches: bands of lines, each from the input to some later image. The large images between
//! are then never whole. Neighbouring patches compute the lines that both need twice.

use std::ops::Range;

use super::axes::{Sliding, source};
use crate::Result;
use crate::graph::ir::TfliteOp;
use crate::graph::layers::Layers;
use crate::graph::passes::{Rewrite, prune};
use crate::graph::quantize::params::QuantType;
use crate::graph::{Graph, Node, Op, ValueId};

/// Convolutions have their lines on this axis.
const HEIGHT: usize = 2;

/// Some items along an axis.
type Lines = (usize, Range<usize>);

/// The op that gives those lines of the output of `node`, and the lines that it reads of each operand, unless that is whole.
fn part(graph: &Graph, node: &Node, (axis, lines): &Lines) -> Option<(Op, Vec<Option<Lines>>)> {
    let sources = Vec::from_iter(
        (0..node.inputs.len())
            .map(|operand| Some((source(graph, node, operand, *axis)?, lines.clone()))),
    );
    if sources[0].is_some() && node.outputs.len() == 1 && !matches!(node.op, Op::Broadcast { .. }) {
        return Some((node.op.clone(), sources));
    }
    let (sliding, size) = (Sliding::of(graph, node, *axis)?, graph.ty(node.inputs[0]).sizes[*axis]);
    let (before, stride, mut op) =
        (sliding.window.padding_for(size)?[0], sliding.window.stride, sliding.unpadded.clone());
    let padded = lines.start * stride..(lines.end - 1) * stride + sliding.reach() + 1;
    let inside = padded.start.max(before)..padded.end.min(before + size);
    let (Op::Conv { windows, .. }
    | Op::MaxPool { windows }
    | Op::AvgPool { windows, .. }
    | Op::Tflite {
        op:
            TfliteOp::Conv { windows, .. }
            | TfliteOp::MaxPool { windows }
            | TfliteOp::SumPool { windows, .. },
    }) = &mut op
    else {
        return None;
    };
    if inside.is_empty() || sliding.window.ceil_mode {
        return None;
    }
    windows[axis - HEIGHT] = windows[axis - HEIGHT]
        .with_uneven_padding(inside.start - padded.start, padded.end - inside.end);
    let mut sources = vec![None; node.inputs.len()];
    sources[0] = Some((*axis, inside.start - before..inside.end - before));
    Some((op, sources))
}

/// The images at which the patches can end: outputs of whole layers, each line of which comes from a few lines of the input.
pub fn ends(graph: &Graph) -> Vec<ValueId> {
    let (uses, mut axes) = (graph.uses(), vec![Vec::new(); graph.values.len()]);
    let (layers, mut all) = (Layers::find(graph, &uses, &|_| false), Vec::new());
    graph
        .inputs
        .iter()
        .for_each(|port| axes[port.value] = (0..graph.ty(port.value).sizes.len()).collect());
    let mut has_slid = vec![false; graph.values.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        let (out, sizes) = (node.outputs[0], graph.ty(node.outputs[0]).sizes);
        let is_local = |&axis: &usize| {
            let sources = part(graph, node, &(axis, 0..sizes[axis].max(1)))
                .map(|own| own.1)
                .unwrap_or_default();
            let computed = Vec::from_iter(
                node.inputs.iter().zip(sources).filter(|(own, _)| !axes[**own].is_empty()),
            );
            !computed.is_empty()
                && computed.iter().all(|(own, lines)| {
                    lines.as_ref().is_some_and(|(axis, _)| axes[**own].contains(axis))
                })
        };
        axes[out] = (0..sizes.len()).filter(is_local).collect();
        has_slid[out] = node.inputs.iter().any(|&own| has_slid[own])
            || sizes.len() == 4 && Sliding::of(graph, node, HEIGHT).is_some();
        let is_rounded = uses[out]
            .only_reader()
            .is_some_and(|own| matches!(graph.nodes[own].op, Op::Quantize { .. }));
        let is_whole = layers.of(id).is_none_or(|layer| layer.output == out)
            && !is_rounded
            && !matches!(node.op, Op::Quantize { .. } | Op::Permute { .. });
        if is_whole
            && has_slid[out]
            && sizes.len() == 4
            && sizes[HEIGHT] > 1
            && axes[out].contains(&HEIGHT)
        {
            all.push(out);
        }
    }
    all
}

/// `graph`, with the image `end` computed in so many patches. `None` if it cannot be.
pub fn in_patches(graph: &Graph, end: ValueId, count: usize) -> Result<Option<Graph>> {
    let (mut rewrite, height) = (Rewrite::new(graph)?, graph.ty(end).sizes[HEIGHT]);
    for (id, node) in graph.nodes.iter().enumerate() {
        rewrite.copy(node)?;
        if node.outputs[0] != end {
            continue;
        }
        let bands = (0..count).map(|index| index * height / count..(index + 1) * height / count);
        let patches = bands
            .map(|lines| patch(&mut rewrite, &graph.nodes[..=id], lines))
            .collect::<Result<Option<Vec<_>>>>()?;
        let Some(patches) = patches else { return Ok(None) };
        let whole = rewrite.builder.apply(Op::Concat { axis: HEIGHT }, &patches)?;
        let integers = QuantType::of(&graph.values[node.inputs[0]]);
        let whole = integers.map_or(Ok(whole), |own| own.round(&mut rewrite.builder, whole))?;
        rewrite.set(end, whole);
    }
    prune(rewrite.finish()?).map(Some)
}

/// Those `lines` of the output of the last of `nodes`.
fn patch(
    rewrite: &mut Rewrite<'_>,
    nodes: &[Node],
    lines: Range<usize>,
) -> Result<Option<ValueId>> {
    let (graph, end) = (rewrite.old, nodes[nodes.len() - 1].outputs[0]);
    let (mut needed, mut parts) = (vec![None::<Lines>; graph.values.len()], Vec::new());
    needed[end] = Some((HEIGHT, lines));
    for node in nodes.iter().rev() {
        let Some((op, sources)) =
            needed[node.outputs[0]].as_ref().and_then(|lines| part(graph, node, lines))
        else {
            continue;
        };
        for (&input, (axis, lines)) in
            node.inputs.iter().zip(&sources).filter_map(|(input, own)| Some((input, own.as_ref()?)))
        {
            let known = needed[input].get_or_insert((*axis, lines.clone()));
            if known.0 != *axis {
                return Ok(None);
            }
            known.1 = known.1.start.min(lines.start)..known.1.end.max(lines.end);
        }
        parts.push((node, op, sources));
    }
    // Each new value, with the first line that it has.
    let mut made = vec![None; graph.values.len()];
    for (node, op, sources) in parts.into_iter().rev() {
        let mut inputs = Vec::new();
        for (&input, source) in node.inputs.iter().zip(sources) {
            let whole = rewrite.get(input)?;
            let (value, first) = made[input].unwrap_or((whole, 0));
            inputs.push(match source {
                Some((axis, lines)) => rewrite.builder.apply(
                    Op::Narrow { axis, start: lines.start - first, len: lines.len() },
                    &[value],
                )?,
                None => whole,
            });
        }
        let value = rewrite.builder.node(op, &inputs, &node.origin)?[0];
        made[node.outputs[0]] =
            needed[node.outputs[0]].as_ref().map(|(_, lines)| (value, lines.start));
    }
    Ok(made[end].map(|(value, _)| value))
}
