//! The resizing layer.

use crate::nn::{Forward, Module};
use crate::shape::{Extents, ResizeInput, Scale};
use crate::{Float, Interpolation, Tensor};

/// A 1d [`Upsample`] by the factor `L`.
pub type Upsample1d<const L: usize> = Upsample<(Scale<L>,)>;
/// A 2d [`Upsample`] by the factors `H` and `W`.
pub type Upsample2d<const H: usize, const W: usize = H> = Upsample<(Scale<H>, Scale<W>)>;
/// A 3d [`Upsample`] by the factors `D`, `H` and `W`.
pub type Upsample3d<const D: usize, const H: usize = D, const W: usize = H> =
    Upsample<(Scale<D>, Scale<H>, Scale<W>)>;

/// Resizes `[batch,] channels, ..` to `T`, which has a size or a [`Scale`] for each spatial axis.
///
/// ```
/// use shapewise::prelude::*;
///
/// let x = Tensor::<s![1, 3, 10, 20]>::zeros();
/// let twice = Upsample2d::<2>::default().with_mode(Interpolation::LINEAR);
/// let y: Tensor<s![1, 3, 20, 40]> = twice.forward(x.clone());
/// let z: Tensor<s![1, 3, 32, 32]> = Upsample::<s![32, 32]>::default().forward(x.clone());
/// let half: Tensor<s![1, 3, 5, 10]> = Upsample::<[Scale<1, 2>; 2]>::default().forward(x);
/// ```
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Upsample<T: Extents + 'static> {
    #[module(skip)]
    extents: T,
    #[module(skip)]
    mode: Interpolation,
}

impl<T: Extents> Upsample<T> {
    /// Sets how it interpolates. The default is [`Interpolation::NEAREST`].
    #[must_use]
    pub fn with_mode(self, mode: Interpolation) -> Self {
        Self { mode, ..self }
    }
}

impl<S: ResizeInput<T>, T: Extents, E: Float> Forward<Tensor<S, E>> for Upsample<T> {
    type Output = Tensor<<S as ResizeInput<T>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.interpolate(self.extents, self.mode)
    }
}
