//! The layers from samples to spectra, mel spectrograms and cepstra.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use super::settings::{Logarithm, Settings, cepstrum};
use super::{MelScale, WindowFunction};
use crate::nn::layers::options::variants::sealed::Sealed;
use crate::nn::module::settings::{non_negative, positive};
use crate::nn::{Forward, HasCausalPadding, Module};
use crate::ops::signal::filter_bank::FilterBank;
use crate::shape::{Bins, Centered, Framing, HasAxis, OneSided, SignalInput, SpectrumOf, Trailing};
use crate::tensor::{RawTensor, trace};
use crate::{Complex, Const, Dim, Element, Float, PadMode, Result, Tensor};

/// What a front end takes: `f32`, `f64`, or `i16`, of which 32,768 stands for 1.
#[diagnostic::on_unimplemented(
    message = "a front end takes samples of `f32`, `f64` or `i16`, not of `{Self}`"
)]
pub trait Sample: Element {
    /// What it then computes in.
    type Float: Float;
}

#[diagnostic::do_not_recommend]
impl<E: Float> Sample for E {
    type Float = E;
}

impl Sample for i16 {
    type Float = f32;
}

/// The `with_` methods of one stage.
macro_rules! stage {
    (frames) => {
        /// Sets the periodic window. The default is Hann's.
        #[must_use]
        pub fn with_window(mut self, window: WindowFunction) -> Self {
            self.settings.window = window;
            self
        }

        /// Sets the length of the window, which lies in the middle of each frame. The default is the frame's.
        ///
        /// # Panics
        /// Unless it is from 1 to `N`.
        #[must_use]
        #[track_caller]
        #[doc(alias = "win_length")]
        pub fn with_window_length(mut self, len: usize) -> Self {
            assert!((1..=N).contains(&len), "the window's length must be from 1 to {N}, not {len}");
            self.settings.window_length = Some(len);
            self
        }

        /// Sets what the signal is padded with. By default [`Centered`] frames reflect it, as PyTorch does, and [`Trailing`] ones
        /// have zeros. librosa has zeros.
        #[must_use]
        pub fn with_pad_mode(mut self, mode: PadMode) -> Self {
            self.settings.pad_mode = Some(mode);
            self
        }
    };
    (power) => {
        /// Sets the power of each bin's magnitude. The default is 2.
        ///
        /// # Panics
        /// Unless it is a finite number over 0.
        #[must_use]
        #[track_caller]
        pub fn with_power(mut self, power: f64) -> Self {
            self.settings.power = positive("power", power);
            self
        }
    };
    (mel) => {
        /// Sets how the filters are spaced. The default is HTK's scale.
        #[must_use]
        pub fn with_mel_scale(mut self, scale: MelScale) -> Self {
            self.settings.mel_scale = scale;
            self
        }

        /// Sets whether each filter has an area of 1, as in librosa and Whisper. By default each has a peak of 1.
        #[must_use]
        #[doc(alias = "norm")]
        pub fn with_unit_area(mut self, unit_area: bool) -> Self {
            self.settings.unit_area = unit_area;
            self
        }

        /// Sets the frequencies that the filters span, in hertz. The default is from 0 to half of `RATE`.
        ///
        /// # Panics
        /// Unless they rise, and lie within those.
        #[must_use]
        #[track_caller]
        #[doc(alias = "f_min", alias = "f_max")]
        pub fn with_frequencies(mut self, range: RangeInclusive<f64>) -> Self {
            let (low, high) = range.into_inner();
            assert!(
                0.0 <= low && low < high && high <= RATE as f64 / 2.0,
                "the frequencies must rise within 0 to {} Hz, not go from {low} to {high}",
                RATE / 2
            );
            self.settings.frequencies = Some([low, high]);
            self
        }

        /// The weight of each bin in each filter.
        #[doc(alias = "melscale_fbanks")]
        pub fn filters<E: Float>(&self) -> Tensor<(Const<MELS>, Bins<Const<N>>), E>
        where
            Const<N>: OneSided,
        {
            Tensor::from_op(self.settings.mel_filters(RATE, N, MELS, E::DTYPE))
        }

        /// The powers of `x`, and the filters for them.
        fn powers(&self, x: RawTensor) -> Result<[RawTensor; 2]> {
            let powers = self.settings.powers(self.settings.spectra::<F>(x, N, HOP)?)?;
            self.settings
                .mel_filters(RATE, N, MELS, powers.dtype())
                .map(|filters| [powers, filters])
        }
    };
    (log) => {
        /// Sets how the mel spectrogram is compressed.
        ///
        /// # Panics
        /// If one of its numbers is negative, or not finite.
        #[must_use]
        #[track_caller]
        #[doc(alias = "top_db", alias = "log_mels")]
        pub fn with_logarithm(mut self, logarithm: Logarithm) -> Self {
            match logarithm {
                Logarithm::Natural { offset } => non_negative("offset", offset),
                Logarithm::Decibels { floor, range } => {
                    non_negative("floor", floor)
                        + range.map_or(0.0, |own| non_negative("range", own))
                }
            };
            self.settings.logarithm = logarithm;
            self
        }
    };
}

