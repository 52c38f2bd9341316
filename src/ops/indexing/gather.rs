//! Reading and writing one element for each index along an axis.

use shapewise_macros::extension;

use super::lookup;
use crate::graph::Op;
use crate::kernels::layout::indexing::check_indices;
use crate::kernels::reduce::scan::Accumulated;
use crate::ops::Operand;
use crate::shape::{self, Addresses, HasAxis, Shape};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Scalar, Traced, threads, with_element,
    with_ordered,
};
use crate::{DynTensor, Element, Error, IndexError, Number, Result, Tensor};

/// Its inputs are the values and the indices, which differ only along `axis`.
#[derive(Debug)]
pub(crate) struct Gather {
    pub axis: usize,
}

/// Its inputs are those of [`Gather`], and a value for each index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scatter {
    pub axis: usize,
    pub add: bool,
}

fn refusal(op: &dyn Function, inputs: &[Array], error: IndexError) -> Error {
    Error::op(op.name(), &[&inputs[0].sizes(), &inputs[1].sizes()], error.to_string())
}

impl Function for Gather {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Gather { axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        /// Elements in a task, unless a row has more.
        const TASK: usize = 1 << 14;
        let order = inputs[0].layout.order();
        let (x, indices) = (inputs[0].arranged(&order)?, inputs[1].arranged(&order)?);
        let lookup = lookup(x.sizes(), indices.sizes(), self.axis, &order)?;
        let (mut out, rows) =
            (Array::unwritten(x.dtype(), indices.sizes(), &order)?, TASK.div_ceil(lookup.inner));
        let at = indices.dense::<i64>();
        let gathered = with_element!(x.dtype(), |T| threads::try_for_each(
            out.dense_mut::<T>().chunks_mut(rows * lookup.inner).enumerate(),
            3 * at.len(),
            |(task, out)| {
                let at = &at[task * rows * lookup.inner..];
                lookup.gather(x.dense(), at, task * rows, out).map_err(Error::Index)
            }
        ));
        // The first that is wrong, whichever a thread found.
        gathered
            .or_else(|_| check_indices(at, lookup.size))
            .map_err(|error| refusal(self, &inputs, error))?;
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Input(1)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            let zeros = Array::repeat(g.dtype(), Scalar::Int(0), pass.sizes(0))?;
            Scatter { axis: self.axis, add: true }.of([zeros.into(), pass.input(1), g])
        })
    }
}

impl Scatter {
    fn of(self, [x, indices, values]: [RawTensor; 3]) -> Result<RawTensor> {
        let apply =
            |[x, values]: [RawTensor; 2]| RawTensor::apply(self, [x, indices.clone(), values]);
        if self.add { RawTensor::in_floats([x, values], &apply) } else { apply([x, values]) }
    }
}

impl Function for Scatter {
    fn name(&self) -> &'static str {
        if self.add { "scatter_add" } else { "scatter" }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Scatter { axis: self.axis, add: self.add })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[1].layout.order();
        let (indices, values) = (inputs[1].arranged(&order)?, inputs[2].arranged(&order)?);
        let (mut out, at) = (inputs[0].copied(&order)?, indices.dense());
        let lookup = lookup(out.sizes(), indices.sizes(), self.axis, &order)?;
        match self.add {
            true => with_ordered!(out.dtype(), |T| lookup.scatter(
                at,
                values.dense(),
                T::plus,
                out.dense_mut()
            )),
            false => with_element!(out.dtype(), |T| lookup.scatter::<T>(
                at,
                values.dense(),
                |_, new| new,
                out.dense_mut()
            )),
        }
        .map_err(|error| refusal(self, &inputs, error))?;
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Input(1)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(2, |pass| {
            RawTensor::apply(Gather { axis: self.axis }, [g.clone(), pass.input(1)])
        })?;
        pass.give(0, |pass| match self.add {
            true => Ok(g),
            false => {
                let zeros = Array::repeat(g.dtype(), Scalar::Int(0), pass.sizes(1))?;
                self.of([g, pass.input(1), zeros.into()])
            }
        })
    }
}

impl RawTensor {
    /// Counts `axis` from the front, if `indices` is nowhere else larger than this tensor.
    fn axis_for(&self, op: &'static str, axis: isize, indices: &Self) -> Result<usize> {
        let index = self.axis(op, axis)?;
        let fits = |other| other == index || indices.sizes()[other] <= self.sizes()[other];
        match self.rank() == indices.rank() && (0..self.rank()).all(fits) {
            true => Ok(index),
            false => {
                let reason = format!(
                    "the indices must have as many axes, and be larger only on axis {axis}"
                );
                self.refuse_with(indices, op, reason)
            }
        }
    }

