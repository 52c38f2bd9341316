//! The layers between images and columns of patches.

use crate::nn::{Forward, Module};
use crate::shape::{FoldInput, StaticShape, UnfoldInput, Windows};
use crate::{Float, Tensor};

/// Copies each of the windows `W` into a column: see [`Tensor::unfold`].
///
/// ```
/// use shapewise::prelude::*;
///
/// type Blocks = [Window<4, 4>; 2];
/// let patches: Tensor<s![48, 4]> = Unfold::<Blocks>::default().forward(Tensor::<s![3, 8, 8]>::zeros());
/// let image: Tensor<s![3, 8, 8]> = Fold::<s![8, 8], Blocks>::default().forward(patches);
/// ```
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Unfold<W: Windows> {
    #[module(skip)]
    windows: W,
}

impl<S: UnfoldInput<W>, W: Windows, E: Float> Forward<Tensor<S, E>> for Unfold<W> {
    type Output = Tensor<<S as UnfoldInput<W>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.unfold(self.windows)
    }
}

/// Adds each column to one of the windows `W` of images of the sizes `T`: see [`Tensor::fold`].
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Fold<T: StaticShape, W: Windows> {
    #[module(skip)]
    sizes: T,
    #[module(skip)]
    windows: W,
}

impl<S: FoldInput<T, W>, T: StaticShape, W: Windows, E: Float> Forward<Tensor<S, E>>
    for Fold<T, W>
{
    type Output = Tensor<<S as FoldInput<T, W>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.fold(self.sizes, self.windows)
    }
}
