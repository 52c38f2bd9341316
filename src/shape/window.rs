//! Windows that slide along one axis.

use core::fmt::Debug;
use core::ops::{Add, Mul, Sub};

use typenum::{Diff, Gr, IsGreater, Min, Minimum, Prod, Sum, U1, U2};

use super::formula::{
    Balance, Centring, Pace, ValidDilation, ValidKernel, ValidStride, evaluation, refusal,
};
use super::number::{Answer, ClassOf, HasClass, No, Of, One, Several, ToAnswer, ToNumber, Yes};
use super::sealed::Sealed;
use super::shrink::{Tiling, TilingCase};
use super::{Const, Dim, StaticDim, WindowSizes};

/// A convolution's or pool's window along one axis: kernel size, stride, padding and dilation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window<const K: usize, const S: usize = 1, const P: usize = 0, const D: usize = 1>;

/// A pool's [`Window`] in ceil mode: the last one may hang over the end, but must start within the
/// input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "ceil_mode")]
pub struct CeilWindow<const K: usize, const S: usize = 1, const P: usize = 0, const D: usize = 1>;

/// A window with `B` of padding before the axis and `A` after it: kernel size, stride, `B`, `A` and
/// dilation. A causal convolution has all its padding before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct UnevenWindow<
    const K: usize,
    const S: usize,
    const B: usize,
    const A: usize,
    const D: usize = 1,
>;

/// A window with "same" padding: kernel size, stride and dilation.
///
/// It is padded just enough to give the input's size over the stride, rounded up. An odd one out
/// goes at the end. With stride 1 that is PyTorch's rule, and with others TensorFlow's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SameWindow<const K: usize, const S: usize = 1, const D: usize = 1>;

/// A window that sees only the present and the past: kernel size, stride and dilation.
///
/// All its padding is at the start, and gives the input's size over the stride, rounded up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CausalWindow<const K: usize, const S: usize = 1, const D: usize = 1>;

/// A window along one axis, such as a [`Window`].
#[diagnostic::on_unimplemented(message = "`{Self}` is not a window")]
pub trait OneWindow: Sealed + Copy + Debug + Default + Send + Sync + 'static {
    /// Its sizes as a value.
    const SIZES: WindowSizes;
    /// Its kernel's size as a dim.
    type Kernel: StaticDim;
}

macro_rules! one_window {
    ($($window:ident<$($size:ident),*> = $($setting:ident($($value:expr),*)).*;)*) => {$(
        impl<$(const $size: usize),*> super::sealed::Sealed for $window<$($size),*> {}
        impl<$(const $size: usize),*> OneWindow for $window<$($size),*> {
            const SIZES: WindowSizes = {
                assert!(K > 0 && D > 0, "a window's kernel size and dilation must be at least 1");
                WindowSizes::new(K).with_stride(S).with_dilation(D)$(.$setting($($value),*))*
            };
            type Kernel = Const<K>;
        }
    )*};
}
pub(super) use one_window;

one_window! {
    Window<K, S, P, D> = with_padding(P);
    CeilWindow<K, S, P, D> = with_padding(P).with_ceil_mode(true);
    UnevenWindow<K, S, B, A, D> = with_uneven_padding(B, A);
    SameWindow<K, S, D> = with_same_padding();
    CausalWindow<K, S, D> = with_uneven_padding((K - 1) * D, 0);
}

/// A dim along which the window `W` can slide.
///
/// A *centred* window, whose padding makes up for its reach (`K = 2P + 1` without dilation, or a
/// [`SameWindow`]), needs only the simpler [`Stride`], and with stride 1 no bound at all. One with
/// `K = 2P + S`, such as a plain pool's, needs only [`Shrink`](super::Shrink).
pub trait Slide<W>: Dim {
    /// The size of the output.
    type Out: Dim;
}

/// The size of the axis `In` after the window `W` has slid along it.
pub type Slid<In, W> = <In as Slide<W>>::Out;

