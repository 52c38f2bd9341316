//! Pools, reductions, and what normalizes along the last axis.

use shapewise::DType::{F32, I8, I16, I64};
use shapewise::Divisor;
use shapewise::plan::import::{Axes, Op, TfliteOp, Value};
use shapewise::runtime::{Binary, Multiplier, OutputStage, Reduction, Running, Unary};
use shapewise::shape::WindowSizes;

use super::arithmetic::sum_of_bytes;
use super::layers::{TO_NCHW, TO_NHWC, windows};
use crate::error::{Outcome, need};
use crate::graph::{Graph, count, resolve};
use crate::tflite::node::{Limits, Node, UNLIMITED};
use crate::tflite::quantization::{multiplier, plain_stage};

/// `code` gets the images as NCHW, the windows and the activation.
fn pool(
    node: &mut Node<'_, '_>,
    code: impl FnOnce(&mut Node<'_, '_>, Value, Vec<WindowSizes>, Limits) -> Outcome<Value>,
) -> Outcome<Value> {
    let (windows, limits) =
        (windows(node, [node.positive(4, 0)?, node.positive(3, 0)?], [1; 2])?, node.activation(5)?);
    let x = node.input(0).and_then(|x| node.permute(x, TO_NCHW))?;
    code(node, x, windows, limits).and_then(|own| node.permute(own, TO_NHWC))
}

/// A pool keeps its input's scale, so it needs one only for an activation.
fn pool_stage(node: &Node<'_, '_>, x: Value, limits: Limits) -> Outcome<OutputStage> {
    if limits == UNLIMITED { Ok(plain_stage(x.dtype)) } else { node.stage(limits) }
}

fn average(graph: &mut Graph, x: Value, windows: Vec<WindowSizes>) -> Outcome<Value> {
    graph.op(Op::AvgPool { windows, divisor: Divisor::WithoutPadding }, &[x])
}

pub fn average_pool(node: &mut Node<'_, '_>) -> Outcome<Value> {
    pool(node, |node, x, windows, limits| {
        if x.dtype == F32 {
            return average(node, x, windows).and_then(|own| node.activate(own, limits));
        }
        // Halves are rounded away from the file's integer 0, and not from the zero point.
        let zero_point = -node.tensor(0)?.offset();
        let output = OutputStage { zero_point, ..pool_stage(node, x, limits)? };
        node.tflite(
            TfliteOp::SumPool {
                windows,
                zero_point,
                mean: true,
                multiplier: Multiplier::ONE,
                output,
            },
            &[x],
        )
    })
}

pub fn max_pool(node: &mut Node<'_, '_>) -> Outcome<Value> {
    pool(node, |node, x, windows, limits| {
        if x.dtype == F32 {
            return node
                .op(Op::MaxPool { windows }, &[x])
                .and_then(|own| node.activate(own, limits));
        }
        let stage = pool_stage(node, x, limits)?;
        node.tflite(TfliteOp::MaxPool { windows }, &[x]).and_then(|own| node.limit(own, stage))
    })
}

pub fn l2_pool(node: &mut Node<'_, '_>) -> Outcome<Value> {
    pool(node, |node, x, windows, limits| {
        let mean =
            node.unary(Unary::Square, x).and_then(|squares| average(node, squares, windows))?;
        node.unary(Unary::Sqrt, mean).and_then(|own| node.activate(own, limits))
    })
}

/// `code` gets the first operand, and the axes that the second names, in order and each once.
fn reduction(
    node: &mut Node<'_, '_>,
    code: impl FnOnce(&mut Node<'_, '_>, Value, Axes) -> Outcome<Value>,
) -> Outcome<Value> {
    let (x, keeps) = (node.input(0)?, node.options().flag(0)?);
    let named = node
        .integers(1)?
        .into_iter()
        .map(|axis| resolve(axis, x.sizes.len()))
        .collect::<Outcome<Vec<_>>>()?;
    let along: Axes = (0..x.sizes.len()).filter(|axis| named.contains(axis)).collect();
    let sizes = if keeps {
        along.iter().fold(x.sizes, |sizes, &axis| sizes.with(axis, 1))
    } else {
        x.sizes.pick(&along.others(x.sizes.len()))
    };
    code(node, x, along).and_then(|own| node.reshape(own, &sizes))
}

