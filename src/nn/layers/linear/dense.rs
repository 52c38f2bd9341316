//! The fully connected layer.

use crate::nn::layers::options::exact::Whole;
use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::param::fan_in_uniform;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::shape::{LinearInput, LinearInputOf, Product, StaticDim};
use crate::tensor::RawTensor;
use crate::{Const, Float, Result, Tensor};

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
#[non_exhaustive]
pub struct Linear<const I: usize, const O: usize, E: Float = f32, B: Presence = With> {
    /// One row per output.
    #[module(init = |rng| Param::new(fan_in_uniform(I, rng)))]
    pub weight: Param<(Const<O>, Const<I>), E>,
    /// One number per output.
    #[module(init = |rng| B::make(|| Param::<(Const<O>,), E>::new(fan_in_uniform(I, rng))))]
    pub bias: B::Of<Param<(Const<O>,), E>>,
}

impl<const I: usize, const O: usize, E: Float, B: Presence> Linear<I, O, E, B> {
    /// A layer of the given parameters. Without a bias, that is `()`.
    pub fn from_parameters(
        weight: Param<(Const<O>, Const<I>), E>,
        bias: B::Of<Param<(Const<O>,), E>>,
    ) -> Self {
        Self { weight, bias }
    }

    pub(crate) fn apply(&self, x: RawTensor) -> Result<RawTensor> {
        x.linear(self.weight.raw().clone(), raw_of::<B, _, _>(&self.bias).cloned())
    }
}

impl<S: LinearInput<I>, const I: usize, const O: usize, E: Float, B: Presence> Forward<Tensor<S, E>>
    for Linear<I, O, E, B>
{
    type Output = Tensor<<S as LinearInput<I>>::Out<O>, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(self.apply(x.into_raw()))
    }
}

/// [`Linear`] with dims for its sizes, which can be formulas or have names. [`layer!`](crate::layer) writes one.
///
/// ```
/// use shapewise::prelude::*;
///
/// #[derive(Module, Sequential)]
/// struct Mlp<const C: usize>(layer!(Linear(C, 4 * C)), Gelu, layer!(Linear(4 * C, C)));
///
/// let y: Tensor<s![2, 8]> = Mlp::<8>::init(&mut StdRng::seed_from_u64(0)).forward(Tensor::<s![2, 8]>::ones());
/// ```
#[derive(Module, Clone, Debug)]
pub struct LinearOf<I: StaticDim, O: StaticDim, E: Float = f32, B: Presence = With> {
    /// One row per output.
    #[module(init = |rng| Param::new(fan_in_uniform(I::default().size(), rng)))]
    pub weight: Param<(O, I), E>,
    /// One number per output.
    #[module(init = |rng| B::make(|| Param::<(O,), E>::new(fan_in_uniform(I::default().size(), rng))))]
    pub bias: B::Of<Param<(O,), E>>,
    #[module(flatten)]
    sizes: Whole<Product<I, O>>,
}

impl<I: StaticDim, O: StaticDim, E: Float, B: Presence> LinearOf<I, O, E, B> {
    pub(crate) fn apply(&self, x: RawTensor) -> Result<RawTensor> {
        x.linear(self.weight.raw().clone(), raw_of::<B, _, _>(&self.bias).cloned())
    }
}

impl<S: LinearInputOf<I>, I: StaticDim, O: StaticDim, E: Float, B: Presence> Forward<Tensor<S, E>>
    for LinearOf<I, O, E, B>
{
    type Output = Tensor<S::Out<O>, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(self.apply(x.into_raw()))
    }
}
