//! Several axes at once, and the shapes that follow from them.

use core::marker::PhantomData;

use super::axis::Resolve;
use super::list::{FromList, ToList};
use super::meet::Given;
use super::named::position;
use super::sealed::Sealed;
use super::{Const, Dim, HasAxis, HasName, Name, Named, Shape, Unsqueeze};

/// One axis of an [`AxisList`]: 0 is the first and -1 the last.
#[derive(Clone, Copy, Debug, Default)]
pub struct Axis<const AXIS: isize>;

/// Up to six axes, most easily written with [`axes!`](crate::axes): a tuple of [`Axis`] types and [`Named`] dims, or one such dim.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of axes",
    note = "write one as `axes![0, -1]` or `axes![Batch, Time]`"
)]
pub trait AxisList: Sealed {
    /// An array with a `T` for each axis.
    type Each<T>: AsRef<[T]>;

    /// The axes' numbers in a shape that [has them](HasAxes).
    fn numbers<S: Shape>() -> Self::Each<isize>;
}

pub trait OneAxis {
    fn number<S: Shape>() -> isize;
}
impl<const AXIS: isize> OneAxis for Axis<AXIS> {
    fn number<S: Shape>() -> isize {
        AXIS
    }
}
impl<N: Name, Z> OneAxis for Named<N, Z> {
    fn number<S: Shape>() -> isize {
        const { position(S::NAMES, N::TEXT, 0) }.expect("the shape has this name") as isize
    }
}

