//! Trains a keyword spotter on whole clips, and saves it as a quantized stream that takes 20 ms of samples at a time.
//!
//! `cargo run --release --example keywords -- DIR keywords.plan`
//!
//! The folder holds the recordings of the Free Spoken Digit Dataset, which `common/recordings.rs` describes.
//! `examples/firmware/listen` runs the saved plan on a Cortex-M4.

#[expect(dead_code, reason = "a curve sets its learning rate")]
mod common;
#[path = "common/recordings.rs"]
mod recordings;

use std::process::ExitCode;

use common::{Progress, Result, accuracy};
use recordings::{Clips, Labels, RATE, read_set};
use shapewise::prelude::*;

const CHUNK: usize = RATE / 50;
const WIDTH: usize = 48;
const EPOCHS: usize = 40;
const BATCH: usize = 32;

/// Each channel looks back over five frames that are `GAP` apart, and then the channels mix.
type Block<const GAP: usize> = Residual<(
    Causal<layer!(Conv1d(WIDTH, WIDTH, kernel_size = 5, dilation = GAP, groups = WIDTH))>,
    Conv1d<WIDTH, WIDTH, 1>,
    BatchNorm1d<WIDTH>,
    Relu,
)>;

/// From samples to each digit's score in each frame. No layer looks ahead, so the stream has no delay.
#[derive(Module, Sequential)]
struct Spotter {
    front_end: Causal<LogMelSpectrogram<RATE, 256, CHUNK, 32>>,
    stem: (Causal<Conv1d<32, WIDTH, 3>>, BatchNorm1d<WIDTH>, Relu),
    blocks: (Block<1>, Block<2>, Block<3>, Block<4>),
    head: Conv1d<WIDTH, 10, 1>,
}

/// The same words, louder or softer, and a little later.
fn varied(clips: Clips, rng: &mut impl Rng) -> Tensor<s![Dyn, { RATE }]> {
    let gains =
        (Tensor::<s![Dyn, 1]>::randn_shaped((clips.shape().0, Const), rng) * 0.5).exp() / 32_768.0;
    clips
        .roll::<1>(rng.random_range(0..2 * CHUNK as i64) as isize)
        .cast::<f32>()
        .broadcast_mul(&gains)
}

fn train(data: &Dataset<(Clips, Labels)>) -> Spotter {
    let (mut rng, steps) = (ChaCha12Rng::seed_from_u64(0), EPOCHS * data.len().div_ceil(BATCH));
    let mut trainer = Trainer::new(Spotter::init(&mut rng), Adam::new(0.01), rng)
        .with_curve(Curve::cosine(steps as u64, 0.0));
    let (mut progress, rng) = (Progress::new(steps), &mut StdRng::seed_from_u64(1));
    for _ in 0..EPOCHS {
        for (clips, labels) in data.batches(Dyn(BATCH)).shuffled(&mut trainer.rng) {
            let clips = varied(clips, rng);
            let step = trainer
                .step(|model| cross_entropy(&model.forward(clips).mean_axis::<2>(), &labels));
            progress.step(step.loss as f32);
        }
    }
    trainer.model.eval();
    trainer.model
}

fn run() -> Result<()> {
    let [_, folder, path] = &*Vec::from_iter(std::env::args_os()) else {
        return Err(
            "give the folder of the recordings, and a file to write: keywords DIR keywords.plan"
                .into(),
        );
    };
    let (data, (test, labels)) =
        (Dataset::new(read_set(folder.as_ref(), false)?)?, read_set(folder.as_ref(), true)?);
    let model = train(&data);
    let guesses = no_grad(|| model.forward(test.clone()).mean_axis::<2>().argmax_axis::<1>());
    println!("test accuracy: {:.2}%", accuracy(&guesses, &labels));

    let calibration = Vec::from_iter(
        data.batches(Dyn(1))
            .shuffled(&mut StdRng::seed_from_u64(2))
            .take(256)
            .map(|(clip, _)| clip),
    );
    let whole = Plan::compile(&model, calibration[0].clone())?.quantize(&calibration)?;
    type Chunk = Tensor<s![1, { CHUNK }], i16>;
    let mut stream: Plan<Chunk, Tensor<s![1, 10, 1]>> = whole.streaming(-1, CHUNK)?;
    println!("{}", stream.summary());

    let mut guesses = Vec::new();
    for clip in test.to_vec().chunks(RATE) {
        stream.reset();
        let mut total = Tensor::<s![1, 10, 1]>::zeros();
        for chunk in clip.chunks(CHUNK) {
            total += stream.run(chunk)?.to_tensor();
        }
        guesses.push(total.argmax().item());
    }
    println!("quantized: {:.2}%", accuracy(&Tensor::from_vec(guesses)?, &labels));
    Ok(stream.save(path)?)
}

fn main() -> ExitCode {
    common::exit(run())
}
