//! Our side of `benches/compare`, which starts it as `runner WORKLOAD FOLDER`.
//!
//! It loads the workload's weights and data from the folder, writes what it computes to
//! `ours.safetensors` there, and prints `ready`. Each line of input is then a number of seconds to
//! time the workload for, and is answered with the median microseconds per call.
//!
//! Inference runs as a plan, unless `SHAPEWISE_EAGER` is set. `SHAPEWISE_PROFILE` prints its steps.

mod basics;
mod families;
mod models;

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use models::{
    DsCnn, Encoder, LeNet5, MatMul, Mlp, MlpTiny, Recurrent, ResNet8, ResNet18, SequenceClassifier,
};
use shapewise::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The median of at least 5 samples. Quick calls are timed in groups, to hide the clock's cost.
fn median_microseconds(seconds: f64, call: &mut dyn FnMut()) -> f64 {
    let mut time = |count: u32| {
        let start = Instant::now();
        (0..count).for_each(|_| call());
        start.elapsed().as_secs_f64() / f64::from(count)
    };
    let group = (20e-6 / time(2)).ceil().clamp(1.0, 1e4) as u32;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 5 || start.elapsed().as_secs_f64() < seconds {
        samples.push(time(group));
    }
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2] * 1e6
}

fn serve(folder: &Path, results: &StateDict, call: &mut dyn FnMut()) -> Result<()> {
    results.save(folder.join("ours.safetensors"))?;
    println!("ready");
    for line in std::io::stdin().lines() {
        println!("{}", median_microseconds(line?.parse()?, call));
    }
    Ok(())
}

fn inference<M: Init + Forward<Tensor<S>, Output = Tensor<T>>, S: Shape, T: Shape>(
    folder: &Path,
) -> Result<()> {
    let model = M::load(folder.join("weights.safetensors"))?;
    let input: Tensor<S> =
        StateDict::load(folder.join("data.safetensors"))?.get("input")?.typed()?;
    let mut results = StateDict::new();
    if std::env::var_os("SHAPEWISE_EAGER").is_some() {
        let run = || no_grad(|| model.forward(black_box(input.clone())));
        results.insert("output", run());
        return serve(folder, &results, &mut || drop(black_box(run())));
    }

    // Compiled on zeros, so that the check is on an input that the plan has not seen.
    let plan = Plan::compile(&model, Tensor::zeros_shaped(input.shape()))?;
    let mut plan = plan.with_threads(rayon::current_num_threads());
    results.insert("output", plan.run(&input)?.to_tensor());
    if std::env::var_os("SHAPEWISE_PROFILE").is_some() {
        eprintln!("{}", plan.profile(&input, 50)?);
    }
    serve(folder, &results, &mut || assert!(black_box(plan.run(black_box(&input))).is_ok()))
}

fn training<M: Init + Forward<Tensor<S>, Output = Tensor<s![B, 10]>>, S: Shape, B: Dim>(
    folder: &Path,
) -> Result<()> {
    let mut model = M::load(folder.join("weights.safetensors"))?;
    model.train();
    let data = StateDict::load(folder.join("data.safetensors"))?;
    let input: Tensor<S> = data.get("input")?.typed()?;
    let labels: Tensor<s![B], i64> = data.get("labels")?.typed()?;
    let step = |model: &mut M, sgd: &mut Sgd| {
        let scores = model.forward(input.clone());
        sgd.step(model, &cross_entropy(&scores, &labels).backward());
        scores
    };

    // A step of rate 1 moves each weight by its gradient, so the weights check the backward pass.
    let before = model.state_dict();
    let output = step(&mut model, &mut Sgd::new(1.0));
    let mut results = model.state_dict();
    results.insert("output", output);
    model.load_state_dict(&before)?;

    let mut sgd = Sgd::new(1e-4).with_momentum(0.9);
    serve(folder, &results, &mut || drop(black_box(step(&mut model, &mut sgd))))
}

/// One op of `families.py`, forward or forward and backward, as the data file says.
fn family(name: &str, folder: &Path) -> Result<()> {
    let data = StateDict::load(folder.join("data.safetensors"))?;
    let (channels_last, backward): (bool, bool) =
        (data.get("channels_last")?.item()?, data.get("backward")?.item()?);
    let (inputs, upstream) = families::tensors(&data, channels_last)?;
    let op = families::op(name, &data, channels_last)?;
    let step = || -> shapewise::Result<_> {
        if !backward {
            return Ok((no_grad(|| op(&inputs))?, Gradients::default()));
        }
        let output = op(&inputs)?;
        output.backward_with(&upstream).map(|gradients| (output, gradients))
    };

    let (mut results, (output, gradients)) = (StateDict::new(), step()?);
    results.insert("output", output);
    for (index, gradient) in inputs.iter().filter_map(|input| gradients.get_dyn(input)).enumerate()
    {
        results.insert(format!("gradient{index}"), gradient);
    }
    serve(folder, &results, &mut || assert!(black_box(step()).is_ok()))
}

/// One op of `basics.py`.
fn basic(name: &str, folder: &Path) -> Result<()> {
    let (data, mut results) = (StateDict::load(folder.join("data.safetensors"))?, StateDict::new());
    let op = basics::op(name, [data.get("x")?, data.get("y")?], data.get("i")?);
    match op()? {
        basics::Output::Floats(output) => results.insert("output", output),
        basics::Output::Positions(output) => results.insert("output", output),
    }
    serve(folder, &results, &mut || assert!(black_box(op()).is_ok()))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [workload, folder] = arguments.as_slice() else {
        return Err("this program is started by benches/compare".into());
    };
    if let Some(name) = workload.strip_prefix("family:") {
        return family(name, Path::new(folder));
    }
    if let Some(name) = workload.strip_prefix("basic:") {
        return basic(name, Path::new(folder));
    }
    let run = match workload.as_str() {
        "mlp_tiny" => inference::<MlpTiny, s![1, 16], _>,
        "lenet5" => inference::<LeNet5, s![1, 1, 28, 28], _>,
        "lenet5_b64" => inference::<LeNet5, s![64, 1, 28, 28], _>,
        "ds_cnn" => inference::<DsCnn, s![1, 1, 49, 10], _>,
        "resnet8" => inference::<ResNet8, s![1, 3, 32, 32], _>,
        "resnet18" => inference::<ResNet18, s![1, 3, 224, 224], _>,
        "lstm" => inference::<Recurrent, s![1, 100, 40], _>,
        "encoder" => inference::<Encoder, s![1, 128, 384], _>,
        "matmul_64" => inference::<MatMul<64>, s![64, 64], _>,
        "matmul_256" => inference::<MatMul<256>, s![256, 256], _>,
        "matmul_1024" => inference::<MatMul<1024>, s![1024, 1024], _>,
        "train_mlp" => training::<Mlp, s![64, 784], _>,
        "train_lenet5" => training::<LeNet5, s![64, 1, 28, 28], _>,
        "train_resnet8" => training::<ResNet8, s![32, 3, 32, 32], _>,
        "train_lstm" => training::<SequenceClassifier, s![32, 100, 40], _>,
        _ => return Err(format!("there is no workload {workload}").into()),
    };
    run(Path::new(folder))
}
