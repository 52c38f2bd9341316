//! What convolutions, unfold and fold ask of their input's shape.

use core::ops::Rem;

use typenum::{Eq, IsEqual, Mod, U0};

use super::layer::{Known, RankOf, SizesFor, WeightRank};
use super::meet::{Channels, Columns, KernelSizes};
use super::number::{Answer, HasClass, Of, One, Several, ToAnswer, ToNumber, Yes};
use super::per_axis::SlideEach;
use super::planes::{Batch, Images, Plane, Planes, Swept};
use super::split::{IntoGroups, IntoTaps, Split};
use super::suffix::Join;
use super::transposed::ForTransposed;
use super::window::ForConv;
use super::{
    Const, Count, Dim, Meet, Resize, Resized, SameShape, Scale, Shape, Slid, Slide, Times, Windows,
    assert,
};

macro_rules! layer_inputs {
    ($($(#[$doc:meta])* $name:ident $windows:ident;)*) => {$(
        $(#[$doc])*
        pub trait $name<const I: usize, const O: usize, W, const G: usize>: Shape {
            /// The shape of the output.
            type Out: Shape;
            #[doc(hidden)]
            const CHECK: ();
        }

        impl<S, W: $windows, const I: usize, const O: usize, const G: usize> $name<I, O, W, G> for S
        where
            S: Shape + Swept<W, Channels: Meet<Const<I>, Channels>>,
            Const<I>: DivisibleBy<G>,
            Const<O>: DivisibleBy<G>,
        {
            type Out = <S as Swept<W>>::Out<Const<O>>;
            const CHECK: () = assert::same_size(S::Channels::SIZE, Some(I));
        }
    )*};
}

layer_inputs! {
    /// A shape that a convolution from `I` to `O` channels, with windows `W` and `G` groups, can take.
    ConvInput ForConv;
    /// [`ConvInput`] for a transposed convolution.
    ConvTransposeInput ForTransposed;
}

/// [`ConvInput`] for a number of channels that is any dim.
pub trait ConvInputOf<I, W>: Shape {
    /// The shape of an output with `O` channels.
    type Out<O: Dim>: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape + Swept<W, Channels: Meet<I, Channels>>, I: Dim, W: ForConv> ConvInputOf<I, W> for S {
    type Out<O: Dim> = <S as Swept<W>>::Out<O>;
    const CHECK: () = assert::same_size(S::Channels::SIZE, I::SIZE);
}

/// The shape of a weight whose kernel sizes are those of `W`. `Channels` is its first two sizes.
pub trait WeightFor<W> {
    type Channels;
    const CHECK: ();
}
impl<K, W, A, B, Kernel, Checked> WeightFor<W> for K
where
    W: Windows<Weight<Const<1>, Const<1>>: Shape<Rank: WeightRank<K, Checked = Checked>>>,
    Checked: FirstTwo<Parts = (A, B, Kernel)>,
    Kernel: Shape + SameShape<W::Kernel, KernelSizes>,
{
    type Channels = (A, B);
    const CHECK: () = assert::same_shape(Kernel::SIZES, <W::Kernel as Shape>::SIZES);
}

pub trait FirstTwo {
    type Parts;
}
impl<A, B, X> FirstTwo for (A, B, X) {
    type Parts = (A, B, (X,));
}
impl<A, B, Y, X> FirstTwo for (A, B, Y, X) {
    type Parts = (A, B, (Y, X));
}
impl<A, B, Z, Y, X> FirstTwo for (A, B, Z, Y, X) {
    type Parts = (A, B, (Z, Y, X));
}

/// A shape that `conv` can take, with a weight of shape `K`, windows `W` and `G` groups.
pub trait Convolve<K, W, const G: usize>: Shape {
    /// The number of output channels.
    type Channels: Dim;
    /// The shape of the output.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, K, W: ForConv, O, PerGroup, I: Dim, const G: usize> Convolve<K, W, G> for S
where
    K: WeightFor<W, Channels = (O, PerGroup)>,
    O: Split<G, IntoGroups>,
    PerGroup: Resize<Scale<G>, Out = I>,
    S: Shape + Swept<W, Channels: Meet<I, Channels>>,
{
    type Channels = O;
    type Out = <S as Swept<W>>::Out<O>;
    const CHECK: () = {
        let () = K::CHECK;
        assert::same_size(<S as Swept<W>>::Channels::SIZE, I::SIZE);
    };
}

/// [`Convolve`] for `conv_transpose`.
pub trait ConvolveTransposed<K, W, const G: usize>: Shape {
    /// The number of output channels.
    type Channels: Dim;
    /// The shape of the output.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S, K, W: ForTransposed, I, PerGroup, const G: usize> ConvolveTransposed<K, W, G> for S
where
    K: WeightFor<W, Channels = (I, PerGroup)>,
    I: Split<G, IntoGroups>,
    PerGroup: Resize<Scale<G>>,
    S: Shape + Swept<W, Channels: Meet<I, Channels>>,
{
    type Channels = Resized<PerGroup, Scale<G>>;
    type Out = <S as Swept<W>>::Out<Resized<PerGroup, Scale<G>>>;
    const CHECK: () = {
        let () = K::CHECK;
        assert::same_size(<S as Swept<W>>::Channels::SIZE, I::SIZE);
    };
}

/// A shape `[time, batch, I]` along whose time the window `W` can slide.
pub trait ConvTbcInput<I, W>: Shape {
    /// The shape of an output with `O` channels.
    type Out<O: Dim>: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, I: Dim, W, Rank, T, B: Dim, C> ConvTbcInput<I, W> for S
where
    W: ForConv + Known<Then<Const<3>> = Rank>,
    Rank: RankOf<S, Checked = (T, B, C)>,
    T: Slide<W>,
    C: Dim + Meet<I, Channels>,
{
    type Out<O: Dim> = (Slid<T, W>, B, O);
    const CHECK: () = assert::same_size(C::SIZE, I::SIZE);
}

/// A shape that `unfold` can take, with windows `W`.
pub trait UnfoldInput<W>: Shape {
    /// `[batch,] channels × taps, positions`
    type Out: Shape;
}

impl<S, W: Windows + ForConv, B: Batch, C, P: Count, Taps, Rows: Dim> UnfoldInput<W> for S
where
    S: Shape + Swept<W, Batch = B, Channels = C, Plane = P>,
    W::Kernel: Count<Out = Taps>,
    C: Times<Taps, Out = Rows>,
    B: Join<(Rows, <P as Count>::Out)>,
{
    type Out = <B as Join<(Rows, <P as Count>::Out)>>::Out;
}

/// A shape that `fold` can make into images of the sizes `T`, with windows `W`.
pub trait FoldInput<T, W>: Shape {
    /// `[batch,] channels`, and then `T`.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, T, W, Input, B: Batch, Rows, L, Checked, P, Windowed: Dim, const TAPS: usize>
    FoldInput<T, W> for S
where
    T: Plane + Known<Then<S> = Input>,
    Input: Planes<1, Parts = (B, Rows, (L,))>,
    W: Windows<Count: SizesFor<T, Checked = Checked>, Kernel: Count<Out = Const<TAPS>>> + ForConv,
    Checked: SlideEach<W::Tuple, Out = P>,
    P: Count<Out = Windowed>,
    Rows: Split<TAPS, IntoTaps>,
    L: Dim + Meet<Windowed, Columns>,
{
    type Out = Images<B, <Rows as Split<TAPS, IntoTaps>>::Out, T>;
    const CHECK: () = assert::same_size(L::SIZE, Windowed::SIZE);
}

/// A number of channels that splits into `G` equal groups. Any does for `G = 1`.
///
/// A block that is generic over a depthwise convolution's channels needs
/// `Const<C>: DivisibleBy<C>`.
pub trait DivisibleBy<const G: usize>: super::sealed::Sealed {}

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
    label = "in this layer",
    note = "the number of groups must divide both the input and the output channels"
)]
pub trait GroupsDivide<const N: usize, const G: usize> {}
#[diagnostic::do_not_recommend]
impl<const N: usize, const G: usize> GroupsDivide<N, G> for Yes {}
