//! Conversions to and from int8, lookup tables, and the int8 steps of ops other than layers.
//!
//! An op is done on bytes if its operands are dequantized and its result is quantized at once. Where a kernel could not
//! take the scales, the op stays in `f32`, which gives the same but for rounding.

use std::rc::Rc;

use super::layout::{Located, Place};
use super::{Lowering, about};
use crate::graph::ir::{Uses, geometry};
use crate::graph::quantize::params::{LEAST_SHARE, MOST_TAPS};
use crate::graph::quantize::tables::{LookupTable, Tables};
use crate::graph::{Graph, Node, NodeId, Op, Quantization, ValueId};
use crate::kernels::int8::rows::{LONGEST_SOFTMAX, PROBABILITIES};
use crate::ops::reduce::{Pass, Reduce};
use crate::plan::weights::with_size;
use crate::runtime::call::Slice;
use crate::runtime::{self as steps, Binary, Divisor, Geometry, Mean, QuantParams, Reduction};
use crate::shape::WindowSizes;
use crate::tensor::{Array, Axes};
use crate::{DType, Result};

/// The quantized value that `value` becomes, with its parameters, if nothing else reads it.
pub fn quantized_as(
    graph: &Graph,
    uses: &[Uses],
    value: ValueId,
) -> Option<(ValueId, QuantParams)> {
    let reader = &graph.nodes[uses[value].only_reader()?];
    let Op::Quantize { scale, zero_point } = reader.op else { return None };
    Some((reader.outputs[0], QuantParams { scale, zero_point }))
}

/// Whether `term` can be added to make a `sum` with no overflow.
pub fn can_add(term: QuantParams, sum: QuantParams) -> bool {
    LEAST_SHARE * f64::from(term.scale) <= 1.001 * f64::from(sum.scale)
}

