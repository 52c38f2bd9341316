//! The types that a tensor can hold.

use std::fmt::{Debug, Display};

use half::{bf16, f16};
use num_complex::Complex;

use super::storage::Storage;

/// A type that a tensor can hold: any of those in [`DType`].
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "use f32, f64, i64, bool, u8, i8, i16, i32, f16, bf16, Complex<f32> or Complex<f64>"
)]
pub trait Element: Stored + Copy + Debug + Default + PartialEq + Send + Sync + 'static {
    /// This type as a value.
    const DTYPE: DType;
}

/// An element with arithmetic: `f32`, `f64`, `i64` or a [`Complex`]. Integers wrap around on overflow.
#[diagnostic::on_unimplemented(
    message = "tensors of `{Self}` have no arithmetic",
    note = "convert it first, for example with `.cast::<f32>()`"
)]
pub trait Number: Element + num_traits::Num {}
impl Number for f32 {}
impl Number for f64 {}
impl Number for i64 {}
impl<E: Float> Number for Complex<E> {}

/// A number that can be larger than another: `f32`, `f64` or `i64`.
#[diagnostic::on_unimplemented(
    message = "this needs a tensor of `f32`, `f64` or `i64`, not of `{Self}`",
    note = "convert it first, for example with `.cast::<f32>()`"
)]
pub trait Ordered: Number + PartialOrd {}
impl Ordered for f32 {}
impl Ordered for f64 {}
impl Ordered for i64 {}

/// A number with division and gradients: `f32`, `f64` or a [`Complex`].
#[diagnostic::on_unimplemented(
    message = "this needs a tensor of `f32`, `f64` or complex numbers, not of `{Self}`",
    note = "convert it first, for example with `.cast::<f32>()`"
)]
pub trait Inexact: Number {}
impl Inexact for f32 {}
impl Inexact for f64 {}
impl<E: Float> Inexact for Complex<E> {}

/// An element with every op: `f32`, which is tuned, or `f64`.
#[diagnostic::on_unimplemented(
    message = "this needs a tensor of `f32` or `f64`, not of `{Self}`",
    note = "convert it first, for example with `.cast::<f32>()`"
)]
pub trait Float: Ordered + Inexact + StoredInPairs + num_traits::Float {
    /// The nearest value, for constants in code that is generic over its element.
    fn from_f64(value: f64) -> Self {
        Self::from_scalar(Scalar::Float(value))
    }
}
impl Float for f32 {}
impl Float for f64 {}

/// Any element, without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Float(f64),
    Int(i64),
    Complex([f64; 2]),
}

impl Scalar {
    pub fn as_f64(self) -> f64 {
        f64::from_scalar(self)
    }
}

/// How an element is stored. Being private, it also seals [`Element`].
#[doc(hidden)]
pub trait Stored: Sized {
    fn to_scalar(self) -> Scalar;
    fn from_scalar(scalar: Scalar) -> Self;
    fn store(values: Vec<Self>) -> Storage;
    /// # Panics
    /// If `storage` holds another type.
    fn stored(storage: &Storage) -> &[Self];
    fn stored_mut(storage: &mut Storage) -> &mut Vec<Self>;
}

/// How complex numbers with parts of this type are stored.
#[doc(hidden)]
pub trait StoredInPairs: Sized {
    const COMPLEX: DType;
    fn store_pairs(values: Vec<Complex<Self>>) -> Storage;
    fn pairs(storage: &Storage) -> &[Complex<Self>];
    fn pairs_mut(storage: &mut Storage) -> &mut Vec<Complex<Self>>;
}

/// The functions that put a vector of `$type` into [`Storage`], and lend it again.
macro_rules! storage_functions {
    ($variant:ident $type:ty: $store:ident $get:ident $get_mut:ident) => {
        fn $store(values: Vec<$type>) -> Storage {
            Storage::$variant(values)
        }

        #[inline]
        fn $get(storage: &Storage) -> &[$type] {
            let Storage::$variant(values) = storage else { unreachable!("wrong element type") };
            values
        }

        #[inline]
        fn $get_mut(storage: &mut Storage) -> &mut Vec<$type> {
            let Storage::$variant(values) = storage else { unreachable!("wrong element type") };
            values
        }
    };
}

impl StoredInPairs for f32 {
    const COMPLEX: DType = DType::ComplexF32;
    storage_functions!(ComplexF32 Complex<f32>: store_pairs pairs pairs_mut);
}

impl StoredInPairs for f64 {
    const COMPLEX: DType = DType::ComplexF64;
    storage_functions!(ComplexF64 Complex<f64>: store_pairs pairs pairs_mut);
}

impl<E: Float> Element for Complex<E> {
    const DTYPE: DType = E::COMPLEX;
}

impl<E: Float> Stored for Complex<E> {
    fn to_scalar(self) -> Scalar {
        Scalar::Complex([self.re, self.im].map(|part| part.to_scalar().as_f64()))
    }

