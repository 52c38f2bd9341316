//! Trains the model, and writes its weights and some samples: `cargo train DATA_FOLDER`.
//!
//! The folder is shapewise's `examples/data`. The digits are by E. Alpaydin and C. Kaynak, under
//! CC BY 4.0, and so is `samples.npy`.

use std::path::PathBuf;

use model::{Net, SAMPLES, WEIGHTS};
use shapewise::io::{load_idx, save_npy};
use shapewise::prelude::*;

const EPOCHS: u32 = 10;
const SAMPLE_COUNT: usize = 100;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder =
        std::env::args_os().nth(1).map(PathBuf::from).ok_or("give the folder of the digits")?;
    let images: Tensor<s![Dyn, 8, 8], u8> =
        load_idx(folder.join("digits-images.idx.gz"))?.typed()?;
    let labels: Tensor<s![Dyn], i64> = load_idx(folder.join("digits-labels.idx.gz"))?.typed()?;
    let mut rng = StdRng::seed_from_u64(0);
    let all = Dataset::new((images, labels))?;
    let mut parts = all.batches(Dyn(all.len() * 4 / 5)).shuffled(&mut rng);
    let (training, (images, labels)) =
        parts.next().zip(parts.next()).ok_or("there are too few digits")?;

    let samples = training.0.slice::<0>(..SAMPLE_COUNT);
    let (training, mut net, mut adam) =
        (Dataset::new(training)?, Net::init(&mut rng), Adam::new(0.0));
    for epoch in 0..EPOCHS {
        adam.set_learning_rate(5e-3 * f64::from(EPOCHS - epoch) / f64::from(EPOCHS));
        for (images, labels) in training.batches(Const::<32>).shuffled(&mut rng) {
            let gradients = cross_entropy(&net.scores(&images), &labels).backward();
            adam.step(&mut net, &gradients);
        }
    }
    net.eval();
    let right = net.scores(&images).argmax_axis::<1>().eq(&labels);
    println!("test accuracy: {:.1}%", 100.0 * right.cast::<f32>().mean().item());

    net.save(WEIGHTS)?;
    Ok(save_npy(SAMPLES, &samples)?)
}
