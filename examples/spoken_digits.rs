//! Trains two keyword spotters, and quantizes them in three ways that plain int8 does not survive.
//!
//! `cargo run --release --example spoken_digits -- DIR`
//!
//! The folder holds the recordings of the Free Spoken Digit Dataset, by Z. Jackson and contributors (CC BY-SA 4.0), from
//! <https://github.com/Jakobovski/free-spoken-digit-dataset>. Those numbered 0 to 4 are its test set.

mod common;

use std::f32::consts::TAU;
use std::path::Path;
use std::process::ExitCode;

use common::{Progress, Result, accuracy};
use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;

const RATE: usize = 8000;
const WINDOW: usize = 256;
const BINS: usize = WINDOW / 2 + 1;
const BANDS: usize = 32;
const FRAMES: usize = 61;
const EPOCHS: usize = 20;
const CALIBRATION_CLIPS: usize = 256;

/// One second each.
type Clips = Tensor<s![Dyn, 1, { RATE }]>;
type Features = Tensor<s![Dyn, 1, { BANDS }, { FRAMES }]>;
type Labels = Tensor<s![Dyn], i64>;
type Block<const I: usize, const O: usize> = (Conv2d<I, O, 3, 1, 1>, BatchNorm2d<O>, Relu);
type Net = (
    Block<1, 16>,
    MaxPool2d<2>,
    Block<16, 32>,
    MaxPool2d<2>,
    Block<32, 64>,
    MaxPool2d<2>,
    Block<64, 64>,
    GlobalAvgPool2d,
    Linear<64, 10>,
);

/// A mel spectrogram, with the Fourier transform as two convolutions.
struct FrontEnd {
    waves: [NoBias<Conv1d<1, BINS, WINDOW, { WINDOW / 2 }>>; 2],
    filters: NoBias<Conv1d<BINS, BANDS, 1>>,
}

impl FrontEnd {
    fn new(rng: &mut StdRng) -> Self {
        let mut own = Self { waves: Init::init(rng), filters: Init::init(rng) };
        for (layer, wave) in own.waves.iter_mut().zip([f32::cos, f32::sin]) {
            layer.weight = Param::new(Tensor::from_fn(|at| {
                let (bin, turn) =
                    ((at / WINDOW) as f32, TAU * (at % WINDOW) as f32 / WINDOW as f32);
                (0.5 - 0.5 * turn.cos()) * wave(bin * turn)
            }));
        }
        let mel = |bin: usize| (1.0 + (bin * RATE / WINDOW) as f32 / 700.0).ln();
        own.filters.weight = Param::new(Tensor::from_fn(|at| {
            let place = mel(at % BINS) / mel(BINS - 1) * (BANDS + 1) as f32;
            (1.0 - (place - (at / BINS + 1) as f32).abs()).max(0.0)
        }));
        own
    }

    /// The magnitudes in each band, or the logarithms of the powers.
    fn features(&self, clips: Clips, in_logs: bool) -> Features {
        let [real, imaginary] = self.waves.each_ref().map(|layer| layer.forward(clips.clone()));
        let power = real.square() + imaginary.square();
        let bands = if in_logs {
            (self.filters.forward(power) + 1e-6).ln()
        } else {
            self.filters.forward(power.sqrt())
        };
        bands.unsqueeze::<1>()
    }
}

fn read_set(folder: &Path, is_test: bool) -> Result<(Clips, Labels)> {
    let entries = folder.read_dir().map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let (mut samples, mut labels) = (Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| path.extension().is_some_and(|own| own == "wav")) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let fields: Vec<_> = name.split('_').map(str::parse::<i64>).collect();
        let [Ok(digit @ 0..10), _, Ok(number)] = *fields else {
            return Err(format!("{} is not named DIGIT_SPEAKER_NUMBER.wav", path.display()).into());
        };
        let reader =
            hound::WavReader::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
        if (
            reader.spec().sample_rate as usize,
            reader.spec().channels,
            reader.spec().bits_per_sample,
        ) != (RATE, 1, 16)
        {
            return Err(
                format!("{} is not one channel of 16 bits at {RATE} Hz", path.display()).into()
            );
        }
        if (number < 5) == is_test {
            for sample in reader.into_samples::<i16>().take(RATE) {
                samples.push(f32::from(sample?) / 32_768.0);
            }
            labels.push(digit);
            samples.resize(labels.len() * RATE, 0.0);
        }
    }
    if labels.is_empty() {
        return Err(format!("{} has too few recordings", folder.display()).into());
    }
    Ok((Tensor::from_vec(samples)?, Tensor::from_vec(labels)?))
}

