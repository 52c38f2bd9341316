//! Values, nodes and the graph, with its ops, builder and verifier.

mod builder;
mod eval;
pub mod geometry;
mod infer;
mod op;
mod origin;
mod partial;
pub mod signal;
mod tflite;
mod training;
mod verify;

pub use builder::Builder;
pub use op::{CustomFunction, Op, Requirement};
pub use origin::Origin;
pub use tflite::TfliteOp;
pub use training::Training;
pub(crate) use training::TrainingOp;

use crate::DType;
use crate::runtime::QuantParams;
use crate::tensor::{Array, Axes, Few, Layout};

/// A place in [`Graph::values`].
pub type ValueId = usize;
/// A place in [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Each after those that it is computed from.
    pub values: Vec<Value>,
    /// In the order of their outputs.
    pub nodes: Vec<Node>,
    /// The elements of the constants, each as an array of one axis. Tied weights are views of the same one.
    pub data: Vec<Array>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub states: Vec<State>,
}

/// The element type and the shape of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub dtype: DType,
    pub sizes: Axes,
}

impl TensorType {
    pub fn of(array: &Array) -> Self {
        Self { dtype: array.dtype(), sizes: array.sizes() }
    }

    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }

    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub fn with_sizes(self, sizes: Axes) -> Self {
        Self { sizes, ..self }
    }
}

impl std::fmt::Display for TensorType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.sizes)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub ty: TensorType,
    /// What its elements stand for. Only [`Op::Dequantize`] reads such a value.
    pub quant: Option<Quantization>,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantization {
    PerTensor(QuantParams),
    /// For a constant: the data of this number has a scale for each item along `axis`. The zero points are 0.
    PerChannel {
        axis: usize,
        scales: usize,
    },
    /// For a constant matrix of numbers from -8 to 7: that data has a scale for each item along `axis`, and within it for each `group`
    /// items of the other axis.
    Grouped {
        axis: usize,
        group: usize,
        scales: usize,
    },
    /// For a constant of `f16` or `bf16`.
    Half,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Input(usize),
    /// What the state of this number holds when a run starts.
    State(usize),
    /// A view of the data of this number.
    Constant {
        data: usize,
        layout: Layout,
    },
    Node(NodeId),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Few<ValueId>,
    pub outputs: Few<ValueId>,
    pub origin: Origin,
}

impl Node {
    pub fn name(&self) -> String {
        self.origin.ops.join(" + ")
    }
}

/// A named input or output.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub value: ValueId,
    /// The scale and the zero point that an imported model gives its integers. They are only for its users to read.
    pub quantization: Option<(f32, i32)>,
    /// For an input, the axis whose length each run gives.
    pub length_axis: Option<usize>,
    /// For an output of a stream, the items that come before the whole run's first. It is only for its users to read.
    pub delay: Option<usize>,
}

impl Port {
    pub fn new(name: String, value: ValueId) -> Self {
        Self { name, value, quantization: None, length_axis: None, delay: None }
    }
}

/// A tensor that outlives a run.
#[derive(Clone, Debug)]
pub struct State {
    pub name: String,
    /// What a run reads.
    pub value: ValueId,
    /// The constant that a reset gives it.
    pub initial: ValueId,
    /// What a run leaves for the next.
    pub next: ValueId,
}

/// Where a value is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    /// By nodes, as an output, or as a state's next value.
    pub count: usize,
    last: Option<NodeId>,
}

impl Uses {
    /// The node that reads it, if nothing else does.
    pub fn only_reader(&self) -> Option<NodeId> {
        self.last.filter(|_| self.count == 1)
    }
}

impl Graph {
    /// Frees the room that it was built with, for a graph that is kept.
    pub fn shrink_to_fit(&mut self) {
        self.values.shrink_to_fit();
        self.nodes.shrink_to_fit();
        self.nodes.iter_mut().for_each(|node| node.origin.ops.shrink_to_fit());
    }

    pub fn ty(&self, value: ValueId) -> TensorType {
        self.values[value].ty
    }

    pub fn types(&self, values: &[ValueId]) -> Few<TensorType> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        let Source::Node(node) = self.values[value].source else { return None };
        Some(&self.nodes[node])
    }

    pub fn is_constant(&self, value: ValueId) -> bool {
        matches!(self.values[value].source, Source::Constant { .. })
    }

    pub fn constant(&self, value: ValueId) -> Option<Array> {
        let Source::Constant { data, layout } = self.values[value].source else { return None };
        Some(view_of(&self.data[data], layout))
    }

    /// The one number of which the constant `value` is made.
    pub fn scalar(&self, value: ValueId) -> Option<f32> {
        let array = self.constant(value)?;
        (array.dtype() == DType::F32 && array.layout.is_repeated()).then(|| array.strided()[0])
    }

    /// The constant that `value` is, or is dequantized from.
    pub fn weight(&self, value: ValueId) -> Option<ValueId> {
        let stored = match self.producer(value) {
            Some(Node { op: Op::Dequantize {}, inputs, .. }) => inputs[0],
            _ => value,
        };
        self.is_constant(stored).then_some(stored)
    }

    /// What outlives a run: the outputs, and the states' next values.
    pub fn results(&self) -> impl Iterator<Item = ValueId> {
        self.outputs.iter().map(|port| port.value).chain(self.states.iter().map(|state| state.next))
    }

    /// Whether it has tensors that stand for floats.
    pub fn is_quantized(&self) -> bool {
        self.values.iter().any(|value| matches!(value.quant, Some(Quantization::PerTensor(_))))
    }

    pub fn uses(&self) -> Vec<Uses> {
        let mut uses = vec![Uses::default(); self.values.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            for &input in &node.inputs {
                uses[input] = Uses { count: uses[input].count + 1, last: Some(id) };
            }
        }
        self.results().for_each(|value| uses[value].count += 1);
        uses
    }
}

/// The view `layout` of an array of one axis.
pub fn view_of(data: &Array, layout: Layout) -> Array {
    data.view(Layout { offset: data.layout.offset + layout.offset, ..layout })
}
