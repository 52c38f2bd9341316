//! TFLite Micro's integer front end.
//!
//! Its tables depend on how each `f32` product rounds, so they are worked out in the order that it has.

use std::f32::consts::TAU;
use std::ops::RangeInclusive;

use crate::kernels::tflite::{fft, signal};
use crate::nn::{Forward, Module};
use crate::ops::signal::frames::{Framed, Frames};
use crate::ops::signal::micro::MicroOp;
use crate::runtime::{Signal, Smoothing};
use crate::shape::{Followed, HasAxis, Slide, Window};
use crate::tensor::{Array, RawTensor, Scalar, trace};
use crate::{Const, DType, Error, Result, Shape, Tensor};

/// The front end that microWakeWord's and `micro_speech`'s models were trained on, to the bit: from `[.., samples]` of `i16` to
/// `[.., frames, CHANNELS]`.
///
/// Each frame has `WINDOW` samples, and starts `HOP` after the one before. It goes through a mel filter bank, loses an estimate of the
/// noise, is normalised by that estimate, and becomes 64 times its logarithm. The defaults are microWakeWord's, and `micro_speech`
/// has a hop of 320. The noise is estimated from the clip's first frame on, and is state in a [stream](crate::plan::Plan::streaming).
///
/// ```
/// use shapewise::prelude::*;
/// use shapewise::signal::MicroFrontend;
///
/// let front_end: MicroFrontend = MicroFrontend::default();
/// let features: Tensor<s![1, 98, 40], i8> = front_end.forward_int8(Tensor::<s![1, 16_000], i16>::zeros());
/// ```
///
/// # Panics
/// `forward` panics if the signal is shorter than a window, or the frequencies reach half of the sample rate.
#[derive(Module, Clone, Copy, Debug)]
#[doc(alias = "microfrontend", alias = "pymicro_features", alias = "PCAN")]
pub struct MicroFrontend<
    const WINDOW: usize = 480,
    const HOP: usize = 160,
    const CHANNELS: usize = 40,
> {
    #[module(skip, init = Self::default().sample_rate)]
    sample_rate: u32,
    #[module(skip, init = Self::default().frequencies)]
    frequencies: [f32; 2],
}

impl<const WINDOW: usize, const HOP: usize, const CHANNELS: usize> Default
    for MicroFrontend<WINDOW, HOP, CHANNELS>
{
    fn default() -> Self {
        Self { sample_rate: 16_000, frequencies: [125.0, 7500.0] }
    }
}

/// It keeps 2.5% or 6% of each new frame, and leaves 5% of the signal.
const SMOOTHING: Smoothing = Smoothing {
    factors: [[409, 15_975], [983, 15_401]],
    floor: 819,
    bits: 14,
    extra_bits: 10,
    clamps: false,
};

/// In 2^-12.
fn weight(share: f32) -> i16 {
    (share * 4096.0 + 0.5).floor() as i16
}

/// `2^21 × (noise + 80)^-0.95` as a parabola for each octave of a noise with so many `bits` of fraction.
fn gains(bits: i32) -> Vec<i16> {
    let gain = |noise: u32| {
        let power =
            libm::pow((noise as f32 / libm::ldexpf(1.0, bits) + 80.0).into(), (-0.95_f32).into());
        (2_097_152.0 * power as f32 + 0.5) as i16
    };
    let parabola = |octave: u32| {
        let [start, middle, end] =
            [1 << octave, 3 << (octave - 1), (1_u32 << octave).saturating_mul(2)]
                .map(|noise| i32::from(gain(noise)));
        let linear = 4 * (middle - start) - (end - start);
        [start, linear, end - start - linear, 0].map(|own| own as i16)
    };
    [gain(0), gain(1)].into_iter().chain((1..32).flat_map(parabola)).take(signal::GAINS).collect()
}

