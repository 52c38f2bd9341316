//! The int8 steps of convolutions and linear layers.

use super::coded::{Coded, LEAST_SHARE, covering, weighed};
use super::lowering::Lowering;
use super::weights::{byte, largest};
use crate::kernels::int8::gemm::pack;
use crate::plan::graph::{Id, Layer, Node, Sums};
use crate::plan::layout::{Call, Value};
use crate::plan::program::{Argument, Form, Kernel, Port};
use crate::runtime::{self, Clip, Coding, Geometry, Rescale};
use crate::shape::WindowSizes;
use crate::simd::integers::MAX_INTEGERS;
use crate::tensor::Axes;
use crate::{DType, Result};

/// A sum of this many terms and a bias of this size cannot overflow.
const MOST_TERMS: usize = 1 << 15;
const LARGEST_BIAS: f64 = (1 << 29) as f64;

/// A layer's numbers as integers.
struct Integers {
    /// As the layer's lie.
    weights: Vec<i8>,
    bias: Vec<i32>,
    multipliers: Vec<u16>,
    rescale: Rescale,
    output: Coding,
}

impl Integers {
    /// `None` if the layer cannot be done in them.
    fn of(
        layer: &Layer,
        columns: usize,
        input: Coding,
        residual: Option<Coding>,
        range: [f32; 2],
    ) -> Option<Self> {
        let largest = largest(&layer.weight, columns, |at| at % columns)
            .filter(|_| layer.weight.len() / columns <= MOST_TERMS)?;
        let bias = |column: usize| f64::from(layer.bias.get(column).copied().unwrap_or(0.0));
        // What 1 in each column's sum must stand for at the least.
        let least = |column: usize| {
            (f64::from(largest[column]) / 127.0 * f64::from(input.scale))
                .max(bias(column).abs() / LARGEST_BIAS)
        };
        let coarsest = (0..columns).map(least).fold(0.0, f64::max);
        // A multiplier is under a half. An output could not show finer steps than the sums have anyway.
        let output = covering(
            range,
            (2.01 * coarsest)
                .max(residual.map_or(0.0, |residual| LEAST_SHARE * f64::from(residual.scale))),
        )?;
        if layer.clip == Clip::Relu6 && output.decode(i8::MAX) > 6.001 {
            return None;
        }

        // The multipliers are rounded first, and the weights then scaled to suit them, so 15 bits lose nothing.
        let one = f64::from(output.scale) / (1_u64 << 32) as f64;
        let unit = ((coarsest / one / 32_768.0).ceil() as i32).max(1);
        let multipliers: Vec<u16> = (0..columns)
            .map(|column| ((least(column) / one / f64::from(unit)).ceil() as u16).max(1))
            .collect();
        let step = |column: usize| f64::from(multipliers[column]) * f64::from(unit) * one;
        let weight = |(at, &weight): (usize, &f32)| {
            byte(weight, step(at % columns) / f64::from(input.scale))
        };
        let ([weight_of_residual], offset) =
            weighed([residual.map_or((output, 0.0), |residual| (residual, 1.0))], output);
        Some(Self {
            weights: layer.weight.iter().enumerate().map(weight).collect(),
            bias: (0..columns)
                .map(|column| (bias(column) / step(column)).round() as i32)
                .chain([0; MAX_INTEGERS])
                .collect(),
            multipliers: [&multipliers[..], &[0; MAX_INTEGERS]].concat(),
            rescale: Rescale { unit, weight: weight_of_residual, offset },
            output,
        })
    }

    /// The weights in the order of the tiles. What the input's `zero` adds to each sum comes off the bias.
    fn packed(&mut self, columns: usize, groups: usize, zero: i8) -> Vec<i32> {
        for (at, &weight) in self.weights.iter().enumerate() {
            self.bias[at % columns] -= i32::from(zero) * i32::from(weight);
        }
        let (weights, depth, width) =
            (&self.weights, self.weights.len() / columns, columns / groups);
        (0..groups)
            .flat_map(|group| {
                pack(depth, width, move |term, column| {
                    weights[term * columns + group * width + column]
                })
            })
            .collect()
    }
}

