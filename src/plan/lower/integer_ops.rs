//! The integer steps of ops that have no weights.
//!
//! An op is done on integers if its operands are dequantized and its result is quantized at once. Where a kernel could
//! not take the scales, the op stays in `f32`, which gives the same but for rounding.

use super::conversions::{quantized_as, requantizer};
use super::layout::Located;
use super::{Lowering, about};
use crate::graph::file::attribute::Omissible;
use crate::graph::ir::{Uses, geometry};
use crate::graph::quantize::params::{LEAST_SHARE, MOST_TAPS, QuantType, with_integer};
use crate::graph::quantize::tables::Tables;
use crate::graph::{Graph, Node, NodeId, Op, TensorType};
use crate::kernels::int8::rows::{LONGEST_SOFTMAX, PROBABILITIES};
use crate::ops::reduce::{Pass, Reduce};
use crate::plan::program::About;
use crate::runtime::{
    self as steps, Binary, Comparison, Divisor, Geometry, Mean, QuantParams, Reduction, Rescale,
};
use crate::shape::WindowSizes;
use crate::tensor::{Array, Axes, Scalar};
use crate::{DType, Result};

/// A tensor's integers, and what they stand for.
pub type Integers = (Located, QuantType);

/// Whether `term` can be added to make a `sum` with no overflow.
pub fn can_add(term: QuantParams, sum: QuantParams) -> bool {
    LEAST_SHARE * f64::from(term.scale) <= 1.001 * f64::from(sum.scale)
}

/// Whether the node `id` is an elementwise op on several tensors that has an integer step.
pub fn is_integer_elementwise(graph: &Graph, uses: &[Uses], tables: &Tables, id: NodeId) -> bool {
    let (node, is_affine) = (&graph.nodes[id], |own| tables.affine(graph, own).is_some());
    quantized_as(graph, uses, node.outputs[0]).is_some()
        && match node.op {
            Op::Binary { function: Binary::Add | Binary::Sub | Binary::Mul } => {
                node.inputs.iter().all(|&own| is_affine(own))
            }
            Op::Select {} => node.inputs[1..]
                .iter()
                .all(|&own| graph.is_constant(own) || tables.get(own).is_some() || is_affine(own)),
            _ => false,
        }
}

/// The multipliers and the offset with which the bytes of `terms`, each times its sign, add up to one of `sum`. They
/// count in 2^-16, and the offset rounds.
pub fn weighed<const N: usize>(
    terms: [(QuantParams, f64); N],
    sum: QuantParams,
) -> ([i32; N], i32) {
    let weights = terms.map(|(term, sign)| {
        (sign * f64::from(term.scale) / f64::from(sum.scale) * 65_536.0).round() as i32
    });
    let zeros: i32 = terms
        .iter()
        .zip(weights)
        .map(|((term, _), weight)| i32::from(term.zero_point) * weight)
        .sum();
    (weights, (i32::from(sum.zero_point) << 16) + (1 << 15) - zeros)
}

fn product(a: QuantType, b: QuantType, unit: f64, output: QuantType) -> Option<steps::IntegerMul> {
    Some(steps::IntegerMul {
        first_zero_point: a.params.zero_point,
        second_zero_point: b.params.zero_point,
        output: requantizer(a.scale() * b.scale() * unit, output).filter(|_| a.dtype == b.dtype)?,
    })
}

