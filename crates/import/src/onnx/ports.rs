//! A model's inputs, outputs and states: their sizes, and those that become constants.

use std::collections::{HashMap, HashSet};

use shapewise::DType;
use shapewise::plan::import::{Axes, GraphBuilder};

use super::Model;
use super::convert::{Converter, Function, Scope, Tensor};
use super::protobuf::Message;
use super::schema::{Declaration, Size, graph, model, port_names, widened};
use crate::error::{Fault, Outcome, damaged, need};
use crate::graph::axes;
use crate::{Error, Port, Result, Unsupported};

fn refused<T>(reason: String) -> Outcome<T> {
    Err(Fault::Refused(reason))
}

/// The bit of the input at this place. Inputs that share one only become constants together.
fn bit(index: usize) -> u128 {
    1 << index.min(127)
}

impl Model {
    pub(super) fn input_names(&self, bits: u128) -> Vec<&str> {
        let chosen = self.inputs.iter().enumerate().filter(|(index, _)| bits & bit(*index) != 0);
        chosen.map(|(_, own)| &*own.name).take(8).collect()
    }

    /// The names of the sizes that have not been given.
    pub(crate) fn open_sizes(&self) -> Vec<String> {
        let (mut names, mut is_given) = (Vec::new(), HashSet::<_>::from_iter(self.sizes.keys()));
        let mut inputs = Vec::from_iter(&self.inputs);
        inputs.sort_by_key(|own| !self.shapes.contains_key(&own.name));
        for input in inputs {
            for size in input.sizes.iter().flatten() {
                if let Size::Named(name) = size
                    && is_given.insert(name)
                    && !self.shapes.contains_key(&input.name)
                {
                    names.push(name.clone());
                }
            }
        }
        names
    }

    /// Whether it is the first size of an input that has others, and so 1 unless it is given.
    pub(crate) fn is_batch(&self, name: &str) -> bool {
        self.inputs.iter().any(
            |own| matches!(own.sizes.as_deref(), Some([Size::Named(own), _, ..]) if own == name),
        )
    }

    /// The sizes of each input that has been given, or that the file and the names that have sizes decide.
    fn input_sizes(&self) -> Outcome<Vec<Vec<usize>>> {
        let mut named: HashMap<&str, usize> =
            self.sizes.iter().map(|(name, &size)| (&**name, size)).collect();
        let declared = || self.inputs.iter().flat_map(|own| own.sizes.iter().flatten());
        if let Some(name) = named
            .keys()
            .find(|&&name| !declared().any(|own| matches!(own, Size::Named(own) if own == name)))
        {
            return refused(format!("none of its inputs has a size named {name:?}"));
        }
        for (input, given) in
            self.inputs.iter().filter_map(|own| Some((own, self.shapes.get(&own.name)?)))
        {
            let Some(sizes) = &input.sizes else { continue };
            let fits = |(size, &given): (&Size, &usize)| !matches!(size, Size::Fixed(own) if *own != given);
            if sizes.len() != given.len() || !sizes.iter().zip(given).all(fits) {
                return refused(format!("its input {input} cannot have the shape {given:?}"));
            }
            for (size, &given) in sizes.iter().zip(given) {
                let Size::Named(name) = size else { continue };
                // Exporters give one name to sizes that need not be equal, so only the user's own are held to it.
                if self.sizes.get(name).is_some_and(|&own| own != given) {
                    return refused(format!(
                        "the size {name:?} is {}, but its input {input} has the shape {:?}",
                        self.sizes[name], self.shapes[&input.name]
                    ));
                }
                named.entry(name).or_insert(given);
            }
        }
        // A batch is of one, unless the user says otherwise.
        for input in &self.inputs {
            if let Some([Size::Named(name), _, ..]) = input.sizes.as_deref() {
                named.entry(name).or_insert(1);
            }
        }
        let resolve = |input: &Declaration| {
            let size = |(axis, size): (usize, &Size)| match size {
                Size::Fixed(size) => Some(*size),
                Size::Named(name) => named.get(&**name).copied(),
                Size::Unknown => (axis == 0).then_some(1),
            };
            let declared = || input.sizes.as_ref()?.iter().enumerate().map(size).collect();
            // One of another type is refused for that.
            self.shapes
                .get(&input.name)
                .cloned()
                .or_else(declared)
                .or_else(|| input.element_type().is_err().then(Vec::new))
        };
        let open = Vec::from_iter(
            self.inputs
                .iter()
                .filter(|own| resolve(own).is_none())
                .take(8)
                .map(Declaration::to_string),
        );
        if !open.is_empty() {
            return refused(format!(
                "a plan's sizes are fixed, so give those of {}: to the command with `--size` or `--shape`, or in a program with `with_size`, `with_shape` or `with_example`",
                open.join(" and ")
            ));
        }
        Ok(self.inputs.iter().filter_map(resolve).collect())
    }

