//! Folds batch norm into the weights and bias of the layer before it.

use super::graph::{Graph, Kind};

pub fn fold_norm(graph: &mut Graph) {
    let uses = graph.uses();
    for id in 0..graph.nodes.len() {
        let (Kind::Norm(_), &[from]) = (&graph.nodes[id].kind, graph.nodes[id].inputs.as_slice())
        else {
            continue;
        };
        // A residual would have to be scaled too.
        if graph.open_layer(from, &uses).is_none() || graph.nodes[from].inputs.len() > 1 {
            continue;
        }
        let Kind::Norm(norm) = std::mem::replace(&mut graph.nodes[id].kind, Kind::Removed) else {
            unreachable!()
        };
        let layer = graph.absorb(from, id, "batch_norm");
        for row in layer.weight.chunks_exact_mut(norm.scale.len()) {
            row.iter_mut().zip(&norm.scale).for_each(|(weight, scale)| *weight *= scale);
        }
        layer.bias.resize(norm.scale.len(), 0.0);
        for (channel, bias) in layer.bias.iter_mut().enumerate() {
            *bias = (*bias - norm.centre[channel]) * norm.scale[channel] + norm.shift[channel];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, conv, graph_of, names, norm};
    use super::*;
    use crate::{DynTensor, Result};

    fn folded(model: impl Fn(DynTensor) -> Result<DynTensor>) -> Vec<String> {
        assert_faithful(&[2, 3, 5, 5], &model);
        let mut graph = graph_of(&[2, 3, 5, 5], model);
        fold_norm(&mut graph);
        names(&graph)
    }

    #[test]
    fn folds_into_the_layer_before() {
        assert_eq!(folded(|x| norm(norm(conv(&x, 4, 1)?)?)), ["conv + batch_norm + batch_norm"]);
    }

    #[test]
    fn leaves_a_layer_that_something_else_reads() {
        let shared = |x| conv(&x, 4, 1).and_then(|y| norm(y.clone())? * y);
        assert_eq!(folded(shared), ["conv", "batch_norm", "mul"]);
    }

    #[test]
    fn does_not_cross_an_activation() {
        assert_eq!(folded(|x| norm(conv(&x, 4, 1)?.relu()?)), ["conv", "relu", "batch_norm"]);
    }
}
