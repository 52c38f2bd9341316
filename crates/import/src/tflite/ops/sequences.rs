//! The layers that keep their state in variable tensors.

use shapewise::DType::{F32, I8, I16, I32};
use shapewise::plan::import::{Omissible, Op, TfliteOp, Value};
use shapewise::runtime::{Binary, Cell, GateScale, LstmScales, Multiplier, Reduction};

use super::activations::log2;
use super::conversions::numbers;
use super::layers::{IntegerLayer, float_weight};
use crate::error::{Outcome, need};
use crate::graph::count;
use crate::tflite::node::Node;
use crate::tflite::quantization::{Quantization, multiplier, narrow_zero_point};

/// An operand in `f32`, be it stored so or quantized.
fn floats(node: &mut Node<'_, '_>, operand: usize) -> Outcome<Value> {
    let (x, tensor) = (node.input(operand)?, node.tensor(operand)?);
    if x.dtype == F32 { Ok(x) } else { numbers(node, x, &tensor) }
}

/// Each filter projects the input to one number, and weighs the last few of those. `rank` filters add up to a unit.
pub fn svdf(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ((x, [batch, _]), (time, [filters, memory]), rank) =
        (node.ranked(0)?, node.ranked(2)?, node.positive(0, 0)?);
    need(
        memory > 0 && filters > 0 && filters.is_multiple_of(rank),
        "its rank does not divide its filters",
    )?;
    let (units, bias, state) = (filters / rank, node.optional(3)?, node.input(4)?);
    let layer = |weight: Value, bias, [from, by, to]: [Quantization; 3]| {
        let multipliers =
            vec![multiplier(from.scale() * by.scale() / to.scale())?; weight.sizes[0]];
        Outcome::Ok(IntegerLayer {
            weight,
            bias,
            multipliers,
            zero_points: [narrow_zero_point(from)?, 0],
            to: to.dtype,
            output: to.whole(),
        })
    };
    let features = if x.dtype == F32 {
        float_weight(node, 1, &[1, 0], 0).and_then(|weight| node.op(Op::MatMul {}, &[x, weight]))?
    } else {
        // TFLite Micro adds the state's zero point after it saturates, and lets that sum wrap around.
        let kept = node.quantization(4)?;
        let scales =
            [node.quantization(0)?, node.quantization(1)?, Quantization { zero_point: 0, ..kept }];
        let steps = layer(node.ranked::<2>(1)?.0, node.zeros(I32, filters)?, scales)?
            .multiply(node, x, 1)?;
        if kept.dtype == I8 {
            node.tabulate(steps, I8, |own| ((own + kept.zero_point) as i8).into())?
        } else {
            steps
        }
    };
    let kept = node
        .reshape(state, &[batch, filters, memory])
        .and_then(|own| node.narrow(own, 2, 1, memory - 1))?;
    let history = node
        .reshape(features, &[batch, filters, 1])
        .and_then(|own| node.concat(&[kept, own], 2))?;
    node.update(4, history)?;
    if x.dtype != F32 {
        // TFLite Micro leaves out the activation: the converter ends the output's range at 0 for a relu.
        let scales = [node.quantization(4)?, node.quantization(2)?, node.result()?.quantization()?];
        let bias = bias.map_or_else(|| node.zeros(I32, units), Ok)?;
        return layer(node.reshape(time, &[units, rank * memory])?, bias, scales)?
            .multiply(node, history, units);
    }
    let terms = floats(node, 2).and_then(|time| node.binary(Binary::Mul, history, time))?;
    let sums = node
        .reshape(terms, &[batch, units, rank * memory])
        .and_then(|own| node.reduce(Reduction::Sum, own, &[2]))?;
    let (sums, limits) = (node.reshape(sums, &[batch, units])?, node.activation(1)?);
    bias.map_or(Ok(sums), |bias| node.binary(Binary::Add, sums, bias))
        .and_then(|own| node.activate(own, limits))
}

/// The first of the four gates' operands of each kind, and the states.
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const BIASES: usize = 12;
const HIDDEN: usize = 18;
const CELL: usize = 19;

/// The four gates' operands from `first` on, one after another.
fn gates(node: &mut Node<'_, '_>, first: usize) -> Outcome<Value> {
    let parts =
        (first..first + 4).map(|operand| node.input(operand)).collect::<Outcome<Vec<_>>>()?;
    need(parts.iter().all(|own| own.sizes == parts[0].sizes), "its gates have different sizes")?;
    node.concat(&parts, 0)
}

/// Those weights for `f32` activations: `[gates × units, inputs]`, or the transpose of that.
fn float_gates(node: &mut Node<'_, '_>, first: usize, transposed: bool) -> Outcome<Value> {
    let all = gates(node, first)?;
    let all = if transposed { node.transpose(all)? } else { all };
    if all.dtype == F32 {
        return Ok(all);
    }
    let mut scales = Vec::new();
    for operand in first..first + 4 {
        need(
            all.dtype == I8 && node.is_constant(all) && count(&all.sizes) > 0,
            "its weights are neither f32 nor constants of i8",
        )?;
        let (own, zero_point) = node.tensor(operand)?.channel_scales(0)?;
        need(zero_point == 0, "a weight has a zero point").map(|()| scales.extend(own))?;
    }
    need(all.sizes.len() == 2, "a weight is not a matrix")?;
    Ok(node.scaled_weight(all, scales, transposed.into())?)
}

