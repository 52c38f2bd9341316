//! Fuses a bias, a residual and `relu` into the layer that they follow.

use super::graph::{Graph, Id, Kind};
use crate::kernel::elementwise::{Binary, Unary};

pub fn fuse(graph: &mut Graph) {
    let uses = graph.uses();
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        match *node.inputs {
            [from]
                if node.op_as() == Some(&Unary::Relu)
                    && graph.open_layer(from, &uses).is_some() =>
            {
                graph.absorb(from, id, "relu").relu = true;
            }
            // The later layer is tried first: the other's output is then there when it runs.
            [a, b] if node.op_as() == Some(&Binary::Add) => {
                let _ = fuse_add(graph, &uses, id, a.max(b), a.min(b))
                    || fuse_add(graph, &uses, id, a.min(b), a.max(b));
            }
            _ => {}
        }
    }
}

fn fuse_add(graph: &mut Graph, uses: &[usize], id: Id, from: Id, other: Id) -> bool {
    if graph.open_layer(from, uses).is_none() {
        return false;
    }
    if let Some(bias) = per_channel(graph, other) {
        let layer = graph.absorb(from, id, "bias");
        layer.bias.resize(bias.len(), 0.0);
        layer.bias.iter_mut().zip(bias).for_each(|(own, added)| *own += added);
    } else if graph.nodes[from].inputs.len() == 1 {
        graph.absorb(from, id, "add");
        graph.nodes[id].inputs.push(other);
    } else {
        return false;
    }
    true
}

/// The value for each channel, if `id` is a constant that varies along no other axis.
fn per_channel(graph: &Graph, id: Id) -> Option<Vec<f32>> {
    let Kind::Constant(array) = &graph.nodes[id].kind else { return None };
    let (sizes, strides) = (array.sizes(), array.layout.strides);
    let is_bias = array.len() > 0
        && (0..sizes.len()).all(|axis| axis == 1 || sizes[axis] == 1 || strides[axis] == 0);
    is_bias.then(|| (0..sizes[1]).map(|channel| array.strided()[channel * strides[1]]).collect())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, conv, graph_of, names, random};
    use super::*;
    use crate::{DynTensor, Result};

    fn fused(model: impl Fn(DynTensor) -> Result<DynTensor>) -> Vec<String> {
        assert_faithful(&[2, 3, 5, 5], &model);
        let mut graph = graph_of(&[2, 3, 5, 5], model);
        fuse(&mut graph);
        names(&graph)
    }

    #[test]
    fn a_residual_block_is_one_step() {
        let bias = random(&[3, 1, 1]).broadcast(&[2, 3, 5, 5]).unwrap();
        assert_eq!(
            fused(|x| (((conv(&x, 3, 1)? + &bias)? + 0.5)? + x)?.relu()),
            ["conv + bias + bias + add + relu"]
        );
    }

    #[test]
    fn the_later_of_two_layers_takes_the_sum() {
        assert_eq!(fused(|x| conv(&x, 3, 1)? + conv(&x, 3, 3)?), ["conv", "depthwise + add"]);
    }

    #[test]
    fn nothing_is_fused_past_an_activation_or_a_second_reader() {
        assert_eq!(fused(|x| conv(&x, 3, 1)?.relu()? + x), ["conv + relu", "add"]);
        assert_eq!(fused(|x| conv(&x, 3, 1).and_then(|y| &y + &y)), ["conv", "add"]);
        assert_eq!(fused(|x| (conv(&x, 3, 1)? + &x)? + x), ["conv + add", "add"]);
    }
}
