//! One node's inputs and attributes. Whatever its op has not read by the end is refused, so nothing is ever ignored.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Deref;

use shapewise::plan::import::Value;
use shapewise::{DType, Element};

use super::convert::{Converter, Scope, Tensor};
use super::protobuf::Message;
use super::schema::{Type, attribute, attribute_type, node, text, widened};
use crate::error::{Fault, Outcome, damaged, need, unsupported};
use crate::graph::resolve;

pub struct Node<'n, 'a> {
    converter: &'n Converter<'a>,
    pub scope: &'n Scope<'n, 'a>,
    /// That of the op's domain.
    pub opset: i64,
    /// Each with whether it has been read, as are the attributes.
    inputs: Vec<(Cell<Option<Tensor>>, Cell<bool>)>,
    attributes: BTreeMap<&'a [u8], (Message<'a>, Cell<bool>)>,
    /// Whether each output has a name.
    pub outputs: Vec<bool>,
}

impl<'a> Deref for Node<'_, 'a> {
    type Target = Converter<'a>;

    fn deref(&self) -> &Converter<'a> {
        self.converter
    }
}

pub fn required<T>(name: &str, value: Option<T>) -> Outcome<T> {
    value.map_or_else(|| unsupported(format!("it lacks the attribute {name:?}")), Ok)
}

pub fn size(number: i64) -> Outcome<usize> {
    usize::try_from(number).or_else(|_| unsupported("a size is negative"))
}

pub fn sizes(numbers: Vec<i64>) -> Outcome<Vec<usize>> {
    numbers.into_iter().map(size).collect()
}

impl<'n, 'a> Node<'n, 'a> {
    pub fn new(
        converter: &'n Converter<'a>,
        proto: Message<'a>,
        scope: &'n Scope<'n, 'a>,
        opset: i64,
    ) -> Outcome<Self> {
        let input =
            |name: &[u8]| match if name.is_empty() { Err(Fault::LeftOut) } else { scope.get(name) }
            {
                Err(Fault::LeftOut) => Ok(Default::default()),
                other => other.map(|own| (Cell::new(Some(own)), Cell::new(false))),
            };
        let (inputs, mut attributes) =
            (proto.strings(node::INPUTS).map(input).collect::<Outcome<_>>()?, BTreeMap::new());
        for own in proto.messages(node::ATTRIBUTES) {
            let own = own?;
            let (name, value) = match own.string(attribute::REFERENCE) {
                b"" => (own.string(attribute::NAME), Some(own)),
                reference => {
                    (own.string(attribute::NAME), scope.function.attributes.get(reference).copied())
                }
            };
            if value
                .is_some_and(|value| attributes.insert(name, (value, Cell::new(false))).is_some())
            {
                return damaged(format!("a node has the attribute {:?} twice", text(name)));
            }
        }
        let outputs = proto.strings(node::OUTPUTS).map(|name| !name.is_empty()).collect();
        Ok(Self { converter, scope, opset, inputs, attributes, outputs })
    }

    /// Gives floats the model's type of the first float input.
    pub fn typed(&self, values: Vec<Value>) -> Vec<Tensor> {
        let float = self
            .given()
            .find(|own| own.value.dtype == DType::F32)
            .map_or(DType::F32, |own| own.dtype);
        let tensor = |value: Value| Tensor {
            dtype: if value.dtype == DType::F32 { float } else { value.dtype },
            ..value.into()
        };
        values.into_iter().map(tensor).collect()
    }

    fn given(&self) -> impl Iterator<Item = Tensor> {
        self.inputs.iter().filter_map(|(own, _)| own.get())
    }

