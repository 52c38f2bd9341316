//! Cutting a tensor into parts along an axis. The parts are views.

use shapewise_macros::extension;

use self::sealed::Sizes;
use crate::error::or_panic;
use crate::shape::{Chunk, Dim, Dyn, HasAxis, Shape, assert_layout};
use crate::{DynTensor, Element, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// The parts that have these `sizes`, which come from a count that fits the axis.
    fn cut(&self, axis: isize, count: usize, size: impl Fn(usize) -> usize) -> Result<Vec<Self>> {
        let (mut parts, mut start) = (Vec::new(), 0);
        parts.try_reserve_exact(count).map_err(|_| crate::Error::too_large(&[count]))?;
        for len in (0..count).map(size) {
            parts.push(self.narrow(axis, start, len)?);
            start += len;
        }
        Ok(parts)
    }

    /// As [`Tensor::split`].
    ///
    /// # Errors
    /// If there is no such axis, or the sizes do not add up to it.
    pub fn split(&self, axis: isize, sizes: &[usize]) -> Result<Vec<Self>> {
        let size = self.sizes()[self.raw.axis("split", axis)?];
        if sizes.iter().try_fold(0, |total: usize, &part| total.checked_add(part)) != Some(size) {
            return self.raw.refuse(
                "split",
                format!("{sizes:?} do not add up to the {size} items on axis {axis}"),
            );
        }
        self.cut(axis, sizes.len(), |index| sizes[index])
    }

    /// As [`Tensor::split_every`].
    ///
    /// # Errors
    /// If there is no such axis, or `len` is 0.
    pub fn split_every(&self, axis: isize, len: usize) -> Result<Vec<Self>> {
        let size = self.sizes()[self.raw.axis("split_every", axis)?];
        if len == 0 {
            return self.raw.refuse("split_every", "the parts must have at least 1 item");
        }
        self.cut(axis, size.div_ceil(len).max(1), |index| len.min(size - index * len))
    }

    /// At most `count` parts along `axis`, all equal but perhaps the last, as PyTorch's.
    ///
    /// # Errors
    /// If there is no such axis, or `count` is 0.
    pub fn chunk(&self, axis: isize, count: usize) -> Result<Vec<Self>> {
        match self.sizes()[self.raw.axis("chunk", axis)?] {
            _ if count == 0 => self.raw.refuse("chunk", "there must be at least 1 chunk"),
            0 => self.cut(axis, count, |_| 0),
            size => self.split_every(axis, size.div_ceil(count)),
        }
    }

    /// As [`Tensor::unbind`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn unbind(&self, axis: isize) -> Result<Vec<Self>> {
        let size = self.sizes()[self.raw.axis("unbind", axis)?];
        self.cut(axis, size, |_| 1)?.iter().map(|item| item.squeeze(axis)).collect()
    }
}

/// A tuple of two to six dims: the sizes of the parts of axis `AXIS` of a `Tensor<S, E>`.
pub trait Parts<S, E, const AXIS: isize>: Shape + Sizes<S, E, AXIS> {}

mod sealed {
    pub trait Sizes<S, E, const AXIS: isize> {
        /// A tuple with a tensor for each size.
        type Tensors;
        fn typed(parts: Vec<crate::DynTensor<E>>) -> Self::Tensors;
    }
}

macro_rules! parts {
    ($(($($dim:ident $index:tt),*))*) => {$(
        impl<S: HasAxis<AXIS>, E: Element, $($dim: Dim,)* const AXIS: isize> Parts<S, E, AXIS> for ($($dim,)*) {}
        impl<S: HasAxis<AXIS>, E: Element, $($dim: Dim,)* const AXIS: isize> Sizes<S, E, AXIS> for ($($dim,)*) {
            type Tensors = ($(Tensor<S::With<$dim>, E>,)*);

            fn typed(parts: Vec<DynTensor<E>>) -> Self::Tensors {
                ($(Tensor::of(Ok(parts[$index].clone())),)*)
            }
        }
    )*};
}

