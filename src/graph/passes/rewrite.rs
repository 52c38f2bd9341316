//! Building a graph from another, node by node.

use crate::Result;
use crate::graph::{Builder, Graph, Node, Port, Quantization, Source, ValueId};
use crate::tensor::Few;

pub struct Rewrite<'a> {
    pub old: &'a Graph,
    pub builder: Builder,
    /// The new value that stands for each old one.
    map: Vec<Option<ValueId>>,
}

impl<'a> Rewrite<'a> {
    /// It starts with the inputs and states of `old`.
    pub fn new(old: &'a Graph) -> Result<Self> {
        let mut own = Self::without_states(old);
        for state in &old.states {
            let initial = own.get(state.initial)?;
            own.map[state.value] = Some(own.builder.state(state.name.clone(), initial));
        }
        Ok(own)
    }

    /// For a pass that adds the states itself.
    pub fn without_states(old: &'a Graph) -> Self {
        let mut own = Self { old, builder: Builder::default(), map: vec![None; old.values.len()] };
        for port in &old.inputs {
            let value = old.values[port.value];
            own.map[port.value] = Some(own.builder.input(port.name.clone(), value.ty, value.quant));
        }
        own.builder
            .graph
            .inputs
            .iter_mut()
            .zip(&old.inputs)
            .for_each(|(new, old)| *new = Port { value: new.value, ..old.clone() });
        own
    }

    /// For adding `old` to what `builder` has, where these values stand for its `inputs`.
    pub fn within(old: &'a Graph, builder: Builder, inputs: &[ValueId]) -> Self {
        let mut own = Self { old, builder, map: vec![None; old.values.len()] };
        old.inputs.iter().zip(inputs).for_each(|(port, &input)| own.set(port.value, input));
        own
    }

    /// What stands for the old `value`. A constant is copied when it is first asked for.
    pub fn get(&mut self, value: ValueId) -> Result<ValueId> {
        if let Some(known) = self.map[value] {
            return Ok(known);
        }
        let array = self.old.constant(value).expect("a node is rewritten before its readers");
        let (data, layout) = self.builder.data(&array)?;
        let quant = match self.old.values[value].quant {
            Some(Quantization::PerChannel { axis, scales }) => Some(Quantization::PerChannel {
                axis,
                scales: self.builder.data(&self.old.data[scales])?.0,
            }),
            Some(Quantization::Grouped { axis, group, scales }) => Some(Quantization::Grouped {
                axis,
                group,
                scales: self.builder.data(&self.old.data[scales])?.0,
            }),
            other => other,
        };
        Ok(*self.map[value].insert(self.builder.view(data, layout, quant)))
    }

    pub fn set(&mut self, old: ValueId, new: ValueId) {
        debug_assert_eq!(self.old.ty(old), self.builder.graph.ty(new));
        self.map[old] = Some(new);
    }

    pub fn inputs(&mut self, node: &Node) -> Result<Few<ValueId>> {
        node.inputs.iter().map(|&input| self.get(input)).collect()
    }

    /// Adds the op of `node` on the new `inputs`, and lets its outputs stand for those of `node`.
    pub fn copy_with(&mut self, node: &Node, inputs: &[ValueId]) -> Result<ValueId> {
        let outputs = self.builder.node(node.op.clone(), inputs, &node.origin)?;
        node.outputs.iter().zip(&outputs).for_each(|(&old, &new)| self.set(old, new));
        Ok(outputs[0])
    }

    pub fn copy(&mut self, node: &Node) -> Result<ValueId> {
        self.inputs(node).and_then(|inputs| self.copy_with(node, &inputs))
    }

    /// The node of the new graph that computes the new `value`.
    pub fn producer(&self, value: ValueId) -> Option<Node> {
        let Source::Node(node) = self.builder.graph.values[value].source else { return None };
        Some(self.builder.graph.nodes[node].clone())
    }

    /// Gives the new graph the old one's outputs or, in their place, what stands for some old `values`.
    pub fn set_outputs(&mut self, values: Option<&[ValueId]>) -> Result<()> {
        let numbered = |(index, &value): (usize, _)| Port::new(index.to_string(), value);
        for port in values.map_or_else(
            || self.old.outputs.clone(),
            |values| values.iter().enumerate().map(numbered).collect(),
        ) {
            let value = self.get(port.value)?;
            self.builder.graph.outputs.push(Port { value, ..port });
        }
        Ok(())
    }

    /// The new graph, with the old one's outputs.
    pub fn finish(self) -> Result<Graph> {
        self.finish_with(None)
    }

    /// The new graph, with these [outputs](Self::set_outputs).
    pub fn finish_with(mut self, outputs: Option<&[ValueId]>) -> Result<Graph> {
        self.set_outputs(outputs)?;
        for (index, state) in self.old.states.iter().enumerate() {
            self.builder.graph.states[index].next = self.get(state.next)?;
        }
        Ok(self.builder.finish())
    }
}
