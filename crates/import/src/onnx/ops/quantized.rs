//! Quantized models. Both the QDQ and the QLinear forms become floats between rounding ops, which the back end makes int8 steps of.

use shapewise::DType::{self, F32, F64, I8, I16, I32, I64, U8};
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::{Binary, Reduction, Unary};

use super::{Convert, matmul::general_product, reduce, windows};
use crate::error::{Outcome, need, unsupported};
use crate::graph::{count, resolve};
use crate::onnx::builder::{Builder, Expression};
use crate::onnx::convert::Tensor;
use crate::onnx::node::{Node, required, size};

/// A scale and a zero point, each of which broadcasts to the tensor. The zero point has the type of the integers.
#[derive(Clone, Copy, PartialEq)]
pub struct Scale {
    scale: Value,
    zero_point: Value,
}

/// A constant that is `i8` less its zero point, with one scale or one for each item along an axis.
#[derive(Clone, Copy)]
pub struct Weight {
    bytes: Value,
    scales: Value,
}

fn range(dtype: DType) -> Outcome<[f64; 2]> {
    match dtype {
        U8 => Ok([0.0, 255.0]),
        I8 => Ok([-128.0, 127.0]),
        I16 => Ok([-32_768.0, 32_767.0]),
        _ => unsupported(format!("it cannot quantize to {dtype}")),
    }
}

impl Builder {
    /// `x` at the nearest of the values that the integers stand for, if there are steps for such integers.
    fn rounded_to(&self, x: Value, Scale { scale, zero_point }: Scale) -> Outcome<Option<Value>> {
        let (to, zero_point) = match (zero_point.dtype, self.number(zero_point)) {
            (I8, Some(own)) => (I8, own as i8),
            (U8, Some(own)) => (I8, (own - 128.0) as i8),
            (I16, Some(0.0)) => (I16, 0),
            _ => return Ok(None),
        };
        let Some(scale) = self
            .number(scale)
            .filter(|own| (1e-30..1e30).contains(own) && x.dtype == F32 && !self.is_constant(x))
        else {
            return Ok(None);
        };
        let integers = self.op(Op::Quantize { to, scale: scale as f32, zero_point }, &[x])?;
        self.op(Op::Dequantize {}, &[integers]).map(Some)
    }

    fn integers(&self, x: Value, Scale { scale, zero_point }: Scale) -> Outcome<Value> {
        let [low, high] = range(zero_point.dtype)?;
        let steps = self
            .add(self.unary(Unary::Round, self.div(x, scale)?)?, self.cast(zero_point, x.dtype)?)?;
        self.cast(self.clip(steps, Some(low.into()), Some(high.into()))?, zero_point.dtype)
    }

    fn quantize(&self, x: Value, scale: Scale) -> Outcome<Value> {
        let x = self.cast(x, scale.scale.dtype)?;
        let Some(rounded) = self.rounded_to(x, scale)? else { return self.integers(x, scale) };
        // A step that computes `x` rounds it too. Nothing does for an input, whose integers can be the specification's exactly.
        let is_computed = self.graph().producer(x).is_some();
        Ok(self.made(
            self.integers(if is_computed { rounded } else { x }, scale)?,
            Expression::Quantized(rounded, scale),
        ))
    }

    fn centred(&self, integers: Value, zero_point: Value) -> Outcome<Value> {
        need(
            !integers.dtype.is_float() && integers.dtype == zero_point.dtype,
            "its zero point has another type than its integers",
        )?;
        let wide = if integers.dtype == I32 { I64 } else { F32 };
        self.sub(
            self.cast(integers, wide)?,
            self.broadcast(self.cast(zero_point, wide)?, &integers.sizes)?,
        )
    }

    fn dequantize(&self, integers: Value, scale: Scale) -> Outcome<Value> {
        if let Some(Expression::Quantized(rounded, own)) = self.expression(integers)
            && own == scale
        {
            return Ok(rounded);
        }
        let steps = self.cast(self.centred(integers, scale.zero_point)?, scale.scale.dtype)?;
        let floats = self.mul(steps, scale.scale)?;
        if !self.is_constant(floats) {
            return Ok(self.rounded_to(floats, scale)?.unwrap_or(floats));
        }
        let fits = |reduction| {
            let extreme = self.reduce(reduction, steps, &Axes::in_order(steps.sizes.len()))?;
            Outcome::Ok(self.number(extreme).is_some_and(|own| (-128.0..=127.0).contains(&own)))
        };
        let are_usable = self
            .elements::<f64>(scale.scale)?
            .is_some_and(|all| all.iter().all(|own| (1e-30..1e30).contains(own)));
        if floats.dtype == F32
            && floats.sizes.len() >= 2
            && are_usable
            && fits(Reduction::Min)?
            && fits(Reduction::Max)?
        {
            let ones = vec![1; steps.sizes.len() - scale.scale.sizes.len()];
            let scales = self.reshape(scale.scale, &[&ones, &*scale.scale.sizes].concat())?;
            self.remember(
                floats,
                Expression::Weight(Weight { bytes: self.cast(steps, I8)?, scales }),
            );
        }
        Ok(floats)
    }