impl Lowering<'_> {
    pub(super) fn layer(&mut self, id: Id, node: &Node, layer: &Layer) -> Result<Option<Coded>> {
        let (columns, order) = (node.sizes[1], Axes::channels_last(node.sizes.len()));
        let codings: Option<Vec<_>> = node.inputs.iter().map(|&input| self.coding(input)).collect();
        let (Some(codings), Some(range), Sums::Linear | Sums::Conv(_)) =
            (codings, self.range(id), layer.sums)
        else {
            return Ok(None);
        };
        let Some(mut own) =
            Integers::of(layer, columns, codings[0], codings.get(1).copied(), range)
        else {
            return Ok(None);
        };
        let inputs = node
            .inputs
            .iter()
            .zip(&codings)
            .map(|(&input, &coding)| self.bytes(input, coding))
            .collect::<Result<Vec<_>>>()?;

        let (program, zero, rescale, depth) =
            (&mut self.program, codings[0].zero, own.rescale, layer.weight.len() / columns);
        let sizes = match layer.sums {
            Sums::Conv(conv) => node.sizes.ending_in(&conv.geometry.output[5 - node.sizes.len()..]),
            _ => node.sizes,
        };
        let port = Port { sizes, dtype: DType::I8 };
        let is_pointwise = |geometry: &Geometry| {
            geometry.taps() == 1
                && geometry
                    .windows
                    .iter()
                    .all(|window| (window.stride, window.padding) == (1, [0; 2]))
        };
        let (kernel, weights): (Kernel, _) = match layer.sums {
            Sums::Conv(conv) if conv.is_depthwise() => (
                runtime::Int8Depthwise {
                    geometry: conv.geometry,
                    channels: columns,
                    zero,
                    rescale,
                }
                .into(),
                program.numbers(&own.weights, DType::I8)?,
            ),
            Sums::Conv(conv) if conv.groups > 1 || !is_pointwise(&conv.geometry) => (
                runtime::Int8Conv {
                    geometry: conv.geometry,
                    inputs: conv.inputs,
                    outputs: columns,
                    groups: conv.groups,
                    zero,
                    rescale,
                }
                .into(),
                program.numbers(&own.packed(columns, conv.groups, zero), DType::I32)?,
            ),
            _ => (
                runtime::Int8Linear { rows: port.len() / columns, depth, columns, rescale }.into(),
                program.numbers(&own.packed(columns, 1, zero), DType::I32)?,
            ),
        };
        let residual = match inputs.get(1) {
            Some(residual) => program.dense(residual, &order)?,
            None => program.numbers::<i8>(&[], DType::I8)?,
        };
        let arguments = [
            program.dense(&inputs[0], &order)?,
            weights,
            program.numbers(&own.bias, DType::I32)?,
            program.numbers(&own.multipliers, DType::F16)?,
            Argument { form: Form::Aligned, ..residual },
        ];
        let name = layer.name.replace(" + max_pool", "");
        let call = Call {
            multiply_adds: layer.multiply_adds(node.port()),
            ..Call::new(&name, kernel, arguments, &inputs)
        };
        let sums = program.compute(call, port, &order)?;
        Coded::new(if layer.pooled { self.halved(&sums, node.sizes)? } else { sums }, own.output)
            .map(Some)
    }

    /// The maximum of each 2×2 pixels.
    fn halved(&mut self, images: &Value, sizes: Axes) -> Result<Value> {
        let windows = [1, 2, 2].map(|size| WindowSizes::new(size).with_stride(size));
        let geometry = Geometry::new(&images.sizes()[2..], &windows[5 - sizes.len()..])
            .expect("the pool was recorded");
        let step = runtime::Int8MaxPool { geometry, channels: sizes[1] };
        self.program.unary(
            "max_pool",
            step.into(),
            images,
            Port { sizes, dtype: DType::I8 },
            &Axes::channels_last(sizes.len()),
        )
    }
}
