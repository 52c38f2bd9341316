//! Chooses the steps of each op.

use super::layout::{Located, Place, elements};
use super::{Lowering, about};
use crate::DType::{self, BF16, Bool, ComplexF32, F16, F32, I64};
use crate::graph::ir::geometry;
use crate::graph::quantize::params::QuantType;
use crate::graph::{Node, NodeId, Op, TensorType};
use crate::ops::layout::view::View;
use crate::ops::reduce::{Pass, Reduce};
use crate::ops::sequence::cache::PartialAttention;
use crate::plan::program::{About, Guard, Role, Step, Work};
use crate::plan::weights::with_size;
use crate::runtime::call::{Failure, Slice};
use crate::runtime::{self as steps, Comparison, Reduction};
use crate::tensor::{Array, Axes, Layout, Scalar, with_element};
use crate::{Complex, Result};

/// Evaluates `$code` with `$name` as the type that stands for the real `$dtype`, which is no half.
macro_rules! with_number {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!(
            $dtype,
            [
                (F32, f32),
                (F64, f64),
                (I64, i64),
                (I32, i32),
                (I16, i16),
                (I8, i8),
                (U8, u8),
                (Bool, u8)
            ],
            |$name| $code
        )
    };
}

/// Evaluates `$code` with `$name` as one of the types that have arithmetic in a plan.
macro_rules! with_arithmetic {
    ($dtype:expr, |$name:ident| $code:expr) => {
        $crate::tensor::with_element!($dtype, [(F32, f32), (I64, i64)], |$name| $code)
    };
}
pub(super) use with_arithmetic;

impl Op {
    /// Whether it has steps for a first operand of `dtype`.
    fn is_planned(&self, dtype: DType) -> bool {
        use Op::*;
        match self {
            Reshape { .. }
            | Permute { .. }
            | Broadcast { .. }
            | Narrow { .. }
            | StepBy { .. }
            | Concat { .. }
            | Pad { .. } => true,
            PixelShuffle { .. } | PixelUnshuffle { .. } | ChannelShuffle { .. } => true,
            IndexSelect { .. }
            | Gather { .. }
            | Scatter { add: false, .. }
            | Select {}
            | Check { .. } => true,
            Compare { .. }
            | ArgReduce { .. }
            | Quantize { .. }
            | Dequantize {}
            | Tflite { .. }
            | Training { .. } => true,
            Cast { to } => [dtype, *to].iter().all(|own| !matches!(own, F16 | BF16)),
            Binary { .. } => matches!(dtype, F32 | I64 | ComplexF32),
            ComplexPart { .. } => dtype == ComplexF32,
            Scatter { .. } | Reduce { .. } | Scan { .. } | ArgSort { .. } => {
                matches!(dtype, F32 | I64)
            }
            Unary { .. }
            | Complex {}
            | Softmax { .. }
            | PairwiseDistance { .. }
            | MatMul {}
            | Unfold { .. }
            | Fold { .. } => dtype == F32,
            MaxPool { .. }
            | AvgPool { .. }
            | MaxPoolWithIndices { .. }
            | AdaptiveMaxPool { .. }
            | FractionalMaxPool { .. } => dtype == F32,
            MaxUnpool { .. } | Resample { .. } | GridSample { .. } => dtype == F32,
            BatchNorm { .. } | LayerNorm { .. } | Attention { .. } | Rnn { .. } => dtype == F32,
            Frames { .. }
            | Signal { .. }
            | Bounded { .. }
            | Length { .. }
            | PadStart { .. }
            | PadEnd { .. }
            | Append { .. } => true,
            Fft { .. } => dtype.part() == F32,
            OverlapAdd { .. } | FilterBank { .. } | PartialAttention { .. } => dtype == F32,
            // A convolution in `f32` is a layer, and does not come here.
            Conv { .. } | ConvTranspose { .. } | Custom { .. } => false,
        }
    }
}

