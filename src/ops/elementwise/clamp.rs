//! Keeping elements within bounds, or to a number of decimals.

use crate::ops::Operand;
use crate::shape::Shape;
use crate::tensor::RawTensor;
use crate::{DynTensor, Float, Ordered, Result, Tensor};

macro_rules! one_sided {
    ($($(#[$doc:meta])* $method:ident $raw:ident $example:literal;)*) => {
        impl<E: Ordered> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the shapes differ and neither is a scalar.
            pub fn $method(self, bound: impl Operand<Self>) -> Result<Self> {
                let [x, bound] = self.raw.paired(bound.into_operand(), "clamp")?;
                x.$raw(bound).map(Self::from_raw)
            }
        )*}

        impl<S: Shape, E: Ordered> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::from([-1_i64, 5]).", stringify!($method), "(0);")]
            #[doc = concat!("assert_eq!(y.to_vec(), ", $example, ");")]
            /// ```
            ///
            /// # Panics
            /// If `Dyn` sizes differ.
            #[track_caller]
            pub fn $method<R: Operand<Self>>(self, bound: R) -> Tensor<R::Shape, E> {
                let () = R::CHECK;
                let pair = self.into_raw().paired(bound.into_operand(), "clamp");
                Tensor::from_op(pair.and_then(|[x, bound]| x.$raw(bound)))
            }
        )*}
    };
}

one_sided! {
    /// Each element, raised to `bound` if it is below. One that equals it keeps its gradient.
    clamp_min at_least "[0, 5]";
    /// Each element, lowered to `bound` if it is above. One that equals it keeps its gradient.
    clamp_max at_most "[-1, 0]";
}

impl<E: Ordered> DynTensor<E> {
    /// [`clamp_min`](Self::clamp_min) and then [`clamp_max`](Self::clamp_max).
    ///
    /// # Errors
    /// If the shapes differ and are not those of scalars.
    #[doc(alias = "clip")]
    pub fn clamp(self, min: impl Operand<Self>, max: impl Operand<Self>) -> Result<Self> {
        self.clamp_min(min)?.clamp_max(max)
    }
}

impl<S: Shape, E: Ordered> Tensor<S, E> {
    /// [`clamp_min`](Self::clamp_min) and then [`clamp_max`](Self::clamp_max). NaN stays NaN.
    ///
    /// ```
    /// let y = shapewise::Tensor::from([-3.0_f32, 0.5, 9.0]).clamp(0.0, 1.0);
    /// assert_eq!(y.to_vec(), [0.0, 0.5, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "clip")]
    pub fn clamp<L, H>(self, min: L, max: H) -> Tensor<H::Shape, E>
    where
        L: Operand<Self>,
        H: Operand<Tensor<L::Shape, E>>,
    {
        self.clamp_min(min).clamp_max(max)
    }
}

impl RawTensor {
    fn round_to(self, decimals: i32) -> Result<Self> {
        // A power of ten is exact where its reciprocal is not.
        let factor = self.constant_like(libm::exp10(decimals.unsigned_abs().into()))?;
        match decimals < 0 {
            true => self.div(factor.clone())?.round()?.mul(factor),
            false => self.mul(factor.clone())?.round()?.div(factor),
        }
    }
}

impl<E: Float> DynTensor<E> {
    /// [`round`](Self::round) to this many decimals, or if negative to tens, hundreds and so on.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn round_to(self, decimals: i32) -> Result<Self> {
        self.raw.round_to(decimals).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// [`round`](Self::round) to this many decimals, or if negative to tens, hundreds and so on.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::scalar(12.345_f32).round_to(1).item(), 12.3);
    /// ```
    #[track_caller]
    pub fn round_to(self, decimals: i32) -> Self {
        Self::from_op(self.into_raw().round_to(decimals))
    }
}
