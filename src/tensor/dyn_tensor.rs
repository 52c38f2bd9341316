//! The tensor whose shape is known only at run time.

use std::marker::PhantomData;

use super::{Element, RawTensor, Tensor};
use crate::error::or_panic;
use crate::shape::Shape;
use crate::{Error, Result};

/// A tensor whose rank and sizes are known only at run time.
///
/// It has the ops of [`Tensor`], with axes as arguments, and they return errors where those of
/// `Tensor` would not compile or would panic. Clones share their storage.
///
/// ```
/// use shapewise::prelude::*;
///
/// let x = DynTensor::from_vec(&[2, 3], vec![1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// assert!(x.matmul(&x).is_err());
/// let y: Tensor<s![2, 2]> = x.matmul(&x.transpose(0, 1)?)?.typed()?;
/// assert_eq!(y.to_vec(), [14.0, 32.0, 32.0, 77.0]);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[repr(transparent)]
#[must_use = "an op returns its result, and leaves its operands as they were"]
pub struct DynTensor<E = f32> {
    pub(crate) raw: RawTensor,
    element: PhantomData<E>,
}

impl<E> Clone for DynTensor<E> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), element: PhantomData }
    }
}

impl<E: Element> DynTensor<E> {
    pub(crate) fn from_raw(raw: RawTensor) -> Self {
        debug_assert_eq!(raw.dtype(), E::DTYPE);
        Self { raw, element: PhantomData }
    }

    /// The result of a raw op on this tensor.
    pub(crate) fn through<T: Element>(
        &self,
        op: impl FnOnce(RawTensor) -> Result<RawTensor>,
    ) -> Result<DynTensor<T>> {
        op(self.raw.clone()).map(DynTensor::from_raw)
    }

    /// Runs the ops that `op` is made of, and reports their errors as its own. `others` are the
    /// shapes of its other tensors.
    pub(crate) fn composing<T>(
        &self,
        op: &'static str,
        others: &[&[usize]],
        ops: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        ops().map_err(|error| error.of_op(op, &[&[self.sizes()], others].concat()))
    }

    /// The size of each axis.
    #[doc(alias = "size")]
    pub fn sizes(&self) -> &[usize] {
        &self.raw.array.layout.sizes
    }

    /// The size of one axis.
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn size(&self, axis: isize) -> Result<usize> {
        Ok(self.sizes()[self.raw.axis("size", axis)?])
    }

    /// The number of axes.
    #[doc(alias = "ndim", alias = "dim")]
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of elements.
    #[doc(alias = "numel")]
    pub fn len(&self) -> usize {
        self.raw.array.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same tensor with its shape in its type.
    ///
    /// # Errors
    /// If its shape is not an `S`.
    pub fn typed<S: Shape>(self) -> Result<Tensor<S, E>> {
        match S::from_sizes(self.sizes()) {
            Some(_) => Ok(Tensor::from_raw(self.raw)),
            None => Err(not_of_shape(self.sizes(), S::SIZES)),
        }
    }

    /// The elements in row-major order: the last axis varies fastest.
    ///
    /// # Panics
    /// If they do not fit in memory, which a broadcast view may not.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E> {
        or_panic(self.raw.read("to_vec").contiguous()).dense().to_vec()
    }

    /// The element at `index`, which has one position per axis.
    ///
    /// # Errors
    /// If `index` is out of range.
    pub fn get(&self, index: &[usize]) -> Result<E> {
        self.element(index).copied()
    }

    pub(crate) fn element(&self, index: &[usize]) -> Result<&E> {
        if index.len() != self.rank() || index.iter().zip(self.sizes()).any(|(at, size)| at >= size)
        {
            return self.raw.refuse("get", format!("index {index:?} is out of range"));
        }
        Ok(self.raw.read("get").element(index))
    }

    /// The only element.
    ///
    /// # Errors
    /// If it has none, or several.
    pub fn item(&self) -> Result<E> {
        if self.len() != 1 {
            return self.raw.refuse("item", "the tensor must have exactly one element");
        }
        Ok(self.raw.read("item").strided()[0])
    }
}

#[cold]
fn not_of_shape(sizes: &[usize], wanted: &[Option<usize>]) -> Error {
    let wanted: Vec<_> =
        wanted.iter().map(|size| size.map_or("Dyn".to_owned(), |size| size.to_string())).collect();
    Error::op("conversion", &[sizes], format!("the shape is not [{}]", wanted.join(", ")))
}
