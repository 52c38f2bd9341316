//! Splitting a width into the heads of attention, and merging them.
//!
//! Each method is there twice. Method look-up takes the tensor's own where the compiler can work out the width, and else
//! the trait's, which gives a formula.

use shapewise_macros::extension;

use crate::shape::heads::{CountsHeads, KnownWidth, MergeWidth, SplitWidth};
use crate::shape::suffix::Suffix;
use crate::shape::{Const, Dim, Followed, Matrices, Product, Quotient, Shape};
use crate::{DynTensor, Element, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::split_heads`].
    ///
    /// # Errors
    /// If it has under two axes or over five, or `heads` does not divide its last size.
    pub fn split_heads(&self, heads: usize) -> Result<Self> {
        let (batch, [steps, width]) = self.matrices("split_heads")?;
        if heads == 0 || !width.is_multiple_of(heads) {
            return self.raw.refuse(
                "split_heads",
                format!("a width of {width} does not split into {heads} heads"),
            );
        }
        self.composing("split_heads", &[], || {
            self.reshape(&[&*batch, &[steps, heads, width / heads]].concat())?.transpose(-3, -2)
        })
    }

    /// As [`Tensor::merge_heads`].
    ///
    /// # Errors
    /// If it has under three axes.
    pub fn merge_heads(&self) -> Result<Self> {
        self.composing("merge_heads", &[], || self.transpose(-3, -2)?.flatten_from(-2))
    }
}

type Headed<S, const HEADS: usize, W> =
    <<S as Matrices>::Batch as Followed<(Const<HEADS>, <S as Matrices>::Rows, W)>>::Out;

impl<S: Matrices<Columns: KnownWidth>, E: Element> Tensor<S, E> {
    /// From `[.., steps, width]` to `[.., HEADS, steps, width / HEADS]`, as a view.
    ///
    /// A generic width needs no bound, and gives a formula.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let heads: Tensor<s![2, 4, 5, 16]> = Tensor::<s![2, 5, 64]>::zeros().split_heads::<4>();
    /// let merged: Tensor<s![2, 5, 64]> = heads.merge_heads();
    ///
    /// fn generic<T: Dim, const D: usize, const H: usize>(x: Tensor<s![T, {D}]>) -> Tensor<s![T, {D}]> {
    ///     let heads: Tensor<s![{H}, T, {D} / {H}]> = x.split_heads::<H>();
    ///     heads.merge_heads()
    /// }
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` width is not a multiple of `HEADS`.
    #[track_caller]
    pub fn split_heads<const HEADS: usize>(
        &self,
    ) -> Tensor<Headed<S, HEADS, <S::Columns as SplitWidth<HEADS>>::Out>, E>
    where
        S::Columns: SplitWidth<HEADS>,
        S::Batch: Followed<(Const<HEADS>, S::Rows, <S::Columns as SplitWidth<HEADS>>::Out)>,
    {
        Tensor::of(self.as_dyn().split_heads(HEADS))
    }
}

/// A tensor's `split_heads`, where its width is generic.
#[extension(SplitHeads)]
impl<S: Shape, E: Element> Tensor<S, E> {
    /// [`Tensor::split_heads`], whose heads are as wide as a formula.
    #[track_caller]
    fn split_heads<const HEADS: usize>(
        &self,
    ) -> Tensor<Headed<S, HEADS, Quotient<S::Columns, Const<HEADS>>>, E>
    where
        S: Matrices<Batch: Followed<(Const<HEADS>, S::Rows, Quotient<S::Columns, Const<HEADS>>)>>,
    {
        Tensor::of(self.as_dyn().split_heads(HEADS))
    }
}

impl<S, Batch, H, T, W, E: Element> Tensor<S, E>
where
    S: Shape + Suffix<3, Parts = (Batch, (H, T, W))>,
    (H, W): MergeWidth,
    Batch: Followed<(T, <(H, W) as MergeWidth>::Out)>,
{
    /// From `[.., heads, steps, width]` to `[.., steps, heads × width]`. It undoes [`split_heads`](Self::split_heads).
    #[track_caller]
    pub fn merge_heads(&self) -> Tensor<Batch::Out, E> {
        Tensor::of(self.as_dyn().merge_heads())
    }
}

/// A tensor's `merge_heads`, where its `H` heads or their width `W` are generic.
#[extension(MergeHeads)]
impl<S: Shape, E: Element, Batch, H: Dim, T, W: Dim> Tensor<S, E> {
    /// [`Tensor::merge_heads`], whose width is a formula.
    #[track_caller]
    fn merge_heads(&self) -> Tensor<Batch::Out, E>
    where
        S: Suffix<3, Parts = (Batch, (H, T, W))>,
        (H,): CountsHeads<H>,
        Batch: Followed<(T, Product<H, W>)>,
    {
        Tensor::of(self.as_dyn().merge_heads())
    }
}
