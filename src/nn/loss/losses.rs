//! What a loss returns, and the helpers that all losses share.

use crate::error::or_panic;
use crate::shape::{HasAxis, Shape};
use crate::tensor::RawTensor;
use crate::{DynTensor, Error, Float, Operand, Result, Tensor};

/// A loss for each element or sample. Its methods are PyTorch's reductions.
#[derive(Clone, Debug)]
#[must_use = "reduce it, for example with `mean`"]
pub struct Losses<S: Shape, E: Float = f32> {
    each: Tensor<S, E>,
    mean: Mean<E>,
}

/// How losses make their mean.
#[derive(Clone, Debug)]
pub(super) enum Mean<E: Float> {
    Plain,
    /// Their sum is divided by the sum of these.
    Over(DynTensor<E>),
    /// Each is first divided by its own of these.
    Per(DynTensor<E>),
}

impl<E: Float> Mean<E> {
    pub fn of(&self, each: &DynTensor<E>) -> Result<DynTensor<E>> {
        match self {
            Self::Plain => each.mean(),
            Self::Over(shares) => each.sum()? / shares.sum()?,
            Self::Per(lengths) => (each / lengths)?.mean(),
        }
    }
}

impl<S: Shape, E: Float> Losses<S, E> {
    #[track_caller]
    pub(super) fn of(each: Result<DynTensor<E>>) -> Self {
        Self { each: Tensor::of(each), mean: Mean::Plain }
    }

    #[track_caller]
    pub(super) fn with_mean(losses: Result<(DynTensor<E>, Mean<E>)>) -> Self {
        let (each, mean) = or_panic(losses);
        Self { mean, ..Self::of(Ok(each)) }
    }

    /// The losses themselves: PyTorch's `reduction="none"`.
    pub fn each(&self) -> Tensor<S, E> {
        self.each.clone()
    }

    /// Their sum.
    #[track_caller]
    pub fn sum(&self) -> Tensor<(), E> {
        self.each.sum()
    }

    /// Their mean, as PyTorch takes it for that loss: ignored labels do not count, for example.
    #[track_caller]
    pub fn mean(&self) -> Tensor<(), E> {
        Tensor::of(self.mean.of(self.each.as_dyn()))
    }

    /// What [`mean`](Self::mean) divides by.
    pub(crate) fn divisor(&self) -> f64 {
        match &self.mean {
            Mean::Over(shares) => {
                or_panic(shares.sum().and_then(|sum| sum.item())).to_scalar().as_f64()
            }
            Mean::Plain | Mean::Per(_) => self.each.len() as f64,
        }
    }

    /// Their sum over the size of the first axis: PyTorch's `reduction="batchmean"`.
    #[track_caller]
    pub fn batch_mean(&self) -> Tensor<(), E>
    where
        S: HasAxis<0>,
    {
        self.sum() / E::from_f64(self.each.sizes()[0] as f64)
    }

    /// Each loss times its weight. The divisor of [`mean`](Self::mean) stays, as in PyTorch's `bce` and `huber`.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn weighted<W: Operand<Tensor<S, E>>>(self, weights: W) -> Self {
        let () = W::CHECK;
        Self { each: Tensor::from_op(self.each.into_raw().mul(weights.into_operand())), ..self }
    }

    /// The mean in which each loss counts as much as its weight, as in PyTorch's `mse` and `l1`. With weights
    /// of 0 and 1, it is the mean under that mask.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn weighted_mean<W: Operand<Tensor<S, E>>>(&self, weights: W) -> Tensor<(), E> {
        let () = W::CHECK;
        let [each, weights] =
            or_panic(self.each.raw().clone().paired(weights.into_operand(), "weighted_mean"))
                .map(DynTensor::from_raw);
        let mean = || match &self.mean {
            Mean::Plain => (each * &weights)?.sum()? / weights.sum()?,
            Mean::Over(shares) => (each * &weights)?.sum()? / (shares * weights)?.sum()?,
            Mean::Per(lengths) => ((each / lengths)? * &weights)?.sum()? / weights.sum()?,
        };
        Tensor::of(mean())
    }
}

/// Runs `loss` on the `given` tensors in the shape of the first, and reports its errors as those of `op`.
pub(super) fn elementwise<E: Float, const N: usize>(
    op: &'static str,
    given: [&DynTensor<E>; N],
    loss: impl FnOnce([DynTensor<E>; N]) -> Result<DynTensor<E>>,
) -> Result<DynTensor<E>> {
    let (shapes, sizes) = (given.map(DynTensor::sizes), given[0].sizes());
    if shapes.iter().any(|shape| !shape.is_empty() && *shape != sizes) {
        return Err(Error::op(op, &shapes, "the shapes must be equal; `broadcast` one of them"));
    }
    let spread = given.map(|x| x.broadcast(sizes).expect("it is a scalar, or has that shape"));
    loss(spread).map_err(|error| error.of_op(op, &shapes))
}

/// The method `of` of a loss that works element by element.
macro_rules! elementwise_loss {
    ($name:ident $op:literal |$settings:tt, $first:ident $(, $other:ident: $shape:ident)*| $loss:expr) => {
        impl $name {
            /// The loss of each element.
            #[track_caller]
            pub fn of<S, $($shape: $crate::Shape,)* E: $crate::Float>(
                &self,
                $first: &$crate::Tensor<S, E>,
                $($other: &$crate::Tensor<$shape, E>),*
            ) -> super::Losses<S, E>
            where
                S: $crate::Shape $(+ $crate::shape::SameShape<$shape>)*,
            {
                super::Losses::of(self.each([$first.as_dyn(), $($other.as_dyn()),*]))
            }

            fn each<E: $crate::Float>(&self, given: [&$crate::DynTensor<E>; [stringify!($first), $(stringify!($other)),*].len()]) -> $crate::Result<$crate::DynTensor<E>> {
                let $settings = self;
                super::losses::elementwise($op, given, |[$first, $($other),*]| $loss)
            }
        }
    };
}
pub(super) use elementwise_loss;

/// A loss's weights for each of its `classes`.
pub(super) fn class_weights<E: Float>(
    weights: Option<&RawTensor>,
    classes: usize,
) -> Result<Option<DynTensor<E>>> {
    let checked = |weights: &RawTensor| match *weights.sizes() == [classes] {
        true => weights.clone().cast(E::DTYPE).map(DynTensor::from_raw),
        false => weights.refuse(
            "",
            format!("the weights are {:?}, but there are {classes} classes", weights.sizes()),
        ),
    };
    weights.map(checked).transpose()
}

/// `x ln y`, or 0 where `x` is 0.
pub(super) fn x_ln_y<E: Float>(x: &DynTensor<E>, y: &DynTensor<E>) -> Result<DynTensor<E>> {
    let both_zero = (x.eq(E::zero())? & y.eq(E::zero())?)?;
    x * y.masked_fill(both_zero, E::one())?.ln()?
}