    fn check_names(&self) -> Outcome<()> {
        let inputs = self.shapes.keys().chain(self.states.iter().map(|(input, _)| input));
        let outputs = self.states.iter().map(|(_, output)| (output, "output", &self.outputs));
        for (name, kind, all) in inputs.map(|name| (name, "input", &self.inputs)).chain(outputs) {
            if !all.iter().any(|own| own.name == *name) {
                let names = Vec::from_iter(all.iter().take(20).map(|own| &own.name));
                return refused(format!("it has no {kind} {name:?}, only {names:?}"));
            }
        }
        Ok(())
    }

    /// The graph, in which an input that decides a size is a constant if it has an example.
    pub(crate) fn graph(&self) -> Result<GraphBuilder> {
        let refuse = |fault: Fault| fault.in_file(self.path(), self.limit());
        let sizes = self.check_names().and_then(|()| self.input_sizes()).map_err(refuse)?;
        let having = |names: &dyn Fn(&String) -> bool| {
            self.inputs
                .iter()
                .enumerate()
                .filter(|(_, own)| names(&own.name))
                .fold(0, |bits, (index, _)| bits | bit(index))
        };
        let is_state = |name: &String| self.states.iter().any(|(input, _)| input == name);
        let (examples, mut bound) =
            (having(&|name| self.values.contains_key(name) && !is_state(name)), 0);
        loop {
            let proto = Message::new(&self.bytes).map_err(refuse)?;
            let own = Converter::new(self, proto).map_err(refuse)?;
            own.main(proto, &sizes, bound).map_err(refuse)?;
            let (missing, more) =
                (own.faults.take().missing, own.deciding.get() & examples & !bound);
            if missing.is_empty() {
                return Ok(own.builder.into_graph());
            }
            if more == 0 {
                let port = |own: &Declaration, sizes| Port {
                    name: own.name.clone(),
                    dtype: own.dtype.clone(),
                    sizes,
                    quantization: None,
                };
                let fixed =
                    |size: &Size| if let Size::Fixed(own) = size { Some(*own) } else { None };
                let output = |own: &Declaration| {
                    port(
                        own,
                        own.sizes
                            .iter()
                            .flatten()
                            .map(fixed)
                            .collect::<Option<_>>()
                            .unwrap_or_default(),
                    )
                };
                let inputs =
                    self.inputs.iter().zip(sizes).map(|(own, sizes)| port(own, sizes)).collect();
                let (path, outputs) =
                    (self.path().to_owned(), self.outputs.iter().map(output).collect());
                return Err(Error::Unsupported(Box::new(Unsupported {
                    path,
                    missing,
                    inputs,
                    outputs,
                })));
            }
            bound |= more;
        }
    }
}

