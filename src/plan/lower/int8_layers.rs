//! The int8 steps of convolutions and linear layers.

use super::Lowering;
use super::conv::{as_rows, conv_of, is_pointwise};
use super::gemm::Weight;
use super::int8::{can_add, quantized_as, weighed};
use super::layout::Place;
use crate::Result;
use crate::graph::Op;
use crate::graph::layers::Layer;
use crate::graph::quantize::params::{LARGEST_BIAS, MOST_TERMS, ONE, multiplier_unit, saturates};
use crate::plan::program::{About, Role};
use crate::plan::weights::Packing;
use crate::runtime::{Int8Conv, Int8Depthwise, Int8Linear, OutputScale, QuantParams};
use crate::simd::integers::MAX_INTEGERS;
use crate::tensor::Axes;

/// What turns a layer's accumulators into bytes.
struct Requantization {
    bias: Vec<i32>,
    multipliers: Vec<u16>,
    scale: OutputScale,
}

impl Requantization {
    /// `None` if the kernels cannot hold these numbers.
    fn of(
        scales: &[f32],
        bias: &[f32],
        input: QuantParams,
        residual: Option<QuantParams>,
        output: QuantParams,
    ) -> Option<Self> {
        // What 1 in each channel's accumulator stands for.
        let steps: Vec<f64> =
            scales.iter().map(|&scale| f64::from(scale) * f64::from(input.scale)).collect();
        let one = f64::from(output.scale) / ONE;
        let unit = multiplier_unit(steps.iter().copied().fold(0.0, f64::max) / one);
        let multiplier = |step: &f64| {
            let (exact, rounded) = (step / one / unit, (step / one / unit).round());
            ((exact - rounded).abs() <= 1e-3 * exact && rounded * unit < ONE / 2.0)
                .then_some(rounded as u16)
        };
        let bias = |(channel, step): (usize, &f64)| {
            let steps = bias.get(channel).map_or(0.0, |&own| (f64::from(own) / step).round());
            (steps.abs() <= 1.001 * LARGEST_BIAS).then_some(steps as i32)
        };
        if residual.is_some_and(|residual| !can_add(residual, output)) {
            return None;
        }
        let ([weight], offset) =
            weighed([residual.map_or((output, 0.0), |own| (own, 1.0))], output);
        Some(Self {
            bias: steps
                .iter()
                .enumerate()
                .map(bias)
                .chain([Some(0); MAX_INTEGERS])
                .collect::<Option<_>>()?,
            multipliers: steps
                .iter()
                .map(multiplier)
                .chain([Some(0); MAX_INTEGERS])
                .collect::<Option<_>>()?,
            scale: OutputScale { unit: unit as i32, weight, offset },
        })
    }
}

impl Lowering<'_> {
    /// Makes the int8 step of `layer`, if it has one.
    pub(super) fn int8_layer(&mut self, layer: &Layer) -> Result<bool> {
        let (graph, head, order) = (self.graph, layer.head(self.graph), self.layer_order(layer));
        let residual = layer.residual.map(|residual| self.int8_operand(residual));
        let (Some((x, input)), None | Some(Some(_)), Some((result, output)), None) = (
            self.int8_operand(head.inputs[0]),
            residual,
            quantized_as(graph, &self.analysis.uses, layer.output),
            layer.pool,
        ) else {
            return Ok(false);
        };
        let (residual, ty, columns) =
            (residual.flatten(), graph.ty(result), graph.ty(head.outputs[0]).sizes[1]);
        let (weight, conv) = match head.op {
            Op::MatMul {} => (self.linear_weight(layer)?, None),
            Op::Conv { .. } => {
                let weight = self.weight(head.inputs[1], 0)?;
                (
                    Weight { located: as_rows(&weight.located), ..weight },
                    Some(conv_of(graph, head)?),
                )
            }
            _ => return Ok(false),
        };
        let (Weight { located: weight, scales: Some(scales) }, 1..) = (weight, ty.len()) else {
            return Ok(false);
        };
        let bias = head
            .inputs
            .get(2)
            .map(|&bias| self.plain(bias).and_then(|bias| self.values(&bias)))
            .transpose()?;
        let (depth, zero_point) = (weight.layout.len() / columns, input.zero_point);
        let Some(Requantization { mut bias, multipliers, scale: output_scale }) =
            Requantization::of(
                &scales,
                &bias.unwrap_or_default(),
                input,
                residual.map(|own| own.1),
                output,
            )
            .filter(|_| depth <= MOST_TERMS && saturates(output, layer.activation))
        else {
            return Ok(false);
        };

        let is_depthwise = conv.is_some_and(|conv| conv.is_depthwise());
        if !is_depthwise {
            // What the input's zero point adds to each accumulator comes off the bias.
            for row in self.values::<i8>(&weight)?.chunks(columns) {
                bias.iter_mut()
                    .zip(row)
                    .for_each(|(bias, &own)| *bias -= i32::from(zero_point) * i32::from(own));
            }
        }
        let residual = residual.map_or(Ok(Place::ABSENT), |(bytes, _)| match conv {
            Some(_) => self.dense(&bytes, &order),
            None => self.optional(Some(&bytes)),
        })?;
        let x = self.dense(&x, &Axes::channels_last(x.sizes().len()))?.slice();
        let (bias, multipliers, residual) =
            (self.numbers(&bias)?, self.numbers(&multipliers)?, residual.aligned());
        let packing = Packing::Int8 { columns, groups: conv.map_or(1, |conv| conv.groups) };
        let call = match conv {
            Some(conv) if is_depthwise => {
                let step = Int8Depthwise {
                    geometry: conv.geometry,
                    channels: columns,
                    zero_point,
                    output_scale,
                };
                step.bind(
                    x,
                    self.packed(&weight, Packing::Rows { spare: 0 })?,
                    bias,
                    multipliers,
                    residual,
                )
            }
            Some(conv) if conv.groups > 1 || !is_pointwise(&conv.geometry) => {
                let step = Int8Conv {
                    geometry: conv.geometry,
                    inputs: conv.inputs,
                    outputs: columns,
                    groups: conv.groups,
                    zero_point,
                    output_scale,
                };
                step.bind(x, self.packed(&weight, packing)?, bias, multipliers, residual)
            }
            _ => {
                let step = Int8Linear { rows: ty.len() / columns, depth, columns, output_scale };
                step.bind(x, self.packed(&weight, packing)?, bias, multipliers, residual)
            }
        };
        let about = About { has_int8_weights: true, role: Role::Other, ..self.about_layer(layer) };
        self.plain[result] = Some(self.compute(call, about, ty, &order)?);
        Ok(true)
    }
}