    /// The first items of each axis, as many as `sizes` says.
    fn corner(self, op: &'static str, sizes: &[usize]) -> Result<Self> {
        let cut = |x: Self, (axis, &size): (isize, &usize)| {
            if x.sizes()[axis as usize] == size { Ok(x) } else { x.narrow(op, axis, 0, size) }
        };
        (0..).zip(sizes).try_fold(self, cut)
    }

    fn gather(self, axis: isize, indices: Self) -> Result<Self> {
        let axis = self.axis_for("gather", axis, &indices)?;
        let sizes = indices.sizes().with(axis, self.sizes()[axis]);
        Self::apply(Gather { axis }, [self.corner("gather", &sizes)?, indices])
    }

    fn scatter(self, add: bool, axis: isize, indices: Self, values: Self) -> Result<Self> {
        let (name, sizes) = (Scatter { axis: 0, add }.name(), indices.sizes());
        let op = Scatter { axis: self.axis_for(name, axis, &indices)?, add };
        if values.rank() > 0
            && (values.rank() != sizes.len()
                || values.sizes().iter().zip(&*sizes).any(|(a, b)| a < b))
        {
            return indices.refuse_with(&values, name, "there must be a value for each index");
        }
        let values = if values.rank() == 0 {
            values.broadcast(&sizes)
        } else {
            values.corner(name, &sizes)
        }?;
        self.scatter_into_corner(op, indices, values)
    }

