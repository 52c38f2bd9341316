//! What the normalisations ask of their input's shape.

use super::layer::{Known, NormRank};
use super::meet::{Channels, Features};
use super::planes::Planes;
use super::suffix::Suffix;
use super::{Const, Dim, DivisibleBy, HasAxis, Meet, SameShape, Shape, assert};

/// A shape whose second axis has `C` channels.
pub trait ChannelInput<const C: usize>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: HasAxis<1, Dim: Meet<Const<C>, Channels>>, const C: usize> ChannelInput<C> for S {
    const CHECK: () = assert::same_size(S::Dim::SIZE, Some(C));
}

/// A [`ChannelInput`] with `AXES` spatial axes after its channels. Where that is 1, it may also have none.
pub trait NormInput<const C: usize, const AXES: usize>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

/// [`NormInput`] for a number of channels that is any dim.
pub trait ChannelsOf<C, const AXES: usize>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

macro_rules! norm_inputs {
    ($($axes:literal: $rank:literal),*) => {$(
        impl<S: Shape, Checked, const C: usize> NormInput<C, $axes> for S
        where
            Const<$rank>: NormRank<S, Checked = Checked>,
            Checked: ChannelInput<C>,
        {
            const CHECK: () = Checked::CHECK;
        }

        impl<S: Shape, Checked, C: Dim> ChannelsOf<C, $axes> for S
        where
            Const<$rank>: NormRank<S, Checked = Checked>,
            Checked: HasAxis<1, Dim: Meet<C, Channels>>,
        {
            const CHECK: () = assert::same_size(Checked::Dim::SIZE, C::SIZE);
        }
    )*};
}
norm_inputs!(1: 3, 2: 4, 3: 5);

/// A [`ChannelInput`] whose channels split into `G` groups.
pub trait GroupNormInput<const G: usize, const C: usize>: ChannelInput<C> {}

impl<S, Count: DivisibleBy<G>, const G: usize, const C: usize> GroupNormInput<G, C> for S where
    S: ChannelInput<C> + Known<Then<Const<C>> = Count>
{
}

/// The shape `[batch, C, ..]` with `AXES` spatial axes, with or without the batch.
pub trait InstanceNormInput<const C: usize, const AXES: usize>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, Batch, Count, Plane, const C: usize, const AXES: usize> InstanceNormInput<C, AXES> for S
where
    S: Shape + Planes<AXES, Parts = (Batch, Count, Plane)>,
    Count: Dim + Meet<Const<C>, Channels>,
{
    const CHECK: () = assert::same_size(Count::SIZE, Some(C));
}

/// A shape whose last axes are those of `Last`.
pub trait EndsIn<Last>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, Last, Head, Tail, const N: usize> EndsIn<Last> for S
where
    Last: Shape<Rank = Const<N>>,
    S: Shape + Suffix<N, Parts = (Head, Tail)>,
    Tail: Shape + SameShape<Last, Features>,
{
    const CHECK: () = assert::same_shape(Tail::SIZES, Last::SIZES);
}