parts! {
    (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, T 4)
    (A 0, B 1, C 2, D 3, T 4, U 5)
}

#[track_caller]
fn all_typed<S: Shape, E: Element>(parts: Result<Vec<DynTensor<E>>>) -> Vec<Tensor<S, E>> {
    or_panic(parts.and_then(|parts| parts.into_iter().map(DynTensor::typed).collect()))
}

type Chunks<S, E, const AXIS: isize, const N: usize> =
    [Tensor<<S as HasAxis<AXIS>>::With<<<S as HasAxis<AXIS>>::Dim as Chunk<N>>::Out>, E>; N];

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Parts of `len` items along `AXIS`. The last may have fewer.
    ///
    /// ```
    /// let parts = shapewise::Tensor::from([1_i64, 2, 3]).split_every::<0>(2);
    /// assert_eq!((parts[0].to_vec(), parts[1].to_vec()), (vec![1, 2], vec![3]));
    /// ```
    ///
    /// # Panics
    /// If `len` is 0.
    #[track_caller]
    pub fn split_every<const AXIS: isize>(&self, len: usize) -> Vec<Tensor<S::With<Dyn>, E>>
    where
        S: HasAxis<AXIS>,
    {
        all_typed(self.as_dyn().split_every(AXIS, len))
    }

    /// `N` equal parts along `AXIS`.
    ///
    /// ```
    /// let [left, right] = shapewise::Tensor::from([1_i64, 2, 3, 4]).chunk::<0, 2>();
    /// assert_eq!((left.to_array(), right.to_array()), ([1, 2], [3, 4]));
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size is not a multiple of `N`.
    #[track_caller]
    pub fn chunk<const AXIS: isize, const N: usize>(&self) -> Chunks<S, E, AXIS, N>
    where
        S: HasAxis<AXIS, Dim: Chunk<N>>,
    {
        let size = self.sizes()[or_panic(self.raw().axis("chunk", AXIS))];
        let parts = all_typed(match size.is_multiple_of(N) {
            true => self.as_dyn().chunk(AXIS, N),
            false => self
                .raw()
                .refuse("chunk", format!("{size} items do not split into {N} equal chunks")),
        });
        std::array::from_fn(|index| parts[index].clone())
    }

    /// Each item along `AXIS`, without that axis.
    ///
    /// ```
    /// let columns = shapewise::Tensor::from([[1_i64, 2], [3, 4]]).unbind::<1>();
    /// assert_eq!((columns[0].to_array(), columns[1].to_array()), ([1, 3], [2, 4]));
    /// ```
    #[track_caller]
    pub fn unbind<const AXIS: isize>(&self) -> Vec<Tensor<S::Without, E>>
    where
        S: HasAxis<AXIS>,
    {
        all_typed(self.as_dyn().unbind(AXIS))
    }
}

/// A tensor's `split`, into parts of the sizes `P`.
#[extension(Split)]
impl<S: Shape, E: Element, P: Shape> Tensor<S, E> {
    /// A tuple of parts of these `sizes` along `AXIS`. `cargo build` checks that static ones add up, and with [`split!`](crate::split) `cargo check` does.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (head, tail) = Tensor::from([1_i64, 2, 3]).split::<0>((Const::<1>, Const::<2>));
    /// assert_eq!((head.to_array(), tail.to_array()), ([1], [2, 3]));
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes do not add up.
    #[track_caller]
    #[doc(alias = "split_with_sizes")]
    fn split<const AXIS: isize>(&self, sizes: P) -> <P as Sizes<S, E, AXIS>>::Tensors
    where
        S: HasAxis<AXIS>,
        P: Parts<S, E, AXIS>,
    {
        const { assert_layout::splits::<(S::Dim,), P>() };
        P::typed(or_panic(self.as_dyn().split(AXIS, sizes.sizes().as_ref())))
    }
}
