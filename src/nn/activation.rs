//! Elementwise functions as layers.

use super::{Forward, Module};
use crate::{Float, Shape, Tensor};

macro_rules! activations {
    ($($layer:ident $method:ident $($alias:literal)?),*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`] as a layer.")]
        $(#[doc(alias = $alias)])?
        #[derive(Module, Clone, Copy, Debug, Default)]
        pub struct $layer;

        impl<S: Shape, E: Float> Forward<Tensor<S, E>> for $layer {
            type Output = Tensor<S, E>;

            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                x.$method()
            }
        }
    )*};
}

activations!(Relu relu "ReLU", Sigmoid sigmoid, Tanh tanh);
