//! Ops on truth values. They are made of comparisons, and so have a plan's steps.

use crate::kernels::elementwise::plain::Comparison::{self, Eq, Ge, Gt, Ne};
use crate::ops::Operand;
use crate::shape::Shape;
use crate::tensor::{Axes, RawTensor};
use crate::{DType, DynTensor, Result, Tensor};

impl RawTensor {
    pub(crate) fn compare_with(self, comparison: Comparison, number: f64) -> Result<Self> {
        let number = self.constant_like(number)?;
        self.compare(comparison, number)
    }

    pub(crate) fn not(self) -> Result<Self> {
        self.compare_with(Eq, 0.0)
    }

    pub(crate) fn bitand(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "and")?;
        a.compare(Gt, b.not()?)
    }

    pub(crate) fn bitor(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "or")?;
        a.compare(Ge, b.not()?)
    }

    fn bitxor(self, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, "xor")?;
        a.compare(Ne, b)
    }

    pub(crate) fn any_keep(self, axes: Axes) -> Result<Self> {
        // A count in floats may be rounded, but never to 0.
        self.cast(DType::F32)?.sum_keep(axes)?.compare_with(Gt, 0.0)
    }
}

macro_rules! operators {
    ($($borrow:tt)?) => {
        operators!(@ [$($borrow)?] BitAnd bitand);
        operators!(@ [$($borrow)?] BitOr bitor);
        operators!(@ [$($borrow)?] BitXor bitxor);

        /// PyTorch's `logical_not`. `&`, `|` and `^` are `logical_and`, `logical_or` and `logical_xor`.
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
