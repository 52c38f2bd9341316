//! Weights in halves, and in groups of four bits.

use super::weights::{Channels, Int8Weight};
use crate::graph::{Builder, Op, Quantization, ValueId};
use crate::tensor::{Array, RawTensor};
use crate::{DType, Result};

/// How [`Plan::quantize_weights_to`](crate::plan::Plan::quantize_weights_to) stores weights. The arithmetic stays in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WeightFormat {
    /// IEEE halves. A tensor with a weight over 65,504 stays in `f32`.
    F16,
    /// The upper half of each `f32`, which has its range and less precision than an `f16`.
    BF16,
    /// A byte for each weight, and a scale for each output.
    Int8,
    /// Four bits for each weight of a linear layer. Convolutions and recurrent matrices get [`Int8`](Self::Int8).
    Int4 {
        /// So many of an output's weights share an `f32` scale. With 32 that is five bits for each, and with 128 it is 4.25.
        group: usize,
    },
}

impl std::fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::Int8 => "i8",
            Self::Int4 { .. } => "i4",
        })
    }
}

/// Its output channels are on axis 0.
#[derive(Clone)]
pub enum StoredWeight {
    Int8(Int8Weight),
    Half(Array),
    Int4 { steps: Array, scales: Array, group: usize },
}

fn steps(weight: f32, inverse: f32) -> f32 {
    // Adding 1.5 × 2^23 rounds, with no call.
    (weight * inverse).clamp(-8.0, 7.0) + 12_582_912.0 - 12_582_912.0
}

/// The scale with the least squared error, of a few that put the largest weight near -8, where there is one more step.
fn scale_of(group: &[f32]) -> f32 {
    let largest = group
        .iter()
        .fold(0.0_f32, |largest, &own| if own.abs() > largest.abs() { own } else { largest });
    let mut best = (0.0, 0.0);
    for inverse in [7.0, 7.5, 8.0, 8.5, 9.0]
        .map(|reach| -reach / largest)
        .into_iter()
        .filter(|own| own.is_finite())
    {
        let terms = group.iter().map(|&own| (f64::from(own), f64::from(steps(own, inverse))));
        let (along, norm) = terms.fold((0.0, 0.0), |(along, norm), (own, steps)| {
            (along + own * steps, norm + steps * steps)
        });
        if along * along / norm > best.0 {
            best = (along * along / norm, along / norm);
        }
    }
    (best.1 as f32).clamp(f32::MIN / 8.0, f32::MAX / 8.0)
}

impl Channels {
    /// `None` if it does not fit the `format`.
    pub fn stored_as(&self, format: WeightFormat) -> Result<Option<StoredWeight>> {
        let half = |dtype, most: f32| {
            let fits = self.largest.iter().all(|&own| own <= most);
            fits.then(|| {
                RawTensor::from(self.weight.clone())
                    .cast(dtype)
                    .map(|own| StoredWeight::Half(own.array))
            })
            .transpose()
        };
        let group = match format {
            WeightFormat::F16 => return half(DType::F16, half::f16::MAX.into()),
            WeightFormat::BF16 => return half(DType::BF16, half::bf16::MAX.into()),
            WeightFormat::Int8 => {
                return self
                    .quantize(self.finest_scales())
                    .map(|own| Some(StoredWeight::Int8(own)));
            }
            WeightFormat::Int4 { group } => group.min(self.terms()),
        };
        let (weight, mut all, mut scales) = (
            self.weight.contiguous()?,
            Array::row_major(DType::I8, &self.weight.sizes())?,
            Vec::new(),
        );
        for (row, out) in weight
            .dense::<f32>()
            .chunks(self.terms())
            .zip(all.dense_mut::<i8>().chunks_mut(self.terms()))
        {
            for (weights, out) in row.chunks(group).zip(out.chunks_mut(group)) {
                let scale = scale_of(weights);
                out.iter_mut()
                    .zip(weights)
                    .for_each(|(out, &own)| *out = steps(own, scale.recip()) as i8);
                scales.push(scale);
            }
        }
        Ok(Some(StoredWeight::Int4 { steps: all, scales: Array::from_vec(scales), group }))
    }
}

impl StoredWeight {
    pub fn format(&self) -> WeightFormat {
        match *self {
            Self::Int8(_) => WeightFormat::Int8,
            Self::Half(ref own) if own.dtype() == DType::F16 => WeightFormat::F16,
            Self::Half(_) => WeightFormat::BF16,
            Self::Int4 { group, .. } => WeightFormat::Int4 { group },
        }
    }

    /// Adds it to a graph with its channels on `axis`, and returns it dequantized.
    pub fn add(&self, builder: &mut Builder, axis: usize) -> Result<ValueId> {
        let (array, quant) = match self {
            Self::Int8(own) => (
                &own.bytes,
                Quantization::PerChannel { axis, scales: builder.data(&own.scales)?.0 },
            ),
            Self::Half(own) => (own, Quantization::Half),
            Self::Int4 { steps, scales, group } => (
                steps,
                Quantization::Grouped { axis, group: *group, scales: builder.data(scales)?.0 },
            ),
        };
        let order = super::weights::channels_first(array.sizes().len(), axis);
        let (data, layout) = builder.data(&array.view(array.layout.permuted(&order)))?;
        let stored = builder.view(data, layout, Some(quant));
        builder.apply(Op::Dequantize {}, &[stored])
    }
}
