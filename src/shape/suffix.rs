//! The last few axes of a shape.

use super::meet::Given;
use super::{Const, Dim, Shape};

/// A shape of at least `N` axes. `Parts` is the axes before the last `N`, and those.
pub trait Suffix<const N: usize> {
    type Parts;
}
impl<S, Checked, const N: usize, const RANK: usize> Suffix<N> for S
where
    S: Shape<Rank = Const<RANK>>,
    Given<RANK, N>: RankAtLeast<RANK, N, Checked<S> = Checked>,
    Checked: CutBefore<N>,
{
    type Parts = Checked::Parts;
}

#[diagnostic::on_unimplemented(
    message = "this layer works on the last {N} axes, but its input has only {RANK}",
    label = "too few axes"
)]
pub trait RankAtLeast<const RANK: usize, const N: usize> {
    type Checked<S>;
}

pub trait CutBefore<const N: usize> {
    type Parts;
}

/// The axes of this shape, and then those of `Tail`.
pub trait Join<Tail> {
    type Out: Shape;
}

macro_rules! suffixes {
    ($rank:literal: $($dim:ident $_unused:ident),*) => {
        suffixes!(@ $rank, $rank, [] $($dim)*);
    };
    (@ $rank:literal, $len:expr, [$($head:ident)*]) => {};
    (@ $rank:literal, $len:expr, [$($head:ident)*] $first:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl RankAtLeast<$rank, { $len }> for Given<$rank, { $len }> {
            type Checked<S> = S;
        }
        impl<$($head,)* $first, $($rest),*> CutBefore<{ $len }> for ($($head,)* $first, $($rest,)*) {
            type Parts = (($($head,)*), ($first, $($rest,)*));
        }
        impl<$($head: Dim,)* $first: Dim, $($rest: Dim),*> Join<($first, $($rest,)*)> for ($($head,)*) {
            type Out = ($($head,)* $first, $($rest,)*);
        }

        suffixes!(@ $rank, $len - 1, [$($head)* $first] $($rest)*);
    };
}

for_each_rank!(suffixes);
