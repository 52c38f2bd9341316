//! The normalisations over neighbouring channels.

use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::settings::settings;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::ops::norm::layer_norm::LayerNormOp;
use crate::shape::{GroupNormInput, HasAxis};
use crate::tensor::RawTensor;
use crate::{Const, Float, PadMode, Result, Tensor};

/// Normalises each sample of `[batch, C, ..]` in `G` groups of channels.
#[derive(Module, Clone, Debug)]
pub struct GroupNorm<const G: usize, const C: usize, E: Float = f32, A: Presence = With> {
    /// What each normalised channel is multiplied by.
    #[module(init = A::make(|| Param::new(Tensor::ones())))]
    pub weight: A::Of<Param<(Const<C>,), E>>,
    /// What is then added to it.
    #[module(init = A::make(|| Param::new(Tensor::zeros())))]
    pub bias: A::Of<Param<(Const<C>,), E>>,
    #[module(skip, init = 1e-5)]
    eps: f64,
}

impl<const G: usize, const C: usize, E: Float, A: Presence> GroupNorm<G, C, E, A> {
    settings! {
        /// Sets what is added to the variance before its root is taken. The default is 1e-5.
        with_eps(eps: f64): non_negative;
    }
}

impl<S: GroupNormInput<G, C>, const G: usize, const C: usize, E: Float, A: Presence>
    Forward<Tensor<S, E>> for GroupNorm<G, C, E, A>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let (x, op) =
            (x.into_raw(), LayerNormOp { name: "group_norm", centred: true, eps: self.eps });
        let affine = raw_of::<A, _, _>(&self.weight).zip(raw_of::<A, _, _>(&self.bias));
        let affine = affine.map(|(weight, bias)| [weight.clone(), bias.clone()]);
        Tensor::from_op(x.check_channels(op.name, C).and_then(|()| x.group_norm(op, G, affine)))
    }
}

/// Divides each element of `[batch, channels, ..]` by `(k + alpha m)^beta`, where `m` is the mean square of
/// the `SIZE` channels around it.
#[derive(Module, Clone, Copy, Debug)]
pub struct LocalResponseNorm<const SIZE: usize> {
    #[module(skip, init = 1e-4)]
    alpha: f64,
    #[module(skip, init = 0.75)]
    beta: f64,
    #[module(skip, init = 1.0)]
    k: f64,
}

impl<const SIZE: usize> LocalResponseNorm<SIZE> {
    settings! {
        /// Sets `alpha`. The default is 1e-4.
        with_alpha(alpha: f64): finite;
        /// Sets `beta`. The default is 0.75.
        with_beta(beta: f64): finite;
        /// Sets `k`. The default is 1.
        with_k(k: f64): finite;
    }

    fn apply(&self, x: RawTensor) -> Result<RawTensor> {
        const { assert!(SIZE > 0, "a local response norm needs a size of at least 1") };
        let margin = ((SIZE / 2) as isize, ((SIZE - 1) / 2) as isize);
        let squares = x.clone().square()?.transpose(1, -1)?.pad(&[margin], PadMode::ZEROS)?;
        let shifted = |by| squares.clone().narrow("", -1, by, x.sizes()[1]);
        let sums = (1..SIZE).try_fold(shifted(0)?, |sum, by| sum.add(shifted(by)?))?;
        x.mul(
            sums.scale(self.alpha / SIZE as f64)?
                .shift(self.k)?
                .raise(-self.beta)?
                .transpose(1, -1)?,
        )
    }
}

impl<S: HasAxis<1>, const SIZE: usize, E: Float> Forward<Tensor<S, E>> for LocalResponseNorm<SIZE> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        Tensor::from_op(self.apply(x.into_raw()))
    }
}