/// `[.., frames, rows]` is what the code gives.
macro_rules! layers {
    ($($(#[$doc:meta])* $name:ident<$($size:ident),*> [$($stage:ident)*] $logarithm:ident -> $rows:ty, $element:ty: |$own:ident, $x:ident| $code:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// `F` says where the frames lie, and [`Causal`](crate::nn::Causal) makes them [`Trailing`]. It stays in `f32` in a quantized plan.
        ///
        /// # Panics
        /// `forward` panics if the signal is too short, or the frames are centered and `N` is odd.
        #[derive(Module, Clone, Copy, Debug)]
        pub struct $name<$(const $size: usize,)* F: Framing = Centered> {
            #[module(skip, init = Settings::new(Logarithm::$logarithm))]
            settings: Settings,
            #[module(skip)]
            framing: PhantomData<F>,
        }

        impl<$(const $size: usize,)* F: Framing> Default for $name<$($size,)* F> {
            fn default() -> Self {
                Self { settings: Settings::new(Logarithm::$logarithm), framing: PhantomData }
            }
        }

        impl<$(const $size: usize,)* F: Framing> $name<$($size,)* F> {
            $(stage!($stage);)*
        }

        impl<S, E: Sample, $(const $size: usize,)* F: Framing> Forward<Tensor<S, E>> for $name<$($size,)* F>
        where
            Const<N>: OneSided,
            S: SignalInput<$rows, N, HOP, F>,
        {
            type Output = Tensor<S::Out, $element>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                const { assert!(0 < HOP && HOP <= N, "the hop must be from 1 to the length of a frame") };
                let ($own, $x) = (self, x.into_raw());
                Tensor::from_op(trace::in_f32(|| -> Result<RawTensor> { $code }).and_then(|rows| rows.transpose(-1, -2)))
            }
        }

        impl<$(const $size: usize),*> Sealed for $name<$($size),*> {}

        #[diagnostic::do_not_recommend]
        impl<$(const $size: usize),*> HasCausalPadding for $name<$($size),*> {
            type Layer = $name<$($size,)* Trailing>;
        }
    )*};
}

layers! {
    /// The short-time Fourier transform in frames of `N` samples, each `HOP` after the one before: from `[.., samples]` to
    /// `[.., N / 2 + 1, frames]` complex numbers.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (stft, clip) = (Stft::<512, 128>::default(), Tensor::<s![2, 4000]>::from_fn(|at| (at as f32 / 7.0).sin()));
    /// let spectra: Tensor<s![2, 257, 32], Complex<f32>> = stft.forward(clip.clone());
    /// assert_close!(stft.inverse(&spectra, Const::<4000>), clip);
    /// ```
    Stft<N, HOP> [frames] NATURAL -> Bins<Const<N>>, Complex<E::Float>: |own, x| own.settings.spectra::<F>(x, N, HOP);

    /// The squared magnitudes of an [`Stft`].
    Spectrogram<N, HOP> [frames power] NATURAL -> Bins<Const<N>>, E::Float: |own, x| own.settings.powers(own.settings.spectra::<F>(x, N, HOP)?);

    /// A [`Spectrogram`] of samples at `RATE` hertz, through `MELS` triangular filters: `[.., MELS, frames]`. Its defaults are torchaudio's.
    MelSpectrogram<RATE, N, HOP, MELS> [frames power mel] NATURAL -> Const<MELS>, E::Float: |own, x| RawTensor::apply(FilterBank { log: None }, own.powers(x)?);

    /// The logarithm of a [`MelSpectrogram`], which is [`Logarithm::NATURAL`] by default.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let front_end = Causal::<LogMelSpectrogram<16_000, 512, 160, 40>>::default().with_window_length(400);
    /// let features: Tensor<s![1, 40, 100]> = front_end.forward(Tensor::<s![1, 16_000], i16>::zeros());
    /// ```
    #[doc(alias = "fbank", alias = "LogMel")]
    LogMelSpectrogram<RATE, N, HOP, MELS> [frames power mel log] NATURAL -> Const<MELS>, E::Float: |own, x| {
        own.powers(x).and_then(|[powers, filters]| own.settings.log_mels(powers, filters))
    };

    /// The first `COEFFICIENTS` of the orthonormal DCT of each frame of a [`LogMelSpectrogram`]: `[.., COEFFICIENTS, frames]`. As
    /// in torchaudio, the logarithm is [`Logarithm::DECIBELS`] by default.
    #[doc(alias = "MFCC")]
    Mfcc<RATE, N, HOP, MELS, COEFFICIENTS> [frames power mel log] DECIBELS -> Const<COEFFICIENTS>, E::Float: |own, x| {
        const { assert!(COEFFICIENTS <= MELS, "there cannot be more coefficients than mel filters") };
        own.powers(x).and_then(|[powers, filters]| cepstrum(own.settings.log_mels(powers, filters)?, COEFFICIENTS))
    };
}

impl<const N: usize, const HOP: usize, F: Framing> Stft<N, HOP, F> {
    /// The first `len` samples of the signal whose transform is nearest to these `spectra`.
    ///
    /// # Panics
    /// If the frames have fewer samples, or the windows are all 0 at one of them. With [`Trailing`] frames, the last `N - HOP`
    /// samples still wait for later frames, and are best left out.
    #[track_caller]
    #[doc(alias = "istft", alias = "InverseSpectrogram")]
    pub fn inverse<S, Rest: HasAxis<-1>, T: Dim, E: Float>(
        &self,
        spectra: &Tensor<S, Complex<E>>,
        len: T,
    ) -> Tensor<Rest::With<T>, E>
    where
        Const<N>: OneSided,
        S: HasAxis<-2, Dim: SpectrumOf<Bins<Const<N>>>, Without = Rest>,
    {
        let samples = || {
            spectra.raw().clone().transpose(-1, -2)?.synthesis(
                self.settings.window(N, E::DTYPE, 1.0)?,
                HOP,
                F::margins(N, HOP)[0],
                len.size(),
            )
        };
        Tensor::from_op(
            trace::in_f32(samples).map_err(|error| error.of_op("istft", &[spectra.sizes()])),
        )
    }
}
