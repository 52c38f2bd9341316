//! From the record of ops to a graph. This is also constant folding: an input of a recorded op
//! that does not depend on the model's input has been computed already, and is kept as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::{Graph, Id, Kind, Layer, Node, Norm, Sums};
use super::program::Port;
use crate::autograd::reroute::Reroute;
use crate::kernels::gemm::epilogue::Clip;
use crate::ops::conv::backward::flipped;
use crate::ops::conv::{Conv, InputGradient, weight_order};
use crate::ops::layout::view::View;
use crate::ops::matmul::Multiply;
use crate::ops::norm::batch_norm::Normalise;
use crate::tensor::trace::{self, Source};
use crate::tensor::{self, Array, Axes, NodeId, RawTensor};
use crate::{DType, Result};

/// Runs `forward` on `inputs`, and returns the graph of what its outputs depend on.
pub fn capture(
    inputs: Vec<RawTensor>,
    forward: &mut dyn FnMut(Vec<RawTensor>) -> Vec<RawTensor>,
) -> Result<Graph> {
    let ports =
        inputs.iter().map(|input| Port { sizes: input.sizes(), dtype: input.dtype() }).collect();
    trace::run(inputs, forward, |outputs| {
        let mut graph = Graph { inputs: ports, ..Graph::default() };
        let mut ids = BTreeMap::new();
        for (recorded, sizes, dtype) in reachable(outputs).into_values() {
            let id = add(&mut graph, &ids, recorded, sizes, dtype)?;
            ids.insert(recorded.id, id);
        }
        for output in outputs {
            let id = match output.node.as_ref().filter(|_| output.is_traced()) {
                Some(node) => ids[&node.id],
                None => constant(&mut graph, &output.array),
            };
            graph.outputs.push(id);
        }
        Ok(graph)
    })
}

/// The traced nodes that `outputs` depend on, in the order in which they ran.
fn reachable(outputs: &[RawTensor]) -> BTreeMap<NodeId, (&tensor::Node, Axes, DType)> {
    let mut found = BTreeMap::new();
    let mut waiting: Vec<_> =
        outputs.iter().map(|output| (&output.node, output.sizes(), output.dtype())).collect();
    while let Some((node, sizes, dtype)) = waiting.pop() {
        if let Some(node) = node.as_deref().filter(|node| node.trace.is_some())
            && found.insert(node.id, (node, sizes, dtype)).is_none()
        {
            // The other input only takes the gradient.
            let read = if node.op.downcast::<Reroute>().is_some() {
                &node.inputs[..1]
            } else {
                &node.inputs
            };
            waiting.extend(read.iter().map(|edge| (&edge.node, edge.sizes, edge.dtype)));
        }
    }
    found
}

fn constant(graph: &mut Graph, array: &Array) -> Id {
    graph.push(Node {
        kind: Kind::Constant(array.clone()),
        inputs: Vec::new(),
        sizes: array.sizes(),
        dtype: array.dtype(),
    })
}

fn add(
    graph: &mut Graph,
    ids: &BTreeMap<NodeId, Id>,
    recorded: &tensor::Node,
    sizes: Axes,
    dtype: DType,
) -> Result<Id> {
    if let Some(Source(index)) = recorded.op.downcast() {
        return Ok(graph.push(Node {
            kind: Kind::Input(*index),
            inputs: Vec::new(),
            sizes,
            dtype,
        }));
    }
    let traced =
        |edge: &tensor::Edge| edge.node.as_ref().and_then(|node| ids.get(&node.id)).copied();
    let constants: Option<Vec<_>> = recorded.inputs[1..]
        .iter()
        .map(|edge| edge.value.as_ref().filter(|_| traced(edge).is_none()))
        .collect();
    if let (Some(x), Some(constants), DType::F32) = (traced(&recorded.inputs[0]), constants, dtype)
        && let Some(kind) = with_weights(recorded, &constants)?
    {
        return Ok(graph.push(Node { kind, inputs: vec![x], sizes, dtype }));
    }
    let mut input = |edge: &tensor::Edge| {
        traced(edge).unwrap_or_else(|| {
            constant(graph, edge.value.as_ref().expect("a traced op keeps its constants"))
        })
    };
    if recorded.is_watched()
        || recorded.op.downcast::<Reroute>().is_some()
        || matches!(recorded.op.downcast(), Some(View::Detach | View::Arrange(_)))
    {
        return Ok(input(&recorded.inputs[0]));
    }
    let inputs = recorded.inputs.iter().map(input).collect();
    Ok(graph.push(Node { kind: Kind::Op(Arc::clone(&recorded.op)), inputs, sizes, dtype }))
}

/// The ops that later passes merge, given all their inputs but the first as `constants`.
fn with_weights(recorded: &tensor::Node, constants: &[&Array]) -> Result<Option<Kind>> {
    let values = |array: &Array| array.contiguous().map(|array| array.dense::<f32>().to_vec());
    let layer = |sums, weight, name: &str| {
        let bias = constants.get(1).map_or(Ok(Vec::new()), |bias| values(bias))?;
        Ok(Some(Kind::Layer(Layer {
            sums,
            weight,
            bias,
            clip: Clip::None,
            pooled: false,
            name: name.to_owned(),
        })))
    };
    if let Some(conv) = recorded.op.downcast::<Conv>() {
        let weight = constants[0].arranged(&weight_order(constants[0].sizes().len()))?;
        let name = if conv.is_depthwise() { "depthwise" } else { "conv" };
        layer(Sums::Conv(*conv), weight.dense().to_vec(), name)
    } else if let Some(InputGradient(conv)) = recorded.op.downcast() {
        let sums = conv.reversed().map_or(Sums::Transposed(*conv), Sums::Conv);
        layer(sums, flipped::<f32>(conv, constants[0])?.dense().to_vec(), "conv_transpose")
    } else if recorded.op.downcast::<Multiply>().is_some() && constants[0].sizes().len() == 2 {
        layer(Sums::Linear, values(constants[0])?, "linear")
    } else if let Some(norm) = recorded.op.downcast::<Normalise>() {
        let [_, scale] = norm.scales(constants[0], constants[3])?;
        Ok(Some(Kind::Norm(Norm {
            centre: values(constants[2])?,
            scale,
            shift: values(constants[1])?,
        })))
    } else {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{graph_of, names, random};

    #[test]
    fn what_depends_only_on_weights_is_a_constant() {
        let weight = random(&[3, 2]).tracked();
        let graph =
            graph_of(&[4, 3], |x| x.matmul(&weight.clone().exp()?.softmax(0)?)? + weight.sum()?);
        assert_eq!(names(&graph), ["linear", "add"]);
    }

    #[test]
    fn what_no_output_needs_is_left_out() {
        let graph = graph_of(&[4], |x| {
            let _unused = x.clone().exp()?;
            x.detach().tracked().contiguous()?.tanh()
        });
        assert_eq!(names(&graph), ["tanh"]);
    }
}
