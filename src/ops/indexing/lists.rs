//! Indexing by lists, as between brackets in Python: a negative index counts from the end.

use self::sealed::Lists;
use crate::error::or_panic;
use crate::shape::{Const, Dim, Dyn, IndexEach, IndexLeading, Shape};
use crate::tensor::Axes;
use crate::{DynTensor, Element, Result, Tensor};

type Indices = DynTensor<i64>;

/// The same places among `size` items, with none counted from the end. Those out of range stay so.
fn from_the_start(indices: &Indices, size: usize) -> Result<Indices> {
    let size = size as i64;
    (indices.lt(0)? & indices.ge(-size)?)?.choose((indices + size)?, indices)
}

impl<E: Element> DynTensor<E> {
    /// The items of `axis` at `indices`, whose axes take its place.
    fn items_at(&self, axis: usize, indices: &Indices) -> Result<Self> {
        let sizes = [&self.sizes()[..axis], indices.sizes(), &self.sizes()[axis + 1..]].concat();
        self.index_select(axis as isize, &from_the_start(&indices.flatten()?, self.sizes()[axis])?)?
            .reshape(&sizes)
    }

    /// Runs `index` if there are `lists`, and as many axes after the first `skipped`.
    fn indexing(
        &self,
        op: &'static str,
        skipped: usize,
        lists: &[&Indices],
        index: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        let shapes: Vec<_> = lists.iter().map(|list| list.sizes()).collect();
        self.composing(op, &shapes, || match lists.len() {
            0 => self.raw.refuse(op, "there are no lists of indices"),
            count if count + skipped > self.rank() => {
                self.raw.refuse(op, "there are more lists of indices than axes to index")
            }
            _ if shapes.iter().any(|shape| !shape.starts_with(&self.sizes()[..skipped])) => {
                self.raw.refuse(op, "each list of indices must start with the batch's axis")
            }
            _ => index(),
        })
    }

    /// As [`Tensor::take`].
    ///
    /// # Errors
    /// If an index is out of range.
    pub fn take(&self, indices: &Indices) -> Result<Self> {
        self.composing("take", &[indices.sizes()], || self.flatten()?.items_at(0, indices))
    }

    /// As [`Tensor::index_vector`].
    ///
    /// # Errors
    /// If there are no lists or too many, their shapes differ, or an index is out of range.
    pub fn index_vector(&self, lists: &[&Indices]) -> Result<Self> {
        self.indexing("index_vector", 0, lists, || {
            if lists.iter().any(|list| list.sizes() != lists[0].sizes()) {
                return self.raw.refuse("index_vector", "the lists of indices must have one shape");
            }
            let (leading, rest) = self.sizes().split_at(lists.len());
            let mut flat = Indices::zeros(&[])?;
            for (list, &size) in lists.iter().zip(leading) {
                // The look-up checks the range on this axis.
                flat = ((flat * size as i64)? + Indices::positions(size)?.items_at(0, list)?)?;
            }
            self.reshape(&[&[leading.iter().product()], rest].concat())?.items_at(0, &flat)
        })
    }

    /// As [`Tensor::index_outer`].
    ///
    /// # Errors
    /// If there are no lists or too many, or an index is out of range.
    pub fn index_outer(&self, lists: &[&Indices]) -> Result<Self> {
        self.indexing("index_outer", 0, lists, || {
            lists
                .iter()
                .enumerate()
                .try_rfold(self.clone(), |x, (axis, list)| x.items_at(axis, list))
        })
    }

    /// As [`Tensor::batched_index_vector`].
    ///
    /// # Errors
    /// If there are no lists or too many, their shapes do not fit, or an index is out of range.
    pub fn batched_index_vector(&self, lists: &[&Indices]) -> Result<Self> {
        self.indexing("batched_index_vector", 1, lists, || {
            let items =
                Indices::positions(self.sizes()[0])?.broadcast_along(&[0], lists[0].sizes())?;
            self.index_vector(&[&[&items], lists].concat())
        })
    }

    /// As [`Tensor::batched_index_select`].
    ///
    /// # Errors
    /// If the shapes do not fit, or an index is out of range.
    pub fn batched_index_select(&self, indices: &Indices) -> Result<Self> {
        self.composing("batched_index_select", &[indices.sizes()], || {
            self.batched_index_vector(&[indices])
        })
    }

