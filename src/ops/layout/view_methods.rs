//! The public methods of the views.

use std::ops::{Bound, RangeBounds};

use crate::ops::create::constructors::infer_sizes;
use crate::shape::assert_layout::{self, Reshaping, Sources};
use crate::shape::{
    Const, Count, Dim, Dyn, FlattenFrom, HasAxis, MAX_RANK, Shape, Squeeze, StaticShape, Transpose,
    Unsqueeze, assert,
};
use crate::tensor::RawTensor;
use crate::{DynTensor, Element, Result, Tensor};

fn slice(x: RawTensor, axis: isize, range: (Bound<&usize>, Bound<&usize>)) -> Result<RawTensor> {
    let start = match range.0 {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.1 {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => x.sizes()[x.axis("slice", axis)?].max(start),
    };
    match end.checked_sub(start) {
        Some(len) => x.narrow("slice", axis, start, len),
        None => x.refuse("slice", format!("{start}..{end} ends before it starts")),
    }
}

/// Refuses to move a named axis. The compiler has checked that where the sizes before it are static.
fn reshape_in_place(x: &RawTensor, sizes: &[usize], shared: Sources) -> Result<RawTensor> {
    let (own, before) = (x.sizes(), |sizes: &[usize], axis| {
        sizes[..axis].iter().fold(1, |product: usize, &size| product.saturating_mul(size))
    });
    let moves = |(axis, source): (usize, &Option<usize>)| {
        source.is_some_and(|source| before(&own, source) != before(sizes, axis))
    };
    match shared.iter().enumerate().position(moves) {
        Some(axis) if x.array.len() > 0 => x.refuse("reshape", format!("the named axis {axis} of {sizes:?} would be mixed with others, where `rearrange!` would move it")),
        _ => x.clone().reshape(sizes),
    }
}

fn reshape_by(
    x: &RawTensor,
    Reshaping { sizes, shared, keeps_unknowns }: Reshaping,
) -> Result<RawTensor> {
    let (own, mut known) = (x.sizes(), [None; MAX_RANK]);
    for (axis, size) in sizes.iter().enumerate() {
        known[axis] = size
            .or_else(|| shared[axis].or(keeps_unknowns.then_some(axis)).map(|source| own[source]));
    }
    reshape_in_place(x, &infer_sizes("reshape", &own, &known[..sizes.len()])?, shared)
}

/// Views share the tensor's storage. Axes count from either end: 0 is the first and -1 the last.
impl<E: Element> DynTensor<E> {
    /// The same elements, in row-major order, under other sizes. It copies only if it must.
    ///
    /// # Errors
    /// If the number of elements differs.
    #[doc(alias = "view")]
    pub fn reshape(&self, sizes: &[usize]) -> Result<Self> {
        self.raw.clone().reshape(sizes).map(Self::from_raw)
    }

    /// All elements along one axis.
    ///
    /// # Errors
    /// If a copy is needed and does not fit in memory.
    pub fn flatten(&self) -> Result<Self> {
        self.reshape(&[self.len()])
    }

    /// Merges `axis` and all after it into one.
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn flatten_from(&self, axis: isize) -> Result<Self> {
        self.raw.clone().flatten_from(axis).map(Self::from_raw)
    }

    /// Removes an axis of size 1.
    ///
    /// # Errors
    /// If there is no such axis, or it has another size.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        self.raw.clone().squeeze(axis).map(Self::from_raw)
    }

    /// Adds an axis of size 1, which becomes the result's `axis`.
    ///
    /// # Errors
    /// If the result would have no such axis, or over six.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        self.raw.clone().unsqueeze(axis).map(Self::from_raw)
    }

    /// Swaps two axes.
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        self.raw.clone().transpose(a, b).map(Self::from_raw)
    }

    /// Puts the axes in the order that `axes` lists.
    ///
    /// # Errors
    /// Unless it names each axis once.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        self.raw.clone().permute(axes).map(Self::from_raw)
    }

    /// Repeats the tensor along new leading axes and along those of size 1, without copying.
    ///
    /// # Errors
    /// If, counting from the last axis, one of its sizes is neither 1 nor that of `sizes`.
    #[doc(alias = "expand")]
    pub fn broadcast(&self, sizes: &[usize]) -> Result<Self> {
        self.raw.clone().broadcast(sizes).map(Self::from_raw)
    }

    /// The `len` items from `start` on along `axis`.
    ///
    /// # Errors
    /// If there is no such axis, or it is too short.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        self.raw.clone().narrow("narrow", axis, start, len).map(Self::from_raw)
    }

    /// The items of `range` along `axis`.
    ///
    /// # Errors
    /// If there is no such axis, or the range does not lie in it.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        slice(self.raw.clone(), axis, (range.start_bound(), range.end_bound())).map(Self::from_raw)
    }

    /// The item at `index` along `axis`, without that axis.
    ///
    /// # Errors
    /// If there is no such axis or item.
    pub fn select(&self, axis: isize, index: usize) -> Result<Self> {
        self.raw.clone().select(axis, index).map(Self::from_raw)
    }

    /// As [`Tensor::select_last`].
    ///
    /// # Errors
    /// If there is no such axis, or it is empty.
    pub fn select_last(&self, axis: isize) -> Result<Self> {
        self.select(axis, self.sizes()[self.raw.axis("select_last", axis)?].saturating_sub(1))
    }

    /// The same tensor, stored in row-major order. No op requires this.
    ///
    /// # Errors
    /// If a copy is needed and does not fit in memory.
    pub fn contiguous(&self) -> Result<Self> {
        self.raw.clone().contiguous().map(Self::from_raw)
    }
}

