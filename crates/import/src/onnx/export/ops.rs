//! The ONNX nodes of each of a graph's ops.

use shapewise::DType::{F32, I8};
use shapewise::plan::import::{Op, Scales, Step, Value};
use shapewise::runtime::{Metric, Reduction, Running, Surround};

use super::Attribute::{Float, Int, Text};
use super::{Exporter, Name};
use crate::error::{Outcome, unsupported};

impl Exporter {
    /// A `QuantizeLinear` or a `DequantizeLinear` of `x`, with the scales of the integers `quantized`.
    fn linear(&self, op: &'static str, x: Name, quantized: Value) -> Outcome<Name> {
        let Some(scales) = self.graph.scales(quantized)? else { return self.cast(x, F32) };
        Ok(match scales {
            Scales { scales, axis: Some(axis), group: Some(group), .. } => {
                let sizes = [quantized.sizes[axis], quantized.sizes[1 - axis].div_ceil(group)];
                let scales = self.permute(self.floats(F32, &sizes, scales)?, &[axis, 1 - axis]);
                self.with(
                    op,
                    &[x, scales],
                    &[("axis", Int(1 - axis as i64)), ("block_size", Int(group as i64))],
                )
            }
            Scales { scales, axis: Some(axis), .. } => {
                let zeros =
                    self.constant(super::Type::of(I8)?, &[scales.len()], vec![0; scales.len()]);
                self.along(op, &[x, self.floats(F32, &[scales.len()], scales)?, zeros], axis)
            }
            Scales { scales, zero_point, .. } => self.op(
                op,
                &[
                    x,
                    self.floats(F32, &[], scales)?,
                    self.number(quantized.dtype, zero_point.into())?,
                ],
            ),
        })
    }

    pub(super) fn pad(
        &self,
        x: Name,
        margins: &[[isize; 2]],
        mode: &str,
        fill: Option<Name>,
    ) -> Name {
        let amounts =
            [0, 1].into_iter().flat_map(|side| margins.iter().map(move |own| own[side] as i64));
        self.with(
            "Pad",
            &Vec::from_iter(
                [x, self.indices(&[2 * margins.len()], amounts)].into_iter().chain(fill),
            ),
            &[("mode", Text(mode))],
        )
    }

    /// A plan reflects and repeats what it then crops, but wraps only what is left.
    fn pad_and_crop(
        &self,
        x: Name,
        value: Value,
        margins: &[[isize; 2]],
        mode: Surround,
        fill: f64,
    ) -> Outcome<Name> {
        let [grown, cropped] = [isize::max, isize::min]
            .map(|keep| Vec::from_iter(margins.iter().map(|own| own.map(|side| keep(side, 0)))));
        let crop = |x| if grown == margins { x } else { self.pad(x, &cropped, "constant", None) };
        // ONNX Runtime does not wrap around more than once.
        let wrap = |x, (axis, &[before, after]): (usize, &[isize; 2])| {
            let kept = value.sizes[axis] as isize + cropped[axis][0] + cropped[axis][1];
            let sources =
                Vec::from_iter((-before..kept + after).map(|at| at.rem_euclid(kept) as usize));
            self.along("Gather", &[x, self.list(&sources)], axis)
        };
        Ok(match mode {
            Surround::Fill => {
                self.pad(x, margins, "constant", Some(self.number(value.dtype, fill)?))
            }
            Surround::Reflect => crop(self.pad(x, &grown, "reflect", None)),
            Surround::Replicate => crop(self.pad(x, &grown, "edge", None)),
            Surround::Circular => {
                grown.iter().enumerate().filter(|(_, own)| **own != [0; 2]).fold(crop(x), wrap)
            }
        })
    }

    pub(super) fn reduce(&self, op: &'static str, x: Name, axes: &[usize], keeps: bool) -> Name {
        if axes.is_empty() {
            x
        } else {
            self.with(op, &[x, self.list(axes)], &[("keepdims", Int(keeps.into()))])
        }
    }

