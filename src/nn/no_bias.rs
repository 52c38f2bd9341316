//! Layers without their bias.

use std::fmt::Debug;

use rand::Rng;

use super::{Module, Param};
use crate::Float;
use crate::shape::StaticShape;

/// A layer that [`NoBias`] can wrap: a [`Linear`](super::Linear), or any of the convolutions.
#[diagnostic::on_unimplemented(message = "`{Self}` has no bias to leave out")]
pub trait HasBias: sealed::Sealed {
    /// The shape of its weight.
    type Shape: StaticShape;
    /// The element type of its weight.
    type Element: Float;

    #[doc(hidden)]
    type Settings: Clone + Debug + Default + Send + Sync;

    #[doc(hidden)]
    fn init_weight<R: Rng + ?Sized>(rng: &mut R) -> Param<Self::Shape, Self::Element>;
}

pub(super) mod sealed {
    pub trait Sealed {}
}

/// The layer `L` with only its weight, as PyTorch's `bias=False`: `NoBias<Conv2d<64, 64, 3>>`.
#[derive(Module, Clone, Debug)]
pub struct NoBias<L: HasBias> {
    /// The weight that `L` would have.
    #[module(init = |rng| L::init_weight(rng))]
    pub weight: Param<L::Shape, L::Element>,
    #[module(skip)]
    pub(super) settings: L::Settings,
}
