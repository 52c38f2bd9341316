//! Trains a keyword spotter on whole clips, and saves it as a quantized stream that takes 20 ms of samples at a time.
//!
//! `cargo run --release --example keywords -- DIR keywords.plan`
//!
//! The folder holds the recordings of the Free Spoken Digit Dataset, which `common/recordings.rs` describes.
//! `examples/firmware/listen` runs the saved plan on a Cortex-M4.

mod common;
#[path = "common/recordings.rs"]
mod recordings;
#[path = "common/spotter.rs"]
mod spotter;

use std::process::ExitCode;

use common::{Result, accuracy};
use recordings::{RATE, TESTS, read};
use shapewise::prelude::*;
use spotter::{CHUNK, Chunk};

const EPOCHS: usize = 40;

fn run() -> Result<()> {
    let [_, folder, path] = &*Vec::from_iter(std::env::args_os()) else {
        return Err(
            "give the folder of the recordings, and a file to write: keywords DIR keywords.plan"
                .into(),
        );
    };
    let (data, (test, labels)) = (
        Dataset::new(read(folder.as_ref(), |_, number| number >= TESTS)?)?,
        read(folder.as_ref(), |_, number| number < TESTS)?,
    );
    let model = spotter::train(&data, EPOCHS)?;
    let guesses = no_grad(|| model.forward(test.clone()).mean_axis::<2>().argmax_axis::<1>());
    println!("test accuracy: {:.2}%", accuracy(&guesses, &labels));

    let calibration = spotter::calibration(&data);
    let whole = Plan::compile(&model, calibration[0].clone())?.quantize(&calibration)?;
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
