//! Weights in int8, with a scale for each output channel.

use crate::tensor::{Array, Axes};
use crate::{DType, Result};

/// A weight with its output channels on axis 0, dense in some order.
pub struct Channels {
    pub weight: Array,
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

    /// The scales that put each channel's largest weight at 127.
    pub fn finest_scales(&self) -> Vec<f32> {
        self.largest.iter().map(|largest| largest / 127.0).collect()
    }

    /// The byte that stands for `weight`.
    #[inline]
    fn steps(weight: f32, scale: f32) -> i8 {
        // Halves go away from zero, with no call to `round`.
        let steps = (f64::from(weight) / f64::from(scale)).clamp(-127.0, 127.0);
        (steps + 0.5_f64.copysign(steps)) as i8
    }

    /// Calls `visit` with each output channel and input channel, and the weights between them.
    pub fn for_each(
        &self,
        groups: usize,
        mut visit: impl FnMut(usize, usize, &[f32]),
    ) -> Result<()> {
        let (weight, outputs, inputs) =
            (self.weight.contiguous()?, self.largest.len(), self.weight.sizes()[1]);
        for (output, row) in weight.dense::<f32>().chunks(self.terms()).enumerate() {
            let first = output / (outputs / groups) * inputs;
            (first..)
                .zip(row.chunks(self.terms() / inputs))
                .for_each(|(input, taps)| visit(output, input, taps));
        }
        Ok(())
    }

    /// What each output channel makes of an `input` that has one number in each channel.
    pub fn response(&self, groups: usize, input: &dyn Fn(usize) -> f64) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; self.largest.len()];
        self.for_each(groups, |output, channel, taps| {
            sums[output] += input(channel) * taps.iter().map(|&own| f64::from(own)).sum::<f64>()
        })?;
        Ok(sums)
    }

    /// As [`quantize`](Self::quantize), but the errors of each filter's taps cancel. Neighbouring pixels are mostly alike, so
    /// the sum of those errors is what reaches the output. The weights that lie nearest to a half go the other way.
    pub fn quantize_filters(&self, scales: Vec<f32>) -> Result<Int8Weight> {
        let taps = self.terms() / self.weight.sizes()[1];
        if taps < 3 {
            return self.quantize(scales);
        }
        let (mut bytes, mut errors) =
            (Array::row_major(DType::I8, &self.weight.sizes())?, Vec::new());
        let mut filters = bytes.dense_mut::<i8>().chunks_mut(taps);
        self.for_each(1, |output, _, weights| {
            let (filter, scale) = (filters.next().expect("there are as many"), scales[output]);
            errors.clear();
            for (tap, (byte, &weight)) in filter.iter_mut().zip(weights).enumerate() {
                *byte = Self::steps(weight, scale);
                errors.push((f32::from(*byte) - weight / scale, tap));
            }
            let total: f32 = errors.iter().map(|own| own.0).sum();
            let (count, sign) = ((total.abs() + 0.4) as usize, total.signum());
            if count > 0 {
                errors.sort_by(|a, b| (sign * b.0).total_cmp(&(sign * a.0)));
                for &(_, tap) in errors.iter().take(count) {
                    filter[tap] = filter[tap].saturating_sub(sign as i8).max(-127);
                }
            }
        })?;
        Ok(Int8Weight { bytes, scales: Array::from_vec(scales) })
    }

    /// Each weight as the nearest of -127 to 127 times its channel's scale.
    pub fn quantize(&self, scales: Vec<f32>) -> Result<Int8Weight> {
        let (weight, len) = (&self.weight, Self::run_len(&self.weight));
        let mut bytes = Array::unwritten(DType::I8, weight.sizes(), &weight.layout.order())?;
        let runs = bytes.dense_mut::<i8>().chunks_mut(len).zip(weight.dense::<f32>().chunks(len));
        for ((bytes, run), &scale) in runs.zip(scales.iter().cycle()) {
            for (byte, &own) in bytes.iter_mut().zip(run) {
                *byte = Self::steps(own, scale);
            }
        }
        Ok(Int8Weight { bytes, scales: Array::from_vec(scales) })
    }
}

/// Its output channels are on axis 0.
#[derive(Clone)]
pub struct Int8Weight {
    pub bytes: Array,
    pub scales: Array,
}

impl Int8Weight {
    /// As [`Channels::response`].
    pub fn response(&self, groups: usize, input: &dyn Fn(usize) -> f64) -> Result<Vec<f64>> {
        let (bytes, outputs, inputs) =
            (self.bytes.contiguous()?, self.scales.len(), self.bytes.sizes()[1]);
        let rows =
            bytes.dense::<i8>().chunks(bytes.len() / outputs).zip(self.scales.dense::<f32>());
        let sum = |(output, (row, &scale)): (usize, (&[i8], &f32))| {
            let filters =
                (output / (outputs / groups) * inputs..).zip(row.chunks(row.len() / inputs));
            let each = filters.map(|(channel, taps)| {
                input(channel) * f64::from(taps.iter().map(|&own| i32::from(own)).sum::<i32>())
            });
            f64::from(scale) * each.sum::<f64>()
        };
        Ok(rows.enumerate().map(sum).collect())
    }
}
