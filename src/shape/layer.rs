//! What each kind of layer asks of its input's shape.
//!
//! Each trait is on the input's shape, even where a check concerns the layer alone. A bound that
//! failed before the input is known would hide the layer's `forward` from method look-up.

use core::ops::Rem;

use typenum::{Eq, IsEqual, Mod, U0};

use super::meet::{Channels, Features, Given, Labels};
use super::number::{Answer, HasClass, Of, One, Several, ToAnswer, ToNumber, Yes};
use super::planes::Planes;
use super::window::Pools;
use super::{Const, Dim, HasAxis, Meet, Shape, assert};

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

/// A shape that a convolution from `I` to `O` channels, with windows `W` and `G` groups, can take.
pub trait ConvInput<const I: usize, const O: usize, W, const G: usize>: Shape {
    /// The shape of the convolution's output.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, W, const I: usize, const O: usize, const G: usize> ConvInput<I, O, W, G> for S
where
    S: Shape + Planes<W, Channels: Meet<Const<I>, Channels>>,
    Const<I>: DivisibleBy<G>,
    Const<O>: DivisibleBy<G>,
{
    type Out = <S as Planes<W>>::Out<Const<O>>;
    const CHECK: () = assert::same_size(S::Channels::SIZE, Some(I));
}

/// A shape that a pool with windows `W` can take.
pub trait PoolInput<W>: Shape {
    /// The shape of the pool's output.
    type Out: Shape;
}

impl<S: Shape + Planes<W>, W: Pools> PoolInput<W> for S {
    type Out = <S as Planes<W>>::Out<S::Channels>;
}

/// A shape of `RANK` axes whose second has `C` channels.
pub trait NormInput<const C: usize, const RANK: usize>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, Checked, const C: usize, const RANK: usize, const GIVEN: usize> NormInput<C, RANK> for S
where
    S: Shape<Rank = Const<GIVEN>>,
    Given<GIVEN, RANK>: RankIs<GIVEN, RANK, Checked<S> = Checked>,
    Checked: HasAxis<1, Dim: Meet<Const<C>, Channels>>,
{
    const CHECK: () = assert::same_size(Checked::Dim::SIZE, Some(C));
}

#[diagnostic::on_unimplemented(
    message = "this layer takes {RANK} axes, but its input has {GIVEN}",
    label = "wrong number of axes"
)]
pub trait RankIs<const GIVEN: usize, const RANK: usize> {
    type Checked<S>;
}
#[diagnostic::do_not_recommend]
impl<const N: usize> RankIs<N, N> for Given<N, N> {
    type Checked<S> = S;
}

/// The shape of class scores, `[batch, classes]`, for which `L`, `[batch]`, is that of the labels.
pub trait Labelled<L>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, L: LabelsFor<S>> Labelled<L> for S {
    const CHECK: () = L::CHECK;
}

/// Being on the labels, this waits for their shape. Otherwise the compiler would infer it.
pub trait LabelsFor<S> {
    const CHECK: ();
}
impl<S, L, A, B: Dim, Classes, const M: usize, const N: usize> LabelsFor<S> for L
where
    S: Shape<Rank = Const<M>>,
    L: Shape<Rank = Const<N>>,
    Given<M, N>: RanksAreLabelled<M, N, Checked<(S, L)> = ((A, Classes), (B,))>,
    A: Dim + Meet<B, Labels>,
{
    const CHECK: () = assert::same_size(A::SIZE, B::SIZE);
}

#[diagnostic::on_unimplemented(
    message = "the scores need 2 axes and the labels 1, but they have {M} and {N}",
    label = "wrong number of axes",
    note = "scores are [batch, classes], and labels are [batch]: class numbers, not one-hot rows"
)]
pub trait RanksAreLabelled<const M: usize, const N: usize> {
    type Checked<S>;
}
#[diagnostic::do_not_recommend]
impl RanksAreLabelled<2, 1> for Given<2, 1> {
    type Checked<S> = S;
}

/// A number of channels that splits into `G` equal groups. Any does for `G = 1`.
///
/// A block that is generic over a depthwise convolution's channels needs
/// `Const<C>: DivisibleBy<C>`.
pub trait DivisibleBy<const G: usize> {}

impl<const N: usize, const G: usize> DivisibleBy<G> for Const<N> where
    Const<G>: HasClass<Class: GroupsCase<N, G>>
{
}

#[diagnostic::on_unimplemented(message = "{N} channels do not split into {G} groups")]
pub trait GroupsCase<const N: usize, const G: usize> {}
impl<const N: usize, const G: usize> GroupsCase<N, G> for One {}
impl<const N: usize, const G: usize> GroupsCase<N, G> for Several
where
    Const<G>: ToNumber,
    Const<N>: ToNumber<Number: Rem<Of<G>, Output: IsEqual<U0, Output: ToAnswer>>>,
    Answer<Eq<Mod<Of<N>, Of<G>>, U0>>: GroupsDivide<N, G>,
{
}

#[diagnostic::on_unimplemented(
    message = "{N} channels do not split into {G} equal groups",
    label = "in this convolution",
    note = "the number of groups must divide both the input and the output channels"
)]
pub trait GroupsDivide<const N: usize, const G: usize> {}
#[diagnostic::do_not_recommend]
impl<const N: usize, const G: usize> GroupsDivide<N, G> for Yes {}
