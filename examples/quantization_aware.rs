//! Shows what 4-bit weights cost a small network, and how much of that training with them wins back.
//!
//! `cargo run --release --example quantization_aware -- DIR`
//!
//! `DIR` holds the files that `common/fashion.rs` describes.

mod common;
#[path = "common/fashion.rs"]
mod fashion;

use std::process::ExitCode;

use common::Result;
use fashion::{BATCH, Clothes, Images, calibration, read_set, score};
use shapewise::plan::{FakeQuantized, WeightFormat};
use shapewise::prelude::*;

type Net = (Flatten, Linear<784, 24>, Relu, Linear<24, 24>, Relu, Linear<24, 10>);

/// One scale for each output.
const FORMAT: WeightFormat = WeightFormat::Int4 { group: 800 };

fn train<M>(model: M, epochs: usize, rate: f64, data: &Clothes) -> Result<M>
where
    M: Module + Forward<Images, Output = Tensor<s![Dyn, 10]>>,
{
    let steps = epochs * (data.len() / BATCH);
    let mut trainer = Trainer::new(model, Adam::new(rate), ChaCha12Rng::seed_from_u64(0))
        .with_curve(Curve::one_cycle(steps as u64));
    let example = data.batches(Dyn(BATCH)).next().ok_or("there are no images")?;
    let mut plan = trainer.compile(
        |model, (images, labels)| cross_entropy(&model.forward(images), &labels),
        example,
    )?;
    let mut progress = ProgressBar::new(steps);
    for _ in 0..epochs {
        for (images, labels) in
            data.batches(Dyn(BATCH)).shuffled(plan.rng()).take(data.len() / BATCH)
        {
            progress.step(plan.step((&images, &labels))?.loss);
        }
    }
    drop(plan);
    Ok(trainer.model)
}

fn run() -> Result<()> {
    let folder = std::env::args_os()
        .nth(1)
        .ok_or("give the folder of the four Fashion-MNIST files: quantization_aware DIR")?;
    let (data, test) = (read_set(folder.as_ref(), "train")?, read_set(folder.as_ref(), "t10k")?);
    let model = train(Net::init(&mut StdRng::seed_from_u64(0)), 20, 3e-3, &data)?;

    let image = calibration(&data).swap_remove(0);
    let plan = Plan::compile(&model, image.clone())?;
    let (rounded, exact) = (score(plan.quantize_weights_to(FORMAT)?, &test)?, score(plan, &test)?);
    let model = train(FakeQuantized::weights_in(FORMAT, model, image.clone())?, 4, 3e-4, &data)?;
    let trained = score(model.compile(image)?, &test)?;

    println!("f32: {exact:.2}%\nrounded to int4: {rounded:.2}%\ntrained for int4: {trained:.2}%");
    println!("won back: {:.0}%", 100.0 * (trained - rounded) / (exact - rounded));
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
