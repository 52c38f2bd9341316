//! What quantization knows of an `f32` graph before it sees any data.

use std::collections::{HashMap, HashSet};

use super::Site;
use crate::DType;
use crate::graph::ir::Uses;
use crate::graph::layers::{Layer, Layers};
use crate::graph::{Graph, Node, NodeId, Op, Source, ValueId};
use crate::runtime::{Binary, Unary};

/// Where the only reader of a tensor stops telling its values apart, so that it needs no range there.
#[derive(Clone, Copy, Debug)]
pub enum Saturation {
    /// Far below each row's largest. It has the softmax's own operand.
    Softmax { operand: ValueId, axis: usize },
    /// Outside this range for 8 bits, and twice this for 16.
    Outside([f32; 2]),
}

pub struct Structure<'a> {
    pub graph: &'a Graph,
    pub uses: Vec<Uses>,
    pub layers: Layers,
    /// For each sum that only a `relu` or a `relu6` reads, that reader's output. The sum takes its range, and so
    /// clips by saturating.
    clipped: HashMap<ValueId, ValueId>,
    /// For each value, the first that had the same elements.
    roots: Vec<ValueId>,
    /// For each next value of a state that is kept in integers, that state.
    carried: HashMap<ValueId, ValueId>,
    /// The states that are kept in integers: those that layers read or write.
    pub integer_states: HashSet<ValueId>,
    /// The keys of what recurrent layers read, which takes 16 bits.
    pub wide: HashSet<ValueId>,
    /// By key.
    pub saturations: HashMap<ValueId, Saturation>,
}

/// Whether each element of the output of `op` is one of an operand's.
fn only_picks(op: &Op) -> bool {
    op.only_moves()
        || matches!(op, Op::Concat { .. } | Op::Scatter { add: false, .. } | Op::Select {})
}

