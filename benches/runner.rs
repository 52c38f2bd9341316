//! Our side of `benches/compare`, which starts it as `runner WORKLOAD FOLDER`.
//!
//! It loads the workload's weights and data from the folder, writes what it computes to
//! `ours.safetensors` there, and then answers requests to time it.
//!
//! A model runs or trains as a plan, unless `SHAPEWISE_EAGER` is set. `SHAPEWISE_PROFILE` prints its steps,
//! and `SHAPEWISE_INT8` quantizes it, with the input as the calibration data.
//! With `SHAPEWISE_MEMORY`, it prints only the heap's peak over a few calls.

mod basics;
#[path = "../examples/common/counting.rs"]
#[expect(dead_code, reason = "it counts only bytes")]
mod counting;
mod families;
mod level;
mod models;
mod peak;
mod timing;

use std::hint::black_box;
use std::path::Path;

use models::held_out::{Dilated, MobileNetV2, OddCnn, TwoGrus, UNet};
use models::{
    DsCnn, Encoder, LeNet5, MatMul, Mlp, MlpTiny, Recurrent, ResNet8, ResNet18, SequenceClassifier,
    SmallTransformer,
};
use shapewise::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Off while timing, which it would slow.
#[global_allocator]
static ALLOCATOR: counting::Counting = counting::Counting::new(false);

fn is_set(switch: &str) -> bool {
    std::env::var_os(switch).is_some()
}

fn serve(folder: &Path, results: &StateDict, call: &mut dyn FnMut()) -> Result<()> {
    if is_set("SHAPEWISE_MEMORY") {
        ALLOCATOR.take_peak();
        (0..3).for_each(|_| call());
        println!("{}", ALLOCATOR.take_peak());
        return Ok(());
    }
    results.save(folder.join("ours.safetensors"))?;
    timing::answer_requests(call)
}

fn inference<M: Init + Forward<Tensor<S>, Output = Tensor<T>>, S: Shape, T: Shape>(
    folder: &Path,
) -> Result<()> {
    let model = M::load(folder.join("weights.safetensors"))?;
    let input: Tensor<S> =
        StateDict::load(folder.join("data.safetensors"))?.get("input")?.typed()?;
    let mut results = StateDict::new();
    if is_set("SHAPEWISE_EAGER") {
        let run = || no_grad(|| model.forward(black_box(input.clone())));
        results.insert("output", run());
        return serve(folder, &results, &mut || drop(black_box(run())));
    }

    // Compiled on zeros, so that the check is on an input that the plan has not seen.
    let plan = Plan::compile(&model, Tensor::zeros_shaped(input.shape()))?;
    let mut plan = plan.with_threads(rayon::current_num_threads());
    if is_set("SHAPEWISE_INT8") {
        plan = plan.quantize([&input])?;
    }
    results.insert("output", plan.run(&input)?.to_tensor());
    if is_set("SHAPEWISE_PROFILE") {
        eprintln!("{}", plan.profile(&input, 50)?);
    }
    let values = input.to_vec();
    serve(folder, &results, &mut || assert!(black_box(plan.run(black_box(&values))).is_ok()))
}

