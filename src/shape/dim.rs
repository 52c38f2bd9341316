//! The size of one axis.

use core::fmt::Debug;

use super::assert::Message;
use super::meet::MeetsItself;
use super::number::{No, Yes};
use super::sealed::Sealed;

/// The size of one axis: [`Const`], [`Dyn`], [`Named`](super::Named), [`Wide`], or a [`Sum`], [`Product`] or [`Quotient`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the size of an axis",
    note = "a type parameter needs the bound `Dim`; a constant goes in braces: `s![{{N}}]`"
)]
pub trait Dim: Sealed + MeetsItself + Copy + Debug + Eq + Send + Sync + 'static {
    /// The size, if the type alone gives it.
    const SIZE: Option<usize>;

    /// Its name, if it is [`Named`](super::Named).
    const NAME: Option<&'static str> = None;

    /// `Yes` if the compiler can do arithmetic on this kind of dim, `No` if not, or `ByName`.
    #[doc(hidden)]
    type IsNumber;

    /// This dim with a size that only a run knows: `Dyn`, under its name if it has one.
    type Unsized: Dim;

    /// The names of the first and the last axis that were merged into this one.
    #[doc(hidden)]
    const ENDS: [Option<&'static str>; 2] = [Self::NAME; 2];

    /// The size.
    fn size(self) -> usize;

    /// The dim of this size, or `None` if the type says another size.
    fn from_size(size: usize) -> Option<Self>;
}

/// A dim whose type gives its size: any that has no [`Dyn`] in it.
#[diagnostic::on_unimplemented(
    message = "the size `{Self}` is not known at compile time",
    note = "give the sizes as a value: `Tensor::zeros_shaped((Dyn(n), Const::<3>))`"
)]
pub trait StaticDim: Dim + Default {}

/// A size that is written in the type.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Const<const N: usize>;

/// A size that is known, and checked, only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dyn(pub usize);

/// A static size that arithmetic gave, and that the [table of sizes](super#the-table-of-sizes) lacks: `Wide<44, 98>` is 44,098.
///
/// The compiler can go on with arithmetic on it. `cargo build` compares it with other sizes, and `Tensor::fit` makes it a [`Const`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Wide<const THOUSANDS: usize, const REST: usize>;

impl<const N: usize> Debug for Const<N> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        N.fmt(f)
    }
}

impl<const T: usize, const R: usize> Debug for Wide<T, R> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.size().fmt(f)
    }
}

macro_rules! number {
    ($([$($generics:tt)*] $dim:ty = $size:expr;)*) => {$(
        impl<$($generics)*> Sealed for $dim {}
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> StaticDim for $dim {}
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Dim for $dim {
            const SIZE: Option<usize> = Some($size);
            type IsNumber = Yes;
            type Unsized = Dyn;

            fn size(self) -> usize {
                $size
            }

            fn from_size(size: usize) -> Option<Self> {
                (size == $size).then_some(Self)
            }
        }
    )*};
}

number! {
    [const N: usize] Const<N> = N;
    [const T: usize, const R: usize] Wide<T, R> = T * 1000 + R;
}

impl Sealed for Dyn {}
#[diagnostic::do_not_recommend]
impl Dim for Dyn {
    const SIZE: Option<usize> = None;
    type IsNumber = No;
    type Unsized = Self;

    fn size(self) -> usize {
        self.0
    }

    fn from_size(size: usize) -> Option<Self> {
        Some(Self(size))
    }
}

macro_rules! formula {
    ($($(#[$doc:meta])* $name:ident = $evaluate:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// It needs no bounds, so it serves code that is generic over sizes. It meets the same formula and, if it
        /// is made of numbers, its value. For any other size that is equal, call `Tensor::fit`.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name<A, B>(usize, core::marker::PhantomData<(A, B)>);

        impl<A: Dim, B: Dim> $name<A, B> {
            /// The dim as a value.
            ///
            /// # Panics
            /// If the result is not a whole number that fits in a `usize`.
            #[track_caller]
            pub fn new(a: A, b: B) -> Self {
                Self($evaluate(a.size(), b.size()), core::marker::PhantomData)
            }
        }

        impl<A: StaticDim, B: StaticDim> Default for $name<A, B> {
            fn default() -> Self {
                Self::new(A::default(), B::default())
            }
        }

        impl<A, B> Debug for $name<A, B> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl<A, B> Sealed for $name<A, B> {}
        #[diagnostic::do_not_recommend]
        impl<A: StaticDim, B: StaticDim> StaticDim for $name<A, B> {}
        #[diagnostic::do_not_recommend]
        impl<A: Dim, B: Dim> Dim for $name<A, B> {
            const SIZE: Option<usize> = match (A::SIZE, B::SIZE) {
                (Some(a), Some(b)) => Some($evaluate(a, b)),
                _ => None,
            };
            const ENDS: [Option<&'static str>; 2] = [A::ENDS[0], B::ENDS[1]];
            type IsNumber = No;
            type Unsized = Dyn;

            fn size(self) -> usize {
                self.0
            }

            fn from_size(size: usize) -> Option<Self> {
                let fits = Self::SIZE.is_none_or(|own| own == size);
                fits.then_some(Self(size, core::marker::PhantomData))
            }
        }
    )*};
}

formula! {
    /// The size `A + B`, left unevaluated in the type.
    Sum = add;
    /// The size `A * B`, left unevaluated in the type.
    Product = multiply;
    /// The size `A / B`, left unevaluated in the type. `B` must divide `A`.
    Quotient = divide;
}

#[track_caller]
const fn add(a: usize, b: usize) -> usize {
    a.checked_add(b).expect("the sum of two sizes overflows")
}

#[track_caller]
const fn multiply(a: usize, b: usize) -> usize {
    a.checked_mul(b).expect("the product of two sizes overflows")
}

#[track_caller]
const fn divide(a: usize, b: usize) -> usize {
    if b == 0 || !a.is_multiple_of(b) {
        Message::new("a size of ")
            .size(a)
            .text(" does not split into ")
            .size(b)
            .text(" equal parts")
            .fail();
    }
    a / b
}
