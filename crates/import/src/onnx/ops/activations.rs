//! Activations.

use shapewise::DType::Bool;
use shapewise::plan::import::Value;
use shapewise::runtime::{Binary, Unary};

use crate::error::{Outcome, need, unsupported};
use crate::onnx::builder::{Builder, Operand};
use crate::onnx::node::Node;

impl Builder {
    pub fn clip(&self, x: Value, low: Option<Operand>, high: Option<Operand>) -> Outcome<Value> {
        let number = |limit| match limit? {
            Operand::Value(own) => self
                .number(own)
                .filter(|_| own.dtype == x.dtype && own.sizes.len() <= x.sizes.len()),
            Operand::Number(own) => Some(own),
        };
        match (x.dtype.is_float(), number(low), number(high), high) {
            (true, Some(0.0), Some(6.0), _) => return self.unary(Unary::Relu6, x),
            (true, Some(0.0), _, None) => return self.unary(Unary::Relu, x),
            _ => {}
        }
        let x = low.map_or(Ok(x), |low| self.binary(Binary::AtLeast, x.into(), low))?;
        high.map_or(Ok(x), |high| self.binary(Binary::AtMost, x.into(), high))
    }

    pub fn hard_sigmoid(&self, x: Value, alpha: f64, beta: f64) -> Outcome<Value> {
        if (alpha * 6.0 - 1.0).abs() < 1e-7 && beta == 0.5 {
            return self.unary(Unary::Hardsigmoid, x);
        }
        self.clip(self.add(self.mul(x, alpha)?, beta)?, Some(0.0.into()), Some(1.0.into()))
    }

    pub fn leak(&self, x: Value, slope: impl Into<Operand>) -> Outcome<Value> {
        self.binary(Binary::Leak, x.into(), slope.into())
    }

    /// `x` where it is positive, and else `alpha × (exp(inner) - 1)`.
    pub fn elu(&self, x: Value, inner: Value, alpha: f64) -> Outcome<Value> {
        self.select(self.gt(x, 0.0)?, x, self.scaled(self.unary(Unary::ExpM1, inner)?, alpha)?)
    }

    pub fn softplus(&self, x: Value) -> Outcome<Value> {
        self.binary(Binary::LogAddExp, x.into(), 0.0.into())
    }

    pub fn softsign(&self, x: Value) -> Outcome<Value> {
        self.div(x, self.add(self.unary(Unary::Abs, x)?, 1.0)?)
    }
}

pub fn relu(node: &Node<'_, '_>) -> Outcome<Value> {
    node.clip(node.input(0)?, Some(0.0.into()), None)
}

pub fn clip(node: &Node<'_, '_>) -> Outcome<Value> {
    let limit = |name, index| match node.opset {
        ..11 => Ok(node.optional_float(name)?.map(Operand::from)),
        _ => node.optional(index).map(|own| node.reshape(own, &[]).map(Operand::from)).transpose(),
    };
    node.clip(node.input(0)?, limit("min", 1)?, limit("max", 2)?)
}

pub fn leaky_relu(node: &Node<'_, '_>) -> Outcome<Value> {
    node.leak(node.input(0)?, node.float("alpha", 0.01)?)
}

pub fn prelu(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, slope) = (node.input(0)?, node.input(1)?);
    need(node.opset >= 7, "it is supported from opset 7")?;
    if x.dtype.is_float() {
        node.leak(x, slope)
    } else {
        node.select(node.lt(x, 0.0)?, node.mul(x, slope)?, x)
    }
}

pub fn thresholded_relu(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.select(node.gt(x, node.float("alpha", 1.0)?)?, x, 0.0)
}

pub fn elu(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.elu(x, x, node.float("alpha", 1.0)?)
}

pub fn celu(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, alpha) = (node.input(0)?, node.float("alpha", 1.0)?);
    node.elu(x, node.div(x, alpha)?, alpha)
}

pub fn selu(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.mul(node.elu(x, x, node.float("alpha", 1.673_263_2)?)?, node.float("gamma", 1.050_701)?)
}

pub fn gelu(node: &Node<'_, '_>) -> Outcome<Value> {
    let is_exact = node.choice("approximate", &["none", "tanh"])? == "none";
    node.unary(if is_exact { Unary::Gelu } else { Unary::GeluTanh }, node.input(0)?)
}

pub fn hard_sigmoid(node: &Node<'_, '_>) -> Outcome<Value> {
    node.hard_sigmoid(node.input(0)?, node.float("alpha", 0.2)?, node.float("beta", 0.5)?)
}

pub fn swish(node: &Node<'_, '_>, alpha: f32) -> Outcome<Value> {
    let x = node.input(0)?;
    node.recognized(
        node.mul(x, node.unary(Unary::Sigmoid, node.scaled(x, node.float("alpha", alpha)?)?)?)?,
    )
}

pub fn softplus(node: &Node<'_, '_>) -> Outcome<Value> {
    node.softplus(node.input(0)?)
}

pub fn softsign(node: &Node<'_, '_>) -> Outcome<Value> {
    node.softsign(node.input(0)?)
}

pub fn mish(node: &Node<'_, '_>) -> Outcome<Value> {
    node.mul(node.input(0)?, node.unary(Unary::Tanh, softplus(node)?)?)
}

pub fn shrink(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, bias, lambda) = (node.input(0)?, node.float("bias", 0.0)?, node.float("lambd", 0.5)?);
    need(x.dtype.is_float(), "it is supported for floats")?;
    let upper = node.select(node.gt(x, lambda)?, node.sub(x, bias)?, 0.0)?;
    node.select(node.lt(x, -lambda)?, node.add(x, bias)?, upper)
}

pub fn dropout(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    node.allow(&["ratio", "seed"]);
    let (x, has_ratio) = (node.input(0)?, node.optional(1).is_some());
    let trains = if node.opset < 7 {
        !node.flag("is_test", false)?
    } else {
        node.optional(2).is_some() && node.scalar(2)?
    };
    need(
        !trains || has_ratio && node.scalar::<f64>(1)? == 0.0,
        "training mode is not supported; export the model after `eval()`",
    )?;
    Ok(vec![x, node.full(if node.opset < 10 { x.dtype } else { Bool }, 1.0, &x.sizes)?])
}

pub fn with_bias(node: &Node<'_, '_>, function: Unary) -> Outcome<Value> {
    let x = node.input(0)?;
    node.unary(function, node.optional(1).map_or(Ok(x), |bias| node.add(x, bias))?)
}

/// A layer that ONNX Runtime has joined with its activation.
pub fn fused(node: &Node<'_, '_>, layer: fn(&Node<'_, '_>) -> Outcome<Value>) -> Outcome<Value> {
    let (x, name) = (layer(node)?, node.text("activation")?.unwrap_or_default());
    let settings =
        Vec::from_iter(node.floats("activation_params")?.into_iter().flatten().map(f64::from));
    match (&*name, &*settings) {
        ("Relu", []) => node.unary(Unary::Relu, x),
        ("Sigmoid", []) => node.unary(Unary::Sigmoid, x),
        ("Tanh", []) => node.unary(Unary::Tanh, x),
        ("LeakyRelu", &[slope]) => node.leak(x, slope),
        ("Clip", &[low, high]) => node.clip(x, Some(low.into()), Some(high.into())),
        ("HardSigmoid", &[alpha, beta]) => node.hard_sigmoid(x, alpha, beta),
        _ => unsupported(format!("the activation {name:?} is not supported")),
    }
}
