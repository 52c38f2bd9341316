//! Finds the range of each tensor on some inputs, and what else quantization needs to know of it.

use std::collections::HashSet;

use super::trial::Trial;
use crate::Result;
use crate::graph::ValueId;
use crate::graph::quantize::{Channel, Saturation, Statistics, Structure, simulate, union};
use crate::runtime::values_of;

const EMPTY: [f32; 2] = [f32::INFINITY, f32::NEG_INFINITY];
/// With fewer elements, a tensor's tails are too thin to clip.
const FEWEST_TO_CLIP: usize = 1 << 14;
/// With fewer elements, a channel's mean and range are mostly chance.
const FEWEST_IN_CHANNEL: usize = 32;
/// A histogram's bin is a float's sign, exponent and first four bits, so that it needs no range ahead.
const BIN_SHIFT: u32 = 19;

/// So many of the samples that reach furthest tell how heavy a tail is.
const PEAKS: usize = 12;

struct Observer {
    seen: Statistics,
    has_nan: bool,
    histogram: Vec<u32>,
    /// The furthest that single samples reach below zero and above it, in falling order.
    peaks: [Vec<f32>; 2],
}

impl Observer {
    fn new(histogram: bool, channels: usize) -> Self {
        let seen = Statistics {
            range: EMPTY,
            range_with_outliers: EMPTY,
            clipped: EMPTY,
            with_headroom: EMPTY,
            is_fixed: false,
            least_magnitude: f32::INFINITY,
            least_peak: f32::INFINITY,
            count: 0,
            channels: vec![Channel::default(); channels],
        };
        Self {
            seen,
            peaks: Default::default(),
            has_nan: false,
            histogram: vec![0; usize::from(histogram) << (32 - BIN_SHIFT)],
        }
    }

    /// `run` elements in a row are of one channel.
    fn add(&mut self, values: &[f32], run: usize, is_outlier: bool) {
        let (seen, mut range) = (&mut self.seen, EMPTY);
        for &own in values {
            range = [
                if own < range[0] { own } else { range[0] },
                if own > range[1] { own } else { range[1] },
            ];
            seen.least_magnitude =
                if own.abs() < seen.least_magnitude { own.abs() } else { seen.least_magnitude };
            self.has_nan |= own.is_nan();
        }
        seen.range_with_outliers = union(seen.range_with_outliers, range);
        if is_outlier {
            return;
        }
        (seen.range, seen.count) = (union(seen.range, range), seen.count + values.len());
        for (peaks, own) in self.peaks.iter_mut().zip([-range[0], range[1]]) {
            peaks.insert(peaks.partition_point(|other| *other > own), own.max(0.0));
            peaks.truncate(PEAKS);
        }
        if !self.histogram.is_empty() {
            for own in values {
                let bin = &mut self.histogram[(own.to_bits() >> BIN_SHIFT) as usize];
                *bin = bin.saturating_add(1);
            }
        }
        for (values, channel) in values.chunks(run).zip((0..seen.channels.len()).cycle()) {
            let channel = &mut seen.channels[channel];
            for &own in values {
                channel.mean += f64::from(own);
                channel.mean_square += f64::from(own) * f64::from(own);
                channel.largest = channel.largest.max(own.abs());
            }
        }
    }

    /// The range in which rounding to 8 bits and saturating cause the least squared error.
    fn clipped(&self) -> [f32; 2] {
        let middle =
            |bin: usize| f64::from(f32::from_bits((2 * bin as u32 + 1) << (BIN_SHIFT - 1)));
        let bins = self.histogram.iter().enumerate().filter(|own| *own.1 > 0);
        let bins: Vec<_> = bins.map(|(bin, &count)| (middle(bin), f64::from(count))).collect();
        let error = |range| {
            let [low, high] = union(range, [0.0; 2]).map(f64::from);
            let rounding = ((high - low) / 255.0).powi(2) / 12.0;
            let each = bins.iter().map(|&(own, count)| {
                count * (rounding.min(own * own) + (own - own.clamp(low, high)).powi(2))
            });
            each.sum::<f64>()
        };
        let mut best = (error(self.seen.range), self.seen.range);
        for side in [1, 0].into_iter().filter(|_| !bins.is_empty()) {
            let mut range = best.1;
            for _ in 0..64 {
                range[side] *= 0.95;
                if range[0] < range[1] && error(range) < best.0 {
                    best = (error(range), range);
                }
            }
        }
        best.1
    }