/// A dim that centred windows of stride `S` can downsample.
///
/// All such windows give the one type [`Strided<Self, S>`](Strided), so a generic block can add a
/// 1×1 shortcut to a 3×3 path.
pub trait Stride<const S: usize>: Dim {
    /// `Self / S`, rounded up.
    type Out: Dim;
}

/// The size of the axis `In` after any centred window of stride `S`.
pub type Strided<In, const S: usize> = <In as Stride<S>>::Out;

// A window reaches `D * K - D` past its first input.
impl<const K: usize, const S: usize, const B: usize, const A: usize, const D: usize> Balance
    for UnevenWindow<K, S, B, A, D>
where
    Const<K>: ToNumber<Number: Mul<Of<D>>>,
    Const<B>: ToNumber<Number: Add<Of<A>, Output: Add<Of<D>>>>,
    Const<A>: ToNumber,
    Const<D>: ToNumber,
{
    type Gain = Sum<Sum<Of<B>, Of<A>>, Of<D>>;
    type Loss = Prod<Of<K>, Of<D>>;
}

impl<Gain, Loss, const K: usize, const S: usize, const P: usize, const D: usize> Balance
    for Window<K, S, P, D>
where
    UnevenWindow<K, S, P, P, D>: Balance<Gain = Gain, Loss = Loss>,
{
    type Gain = Gain;
    type Loss = Loss;
}

// As if padded by `S - 1` more, but not by so much that a window would start past the input.
impl<Gain, Loss, Most, const K: usize, const S: usize, const P: usize, const D: usize> Balance
    for CeilWindow<K, S, P, D>
where
    Window<K, S, P, D>: Balance<Gain = Gain, Loss = Loss>,
    Const<S>: ToNumber,
    Const<P>: ToNumber,
    Loss: Add<Of<P>, Output: Add<U1, Output = Most>>,
    Gain: Add<Of<S>, Output: Min<Most, Output: Sub<U1>>>,
{
    type Gain = Diff<Minimum<Sum<Gain, Of<S>>, Most>, U1>;
    type Loss = Loss;
}

// It asks nothing of `K` and `D`, so that they can be generic.
impl<In: Stride<S>, const K: usize, const S: usize, const D: usize> Slide<SameWindow<K, S, D>>
    for In
{
    type Out = Strided<In, S>;
}

impl<In: Stride<S>, const K: usize, const S: usize, const D: usize> Slide<CausalWindow<K, S, D>>
    for In
{
    type Out = Strided<In, S>;
}

/// Implements [`Slide`] by checking the window and leaving the rest to the trait `$case`.
macro_rules! slides {
    ($case:ident: $($window:ident<$($size:ident),*>),*) => {$(
        impl<In: Dim, Centred, Case, $(const $size: usize),*> Slide<$window<$($size),*>> for In
        where
            Const<K>: HasClass<Class: ValidKernel<K>>,
            Const<D>: HasClass<Class: ValidDilation<D>>,
            $window<$($size),*>: Centring<IsCentred = Centred>,
            ClassOf<D>:
                ValidDilation<D, Checked<<ClassOf<K> as ValidKernel<K>>::Checked<Centred>> = Case>,
            Case: $case<In, $window<$($size),*>, S>,
        {
            type Out = Case::Out;
        }
    )*};
}
pub(super) use slides;

slides!(SlideCase: Window<K, S, P, D>, CeilWindow<K, S, P, D>, UnevenWindow<K, S, B, A, D>);

macro_rules! paced {
    ($($window:ident<$($size:ident),*>),*) => {$(
        impl<$(const $size: usize),*> Pace for $window<$($size),*>
        where
            Const<S>: ToNumber,
        {
            type Factor = U1;
            type Divisor = Of<S>;
        }
    )*};
}
paced!(Window<K, S, P, D>, CeilWindow<K, S, P, D>, UnevenWindow<K, S, B, A, D>);

