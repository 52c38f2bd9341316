//! `+`, `-`, `*` and `/`, and what can be on their right.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use self::sealed::IntoRaw;
use crate::error::or_panic;
use crate::shape::{SameShape, Shape, assert};
use crate::tensor::RawTensor;
use crate::{Complex, DynTensor, Element, Inexact, Number, Result, Tensor};

/// What can be on the right of an elementwise op whose left is the tensor `Left`.
///
/// That is a tensor of the same shape or of no axes, owned or borrowed, or one element.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with `{Left}`",
    note = "both sides need the same element type: convert a tensor with `.cast()`",
    note = "a number needs it too: `2.0` rather than `2`, or `E::from_f64(2.0)` in generic code"
)]
pub trait Operand<Left>: IntoRaw {
    /// The shape of the result; `()` if `Left` is a [`DynTensor`].
    type Shape: Shape;
    #[doc(hidden)]
    const CHECK: () = ();
}

pub(crate) mod sealed {
    #[doc(hidden)]
    pub trait IntoRaw {
        fn into_operand(self) -> crate::tensor::RawTensor;
    }
}

impl<E: Element> IntoRaw for E {
    fn into_operand(self) -> RawTensor {
        or_panic(RawTensor::full(E::DTYPE, &[], self.to_scalar()))
    }
}
#[diagnostic::do_not_recommend]
impl<S: Shape, E: Element> Operand<Tensor<S, E>> for E {
    type Shape = S;
}
#[diagnostic::do_not_recommend]
impl<E: Element> Operand<DynTensor<E>> for E {
    type Shape = ();
}

macro_rules! tensor_operands {
    ($($borrow:tt)?) => {
        impl<S, E> IntoRaw for $($borrow)? Tensor<S, E> {
            fn into_operand(self) -> RawTensor {
                self.raw().clone()
            }
        }
        impl<S: Shape + SameShape<T>, T: Shape, E> Operand<Tensor<S, E>> for $($borrow)? Tensor<T, E> {
            type Shape = <S as SameShape<T>>::Common;
            const CHECK: () = assert::elementwise(S::SIZES, T::SIZES);
        }

        impl<E> IntoRaw for $($borrow)? DynTensor<E> {
            fn into_operand(self) -> RawTensor {
                self.raw.clone()
            }
        }
        impl<E> Operand<DynTensor<E>> for $($borrow)? DynTensor<E> {
            type Shape = ();
        }
    };
}
tensor_operands!();
tensor_operands!(&);

macro_rules! operators {
    ($($operator:ident $method:ident $assign:ident $assign_method:ident: $bound:ident $($element:ty),*;)*) => {$(
        operators!(@tensors $operator $method $bound);
        operators!(@tensors $operator $method $bound &);
        $(
            operators!(@number $operator $method $element);
            operators!(@number $operator $method $element, &);
        )*

        impl<S: Shape, E: $bound, R: Operand<Self>> $assign<R> for Tensor<S, E> {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                let () = R::CHECK;
                let (other, sizes) = (other.into_operand(), self.raw().sizes());
                let other = match other.rank() == 0 || other.sizes() == sizes {
                    true => other,
                    false => or_panic(self.raw().refuse_with(&other, stringify!($method), "the shapes must be equal; `broadcast` one of them")),
                };
                // The old value is taken out, so that its memory can be reused.
                let stand_in = or_panic(other.clone().broadcast(&sizes));
                *self = Self::from_op(std::mem::replace(self.raw_mut(), stand_in).$method(other));
            }
        }
    )*};
    (@tensors $operator:ident $method:ident $bound:ident $($borrow:tt)?) => {
        impl<S: Shape, E: $bound, R: Operand<Tensor<S, E>>> $operator<R> for $($borrow)? Tensor<S, E> {
            type Output = Tensor<R::Shape, E>;

            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                let () = R::CHECK;
                Tensor::from_op(self.into_operand().$method(other.into_operand()))
            }
        }

        impl<E: $bound, R: Operand<DynTensor<E>>> $operator<R> for $($borrow)? DynTensor<E> {
            type Output = Result<DynTensor<E>>;

            fn $method(self, other: R) -> Self::Output {
                self.into_operand().$method(other.into_operand()).map(DynTensor::from_raw)
            }
        }
    };
    (@number $operator:ident $method:ident $element:ty $(, $borrow:tt)?) => {
        impl<S: Shape> $operator<$($borrow)? Tensor<S, $element>> for $element {
            type Output = Tensor<S, $element>;

            #[track_caller]
            fn $method(self, tensor: $($borrow)? Tensor<S, $element>) -> Self::Output {
                Tensor::from_op(self.into_operand().$method(tensor.into_operand()))
            }
        }

        impl $operator<$($borrow)? DynTensor<$element>> for $element {
            type Output = Result<DynTensor<$element>>;

            fn $method(self, tensor: $($borrow)? DynTensor<$element>) -> Self::Output {
                self.into_operand().$method(tensor.into_operand()).map(DynTensor::from_raw)
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign: Number f32, f64, i64, Complex<f32>, Complex<f64>;
    Sub sub SubAssign sub_assign: Number f32, f64, i64, Complex<f32>, Complex<f64>;
    Mul mul MulAssign mul_assign: Number f32, f64, i64, Complex<f32>, Complex<f64>;
    Div div DivAssign div_assign: Inexact f32, f64, Complex<f32>, Complex<f64>;
}

impl<S: Shape, E: Number> Neg for Tensor<S, E> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        Self::from_op(self.into_raw().negate())
    }
}

impl<S: Shape, E: Number> Neg for &Tensor<S, E> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn neg(self) -> Self::Output {
        -self.clone()
    }
}

impl<E: Number> Neg for DynTensor<E> {
    type Output = Result<Self>;

    fn neg(self) -> Self::Output {
        self.raw.negate().map(Self::from_raw)
    }
}

impl<E: Number> Neg for &DynTensor<E> {
    type Output = Result<DynTensor<E>>;

    fn neg(self) -> Self::Output {
        -self.clone()
    }
}