/// Views share the tensor's storage. Axes count from either end: 0 is the first and -1 the last.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// The same elements, in row-major order, under the shape `T`. It copies only if it must.
    ///
    /// A named axis of both shapes keeps its size, and must keep its place in that order. Of other run-time sizes `T` may have
    /// one, which the number of elements decides, or have them on just the axes where this tensor does.
    ///
    /// It needs no bounds. A wrong static count is an error in `cargo build`, and with [`reshape!`](crate::reshape) in `cargo check`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, 6]>::zeros();
    /// assert_eq!(x.reshape::<s![Dyn, 4]>().sizes(), [3, 4]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes make the number of elements differ.
    #[track_caller]
    #[doc(alias = "view")]
    pub fn reshape<T: Shape>(&self) -> Tensor<T, E> {
        Tensor::from_op(reshape_by(self.raw(), const { assert_layout::reshapes::<S, T>() }))
    }

    /// [`reshape`](Self::reshape) with the shape as a value, which allows any `Dyn` sizes.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, 6]>::zeros();
    /// let y: Tensor<s![Dyn, Dyn, 2]> = x.reshape_to((Dyn(3), Dyn(2), Const));
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes make the number of elements differ.
    #[track_caller]
    pub fn reshape_to<T: Shape>(&self, shape: T) -> Tensor<T, E> {
        Tensor::from_op(reshape_in_place(
            self.raw(),
            shape.sizes().as_ref(),
            const { assert_layout::reshapes_to::<S, T>() },
        ))
    }

    /// All elements along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Tensor<(<S as Count>::Out,), E>
    where
        S: Count,
    {
        Tensor::from_op(self.raw().clone().reshape(&[self.len()]))
    }

    /// Merges `AXIS` and all after it into one.
    #[track_caller]
    pub fn flatten_from<const AXIS: isize>(&self) -> Tensor<<S as FlattenFrom<AXIS>>::Out, E>
    where
        S: FlattenFrom<AXIS>,
    {
        Tensor::from_op(self.raw().clone().flatten_from(AXIS))
    }

    /// Removes an axis of size 1.
    ///
    /// # Panics
    /// If its size is `Dyn` and not 1.
    #[track_caller]
    pub fn squeeze<const AXIS: isize>(&self) -> Tensor<<S as Squeeze<AXIS>>::Out, E>
    where
        S: Squeeze<AXIS>,
    {
        let () = S::CHECK;
        Tensor::from_op(self.raw().clone().squeeze(AXIS))
    }

    /// Adds an axis of size 1, which becomes the result's `AXIS`.
    #[track_caller]
    pub fn unsqueeze<const AXIS: isize>(&self) -> Tensor<<S as Unsqueeze<AXIS>>::Out, E>
    where
        S: Unsqueeze<AXIS>,
    {
        Tensor::from_op(self.raw().clone().unsqueeze(AXIS))
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose<const A: isize, const B: isize>(
        &self,
    ) -> Tensor<<S as Transpose<A, B>>::Out, E>
    where
        S: Transpose<A, B>,
    {
        Tensor::from_op(self.raw().clone().transpose(A, B))
    }

    /// Repeats the tensor along new leading axes and along those of size 1, without copying.
    ///
    /// Like [`reshape`](Self::reshape), it needs no bounds and is checked by `cargo build`. [`broadcast!`](crate::broadcast) is checked by `cargo check`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let rows = Tensor::<s![2, 3]>::zeros() + Tensor::from([1.0, 2.0, 3.0]).broadcast::<s![2, 3]>();
    /// assert_eq!(rows.to_vec(), [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    /// ```
    ///
    /// # Panics
    /// If one of its `Dyn` sizes is neither 1 nor the size that `T` has there.
    #[track_caller]
    #[doc(alias = "expand")]
    pub fn broadcast<T: StaticShape>(&self) -> Tensor<T, E> {
        const { assert_layout::broadcasts::<S, T>() };
        Tensor::from_op(self.raw().clone().broadcast(T::default().sizes().as_ref()))
    }

    /// [`broadcast`](Self::broadcast) with the shape as a value, such as another tensor's.
    ///
    /// # Panics
    /// If `Dyn` sizes do not fit.
    #[track_caller]
    #[doc(alias = "expand_as")]
    pub fn broadcast_to<T: Shape>(&self, shape: T) -> Tensor<T, E> {
        const { assert_layout::broadcasts::<S, T>() };
        Tensor::from_op(self.raw().clone().broadcast(shape.sizes().as_ref()))
    }

    /// The `LEN` items from `start` on along `AXIS`.
    ///
    /// # Panics
    /// If the axis is too short.
    #[track_caller]
    pub fn narrow<const AXIS: isize, const LEN: usize>(
        &self,
        start: usize,
    ) -> Tensor<S::With<Const<LEN>>, E>
    where
        S: HasAxis<AXIS>,
    {
        const { assert::narrows(S::Dim::SIZE, LEN) };
        Tensor::from_op(self.raw().clone().narrow("narrow", AXIS, start, LEN))
    }

    /// The items of `range` along `AXIS`.
    ///
    /// # Panics
    /// If the range does not lie in the axis.
    #[track_caller]
    pub fn slice<const AXIS: isize>(
        &self,
        range: impl RangeBounds<usize>,
    ) -> Tensor<S::With<Dyn>, E>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::from_op(slice(self.raw().clone(), AXIS, (range.start_bound(), range.end_bound())))
    }

    /// The item at `index` along `AXIS`, without that axis.
    ///
    /// # Panics
    /// If there is no such item.
    #[track_caller]
    pub fn select<const AXIS: isize>(&self, index: usize) -> Tensor<S::Without, E>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::from_op(self.raw().clone().select(AXIS, index))
    }

    /// The last item along `AXIS`, without that axis: PyTorch's `x[:, -1]`.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2], [3, 4]]).select_last::<1>().to_vec(), [2, 4]);
    /// ```
    ///
    /// # Panics
    /// If the axis is empty.
    #[track_caller]
    pub fn select_last<const AXIS: isize>(&self) -> Tensor<S::Without, E>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::of(self.as_dyn().select_last(AXIS))
    }

    /// The same tensor, stored in row-major order. No op requires this.
    #[track_caller]
    pub fn contiguous(&self) -> Self {
        Self::from_op(self.raw().clone().contiguous())
    }
}
