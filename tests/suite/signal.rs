//! Whole front ends against librosa, Whisper and TFLite Micro's.

use shapewise::Result;
use shapewise::prelude::*;
use shapewise::signal::{Logarithm, MelScale, MicroFrontend, WindowFunction};

use crate::common::{assert_close, assert_error, assert_panics, fixture, widen};

type Clip = Tensor<s![6400], i16>;

fn reference<E: Element>(key: &str) -> DynTensor<E> {
    StateDict::load(fixture("front_ends.safetensors")).unwrap().get(key).unwrap()
}

fn clip() -> Clip {
    reference("samples").typed().unwrap()
}

/// The furthest that `function` is from the reference, eagerly and as a plan.
fn distance<S: Shape>(key: &str, function: impl Fn(Clip) -> Tensor<S>) -> Result<f32> {
    let planned = Plan::from_fn(&function, Clip::zeros())?.run(&clip())?.to_tensor();
    let expected: Tensor<S> = reference(key).typed()?;
    Ok((planned - &expected).abs().maximum((function(clip()) - expected).abs()).max().item())
}

#[test]
fn the_log_mel_of_whisper() -> Result<()> {
    let layer = LogMelSpectrogram::<16_000, 400, 160, 80>::default()
        .with_mel_scale(MelScale::Slaney)
        .with_unit_area(true)
        .with_logarithm(Logarithm::DECIBELS);
    let distance = distance("whisper", |clip| layer.forward(clip).narrow::<1, 40>(0) / 40.0 + 1.0)?;
    assert!(distance < 1e-4, "{distance}");
    Ok(())
}

#[test]
fn the_mfcc_of_librosa() -> Result<()> {
    let layer = Mfcc::<16_000, 2048, 512, 128, 20>::default()
        .with_mel_scale(MelScale::Slaney)
        .with_unit_area(true)
        .with_pad_mode(PadMode::ZEROS);
    let distance = distance("mfcc", |clip| layer.forward(clip))?;
    assert!(distance < 1e-5 * reference::<f32>("mfcc").abs()?.max()?.item()?, "{distance}");
    Ok(())
}

#[test]
fn the_windows_of_pytorch() {
    use WindowFunction::*;
    for (key, window) in [
        ("hann", Hann),
        ("hamming", Hamming),
        ("blackman", Blackman),
        ("bartlett", Bartlett),
        ("kaiser", Kaiser(12.0)),
    ] {
        let found = [window.periodic(Dyn(9)), window.symmetric(Dyn(9)), window.periodic(Dyn(1))]
            .map(|own| own.to_vec());
        assert_close(key, &found.concat(), &widen(&reference::<f64>(key)), 1e-12);
    }
}

#[test]
fn the_bits_of_micro_wake_word_whole_and_streamed() -> Result<()> {
    let (layer, expected) = (<MicroFrontend>::default(), reference::<i16>("micro").to_vec());
    assert_eq!(layer.forward(clip()).to_vec(), expected);
    let whole = Plan::compile(&layer, Clip::zeros())?;
    // The estimate of the noise starts with a run, which delays a long chunk further.
    for (chunk, delay) in [(160, 2), (800, 5)] {
        type Samples = Tensor<s![Dyn], i16>;
        let mut stream: Plan<Samples, Tensor<s![Dyn, 40], i16>> = whole.streaming(0, chunk)?;
        let found = Vec::from_iter(
            clip().to_vec().chunks(chunk).flat_map(|own| stream.run(own).unwrap().to_vec()),
        );
        assert_eq!(stream.summary().delays, [("output".to_owned(), delay)]);
        assert_eq!(found, [&vec![0; 40 * delay], &expected[..40 * (40 - delay)]].concat());
    }
    let bytes =
        expected.iter().map(|&own| ((i32::from(own) * 256 + 333) / 666 - 128).min(127) as i8);
    assert_eq!(layer.forward_int8(clip()).to_vec(), Vec::from_iter(bytes));
    Ok(())
}

#[test]
fn a_long_transform_of_a_prime_length_comes_back() {
    let x = Tensor::<s![Dyn]>::from_fn_shaped((Dyn(10_007),), |at| ((at * at) as f32).sin());
    shapewise::assert_close!(x.rfft().irfft(Dyn(10_007)), x);
}

#[test]
fn what_cannot_be_transformed_is_named() -> Result<()> {
    let (x, hann) =
        (DynTensor::<f32>::zeros(&[2, 20])?, WindowFunction::Hann.periodic(Dyn(8)).into_dyn());
    assert_error(x.narrow(1, 0, 0)?.rfft(1), "at least one item");
    assert_error(x.rfft(1)?.irfft(1, 30), "30 samples need an axis of size 16");
    assert_error(x.frames(21, 1), "longer than the signal");
    assert_error(x.stft(&hann, 0, None), "the hop must be at least 1");
    assert_error(
        x.stft(&hann, 8, Some(PadMode::Reflect))?.istft(&hann, 8, true, 16),
        "some samples are lost",
    );
    assert_error(x.stft(&hann, 2, Some(PadMode::Reflect))?.istft(&hann, 2, true, 99), "not 99");
    assert_panics(
        || MelSpectrogram::<8000, 16, 4, 4>::default().with_frequencies(0.0..=4001.0),
        "within 0 to 4000 Hz",
    );
    Ok(())
}