    /// As [`Tensor::batched_index_outer`].
    ///
    /// # Errors
    /// If there are no lists or too many, one is not `[batch, count]`, or an index is out of range.
    pub fn batched_index_outer(&self, lists: &[&Indices]) -> Result<Self> {
        self.indexing("batched_index_outer", 1, lists, || {
            (1..).zip(lists).try_fold(self.clone(), |x, (axis, list)| match list.rank() {
                2 => x.move_axis(axis, 1)?.batched_index_select(list)?.move_axis(1, axis),
                _ => self
                    .raw
                    .refuse("batched_index_outer", "each list of indices must have two axes"),
            })
        })
    }

    /// As [`Tensor::batched_slice`].
    ///
    /// # Errors
    /// If the shapes do not fit, or a range does not lie in axis 1.
    pub fn batched_slice(&self, starts: &Indices, ends: &Indices) -> Result<(Self, Indices)> {
        const OP: &str = "batched_slice";
        self.composing(OP, &[starts.sizes(), ends.sizes()], || {
            let (&[batch, size, ..], true) = (
                self.sizes(),
                starts.sizes() == ends.sizes()
                    && *starts.sizes() == self.sizes()[..self.rank().min(1)],
            ) else {
                return self.raw.refuse(
                    OP,
                    "it needs [batch, items, ..], and a start and an end for each of the batch",
                );
            };
            let (from, to) = (starts.raw.read(OP).contiguous()?, ends.raw.read(OP).contiguous()?);
            let ranges: Vec<_> = from
                .dense::<i64>()
                .iter()
                .zip(to.dense::<i64>())
                .map(|(&start, &end)| start..end)
                .collect();
            if let Some(odd) = ranges.iter().find(|range| {
                !(0 <= range.start && range.start <= range.end && range.end <= size as i64)
            }) {
                return self
                    .raw
                    .refuse(OP, format!("{odd:?} does not lie in an axis of size {size}"));
            }
            let longest =
                ranges.iter().map(|range| (range.end - range.start) as usize).max().unwrap_or(0);
            let place =
                |at: usize| ranges[at / longest].clone().nth(at % longest).unwrap_or(size as i64);
            // What is past the end of a range reads an added item of zeros.
            let zeros: Axes = self.raw.sizes().with(1, 1);
            let padded = Self::concat([self, &Self::zeros(&zeros)?], 1)?;
            Ok((
                padded.batched_index_select(&Indices::from_fn(&[batch, longest], place)?)?,
                (ends - starts)?,
            ))
        })
    }
}

/// A tuple of one to four borrowed tensors of indices, each for one axis. They have one axis or, if
/// `BATCHED`, the batch's and one more.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of lists of indices",
    note = "write `(&rows, &columns)`, with tensors of `i64` that have one axis, or two for a batch"
)]
pub trait OuterIndices<const BATCHED: bool>: Lists {
    /// The number of lists, as a [`Const`].
    type Count;
    /// Any batch, and then the length of each list.
    type Shape: Shape;
}

mod sealed {
    pub trait Lists {
        fn lists(&self) -> Vec<&super::Indices>;
    }
}

