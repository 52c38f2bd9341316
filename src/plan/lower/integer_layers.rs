//! The integer steps of convolutions and linear layers, and how those that read `i8` requantize.

use super::conv::{as_rows, conv_of, is_pointwise};
use super::conversions::quantized_as;
use super::integer_ops::{can_add, weighed};
use super::layout::{Located, Place};
use super::weights::Weight;
use super::{Lowering, int16_layers};
use crate::graph::Op;
use crate::graph::layers::Layer;
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::params::{LARGEST_BIAS, MOST_TERMS, ONE, multiplier_unit, saturates};
use crate::kernels::gemm::epilogue::Residual;
use crate::kernels::int8::packed::{self, Microkernels, Rounding};
use crate::kernels::int8::requantize::{ChannelMultiplier, Requantize};
use crate::ops::conv::Conv;
use crate::plan::program::{About, Role, Target};
use crate::plan::weights::Packing;
use crate::runtime::call::{Call, Form, Slice};
use crate::runtime::host::PackedInt8Conv;
use crate::runtime::{
    Bands, Geometry, Int8Conv, Int8Depthwise, Int8Linear, OutputScale, Plain, QuantParams,
};
use crate::shape::WindowSizes;
use crate::simd::integers::MAX_INTEGERS;
use crate::tensor::Axes;
use crate::{DType, Result};

/// What turns a layer's accumulators into bytes. Each list ends with a spare vector.
pub(super) struct Requantization<M> {
    pub bias: Vec<i32>,
    pub multipliers: Vec<M>,
    pub shifts: Vec<i32>,
    pub scale: OutputScale,
}

impl Requantization<u16> {
    /// `steps` are what 1 in each channel's accumulator stands for. `None` if the kernels cannot hold these numbers.
    fn of(
        steps: &[f64],
        bias: &[f32],
        residual: Option<QuantParams>,
        output: QuantParams,
    ) -> Option<Self> {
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
            shifts: Vec::new(),
            scale: OutputScale { unit: unit as i32, weight, offset, limits: [i8::MIN, i8::MAX] },
        })
    }
}

