//! The model's one definition. Training and the firmware's build script both use it.

use shapewise::prelude::*;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const WEIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/digits.safetensors");
/// Held-out digits: for each, its label and then its 64 pixels.
pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples.bin");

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
    /// The scores of raw images, whose pixels go from 0 to 16.
    pub fn scores<B: Dim>(&self, images: &Tensor<s![B, 8, 8], u8>) -> Tensor<s![B, 10]> {
        self.forward(images.cast::<f32>().unsqueeze::<1>() / 16.0)
    }

    /// What the firmware computes: one image's scores, and the digit with the highest.
    pub fn classify(&self, image: Tensor<s![8, 8], u8>) -> (Tensor<s![10]>, Tensor<s![], i64>) {
        let scores = self.scores(&image.unsqueeze::<0>()).squeeze::<0>();
        (scores.clone(), scores.argmax())
    }
}

/// For a build script: writes the plan that `include_plan!("digits")` reads.
pub fn emit() -> Result<()> {
    let net = Net::load(WEIGHTS)?;
    Ok(Plan::from_fn(|image| net.classify(image), Tensor::zeros())?.emit("digits")?)
}
