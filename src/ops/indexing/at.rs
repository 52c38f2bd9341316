//! Indexing by numbers and ranges, as between Python's brackets.

use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use self::sealed::{Apply, Listed, Position, Subscript, Tuple};
use crate::shape::list::{FromList, ToList};
use crate::shape::pattern::Matches;
use crate::shape::{Dim, Shape};
use crate::{DynTensor, Element, Result, Tensor};

/// A number or a range, or a tuple of those, for the first axes of a tensor of the shape `S`.
pub trait Subscripts<S>: Listed {
    /// What is left of the shape.
    type Out: Shape;
    #[doc(hidden)]
    fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>>;
}

impl<S, I: Listed<Tuple: Tuple<S>>> Subscripts<S> for I {
    type Out = <I::Tuple as Tuple<S>>::Out;

    fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>> {
        Tuple::apply(self.tuple(), x)
    }
}

mod sealed {
    use super::{DynTensor, Element, Result};

    pub trait Position: Copy {
        /// From the start of an axis of `size`.
        fn within(self, size: usize) -> Option<usize>;
    }

    pub trait Subscript {
        /// The list `Rest`, after what is left of the dim `D`.
        type Before<D: super::Dim, Rest>;
        fn apply<E: Element>(self, x: DynTensor<E>, axis: isize) -> Result<DynTensor<E>>;
    }

    /// A lone subscript is a tuple of one.
    pub trait Listed {
        type Tuple;
        fn tuple(self) -> Self::Tuple;
    }

    pub trait Tuple<S> {
        type Out: super::Shape;
        fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>>;
    }

    /// For a list of subscripts, and one of dims.
    pub trait Apply<Dims> {
        type Out;
    }
}

macro_rules! positions {
    ($($integer:ty)*) => {$(
        impl Position for $integer {
            fn within(self, size: usize) -> Option<usize> {
                let position = self as i128;
                usize::try_from(if position < 0 { position + size as i128 } else { position }).ok()
            }
        }
    )*};
}
positions!(usize isize i32 i64);

fn from_start<E: Element>(x: &DynTensor<E>, axis: isize, at: impl Position) -> Result<usize> {
    match at.within(x.size(axis)?) {
        Some(position) => Ok(position),
        None => x.raw.refuse("at", format!("a position is before the start of axis {axis}")),
    }
}

impl<P: Position> Subscript for P {
    type Before<D: Dim, Rest> = Rest;

    fn apply<E: Element>(self, x: DynTensor<E>, axis: isize) -> Result<DynTensor<E>> {
        x.select(axis, from_start(&x, axis, self)?)
    }
}

impl Subscript for RangeFull {
    type Before<D: Dim, Rest> = (D, Rest);

    fn apply<E: Element>(self, x: DynTensor<E>, _: isize) -> Result<DynTensor<E>> {
        Ok(x)
    }
}

impl<Dims> Apply<Dims> for () {
    type Out = Dims;
}
impl<First: Subscript, Rest: Apply<Dims>, D: Dim, Dims> Apply<(D, Dims)> for (First, Rest) {
    type Out = First::Before<D, Rest::Out>;
}

macro_rules! alone {
    ($subscript:ty $(, $position:ident)?) => {
        impl<$($position: Position)?> Listed for $subscript {
            type Tuple = (Self,);

            fn tuple(self) -> (Self,) {
                (self,)
            }
        }
    };
}
alone!(P, P);
alone!(RangeFull);

macro_rules! ranges {
    ($($range:ident)*) => {$(
        impl<P: Position> Subscript for $range<P> {
            type Before<D: Dim, Rest> = (D::Unsized, Rest);

            fn apply<E: Element>(self, x: DynTensor<E>, axis: isize) -> Result<DynTensor<E>> {
                let [start, end] = [self.start_bound(), self.end_bound()].map(|bound| match bound {
                    Bound::Included(&at) => from_start(&x, axis, at).map(Bound::Included),
                    Bound::Excluded(&at) => from_start(&x, axis, at).map(Bound::Excluded),
                    Bound::Unbounded => Ok(Bound::Unbounded),
                });
                x.slice(axis, (start?, end?))
            }
        }
        alone!($range<P>, P);
    )*};
}
ranges!(Range RangeFrom RangeTo RangeInclusive RangeToInclusive);

macro_rules! tuples {
    ($($count:literal: $($subscript:ident $axis:tt)*;)*) => {$(
        impl<$($subscript),*> Listed for ($($subscript,)*) {
            type Tuple = Self;

            fn tuple(self) -> Self {
                self
            }
        }
        impl<S: Matches<$count, true>, Out: FromList, $($subscript: Subscript),*> Tuple<S> for ($($subscript,)*)
        where
            <Self as ToList>::List: Apply<S::List, Out = Out>,
        {
            type Out = Out::Shape;

            fn apply<E: Element>(self, x: DynTensor<E>) -> Result<DynTensor<E>> {
                // A number removes its axis, which moves those after it.
                let rank = x.rank() as isize;
                $(let axis = $axis - (rank - x.rank() as isize);
                let x = Subscript::apply(self.$axis, x, axis)?;)*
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
    /// A view, by a number or a range for each of the first axes. A number removes its axis, `..` keeps its dim, and another range keeps
    /// its name. Negative numbers count from the end.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, 3, 4], i64>::from_fn(|at| at as i64);
    /// let corner: Tensor<s![2, Dyn], i64> = x.at((.., 0, 2..));
    /// assert_eq!(corner.to_vec(), [2, 3, 14, 15]);
    /// assert_eq!(x.at((-1, ..-1)).sizes(), [2, 4]);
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
