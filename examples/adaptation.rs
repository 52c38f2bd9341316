//! Trains a keyword spotter on five speakers, and has its last layer learn the sixth from 50 recordings, as a device would.
//!
//! `cargo run --release --example adaptation -- DIR OUT [SPEAKER...]`
//!
//! `DIR` holds the recordings of the Free Spoken Digit Dataset, which `common/recordings.rs` describes. Each speaker gets a folder in
//! `OUT`, with the frozen int8 backbone and the last layer before and after. The program `learn` of `examples/firmware/listen` takes
//! the first two, and learns the same on a Cortex-M4.

mod common;
#[path = "common/head.rs"]
mod head;
#[path = "common/recordings.rs"]
mod recordings;
#[path = "common/spotter.rs"]
mod spotter;

use std::path::Path;
use std::process::ExitCode;

use common::{Result, accuracy};
use head::{Features, Head};
use recordings::{Clips, RATE, TESTS, read};
use shapewise::prelude::*;
use spotter::{CHUNK, Chunk, WIDTH};

const SPEAKERS: [&str; 6] = ["george", "jackson", "lucas", "nicolas", "theo", "yweweler"];
const EPOCHS: usize = 15;
/// The device goes through its recordings so many times, in steps of `STRIDE`, so that the digits take turns.
const PASSES: usize = 20;
const STRIDE: usize = 7;

type Stream = Plan<Chunk, Tensor<s![1, { WIDTH }, 1]>>;

fn features(backbone: &mut Stream, clips: &Clips) -> Result<Vec<Features>> {
    let mut all = Vec::new();
    for clip in clips.to_vec().chunks(RATE) {
        backbone.reset();
        let mut total = Features::zeros();
        for chunk in clip.chunks(CHUNK) {
            total += backbone.run(chunk)?.to_tensor().squeeze::<2>();
        }
        all.push(total / (RATE / CHUNK) as f32);
    }
    Ok(all)
}

/// The percentage of errors on the other recordings of `speaker`, before and after.
fn adapt(folder: &Path, speaker: &str, out: &Path) -> Result<[f32; 2]> {
    let (lessons, digits) = read(folder, |who, number| who == speaker && number < TESTS)?;
    let (test, labels) = read(folder, |who, number| who == speaker && number >= TESTS)?;
    let others = Dataset::new(read(folder, |who, _| who != speaker)?)?;
    let (model, samples) = (spotter::train(&others, EPOCHS)?, spotter::calibration(&others));

    let whole = Plan::compile(&model.backbone, samples[0].clone())?.quantize(&samples)?;
    let mut backbone: Stream = whole.streaming(-1, CHUNK)?;
    let mut head = Head::init(&mut StdRng::seed_from_u64(0));
    head.weight.set(model.head.weight.clone().reshape());
    head.bias.set(model.head.bias.clone());
    std::fs::create_dir_all(out).map_err(|error| format!("{}: {error}", out.display()))?;
    backbone.save(out.join("backbone.plan"))?;
    head.save(out.join("head.safetensors"))?;

    let (lessons, test) = (features(&mut backbone, &lessons)?, features(&mut backbone, &test)?);
    let errors = |head: &Head| -> Result<f32> {
        let guesses = test.iter().map(|own| head.forward(own.clone()).argmax().item());
        Ok(100.0 - accuracy(&Tensor::from_vec(guesses.collect())?, &labels))
    };
    let (before, digits, mut trainer) = (errors(&head)?, digits.to_vec(), head::trainer(head));
    let mut plan = head::compile(&mut trainer)?;
    for at in (0..PASSES * lessons.len()).map(|step| step * STRIDE % lessons.len()) {
        plan.step((&lessons[at], &digits[at..=at]))?;
    }
    drop(plan);
    trainer.model.save(out.join("learned.safetensors"))?;
    Ok([before, errors(&trainer.model)?])
}

fn run() -> Result<()> {
    let [_, folder, out, chosen @ ..] = &*Vec::from_iter(std::env::args()) else {
        return Err(
            "give the folder of the recordings, and one to write to: adaptation DIR OUT".into()
        );
    };
    let speakers = if chosen.is_empty() {
        SPEAKERS.to_vec()
    } else {
        chosen.iter().map(String::as_str).collect()
    };
    let mut fall = 0.0;
    for speaker in &speakers {
        let [before, after] = adapt(folder.as_ref(), speaker, &Path::new(out).join(speaker))?;
        println!("{speaker}: {before:.1}% errors before, and {after:.1}% after");
        fall += 100.0 * (1.0 - after / before) / speakers.len() as f32;
    }
    println!("errors fall by: {fall:.0}%");
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
