//! Products and logic on logarithms and logits, which stay exact where probabilities would not.

use crate::kernels::reduce::pairwise::Metric;
use crate::ops::Operand;
use crate::ops::distance::pairwise::PairwiseDistance;
use crate::shape::{MatMul, Matrices, Shape};
use crate::{DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::log_matmul_exp`]. The batches broadcast.
    ///
    /// # Errors
    /// If one side has under two axes, the inner sizes differ, or the batches do not broadcast.
    pub fn log_matmul_exp(&self, other: &Self) -> Result<Self> {
        const OP: &str = "log_matmul_exp";
        self.composing(OP, &[other.sizes()], || {
            other.matrices(OP)?;
            let columns = other.transpose(-1, -2)?.raw;
            self.through(|x| {
                x.pairwise_distances(
                    columns,
                    PairwiseDistance { metric: Metric::LogSumExp, power: 0.0 },
                )
            })
        })
    }

    /// As [`Tensor::logits_or`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn logits_or(self, other: impl Operand<Self>) -> Result<Self> {
        let [a, b] = self.raw.paired(other.into_operand(), "logits_or")?.map(Self::from_raw);
        // The odds are `eᵃ + eᵇ + eᵃ⁺ᵇ`. In this order, no infinity is taken from another.
        let is_less = a.lt(&b)?;
        let (low, high) = (is_less.choose(&a, &b)?, is_less.choose(&b, &a)?);
        let both = (high - (-&low)?.log_sigmoid()?)?;
        low.log_add_exp(both)
    }

    /// As [`Tensor::logits_and`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn logits_and(self, other: impl Operand<Self>) -> Result<Self> {
        let [a, b] = self.raw.paired(other.into_operand(), "logits_and")?.map(Self::from_raw);
        (-a)?.logits_or((-b)?).and_then(|either_fails| -either_fails)
    }
}

macro_rules! logic {
    ($($(#[$doc:meta])* $method:ident $probability:literal;)*) => {
        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::scalar(0.0_f32).", stringify!($method), "(0.0);")]
            #[doc = concat!("assert!((y.sigmoid().item() - ", $probability, ").abs() < 1e-6);")]
            /// ```
            ///
            /// # Panics
            /// If `Dyn` sizes differ.
            #[track_caller]
            pub fn $method<R: Operand<Self>>(self, other: R) -> Tensor<R::Shape, E> {
                let () = R::CHECK;
                Tensor::of(self.into_dyn().$method(DynTensor::from_raw(other.into_operand())))
            }
        )*}
    };
}

logic! {
    /// The logit that both of two independent events happen: `logit(σ(x) σ(other))`.
    logits_and 0.25;
    /// The logit that at least one of two independent events happens.
    logits_or 0.75;
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// `ln(exp(self) × exp(other))` for two matrices or batches of them. Each sum has a shift of its
    /// own, so none overflows or underflows. A result of -∞ passes on no gradient.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (a, b) = (Tensor::from([[0.0_f32, -900.0]]), Tensor::from([[-500.0], [0.0]]));
    /// assert_eq!(a.log_matmul_exp(&b).item(), -500.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes do not match.
    #[track_caller]
    #[doc(alias = "logmatmulexp", alias = "batch_logmatmulexp")]
    pub fn log_matmul_exp<T: Matrices>(
        &self,
        other: &Tensor<T, E>,
    ) -> Tensor<<S as MatMul<T>>::Out, E>
    where
        S: Matrices + MatMul<T>,
    {
        let () = <S as MatMul<T>>::CHECK;
        Tensor::of(self.as_dyn().log_matmul_exp(other.as_dyn()))
    }
}
