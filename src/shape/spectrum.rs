//! The sizes of spectra and spectrograms.

use core::fmt::Debug;

use super::meet::{Frequencies, Meet};
use super::sealed::Sealed;
use super::{
    Const, Dim, Followed, HasAxis, Shape, Shrink, Slid, Slide, Times, UnevenWindow, Window,
};

/// A number of real samples, whose spectrum the compiler can size.
pub trait OneSided: Dim {
    /// Half of it, rounded down, and one more.
    type Out: Dim;
}

// Bins count something else than samples, and a product drops the name.
impl<N: Times<Const<1>, Out: Slide<UnevenWindow<1, 2, 0, 1>>>> OneSided for N {
    type Out = Slid<<N as Times<Const<1>>>::Out, UnevenWindow<1, 2, 0, 1>>;
}

/// The bins of the spectrum of `N` real samples: `N / 2 + 1`.
pub type Bins<N> = <N as OneSided>::Out;

/// The size of an axis that has the bins `B`.
pub trait SpectrumOf<B>: Meet<B, Frequencies> {}

impl<A: Meet<B, Frequencies>, B> SpectrumOf<B> for A {}

/// How a signal is cut into frames: [`Centered`], [`Uncentered`] or [`Trailing`].
pub trait Framing: Sealed + Copy + Debug + Default + Send + Sync + 'static {
    /// The padding before and after the signal.
    #[doc(hidden)]
    fn margins(len: usize, hop: usize) -> [usize; 2];
}

/// A number of samples that makes frames of `N`, each `HOP` after the one before.
pub trait Framed<const N: usize, const HOP: usize, F>: Dim {
    /// The number of frames.
    type Out: Dim;
}

macro_rules! framings {
    ($($(#[$doc:meta])* $name:ident: $bound:path, |$len:tt, $hop:tt| $margins:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name;

        impl Sealed for $name {}

        impl Framing for $name {
            fn margins($len: usize, $hop: usize) -> [usize; 2] {
                $margins
            }
        }

        impl<T: $bound, const N: usize, const HOP: usize> Framed<N, HOP, $name> for T {
            type Out = <T as $bound>::Out;
        }
    )*};
}

framings! {
    /// Each frame has a multiple of the hop in its middle, as in PyTorch and librosa. `T` samples make `T / HOP + 1` frames.
    Centered: Slide<UnevenWindow<1, HOP, 0, 1>>, |len, _| [len / 2, len - len / 2];
    /// The first frame starts at the first sample. `T` samples make `(T - N) / HOP + 1` frames.
    #[doc(alias = "center")]
    Uncentered: Slide<Window<N, HOP>>, |_, _| [0; 2];
    /// Each frame ends at a multiple of the hop, so that a stream has no delay. `T` samples make `T / HOP` frames.
    Trailing: Shrink<HOP>, |len, hop| [len.saturating_sub(hop), 0];
}

/// The shape `[.., samples]`, of which a spectrogram with these `Rows` is made.
pub trait SignalInput<Rows, const N: usize, const HOP: usize, F>: Shape {
    /// `[.., Rows, frames]`
    type Out: Shape;
}

impl<S, Rows: Dim, Frames, const N: usize, const HOP: usize, F> SignalInput<Rows, N, HOP, F> for S
where
    S: HasAxis<-1, Dim: Framed<N, HOP, F, Out = Frames>>,
    S::With<Rows>: Followed<(Frames,)>,
{
    type Out = <S::With<Rows> as Followed<(Frames,)>>::Out;
}
