//! Batch normalisation over axis 1.

use crate::graph::Op;
use crate::kernels::elementwise::plain::Comparison;
use crate::kernels::norm::batch_norm::{Centred, affine, column_dots, column_sums};
use crate::kernels::reduce::{self, Reduction};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{Element, Result};

/// Inputs: images, weight, bias, mean and variance.
#[derive(Debug)]
pub(crate) struct BatchNorm {
    pub eps: f64,
    /// If the mean and variance are those of the images, so that gradients flow through them: what each
    /// mean lost when it was rounded. That matters to images that lie far from 0.
    pub own_statistics: Option<Array>,
}

fn all_but_channels(rank: usize) -> Axes {
    Axes::in_order(rank).without(1)
}

fn centred<'a, E: Element>(
    images: &'a Array,
    centre: &'a [E],
    start: usize,
    len: usize,
) -> Centred<'a, E> {
    let values = &images.dense()[start..];
    Centred { values: &values[..len.min(values.len())], centre }
}

/// For each channel, the sum of `(a - a_centre) * (b - b_centre)`, or of the first factor alone. The
/// images are channels last.
fn dots<E: Real + Element>(a: &Array, a_centre: &[E], b: Option<(&Array, &[E])>) -> Result<Array> {
    let channels = a_centre.len();
    let len = ((1 << 15) / channels).max(64) * channels;
    let mut parts = Array::row_major(E::DTYPE, &[a.len().div_ceil(len), channels])?;
    threads::for_each_item(parts.dense_mut(), channels, len, |part, out| {
        let a = centred(a, a_centre, part * len, len);
        match b {
            Some((b, centre)) => column_dots(level(), a, centred(b, centre, part * len, len), out),
            None => column_sums(level(), a, out),
        }
    });
    let mut sums = Array::row_major(E::DTYPE, &[channels])?;
    reduce::columns::<E>(level(), Reduction::Sum, parts.dense(), sums.dense_mut());
    Ok(sums)
}

/// Each channel's mean, what that lost in rounding, and its biased variance. The images are channels last.
fn moments<E: Real + Element>(x: &Array, channels: usize) -> Result<[Array; 3]> {
    let count = E::of((x.len() / channels) as f64);
    // Sums of the distances from the first pixel lose nothing to what all have in common.
    let first =
        x.dense::<E>().get(..channels).map_or_else(|| vec![E::zero(); channels], <[E]>::to_vec);
    let (mut mean, mut lost) = (dots(x, &first, None)?, Array::row_major(E::DTYPE, &[channels])?);
    for ((mean, lost), first) in mean.dense_mut::<E>().iter_mut().zip(lost.dense_mut()).zip(first) {
        let distance = *mean / count;
        *mean = first + distance;
        *lost = (first - *mean) + distance;
    }
    let mut variance = dots::<E>(x, mean.dense(), Some((x, mean.dense())))?;
    for (variance, &lost) in variance.dense_mut::<E>().iter_mut().zip(lost.dense::<E>()) {
        *variance = (*variance / count - lost * lost).abs();
    }
    Ok([mean, lost, variance])
}

/// `shift` plus each term's `(images - centre) * scale`, channel by channel.
fn combine<E: Real + Element, const N: usize>(
    terms: [(&Array, &[E], &[E]); N],
    shift: &[E],
) -> Result<Array> {
    let (sizes, channels) = (terms[0].0.sizes(), shift.len());
    let mut out = Array::unwritten(E::DTYPE, sizes, &Axes::channels_last(sizes.len()))?;
    threads::for_each_chunk(out.dense_mut(), channels, N * channels.max(8), |rows, out| {
        let terms = terms.map(|(images, centre, scale)| {
            (centred(images, centre, rows.start * channels, usize::MAX), scale)
        });
        affine(level(), &terms, shift, out);
    });
    Ok(out)
}

