//! Sums and products of dims, evaluated by the compiler.

use core::ops::{Add, Mul};

use super::named::{ByName, IsCalled};
use super::number::{No, Spelled, ToDim, ToNumber, Yes};
use super::{Const, Dim, Dyn, Name, Named, Shape};

macro_rules! operation {
    ($(#[$doc:meta])* $name:ident, $case:ident, $operator:ident) => {
        $(#[$doc])*
        pub trait $name<Rhs>: Dim {
            /// The result: static if both are numbers, else [`Dyn`]. A sum keeps a name.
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

// A product counts something else than either factor, and so has no name.
impl<N, S: Times<B>, B, Any> TimesCase<Named<N, S>, B> for (ByName, Any) {
    type Out = S::Out;
}

impl<A: Times<S>, N, S> TimesCase<A, Named<N, S>> for (Yes, ByName) {
    type Out = A::Out;
}

// An axis that is lengthened keeps its name, unless what it gains has another.
impl<N: Name, S: Plus<B>, B> PlusCase<Named<N, S>, B> for (ByName, Yes) {
    type Out = Named<N, S::Out>;
}
impl<A: Plus<S>, N: Name, S> PlusCase<A, Named<N, S>> for (Yes, ByName) {
    type Out = Named<N, A::Out>;
}
impl<N: Name, S, B> PlusCase<Named<N, S>, B> for (ByName, No) {
    type Out = Named<N>;
}
impl<N, S: Plus<Z>, M, Z, Same: NameIf<N, S::Out>> PlusCase<Named<N, S>, Named<M, Z>>
    for (ByName, ByName)
where
    (ByName,): IsCalled<Named<M, Z>, N, Answer = Same>,
{
    type Out = Same::Out;
}

pub trait NameIf<N, S> {
    type Out: Dim;
}
impl<N: Name, S: Dim> NameIf<N, S> for Yes {
    type Out = Named<N, S>;
}
impl<N, S: Dim> NameIf<N, S> for No {
    type Out = S;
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