    /// [`permute`](Self::permute), after which a quantized weight still is one.
    pub fn reordered(&self, x: Value, order: &[usize]) -> Outcome<Value> {
        let result = self.permute(x, order)?;
        if let Some(Expression::Weight(Weight { bytes, scales })) = self.expression(x) {
            self.remember(
                result,
                Expression::Weight(Weight {
                    bytes: self.permute(bytes, order)?,
                    scales: self.permute(scales, order)?,
                }),
            );
        }
        Ok(result)
    }

    /// The weight of a layer whose outputs are along `axis`, in bytes if it was.
    pub fn weight(&self, x: Value, axis: usize) -> Outcome<Value> {
        match self.expression(x) {
            Some(Expression::Weight(Weight { bytes, scales }))
                if count(&scales.sizes) == scales.sizes[axis] =>
            {
                let each =
                    self.broadcast(self.reshape(scales, &[scales.sizes[axis]])?, &[x.sizes[axis]])?;
                let each = self.elements(each)?.expect("it is a constant");
                Ok(self.graph().scaled_weight(bytes, each, axis)?)
            }
            _ => Ok(x),
        }
    }
}

/// An input with one number, one for each item along `axis` of `x`, or one for each block of items.
fn spread(node: &Node<'_, '_>, own: Value, x: Value, axis: i64, block: usize) -> Outcome<Value> {
    let rank = x.sizes.len();
    match *own.sizes {
        _ if count(&own.sizes) == 1 => node.reshape(own, &[]),
        [_] if block == 0 => node.along(own, resolve(axis, rank)?, rank),
        _ if block == 0 => {
            need(own.sizes.len() <= rank, "its scale has too many axes").map(|()| own)
        }
        _ => resolve(axis, rank)
            .and_then(|axis| node.pick(own, axis, x.sizes[axis], |at| at / block)),
    }
}

/// The inputs `first` and the next, for a tensor `x` whose integers are `default` if there is no zero point.
fn scale_at(
    node: &Node<'_, '_>,
    first: usize,
    x: Value,
    (axis, block): (i64, usize),
    default: DType,
) -> Outcome<Scale> {
    let zero_point = node.optional(first + 1).map_or_else(|| node.full(default, 0.0, &[]), Ok)?;
    Ok(Scale {
        scale: spread(node, node.input(first)?, x, axis, block)?,
        zero_point: spread(node, zero_point, x, axis, block)?,
    })
}

fn granularity(node: &Node<'_, '_>) -> Outcome<(i64, usize)> {
    Ok((node.int("axis")?.unwrap_or(1), size(node.int("block_size")?.unwrap_or(0))?))
}

pub fn quantize_linear(node: &Node<'_, '_>) -> Outcome<Value> {
    // The first is about the 8-bit floats.
    node.allow(&["saturate", "precision"]);
    let x = node.input(0)?;
    node.quantize(
        x,
        scale_at(node, 1, x, granularity(node)?, node.dtype("output_dtype")?.unwrap_or(U8))?,
    )
}

pub fn dequantize_linear(node: &Node<'_, '_>) -> Outcome<Tensor> {
    let x = node.input(0)?;
    let floats = node.dequantize(x, scale_at(node, 1, x, granularity(node)?, x.dtype)?)?;
    node.as_type(floats, node.dtype("output_dtype")?.unwrap_or(node.required_tensor(1)?.dtype))
}

pub fn dynamic_quantize(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let x = node.input(0)?;
    let extreme =
        |reduction| node.reshape(node.reduce(reduction, x, &Axes::in_order(x.sizes.len()))?, &[]);
    let (low, high) =
        (node.min(extreme(Reduction::Min)?, 0.0)?, node.max(extreme(Reduction::Max)?, 0.0)?);
    let scale = node.select(node.eq(low, high)?, 1.0, node.div(node.sub(high, low)?, 255.0)?)?;
    let zero_point = node.integers(
        node.unary(Unary::Negate, low)?,
        Scale { scale, zero_point: node.full(U8, 0.0, &[])? },
    )?;
    Ok(vec![node.integers(x, Scale { scale, zero_point })?, scale, zero_point])
}

/// Runs an op that only moves elements on what integers stand for, so that it stays between int8 steps.
pub fn moved(node: &Node<'_, '_>, convert: Convert) -> Outcome<Vec<Tensor>> {
    let Some(Expression::Quantized(rounded, scale)) = node.peek(0).and_then(|x| node.expression(x))
    else {
        return convert(node);
    };
    node.replace(0, rounded);
    let requantized = |own: Tensor| {
        if own.value.dtype == F32 {
            node.quantize(own.value, scale).map(Tensor::from)
        } else {
            Ok(own)
        }
    };
    convert(node)?.into_iter().map(requantized).collect()
}

