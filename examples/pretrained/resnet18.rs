//! Prints the five likeliest ImageNet classes of a JPEG or PNG image, by timm's `resnet18.a1_in1k`.
//!
//! `cargo run --release -p pretrained --example resnet18 -- [--model FOLDER] [--save FILE] IMAGE`
//!
//! The folder holds `model.safetensors`. `--save` writes the model's input and its scores.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "it does not train")]
mod common;
mod hub;
#[path = "../common/resnet.rs"]
mod resnet;

use std::process::ExitCode;

use common::Result;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use resnet::{ResNet18, normalized};
use shapewise::prelude::*;

/// The middle of the image, as the model's configuration says: 95% of its shorter side.
fn read_image(path: &str) -> Result<Tensor<s![1, 3, 224, 224]>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    // Cut first, so that a long strip is never enlarged whole.
    let side = image.width().min(image.height());
    let square =
        image.crop_imm((image.width() - side) / 2, (image.height() - side) / 2, side, side);
    let middle = square.resize_exact(235, 235, FilterType::CatmullRom).crop_imm(6, 6, 224, 224);
    let pixels = Tensor::<s![1, 224, 224, 3], u8>::from_vec(middle.into_rgb8().into_raw())?;
    Ok(normalized(pixels.move_axis::<3, 1>().cast::<f32>() / 255.0))
}

/// timm's repository has no names for its classes, but this one's are the same.
fn class_names() -> Result<serde_json::Value> {
    let config = std::fs::read(hub::download("microsoft/resnet-50", "config.json")?)?;
    Ok(serde_json::from_slice::<serde_json::Value>(&config)?["id2label"].clone())
}

fn run() -> Result<()> {
    let options = hub::Options::parse("IMAGE")?;
    let [path] = options.words.as_slice() else {
        return Err("give one image file, a JPEG or a PNG".into());
    };
    let image = read_image(path).map_err(|error| format!("{path}: {error}"))?;
    let model = <ResNet18>::load(options.file("timm/resnet18.a1_in1k", "model.safetensors")?)?;

    let mut plan = Plan::compile(&model, Tensor::<s![1, 3, 224, 224]>::zeros())?;
    let scores = plan.run(&image)?.to_tensor();

    let names = class_names()
        .inspect_err(|_| eprintln!("the hub does not answer, so the classes have no names"))
        .unwrap_or_default();
    let (chances, classes) = scores.softmax::<1>().topk::<1, 5>();
    for (chance, class) in chances.to_vec().into_iter().zip(classes.to_vec()) {
        println!(
            "{:5.1}%  {class:3}  {}",
            100.0 * chance,
            names[class.to_string()].as_str().unwrap_or("")
        );
    }

    if let Some(path) = options.save {
        let mut results = StateDict::new();
        results.insert("eager", no_grad(|| model.forward(image.clone())));
        results.insert("planned", scores);
        results.insert("input", image);
        results.save(path)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
