//! The graph's ops as short calls, with NumPy's broadcasting.

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};

use shapewise::DType;
use shapewise::plan::import::{Axes, GraphBuilder, Op, Requirement, Value};
use shapewise::runtime::{Binary, Comparison, Reduction, Surround, Unary};

use crate::error::{Fault, Outcome, need, unsupported};

#[derive(Debug)]
pub struct Graph(pub GraphBuilder);

impl Deref for Graph {
    type Target = GraphBuilder;

    fn deref(&self) -> &GraphBuilder {
        &self.0
    }
}

impl DerefMut for Graph {
    fn deref_mut(&mut self) -> &mut GraphBuilder {
        &mut self.0
    }
}

pub fn axes(items: &[usize]) -> Outcome<Axes> {
    Axes::new("", items).or_else(|_| unsupported("a tensor would have more than six axes"))
}

/// It saturates, which no limit lets through.
pub fn count(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// `axis`, which counts from the end if it is negative.
pub fn resolve(axis: impl Into<i64>, rank: usize) -> Outcome<usize> {
    let (axis, rank) = (axis.into(), rank as i64);
    need((-rank..rank).contains(&axis), "an axis is out of range")
        .map(|()| axis.rem_euclid(rank) as usize)
}

/// The margins of images, from those of their spatial axes.
pub fn with_batch(margins: impl Iterator<Item = [isize; 2]>) -> Vec<[isize; 2]> {
    [[0; 2]; 2].into_iter().chain(margins).collect()
}

/// The sizes that all `shapes` broadcast to, if they do.
pub fn common_sizes<'a>(shapes: impl Iterator<Item = &'a [usize]>) -> Vec<usize> {
    let mut all = Vec::new();
    for sizes in shapes {
        all.resize(all.len().max(sizes.len()), 1);
        all.iter_mut()
            .zip(sizes.iter().rev())
            .filter(|(own, _)| **own == 1)
            .for_each(|(own, &size)| *own = size);
    }
    all.reverse();
    all
}

impl Graph {
    pub fn op(&mut self, op: Op, operands: &[Value]) -> Outcome<Value> {
        Ok(self.apply(op, operands)?)
    }

    /// A tensor of these `sizes` whose elements are all `number`.
    pub fn full(
        &mut self,
        dtype: DType,
        number: impl Into<f64>,
        sizes: &[usize],
    ) -> Outcome<Value> {
        let one = self.constant(vec![number.into()])?;
        let one = self.cast(one, dtype).and_then(|one| self.reshape(one, &[]))?;
        self.broadcast(one, sizes)
    }

    pub fn scalar(&mut self, dtype: DType, number: impl Into<f64>) -> Outcome<Value> {
        self.full(dtype, number, &[])
    }

    /// A list of `len` numbers, each of which `item` gives from its place.
    pub fn list<E: shapewise::Element>(
        &mut self,
        len: usize,
        item: impl Fn(usize) -> E,
    ) -> Outcome<Value> {
        self.spend(len.checked_mul(size_of::<E>()).ok_or(Fault::TooLarge)?)?;
        Ok(self.constant((0..len).map(item).collect())?)
    }

    /// A list of zeros that is stored whole, for a step that cannot read repeats.
    pub fn zeros(&mut self, dtype: DType, len: usize) -> Outcome<Value> {
        self.list(len, |_| 0_i8).and_then(|zeros| self.cast(zeros, dtype))
    }

    pub fn cast(&mut self, x: Value, to: DType) -> Outcome<Value> {
        if x.dtype == to { Ok(x) } else { self.op(Op::Cast { to }, &[x]) }
    }

    pub fn reshape(&mut self, x: Value, sizes: &[usize]) -> Outcome<Value> {
        if *x.sizes == *sizes { Ok(x) } else { self.op(Op::Reshape { sizes: axes(sizes)? }, &[x]) }
    }

    pub fn broadcast(&mut self, x: Value, sizes: &[usize]) -> Outcome<Value> {
        if *x.sizes == *sizes {
            Ok(x)
        } else {
            self.op(Op::Broadcast { sizes: axes(sizes)? }, &[x])
        }
    }

    /// Two in a row become one, or none.
    pub fn permute(&mut self, x: Value, order: &[usize]) -> Outcome<Value> {
        let (order, rank) = (axes(order)?, x.sizes.len());
        need(
            order.len() == rank && order.others(rank).is_empty(),
            "a tensor has the wrong number of axes, or an axis repeats",
        )?;
        let (x, order) = match self.producer(x) {
            Some((Op::Permute { order: first }, operands)) => (operands[0], first.pick(&order)),
            _ => (x, order),
        };
        if order == Axes::in_order(rank) { Ok(x) } else { self.op(Op::Permute { order }, &[x]) }
    }

    /// Swaps the last two axes.
    pub fn transpose(&mut self, x: Value) -> Outcome<Value> {
        let rank = x.sizes.len();
        need(rank >= 2, "a matrix has fewer than two axes")?;
        self.permute(x, &Axes::in_order(rank).ending_in(&[rank - 1, rank - 2]))
    }