impl Lowering<'_> {
    /// Makes the integer step of `layer`, if it has one.
    pub(super) fn integer_layer(&mut self, layer: &Layer) -> Result<bool> {
        let (graph, head, order) = (self.graph, layer.head(self.graph), self.layer_order(layer));
        let residual = layer.residual.map(|residual| self.integers(residual)).transpose()?;
        let (Some((x, input)), None | Some(Some(_)), Some((result, output)), None) = (
            self.integers(head.inputs[0])?,
            residual,
            quantized_as(graph, &self.analysis.uses, layer.output),
            layer.pool,
        ) else {
            return Ok(false);
        };
        let ((residual, added), ty) = (residual.flatten().unzip(), graph.ty(result));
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
        let (Weight { located: weight, scales, format: Some(WeightFormat::Int8) }, 1.., true) =
            (weight, ty.len(), added.is_none_or(|own| own.dtype == input.dtype))
        else {
            return Ok(false);
        };
        let bias = head
            .inputs
            .get(2)
            .map(|&bias| self.plain(bias).and_then(|bias| self.values(&bias)))
            .transpose()?
            .unwrap_or_default();
        let (units, depth) = (
            Vec::from_iter(scales.iter().map(|&own| f64::from(own) * input.scale())),
            weight.layout.len() / scales.len(),
        );

        let places = |own: &mut Self| {
            let residual = match (residual, conv) {
                (Some(residual), Some(_)) => own.dense(&residual, &order)?,
                (residual, _) => own.optional(residual.as_ref())?,
            };
            Result::<_>::Ok([own.dense(&x, &Axes::channels_last(x.sizes().len()))?, residual])
        };
        let call = if input.dtype == DType::I16 {
            let epilogue =
                int16_layers::Epilogue::of(&units, &bias, added, layer.activation, output);
            let Some(epilogue) = epilogue.filter(|_| int16_layers::fits(conv, depth)) else {
                return Ok(false);
            };
            places(self)
                .and_then(|places| self.int16_layer(conv, places, &weight, &epilogue, ty.dtype))?
        } else {
            let suits = ty.dtype == DType::I8
                && depth <= MOST_TERMS
                && saturates(output.params, layer.activation);
            let requantization =
                Requantization::of(&units, &bias, added.map(|own| own.params), output.params);
            let Some(requantization) = requantization.filter(|_| suits) else { return Ok(false) };
            places(self).and_then(|places| {
                self.int8_layer(
                    conv,
                    places,
                    &weight,
                    requantization,
                    (input.params.zero_point, ty.len()),
                )
            })?
        };
        let about = About {
            weights: Some(WeightFormat::Int8),
            role: Role::Other,
            ..self.about_layer(layer)
        };
        self.plain[result] = Some(self.compute(call, about, ty, &order)?);
        Ok(true)
    }

    /// The microkernels of the host that this program is for, if they are better than the portable ones.
    pub(super) fn microkernels(&self) -> Option<Microkernels> {
        let Target::Host(_) = self.program.target else { return None };
        Microkernels::of(self.program.integer_level)
    }

    /// A layer for those. One that is no `conv` has these sizes.
    fn packed_conv(
        &self,
        conv: Option<Conv>,
        [rows, depth, columns]: [usize; 3],
        zero_point: i8,
    ) -> Option<packed::Conv> {
        let (geometry, sizes) = match conv {
            Some(own) => (own.geometry, [own.inputs, own.outputs, own.groups]),
            None => (Geometry::new(&[rows, 1], &[WindowSizes::new(1); 2])?, [depth, columns, 1]),
        };
        packed::Conv::new(self.microkernels()?, &geometry, sizes, zero_point)
    }

    /// The step of a layer whose input has this `zero_point`, and whose output has `len` elements.
    pub(super) fn int8_layer<M: ChannelMultiplier + Plain>(
        &mut self,
        conv: Option<Conv>,
        [x, residual]: [Place; 2],
        weight: &Located,
        mut requantization: Requantization<M>,
        (zero_point, len): (i8, usize),
    ) -> Result<Call> {
        let (columns, is_depthwise) = (
            requantization.bias.len() - MAX_INTEGERS,
            conv.is_some_and(|conv| conv.is_depthwise()),
        );
        let (rows, depth, mut totals) =
            (len / columns, weight.layout.len() / columns, vec![0_i32; columns]);
        for row in self.values::<i8>(weight)?.chunks(columns) {
            totals
                .iter_mut()
                .zip(row)
                .for_each(|(total, &own)| *total = total.wrapping_add(own.into()));
        }
        let conv =
            conv.filter(|conv| is_depthwise || conv.groups > 1 || !is_pointwise(&conv.geometry));
        let packed = self.packed_conv(conv, [rows, depth, columns], zero_point);
        // What the input's zero point adds to each accumulator comes off the bias.
        if packed.is_some() || !is_depthwise {
            for (bias, total) in requantization.bias.iter_mut().zip(&totals) {
                *bias = bias.wrapping_sub(total.wrapping_mul(zero_point.into()));
            }
        }
        let Requantization { bias, multipliers, shifts, scale: output_scale } = requantization;
        if let Some(own) = packed {
            let panels = own.panels();
            let requantize = Requantize {
                bias: &bias,
                multipliers: &multipliers,
                shifts: &shifts,
                output_scale,
                residual: Residual::None,
            };
            let (rounding, numbers) = Rounding::of(&requantize, &panels, &totals);
            let numbers = self.numbers(&numbers)?;
            #[cfg(target_arch = "x86_64")]
            if let Some(conv) = packed::Winograd::of(&own) {
                self.store.budget.check(conv.weights_len())?;
                let mut transformed = vec![0; conv.weights_len() / size_of::<i16>()];
                conv.transform_weights(&self.values(weight)?, &mut transformed);
                let (step, weights) = (
                    crate::runtime::host::Int8WinogradConv { conv, rounding },
                    self.numbers(bytemuck::cast_slice(&transformed))?,
                );
                return Ok(step.bind(x.slice(), weights, numbers, residual.aligned()));
            }
            let weights = self.packed(weight, Packing::Int8Panels { panels, columns })?;
            let step =
                PackedInt8Conv { conv: own, rounding, lines: if conv.is_some() { 1 } else { 6 } };
            return Ok(step.bind(x.slice(), weights, numbers, residual.aligned()));
        }
        let (x, bias, multipliers, residual) = (
            x.slice::<i8>(),
            self.numbers(&bias)?,
            self.numbers(&multipliers)?,
            residual.aligned(),
        );
        let shifts = self.numbers(&shifts)?;
        let packing = Packing::Int8 { columns, groups: conv.map_or(1, |conv| conv.groups) };
        let (bytes, words) = match is_depthwise {
            true => (self.packed(weight, Packing::Rows { spare: 0 })?, Slice::ABSENT),
            false => (Slice::ABSENT, self.packed(weight, packing)?),
        };
        let bind =
            |bands: Bands, form| match conv {
                Some(Conv { geometry, .. }) if is_depthwise => {
                    Int8Depthwise { geometry, channels: columns, zero_point, output_scale, bands }
                        .bind(x.read_as(form), bytes, bias, multipliers, shifts, residual)
                }
                Some(Conv { geometry, inputs, groups, .. }) => Int8Conv {
                    geometry,
                    inputs,
                    outputs: columns,
                    groups,
                    zero_point,
                    output_scale,
                    bands,
                }
                .bind(x.read_as(form), words, bias, multipliers, shifts, residual),
                None => Int8Linear { rows, depth, columns, output_scale, bands }.bind(
                    x.read_as(form),
                    words,
                    bias,
                    multipliers,
                    shifts,
                    residual,
                ),
            };
        let suits = matches!(self.program.target, Target::Portable(_))
            && self.analysis.extents.range().is_none()
            && residual.argument.slot != x.argument.slot;
        let overwriting = bands(conv, [rows, depth, columns])
            .filter(|_| suits)
            .map(|own| Box::new(bind(own, Form::Aligned)));
        Ok(Call { overwriting, ..bind(Bands::NONE, Form::Strided) })
    }
}

/// How a layer could write over its input, if that has the shape of its output and is much larger than a band.
fn bands(conv: Option<Conv>, [rows, depth, columns]: [usize; 3]) -> Option<Bands> {
    /// What makes setting a band up cheap beside its work.
    const BYTES: usize = 1000;
    let (count, lag) = match conv {
        None => (Some(rows).filter(|_| depth == columns)?, 0),
        Some(Conv { geometry: Geometry { input, output, windows }, inputs, .. }) => {
            let keeps_shape = (input, inputs, input[1] * input[2], windows[1].stride)
                == (output, columns, rows, 1);
            (Some(input[1]).filter(|_| keeps_shape)?, windows[1].padding[0])
        }
    };
    // A whole number of any microkernel's rows, or at least of a Cortex-M4's.
    let lines = (BYTES / (rows / count * columns))
        .max(lag)
        .max(1)
        .next_multiple_of(if conv.is_some() { 3 } else { 12 });
    (2 * (lines + lag) <= count).then_some(Bands { lines, lag })
}
