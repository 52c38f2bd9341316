//! Indexing by numbers and ranges, as between Python's brackets.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use self::sealed::{Apply, Subscript};
use crate::shape::list::{FromList, ToList};
use crate::shape::pattern::Matches;
use crate::shape::{Dim, Dyn, Shape};
use crate::{DynTensor, Element, Result, Tensor};

/// A `usize` or a range, or a tuple of those, for the first axes of a tensor of the shape `S`.
pub trait Subscripts<S>: sealed::Sealed {
    /// What is left of the shape.
    type Out: Shape;
    #[doc(hidden)]
    fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>>;
}

mod sealed {
    use super::{DynTensor, Element, Result};

    pub trait Sealed {}

    pub trait Subscript {
        /// The list `Rest`, after what is left of the dim `D`.
        type Before<D: super::Dim, Rest>;
        fn apply<E: Element>(self, x: DynTensor<E>, axis: isize) -> Result<DynTensor<E>>;
    }

    /// For a list of subscripts, and one of dims.
    pub trait Apply<Dims> {
        type Out;
    }
}

impl Subscript for usize {
    type Before<D: Dim, Rest> = Rest;

    fn apply<E: Element>(self, x: DynTensor<E>, axis: isize) -> Result<DynTensor<E>> {
        x.select(axis, self)
    }
}

impl<Dims> Apply<Dims> for () {
    type Out = Dims;
}
impl<First: Subscript, Rest: Apply<Dims>, D: Dim, Dims> Apply<(D, Dims)> for (First, Rest) {
    type Out = First::Before<D, Rest::Out>;
}

macro_rules! alone {
    ($($subscript:ty),*) => {$(
        impl sealed::Sealed for $subscript {}
        impl<S> Subscripts<S> for $subscript
        where
            (Self,): Subscripts<S>,
        {
            type Out = <(Self,) as Subscripts<S>>::Out;

            fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>> {
                Subscripts::apply((self,), x)
            }
        }
    )*};
}
alone!(usize);

macro_rules! ranges {
    ($($range:ty: $left:ident),*) => {$(
        impl Subscript for $range {
            type Before<D: Dim, Rest> = ($left, Rest);

            fn apply<E: Element>(self, x: DynTensor<E>, axis: isize) -> Result<DynTensor<E>> {
                x.slice(axis, self)
            }
        }
        alone!($range);
    )*};
}
ranges!(RangeFull: D, Range<usize>: Dyn, RangeFrom<usize>: Dyn, RangeTo<usize>: Dyn, RangeInclusive<usize>: Dyn, RangeToInclusive<usize>: Dyn);

macro_rules! tuples {
    ($($count:literal: $($subscript:ident $axis:tt)*;)*) => {$(
        impl<$($subscript),*> sealed::Sealed for ($($subscript,)*) {}
        impl<S: Matches<$count, true>, Out: FromList, $($subscript: Subscript),*> Subscripts<S> for ($($subscript,)*)
        where
            <Self as ToList>::List: Apply<S::List, Out = Out>,
        {
            type Out = Out::Shape;

            fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>> {
                // From the end, axes keep their numbers when a number removes one before them.
                let rank = x.rank() as isize;
                $(let x = Subscript::apply(self.$axis, x, $axis - rank)?;)*
                Ok(x)
            }
        }
    )*};
}

tuples! {
    1: A 0;
    2: A 0 B 1;
    3: A 0 B 1 C 2;
    4: A 0 B 1 C 2 D 3;
    5: A 0 B 1 C 2 D 3 F 4;
    6: A 0 B 1 C 2 D 3 F 4 G 5;
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// A view, by a number or a range for each of the first axes. A number removes its axis, and `..` keeps its dim.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, 3, 4], i64>::from_fn(|at| at as i64);
    /// let corner: Tensor<s![2, Dyn], i64> = x.at((.., 0, 2..));
    /// assert_eq!(corner.to_vec(), [2, 3, 14, 15]);
    /// assert_eq!(x.at(1).sizes(), [3, 4]);
    /// ```
    ///
    /// # Panics
    /// If a number or a range does not lie in its axis.
    #[track_caller]
    #[doc(alias = "i", alias = "__getitem__")]
    pub fn at<I: Subscripts<S>>(&self, subscripts: I) -> Tensor<I::Out, E> {
        Tensor::of(self.as_dyn().composing("at", &[], || subscripts.apply(self.as_dyn().clone())))
    }
}