    /// Each round doubles the items that a product covers.
    fn cumulative_product(
        &self,
        x: Name,
        value: Value,
        axis: usize,
        reversed: bool,
    ) -> Outcome<Name> {
        let (one, mut margins) = (self.number(value.dtype, 1.0)?, vec![[0; 2]; value.sizes.len()]);
        let shifts = (0..)
            .map(|round| 1_isize << round)
            .take_while(|&shift| shift < value.sizes[axis] as isize);
        Ok(shifts.fold(x, |x, shift| {
            margins[axis] = if reversed { [-shift, shift] } else { [shift, -shift] };
            self.op("Mul", &[x, self.pad(x, &margins, "constant", Some(one))])
        }))
    }

    fn distances(&self, step: &Step, metric: Metric, power: f64) -> Outcome<Name> {
        let (a, b) = (
            self.op("Unsqueeze", &[self.get(step.inputs[0])?, self.list(&[2])]),
            self.op("Unsqueeze", &[self.get(step.inputs[1])?, self.list(&[1])]),
        );
        let (dtype, gaps, over_rows) =
            (step.inputs[0].dtype, self.op("Abs", &[self.op("Sub", &[a, b])]), |op, x| {
                self.reduce(op, x, &[3], false)
            });
        Ok(match metric {
            Metric::Nonzero => over_rows("ReduceSum", self.op("Sign", &[gaps])),
            Metric::Manhattan => over_rows("ReduceSum", gaps),
            Metric::Euclidean => over_rows("ReduceL2", gaps),
            Metric::Largest => {
                self.op("Max", &[over_rows("ReduceMax", gaps), self.number(dtype, 0.0)?])
            }
            Metric::LogSumExp => over_rows("ReduceLogSumExp", self.op("Add", &[a, b])),
            Metric::Power => self.op(
                "Pow",
                &[
                    over_rows("ReduceSum", self.op("Pow", &[gaps, self.number(dtype, power)?])),
                    self.number(dtype, 1.0 / power)?,
                ],
            ),
        })
    }

    fn layer_norm(&self, step: &Step, inputs: &[Name], centred: bool, eps: f64) -> Outcome<Name> {
        let (x, Value { dtype, sizes, .. }) = (inputs[0], step.inputs[0]);
        if centred {
            let weight = inputs.get(1).map_or_else(
                || self.floats(dtype, &[sizes[1]], vec![1.0; sizes[1]]),
                |&own| Ok(own),
            )?;
            return Ok(self.with(
                "LayerNormalization",
                &Vec::from_iter([x, weight].into_iter().chain(inputs.get(2).copied())),
                &[("epsilon", Float(eps))],
            ));
        }
        let power = self.op(
            "Add",
            &[
                self.reduce("ReduceMean", self.op("Mul", &[x, x]), &[1], true),
                self.number(dtype, eps)?,
            ],
        );
        let plain = self.op("Div", &[x, self.op("Sqrt", &[power])]);
        Ok(inputs[1..]
            .iter()
            .zip(["Mul", "Add"])
            .fold(plain, |x, (&term, op)| self.op(op, &[x, term])))
    }

