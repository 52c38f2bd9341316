//! Reductions, and other ops along an axis.

use shapewise::DType::{F64, I64};
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::{Reduction, Running, Unary};

use super::layout::resolve_all;
use crate::error::{Outcome, need};
use crate::graph::{count, resolve};
use crate::onnx::builder::{Builder, Expression};
use crate::onnx::node::{Node, required, size};

/// `reduce` keeps its axes. They are an input from the opset `since`.
pub fn along_axes(
    node: &Node<'_, '_>,
    since: i64,
    reduce: fn(&Builder, Value, &[usize]) -> Outcome<Value>,
) -> Outcome<Value> {
    let (x, keeps, skips) =
        (node.input(0)?, node.flag("keepdims", true)?, node.flag("noop_with_empty_axes", false)?);
    let rank = x.sizes.len();
    let mut along = match node.moved("axes", since, 1)?.unwrap_or_default() {
        listed if listed.is_empty() && !skips => Axes::in_order(rank),
        listed => resolve_all(&listed, rank)?,
    };
    along.sort_unstable();
    let result = reduce(node, x, &along)?;
    if keeps { Ok(result) } else { node.reshape(result, &x.sizes.pick(&along.others(rank))) }
}

/// Integers go through `f64`, and lose their fraction.
fn in_floats(
    graph: &Builder,
    x: Value,
    compute: impl FnOnce(Value) -> Outcome<Value>,
) -> Outcome<Value> {
    graph.cast(compute(if x.dtype.is_float() { x } else { graph.cast(x, F64)? })?, x.dtype)
}

pub fn mean(graph: &Builder, x: Value, along: &[usize]) -> Outcome<Value> {
    if x.dtype.is_float() {
        return graph.mean(x, along);
    }
    let len = graph.full(I64, count(&x.sizes.pick(along)) as f64, &[])?;
    graph.widely(x, |x| Ok(graph.divide(graph.sum(x, along)?, len)?[0]))
}

pub fn l1(graph: &Builder, x: Value, along: &[usize]) -> Outcome<Value> {
    in_floats(graph, x, |x| graph.sum(graph.unary(Unary::Abs, x)?, along))
}

pub fn l2(graph: &Builder, x: Value, along: &[usize]) -> Outcome<Value> {
    in_floats(graph, x, |x| {
        graph.unary(Unary::Sqrt, graph.sum(graph.unary(Unary::Square, x)?, along)?)
    })
}

pub fn log_sum(graph: &Builder, x: Value, along: &[usize]) -> Outcome<Value> {
    in_floats(graph, x, |x| graph.unary(Unary::Ln, graph.sum(x, along)?))
}

pub fn log_sum_exp(graph: &Builder, x: Value, along: &[usize]) -> Outcome<Value> {
    in_floats(graph, x, |x| {
        let most = graph.reduce(Reduction::Max, x, along)?;
        let shift =
            graph.select(graph.lt(graph.unary(Unary::Abs, most)?, f64::INFINITY)?, most, 0.0)?;
        graph.add(log_sum(graph, graph.unary(Unary::Exp, graph.sub(x, shift)?)?, along)?, shift)
    })
}

pub fn position(node: &Node<'_, '_>, reduction: Reduction) -> Outcome<Value> {
    let x = node.wide(node.input(0)?)?;
    let axis = node.axis(0, x.sizes.len())?;
    let first = |x| node.op(Op::ArgReduce { reduction, axis }, &[x]);
    let found = match node.flag("select_last_index", false)? {
        true => node.sub(x.sizes[axis] as f64 - 1.0, first(node.reverse(x, axis)?)?)?,
        false => first(x)?,
    };
    if node.flag("keepdims", true)? {
        Ok(found)
    } else {
        node.reshape(found, &x.sizes.without(axis))
    }
}

/// Before opset 13, the axis and all after it count as one.
fn along_one_axis(
    node: &Node<'_, '_>,
    opset: i64,
    compute: impl FnOnce(Value, usize) -> Outcome<Value>,
) -> Outcome<Value> {
    let x = node.input(0)?;
    let axis = node.axis(if opset < 13 { 1 } else { -1 }, x.sizes.len())?;
    if opset >= 13 || axis + 1 == x.sizes.len() {
        return compute(x, axis);
    }
    node.reshape(
        compute(node.reshape(x, &[count(&x.sizes[..axis]), count(&x.sizes[axis..])])?, 1)?,
        &x.sizes,
    )
}

pub fn softmax_of_opset(node: &Node<'_, '_>, log: bool, opset: i64) -> Outcome<Value> {
    along_one_axis(node, opset, |x, axis| {
        let result = node.op(Op::Softmax { log, axis }, &[x])?;
        Ok(if !log && axis + 1 == x.sizes.len() {
            node.made(result, Expression::Softmax(x))
        } else {
            result
        })
    })
}

pub fn softmax(node: &Node<'_, '_>, log: bool) -> Outcome<Value> {
    softmax_of_opset(node, log, node.opset)
}

pub fn hardmax(node: &Node<'_, '_>) -> Outcome<Value> {
    along_one_axis(node, node.opset, |x, axis| {
        let first = node.op(Op::ArgReduce { reduction: Reduction::Max, axis }, &[x])?;
        node.cast(node.eq(first, node.positions(&x.sizes, axis)?)?, x.dtype)
    })
}

pub fn cumulative(node: &Node<'_, '_>, multiplies: bool) -> Outcome<Value> {
    let (x, reversed) = (node.input(0)?, node.flag("reverse", false)?);
    let (axis, mut margins) =
        (resolve(node.scalar::<i64>(1)?, x.sizes.len())?, vec![[0; 2]; x.sizes.len()]);
    if node.flag("exclusive", false)? && x.sizes[axis] > 0 {
        margins[axis] = if reversed { [-1, 1] } else { [1, -1] };
    }
    let running = if multiplies { Running::Product } else { Running::Sum };
    node.widely(node.pad(x, margins, multiplies.into())?, |x| {
        node.op(Op::Scan { running, reversed, axis }, &[x])
    })
}

pub fn top_k(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    // Sorted is one of the orders that `sorted = 0` allows.
    node.allow(&["sorted"]);
    let x = node.input(0)?;
    let (axis, keep) = (
        node.axis(-1, x.sizes.len())?,
        size(if node.opset < 10 { required("k", node.int("k")?)? } else { node.scalar(1)? })?,
    );
    need(keep <= x.sizes[axis], "it keeps more than there are")?;
    let order = node.op(
        Op::ArgSort { axis, descending: node.flag("largest", true)?, keep },
        &[node.wide(x)?],
    )?;
    let first = node.narrow(order, axis, 0, keep)?;
    Ok(vec![node.op(Op::Gather { axis }, &[x, first])?, first])
}
