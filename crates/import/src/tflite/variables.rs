//! Variable tensors and resource variables, which become the plan's state.

use std::collections::{HashMap, HashSet};

use shapewise::DType;
use shapewise::plan::import::Value;

use super::convert::{Converter, Scope};
use super::node::Node;
use super::schema::{Tensor, text};
use crate::error::{Fault, Outcome, need, unsupported};
use crate::graph::{Graph, unique};

#[derive(Default)]
pub struct Variables {
    names: HashSet<String>,
    /// The state of each variable tensor, and that tensor.
    tensors: Vec<(usize, i32)>,
    resources: HashMap<String, Resource>,
    /// The subgraphs that have been called to initialize them.
    initializers: HashSet<i32>,
}

#[derive(Default)]
struct Resource {
    initial: Option<Value>,
    /// Its state, if a run reads it before it assigns it, and what that holds.
    state: Option<(usize, Value)>,
    current: Option<Value>,
}

impl Converter<'_> {
    fn state(&mut self, name: &str, initial: Value) -> (usize, Value) {
        let name = unique(if name.is_empty() { "state" } else { name }, &mut self.variables.names);
        self.graph.state(name, initial)
    }

    /// A state that an op keeps to itself, and that `step` takes from one run's value to the next.
    pub fn carry(
        &mut self,
        name: &str,
        initial: Value,
        step: impl FnOnce(&mut Graph, Value) -> Outcome<Value>,
    ) -> Outcome<Value> {
        need(!self.scope.is_initializer, "a subgraph that is called once has an op with state")?;
        let (state, before) = self.state(name, initial);
        step(&mut self.graph, before).inspect(|&next| self.graph.set_next(state, next))
    }

    /// It starts as zeros, and then holds whatever a node last wrote to it.
    pub fn variable_tensor(
        &mut self,
        index: i32,
        tensor: &Tensor<'_>,
        dtype: DType,
    ) -> Outcome<Value> {
        need(!self.scope.is_initializer, "a subgraph that is called once has a variable tensor")?;
        self.graph.spend(tensor.buffer.1.len())?;
        let is_zero = |&byte: &u8| byte == 0 || byte == tensor.zero() as u8;
        need(
            tensor.buffer.1.iter().all(is_zero),
            "a variable tensor has initial values, which TFLite would drop",
        )?;
        let initial = self.graph.full(dtype, tensor.zero(), &tensor.sizes()?)?;
        let (state, value) = self.state(&text(tensor.name), initial);
        self.variables.tensors.push((state, index));
        Ok(value)
    }

    /// Leaves each variable's last value for the next run.
    pub fn finish_variables(&mut self) -> Outcome<()> {
        for (state, index) in std::mem::take(&mut self.variables.tensors) {
            let next = self.value(index)?;
            self.graph.set_next(state, next);
        }
        let mut resources: Vec<_> = self
            .variables
            .resources
            .values()
            .filter_map(|own| own.state.zip(own.current))
            .collect();
        resources.sort_by_key(|((state, _), _)| *state);
        for ((state, first), last) in resources {
            let next = self.graph.reshape(last, &first.sizes)?;
            self.graph.set_next(state, next);
        }
        Ok(())
    }
}

impl Node<'_, '_> {
    /// Writes `value` to the variable tensor that is this operand.
    pub fn update(&mut self, operand: usize, value: Value) -> Outcome<()> {
        need(self.tensor(operand)?.is_variable, "its state is not a variable tensor")?;
        let (index, old) = (self.index(operand)?, self.input(operand)?);
        let value =
            self.cast(value, old.dtype).and_then(|value| self.reshape(value, &old.sizes))?;
        self.converter.scope.values.insert(index, Some(value));
        Ok(())
    }

    /// The name of the variable whose handle is the first operand.
    fn resource(&self) -> Outcome<String> {
        let (index, scope) = (self.index(0)?, &self.converter.scope);
        match scope.handles.get(&index) {
            Some(name) => Ok(name.clone()),
            None if matches!(scope.values.get(&index), Some(None)) => Err(Fault::Consequence),
            None => unsupported("its handle is not from VAR_HANDLE"),
        }
    }
}

pub fn handle(node: &mut Node<'_, '_>) -> Outcome<()> {
    let (container, name) = (text(node.options().bytes(0)?), text(node.options().bytes(1)?));
    let name = if container.is_empty() { name.into_owned() } else { format!("{container}/{name}") };
    node.spend(4 * name.len())?;
    node.converter.scope.handles.extend(node.operator.outputs.get(0).map(|index| (index, name)));
    Ok(())
}

pub fn read(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (name, tensor) = (node.resource()?, node.result()?);
    let resource = node.converter.variables.resources.entry(name.clone()).or_default();
    let initial = match (resource.current, resource.initial, tensor.ty.computed()) {
        (Some(current), ..) => return Ok(current),
        (_, Some(initial), _) => initial,
        (.., Some(dtype)) => node.full(dtype, tensor.zero(), &tensor.sizes()?)?,
        _ => return unsupported(format!("{} is not supported", tensor.ty)),
    };
    if node.converter.scope.is_initializer {
        return Ok(initial);
    }
    let state = node.converter.state(&name, initial);
    node.converter.variables.resources.insert(
        name,
        Resource { initial: Some(initial), state: Some(state), current: Some(state.1) },
    );
    Ok(state.1)
}

pub fn assign(node: &mut Node<'_, '_>) -> Outcome<()> {
    let (name, value, is_initializer) =
        (node.resource()?, node.input(1)?, node.converter.scope.is_initializer);
    need(
        !is_initializer || node.is_constant(value),
        "a variable's initial value is not a constant",
    )?;
    let resource = node.converter.variables.resources.entry(name).or_default();
    need(
        !is_initializer || resource.current.is_none(),
        "a variable is initialized after it is used",
    )?;
    *(if is_initializer { &mut resource.initial } else { &mut resource.current }) = Some(value);
    Ok(())
}

pub fn call_once(node: &mut Node<'_, '_>) -> Outcome<()> {
    let (index, own) = (node.options().get::<i32>(0)?, &mut *node.converter);
    need(
        !own.scope.is_initializer && index != 0,
        "it calls itself, or is in a subgraph that is called once",
    )?;
    if !own.variables.initializers.insert(index) {
        return Ok(());
    }
    let inner = Scope::new(own.model.subgraph(index.cast_unsigned() as usize)?, true);
    let outer = std::mem::replace(&mut own.scope, inner);
    let outcome = own.nodes();
    own.scope = outer;
    outcome
}
