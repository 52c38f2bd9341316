//! Elementwise ops on several tensors.

use shapewise::DType::{Bool, F32, I8, I16, I32, I64};
use shapewise::plan::import::{Op, Requirement, TfliteOp, Value};
use shapewise::runtime::{Arithmetic, Binary, Comparison, Context, Multiplier, Operation, Unary};

use crate::error::{Outcome, need, unsupported};
use crate::graph::{Graph, common_sizes, count};
use crate::tflite::node::{Limits, Node, UNLIMITED};
use crate::tflite::quantization::{multiplier, plain_stage};

pub fn real(node: &mut Node<'_, '_>, function: Binary) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    node.binary(function, a, b)
}

pub fn binary(node: &mut Node<'_, '_>, operation: Operation) -> Outcome<Value> {
    let (a, b, limits) = (node.input(0)?, node.input(1)?, node.activation(0)?);
    let b = if (operation, a.dtype, b.dtype) == (Operation::Prelu, I16, I8) {
        node.cast(b, I16)?
    } else {
        b
    };
    need(a.dtype == b.dtype, "its operands have different types")?;
    if matches!(a.dtype, I8 | I16) {
        return quantized(node, operation, [a, b], limits);
    }
    let result = match operation {
        Operation::Div if a.dtype == I32 => {
            on_integers(node, plain(Operation::Quotient, a), [a, b])?
        }
        Operation::FloorDiv | Operation::FloorMod if a.dtype == I32 => {
            on_integers(node, plain(operation, a), [a, b])?
        }
        _ => {
            let wide = if a.dtype == I32 { I64 } else { a.dtype };
            let operands = [node.cast(a, wide)?, node.cast(b, wide)?];
            unquantized(node, operation, operands).and_then(|own| node.cast(own, a.dtype))?
        }
    };
    if a.dtype != I32 || limits == UNLIMITED {
        return node.activate(result, limits);
    }
    node.cast(result, I64)
        .and_then(|own| node.activate(own, limits))
        .and_then(|own| node.cast(own, I32))
}

fn unquantized(graph: &mut Graph, operation: Operation, [a, b]: [Value; 2]) -> Outcome<Value> {
    let function = match operation {
        Operation::Add => Binary::Add,
        Operation::Sub => Binary::Sub,
        Operation::Mul => Binary::Mul,
        Operation::Div | Operation::Quotient => Binary::Div,
        Operation::Maximum => Binary::Maximum,
        Operation::Minimum => Binary::Minimum,
        Operation::Prelu => Binary::Leak,
        Operation::SquaredDifference => {
            return graph
                .binary(Binary::Sub, a, b)
                .and_then(|own| graph.binary(Binary::Mul, own, own));
        }
        Operation::FloorDiv => {
            return graph.binary(Binary::Div, a, b).and_then(|own| graph.unary(Unary::Floor, own));
        }
        Operation::FloorMod => return floor_mod(graph, a, b),
    };
    graph.binary(function, a, b)
}

/// `a - floor(a / b) * b`, with a product that loses no bits (Dekker), as the remainder may be far smaller than `a`.
fn floor_mod(graph: &mut Graph, a: Value, b: Value) -> Outcome<Value> {
    let quotient = unquantized(graph, Operation::FloorDiv, [a, b])?;
    let mut halves = |x: Value| {
        let scaled = graph.with_number(Binary::Mul, x, 4097)?;
        let high = graph
            .binary(Binary::Sub, scaled, x)
            .and_then(|rest| graph.binary(Binary::Sub, scaled, rest))?;
        Outcome::Ok([high, graph.binary(Binary::Sub, x, high)?])
    };
    let (quotients, divisors, mut rest) = (halves(quotient)?, halves(b)?, a);
    for (first, second) in quotients.into_iter().flat_map(|own| divisors.map(|other| (own, other)))
    {
        rest = graph
            .binary(Binary::Mul, first, second)
            .and_then(|product| graph.binary(Binary::Sub, rest, product))?;
    }
    // The division may have rounded up to a whole number.
    let signed =
        graph.unary(Unary::Sign, b).and_then(|sign| graph.binary(Binary::Mul, rest, sign))?;
    let (is_over, mended) =
        (graph.compare_with(Comparison::Lt, signed, 0)?, graph.binary(Binary::Add, rest, b)?);
    graph.select(is_over, mended, rest)
}

/// An `operation` on the integers of `x` as they are.
fn plain(operation: Operation, x: Value) -> Arithmetic {
    let one = Multiplier::ONE;
    Arithmetic {
        operation,
        zero_points: [0; 2],
        first: one,
        second: one,
        result: one,
        output: plain_stage(x.dtype),
    }
}

/// `factor` for a number that first gets so many more `bits`.
pub fn with_headroom(factor: Multiplier, bits: u8) -> Multiplier {
    Multiplier { left: (factor.left + bits).min(31), ..factor }
}

fn quantized(
    node: &mut Node<'_, '_>,
    operation: Operation,
    [a, b]: [Value; 2],
    limits: Limits,
) -> Outcome<Value> {
    let mut own = plain(operation, a);
    if !matches!(operation, Operation::Maximum | Operation::Minimum) {
        let ([first, to], second) = (node.ends()?, node.quantization(1)?);
        (own.zero_points, own.output) = ([first.zero_point, second.zero_point], to.stage(limits));
        let common = 2.0 * first.scale().max(second.scale());
        let mut aligned = |bits: u8| {
            (own.first, own.second) = (
                with_headroom(multiplier(first.scale() / common)?, bits),
                with_headroom(multiplier(second.scale() / common)?, bits),
            );
            Outcome::Ok(f64::from(1 << bits))
        };
        own.result = multiplier(match operation {
            Operation::Add | Operation::Sub => {
                common / (aligned(if a.dtype == I8 { 20 } else { 15 })? * to.scale())
            }
            Operation::SquaredDifference => {
                common * common / (aligned(if a.dtype == I8 { 7 } else { 0 })?.powi(2) * to.scale())
            }
            Operation::Div => first.scale() / (second.scale() * to.scale()),
            _ => first.scale() * second.scale() / to.scale(),
        })?;
        if operation == Operation::Prelu {
            own.first = multiplier(first.scale() / to.scale())?;
        }
    }
    on_integers(node, own, [a, b])
}

