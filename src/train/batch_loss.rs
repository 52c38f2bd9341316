//! What a trainer's closure returns.

use crate::nn::loss::Losses;
use crate::{Float, Shape, Tensor};

/// The loss of one batch of an [accumulated step](super::Trainer::accumulated_step), and how much that batch counts.
///
/// | type | the batch's loss | it counts |
/// | --- | --- | --- |
/// | [`Losses`] | their [`mean`](Losses::mean) | by the divisor of that mean: its samples, or its labels that are not ignored |
/// | `(Tensor<()>, usize)` | a mean that you took | by that number of samples |
/// | `Tensor<()>` | itself | as much as any other |
pub trait BatchLoss<E: Float>: sealed::Weighed<E> {}

impl<E: Float, T: sealed::Weighed<E>> BatchLoss<E> for T {}

pub(super) mod sealed {
    pub trait Weighed<E> {
        fn weighed(self) -> (crate::Tensor<(), E>, f64);
    }
}

impl<E: Float> sealed::Weighed<E> for Tensor<(), E> {
    fn weighed(self) -> (Self, f64) {
        (self, 1.0)
    }
}

impl<E: Float> sealed::Weighed<E> for (Tensor<(), E>, usize) {
    fn weighed(self) -> (Tensor<(), E>, f64) {
        (self.0, self.1 as f64)
    }
}

impl<S: Shape, E: Float> sealed::Weighed<E> for Losses<S, E> {
    fn weighed(self) -> (Tensor<(), E>, f64) {
        (self.mean(), self.divisor())
    }
}
