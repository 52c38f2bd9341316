//! Sorting, and the largest or smallest few.

use crate::error::or_panic;
use crate::graph::Op;
use crate::kernels::reduce::sort::order;
use crate::shape::{Const, Dim, HasAxis, Shape, assert};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_ordered,
};
use crate::{DType, DynTensor, Ordered, Result, Tensor};

/// Which way to sort. NaN is larger than every number, and equal elements keep their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SortOrder {
    /// The smallest first.
    #[default]
    Ascending,
    /// The largest first.
    Descending,
}

/// The positions along `axis`, of which the first `keep` are in sorted order.
#[derive(Debug)]
pub(crate) struct ArgSort {
    pub axis: usize,
    pub descending: bool,
    pub keep: usize,
}

impl Function for ArgSort {
    fn name(&self) -> &'static str {
        "sort"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::ArgSort { axis: self.axis, descending: self.descending, keep: self.keep })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let axes = inputs[0].layout.order_along(self.axis);
        let (x, len) = (inputs[0].arranged(&axes)?, inputs[0].sizes()[self.axis]);
        let mut out = Array::unwritten(DType::I64, x.sizes(), &axes)?;
        with_ordered!(x.dtype(), |T| threads::for_each_item(
            out.dense_mut(),
            len,
            40 * len,
            |row, out| {
                order(&x.dense::<T>()[row * len..][..len], self.descending, self.keep, out);
            }
        ));
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("positions have no gradient")
    }
}

impl<E: Ordered> DynTensor<E> {
    /// The positions of the first `keep` elements in `order`, or of all.
    fn first_positions(
        &self,
        op: &'static str,
        axis: isize,
        order: SortOrder,
        keep: Option<usize>,
    ) -> Result<DynTensor<i64>> {
        let index = self.raw.axis(op, axis)?;
        let (size, descending) = (self.sizes()[index], order == SortOrder::Descending);
        match keep.unwrap_or(size) {
            keep if keep > size => self
                .raw
                .refuse(op, format!("cannot take {keep} of the {size} items on axis {axis}")),
            keep => self.through(|x| {
                RawTensor::apply(ArgSort { axis: index, descending, keep }, [x])?
                    .narrow(op, axis, 0, keep)
            }),
        }
    }

    /// As [`Tensor::argsort`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn argsort(&self, axis: isize, order: SortOrder) -> Result<DynTensor<i64>> {
        self.first_positions("argsort", axis, order, None)
    }

    /// As [`Tensor::sort`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn sort(&self, axis: isize, order: SortOrder) -> Result<(Self, DynTensor<i64>)> {
        let positions = self.first_positions("sort", axis, order, None)?;
        Ok((self.gather(axis, &positions)?, positions))
    }
}

impl<S: Shape, E: Ordered> Tensor<S, E> {
    /// The positions along `AXIS` that put its elements in `order`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([5_i64, 9, 1]).argsort::<0>(SortOrder::Descending).to_vec(), [1, 0, 2]);
    /// ```
    #[track_caller]
    pub fn argsort<const AXIS: isize>(&self, order: SortOrder) -> Tensor<S, i64>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::of(self.as_dyn().argsort(AXIS, order))
    }

    /// The elements in `order` along `AXIS`, and the positions that they came from.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (values, positions) = Tensor::from([5_i64, 9, 1]).sort::<0>(SortOrder::Ascending);
    /// assert_eq!((values.to_vec(), positions.to_vec()), (vec![1, 5, 9], vec![2, 0, 1]));
    /// ```
    #[track_caller]
    pub fn sort<const AXIS: isize>(&self, order: SortOrder) -> (Self, Tensor<S, i64>)
    where
        S: HasAxis<AXIS>,
    {
        let (values, positions) = or_panic(self.as_dyn().sort(AXIS, order));
        (Tensor::of(Ok(values)), Tensor::of(Ok(positions)))
    }
}

type Few<S, E> = (Tensor<S, E>, Tensor<S, i64>);

macro_rules! extremes {
    ($($(#[$doc:meta])* $method:ident $order:ident $example:literal;)*) => {
        impl<E: Ordered> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If there is no such axis, or it has fewer items.
            pub fn $method(&self, axis: isize, count: usize) -> Result<(Self, DynTensor<i64>)> {
                let positions = self.first_positions(stringify!($method), axis, SortOrder::$order, Some(count))?;
                Ok((self.gather(axis, &positions)?, positions))
            }
        )*}

        impl<S: Shape, E: Ordered> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let (values, positions) = shapewise::Tensor::from([5_i64, 9, 1]).", stringify!($method), "::<0, 2>();")]
            #[doc = concat!("assert_eq!((values.to_array(), positions.to_array()), ", $example, ");")]
            /// ```
            ///
            /// # Panics
            /// If a `Dyn` axis has fewer items.
            #[track_caller]
            pub fn $method<const AXIS: isize, const K: usize>(&self) -> Few<S::With<Const<K>>, E>
            where
                S: HasAxis<AXIS>,
            {
                const { assert::narrows(S::Dim::SIZE, K) };
                let (values, positions) = or_panic(self.as_dyn().$method(AXIS, K));
                (Tensor::of(Ok(values)), Tensor::of(Ok(positions)))
            }
        )*}
    };
}

extremes! {
    /// The largest few elements along an axis, the largest first, and their positions.
    topk Descending "([9, 5], [1, 0])";
    /// The smallest few elements along an axis, the smallest first, and their positions.
    bottomk Ascending "([1, 5], [2, 0])";
}
