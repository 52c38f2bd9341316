//! A window that slides along one axis.

use core::ops::{Add, Div, Mul, Sub};

use typenum::{Diff, Eq, Gr, IsEqual, IsGreater, Prod, Quot, Sum, U1, U2};

use super::number::{
    Answer, ClassOf, HasClass, No, Of, One, Several, Spelled, ToAnswer, ToDim, ToNumber, Yes,
};
use super::{Const, Dim, Dyn};

/// A convolution's or pool's window along one axis: kernel size, stride, padding and dilation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window<const K: usize, const S: usize = 1, const P: usize = 0, const D: usize = 1>;

/// A [`Window`] as a run-time value.
///
/// ```
/// use shapewise::shape::WindowSizes;
///
/// let window = WindowSizes::new(3).with_stride(2).with_padding(1);
/// assert_eq!(window.output_size(28), Some(14));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WindowSizes {
    /// How many inputs the window reads.
    pub kernel: usize,
    /// How far it moves for each output.
    pub stride: usize,
    /// How much is added at each end of the axis.
    pub padding: usize,
    /// The distance between the inputs that it reads.
    pub dilation: usize,
}

impl WindowSizes {
    /// A window with stride 1, no padding and dilation 1.
    pub const fn new(kernel: usize) -> Self {
        Self { kernel, stride: 1, padding: 0, dilation: 1 }
    }

    /// Sets the stride.
    #[must_use]
    pub const fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the padding.
    #[must_use]
    pub const fn with_padding(self, padding: usize) -> Self {
        Self { padding, ..self }
    }

    /// Sets the dilation.
    #[must_use]
    pub const fn with_dilation(self, dilation: usize) -> Self {
        Self { dilation, ..self }
    }

    /// How many positions the window takes on an axis of size `input`.
    ///
    /// `None` if it does not fit even once, or its kernel, stride or dilation is 0.
    pub fn output_size(self, input: usize) -> Option<usize> {
        let padded = self.padding.checked_mul(2)?.checked_add(input)?;
        let reach = self.kernel.checked_sub(1)?.checked_mul(self.dilation)?;
        let slack = padded.checked_sub(reach)?.checked_sub(1)?;
        Some(slack.checked_div(self.stride)? + 1).filter(|_| self.dilation > 0)
    }
}

/// A dim along which the window `W` can slide.
///
/// A *centred* window, whose padding makes up for its reach (`K = 2P + 1` without dilation), needs
/// only the simpler [`Stride`], and with stride 1 no bound at all.
pub trait Slide<W>: Dim {
    /// The number of positions that the window takes.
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

macro_rules! at_least_one {
    ($($name:ident: $message:literal;)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = "in this layer's window")]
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
    ValidKernel: "a kernel size of {N} is not allowed: it must be at least 1";
    ValidStride: "a stride of {N} is not allowed: it must be at least 1";
    ValidDilation: "a dilation of {N} is not allowed: it must be at least 1";
}

/// A window reaches `D * K - D` past its first input. Both sides of that difference are kept, as
/// typenum cannot go below zero.
pub trait Balance {
    /// `2 * P + D`
    type Gain;
    /// `D * K`
    type Loss;
    type IsCentred;
}
impl<const K: usize, const S: usize, const P: usize, const D: usize, Gain, Loss> Balance
    for Window<K, S, P, D>
where
    Const<K>: ToNumber<Number: Mul<Of<D>, Output = Loss>>,
    Const<P>: ToNumber<Number: Mul<U2, Output: Add<Of<D>, Output = Gain>>>,
    Const<D>: ToNumber,
    Gain: IsEqual<Loss, Output: ToAnswer>,
{
    type Gain = Gain;
    type Loss = Loss;
    type IsCentred = Answer<Eq<Gain, Loss>>;
}

impl<In: Dim, Centred, Case, const K: usize, const S: usize, const P: usize, const D: usize>
    Slide<Window<K, S, P, D>> for In
where
    Const<K>: HasClass<Class: ValidKernel<K>>,
    Const<D>: HasClass<Class: ValidDilation<D>>,
    Window<K, S, P, D>: Balance<IsCentred = Centred>,
    ClassOf<D>: ValidDilation<D, Checked<<ClassOf<K> as ValidKernel<K>>::Checked<Centred>> = Case>,
    Case: SlideCase<In, Window<K, S, P, D>>,
{
    type Out = Case::Out;
}

