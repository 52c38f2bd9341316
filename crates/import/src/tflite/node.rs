//! One node of a model, as its op's conversion sees it.

use std::ops::{Deref, DerefMut};

use shapewise::DType;
use shapewise::plan::import::Value;
use shapewise::runtime::{OutputStage, Unary};

use super::convert::Converter;
use super::flatbuffer::Table;
use super::quantization::Quantization;
use super::schema::{Operator, Tensor, Type};
use crate::error::{Outcome, need, unsupported};
use crate::graph::Graph;

/// It is also the graph that is being built.
pub struct Node<'a, 'b> {
    pub converter: &'b mut Converter<'a>,
    pub operator: &'b Operator<'a>,
}

impl Deref for Node<'_, '_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.converter.graph
    }
}

impl DerefMut for Node<'_, '_> {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.converter.graph
    }
}

/// The least and the greatest number that an activation lets through.
pub type Limits = [f64; 2];
pub const UNLIMITED: Limits = [f64::NEG_INFINITY, f64::INFINITY];
pub const RELU: Limits = [0.0, f64::INFINITY];
pub const RELU6: Limits = [0.0, 6.0];

impl<'a> Node<'a, '_> {
    pub fn options(&self) -> Table<'a> {
        self.operator.options
    }

    pub fn has(&self, operand: usize) -> bool {
        self.index(operand).is_ok()
    }

    /// The number of an operand's tensor.
    pub fn index(&self, operand: usize) -> Outcome<i32> {
        self.operator
            .inputs
            .get(operand)
            .filter(|&index| index != -1)
            .map_or_else(|| unsupported(format!("it has no operand {operand}")), Ok)
    }

    pub fn tensor(&self, operand: usize) -> Outcome<Tensor<'a>> {
        self.converter.tensor(self.index(operand)?)
    }

    /// The tensor of its first output.
    pub fn result(&self) -> Outcome<Tensor<'a>> {
        self.operator
            .outputs
            .get(0)
            .map_or_else(|| unsupported("it has no output"), |index| self.converter.tensor(index))
    }

    pub fn input(&mut self, operand: usize) -> Outcome<Value> {
        let index = self.index(operand)?;
        self.converter.value(index)
    }

    pub fn inputs(&mut self) -> Outcome<Vec<Value>> {
        (0..self.operator.inputs.len().max(1)).map(|operand| self.input(operand)).collect()
    }

    pub fn optional(&mut self, operand: usize) -> Outcome<Option<Value>> {
        self.has(operand).then(|| self.input(operand)).transpose()
    }

    /// An operand with its sizes, which must be so many.
    pub fn ranked<const RANK: usize>(&mut self, operand: usize) -> Outcome<(Value, [usize; RANK])> {
        let value = self.input(operand)?;
        (*value.sizes)
            .try_into()
            .map(|sizes| (value, sizes))
            .or_else(|_| unsupported(format!("its operand {operand} does not have {RANK} axes")))
    }

    /// An operand that holds sizes, axes or positions.
    pub fn integers(&mut self, operand: usize) -> Outcome<Vec<i64>> {
        let value = self.input(operand)?;
        need(
            matches!(value.dtype, DType::I32 | DType::I64),
            "sizes, axes and positions must be i32 or i64",
        )?;
        self.elements(value)?.map_or_else(
            || unsupported("a size, an axis or a position depends on the model's input"),
            Ok,
        )
    }

    pub fn integer(&mut self, operand: usize) -> Outcome<i64> {
        if let [only] = *self.integers(operand)? {
            Ok(only)
        } else {
            unsupported(format!("its operand {operand} is not one number"))
        }
    }

    pub fn sizes(&mut self, operand: usize) -> Outcome<Vec<usize>> {
        self.integers(operand)?.into_iter().map(size).collect()
    }

    /// An option that must be at least 1.
    pub fn positive(&self, field: usize, default: i32) -> Outcome<usize> {
        let number = self.options().get_or(field, default)?;
        need(number > 0, "a stride, a dilation or a size is not positive").map(|()| number as usize)
    }

    pub fn quantization(&self, operand: usize) -> Outcome<Quantization> {
        self.tensor(operand)?.quantization()
    }

    /// That of its first operand, and that of its output.
    pub fn ends(&self) -> Outcome<[Quantization; 2]> {
        Ok([self.quantization(0)?, self.result()?.quantization()?])
    }

    pub fn is_unsigned(&self) -> Outcome<bool> {
        Ok(self.result()?.ty == Type::U8)
    }

    /// The fused activation, which is the option of this number.
    pub fn activation(&self, field: usize) -> Outcome<Limits> {
        let known = [UNLIMITED, RELU, [-1.0, 1.0], RELU6]
            .get(usize::from(self.options().get::<u8>(field)?))
            .copied();
        known.map_or_else(|| unsupported("its fused activation is not a kind of relu"), Ok)
    }

    pub fn stage(&self, limits: Limits) -> Outcome<OutputStage> {
        Ok(self.result()?.quantization()?.stage(limits))
    }

    /// `x` within `limits`, for `f32` and `i64`.
    pub fn activate(&mut self, x: Value, limits: Limits) -> Outcome<Value> {
        let (name, function) = match (limits, x.dtype) {
            (UNLIMITED, _) => return Ok(x),
            (RELU, DType::F32) => ("relu", Unary::Relu),
            (RELU6, DType::F32) => ("relu6", Unary::Relu6),
            _ => return self.clamp(x, limits.map(|limit| limit.min(4e18))),
        };
        self.rename_origin(name);
        self.unary(function, x)
    }
}

pub fn size(number: i64) -> Outcome<usize> {
    i32::try_from(number)
        .ok()
        .and_then(|own| own.try_into().ok())
        .map_or_else(|| unsupported("a size is negative or too large"), Ok)
}