macro_rules! outer {
    ($($count:literal ($($dim:ident $index:tt),*))*) => {$(
        impl<$($dim),*> Lists for ($(&Tensor<$dim, i64>,)*) {
            fn lists(&self) -> Vec<&Indices> {
                vec![$(self.$index.as_dyn()),*]
            }
        }
        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim),*> OuterIndices<false> for ($(&Tensor<($dim,), i64>,)*) {
            type Count = Const<$count>;
            type Shape = ($($dim,)*);
        }
        #[diagnostic::do_not_recommend]
        impl<Batch: Dim, $($dim: Dim),*> OuterIndices<true> for ($(&Tensor<(Batch, $dim), i64>,)*) {
            type Count = Const<$count>;
            type Shape = (Batch, $($dim,)*);
        }
    )*};
}
outer!(1 (A 0) 2 (A 0, B 1) 3 (A 0, B 1, C 2) 4 (A 0, B 1, C 2, D 3));

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The elements at these row-major positions. A negative one counts from the end.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([[1_i64, 2], [3, 4]]).take(&Tensor::from([2, -1])).to_vec(), [3, 4]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range.
    #[track_caller]
    pub fn take<T: Shape>(&self, indices: &Tensor<T, i64>) -> Tensor<T, E> {
        Tensor::of(self.as_dyn().take(indices.as_dyn()))
    }

    /// Python's `x[i, j]`: the lists index the first axes, and are walked together. A negative
    /// index counts from the end.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (rows, columns) = (Tensor::from([0, 1, 1]), Tensor::from([1, 0, -1]));
    /// assert_eq!(Tensor::from([[1_i64, 2], [3, 4]]).index_vector([&rows, &columns]).to_vec(), [2, 3, 4]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "vindex")]
    pub fn index_vector<T: Shape, const N: usize>(
        &self,
        lists: [&Tensor<T, i64>; N],
    ) -> Tensor<<S as IndexLeading<N, T>>::Out, E>
    where
        S: IndexLeading<N, T>,
    {
        Tensor::of(self.as_dyn().index_vector(&lists.map(Tensor::as_dyn)))
    }

    /// Every combination of the indices in `lists`, which index the first axes. A negative index
    /// counts from the end.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (rows, columns) = (Tensor::from([1]), Tensor::from([2, 0]));
    /// assert_eq!(Tensor::from([[1_i64, 2, 3], [4, 5, 6]]).index_outer((&rows, &columns)).to_array(), [[6, 4]]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range.
    #[track_caller]
    #[doc(alias = "oindex", alias = "ix_")]
    pub fn index_outer<L, const N: usize>(
        &self,
        lists: L,
    ) -> Tensor<<S as IndexLeading<N, L::Shape>>::Out, E>
    where
        L: OuterIndices<false, Count = Const<N>>,
        S: IndexLeading<N, L::Shape>,
    {
        Tensor::of(self.as_dyn().index_outer(&lists.lists()))
    }

    /// For each item of the batch on axis 0, its own items at `indices` along axis 1.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[1_i64, 2, 3], [4, 5, 6]]);
    /// assert_eq!(x.batched_index_select(&Tensor::from([[2], [0]])).to_array(), [[3], [4]]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "batch_index_select")]
    pub fn batched_index_select<T: Shape>(
        &self,
        indices: &Tensor<T, i64>,
    ) -> Tensor<<S as IndexEach<1, T>>::Out, E>
    where
        S: IndexEach<1, T>,
    {
        Tensor::of(self.as_dyn().batched_index_select(indices.as_dyn()))
    }

    /// [`index_vector`](Self::index_vector) for each item of the batch on axis 0, with its own indices.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[[1_i64, 2], [3, 4]], [[5, 6], [7, 8]]]);
    /// let (rows, columns) = (Tensor::from([1, 0]), Tensor::from([0, 1]));
    /// assert_eq!(x.batched_index_vector([&rows, &columns]).to_vec(), [3, 6]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "batch_vindex")]
    pub fn batched_index_vector<T: Shape, const N: usize>(
        &self,
        lists: [&Tensor<T, i64>; N],
    ) -> Tensor<<S as IndexEach<N, T>>::Out, E>
    where
        S: IndexEach<N, T>,
    {
        Tensor::of(self.as_dyn().batched_index_vector(&lists.map(Tensor::as_dyn)))
    }

    /// [`index_outer`](Self::index_outer) for each item of the batch on axis 0, with its own indices.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[[1_i64, 2], [3, 4]], [[5, 6], [7, 8]]]);
    /// let (rows, columns) = (Tensor::from([[1], [0]]), Tensor::from([[1, 0], [0, 0]]));
    /// assert_eq!(x.batched_index_outer((&rows, &columns)).to_array(), [[[4, 3]], [[5, 5]]]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "batch_oindex")]
    pub fn batched_index_outer<L, const N: usize>(
        &self,
        lists: L,
    ) -> Tensor<<S as IndexEach<N, L::Shape>>::Out, E>
    where
        L: OuterIndices<true, Count = Const<N>>,
        S: IndexEach<N, L::Shape>,
    {
        Tensor::of(self.as_dyn().batched_index_outer(&lists.lists()))
    }

    /// For each item of the batch on axis 0, its own range of axis 1, padded with zeros to the
    /// longest; and the lengths.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[1_i64, 2, 3], [4, 5, 6]]);
    /// let (parts, lengths) = x.batched_slice(&Tensor::from([1, 0]), &Tensor::from([3, 1]));
    /// assert_eq!((parts.to_vec(), lengths.to_vec()), (vec![2, 3, 4, 0], vec![2, 1]));
    /// ```
    ///
    /// # Panics
    /// If a range does not lie in the axis, or `Dyn` sizes differ.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "it shows both results")]
    pub fn batched_slice<B: Dim>(
        &self,
        starts: &Lengths<B>,
        ends: &Lengths<B>,
    ) -> (Tensor<<S as IndexEach<1, (B, Dyn)>>::Out, E>, Lengths<B>)
    where
        S: IndexEach<1, (B, Dyn)>,
    {
        let (parts, lengths) =
            or_panic(self.as_dyn().batched_slice(starts.as_dyn(), ends.as_dyn()));
        (Tensor::of(Ok(parts)), Tensor::of(Ok(lengths)))
    }
}

type Lengths<B> = Tensor<(B,), i64>;
