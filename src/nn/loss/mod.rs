//! Losses.
//!
//! Each is a struct of settings, with PyTorch's defaults. Its method `of` gives [`Losses`], one for each
//! element or sample, which you then reduce:
//!
//! ```
//! use shapewise::prelude::*;
//!
//! let (guess, truth) = (Tensor::from([1.0_f32, 5.0]), Tensor::from([0.0, 1.0]));
//! assert_eq!(loss::Mse::new().of(&guess, &truth).mean().item(), 8.5);
//! assert_eq!(loss::Huber::new().with_delta(2.0).of(&guess, &truth).each().to_vec(), [0.5, 6.0]);
//! ```
//!
//! Where a loss takes tensors of one shape, any but the first may be a scalar. Every `of` panics if `Dyn`
//! sizes do not fit.

/// Defines the struct of a loss. Each setting is its `with_` method, its field, its default and its check.
macro_rules! loss {
    (
        $(#[$doc:meta])* $name:ident {
            $($(#[$about:meta])* $with:ident($field:ident: $type:ty = $default:expr) $(: $check:ident)?;)*
        }
        $($(#[$note:meta])* $with_weights:ident($weights:ident);)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name {
            $($field: $type,)*
            $($weights: Option<$crate::tensor::RawTensor>,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* $($weights: None,)* }
            }
        }

        impl $name {
            /// The loss with its default settings.
            pub fn new() -> Self {
                Self::default()
            }

            $crate::nn::module::settings::settings! {$(
                $(#[$about])*
                #[doc = concat!("The default is ", stringify!($default), ".")]
                $with($field: $type) $(: $check)?;
            )*}

            $(
                $(#[$note])*
                #[must_use]
                pub fn $with_weights<E: $crate::Float>(mut self, $weights: impl Into<$crate::DynTensor<E>>) -> Self {
                    self.$weights = Some($weights.into().raw);
                    self
                }
            )*
        }
    };
}

mod binary;
mod class_axis;
mod classes;
mod ctc;
mod likelihood;
mod losses;
mod margin;
mod metric;
mod regression;

pub use binary::{Bce, BceWithLogits, MultilabelSoftMargin, SoftMargin};
pub use class_axis::ClassAxis;
pub(super) use classes::shortcut;
pub use classes::{CrossEntropy, Nll, ProbabilityCrossEntropy};
pub use ctc::Ctc;
pub use likelihood::{GaussianNll, KlDiv, PoissonNll};
pub use losses::Losses;
pub use margin::{HingeEmbedding, MarginRanking, MultiMargin, MultilabelMargin};
pub use metric::{CosineEmbedding, TripletMargin};
pub use regression::{Huber, L1, Mse, SmoothL1};
