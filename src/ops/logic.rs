//! Ops on truth values. They are made of comparisons, and so have a plan's steps.

use super::Operand;
use crate::kernel::plain::Comparison::{self, Eq, Ge, Gt, Ne};
use crate::shape::{Const, HasAxis, Shape};
use crate::tensor::RawTensor;
use crate::{DType, DynTensor, Result, Tensor};

impl RawTensor {
    pub(super) fn compare_with(self, comparison: Comparison, number: f64) -> Result<Self> {
        let number = self.constant_like(number)?;
        self.compare(comparison, number)
    }

    fn not(self) -> Result<Self> {
        self.compare_with(Eq, 0.0)
    }

    pub(super) fn bitand(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "and")?;
        a.compare(Gt, b.not()?)
    }

    pub(super) fn bitor(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "or")?;
        a.compare(Ge, b.not()?)
    }

    fn bitxor(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "xor")?;
        a.compare(Ne, b)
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
