//! Fuses elementwise ops in `f32` into groups, each of which is one step.

use std::collections::HashMap;

use super::layout::{Located, elements};
use super::{Lowering, about, joined_names};
use crate::graph::ir::Uses;
use crate::graph::{Graph, NodeId, Op, Source, ValueId};
use crate::plan::program::{About, Role, Target};
use crate::runtime::call::{Call, Form};
use crate::runtime::{Combine, Elementwise, Input, Instruction, MAX_OPERANDS, Map, StridedOperand};
use crate::tensor::Axes;
use crate::{DType, Result};

const MOST_NODES: usize = 32;
/// A row of at least this many elements is read where it lies. Shorter ones are copied, several at a time.
const SHORTEST_ROW: usize = 256;

/// Each group has one result, its last node's. Only its own nodes read the others'.
pub struct Groups {
    nodes: Vec<Vec<NodeId>>,
    by_node: Vec<Option<usize>>,
}

/// Who reads a value.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    Group(usize),
    Several,
}

/// The nodes that the node `id` brings into a group, if it can be in one. A select brings its comparison.
fn members(
    graph: &Graph,
    uses: &[Uses],
    id: NodeId,
    is_taken: &dyn Fn(NodeId) -> bool,
) -> Option<Vec<NodeId>> {
    let node = &graph.nodes[id];
    if graph.ty(node.outputs[0]).dtype != DType::F32 || is_taken(id) {
        return None;
    }
    match (&node.op, graph.values[node.inputs[0]].source) {
        (Op::Unary { .. } | Op::Binary { .. }, _) => Some(vec![id]),
        (Op::Select {}, Source::Node(mask)) => {
            let compares = matches!(graph.nodes[mask].op, Op::Compare { .. })
                && graph.ty(graph.nodes[mask].inputs[0]).dtype == DType::F32;
            (compares && uses[node.inputs[0]].count == 1 && !is_taken(mask)).then(|| vec![id, mask])
        }
        _ => None,
    }
}

/// The tensors that `nodes` read and do not compute.
pub fn operands(graph: &Graph, nodes: &[NodeId], target: Target) -> Vec<ValueId> {
    let mut operands = Vec::new();
    for &input in nodes.iter().flat_map(|&id| &graph.nodes[id].inputs) {
        let is_inside =
            matches!(graph.values[input].source, Source::Node(id) if nodes.contains(&id));
        // A number in an instruction is code, and could not be replaced.
        let is_number = graph.scalar(input).is_some()
            && !matches!(target, Target::Portable(own) if own.replaceable);
        if !is_inside && !is_number && !operands.contains(&input) {
            operands.push(input);
        }
    }
    operands
}

impl Groups {
    /// `is_taken` says which nodes are part of other steps.
    pub fn find(
        graph: &Graph,
        uses: &[Uses],
        target: Target,
        is_taken: &dyn Fn(NodeId) -> bool,
    ) -> Self {
        // Its operands are all alive at once, which a microcontroller has no room for.
        let most_computed = if let Target::Portable(_) = target { 2 } else { MAX_OPERANDS };
        let fits = |nodes: &[NodeId]| {
            let operands = operands(graph, nodes, target);
            let computed = operands.iter().filter(|&&own| !graph.is_constant(own)).count();
            nodes.len() <= MOST_NODES && operands.len() <= MAX_OPERANDS && computed <= most_computed
        };
        let mut all = Self { nodes: Vec::new(), by_node: vec![None; graph.nodes.len()] };
        let mut readers = vec![Readers::None; graph.values.len()];
        graph.results().for_each(|value| readers[value] = Readers::Several);
        for (id, node) in graph.nodes.iter().enumerate().rev() {
            if let Some(members) = members(graph, uses, id, is_taken) {
                let index = match readers[node.outputs[0]] {
                    Readers::Group(index) if fits(&[&all.nodes[index][..], &members].concat()) => {
                        index
                    }
                    _ => {
                        all.nodes.push(Vec::new());
                        all.nodes.len() - 1
                    }
                };
                members.iter().for_each(|&member| all.by_node[member] = Some(index));
                all.nodes[index].extend(members);
            }
            let own = all.by_node[id].map_or(Readers::Several, Readers::Group);
            for &input in &node.inputs {
                readers[input] = if [Readers::None, own].contains(&readers[input]) {
                    own
                } else {
                    Readers::Several
                };
            }
        }
        all.nodes.iter_mut().for_each(|nodes| nodes.sort_unstable());
        all
    }

