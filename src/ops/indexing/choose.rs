//! One element or another, as a mask says.

use crate::graph::Op;
use crate::kernels::elementwise::plain::choose;
use crate::ops::Operand;
use crate::ops::elementwise::binary::{Aligned, common_order};
use crate::shape::Shape;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Scalar, Traced, threads, with_element,
};
use crate::{DynTensor, Element, Result, Tensor};

/// Its inputs are the mask, and the values for true and for false.
#[derive(Debug)]
pub(crate) struct Choose;

impl Function for Choose {
    fn name(&self) -> &'static str {
        "choose"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Select {})
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = common_order(&inputs);
        let mask = inputs[0].arranged(&order)?;
        let (yes, no) = (Aligned::new(&inputs[1], &order)?, Aligned::new(&inputs[2], &order)?);
        let mut out = Array::unwritten(inputs[1].dtype(), mask.sizes(), &order)?;
        let bytes = bytemuck::cast_slice::<bool, u8>(mask.dense());
        with_element!(out.dtype(), |T| threads::for_each_chunk(
            out.dense_mut::<T>(),
            1,
            1,
            |range, out| {
                choose(&bytes[range.clone()], [yes.operand(range.clone()), no.operand(range)], out);
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Input(0)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(1, |pass| pass.input(0).choose("choose", g.clone(), g.zeros_like()?))?;
        pass.give(2, |pass| g.fill_where(pass.input(0), 0.0))
    }
}

impl RawTensor {
    /// Each of the three has the shape of the others, or no axes.
    pub(crate) fn choose(self, op: &'static str, yes: Self, no: Self) -> Result<Self> {
        let [yes, no] = yes.paired(no, op)?;
        let [yes, mask] = yes.paired(self, op)?;
        let no = no.broadcast(&mask.sizes())?;
        Self::apply(Choose, [mask, yes, no])
    }

    pub(crate) fn fill_where(self, mask: Self, value: f64) -> Result<Self> {
        let value = Array::repeat(self.dtype(), Scalar::Float(value), self.sizes())?;
        mask.choose("masked_fill", value.into(), self)
    }
}

impl DynTensor<bool> {
    /// As [`Tensor::choose`].
    ///
    /// # Errors
    /// If the shapes differ and are not those of scalars.
    #[doc(alias = "where")]
    pub fn choose<E: Element>(
        &self,
        yes: impl Operand<DynTensor<E>>,
        no: impl Operand<DynTensor<E>>,
    ) -> Result<DynTensor<E>> {
        self.through(|mask| mask.choose("choose", yes.into_operand(), no.into_operand()))
    }
}

impl<S: Shape> Tensor<S, bool> {
    /// The element of `yes` where this is true, and that of `no` elsewhere. Either may be a number.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([-2.0_f32, 3.0]);
    /// assert_eq!(x.gt(0.0).choose(&x, &x * 0.5).to_vec(), [-1.0, 3.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "where")]
    pub fn choose<E: Element, Y, N>(&self, yes: Y, no: N) -> Tensor<N::Shape, E>
    where
        Y: Operand<Tensor<S, E>>,
        N: Operand<Tensor<Y::Shape, E>>,
    {
        let ((), ()) = (Y::CHECK, N::CHECK);
        Tensor::from_op(self.raw().clone().choose("choose", yes.into_operand(), no.into_operand()))
    }
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::masked_fill`].
    ///
    /// # Errors
    /// If the shapes differ and are not those of scalars.
    pub fn masked_fill(
        &self,
        mask: impl Operand<DynTensor<bool>>,
        value: impl Operand<Self>,
    ) -> Result<Self> {
        self.through(|x| mask.into_operand().choose("masked_fill", value.into_operand(), x))
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The same, but with `value` wherever `mask` is true.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([1.0_f32, f32::NAN]);
    /// assert_eq!(x.masked_fill(x.is_nan(), 0.0).to_vec(), [1.0, 0.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn masked_fill<M, V>(&self, mask: M, value: V) -> Tensor<V::Shape, E>
    where
        M: Operand<Tensor<S, bool>>,
        V: Operand<Tensor<M::Shape, E>>,
    {
        let ((), ()) = (M::CHECK, V::CHECK);
        Tensor::from_op(mask.into_operand().choose(
            "masked_fill",
            value.into_operand(),
            self.raw().clone(),
        ))
    }
}
