//! Max pools that return their indices, and the layer that undoes them.

use crate::nn::{AdaptiveMaxPool, Forward, FractionalMaxPool, MaxPool, Module};
use crate::ops::conv::windows::Role;
use crate::shape::{
    Extent, Extents, FractionalPoolInput, Indexed, PoolInput, ResizeInput, Shape, StaticShape,
    TransposedWindow, UnpoolInput, WindowSizes, Windows,
};
use crate::tensor::{Few, RawTensor};
use crate::{Float, Result, Tensor};

/// The max pool `L`, returning `(values, indices)`: PyTorch's `return_indices=True`.
///
/// `L` is a [`MaxPool`], an [`AdaptiveMaxPool`] or a [`FractionalMaxPool`]. See
/// [`Tensor::max_pool_with_indices`].
///
/// ```
/// use shapewise::prelude::*;
///
/// let both = <(WithIndices<MaxPool1d<2>>, MaxUnpool1d<2>)>::default();
/// let x = Tensor::from([[1.0_f32, 5.0, 3.0, 2.0]]);
/// assert_eq!(both.forward(x).to_vec(), [0.0, 5.0, 3.0, 0.0]);
/// ```
#[derive(Module, Clone, Copy, Debug, Default)]
#[doc(alias = "return_indices")]
pub struct WithIndices<L>(#[module(flatten)] pub L);

impl<S: PoolInput<W>, W: Windows, E: Float> Forward<Tensor<S, E>> for WithIndices<MaxPool<W>> {
    type Output = (Tensor<<S as PoolInput<W>>::Out, E>, Tensor<<S as PoolInput<W>>::Out, i64>);

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.max_pool_with_indices(W::default())
    }
}

impl<S: ResizeInput<T>, T: Extents, E: Float> Forward<Tensor<S, E>>
    for WithIndices<AdaptiveMaxPool<T>>
{
    type Output = (Tensor<<S as ResizeInput<T>>::Out, E>, Tensor<<S as ResizeInput<T>>::Out, i64>);

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.adaptive_max_pool_with_indices(self.0.extents)
    }
}

impl<S: FractionalPoolInput<K, T, Out = Out>, Out: Shape, K: StaticShape, T: Extents, E: Float>
    Forward<Tensor<S, E>> for WithIndices<FractionalMaxPool<K, T>>
{
    type Output = (Tensor<Out, E>, Tensor<Out, i64>);

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        Tensor::from_pooled(self.0.pool::<E>(x.into_raw()))
    }
}

macro_rules! aliases {
    ($($name:ident $count:literal)*) => {$(
        #[doc = concat!("A ", $count, "d [`MaxUnpool`]: the pool's kernel size, stride and padding.")]
        pub type $name<const K: usize, const S: usize = K, const P: usize = 0> =
            MaxUnpool<[TransposedWindow<K, S, P>; $count]>;
    )*};
}
aliases!(MaxUnpool1d 1 MaxUnpool2d 2 MaxUnpool3d 3);

/// Takes `(values, indices)`, and puts each value back where a max pool found it, among zeros.
///
/// `W` has a [`TransposedWindow`] for each axis, with the pool's sizes. If the pool left some input
/// over, give that as output padding, or give the sizes to [`Tensor::max_unpool`].
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct MaxUnpool<W: Windows> {
    #[module(skip)]
    _windows: W,
}

fn unpool(x: RawTensor, indices: RawTensor, windows: &[WindowSizes]) -> Result<RawTensor> {
    let sizes = x.geometry("max_unpool", Role::Transposed, windows)?.input;
    let extents: Few<_> = sizes[3 - windows.len()..].iter().copied().map(Extent::Size).collect();
    x.max_unpool(indices, &extents)
}

impl<S: Indexed<I> + UnpoolInput<W>, I: Shape, W: Windows, E: Float>
    Forward<(Tensor<S, E>, Tensor<I, i64>)> for MaxUnpool<W>
{
    type Output = Tensor<<S as UnpoolInput<W>>::Out, E>;

    #[track_caller]
    fn forward(&self, (x, indices): (Tensor<S, E>, Tensor<I, i64>)) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(unpool(x.into_raw(), indices.into_raw(), W::SIZES))
    }
}
