//! Arithmetic on values of any of ONNX's types. It remembers how each float was made, so that patterns can be recognised.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;

use shapewise::DType::{self, Bool, F32, I64};
use shapewise::Element;
use shapewise::plan::import::{Axes, GraphBuilder, Op, Requirement, Value};
use shapewise::runtime::{Binary, Comparison, Reduction, Unary};

use super::ops::norm::Norm;
use super::ops::quantized::{Scale, Weight};
use crate::error::{Outcome, need};
use crate::graph::{Graph, axes, common_sizes, count};

/// How a value was made, without the views that the graph puts in between.
#[derive(Clone)]
pub enum Expression {
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// It keeps its axes.
    Mean(Value, Axes),
    MatMul(Value, Value),
    /// Along the last axis.
    Softmax(Value),
    Select(Value, Value, Value),
    IsNan(Value),
    Norm(Norm),
    /// The integers that stand for these rounded floats.
    Quantized(Value, Scale),
    Weight(Weight),
}

/// A value, or a number that takes the other operand's type.
#[derive(Clone, Copy)]
pub enum Operand {
    Value(Value),
    Number(f64),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<f64> for Operand {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

/// Its methods take `&self`, so that calls can nest.
pub struct Builder {
    graph: RefCell<Graph>,
    expressions: RefCell<HashMap<Value, Expression>>,
}

macro_rules! forwarded {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name(&self, $($argument: $type),*) -> Outcome<Value> {
            self.graph().$name($($argument),*)
        }
    )*};
}

macro_rules! shorthands {
    ($method:ident $kind:ident: $($name:ident $function:ident),*) => {$(
        pub fn $name(&self, a: impl Into<Operand>, b: impl Into<Operand>) -> Outcome<Value> {
            self.$method($kind::$function, a.into(), b.into())
        }
    )*};
}

impl Builder {
    pub fn new(limit: usize) -> Self {
        Self {
            graph: RefCell::new(Graph(GraphBuilder::new(limit))),
            expressions: RefCell::default(),
        }
    }

    pub fn into_graph(self) -> GraphBuilder {
        self.graph.into_inner().0
    }