fn training<M: Init + Forward<Tensor<S>, Output = Tensor<s![B, 10]>>, S: Shape, B: Dim>(
    folder: &Path,
) -> Result<()> {
    let data = StateDict::load(folder.join("data.safetensors"))?;
    let input: Tensor<S> = data.get("input")?.typed()?;
    let labels: Tensor<s![B], i64> = data.get("labels")?.typed()?;
    let loss = |model: &M, (x, labels): (Tensor<S>, Tensor<s![B], i64>)| {
        cross_entropy(&model.forward(x), &labels)
    };
    let (batch, threads) = (|| (input.clone(), labels.clone()), rayon::current_num_threads());
    let trainer = |sgd| {
        M::load(folder.join("weights.safetensors"))
            .map(|model| Trainer::new(model, sgd, ChaCha12Rng::seed_from_u64(0)))
    };

    let mut results = StateDict::new();
    if !is_set("SHAPEWISE_MEMORY") {
        // A step of rate 1 moves each weight by its gradient, so the weights check the backward pass.
        let mut own = trainer(Sgd::new(1.0))?;
        match is_set("SHAPEWISE_EAGER") {
            true => drop(own.step(|model| loss(model, batch()))),
            false => {
                own.compile(loss, batch())?.with_threads(threads)?.step((&input, &labels))?;
            }
        }
        results = own.model.state_dict();
        let mut fresh = trainer(Sgd::new(1.0))?.model;
        fresh.train();
        results.insert("output", fresh.forward(input.clone()));
    }

    let mut own = trainer(Sgd::new(1e-4).with_momentum(0.9))?;
    if is_set("SHAPEWISE_EAGER") {
        return serve(folder, &results, &mut || {
            assert!(!own.step(|model| loss(model, batch())).skipped)
        });
    }
    let mut plan = own.compile(loss, batch())?.with_threads(threads)?;
    if is_set("SHAPEWISE_PROFILE") {
        eprintln!("{}", plan.profile((&input, &labels), 30)?);
    }
    serve(folder, &results, &mut || {
        assert!(plan.step((&input, &labels)).is_ok_and(|report| !report.skipped))
    })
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
    if is_set("SHAPEWISE_MEMORY") {
        ALLOCATOR.turn_on();
    }
    if workload == "peak" {
        return timing::answer_requests(&mut peak::multiply_and_add);
    }
    if let Some(name) = workload.strip_prefix("family:") {
        return family(name, Path::new(folder));
    }
    if let Some(name) = workload.strip_prefix("basic:") {
        return basic(name, Path::new(folder));
    }
    let run = match workload.as_str() {
        "mlp_tiny" => inference::<MlpTiny, s![Dyn, 16], _>,
        "lenet5" => inference::<LeNet5, s![Dyn, 1, 28, 28], _>,
        "lenet5_b64" => inference::<LeNet5, s![Dyn, 1, 28, 28], _>,
        "ds_cnn" => inference::<DsCnn, s![Dyn, 1, 49, 10], _>,
        "resnet8" => inference::<ResNet8, s![Dyn, 3, 32, 32], _>,
        "resnet18" => inference::<ResNet18, s![Dyn, 3, 224, 224], _>,
        "lstm" => inference::<Recurrent, s![Dyn, 100, 40], _>,
        "encoder" => inference::<Encoder, s![Dyn, 128, 384], _>,
        "matmul_64" => inference::<MatMul<64>, s![Dyn, 64], _>,
        "matmul_256" => inference::<MatMul<256>, s![Dyn, 256], _>,
        "matmul_1024" => inference::<MatMul<1024>, s![Dyn, 1024], _>,
        "mobilenet_v2" => inference::<MobileNetV2, s![Dyn, 3, 224, 224], _>,
        "unet" => inference::<UNet, s![Dyn, 3, 128, 128], _>,
        "dilated" => inference::<Dilated, s![Dyn, 1, 2048], _>,
        "gru" => inference::<TwoGrus, s![Dyn, 60, 24], _>,
        "odd_cnn" => inference::<OddCnn, s![Dyn, 3, 45, 37], _>,
        "train_mlp" => training::<Mlp, s![Dyn, 784], _>,
        "train_lenet5" => training::<LeNet5, s![Dyn, 1, 28, 28], _>,
        "train_resnet8" => training::<ResNet8, s![Dyn, 3, 32, 32], _>,
        "train_lstm" => training::<SequenceClassifier, s![Dyn, 100, 40], _>,
        "train_transformer" => training::<SmallTransformer, s![Dyn, 64, 32], _>,
        _ => return Err(format!("there is no workload {workload}").into()),
    };
    level::chosen(|| run(Path::new(folder)))
}
