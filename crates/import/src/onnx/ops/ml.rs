//! The ops of `ai.onnx.ml` that scikit-learn's linear models and their preprocessing become.

use shapewise::DType::F32;
use shapewise::plan::import::{Op, Value};
use shapewise::runtime::{Reduction, Unary};

use super::norm::unit_length;
use super::reduce::{l1, l2};
use crate::error::{Outcome, need};
use crate::graph::count;
use crate::onnx::node::{Node, required};

pub fn list(node: &Node<'_, '_>, name: &str) -> Outcome<Option<Value>> {
    node.floats(name)?
        .filter(|own| !own.is_empty())
        .map(|own| node.list(own.len(), |at| own[at]))
        .transpose()
}

/// The first input as `f32` rows.
pub fn rows(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.cast(node.at_least(0, 1)?, F32)?;
    need(x.sizes.len() <= 2, "it takes rows of features")?;
    if x.sizes.len() == 1 { node.unsqueeze(x, 0) } else { Ok(x) }
}

pub fn features(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, indices) = (node.at_least(0, 1)?, node.input(1)?);
    let x = if x.sizes.len() == 1 { node.unsqueeze(x, 0)? } else { x };
    node.take(x, x.sizes.len() - 1, node.reshape(indices, &[count(&indices.sizes)])?)
}

pub fn binarize(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.cast(node.gt(node.cast(x, F32)?, node.float("threshold", 0.0)?)?, x.dtype)
}

pub fn scale(node: &Node<'_, '_>) -> Outcome<Value> {
    let centred =
        node.sub(node.cast(node.input(0)?, F32)?, required("offset", list(node, "offset")?)?)?;
    node.mul(centred, required("scale", list(node, "scale")?)?)
}

pub fn normalize(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, norm) = (rows(node)?, node.choice("norm", &["MAX", "L1", "L2"])?);
    need(norm != "MAX", "runtimes do not agree on the norm `MAX`")?;
    node.reshape(
        unit_length(node, x, if norm == "L1" { l1(node, x, &[1])? } else { l2(node, x, &[1])? })?,
        &node.input(0)?.sizes,
    )
}

fn linear(node: &Node<'_, '_>, outputs: usize) -> Outcome<Value> {
    let x = rows(node)?;
    let weight = node
        .reshape(required("coefficients", list(node, "coefficients")?)?, &[outputs, x.sizes[1]])?;
    node.matmul(x, node.transpose(weight)?, list(node, "intercepts")?)
}

fn transformed(node: &Node<'_, '_>, scores: Value) -> Outcome<Value> {
    match node.choice("post_transform", &["NONE", "SOFTMAX", "LOGISTIC"])? {
        "NONE" => Ok(scores),
        "SOFTMAX" => node.op(Op::Softmax { log: false, axis: 1 }, &[scores]),
        _ => node.unary(Unary::Sigmoid, scores),
    }
}

/// A classifier's outputs: the label of each row's best score, and the transformed scores.
pub fn classified(node: &Node<'_, '_>, labels: &[i64], scores: Value) -> Outcome<Vec<Value>> {
    let best =
        node.item(node.op(Op::ArgReduce { reduction: Reduction::Max, axis: 1 }, &[scores])?, 1, 0)?;
    Ok(vec![
        node.take(node.list(labels.len(), |at| labels[at])?, 0, best)?,
        transformed(node, scores)?,
    ])
}

pub fn linear_regressor(node: &Node<'_, '_>) -> Outcome<Value> {
    node.choice("post_transform", &["NONE"])?;
    linear(node, node.positive("targets", Some(1))?)
}

pub fn linear_classifier(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    // It says how the model was fitted.
    node.allow(&["multi_class"]);
    let labels = required("classlabels_ints", node.ints("classlabels_ints")?)?;
    need(labels.len() > 1, "it needs two classes or more")?;
    classified(node, &labels, linear(node, labels.len())?)
}

/// A plan returns no maps, so the chances stay a tensor, with a column for each label.
pub fn zip_map(node: &Node<'_, '_>) -> Outcome<Value> {
    node.allow(&["classlabels_int64s", "classlabels_strings"]);
    node.input(0)
}