impl Lowering<'_> {
    /// The steps of the node `id`, in the types that it has.
    pub(super) fn op(&mut self, id: NodeId) -> Result<()> {
        let (node, graph) = (&self.graph.nodes[id], self.graph);
        let (ty, name) = (graph.ty(node.outputs[0]), node.name());
        let result = match node.op {
            ref op if !op.is_planned(graph.ty(node.inputs[0]).dtype) => None,
            Op::Quantize { .. } => {
                let to = QuantType::of(&graph.values[node.outputs[0]]).expect("it is verified");
                Some(self.quantized(node.inputs[0], to)?)
            }
            Op::Dequantize {} => Some(self.allocate(ty, &Axes::in_order(ty.sizes.len()))?),
            Op::IndexSelect { axis } => Some(self.index_select(node, axis)?),
            Op::ArgReduce { reduction, axis } => Some(self.arg_reduce(node, reduction, axis)?),
            Op::BatchNorm { .. } => self.batch_norm(node)?,
            Op::Rnn { cell, cell_clip } => {
                Some(self.rnn(node, cell, cell_clip.0.unwrap_or(0.0))?)
            }
            Op::Tflite { ref op } => Some(self.tflite(node, op)?),
            Op::FilterBank { .. } if !graph.is_constant(node.inputs[1]) => None,
            Op::Length { length } => {
                Some(self.compute(length.bind(), about(&name, &[]), ty, &[])?)
            }
            _ => {
                let operands = self.operands(node)?;
                Some(self.planned(id, &operands, ty, about(&name, &operands))?)
            }
        };
        match result {
            Some(result) => self.plain[node.outputs[0]] = Some(result),
            None => self.eager(node)?,
        }
        Ok(())
    }

    /// The steps of the node `id` on these `operands`, and its first output, of the type `ty`.
    pub(super) fn planned(
        &mut self,
        id: NodeId,
        operands: &[Located],
        ty: TensorType,
        mut about: About,
    ) -> Result<Located> {
        let (node, x) = (&self.graph.nodes[id], &operands[0]);
        let (order, common) = (
            x.layout.order(),
            Located::common_order(
                &operands[..if node.op.is_elementwise() { operands.len() } else { 1 }],
            ),
        );
        let (call, order) = match node.op {
            Op::Reshape { .. }
            | Op::Permute { .. }
            | Op::Broadcast { .. }
            | Op::Narrow { .. }
            | Op::StepBy { .. } => {
                return match self.flatten(id, x, ty)? {
                    Some(rows) => Ok(rows),
                    None => self.view(node.op.as_view().expect("it is a view"), x),
                };
            }
            Op::Concat { axis } => return self.concat(axis, operands, ty),
            Op::Pad { ref margins, mode, fill } => {
                return self.pad(&geometry::pad(x.sizes(), margins, mode, fill)?, x, ty);
            }
            Op::PixelShuffle { .. } | Op::PixelUnshuffle { .. } | Op::ChannelShuffle { .. } => {
                let shuffle = node.op.shuffle(x.sizes())?;
                let (layout, order) = shuffle.source(&x.layout)?;
                let copy = self.copied(&about.name, &x.with_layout(layout), &order)?;
                return Ok(copy.with_layout(shuffle.joined(&copy.layout)?));
            }
            Op::IndexSelect { axis } => return self.select_items(axis, operands, ty, about),
            Op::Gather { axis } => return self.gather(axis, operands, ty, about),
            Op::Scatter { axis, add } => return self.scatter(axis, add, operands, about),
            Op::Reduce { reduction, axes } => {
                return self.reduce(&Reduce { reduction, axes }, x, &about.name);
            }
            Op::MatMul {} => return self.matmul(operands, ty),
            Op::Training { ref op } => return self.training(&op.op, operands, ty, about),
            Op::Fft { .. }
            | Op::Frames { .. }
            | Op::OverlapAdd { .. }
            | Op::FilterBank { .. }
            | Op::Signal { .. } => {
                return self.signal(node, operands, ty, about);
            }
            Op::Bounded { .. } => return Ok(*x),
            Op::PadStart { fill, .. } | Op::PadEnd { fill, .. } => {
                return self.pad_edge(node, x, fill);
            }
            Op::Append { axis } => return self.append(axis, operands, ty, about),
            Op::PartialAttention { scale, causal } => {
                return self.partial_attention(
                    PartialAttention { scale, causal },
                    operands,
                    ty,
                    about,
                );
            }
            Op::Attention { scale, causal } => {
                return self.attention(scale, causal, operands, ty, about);
            }
            Op::MaxPool { .. }
            | Op::AvgPool { .. }
            | Op::MaxUnpool { .. }
            | Op::Unfold { .. }
            | Op::Fold { .. }
            | Op::Resample { .. }
            | Op::GridSample { .. } => {
                return self.on_images(&node.op, operands, ty, about);
            }
            Op::MaxPoolWithIndices { .. }
            | Op::AdaptiveMaxPool { .. }
            | Op::FractionalMaxPool { .. } => {
                return self.pool_with_indices(node, operands, ty, about);
            }

            // Those in `f32` are elementwise groups.
            Op::Binary { function } => {
                let (step, a, b) = (
                    steps::Combine { function },
                    self.operand(x, &common)?,
                    self.operand(&operands[1], &common)?,
                );
                (
                    with_element!(x.dtype, [(I64, i64), (ComplexF32, Complex<f32>)], |T| step.bind::<T>(elements(a), elements(b))),
                    common,
                )
            }
            Op::Compare { comparison } => return self.compare(comparison, operands, about),
            Op::Select {} => {
                if x.layout.distinct().len() == 1 {
                    let Place { slot, offset, .. } = self.strided(x, &common)?.0;
                    about.role = Role::Choice(Guard { slot, offset, holds: true });
                }
                let (mask, yes, no) = (
                    self.dense(x, &common)?,
                    self.operand(&operands[1], &common)?,
                    self.operand(&operands[2], &common)?,
                );
                (
                    with_size!(ty.dtype, |T| steps::Select {}.bind::<T>(
                        mask.slice(),
                        elements(yes),
                        elements(no)
                    )),
                    common,
                )
            }
            Op::Cast { to: Bool } => {
                let zero =
                    self.constant(&Array::repeat(x.dtype, Scalar::Int(0), Axes::default())?)?;
                return self.compare(
                    Comparison::Ne,
                    &[*x, zero.with_layout(zero.layout.broadcast(ty.sizes)?)],
                    about,
                );
            }
            Op::Cast { to } => {
                let from = self.dense(x, &order)?;
                (
                    with_number!(x.dtype, |T| with_number!(to, |U| steps::Cast {}
                        .bind::<T, U>(from.slice()))),
                    order,
                )
            }
            Op::ComplexPart { imaginary } => (
                steps::ComplexPart { imaginary }.bind::<f32>(self.dense(x, &order)?.slice()),
                order,
            ),
            Op::Complex {} => {
                let (real, imaginary) = (self.dense(x, &order)?, self.dense(&operands[1], &order)?);
                (steps::FromParts {}.bind::<f32>(real.slice(), imaginary.slice()), order)
            }
            Op::Check { requirement } => {
                let (op, reason) = requirement.message();
                (steps::Check { op, reason }.bind(self.dense(x, &order)?.slice()), order)
            }
            Op::Scan { running, reversed, axis } => {
                let (len, inner) = (ty.sizes[axis], Layout::dense(ty.sizes, &order)?.strides[axis]);
                let (step, values) =
                    (steps::Scan { running, reversed, len, inner }, self.dense(x, &order)?);
                let factors =
                    operands.get(1).map_or(Ok(values), |factors| self.dense(factors, &order))?;
                (
                    with_arithmetic!(x.dtype, |T| step.bind::<T>(values.slice(), factors.slice())),
                    order,
                )
            }
            Op::ArgSort { axis, descending, keep } => {
                let (step, order) = (
                    steps::ArgSort { descending, keep, len: ty.sizes[axis] },
                    x.layout.order_along(axis),
                );
                let values = self.dense(x, &order)?;
                (with_arithmetic!(x.dtype, |T| step.bind::<T>(values.slice())), order)
            }
            Op::Softmax { log, axis } => {
                let order = x.layout.order_along(axis);
                (
                    steps::Softmax { log, len: ty.sizes[axis] }
                        .bind(self.dense(x, &order)?.slice()),
                    order,
                )
            }
            Op::PairwiseDistance { metric, power } => {
                let (step, order) = (
                    steps::PairwiseDistance {
                        metric,
                        rows: ty.sizes[1],
                        others: ty.sizes[2],
                        depth: x.sizes()[2],
                    },
                    Axes::in_order(3),
                );
                let (a, b) = (self.dense(x, &order)?, self.dense(&operands[1], &order)?);
                (step.bind::<f32>(a.slice(), b.slice(), self.numbers(&[power as f32])?), order)
            }
            Op::LayerNorm { centred, eps } => {
                let (rows, eps) = (self.dense(x, &[0, 1])?, self.numbers(&[eps as f32])?);
                let (weight, bias) =
                    (self.optional(operands.get(1))?, self.optional(operands.get(2))?);
                let call = steps::LayerNorm { len: ty.sizes[1], centred }.bind(
                    rows.slice(),
                    eps,
                    weight.slice(),
                    bias.slice(),
                );
                return self.compute(call, super::about(&about.name, &[*x]), ty, &[0, 1]);
            }
            Op::Unary { .. }
            | Op::Quantize { .. }
            | Op::Dequantize {}
            | Op::ArgReduce { .. }
            | Op::BatchNorm { .. }
            | Op::Rnn { .. }
            | Op::Tflite { .. }
            | Op::Length { .. }
            | Op::Conv { .. }
            | Op::ConvTranspose { .. }
            | Op::Custom { .. } => {
                unreachable!("{} is lowered before it comes here", node.op.name())
            }
        };
        self.compute(call, about, ty, &order)
    }

    /// A step for each output that runs the eager op.
    fn eager(&mut self, node: &Node) -> Result<()> {
        let (operands, mut arguments) = (self.operands(node)?, Vec::new());
        for operand in &operands {
            let place = self.optional(Some(operand))?;
            arguments.push(Slice::<u8>::new(place.slot, place.offset).argument);
        }
        for (output, &value) in node.outputs.iter().enumerate() {
            let ty = self.graph.ty(value);
            let out = self.allocate(ty, &Axes::in_order(ty.sizes.len()))?;
            let super::Home::Slot(slot) = out.home else { unreachable!("it is a buffer") };
            let work = Work::Eager {
                op: node.op.clone(),
                operands: operands.iter().map(Located::ty).collect(),
                output,
            };
            let (arguments, about) = (arguments.clone(), about(&node.name(), &operands));
            if ty.len() > 0 {
                self.program.steps.push(Step {
                    work,
                    arguments,
                    out: slot,
                    ty,
                    failure: Failure::Value,
                    epilogue: None,
                    bands: None,
                    guard: None,
                    prefix: None,
                    about,
                });
            }
            self.plain[value] = Some(out);
        }
        Ok(())
    }

    pub(super) fn compare(
        &mut self,
        comparison: Comparison,
        operands: &[Located],
        about: About,
    ) -> Result<Located> {
        let (step, order) = (steps::Compare { comparison }, Located::common_order(operands));
        let (a, b) = (self.operand(&operands[0], &order)?, self.operand(&operands[1], &order)?);
        let call = with_number!(operands[0].dtype, |T| step.bind::<T>(elements(a), elements(b)));
        self.compute(call, about, operands[0].ty().with_dtype(Bool), &order)
    }

    fn reduce(&mut self, reduce: &Reduce, x: &Located, name: &str) -> Result<Located> {
        let order = x.layout.order();
        reduce.passes(x.sizes(), order)?.into_iter().try_fold(
            *x,
            |x, Pass { sizes, len, inner }| {
                let (step, values) = (
                    steps::Reduce { reduction: reduce.reduction, len, inner },
                    self.dense(&x, &order)?,
                );
                let call = with_arithmetic!(x.dtype, |T| step.bind::<T>(values.slice()));
                self.compute(call, about(name, &[x]), x.ty().with_sizes(sizes), &order)
            },
        )
    }

    fn arg_reduce(&mut self, node: &Node, reduction: Reduction, axis: usize) -> Result<Located> {
        // A position is the same in integers that grow with what they stand for.
        let x = match self.integers(node.inputs[0])? {
            Some((bytes, _)) => bytes,
            None => self.plain(node.inputs[0])?,
        };
        let (ty, order) = (self.graph.ty(node.outputs[0]), x.layout.order());
        let step = steps::ArgReduce {
            reduction,
            len: x.sizes()[axis],
            inner: Layout::dense(ty.sizes, &order)?.strides[axis],
        };
        let values = self.dense(&x, &order)?;
        let call = with_number!(x.dtype, |T| step.bind::<T>(values.slice()));
        self.compute(call, about(&node.name(), &[x]), ty, &order)
    }

    fn view(&mut self, view: View, x: &Located) -> Result<Located> {
        match view.of(&x.layout)? {
            Some(layout) => Ok(x.with_layout(layout)),
            None => self
                .copied("copy", x, &Axes::in_order(x.sizes().len()))
                .and_then(|copy| self.view(view, &copy)),
        }
    }

    pub(super) fn concat(
        &mut self,
        axis: usize,
        parts: &[Located],
        ty: TensorType,
    ) -> Result<Located> {
        let order = Located::common_order(parts);
        let out = self.allocate(ty, &order)?;
        let (inner, mut start) = (out.layout.strides[axis], 0);
        for part in parts.iter().filter(|part| part.layout.len() > 0) {
            let block = part.sizes()[axis] * inner;
            let call = self.copy_rows(part, &order, [start, block, ty.sizes[axis] * inner])?;
            self.push(call, about("concat", &[*part]), &out);
            start += block;
        }
        Ok(out)
    }
}