fn train(features: Features, labels: Labels, rng: &mut StdRng) -> Result<Net> {
    let (data, mut model, mut adam) =
        (Dataset::new((features, labels))?, Net::init(rng), Adam::new(0.0));
    let mut progress = Progress::new(EPOCHS * data.len().div_ceil(32));
    for _ in 0..EPOCHS {
        for (features, labels) in data.batches(Dyn(32)).shuffled(rng) {
            let loss = cross_entropy(&model.forward(features), &labels);
            adam.set_learning_rate(5e-3 * (1.0 - progress.fraction()));
            adam.step(&mut model, &loss.backward());
            progress.step(loss.item());
        }
    }
    model.eval();
    Ok(model)
}

/// Prints the accuracy of `forward` in `f32`, in plain int8, and as `quantize` makes it.
fn compare<S: Shape>(
    what: &str,
    forward: impl Fn(Tensor<S>) -> Tensor<s![Dyn, 10]>,
    calibration: &[Tensor<S>],
    (test, labels): (&[Tensor<S>], &Labels),
) -> Result<()> {
    let plan = Plan::from_fn(|x| forward(x).argmax_axis::<1>(), test[0].clone())?;
    let plain =
        plan.quantize_with(calibration, &QuantizeOptions::default().with_tolerance(f64::INFINITY))?;
    let quantized = plan.quantize(calibration)?;
    println!("\n{what}\n{}", quantized.summary());
    for (name, mut plan) in
        [("test accuracy", plan), ("with nothing raised", plain), ("quantized", quantized)]
    {
        let guesses = test.iter().map(|x| Ok(plan.run(x)?.as_slice()[0])).collect::<Result<_>>()?;
        println!("{name}: {:.2}%", accuracy(&Tensor::from_vec(guesses)?, labels));
    }
    Ok(())
}

fn run() -> Result<()> {
    let folder =
        std::env::args_os().nth(1).ok_or("give the folder of the recordings: spoken_digits DIR")?;
    let ((clips, labels), (test, test_labels)) =
        (read_set(folder.as_ref(), false)?, read_set(folder.as_ref(), true)?);
    let rng = &mut StdRng::seed_from_u64(0);
    let front_end = FrontEnd::new(rng);
    let features = |clips: &Clips, in_logs| no_grad(|| front_end.features(clips.clone(), in_logs));

    let training = Dataset::new((clips.clone(), labels.clone()))?;
    let calibration: Vec<_> = training
        .batches(Dyn(1))
        .shuffled(rng)
        .take(CALIBRATION_CLIPS)
        .map(|(clip, _)| clip)
        .collect();
    let test: Vec<_> =
        Dataset::new((test, test_labels.clone()))?.batches(Dyn(1)).map(|(clip, _)| clip).collect();

    let model = train(features(&clips, false), labels.clone(), rng)?;
    let [mut linear, linear_test] = [&calibration, &test]
        .map(|clips| Vec::from_iter(clips.iter().map(|clip| features(clip, false))));
    compare("linear mel features", |x| model.forward(x), &linear, (&linear_test, &test_labels))?;
    linear[0] = &linear[0] * 100.0;
    compare(
        "the same, with one calibration clip 100 times as loud",
        |x| model.forward(x),
        &linear,
        (&linear_test, &test_labels),
    )?;

    let model = train(features(&clips, true), labels, rng)?;
    compare(
        "a log-mel front end inside the plan",
        |x| model.forward(front_end.features(x, true)),
        &calibration,
        (&test, &test_labels),
    )
}

fn main() -> ExitCode {
    common::exit(run())
}
