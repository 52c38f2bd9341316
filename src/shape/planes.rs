//! Windows over all the spatial axes of a `[batch,] channels, ..` shape.

use core::fmt::Debug;

use super::meet::Given;
use super::sealed::Sealed;
use super::window::Pools;
use super::{Const, Dim, Shape, Slid, Slide, StaticDim, StaticShape, Window, WindowSizes};

/// One [`Window`] per spatial axis, as a tuple of one to three.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of one to three windows",
    note = "write one per axis: `(Window<10, 2, 5>, Window<4, 2, 1>)`"
)]
pub trait Windows: Sealed + Copy + Debug + Default + Send + Sync + 'static {
    /// The windows as values.
    const SIZES: &'static [WindowSizes];

    /// The shape of a convolution's weight: `Out`, `In`, and then each kernel size.
    type Weight<Out: StaticDim, In: StaticDim>: StaticShape;
}

pub trait OneWindow: Copy + Debug + Default + Send + Sync + 'static {
    const SIZES: WindowSizes;
    type Kernel: StaticDim;
}
impl<const K: usize, const S: usize, const P: usize, const D: usize> OneWindow
    for Window<K, S, P, D>
{
    const SIZES: WindowSizes = WindowSizes { kernel: K, stride: S, padding: P, dilation: D };
    type Kernel = Const<K>;
}

/// A shape over whose last axes the windows `W` slide.
pub trait Planes<W> {
    type Channels: Dim;
    type Out<Channels: Dim>: Shape;
}

#[diagnostic::on_unimplemented(
    message = "a {SPATIAL}d layer takes {BATCHED} axes, or {SINGLE} without the batch, but its input has {RANK}",
    label = "wrong number of axes",
    note = "the axes are batch, channels, and then one per window; `.unsqueeze()` adds one"
)]
pub trait RankHasPlanes<
    const RANK: usize,
    const SPATIAL: usize,
    const SINGLE: usize,
    const BATCHED: usize,
>
{
    type Checked<S>;
}

pub trait SlideEach<W> {
    type Channels: Dim;
    type Out<Channels: Dim>: Shape;
}

macro_rules! planes {
    ($spatial:literal $single:literal $batched:literal: $($window:ident $dim:ident),*) => {
        impl<$($window: OneWindow),*> Windows for ($($window,)*) {
            const SIZES: &'static [WindowSizes] = &[$($window::SIZES),*];
            type Weight<Out: StaticDim, In: StaticDim> = (Out, In, $($window::Kernel),*);
        }

        impl<$($window: Pools),*> Pools for ($($window,)*) {}

        impl<S, Checked, const RANK: usize, $($window),*> Planes<($($window,)*)> for S
        where
            S: Shape<Rank = Const<RANK>>,
            Given<RANK, $spatial>: RankHasPlanes<RANK, $spatial, $single, $batched, Checked<S> = Checked>,
            Checked: SlideEach<($($window,)*)>,
        {
            type Channels = Checked::Channels;
            type Out<Channels: Dim> = Checked::Out<Channels>;
        }

        planes!(@ $single $spatial $single $batched [] $($window $dim),*);
        planes!(@ $batched $spatial $single $batched [B] $($window $dim),*);
    };
    (@ $rank:literal $spatial:literal $single:literal $batched:literal [$($batch:ident)?]
        $($window:ident $dim:ident),*
    ) => {
        #[diagnostic::do_not_recommend]
        impl RankHasPlanes<$rank, $spatial, $single, $batched> for Given<$rank, $spatial> {
            type Checked<S> = S;
        }

        impl<$($batch: Dim,)? C: Dim, $($window, $dim: Slide<$window>),*> SlideEach<($($window,)*)>
            for ($($batch,)? C, $($dim),*)
        {
            type Channels = C;
            type Out<Channels: Dim> = ($($batch,)? Channels, $(Slid<$dim, $window>),*);
        }
    };
}

planes!(1 2 3: W0 D0);
planes!(2 3 4: W0 D0, W1 D1);
planes!(3 4 5: W0 D0, W1 D1, W2 D2);
