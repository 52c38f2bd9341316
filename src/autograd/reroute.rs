//! Values whose gradient is not their own.

use rand::Rng;

use crate::shape::Shape;
use crate::tensor::{Array, Axes, Backward, Call, Function, RawTensor, Traced};
use crate::{DynTensor, Float, Result, Tensor};

/// Its first input. The gradient, times `factor`, goes to its last.
#[derive(Debug)]
pub(crate) struct Reroute {
    pub factor: f64,
}

impl Function for Reroute {
    fn name(&self) -> &'static str {
        "scale_gradient"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Identity
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        Ok(call.inputs.swap_remove(0))
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(pass.input_count() - 1, |_| {
            if self.factor == 1.0 { Ok(g) } else { g.scale(self.factor) }
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// `values`, with the gradient going straight through to this tensor.
    pub(crate) fn passing_as(&self, values: Self) -> Result<Self> {
        self.through(|x| RawTensor::apply(Reroute { factor: 1.0 }, [values.raw.detach(), x]))
    }

    /// As [`Tensor::scale_gradient`].
    pub fn scale_gradient(&self, factor: f64) -> Self {
        self.through(|x| RawTensor::apply(Reroute { factor }, [x]))
            .expect("the identity cannot fail")
    }

    /// As [`Tensor::binarize`].
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn binarize(&self) -> Result<Self> {
        self.passing_as(self.gt(E::from_f64(0.5))?.cast()?)
    }

    /// As [`Tensor::binarize_randomly`].
    ///
    /// # Errors
    /// If an element is not from 0 to 1.
    pub fn binarize_randomly(&self, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        self.composing("binarize_randomly", &[], || self.passing_as(self.bernoulli(rng)?))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The same values, whose gradient is multiplied by `factor` on its way back. With -1 it is a
    /// gradient reversal layer.
    ///
    /// ```
    /// let x = shapewise::Tensor::scalar(3.0_f32).tracked();
    /// assert_eq!(x.scale_gradient(-0.5).grad(&x).item(), -0.5);
    /// ```
    #[doc(alias = "grad_multi")]
    pub fn scale_gradient(&self, factor: f64) -> Self {
        Self::from_raw(self.as_dyn().scale_gradient(factor).raw)
    }

    /// 1 for each element over 0.5, and 0 for the others. The gradient passes straight through.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([0.2_f32, 0.7]).tracked();
    /// assert_eq!(x.binarize().to_vec(), [0.0, 1.0]);
    /// assert_eq!(x.binarize().sum().grad(&x).to_vec(), [1.0, 1.0]);
    /// ```
    #[track_caller]
    pub fn binarize(&self) -> Self {
        Self::of(self.as_dyn().binarize())
    }

    /// [`bernoulli`](Self::bernoulli), with the gradient passing straight through.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([0.0_f32, 1.0]).tracked();
    /// let bits = x.binarize_randomly(&mut StdRng::seed_from_u64(0));
    /// assert_eq!((bits.to_vec(), bits.sum().grad(&x).to_vec()), (vec![0.0, 1.0], vec![1.0, 1.0]));
    /// ```
    ///
    /// # Panics
    /// If an element is not from 0 to 1.
    #[track_caller]
    pub fn binarize_randomly(&self, rng: &mut (impl Rng + ?Sized)) -> Self {
        Self::of(self.as_dyn().binarize_randomly(rng))
    }
}
