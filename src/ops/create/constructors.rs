//! Making tensors.

use crate::error::or_panic;
use crate::shape::{Shape, StaticShape, assert};
use crate::tensor::{Array, Axes, RawTensor, Scalar};
use crate::{DType, DynTensor, Element, Error, Result, Tensor};

impl RawTensor {
    pub(crate) fn full(dtype: DType, sizes: &[usize], value: Scalar) -> Result<Self> {
        Ok(Array::row_major(dtype, &Axes::new("full", sizes)?)?.filled(value).into())
    }
}

/// The sizes of a shape with at most one unknown size, given the number of its elements.
pub(crate) fn infer_sizes(
    op: &'static str,
    from: &[usize],
    shape: &[Option<usize>],
) -> Result<Axes> {
    let len: usize = from.iter().product();
    let known =
        shape.iter().flatten().fold(1, |product: usize, &size| product.saturating_mul(size));
    if shape.contains(&None) && (known == 0 || !len.is_multiple_of(known)) {
        let reason = format!(
            "{len} elements do not give one `Dyn` size when the others multiply to {known}"
        );
        return Err(Error::op(op, &[from], reason));
    }
    Ok(shape.iter().map(|size| size.unwrap_or_else(|| len / known)).collect())
}

impl<E: Element> DynTensor<E> {
    /// Takes over `values`, which are in row-major order, without copying them.
    ///
    /// # Errors
    /// If their number is not the product of `sizes`, or there are over six sizes.
    pub fn from_vec(sizes: &[usize], values: Vec<E>) -> Result<Self> {
        let array = Array::from_storage(E::store(values), Axes::new("from_vec", sizes)?)?;
        Ok(Self::from_raw(array.into()))
    }

    /// [`from_vec`](Self::from_vec) with a copy of `values`.
    ///
    /// # Errors
    /// As for [`from_vec`](Self::from_vec).
    pub fn from_slice(sizes: &[usize], values: &[E]) -> Result<Self> {
        Self::from_vec(sizes, values.to_vec()).map_err(|error| error.of_op("from_slice", &[sizes]))
    }

    /// Calls `element` with each position in row-major order: 0, 1, 2 and so on.
    ///
    /// # Errors
    /// If there are over six sizes, or the tensor does not fit in memory.
    pub fn from_fn(sizes: &[usize], mut element: impl FnMut(usize) -> E) -> Result<Self> {
        let mut array = Array::row_major(E::DTYPE, &Axes::new("from_fn", sizes)?)?;
        for (position, out) in array.dense_mut().iter_mut().enumerate() {
            *out = element(position);
        }
        Ok(Self::from_raw(array.into()))
    }

    /// A tensor with `value` in every element.
    ///
    /// # Errors
    /// As for [`from_fn`](Self::from_fn).
    pub fn full(sizes: &[usize], value: E) -> Result<Self> {
        RawTensor::full(E::DTYPE, sizes, value.to_scalar()).map(Self::from_raw)
    }

    /// A tensor of zeros.
    ///
    /// # Errors
    /// As for [`from_fn`](Self::from_fn).
    pub fn zeros(sizes: &[usize]) -> Result<Self> {
        Self::full(sizes, E::default())
    }

    /// A tensor of ones.
    ///
    /// # Errors
    /// As for [`from_fn`](Self::from_fn).
    pub fn ones(sizes: &[usize]) -> Result<Self> {
        Self::full(sizes, E::from_scalar(Scalar::Int(1)))
    }
}

impl<E: Element> Default for DynTensor<E> {
    /// A vector with no elements, such as a buffer that is yet to be filled.
    fn default() -> Self {
        or_panic(Self::zeros(&[0]))
    }
}

