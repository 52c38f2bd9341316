//! The fully connected layer.

use rand::Rng;

use super::no_bias::sealed::Sealed;
use super::param::fan_in_uniform;
use super::{Forward, HasBias, Module, NoBias, Param};
use crate::shape::LinearInput;
use crate::{Const, Float, Tensor};

/// `x * weightᵀ + bias`: from `I` features to `O` along the last axis, after any others.
///
/// ```
/// use shapewise::prelude::*;
///
/// let layer = Linear::<3, 5>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![8, 2, 5]> = layer.forward(Tensor::<s![8, 2, 3]>::ones());
/// ```
#[derive(Module, Clone, Debug)]
#[doc(alias = "Dense")]
pub struct Linear<const I: usize, const O: usize, E: Float = f32> {
    /// One row per output.
    #[module(init = |rng| Self::init_weight(rng))]
    pub weight: Param<(Const<O>, Const<I>), E>,
    /// One number per output.
    #[module(init = |rng| Param::new(fan_in_uniform(I, rng)))]
    pub bias: Param<(Const<O>,), E>,
}

impl<const I: usize, const O: usize, E: Float> Sealed for Linear<I, O, E> {}
impl<const I: usize, const O: usize, E: Float> HasBias for Linear<I, O, E> {
    type Shape = (Const<O>, Const<I>);
    type Element = E;
    type Settings = ();

    fn init_weight<R: Rng + ?Sized>(rng: &mut R) -> Param<Self::Shape, E> {
        Param::new(fan_in_uniform(I, rng))
    }
}

impl<S: LinearInput<I>, const I: usize, const O: usize, E: Float> Forward<Tensor<S, E>>
    for Linear<I, O, E>
{
    type Output = Tensor<<S as LinearInput<I>>::Out<O>, E>;

    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(
            x.into_raw().linear(self.weight.raw().clone(), Some(self.bias.raw().clone())),
        )
    }
}

impl<S: LinearInput<I>, const I: usize, const O: usize, E: Float> Forward<Tensor<S, E>>
    for NoBias<Linear<I, O, E>>
{
    type Output = Tensor<<S as LinearInput<I>>::Out<O>, E>;

    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(x.into_raw().linear(self.weight.raw().clone(), None))
    }
}