    fn finish(self) -> Option<Statistics> {
        let [below, above] = self.peaks.each_ref().map(|peaks| match **peaks {
            [first, .., last] if first.is_finite() => (1.5 * (first - last)).min(first),
            _ => 0.0,
        });
        let (clipped, mut seen) = (self.clipped(), self.seen);
        seen.with_headroom = [seen.range[0] - below, seen.range[1] + above];
        let each = seen.count / seen.channels.len().max(1);
        for channel in &mut seen.channels {
            (channel.mean, channel.mean_square) =
                (channel.mean / each as f64, channel.mean_square / each as f64);
        }
        seen.channels
            .retain(|_| each >= FEWEST_IN_CHANNEL && seen.range.iter().all(|end| end.is_finite()));
        (!self.has_nan && seen.count > 0).then_some(Statistics { clipped, ..seen })
    }
}

/// The statistics of each value of the graph of `structure` that needs them.
pub fn calibrate(structure: &Structure<'_>, trial: &Trial<'_>) -> Result<Vec<Option<Statistics>>> {
    let (graph, samples, mut observed) = (structure.graph, trial.samples, structure.observed());
    let inputs: HashSet<_> =
        structure.layers.iter().map(|layer| layer.head(graph).inputs[0]).collect();
    let mut observers: Vec<_> = (0..graph.values.len()).map(|_| None).collect();
    for &value in &observed {
        let (ty, may_clip) =
            (graph.ty(value), structure.key(value) == value && !trial.values.contains(&value));
        let channels = if inputs.contains(&value) { ty.sizes[1] } else { 0 };
        observers[value] =
            Some(Observer::new(may_clip && ty.len() * samples.len() >= FEWEST_TO_CLIP, channels));
    }
    let softmax = |(&key, own): (&ValueId, &Saturation)| match *own {
        Saturation::Softmax { operand, axis } if observers[key].is_some() => {
            Some((key, operand, axis))
        }
        _ => None,
    };
    let (softmaxes, count): (Vec<_>, _) =
        (structure.saturations.iter().filter_map(softmax).collect(), observed.len());
    observed.extend(softmaxes.iter().map(|own| own.1));

    let mut executor = trial.executor(&simulate(structure, None, [], &observed)?)?;
    for batch in 0..samples.len() {
        samples.run(&mut executor, batch)?;
        for (&value, (sizes, bytes)) in observed[..count].iter().zip(executor.outputs()) {
            let (values, parts) = (values_of::<f32>(bytes), samples.parts(sizes));
            let (run, observer) = (
                sizes.iter().skip(2).product(),
                observers[value].as_mut().expect("it is observed"),
            );
            for (part, values) in values.chunks(values.len() / parts).enumerate() {
                observer.add(values, run, samples.is_outlier(batch, part, parts));
            }
        }
        for (&(key, operand, axis), (_, bytes)) in
            softmaxes.iter().zip(executor.outputs().skip(count))
        {
            let ([_, len, inner], seen) = (
                graph.ty(operand).sizes.around(axis),
                &mut observers[key].as_mut().expect("it is observed").seen,
            );
            let blocks = values_of::<f32>(bytes).chunks(len * inner);
            for (index, block) in blocks.enumerate() {
                let parts = if axis == 0 { 1 } else { samples.parts(&graph.ty(operand).sizes) };
                if !samples.is_outlier(
                    batch,
                    index * block.len() * parts / graph.ty(operand).len(),
                    parts,
                ) {
                    let peaks = (0..inner).map(|first| {
                        block[first..]
                            .iter()
                            .step_by(inner)
                            .copied()
                            .fold(f32::NEG_INFINITY, f32::max)
                    });
                    seen.least_peak = peaks.fold(seen.least_peak, f32::min);
                }
            }
        }
        trial.reporter.report("calibrating", batch + 1, samples.len());
    }

    let mut all: Vec<_> = observers.into_iter().map(|own| own?.finish()).collect();
    // A state also holds what the last batch leaves.
    for value in (0..all.len())
        .filter(|&value| structure.point(value) == value && structure.key(value) != value)
    {
        let (next, key) = (all[value].clone(), structure.key(value));
        all[key] = all[key].take().zip(next).map(|(own, next)| {
            let range = union(own.range, next.range);
            Statistics {
                range,
                range_with_outliers: range,
                clipped: range,
                with_headroom: union(own.with_headroom, next.with_headroom),
                least_magnitude: own.least_magnitude.min(next.least_magnitude),
                ..own
            }
        });
    }
    Ok(all)
}
