//! Ops whose results are known when a plan is compiled.

use std::f64::consts::TAU;

use shapewise::DType::{F32, I64};
use shapewise::plan::import::Value;

use crate::error::{Outcome, need, unsupported};
use crate::graph::count;
use crate::onnx::convert::Tensor;
use crate::onnx::node::{self, Node};
use crate::onnx::schema::attribute;

fn stored(node: &Node<'_, '_>) -> Outcome<Option<Tensor>> {
    node.attribute("value", attribute::TENSOR)?
        .map(|own| node.stored(own.message(attribute::TENSOR)?))
        .transpose()
}

pub fn constant(node: &Node<'_, '_>) -> Outcome<Tensor> {
    let value = if let Some(tensor) = stored(node)? {
        return Ok(tensor);
    } else if let Some(number) = node.optional_float("value_float")? {
        node.full(F32, number, &[])?
    } else if let Some(number) = node.int("value_int")? {
        node.reshape(node.list(1, |_| number)?, &[])?
    } else if let Some(numbers) = node.floats("value_floats")? {
        node.list(numbers.len(), |at| numbers[at])?
    } else if let Some(numbers) = node.ints("value_ints")? {
        node.list(numbers.len(), |at| numbers[at])?
    } else {
        return unsupported("sparse tensors and strings are not supported");
    };
    Ok(value.into())
}

pub fn of_shape(node: &Node<'_, '_>) -> Outcome<Tensor> {
    let one = stored(node)?.map_or_else(|| node.full(F32, 0.0, &[]).map(Tensor::from), Ok)?;
    Ok(Tensor {
        value: node.broadcast(node.reshape(one.value, &[])?, &node::sizes(node.constant(0)?)?)?,
        ..one
    })
}

pub fn shape(node: &Node<'_, '_>) -> Outcome<Value> {
    let sizes = node.input(0)?.sizes;
    let rank = sizes.len() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let (start, end) =
        (place(node.int("start")?.unwrap_or(0)), place(node.int("end")?.unwrap_or(rank)));
    node.list(end.saturating_sub(start), |at| sizes[start + at] as i64)
}

pub fn size(node: &Node<'_, '_>) -> Outcome<Value> {
    node.full(I64, count(&node.input(0)?.sizes) as f64, &[])
}

pub fn range(node: &Node<'_, '_>) -> Outcome<Tensor> {
    node.allow(&["stash_type"]);
    let dtype = node.required_tensor(0)?.dtype;
    let list = if dtype.is_float() {
        let (start, limit, step) =
            (node.scalar::<f64>(0)?, node.scalar::<f64>(1)?, node.scalar::<f64>(2)?);
        need(step != 0.0, "its step is 0")?;
        node.list(((limit - start) / step).ceil() as usize, |at| start + at as f64 * step)?
    } else {
        let [start, limit, step] =
            [node.scalar::<i64>(0)?, node.scalar(1)?, node.scalar(2)?].map(i128::from);
        need(step != 0, "its step is 0")?;
        let len = ((limit - start) * step.signum() + step.abs() - 1).max(0) / step.abs();
        node.list(len.try_into().unwrap_or(usize::MAX), |at| (start + at as i128 * step) as i64)?
    };
    node.as_type(list, dtype)
}

pub fn eye_like(node: &Node<'_, '_>) -> Outcome<Tensor> {
    let ((_, sizes), shift) = (node.ranked::<2>(0)?, node.int("k")?.unwrap_or(0));
    let ones =
        node.eq(node.sub(node.positions(&sizes, 1)?, node.positions(&sizes, 0)?)?, shift as f64)?;
    node.as_type(ones, node.dtype("dtype")?.unwrap_or(node.required_tensor(0)?.dtype))
}

/// A sum of cosines with these `weights`, whose signs alternate.
pub fn window(node: &Node<'_, '_>, weights: [f64; 3]) -> Outcome<Tensor> {
    need(node.opset < 29 || weights[0] != 25.0 / 46.0, "it is supported before opset 29")?;
    let len = node::size(node.scalar(0)?)?;
    let period = len as f64 - f64::from(!node.flag("periodic", true)?);
    let cosine = |at: usize| libm::cos(TAU * at as f64 / period);
    let list =
        node.list(len, |at| weights[0] - weights[1] * cosine(at) + weights[2] * cosine(2 * at))?;
    node.as_type(list, node.dtype("output_datatype")?.unwrap_or(F32))
}