impl Lowering<'_> {
    /// Makes the integer step of the node `id`, if it has one.
    pub(super) fn integer_op(&mut self, id: NodeId) -> Result<bool> {
        let (graph, node, tables) = (self.graph, &self.graph.nodes[id], &self.analysis.tables);
        if let Op::Compare { comparison } = node.op {
            self.plain[node.outputs[0]] = self.integer_comparison(node, comparison)?;
            return Ok(self.plain[node.outputs[0]].is_some());
        }
        let suits = match node.op {
            ref op if op.is_elementwise() => {
                is_integer_elementwise(graph, &self.analysis.uses, tables, id)
            }
            _ => node
                .inputs
                .iter()
                .any(|&own| self.bytes[own].is_some() || tables.affine(graph, own).is_some()),
        };
        let Some((result, output)) = quantized_as(graph, &self.analysis.uses, node.outputs[0])
            .filter(|own| suits && graph.ty(own.0).len() > 0)
        else {
            return Ok(false);
        };
        let (ty, first) = (graph.ty(result), self.integers(node.inputs[0])?);
        let second = node.inputs.get(1).map(|&own| self.integers(own)).transpose()?.flatten();
        self.plain[result] = match (&node.op, first, second) {
            // These commute with rounding.
            (Op::Concat { .. } | Op::Select {} | Op::Scatter { add: false, .. }, ..) => {
                Some(self.on_quantized(id, output, ty)?)
            }
            (Op::Gather { .. } | Op::IndexSelect { .. }, Some((_, input)), _)
                if input == output =>
            {
                Some(self.on_quantized(id, output, ty)?)
            }
            (&Op::Pad { ref margins, mode, fill }, ..) => {
                let (x, fill) = (
                    self.quantized(node.inputs[0], output)?,
                    with_integer!(ty.dtype, |T| output.params.encode::<T>(fill as f32).into()),
                );
                Some(self.pad(&geometry::pad(x.sizes(), margins, mode, fill)?, &x, ty)?)
            }
            (&(Op::PadStart { fill, .. } | Op::PadEnd { fill, .. }), ..) => {
                let x = self.quantized(node.inputs[0], output)?;
                Some(self.pad_edge(
                    node,
                    &x,
                    with_integer!(ty.dtype, |T| output.params.encode::<T>(fill as f32).into()),
                )?)
            }
            (&Op::Binary { function }, Some(a), Some(b)) => {
                self.integer_arithmetic(node, function, [a, b], (output, ty))?
            }
            (Op::MatMul {}, Some(a), Some(b)) if node.inputs.len() == 2 => {
                self.integer_matmul(node, [a, b], (output, ty))?
            }
            (&Op::Softmax { log: false, axis }, Some(x), _) => {
                self.integer_softmax(node, axis, x, (output, ty))?
            }
            (&Op::LayerNorm { centred, eps }, Some(x), _) => {
                self.integer_layer_norm(node, (centred, eps), x, (output, ty))?
            }
            (&Op::Attention { scale, causal }, ..) => {
                self.integer_attention(node, (scale, causal), (output, ty))?
            }
            (&Op::Rnn { cell, cell_clip: Omissible(None) }, Some(sums), _) => {
                self.integer_rnn(node, cell, sums, (output, ty))?
            }
            (_, Some(x), _) => self.integer_pool(node, x, (output, ty))?,
            _ => None,
        };
        Ok(self.plain[result].is_some())
    }

    /// The ordinary step of the node `id`, on its `f32` operands in the type of its `output`.
    fn on_quantized(&mut self, id: NodeId, output: QuantType, ty: TensorType) -> Result<Located> {
        let (graph, node) = (self.graph, &self.graph.nodes[id]);
        let operand = |&own| {
            if graph.ty(own).dtype == DType::F32 {
                self.quantized(own, output)
            } else {
                self.plain(own)
            }
        };
        let operands = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
        self.planned(id, &operands, ty, about(&node.name(), &operands))
    }

    fn integer_arithmetic(
        &mut self,
        node: &Node,
        function: Binary,
        [(a, first), (b, second)]: [Integers; 2],
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let (order, sign) =
            (Located::common_order(&[a, b]), if function == Binary::Sub { -1.0 } else { 1.0 });
        let mut places = || Result::<_>::Ok((self.dense(&a, &order)?, self.dense(&b, &order)?));
        let term = |ty: QuantType, sign: f64| {
            Rescale::new(sign * ty.scale() / output.scale() * 256.0)
                .filter(|_| ty.dtype == DType::I16)
        };
        let is_narrow = |term: QuantType| {
            [term.dtype, output.dtype] == [DType::I8; 2] && can_add(term.params, output.params)
        };
        let call = if function == Binary::Mul {
            let Some(step) = product(first, second, 1.0, output) else { return Ok(None) };
            let (a, b) = places()?;
            with_integer!(first.dtype, |T| with_integer!(ty.dtype, |U| step
                .bind::<T, U>(a.slice(), b.slice())))
        } else if is_narrow(first) && is_narrow(second) {
            let ((weights, offset), (a, b)) =
                (weighed([(first.params, 1.0), (second.params, sign)], output.params), places()?);
            steps::Int8Add { weights, offset }.bind(a.slice(), b.slice())
        } else if let (Some(first), Some(second)) = (term(first, 1.0), term(second, sign)) {
            let (step, (a, b)) = (
                steps::Int16Add { first, second, zero_point: output.params.zero_point },
                places()?,
            );
            with_integer!(ty.dtype, |U| step.bind::<U>(a.slice(), b.slice()))
        } else {
            return Ok(None);
        };
        self.compute(call, about(&node.name(), &[a, b]), ty, &order).map(Some)
    }

    fn integer_matmul(
        &mut self,
        node: &Node,
        [(a, first), (b, second)]: [Integers; 2],
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let (rank, order) = (ty.sizes.len(), Axes::in_order(ty.sizes.len()));
        let (rows, depth, columns) = (ty.sizes[rank - 2], a.sizes()[rank - 1], ty.sizes[rank - 1]);
        // What is left of a sum has at most 38 bits.
        let dropped = (usize::BITS - depth.leading_zeros()
            + if first.dtype == DType::I16 { 30 } else { 16 })
        .saturating_sub(38);
        let (Some(product), 1..=MOST_TAPS) =
            (product(first, second, f64::from(dropped).exp2(), output), depth)
        else {
            return Ok(None);
        };
        let (lhs, rhs) =
            (self.dense(&a, &order)?, self.dense(&b, &order.ending_in(&[rank - 1, rank - 2]))?);
        let step = steps::IntegerMatMul { rows, depth, columns, dropped, product };
        let call = with_integer!(first.dtype, |T| with_integer!(ty.dtype, |U| step
            .bind::<T, U>(lhs.slice(), rhs.slice())));
        let about =
            About { multiply_adds: ty.len().saturating_mul(depth), ..about(&node.name(), &[a, b]) };
        self.compute(call, about, ty, &order).map(Some)
    }

    fn integer_softmax(
        &mut self,
        node: &Node,
        axis: usize,
        (x, input): Integers,
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let (order, len) = (x.layout.order_along(axis), ty.sizes[axis]);
        let call = if (input.dtype, output) == (DType::I8, QuantType::int8(PROBABILITIES))
            && len <= LONGEST_SOFTMAX
        {
            let power = |below: i32| {
                (65_535.0 * libm::exp(-f64::from(below) * input.scale())).round() as u16
            };
            let powers = self.numbers(&(0..256).map(power).collect::<Vec<_>>())?;
            steps::Int8Softmax { len }.bind(self.dense(&x, &order)?.slice(), powers)
        } else if let (Some(rescale), Some(output), ..=MOST_TAPS) =
            (Rescale::new(input.scale() * 65_536.0), requantizer(0.5_f64.powi(30), output), len)
        {
            let (step, from) =
                (steps::IntegerSoftmax { len, input: rescale, output }, self.dense(&x, &order)?);
            with_integer!(input.dtype, |T| with_integer!(ty.dtype, |U| step
                .bind::<T, U>(from.slice())))
        } else {
            return Ok(None);
        };
        self.compute(call, about(&node.name(), &[x]), ty, &order).map(Some)
    }

    /// Integers of one type compare as their numbers do, and a constant number is a threshold among them.
    fn integer_comparison(
        &mut self,
        node: &Node,
        comparison: Comparison,
    ) -> Result<Option<Located>> {
        use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
        let (integers, numbers) = (
            [self.integers(node.inputs[0])?, self.integers(node.inputs[1])?],
            [0, 1].map(|side| self.graph.scalar(node.inputs[side])),
        );
        let ((x, ty), number, is_swapped) = match (integers, numbers) {
            ([Some((a, first)), Some((b, second))], _) if first == second => {
                return self.compare(comparison, &[a, b], about(&node.name(), &[a, b])).map(Some);
            }
            ([Some(x), _], [_, Some(number)]) => (x, number, false),
            ([_, Some(x)], [Some(number), _]) => (x, number, true),
            _ => return Ok(None),
        };
        let holds = |steps: i16| {
            let own = ty.params.decode(steps);
            let (a, b) = if is_swapped { (number, own) } else { (own, number) };
            match comparison {
                Eq | Ne => (a == b) == (comparison == Eq),
                Lt => a < b,
                Le => a <= b,
                Gt => a > b,
                Ge => a >= b,
            }
        };
        let (starts_true, true) = (holds(i16::MIN), ty.dtype == DType::I16) else {
            return Ok(None);
        };
        let (comparison, threshold) =
            match (i16::MIN..=i16::MAX).find(|&steps| holds(steps) != starts_true) {
                None => (if starts_true { Ge } else { Lt }, i16::MIN),
                Some(at) if matches!(comparison, Eq | Ne) && starts_true == (comparison == Ne) => {
                    (comparison, at)
                }
                Some(at) => (if starts_true { Lt } else { Ge }, at),
            };
        let threshold = self.constant(&Array::repeat(
            DType::I16,
            Scalar::Int(threshold.into()),
            Axes::default(),
        )?)?;
        let operands = [x, threshold.with_layout(threshold.layout.broadcast(x.sizes())?)];
        self.compare(comparison, &operands, about(&node.name(), &[x])).map(Some)
    }

    /// The step of a pool, or of a reduction as a pool of one window.
    fn integer_pool(
        &mut self,
        node: &Node,
        (x, input): Integers,
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let (sizes, nhwc) = (x.sizes(), || Axes::channels_last(x.sizes().len()));
        let (geometry, channels, divisor, order) = match node.op {
            Op::MaxPool { ref windows } => {
                (node.op.window_geometry(sizes, windows)?, sizes[1], None, nhwc())
            }
            Op::AvgPool { ref windows, divisor } => {
                (node.op.window_geometry(sizes, windows)?, sizes[1], Some(divisor), nhwc())
            }
            Op::Reduce { reduction: reduction @ (Reduction::Sum | Reduction::Max), axes } => {
                let (reduce, mut order) = (Reduce { reduction, axes }, x.layout.order());
                if reduce.passes(sizes, order)?.len() > 1 {
                    order = axes.followed_by(&axes.others(sizes.len()));
                }
                let [Pass { len, inner, .. }] = *reduce.passes(sizes, order)? else {
                    return Ok(None);
                };
                let Some(geometry) = Geometry::new(&[len], &[WindowSizes::new(len)]) else {
                    return Ok(None);
                };
                (geometry, inner, (reduction == Reduction::Sum).then_some(Divisor::Fixed(1)), order)
            }
            _ => return Ok(None),
        };
        let mut from = || self.dense(&x, &order);
        let call = match (divisor, input.dtype, output.dtype) {
            (None, DType::I8, _) if input == output => {
                steps::Int8MaxPool { geometry, channels }.bind(from()?.slice())
            }
            (None, ..) if input == output => {
                steps::Int16MaxPool { geometry, channels }.bind(from()?.slice())
            }
            (Some(divisor), DType::I8, DType::I8) => {
                let Some(mean) = mean(&geometry, divisor, input.params, output.params) else {
                    return Ok(None);
                };
                steps::Int8AvgPool { geometry, channels, zero_point: input.params.zero_point, mean }
                    .bind(from()?.slice())
            }
            (Some(divisor), DType::I16, _)
                if geometry.taps() <= MOST_TAPS
                    && !matches!(divisor, Divisor::Fixed(own) if own > MOST_TAPS) =>
            {
                let Some(output) = requantizer(input.scale() / 4.0, output) else {
                    return Ok(None);
                };
                with_integer!(ty.dtype, |U| steps::Int16AvgPool {
                    geometry,
                    channels,
                    divisor,
                    output
                }
                .bind::<U>(from()?.slice()))
            }
            _ => return Ok(None),
        };
        self.compute(call, about(&node.name(), &[x]), ty, &order).map(Some)
    }
}

/// How a window's sum becomes a byte of `output`, if the kernel can do that.
fn mean(
    geometry: &Geometry,
    divisor: Divisor,
    input: QuantParams,
    output: QuantParams,
) -> Option<Mean> {
    let ratio = f64::from(input.scale) / f64::from(output.scale);
    let shift =
        (1..=62).rev().find(|shift| ratio * ((1_u64 << shift) as f64) < f64::from(u32::MAX))?;
    let fixed = if let Divisor::Fixed(fixed) = divisor { fixed } else { 1 };
    (fixed.max(geometry.taps()) <= MOST_TAPS && ratio <= 1.001 * MOST_TAPS as f64).then(|| Mean {
        divisor,
        multiplier: (ratio * (1_u64 << shift) as f64) as u32,
        shift,
        zero_point: output.zero_point,
    })
}