/// `x` as images of one row, which a pool of one window reduces `along` those axes.
fn as_one_window(graph: &mut Graph, x: Value, along: Axes) -> Outcome<(Value, Vec<WindowSizes>)> {
    let first = along.first().copied().unwrap_or(0);
    let (others, len) = (along.others(x.sizes.len()), count(&x.sizes.pick(&along)));
    let (outer, inner) = others.split_at(first);
    let sizes = [count(&x.sizes.pick(outer)), len, count(&x.sizes.pick(inner))];
    let rows = graph
        .permute(x, &[outer, &along, inner].concat())
        .and_then(|own| graph.reshape(own, &sizes))?;
    Ok((graph.permute(rows, &[0, 2, 1])?, vec![WindowSizes::new(len)]))
}

pub fn sum(node: &mut Node<'_, '_>, mean: bool) -> Outcome<Value> {
    reduction(node, |node, x, along| {
        let len = count(&x.sizes.pick(&along));
        if !matches!(x.dtype, I8 | I16) {
            let sum = widened(node, Reduction::Sum, x, along)?;
            return if mean {
                node.with_number(Binary::Div, sum, len.max(1) as f64)
            } else {
                Ok(sum)
            };
        }
        let ([from, to], (images, windows)) = (node.ends()?, as_one_window(node, x, along)?);
        let mut factor = multiplier(from.scale() / to.scale())?;
        if mean && len > 0 {
            let bits = (len.ilog2() as i32).min(32).min(31 + factor.exponent());
            factor = Multiplier::new(
                ((i64::from(factor.mantissa) << bits) / len as i64) as i32,
                factor.exponent() - bits,
            );
        }
        node.tflite(
            TfliteOp::SumPool {
                windows,
                zero_point: from.zero_point,
                mean: false,
                multiplier: factor,
                output: to.whole(),
            },
            &[images],
        )
    })
}

/// `x` in a type that the graph can order and add.
fn orderable(graph: &mut Graph, x: Value) -> Outcome<Value> {
    graph.cast(x, if x.dtype == F32 || x.dtype.size() <= 2 { F32 } else { I64 })
}

fn widened(graph: &mut Graph, reduction: Reduction, x: Value, along: Axes) -> Outcome<Value> {
    orderable(graph, x)
        .and_then(|own| graph.reduce(reduction, own, &along))
        .and_then(|own| graph.cast(own, x.dtype))
}

pub fn fold(node: &mut Node<'_, '_>, kind: Reduction) -> Outcome<Value> {
    reduction(node, |node, x, along| {
        if !matches!(x.dtype, I8 | I16) {
            return widened(node, kind, x, along);
        }
        need(
            node.tensor(0)?.declared_quantization() == node.result()?.declared_quantization(),
            "it cannot change the scale",
        )?;
        if kind != Reduction::Max {
            return widened(node, kind, x, along);
        }
        as_one_window(node, x, along)
            .and_then(|(images, windows)| node.tflite(TfliteOp::MaxPool { windows }, &[images]))
    })
}

pub fn position(node: &mut Node<'_, '_>, reduction: Reduction) -> Outcome<Value> {
    let (x, to) = (
        node.input(0)?,
        node.result()?.ty.dtype().filter(|own| own.size() >= 4 && *own != F32).unwrap_or(I64),
    );
    let axis = resolve(node.integer(1)?, x.sizes.len())?;
    let places =
        orderable(node, x).and_then(|own| node.op(Op::ArgReduce { reduction, axis }, &[own]))?;
    node.cast(places, to).and_then(|own| node.reshape(own, &x.sizes.without(axis)))
}

