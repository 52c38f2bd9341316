//! Weights as probabilities.

use crate::error::or_panic;
use crate::shape::{HasAxis, Shape};
use crate::{DynTensor, Float, Result, Tensor, Tolerance};

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::normalize_prob`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn normalize_prob(&self, axis: isize) -> Result<Self> {
        self.composing("normalize_prob", &[], || {
            self / self.sum_axis_keep(axis)?.broadcast(self.sizes())?
        })
    }

    /// As [`Tensor::sums_to_one`].
    ///
    /// # Errors
    /// If there is no such axis, or a tolerance is negative.
    pub fn sums_to_one(&self, axis: isize, tolerance: Tolerance) -> Result<bool> {
        self.composing("sums_to_one", &[], || {
            self.detach().sum_axis(axis)?.all_close(E::one(), tolerance)
        })
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Each element over the sum along `AXIS`.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1.0_f32, 3.0]).normalize_prob::<0>().to_vec(), [0.25, 0.75]);
    /// ```
    #[track_caller]
    pub fn normalize_prob<const AXIS: isize>(&self) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().normalize_prob(AXIS))
    }

    /// Whether every sum along `AXIS` is within `tolerance` of 1.
    ///
    /// ```
    /// use shapewise::{Tensor, Tolerance};
    ///
    /// assert!(Tensor::from([[0.25_f32, 0.75]]).sums_to_one::<1>(Tolerance::default()));
    /// ```
    ///
    /// # Panics
    /// If a tolerance is negative.
    #[track_caller]
    #[doc(alias = "check_prob_normalization")]
    pub fn sums_to_one<const AXIS: isize>(&self, tolerance: Tolerance) -> bool
    where
        S: HasAxis<AXIS>,
    {
        or_panic(self.as_dyn().sums_to_one(AXIS, tolerance))
    }
}
