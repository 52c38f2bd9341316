//! Finds each convolution or matrix product with constant weights, and the ops after it that nothing else needs.
//!
//! This changes no graph. Quantization rounds nothing inside a layer, and a back end makes one step of it.

use super::ir::Uses;
use super::{Graph, Node, NodeId, Op, ValueId};
use crate::DType;
use crate::runtime::{Activation, Binary, Unary};
use crate::shape::WindowSizes;

#[derive(Clone, Debug)]
pub struct Layer {
    /// The convolution or product, and then the others in their order.
    pub nodes: Vec<NodeId>,
    pub residual: Option<ValueId>,
    pub activation: Activation,
    /// A max pool of 2×2 pixels. A layer that has one has no residual.
    pub pool: Option<NodeId>,
    pub output: ValueId,
}

impl Layer {
    pub fn head<'a>(&self, graph: &'a Graph) -> &'a Node {
        &graph.nodes[self.nodes[0]]
    }

    /// The ops that it stands for.
    pub fn name(&self, graph: &Graph) -> String {
        let nodes = self.nodes.iter().map(|&node| &graph.nodes[node]);
        nodes
            .filter(|node| node.op.as_view().is_none())
            .map(Node::name)
            .collect::<Vec<_>>()
            .join(" + ")
    }
}

pub struct Layers {
    layers: Vec<Layer>,
    by_node: Vec<Option<usize>>,
}

/// Whether `node` is a convolution or a product of matrices in `f32`.
pub fn is_product(graph: &Graph, node: &Node) -> bool {
    let ty = graph.ty(node.outputs[0]);
    let has_weights = match node.op {
        Op::MatMul {} => ty.sizes.len() == 2,
        ref other => matches!(other, Op::Conv { .. } | Op::ConvTranspose { .. }),
    };
    has_weights && ty.dtype == DType::F32
}

/// The same, if its other operands are constants.
pub fn is_head(graph: &Graph, node: &Node) -> bool {
    is_product(graph, node)
        && graph.weight(node.inputs[1]).is_some()
        && node.inputs.get(2).is_none_or(|&bias| graph.is_constant(bias))
}

/// Whether `windows` are 2×2 pixels that neither overlap nor reach past the image.
fn halves(windows: &[WindowSizes]) -> bool {
    let [one, two] = [1, 2].map(|size| WindowSizes::new(size).with_stride(size));
    windows == [two, two] || windows == [one, two, two]
}

impl Layers {
    /// `can_pool` says which convolutions may take a pool.
    pub fn find(graph: &Graph, uses: &[Uses], can_pool: &dyn Fn(&Node) -> bool) -> Self {
        Self::starting_at(graph, uses, &|node| is_head(graph, node), can_pool)
    }

    /// The same for the [products](is_product) that `is_head` chooses.
    pub fn starting_at(
        graph: &Graph,
        uses: &[Uses],
        is_head: &dyn Fn(&Node) -> bool,
        can_pool: &dyn Fn(&Node) -> bool,
    ) -> Self {
        let mut all = Self { layers: Vec::new(), by_node: vec![None; graph.nodes.len()] };
        // The layer that each value is the output of, while only one node reads it.
        let mut open = vec![None; graph.values.len()];
        for (id, node) in graph.nodes.iter().enumerate() {
            let index = if is_head(node) {
                let (activation, output) = (Activation::None, node.outputs[0]);
                all.layers.push(Layer {
                    nodes: Vec::new(),
                    residual: None,
                    activation,
                    pool: None,
                    output,
                });
                Some(all.layers.len() - 1)
            } else {
                // The later layer is tried first: the other's output is then there when it runs.
                let mut candidates: Vec<usize> =
                    node.inputs.iter().take(2).filter_map(|&input| open[input]).collect();
                candidates
                    .sort_unstable_by_key(|&index| std::cmp::Reverse(all.layers[index].output));
                candidates
                    .into_iter()
                    .find(|&index| absorbs(graph, &mut all.layers[index], id, can_pool))
            };
            if let Some(index) = index {
                let layer = &mut all.layers[index];
                layer.nodes.push(id);
                (layer.output, all.by_node[id]) = (node.outputs[0], Some(index));
                open[layer.output] = uses[layer.output].only_reader().map(|_| index);
            }
        }
        all
    }

    /// The layer that `node` is part of.
    pub fn of(&self, node: NodeId) -> Option<&Layer> {
        self.by_node[node].map(|index| &self.layers[index])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter()
    }
}

/// Makes `layer` do what the node `id` does with its output, if it can.
fn absorbs(graph: &Graph, layer: &mut Layer, id: NodeId, can_pool: &dyn Fn(&Node) -> bool) -> bool {
    let (head, node) = (layer.head(graph), &graph.nodes[id]);
    let (is_linear, is_bare) =
        (layer.activation == Activation::None, layer.residual.is_none() && layer.pool.is_none());
    match node.op {
        // A product's rows follow each other, whatever their shape.
        Op::Reshape { .. } if matches!(head.op, Op::MatMul {}) => {}
        // Clipping and pooling give the same in either order.
        Op::Unary { function: Unary::Relu } if is_linear => layer.activation = Activation::Relu,
        Op::Unary { function: Unary::Relu6 } if is_linear => layer.activation = Activation::Relu6,
        Op::MaxPool { ref windows }
            if is_bare
                && halves(windows)
                && matches!(head.op, Op::Conv { groups: 1, .. })
                && can_pool(head) =>
        {
            layer.pool = Some(id);
        }
        Op::Binary { function: Binary::Add } if is_linear && is_bare => {
            let other = node.inputs[usize::from(node.inputs[0] == layer.output)];
            let is_broadcast =
                matches!(graph.producer(other), Some(Node { op: Op::Broadcast { .. }, .. }));
            if is_broadcast || graph.is_constant(other) {
                return false;
            }
            layer.residual = Some(other);
        }
        _ => return false,
    }
    true
}