impl<'a> Structure<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let uses = graph.uses();
        let (layers, roots) =
            (Layers::find(graph, &uses, &|_| true), (0..graph.values.len()).collect());
        let (clipped, carried, integer_states, wide, saturations) = Default::default();
        let mut own = Self {
            graph,
            uses,
            layers,
            clipped,
            roots,
            carried,
            integer_states,
            wide,
            saturations,
        };
        for (id, node) in
            graph.nodes.iter().enumerate().filter(|&(id, _)| own.layers.of(id).is_none())
        {
            let (output, reader) = (node.outputs[0], own.uses[node.outputs[0]].only_reader());
            match (&node.op, reader.map(|reader| &graph.nodes[reader])) {
                (Op::Reshape { .. } | Op::Permute { .. } | Op::Broadcast { .. }, _) => {
                    own.roots[output] = own.roots[graph.nodes[id].inputs[0]];
                }
                (
                    Op::Binary { function: Binary::Add | Binary::Sub },
                    Some(Node {
                        op: Op::Unary { function: Unary::Relu | Unary::Relu6 },
                        outputs,
                        ..
                    }),
                ) => drop(own.clipped.insert(output, outputs[0])),
                _ => {}
            }
        }
        own.find_states();
        own.find_saturations();
        own
    }

    /// The values that `ends` are picked from, and themselves.
    fn picked_from(&self, ends: impl Iterator<Item = ValueId>) -> HashSet<ValueId> {
        let mut all: HashSet<_> = ends.collect();
        for node in self.graph.nodes.iter().rev().filter(|node| only_picks(&node.op)) {
            if all.contains(&node.outputs[0]) {
                all.extend(&node.inputs);
            }
        }
        all
    }

    fn find_states(&mut self) {
        let (graph, mut written, mut read) = (self.graph, HashSet::new(), Vec::new());
        for (id, node) in graph.nodes.iter().enumerate() {
            if self.layers.of(id).is_some()
                || matches!(node.op, Op::Rnn { .. } | Op::Attention { .. })
            {
                read.extend(&node.inputs);
                written.insert(node.outputs[0]);
            } else if only_picks(&node.op)
                && node.inputs.iter().any(|input| written.contains(input))
            {
                written.insert(node.outputs[0]);
            }
        }
        let read = self.picked_from(read.into_iter());
        for state in graph.states.iter().filter(|state| graph.ty(state.value).dtype == DType::F32) {
            if read.contains(&state.value) || written.contains(&state.next) {
                self.integer_states.insert(state.value);
                if graph.producer(self.point(state.next)).is_some() {
                    self.carried.entry(self.point(state.next)).or_insert(state.value);
                }
            }
        }
        let recurrent = graph.nodes.iter().filter(|node| matches!(node.op, Op::Rnn { .. }));
        let wide = self.picked_from(recurrent.flat_map(|node| [node.inputs[0], node.inputs[3]]));
        self.wide = wide.into_iter().map(|value| self.key(value)).collect();
    }

    fn find_saturations(&mut self) {
        for node in &self.graph.nodes {
            let operand = node.inputs[0];
            let saturation = match node.op {
                Op::Softmax { log: false, axis } if self.graph.ty(operand).len() > 0 => {
                    Saturation::Softmax { operand, axis }
                }
                Op::Unary { function } => Saturation::Outside(match function {
                    Unary::Sigmoid => [-8.0, 8.0],
                    Unary::Tanh => [-4.0, 4.0],
                    Unary::Hardsigmoid => [-3.1, 3.1],
                    Unary::Gelu | Unary::GeluTanh | Unary::Hardswish => [-4.0, f32::INFINITY],
                    Unary::Silu => [-10.0, f32::INFINITY],
                    _ => continue,
                }),
                _ => continue,
            };
            let (mut value, key) = (operand, self.key(operand));
            while self.uses[value].count == 1 && self.roots[value] != value {
                value = self.graph.producer(value).expect("it is a view").inputs[0];
            }
            if value == key && self.uses[value].count == 1 && !self.integer_states.contains(&key) {
                self.saturations.insert(key, saturation);
            }
        }
    }

    /// Where rounding `value` takes effect.
    pub fn point(&self, value: ValueId) -> ValueId {
        *self.clipped.get(&self.roots[value]).unwrap_or(&self.roots[value])
    }

    /// Values with one key have one range and one width.
    pub fn key(&self, value: ValueId) -> ValueId {
        *self.carried.get(&self.point(value)).unwrap_or(&self.point(value))
    }

    /// Whether `value` is another's elements in another order.
    pub fn is_view(&self, value: ValueId) -> bool {
        self.roots[value] != value
    }

    /// Whether the node `id` is the last of its layer, or in none.
    pub fn is_last(&self, id: NodeId) -> bool {
        self.layers.of(id).is_none_or(|layer| layer.nodes.last() == Some(&id))
    }

    /// The layer whose output is `value`.
    pub fn layer_of(&self, value: ValueId) -> Option<&Layer> {
        let Source::Node(id) = self.graph.values[value].source else { return None };
        self.layers.of(id)
    }

    /// The values that may be rounded and so need a range, and the inputs of layers.
    pub fn observed(&self) -> Vec<ValueId> {
        let graph = self.graph;
        let inputs: HashSet<_> =
            self.layers.iter().map(|layer| layer.head(graph).inputs[0]).collect();
        let is_observed = |&value: &ValueId| match graph.values[value].source {
            _ if graph.ty(value).dtype != DType::F32 || graph.ty(value).len() == 0 => false,
            Source::Constant { .. } => false,
            Source::Node(id) if !self.is_last(id) => false,
            _ => self.point(value) == value || inputs.contains(&value),
        };
        (0..graph.values.len()).filter(is_observed).collect()
    }

    /// The name of the step that the node `id` ends, if users see one there.
    pub fn step_name(&self, id: NodeId) -> Option<String> {
        let (graph, node) = (self.graph, &self.graph.nodes[id]);
        let output = node.outputs[0];
        if !self.is_last(id)
            || graph.ty(output).dtype != DType::F32
            || self.clipped.contains_key(&output)
        {
            return None;
        }
        match (self.layers.of(id), graph.producer(node.inputs[0])) {
            (Some(layer), _) => Some(layer.name(graph)),
            _ if node.op.as_view().is_some() => None,
            (_, Some(sum)) if self.clipped.contains_key(&node.inputs[0]) => {
                Some(format!("{} + {}", sum.name(), node.name()))
            }
            _ => Some(node.name()),
        }
    }

    /// The name and the output of each step in `f32`, apart from those that only rearrange. Users count them in this order.
    pub fn steps(&self) -> Vec<(String, ValueId)> {
        let step = |id: NodeId| Some((self.step_name(id)?, self.graph.nodes[id].outputs[0]));
        (0..self.graph.nodes.len()).filter_map(step).collect()
    }

    /// The nodes of the step whose output is `value`.
    pub fn nodes_of(&self, value: ValueId) -> Vec<&Node> {
        match self.layer_of(value) {
            Some(layer) => layer.nodes.iter().map(|&id| &self.graph.nodes[id]).collect(),
            None => self.graph.producer(value).into_iter().collect(),
        }
    }

    /// The paths of the layers in the step whose output is `value`.
    pub fn paths(&self, value: ValueId) -> impl Iterator<Item = &str> {
        self.nodes_of(value).into_iter().flat_map(|node| &node.origin.paths).map(String::as_str)
    }

    /// What users call `site`, given the [`steps`](Self::steps).
    pub fn describe(&self, site: Site, steps: &[(String, ValueId)]) -> String {
        let (Site::Tensor(value) | Site::Weights(value)) = site;
        let (graph, part) =
            (self.graph, if let Site::Tensor(_) = site { "output" } else { "weights" });
        match (graph.values[value].source, steps.binary_search_by_key(&value, |step| step.1)) {
            (Source::Input(index), _) => format!("the input {:?}", graph.inputs[index].name),
            (Source::State(index), _) => format!("the state {:?}", graph.states[index].name),
            (Source::Constant { .. }, _) => {
                format!("a constant of shape {:?}", graph.ty(value).sizes)
            }
            (Source::Node(_), Ok(number)) => {
                let path =
                    self.paths(value).next().map(|path| format!(", {path:?}")).unwrap_or_default();
                format!("the {part} of step {number} ({}{path})", steps[number].0)
            }
            (Source::Node(id), Err(next)) => {
                format!("a `{}` before step {next}", graph.nodes[id].name())
            }
        }
    }
}
