//! Shapes as nested pairs, `(A, (B, ()))`, on which traits can recurse whatever the rank.

use super::meet::{Given, Indices};
use super::{Const, Dim, HasAxis, Meet, Shape};

pub trait ToList {
    type List;
}

#[diagnostic::on_unimplemented(message = "a tensor has at most 6 axes, and this would have more")]
pub trait FromList {
    type Shape: Shape;
}

macro_rules! nested {
    () => { () };
    ($first:ident $($rest:ident)*) => { ($first, nested!($($rest)*)) };
}

macro_rules! lists {
    ($rank:literal: $($dim:ident $_unused:ident),*) => {
        impl<$($dim),*> ToList for ($($dim,)*) {
            type List = nested!($($dim)*);
        }
        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim),*> FromList for nested!($($dim)*) {
            type Shape = ($($dim,)*);
        }
    };
}

lists!(0:);
for_each_rank!(lists);

pub trait Append<Tail> {
    type List;
}
impl<Tail> Append<Tail> for () {
    type List = Tail;
}
impl<First, Rest: Append<Tail>, Tail> Append<Tail> for (First, Rest) {
    type List = (First, Rest::List);
}

pub trait Reverse {
    type List;
}
impl Reverse for () {
    type List = ();
}
impl<First, Rest: Reverse<List: Append<(First, ())>>> Reverse for (First, Rest) {
    type List = <Rest::List as Append<(First, ())>>::List;
}

/// A shape that can be followed by the axes of `Tail`.
pub trait Followed<Tail>: Shape {
    /// Its own axes, and then those.
    type Out: Shape;
}

impl<S: Shape + ToList, Tail: ToList, List: FromList> Followed<Tail> for S
where
    S::List: Append<Tail::List, List = List>,
{
    type Out = List::Shape;
}

/// A shape whose first `N` axes can be indexed by lists, which give them the shape `Head`.
pub trait IndexLeading<const N: usize, Head>: Shape {
    /// `Head`, and then the other axes.
    type Out: Shape;
}

impl<S, Head, Checked, const N: usize, const RANK: usize> IndexLeading<N, Head> for S
where
    S: Shape<Rank = Const<RANK>>,
    Given<RANK, N>: EnoughAxes<RANK, N, Checked<S> = Checked>,
    Checked: Skip<N>,
    Head: Followed<Checked::Rest>,
{
    type Out = <Head as Followed<Checked::Rest>>::Out;
}

/// [`IndexLeading`] for each item of a batch. The batch is the first axis of `Head` too.
pub trait IndexEach<const N: usize, Head>: Shape {
    /// `Head`, and then the axes after the batch and the `N` that are indexed.
    type Out: Shape;
}

impl<S, Item: IndexLeading<N, Head>, Head, const N: usize> IndexEach<N, Head> for S
where
    S: HasAxis<0, Without = Item, Dim: Meet<Head::Dim, Indices>>,
    Head: HasAxis<0>,
{
    type Out = <Item as IndexLeading<N, Head>>::Out;
}

#[diagnostic::on_unimplemented(
    message = "there are {N} lists of indices, but only {RANK} axes to index",
    label = "too few axes"
)]
pub trait EnoughAxes<const RANK: usize, const N: usize> {
    type Checked<S>;
}

pub trait Skip<const N: usize> {
    type Rest;
}

macro_rules! skips {
    ($rank:literal: $($dim:ident $_unused:ident),*) => {
        skips!(@ $rank, 1, [] $($dim)*);
    };
    (@ $rank:literal, $len:expr, [$($head:ident)*]) => {};
    (@ $rank:literal, $len:expr, [$($head:ident)*] $next:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl EnoughAxes<$rank, { $len }> for Given<$rank, { $len }> {
            type Checked<S> = S;
        }
        impl<$($head,)* $next, $($rest),*> Skip<{ $len }> for ($($head,)* $next, $($rest,)*) {
            type Rest = ($($rest,)*);
        }

        skips!(@ $rank, $len + 1, [$($head)* $next] $($rest)*);
    };
}

for_each_rank!(skips);
