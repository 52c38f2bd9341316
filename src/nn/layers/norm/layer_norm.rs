//! The normalisations over the last axes.

use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::settings::settings;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::ops::norm::layer_norm::LayerNormOp;
use crate::shape::{EndsIn, StaticShape};
use crate::tensor::RawTensor;
use crate::{Const, Float, Result, Tensor};

/// Gives the `N` features of the last axis a mean of 0 and a variance of 1, and then a weight and a bias each.
///
/// ```
/// use shapewise::prelude::*;
///
/// let norm = LayerNorm::<2>::init(&mut StdRng::seed_from_u64(0)).with_eps(0.0);
/// assert_eq!(norm.forward(Tensor::from([[1.0, 5.0]])).to_array(), [[-1.0, 1.0]]);
/// ```
pub type LayerNorm<const N: usize, E = f32> = LayerNormOver<(Const<N>,), E>;

/// Gives the `N` features of the last axis a mean square of 1, and then a weight each.
#[doc(alias = "RMSNorm")]
pub type RmsNorm<const N: usize, E = f32> = RmsNormOver<(Const<N>,), E>;

/// [`LayerNorm`] over as many of the last axes as the shape `S` has.
#[derive(Module, Clone, Debug)]
pub struct LayerNormOver<S: StaticShape, E: Float = f32, A: Presence = With, B: Presence = With> {
    /// What each normalised feature is multiplied by.
    #[module(init = A::make(|| Param::new(Tensor::ones())))]
    pub weight: A::Of<Param<S, E>>,
    /// What is then added to it.
    #[module(init = A::make(|| B::make(|| Param::<S, E>::new(Tensor::zeros()))))]
    pub bias: A::Of<B::Of<Param<S, E>>>,
    #[module(skip, init = 1e-5)]
    eps: f64,
}

impl<S: StaticShape, E: Float, A: Presence, B: Presence> LayerNormOver<S, E, A, B> {
    settings! {
        /// Sets what is added to the variance before its root is taken. The default is 1e-5.
        with_eps(eps: f64): non_negative;
    }

    pub(crate) fn apply(&self, x: RawTensor) -> Result<RawTensor> {
        let bias = A::get(&self.bias).and_then(raw_of::<B, S, E>);
        let op = LayerNormOp { name: "layer_norm", centred: true, eps: self.eps };
        x.layer_norm_over(
            op,
            S::default().sizes().as_ref(),
            [raw_of::<A, S, E>(&self.weight), bias],
        )
    }
}

impl<X: EndsIn<S>, S: StaticShape, E: Float, A: Presence, B: Presence> Forward<Tensor<X, E>>
    for LayerNormOver<S, E, A, B>
{
    type Output = Tensor<X, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<X, E>) -> Self::Output {
        let () = X::CHECK;
        Tensor::from_op(self.apply(x.into_raw()))
    }
}

/// [`RmsNorm`] over as many of the last axes as the shape `S` has.
#[derive(Module, Clone, Debug)]
pub struct RmsNormOver<S: StaticShape, E: Float = f32, A: Presence = With> {
    /// What each normalised feature is multiplied by.
    #[module(init = A::make(|| Param::new(Tensor::ones())))]
    pub weight: A::Of<Param<S, E>>,
    #[module(skip, init = E::epsilon().to_scalar().as_f64())]
    eps: f64,
}

impl<S: StaticShape, E: Float, A: Presence> RmsNormOver<S, E, A> {
    settings! {
        /// Sets what is added to the mean square before its root is taken. The default is the element type's `EPSILON`.
        with_eps(eps: f64): non_negative;
    }
}

impl<X: EndsIn<S>, S: StaticShape, E: Float, A: Presence> Forward<Tensor<X, E>>
    for RmsNormOver<S, E, A>
{
    type Output = Tensor<X, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<X, E>) -> Self::Output {
        let () = X::CHECK;
        let op = LayerNormOp { name: "rms_norm", centred: false, eps: self.eps };
        Tensor::from_op(x.into_raw().layer_norm_over(
            op,
            S::default().sizes().as_ref(),
            [raw_of::<A, S, E>(&self.weight), None],
        ))
    }
}
