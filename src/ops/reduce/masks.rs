//! Ops that count only what is under a mask, or within a length.

use shapewise_macros::extension;

use crate::ops::Operand;
use crate::shape::{Addresses, Const, Dim, HasAxis, IndexEach, Shape, Unsqueeze};
use crate::{DynTensor, Element, Error, Float, Result, Tensor};

impl DynTensor<i64> {
    /// As [`Tensor::length_to_mask`].
    ///
    /// # Errors
    /// If it has six axes, or a length is not from 0 to `size`.
    pub fn length_to_mask(&self, size: usize) -> Result<DynTensor<bool>> {
        const OP: &str = "length_to_mask";
        // A look-up checks the range, in a plan too.
        let lengths = Self::positions(size.saturating_add(1))?
            .index_select(0, &self.flatten()?)
            .map_err(|error| match error {
                Error::Op { .. } => {
                    Error::op(OP, &[self.sizes()], format!("each length must be from 0 to {size}"))
                }
                other => other,
            })?;
        self.composing(OP, &[], || {
            let lengths = lengths.reshape(self.sizes())?.broadcast_axis(-1, size)?;
            Self::positions(size)?.broadcast(lengths.sizes())?.lt(lengths)
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::masked_softmax`].
    ///
    /// # Errors
    /// If there is no such axis, or the shapes differ.
    pub fn masked_softmax(&self, axis: isize, mask: &DynTensor<bool>) -> Result<Self> {
        self.composing("masked_softmax", &[mask.sizes()], || {
            let (mask, scores) = (mask.broadcast_if_scalar(self.sizes())?, self);
            // With nothing but -∞ a softmax is NaN, and so would its gradient be.
            let hidden = mask.any_axis_keep(axis)?.choose(E::neg_infinity(), E::zero())?;
            mask.choose(
                mask.choose(scores, hidden.broadcast(mask.sizes())?)?.softmax(axis)?,
                E::zero(),
            )
        })
    }

    /// As [`Tensor::length_masked_softmax`].
    ///
    /// # Errors
    /// If there is no such axis, the shapes do not fit, or a length is out of range.
    pub fn length_masked_softmax(&self, axis: isize, lengths: &DynTensor<i64>) -> Result<Self> {
        const OP: &str = "length_masked_softmax";
        self.composing(OP, &[lengths.sizes()], || {
            let index = self.raw.axis(OP, axis)?;
            if *self.raw.sizes().without(index) != *lengths.sizes() {
                return self
                    .raw
                    .refuse(OP, format!("the lengths must have its shape without axis {axis}"));
            }
            self.masked_softmax(
                axis,
                &lengths.length_to_mask(self.sizes()[index])?.move_axis(-1, axis)?,
            )
        })
    }

    /// As [`Tensor::masked_average`].
    ///
    /// # Errors
    /// If there is no such axis, or the shapes differ.
    pub fn masked_average(&self, axis: isize, mask: &DynTensor<bool>) -> Result<Self> {
        self.composing("masked_average", &[mask.sizes()], || {
            let mask = mask.broadcast_if_scalar(self.sizes())?;
            mask.choose(self, E::zero())?.sum_axis(axis)?
                / mask.cast::<E>()?.sum_axis(axis)?.clamp_min(E::one())?
        })
    }
}

impl DynTensor<bool> {
    fn broadcast_if_scalar(&self, sizes: &[usize]) -> Result<Self> {
        match self.rank() == 0 || self.sizes() == sizes {
            true => self.broadcast(sizes),
            false => self.raw.refuse("mask", "the shapes must be equal; `broadcast` the mask"),
        }
    }
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::length_masked_reverse`].
    ///
    /// # Errors
    /// If the shapes are not `[batch, steps, ..]` and `[batch]`, or a length is out of range.
    pub fn length_masked_reverse(&self, lengths: &DynTensor<i64>) -> Result<Self> {
        const OP: &str = "length_masked_reverse";
        self.composing(OP, &[lengths.sizes()], || match (self.sizes(), lengths.sizes()) {
            (&[batch, steps, ..], &[count]) if batch == count => {
                let places = DynTensor::positions(steps)?.broadcast(&[batch, steps])?;
                let mirrored = ((lengths - 1)?.broadcast_axis(1, steps)? - &places)?;
                self.batched_index_select(&lengths.length_to_mask(steps)?.choose(mirrored, places)?)
            }
            _ => self.raw.refuse(OP, "the shapes must be [batch, steps, ..] and [batch]"),
        })
    }
}

impl<S: Shape> Tensor<S, i64> {
    /// Adds a last axis of this `size`, which is true for the first as many positions as each length says.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let mask = Tensor::from([1_i64, 2]).length_to_mask(Const::<3>);
    /// assert_eq!(mask.to_array(), [[true, false, false], [true, true, false]]);
    /// ```
    ///
    /// # Panics
    /// If a length is not from 0 to `size`.
    #[track_caller]
    #[doc(alias = "length2mask", alias = "sequence_mask")]
    pub fn length_to_mask<D: Dim>(&self, size: D) -> Tensor<S::Grown<D>, bool>
    where
        S: Unsqueeze<-1>,
    {
        Tensor::of(self.as_dyn().length_to_mask(size.size()))
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Reverses each sequence of a `[batch, steps, ..]` tensor within its length. The rest stays.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([[1_i64, 2, 0], [3, 4, 5]]).length_masked_reverse(&Tensor::from([2, 3]));
    /// assert_eq!(y.to_array(), [[2, 1, 0], [5, 4, 3]]);
    /// ```
    ///
    /// # Panics
    /// If a length is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "length_masked_reversed")]
    pub fn length_masked_reverse<B: Dim>(&self, lengths: &Tensor<(B,), i64>) -> Self
    where
        S: IndexEach<1, (B, Const<1>)>,
    {
        Self::of(self.as_dyn().length_masked_reverse(lengths.as_dyn()))
    }
}

/// A tensor's ops along an axis that take a mask `M`, or lengths of the shape `M`.
#[extension(Masked)]
impl<S: Shape, E: Float, M> Tensor<S, E> {
    /// [`softmax`](Tensor::softmax) over the scores where `mask` is true, and 0 elsewhere, even if it
    /// is true nowhere.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([1.0_f32, 9.0, 1.0]).masked_softmax::<0>(Tensor::from([true, false, true]));
    /// assert_eq!(y.to_vec(), [0.5, 0.0, 0.5]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    fn masked_softmax<const AXIS: isize>(&self, mask: M) -> Self
    where
        S: HasAxis<AXIS>,
        M: Operand<Tensor<S, bool>>,
    {
        let () = M::CHECK;
        Self::of(self.as_dyn().masked_softmax(AXIS, &DynTensor::from_raw(mask.into_operand())))
    }

    /// [`masked_softmax`](Self::masked_softmax) over the first as many scores as each length says.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::<s![2, 2]>::zeros().length_masked_softmax::<1>(&Tensor::from([1, 2]));
    /// assert_eq!(y.to_array(), [[1.0, 0.0], [0.5, 0.5]]);
    /// ```
    ///
    /// # Panics
    /// If a length is out of range, or `Dyn` sizes differ.
    #[track_caller]
    fn length_masked_softmax<const AXIS: isize>(&self, lengths: &Tensor<M, i64>) -> Self
    where
        S: HasAxis<AXIS, Without: Addresses<M>>,
        M: Shape,
    {
        Self::of(self.as_dyn().length_masked_softmax(AXIS, lengths.as_dyn()))
    }

    /// The mean along `AXIS` of the elements where `mask` is true; 0 if it is true nowhere.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([1.0_f32, f32::NAN, 3.0]);
    /// assert_eq!(x.masked_average::<0>(!x.is_nan()).item(), 2.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "masked_mean")]
    fn masked_average<const AXIS: isize>(&self, mask: M) -> Tensor<S::Without, E>
    where
        S: HasAxis<AXIS>,
        M: Operand<Tensor<S, bool>>,
    {
        let () = M::CHECK;
        Tensor::of(self.as_dyn().masked_average(AXIS, &DynTensor::from_raw(mask.into_operand())))
    }
}