impl<const WINDOW: usize, const HOP: usize, const CHANNELS: usize>
    MicroFrontend<WINDOW, HOP, CHANNELS>
{
    const LEN: usize = {
        assert!(
            WINDOW > 32 && WINDOW <= 1 << 15 && CHANNELS > 0,
            "it needs a window of 33 to 32,768 samples, and a channel"
        );
        WINDOW.next_power_of_two()
    };

    /// Sets the samples in a second. The default is 16,000.
    #[must_use]
    pub fn with_sample_rate(self, sample_rate: u32) -> Self {
        Self { sample_rate, ..self }
    }

    /// Sets the frequencies that the channels span, in hertz. The default is from 125 to 7,500.
    #[must_use]
    pub fn with_frequencies(self, range: RangeInclusive<f32>) -> Self {
        Self { frequencies: range.into_inner().into(), ..self }
    }

    /// The table of [`Signal::FilterBank`].
    fn filters(&self) -> Result<Vec<i16>> {
        let ([low, high], mel) =
            (self.frequencies, |hertz: f32| 1127.0 * libm::log1pf(hertz / 700.0));
        if !(0.0 <= low && low < high && 2.0 * high < self.sample_rate as f32) {
            let reason = format!(
                "the frequencies must rise from 0 to under half of the sample rate, not go from {low} to {high} Hz"
            );
            return Err(Error::op("micro_frontend", &[], reason));
        }
        let (spacing, width) = (
            0.5 * self.sample_rate as f32 / (Self::LEN / 2) as f32,
            (mel(high) - mel(low)) / (CHANNELS + 1) as f32,
        );
        let (mut table, mut first, mut start) =
            (Vec::new(), (1.5 + low / spacing) as usize, mel(low));
        for end in (1..=CHANNELS + 1).map(|band| mel(low) + width * band as f32) {
            let bins = (first..).map(|bin| mel(bin as f32 * spacing)).take_while(|&own| own <= end);
            let shares = Vec::from_iter(bins.map(|own| (end - own) / (end - start)));
            table.extend([first as i16, shares.len() as i16]);
            table.extend(shares.iter().flat_map(|&share| [weight(share), weight(1.0 - share)]));
            (first, start) = (first + shares.len(), end);
        }
        Ok(table)
    }

    fn features(&self, samples: RawTensor) -> Result<RawTensor> {
        let apply = |op, len, inputs: &[&RawTensor]| {
            RawTensor::apply(MicroOp { op, len }, inputs.iter().map(|&own| own.clone()))
        };
        let (table, bins) =
            (|entries: Vec<i16>| RawTensor::from(Array::from_vec(entries)), Self::LEN / 2 + 1);
        let taper = |at: usize| {
            weight(0.5 - 0.5 * libm::cos((TAU / WINDOW as f32 * (at as f32 + 0.5)).into()) as f32)
        };
        // The transform has divided by its length, and the filters' root multiplied by 64.
        let lost = Self::LEN.ilog2() as u8 - 6;

        let frames = RawTensor::apply(Frames { len: WINDOW, hop: HOP }, [samples])?;
        let frames = apply(
            Signal::Window { shift: 12 },
            WINDOW,
            &[&frames, &table((0..WINDOW).map(taper).collect())],
        )?;
        let headroom = apply(Signal::Headroom { skips: true }, 1, &[&frames])?;
        let frames = apply(Signal::ShiftLeft, WINDOW, &[&frames, &headroom])?;
        let spectra =
            apply(Signal::Rfft, 2 * bins, &[&frames, &table(fft::twiddles(Self::LEN).collect())])?;
        let energy = apply(Signal::Energy { start: 0, end: bins }, bins, &[&spectra])?;
        let channels = apply(Signal::FilterBank, CHANNELS, &[&energy, &table(self.filters()?)])?;
        let channels = apply(Signal::SquareRoot, CHANNELS, &[&channels, &headroom])?;

        let silence = Array::repeat(
            DType::I32,
            Scalar::Int(0),
            channels.sizes().without(channels.rank() - 2),
        )?;
        let noise =
            apply(Signal::NoiseEstimate(SMOOTHING), CHANNELS, &[&channels, &silence.into()])?;
        let channels =
            apply(Signal::SpectralSubtraction(SMOOTHING), CHANNELS, &[&channels, &noise])?;
        let gains = table(gains(i32::from(SMOOTHING.extra_bits - lost)));
        let channels =
            apply(Signal::Pcan { shift: 21 - 12 - lost }, CHANNELS, &[&channels, &noise, &gains])?;
        apply(
            Signal::Log { shift: lost, scale: 64 },
            CHANNELS,
            &[&channels, &table(signal::log_table().collect())],
        )
    }

    /// `forward`, and then the bytes that those models take: 0 to 666 becomes -128 to 128, which saturates.
    #[track_caller]
    pub fn forward_int8<S: Shape, Out: Shape>(&self, samples: Tensor<S, i16>) -> Tensor<Out, i8>
    where
        Self: Forward<Tensor<S, i16>, Output = Tensor<Out, i16>>,
    {
        // These whole numbers are exact in `f32`.
        trace::in_f32(|| {
            (((self.forward(samples).cast::<f32>() * 256.0 + 333.0) / 666.0).floor() - 128.0).cast()
        })
    }
}

impl<S, const WINDOW: usize, const HOP: usize, const CHANNELS: usize> Forward<Tensor<S, i16>>
    for MicroFrontend<WINDOW, HOP, CHANNELS>
where
    S: HasAxis<-1, Dim: Slide<Window<WINDOW, HOP>>>,
    Framed<S, WINDOW, HOP>: Followed<(Const<CHANNELS>,)>,
{
    type Output = Tensor<<Framed<S, WINDOW, HOP> as Followed<(Const<CHANNELS>,)>>::Out, i16>;

    #[track_caller]
    fn forward(&self, samples: Tensor<S, i16>) -> Self::Output {
        Tensor::from_op(self.features(samples.into_raw()))
    }
}