    pub fn narrow(&mut self, x: Value, axis: usize, start: usize, len: usize) -> Outcome<Value> {
        self.op(Op::Narrow { axis, start, len }, &[x])
    }

    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Outcome<Value> {
        match parts {
            [only] if axis < only.sizes.len() => Ok(*only),
            _ => self.op(Op::Concat { axis }, parts),
        }
    }

    pub fn pad(
        &mut self,
        x: Value,
        margins: Vec<[isize; 2]>,
        fill: impl Into<f64>,
    ) -> Outcome<Value> {
        if margins.len() == x.sizes.len() && margins.iter().all(|margin| *margin == [0; 2]) {
            return Ok(x);
        }
        self.op(Op::Pad { margins, mode: Surround::Fill, fill: fill.into() }, &[x])
    }

    /// `len` items along `axis`, each from the place that `source` gives.
    pub fn pick(
        &mut self,
        x: Value,
        axis: usize,
        len: usize,
        source: impl Fn(usize) -> usize,
    ) -> Outcome<Value> {
        let indices = self.list(len, |at| source(at) as i64)?;
        self.op(Op::IndexSelect { axis }, &[x, indices])
    }

    pub fn reverse(&mut self, x: Value, axis: usize) -> Outcome<Value> {
        let len = x.sizes[axis];
        if len < 2 { Ok(x) } else { self.pick(x, axis, len, |at| len - 1 - at) }
    }

    /// It keeps its axes.
    pub fn reduce(&mut self, reduction: Reduction, x: Value, along: &[usize]) -> Outcome<Value> {
        if along.is_empty() {
            Ok(x)
        } else {
            self.op(Op::Reduce { reduction, axes: axes(along)? }, &[x])
        }
    }

    /// An elementwise `op`. It goes before an operand's permutation, so that it can become part of a convolution's step.
    pub fn elementwise(&mut self, op: Op, operands: &[Value]) -> Outcome<Value> {
        let sizes = common_sizes(operands.iter().map(|own| &*own.sizes));
        let permutation = |&own: &Value| match self.producer(own) {
            Some((&Op::Permute { order }, _)) if *own.sizes == *sizes => Some(order),
            _ => None,
        };
        let order = operands.iter().find_map(permutation).unwrap_or(Axes::in_order(sizes.len()));
        let (inverse, mut aligned) = (Axes::ranking(&order), Vec::new());
        for &operand in operands {
            let ones = vec![1; sizes.len() - operand.sizes.len()];
            let own = self
                .reshape(operand, &[&ones, &*operand.sizes].concat())
                .and_then(|own| self.permute(own, &inverse))?;
            aligned.push(self.broadcast(own, &axes(&sizes)?.pick(&inverse))?);
        }
        self.op(op, &aligned).and_then(|result| self.permute(result, &order))
    }

    pub fn unary(&mut self, function: Unary, x: Value) -> Outcome<Value> {
        self.elementwise(Op::Unary { function }, &[x])
    }

    pub fn binary(&mut self, function: Binary, a: Value, b: Value) -> Outcome<Value> {
        self.elementwise(Op::Binary { function }, &[a, b])
    }

    /// [`binary`](Self::binary) with a number on the right.
    pub fn with_number(
        &mut self,
        function: Binary,
        x: Value,
        number: impl Into<f64>,
    ) -> Outcome<Value> {
        self.scalar(x.dtype, number).and_then(|number| self.binary(function, x, number))
    }

    pub fn clamp(&mut self, x: Value, [low, high]: [f64; 2]) -> Outcome<Value> {
        self.with_number(Binary::AtLeast, x, low)
            .and_then(|x| self.with_number(Binary::AtMost, x, high))
    }

    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Outcome<Value> {
        let widened = |x: Value| {
            if matches!(x.dtype, DType::I8 | DType::I16 | DType::I32) {
                DType::I64
            } else {
                x.dtype
            }
        };
        let operands = [self.cast(a, widened(a))?, self.cast(b, widened(b))?];
        self.elementwise(Op::Compare { comparison }, &operands)
    }

    pub fn compare_with(
        &mut self,
        comparison: Comparison,
        x: Value,
        number: impl Into<f64>,
    ) -> Outcome<Value> {
        self.scalar(x.dtype, number).and_then(|number| self.compare(comparison, x, number))
    }

    pub fn select(&mut self, mask: Value, yes: Value, no: Value) -> Outcome<Value> {
        self.elementwise(Op::Select {}, &[mask, yes, no])
    }

    /// `x`, in a run that fails unless all of `holds` are true.
    pub fn checked(&mut self, x: Value, holds: Value, requirement: Requirement) -> Outcome<Value> {
        let holds = self.op(Op::Check { requirement }, &[holds])?;
        // A plan keeps only what an output depends on.
        if self.is_constant(holds) { Ok(x) } else { self.select(holds, x, x) }
    }
}

/// `name` or, if that is `taken`, `name` with a number.
pub fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut own = name.to_owned();
    while !taken.insert(own.clone()) {
        own = format!("{own}_{}", taken.len());
    }
    own
}
