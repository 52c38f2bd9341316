//! Trains a network on Fashion-MNIST (Zalando Research), or on MNIST, which has the same files, and
//! tests it in `f32` and in int8.
//!
//! `cargo run --release --example fashion_mnist -- DIR [lenet|depthwise]`
//!
//! `DIR` holds the files that `common/fashion.rs` describes.

mod common;
#[path = "common/fashion.rs"]
mod fashion;

use std::path::PathBuf;
use std::process::ExitCode;

use common::Result;
use fashion::{BATCH, Clothes, Images, calibration, read_set, score};
use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 28, 28])]
struct LeNet5 {
    conv1: Conv2d<1, 6, 5, 1, 2>,
    relu1: Relu,
    pool1: MaxPool2d<2>,
    conv2: Conv2d<6, 16, 5>,
    relu2: Relu,
    pool2: MaxPool2d<2>,
    flatten: Flatten,
    fc1: Linear<400, 120>,
    relu3: Relu,
    fc2: Linear<120, 84>,
    relu4: Relu,
    fc3: Linear<84, 10>,
}

type Unit<Layer, const C: usize> = (NoBias<Layer>, BatchNorm2d<C>, Relu);
type Separable<const I: usize, const O: usize, const STRIDE: usize> =
    (Unit<Conv2d<I, I, 3, STRIDE, 1, 1, I>, I>, NoBias<Conv2d<I, O, 1>>, BatchNorm2d<O>);

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 28, 28])]
struct Depthwise {
    stem: Unit<Conv2d<1, 16, 3, 2, 1>, 16>,
    block1: (Residual<Separable<16, 16, 1>>, Relu),
    down: (Separable<16, 48, 2>, Relu),
    block2: (Residual<Separable<48, 48, 1>>, Relu),
    block3: (Residual<Separable<48, 48, 1>>, Relu),
    pool: GlobalAvgPool2d,
    fc: Linear<48, 10>,
}

fn run() -> Result<()> {
    let folder = std::env::args_os().nth(1).map(PathBuf::from);
    let folder =
        folder.ok_or("give the folder of the four Fashion-MNIST files: fashion_mnist DIR")?;
    if !folder.is_dir() {
        return Err(format!("{} is not a folder", folder.display()).into());
    }
    let (training, test) = (read_set(&folder, "train")?, read_set(&folder, "t10k")?);
    println!("{} images to train on, {} to test", training.len(), test.len());

    match std::env::args().nth(2).as_deref() {
        None | Some("lenet") => train_and_test::<LeNet5>(8, 3e-3, &training, &test),
        Some("depthwise") => train_and_test::<Depthwise>(3, 1e-2, &training, &test),
        Some(other) => {
            Err(format!("there is no network {other:?}: choose lenet or depthwise").into())
        }
    }
}

fn train_and_test<M>(epochs: usize, rate: f64, training: &Clothes, test: &Clothes) -> Result<()>
where
    M: Init + Forward<Images, Output = Tensor<s![Dyn, 10]>>,
{
    let mut rng = StdRng::seed_from_u64(0);
    let mut model = M::init(&mut rng);
    let mut adam = Adam::new(0.0);
    let mut progress = ProgressBar::new(epochs * training.len().div_ceil(BATCH));
    for _ in 0..epochs {
        for (images, labels) in training.batches(Dyn(BATCH)).shuffled(&mut rng) {
            let loss = cross_entropy(&model.forward(images), &labels);
            adam.set_learning_rate(rate * (1.0 - progress.fraction()));
            adam.step(&mut model, &loss.backward());
            progress.step(loss.item());
        }
    }
    model.eval();

    let samples = calibration(training);
    let plan = Plan::compile(&model, samples[0].clone())?;
    let int8 = plan.quantize(&samples)?;
    println!("{}", int8.accuracy(&samples)?);
    println!("test accuracy: {:.2}%", score(plan, test)?);
    println!("in int8: {:.2}%", score(int8, test)?);
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