    fn from_scalar(scalar: Scalar) -> Self {
        let imaginary = if let Scalar::Complex([_, part]) = scalar { part } else { 0.0 };
        Self::new(E::from_scalar(scalar), E::from_f64(imaginary))
    }

    fn store(values: Vec<Self>) -> Storage {
        E::store_pairs(values)
    }

    fn stored(storage: &Storage) -> &[Self] {
        E::pairs(storage)
    }

    fn stored_mut(storage: &mut Storage) -> &mut Vec<Self> {
        E::pairs_mut(storage)
    }
}

macro_rules! elements {
    ($($variant:ident $type:ident: $kind:ident($to:expr), $from_float:expr, $from_int:expr;)*) => {
        /// An [`Element`] type as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
            /// `Complex<f32>`, which PyTorch and NumPy call `complex64`
            ComplexF32,
            /// `Complex<f64>`, which PyTorch and NumPy call `complex128`
            ComplexF64,
        }

        impl DType {
            /// The type's name in Rust.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($type),)*
                    Self::ComplexF32 => "Complex<f32>",
                    Self::ComplexF64 => "Complex<f64>",
                }
            }

            /// The bytes that one element takes.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$type>(),)*
                    Self::ComplexF32 => 8,
                    Self::ComplexF64 => 16,
                }
            }

            /// Whether it is a real floating-point type.
            pub const fn is_float(self) -> bool {
                match self {
                    $(Self::$variant => matches!(Scalar::$kind(0 as _), Scalar::Float(_)),)*
                    Self::ComplexF32 | Self::ComplexF64 => false,
                }
            }

            /// Whether it is a complex type.
            pub const fn is_complex(self) -> bool {
                matches!(self, Self::ComplexF32 | Self::ComplexF64)
            }

            /// The type of a complex type's parts; any other type itself.
            pub(crate) const fn part(self) -> Self {
                match self {
                    Self::ComplexF32 => Self::F32,
                    Self::ComplexF64 => Self::F64,
                    real => real,
                }
            }
        }

        $(
            impl Element for $type {
                const DTYPE: DType = DType::$variant;
            }

            impl Stored for $type {
                #[inline]
                fn to_scalar(self) -> Scalar {
                    Scalar::$kind($to(self))
                }

                #[inline]
                fn from_scalar(scalar: Scalar) -> Self {
                    match scalar {
                        Scalar::Float(value) | Scalar::Complex([value, _]) => $from_float(value),
                        Scalar::Int(value) => $from_int(value),
                    }
                }

                storage_functions!($variant Self: store stored stored_mut);
            }
        )*
    };
}

elements! {
    F32 f32: Float(f64::from), |x| x as f32, |x| x as f32;
    F64 f64: Float(f64::from), |x| x, |x| x as f64;
    F16 f16: Float(f64::from), f16::from_f64, |x| f16::from_f64(x as f64);
    BF16 bf16: Float(f64::from), bf16::from_f64, |x| bf16::from_f64(x as f64);
    I64 i64: Int(i64::from), |x| x as i64, |x| x;
    I32 i32: Int(i64::from), |x| x as i32, |x| x as i32;
    I16 i16: Int(i64::from), |x| x as i16, |x| x as i16;
    I8 i8: Int(i64::from), |x| x as i8, |x| x as i8;
    U8 u8: Int(i64::from), |x| x as u8, |x| x as u8;
    Bool bool: Int(i64::from), |x| x != 0.0, |x| x != 0;
}

impl Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

/// Evaluates `$code` with `$name` standing for the element type `$dtype`: any, or one of a list.
///
/// It is written like a closure so that rustfmt formats it.
macro_rules! with_element {
    ($dtype:expr, |$name:ident| $code:expr $(,)?) => {
        $crate::tensor::with_element!(
            $dtype,
            [
                (F32, f32), (F64, f64), (F16, half::f16), (BF16, half::bf16),
                (I64, i64), (I32, i32), (I16, i16), (I8, i8), (U8, u8), (Bool, bool),
                (ComplexF32, $crate::Complex<f32>), (ComplexF64, $crate::Complex<f64>),
            ],
            |$name| $code
        )
    };
    ($dtype:expr, [$(($variant:ident, $type:ty)),* $(,)?], |$name:ident| $code:expr $(,)?) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $name = $type;
                $code
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the public method's bounds rule out {other}"),
        }
    };
}

/// [`with_element`] where the type is known to be a [`Float`].
macro_rules! with_float {
    ($dtype:expr, |$name:ident| $code:expr $(,)?) => {
        $crate::tensor::with_element!($dtype, [(F32, f32), (F64, f64)], |$name| $code)
    };
}

/// [`with_element`] where the type is known to be [`Ordered`].
macro_rules! with_ordered {
    ($dtype:expr, |$name:ident| $code:expr $(,)?) => {
        $crate::tensor::with_element!($dtype, [(F32, f32), (F64, f64), (I64, i64)], |$name| $code)
    };
}

pub(crate) use {with_element, with_float, with_ordered};
