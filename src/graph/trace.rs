//! From the record of eager ops to a graph. This is also constant folding: an operand that does not depend on the
//! model's input or state has been computed already, and is kept as it is.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::ir::{CustomFunction, Training};
use super::passes::Rewrite;
use super::{Builder, Graph, Op, Origin, TensorType, ValueId};
use crate::tensor::trace::{self, Source, TracedState};
use crate::tensor::{Edge, Node, NodeId, RawTensor, Traced};
use crate::{DType, Error, Result};

/// A model's function on untyped tensors.
pub type Forward<'a> = &'a mut dyn FnMut(Vec<RawTensor>) -> Vec<RawTensor>;

/// `input` if there is one, and else `input_0`, `input_1` and so on.
pub fn numbered(name: &str, index: usize, count: usize) -> String {
    if count == 1 { name.to_owned() } else { format!("{name}_{index}") }
}

/// Runs `forward` on `inputs`. It returns the graph of what it did, and the identity of each of its states.
pub fn capture(inputs: Vec<RawTensor>, forward: Forward<'_>) -> Result<(Graph, Vec<u64>)> {
    capture_with(Capture::default(), inputs, forward)
}

/// The same, with windows that are right for other sizes too.
pub fn capture_for_any_size(
    inputs: Vec<RawTensor>,
    forward: Forward<'_>,
) -> Result<(Graph, Vec<u64>)> {
    let mut capture = Capture { keeps_windows: true, ..Capture::default() };
    capture.builder.keeps_equals = true;
    capture_with(capture, inputs, forward)
}

fn capture_with(
    mut capture: Capture,
    inputs: Vec<RawTensor>,
    forward: Forward<'_>,
) -> Result<(Graph, Vec<u64>)> {
    for (index, input) in inputs.iter().enumerate() {
        capture.builder.input(
            numbered("input", index, inputs.len()),
            TensorType::of(&input.array),
            None,
        );
    }
    let given: Vec<_> = inputs.iter().map(RawTensor::dtype).collect();
    trace::run(inputs, forward, |outputs, states| {
        let results = || outputs.iter().chain(states.iter().map(|state| &state.current));
        if results()
            .map(RawTensor::dtype)
            .chain(given)
            .any(|dtype| matches!(dtype, DType::F16 | DType::BF16))
        {
            let reason =
                "takes, returns or keeps an `f16` or `bf16` tensor; cast it inside the model";
            return Err(Error::Unplannable { op: "forward", reason });
        }
        for (state, name) in states.iter().zip(names(states)) {
            let initial = capture.builder.constant(&state.initial)?;
            capture.builder.state(name, initial);
        }
        for (node, ty) in reachable(results()).into_values() {
            let value = capture.add(node, ty)?;
            capture.values.insert(node.id, value);
        }
        for (index, output) in outputs.iter().enumerate() {
            let value = capture.result(output)?;
            capture.builder.output(numbered("output", index, outputs.len()), value);
        }
        for (index, state) in states.iter().enumerate() {
            capture.builder.graph.states[index].next = capture.result(&state.current)?;
        }
        Ok((capture.builder.finish(), states.iter().map(|state| state.id).collect()))
    })
}

/// Each state's own name, with a number after it if others have it too.
fn names(states: &[TracedState]) -> Vec<String> {
    let mut counts = HashMap::<&str, usize>::new();
    states.iter().for_each(|state| *counts.entry(&state.name).or_default() += 1);
    let mut next = HashMap::<&str, usize>::new();
    let mut taken: std::collections::HashSet<String> = counts
        .iter()
        .filter(|(_, count)| **count == 1)
        .map(|(name, _)| (*name).to_owned())
        .collect();
    let mut name = |own| loop {
        let index = next.entry(own).or_default();
        let name = format!("{own}_{index}");
        *index += 1;
        if taken.insert(name.clone()) {
            return name;
        }
    };
    states
        .iter()
        .map(|own| if counts[&*own.name] > 1 { name(&*own.name) } else { own.name.clone() })
        .collect()
}

fn traced(node: &Node) -> Traced {
    node.op.traced(node.inputs.first().map(|edge| edge.sizes).unwrap_or_default())
}