macro_rules! axis_lists {
    ($rank:literal: $($axis:ident $_unused:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($axis: OneAxis),*> AxisList for ($($axis,)*) {
            type Each<T> = [T; $rank];

            fn numbers<S: Shape>() -> [isize; $rank] {
                [$($axis::number::<S>()),*]
            }
        }
    };
}
axis_lists!(0:);
for_each_rank!(axis_lists);

#[diagnostic::do_not_recommend]
impl<N: Name, Z> AxisList for Named<N, Z> {
    type Each<T> = [T; 1];

    fn numbers<S: Shape>() -> [isize; 1] {
        [Self::number::<S>()]
    }
}
impl<N, Z> ToList for Named<N, Z> {
    type List = (Self, ());
}

/// A shape that has each axis of the [`AxisList`] `L`, which names none twice.
pub trait HasAxes<L>: Shape {
    /// The sizes of those axes, in the order of the list.
    type Picked: Shape;
    /// The shape without those axes.
    type Without: Shape;
    /// The shape with those axes of size 1.
    type Kept: Shape;
}

impl<S, L, Marked, Picked> HasAxes<L> for S
where
    S: Shape + ToList<List: Unmarked>,
    L: AxisList + ToList<List: MarkAll<S, <S::List as Unmarked>::Out, Out = Marked, Dims = Picked>>,
    Marked: Sift<Without: FromList, Kept: FromList>,
    Picked: FromList,
{
    type Picked = Picked::Shape;
    type Without = <Marked::Without as FromList>::Shape;
    type Kept = <Marked::Kept as FromList>::Shape;
}

// Generic dims cannot be told apart, so each is wrapped in one of these.
#[derive(Debug)]
pub struct Stays<D>(PhantomData<D>);
#[derive(Debug)]
pub struct Chosen;

pub trait Unmarked {
    type Out;
}
impl Unmarked for () {
    type Out = ();
}
impl<D, Rest: Unmarked> Unmarked for (D, Rest) {
    type Out = (Stays<D>, Rest::Out);
}

#[diagnostic::on_unimplemented(message = "axis {AXIS} is named twice", label = "in this list")]
pub trait Fresh<const AXIS: isize> {
    type Dim;
}
#[diagnostic::do_not_recommend]
impl<D, const AXIS: isize> Fresh<AXIS> for Stays<D> {
    type Dim = D;
}

/// Marks the entry at `Index`.
pub trait Mark<Index> {
    type Was;
    type Out;
}
impl<Entry, Rest> Mark<Const<0>> for (Entry, Rest) {
    type Was = Entry;
    type Out = (Chosen, Rest);
}

macro_rules! mark_later {
    ($($index:literal)*) => {$(
        impl<Entry, Rest: Mark<Const<{ $index - 1 }>>> Mark<Const<$index>> for (Entry, Rest) {
            type Was = Rest::Was;
            type Out = (Entry, Rest::Out);
        }
    )*};
}
mark_later!(1 2 3 4 5);

pub trait MarkAll<S, List> {
    type Dims;
    type Out;
}
impl<S, List> MarkAll<S, List> for () {
    type Dims = ();
    type Out = List;
}
impl<S, List, Rest, const AXIS: isize> MarkAll<S, List> for (Axis<AXIS>, Rest)
where
    S: Resolve<AXIS>,
    List: Mark<S::Index, Was: Fresh<AXIS>>,
    Rest: MarkAll<S, List::Out>,
{
    type Dims = (<List::Was as Fresh<AXIS>>::Dim, Rest::Dims);
    type Out = Rest::Out;
}

impl<S, List, Rest, N, Z, Own, Dims, Out> MarkAll<S, List> for (Named<N, Z>, Rest)
where
    S: HasName<Named<N, Z>, Axis = Own>,
    Own: Before<S, List, Rest, Dims = Dims, Out = Out>,
{
    type Dims = Dims;
    type Out = Out;
}

/// [`MarkAll`] with this axis in front, once it is known.
pub trait Before<S, List, Rest> {
    type Dims;
    type Out;
}
impl<S, List, Rest, const AXIS: isize> Before<S, List, Rest> for Axis<AXIS>
where
    (Self, Rest): MarkAll<S, List>,
{
    type Dims = <(Self, Rest) as MarkAll<S, List>>::Dims;
    type Out = <(Self, Rest) as MarkAll<S, List>>::Out;
}

pub trait Sift {
    type Without;
    type Kept;
}
impl Sift for () {
    type Without = ();
    type Kept = ();
}
impl<D, Rest: Sift> Sift for (Stays<D>, Rest) {
    type Without = (D, Rest::Without);
    type Kept = (D, Rest::Kept);
}
impl<Rest: Sift> Sift for (Chosen, Rest) {
    type Without = Rest::Without;
    type Kept = (Const<1>, Rest::Kept);
}

/// A shape of which the [`AxisList`] `L` names every axis once.
pub trait Permute<L>: Shape {
    /// The sizes in the order of the list.
    type Out: Shape;
}

impl<S, L, Picked, const RANK: usize, const LEN: usize> Permute<L> for S
where
    S: HasAxes<L, Picked = Picked> + Shape<Rank = Const<RANK>>,
    Picked: Shape<Rank = Const<LEN>>,
    Given<RANK, LEN>: NamesAll<RANK, LEN>,
{
    type Out = Picked;
}

#[diagnostic::on_unimplemented(
    message = "a permutation must name all {RANK} axes, but this names {LEN}",
    note = "`.transpose()` and `.move_axis()` leave the other axes alone"
)]
pub trait NamesAll<const RANK: usize, const LEN: usize> {}
#[diagnostic::do_not_recommend]
impl<const N: usize> NamesAll<N, N> for Given<N, N> {}
// rustc quotes a trait's only impl in its errors, so here is a second, never used.
#[diagnostic::do_not_recommend]
impl NamesAll<1, 0> for Given<0, 1> {}

/// A shape whose axis `FROM` can become its axis `TO`.
pub trait MoveAxis<const FROM: isize, const TO: isize>: Shape {
    /// The shape with that size moved, and the others in their order.
    type Out: Shape;
}

impl<S, D: Dim, Rest: Unsqueeze<TO>, const FROM: isize, const TO: isize> MoveAxis<FROM, TO> for S
where
    S: HasAxis<FROM, Dim = D, Without = Rest>,
{
    type Out = Rest::Grown<D>;
}
