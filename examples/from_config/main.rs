//! Builds a network from a file that is read at run time, and trains it through the pairs of
//! `shapewise::dynamic` by hand. The data and the loss are typed tensors.
//!
//! `cargo run --release --example from_config [-- FILE]`
//!
//! The default is `digits.net`, beside this file. The data is by E. Alpaydin and C. Kaynak: see
//! `../data/README.md`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/digits.rs"]
mod digits;
mod layer;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use common::{Result, accuracy};
use layer::Layer;
use shapewise::prelude::*;

const EPOCHS: usize = 30;

struct Network(Vec<Layer>);

impl Network {
    /// Runs each layer as it is made, which checks it and gives the next one's input.
    fn read(path: &Path, rng: &mut StdRng) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        let (mut layers, mut x) = (Vec::new(), DynTensor::zeros(&[1, 1, 8, 8])?);
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if line.is_empty() {
                continue;
            }
            let at_line = |error| format!("{}, line {number}: {error}", path.display());
            let mut layer = Layer::parse(line, &x, rng).map_err(at_line)?;
            x = layer.forward(&x).map_err(at_line)?.clone();
            println!("{line:<14} {:?}", &x.sizes()[1..]);
            layers.push(layer);
        }
        match x.sizes() {
            [1, 10] => Ok(Self(layers)),
            sizes => {
                Err(format!("{}: the output is {:?}, not 10 scores", path.display(), &sizes[1..])
                    .into())
            }
        }
    }

    /// From the typed world to the dynamic one is free. The way back checks the shape.
    fn forward<B: Dim>(&mut self, images: &Tensor<s![B, 1, 8, 8]>) -> Result<Tensor<s![B, 10]>> {
        let scores = self.0.iter_mut().try_fold(images.as_dyn(), |x, layer| layer.forward(x))?;
        Ok(scores.clone().typed()?)
    }

    fn learn<B: Dim>(
        &mut self,
        images: &Tensor<s![B, 1, 8, 8]>,
        labels: &Tensor<s![B], i64>,
        rate: f32,
    ) -> Result<f32> {
        // The loss has no pair, so its gradient comes from automatic differentiation.
        let scores = self.forward(images)?.tracked();
        let loss = cross_entropy(&scores, labels);
        let mut gradient =
            loss.backward().get(&scores).ok_or("the scores have no gradient")?.into_dyn();

        let mut rest = self.0.as_mut_slice();
        while let [earlier @ .., layer] = rest {
            let input = earlier.last().map_or(images.as_dyn(), |before| &before.output);
            gradient = layer.backward(input, &gradient)?;
            layer.step(rate)?;
            rest = earlier;
        }
        Ok(loss.item())
    }
}

fn run() -> Result<()> {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/from_config/digits.net");
    let mut rng = StdRng::seed_from_u64(0);
    let mut network =
        Network::read(&std::env::args_os().nth(1).map_or(default, PathBuf::from), &mut rng)?;

    let (training, (images, labels)) = digits::read(&mut rng)?;
    let data = Dataset::new(training)?;
    let mut progress = ProgressBar::new(EPOCHS * (data.len() / 32));
    for _ in 0..EPOCHS {
        for (images, labels) in data.batches(Const::<32>).shuffled(&mut rng) {
            let rate = 0.1 * (1.0 - progress.fraction() as f32);
            progress.step(network.learn(&images, &labels, rate)?);
        }
    }
    let guesses = network.forward(&images)?.argmax_axis::<1>();
    println!("test accuracy: {:.1}%", accuracy(&guesses, &labels));
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
