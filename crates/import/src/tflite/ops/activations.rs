//! Functions of one tensor. On bytes, each is a table of what TFLite's kernel gives.

use shapewise::DType::{F32, I8, I16};
use shapewise::plan::import::kernels::math;
use shapewise::plan::import::{Requirement, TfliteOp, Value};
use shapewise::runtime::{Binary, Comparison, GateScale, Multiplier, Ramp, Unary};

use crate::error::{Outcome, need};
use crate::tflite::node::{Limits, Node, RELU6, UNLIMITED};
use crate::tflite::quantization::{multiplier, plain_stage};

pub fn real(node: &mut Node<'_, '_>, function: Unary) -> Outcome<Value> {
    node.input(0).and_then(|x| node.unary(function, x))
}

/// `unary` for floats, and a table of `function` for bytes.
fn real_or_table(
    node: &mut Node<'_, '_>,
    unary: Unary,
    function: impl Fn(f32) -> f32,
) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 {
        node.unary(unary, x)
    } else {
        node.ends().and_then(|ends| node.tabulate_real(x, ends, function))
    }
}

/// The nearest `f32`, which is the same on every machine.
fn nearest(function: fn(f64) -> f64, x: f32) -> f32 {
    function(x.into()) as f32
}

pub fn exp(node: &mut Node<'_, '_>) -> Outcome<Value> {
    real_or_table(node, Unary::Exp, |x| nearest(libm::exp, x))
}

pub fn gelu(node: &mut Node<'_, '_>) -> Outcome<Value> {
    use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
    match node.options().flag(0)? {
        true => real_or_table(node, Unary::GeluTanh, |x| {
            0.5 * x
                * (1.0
                    + nearest(
                        libm::tanh,
                        FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044_715 * x * x * x),
                    ))
        }),
        false => {
            real_or_table(node, Unary::Gelu, |x| 0.5 * x * nearest(libm::erfc, -x * FRAC_1_SQRT_2))
        }
    }
}

pub fn elu(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype != F32 {
        let ends = node.ends()?;
        return node.tabulate_real(
            x,
            ends,
            |x| if x < 0.0 { nearest(libm::exp, x) - 1.0 } else { x },
        );
    }
    let below =
        node.with_number(Binary::AtMost, x, 0).and_then(|own| node.unary(Unary::ExpM1, own))?;
    node.unary(Unary::Relu, x).and_then(|above| node.binary(Binary::Add, above, below))
}

/// `x` times `slope` below 0, in the steps of the output and within `limits`.
fn ramp(node: &mut Node<'_, '_>, x: Value, slope: f32, limits: Limits) -> Outcome<Value> {
    let [from, to] = node.ends()?;
    let [negative, positive] =
        [slope, 1.0].map(|slope| multiplier(from.scale() * f64::from(slope) / to.scale()));
    node.ramp(
        x,
        to.dtype,
        Ramp {
            zero_point: from.zero_point,
            negative: negative?,
            positive: positive?,
            output: to.stage(limits),
        },
    )
}

pub fn relu(node: &mut Node<'_, '_>, limits: Limits) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 { node.activate(x, limits) } else { ramp(node, x, 1.0, limits) }
}

/// TFLite Micro's only clips, so its output has the input's scale whatever the file says.
pub fn relu6(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 || node.is_unsigned()? {
        return relu(node, RELU6);
    }
    let stage = node.quantization(0)?.stage(RELU6);
    node.limit(x, stage)
}

pub fn leaky_relu(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, slope) = (node.input(0)?, node.options().get::<f32>(0)?);
    if x.dtype == F32 {
        node.with_number(Binary::Leak, x, slope)
    } else {
        ramp(node, x, slope, UNLIMITED)
    }
}

pub fn abs(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 {
        return node.unary(Unary::Abs, x);
    }
    let (zero_point, positive, output) = match node.tensor(0)?.scales.len() {
        0 if x.dtype == I16 => (0, Multiplier::ONE, plain_stage(I16)),
        _ => node.ends().and_then(|[from, to]| {
            Ok((from.zero_point, multiplier(from.scale() / to.scale())?, to.whole()))
        })?,
    };
    node.ramp(
        x,
        x.dtype,
        Ramp {
            zero_point,
            negative: Multiplier { mantissa: -positive.mantissa, ..positive },
            positive,
            output,
        },
    )
}

