//! Elementwise arithmetic, logic and casts.

use shapewise::DType::{self, BF16, Bool, F16, F32, F64, I64};
use shapewise::plan::import::{Requirement, Value};
use shapewise::runtime::{Binary, Comparison, Unary};

use crate::error::{Outcome, need};
use crate::onnx::builder::{Builder, Expression};
use crate::onnx::convert::Tensor;
use crate::onnx::node::{Node, required};

impl Builder {
    fn abs(&self, x: Value) -> Outcome<Value> {
        if x.dtype.is_float() {
            self.unary(Unary::Abs, x)
        } else {
            self.widely(x, |x| self.max(x, self.sub(0.0, x)?))
        }
    }

    fn sign(&self, x: Value) -> Outcome<Value> {
        if x.dtype.is_float() {
            self.unary(Unary::Sign, x)
        } else {
            self.widely(x, |x| self.min(self.max(x, -1.0)?, 1.0))
        }
    }

    /// The quotient of two `i64`, rounded toward 0, and the remainder. No step divides integers, so `f32` gives 22 bits at a time.
    pub fn divide(&self, a: Value, b: Value) -> Outcome<[Value; 2]> {
        let b = self.checked(b, self.ne(b, 0.0)?, Requirement::Divisor)?;
        let (divisor, mut quotient) = (self.cast(b, F32)?, self.full(I64, 0.0, &[])?);
        let mut rest = a;
        let mut take = |rest: Value, times: Value| {
            quotient = self.add(quotient, times)?;
            self.sub(rest, self.mul(times, b)?)
        };
        for _ in 0..3 {
            rest = take(rest, self.cast(self.div(self.cast(rest, F32)?, divisor)?, I64)?)?;
        }
        // Rounding may have taken one too many, which leaves the other sign.
        let overshot = self.lt(self.mul(self.sign(rest)?, self.sign(a)?)?, 0.0)?;
        rest = take(rest, self.select(overshot, self.mul(self.sign(rest)?, self.sign(b)?)?, 0.0)?)?;
        Ok([quotient, rest])
    }

    /// Floats with their fraction cut off, as C does.
    fn truncated(&self, x: Value) -> Outcome<Value> {
        self.select(self.lt(x, 0.0)?, self.unary(Unary::Ceil, x)?, self.unary(Unary::Floor, x)?)
    }

    /// `x` with the precision and the range of `f16` or `bf16`, still in `f32`.
    fn rounded(&self, x: Value, to: DType) -> Outcome<Value> {
        // The bits that are lost, the least normal number, the least of all, and the first that becomes infinite.
        let (lost, normal, least, overflow) = match to {
            F16 => (13, 2_f64.powi(-14), 2_f64.powi(-24), 65_520.0),
            _ => (16, 2_f64.powi(-126), 2_f64.powi(-133), 511.0 * 2_f64.powi(119)),
        };
        let size = self.abs(x)?;
        // Veltkamp's splitting, on a smaller number where the product would overflow.
        let scale = self.select(self.gt(size, 1e30)?, 2_f64.powi(-20), 1.0)?;
        let scaled = self.mul(x, scale)?;
        let product = self.mul(scaled, 2_f64.powi(lost) + 1.0)?;
        let near = self.div(self.sub(product, self.sub(product, scaled)?)?, scale)?;
        let small = self.mul(self.unary(Unary::Round, self.div(x, least)?)?, least)?;
        let finite = self.select(self.lt(size, normal)?, small, near)?;
        self.select(self.ge(size, overflow)?, self.mul(x, f64::INFINITY)?, finite)
    }
}

pub fn unary(node: &Node<'_, '_>, function: Unary) -> Outcome<Value> {
    node.unary(function, node.input(0)?)
}

pub fn abs(node: &Node<'_, '_>) -> Outcome<Value> {
    node.abs(node.input(0)?)
}

pub fn sign(node: &Node<'_, '_>) -> Outcome<Value> {
    node.sign(node.input(0)?)
}

pub fn neg(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype.is_float() { node.unary(Unary::Negate, x) } else { node.sub(0.0, x) }
}

fn inverse(node: &Node<'_, '_>, x: Value) -> Outcome<Value> {
    match node.expression(x) {
        Some(Expression::Unary(Unary::Sqrt, square)) => node.unary(Unary::Rsqrt, square),
        _ => node.unary(Unary::Recip, x),
    }
}

pub fn reciprocal(node: &Node<'_, '_>) -> Outcome<Value> {
    inverse(node, node.input(0)?)
}

/// The number that `operand` is, if it leaves the shape of `x` as it is.
fn number_beside(node: &Node<'_, '_>, operand: Value, x: Value) -> Option<f64> {
    node.number(operand).filter(|_| {
        operand.sizes.len() <= x.sizes.len() && operand.sizes.iter().all(|&size| size == 1)
    })
}

pub fn binary(node: &Node<'_, '_>, function: Binary) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    match function {
        Binary::Mul if a == b && a.dtype.is_float() => node.unary(Unary::Square, a),
        _ => node.recognized(node.binary(function, a.into(), b.into())?),
    }
}

