//! A layer's type with other windows: ceil mode, and "same" or causal padding.

use crate::Float;
use crate::nn::{AvgPool, Conv, LpPool, MaxPool, Presence, WithIndices};
use crate::shape::{CausalWindow, CeilWindow, SameWindow, Window, Windows};

/// The pool `L` in ceil mode, with a [`CeilWindow`] for each axis.
///
/// ```
/// use shapewise::prelude::*;
///
/// let pool = Ceil::<MaxPool2d<3, 2>>::default();
/// let y: Tensor<s![64, 56, 56]> = pool.forward(Tensor::<s![64, 112, 112]>::zeros());
/// ```
#[doc(alias = "ceil_mode")]
pub type Ceil<L> = <L as HasCeilMode>::Layer;

/// The convolution or pool `L` with "same" padding, with a [`SameWindow`] for each axis.
///
/// ```
/// use shapewise::prelude::*;
///
/// let conv = Same::<Conv2d<3, 8, 4>>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![8, 15, 20]> = conv.forward(Tensor::<s![3, 15, 20]>::zeros());
/// ```
pub type Same<L> = <L as HasSamePadding>::Layer;

/// The 1d convolution `L` with a [`CausalWindow`]. With stride 1 it keeps the length, also of generic sizes.
///
/// It also gives a [spectrogram](crate::signal) [`Trailing`](crate::shape::Trailing) frames.
///
/// ```
/// use shapewise::prelude::*;
///
/// fn dilated<const D: usize, T: Dim>(x: Tensor<s![1, T]>) -> Tensor<s![1, T]> {
///     let mut conv = NoBias::<Causal<Conv1d<1, 1, 2, 1, 0, D>>>::init(&mut StdRng::seed_from_u64(0));
///     conv.weight = Param::new(Tensor::from([[[10.0_f32, 1.0]]]).fit());
///     conv.forward(x)
/// }
/// assert_eq!(dilated::<2, _>(Tensor::from([[1.0, 2.0, 3.0, 4.0]])).to_vec(), [1.0, 2.0, 13.0, 24.0]);
/// ```
pub type Causal<L> = <L as HasCausalPadding>::Layer;

/// A layer that [`Causal`] can take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be causal",
    note = "`Causal` takes a `Conv1d<I, O, K, STRIDE, 0, DILATION>`, whose padding is 0, or a spectrogram; with more axes, write the window of time as a `CausalWindow`"
)]
pub trait HasCausalPadding: sealed::Sealed {
    /// The layer with that padding.
    type Layer;
}

#[diagnostic::do_not_recommend]
impl<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize,
    const D: usize,
    const G: usize,
    E: Float,
    B: Presence,
> HasCausalPadding for Conv<I, O, [Window<K, S, 0, D>; 1], G, E, B>
{
    type Layer = Conv<I, O, [CausalWindow<K, S, D>; 1], G, E, B>;
}

/// A layer that [`Ceil`] can take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no ceil mode",
    note = "`Ceil` takes a pool such as `MaxPool2d<3, 2>`; for windows that differ, write each as a `CeilWindow`"
)]
pub trait HasCeilMode: sealed::Sealed {
    /// The layer in ceil mode.
    type Layer;
}

/// A layer that [`Same`] can take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot have \"same\" padding",
    note = "`Same` takes a layer with no padding, such as `Conv2d<3, 8, 4>`; for windows that differ, write each as a `SameWindow`"
)]
pub trait HasSamePadding: sealed::Sealed {
    /// The layer with that padding.
    type Layer;
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

macro_rules! variants {
    ($count:literal) => {
        variants!($count: MaxPool AvgPool LpPool);

        #[diagnostic::do_not_recommend]
        impl<const I: usize, const O: usize, const K: usize, const S: usize, const D: usize, const G: usize, E: Float, B: Presence>
            HasSamePadding for Conv<I, O, [Window<K, S, 0, D>; $count], G, E, B>
        {
            type Layer = Conv<I, O, [SameWindow<K, S, D>; $count], G, E, B>;
        }
    };
    ($count:literal: $($pool:ident)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<const K: usize, const S: usize, const P: usize, const D: usize> HasCeilMode
            for $pool<[Window<K, S, P, D>; $count]>
        {
            type Layer = $pool<[CeilWindow<K, S, P, D>; $count]>;
        }

        #[diagnostic::do_not_recommend]
        impl<const K: usize, const S: usize> HasSamePadding for $pool<[Window<K, S>; $count]> {
            type Layer = $pool<[SameWindow<K, S>; $count]>;
        }
    )*};
}

variants!(1);
variants!(2);
variants!(3);

impl<W: Windows> sealed::Sealed for MaxPool<W> {}
impl<W: Windows> sealed::Sealed for AvgPool<W> {}
impl<W: Windows> sealed::Sealed for LpPool<W> {}
impl<const I: usize, const O: usize, W: Windows, const G: usize, E: Float, B: Presence>
    sealed::Sealed for Conv<I, O, W, G, E, B>
{
}

// The wrappers nest in any order.
impl<L> sealed::Sealed for WithIndices<L> {}
#[diagnostic::do_not_recommend]
impl<L: HasSamePadding> HasSamePadding for WithIndices<L> {
    type Layer = WithIndices<L::Layer>;
}
#[diagnostic::do_not_recommend]
impl<L: HasCeilMode> HasCeilMode for WithIndices<L> {
    type Layer = WithIndices<L::Layer>;
}
