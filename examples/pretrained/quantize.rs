//! Quantizes ResNet-18 or MiniLM. `quantization.py` prepares its inputs, and compares the result with ONNX Runtime's.
//!
//! `cargo run --release -p pretrained --example quantize -- [--model FOLDER] [--save FILE] resnet18|minilm INPUTS`
//!
//! The inputs are a safetensors file with `calibration` and `test`: normalised images, or rows of tokens that are padded
//! with 0. `--save` writes the outputs for `test`.

mod bert;
#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "it does not train")]
mod common;
mod hub;
#[path = "../common/resnet.rs"]
#[expect(dead_code, reason = "its images are normalised already")]
mod resnet;

use std::process::ExitCode;
use std::time::Instant;

use common::Result;
use shapewise::Element;
use shapewise::plan::{PlanElement, QuantizeOptions};
use shapewise::prelude::*;

/// The items of the tensor `key`, each as a batch of one.
fn batches<S: Shape, E: Element>(inputs: &StateDict, key: &str) -> Result<Vec<Tensor<S, E>>> {
    let all = inputs.get::<E>(key)?;
    let count =
        *all.sizes().first().filter(|count| **count > 0).ok_or(format!("{key} is empty"))?;
    (0..count).map(|index| Ok(all.narrow(0, index, 1)?.typed()?)).collect()
}

fn quantize<S: Shape, T: Shape, E: Element + PlanElement>(
    model: &impl Module,
    forward: impl Fn(Tensor<S, E>) -> Tensor<T>,
    inputs: &StateDict,
) -> Result<StateDict> {
    let (calibration, test) = (batches(inputs, "calibration")?, batches::<S, E>(inputs, "test")?);
    let plan = Plan::from_fn(forward, calibration[0].clone())?.with_paths(model)?;
    let start = Instant::now();
    let quantized = plan.quantize(&calibration)?;
    println!(
        "{}\nquantized on {} samples in {:.0} s",
        quantized.summary(),
        calibration.len(),
        start.elapsed().as_secs_f64()
    );

    let plain = plan
        .quantize_with(&calibration, &QuantizeOptions::default().with_tolerance(f64::INFINITY))?;
    let mut outputs = StateDict::new();
    for (name, plan) in [("quantized", quantized), ("with nothing raised", plain)] {
        let (mut plan, mut all) = (plan.with_threads(usize::MAX), Vec::new());
        for x in &test {
            all.extend(plan.run(x)?.as_slice());
        }
        outputs
            .insert(name, DynTensor::<f32>::from_vec(&[test.len(), all.len() / test.len()], all)?);
    }
    Ok(outputs)
}

fn run() -> Result<()> {
    let options = hub::Options::parse("resnet18|minilm INPUTS")?;
    let outputs = match options.words.as_slice() {
        [name, inputs] if name == "resnet18" => {
            let model = <resnet::ResNet18>::load(
                options.file("timm/resnet18.a1_in1k", "model.safetensors")?,
            )?;
            quantize(
                &model,
                |image: Tensor<s![1, 3, 224, 224]>| model.forward(image),
                &StateDict::load(inputs)?,
            )?
        }
        [name, inputs] if name == "minilm" => {
            let model =
                bert::Bert::from_file(&options.file(bert::REPOSITORY, "model.safetensors")?)?;
            let embed = |tokens: bert::Tokens<Const<1>, Dyn>| {
                model.embed(tokens.clone(), &tokens.ne(0).cast::<i64>().sum_axis::<1>())
            };
            quantize(&model, embed, &StateDict::load(inputs)?)?
        }
        _ => return Err("give resnet18 or minilm, and a file of inputs".into()),
    };
    Ok(options.save.map_or(Ok(()), |path| outputs.save(path))?)
}

fn main() -> ExitCode {
    common::exit(run())
}
