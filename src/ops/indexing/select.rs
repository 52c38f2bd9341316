//! Picking items of an axis by a list of indices.

use shapewise_macros::extension;

use super::lookup;
use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::kernels::layout::indexing::check_indices;
use crate::shape::{Dim, HasAxis, Shape};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_element,
    with_float,
};
use crate::{DynTensor, Element, Error, IndexError, Result, Tensor};

#[derive(Debug)]
pub(crate) struct IndexSelect {
    pub axis: usize,
}

/// The gradient of [`IndexSelect`]: adds each item to the one at its index, among `size` zeros.
#[derive(Clone, Copy, Debug)]
struct IndexAdd {
    axis: usize,
    size: usize,
}

impl Function for IndexSelect {
    fn name(&self) -> &'static str {
        "index_select"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::IndexSelect { axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let (x, indices) = (inputs[0].arranged(&order)?, inputs[1].contiguous()?);
        let (size, indices) = (x.sizes()[self.axis], indices.dense::<i64>());
        let refuse = |error: IndexError| {
            Error::op(self.name(), &[&x.sizes(), &[indices.len()]], error.to_string())
        };
        check_indices(indices, size).map_err(refuse)?;
        let mut out =
            Array::unwritten(x.dtype(), x.sizes().with(self.axis, indices.len()), &order)?;
        let lookup = lookup(x.sizes(), out.sizes(), self.axis, &order)?;
        with_element!(x.dtype(), |T| threads::for_each_chunk(
            out.dense_mut::<T>(),
            lookup.inner,
            lookup.inner,
            |items, out| {
                lookup.select(x.dense(), indices, items.start, out);
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Input(1)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let op = IndexAdd { axis: self.axis, size: pass.sizes(0)[self.axis] };
        pass.give(0, |pass| {
            RawTensor::in_floats([g], &|[g]| RawTensor::apply(op, [g, pass.input(1)]))
        })
    }
}

impl Function for IndexAdd {
    fn name(&self) -> &'static str {
        "index_add"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Training(TrainingOp::IndexAdd { axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (g, indices) = (inputs[0].contiguous()?, inputs[1].contiguous()?);
        let mut out = Array::row_major(g.dtype(), &g.sizes().with(self.axis, self.size))?.zeroed();
        let (inner, indices) = (out.layout.strides[self.axis], indices.dense::<i64>());
        with_float!(g.dtype(), |E| {
            let sums = out.dense_mut::<E>();
            for (item, values) in g.dense::<E>().chunks(inner).enumerate() {
                let target =
                    item / indices.len() * self.size + indices[item % indices.len()] as usize;
                sums[target * inner..]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(sum, value)| *sum += value);
            }
        });
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Input(1)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| RawTensor::apply(IndexSelect { axis: self.axis }, [g, pass.input(1)]))
    }
}

impl RawTensor {
    pub(crate) fn index_select(self, axis: isize, indices: Self) -> Result<Self> {
        if indices.rank() != 1 {
            return self.refuse_with(&indices, "index_select", "the indices must have one axis");
        }
        Self::apply(IndexSelect { axis: self.axis("index_select", axis)? }, [self, indices])
    }
}

impl<E: Element> DynTensor<E> {
    /// The items at `indices` along `axis`, in that order and with any repeats.
    ///
    /// # Errors
    /// If there is no such axis, `indices` is not a vector, or an index is out of range.
    pub fn index_select(&self, axis: isize, indices: &DynTensor<i64>) -> Result<Self> {
        self.raw.clone().index_select(axis, indices.raw.clone()).map(Self::from_raw)
    }
}

/// A tensor's `index_select`, by `N` indices.
#[extension(SelectAlong)]
impl<S: Shape, E: Element, N: Dim> Tensor<S, E> {
    /// The items at `indices` along `AXIS`, in that order and with any repeats.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let table = Tensor::from([[0.0_f32, 1.0], [2.0, 3.0]]);
    /// let rows: Tensor<s![3, 2]> = table.index_select::<0>(&Tensor::from([1, 1, 0]));
    /// assert_eq!(rows.to_vec(), [2.0, 3.0, 2.0, 3.0, 0.0, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of range.
    #[track_caller]
    fn index_select<const AXIS: isize>(&self, indices: &Tensor<(N,), i64>) -> Tensor<S::With<N>, E>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::from_op(self.raw().clone().index_select(AXIS, indices.raw().clone()))
    }
}