pub fn div(node: &Node<'_, '_>) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    need(a.dtype == b.dtype, "its operands have different types")?;
    match a.dtype.is_float() {
        true if number_beside(node, a, b) == Some(1.0) => inverse(node, b),
        true => binary(node, Binary::Div),
        false => node.widely(a, |a| Ok(node.divide(a, node.wide(b)?)?[0])),
    }
}

pub fn modulo(node: &Node<'_, '_>) -> Outcome<Value> {
    let (a, b, truncates) = (node.input(0)?, node.input(1)?, node.flag("fmod", false)?);
    need(
        a.dtype == b.dtype && a.dtype != F64,
        "its operands must have one type, which is not f64",
    )?;
    let rest = if a.dtype.is_float() {
        // 28 bits of the quotient at a time, with which each product is exact in `f64`.
        let (mut rest, divisor) = (node.cast(a, F64)?, node.cast(b, F64)?);
        for round in (0..10).rev() {
            let unit = node.mul(divisor, 2_f64.powi(28 * round))?;
            let less = node.sub(rest, node.mul(node.truncated(node.div(rest, unit)?)?, unit)?)?;
            rest = node.select(node.lt(node.abs(rest)?, node.abs(unit)?)?, rest, less)?;
        }
        node.cast(rest, a.dtype)?
    } else {
        node.divide(node.wide(a)?, node.wide(b)?)?[1]
    };
    let b = node.wide(b)?;
    let signs_differ = node.lt(node.mul(node.sign(rest)?, node.sign(b)?)?, 0.0)?;
    node.cast(
        if truncates { rest } else { node.select(signs_differ, node.add(rest, b)?, rest)? },
        a.dtype,
    )
}

pub fn pow(node: &Node<'_, '_>) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    match (a.dtype.is_float(), number_beside(node, b, a)) {
        (true, Some(2.0)) => node.unary(Unary::Square, a),
        (true, Some(0.5)) => node.unary(Unary::Sqrt, a),
        (true, Some(-0.5)) => node.unary(Unary::Rsqrt, a),
        (true, _) => node.pow(a, node.cast(b, a.dtype)?),
        _ if b.dtype.is_float() => {
            node.cast(node.pow(node.cast(a, F64)?, node.cast(b, F64)?)?, a.dtype)
        }
        _ => node.widely(a, |a| node.pow(a, node.wide(b)?)),
    }
}

pub fn variadic(node: &Node<'_, '_>, function: Binary) -> Outcome<Value> {
    let all = node.inputs()?;
    all[1..]
        .iter()
        .try_fold(all[0], |so_far, &next| node.binary(function, so_far.into(), next.into()))
}

pub fn mean(node: &Node<'_, '_>) -> Outcome<Value> {
    node.div(variadic(node, Binary::Add)?, node.arity() as f64)
}

pub fn compare(node: &Node<'_, '_>, comparison: Comparison) -> Outcome<Value> {
    node.compare(comparison, node.input(0)?.into(), node.input(1)?.into())
}

pub fn logic(node: &Node<'_, '_>, function: Binary) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    need(a.dtype == Bool && b.dtype == Bool, "it takes truth values")?;
    if function == Binary::Minimum { node.and(a, b) } else { node.select(a, 1.0, b) }
}

pub fn not(node: &Node<'_, '_>) -> Outcome<Value> {
    node.eq(node.input(0)?, 0.0)
}

pub fn choose(node: &Node<'_, '_>) -> Outcome<Value> {
    node.select(node.input(0)?, node.input(1)?, node.input(2)?)
}

pub fn is_nan(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    Ok(node.made(node.ne(x, x)?, Expression::IsNan(x)))
}

pub fn is_inf(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    match (node.flag("detect_negative", true)?, node.flag("detect_positive", true)?) {
        (true, true) => node.eq(node.abs(x)?, f64::INFINITY),
        (true, false) => node.eq(x, f64::NEG_INFINITY),
        (false, true) => node.eq(x, f64::INFINITY),
        (false, false) => node.full(Bool, 0.0, &x.sizes),
    }
}

fn cast_to(node: &Node<'_, '_>, to: DType) -> Outcome<Tensor> {
    // These are about the 8-bit floats.
    node.allow(&["saturate", "round_mode"]);
    let from = node.required_tensor(0)?;
    let own = node.as_type(from.value, to)?;
    match to {
        F16 | BF16 if from.dtype != to && from.dtype != Bool => {
            Ok(Tensor { value: node.rounded(own.value, to)?, ..own })
        }
        _ => Ok(own),
    }
}

pub fn cast(node: &Node<'_, '_>) -> Outcome<Tensor> {
    cast_to(node, required("to", node.dtype("to")?)?)
}

pub fn cast_like(node: &Node<'_, '_>) -> Outcome<Tensor> {
    cast_to(node, node.required_tensor(1)?.dtype)
}