/// The traced nodes that `results` depend on, in the order in which they ran.
fn reachable<'a>(
    results: impl Iterator<Item = &'a RawTensor>,
) -> BTreeMap<NodeId, (&'a Node, TensorType)> {
    let mut found = BTreeMap::new();
    let mut waiting: Vec<_> = results.map(|own| (&own.node, TensorType::of(&own.array))).collect();
    while let Some((node, ty)) = waiting.pop() {
        if let Some(node) = node.as_deref().filter(|node| node.trace.is_some())
            && found.insert(node.id, (node, ty)).is_none()
        {
            let read = if matches!(traced(node), Traced::Identity) { 1 } else { usize::MAX };
            let edges = node.inputs.iter().take(read);
            waiting.extend(
                edges.map(|edge| (&edge.node, TensorType { dtype: edge.dtype, sizes: edge.sizes })),
            );
        }
    }
    found
}

#[derive(Default)]
struct Capture {
    builder: Builder,
    values: HashMap<NodeId, ValueId>,
    keeps_windows: bool,
}

impl Capture {
    fn known(&self, node: &Option<Arc<Node>>) -> Option<ValueId> {
        self.values.get(&node.as_ref()?.id).copied()
    }

    fn result(&mut self, tensor: &RawTensor) -> Result<ValueId> {
        self.known(&tensor.node).map_or_else(|| self.builder.constant(&tensor.array), Ok)
    }

    fn operand(&mut self, edge: &Edge) -> Result<ValueId> {
        let constant = || edge.value.as_ref().expect("a traced op keeps its constants");
        self.known(&edge.node).map_or_else(|| self.builder.constant(constant()), Ok)
    }

    fn inline(&mut self, graph: &Graph, node: &Node) -> Result<ValueId> {
        let inputs =
            node.inputs.iter().map(|edge| self.operand(edge)).collect::<Result<Vec<_>>>()?;
        let mut rewrite = Rewrite::within(graph, std::mem::take(&mut self.builder), &inputs);
        graph.nodes.iter().try_for_each(|own| rewrite.copy(own).map(drop))?;
        let output = rewrite.get(graph.outputs[0].value);
        self.builder = rewrite.builder;
        output
    }

    fn add(&mut self, node: &Node, output: TensorType) -> Result<ValueId> {
        let mut op = match traced(node) {
            Traced::Source(Source::Input(index)) => {
                return Ok(self.builder.graph.inputs[index].value);
            }
            Traced::Source(Source::State(index)) => {
                return Ok(self.builder.graph.states[index].value);
            }
            Traced::Identity => return self.operand(&node.inputs[0]),
            Traced::Maxima => {
                let indices = self.operand(&node.inputs[1])?;
                return Ok(self
                    .builder
                    .graph
                    .producer(indices)
                    .expect("a pool found them")
                    .outputs[0]);
            }
            Traced::Op(op) => op,
            Traced::Graph(graph) => return self.inline(&graph, node),
            Traced::Training(op)
                if output.dtype == DType::F32
                    && node.inputs.iter().all(|own| !own.sizes.contains(&0)) =>
            {
                Op::Training { op: Training { op, sizes: output.sizes } }
            }
            Traced::Eager | Traced::Training(_) => {
                Op::Custom { function: CustomFunction { function: Arc::clone(&node.op), output } }
            }
        };
        if let (
            Op::Conv { windows, .. } | Op::MaxPool { windows } | Op::AvgPool { windows, .. },
            Some(trace),
            true,
        ) = (&mut op, &node.trace, self.keeps_windows)
        {
            for (own, given) in
                windows.iter_mut().rev().zip(trace.windows(node.id).into_iter().rev())
            {
                if (own.kernel, own.stride) == (given.kernel, given.stride) && own.stride > 1 {
                    *own = given;
                }
            }
        }
        let inputs =
            node.inputs.iter().map(|edge| self.operand(edge)).collect::<Result<Vec<_>>>()?;
        let graph = &self.builder.graph;
        let name = match op {
            Op::MatMul {} if graph.is_constant(inputs[1]) && output.sizes.len() == 2 => "linear",
            Op::Conv { .. } if op.conv(&graph.types(&inputs))?.is_depthwise() => "depthwise",
            _ => node.op.name(),
        };
        let constants = node.inputs.iter().filter(|edge| self.known(&edge.node).is_none());
        let origin = Origin {
            parameters: constants
                .filter_map(|edge| Some(edge.value.as_ref()?.fingerprint()))
                .collect(),
            is_float: node.trace.as_ref().is_some_and(|trace| trace.is_float(node.id)),
            ..Origin::of(name)
        };
        let outputs = self.builder.node(op, &inputs, &origin)?;
        let value = outputs[outputs.len() - 1];
        debug_assert_eq!(self.builder.graph.ty(value), output, "the type of {name}");
        Ok(value)
    }
}