    pub(super) fn step(&self, step: &Step) -> Outcome<Vec<Name>> {
        let (value, result) = (step.inputs[0], step.outputs[0]);
        if let Some(output) = self.on_signals(step)? {
            return Ok(vec![output]);
        }
        if matches!(
            step.op,
            Op::Custom { .. } | Op::Training { .. } | Op::Tflite { .. } | Op::Signal { .. }
        ) || step.inputs.iter().chain([&result]).any(|own| own.dtype.is_complex())
        {
            return unsupported(
                "ONNX has no op for TFLite's integer arithmetic, for arithmetic on complex numbers, for most gradients, or for one that runs eagerly",
            );
        }
        // Runtimes differ on empty tensors, and refuse many.
        if result.sizes.contains(&0) {
            return step
                .outputs
                .iter()
                .map(|own| Ok(self.constant(super::Type::of(own.dtype)?, &own.sizes, Vec::new())))
                .collect();
        }
        let is_elementwise =
            matches!(step.op, Op::Binary { .. } | Op::Compare { .. } | Op::Select {});
        let inputs = if is_elementwise {
            self.broadcastable(step)?
        } else {
            step.inputs.iter().map(|&own| self.get(own)).collect::<Outcome<_>>()?
        };
        let x = inputs[0];
        let output = match step.op {
            Op::Unary { function } => self.unary(function, x, value.dtype)?,
            Op::Binary { function } => self.binary(function, [x, inputs[1]], value.dtype)?,
            Op::Compare { comparison } => self.compare(comparison, [x, inputs[1]], value.dtype)?,
            Op::Select {} => self.select([x, inputs[1], inputs[2]], result.dtype)?,
            Op::Cast { to } => self.cast(x, to)?,
            // ONNX cannot stop a run.
            Op::Check { .. } => x,
            Op::Quantize { .. } => self.linear("QuantizeLinear", x, result)?,
            Op::Dequantize {} => self.linear("DequantizeLinear", x, value)?,

            Op::Reshape { sizes } => self.reshape(x, &sizes),
            Op::Permute { order } if order.is_empty() => x,
            Op::Permute { order } => self.permute(x, &order),
            Op::Broadcast { sizes } => self.op("Expand", &[x, self.list(&sizes)]),
            Op::Narrow { axis, start, len } => self.slice(x, axis, start..start + len, 1),
            Op::StepBy { axis, step } => self.slice(x, axis, 0..value.sizes[axis], step),
            Op::Concat { axis } => self.along("Concat", &inputs, axis),
            Op::Pad { ref margins, mode, fill } => {
                self.pad_and_crop(x, value, margins, mode, fill)?
            }
            Op::IndexSelect { axis } => self.along("Gather", &inputs, axis),
            Op::Gather { axis } => self.along("GatherElements", &inputs, axis),
            Op::Scatter { axis, add } => self.with(
                "ScatterElements",
                &inputs,
                &[
                    ("axis", Int(axis as i64)),
                    ("reduction", Text(if add { "add" } else { "none" })),
                ],
            ),

            Op::Reduce { reduction: Reduction::Sum, axes } => {
                self.reduce("ReduceSum", x, &axes, true)
            }
            Op::Reduce { reduction: Reduction::Product, axes } => {
                self.reduce("ReduceProd", x, &axes, true)
            }
            Op::Reduce { reduction, axes } => self.reduce(
                if reduction == Reduction::Max { "ReduceMax" } else { "ReduceMin" },
                x,
                &axes,
                true,
            ),
            Op::ArgReduce { reduction, axis } => self.along(
                if reduction == Reduction::Max { "ArgMax" } else { "ArgMin" },
                &[x],
                axis,
            ),
            Op::Scan { running: Running::Sum, reversed, axis } => self.with(
                "CumSum",
                &[x, self.indices(&[], [axis as i64])],
                &[("reverse", Int(reversed.into()))],
            ),
            Op::Scan { running: Running::Product, reversed, axis } => {
                self.cumulative_product(x, value, axis, reversed)?
            }
            Op::ArgSort { axis, descending, .. } => {
                let attributes = [("axis", Int(axis as i64)), ("largest", Int(descending.into()))];
                self.node_of(
                    "TopK",
                    vec![Some(x), Some(self.list(&[value.sizes[axis]]))],
                    &attributes,
                    2,
                )[1]
            }
            Op::Softmax { log, axis } => {
                self.along(if log { "LogSoftmax" } else { "Softmax" }, &[x], axis)
            }
            Op::PairwiseDistance { metric, power } => self.distances(step, metric, power)?,

            Op::MatMul {} if inputs.len() == 3 && value.sizes.len() == 2 => {
                self.op("Gemm", &inputs)
            }
            Op::MatMul {} => {
                inputs[2..].iter().fold(self.op("MatMul", &inputs[..2]), |product, &bias| {
                    self.op("Add", &[product, bias])
                })
            }
            Op::BatchNorm { eps } => {
                self.with("BatchNormalization", &inputs, &[("epsilon", Float(eps))])
            }
            Op::LayerNorm { centred, eps } => self.layer_norm(step, &inputs, centred, eps)?,
            Op::Attention { scale, causal } => self.attention(step, &inputs, scale, causal)?,
            Op::Rnn { cell, cell_clip } if cell_clip.0.is_none() => {
                self.rnn(step, &inputs, cell)?
            }
            _ => return self.on_images(step, &inputs),
        };
        Ok(vec![output])
    }
}