    pub fn graph(&self) -> RefMut<'_, Graph> {
        self.graph.borrow_mut()
    }

    pub fn expression(&self, value: Value) -> Option<Expression> {
        self.expressions.borrow().get(&value).cloned()
    }

    /// The first stays, as an op that changes nothing would otherwise make a circle.
    pub fn remember(&self, value: Value, expression: Expression) {
        self.expressions.borrow_mut().entry(value).or_insert(expression);
    }

    /// Returns `value`. How a constant was computed does not matter.
    pub fn made(&self, value: Value, expression: Expression) -> Value {
        if !self.is_constant(value) {
            self.remember(value, expression);
        }
        value
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.graph().is_constant(value)
    }

    /// The one number that all of `value` is.
    pub fn number(&self, value: Value) -> Option<f64> {
        self.graph().number(value)
    }

    pub fn elements<E: Element>(&self, value: Value) -> Outcome<Option<Vec<E>>> {
        Ok(self.graph().elements(value)?)
    }

    forwarded! {
        op(op: Op, operands: &[Value]);
        full(dtype: DType, number: f64, sizes: &[usize]);
        cast(x: Value, to: DType);
        reshape(x: Value, sizes: &[usize]);
        broadcast(x: Value, sizes: &[usize]);
        permute(x: Value, order: &[usize]);
        transpose(x: Value);
        narrow(x: Value, axis: usize, start: usize, len: usize);
        concat(parts: &[Value], axis: usize);
        pad(x: Value, margins: Vec<[isize; 2]>, fill: f64);
        pick(x: Value, axis: usize, len: usize, source: impl Fn(usize) -> usize);
        reverse(x: Value, axis: usize);
        checked(x: Value, holds: Value, requirement: Requirement);
    }

    pub fn list<E: Element>(&self, len: usize, item: impl Fn(usize) -> E) -> Outcome<Value> {
        self.graph().list(len, item)
    }

    /// `x` as a list along `axis`, among `rank` axes.
    pub fn along(&self, x: Value, axis: usize, rank: usize) -> Outcome<Value> {
        need(axis < rank, "a tensor has too few axes")?;
        self.reshape(x, &axes(&vec![1; rank])?.with(axis, count(&x.sizes)))
    }

    /// 0, 1, 2 and so on, along `axis` of a tensor of these `sizes`.
    pub fn positions(&self, sizes: &[usize], axis: usize) -> Outcome<Value> {
        self.along(self.list(sizes[axis], |at| at as i64)?, axis, sizes.len())
    }

    /// The item `at` along `axis`, without that axis.
    pub fn item(&self, x: Value, axis: usize, at: usize) -> Outcome<Value> {
        let own = self.narrow(x, axis, at, 1)?;
        self.reshape(own, &x.sizes.without(axis))
    }

    pub fn unsqueeze(&self, x: Value, axis: usize) -> Outcome<Value> {
        self.reshape(x, &[&x.sizes[..axis], &[1], &x.sizes[axis..]].concat())
    }

    pub fn stack(&self, parts: &[Value], axis: usize) -> Outcome<Value> {
        need(parts.iter().all(|own| axis <= own.sizes.len()), "an axis is out of range")?;
        self.concat(
            &parts.iter().map(|&own| self.unsqueeze(own, axis)).collect::<Outcome<Vec<_>>>()?,
            axis,
        )
    }

    /// Calls `compute` on `i64` if `x` is of another integer type, as only those have arithmetic.
    pub fn widely(
        &self,
        x: Value,
        compute: impl FnOnce(Value) -> Outcome<Value>,
    ) -> Outcome<Value> {
        self.cast(compute(self.wide(x)?)?, x.dtype)
    }

    pub fn wide(&self, x: Value) -> Outcome<Value> {
        if x.dtype.is_float() { Ok(x) } else { self.cast(x, I64) }
    }

    fn pair(&self, a: Operand, b: Operand) -> Outcome<[Value; 2]> {
        let dtype = match (a, b) {
            (Operand::Value(own), _) | (_, Operand::Value(own)) => own.dtype,
            _ => F32,
        };
        let value = |operand| match operand {
            Operand::Value(own) => {
                need(own.dtype == dtype, "its operands have different types").map(|()| own)
            }
            Operand::Number(number) => self.full(dtype, number, &[]),
        };
        Ok([value(a)?, value(b)?])
    }

    pub fn unary(&self, function: Unary, x: Value) -> Outcome<Value> {
        let result = self.graph().unary(function, x)?;
        Ok(self.made(result, Expression::Unary(function, x)))
    }

    pub fn binary(&self, function: Binary, a: Operand, b: Operand) -> Outcome<Value> {
        let [a, b] = self.pair(a, b)?;
        if !a.dtype.is_float() {
            let b = self.wide(b)?;
            return self.widely(a, |a| self.graph().binary(function, a, b));
        }
        let result = self.graph().binary(function, a, b)?;
        Ok(self.made(result, Expression::Binary(function, a, b)))
    }

    pub fn compare(&self, comparison: Comparison, a: Operand, b: Operand) -> Outcome<Value> {
        let [a, b] = self.pair(a, b)?;
        self.graph().compare(comparison, a, b)
    }

    shorthands!(binary Binary: add Add, sub Sub, mul Mul, div Div, max Maximum, min Minimum, pow Pow);
    shorthands!(compare Comparison: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    pub fn select(
        &self,
        mask: Value,
        yes: impl Into<Operand>,
        no: impl Into<Operand>,
    ) -> Outcome<Value> {
        let [yes, no] = self.pair(yes.into(), no.into())?;
        let sizes = common_sizes([&*mask.sizes, &yes.sizes, &no.sizes].into_iter());
        if let (Some(truth), Bool) = (self.number(mask), mask.dtype) {
            return self.broadcast(if truth == 0.0 { no } else { yes }, &sizes);
        }
        let result = self.graph().select(mask, yes, no)?;
        Ok(self.made(result, Expression::Select(mask, yes, no)))
    }

    pub fn and(&self, a: Value, b: Value) -> Outcome<Value> {
        self.select(a, b, 0.0)
    }

    /// `x` times `factor`, which costs nothing if that is 1.
    pub fn scaled(&self, x: Value, factor: f64) -> Outcome<Value> {
        if factor == 1.0 { Ok(x) } else { self.mul(x, factor) }
    }

    /// It keeps its axes.
    pub fn reduce(&self, reduction: Reduction, x: Value, along: &[usize]) -> Outcome<Value> {
        if count(&x.sizes) > 0 {
            return self.widely(x, |x| self.graph().reduce(reduction, x, along));
        }
        let identity = match reduction {
            Reduction::Sum => 0.0,
            Reduction::Max if x.dtype == Bool => 0.0,
            Reduction::Product => 1.0,
            Reduction::Max => f64::NEG_INFINITY,
            Reduction::Min => f64::INFINITY,
        };
        self.full(
            x.dtype,
            identity,
            &along.iter().fold(x.sizes, |sizes, &axis| sizes.with(axis, 1)),
        )
    }

    pub fn sum(&self, x: Value, along: &[usize]) -> Outcome<Value> {
        self.reduce(Reduction::Sum, x, along)
    }

    /// Of floats. It keeps its axes.
    pub fn mean(&self, x: Value, along: &[usize]) -> Outcome<Value> {
        let (sum, len) = (self.sum(x, along)?, count(&x.sizes.pick(along)));
        let result = self.graph().with_number(Binary::Div, sum, len as f64)?;
        Ok(self.made(result, Expression::Mean(x, axes(along)?)))
    }
}
