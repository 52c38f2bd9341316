//! The model's one definition. Training and the firmware's build script both use it.

use shapewise::prelude::*;

pub const WEIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/digits.safetensors");
/// Some images of the training set, from which quantizing learns the activations' ranges.
pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples.npy");

/// Its pixels go from 0 to 16.
pub type Image = Tensor<s![8, 8], u8>;
/// Each digit's score, and the digit with the highest.
pub type Answer = (Tensor<s![10]>, Tensor<s![], i64>);

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 8, 8])]
pub struct Net {
    stem: (Conv2d<1, 16, 3, 1, 1>, BatchNorm2d<16>, Relu),
    body: (Conv2d<16, 16, 3, 1, 1>, BatchNorm2d<16>, Relu),
    pool: MaxPool2d<2>,
    flatten: Flatten,
    #[module(rate = 0.25)]
    dropout: Dropout,
    fc: Linear<256, 10>,
}

impl Net {
    /// The scores of a batch of images.
    pub fn scores<B: Dim>(&self, images: &Tensor<s![B, 8, 8], u8>) -> Tensor<s![B, 10]> {
        self.forward(images.cast::<f32>().unsqueeze::<1>() / 16.0)
    }
}

/// What the firmware computes, with the trained weights, in `f32`.
pub fn plan() -> shapewise::Result<Plan<Image, Answer>> {
    let net = Net::load(WEIGHTS)?;
    let classify = |image: Image| {
        let scores = net.scores(&image.unsqueeze::<0>()).squeeze::<0>();
        (scores.clone(), scores.argmax())
    };
    Plan::from_fn(classify, Tensor::zeros())
}

/// The images in [`SAMPLES`].
pub fn samples() -> shapewise::Result<Vec<Image>> {
    let all: Tensor<s![Dyn, 8, 8], u8> = shapewise::io::load_npy(SAMPLES)?.typed()?;
    Ok((0..all.sizes()[0]).map(|index| all.select::<0>(index)).collect())
}
