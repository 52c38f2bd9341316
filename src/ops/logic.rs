//! Tests of elements, and ops on truth values. All are comparisons, and so have a plan's steps.

use super::Operand;
use crate::error::or_panic;
use crate::kernel::plain::Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne};
use crate::shape::{Const, HasAxis, Shape};
use crate::tensor::RawTensor;
use crate::{DType, DynTensor, Element, Float, Result, Tensor};

impl RawTensor {
    fn compare_with(self, comparison: Comparison, number: f64) -> Result<Self> {
        let number = self.constant_like(number)?;
        self.compare(comparison, number)
    }

    fn is_nan(&self) -> Result<Self> {
        self.clone().compare(Ne, self.clone())
    }

    fn is_infinite(&self) -> Result<Self> {
        self.clone().detach().abs()?.compare_with(Eq, f64::INFINITY)
    }

    fn is_finite(&self) -> Result<Self> {
        self.clone().detach().abs()?.compare_with(Lt, f64::INFINITY)
    }

    fn not(self) -> Result<Self> {
        self.compare_with(Eq, 0.0)
    }

    fn bitand(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "and")?;
        a.compare(Gt, b.not()?)
    }

    fn bitor(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "or")?;
        a.compare(Ge, b.not()?)
    }

    fn bitxor(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "xor")?;
        a.compare(Ne, b)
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

    /// Whether any element along `axes` is `wanted`, or if that is false whether none is.
    fn search(
        self,
        op: &'static str,
        wanted: bool,
        axes: Option<&[isize]>,
        keep: bool,
    ) -> Result<Self> {
        // A count in floats may be rounded, but never to 0.
        let count =
            if wanted { self } else { self.not()? }.cast(DType::F32)?.sum_over(op, axes, keep)?;
        count.compare_with(if wanted { Gt } else { Eq }, 0.0)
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

macro_rules! operators {
    ($($borrow:tt)?) => {
        operators!(@ [$($borrow)?] BitAnd bitand);
        operators!(@ [$($borrow)?] BitOr bitor);
        operators!(@ [$($borrow)?] BitXor bitxor);

        impl<S: Shape> std::ops::Not for $($borrow)? Tensor<S, bool> {
            type Output = Tensor<S, bool>;

            #[track_caller]
            fn not(self) -> Self::Output {
                Tensor::from_op(self.raw().clone().not())
            }
        }

        impl std::ops::Not for $($borrow)? DynTensor<bool> {
            type Output = Result<DynTensor<bool>>;

            fn not(self) -> Self::Output {
                self.raw.clone().not().map(DynTensor::from_raw)
            }
        }
    };
    (@ [$($borrow:tt)?] $operator:ident $method:ident) => {
        impl<S: Shape, R: Operand<Tensor<S, bool>>> std::ops::$operator<R> for $($borrow)? Tensor<S, bool> {
            type Output = Tensor<R::Shape, bool>;

            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                let () = R::CHECK;
                Tensor::from_op(self.raw().clone().$method(other.into_operand()))
            }
        }

        impl<R: Operand<DynTensor<bool>>> std::ops::$operator<R> for $($borrow)? DynTensor<bool> {
            type Output = Result<DynTensor<bool>>;

            fn $method(self, other: R) -> Self::Output {
                self.raw.clone().$method(other.into_operand()).map(DynTensor::from_raw)
            }
        }
    };
}
operators!();
operators!(&);

macro_rules! searches {
    ($($(#[$doc:meta])* $all:ident $axis:ident $keep:ident $axes:ident = $wanted:literal;)*) => {$(
        impl DynTensor<bool> {
            $(#[$doc])*
            ///
            /// # Errors
            /// If the count does not fit in memory.
            pub fn $all(&self) -> Result<Self> {
                self.raw.clone().search(stringify!($all), $wanted, None, false).map(Self::from_raw)
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `axis`, which is removed.")]
            ///
            /// # Errors
            /// If there is no such axis.
            pub fn $axis(&self, axis: isize) -> Result<Self> {
                self.$axes(&[axis])
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `axis`, which stays with size 1.")]
            ///
            /// # Errors
            /// If there is no such axis.
            pub fn $keep(&self, axis: isize) -> Result<Self> {
                self.raw.clone().search(stringify!($all), $wanted, Some(&[axis]), true).map(Self::from_raw)
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over `axes`, which are removed.")]
            ///
            /// # Errors
            /// If an axis is out of range or named twice.
            pub fn $axes(&self, axes: &[isize]) -> Result<Self> {
                self.raw.clone().search(stringify!($all), $wanted, Some(axes), false).map(Self::from_raw)
            }
        }

        impl<S: Shape> Tensor<S, bool> {
            $(#[$doc])*
            ///
            /// ```
            /// let x = shapewise::Tensor::from([1_i64, 5]);
            #[doc = concat!("assert_eq!((x.gt(0) & !x.eq(5)).", stringify!($all), "().item(), ", $wanted, ");")]
            /// ```
            #[track_caller]
            pub fn $all(&self) -> Tensor<(), bool> {
                Tensor::from_op(self.as_dyn().$all().map(|out| out.raw))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `AXIS`, which is removed.")]
            #[track_caller]
            pub fn $axis<const AXIS: isize>(&self) -> Tensor<S::Without, bool>
            where
                S: HasAxis<AXIS>,
            {
                Tensor::from_op(self.as_dyn().$axis(AXIS).map(|out| out.raw))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `AXIS`, which stays with size 1.")]
            #[track_caller]
            pub fn $keep<const AXIS: isize>(&self) -> Tensor<S::With<Const<1>>, bool>
            where
                S: HasAxis<AXIS>,
            {
                Tensor::from_op(self.as_dyn().$keep(AXIS).map(|out| out.raw))
            }
        }
    )*};
}

searches! {
    /// Whether some element is true: false if there are none.
    any any_axis any_axis_keep any_axes = true;
    /// Whether every element is true: true if there are none.
    all all_axis all_axis_keep all_axes = false;
}