pub trait SlideCase<In, W> {
    type Out: Dim;
}
impl<In: Stride<S>, const K: usize, const S: usize, const P: usize, const D: usize>
    SlideCase<In, Window<K, S, P, D>> for Yes
{
    type Out = Strided<In, S>;
}
impl<In: Dim, Kind, const K: usize, const S: usize, const P: usize, const D: usize>
    SlideCase<In, Window<K, S, P, D>> for No
where
    Const<S>: HasClass<Class: ValidStride<S, Checked<(In::IsNumber,)> = Kind>>,
    Kind: Positions<In, Window<K, S, P, D>>,
{
    type Out = Kind::Out;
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

/// The general formula, on `(In::IsNumber,)`. The tuple stops rustc from suggesting this bound.
#[diagnostic::on_unimplemented(
    message = "this window changes the generic size `{In}`, which needs a bound",
    label = "the compiler must work out the output size here",
    note = "add `{In}: Stride<S>` if dilation × (kernel - 1) is twice the padding, else `{In}: Slide<{W}>`"
)]
pub trait Positions<In, W> {
    type Out: Dim;
}
impl<In, W> Positions<In, W> for (No,) {
    type Out = Dyn;
}
impl<In, W, Checked> Positions<In, W> for (Yes,)
where
    In: Measure<W> + Holds<W, In::Fits, Checked = Checked>,
    Checked: Steps<W>,
{
    type Out = Checked::Out;
}

pub trait Measure<W> {
    /// The size, plus the window's gain.
    type Room;
    type Fits;
}
impl<In, W: Balance> Measure<W> for In
where
    In: ToNumber<Number: Add<W::Gain, Output: IsGreater<W::Loss, Output: ToAnswer>>>,
{
    type Room = Sum<In::Number, W::Gain>;
    type Fits = Answer<Gr<Self::Room, W::Loss>>;
}

#[diagnostic::on_unimplemented(message = "`{W}` does not fit in an axis of size `{Self}`")]
pub trait Holds<W, Fits> {
    type Checked;
}
impl<In, W> Holds<W, Yes> for In {
    type Checked = In;
}
impl<const N: usize, const K: usize, const S: usize, const P: usize, const D: usize>
    Holds<Window<K, S, P, D>, No> for Const<N>
where
    No: WindowFits<N, K, P, D>,
{
    type Checked = <No as WindowFits<N, K, P, D>>::Checked;
}

/// Never implemented: it is asked for only when the window does not fit.
#[diagnostic::on_unimplemented(
    message = "a kernel of size {K} (padding {P}, dilation {D}) does not fit in an input of size {N}",
    label = "the input is too small here"
)]
pub trait WindowFits<const N: usize, const K: usize, const P: usize, const D: usize> {
    type Checked;
}

pub trait Steps<W> {
    type Out: Dim;
}
impl<In, Room, Loss, const K: usize, const S: usize, const P: usize, const D: usize>
    Steps<Window<K, S, P, D>> for In
where
    In: Measure<Window<K, S, P, D>, Room = Room>,
    Window<K, S, P, D>: Balance<Loss = Loss>,
    Const<S>: ToNumber,
    Room: Sub<Loss, Output: Sub<U1, Output: Div<Of<S>, Output: Add<U1, Output: ToDim>>>>,
{
    type Out = Spelled<Sum<Quot<Diff<Diff<Room, Loss>, U1>, Of<S>>, U1>>;
}

/// A window whose padding is at most half its kernel, as pools require.
pub trait Pools {}
impl<const K: usize, const S: usize, const P: usize, const D: usize> Pools for Window<K, S, P, D>
where
    Const<K>: ToNumber,
    Const<P>: ToNumber<Number: Mul<U2, Output: IsGreater<Of<K>, Output: ToAnswer>>>,
    Answer<Gr<Prod<Of<P>, U2>, Of<K>>>: PaddingAllowed<K, P>,
{
}

#[diagnostic::on_unimplemented(
    message = "a pool's padding of {P} is more than half its kernel size of {K}",
    label = "in this layer's window"
)]
pub trait PaddingAllowed<const K: usize, const P: usize> {}
#[diagnostic::do_not_recommend]
impl<const K: usize, const P: usize> PaddingAllowed<K, P> for No {}
