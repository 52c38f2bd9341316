//! A model as ops on whole tensors, before layouts and memory are chosen.

use std::sync::Arc;

use super::program::Port;
use crate::DType;
use crate::kernels::gemm::POOL;
use crate::kernels::gemm::epilogue::Clip;
use crate::ops::conv::Conv;
use crate::tensor::{Array, Axes, Op};

/// A node's place in [`Graph::nodes`].
pub type Id = usize;

#[derive(Debug, Default)]
pub struct Graph {
    pub inputs: Vec<Port>,
    /// Each after its inputs.
    pub nodes: Vec<Node>,
    pub outputs: Vec<Id>,
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub inputs: Vec<Id>,
    pub sizes: Axes,
    pub dtype: DType,
}

#[derive(Debug)]
pub enum Kind {
    Input(usize),
    Constant(Array),
    /// Its inputs are the images or rows and, if one was fused, a residual.
    Layer(Layer),
    Norm(Norm),
    /// Makes a row of each image, pixel by pixel.
    Flatten,
    /// Any other op, as it was recorded.
    Op(Arc<dyn Op>),
    /// Merged into a later node.
    Removed,
}

/// A convolution or matrix product with constant `f32` weights. Its channels are axis 1.
#[derive(Debug)]
pub struct Layer {
    pub sums: Sums,
    /// A row for each term of the sums, and a column for each output channel.
    pub weight: Vec<f32>,
    /// One number per output channel, or none.
    pub bias: Vec<f32>,
    pub clip: Clip,
    /// Whether it ends in the maximum of each 2×2 pixels. It then has no residual.
    pub pooled: bool,
    /// The ops that it stands for.
    pub name: String,
}

impl Layer {
    /// Those of its plain sums, if its output is `port`.
    pub fn multiply_adds(&self, port: Port) -> usize {
        let sums = port.len().saturating_mul(if self.pooled { POOL } else { 1 });
        sums.saturating_mul(self.weight.len() / port.sizes[1].max(1))
    }
}

/// Which products a layer adds up.
#[derive(Clone, Copy, Debug)]
pub enum Sums {
    Linear,
    Conv(Conv),
    /// The input gradient of this convolution. The weight has its taps backwards.
    Transposed(Conv),
}

/// Batch norm with constant statistics: `(x - centre) * scale + shift`, channel by channel.
#[derive(Debug)]
pub struct Norm {
    pub centre: Vec<f32>,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
}

impl Node {
    pub fn port(&self) -> Port {
        Port { sizes: self.sizes, dtype: self.dtype }
    }

    pub fn op_as<T: Op>(&self) -> Option<&T> {
        let Kind::Op(op) = &self.kind else { return None };
        op.downcast()
    }
}

impl Graph {
    pub fn push(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// How often each node is read, as an input or as an output of the graph.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        self.nodes
            .iter()
            .flat_map(|node| &node.inputs)
            .chain(&self.outputs)
            .for_each(|&id| uses[id] += 1);
        uses
    }

    /// The layer `id`, if what follows it can still be merged in: nothing else reads it, and it
    /// does not end in an activation or a pool.
    pub fn open_layer(&self, id: Id, uses: &[usize]) -> Option<&Layer> {
        match &self.nodes[id].kind {
            Kind::Layer(layer) if uses[id] == 1 && layer.clip == Clip::None && !layer.pooled => {
                Some(layer)
            }
            _ => None,
        }
    }

    /// Moves the layer `from` into the place of `reader`, whose op `name` it will now do too.
    pub fn absorb(&mut self, from: Id, reader: Id, name: &str) -> &mut Layer {
        self.nodes[reader].kind = std::mem::replace(&mut self.nodes[from].kind, Kind::Removed);
        self.nodes[reader].inputs = std::mem::take(&mut self.nodes[from].inputs);
        let Kind::Layer(layer) = &mut self.nodes[reader].kind else {
            unreachable!("only layers absorb")
        };
        layer.name.extend([" + ", name]);
        layer
    }
}
