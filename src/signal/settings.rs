//! The settings that the front ends share, and each stage of them.

use std::f64::consts::LN_10;

use super::filters::cosines;
use super::{MelScale, WindowFunction};
use crate::ops::signal::filter_bank::FilterBank;
use crate::runtime::Reduction;
use crate::shape::Framing;
use crate::tensor::{Array, Axes, RawTensor};
use crate::{DType, Error, PadMode, Result};

/// How a mel spectrogram is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Logarithm {
    /// `ln(x + offset)`
    Natural {
        /// What keeps silence finite.
        offset: f64,
    },
    /// `10 × log10(max(x, floor))`, as torchaudio's `AmplitudeToDB` and librosa's `power_to_db`.
    Decibels {
        /// What keeps silence finite. Those libraries have 1e-10.
        floor: f64,
        /// Their `top_db`: nothing is further under the loudest point of its clip. A stream cannot know that point.
        range: Option<f64>,
    },
}

impl Logarithm {
    /// torchaudio's `log_mels`.
    pub const NATURAL: Self = Self::Natural { offset: 1e-6 };
    /// What torchaudio's and librosa's MFCC have by default, and Whisper.
    pub const DECIBELS: Self = Self::Decibels { floor: 1e-10, range: Some(80.0) };
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub window: WindowFunction,
    pub window_length: Option<usize>,
    pub pad_mode: Option<PadMode>,
    pub power: f64,
    pub mel_scale: MelScale,
    pub unit_area: bool,
    pub frequencies: Option<[f64; 2]>,
    pub logarithm: Logarithm,
}

/// `values` as a constant of the type `dtype`.
fn constant(values: Vec<f64>, sizes: &[usize], dtype: DType) -> Result<RawTensor> {
    RawTensor::from(Array::from_vec(values)).cast(dtype)?.reshape(sizes)
}

impl Settings {
    pub const fn new(logarithm: Logarithm) -> Self {
        let (window_length, pad_mode, frequencies) = (None, None, None);
        Self {
            window: WindowFunction::Hann,
            window_length,
            pad_mode,
            power: 2.0,
            mel_scale: MelScale::Htk,
            unit_area: false,
            frequencies,
            logarithm,
        }
    }

    /// A shorter one lies in the middle of the frame.
    pub fn window(&self, len: usize, dtype: DType, scale: f64) -> Result<RawTensor> {
        let (own, mut all) = (self.window_length.unwrap_or(len), vec![0.0; len]);
        all[(len - own) / 2..]
            .iter_mut()
            .zip(self.window.weights(own, true))
            .for_each(|(to, weight)| *to = weight * scale);
        constant(all, &[len], dtype)
    }

    /// `[.., frames, bins]`
    pub fn spectra<F: Framing>(&self, x: RawTensor, len: usize, hop: usize) -> Result<RawTensor> {
        let margins = F::margins(len, hop);
        if margins[1] > margins[0] {
            return x.refuse(
                "stft",
                "a centered frame needs an even length; `DynTensor::stft` takes any",
            );
        }
        let mode =
            self.pad_mode.unwrap_or(if margins[1] > 0 { PadMode::Reflect } else { PadMode::ZEROS });
        // A stream then keeps its samples in 16 bits, and the window scales them.
        let (dtype, scale) =
            if x.dtype() == DType::I16 { (DType::F32, 1.0 / 32_768.0) } else { (x.dtype(), 1.0) };
        let sizes = x.sizes();
        x.spectra(self.window(len, dtype, scale)?, hop, (margins, mode))
            .map_err(|error| error.of_op("stft", &[&sizes]))
    }

    /// The magnitudes of `spectra` to the power.
    pub fn powers(&self, spectra: RawTensor) -> Result<RawTensor> {
        let [real, imaginary] = spectra.parts()?;
        let squares = real.clone().mul(real)?.add(imaginary.clone().mul(imaginary)?)?;
        if self.power == 2.0 {
            return Ok(squares);
        }
        // A silent bin has no slope, rather than an infinite one.
        let is_silent = squares.clone().compare_with(crate::runtime::Comparison::Eq, 0.0)?;
        let audible = squares.fill_where(is_silent.clone(), 1.0)?;
        if self.power == 1.0 { audible.sqrt() } else { audible.raise(self.power / 2.0) }?
            .fill_where(is_silent, 0.0)
    }

    /// `[count, bins]`
    pub fn mel_filters(
        &self,
        rate: usize,
        len: usize,
        count: usize,
        dtype: DType,
    ) -> Result<RawTensor> {
        let (sizes, range) =
            ([count, len / 2 + 1], self.frequencies.unwrap_or([0.0, rate as f64 / 2.0]));
        if rate == 0 {
            return Err(Error::op("mel", &[], "the sample rate must be at least 1"));
        }
        constant(
            self.mel_scale.filters(sizes, rate as f64 / len as f64, range, self.unit_area),
            &sizes,
            dtype,
        )
    }

    pub fn log_mels(&self, powers: RawTensor, filters: RawTensor) -> Result<RawTensor> {
        let (floor, range) = match self.logarithm {
            Logarithm::Natural { offset } => {
                return RawTensor::apply(
                    FilterBank { log: Some([0.0, offset]) },
                    [powers, filters],
                );
            }
            Logarithm::Decibels { floor, range } => (floor, range),
        };
        let decibels = RawTensor::apply(FilterBank { log: Some([floor, 0.0]) }, [powers, filters])?
            .scale(10.0 / LN_10)?;
        let (Some(range), rank) = (range, decibels.rank()) else { return Ok(decibels) };
        let loudest = decibels.clone().extreme_keep(
            "top_db",
            Reduction::Max,
            Axes::from_iter([rank - 2, rank - 1]),
        )?;
        loudest
            .shift(-range)?
            .broadcast(&decibels.sizes())
            .and_then(|least| decibels.maximum(least))
    }
}

/// The first `count` coefficients of each frame.
pub(super) fn cepstrum(log_mels: RawTensor, count: usize) -> Result<RawTensor> {
    let (sizes, dtype) = ([count, log_mels.sizes()[log_mels.rank() - 1]], log_mels.dtype());
    RawTensor::apply(FilterBank { log: None }, [log_mels, constant(cosines(sizes), &sizes, dtype)?])
}