/// Whether the node `id` adds or subtracts in int8.
pub fn is_sum(graph: &Graph, uses: &[Uses], tables: &Tables, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    matches!(node.op, Op::Binary { function: Binary::Add | Binary::Sub })
        && quantized_as(graph, uses, node.outputs[0]).is_some_and(|(_, sum)| {
            node.inputs.iter().all(|&own| {
                tables.get(own).and_then(LookupTable::params).is_some_and(|term| can_add(term, sum))
            })
        })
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

impl Lowering<'_> {
    /// The bytes of `value` and their parameters, if it is only dequantized from them.
    pub(super) fn int8_operand(&self, value: ValueId) -> Option<(Located, QuantParams)> {
        self.bytes[value].zip(self.analysis.tables.get(value)?.params())
    }

    /// The bytes that the output of the node `id` is a function of.
    pub(super) fn bytes_of_table(&mut self, id: NodeId) -> Result<Located> {
        let node = &self.graph.nodes[id];
        match node.inputs.iter().find_map(|&input| self.bytes[input]) {
            Some(bytes) if node.op.only_moves() => self.planned(
                id,
                &[bytes],
                self.graph.ty(node.outputs[0]).with_dtype(bytes.dtype),
                about(&node.name(), &[bytes]),
            ),
            Some(bytes) => Ok(bytes),
            None => self.plain(node.inputs[0]),
        }
    }

    /// Computes `value`, which has a lookup table or is a quantized weight, in its own type.
    pub(super) fn dequantized(&mut self, value: ValueId) -> Result<Located> {
        let analysis = Rc::clone(&self.analysis);
        let (Some(table), Some(bytes)) = (analysis.tables.get(value), self.bytes[value]) else {
            return self.dequantized_weight(value);
        };
        let Some(params) = table.params() else {
            return self.look_up(&bytes, table, &table.entries, "dequantize");
        };
        let order = bytes.layout.order();
        let call = steps::Dequantize { quant: params }.bind(self.dense(&bytes, &order)?.slice());
        self.compute(call, about("dequantize", &[bytes]), self.graph.ty(value), &order)
    }

    fn dequantized_weight(&mut self, value: ValueId) -> Result<Located> {
        let (graph, ty) = (self.graph, self.graph.ty(value));
        let stored = graph.weight(value).expect("each other value is computed before it is read");
        self.store.budget.spend(ty.bytes())?;
        let (bytes, mut out) = (
            graph.constant(stored).expect("it is a weight").contiguous()?,
            Array::row_major(DType::F32, &ty.sizes)?,
        );
        let pairs = out.dense_mut::<f32>().iter_mut().zip(bytes.dense::<i8>());
        match graph.values[stored].quant.expect("it is verified") {
            Quantization::PerTensor(params) => {
                pairs.for_each(|(out, &byte)| *out = params.decode(byte))
            }
            Quantization::PerChannel { axis, scales } => {
                let ([_, channels, inner], scales) =
                    (ty.sizes.around(axis), graph.data[scales].dense::<f32>());
                pairs.enumerate().for_each(|(at, (out, &byte))| {
                    *out = f32::from(byte) * scales[at / inner % channels]
                });
            }
        }
        self.constant(&out)
    }

    /// `value` as bytes with these `params`.
    pub(super) fn quantized(&mut self, value: ValueId, params: QuantParams) -> Result<Located> {
        let analysis = Rc::clone(&self.analysis);
        match analysis.tables.get(value).zip(self.bytes[value]) {
            Some((table, bytes)) if table.params() == Some(params) => Ok(bytes),
            Some((table, bytes)) => {
                let entries = Array::from_vec(
                    table.entries.dense().iter().map(|&own| params.encode(own)).collect(),
                );
                self.look_up(&bytes, table, &entries, "requantize")
            }
            None => {
                let x = self.plain(value)?;
                let order = x.layout.order();
                let call = steps::Quantize { quant: params }.bind(self.dense(&x, &order)?.slice());
                self.compute(call, about("quantize", &[x]), x.ty().with_dtype(DType::I8), &order)
            }
        }
    }

    fn look_up(
        &mut self,
        bytes: &Located,
        table: &LookupTable,
        entries: &Array,
        otherwise: &str,
    ) -> Result<Located> {
        let name =
            if table.names.is_empty() { otherwise.to_owned() } else { table.names.join(" + ") };
        let (order, entries) = (bytes.layout.order(), self.constant(entries)?);
        let (x, stored): (Place, Place) = (self.dense(bytes, &order)?, self.dense(&entries, &[0])?);
        let call = with_size!(entries.dtype, |T| steps::LookupTable {}
            .bind::<T>(x.slice(), stored.slice()));
        self.compute(call, about(&name, &[*bytes]), bytes.ty().with_dtype(entries.dtype), &order)
    }

    /// Makes the int8 step of the node `id`, if it has one.
    pub(super) fn int8_op(&mut self, id: NodeId) -> Result<bool> {
        let (graph, node) = (self.graph, &self.graph.nodes[id]);
        let reads_bytes = node.inputs.iter().any(|&input| self.bytes[input].is_some());
        let Some((result, output)) =
            quantized_as(graph, &self.analysis.uses, node.outputs[0]).filter(|_| reads_bytes)
        else {
            return Ok(false);
        };
        let (ty, x) = (graph.ty(result), node.inputs[0]);
        let out = match (&node.op, self.int8_operand(x)) {
            _ if ty.len() == 0 => None,
            // These commute with rounding.
            (&Op::Concat { axis }, _) => {
                let parts = node
                    .inputs
                    .iter()
                    .map(|&part| self.quantized(part, output))
                    .collect::<Result<Vec<_>>>()?;
                Some(self.concat(axis, &parts, ty)?)
            }
            (&Op::Pad { ref margins, mode, fill }, _) => {
                let bytes = self.quantized(x, output)?;
                Some(self.pad(
                    &geometry::pad(
                        bytes.sizes(),
                        margins,
                        mode,
                        output.encode(fill as f32).into(),
                    )?,
                    &bytes,
                    ty,
                )?)
            }
            (&Op::Binary { function }, Some((a, first)))
                if is_sum(graph, &self.analysis.uses, &self.analysis.tables, id) =>
            {
                let (b, second) = self.int8_operand(node.inputs[1]).expect("both terms are bytes");
                let (weights, offset) = weighed(
                    [(first, 1.0), (second, if function == Binary::Add { 1.0 } else { -1.0 })],
                    output,
                );
                let order = Located::common_order(&[a, b]);
                let call = steps::Int8Add { weights, offset }
                    .bind(self.dense(&a, &order)?.slice(), self.dense(&b, &order)?.slice());
                Some(self.compute(call, about(&node.name(), &[a, b]), ty, &order)?)
            }
            (&Op::Softmax { log: false, axis }, Some((bytes, input)))
                if output == PROBABILITIES && ty.sizes[axis] <= LONGEST_SOFTMAX =>
            {
                let power = |below: i32| {
                    (65_535.0 * libm::exp(-f64::from(below) * f64::from(input.scale))).round()
                        as u16
                };
                let (order, powers): (_, Slice<u16>) = (
                    bytes.layout.order_along(axis),
                    self.numbers(&(0..256).map(power).collect::<Vec<_>>())?,
                );
                let call = steps::Int8Softmax { len: ty.sizes[axis] }
                    .bind(self.dense(&bytes, &order)?.slice(), powers);
                Some(self.compute(call, about(&node.name(), &[bytes]), ty, &order)?)
            }
            (_, Some(input)) => self.int8_pool(node, input, (result, output))?,
            _ => None,
        };
        self.plain[result] = out;
        Ok(out.is_some())
    }

    /// The step of a pool, or of a reduction as a pool of one window.
    fn int8_pool(
        &mut self,
        node: &Node,
        (x, input): (Located, QuantParams),
        (result, output): (ValueId, QuantParams),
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
        let call = match divisor.map(|divisor| mean(&geometry, divisor, input, output)) {
            None if input == output => {
                steps::Int8MaxPool { geometry, channels }.bind(self.dense(&x, &order)?.slice())
            }
            Some(Some(mean)) => {
                steps::Int8AvgPool { geometry, channels, zero_point: input.zero_point, mean }
                    .bind(self.dense(&x, &order)?.slice())
            }
            _ => return Ok(None),
        };
        self.compute(call, about(&node.name(), &[x]), self.graph.ty(result), &order).map(Some)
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