fn on_integers(graph: &mut Graph, arithmetic: Arithmetic, [a, b]: [Value; 2]) -> Outcome<Value> {
    use Operation::{Div, FloorDiv, FloorMod, Quotient};
    let is_number = |x: Value, other: Value| {
        x.dtype == I8 && count(&x.sizes) == 1 && x.sizes.len() <= other.sizes.len()
    };
    let side = [(b, a), (a, b)]
        .into_iter()
        .position(|(x, other)| is_number(x, other) && graph.is_constant(x));
    let result = match side {
        Some(side) => {
            let number = graph.elements::<i8>([b, a][side])?.expect("it is a constant")[0];
            graph.tabulate([a, b][side], I8, |byte| {
                let [mut a, b] =
                    if side == 0 { [[byte as i8], [number]] } else { [[number], [byte as i8]] };
                arithmetic.apply(Context::detect().level, &mut a, &b);
                a[0].into()
            })?
        }
        // Shapes are computed with these, so constants must give a constant.
        None if a.dtype == I32 && graph.is_constant(a) && graph.is_constant(b) => {
            let sizes = common_sizes([&*a.sizes, &*b.sizes].into_iter());
            let mut elements = |x| {
                graph
                    .broadcast(x, &sizes)
                    .and_then(|x| Ok(graph.elements::<i32>(x)?.expect("it is a constant")))
            };
            let (mut a, b) = (elements(a)?, elements(b)?);
            need(!a.is_empty(), "an operand is empty")?;
            arithmetic.apply(Context::detect().level, &mut a, &b);
            let result = graph.constant(a)?;
            graph.reshape(result, &sizes)?
        }
        None => graph.elementwise(Op::Tflite { op: TfliteOp::Binary { arithmetic } }, &[a, b])?,
    };
    if !matches!(arithmetic.operation, Div | Quotient | FloorDiv | FloorMod) {
        return Ok(result);
    }
    graph
        .compare_with(Comparison::Ne, b, arithmetic.zero_points[1])
        .and_then(|holds| graph.checked(result, holds, Requirement::Divisor))
}

/// What `add` makes of the node's bytes, each with 19 more bits, in the steps of its output.
///
/// TFLite Micro starts each such sum at the negative of the zero point and not at 0, and so does this.
pub fn sum_of_bytes(
    node: &mut Node<'_, '_>,
    terms: &[Value],
    add: impl FnOnce(&mut Graph, Vec<Value>) -> Outcome<Value>,
) -> Outcome<Value> {
    let [from, to] = node.ends()?;
    let widened = |&x: &Value| {
        node.cast(x, I64).and_then(|x| node.with_number(Binary::Sub, x, from.zero_point))
    };
    let sum =
        terms.iter().map(widened).collect::<Outcome<_>>().and_then(|terms| add(node, terms))?;
    let sum =
        node.with_number(Binary::Sub, sum, from.zero_point).and_then(|sum| node.cast(sum, I32))?;
    let factor = multiplier(2.0 * from.scale() / (f64::from(1 << 20) * to.scale()))?;
    node.rescale((sum, 0), with_headroom(factor, 19), I8, to.whole())
}

pub fn add_n(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let add = |graph: &mut Graph, terms: Vec<Value>| {
        terms[1..].iter().try_fold(terms[0], |sum, &term| graph.binary(Binary::Add, sum, term))
    };
    let terms = node.inputs()?;
    if terms[0].dtype == F32 {
        return add(node, terms);
    }
    for operand in 1..terms.len() {
        need(
            node.quantization(operand)? == node.quantization(0)?,
            "its operands have different scales",
        )?;
    }
    sum_of_bytes(node, &terms, add)
}

pub fn compare(node: &mut Node<'_, '_>, comparison: Comparison) -> Outcome<Value> {
    let mut operands = [node.input(0)?, node.input(1)?];
    for (operand, x) in operands.iter_mut().enumerate().filter(|(_, x)| x.dtype == I8) {
        // Bytes are compared in 256ths.
        let own = node.quantization(operand)?;
        *x = node.rescale(
            (*x, own.zero_point),
            with_headroom(multiplier(own.scale())?, 8),
            I32,
            plain_stage(I32),
        )?;
    }
    node.compare(comparison, operands[0], operands[1])
}

/// `or`, and else `and`.
pub fn logical(node: &mut Node<'_, '_>, or: bool) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    if or { node.select(a, a, b) } else { node.select(a, b, a) }
}

pub fn not(node: &mut Node<'_, '_>) -> Outcome<Value> {
    node.input(0).and_then(|x| node.compare_with(Comparison::Eq, x, 0))
}

/// If it goes `by_rows`, a mask of one axis has an element for each item of the first.
pub fn select(node: &mut Node<'_, '_>, by_rows: bool) -> Outcome<Value> {
    let (mask, yes, no) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let mask = match (&*mask.sizes, yes.sizes.len()) {
        _ if mask.dtype != Bool => return unsupported("its mask is not of bool"),
        (&[rows], rank @ 2..) if by_rows => {
            node.reshape(mask, &[vec![rows], vec![1; rank - 1]].concat())?
        }
        _ => mask,
    };
    node.select(mask, yes, no)
}
