//! The shape to which two shapes broadcast.

use super::list::{FromList, Reverse, ToList};
use super::meet::Stretching;
use super::number::{Classify, One, Several, Tabled, Zero};
use super::{Const, Dim, Dyn, Meet, Named, Product, Quotient, Shape, Sum, Wide};

/// A shape that broadcasts with `Other`: counting from the last axis, their dims [`Meet`], or one is `Const<1>` or missing.
///
/// A generic size needs no bound beside itself, or beside 1.
pub trait Broadcast<Other>: Shape {
    /// The shape that both are repeated to.
    type Out: Shape;
}

impl<S, T, Both> Broadcast<T> for S
where
    S: Shape + ToList<List: BroadcastLists<T::List, List = Both>>,
    T: ToList,
    Both: FromList,
{
    type Out = Both::Shape;
}

pub trait BroadcastLists<Other> {
    type List;
}
impl<A: Reverse<List: FromLast<B::List, List = Both>>, B: Reverse, Both: Reverse> BroadcastLists<B>
    for A
{
    type List = Both::List;
}

pub trait FromLast<Other> {
    type List;
}
impl<Other> FromLast<Other> for () {
    type List = Other;
}
impl<A, Rest> FromLast<()> for (A, Rest) {
    type List = Self;
}
impl<A, B, Rest: FromLast<Others>, Others> FromLast<(B, Others)> for (A, Rest)
where
    dyn Size<A>: Stretch<B>,
{
    type List = (<dyn Size<A> as Stretch<B>>::Out, Rest::List);
}

pub trait Stretch<B> {
    type Out;
}

/// A generic size must broadcast with itself and with 1, and two impls for that would overlap. Supertraits may, and `dyn Size<A>`
/// has them with no impl. The impl below gives the same answers wherever it applies too.
pub trait Size<A>: Stretch<A, Out = A> + Stretch<Const<1>, Out = A> {}

pub trait Holds {
    type Dim;
}
impl<A> Holds for dyn Size<A> {
    type Dim = A;
}

impl<T: ?Sized + Holds<Dim = A>, A, B, Class: LeftCase<A, B>> Stretch<B> for T
where
    (A,): IsOne<A, B, Class = Class>,
{
    type Out = Class::Out;
}

#[diagnostic::on_unimplemented(
    message = "cannot broadcast an axis of size `{A}` with one of size `{B}`, as they may differ",
    label = "sizes do not match",
    note = "a generic size broadcasts with itself, and with 1"
)]
pub trait IsOne<A, B> {
    type Class;
}
#[diagnostic::do_not_recommend]
impl<A, B, Number: Classify, const N: usize> IsOne<A, B> for (Const<N>,)
where
    Const<N>: Tabled<Number = Number>,
{
    type Class = Number::Class;
}

macro_rules! never_one {
    ($([$($generics:tt)*] $dim:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<A, B, $($generics)*> IsOne<A, B> for ($dim,) {
            type Class = Several;
        }
    )*};
}

never_one! {
    [] Dyn;
    [const T: usize, const R: usize] Wide<T, R>;
    [N, S] Named<N, S>;
    [X, Y] Sum<X, Y>;
    [X, Y] Product<X, Y>;
    [X, Y] Quotient<X, Y>;
}

pub trait LeftCase<A, B> {
    type Out;
}
pub trait RightCase<A, B> {
    type Out;
}
impl<A, B> LeftCase<A, B> for One {
    type Out = B;
}
impl<A, B> RightCase<A, B> for One {
    type Out = A;
}

macro_rules! cases {
    ($($class:ident)*) => {$(
        impl<A, B, Class: RightCase<A, B>> LeftCase<A, B> for $class
        where
            (B,): IsOne<A, B, Class = Class>,
        {
            type Out = Class::Out;
        }
        impl<A: Dim + Meet<B, Stretching>, B> RightCase<A, B> for $class {
            type Out = <A as Meet<B, Stretching>>::Common;
        }
    )*};
}
cases!(Zero Several);
