//! Teaches timm's `resnet18.a1_in1k` handwritten digits, with most of it frozen, and saves it for PyTorch.
//!
//! `cargo run --release -p pretrained --example fine_tune -- [--model FOLDER] [--save FILE]`
//!
//! The data is by E. Alpaydin and C. Kaynak: see `../data/README.md`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/digits.rs"]
mod digits;
mod hub;
#[path = "../common/resnet.rs"]
mod resnet;

use std::process::ExitCode;

use common::{Result, accuracy};
use resnet::{ResNet18, normalized};
use shapewise::prelude::*;

const EPOCHS: usize = 4;
const BATCH: usize = 32;

/// Larger, and in colour.
fn like_photos<B: Dim>(digits: &Tensor<s![B, 1, 8, 8]>) -> Tensor<s![B, 3, 64, 64]> {
    let large = digits.interpolate([Scale::<8>; 2], Interpolation::LINEAR);
    normalized(large.broadcast_to((digits.shape().0, Const, Const, Const)))
}

/// The trained model, with a new head for ten classes. Only that and the last stage will learn.
fn load_model(options: &hub::Options, rng: &mut StdRng) -> Result<ResNet18<10>> {
    let weights = StateDict::load(options.file("timm/resnet18.a1_in1k", "model.safetensors")?)?;
    let mut model = ResNet18::<10>::init(rng);
    model.load_partial(&weights, &Leniency::default().with_misshapen("fc.*"))?;
    model.freeze(Pattern::from("*").except(["layer4.*", "fc.*"]))?;
    Ok(model)
}

fn run() -> Result<()> {
    let (options, mut rng) = (hub::Options::parse("")?, StdRng::seed_from_u64(0));
    if let Some(word) = options.words.first() {
        return Err(format!("{word:?} needs --model or --save before it").into());
    }
    let (training, (test_images, test_labels)) = digits::read(&mut rng)?;
    let (data, model) = (Dataset::new(training)?, load_model(&options, &mut rng)?);
    let trainable: usize = model.summary().layers.iter().map(|layer| layer.trainable).sum();
    println!("training {trainable} of {} parameters", model.parameter_count());

    let adam = AdamW::new(3e-3)
        .with_group(Group::new("layer4.*").with_learning_rate(1e-3))
        .with_group(Group::new(["*.bias", "*.bn?.weight"]).with_weight_decay(0.0));
    let steps = EPOCHS * (data.len() / BATCH);
    let curve = Curve::warm_up(10, 0.1).then(10, Curve::cosine(steps as u64 - 10, 0.0));
    let mut trainer = Trainer::new(model, adam, ChaCha12Rng::seed_from_u64(0)).with_curve(curve);
    let mut progress = ProgressBar::new(steps);
    for _ in 0..EPOCHS {
        for (images, labels) in data.batches(Const::<BATCH>).shuffled(&mut trainer.rng) {
            let report =
                trainer.step(|model| cross_entropy(&model.forward(like_photos(&images)), &labels));
            progress.step(report.loss);
        }
    }

    let guesses =
        trainer.evaluate(|model| model.forward(like_photos(&test_images)).argmax_axis::<1>());
    println!("test accuracy: {:.1}%", accuracy(&guesses, &test_labels));
    let path = options.save.unwrap_or_else(|| "fine_tuned.safetensors".into());
    trainer.model.save(&path)?;
    println!("saved {}", path.display());
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
