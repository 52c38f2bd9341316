//! The tensor whose shape is in its type.

use std::marker::PhantomData;

use super::{DynTensor, Element, RawTensor};
use crate::error::or_panic;
use crate::shape::{HasAxis, OneElement, Shape, assert};
use crate::{Error, Result};

/// An array of elements `E` whose shape `S` the compiler checks.
///
/// Clones and views share their storage, and no op changes a tensor that something else can see.
/// Elementwise ops take `self`, and reuse its memory if nothing else needs it; the others borrow.
///
/// ```
/// use shapewise::prelude::*;
///
/// let x = Tensor::from([[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
/// let y: Tensor<s![2, 2]> = x.matmul(&x.transpose::<0, 1>());
/// assert_eq!((y + 1.0).sum_axis::<-1>().to_vec(), [48.0, 111.0]);
/// ```
///
/// # Panics
/// An op can fail only on a [`Dyn`](crate::Dyn) size, on a value such as an index, or for lack of
/// memory. It then panics at the caller's line, with its name and the shapes. To get an error
/// instead, use the same op on [`as_dyn`](Self::as_dyn).
#[repr(transparent)]
#[must_use = "an op returns its result, and leaves its operands as they were"]
pub struct Tensor<S, E = f32> {
    inner: DynTensor<E>,
    shape: PhantomData<S>,
}

impl<S, E> Clone for Tensor<S, E> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), shape: PhantomData }
    }
}

impl<S, E> Tensor<S, E> {
    pub(crate) fn raw(&self) -> &RawTensor {
        &self.inner.raw
    }

    pub(crate) fn raw_mut(&mut self) -> &mut RawTensor {
        &mut self.inner.raw
    }

    pub(crate) fn into_raw(self) -> RawTensor {
        self.inner.raw
    }

    /// The caller must keep the shape.
    pub(crate) fn as_dyn_mut(&mut self) -> &mut DynTensor<E> {
        &mut self.inner
    }

    /// The same tensor, with its shape out of its type.
    pub fn as_dyn(&self) -> &DynTensor<E> {
        &self.inner
    }

    /// The same tensor, with its shape out of its type. [`DynTensor::typed`] is the way back.
    pub fn into_dyn(self) -> DynTensor<E> {
        self.inner
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    pub(crate) fn from_raw(raw: RawTensor) -> Self {
        debug_assert!(
            S::from_sizes(&raw.sizes()).is_some(),
            "{:?} is not {:?}",
            raw.sizes(),
            S::SIZES
        );
        Self { inner: DynTensor::from_raw(raw), shape: PhantomData }
    }

    /// The result of an op whose output is known to be an `S`.
    #[track_caller]
    pub(crate) fn from_op(result: Result<RawTensor>) -> Self {
        Self::from_raw(or_panic(result))
    }

    /// The result of the same op on a [`DynTensor`].
    #[track_caller]
    pub(crate) fn of(result: Result<DynTensor<E>>) -> Self {
        or_panic(result.and_then(DynTensor::typed))
    }

    /// The shape as a value: a tuple with one [`Dim`](crate::Dim) per axis.
    pub fn shape(&self) -> S {
        S::from_sizes(self.sizes()).expect("a tensor has the shape of its type")
    }

    /// The size of each axis.
    pub fn sizes(&self) -> &[usize] {
        self.inner.sizes()
    }

    /// The size of one axis.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2, 3]]).size::<-1>(), 3);
    /// ```
    pub fn size<const AXIS: isize>(&self) -> usize
    where
        S: HasAxis<AXIS>,
    {
        or_panic(self.inner.size(AXIS))
    }

    /// The number of elements.
    #[doc(alias = "numel")]
    pub fn len(&self) -> usize {
        self.inner.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.inner.is_empty()
    }

    /// The same tensor with its shape spelled as `T`.
    ///
    /// This turns static sizes into `Dyn` and back, gives and changes names, and turns one formula into
    /// another. It needs no bounds: `cargo build` compares the static sizes.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let any_batch: Tensor<s![Dyn, 3]> = Tensor::<s![2, 3]>::zeros().fit();
    /// let pair: Tensor<s![2, 3]> = any_batch.fit();
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size is not the static one that `T` has there.
    #[track_caller]
    pub fn fit<T: Shape>(self) -> Tensor<T, E> {
        const { assert::same_shape(S::SIZES, T::SIZES) };
        const { crate::shape::assert_layout::keeps_order_of_names::<S, T>() };
        or_panic(self.inner.typed())
    }

    /// The elements in row-major order: the last axis varies fastest.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E> {
        self.inner.to_vec()
    }

    /// The element at `index`, an array with one position per axis.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[track_caller]
    pub fn get(&self, index: S::Sizes) -> E {
        or_panic(self.inner.get(index.as_ref()))
    }

    /// The only element, of a tensor such as a loss.
    ///
    /// # Panics
    /// If `Dyn` sizes make it have none, or several.
    #[track_caller]
    pub fn item(&self) -> E
    where
        S: OneElement,
    {
        or_panic(self.inner.item())
    }
}

impl<S, E> From<&Tensor<S, E>> for DynTensor<E> {
    fn from(tensor: &Tensor<S, E>) -> Self {
        tensor.inner.clone()
    }
}

impl<E> From<&DynTensor<E>> for DynTensor<E> {
    fn from(tensor: &Self) -> Self {
        tensor.clone()
    }
}

impl<S, E> From<Tensor<S, E>> for DynTensor<E> {
    fn from(tensor: Tensor<S, E>) -> Self {
        tensor.inner
    }
}

impl<S: Shape, E: Element> TryFrom<DynTensor<E>> for Tensor<S, E> {
    type Error = Error;

    fn try_from(tensor: DynTensor<E>) -> Result<Self> {
        tensor.typed()
    }
}
