//! Elementwise ops that broadcast both sides.

use crate::error::or_panic;
use crate::shape::{Broadcast, Shape};
use crate::tensor::Axes;
use crate::{DynTensor, Element, Inexact, Number, Ordered, Result, Tensor};

type Names = &'static [Option<&'static str>];

impl<E: Element> DynTensor<E> {
    /// An axis that has one of the `names` is never repeated.
    fn broadcast_named<F: Element>(
        &self,
        other: &DynTensor<F>,
        op: &'static str,
        names: [Names; 2],
    ) -> Result<(Self, DynTensor<F>)> {
        let rank = self.rank().max(other.rank());
        let side = |sizes: &[usize], names: Names, axis: usize| {
            let own = (axis + sizes.len()).checked_sub(rank);
            let size = own.map_or(1, |own| sizes[own]);
            (size, size == 1 && own.and_then(|own| *names.get(own)?).is_none())
        };
        let common =
            |axis| {
                match (
            side(self.sizes(), names[0], axis),
            side(other.sizes(), names[1], axis),
        ) {
            ((_, true), (size, _)) | ((size, _), (_, true)) => Ok(size),
            ((a, _), (b, _)) if a == b => Ok(a),
            _ => self.raw.refuse_with(
                &other.raw,
                op,
                "counting from the last axis, the sizes must be equal, or one must be an unnamed 1",
            ),
        }
            };
        let sizes = (0..rank).map(common).collect::<Result<Axes>>()?;
        Ok((self.broadcast(&sizes)?, other.broadcast(&sizes)?))
    }

    /// As [`Tensor::broadcast_with`].
    ///
    /// # Errors
    /// If the shapes do not broadcast.
    pub fn broadcast_with<F: Element>(&self, other: &DynTensor<F>) -> Result<(Self, DynTensor<F>)> {
        self.broadcast_named(other, "broadcast_with", [&[]; 2])
    }
}

type Both<S, T, E> = Tensor<<S as Broadcast<T>>::Out, E>;

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Both tensors as views of one shape, by NumPy's rules, for any op that takes equal shapes.
    ///
    /// Counting from the last axis, the dims must meet, or one must be 1. A named axis is never repeated.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (rows, columns) = Tensor::from([[1_i64], [2]]).broadcast_with(&Tensor::from([1_i64, 2, 3]));
    /// assert_eq!(rows.lt(&columns).to_array(), [[false, true, true], [false, false, true]]);
    /// ```
    ///
    /// # Panics
    /// If run-time sizes do not fit.
    #[track_caller]
    #[doc(alias = "broadcast_tensors")]
    pub fn broadcast_with<T: Shape, F: Element>(
        &self,
        other: &Tensor<T, F>,
    ) -> (Both<S, T, E>, Both<S, T, F>)
    where
        S: Broadcast<T>,
    {
        let (a, b) = or_panic(self.as_dyn().broadcast_named(
            other.as_dyn(),
            "broadcast_with",
            [S::NAMES, T::NAMES],
        ));
        (Tensor::of(Ok(a)), Tensor::of(Ok(b)))
    }
}

macro_rules! kin {
    ($($method:ident $own:ident $bound:ident $about:literal $result:literal;)*) => {$(
        impl<E: $bound> DynTensor<E> {
            #[doc = concat!("As [`Tensor::", stringify!($method), "`].")]
            ///
            /// # Errors
            /// If the shapes do not broadcast.
            pub fn $method(&self, other: &Self) -> Result<Self> {
                let (a, b) = self.broadcast_named(other, stringify!($method), [&[]; 2])?;
                a.raw.$own(b.raw).map(Self::from_raw)
            }
        }

        impl<S: Shape, E: $bound> Tensor<S, E> {
            #[doc = concat!($about, " of two tensors that are [broadcast with](Self::broadcast_with) each other.")]
            ///
            /// ```
            /// let (rows, columns) = (shapewise::Tensor::from([[2.0_f32], [4.0]]), shapewise::Tensor::from([1.0, 4.0]));
            #[doc = concat!("assert_eq!(rows.", stringify!($method), "(&columns).to_array(), ", $result, ");")]
            /// ```
            ///
            /// # Panics
            /// If run-time sizes do not fit.
            #[track_caller]
            pub fn $method<T: Shape>(&self, other: &Tensor<T, E>) -> Both<S, T, E>
            where
                S: Broadcast<T>,
            {
                let both = self.as_dyn().broadcast_named(other.as_dyn(), stringify!($method), [S::NAMES, T::NAMES]);
                Tensor::of(both.and_then(|(a, b)| a.raw.$own(b.raw)).map(DynTensor::from_raw))
            }
        }
    )*};
}

kin! {
    broadcast_add add Number "The sum" "[[3.0, 6.0], [5.0, 8.0]]";
    broadcast_sub sub Number "The difference" "[[1.0, -2.0], [3.0, 0.0]]";
    broadcast_mul mul Number "The product" "[[2.0, 8.0], [4.0, 16.0]]";
    broadcast_div div Inexact "The quotient" "[[2.0, 0.5], [4.0, 1.0]]";
    broadcast_maximum maximum Ordered "The larger elements" "[[2.0, 4.0], [4.0, 4.0]]";
    broadcast_minimum minimum Ordered "The smaller elements" "[[1.0, 2.0], [1.0, 4.0]]";
}