/// The exponent of `scale`, and whether TFLite takes it for a power of two.
pub fn log2(scale: f32) -> (i32, bool) {
    let exact = libm::log2(scale.into());
    (exact.round() as i32, (exact - exact.round()).abs() < 1e-3)
}

/// The sigmoid or the hyperbolic tangent.
pub fn gate(node: &mut Node<'_, '_>, tanh: bool) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 || node.is_unsigned()? {
        return match tanh {
            true => real_or_table(node, Unary::Tanh, |x| nearest(libm::tanh, x)),
            false => real_or_table(node, Unary::Sigmoid, |x| 1.0 / (1.0 + nearest(libm::exp, -x))),
        };
    }
    let [from, to] = node.ends()?;
    if x.dtype == I16 {
        need(
            (from.zero_point, to.zero_point, log2(to.scale)) == (0, 0, (-15, true)),
            "its zero points must be 0, and its output's scale 2^-15",
        )?;
        let scale = match log2(from.scale) {
            (-12, true) => GateScale { factor: 3, shift: 0 },
            (-11, true) if tanh => GateScale { factor: 6, shift: 0 },
            _ => {
                let factor = |shift: u8| from.scale() * 4096.0 * 3.0 * (1_u64 << shift) as f64;
                let shift = (0..31).find(|&shift| factor(shift) > 32_767.0 / 2.0).unwrap_or(31);
                GateScale { factor: factor(shift) as i32, shift }
            }
        };
        return node.tflite(TfliteOp::Gate { tanh, scale }, &[x]);
    }
    need(tanh || to.zero_point == -128, "its output's zero point must be -128")?;
    let to_q4 = multiplier(from.scale() * f64::from(1 << 27))?;
    let radius = (15_i64 << 27 << to_q4.right >> to_q4.left).min(256) as i32;
    node.tabulate(x, I8, |byte| match byte - from.zero_point {
        steps if steps <= -radius => -128,
        steps if steps >= radius => 127,
        steps if tanh => math::shift_right(math::tanh(to_q4.apply(steps)), 24).min(127),
        steps => (math::shift_right(math::sigmoid(to_q4.apply(steps)), 23) - 128).min(127),
    })
}

/// `x * relu6(x + 3) / 6`, which TFLite computes in 16 bits.
pub fn hard_swish(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 {
        return node.unary(Unary::Hardswish, x);
    }
    let [from, to] = node.ends()?;
    let unit = f64::from(from.scale / 128.0);
    let (output, gate) = (multiplier(unit / to.scale())?, multiplier(unit / (3.0 / 32_768.0))?);
    need(output.left == 0, "its scales are too far apart")?;
    let times = |x: i32, factor: Multiplier| {
        (x * (factor.mantissa.saturating_add(1 << 15) >> 16) + (1 << 14)) >> 15
    };
    let doubled = |x: i32, bits: u8| (i64::from(x) << bits).clamp(-32_768, 32_767) as i32;
    node.tabulate(x, I8, |byte| {
        let x = (byte - from.zero_point) << 7;
        // From -1 at -3 to 1 at 3. Only the last doubling may saturate a number that counts.
        let share = doubled(times(doubled(x, gate.left.saturating_sub(1)), gate), gate.left.min(1));
        let share = (math::shift_right(share, gate.right.into()) + (1 << 15)) >> 1;
        to.whole()
            .apply(math::shift_right(share * times(x, output) / (1 << 15), output.right.into()))
    })
}

pub fn rsqrt(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    if x.dtype == F32 {
        return node.unary(Unary::Rsqrt, x);
    }
    let [from, to] = node.ends()?;
    let factor = multiplier(1.0 / (from.scale().sqrt() * to.scale()))?;
    let roots = node.tabulate(x, I8, |byte| {
        // It has 20 more bits on the way.
        let inverse = math::inverse_sqrt(byte - from.zero_point);
        let root = Multiplier::new(inverse.mantissa, inverse.exponent() + 20).apply(1);
        if byte <= from.zero_point {
            127
        } else {
            to.whole().apply(Multiplier::new(factor.mantissa, factor.exponent() - 20).apply(root))
        }
    })?;
    if from.zero_point == -128 {
        return Ok(roots);
    }
    node.compare_with(Comparison::Ge, x, from.zero_point)
        .and_then(|holds| node.checked(roots, holds, Requirement::Radicand))
}
