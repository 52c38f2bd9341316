//! Finding an axis by its name.

use super::list::ToList;
use super::named::IsCalled;
use super::number::{No, Yes};
use super::{Axis, Dim, Named, Shape};

/// A shape that has one axis with the name of the dim `D`.
pub trait HasName<D>: Shape {
    /// That axis, as an [`Axis`].
    type Axis;
}

impl<S, D: HasTag, Found, Own> HasName<D> for S
where
    S: Shape + ToList<List: Search<D::Tag, Found = Found>>,
    Found: Once<D::Tag, Axis = Own>,
{
    type Axis = Own;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a named dim",
    note = "`dims!(Batch, Time)` declares names"
)]
pub trait HasTag {
    type Tag;
}
#[diagnostic::do_not_recommend]
impl<N, S> HasTag for Named<N, S> {
    type Tag = N;
}

#[derive(Debug)]
pub struct Missing;
#[derive(Debug)]
pub struct Twice;

/// `Found` is an [`Axis`], `Missing` or `Twice`.
pub trait Search<N> {
    type Found;
}
impl<N> Search<N> for () {
    type Found = Missing;
}
impl<N, D: Dim, Rest: Search<N, Found: After<Is>>, Is> Search<N> for (D, Rest)
where
    (D::IsNumber,): IsCalled<D, N, Answer = Is>,
{
    type Found = <Rest::Found as After<Is>>::Found;
}

/// What was found, with one more axis in front that `Is` of that name or not.
pub trait After<Is> {
    type Found;
}

macro_rules! after {
    ($($found:ty: $no:ty, $yes:ty;)*) => {$(
        impl After<No> for $found {
            type Found = $no;
        }
        impl After<Yes> for $found {
            type Found = $yes;
        }
    )*};
}

after! {
    Missing: Missing, Axis<0>;
    Twice: Twice, Twice;
    Axis<0>: Axis<1>, Twice;
    Axis<1>: Axis<2>, Twice;
    Axis<2>: Axis<3>, Twice;
    Axis<3>: Axis<4>, Twice;
    Axis<4>: Axis<5>, Twice;
}

pub trait Once<N> {
    type Axis;
}
impl<N, const AXIS: isize> Once<N> for Axis<AXIS> {
    type Axis = Self;
}

macro_rules! refusals {
    ($($found:ident $leaf:ident: $message:literal $(, $note:literal)?;)*) => {$(
        /// Never implemented.
        #[diagnostic::on_unimplemented(message = $message, label = "in this tensor" $(, note = $note)?)]
        pub trait $leaf<N> {
            type Axis;
        }
        impl<N> Once<N> for $found
        where
            No: $leaf<N>,
        {
            type Axis = <No as $leaf<N>>::Axis;
        }
    )*};
}

refusals! {
    Missing NameIsThere: "no axis is named `{N}`";
    Twice NameIsUnique: "more than one axis is named `{N}`", "choose the axis by its number, or `fit` the tensor to other names";
}
