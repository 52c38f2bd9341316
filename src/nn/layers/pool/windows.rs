//! The max and average pooling layers.

use crate::nn::{Forward, Module};
use crate::shape::{PoolInput, Window, Windows};
use crate::{Divisor, Float, Tensor};

macro_rules! aliases {
    ($($(#[$doc:meta])* $name:ident = $layer:ident $count:literal;)*) => {$(
        #[doc = concat!("A ", $count, "d [`", stringify!($layer), "`]: kernel size, stride (by default the kernel size), padding and dilation.")]
        $(#[$doc])*
        pub type $name<const K: usize, const S: usize = K, const P: usize = 0, const D: usize = 1> =
            $layer<[Window<K, S, P, D>; $count]>;
    )*};
}

aliases! {
    MaxPool1d = MaxPool 1;
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y: Tensor<s![8, 3, 14, 13]> = MaxPool2d::<2>::default().forward(Tensor::<s![8, 3, 28, 27]>::zeros());
    /// ```
    MaxPool2d = MaxPool 2;
    MaxPool3d = MaxPool 3;
    AvgPool1d = AvgPool 1;
    AvgPool2d = AvgPool 2;
    AvgPool3d = AvgPool 3;
}

/// The largest element of each window, or NaN if there is one.
///
/// `W` has one window per axis, each padded by at most half its kernel size. It takes
/// `[batch, channels, ..]`, with or without the batch. See also [`Ceil`](crate::nn::Ceil) and
/// [`WithIndices`](crate::nn::WithIndices).
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct MaxPool<W: Windows> {
    #[module(skip)]
    windows: W,
}

impl<S: PoolInput<W>, W: Windows, E: Float> Forward<Tensor<S, E>> for MaxPool<W> {
    type Output = Tensor<<S as PoolInput<W>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.max_pool(self.windows)
    }
}

/// The mean of each window. `W` is as for [`MaxPool`].
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct AvgPool<W: Windows> {
    #[module(skip)]
    windows: W,
    #[module(skip)]
    divisor: Divisor,
}

impl<W: Windows> AvgPool<W> {
    /// Sets what each sum is divided by. By default, padding counts as zeros.
    #[must_use]
    #[doc(alias = "count_include_pad", alias = "divisor_override")]
    pub fn with_divisor(self, divisor: Divisor) -> Self {
        Self { divisor, ..self }
    }
}

impl<S: PoolInput<W>, W: Windows, E: Float> Forward<Tensor<S, E>> for AvgPool<W> {
    type Output = Tensor<<S as PoolInput<W>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.avg_pool_with(self.windows, self.divisor)
    }
}
