//! Whether elements are numbers, and whether they are close to others.

use crate::error::or_panic;
use crate::kernels::elementwise::plain::Comparison::{Eq, Le, Lt, Ne};
use crate::ops::Operand;
use crate::shape::Shape;
use crate::tensor::RawTensor;
use crate::{DynTensor, Element, Float, Result, Tensor};

impl RawTensor {
    fn is_nan(&self) -> Result<Self> {
        self.clone().compare(Ne, self.clone())
    }

    fn is_infinite(&self) -> Result<Self> {
        self.clone().detach().abs()?.compare_with(Eq, f64::INFINITY)
    }

    fn is_finite(&self) -> Result<Self> {
        self.clone().detach().abs()?.compare_with(Lt, f64::INFINITY)
    }

    fn is_close(
        &self,
        other: Self,
        Tolerance { relative, absolute, equal_nan }: Tolerance,
    ) -> Result<Self> {
        if !(relative >= 0.0 && absolute >= 0.0) {
            return self.refuse(
                "is_close",
                format!("tolerances of {relative} and {absolute} must be 0 or more"),
            );
        }
        let [a, b] = self.clone().paired(other, "is_close")?.map(Self::detach);
        let (error, allowed) =
            (a.clone().sub(b.clone())?.abs()?, b.clone().abs()?.scale(relative)?.shift(absolute)?);
        let near = error.clone().compare(Le, allowed)?.bitand(error.is_finite()?)?;
        let close = near.bitor(a.clone().compare(Eq, b.clone())?)?;
        if equal_nan { close.bitor(a.is_nan()?.bitand(b.is_nan()?)?) } else { Ok(close) }
    }
}

/// How near two numbers must be for `is_close`: `|a - b| ≤ absolute + relative × |b|`.
///
/// The default is PyTorch's: 1e-5 relative, 1e-8 absolute, and NaN is close to nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    relative: f64,
    absolute: f64,
    equal_nan: bool,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { relative: 1e-5, absolute: 1e-8, equal_nan: false }
    }
}

impl std::fmt::Display for Tolerance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:e} + {:e} × |right|", self.absolute, self.relative)
    }
}

impl Tolerance {
    /// Sets the share of the second number that the two may differ by.
    #[must_use]
    #[doc(alias = "rtol")]
    pub const fn with_relative(self, relative: f64) -> Self {
        Self { relative, ..self }
    }

    /// Sets how much they may differ by in addition.
    #[must_use]
    #[doc(alias = "atol")]
    pub const fn with_absolute(self, absolute: f64) -> Self {
        Self { absolute, ..self }
    }

    /// Sets whether NaN is close to NaN.
    #[must_use]
    pub const fn with_equal_nan(self, equal_nan: bool) -> Self {
        Self { equal_nan, ..self }
    }
}

macro_rules! tests {
    ($($(#[$doc:meta])* $method:ident $example:literal;)*) => {
        impl<E: Float> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the result does not fit in memory.
            pub fn $method(&self) -> Result<DynTensor<bool>> {
                self.raw.$method().map(DynTensor::from_raw)
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            /// let x = shapewise::Tensor::from([1.0, f32::NEG_INFINITY, f32::NAN]);
            #[doc = concat!("assert_eq!(x.", stringify!($method), "().to_vec(), ", $example, ");")]
            /// ```
            #[track_caller]
            pub fn $method(&self) -> Tensor<S, bool> {
                Tensor::from_op(self.raw().$method())
            }
        )*}
    };
}

tests! {
    /// Whether each element is NaN.
    #[doc(alias = "isnan")]
    is_nan "[false, false, true]";
    /// Whether each element is ∞ or -∞.
    #[doc(alias = "isinf")]
    is_infinite "[false, true, false]";
    /// Whether each element is neither infinite nor NaN.
    #[doc(alias = "isfinite")]
    is_finite "[true, false, false]";
}

impl<E: Element> DynTensor<E> {
    /// Whether the shapes and all elements are equal. NaN equals nothing.
    ///
    /// # Errors
    /// If the comparison does not fit in memory.
    pub fn equal(&self, other: &Self) -> Result<bool> {
        Ok(self.sizes() == other.sizes() && self.eq(other)?.all()?.item()?)
    }
}

impl<E: Float> DynTensor<E> {
    /// Whether each element is within `tolerance` of that of `other`.
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar, or a tolerance is negative.
    #[doc(alias = "isclose")]
    pub fn is_close(
        &self,
        other: impl Operand<Self>,
        tolerance: Tolerance,
    ) -> Result<DynTensor<bool>> {
        self.raw.is_close(other.into_operand(), tolerance).map(DynTensor::from_raw)
    }

    /// Whether all elements are [close](Self::is_close).
    ///
    /// # Errors
    /// As for [`is_close`](Self::is_close).
    #[doc(alias = "allclose")]
    pub fn all_close(&self, other: impl Operand<Self>, tolerance: Tolerance) -> Result<bool> {
        self.is_close(other, tolerance)?.all()?.item()
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Whether the sizes and all elements are equal. NaN equals nothing.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([1_i64, 2]);
    /// assert!(x.equal(&x) && !x.equal(&(&x + 1)));
    /// ```
    #[track_caller]
    pub fn equal(&self, other: &Self) -> bool {
        or_panic(self.as_dyn().equal(other.as_dyn()))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Whether each element is within `tolerance` of that of `other`. An infinity is close to itself.
    ///
    /// ```
    /// use shapewise::{Tensor, Tolerance};
    ///
    /// let (x, loose) = (Tensor::from([1.0_f32, 1.05]), Tolerance::default().with_absolute(0.1));
    /// assert_eq!(x.is_close(1.0, Tolerance::default()).to_vec(), [true, false]);
    /// assert!(x.all_close(1.0, loose));
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ, or a tolerance is negative.
    #[track_caller]
    #[doc(alias = "isclose")]
    pub fn is_close<R: Operand<Self>>(
        &self,
        other: R,
        tolerance: Tolerance,
    ) -> Tensor<R::Shape, bool> {
        let () = R::CHECK;
        Tensor::from_op(self.raw().is_close(other.into_operand(), tolerance))
    }

    /// Whether all elements are [close](Self::is_close).
    ///
    /// # Panics
    /// As for [`is_close`](Self::is_close).
    #[track_caller]
    #[doc(alias = "allclose")]
    pub fn all_close(&self, other: impl Operand<Self>, tolerance: Tolerance) -> bool {
        self.is_close(other, tolerance).all().item()
    }
}
