//! Dividing a size that must divide exactly.

use core::ops::{Div, Rem};

use typenum::{Eq, IsEqual, Mod, Quot, U0};

use super::formula::ValidDivisor;
use super::named::ByName;
use super::number::{
    Answer, ClassOf, HasClass, No, Of, One, Several, Spelled, ToAnswer, ToDim, ToNumber, Yes,
};
use super::{Const, Dim, Dyn, Name, Named};

/// A dim that is a multiple of `B`. `Role` chooses the wording of the error.
pub trait Split<const B: usize, Role>: Dim {
    type Out: Dim;
}
impl<A: Dim, Role, Case, const B: usize> Split<B, Role> for A
where
    Const<B>: HasClass<Class: ValidDivisor<B, Checked<(ClassOf<B>, A::IsNumber)> = Case>>,
    Case: SplitCase<A, B, Role>,
{
    type Out = Case::Out;
}

#[diagnostic::on_unimplemented(
    message = "this layer divides the generic size `{A}` by {B}, which needs a bound",
    note = "bound the input's shape by the `Input` trait that is named below"
)]
pub trait SplitCase<A, const B: usize, Role> {
    type Out: Dim;
}
impl<A: Dim, Role, Any, const B: usize> SplitCase<A, B, Role> for (One, Any) {
    type Out = A;
}
impl<A, Role, const B: usize> SplitCase<A, B, Role> for (Several, No) {
    type Out = Dyn;
}
impl<N: Name, S: Split<B, Role>, Role, const B: usize> SplitCase<Named<N, S>, B, Role>
    for (Several, ByName)
{
    type Out = Named<N, S::Out>;
}
impl<A, Role, Checked, const B: usize> SplitCase<A, B, Role> for (Several, Yes)
where
    A: Divide<B> + Whole<B, Role, A::IsExact, Checked = Checked>,
    Checked: Divide<B>,
{
    type Out = Checked::Out;
}

pub trait Divide<const B: usize> {
    type IsExact;
    type Out: Dim;
}
impl<A, const B: usize> Divide<B> for A
where
    Const<B>: ToNumber,
    A: ToNumber<
        Number: Div<Of<B>, Output: ToDim> + Rem<Of<B>, Output: IsEqual<U0, Output: ToAnswer>>,
    >,
{
    type IsExact = Answer<Eq<Mod<A::Number, Of<B>>, U0>>;
    type Out = Spelled<Quot<A::Number, Of<B>>>;
}

#[diagnostic::on_unimplemented(message = "the size `{Self}` is not a multiple of {B}")]
pub trait Whole<const B: usize, Role, IsExact> {
    type Checked;
}
impl<A, Role, const B: usize> Whole<B, Role, Yes> for A {
    type Checked = A;
}

macro_rules! roles {
    ($($role:ident, $leaf:ident: $message:literal;)*) => {$(
        #[derive(Debug)]
        pub struct $role;

        /// Never implemented: it is asked for only when there is a remainder.
        #[diagnostic::on_unimplemented(message = $message, label = "this does not divide evenly")]
        pub trait $leaf<const A: usize, const B: usize> {
            type Checked;
        }
        impl<const A: usize, const B: usize> Whole<B, $role, No> for Const<A>
        where
            No: $leaf<A, B>,
        {
            type Checked = <No as $leaf<A, B>>::Checked;
        }
    )*};
}

roles! {
    IntoPixels, ChannelsMakePixels:
        "this pixel shuffle needs a multiple of {B} channels, but its input has {A}";
    IntoBlocks, PixelsMakeBlocks:
        "this pixel unshuffle needs a height and width that are multiples of {B}, but one is {A}";
    IntoGroups, ChannelsMakeGroups: "{A} channels do not split into {B} equal groups";
    IntoChunks, ItemsMakeChunks: "an axis of size {A} does not split into {B} equal chunks";
    IntoParts, SizeMakesParts: "a size of {A} does not split into {B} equal parts";
    IntoHeads, WidthMakesHeads: "a width of {A} does not split into {B} heads of attention";
    IntoTaps, RowsMakeTaps:
        "this fold needs {B} rows for each channel, one per tap, but its input has {A}";
}
