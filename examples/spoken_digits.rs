//! Trains two keyword spotters, and quantizes them in three ways that plain int8 does not survive.
//!
//! `cargo run --release --example spoken_digits -- DIR`
//!
//! The folder holds the recordings of the Free Spoken Digit Dataset, which `common/recordings.rs` describes.

mod common;
#[path = "common/recordings.rs"]
mod recordings;

use std::process::ExitCode;

use common::{Result, accuracy};
use recordings::{Clips, Labels, RATE, TESTS, read};
use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;
use shapewise::signal::Uncentered;

const BANDS: usize = 32;
const FRAMES: usize = 61;
const EPOCHS: usize = 20;
const CALIBRATION_CLIPS: usize = 256;

type Features = Tensor<s![Dyn, 1, { BANDS }, { FRAMES }]>;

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

/// The magnitudes in each band, or the logarithms of the powers.
fn front_end(clips: Clips, in_logs: bool) -> Features {
    let bands = match in_logs {
        true => LogMelSpectrogram::<RATE, 256, 128, BANDS, Uncentered>::default().forward(clips),
        false => MelSpectrogram::<RATE, 256, 128, BANDS, Uncentered>::default()
            .with_power(1.0)
            .forward(clips),
    };
    bands.unsqueeze::<1>()
}

fn train(features: Features, labels: Labels, rng: &mut StdRng) -> Result<Net> {
    let (data, mut model, mut adam) =
        (Dataset::new((features, labels))?, Net::init(rng), Adam::new(0.0));
    let mut progress = ProgressBar::new(EPOCHS * data.len().div_ceil(32));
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
fn compare<S: Shape, E: Element + shapewise::plan::PlanElement>(
    what: &str,
    forward: impl Fn(Tensor<S, E>) -> Tensor<s![Dyn, 10]>,
    calibration: &[Tensor<S, E>],
    (test, labels): (&[Tensor<S, E>], &Labels),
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
    let ((clips, labels), (test, test_labels)) = (
        read(folder.as_ref(), |_, number| number >= TESTS)?,
        read(folder.as_ref(), |_, number| number < TESTS)?,
    );
    let rng = &mut StdRng::seed_from_u64(0);
    let features = |clips: &Clips, in_logs| front_end(clips.clone(), in_logs);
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
        |x| model.forward(front_end(x, true)),
        &calibration,
        (&test, &test_labels),
    )
}

fn main() -> ExitCode {
    common::exit(run())
}