    /// Leaves alone the items that the indices are too short to reach.
    fn scatter_into_corner(self, op: Scatter, indices: Self, values: Self) -> Result<Self> {
        let is_longer =
            |&axis: &usize| axis != op.axis && self.sizes()[axis] > indices.sizes()[axis];
        let Some(axis) = (0..self.rank()).find(is_longer) else {
            return op.of([self, indices, values]);
        };
        let (len, size, axis) = (indices.sizes()[axis], self.sizes()[axis], axis as isize);
        let reached = self
            .clone()
            .narrow(op.name(), axis, 0, len)?
            .scatter_into_corner(op, indices, values)?;
        Self::concat(vec![reached, self.narrow(op.name(), axis, len, size - len)?], axis)
    }
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::gather`]. The indices may also be shorter on the other axes.
    ///
    /// # Errors
    /// If there is no such axis, the shapes do not fit, or an index is out of range.
    pub fn gather(&self, axis: isize, indices: &DynTensor<i64>) -> Result<Self> {
        let gathered = self.through(|x| x.gather(axis, indices.raw.clone()));
        self.composing("gather", &[indices.sizes()], || gathered)
    }

    /// As [`Tensor::scatter`]. The indices may also be shorter than the values, or than the other axes.
    ///
    /// # Errors
    /// If there is no such axis, the shapes do not fit, or an index is out of range.
    pub fn scatter(
        &self,
        axis: isize,
        indices: &DynTensor<i64>,
        values: impl Operand<Self>,
    ) -> Result<Self> {
        self.through(|x| x.scatter(false, axis, indices.raw.clone(), values.into_operand()))
    }

    /// As [`Tensor::scatter_add`].
    ///
    /// # Errors
    /// As for [`scatter`](Self::scatter).
    pub fn scatter_add(
        &self,
        axis: isize,
        indices: &DynTensor<i64>,
        values: impl Operand<Self>,
    ) -> Result<Self>
    where
        E: Number,
    {
        self.through(|x| x.scatter(true, axis, indices.raw.clone(), values.into_operand()))
    }

    /// `indices`, which has every axis but `axis`, with that axis too.
    fn one_each(
        &self,
        op: &'static str,
        axis: isize,
        indices: &DynTensor<i64>,
    ) -> Result<DynTensor<i64>> {
        match *self.raw.sizes().without(self.raw.axis(op, axis)?) == *indices.sizes() {
            true => indices.unsqueeze(axis),
            false => {
                self.raw.refuse(op, format!("the indices must have its shape without axis {axis}"))
            }
        }
    }

    /// As [`Tensor::pick`].
    ///
    /// # Errors
    /// If there is no such axis, the shapes do not fit, or an index is out of range.
    pub fn pick(&self, axis: isize, indices: &DynTensor<i64>) -> Result<Self> {
        self.composing("pick", &[indices.sizes()], || {
            self.gather(axis, &self.one_each("pick", axis, indices)?)?.squeeze(axis)
        })
    }

    /// As [`Tensor::put`].
    ///
    /// # Errors
    /// If there is no such axis, the shapes do not fit, or an index is out of range.
    pub fn put(
        &self,
        axis: isize,
        indices: &DynTensor<i64>,
        values: impl Operand<Self>,
    ) -> Result<Self> {
        let [_, values] = indices.raw.clone().paired(values.into_operand(), "put")?;
        self.composing("put", &[indices.sizes()], || {
            self.scatter(
                axis,
                &self.one_each("put", axis, indices)?,
                Self::from_raw(values).unsqueeze(axis)?,
            )
        })
    }
}

/// A tensor's `gather` and `pick`, by indices of the shape `T`.
#[extension(GatherAlong)]
impl<S: Shape, E: Element, T: Shape> Tensor<S, E> {
    /// For each of `indices`, the element that has it as its position along `AXIS`, and the same
    /// position on the other axes.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[1_i64, 2, 3], [4, 5, 6]]);
    /// assert_eq!(x.gather::<1>(&Tensor::from([[2, 0], [1, 1]])).to_array(), [[3, 1], [5, 5]]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes do not fit.
    #[track_caller]
    #[doc(alias = "take_along_dim")]
    fn gather<const AXIS: isize>(&self, indices: &Tensor<T, i64>) -> Tensor<T, E>
    where
        S: shape::Gather<AXIS, T>,
    {
        Tensor::of(self.as_dyn().gather(AXIS, indices.as_dyn()))
    }

    /// One element along `AXIS` for each position on the other axes.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let scores = Tensor::from([[0.1_f32, 0.9], [0.8, 0.2]]);
    /// assert_eq!(scores.pick::<1>(&Tensor::from([1, 1])).to_vec(), [0.9, 0.2]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "index_one_hot")]
    fn pick<const AXIS: isize>(&self, indices: &Tensor<T, i64>) -> Tensor<T, E>
    where
        S: HasAxis<AXIS, Without: Addresses<T>>,
    {
        Tensor::of(self.as_dyn().pick(AXIS, indices.as_dyn()))
    }
}

/// A tensor's `scatter`, `scatter_add` and `put`, of values `V` by indices of the shape `T`.
#[extension(ScatterAlong)]
impl<S: Shape, E: Element, T: Shape, V> Tensor<S, E> {
    /// The same, with `values` written where [`gather`](GatherAlong::gather) would read.
    ///
    /// Of several values for one place the last stays. As in PyTorch, each gets that place's gradient.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![4], i64>::zeros().scatter::<0>(&Tensor::from([3, 1]), Tensor::from([7, 8]));
    /// assert_eq!(x.to_vec(), [0, 8, 0, 7]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes do not fit.
    #[track_caller]
    fn scatter<const AXIS: isize>(&self, indices: &Tensor<T, i64>, values: V) -> Self
    where
        S: shape::Gather<AXIS, T>,
        V: Operand<Tensor<T, E>>,
    {
        let () = V::CHECK;
        Self::from_op(self.raw().clone().scatter(
            false,
            AXIS,
            indices.raw().clone(),
            values.into_operand(),
        ))
    }

    /// [`scatter`](Self::scatter), with each value added to what is there.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let counts = Tensor::<s![3], i64>::zeros().scatter_add::<0>(&Tensor::from([2, 0, 2]), 1);
    /// assert_eq!(counts.to_vec(), [1, 0, 2]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes do not fit.
    #[track_caller]
    fn scatter_add<const AXIS: isize>(&self, indices: &Tensor<T, i64>, values: V) -> Self
    where
        S: shape::Gather<AXIS, T>,
        V: Operand<Tensor<T, E>>,
        E: Number,
    {
        let () = V::CHECK;
        Self::from_op(self.raw().clone().scatter(
            true,
            AXIS,
            indices.raw().clone(),
            values.into_operand(),
        ))
    }

    /// The same, with `values` written where [`pick`](GatherAlong::pick) would read.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, 2], i64>::zeros().put::<1>(&Tensor::from([1, 0]), 5);
    /// assert_eq!(x.to_array(), [[0, 5], [5, 0]]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range, or `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "set_index_one_hot")]
    fn put<const AXIS: isize>(&self, indices: &Tensor<T, i64>, values: V) -> Self
    where
        S: HasAxis<AXIS, Without: Addresses<T>>,
        V: Operand<Tensor<T, E>>,
    {
        let () = V::CHECK;
        Self::of(self.as_dyn().put(
            AXIS,
            indices.as_dyn(),
            DynTensor::from_raw(values.into_operand()),
        ))
    }
}
