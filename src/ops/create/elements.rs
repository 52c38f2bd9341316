//! A tensor's elements as Rust's iterators, slices and vectors.

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::ops::Range;

use crate::error::or_panic;
use crate::shape::{Dyn, Shape, Unsqueeze};
use crate::tensor::{Array, Axes};
use crate::{DynTensor, Element, Result, Tensor};

/// The elements of a tensor in row-major order, from its `iter`.
#[derive(Clone)]
pub struct Elements<E> {
    array: Array,
    is_row_major: bool,
    left: Range<usize>,
    element: PhantomData<E>,
}

impl<E: Element> Elements<E> {
    fn at(&self, mut position: usize) -> E {
        if !self.is_row_major {
            let (layout, mut rest) = (&self.array.layout, std::mem::take(&mut position));
            for (size, stride) in layout.sizes.iter().zip(&*layout.strides).rev() {
                (position, rest) = (position + rest % size * stride, rest / size);
            }
        }
        self.array.strided()[position]
    }
}

impl<E> std::fmt::Debug for Elements<E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Elements").field("left", &self.left).finish_non_exhaustive()
    }
}

impl<E: Element> Iterator for Elements<E> {
    type Item = E;

    fn next(&mut self) -> Option<E> {
        self.left.next().map(|position| self.at(position))
    }

