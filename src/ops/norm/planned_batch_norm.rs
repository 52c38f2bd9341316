//! Batch normalisation in a training plan: two passes over the images each way, and small ops on vectors between them.

use super::batch_norm::Statistics;
use crate::Result;
use crate::graph::ir::TrainingOp;
use crate::tensor::{Axes, Backward, RawTensor, is_recording};

/// For each channel, the sum of `a`, and of `a * b`, each less its centre.
fn sums(terms: [RawTensor; 4]) -> Result<[RawTensor; 2]> {
    let (len, channels) = (terms[0].array.len(), terms[1].array.len());
    // A part of both stays in the cache from one sum to the other.
    let part = ((1 << 13) / channels).max(64) * channels;
    let sizes = Axes::from_iter([len.div_ceil(part), 2, channels]);
    let all =
        RawTensor::planned("batch_norm's sums", TrainingOp::ChannelSums { part }, sizes, terms)?;
    let all = all.sum_keep(Axes::in_order(1))?.squeeze(0)?;
    Ok([all.clone().select(0, 0)?, all.select(0, 1)?])
}

fn affine<const N: usize>(name: &'static str, inputs: [RawTensor; N]) -> Result<RawTensor> {
    RawTensor::planned(name, TrainingOp::Affine, inputs[0].sizes(), inputs)
}

/// The same from ordinary ops, for a gradient that needs a gradient.
fn composed(inputs: &[RawTensor], own_eps: Option<f64>) -> Result<RawTensor> {
    let [_, x, weight, bias, centre, _, inverse] = inputs else { unreachable!("there are seven") };
    let (sizes, axes) = (x.sizes(), Axes::in_order(x.rank()).without(1));
    let along = sizes.iter().map(|_| 1).collect::<Axes>().with(1, sizes[1]);
    let spread = |own: &RawTensor| own.clone().reshape(&along)?.broadcast(&sizes);
    let (centred, inverse) = match own_eps {
        Some(eps) => {
            let centred = x.clone().centred(axes)?;
            (centred.clone(), centred.square()?.mean_keep(axes)?.shift(eps)?.rsqrt()?)
        }
        None => (x.clone().sub(spread(centre)?)?, inverse.clone()),
    };
    centred.mul(spread(&inverse)?)?.mul(spread(weight)?)?.add(spread(bias)?)
}

/// There is an `own_eps` if the statistics are the batch's, and so take part in the gradient.
fn backward(g: RawTensor, pass: &mut Backward<'_>, own_eps: Option<f64>) -> Result<()> {
    const NAME: &str = "batch_norm's gradient";
    if is_recording() {
        return pass.through(g, &|inputs| composed(inputs, own_eps));
    }
    let [x, weight, centre, lost, inverse] = [1, 2, 4, 5, 6].map(|index| pass.input(index));
    let (zeros, share) = (centre.zeros_like()?, centre.array.len() as f64 / x.array.len() as f64);
    let [of_bias, dots] = sums([g.clone(), zeros.clone(), x.clone(), centre.clone()])?;
    let of_weight = dots.sub(lost.clone().mul(of_bias.clone())?)?.mul(inverse.clone())?;
    pass.give(1, |_| {
        let scale = inverse.clone().mul(weight)?;
        if own_eps.is_none() {
            let along = g.sizes().iter().map(|_| 1).collect::<Axes>().with(1, zeros.array.len());
            return scale.reshape(&along)?.broadcast(&g.sizes())?.mul(g);
        }
        let slope = scale.clone().mul(inverse)?.mul(of_weight.clone())?.scale(-share)?;
        let shift = lost.mul(slope.clone())?.negate()?;
        affine(NAME, [g, of_bias.clone().scale(share)?, scale, x, centre, slope, shift])
    })?;
    pass.give(2, |_| Ok(of_weight))?;
    pass.give(3, |_| Ok(of_bias))
}

impl RawTensor {
    /// The mean is `centre` plus `lost`. One number could not hold that of images which lie far from 0.
    fn normalised(
        self,
        [weight, bias]: [Self; 2],
        [centre, lost, inverse]: [Self; 3],
        own_eps: Option<f64>,
    ) -> Result<Self> {
        let scale = inverse.clone().mul(weight.clone())?;
        let shift = bias.clone().sub(lost.clone().mul(scale.clone())?)?;
        let out = affine("batch_norm", [self.clone(), centre.clone(), scale, shift])?;
        out.with_gradient([self, weight, bias, centre, lost, inverse], move |g, pass| {
            backward(g, pass, own_eps)
        })
    }

    pub(super) fn planned_batch_norm(
        self,
        affine: [Self; 2],
        [mean, variance]: [Self; 2],
        eps: f64,
    ) -> Result<Self> {
        let lost = mean.zeros_like()?;
        self.normalised(affine, [mean, lost, variance.shift(eps)?.rsqrt()?], None)
    }

    pub(super) fn planned_batch_norm_training(
        self,
        affine: [Self; 2],
        count: usize,
        eps: f64,
    ) -> Result<(Self, Statistics)> {
        let (x, share) = (self.clone().detach(), 1.0 / count as f64);
        let centre = x.clone().sum_by_channel()?.scale(share)?;
        let [distances, squares] = sums([x.clone(), centre.clone(), x, centre.clone()])?;
        let lost = distances.scale(share)?;
        let variance = squares.scale(share)?.sub(lost.clone().square()?)?.abs()?;
        // A variance that overflows becomes NaN, which has the step skipped.
        let inverse = variance.clone().shift(eps)?.rsqrt()?.add(variance.clone().scale(0.0)?)?;
        let mean = centre.clone().add(lost.clone())?;
        Ok((
            self.normalised(affine, [centre, lost, inverse], Some(eps))?,
            Statistics { mean, variance, count },
        ))
    }
}
