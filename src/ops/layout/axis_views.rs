//! Views that move, add or thin out chosen axes.

use shapewise_macros::extension;

use crate::shape::{
    AxisList, Dim, HasAxes, HasAxis, MoveAxis, Permute, SameShape, Shape, Stride, Strided,
    Unsqueeze,
};
use crate::tensor::{Axes, resolve_axis};
use crate::{DynTensor, Element, Error, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::move_axis`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn move_axis(&self, from: isize, to: isize) -> Result<Self> {
        let (from, to) = (self.raw.axis("move_axis", from)?, self.raw.axis("move_axis", to)?);
        let mut order: Vec<_> =
            (0..self.rank() as isize).filter(|&axis| axis != from as isize).collect();
        order.insert(to, from as isize);
        self.permute(&order)
    }

    /// As [`Tensor::step_by`].
    ///
    /// # Errors
    /// If there is no such axis, or `step` is 0.
    pub fn step_by(&self, axis: isize, step: usize) -> Result<Self> {
        self.through(|x| x.step_by(axis, step))
    }

    /// As [`Tensor::broadcast_axis`].
    ///
    /// # Errors
    /// If the result would have no such axis, or over six.
    pub fn broadcast_axis(&self, axis: isize, size: usize) -> Result<Self> {
        self.composing("broadcast_axis", &[], || {
            let grown = self.unsqueeze(axis)?;
            grown.broadcast(&grown.raw.sizes().with(grown.raw.axis("broadcast_axis", axis)?, size))
        })
    }

    /// As [`Tensor::broadcast_along`].
    ///
    /// # Errors
    /// Unless `axes` names different axes of `sizes`, which have this tensor's sizes.
    pub fn broadcast_along(&self, axes: &[isize], sizes: &[usize]) -> Result<Self> {
        const OP: &str = "broadcast_along";
        let sizes = Axes::new(OP, sizes)?;
        let own = axes
            .iter()
            .map(|&axis| resolve_axis(OP, &sizes, sizes.len(), axis))
            .collect::<Result<Vec<_>>>()?;
        let is_repeated = |(index, axis)| own[..index].contains(axis);
        if own.iter().enumerate().any(is_repeated) || *sizes.pick(&own) != *self.sizes() {
            let reason = format!(
                "the axes {axes:?} of the second must differ, and have the sizes of the first"
            );
            return Err(Error::op(OP, &[self.sizes(), &sizes], reason));
        }
        let order = Axes::ranking(&own).signed();
        let spread: Axes = (0..sizes.len())
            .map(|axis| if own.contains(&axis) { sizes[axis] } else { 1 })
            .collect();
        self.permute(&order)?.reshape(&spread)?.broadcast(&sizes)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Puts the axes in the order that the [`axes!`](crate::axes) list `L` gives.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let _: Tensor<s![4, 2, 3]> = Tensor::<s![2, 3, 4]>::zeros().permute::<axes![2, 0, 1]>();
    /// ```
    #[track_caller]
    pub fn permute<L: AxisList>(&self) -> Tensor<<S as Permute<L>>::Out, E>
    where
        S: Permute<L>,
    {
        Tensor::of(self.as_dyn().permute(L::numbers::<S>().as_ref()))
    }

    /// Makes the axis `FROM` the axis `TO`, and keeps the others in their order.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let _: Tensor<s![28, 32, 3]> = Tensor::<s![3, 28, 32]>::zeros().move_axis::<0, -1>();
    /// ```
    #[track_caller]
    #[doc(alias = "movedim", alias = "move_dim")]
    pub fn move_axis<const FROM: isize, const TO: isize>(
        &self,
    ) -> Tensor<<S as MoveAxis<FROM, TO>>::Out, E>
    where
        S: MoveAxis<FROM, TO>,
    {
        Tensor::of(self.as_dyn().move_axis(FROM, TO))
    }

    /// Every `STEP`th item along `AXIS`, from the first. After [`slice`](Self::slice) or
    /// [`narrow`](Self::narrow), it is Python's `start:end:step`.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([0_i64, 1, 2, 3, 4]).step_by::<0, 2>().to_array(), [0, 2, 4]);
    /// ```
    #[track_caller]
    pub fn step_by<const AXIS: isize, const STEP: usize>(
        &self,
    ) -> Tensor<S::With<Strided<S::Dim, STEP>>, E>
    where
        S: HasAxis<AXIS, Dim: Stride<STEP>>,
    {
        Tensor::of(self.as_dyn().step_by(AXIS, STEP))
    }
}

/// A tensor's `broadcast_axis` to the dim `T`, and `broadcast_along` to the shape `T`.
#[extension(BroadcastAxes)]
impl<S: Shape, E: Element, T> Tensor<S, E> {
    /// Repeats the tensor along a new axis of this `size`, which becomes the result's `AXIS`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([1_i64, 2]).broadcast_axis::<1>(Const::<3>);
    /// assert_eq!(y.to_array(), [[1, 1, 1], [2, 2, 2]]);
    /// ```
    #[track_caller]
    #[doc(alias = "add_dim")]
    fn broadcast_axis<const AXIS: isize>(&self, size: T) -> Tensor<S::Grown<T>, E>
    where
        S: Unsqueeze<AXIS>,
        T: Dim,
    {
        Tensor::of(self.as_dyn().broadcast_axis(AXIS, size.size()))
    }

    /// Lays this tensor's axes along the [`axes!`](crate::axes) `L` of `shape`, and repeats it along
    /// all the others.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (images, per_channel) = (Tensor::<s![8, 3, 4, 4]>::ones(), Tensor::from([1.0, 2.0, 3.0]));
    /// let scaled = per_channel.broadcast_along::<axes![1]>(images.shape()) * images;
    /// assert_eq!(scaled[[7, 2, 0, 0]], 3.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "add_dim_as_except")]
    fn broadcast_along<L: AxisList>(&self, shape: T) -> Tensor<T, E>
    where
        S: SameShape<T::Picked>,
        T: HasAxes<L>,
    {
        Tensor::of(
            self.as_dyn().broadcast_along(L::numbers::<T>().as_ref(), shape.sizes().as_ref()),
        )
    }
}