    pub fn finish(&self, mut outputs: Vec<Tensor>) -> Outcome<Vec<Tensor>> {
        if let Some((name, _)) = self.attributes.iter().find(|(_, (_, is_read))| !is_read.get()) {
            return unsupported(format!("the attribute {:?} is not supported", text(name)));
        }
        if let Some(index) =
            self.inputs.iter().position(|(own, is_read)| own.get().is_some() && !is_read.get())
        {
            return unsupported(format!("its input {index} is not supported"));
        }
        if let Some(index) = (outputs.len()..self.outputs.len()).find(|&index| self.outputs[index])
        {
            return unsupported(format!("its output {index} is not supported"));
        }
        let inputs = self.given().fold(0, |all, own| all | own.inputs);
        for own in &mut outputs {
            own.inputs = if self.is_constant(own.value) { 0 } else { own.inputs | inputs };
        }
        Ok(outputs)
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output) == Some(&true)
    }

    pub fn arity(&self) -> usize {
        self.inputs.len()
    }

    /// An input, which does not count as read.
    pub fn peek(&self, index: usize) -> Option<Value> {
        Some(self.inputs.get(index)?.0.get()?.value)
    }

    pub fn tensor(&self, index: usize) -> Option<Tensor> {
        let (own, is_read) = self.inputs.get(index)?;
        is_read.set(true);
        own.get()
    }

    pub fn required_tensor(&self, index: usize) -> Outcome<Tensor> {
        self.tensor(index).map_or_else(|| unsupported(format!("it lacks its input {index}")), Ok)
    }

    /// Has the op read `value` as this input.
    pub fn replace(&self, index: usize, value: Value) {
        let own = &self.inputs[index].0;
        own.set(own.get().map(|old| Tensor { value, dtype: value.dtype, ..old }));
    }

    pub fn optional(&self, index: usize) -> Option<Value> {
        self.tensor(index).map(|own| own.value)
    }

    pub fn input(&self, index: usize) -> Outcome<Value> {
        self.required_tensor(index).map(|own| own.value)
    }

    pub fn inputs(&self) -> Outcome<Vec<Value>> {
        (0..self.arity().max(1)).map(|index| self.input(index)).collect()
    }

    /// An input of `N` axes, with their sizes.
    pub fn ranked<const N: usize>(&self, index: usize) -> Outcome<(Value, [usize; N])> {
        let x = self.input(index)?;
        match <[usize; N]>::try_from(&*x.sizes) {
            Ok(sizes) => Ok((x, sizes)),
            Err(_) => unsupported(format!("its input {index} must have {N} axes")),
        }
    }

    /// An input of at least `rank` axes.
    pub fn at_least(&self, index: usize, rank: usize) -> Outcome<Value> {
        let x = self.input(index)?;
        need(x.sizes.len() >= rank, &format!("its input {index} must have at least {rank} axes"))
            .map(|()| x)
    }

    /// The elements of a tensor that decides what the plan does.
    pub fn known<E: Element>(&self, tensor: Tensor, what: &str) -> Outcome<Vec<E>> {
        if let Some(elements) = self.elements(tensor.value)? {
            return Ok(elements);
        }
        self.deciding.set(self.deciding.get() | tensor.inputs);
        let names = self.model.input_names(tensor.inputs);
        unsupported(format!(
            "{what} depends on the values of {names:?}, and a plan's sizes are fixed; make such an input a constant"
        ))
    }

    pub fn optional_constant<E: Element>(&self, index: usize) -> Outcome<Option<Vec<E>>> {
        self.tensor(index).map(|own| self.known(own, &format!("its input {index}"))).transpose()
    }

    pub fn constant<E: Element>(&self, index: usize) -> Outcome<Vec<E>> {
        self.known(self.required_tensor(index)?, &format!("its input {index}"))
    }

    pub fn scalar<E: Element>(&self, index: usize) -> Outcome<E> {
        match *self.constant(index)? {
            [only] => Ok(only),
            _ => unsupported(format!("its input {index} must be one number")),
        }
    }

    /// Integers that were the attribute `name` before the opset `since`, and are an input from then on.
    pub fn moved(&self, name: &str, since: i64, index: usize) -> Outcome<Option<Vec<i64>>> {
        if self.opset < since { self.ints(name) } else { self.optional_constant(index) }
    }

    /// For a function, whose nodes read them.
    pub fn all_attributes(&self) -> impl Iterator<Item = (&'a [u8], Message<'a>)> {
        self.attributes.values().for_each(|(_, is_read)| is_read.set(true));
        self.attributes.iter().map(|(&name, (own, _))| (name, *own))
    }

    /// Accepts attributes that change nothing in inference, or only allow less precision.
    pub fn allow(&self, names: &[&str]) {
        names
            .iter()
            .filter_map(|name| self.attributes.get(name.as_bytes()))
            .for_each(|(_, is_read)| is_read.set(true));
    }

    /// The attribute `name`, which must have its value in `field`.
    pub fn attribute(&self, name: &str, field: u64) -> Outcome<Option<Message<'a>>> {
        let Some((own, is_read)) = self.attributes.get(name.as_bytes()) else { return Ok(None) };
        is_read.set(true);
        let fits =
            own.int(attribute::TYPE).map_or(own.has(field), |ty| ty == attribute_type(field));
        need(fits, &format!("the attribute {name:?} has the wrong type")).map(|()| Some(*own))
    }

    pub fn int(&self, name: &str) -> Outcome<Option<i64>> {
        Ok(self.attribute(name, attribute::INT)?.map(|own| own.int(attribute::INT).unwrap_or(0)))
    }

    pub fn flag(&self, name: &str, default: bool) -> Outcome<bool> {
        Ok(self.int(name)?.map_or(default, |own| own != 0))
    }

    /// A size that is required if it has no `default`.
    pub fn positive(&self, name: &str, default: Option<i64>) -> Outcome<usize> {
        let own = required(name, self.int(name)?.or(default))?;
        need(own > 0, &format!("the attribute {name:?} must be positive")).and_then(|()| size(own))
    }

    pub fn axis(&self, default: i64, rank: usize) -> Outcome<usize> {
        resolve(self.int("axis")?.unwrap_or(default), rank)
    }

    pub fn ints(&self, name: &str) -> Outcome<Option<Vec<i64>>> {
        self.attribute(name, attribute::INTS)?.map(|own| own.ints(attribute::INTS)).transpose()
    }

    pub fn optional_float(&self, name: &str) -> Outcome<Option<f64>> {
        Ok(self
            .attribute(name, attribute::FLOAT)?
            .map(|own| own.floats(attribute::FLOAT).pop().unwrap_or(0.0).into()))
    }

    pub fn float(&self, name: &str, default: f32) -> Outcome<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default.into()))
    }

    pub fn floats(&self, name: &str) -> Outcome<Option<Vec<f32>>> {
        Ok(self.attribute(name, attribute::FLOATS)?.map(|own| own.floats(attribute::FLOATS)))
    }

    pub fn text(&self, name: &str) -> Outcome<Option<String>> {
        Ok(self
            .attribute(name, attribute::STRING)?
            .map(|own| text(own.string(attribute::STRING)).into_owned()))
    }

    pub fn texts(&self, name: &str) -> Outcome<Option<Vec<String>>> {
        let all = |own: Message<'_>| {
            own.strings(attribute::STRINGS).map(|own| text(own).into_owned()).collect()
        };
        let own = self.attribute(name, attribute::STRINGS)?;
        self.graph().spend(own.map_or(0, |own| own.len().saturating_mul(16)))?;
        Ok(own.map(all))
    }

    /// Which of `choices` it is. The first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Outcome<&'static str> {
        let Some(own) = self.text(name)? else { return Ok(choices[0]) };
        match choices.iter().find(|&&choice| choice == own) {
            Some(choice) => Ok(choice),
            None => unsupported(format!("{name} = {own:?} is not supported")),
        }
    }

    pub fn dtype(&self, name: &str) -> Outcome<Option<DType>> {
        self.int(name)?.filter(|&own| own != 0).map(|own| Type(own).dtype()).transpose()
    }

    /// `value` as a tensor of the model's type `dtype`.
    pub fn as_type(&self, value: Value, dtype: DType) -> Outcome<Tensor> {
        Ok(Tensor { value: self.cast(value, widened(dtype))?, dtype, inputs: 0 })
    }

    pub fn body(&self, name: &str) -> Outcome<Message<'a>> {
        required(name, self.attribute(name, attribute::GRAPH)?)?.message(attribute::GRAPH)
    }
}
