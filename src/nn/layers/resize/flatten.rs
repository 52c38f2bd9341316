//! The layers between images and features.

use crate::nn::{Forward, Module};
use crate::shape::{FlattenFrom, StaticShape, UnflattenInput};
use crate::{Element, Shape, Tensor};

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

/// Splits the last axis into the shape `T`, which undoes a [`Flatten`].
///
/// ```
/// use shapewise::prelude::*;
///
/// let decoder = <(Linear<2, 32>, Unflatten<s![8, 2, 2]>)>::init(&mut StdRng::seed_from_u64(0));
/// let _: Tensor<s![5, 8, 2, 2]> = decoder.forward(Tensor::<s![5, 2]>::zeros());
/// ```
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Unflatten<T: StaticShape> {
    #[module(skip)]
    shape: T,
}

impl<S: UnflattenInput<T>, T: StaticShape, E: Element> Forward<Tensor<S, E>> for Unflatten<T> {
    type Output = Tensor<S::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let sizes = [&x.sizes()[..S::SIZES.len() - 1], Shape::sizes(self.shape).as_ref()].concat();
        Tensor::of(x.as_dyn().reshape(&sizes))
    }
}
