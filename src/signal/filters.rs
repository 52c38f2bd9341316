//! Windows, mel filters and cosines. All come from `libm` in `f64`, and so are the same on every machine.

use std::f64::consts::{PI, TAU};

use crate::{Dim, Float, Tensor};

/// The weights that taper a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum WindowFunction {
    /// A raised cosine that ends at 0.
    #[default]
    #[doc(alias = "hann_window", alias = "hanning")]
    Hann,
    /// The root of that, for a transform and its inverse that taper alike.
    SqrtHann,
    /// A raised cosine that ends at 0.08.
    #[doc(alias = "hamming_window")]
    Hamming,
    /// Three cosines, with lower side lobes.
    #[doc(alias = "blackman_window")]
    Blackman,
    /// A triangle.
    #[doc(alias = "bartlett_window")]
    Bartlett,
    /// Kaiser's window of this beta. PyTorch's default is 12.
    #[doc(alias = "kaiser_window")]
    Kaiser(f64),
    /// All ones.
    Rectangular,
}

/// The modified Bessel function of order 0, by its series.
fn bessel(x: f64) -> f64 {
    (1..500)
        .scan(1.0, |term, k| {
            *term *= (x / f64::from(2 * k)).powi(2);
            Some(*term)
        })
        .sum::<f64>()
        + 1.0
}

impl WindowFunction {
    /// The weight at a `place` from 0 to 1.
    fn at(self, place: f64) -> f64 {
        let cosine = |turns: f64| libm::cos(TAU * turns * place);
        match self {
            Self::Hann => 0.5 - 0.5 * cosine(1.0),
            Self::SqrtHann => Self::Hann.at(place).sqrt(),
            Self::Hamming => 0.54 - 0.46 * cosine(1.0),
            Self::Blackman => 0.42 - 0.5 * cosine(1.0) + 0.08 * cosine(2.0),
            Self::Bartlett => 1.0 - (2.0 * place - 1.0).abs(),
            Self::Kaiser(beta) => {
                bessel(beta * (1.0 - (2.0 * place - 1.0).powi(2)).sqrt()) / bessel(beta)
            }
            Self::Rectangular => 1.0,
        }
    }

    pub(super) fn weights(self, len: usize, is_periodic: bool) -> impl Iterator<Item = f64> {
        (0..len).map(move |at| {
            self.at(if len == 1 {
                0.5
            } else {
                at as f64 / (len - usize::from(!is_periodic)) as f64
            })
        })
    }

    /// The window of a spectrogram: `len` weights of a period of `len`. It is PyTorch's default.
    ///
    /// ```
    /// use shapewise::prelude::*;
    /// use shapewise::signal::WindowFunction;
    ///
    /// assert_eq!(WindowFunction::Bartlett.periodic::<_, f32>(Const::<4>).to_array(), [0.0, 0.5, 1.0, 0.5]);
    /// assert_eq!(WindowFunction::Bartlett.symmetric::<_, f32>(Const::<3>).to_array(), [0.0, 1.0, 0.0]);
    /// ```
    pub fn periodic<N: Dim, E: Float>(self, len: N) -> Tensor<(N,), E> {
        Tensor::of(Ok(self.weights(len.size(), true).map(E::from_f64).collect()))
    }

    /// The window of a filter, whose last weight is its first. It is NumPy's.
    pub fn symmetric<N: Dim, E: Float>(self, len: N) -> Tensor<(N,), E> {
        Tensor::of(Ok(self.weights(len.size(), false).map(E::from_f64).collect()))
    }
}

/// How mel filters are spaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MelScale {
    /// `2595 × log10(1 + hertz / 700)`, which is torchaudio's default.
    #[default]
    Htk,
    /// Linear up to 1 kHz and then logarithmic, which is librosa's default and Whisper's.
    Slaney,
}

impl MelScale {
    /// Slaney's scale has 15 mels at 1 kHz, and 27 more for each factor of 6.4.
    fn slaney_step() -> f64 {
        libm::log(6.4) / 27.0
    }

    fn mels(self, hertz: f64) -> f64 {
        match self {
            Self::Htk => 2595.0 * libm::log10(1.0 + hertz / 700.0),
            Self::Slaney if hertz < 1000.0 => hertz * 0.015,
            Self::Slaney => 15.0 + libm::log(hertz / 1000.0) / Self::slaney_step(),
        }
    }

    fn hertz(self, mels: f64) -> f64 {
        match self {
            Self::Htk => 700.0 * (libm::pow(10.0, mels / 2595.0) - 1.0),
            Self::Slaney if mels < 15.0 => mels / 0.015,
            Self::Slaney => 1000.0 * libm::exp((mels - 15.0) * Self::slaney_step()),
        }
    }

    /// `[count, bins]` triangles over that `range` of frequencies, for bins that are `spacing` apart. Each has a peak of 1 or an area of 1.
    pub(super) fn filters(
        self,
        [count, bins]: [usize; 2],
        spacing: f64,
        range: [f64; 2],
        has_unit_area: bool,
    ) -> Vec<f64> {
        let [first, last] = range.map(|hertz| self.mels(hertz));
        let corners = Vec::from_iter(
            (0..count + 2)
                .map(|at| self.hertz(first + (last - first) * at as f64 / (count + 1) as f64)),
        );
        let triangle = |&[low, peak, high]: &[f64; 3]| {
            let height = if has_unit_area { 2.0 / (high - low) } else { 1.0 };
            let weight = move |hertz: f64| {
                ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)).max(0.0) * height
            };
            (0..bins).map(move |bin| weight(bin as f64 * spacing))
        };
        corners.array_windows().flat_map(triangle).collect()
    }
}

/// The first `count` rows of the orthonormal DCT-II of `len` numbers.
pub(super) fn cosines([count, len]: [usize; 2]) -> Vec<f64> {
    let weight = |at: usize| {
        let (row, column) = ((at / len) as f64, (at % len) as f64);
        libm::cos(PI * row * (column + 0.5) / len as f64)
            * (if at < len { 1.0 } else { 2.0 } / len as f64).sqrt()
    };
    (0..count * len).map(weight).collect()
}
