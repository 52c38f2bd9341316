//! Joining tensors along an axis.

use crate::graph::Op;
use crate::kernels::layout::copy;
use crate::shape::{ConcatShapes, Shape};
use crate::tensor::{Array, Axes, Backward, Call, Function, RawTensor, Traced, with_element};
use crate::{DynTensor, Element, Error, Result, Tensor};

#[derive(Debug)]
pub(crate) struct Concatenate {
    pub axis: usize,
}

impl Function for Concatenate {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Concat { axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let total = inputs
            .iter()
            .fold(0, |total: usize, part| total.saturating_add(part.sizes()[self.axis]));
        let largest =
            inputs.iter().max_by_key(|part| (part.layout.dense_order().is_some(), part.len()));
        let model = largest.expect("there is at least one input");
        let order = model.layout.order();
        let mut out =
            Array::unwritten(model.dtype(), model.sizes().with(self.axis, total), &order)?;

        // In memory, each input is one block of every row of the output.
        let inner = out.layout.strides[self.axis];
        let mut start = 0;
        for part in inputs.iter().filter(|part| part.len() > 0) {
            let (strided, block) =
                (part.layout.strided_index(&order), part.sizes()[self.axis] * inner);
            with_element!(out.dtype(), |T| for (index, row) in
                out.dense_mut::<T>().chunks_mut(total * inner).enumerate()
            {
                copy::gather(part.strided(), &strided, index * block, &mut row[start..][..block]);
            });
            start += block;
        }
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let mut start = 0;
        for index in 0..pass.input_count() {
            let len = pass.sizes(index)[self.axis];
            pass.give(index, |_| g.clone().narrow("concat", self.axis as isize, start, len))?;
            start += len;
        }
        Ok(())
    }
}

impl RawTensor {
    pub(crate) fn concat(parts: Vec<Self>, axis: isize) -> Result<Self> {
        let first =
            parts.first().ok_or_else(|| Error::op("concat", &[], "there are no tensors"))?;
        let index = first.axis("concat", axis)?;
        let fits = |part: &&Self| {
            part.rank() == first.rank()
                && part.sizes().without(index) == first.sizes().without(index)
        };
        if let Some(odd) = parts.iter().find(|part| !fits(part)) {
            return first.refuse_with(
                odd,
                "concat",
                format!("the shapes may differ only on axis {axis}"),
            );
        }
        if parts.len() == 1 {
            return Ok(first.clone());
        }
        Self::apply(Concatenate { axis: index }, parts)
    }
}

impl<E: Element> DynTensor<E> {
    /// Joins `parts` along `axis`.
    ///
    /// # Errors
    /// If there are none, they have no such axis, or they differ on another.
    #[doc(alias = "cat")]
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>, axis: isize) -> Result<Self> {
        RawTensor::concat(parts.into_iter().map(|part| part.raw.clone()).collect(), axis)
            .map(Self::from_raw)
    }
}

/// A tuple of two to four borrowed tensors, which can be joined.
pub trait Concat: sealed::Parts {
    /// Joins the tensors along `AXIS`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (a, b) = (Tensor::<s![2, 3]>::zeros(), Tensor::<s![2, 5]>::ones());
    /// let joined: Tensor<s![2, 8]> = (&a, &b).concat::<1>();
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ on another axis.
    #[track_caller]
    #[doc(alias = "cat")]
    fn concat<const AXIS: isize>(
        self,
    ) -> Tensor<<Self::Shapes as ConcatShapes<AXIS>>::Out, Self::Element>
    where
        Self::Shapes: ConcatShapes<AXIS>,
    {
        let () = Self::Shapes::CHECK;
        Tensor::from_op(RawTensor::concat(self.parts(), AXIS))
    }
}

mod sealed {
    pub trait Parts: Sized {
        type Shapes;
        type Element: crate::Element;
        fn parts(self) -> Vec<crate::tensor::RawTensor>;
    }
}

macro_rules! tuples {
    ($(($($shape:ident $index:tt),*))*) => {$(
        impl<E: Element, $($shape: Shape),*> Concat for ($(&Tensor<$shape, E>,)*) {}
        impl<E: Element, $($shape: Shape),*> sealed::Parts for ($(&Tensor<$shape, E>,)*) {
            type Shapes = ($($shape,)*);
            type Element = E;
            fn parts(self) -> Vec<RawTensor> {
                vec![$(self.$index.raw().clone()),*]
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
