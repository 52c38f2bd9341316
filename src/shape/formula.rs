//! The one formula behind windows, scales and margins:
//!
//! ```text
//! (In * Factor + Gain - Loss - 1) / Divisor + 1
//! ```
//!
//! `Gain` and `Loss` are kept apart because typenum cannot go below zero.

use core::ops::{Add, Div, Mul, Sub};

use typenum::{Diff, Eq, Gr, IsEqual, IsGreater, Prod, Quot, Sum, U1};

use super::Dim;
use super::number::{Answer, One, Several, Spelled, ToAnswer, ToDim, ToNumber, Yes};

pub trait Balance {
    type Gain;
    type Loss;
}

/// Apart from [`Balance`], so that a window can be centred whatever its generic stride.
pub trait Pace {
    type Factor;
    type Divisor;
}

/// Whether the gain makes up for the loss, which often spares generic code its bounds.
pub trait Centring {
    type IsCentred;
}
impl<R: Balance<Gain: IsEqual<R::Loss, Output: ToAnswer>>> Centring for R {
    type IsCentred = Answer<Eq<R::Gain, R::Loss>>;
}

pub trait Measure<R> {
    /// `In * Factor + Gain`
    type Room;
    type Fits;
}
impl<In, R: Balance + Pace> Measure<R> for In
where
    In: ToNumber<
        Number: Mul<R::Factor, Output: Add<R::Gain, Output: IsGreater<R::Loss, Output: ToAnswer>>>,
    >,
{
    type Room = Sum<Prod<In::Number, R::Factor>, R::Gain>;
    type Fits = Answer<Gr<Self::Room, R::Loss>>;
}

/// Fails if the result would be under 1. [`refusal!`] gives each rule its own words for that.
#[diagnostic::on_unimplemented(message = "`{R}` does not fit in an axis of size `{Self}`")]
pub trait Holds<R, Fits> {
    type Checked;
}
impl<In, R> Holds<R, Yes> for In {
    type Checked = In;
}

/// Defines `$name`, which is never implemented, and asks for it where `$rule` does not fit `N`.
macro_rules! refusal {
    ($name:ident<$($shown:ident),*> for $($rule:ident<$($all:ident),*>),+; $kind:ty: $message:literal) => {
        #[diagnostic::on_unimplemented(message = $message, label = "the input is too small here")]
        pub trait $name<const N: usize, $(const $shown: $kind),*> {
            type Checked;
        }
        refusal!(@each ($name<N, $($shown),*>) $kind: $($rule<$($all),*>),+);
    };
    (@each $leaf:tt $kind:ty: $($rule:ident<$($all:ident),*>),+) => {
        $(refusal!(@one $leaf $kind: $rule<$($all),*>);)+
    };
    (@one ($leaf:path) $kind:ty: $rule:ident<$($all:ident),*>) => {
        impl<const N: usize, $(const $all: $kind),*> super::formula::Holds<$rule<$($all),*>, No>
            for Const<N>
        where
            No: $leaf,
        {
            type Checked = <No as $leaf>::Checked;
        }
    };
}
pub(super) use refusal;

pub trait Steps<R> {
    type Out: Dim;
}
impl<In: Measure<R, Room = Room>, Room, R: Balance + Pace> Steps<R> for In
where
    Room: Sub<R::Loss, Output: Sub<U1, Output: Div<R::Divisor, Output: Add<U1, Output: ToDim>>>>,
{
    type Out = Spelled<Sum<Quot<Diff<Diff<Room, R::Loss>, U1>, R::Divisor>, U1>>;
}

/// Defines a trait that applies the formula, and that says which bound a generic size lacks.
///
/// It is implemented on `(In::IsNumber,)`. The tuple stops rustc from suggesting that bound.
macro_rules! evaluation {
    ($name:ident: $message:literal, $note:literal) => {
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "the compiler must work out the output size here",
            note = $note,
            note = "that bound is all it needs: leave out any `where` clause that rustc suggests below"
        )]
        pub trait $name<In, R> {
            type Out: Dim;
        }
        impl<In, R> $name<In, R> for (No,) {
            type Out = super::Dyn;
        }
        impl<N: super::Name, S: Dim, R> $name<super::Named<N, S>, R> for (super::named::ByName,)
        where
            (S::IsNumber,): $name<S, R>,
        {
            type Out = super::Named<N, <(S::IsNumber,) as $name<S, R>>::Out>;
        }
        impl<In, R, Checked> $name<In, R> for (Yes,)
        where
            In: super::formula::Measure<R> + super::formula::Holds<R, In::Fits, Checked = Checked>,
            Checked: super::formula::Steps<R>,
        {
            type Out = Checked::Out;
        }
    };
}
pub(super) use evaluation;

macro_rules! at_least_one {
    ($($name:ident: $message:literal, $label:literal;)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = $label)]
        pub trait $name<const N: usize> {
            type Checked<T>;
        }
        #[diagnostic::do_not_recommend]
        impl<const N: usize> $name<N> for One {
            type Checked<T> = T;
        }
        #[diagnostic::do_not_recommend]
        impl<const N: usize> $name<N> for Several {
            type Checked<T> = T;
        }
    )*};
}

at_least_one! {
    ValidKernel: "a kernel size of {N} is not allowed: it must be at least 1", "in this layer's window";
    ValidStride: "a stride of {N} is not allowed: it must be at least 1", "in this layer's window";
    ValidDilation: "a dilation of {N} is not allowed: it must be at least 1", "in this layer's window";
    ValidDivisor: "cannot divide a size by {N}", "in this layer";
}
