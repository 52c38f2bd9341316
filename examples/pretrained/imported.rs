//! Times ResNet-18 and MiniLM as imported from ONNX, over the typed ones, in turns on one thread.
//!
//! `cargo run --release -p pretrained --example imported -- FOLDER`
//!
//! `crates/import/tests/fixtures/onnx_networks.py` writes the folder.

#[expect(dead_code, reason = "the weights do not change the time")]
mod bert;
#[path = "../common/resnet.rs"]
#[expect(dead_code, reason = "it reads no images")]
mod resnet;

use std::path::Path;
use std::time::Instant;

use shapewise::plan::Input;
use shapewise::prelude::*;
use shapewise_import::{Result, onnx};

/// The median of the ratios of their times.
fn compare(
    name: &str,
    folder: &Path,
    mut typed: DynPlan,
    inputs: [&[(&str, Input<'_>)]; 2],
) -> Result<()> {
    for exporter in ["torchscript", "dynamo"] {
        let model = onnx::Model::open(folder.join(format!("{name}_{exporter}.onnx")))?;
        let mut imported =
            if name == "minilm" { model.with_size("sequence", 128) } else { model }.compile()?;
        let seconds = |plan: &mut DynPlan, inputs| {
            let start = Instant::now();
            plan.run(inputs).map(|_| start.elapsed().as_secs_f64())
        };
        let ratio = |_| Ok(seconds(&mut imported, inputs[1])? / seconds(&mut typed, inputs[0])?);
        let mut ratios: Vec<f64> = (0..101).map(ratio).collect::<Result<_>>()?;
        ratios.sort_by(f64::total_cmp);
        println!("{name}, {exporter}: {:.3}", ratios[50]);
    }
    Ok(())
}

fn main() -> Result<()> {
    let (folder, mut rng) = (std::env::args().nth(1).unwrap_or_default(), StdRng::seed_from_u64(0));
    let (mut resnet, images) =
        (<resnet::ResNet18>::init(&mut rng), Tensor::<s![1, 3, 224, 224]>::randn(&mut rng));
    resnet.eval();
    let (plan, pixels) = (Plan::compile(&resnet, images.clone())?.into_dyn(), images.to_vec());
    compare(
        "resnet18",
        folder.as_ref(),
        plan,
        [&[("input", (&pixels[..]).into())], &[("images", (&pixels[..]).into())]],
    )?;

    let (bert, ones) = (bert::Bert::init(&mut rng), &[1_i64; 128]);
    let example = (Tensor::<s![1, 128], i64>::ones(), Tensor::from([128]));
    let plan = Plan::from_fn(|(tokens, lengths)| bert.embed(tokens, &lengths), example)?.into_dyn();
    let typed = [("input_0", ones.into()), ("input_1", (&[128_i64]).into())];
    compare(
        "minilm",
        folder.as_ref(),
        plan,
        [&typed, &[("input_ids", ones.into()), ("attention_mask", ones.into())]],
    )
}
