//! Conversions to and from `ndarray`'s arrays.

use ndarray::{Array, ArrayBase, ArrayD, Data, Dimension, IntoDimension};

use crate::shape::Shape;
use crate::{DynTensor, Element, Error, Result, Tensor};

/// Copies an array or a view, in any layout. It fails if there are over six axes.
impl<E: Element, A: Data<Elem = E>, D: Dimension> TryFrom<&ArrayBase<A, D>> for DynTensor<E> {
    type Error = Error;

    fn try_from(array: &ArrayBase<A, D>) -> Result<Self> {
        let mut values = array.iter();
        Self::from_fn(array.shape(), |_| values.next().copied().unwrap_or_default())
            .map_err(|error| error.of_op("conversion", &[array.shape()]))
    }
}

/// Copies an array or a view, in any layout. It fails if the shape is not an `S`.
impl<S: Shape, E: Element, A: Data<Elem = E>, D: Dimension> TryFrom<&ArrayBase<A, D>>
    for Tensor<S, E>
{
    type Error = Error;

    fn try_from(array: &ArrayBase<A, D>) -> Result<Self> {
        DynTensor::try_from(array)?.typed()
    }
}

impl<E: Element> DynTensor<E> {
    /// A copy as an array of `ndarray`.
    #[track_caller]
    pub fn to_ndarray(&self) -> ArrayD<E> {
        Array::from_shape_vec(self.sizes(), self.to_vec())
            .expect("there is a value for each element")
    }
}

impl<S: Shape<Sizes: IntoDimension>, E: Element> Tensor<S, E> {
    /// A copy as an array of `ndarray`, with the rank in its type. `try_from` is the way back.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, Dyn]>::try_from(&ndarray::array![[1.0, 2.0], [3.0, 4.0]].t())?;
    /// assert_eq!(x.to_ndarray(), ndarray::array![[1.0, 3.0], [2.0, 4.0]]);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    #[track_caller]
    pub fn to_ndarray(&self) -> Array<E, <S::Sizes as IntoDimension>::Dim> {
        Array::from_shape_vec(self.shape().sizes().into_dimension(), self.to_vec())
            .expect("there is a value for each element")
    }
}
