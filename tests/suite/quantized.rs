//! int8 plans, as users make them.

use shapewise::plan::{PlanSummary, QuantizeOptions};
use shapewise::prelude::*;
use shapewise::{DType, Result};

use crate::common::rng;

pub fn samples<S: Shape + Default>(count: usize) -> Vec<Tensor<S>> {
    let mut rng = rng();
    (0..count).map(|_| Tensor::randn_shaped(S::default(), &mut rng)).collect()
}

/// The root mean square of the difference, over that of `expected`.
pub fn error<S: Shape>(found: Tensor<S>, expected: &Tensor<S>) -> f32 {
    ((found - expected).square().sum() / expected.clone().square().sum()).sqrt().item()
}

pub fn steps(summary: &PlanSummary) -> Vec<String> {
    summary.steps.iter().map(|step| format!("{}: {}", step.name, step.dtype)).collect()
}

/// Options with which nothing is raised.
pub fn unchecked() -> QuantizeOptions {
    QuantizeOptions::default().with_tolerance(f64::INFINITY)
}

#[test]
fn a_network_from_bytes_to_a_class_needs_no_f32() -> Result<()> {
    type Net = (
        Conv2d<3, 8, 3, 1, 1>,
        BatchNorm2d<8>,
        Relu,
        MaxPool2d<2>,
        Residual<Conv2d<8, 8, 3, 1, 1, 1, 8>>,
        Elu,
        GlobalAvgPool2d,
        Linear<8, 5>,
    );
    let mut net = Net::init(&mut rng());
    net.eval();
    let scores = |image: Tensor<s![1, 8, 8, 3], u8>| {
        net.forward(image.permute::<axes![0, 3, 1, 2]>().cast::<f32>() / 127.5 - 1.0).softmax::<1>()
    };
    let images: Vec<_> =
        samples(20).into_iter().map(|x| (x.sigmoid() * 255.0).cast::<u8>()).collect();

    let classes =
        Plan::from_fn(|image| scores(image).argmax(), Tensor::zeros())?.quantize(&images)?;
    let steps = steps(&classes.summary());
    assert_eq!(
        steps[..4],
        ["div + sub: i8", "conv + batch_norm + relu: i8", "max_pool: i8", "depthwise + add: i8"]
    );
    assert_eq!(steps[5..], ["sum: i8", "linear: i8", "softmax: i8", "argmax: i64"]);

    let mut int8 = Plan::from_fn(scores, Tensor::zeros())?.quantize(&images)?;
    for image in &images {
        assert!(error(int8.run(image)?.to_tensor(), &scores(image.clone())) < 0.015);
    }
    Ok(())
}

#[test]
fn the_summary_shows_what_stays_in_f32() -> Result<()> {
    let net = <(Conv1d<4, 6, 3, 2, 1, 1, 2>, LayerNorm<4>, Linear<4, 3>)>::init(&mut rng());
    let batches = samples::<s![5, 4, 8]>(3);
    let mut int8 = Plan::compile(&net, batches[0].clone())?.quantize(&batches)?;
    assert_eq!(
        steps(&int8.summary()),
        [
            "quantize: i8",
            "copy: i8",
            "conv: i8",
            "copy: i8",
            "dequantize: f32",
            "layer_norm: f32",
            "quantize: i8",
            "linear: i8",
            "dequantize: f32"
        ]
    );
    assert!(error(int8.run(&batches[1])?.to_tensor(), &net.forward(batches[1].clone())) < 0.03);
    Ok(())
}

#[test]
fn sums_joins_and_pads_are_int8() -> Result<()> {
    let (a, b) = <(Linear<6, 4>, Linear<6, 4>)>::init(&mut rng());
    let model = |x: Tensor<s![9, 6]>| {
        let (a, b) = (a.forward(x.clone()).tanh(), b.forward(x) * 3.0);
        (&(&a - &b).relu(), &a)
            .concat::<1>()
            .into_dyn()
            .pad(&[(1, 2)], PadMode::ZEROS)
            .unwrap()
            .typed::<s![9, 11]>()
            .unwrap()
    };
    let batches = samples(4);
    let mut int8 = Plan::from_fn(model, Tensor::zeros())?.quantize(&batches)?;
    let in_f32: Vec<_> = int8
        .summary()
        .steps
        .into_iter()
        .filter(|step| step.dtype != DType::I8)
        .map(|step| step.name)
        .collect();
    assert_eq!(in_f32, ["dequantize"]);
    assert!(error(int8.run(&batches[0])?.to_tensor(), &model(batches[0].clone())) < 0.02);
    Ok(())
}

