//! The widths of attention's heads.
#![cfg_attr(not(feature = "std"), allow(dead_code, reason = "tensors are the only user"))]

use super::number::{HasClass, No};
use super::split::{IntoHeads, Split};
use super::{Const, Dim, Dyn, Name, Named, Product, Quotient, StaticDim, Times};

/// A width whose heads are of a simpler size than `Self / HEADS`, or can be checked at once.
pub trait KnownWidth {}

/// A [`KnownWidth`] that is `HEADS` heads.
pub trait SplitWidth<const HEADS: usize> {
    type Out: Dim;
}

macro_rules! widths {
    ($([$($generics:tt)*] $width:ty where [$($known:tt)*] [$($fits:tt)*] => $out:ty;)*) => {$(
        impl<$($generics)*> KnownWidth for $width where $($known)* {}
        impl<const HEADS: usize, $($generics)*> SplitWidth<HEADS> for $width where $($fits)* {
            type Out = $out;
        }
    )*};
}

widths! {
    [] Dyn where [] [] => Dyn;
    [const N: usize] Const<N> where [Self: HasClass] [Self: Split<HEADS, IntoHeads>] => <Self as Split<HEADS, IntoHeads>>::Out;
    [M: Name, const N: usize] Named<M, Const<N>> where [Const<N>: HasClass] [Const<N>: Split<HEADS, IntoHeads>]
        => Quotient<Self, Const<HEADS>>;
    [W: Dim, const N: usize] Product<Const<N>, W> where [] [(Const<N>,): CountIs<N, HEADS>] => W;
    [A: Dim, B: Dim, const N: usize] Product<Quotient<A, B>, Const<N>> where [] [(Const<N>,): CountIs<N, HEADS>] => Quotient<A, B>;
}

#[diagnostic::on_unimplemented(
    message = "this width is written as {N} heads, and not as {HEADS}",
    label = "another number of heads",
    note = "in a product the heads come first, as in `H * W`; `rearrange!` splits an axis in any way"
)]
pub trait CountIs<const N: usize, const HEADS: usize> {}
#[diagnostic::do_not_recommend]
impl<const N: usize> CountIs<N, N> for (Const<N>,) {}
// rustc quotes a trait's only impl in its errors, so here is a second, never used.
#[diagnostic::do_not_recommend]
impl CountIs<0, 1> for No {}

/// A number of heads and their width, whose product is simpler than a [`Product`].
pub trait MergeWidth {
    type Out: Dim;
}
impl<D: Dim, H> MergeWidth for (H, Quotient<D, H>) {
    type Out = D;
}
impl<const H: usize, const W: usize> MergeWidth for (Const<H>, Const<W>)
where
    Const<H>: Times<Const<W>>,
{
    type Out = <Const<H> as Times<Const<W>>>::Out;
}
impl<const H: usize> MergeWidth for (Const<H>, Dyn) {
    type Out = Dyn;
}

#[diagnostic::on_unimplemented(
    message = "the heads must be on axis -3, but that is `{H}`, which has no fixed size",
    label = "this takes `[.., heads, steps, width]`",
    note = "`merge_heads` moves the heads back by itself, so do not transpose before it"
)]
pub trait CountsHeads<H> {}
#[diagnostic::do_not_recommend]
impl<H: StaticDim> CountsHeads<H> for (H,) {}
#[diagnostic::do_not_recommend]
impl CountsHeads<()> for No {}
