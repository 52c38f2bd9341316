//! The elementwise functions of two tensors that are not operators.

use crate::ops::Operand;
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

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident: $bound:ident, $a:literal and $b:literal => $result:literal;)*) => {
        impl<E: Ordered> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the shapes differ and neither is a scalar.
            pub fn $method(self, other: impl Operand<Self>) -> Result<Self> where E: $bound {
                self.raw.$method(other.into_operand()).map(Self::from_raw)
            }
        )*}

        impl<S: Shape, E: Ordered> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::scalar(", stringify!($a), "_f64).", stringify!($method), "(", stringify!($b), ");")]
            #[doc = concat!("assert!((y - ", stringify!($result), ").abs().item() < 1e-4);")]
            /// ```
            ///
            /// # Panics
            /// If `Dyn` sizes differ.
            #[track_caller]
            pub fn $method<R: Operand<Self>>(self, other: R) -> Tensor<R::Shape, E> where E: $bound {
                let () = R::CHECK;
                Tensor::from_op(self.into_raw().$method(other.into_operand()))
            }
        )*}
    };
}

methods! {
    /// The larger of each pair of elements, or NaN if either is. Equal ones share the gradient.
    maximum: Ordered, 2.0 and 3.0 => 3.0;
    /// The smaller of each pair of elements, or NaN if either is. Equal ones share the gradient.
    minimum: Ordered, 2.0 and 3.0 => 2.0;
    /// `sqrt(x² + other²)` for each pair of elements, with no overflow in between.
    hypot: Float, 3.0 and 4.0 => 5.0;
    /// `ln(exp(x) + exp(other))` for each pair of elements, with no overflow in between.
    #[doc(alias = "logaddexp")]
    log_add_exp: Float, 1000.0 and 1000.0 => 1000.6931;
}
