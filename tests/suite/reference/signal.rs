//! The calls of `signal_cases.py`.

use shapewise::Result;
use shapewise::prelude::*;
use shapewise::signal::{Logarithm, MelScale, WindowFunction};

/// The output of the op `name`, if it is one of these.
pub fn apply<E: Float>(
    name: &str,
    options: &[isize],
    inputs: &[DynTensor<E>],
) -> Result<Option<DynTensor<E>>> {
    let (x, size) = (&inputs[0], |at: usize| options[at] as usize);
    let (complex, clips) =
        (|| x.select(0, 0)?.complex(x.select(0, 1)?), || x.clone().typed::<s![2, 27]>());
    let parts = |z: DynTensor<Complex<E>>| DynTensor::stack([&z.real()?, &z.imag()?], 0);
    match name {
        "fft" => parts(complex()?.fft(options[0])?),
        "ifft" => parts(complex()?.ifft(options[0])?),
        "rfft" => parts(x.rfft(options[0])?),
        "irfft" => complex()?.irfft(options[0], size(1)),
        "frames" => x.frames(size(0), size(1)),
        "overlap_add" => x.overlap_add(size(0)),
        "stft" => {
            parts(x.stft(&inputs[1], size(0), (options[1] == 1).then_some(PadMode::Reflect))?)
        }
        "istft" => complex()?.istft(&inputs[1], size(0), options[1] == 1, size(2)),
        "spectrogram" => {
            let layer = Spectrogram::<16, 5>::default()
                .with_window(WindowFunction::Hamming)
                .with_window_length(11);
            Ok(layer.with_pad_mode(PadMode::ZEROS).with_power(1.0).forward(clips()?).into_dyn())
        }
        "mel_spectrogram" => {
            Ok(MelSpectrogram::<8000, 16, 5, 4>::default().forward(clips()?).into_dyn())
        }
        "log_mel" => {
            let layer = Causal::<LogMelSpectrogram<8000, 16, 5, 4>>::default()
                .with_frequencies(300.0..=3500.0);
            Ok(layer
                .with_mel_scale(MelScale::Slaney)
                .with_unit_area(true)
                .forward(clips()?)
                .into_dyn())
        }
        "mfcc" => {
            let logarithm = Logarithm::Decibels { floor: 1e-10, range: Some(12.0) };
            Ok(Mfcc::<8000, 16, 5, 4, 3>::default()
                .with_logarithm(logarithm)
                .forward(clips()?)
                .into_dyn())
        }
        _ => return Ok(None),
    }
    .map(Some)
}