#[test]
fn the_layer_that_hurts_is_found_and_kept_in_f32() -> Result<()> {
    let mut net = <(Linear<16, 16>, Relu, Linear<16, 16>, Linear<16, 4>)>::init(&mut rng());
    // One huge feature, which the last layer ignores, leaves few steps for the others. There are too few samples to equalize.
    let is_first = Tensor::<s![16]>::from_fn(|at| f32::from(at == 0));
    net.2.bias = Param::new(is_first.clone() * 100.0);
    net.3.weight = Param::new(&*net.3.weight * (1.0 - is_first).broadcast::<s![4, 16]>());
    let batches = samples::<s![8, 16]>(3);
    let plan = Plan::compile(&net, batches[0].clone())?;
    let int8 = plan.quantize_with(&batches, &unchecked())?;

    let before = int8.accuracy(&batches)?;
    assert!(before.steps.iter().map(|step| &step.name).eq(["linear + relu", "linear", "linear"]));
    assert_eq!(
        (before.worst(), &*before.tensors[0].name),
        (Some(1), "the output of step 1 (linear)"),
        "{before}"
    );
    assert!(
        before.steps[0].own_error < 0.01
            && before.steps[2].total_error > 0.2
            && before.error() > 0.1,
        "{before}"
    );

    let mut mended = int8.keep_in_f32(before.worst())?;
    let after = mended.accuracy(&batches[..1])?;
    assert!(after.steps.iter().map(|step| step.dtype).eq([DType::I8, DType::F32, DType::I8]));
    let found = error(mended.run(&batches[0])?.to_tensor(), &net.forward(batches[0].clone()));
    assert!(
        found < 0.015 && (after.steps[2].total_error - f64::from(found)).abs() < 1e-5,
        "{after}"
    );
    assert_eq!(
        int8.keep_in_f32([3]).unwrap_err().to_string(),
        "keep_in_f32: there is no step 3: `accuracy` lists 3, from 0"
    );
    Ok(())
}

#[test]
fn bad_calibration_data_is_refused() -> Result<()> {
    let plan = Plan::compile(&Linear::<2, 2>::init(&mut rng()), Tensor::<s![1, 2]>::zeros())?;
    let refusal = |batches: &[Vec<f32>]| plan.quantize(batches).unwrap_err().to_string();
    assert_eq!(
        refusal(&[]),
        "quantize: there is no calibration data; give a few batches of typical inputs"
    );
    for bad in [f32::NAN, f32::NEG_INFINITY] {
        assert_eq!(
            refusal(&[vec![0.0, 1.0], vec![bad, 1.0]]),
            "quantize: input 0 of calibration batch 1 has a NaN or an infinity"
        );
    }
    assert_eq!(refusal(&[vec![]]), "the plan's input 0 must have 2 elements, not 0");
    Ok(())
}

#[test]
fn extreme_ranges_neither_overflow_nor_vanish() -> Result<()> {
    let x = &samples::<s![4, 8]>(1)[0];
    for (input, weight, bias) in
        [(0.0, 1.0, 1.0), (1.0, 0.0, 1.0), (1e-8, 1e-8, 1e6), (1e15, 1e15, 0.0), (1e-5, 1e-3, 0.0)]
    {
        let mut layer = Linear::<8, 8>::init(&mut rng());
        (layer.weight, layer.bias) =
            (Param::new(&*layer.weight * weight), Param::new(&*layer.bias * bias));
        let x = x * input;
        let (mut int8, expected) =
            (Plan::compile(&layer, x.clone())?.quantize([&x])?, layer.forward(x.clone()));
        let largest = expected.clone().abs().max().item();
        assert!(
            (int8.run(&x)?.to_tensor() - expected).abs().max().item() <= 0.02 * largest,
            "{input} {weight} {bias}"
        );
    }
    Ok(())
}

#[test]
fn int8_weights_serve_recurrent_layers_and_attention() -> Result<()> {
    type Net = (Lstm<20, 40>, Gru<40, 48>, TransformerEncoderLayer<48, 4, 96>);
    let mut net = Net::init(&mut rng());
    net.eval();
    let x = &samples::<s![3, 7, 20]>(1)[0];
    let plan = Plan::compile(&net, x.clone())?;
    let mut small = plan.quantize_weights()?;
    let (summary, found) =
        (small.summary(), error(small.run(x)?.to_tensor(), &net.forward(x.clone())));
    assert!((1e-4..0.02).contains(&found), "{found}");
    assert!(summary.weight_bytes * 3 < plan.summary().weight_bytes, "{summary}");
    assert!(summary.steps.iter().all(|step| step.has_int8_weights
        == ["linear", "lstm", "gru"].iter().any(|name| step.name.starts_with(name))));
    assert!(summary.to_string().contains("f32, i8 weights"));
    Ok(())
}