    fn nth(&mut self, skipped: usize) -> Option<E> {
        self.left.nth(skipped).map(|position| self.at(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl<E: Element> DoubleEndedIterator for Elements<E> {
    fn next_back(&mut self) -> Option<E> {
        self.left.next_back().map(|position| self.at(position))
    }
}

impl<E: Element> ExactSizeIterator for Elements<E> {}
impl<E: Element> FusedIterator for Elements<E> {}

impl<E: Element> DynTensor<E> {
    fn is_row_major(&self) -> bool {
        self.raw.array.layout.is_dense_in(&Axes::in_order(self.rank()))
    }

    /// As [`Tensor::iter`].
    pub fn iter(&self) -> Elements<E> {
        Elements {
            array: self.raw.read("iter").clone(),
            is_row_major: self.is_row_major(),
            left: 0..self.len(),
            element: PhantomData,
        }
    }

    /// As [`Tensor::as_slice`].
    pub fn as_slice(&self) -> Option<&[E]> {
        self.is_row_major().then(|| self.raw.read("as_slice").dense())
    }

    /// As [`Tensor::as_mut_slice`].
    ///
    /// # Errors
    /// If it is tracked, or a copy does not fit in memory.
    pub fn as_mut_slice(&mut self) -> Result<&mut [E]> {
        if self.raw.is_tracked() {
            return self.raw.refuse("as_mut_slice", "a gradient cannot follow a change in place; `detach` the tensor, or use `masked_fill` or `scatter`");
        }
        self.raw.read("as_mut_slice");
        if !self.is_row_major() || !self.raw.array.is_unshared() {
            self.raw.array = self.raw.array.copied(&Axes::in_order(self.rank()))?;
        }
        self.raw.node = None;
        Ok(self.raw.array.dense_mut())
    }

    /// As [`Tensor::into_vec`].
    #[track_caller]
    pub fn into_vec(mut self) -> Vec<E> {
        self.raw.read("into_vec");
        let is_row_major = self.is_row_major();
        is_row_major.then(|| self.raw.array.take_vec()).flatten().unwrap_or_else(|| self.to_vec())
    }

    /// As [`Tensor::map`].
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn map<T: Element>(&self, mut function: impl FnMut(E) -> T) -> Result<DynTensor<T>> {
        const REASON: &str = "a gradient cannot flow through `map`; use ops or a `CustomOp`, or `detach` the tensor first";
        self.raw.read("map");
        let elements = self.iter();
        let mut mapped =
            DynTensor::from_fn(self.sizes(), |position| function(elements.at(position)))?;
        if T::DTYPE.is_float() || T::DTYPE.is_complex() {
            mapped.raw.node.clone_from(&self.raw.node);
            mapped.raw = mapped.raw.without_history(REASON);
        }
        Ok(mapped)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The elements in row-major order, with no copy.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([[1_i64, 2], [3, 4]]);
    /// assert!(x.transpose::<0, 1>().iter().eq([1, 3, 2, 4]));
    /// ```
    pub fn iter(&self) -> Elements<E> {
        self.as_dyn().iter()
    }

    /// The elements, if they are stored in row-major order, as they always are after [`contiguous`](Self::contiguous).
    ///
    /// ```
    /// let x = shapewise::Tensor::from([[1_i64, 2], [3, 4]]);
    /// assert_eq!(x.as_slice(), Some(&[1, 2, 3, 4][..]));
    /// assert_eq!(x.transpose::<0, 1>().as_slice(), None);
    /// ```
    pub fn as_slice(&self) -> Option<&[E]> {
        self.as_dyn().as_slice()
    }

    /// The elements in row-major order, to be changed. If they are shared, or stored otherwise, this tensor gets a copy first.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([3_i64, 1, 2]);
    /// let mut sorted = x.clone();
    /// sorted.as_mut_slice().sort();
    /// assert_eq!((x.to_array(), sorted.to_array()), ([3, 1, 2], [1, 2, 3]));
    /// ```
    ///
    /// # Panics
    /// If it is tracked, as a gradient could not follow the change.
    #[track_caller]
    pub fn as_mut_slice(&mut self) -> &mut [E] {
        or_panic(self.as_dyn_mut().as_mut_slice())
    }

    /// [`to_vec`](Self::to_vec), which takes over the tensor's memory if nothing shares it.
    #[track_caller]
    pub fn into_vec(self) -> Vec<E> {
        self.into_dyn().into_vec()
    }

    /// The results of `function` for each element, in row-major order.
    ///
    /// A gradient that would have to flow through it is refused, and so is a plan in which it reads the input.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1_i64, 2]).map(|x| x % 2 == 0).to_array(), [false, true]);
    /// ```
    #[track_caller]
    #[doc(alias = "apply_")]
    pub fn map<T: Element>(&self, function: impl FnMut(E) -> T) -> Tensor<S, T> {
        Tensor::of(self.as_dyn().map(function))
    }
}

macro_rules! into_iterators {
    ($([$($generics:tt)*] $tensor:ty),*) => {$(
        impl<E: Element, $($generics)*> IntoIterator for $tensor {
            type Item = E;
            type IntoIter = Elements<E>;

            fn into_iter(self) -> Elements<E> {
                self.iter()
            }
        }
    )*};
}
into_iterators!([S: Shape] Tensor<S, E>, [S: Shape] &Tensor<S, E>, [] DynTensor<E>, [] &DynTensor<E>);

impl<E: Element> FromIterator<E> for DynTensor<E> {
    fn from_iter<I: IntoIterator<Item = E>>(elements: I) -> Self {
        Self::from_raw(Array::from_vec(Vec::from_iter(elements)).into())
    }
}

/// The elements in row-major order. It panics where [`Tensor::from_vec`] fails.
///
/// ```
/// use shapewise::prelude::*;
///
/// let squares: Tensor<s![Dyn], i64> = (1..4).map(|x| x * x).collect();
/// let rows: Tensor<s![Dyn, 3], i64> = (0..2).map(|_| squares.clone().fit::<s![3]>()).collect();
/// assert_eq!(rows.to_vec(), [1, 4, 9, 1, 4, 9]);
/// ```
impl<S: Shape, E: Element> FromIterator<E> for Tensor<S, E> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = E>>(elements: I) -> Self {
        or_panic(Self::from_vec(Vec::from_iter(elements)))
    }
}

/// The tensors along a new first axis. It panics if their sizes differ, or `T` has another number of them.
impl<T: crate::shape::HasAxis<0, Without = S>, S: Unsqueeze<0>, E: Element>
    FromIterator<Tensor<S, E>> for Tensor<T, E>
{
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = Tensor<S, E>>>(parts: I) -> Self {
        match &Vec::from_iter(parts)[..] {
            [] => Self::of(DynTensor::zeros(
                &[Some(0)].iter().chain(S::SIZES).map(|size| size.unwrap_or(0)).collect::<Axes>(),
            )),
            parts => {
                Self::of(Ok(Tensor::<S::Grown<Dyn>, E>::into_dyn(Tensor::stack_all::<0>(parts))))
            }
        }
    }
}