    /// The nodes of the group that the node `id` is in.
    pub fn of(&self, id: NodeId) -> Option<&[NodeId]> {
        self.by_node[id].map(|index| &*self.nodes[index])
    }
}

impl Lowering<'_> {
    /// The step of the group of these `nodes`, and its result.
    pub(super) fn elementwise(&mut self, nodes: &[NodeId]) -> Result<Located> {
        let (graph, last) = (self.graph, &self.graph.nodes[nodes[nodes.len() - 1]]);
        let (values, ty) = (operands(graph, nodes, self.program.target), graph.ty(last.outputs[0]));
        let given = values.iter().map(|&value| self.plain(value)).collect::<Result<Vec<_>>>()?;
        let order = if given.is_empty() {
            Axes::in_order(ty.sizes.len())
        } else {
            Located::common_order(&given)
        };
        let name = joined_names(graph, nodes);

        let (mut arguments, mut strided, mut row) = (Vec::new(), Vec::new(), ty.len());
        for (operand, x) in given.iter().enumerate() {
            let (place, layout) = self.strided(x, &order)?;
            let form = match () {
                () if layout.is_dense_in(&order) => Form::Aligned,
                () if layout.is_repeated() => Form::Repeated,
                () => Form::Strided,
            };
            if form == Form::Strided {
                let index = layout.strided_index(&order);
                if let &[.., (len @ SHORTEST_ROW.., 0 | 1)] = index.loops() {
                    row = row.min(len);
                }
                strided.push(StridedOperand { operand, index });
            }
            arguments.push(elements((place, form)));
        }
        let call = match (nodes.len(), strided.is_empty()) {
            (1, true) => self.single(nodes[0], &order)?,
            _ => {
                let (instructions, registers) = instructions(graph, nodes, &values);
                let registers = registers + strided.len();
                Elementwise {
                    instructions: instructions.into(),
                    strided: strided.into(),
                    registers,
                    row,
                }
                .bind(arguments)
            }
        };
        self.compute(call, About { role: Role::Elementwise, ..about(&name, &given) }, ty, &order)
    }

    /// One op on dense operands needs no registers.
    fn single(&mut self, id: NodeId, order: &[usize]) -> Result<Call> {
        let node = &self.graph.nodes[id];
        let operands = self.operands(node)?;
        let x = elements(self.operand(&operands[0], order)?);
        Ok(match node.op {
            Op::Unary { function } => Map { function }.bind(x),
            Op::Binary { function } => {
                Combine { function }.bind::<f32>(x, elements(self.operand(&operands[1], order)?))
            }
            _ => unreachable!("a select comes with its comparison"),
        })
    }
}

/// The instructions of `nodes` on these `operands`, and how many registers they need.
fn instructions(
    graph: &Graph,
    nodes: &[NodeId],
    operands: &[ValueId],
) -> (Vec<Instruction>, usize) {
    let mut places: HashMap<_, _> =
        operands.iter().copied().zip((0..).map(Input::Operand)).collect();
    // The value that each register holds.
    let (mut registers, mut instructions) = (Vec::<ValueId>::new(), Vec::new());
    for (position, node) in nodes.iter().map(|&id| &graph.nodes[id]).enumerate() {
        let later = &nodes[position + 1..];
        let is_needed =
            |value: &ValueId| later.iter().any(|&id| graph.nodes[id].inputs.contains(value));
        let register = registers.iter().position(|own| !is_needed(own)).unwrap_or(registers.len());
        let input = |index: usize| {
            let own = node.inputs[index];
            places
                .get(&own)
                .copied()
                .or(graph.scalar(own).map(Input::Number))
                .expect("it is one or the other")
        };
        instructions.push(match node.op {
            Op::Unary { function } => Instruction::unary(function, [input(0)], register as u8),
            Op::Binary { function } => {
                Instruction::binary(function, [0, 1].map(input), register as u8)
            }
            Op::Compare { comparison } => {
                Instruction::compare(comparison, [0, 1].map(input), register as u8)
            }
            _ => Instruction::select([0, 1, 2].map(input), register as u8),
        });
        if !later.is_empty() {
            registers.resize(registers.len().max(register + 1), 0);
            registers[register] = node.outputs[0];
            places.insert(node.outputs[0], Input::Register(register as u8));
        }
    }
    (instructions, registers.len())
}