impl BatchNorm {
    /// What the centred images are multiplied by: one over the deviation, and that times `weight`.
    pub fn scales<E: Real + Element>(
        &self,
        weight: &Array,
        variance: &Array,
    ) -> Result<[Vec<E>; 2]> {
        let (weight, variance) = (weight.contiguous()?, variance.contiguous()?);
        let inverse: Vec<E> =
            variance.dense::<E>().iter().map(|&v| (v + E::of(self.eps)).sqrt().recip()).collect();
        let scale = inverse
            .iter()
            .zip(weight.dense())
            .map(|(&inverse, &weight)| inverse * weight)
            .collect();
        Ok([inverse, scale])
    }

    /// `shift`, less each channel's factor times what its mean lost.
    fn corrected<E: Real + Element>(&self, shift: &[E], factors: &[E]) -> Vec<E> {
        let lost = |channel| {
            self.own_statistics.as_ref().map(|lost| lost.dense::<E>()[channel] * factors[channel])
        };
        (0..shift.len()).map(|channel| shift[channel] - lost(channel).unwrap_or_default()).collect()
    }

    /// The gradients in three passes, for when they need no gradients of their own.
    fn fused_backward<E: Real + Element>(
        &self,
        g: RawTensor,
        pass: &mut Backward<'_>,
    ) -> Result<()> {
        let (x, g) = (pass.input(0).array.channels_last()?, g.array.channels_last()?);
        let mean = pass.input(3).array.contiguous()?;
        let (channels, mean) = (mean.len(), mean.dense::<E>());
        let [inverse, scale] = self.scales::<E>(&pass.input(1).array, &pass.input(4).array)?;
        let (zeros, count) = (vec![E::zero(); channels], E::of((x.len() / channels) as f64));

        let bias_gradient = RawTensor::from(g.clone())
            .sum_keep(all_but_channels(g.sizes().len()))?
            .reshape(&[channels])?;
        let mut weight_gradient = dots(&g, &zeros, Some((&x, mean)))?;
        let dots = self.corrected::<E>(weight_gradient.dense(), bias_gradient.array.dense());
        for ((out, dot), &inverse) in
            weight_gradient.dense_mut::<E>().iter_mut().zip(dots).zip(&inverse)
        {
            *out = dot * inverse;
        }

        pass.give(0, |_| {
            if self.own_statistics.is_none() {
                return combine([(&g, &zeros, &scale)], &zeros).map(RawTensor::from);
            }
            let g_mean: Vec<E> =
                bias_gradient.array.dense::<E>().iter().map(|&sum| sum / count).collect();
            let slope = |channel: usize| {
                -scale[channel] * inverse[channel] * weight_gradient.dense::<E>()[channel] / count
            };
            let slopes: Vec<E> = (0..channels).map(slope).collect();
            combine([(&g, &g_mean, &scale), (&x, mean, &slopes)], &self.corrected(&zeros, &slopes))
                .map(RawTensor::from)
        })?;
        pass.give(1, |_| Ok(weight_gradient.into()))?;
        pass.give(2, |_| Ok(bias_gradient))
    }

    /// The same gradients from ordinary ops, which have gradients in turn.
    fn composed_backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let (sizes, axes) = (g.sizes(), all_but_channels(g.rank()));
        let per_channel: Axes =
            (0..sizes.len()).map(|axis| if axis == 1 { sizes[1] } else { 1 }).collect();
        let spread = |x: RawTensor| x.reshape(&per_channel)?.broadcast(&sizes);
        let mean = |x: RawTensor| spread(x.mean_keep(axes)?);

        let x = pass.input(0);
        let (centred, variance) = match self.own_statistics {
            Some(_) => x.centred(axes).and_then(|x| Ok((x.clone(), mean(x.square()?)?)))?,
            None => (x.sub(spread(pass.input(3))?)?, spread(pass.input(4))?),
        };
        let inverse = variance.shift(self.eps)?.rsqrt()?;
        let normalised = centred.mul(inverse.clone())?;
        let product = g.clone().mul(normalised.clone())?;

        pass.give(1, |_| product.clone().sum_keep(axes)?.reshape(&sizes[1..2]))?;
        pass.give(2, |_| g.clone().sum_keep(axes)?.reshape(&sizes[1..2]))?;
        pass.give(0, |pass| {
            let g = match self.own_statistics {
                Some(_) => g.clone().sub(mean(g)?)?.sub(normalised.mul(mean(product)?)?)?,
                None => g,
            };
            g.mul(inverse)?.mul(spread(pass.input(1))?)
        })
    }
}

