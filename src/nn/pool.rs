//! The pooling layers.

use std::marker::PhantomData;

use super::{Forward, Module};
use crate::shape::{PoolInput, Window, Windows};
use crate::{Float, Tensor};

/// A 2d max pool: kernel size, stride (by default the kernel size), padding and dilation.
///
/// ```
/// use shapewise::prelude::*;
///
/// let y: Tensor<s![8, 3, 14, 13]> = MaxPool2d::<2>::default().forward(Tensor::<s![8, 3, 28, 27]>::zeros());
/// ```
pub type MaxPool2d<const K: usize, const S: usize = K, const P: usize = 0, const D: usize = 1> =
    MaxPool<(Window<K, S, P, D>, Window<K, S, P, D>)>;

/// A 2d average pool: kernel size, stride (by default the kernel size), padding and dilation.
pub type AvgPool2d<const K: usize, const S: usize = K, const P: usize = 0, const D: usize = 1> =
    AvgPool<(Window<K, S, P, D>, Window<K, S, P, D>)>;

macro_rules! pools {
    ($($(#[$doc:meta])* $layer:ident $method:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// `W` has one [`Window`] per axis, each padded by at most half its kernel size. It takes
        /// `[batch, channels, ..]`, with or without the batch.
        #[derive(Module, Clone, Copy, Debug, Default)]
        pub struct $layer<W: Windows> {
            #[module(skip)]
            windows: PhantomData<W>,
        }

        impl<S: PoolInput<W>, W: Windows, E: Float> Forward<Tensor<S, E>> for $layer<W> {
            type Output = Tensor<<S as PoolInput<W>>::Out, E>;

            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                Tensor::from_op(x.into_raw().$method(W::SIZES))
            }
        }
    )*};
}

pools! {
    /// The largest element of each window, or NaN if there is one.
    MaxPool max_pool;
    /// The mean of each window, in which padding counts as zeros.
    AvgPool avg_pool;
}