impl<'a> Converter<'a> {
    /// An input, and the number of its state if it is one.
    fn input(
        &self,
        own: &Declaration,
        sizes: Axes,
        is_bound: bool,
    ) -> Outcome<(Tensor, Option<usize>)> {
        let (dtype, name) = (own.element_type()?, &own.name);
        let is_constant = self.model.constants.contains(name);
        let given = self.model.values.get(name).filter(|_| is_bound || is_constant).map(|data| {
            let value = self.graph().constants(data)?[0];
            let converted = self.cast(value, widened(dtype))?;
            // The user may write 16000 for an input of any type, but not 0.5 for an integer.
            let is_kept = value.dtype.is_float() && dtype.is_float()
                || self.elements::<f64>(value)? == self.elements::<f64>(converted)?;
            if is_kept {
                Ok(converted)
            } else {
                refused(format!("its input {own} cannot hold the values that it was given"))
            }
        });
        let (value, state) =
            match (given.transpose()?, self.model.states.iter().any(|(input, _)| input == name)) {
                (initial, true) => {
                    let initial =
                        initial.map_or_else(|| self.full(widened(dtype), 0.0, &sizes), Ok)?;
                    let (state, value) = self.graph().state(name.clone(), initial);
                    (value, Some(state))
                }
                (Some(constant), false) => (constant, None),
                (None, false) => {
                    (self.graph().input(name.clone(), widened(dtype), sizes, None)?, None)
                }
            };
        Ok((Tensor { value, dtype, inputs: 0 }, state))
    }

    fn main(&self, proto: Message<'a>, sizes: &[Vec<usize>], bound: u128) -> Outcome<()> {
        let (mut scope, proto) =
            (Scope::new(Function::new(proto, model::OPSETS)?, 0), proto.message(model::GRAPH)?);
        self.initializers(proto, &mut scope)?;
        let (mut inputs, mut states) = (port_names(proto, graph::INPUTS)?, HashMap::new());
        inputs.retain(|name| !scope.tensors.contains_key(name));
        for (index, (name, own)) in inputs.into_iter().zip(&self.model.inputs).enumerate() {
            let tensor = match axes(&sizes[index])
                .and_then(|sizes| self.input(own, sizes, bound & bit(index) != 0))
            {
                Ok((tensor, state)) => {
                    states.extend(state.map(|state| (&own.name, (state, tensor.value))));
                    Ok(Tensor { inputs: bit(index), ..tensor })
                }
                Err(fault) => self
                    .faults
                    .borrow_mut()
                    .note("input", &own.name, Err(fault))
                    .map(|()| Err(Fault::Consequence))?,
            };
            if scope.tensors.insert(name, tensor).is_some() {
                return damaged(format!("it lists the input {:?} twice", own.name));
            }
        }
        self.nodes(proto, graph::NODES, &mut scope)?;
        let mut listed = HashSet::new();
        for (name, own) in port_names(proto, graph::OUTPUTS)?
            .into_iter()
            .zip(&self.model.outputs)
            .filter(|(name, _)| listed.insert(*name))
        {
            let outcome = scope.get(name).and_then(|Tensor { value, .. }| {
                let declared = own.elements.filter(|ty| ty.0 != 0).map(|ty| ty.dtype().map(widened)).transpose()?;
                need(declared.is_none_or(|dtype: DType| dtype == value.dtype), "its type is not the one that the model declares")?;
                let mut paired = self.model.states.iter().filter(|(_, output)| *output == own.name).peekable();
                if paired.peek().is_none() {
                    self.graph().output(own.name.clone(), value, None);
                }
                for (input, _) in paired {
                    let &(state, first) = states.get(input).ok_or(Fault::Consequence)?;
                    if (first.dtype, first.sizes) != (value.dtype, value.sizes) {
                        let (from, to) = (first.sizes, value.sizes);
                        return refused(format!("{input:?} is {}{from:?} and {:?} is {}{to:?}, so they cannot be one state", first.dtype, own.name, value.dtype));
                    }
                    self.graph().set_next(state, value);
                }
                Ok(())
            });
            self.faults.borrow_mut().note("output", &own.name, outcome)?;
        }
        Ok(())
    }
}

impl std::fmt::Display for Declaration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let size = |size: &Size| match size {
            Size::Fixed(size) => size.to_string(),
            Size::Named(name) => name.escape_debug().to_string(),
            Size::Unknown => "?".to_owned(),
        };
        let sizes = self
            .sizes
            .as_ref()
            .map_or("..".to_owned(), |sizes| Vec::from_iter(sizes.iter().map(size)).join(", "));
        write!(f, "`{}: {}[{sizes}]`", self.name.escape_debug(), self.dtype)
    }
}
