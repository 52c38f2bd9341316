//! From one element type or scale to another.

use shapewise::DType::{F16, F32, I8, I16, U8};
use shapewise::plan::import::kernels::elementwise;
use shapewise::plan::import::{TfliteOp, Value};
use shapewise::runtime::Binary;

use crate::error::{Outcome, need, unsupported};
use crate::graph::resolve;
use crate::tflite::node::Node;
use crate::tflite::quantization::multiplier;
use crate::tflite::schema::{Tensor, Type};

pub fn quantize(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, to) = (node.input(0)?, node.result()?.quantization()?);
    if x.dtype != F32 {
        let from = node.quantization(0)?;
        return node.rescale(
            (x, from.zero_point),
            multiplier(from.scale() / to.scale())?,
            to.dtype,
            to.whole(),
        );
    }
    need(matches!(to.dtype, I8 | I16), "floats cannot be quantized to that type")?;
    let Some(numbers) = node.elements(x)? else {
        return node.tflite(
            TfliteOp::Quantize { to: to.dtype, scale: to.scale, output: to.whole() },
            &[x],
        );
    };
    let integers = node.list(numbers.len(), |at| {
        elementwise::quantize::<i32>(numbers[at], to.scale, to.whole())
    })?;
    node.cast(integers, to.dtype).and_then(|own| node.reshape(own, &x.sizes))
}

/// The numbers that `x`, the integers of `tensor`, stand for.
pub fn numbers(node: &mut Node<'_, '_>, x: Value, tensor: &Tensor<'_>) -> Outcome<Value> {
    let floats = node.cast(x, F32)?;
    if tensor.scales.len() <= 1 {
        let own = tensor.quantization()?;
        return node
            .with_number(Binary::Sub, floats, own.zero_point)
            .and_then(|steps| node.with_number(Binary::Mul, steps, own.scale));
    }
    let (axis, len) = (resolve(tensor.axis, x.sizes.len())?, tensor.scales.len());
    need(
        len == x.sizes[axis] && tensor.zero_points.len() == len,
        "its scales are not one for each channel",
    )?;
    let mut along = |item: &dyn Fn(usize) -> Option<f32>| {
        let list = node.list(len, |at| item(at).expect("there is one for each"))?;
        node.reshape(list, &[vec![len], vec![1; x.sizes.len() - 1 - axis]].concat())
    };
    let zero_points =
        along(&|at| Some(tensor.zero_points.get(at)? as f32 - tensor.offset() as f32))?;
    let scales = along(&|at| tensor.scales.get(at))?;
    node.binary(Binary::Sub, floats, zero_points)
        .and_then(|steps| node.binary(Binary::Mul, steps, scales))
}

pub fn dequantize(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, tensor, index) = (node.input(0)?, node.tensor(0)?, node.index(0)?);
    if x.dtype == F16 {
        return node.cast(x, F32);
    }
    if x.dtype == I8 && node.is_constant(x) {
        node.converter
            .scope
            .dequantized
            .extend(node.operator.outputs.get(0).map(|output| (output, index)));
    }
    numbers(node, x, &tensor)
}

pub fn cast(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, from, to) = (node.input(0)?, node.tensor(0)?.ty, node.result()?.ty);
    let Some(dtype) = to.computed() else { return unsupported(format!("{to} is not supported")) };
    need(
        [from, to].iter().all(|own| matches!(*own, Type::I32 | Type::U32))
            || !from.is_wide_unsigned() && !to.is_wide_unsigned(),
        "u32 can be cast only to and from i32, and u64 not at all",
    )?;
    let x = node.declared(x, from)?;
    node.cast(x, if to == Type::U8 { U8 } else { dtype }).and_then(|own| node.held(own))
}
