//! Trains LeNet-5 on Fashion-MNIST (Zalando Research), or on MNIST, which has the same files.
//!
//! `cargo run --release --example fashion_mnist -- DIR`
//!
//! `DIR` holds the four IDX files, gzipped or not. Debian's package `dataset-fashion-mnist` puts
//! them in `/usr/share/datasets/fashion-mnist`.

mod common;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use common::{Progress, Result, accuracy};
use shapewise::Element;
use shapewise::io::read_idx;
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

type Clothes = Dataset<(Tensor<s![Dyn, 1, 28, 28]>, Tensor<s![Dyn], i64>)>;

const EPOCHS: usize = 8;
const BATCH: usize = 64;

/// Reads `name` from `folder`, under any of the spellings that downloads have.
fn read<S: Shape, E: Element>(folder: &Path, name: &str) -> Result<Tensor<S, E>> {
    let spellings = [name.to_owned(), name.replace("-idx", ".idx")];
    let mut paths =
        spellings.iter().flat_map(|name| [folder.join(name), folder.join(format!("{name}.gz"))]);
    let path = paths
        .find(|path| path.is_file())
        .ok_or_else(|| format!("{} has neither {name} nor {name}.gz", folder.display()))?;
    Ok(read_idx(&path)?.typed().map_err(|error| format!("{}: {error}", path.display()))?)
}

fn read_set(folder: &Path, set: &str) -> Result<Clothes> {
    let images: Tensor<s![Dyn, 28, 28]> = read(folder, &format!("{set}-images-idx3-ubyte"))?;
    let labels: Tensor<s![Dyn], i64> = read(folder, &format!("{set}-labels-idx1-ubyte"))?;
    let (image_count, label_count) = (images.sizes()[0], labels.len());
    if image_count != label_count || label_count < BATCH {
        return Err(format!("the {set} set has {image_count} images and {label_count} labels; it needs as many of each, and at least {BATCH}").into());
    }
    if let Some(label) = labels.to_vec().into_iter().find(|label| !(0..10).contains(label)) {
        return Err(
            format!("the {set} set has the label {label}, but the classes are 0 to 9").into()
        );
    }
    Ok(Dataset::new((images.unsqueeze::<1>() / 127.5 - 1.0, labels))?)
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

    let mut rng = StdRng::seed_from_u64(0);
    let mut model = LeNet5::init(&mut rng);
    let mut adam = Adam::new(0.0);
    let mut progress = Progress::new(EPOCHS * (training.len() / BATCH));
    for _ in 0..EPOCHS {
        for (images, labels) in training.batches(Const::<BATCH>).shuffled(&mut rng) {
            let loss = cross_entropy(&model.forward(images), &labels);
            adam.set_learning_rate(3e-3 * (1.0 - progress.fraction()));
            adam.step(&mut model, &loss.backward());
            progress.step(loss.item());
        }
    }

    model.eval();
    let mut score = 0.0;
    for (images, labels) in test.batches(Dyn(500)) {
        let guesses = no_grad(|| model.forward(images)).argmax_axis::<1>();
        score += accuracy(&guesses, &labels) * labels.len() as f32 / test.len() as f32;
    }
    println!("test accuracy: {score:.1}%");
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
