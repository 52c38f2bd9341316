//! What each kind of layer asks of its input's shape.
//!
//! Each trait is on the input's shape, even where a check concerns the layer alone. A bound that
//! failed before the input is known would hide the layer's `forward` from method look-up.

use super::meet::{Features, Given, Labels};
use super::{Const, Count, Dim, Followed, HasAxis, Meet, SameShape, Shape, assert};

/// A shape whose last axis has `I` features.
pub trait LinearInput<const I: usize>: Shape {
    /// The shape with `O` features instead.
    type Out<const O: usize>: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: HasAxis<-1, Dim: Meet<Const<I>, Features>>, const I: usize> LinearInput<I> for S {
    type Out<const O: usize> = S::With<Const<O>>;
    const CHECK: () = assert::same_size(S::Dim::SIZE, Some(I));
}

/// [`LinearInput`] for a number of features that is any dim.
pub trait LinearInputOf<I>: Shape {
    /// The shape with `O` features instead.
    type Out<O: Dim>: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: HasAxis<-1, Dim: Meet<I, Features>>, I: Dim> LinearInputOf<I> for S {
    type Out<O: Dim> = S::With<O>;
    const CHECK: () = assert::same_size(S::Dim::SIZE, I::SIZE);
}

/// A shape whose last axis can be split into the shape `T`.
pub trait UnflattenInput<T>: Shape {
    /// The shape with the axes of `T` in its place.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, T: Count> UnflattenInput<T> for S
where
    S: HasAxis<-1, Dim: Meet<T::Out, Features>, Without: Followed<T>>,
{
    type Out = <S::Without as Followed<T>>::Out;
    const CHECK: () = assert::same_size(S::Dim::SIZE, T::Out::SIZE);
}

/// `Then<S>` is `S`, but only once the compiler knows `Self`.
///
/// A check of a method's receiver goes through this for one of its arguments. Otherwise it would
/// fail during method look-up, and the error would be that there is no such method.
pub trait Known {
    type Then<S>;
}
impl<T> Known for T {
    type Then<S> = S;
}

/// Each defines a trait that holds if `S` has `Self` axes. Its `Checked` is `S`.
macro_rules! ranks {
    ($($name:ident, $leaf:ident: $message:literal $(, $note:literal)?;)*) => {$(
        pub trait $name<S> {
            type Checked;
        }
        impl<S, Checked, const RANK: usize, const GIVEN: usize> $name<S> for Const<RANK>
        where
            S: Shape<Rank = Const<GIVEN>>,
            Given<GIVEN, RANK>: $leaf<GIVEN, RANK, Checked<S> = Checked>,
        {
            type Checked = Checked;
        }

        #[diagnostic::on_unimplemented(message = $message, label = "wrong number of axes" $(, note = $note)?)]
        pub trait $leaf<const GIVEN: usize, const RANK: usize> {
            type Checked<S>;
        }
        #[diagnostic::do_not_recommend]
        impl<const N: usize> $leaf<N, N> for Given<N, N> {
            type Checked<S> = S;
        }
        // rustc quotes a trait's only impl in its errors, so here is a second, never used.
        #[diagnostic::do_not_recommend]
        impl $leaf<1, 0> for Given<0, 1> {
            type Checked<S> = S;
        }
    )*};
}

ranks! {
    RankOf, RankIs: "this layer takes {RANK} axes, but its input has {GIVEN}";
    NormRank, NormRankIs: "this layer takes {RANK} axes, but its input has {GIVEN}";
    WeightRank, WeightRankIs: "these windows need a weight of {RANK} axes, but it has {GIVEN}";
    SizesFor, SizeCountIs: "this needs a size for each of {RANK} axes, but was given {GIVEN}";
    GridRank, GridRankIs: "an input of {RANK} axes needs a grid of as many, but it has {GIVEN}",
        "a grid is batch, the output's spatial sizes, and then the coordinates";
}

// As in PyTorch, a 1d norm also takes `[batch, channels]`.
#[diagnostic::do_not_recommend]
impl NormRankIs<2, 3> for Given<2, 3> {
    type Checked<S> = S;
}

/// The shape of class scores, `[batch, classes, ..]`, for which `L`, `[batch, ..]`, is that of the labels.
pub trait Labeled<L>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, L: LabelsFor<S>> Labeled<L> for S {
    const CHECK: () = L::CHECK;
}

/// Being on the labels, this waits for their shape. Otherwise the compiler would infer it.
pub trait LabelsFor<S> {
    const CHECK: ();
}
impl<S, L, Scores, Checked: Shape, const M: usize, const N: usize> LabelsFor<S> for L
where
    S: Shape<Rank = Const<M>>,
    L: Shape<Rank = Const<N>>,
    Given<M, N>: RanksAreLabeled<M, N, Checked<(S, L)> = (Scores, Checked)>,
    Scores: HasAxis<1, Without: SameShape<Checked, Labels>>,
{
    const CHECK: () = assert::labeled::<S, Scores::Without, Checked>();
}

/// The shape of scores with their classes on `AXIS`, for which `L`, the other axes, is that of the labels.
pub trait LabeledAlong<const AXIS: isize, L>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, const AXIS: isize, L: LabelsAlong<AXIS, S>> LabeledAlong<AXIS, L> for S {
    const CHECK: () = L::CHECK;
}

/// As [`LabelsFor`].
pub trait LabelsAlong<const AXIS: isize, S> {
    const CHECK: ();
}
impl<S, L, Scores, Checked: Shape, const AXIS: isize, const M: usize, const N: usize>
    LabelsAlong<AXIS, S> for L
where
    S: Shape<Rank = Const<M>>,
    L: Shape<Rank = Const<N>>,
    Given<M, N>: RanksAreLabeled<M, N, Checked<(S, L)> = (Scores, Checked)>,
    Scores: HasAxis<AXIS, Without: SameShape<Checked, Labels>>,
{
    const CHECK: () = assert::same_shape(<Scores::Without as Shape>::SIZES, Checked::SIZES);
}

#[diagnostic::on_unimplemented(
    message = "the scores need one axis more than the labels, but they have {M} and {N}",
    label = "wrong number of axes",
    note = "scores are [batch, classes, ..], and labels are [batch, ..]: class numbers, not one-hot rows"
)]
pub trait RanksAreLabeled<const M: usize, const N: usize> {
    type Checked<S>;
}

macro_rules! labelled {
    ($($scores:literal $labels:literal),*) => {$(
        #[diagnostic::do_not_recommend]
        impl RanksAreLabeled<$scores, $labels> for Given<$scores, $labels> {
            type Checked<S> = S;
        }
    )*};
}
labelled!(2 1, 3 2, 4 3, 5 4, 6 5);
