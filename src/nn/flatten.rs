//! The layer between images and features.

use super::{Forward, Module};
use crate::shape::FlattenFrom;
use crate::{Element, Tensor};

/// Merges all axes after the first, the batch, into one.
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Flatten;

impl<S: FlattenFrom<1>, E: Element> Forward<Tensor<S, E>> for Flatten {
    type Output = Tensor<<S as FlattenFrom<1>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.flatten_from::<1>()
    }
}
