//! Elementwise functions as layers.

use crate::nn::module::settings::settings;
use crate::nn::{Forward, Module};
use crate::{Float, Shape, Tensor};

macro_rules! activations {
    ($($layer:ident $method:ident $($alias:literal)? $({ $($with:ident $field:ident = $default:expr, $check:ident;)* })?),* $(,)?) => {$(
        activations!(@struct [
            #[doc = concat!("[`Tensor::", stringify!($method), "`] as a layer.")]
            $(#[doc(alias = $alias)])?
        ] $layer $($($with $field $default, $check;)*)?);

        impl<S: Shape, E: Float> Forward<Tensor<S, E>> for $layer {
            type Output = Tensor<S, E>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                x.$method($($(self.$field),*)?)
            }
        }
    )*};
    (@struct [$($doc:tt)*] $layer:ident) => {
        $($doc)*
        #[derive(Module, Clone, Copy, Debug, Default)]
        pub struct $layer;
    };
    (@struct [$($doc:tt)*] $layer:ident $($with:ident $field:ident $default:expr, $check:ident;)*) => {
        $($doc)*
        #[derive(Module, Clone, Copy, Debug)]
        pub struct $layer {$(
            #[module(skip, init = $default)]
            $field: f64,
        )*}

        impl Default for $layer {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }

        impl $layer {
            settings! {$(
                #[doc = concat!("Sets `", stringify!($field), "`. The default is ", stringify!($default), ".")]
                $with($field: f64): $check;
            )*}
        }
    };
}

activations! {
    Relu relu "ReLU",
    Relu6 relu6,
    LeakyRelu leaky_relu { with_slope slope = 0.01, finite; },
    Elu elu { with_alpha alpha = 1.0, finite; },
    Celu celu { with_alpha alpha = 1.0, positive; },
    Selu selu,
    Gelu gelu,
    GeluTanh gelu_tanh,
    Silu silu "Swish",
    Mish mish,
    Sigmoid sigmoid,
    LogSigmoid log_sigmoid,
    Tanh tanh,
    Hardtanh hardtanh { with_min min = -1.0, finite; with_max max = 1.0, finite; },
    Hardsigmoid hardsigmoid,
    Hardswish hardswish,
    Hardshrink hardshrink { with_lambda lambda = 0.5, non_negative; },
    Softshrink softshrink { with_lambda lambda = 0.5, non_negative; },
    Tanhshrink tanhshrink,
    Softplus softplus { with_beta beta = 1.0, positive; with_threshold threshold = 20.0, finite; },
    Softsign softsign,
    Gaussian gaussian,
}
