//! Plans that need no floats.

use shapewise::plan::{PlanSummary, QuantizeOptions};
use shapewise::prelude::*;
use shapewise::{DType, Result};

use crate::common::{assert_error, rng};
use crate::quantized::{error, samples, steps};

type Frames = Tensor<s![2, 7, 12]>;

fn integers_only() -> QuantizeOptions {
    QuantizeOptions::default().with_integers_only(true)
}

fn in_f32(summary: &PlanSummary) -> Vec<&str> {
    summary.steps.iter().filter(|step| step.dtype == DType::F32).map(|step| &*step.name).collect()
}

#[test]
fn decisions_and_bytes_need_no_floats() -> Result<()> {
    let (a, b) = <(Linear<8, 16>, Linear<8, 16>)>::init(&mut rng());
    let model = |x: Tensor<s![4, 8], i8>| {
        let (a, b) = (a.forward(x.cast::<f32>() / 32.0), b.forward(x.cast::<f32>() / 32.0));
        let score = a.clone().sigmoid();
        (score.clone().gt(0.5), a.clone().lt(&b), b.ge(0.25), (score * 255.0).cast::<u8>())
    };
    let batches: Vec<_> = samples(8).into_iter().map(|x| (x * 32.0).cast::<i8>()).collect();
    for options in [QuantizeOptions::default(), integers_only().with_activations(DType::I16)] {
        let mut plan = Plan::from_fn(model, Tensor::zeros())?.quantize_with(&batches, &options)?;
        assert_eq!(in_f32(&plan.summary()), [""; 0]);
        let (found, expected) = (plan.run(&batches[0])?, model(batches[0].clone()));
        for (found, expected) in
            [(found.0, expected.0), (found.1, expected.1), (found.2, expected.2)]
        {
            assert!(
                found.as_slice().iter().zip(expected.to_vec()).filter(|(a, b)| *a != b).count()
                    <= 2
            );
        }
        assert!(
            found.3.as_slice().iter().zip(expected.3.to_vec()).all(|(a, b)| a.abs_diff(b) <= 3)
        );
    }
    Ok(())
}

#[test]
fn samples_of_16_bits_are_read_as_they_are() -> Result<()> {
    let layer = Linear::<8, 4>::init(&mut rng());
    let model = |x: Tensor<s![4, 8], i16>| layer.forward(x.cast::<f32>() / 32_768.0 * 4.0);
    let batches: Vec<_> = samples(8).into_iter().map(|x| (x * 8000.0).cast::<i16>()).collect();
    let mut plan = Plan::from_fn(model, Tensor::zeros())?.quantize(&batches)?;
    assert_eq!(steps(&plan.summary()), ["linear: i8", "dequantize: f32"]);
    assert!(error(plan.run(&batches[0])?.to_tensor(), &model(batches[0].clone())) < 0.015);
    Ok(())
}

#[test]
fn recurrent_layers_and_attention_are_in_integers() -> Result<()> {
    let mut net =
        <(Lstm<12, 20>, Gru<20, 16>, TransformerEncoderLayer<16, 2, 32>)>::init(&mut rng());
    net.eval();
    let model = |(x, lengths): (Frames, Tensor<s![2], i64>)| {
        let mask = AttentionMask::causal().ignoring_keys(&!&lengths.length_to_mask(Const::<7>));
        net.2.forward((net.1.forward(net.0.forward(x)), &mask))
    };
    let (inputs, lengths) = (samples(9), Tensor::from([7, 4]));
    let (plan, fresh) =
        (Plan::from_fn(model, (Tensor::zeros(), lengths.clone()))?, (&inputs[8], &lengths));
    for (options, floats) in
        [(QuantizeOptions::default(), "layer_norm"), (integers_only(), "dequantize")]
    {
        let mut plan = plan.quantize_with(inputs[..8].iter().map(|x| (x, &lengths)), &options)?;
        let summary = plan.summary();
        assert!(
            in_f32(&summary).iter().all(|name| ["dequantize", floats].contains(name)),
            "{summary}"
        );
        assert!(
            ["lstm: i16", "gru: i16", "attention: i8"]
                .iter()
                .all(|own| steps(&summary).contains(&own.to_string())),
            "{summary}"
        );
        assert!(
            error(plan.run(fresh)?.to_tensor(), &model((inputs[8].clone(), lengths.clone())))
                < 0.06
        );
    }
    Ok(())
}

#[test]
fn state_is_kept_in_integers_and_read_as_numbers() -> Result<()> {
    let (gru, head) = <(Gru<4, 16>, Linear<16, 2>)>::init(&mut rng());
    let hidden = State::new(Tensor::<s![1, 1, 16]>::zeros()).with_name("hidden");
    let step = |x: Tensor<s![1, 1, 4]>| {
        let (y, next) = gru.forward((x, hidden.get()));
        hidden.set(next);
        head.forward(y)
    };
    let (mut exact, stream) = (Plan::from_fn(step, Tensor::zeros())?, samples(60));
    let mut plan = exact.quantize_with(&stream[..40], &integers_only())?;
    assert_eq!((plan.summary().state_bytes, exact.summary().state_bytes), (32, 64));
    for x in &stream[40..] {
        assert!((plan.run(x)?.to_tensor() - exact.run(x)?.to_tensor()).abs().max().item() < 0.02);
        assert!(error(plan.state(&hidden)?.to_tensor(), &exact.state(&hidden)?.to_tensor()) < 0.03);
    }
    plan.set_state(&hidden, &[0.25; 16])?;
    assert!(
        plan.as_dyn()
            .state("hidden")?
            .as_slice::<f32>()?
            .iter()
            .all(|own| (own - 0.25).abs() < 1e-4)
    );
    assert_error(
        plan.set_state(&hidden, &[f32::NAN; 16]),
        "is kept in integers, and was given a NaN",
    );
    plan.reset();
    assert_eq!(plan.state(&hidden)?.as_slice(), [0.0; 16]);
    Ok(())
}

#[test]
fn what_integers_cannot_do_is_named() -> Result<()> {
    let (a, b) = <(Linear<8, 4>, Linear<8, 4>)>::init(&mut rng());
    let batches = samples::<s![16, 8]>(2);
    let apart = |x: Tensor<s![16, 8]>| (&(a.forward(x.clone()) * 1e6), &b.forward(x)).concat::<1>();
    let plan = Plan::from_fn(apart, Tensor::zeros())?;
    assert_error(
        plan.quantize_with(&batches, &integers_only()),
        "the largest cause is the output of step 3 (concat)",
    );
    assert_eq!(plan.quantize(&batches)?.summary().raised[0].dtype, DType::F32);

    let plan = Plan::from_fn(|x| a.forward(x).cumsum::<1>(), Tensor::zeros())?;
    assert_error(
        plan.quantize_with(&batches, &integers_only()),
        "`cumsum` of [16, 4] has no integer step",
    );
    Ok(())
}
