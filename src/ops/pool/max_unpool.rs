//! The methods that put pooled values back where they came from.

use crate::shape::{Extent, Extents, Indexed, ResizeInput, Shape, assert};
use crate::{DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// Puts each element at its index in a plane of zeros, whose sizes are `extents`.
    ///
    /// # Errors
    /// If `indices` has another shape, or one is out of range.
    #[doc(alias = "max_unpool1d", alias = "max_unpool2d", alias = "max_unpool3d")]
    pub fn max_unpool(&self, indices: &DynTensor<i64>, extents: &[Extent]) -> Result<Self> {
        self.raw.clone().max_unpool(indices.raw.clone(), extents).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Puts each element at its index in a plane of zeros, whose sizes are `extents`.
    ///
    /// Of several with one index, the last stays. The layer is [`MaxUnpool`](crate::nn::MaxUnpool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[1.0_f32, 5.0, 3.0, 2.0, 9.0]]);
    /// let (high, indices) = x.max_pool_with_indices([Window::<2, 2>]);
    /// assert_eq!(high.max_unpool(&indices, [Const::<5>]).to_vec(), [0.0, 5.0, 3.0, 0.0, 0.0]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "max_unpool1d", alias = "max_unpool2d", alias = "max_unpool3d")]
    pub fn max_unpool<I: Shape, T: Extents>(
        &self,
        indices: &Tensor<I, i64>,
        extents: T,
    ) -> Tensor<<S as ResizeInput<T>>::Out, E>
    where
        S: Indexed<I> + ResizeInput<T>,
    {
        let () = S::CHECK;
        const { assert::not_empty(T::SIZES) };
        Tensor::from_op(
            self.raw().clone().max_unpool(indices.raw().clone(), extents.extents().as_ref()),
        )
    }
}