pub trait SlideCase<In, W, const S: usize> {
    type Out: Dim;
}
impl<In: Stride<S>, W, const S: usize> SlideCase<In, W, S> for Yes {
    type Out = Strided<In, S>;
}
impl<In: Dim, W: Tiling<S>, Case, const S: usize> SlideCase<In, W, S> for No
where
    Const<S>: HasClass<Class: ValidStride<S, Checked<W::Tiles> = Case>>,
    Case: TilingCase<In, W, S>,
{
    type Out = Case::Out;
}
impl<In: Dim, W, const S: usize> TilingCase<In, W, S> for No
where
    (In::IsNumber,): Positions<In, W>,
{
    type Out = <(In::IsNumber,) as Positions<In, W>>::Out;
}

impl<In: Dim, Case, const S: usize> Stride<S> for In
where
    Const<S>: HasClass<Class: ValidStride<S, Checked<ClassOf<S>> = Case>>,
    Case: StrideCase<In, S>,
{
    type Out = Case::Out;
}

pub trait StrideCase<In, const S: usize> {
    type Out: Dim;
}
impl<In: Dim, const S: usize> StrideCase<In, S> for One {
    type Out = In;
}
impl<In: Dim, const S: usize> StrideCase<In, S> for Several
where
    (In::IsNumber,): Positions<In, Window<1, S>>,
{
    type Out = <(In::IsNumber,) as Positions<In, Window<1, S>>>::Out;
}

evaluation!(Positions:
    "this window changes the generic size `{In}`, which needs a bound",
    "add `{In}: Stride<S>` if dilation × (kernel - 1) is twice the padding, else `{In}: Slide<{R}>`"
);
refusal!(WindowFits<K, P, D> for Window<K, S, P, D>, CeilWindow<K, S, P, D>; usize:
    "a kernel of size {K} (padding {P}, dilation {D}) does not fit in an input of size {N}"
);
refusal!(UnevenFits<K, B, A, D> for UnevenWindow<K, S, B, A, D>; usize:
    "a kernel of size {K} (padding {B} and {A}, dilation {D}) does not fit in an input of size {N}"
);

#[diagnostic::on_unimplemented(
    message = "a convolution cannot have the window `{Self}`",
    label = "in this layer's window",
    note = "use `Window`, `SameWindow`, `CausalWindow` or `UnevenWindow`"
)]
pub trait ForConv {}
impl<const K: usize, const S: usize, const P: usize, const D: usize> ForConv
    for Window<K, S, P, D>
{
}
impl<const K: usize, const S: usize, const D: usize> ForConv for SameWindow<K, S, D> {}
impl<const K: usize, const S: usize, const D: usize> ForConv for CausalWindow<K, S, D> {}
impl<const K: usize, const S: usize, const B: usize, const A: usize, const D: usize> ForConv
    for UnevenWindow<K, S, B, A, D>
{
}

#[diagnostic::on_unimplemented(
    message = "a pool cannot have the window `{Self}`",
    label = "in this layer's window",
    note = "use `Window`, `CeilWindow`, `UnevenWindow`, or `SameWindow` with no dilation"
)]
pub trait ForPool {}
impl<const K: usize, const S: usize> ForPool for SameWindow<K, S> {}

macro_rules! pools {
    ($($window:ident<$($size:ident),*>: $($padding:ident)*;)*) => {$(
        impl<$(const $size: usize),*> ForPool for $window<$($size),*>
        where
            Const<K>: ToNumber,
            $(
                Const<$padding>: ToNumber<Number: Mul<U2, Output: IsGreater<Of<K>, Output: ToAnswer>>>,
                Answer<Gr<Prod<Of<$padding>, U2>, Of<K>>>: PaddingAllowed<K, $padding>,
            )*
        {
        }
    )*};
}

pools! {
    Window<K, S, P, D>: P;
    CeilWindow<K, S, P, D>: P;
    UnevenWindow<K, S, B, A, D>: B A;
}

#[diagnostic::on_unimplemented(
    message = "a pool's padding of {P} is more than half its kernel size of {K}",
    label = "in this layer's window"
)]
pub trait PaddingAllowed<const K: usize, const P: usize> {}
#[diagnostic::do_not_recommend]
impl<const K: usize, const P: usize> PaddingAllowed<K, P> for No {}
