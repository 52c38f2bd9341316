//! Lets a linear layer read flattened images as they lie, channels last, by reordering its weight.

use super::graph::{Graph, Id, Kind, Layer, Sums};
use crate::kernels::elementwise::{Binary, Unary};
use crate::ops::layout::view::View;
use crate::ops::pool::avg_pool::AvgPool;
use crate::ops::pool::max_pool::MaxPool;

pub fn flatten(graph: &mut Graph) {
    let uses = graph.uses();
    for id in 0..graph.nodes.len() {
        let Some(&flat) = graph.nodes[id].inputs.first() else { continue };
        let Some(View::Reshape(_)) = graph.nodes[flat].op_as() else { continue };
        let images = graph.nodes[flat].inputs[0];
        let sizes = graph.nodes[images].sizes;
        let suits = uses[flat] == 1
            && is_channels_last(graph, images)
            && graph.nodes[flat].sizes.first() == sizes.first();
        let columns = graph.nodes[id].sizes.last().copied().unwrap_or(0);
        if let Kind::Layer(Layer { sums: Sums::Linear, weight, .. }) = &mut graph.nodes[id].kind
            && suits
            && sizes.len() > 2
            && !sizes.contains(&0)
        {
            let (channels, pixels) = (sizes[1], sizes[2..].iter().product::<usize>());
            let row = |at: usize| {
                &weight[(at % channels * pixels + at / channels) * columns..][..columns]
            };
            *weight = (0..channels * pixels).flat_map(row).copied().collect();
            graph.nodes[flat].kind = Kind::Flatten;
        }
    }
}

/// A wrong guess costs a copy.
fn is_channels_last(graph: &Graph, mut id: Id) -> bool {
    while graph.nodes[id].op_as::<Unary>().is_some() || graph.nodes[id].op_as::<Binary>().is_some()
    {
        id = graph.nodes[id].inputs[0];
    }
    let node = &graph.nodes[id];
    matches!(node.kind, Kind::Layer(_) | Kind::Norm(_))
        || node.op_as::<MaxPool>().is_some()
        || node.op_as::<AvgPool>().is_some()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, conv, program_of, random, steps};
    use crate::DynTensor;

    #[test]
    fn images_are_not_copied_for_a_linear_layer_of_any_size() {
        for (batch, columns) in [(1, 300), (3, 5)] {
            let weight = random(&[4 * 25, columns]);
            let model =
                |x: DynTensor| conv(&x, 4, 1)?.tanh()?.reshape(&[batch, 100])?.matmul(&weight);
            assert_faithful(&[batch, 1, 5, 5], model);
            assert_eq!(
                steps(&program_of(&[batch, 1, 5, 5], model)),
                ["pad", "conv", "tanh", "linear"]
            );
        }
    }
}