impl Function for BatchNorm {
    fn name(&self) -> &'static str {
        "batch_norm"
    }

    fn traced(&self, _: Axes) -> Traced {
        if self.own_statistics.is_some() {
            Traced::Eager
        } else {
            Traced::Op(Op::BatchNorm { eps: self.eps })
        }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, bias, mean) =
            (inputs[0].channels_last()?, inputs[2].contiguous()?, inputs[3].contiguous()?);
        with_float!(x.dtype(), |E| {
            let [_, scale] = self.scales::<E>(&inputs[1], &inputs[4])?;
            combine([(&x, mean.dense(), &scale)], &self.corrected(bias.dense(), &scale))
        })
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        if pass.must_compose(&g) {
            return self.composed_backward(g, pass);
        }
        with_float!(g.dtype(), |E| self.fused_backward::<E>(g, pass))
    }
}

/// The mean and the biased variance of each channel, and how many numbers each is taken over.
#[derive(Debug)]
pub(crate) struct Statistics {
    pub mean: RawTensor,
    pub variance: RawTensor,
    pub count: usize,
}

impl RawTensor {
    pub(crate) fn check_channels(&self, op: &'static str, channels: usize) -> Result<()> {
        match self.sizes().get(1) {
            Some(&own) if own == channels && own > 0 => Ok(()),
            _ => self.refuse(op, format!("axis 1 must have {channels} channels, and at least 1")),
        }
    }

    /// Normalises by the given mean and variance.
    pub(crate) fn batch_norm(
        self,
        [weight, bias]: [Self; 2],
        [mean, variance]: [Self; 2],
        eps: f64,
    ) -> Result<Self> {
        self.check_channels("batch_norm", weight.array.len())?;
        let varies = [&weight, &bias, &mean, &variance].iter().any(|own| own.is_traced());
        if varies && self.is_in_training_plan() && self.array.len() > 0 {
            return self.planned_batch_norm([weight, bias], [mean, variance], eps);
        }
        Self::apply(BatchNorm { eps, own_statistics: None }, [self, weight, bias, mean, variance])
    }

    /// Normalises by the batch's own statistics, and returns them too.
    pub(crate) fn batch_norm_training(
        self,
        [weight, bias]: [Self; 2],
        eps: f64,
    ) -> Result<(Self, Statistics)> {
        let channels = weight.array.len();
        self.check_channels("batch_norm", channels)?;
        let count = self.array.len() / channels;
        if count == 1 {
            return self.refuse(
                "batch_norm",
                "training needs more than one value per channel; call `eval()` to predict",
            );
        }
        if self.is_in_training_plan() && count > 0 {
            return self.planned_batch_norm_training([weight, bias], count, eps);
        }
        let x = self.channels_last()?;
        let [mean, lost, variance] = with_float!(x.dtype(), |E| moments::<E>(&x.array, channels))?;
        let [mean, variance] = [mean, variance].map(Self::from);
        if !variance.array.is_finite()? {
            let overflows = variance.clone().compare_with(Comparison::Eq, f64::INFINITY)?;
            if !overflows.array.lies_within(0.0..=0.0)? {
                // Scaling such a channel down changes nothing, as its variance stays far over `eps`.
                let factors =
                    variance.constant_like(1.0)?.fill_where(overflows, 0.5_f64.powi(32))?;
                let along = x.sizes().iter().map(|_| 1).collect::<Axes>().with(1, channels);
                let smaller = x.clone().mul(factors.reshape(&along)?.broadcast(&x.sizes())?)?;
                let (out, _) = smaller.batch_norm_training([weight, bias], eps)?;
                return Ok((out, Statistics { mean, variance, count }));
            }
        }
        let out = Self::apply(
            BatchNorm { eps, own_statistics: Some(lost) },
            [x, weight, bias, mean.clone(), variance.clone()],
        )?;
        Ok((out, Statistics { mean, variance, count }))
    }
}
