//! The adaptive and global pooling layers.

use crate::nn::{Forward, Module};
use crate::shape::{Const, Extents, GlobalPoolInput, ResizeInput};
use crate::{Float, Tensor};

macro_rules! adaptive {
    ($($(#[$doc:meta])* $layer:ident $one:ident $two:ident $three:ident $method:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// `T` has a size or a [`Scale`](crate::shape::Scale) for each axis; `Scale<1>` keeps one as it
        /// is. It takes `[batch, channels, ..]`, with or without the batch.
        #[derive(Module, Clone, Copy, Debug, Default)]
        pub struct $layer<T: Extents + 'static> {
            #[module(skip)]
            pub(crate) extents: T,
        }

        impl<S: ResizeInput<T>, T: Extents, E: Float> Forward<Tensor<S, E>> for $layer<T> {
            type Output = Tensor<<S as ResizeInput<T>>::Out, E>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                x.$method(self.extents)
            }
        }

        #[doc = concat!("An [`", stringify!($layer), "`] to this length.")]
        pub type $one<const L: usize> = $layer<(Const<L>,)>;
        #[doc = concat!("An [`", stringify!($layer), "`] to this height and width.")]
        pub type $two<const H: usize, const W: usize = H> = $layer<(Const<H>, Const<W>)>;
        #[doc = concat!("An [`", stringify!($layer), "`] to this depth, height and width.")]
        pub type $three<const D: usize, const H: usize = D, const W: usize = H> =
            $layer<(Const<D>, Const<H>, Const<W>)>;
    )*};
}

adaptive! {
    /// The mean of each of the windows that give the sizes `T`: see [`Tensor::adaptive_avg_pool`].
    AdaptiveAvgPool AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d adaptive_avg_pool;
    /// The largest element of each of the windows that give the sizes `T`.
    AdaptiveMaxPool AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d adaptive_max_pool;
}

macro_rules! global {
    ($($(#[$doc:meta])* $layer:ident $method:ident: $($alias:ident $count:literal),*;)*) => {$(
        $(#[$doc])*
        #[derive(Module, Clone, Copy, Debug, Default)]
        pub struct $layer<const N: usize>;

        impl<S: GlobalPoolInput<N>, const N: usize, E: Float> Forward<Tensor<S, E>> for $layer<N> {
            type Output = Tensor<<S as GlobalPoolInput<N>>::Out, E>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                x.$method::<N>()
            }
        }

        $(
            #[doc = concat!("A ", $count, "d [`", stringify!($layer), "`].")]
            pub type $alias = $layer<$count>;
        )*
    )*};
}

global! {
    /// The mean over `N` spatial axes, which leaves `[batch,] channels`.
    GlobalAvgPool global_avg_pool: GlobalAvgPool1d 1, GlobalAvgPool2d 2, GlobalAvgPool3d 3;
    /// The largest element over `N` spatial axes, which leaves `[batch,] channels`.
    GlobalMaxPool global_max_pool: GlobalMaxPool1d 1, GlobalMaxPool2d 2, GlobalMaxPool3d 3;
}
