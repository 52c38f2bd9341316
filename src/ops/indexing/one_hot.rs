//! Indices in other forms: as one-hot vectors, and inverted.

use crate::shape::{Const, HasAxis, Shape, Unsqueeze};
use crate::{DynTensor, Error, Result, Tensor};

impl DynTensor<i64> {
    /// As [`Tensor::one_hot`].
    ///
    /// # Errors
    /// If the result would have no such axis, or an index is out of range.
    pub fn one_hot(&self, axis: isize, classes: usize) -> Result<Self> {
        self.composing("one_hot", &[], || {
            let indices = self.unsqueeze(axis)?;
            let sizes = indices.raw.sizes().with(indices.raw.axis("one_hot", axis)?, classes);
            Self::zeros(&[])?.broadcast(&sizes)?.scatter(axis, &indices, 1)
        })
    }

    /// As [`Tensor::inverse_permutation`].
    ///
    /// # Errors
    /// If there is no such axis, or the indices along it are not each position once.
    pub fn inverse_permutation(&self, axis: isize) -> Result<Self> {
        const OP: &str = "inverse_permutation";
        let size = self.sizes()[self.raw.axis(OP, axis)?];
        let positions = Self::positions(size)?.broadcast_along(&[axis], self.sizes())?;
        let inverse =
            self.composing(OP, &[], || self.full_like(-1)?.scatter(axis, self, &positions))?;
        // A repeated index leaves a -1, which a look-up refuses, in a plan too.
        positions.gather(axis, &inverse).map_err(|error| match error {
            Error::Op { .. } => Error::op(OP, &[self.sizes()], "an index comes twice"),
            other => other,
        })
    }
}

impl<S: Shape> Tensor<S, i64> {
    /// Adds the axis `AXIS`, along which each index becomes a 1 among `CLASSES - 1` zeros.
    ///
    /// ```
    /// let y = shapewise::Tensor::from([2_i64, 0]).one_hot::<-1, 3>();
    /// assert_eq!(y.to_array(), [[0, 0, 1], [1, 0, 0]]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range.
    #[track_caller]
    pub fn one_hot<const AXIS: isize, const CLASSES: usize>(
        &self,
    ) -> Tensor<S::Grown<Const<CLASSES>>, i64>
    where
        S: Unsqueeze<AXIS>,
    {
        Tensor::of(self.as_dyn().one_hot(AXIS, CLASSES))
    }

    /// The permutation along `AXIS` that undoes this one.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([2_i64, 0, 1]).inverse_permutation::<0>().to_vec(), [1, 2, 0]);
    /// ```
    ///
    /// # Panics
    /// If the indices along the axis are not each position once.
    #[track_caller]
    pub fn inverse_permutation<const AXIS: isize>(&self) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().inverse_permutation(AXIS))
    }
}
