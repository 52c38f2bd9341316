//! Sums and products of dims, evaluated by the compiler.

use core::ops::{Add, Mul};

use super::number::{No, Spelled, ToDim, ToNumber, Yes};
use super::{Const, Dim, Dyn, Shape};

macro_rules! operation {
    ($(#[$doc:meta])* $name:ident, $case:ident, $operator:ident) => {
        $(#[$doc])*
        pub trait $name<Rhs>: Dim {
            /// The result: static if both are [`Const`] or [`Wide`](super::Wide), else [`Dyn`].
            type Out: Dim;
        }

        impl<A: Dim, B: Dim> $name<B> for A
        where
            (A::IsNumber, B::IsNumber): $case<A, B>,
        {
            type Out = <(A::IsNumber, B::IsNumber) as $case<A, B>>::Out;
        }

        #[diagnostic::on_unimplemented(
            message = "arithmetic on the generic sizes `{A}` and `{B}` needs a bound",
            note = "add the `Plus` or `Times` bound that is named below, or use `reshape`"
        )]
        pub trait $case<A, B> {
            type Out: Dim;
        }
        impl<A, B, Any> $case<A, B> for (No, Any) {
            type Out = Dyn;
        }
        impl<A, B> $case<A, B> for (Yes, No) {
            type Out = Dyn;
        }
        impl<A, B: ToNumber> $case<A, B> for (Yes, Yes)
        where
            A: ToNumber<Number: $operator<B::Number, Output: ToDim>>,
        {
            type Out = Spelled<<A::Number as $operator<B::Number>>::Output>;
        }
    };
}

operation! {
    /// A dim to which the compiler can add `Rhs`.
    Plus, PlusCase, Add
}
operation! {
    /// A dim that the compiler can multiply by `Rhs`.
    Times, TimesCase, Mul
}

/// A shape whose elements the compiler can count.
pub trait Count: Shape {
    /// The product of all sizes.
    type Out: Dim;
}

impl Count for () {
    type Out = Const<1>;
}
impl<A: Dim> Count for (A,) {
    type Out = A;
}

macro_rules! count {
    ($(($($rest:ident)*))*) => {$(
        impl<A: Times<B>, B: Dim, $($rest: Dim),*> Count for (A, B, $($rest,)*)
        where
            (<A as Times<B>>::Out, $($rest,)*): Count,
        {
            type Out = <(<A as Times<B>>::Out, $($rest,)*) as Count>::Out;
        }
    )*};
}

count!(() (C) (C D) (C D E) (C D E F));
