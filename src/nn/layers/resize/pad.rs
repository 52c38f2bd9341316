//! The padding layer.

use crate::nn::{Forward, Module};
use crate::shape::{Margin, Margins, PadInput};
use crate::{Element, PadMode, Tensor};

/// A [`Pad`] of the last axis: left and right.
pub type Pad1d<const L: isize, const R: isize = L> = Pad<(Margin<L, R>,)>;
/// A [`Pad`] of the last two axes, in PyTorch's order: left, right, top and bottom.
pub type Pad2d<const L: isize, const R: isize = L, const T: isize = L, const B: isize = R> =
    Pad<(Margin<T, B>, Margin<L, R>)>;
/// A [`Pad`] of the last three axes, in PyTorch's order: left, right, top, bottom, front and back.
pub type Pad3d<
    const L: isize,
    const R: isize = L,
    const T: isize = L,
    const B: isize = R,
    const F: isize = L,
    const K: isize = R,
> = Pad<(Margin<F, K>, Margin<T, B>, Margin<L, R>)>;

/// Adds the [`Margins`] `M` to the last axes: zeros, unless it is given another mode.
///
/// ```
/// use shapewise::prelude::*;
///
/// let mirror = Pad2d::<3>::default().with_mode(PadMode::Reflect);
/// let y: Tensor<s![1, 3, 16, 26]> = mirror.forward(Tensor::<s![1, 3, 10, 20]>::zeros());
/// ```
#[derive(Module, Clone, Copy, Debug, Default)]
#[doc(alias = "ZeroPad2d", alias = "ConstantPad2d", alias = "ReflectionPad2d")]
#[doc(alias = "ReplicationPad2d", alias = "CircularPad2d")]
pub struct Pad<M: Margins> {
    #[module(skip)]
    margins: M,
    #[module(skip)]
    mode: PadMode,
}

impl<M: Margins> Pad<M> {
    /// Sets what the padding is made of.
    #[must_use]
    pub fn with_mode(self, mode: PadMode) -> Self {
        Self { mode, ..self }
    }
}

impl<S: PadInput<M>, M: Margins, E: Element> Forward<Tensor<S, E>> for Pad<M> {
    type Output = Tensor<<S as PadInput<M>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.pad(self.margins, self.mode)
    }
}
