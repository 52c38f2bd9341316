//! The losses of classifiers.

use shapewise::DType::I64;
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::Unary;

use crate::error::Outcome;
use crate::onnx::node::Node;

fn loss(node: &Node<'_, '_>, log_chances: Value) -> Outcome<Value> {
    let (labels, dtype) = (node.cast(node.at_least(1, 1)?, I64)?, log_chances.dtype);
    let counts = match node.int("ignore_index")? {
        Some(ignored) => node.ne(labels, node.list(1, |_| ignored)?)?,
        None => node.full(shapewise::DType::Bool, 1.0, &labels.sizes)?,
    };
    let labels = node.select(counts, labels, 0.0)?;
    let chosen = node.reshape(
        node.op(Op::Gather { axis: 1 }, &[log_chances, node.unsqueeze(labels, 1)?])?,
        &labels.sizes,
    )?;
    let weights = node.select(
        counts,
        node.optional(2).map_or_else(
            || node.full(dtype, 1.0, &[]),
            |_| node.take(node.ranked::<1>(2)?.0, 0, labels),
        )?,
        0.0,
    )?;
    let each = node.select(counts, node.mul(node.unary(Unary::Negate, chosen)?, weights)?, 0.0)?;
    let total = |x| node.reshape(node.sum(x, &Axes::in_order(labels.sizes.len()))?, &[]);
    match node.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => node.div(total(each)?, total(weights)?),
        "sum" => total(each),
        _ => Ok(each),
    }
}

pub fn negative_log_likelihood(node: &Node<'_, '_>) -> Outcome<Value> {
    loss(node, node.input(0)?)
}

pub fn cross_entropy(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let log_chances = node.op(Op::Softmax { log: true, axis: 1 }, &[node.input(0)?])?;
    Ok(vec![loss(node, log_chances)?, log_chances])
}