/// What the input `first` stands for. Its scale and its zero point follow it.
fn floats(node: &Node<'_, '_>, first: usize, axis: i64) -> Outcome<Value> {
    let x = node.input(first)?;
    node.dequantize(x, scale_at(node, first + 1, x, (axis, 0), x.dtype)?)
}

/// `y` with the scale and the zero point that start at the input `first`.
fn result(node: &Node<'_, '_>, y: Value, first: usize, like: usize) -> Outcome<Value> {
    node.quantize(y, scale_at(node, first, y, (-2, 0), node.input(like)?.dtype)?)
}

/// A bias of `i32`, whose scale is the product of the input's and the weight's.
fn bias(node: &Node<'_, '_>, index: usize) -> Outcome<Option<Value>> {
    let scaled = |own| {
        node.mul(node.cast(own, node.input(1)?.dtype)?, node.mul(node.input(1)?, node.input(4)?)?)
    };
    node.optional(index).map(scaled).transpose()
}

pub fn conv(node: &Node<'_, '_>) -> Outcome<Value> {
    result(
        node,
        windows::convolve(node, floats(node, 0, 1)?, floats(node, 3, 0)?, bias(node, 8)?)?,
        6,
        0,
    )
}

pub fn matmul(node: &Node<'_, '_>) -> Outcome<Value> {
    result(node, node.matmul(floats(node, 0, -2)?, floats(node, 3, -1)?, None)?, 6, 0)
}

pub fn gemm(node: &Node<'_, '_>) -> Outcome<Value> {
    let matrices = [floats(node, 0, 0)?, floats(node, 3, i64::from(!node.flag("transB", false)?))?];
    let term = bias(node, 6)?.map(|own| node.scaled(own, node.float("alpha", 1.0)?)).transpose()?;
    let y = general_product(node, matrices, term)?;
    if node.optional(7).is_some() { result(node, y, 7, 0) } else { Ok(y) }
}

pub fn binary(node: &Node<'_, '_>, function: Binary) -> Outcome<Value> {
    result(
        node,
        node.binary(function, floats(node, 0, 0)?.into(), floats(node, 3, 0)?.into())?,
        6,
        0,
    )
}

pub fn unary(node: &Node<'_, '_>, convert: fn(&Node<'_, '_>) -> Outcome<Value>) -> Outcome<Value> {
    need(!node.flag("channels_last", false)?, "channels_last = 1 is not supported")?;
    let dtype = node.input(0)?.dtype;
    node.replace(0, floats(node, 0, 0)?);
    let y = convert(node)?;
    node.quantize(y, scale_at(node, 3, y, (0, 0), dtype)?)
}

pub fn softmax(node: &Node<'_, '_>) -> Outcome<Value> {
    reduce::softmax_of_opset(node, false, required("opset", node.int("opset")?)?)
}

pub fn concat(node: &Node<'_, '_>) -> Outcome<Value> {
    let parts: Vec<_> = (2..node.arity().max(3))
        .step_by(3)
        .map(|first| floats(node, first, 0))
        .collect::<Outcome<_>>()?;
    result(
        node,
        node.concat(&parts, resolve(required("axis", node.int("axis")?)?, parts[0].sizes.len())?)?,
        0,
        2,
    )
}

/// The input `index` less its zero point, in `f32`.
fn steps(node: &Node<'_, '_>, index: usize, axis: i64) -> Outcome<Value> {
    let x = node.input(index)?;
    need(matches!(x.dtype, I8 | U8), "it takes bytes")?;
    node.centred(
        x,
        node.optional(index + 2)
            .map_or_else(|| node.full(x.dtype, 0.0, &[]), |own| spread(node, own, x, axis, 0))?,
    )
}

pub fn matmul_integer(node: &Node<'_, '_>) -> Outcome<Value> {
    // So many products of bytes have an exact sum in `f32`.
    const EXACT: usize = 256;
    let (a, b) = (steps(node, 0, -2)?, steps(node, 1, -1)?);
    need(!a.sizes.is_empty() && !b.sizes.is_empty(), "it does not take a lone number")?;
    let (columns, rows) = (a.sizes.len() - 1, b.sizes.len().saturating_sub(2));
    need(a.sizes[columns] == b.sizes[rows], "its matrices do not fit each other")?;
    let part = |start: usize| {
        let len = EXACT.min(b.sizes[rows] - start);
        node.cast(
            node.matmul(
                node.narrow(a, columns, start, len)?,
                node.narrow(b, rows, start, len)?,
                None,
            )?,
            I64,
        )
    };
    node.cast(
        (EXACT..b.sizes[rows])
            .step_by(EXACT)
            .try_fold(part(0)?, |sum, start| node.add(sum, part(start)?))?,
        I32,
    )
}

pub fn conv_integer(node: &Node<'_, '_>) -> Outcome<Value> {
    let sums = windows::convolve(
        node,
        node.cast(steps(node, 0, 1)?, F64)?,
        node.cast(steps(node, 1, 0)?, F64)?,
        None,
    )?;
    node.cast(node.unary(Unary::Round, sums)?, I32)
}
