//! Trains a small CNN on handwritten digits, saves it, loads it and runs it as a plan.
//!
//! `cargo run --release --example digits [-- WEIGHTS_FILE]`
//!
//! The data is by E. Alpaydin and C. Kaynak: see `data/README.md`.

mod common;
#[path = "common/digits.rs"]
mod digits;

use std::path::PathBuf;
use std::process::ExitCode;

use common::{Result, accuracy};
use digits::Digits;
use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 8, 8])]
struct Net {
    conv1: Conv2d<1, 16, 3, 1, 1>,
    norm1: BatchNorm2d<16>,
    relu1: Relu,
    conv2: Conv2d<16, 32, 3, 1, 1>,
    norm2: BatchNorm2d<32>,
    relu2: Relu,
    pool: MaxPool2d<2>,
    flatten: Flatten,
    #[module(rate = 0.25)]
    dropout: Dropout,
    fc: Linear<512, 10>, // 32 channels of 4×4: try another number
}

const EPOCHS: usize = 20;

fn train(digits: Digits, rng: &mut StdRng) -> Result<Net> {
    let data = Dataset::new(digits)?;
    let mut model = Net::init(rng);
    let mut adam = Adam::new(0.0);
    let mut progress = ProgressBar::new(EPOCHS * (data.len() / 32));
    for _ in 0..EPOCHS {
        for (images, labels) in data.batches(Const::<32>).shuffled(rng) {
            let loss = cross_entropy(&model.forward(images), &labels);
            adam.set_learning_rate(5e-3 * (1.0 - progress.fraction()));
            adam.step(&mut model, &loss.backward());
            progress.step(loss.item());
        }
    }
    Ok(model)
}

/// Draws the first few images, each beside its guess.
fn draw((images, labels): &Digits, guesses: &Tensor<s![Dyn], i64>) {
    const SHADES: [&str; 5] = ["  ", "░░", "▒▒", "▓▓", "██"];
    for row in [0..3, 3..6] {
        println!();
        for y in 0..8 {
            let line = row.clone().map(|sample| {
                let shade = |x| SHADES[(images.get([sample, 0, y, x]) * 4.0).round() as usize];
                let (guess, label) = (guesses.get([sample]), labels.get([sample]));
                let caption = match y {
                    3 => format!("→ {guess}"),
                    4 if guess == label => "right".to_owned(),
                    4 => format!("it is {label}"),
                    _ => String::new(),
                };
                format!("{} {caption:<9}", (0..8).map(shade).collect::<String>())
            });
            println!("{}", line.collect::<String>().trim_end());
        }
    }
    println!();
}

fn run() -> Result<()> {
    let path = std::env::args_os().nth(1).map_or("digits.safetensors".into(), PathBuf::from);
    let mut rng = StdRng::seed_from_u64(0);
    let (training, test) = digits::read(&mut rng)?;
    println!("{} digits to train on, {} held out", training.1.len(), test.1.len());

    let trained = train(training, &mut rng)?;
    trained.save(&path)?;
    println!("saved {} parameters to {}", trained.parameter_count(), path.display());

    let model = Net::load(&path)?;
    let guesses = no_grad(|| model.forward(test.0.clone())).argmax_axis::<1>();
    draw(&test, &guesses);

    // The same model as a plan, which classifies one digit at a time and allocates nothing.
    let classify = |image: Tensor<s![1, 1, 8, 8]>| model.forward(image).argmax();
    let mut plan = Plan::from_fn(classify, Tensor::zeros())?;
    let mut planned = Vec::new();
    for image in test.0.to_vec().chunks(8 * 8) {
        planned.push(plan.run(image)?.get([]));
    }
    let planned = Tensor::<s![Dyn], i64>::from_vec(planned)?;
    println!("as a plan:\n{}\n", plan.summary());
    println!(
        "the plan agrees with the model on {:.1}% of the test digits",
        accuracy(&planned, &guesses)
    );
    println!("test accuracy: {:.1}%", accuracy(&planned, &test.1));
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
