//! Products of vectors and tensors, other than `matmul`.

use shapewise_macros::extension;

use crate::shape::{AxisList, Contract, Dim, HasAxis, Meet, SameShape, Shape, Triple};
use crate::tensor::Axes;
use crate::{DynTensor, Inexact, Number, Result, Tensor};

impl<E: Number> DynTensor<E> {
    /// As [`Tensor::dot`].
    ///
    /// # Errors
    /// Unless both are vectors of one length.
    pub fn dot(&self, other: &Self) -> Result<Self> {
        match self.rank() == 1 && self.sizes() == other.sizes() {
            true => (self * other)?.sum(),
            false => self.raw.refuse_with(&other.raw, "dot", "both must be vectors of one length"),
        }
    }

    /// As [`Tensor::outer`].
    ///
    /// # Errors
    /// Unless both are vectors.
    pub fn outer(&self, other: &Self) -> Result<Self> {
        let (&[rows], &[columns]) = (self.sizes(), other.sizes()) else {
            return self.raw.refuse_with(&other.raw, "outer", "both must be vectors");
        };
        self.broadcast_axis(1, columns)? * other.broadcast_axis(0, rows)?
    }

    /// As [`Tensor::cross`].
    ///
    /// # Errors
    /// If the shapes differ, or there is no such axis of size 3.
    pub fn cross(&self, axis: isize, other: &Self) -> Result<Self> {
        if self.sizes()[self.raw.axis("cross", axis)?] != 3 || self.sizes() != other.sizes() {
            return self.raw.refuse_with(
                &other.raw,
                "cross",
                format!("the shapes must be equal, with size 3 on axis {axis}"),
            );
        }
        (self.roll(axis, -1)? * other.roll(axis, 1)?)?
            - (self.roll(axis, 1)? * other.roll(axis, -1)?)?
    }
}

impl<E: Inexact> DynTensor<E> {
    /// The matrix whose rows are the axes `rows`, and whose columns are the axes `columns`.
    fn as_matrix(&self, rows: Axes, columns: Axes) -> Result<Self> {
        let order = rows.followed_by(&columns).signed();
        self.permute(&order)?
            .reshape(&[rows, columns].map(|axes| self.raw.sizes().pick(&axes).iter().product()))
    }

    /// As [`Tensor::tensordot`].
    ///
    /// # Errors
    /// If an axis is out of range or named twice, the summed sizes differ, or over six axes remain.
    pub fn tensordot(&self, axes: &[isize], other: &Self, other_axes: &[isize]) -> Result<Self> {
        const OP: &str = "tensordot";
        let (summed, other_summed) = (self.raw.axes(OP, axes)?, other.raw.axes(OP, other_axes)?);
        let (a, b) = (self.raw.sizes(), other.raw.sizes());
        if a.pick(&summed) != b.pick(&other_summed) {
            let reason = format!("the axes {axes:?} and {other_axes:?} must have the same sizes");
            return self.raw.refuse_with(&other.raw, OP, reason);
        }
        let (rows, columns) = (summed.others(a.len()), other_summed.others(b.len()));
        let sizes = Axes::new(OP, &[&*a.pick(&rows), &*b.pick(&columns)].concat())?;
        self.as_matrix(rows, summed)?
            .matmul(&other.as_matrix(other_summed, columns)?)?
            .reshape(&sizes)
    }
}

impl<N: Dim, E: Number> Tensor<(N,), E> {
    /// The sum of the products of two vectors' elements. Neither is conjugated.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([1_i64, 2]).dot(&Tensor::from([3, 4])).item(), 11);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn dot<M: Dim>(&self, other: &Tensor<(M,), E>) -> Tensor<(), E>
    where
        N: Meet<M>,
    {
        Tensor::of(self.as_dyn().dot(other.as_dyn()))
    }

    /// Each element times each of `other`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([1_i64, 2]).outer(&Tensor::from([3, 4])).to_array(), [[3, 4], [6, 8]]);
    /// ```
    #[track_caller]
    #[doc(alias = "ger")]
    pub fn outer<M: Dim>(&self, other: &Tensor<(M,), E>) -> Tensor<(N, M), E> {
        Tensor::of(self.as_dyn().outer(other.as_dyn()))
    }
}

/// A tensor's `cross` and `tensordot` with one of the shape `T`.
#[extension(Products)]
impl<S: Shape, E: Number, T: Shape> Tensor<S, E> {
    /// The cross products of the vectors along `AXIS`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([1_i64, 0, 0]).cross::<0>(&Tensor::from([0, 1, 0])).to_vec(), [0, 0, 1]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes do not fit.
    #[track_caller]
    fn cross<const AXIS: isize>(
        &self,
        other: &Tensor<T, E>,
    ) -> Tensor<<S as SameShape<T>>::Common, E>
    where
        S: SameShape<T> + HasAxis<AXIS, Dim: Triple>,
    {
        Tensor::of(self.as_dyn().cross(AXIS, other.as_dyn()))
    }

    /// Sums the products over this tensor's [`axes!`](crate::axes) `A` and `other`'s axes `B`. The
    /// result has the remaining axes of both.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (a, b) = (Tensor::<s![2, 3, 4]>::ones(), Tensor::<s![4, 3, 5]>::ones());
    /// let y: Tensor<s![2, 5]> = a.tensordot::<axes![1, 2], axes![1, 0]>(&b);
    /// assert_eq!(y[[1, 4]], 12.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    fn tensordot<A: AxisList, B: AxisList>(
        &self,
        other: &Tensor<T, E>,
    ) -> Tensor<<S as Contract<A, B, T>>::Out, E>
    where
        S: Contract<A, B, T>,
        E: Inexact,
    {
        Tensor::of(self.as_dyn().tensordot(
            A::numbers::<S>().as_ref(),
            other.as_dyn(),
            B::numbers::<T>().as_ref(),
        ))
    }
}