pub fn lstm(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let options = node.options();
    need(node.has(INPUT_WEIGHTS), "coupled input and forget gates are not supported")?;
    need(
        ![9, 10, 11, 16, 17, 20, 21, 22, 23].into_iter().any(|operand| node.has(operand)),
        "peepholes, projections and layer norms are not supported",
    )?;
    need(
        options.get::<u8>(0)? == 4 && !options.flag(5)?,
        "only tanh, and recurrent weights that are not diagonal, are supported",
    )?;
    let (order, clip) = (
        if options.flag(3)? { [1, 0, 2] } else { [0, 1, 2] },
        Some(options.get::<f32>(1)?).filter(|&clip| clip > 0.0),
    );
    let x = node.input(0).and_then(|x| node.permute(x, &order))?;
    let ([batch, steps, inputs], bias) =
        ([0, 1, 2].map(|axis| x.sizes[axis]), gates(node, BIASES)?);
    let units = count(&bias.sizes) / 4;
    let mut start = |operand| {
        let state = node.input(operand)?;
        node.reshape(state, &[batch, units])
            .and_then(|own| node.cast(own, if x.dtype == F32 { own.dtype } else { I16 }))
    };
    let start = [start(HIDDEN)?, start(CELL)?];
    let (hidden, cell) = if x.dtype == F32 {
        let operands = [
            node.reshape(x, &[batch * steps, inputs])?,
            float_gates(node, INPUT_WEIGHTS, true)?,
            bias,
        ];
        let sums = node
            .op(Op::MatMul {}, &operands)
            .and_then(|own| node.reshape(own, &[batch, steps, 4 * units]))?;
        let operands = [
            sums,
            float_gates(node, RECURRENT_WEIGHTS, false)?,
            node.zeros(F32, units)?,
            node.concat(&start, 1)?,
        ];
        let states =
            node.op(Op::Rnn { cell: Cell::Lstm, cell_clip: Omissible(clip) }, &operands)?;
        (
            node.narrow(states, 2, 0, units)?,
            node.narrow(states, 2, units, units)
                .and_then(|own| node.narrow(own, 1, steps - 1, 1))?,
        )
    } else {
        let scales = lstm_scales(node, clip)?;
        let operands = [
            x,
            gates(node, INPUT_WEIGHTS)?,
            gates(node, RECURRENT_WEIGHTS)?,
            bias,
            start[0],
            start[1],
        ];
        let states = node.tflite(TfliteOp::Lstm { scales }, &operands)?;
        (
            node.narrow(states, 1, 0, steps).and_then(|own| node.cast(own, x.dtype))?,
            node.narrow(states, 1, steps, 1)?,
        )
    };
    node.narrow(hidden, 1, steps - 1, 1).and_then(|last| node.update(HIDDEN, last))?;
    node.update(CELL, cell)?;
    node.permute(hidden, &order)
}

fn lstm_scales(node: &Node<'_, '_>, clip: Option<f32>) -> Outcome<LstmScales> {
    /// What the gates count in, before their functions and after.
    const SUMS: f64 = 1.0 / 4096.0;
    const GATES: f64 = 1.0 / 32_768.0;
    let (input, hidden, cell) =
        (node.quantization(0)?, node.quantization(HIDDEN)?, node.quantization(CELL)?);
    need(
        hidden.dtype == input.dtype && (cell.dtype, cell.zero_point) == (I16, 0),
        "its states must be of its input's type, and of i16",
    )?;
    let shares = |first: usize, x: Quantization| {
        let mut all = [Multiplier::ONE; 4];
        for (operand, own) in (first..).zip(&mut all) {
            let weight = node.quantization(operand)?;
            need(weight.zero_point == 0, "a weight has a zero point")?;
            *own = multiplier(x.scale() * weight.scale() / SUMS)?;
        }
        Outcome::Ok(all)
    };
    let (exponent, most) =
        (log2(cell.scale).0 + 12, clip.map(|clip| (f64::from(clip) / cell.scale()) as i16));
    need(exponent.abs() < 15, "its cell state's scale is out of range")?;
    Ok(LstmScales {
        zero_point: narrow_zero_point(hidden).and(narrow_zero_point(input))?,
        input: shares(INPUT_WEIGHTS, input)?,
        recurrent: shares(RECURRENT_WEIGHTS, hidden)?,
        forget: multiplier(GATES)?,
        update: multiplier(GATES * GATES / cell.scale())?,
        cell_limits: most.map_or([i16::MIN, i16::MAX], |most| [-most, most]),
        cell: GateScale { factor: 3 << exponent.max(0), shift: (-exponent).max(0) as u8 },
        hidden: multiplier(GATES * GATES / hidden.scale())?,
        output: hidden.whole(),
    })
}
