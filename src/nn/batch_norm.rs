//! The batch normalisation layer.

use super::{Buffer, Forward, Mode, Module, Param};
use crate::error::or_panic;
use crate::ops::batch_norm::Statistics;
use crate::shape::NormInput;
use crate::tensor::trace;
use crate::{Const, Float, Tensor};

/// [`BatchNorm`] of `[batch, C, height, width]`.
pub type BatchNorm2d<const C: usize, E = f32> = BatchNorm<C, 4, E>;

/// Normalises each of the `C` channels, axis 1, of a tensor of `RANK` axes.
///
/// In training mode it uses the batch's mean and variance, and keeps running averages of them. In
/// eval mode it uses those averages.
///
/// # Panics
/// `forward` panics in training mode if there is only one value per channel.
#[derive(Module, Clone, Debug)]
pub struct BatchNorm<const C: usize, const RANK: usize, E: Float = f32> {
    /// What each normalised channel is multiplied by.
    #[module(init = Param::new(Tensor::ones()))]
    pub weight: Param<(Const<C>,), E>,
    /// What is then added to it.
    #[module(init = Param::new(Tensor::zeros()))]
    pub bias: Param<(Const<C>,), E>,
    /// The running average of each channel's mean.
    #[module(init = Buffer::new(Tensor::zeros()))]
    pub running_mean: Buffer<(Const<C>,), E>,
    /// The running average of each channel's unbiased variance.
    #[module(init = Buffer::new(Tensor::ones()))]
    pub running_var: Buffer<(Const<C>,), E>,
    /// How many batches it has trained on.
    #[module(init = Buffer::new(Tensor::zeros()))]
    pub num_batches_tracked: Buffer<(), i64>,
    #[module(skip, init = 1e-5)]
    eps: f64,
    #[module(skip, init = 0.1)]
    momentum: f64,
    mode: Mode,
}

impl<const C: usize, const RANK: usize, E: Float> BatchNorm<C, RANK, E> {
    /// Sets what is added to the variance before its root is taken. The default is 1e-5.
    ///
    /// # Panics
    /// If `eps` is negative or not finite.
    #[must_use]
    #[track_caller]
    pub fn with_eps(self, eps: f64) -> Self {
        assert!(eps >= 0.0 && eps.is_finite(), "batch norm's eps must be 0 or more, not {eps}");
        Self { eps, ..self }
    }

    /// Sets the share of each new batch in the running averages. The default is 0.1.
    ///
    /// # Panics
    /// If `momentum` is not from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn with_momentum(self, momentum: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&momentum),
            "batch norm's momentum must be from 0 to 1, not {momentum}"
        );
        Self { momentum, ..self }
    }

    fn learn(&self, Statistics { mean, variance, count }: Statistics) {
        self.num_batches_tracked.update(|batches| batches + 1);
        if count == 0 {
            return;
        }
        let unbias = count as f64 / (count - 1) as f64;
        for (running, batch, scale) in
            [(&self.running_mean, mean, 1.0), (&self.running_var, variance, unbias)]
        {
            let batch =
                Tensor::<(Const<C>,), E>::from_raw(batch) * E::from_f64(self.momentum * scale);
            running.update(|running| running * E::from_f64(1.0 - self.momentum) + batch);
        }
    }
}

impl<S: NormInput<C, RANK>, const C: usize, const RANK: usize, E: Float> Forward<Tensor<S, E>>
    for BatchNorm<C, RANK, E>
{
    type Output = Tensor<S, E>;

    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let affine = [self.weight.raw().clone(), self.bias.raw().clone()];
        if self.mode == Mode::Eval || trace::forbid("batch_norm", trace::TRAINS, Some(x.raw())) {
            let statistics =
                [self.running_mean.get().into_raw(), self.running_var.get().into_raw()];
            return Tensor::from_op(x.into_raw().batch_norm(affine, statistics, self.eps));
        }
        let (out, statistics) = or_panic(x.into_raw().batch_norm_training(affine, self.eps));
        self.learn(statistics);
        Tensor::from_raw(out)
    }
}
