//! Where a mask is true, and what lies there.

use crate::error::or_panic;
use crate::ops::Operand;
use crate::shape::{Dyn, HasAxis, Shape};
use crate::{DynTensor, Element, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// The row-major position of each element that is not 0.
    fn flat_nonzero(&self, op: &'static str) -> Result<DynTensor<i64>> {
        let mask = self.cast::<bool>()?.raw.read(op).contiguous()?;
        let count = mask.dense::<bool>().iter().filter(|&&is_set| is_set).count();
        let mut set = (0..).zip(mask.dense::<bool>()).filter(|(_, is_set)| **is_set);
        DynTensor::from_fn(&[count], |_| set.next().map_or(0, |(position, _)| position))
    }

    /// As [`Tensor::nonzero`].
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn nonzero(&self) -> Result<DynTensor<i64>> {
        let (flat, rank) = (self.flat_nonzero("nonzero")?.raw.array, self.rank());
        DynTensor::from_fn(&[flat.len(), rank], |at| {
            let [_, size, inner] = self.raw.sizes().around(at % rank);
            (flat.dense::<i64>()[at / rank] as usize / inner % size) as i64
        })
    }

    /// As [`Tensor::masked_select`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn masked_select(&self, mask: impl Operand<DynTensor<bool>>) -> Result<Self> {
        let [x, mask] = self.raw.clone().paired(mask.into_operand(), "masked_select")?;
        Self::from_raw(x)
            .flatten()?
            .index_select(0, &DynTensor::<bool>::from_raw(mask).flat_nonzero("masked_select")?)
    }

    /// As [`Tensor::masked_iter`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn masked_iter<M: Operand<DynTensor<bool>>>(
        &self,
        mask: M,
    ) -> Result<impl ExactSizeIterator<Item = E> + use<E, M>> {
        Ok(self.detach().masked_select(mask)?.to_vec().into_iter())
    }

    /// The largest rank along `axis` of an element that is not 0, where the ranks count from 1 at one end.
    fn farthest_nonzero(
        &self,
        op: &'static str,
        axis: isize,
        from_the_right: bool,
    ) -> Result<(DynTensor<i64>, i64)> {
        let index = self.raw.axis(op, axis)?;
        let (size, mask) = (self.sizes()[index], self.cast::<bool>()?);
        if size == 0 {
            return Ok((DynTensor::zeros(&self.raw.sizes().without(index))?, 0));
        }
        let ranks = DynTensor::from_fn(
            &[size],
            |at| if from_the_right { size - at } else { at + 1 } as i64,
        )?;
        Ok((
            mask.choose(ranks.broadcast_along(&[axis], self.sizes())?, 0)?.max_axis(axis)?,
            size as i64,
        ))
    }

    /// As [`Tensor::leftmost_nonzero`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn leftmost_nonzero(&self, axis: isize) -> Result<DynTensor<i64>> {
        let (rank, size) = self.farthest_nonzero("leftmost_nonzero", axis, true)?;
        rank.eq(0)?.choose(-1, (size - rank)?)
    }

    /// As [`Tensor::rightmost_nonzero`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn rightmost_nonzero(&self, axis: isize) -> Result<DynTensor<i64>> {
        self.farthest_nonzero("rightmost_nonzero", axis, false)?.0 - 1
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// A row for each element that is not 0 or false, with its position on each axis.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let found: Tensor<s![Dyn, 2], i64> = Tensor::from([[0_i64, 7], [5, 0]]).nonzero();
    /// assert_eq!(found.to_vec(), [0, 1, 1, 0]);
    /// ```
    #[track_caller]
    #[doc(alias = "argwhere")]
    pub fn nonzero(&self) -> Tensor<(Dyn, S::Rank), i64> {
        Tensor::of(self.as_dyn().nonzero())
    }

    /// The elements where `mask` is true, in row-major order.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([3_i64, -1, 4]);
    /// assert_eq!(x.masked_select(x.gt(0)).to_vec(), [3, 4]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn masked_select<M: Operand<Tensor<S, bool>>>(&self, mask: M) -> Tensor<(Dyn,), E> {
        let () = M::CHECK;
        Tensor::of(self.as_dyn().masked_select(DynTensor::<bool>::from_raw(mask.into_operand())))
    }

    /// The values of [`masked_select`](Self::masked_select), one by one.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([3_i64, -1, 4]);
    /// assert_eq!(x.masked_iter(x.gt(0)).sum::<i64>(), 7);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "iter_masked_value")]
    pub fn masked_iter<M: Operand<Tensor<S, bool>>>(
        &self,
        mask: M,
    ) -> impl ExactSizeIterator<Item = E> + use<S, E, M> {
        let () = M::CHECK;
        or_panic(self.as_dyn().masked_iter(DynTensor::<bool>::from_raw(mask.into_operand())))
    }

    /// The first position along `AXIS` of an element that is not 0 or false; -1 if there is none.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([[0_i64, 4, 5, 0], [0, 0, 0, 0]]);
    /// assert_eq!(x.leftmost_nonzero::<1>().to_vec(), [1, -1]);
    /// ```
    #[track_caller]
    pub fn leftmost_nonzero<const AXIS: isize>(&self) -> Tensor<S::Without, i64>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::of(self.as_dyn().leftmost_nonzero(AXIS))
    }

    /// The last position along `AXIS` of an element that is not 0 or false; -1 if there is none.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([[0_i64, 4, 5, 0], [0, 0, 0, 0]]);
    /// assert_eq!(x.rightmost_nonzero::<1>().to_vec(), [2, -1]);
    /// ```
    #[track_caller]
    pub fn rightmost_nonzero<const AXIS: isize>(&self) -> Tensor<S::Without, i64>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::of(self.as_dyn().rightmost_nonzero(AXIS))
    }
}