/// Each constructor has a `_shaped` twin that takes the shape as a value, for `Dyn` sizes.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Takes over `values`, which are in row-major order, without copying them.
    ///
    /// `S` may have one `Dyn` size, which their number then decides.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let rows = Tensor::<s![Dyn, 2], i64>::from_vec(vec![1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(rows.sizes(), [3, 2]);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If their number does not fit `S`.
    #[doc(alias = "as_tensor", alias = "from_numpy")]
    pub fn from_vec(values: Vec<E>) -> Result<Self> {
        const { assert::inferable(S::SIZES, "from_vec_shaped") };
        DynTensor::from_vec(&infer_sizes("from_vec", &[values.len()], S::SIZES)?, values)?.typed()
    }

    /// [`from_vec`](Self::from_vec) with the shape as a value.
    ///
    /// # Errors
    /// If the number of values does not fit `shape`.
    pub fn from_vec_shaped(shape: S, values: Vec<E>) -> Result<Self> {
        DynTensor::from_vec(shape.sizes().as_ref(), values)?.typed()
    }

    /// [`from_vec`](Self::from_vec) with a copy of `values`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::<s![2, 1], i64>::from_slice(&[1, 2])?.to_array(), [[1], [2]]);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If their number does not fit `S`.
    pub fn from_slice(values: &[E]) -> Result<Self> {
        Self::from_vec(values.to_vec())
    }

    /// Calls `element` with each position in row-major order: 0, 1, 2 and so on.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::<s![2, 2], i64>::from_fn(|at| at as i64).to_array(), [[0, 1], [2, 3]]);
    /// ```
    #[track_caller]
    pub fn from_fn(element: impl FnMut(usize) -> E) -> Self
    where
        S: StaticShape,
    {
        Self::from_fn_shaped(S::default(), element)
    }

    /// [`from_fn`](Self::from_fn) with the shape as a value.
    #[track_caller]
    pub fn from_fn_shaped(shape: S, element: impl FnMut(usize) -> E) -> Self {
        Self::from_raw(or_panic(DynTensor::from_fn(shape.sizes().as_ref(), element)).raw)
    }

    /// A tensor with `value` in every element.
    #[track_caller]
    pub fn full(value: E) -> Self
    where
        S: StaticShape,
    {
        Self::full_shaped(S::default(), value)
    }

    /// [`full`](Self::full) with the shape as a value.
    #[track_caller]
    pub fn full_shaped(shape: S, value: E) -> Self {
        Self::from_op(RawTensor::full(E::DTYPE, shape.sizes().as_ref(), value.to_scalar()))
    }

    /// A tensor of zeros.
    #[doc(alias = "empty")]
    #[track_caller]
    pub fn zeros() -> Self
    where
        S: StaticShape,
    {
        Self::zeros_shaped(S::default())
    }

    /// [`zeros`](Self::zeros) with the shape as a value.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x: Tensor<s![Dyn, 3, Dyn]> = Tensor::zeros_shaped((Dyn(5), Const, Dyn(7)));
    /// assert_eq!(x.sizes(), [5, 3, 7]);
    /// ```
    #[track_caller]
    pub fn zeros_shaped(shape: S) -> Self {
        Self::full_shaped(shape, E::default())
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones() -> Self
    where
        S: StaticShape,
    {
        Self::ones_shaped(S::default())
    }

    /// [`ones`](Self::ones) with the shape as a value.
    #[track_caller]
    pub fn ones_shaped(shape: S) -> Self {
        Self::full_shaped(shape, E::from_scalar(Scalar::Int(1)))
    }
}

impl<E: Element> Tensor<(), E> {
    /// A tensor of no axes.
    pub fn scalar(value: E) -> Self {
        Self::full(value)
    }
}

macro_rules! likes {
    ($($(#[$doc:meta])* $like:ident($($value:ident)?) = $make:ident, $example:literal => $result:literal;)*) => {
        impl<E: Element> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If it does not fit in memory.
            pub fn $like(&self $(, $value: E)?) -> Result<Self> {
                Self::$make(self.sizes() $(, $value)?)
            }
        )*}

        impl<S: Shape, E: Element> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::from([3_i64, 4]).", stringify!($like), "(", $example, ");")]
            #[doc = concat!("assert_eq!(y.to_array(), ", $result, ");")]
            /// ```
            #[track_caller]
            pub fn $like(&self $(, $value: E)?) -> Self {
                Self::of(self.as_dyn().$like($($value)?))
            }
        )*}
    };
}

likes! {
    /// A tensor of this shape with `value` in every element.
    full_like(value) = full, "7" => "[7, 7]";
    /// A tensor of zeros of this shape.
    #[doc(alias = "empty_like")]
    zeros_like() = zeros, "" => "[0, 0]";
    /// A tensor of ones of this shape.
    ones_like() = ones, "" => "[1, 1]";
}
