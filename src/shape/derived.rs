//! The bounds of ops on tensors that derive sizes from others, or need them to agree.

use super::meet::{Components, Contracted, Given, Indices, RanksAgree, Repeats};
use super::split::{IntoChunks, Split};
use super::{
    Const, Dim, Followed, HasAxes, HasAxis, Lengthen, Lengthened, Margin, Meet, SameShape, Shape,
    Times,
};

/// A dim that splits into `N` equal chunks.
pub trait Chunk<const N: usize>: Dim {
    /// The size of each.
    type Out: Dim;
}

impl<D: Split<N, IntoChunks>, const N: usize> Chunk<N> for D {
    type Out = <D as Split<N, IntoChunks>>::Out;
}

/// A dim of at least two items, of which the compiler can count the pairs.
pub trait Pairs: Dim {
    /// The number of other items that each has: `N - 1`.
    type Others: Dim;
    /// The number of pairs: `N (N - 1) / 2`.
    type Out: Dim;
}

impl<N, Twice: Chunk<2>> Pairs for N
where
    N: Lengthen<Margin<0, -1>> + Times<Lengthened<N, Margin<0, -1>>, Out = Twice>,
{
    type Others = Lengthened<N, Margin<0, -1>>;
    type Out = <Twice as Chunk<2>>::Out;
}

/// A shape whose sizes the compiler can multiply by those of `Counts`, axis by axis.
pub trait Repeat<Counts>: Shape {
    /// The products.
    type Out: Shape;
}

macro_rules! repeats {
    ($rank:literal: $($a:ident $b:ident),*) => {
        impl<Counts, const RANK: usize, $($a: Times<$b>, $b),*> Repeat<Counts> for ($($a,)*)
        where
            Counts: Shape<Rank = Const<RANK>>,
            Given<$rank, RANK>: RanksAgree<$rank, RANK, Repeats, Checked<Counts> = ($($b,)*)>,
        {
            type Out = ($(<$a as Times<$b>>::Out,)*);
        }
    };
}
for_each_rank!(repeats);

/// A shape whose axes `A` have the sizes of the axes `B` of `Other`.
pub trait Contract<A, B, Other>: Shape {
    /// Its other axes, and then the other axes of `Other`.
    type Out: Shape;
}

impl<S: HasAxes<A>, T: HasAxes<B>, A, B> Contract<A, B, T> for S
where
    S::Picked: SameShape<T::Picked, Contracted>,
    S::Without: Followed<T::Without>,
{
    type Out = <S::Without as Followed<T::Without>>::Out;
}

/// A shape that can be indexed by, or be the indices of, one of `Other`: the two are equal.
pub trait Addresses<Other>: Shape {}

impl<S: Shape + SameShape<T, Indices>, T> Addresses<T> for S {}

/// A shape whose axis `AXIS` can be indexed by a tensor of `Other`: they differ only there.
pub trait Gather<const AXIS: isize, Other>: Shape {}

impl<S, T, Checked, const AXIS: isize, const M: usize, const N: usize> Gather<AXIS, T> for S
where
    S: Shape<Rank = Const<M>> + HasAxis<AXIS>,
    T: Shape<Rank = Const<N>>,
    Given<M, N>: RanksAgree<M, N, Indices, Checked<T> = Checked>,
    Checked: HasAxis<AXIS>,
    S::Without: Addresses<Checked::Without>,
{
}

/// A dim of size 3.
pub trait Triple: Dim {}

impl<D: Dim + Meet<Const<3>, Components>> Triple for D {}