pub fn cumsum(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, is_exclusive, reversed) =
        (node.input(0)?, node.options().flag(0)?, node.options().flag(1)?);
    let axis = resolve(node.integer(1)?, x.sizes.len())?;
    let scan = |graph: &mut Graph, terms: Vec<Value>| {
        let sums = graph.op(Op::Scan { running: Running::Sum, reversed, axis }, &terms)?;
        let shift = isize::from(is_exclusive) * if reversed { -1 } else { 1 };
        graph.pad(
            sums,
            (0..x.sizes.len())
                .map(|own| if own == axis { [shift, -shift] } else { [0; 2] })
                .collect(),
            0,
        )
    };
    if x.dtype == I8 {
        return sum_of_bytes(node, &[x], scan);
    }
    orderable(node, x).and_then(|own| scan(node, vec![own])).and_then(|own| node.cast(own, x.dtype))
}

/// What turns a distance in bytes of this `scale` into a Q5.
fn exponent_scale(scale: f64) -> Outcome<Multiplier> {
    multiplier((scale * f64::from(1 << 26)).min(i32::MAX.into()))
}

/// Fails unless the node's output has this scale, to a thousandth, and this zero point.
fn need_output(node: &Node<'_, '_>, steps: u32, zero_point: i32) -> Outcome<()> {
    let own = node.result()?.quantization()?;
    let holds =
        (own.scale() * f64::from(steps) - 1.0).abs() <= 1e-3 && own.zero_point == zero_point;
    need(
        holds,
        &format!(
            "its output must have a scale of 1/{steps} and a zero point of {}",
            zero_point + node.result()?.offset()
        ),
    )
}

pub fn softmax(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, beta) = (node.input(0)?, node.options().get::<f32>(0)?);
    if x.dtype == F32 {
        let scaled = if beta == 1.0 { x } else { node.with_number(Binary::Mul, x, beta)? };
        return node.op(Op::Softmax { log: false, axis: resolve(-1, x.sizes.len())? }, &[scaled]);
    }
    let [from, to] = node.ends()?;
    let scale = match (from.dtype, to.dtype, from.scale() * f64::from(beta)) {
        (I16, _, scale) => {
            need_output(node, 1 << 15, 0).and(multiplier(scale / (10.0 / 65_535.0)))?
        }
        (_, I16, scale) => need_output(node, 1 << 16, -32_768).and(exponent_scale(scale))?,
        (.., scale) => need_output(node, 256, -128).and(exponent_scale(scale))?,
    };
    node.tflite(TfliteOp::Softmax { to: to.dtype, log: false, scale }, &[x])
}

pub fn log_softmax(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 {
        return node.op(Op::Softmax { log: true, axis: resolve(-1, x.sizes.len())? }, &[x]);
    }
    let scale = need_output(node, 16, 127).and(exponent_scale(node.quantization(0)?.scale()))?;
    node.tflite(TfliteOp::Softmax { to: I8, log: true, scale }, &[x])
}

pub fn l2_normalization(node: &mut Node<'_, '_>) -> Outcome<Value> {
    need(node.activation(0)? == UNLIMITED, "it cannot have a fused activation")?;
    let x = node.input(0)?;
    if x.dtype != F32 {
        let (zero_point, scales_first) =
            (node.quantization(0)?.zero_point as i8, node.is_unsigned()?);
        return node.tflite(TfliteOp::L2Norm { zero_point, scales_first }, &[x]);
    }
    let last = resolve(-1, x.sizes.len())?;
    let sum = node
        .unary(Unary::Square, x)
        .and_then(|squares| node.reduce(Reduction::Sum, squares, &[last]))?;
    let norm = node
        .unary(Unary::Sqrt, sum)
        .and_then(|own| node.with_number(Binary::AtLeast, own, 1e-6))?;
    node.binary(Binary::Div, x, norm)
}
