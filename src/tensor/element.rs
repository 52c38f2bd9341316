//! The types that a tensor can hold.

use std::fmt::{Debug, Display};

use half::{bf16, f16};

use super::storage::Storage;

/// A type that a tensor can hold: any of those in [`DType`].
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "use f32, f64, i64, bool, u8, i8, i32, f16 or bf16"
)]
pub trait Element: Stored + Copy + Debug + Default + PartialOrd + Send + Sync + 'static {
    /// This type as a value.
    const DTYPE: DType;
}

/// An element with arithmetic: `f32`, `f64` or `i64`. Integers wrap around on overflow.
#[diagnostic::on_unimplemented(
    message = "tensors of `{Self}` have no arithmetic",
    note = "convert it first, for example with `.cast::<f32>()`"
)]
pub trait Number: Element + num_traits::Num {}
impl Number for f32 {}
impl Number for f64 {}
impl Number for i64 {}

/// An element with gradients: `f32`, which is tuned, or `f64`.
#[diagnostic::on_unimplemented(
    message = "this needs a tensor of `f32` or `f64`, not of `{Self}`",
    note = "convert it first, for example with `.cast::<f32>()`"
)]
pub trait Float: Number + num_traits::Float {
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
}

impl Scalar {
    pub fn as_f64(self) -> f64 {
        f64::from_scalar(self)
    }
}

/// How an element is stored. Being private, it also seals [`Element`].
pub trait Stored: Sized {
    fn to_scalar(self) -> Scalar;
    fn from_scalar(scalar: Scalar) -> Self;
    fn store(values: Vec<Self>) -> Storage;
    /// # Panics
    /// If `storage` holds another type.
    fn stored(storage: &Storage) -> &[Self];
    fn stored_mut(storage: &mut Storage) -> &mut [Self];
}

macro_rules! elements {
    ($($variant:ident $type:ident: $kind:ident($to:expr), $from_float:expr, $from_int:expr;)*) => {
        /// An [`Element`] type as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
        }

        impl DType {
            /// The type's name in Rust.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($type),)*
                }
            }

            /// The bytes that one element takes.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$type>(),)*
                }
            }

            /// Whether it is a floating-point type.
            pub const fn is_float(self) -> bool {
                match self {
                    $(Self::$variant => matches!(Scalar::$kind(0 as _), Scalar::Float(_)),)*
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
                        Scalar::Float(value) => $from_float(value),
                        Scalar::Int(value) => $from_int(value),
                    }
                }

                fn store(values: Vec<Self>) -> Storage {
                    Storage::$variant(values)
                }

                #[inline]
                fn stored(storage: &Storage) -> &[Self] {
                    let Storage::$variant(values) = storage else { unreachable!("wrong element type") };
                    values
                }

                #[inline]
                fn stored_mut(storage: &mut Storage) -> &mut [Self] {
                    let Storage::$variant(values) = storage else { unreachable!("wrong element type") };
                    values
                }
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
                (I64, i64), (I32, i32), (I8, i8), (U8, u8), (Bool, bool),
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

pub(crate) use {with_element, with_float};
