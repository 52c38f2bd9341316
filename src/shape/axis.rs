//! Picking an axis, counted from either end, and the shapes that follow from it.

use super::meet::Squeezed;
use super::{Const, Count, Dim, Meet, Shape, assert};

/// A shape that has an axis `AXIS`: 0 is the first and -1 the last.
pub trait HasAxis<const AXIS: isize>: Shape {
    /// The size of that axis.
    type Dim: Dim;
    /// The shape without that axis.
    type Without: Shape;
    /// The shape with that axis of size `D`.
    type With<D: Dim>: Shape;
}

impl<S, const AXIS: isize> HasAxis<AXIS> for S
where
    S: Resolve<AXIS, Index: AxisOf<S>>,
{
    type Dim = <S::Index as AxisOf<S>>::Dim;
    type Without = <S::Index as AxisOf<S>>::Without;
    type With<D: Dim> = <S::Index as AxisOf<S>>::With<D>;
}

/// Counts `AXIS` from the front.
pub trait Resolve<const AXIS: isize>: Shape {
    type Index;
}
impl<S: Shape<Rank = Const<RANK>>, const AXIS: isize, const RANK: usize> Resolve<AXIS> for S
where
    S::Rank: AxisInRange<AXIS, RANK>,
{
    type Index = <S::Rank as AxisInRange<AXIS, RANK>>::Index;
}

#[diagnostic::on_unimplemented(
    message = "axis {AXIS} is out of range for a tensor of {RANK} axes",
    label = "no such axis",
    note = "the first axis is 0, and the last is -1"
)]
pub trait AxisInRange<const AXIS: isize, const RANK: usize> {
    type Index;
}

pub trait AxisOf<S> {
    type Dim: Dim;
    type Without: Shape;
    type With<D: Dim>: Shape;
    /// This axis and those after it.
    type Tail: Shape;
    /// The axes before this one, and then `D`.
    type WithTail<D: Dim>: Shape;
}

/// A position at which `S` can gain an axis.
pub trait GapOf<S> {
    type Filled<D: Dim>: Shape;
}

macro_rules! axes {
    ($rank:literal: $($dim:ident $_unused:ident),*) => {
        axes!(@ $rank, 0, [] $($dim)*);
    };
    (@ $rank:literal, $index:expr, [$($before:ident)*]) => {};
    (@ $rank:literal, $index:expr, [$($before:ident)*] $this:ident $($after:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl AxisInRange<{ $index }, $rank> for Const<$rank> {
            type Index = Const<{ $index }>;
        }
        #[diagnostic::do_not_recommend]
        impl AxisInRange<{ $index - $rank }, $rank> for Const<$rank> {
            type Index = Const<{ $index }>;
        }

        impl<$($before: Dim,)* $this: Dim, $($after: Dim),*>
            AxisOf<($($before,)* $this, $($after,)*)> for Const<{ $index }>
        {
            type Dim = $this;
            type Without = ($($before,)* $($after,)*);
            type With<D: Dim> = ($($before,)* D, $($after,)*);
            type Tail = ($this, $($after,)*);
            type WithTail<D: Dim> = ($($before,)* D,);
        }

        impl<$($before: Dim,)* $($after: Dim),*> GapOf<($($before,)* $($after,)*)> for Const<{ $index }> {
            type Filled<D: Dim> = ($($before,)* D, $($after,)*);
        }

        axes!(@ $rank, $index + 1, [$($before)* $this] $($after)*);
    };
}

for_each_rank!(axes);

/// A shape whose axes `A` and `B` can trade places.
pub trait Transpose<const A: isize, const B: isize>: Shape {
    /// The shape with the two sizes swapped.
    type Out: Shape;
}

impl<S, DimA: Dim, DimB: Dim, const A: isize, const B: isize> Transpose<A, B> for S
where
    S: HasAxis<A, Dim = DimA> + HasAxis<B, Dim = DimB>,
    <S as HasAxis<A>>::With<DimB>: HasAxis<B>,
{
    type Out = <<S as HasAxis<A>>::With<DimB> as HasAxis<B>>::With<DimA>;
}

/// A shape whose axes from `AXIS` on can merge into one.
pub trait FlattenFrom<const AXIS: isize>: Shape {
    /// The axes before `AXIS`, and then the product of the rest.
    type Out: Shape;
}

impl<S, Tail: Count, const AXIS: isize> FlattenFrom<AXIS> for S
where
    S: Resolve<AXIS, Index: AxisOf<S, Tail = Tail>>,
{
    type Out = <S::Index as AxisOf<S>>::WithTail<<Tail as Count>::Out>;
}

/// A shape whose axis `AXIS` has size 1.
pub trait Squeeze<const AXIS: isize>: Shape {
    /// The shape without that axis.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: HasAxis<AXIS, Dim: Meet<Const<1>, Squeezed>>, const AXIS: isize> Squeeze<AXIS> for S {
    type Out = S::Without;
    const CHECK: () = assert::same_size(S::Dim::SIZE, Some(1));
}

/// A shape that can gain an axis, which will be its axis `AXIS`.
pub trait Unsqueeze<const AXIS: isize>: Shape {
    /// The shape with an axis of size 1 added.
    type Out: Shape;
    /// The shape with an axis of size `D` added.
    type Grown<D: Dim>: Shape;
}

impl<S, Grown, const AXIS: isize> Unsqueeze<AXIS> for S
where
    S: Shape + CanGrow<Grown = Grown>,
    Grown: Resolve<AXIS, Index: GapOf<S>>,
{
    type Out = <Grown::Index as GapOf<S>>::Filled<Const<1>>;
    type Grown<D: Dim> = <Grown::Index as GapOf<S>>::Filled<D>;
}

#[diagnostic::on_unimplemented(message = "a tensor has at most 6 axes, and this would have 7")]
pub trait CanGrow {
    type Grown;
}
#[diagnostic::do_not_recommend]
impl<S> CanGrow for S
where
    Const<0>: GapOf<S>,
{
    type Grown = <Const<0> as GapOf<S>>::Filled<Const<1>>;
}

/// A shape whose axis `AXIS` can become two, of the sizes `A` and `B`.
pub trait Doubled<const AXIS: isize, A, B>: Shape {
    /// The shape with those two in its place.
    type Out: Shape;
}

impl<S, A: Dim, B: Dim, Index, Second, const AXIS: isize> Doubled<AXIS, A, B> for S
where
    S: Resolve<AXIS, Index = Index> + CanGrow,
    Index: AxisOf<S, With<B> = Second> + GapOf<Second>,
{
    type Out = <Index as GapOf<Second>>::Filled<A>;
}
