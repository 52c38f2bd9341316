//! Weights in int8, with a scale for each output channel.

use crate::graph::{Builder, Op, Quantization, ValueId};
use crate::tensor::{Array, Axes};
use crate::{DType, Result};

/// A weight with its output channels on axis 0, dense in some order.
pub struct Channels {
    weight: Array,
    /// Each channel's largest magnitude.
    pub largest: Vec<f32>,
}

/// The order of a weight's axes that puts `axis`, which is 0 or 1, first. It is its own inverse.
pub fn channels_first(rank: usize, axis: usize) -> Axes {
    Axes::in_order(rank).with(axis, 0).with(0, axis)
}

impl Channels {
    /// `None` if it is empty, or not finite.
    pub fn of(weight: &Array, axis: usize) -> Result<Option<Self>> {
        let weight =
            weight.view(weight.layout.permuted(&channels_first(weight.sizes().len(), axis)));
        let weight = weight.arranged(&weight.layout.order())?;
        let (mut largest, mut is_finite) = (vec![0.0_f32; weight.sizes()[0]], weight.len() > 0);
        for (run, channel) in
            weight.dense::<f32>().chunks(Self::run_len(&weight)).zip((0..largest.len()).cycle())
        {
            largest[channel] =
                run.iter().fold(largest[channel], |largest, own| own.abs().max(largest));
            is_finite &= run.iter().all(|own| own.is_finite());
        }
        Ok(is_finite.then_some(Self { weight, largest }))
    }

    /// So many elements in a row are of one channel.
    fn run_len(weight: &Array) -> usize {
        if weight.sizes()[0] > 1 { weight.layout.strides[0] } else { weight.len() }.max(1)
    }

    /// The terms of each channel's sum.
    pub fn terms(&self) -> usize {
        self.weight.len() / self.largest.len()
    }

    /// Each weight as the nearest of -127 to 127 times its channel's scale.
    pub fn quantize(&self, scales: Vec<f32>) -> Result<Int8Weight> {
        let (weight, len) = (&self.weight, Self::run_len(&self.weight));
        let mut bytes = Array::unwritten(DType::I8, weight.sizes(), &weight.layout.order())?;
        let runs = bytes.dense_mut::<i8>().chunks_mut(len).zip(weight.dense::<f32>().chunks(len));
        for ((bytes, run), &scale) in runs.zip(scales.iter().cycle()) {
            for (byte, &own) in bytes.iter_mut().zip(run) {
                *byte = (f64::from(own) / f64::from(scale)).round().clamp(-127.0, 127.0) as i8;
            }
        }
        Ok(Int8Weight { bytes, scales: Array::from_vec(scales) })
    }
}

/// Its output channels are on axis 0.
#[derive(Clone)]
pub struct Int8Weight {
    bytes: Array,
    scales: Array,
}

impl Int8Weight {
    /// Adds it to a graph with its channels on `axis`, and returns it dequantized.
    pub fn add(&self, builder: &mut Builder, axis: usize) -> Result<ValueId> {
        let layout = self.bytes.layout.permuted(&channels_first(self.bytes.sizes().len(), axis));
        let ((data, layout), (scales, _)) =
            (builder.data(&self.bytes.view(layout))?, builder.data(&self.scales)?);
        let stored = builder.view(data, layout, Some(Quantization::PerChannel { axis, scales }));
        builder.apply(Op::Dequantize {}, &[stored])
    }
}
