//! The gated feed-forward layer.

use crate::nn::module::settings::settings;
use crate::nn::{Activation, Forward, Linear, Module, Presence, With};
use crate::shape::LinearInput;
use crate::tensor::RawTensor;
use crate::{Float, Result, Tensor};

/// `down_proj(silu(gate_proj(x)) * up_proj(x))`, on `D` features with `F` units between. With [`NoBias`](crate::nn::NoBias), it is Llama's `mlp`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let layer = GatedFeedForward::<8, 32>::init(&mut StdRng::seed_from_u64(0)).with_activation(Activation::GeluTanh);
/// let y: Tensor<s![2, 5, 8]> = layer.forward(Tensor::<s![2, 5, 8]>::ones());
/// ```
#[derive(Module, Clone, Debug)]
#[doc(alias = "SwiGLU", alias = "GeGLU", alias = "LlamaMLP")]
pub struct GatedFeedForward<const D: usize, const F: usize, E: Float = f32, B: Presence = With> {
    /// What goes through the activation.
    pub gate_proj: Linear<D, F, E, B>,
    /// What that is multiplied by.
    pub up_proj: Linear<D, F, E, B>,
    /// The way back to `D` features.
    pub down_proj: Linear<F, D, E, B>,
    #[module(skip, init = Activation::Silu)]
    activation: Activation,
}

impl<const D: usize, const F: usize, E: Float, B: Presence> GatedFeedForward<D, F, E, B> {
    settings! {
        /// Sets the function of its gate. The default is `silu`.
        with_activation(activation: Activation);
    }

    fn apply(&self, x: RawTensor) -> Result<RawTensor> {
        self.down_proj.apply(
            self.activation.apply(self.gate_proj.apply(x.clone())?)?.mul(self.up_proj.apply(x)?)?,
        )
    }
}

impl<S: LinearInput<D>, const D: usize, const F: usize, E: Float, B: Presence> Forward<Tensor<S, E>>
    for GatedFeedForward<D, F, E, B>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(self.apply(x.into_raw()))
    }
}
