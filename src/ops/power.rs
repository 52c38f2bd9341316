//! Powers, and `atan2`.

use super::Operand;
use crate::shape::Shape;
use crate::tensor::RawTensor;
use crate::{DynTensor, Float, Ordered, Result, Tensor};

impl RawTensor {
    /// Each element to the power of `exponent`.
    pub(crate) fn raise(self, exponent: f64) -> Result<Self> {
        match exponent {
            1.0 => Ok(self),
            2.0 => self.square(),
            3.0 => self.clone().square()?.mul(self),
            0.5 => self.sqrt(),
            -0.5 => self.rsqrt(),
            -1.0 => self.recip(),
            -2.0 => self.recip()?.square(),
            _ => self.constant_like(exponent).and_then(|exponent| self.power(exponent)),
        }
    }

    fn pow(self, exponent: Self) -> Result<Self> {
        match exponent.rank() == 0 && exponent.node.is_none() && self.dtype().is_float() {
            true => self.raise(exponent.array.scalar(&[]).as_f64()),
            false => self.paired(exponent, "pow").and_then(|[base, exponent]| base.power(exponent)),
        }
    }
}

impl<E: Ordered> DynTensor<E> {
    /// Each element to the power of `exponent`, a number or a tensor.
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    #[doc(alias = "powf", alias = "powi")]
    pub fn pow(self, exponent: impl Operand<Self>) -> Result<Self> {
        self.raw.pow(exponent.into_operand()).map(Self::from_raw)
    }

    /// The angle, from -π to π, of each point whose y is in this tensor and whose x is in `x`.
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    #[doc(alias = "arctan2")]
    pub fn atan2(self, x: impl Operand<Self>) -> Result<Self>
    where
        E: Float,
    {
        self.raw.atan2(x.into_operand()).map(Self::from_raw)
    }
}

impl<S: Shape, E: Ordered> Tensor<S, E> {
    /// Each element to the power of `exponent`, a number or a tensor. A negative power of an integer
    /// is rounded towards 0.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([-2.0_f32, 3.0]);
    /// assert_eq!(x.clone().pow(5.0).to_vec(), [-32.0, 243.0]);
    /// assert_eq!(Tensor::scalar(2.0).pow(x).to_vec(), [0.25, 8.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "powf", alias = "powi")]
    pub fn pow<R: Operand<Self>>(self, exponent: R) -> Tensor<R::Shape, E> {
        let () = R::CHECK;
        Tensor::from_op(self.into_raw().pow(exponent.into_operand()))
    }

    /// The angle, from -π to π, of each point whose y is in this tensor and whose x is in `x`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::scalar(0.0).atan2(-1.0).item(), std::f32::consts::PI);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    #[doc(alias = "arctan2")]
    pub fn atan2<R: Operand<Self>>(self, x: R) -> Tensor<R::Shape, E>
    where
        E: Float,
    {
        let () = R::CHECK;
        Tensor::from_op(self.into_raw().atan2(x.into_operand()))
    }
}
