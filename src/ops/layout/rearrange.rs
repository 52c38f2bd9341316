//! Reversing, rotating and repeating the items of an axis.

use shapewise_macros::extension;

use crate::shape::{AxisList, Const, Dim, Dyn, HasAxes, HasAxis, Meet, Repeat, Shape, Times};
use crate::tensor::Axes;
use crate::{DynTensor, Element, Error, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::flip`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        let size = self.sizes()[self.raw.axis("flip", axis)?];
        self.index_select(axis, &DynTensor::from_fn(&[size], |at| (size - 1 - at) as i64)?)
    }

    /// As [`Tensor::roll`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn roll(&self, axis: isize, shift: isize) -> Result<Self> {
        let size = self.sizes()[self.raw.axis("roll", axis)?];
        let start = size - shift.checked_rem_euclid(size as isize).unwrap_or(0).unsigned_abs();
        Self::concat([&self.slice(axis, start..)?, &self.slice(axis, ..start)?], axis)
    }

    /// As [`Tensor::flip_axes`].
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn flip_axes(&self, axes: &[isize]) -> Result<Self> {
        self.raw.axes("flip", axes)?;
        axes.iter().try_fold(self.clone(), |x, &axis| x.flip(axis))
    }

    /// As [`Tensor::roll_axes`].
    ///
    /// # Errors
    /// If an axis is out of range or named twice, or there is not a shift for each.
    pub fn roll_axes(&self, axes: &[isize], shifts: &[isize]) -> Result<Self> {
        if self.raw.axes("roll", axes)?.len() != shifts.len() {
            return self.raw.refuse("roll", format!("each of the axes {axes:?} needs one shift"));
        }
        axes.iter().zip(shifts).try_fold(self.clone(), |x, (&axis, &shift)| x.roll(axis, shift))
    }

    /// Repeats the whole of `axis`, or if `each` every item of it, `count` times.
    fn repeated(&self, axis: usize, count: usize, each: bool) -> Result<Self> {
        if count == 1 {
            return Ok(self.clone());
        }
        let (sizes, [outer, size, inner]) = (self.raw.sizes(), self.raw.sizes().around(axis));
        let (outer, inner) = if each { (outer * size, inner) } else { (outer, size * inner) };
        let longer = sizes.with(axis, size.saturating_mul(count));
        let repeated = self.reshape(&[outer, 1, inner])?.broadcast(&[outer, count, inner]);
        repeated.map_err(|_| Error::too_large(&longer))?.reshape(&longer)
    }

    /// As [`Tensor::repeat`]. If there are fewer counts than axes, they are for the last ones; if
    /// there are more, the tensor gains axes in front.
    ///
    /// # Errors
    /// If there are over six counts, or the result does not fit in memory.
    #[doc(alias = "tile")]
    pub fn repeat(&self, counts: &[usize]) -> Result<Self> {
        let added = Axes::new("repeat", counts)?.len().saturating_sub(self.rank());
        let grown = self.reshape(&[&vec![1; added], self.sizes()].concat())?;
        (0..grown.rank())
            .rev()
            .zip(counts.iter().rev())
            .try_fold(grown, |x, (axis, &count)| x.repeated(axis, count, false))
    }

    /// As [`Tensor::repeat_interleave`].
    ///
    /// # Errors
    /// If there is no such axis, or the result does not fit in memory.
    pub fn repeat_interleave(&self, axis: isize, count: usize) -> Result<Self> {
        self.repeated(self.raw.axis("repeat_interleave", axis)?, count, true)
    }

    /// As [`Tensor::repeat_interleave_by`].
    ///
    /// # Errors
    /// If there is no such axis, or there is not a count of 0 or more for each of its items.
    pub fn repeat_interleave_by(&self, axis: isize, counts: &DynTensor<i64>) -> Result<Self> {
        const OP: &str = "repeat_interleave_by";
        let size = self.sizes()[self.raw.axis(OP, axis)?];
        let array = counts.raw.read(OP).contiguous()?;
        let each = array.dense::<i64>().iter().map(|&count| usize::try_from(count).ok());
        let total =
            each.clone().try_fold(0, |total: usize, count| Some(total.saturating_add(count?)));
        let (Some(total), true) = (total, counts.sizes() == [size]) else {
            return self.raw.refuse_with(
                &counts.raw,
                OP,
                format!("each item on axis {axis} needs a count of 0 or more"),
            );
        };
        let mut sources =
            (0..).zip(each.flatten()).flat_map(|(item, count)| std::iter::repeat_n(item, count));
        self.index_select(axis, &DynTensor::from_fn(&[total], |_| sources.next().unwrap_or(0))?)
    }
}

type Longer<S, const AXIS: isize, const N: usize> =
    <S as HasAxis<AXIS>>::With<<<S as HasAxis<AXIS>>::Dim as Times<Const<N>>>::Out>;

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The items along `AXIS` in reverse order.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1_i64, 2, 3]).flip::<0>().to_vec(), [3, 2, 1]);
    /// ```
    #[track_caller]
    pub fn flip<const AXIS: isize>(&self) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().flip(AXIS))
    }

    /// The items along `AXIS` moved `shift` places on. Those that leave at one end come in at the other.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1_i64, 2, 3]).roll::<0>(1).to_vec(), [3, 1, 2]);
    /// ```
    #[track_caller]
    pub fn roll<const AXIS: isize>(&self, shift: isize) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().roll(AXIS, shift))
    }

    /// [`flip`](Self::flip) along several [axes](crate::axes).
    #[track_caller]
    pub fn flip_axes<L: AxisList>(&self) -> Self
    where
        S: HasAxes<L>,
    {
        Self::of(self.as_dyn().flip_axes(L::numbers::<S>().as_ref()))
    }

    /// [`roll`](Self::roll) along several [axes](crate::axes), with an array of a shift for each.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([[1_i64, 2, 3], [4, 5, 6]]).roll_axes::<axes![0, 1]>([1, -1]);
    /// assert_eq!(y.to_array(), [[5, 6, 4], [2, 3, 1]]);
    /// ```
    #[track_caller]
    pub fn roll_axes<L: AxisList>(&self, shifts: L::Each<isize>) -> Self
    where
        S: HasAxes<L>,
    {
        Self::of(self.as_dyn().roll_axes(L::numbers::<S>().as_ref(), shifts.as_ref()))
    }

    /// Copies of the tensor side by side: as many along each axis as `counts` says.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([[1_i64, 2]]).repeat((Const::<2>, Const::<2>));
    /// assert_eq!(y.to_array(), [[1, 2, 1, 2], [1, 2, 1, 2]]);
    /// ```
    #[track_caller]
    #[doc(alias = "tile")]
    pub fn repeat<T: Shape>(&self, counts: T) -> Tensor<<S as Repeat<T>>::Out, E>
    where
        S: Repeat<T>,
    {
        Tensor::of(self.as_dyn().repeat(counts.sizes().as_ref()))
    }

    /// Each item along `AXIS`, `N` times in a row.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1_i64, 2]).repeat_interleave::<0, 2>().to_array(), [1, 1, 2, 2]);
    /// ```
    #[track_caller]
    pub fn repeat_interleave<const AXIS: isize, const N: usize>(
        &self,
    ) -> Tensor<Longer<S, AXIS, N>, E>
    where
        S: HasAxis<AXIS, Dim: Times<Const<N>>>,
    {
        Tensor::of(self.as_dyn().repeat_interleave(AXIS, N))
    }
}

/// A tensor's `repeat_interleave_by`, with `N` counts.
#[extension(RepeatInterleaveBy)]
impl<S: Shape, E: Element, N: Dim> Tensor<S, E> {
    /// Each item along `AXIS`, as many times in a row as its count says.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([1_i64, 2, 3]).repeat_interleave_by::<0>(&Tensor::from([2, 0, 1]));
    /// assert_eq!(y.to_vec(), [1, 1, 3]);
    /// ```
    ///
    /// # Panics
    /// If a count is negative, or `Dyn` sizes differ.
    #[track_caller]
    fn repeat_interleave_by<const AXIS: isize>(
        &self,
        counts: &Tensor<(N,), i64>,
    ) -> Tensor<S::With<Dyn>, E>
    where
        S: HasAxis<AXIS, Dim: Meet<N>>,
    {
        Tensor::of(self.as_dyn().repeat_interleave_by(AXIS, counts.as_dyn()))
    }
}
