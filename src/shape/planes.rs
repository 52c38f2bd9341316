//! The parts of a `[batch,] channels, ..` shape, and putting them together again.

use super::layer::Known;
use super::meet::Given;
use super::per_axis::{PerAxis, ResizeEach, SlideEach};
use super::{Const, Dim, Shape};

/// The sizes of one to three spatial axes.
pub trait Plane: Shape {
    type Single<C: Dim>: Shape;
    type Batched<B: Dim, C: Dim>: Shape;
}

/// `(B,)`, or `()` for a single sample.
pub trait Batch: Shape {
    type Images<C: Dim, P: Plane>: Shape;
    type With<C: Dim>: Shape;
}
impl Batch for () {
    type Images<C: Dim, P: Plane> = P::Single<C>;
    type With<C: Dim> = (C,);
}
impl<B: Dim> Batch for (B,) {
    type Images<C: Dim, P: Plane> = P::Batched<B, C>;
    type With<C: Dim> = (B, C);
}

pub type Images<B, C, P> = <B as Batch>::Images<C, P>;

/// A shape with `N` spatial axes. `Parts` is its batch, its channels and its plane.
pub trait Planes<const N: usize> {
    type Parts;
}

#[diagnostic::on_unimplemented(
    message = "a {SPATIAL}d layer takes {BATCHED} axes, or {SINGLE} without the batch, but its input has {RANK}",
    label = "wrong number of axes",
    note = "the axes are batch, channels, and then the spatial ones; `.unsqueeze()` adds an axis, `.squeeze()` removes one"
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

pub trait Cut<const N: usize> {
    type Parts;
}

macro_rules! planes {
    ($spatial:literal $single:literal $batched:literal: $($dim:ident),*) => {
        impl<$($dim: Dim),*> Plane for ($($dim,)*) {
            type Single<C: Dim> = (C, $($dim),*);
            type Batched<B: Dim, C: Dim> = (B, C, $($dim),*);
        }

        impl<S, Checked, const RANK: usize> Planes<$spatial> for S
        where
            S: Shape<Rank = Const<RANK>>,
            Given<RANK, $spatial>: RankHasPlanes<RANK, $spatial, $single, $batched, Checked<S> = Checked>,
            Checked: Cut<$spatial>,
        {
            type Parts = Checked::Parts;
        }

        planes!(@ $single $spatial $single $batched [] $($dim),*);
        planes!(@ $batched $spatial $single $batched [B] $($dim),*);
    };
    (@ $rank:literal $spatial:literal $single:literal $batched:literal [$($batch:ident)?] $($dim:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl RankHasPlanes<$rank, $spatial, $single, $batched> for Given<$rank, $spatial> {
            type Checked<S> = S;
        }

        impl<$($batch,)? C, $($dim),*> Cut<$spatial> for ($($batch,)? C, $($dim),*) {
            type Parts = (($($batch,)?), C, ($($dim,)*));
        }
    };
}

planes!(1 2 3: X);
planes!(2 3 4: Y, X);
planes!(3 4 5: Z, Y, X);

macro_rules! changed {
    ($($(#[$doc:meta])* $name:ident $each:ident;)*) => {$(
        $(#[$doc])*
        pub trait $name<R> {
            type Batch: Batch;
            type Channels: Dim;
            /// The spatial sizes afterwards.
            type Plane: Plane;
            type Out<Channels: Dim>: Shape;
        }

        impl<S, R, Input, B: Batch, C: Dim, Before, After: Plane, const N: usize> $name<R> for S
        where
            R: PerAxis<Count = Const<N>> + Known<Then<S> = Input>,
            Input: Planes<N, Parts = (B, C, Before)>,
            Before: $each<R::Tuple, Out = After>,
        {
            type Batch = B;
            type Channels = C;
            type Plane = After;
            type Out<Channels: Dim> = Images<B, Channels, After>;
        }
    )*};
}

changed! {
    /// A shape over whose spatial axes the windows `R` slide.
    Swept SlideEach;
    /// A shape whose spatial axes get the new sizes `R`.
    Stretched ResizeEach;
}
