//! Models that plain int8 would ruin, which `quantize` must keep close to `f32` with its defaults.

use rand::RngExt;
use shapewise::plan::DynPlan;
use shapewise::prelude::*;
use shapewise::{DType, Result};

use crate::common::{assert_error, rng};
use crate::quantized::{error, samples, unchecked};

/// The largest difference between the quantized `model` and itself, on its calibration data.
fn largest_difference<S: Shape, T: Shape>(
    model: impl Fn(Tensor<S>) -> Tensor<T>,
    batches: &[Tensor<S>],
) -> Result<f32> {
    let (mut plan, mut largest) =
        (Plan::from_fn(&model, batches[0].clone())?.quantize(batches)?, 0.0_f32);
    for batch in batches {
        let difference = (plan.run(batch)?.to_tensor() - model(batch.clone())).abs().max().item();
        assert!(difference.is_finite(), "{}", plan.summary());
        largest = largest.max(difference);
    }
    Ok(largest)
}

fn identity() -> Tensor<s![2, 2]> {
    Tensor::from([[1.0, 0.0], [0.0, 1.0]])
}

#[test]
fn a_logarithm_keeps_its_floor() -> Result<()> {
    let model = |x: Tensor<s![1, 2]>| (x.matmul(&identity()) + 1e-3).ln();
    assert!(largest_difference(model, &[Tensor::from([[0.0, 10.0]])])? < 0.01);
    Ok(())
}

#[test]
fn a_quiet_vector_is_normalized_too() -> Result<()> {
    let model = |x: Tensor<s![1, 2]>| x.matmul(&identity()).normalize::<1>(2.0, 1e-12);
    assert!(largest_difference(model, &[[[3.0, 4.0]], [[0.09, 0.12]]].map(Tensor::from))? < 0.01);
    Ok(())
}

#[test]
fn a_mask_does_not_flatten_the_other_scores() -> Result<()> {
    let (layer, batches) = (Linear::<8, 4>::init(&mut rng()), samples::<s![1, 8]>(40));
    for hidden in [-1e4, -1e9, f32::NEG_INFINITY] {
        let scores = |x| layer.forward(x) + Tensor::from([[0.0, 0.0, 0.0, hidden]]);
        assert!(largest_difference(|x| scores(x).softmax::<1>(), &batches)? < 0.02, "{hidden}");
        let plan =
            Plan::from_fn(|x| scores(x).softmax::<1>(), Tensor::zeros())?.quantize(&batches)?;
        assert_eq!(plan.summary().raised, [], "{hidden}");

        // As an output, the masked score is no measure of the others.
        let mut plan = Plan::from_fn(scores, Tensor::zeros())?.quantize(&batches)?;
        let (found, expected) =
            (plan.run(&batches[0])?.to_tensor().to_vec(), scores(batches[0].clone()).to_vec());
        assert!(
            found[3] <= 0.99 * hidden && (0..3).all(|at| (found[at] - expected[at]).abs() < 0.2),
            "{found:?}"
        );
    }
    Ok(())
}

#[test]
fn an_offset_costs_no_steps() -> Result<()> {
    let (layer, batches) = (Linear::<8, 4>::init(&mut rng()), samples::<s![1, 8]>(40));
    for offset in [1013.0, -40.0, 101_325.0] {
        assert!(
            largest_difference(|x| layer.forward(x * 0.5) + offset, &batches)? < 0.025,
            "{offset}"
        );
    }
    let pressures: Vec<_> = batches.iter().map(|x| x + 1013.0).collect();
    let mut centred = layer.clone();
    centred.bias = Param::new(layer.weight.sum_axis::<1>() * -1013.0);
    assert!(largest_difference(|x| centred.forward(x), &pressures)? < 0.05);
    Ok(())
}

#[test]
fn a_long_softmax_adds_up_to_one() -> Result<()> {
    let layer = Linear::<4, 600>::init(&mut rng());
    for gain in [0.0, 1.0, 4.0] {
        let batches = samples::<s![1, 4]>(8);
        let mut plan =
            Plan::from_fn(|x| (layer.forward(x) * gain).softmax::<1>(), Tensor::zeros())?
                .quantize(&batches)?;
        for batch in &batches {
            let total = plan.run(batch)?.to_tensor().sum().item();
            assert!((total - 1.0).abs() < 0.04, "{gain}: {total}");
        }
    }
    Ok(())
}

#[test]
fn a_score_survives_beside_large_boxes() -> Result<()> {
    let (boxes, score) = <(Linear<8, 4>, Linear<8, 1>)>::init(&mut rng());
    let model = |x: Tensor<s![1, 8]>| {
        (&(boxes.forward(x.clone()).sigmoid() * 640.0), &score.forward(x).sigmoid()).concat::<1>()
    };
    for count in [1, 50] {
        let (plan, batches) = (Plan::from_fn(model, Tensor::zeros())?, samples(count));
        let mut mixed = plan.quantize(&batches)?;
        for batch in &batches {
            assert!(
                (mixed.run(batch)?.as_slice()[4] - model(batch.clone()).to_vec()[4]).abs() < 0.02
            );
        }
        let summary = mixed.summary().to_string();
        assert!(
            summary.contains(": the output of step 5 (concat), which alone causes an error of"),
            "{summary}"
        );

        let report = plan.quantize_with(&batches, &unchecked())?.accuracy(&batches)?;
        assert!(
            report.error() > 0.1 && report.outputs[0].worst_channel == Some((1, 4)),
            "{report}"
        );
        assert_eq!(report.worst(), Some(5));
    }
    Ok(())
}

#[test]
fn channels_of_one_layer_may_have_other_units() -> Result<()> {
    let mut layer = Linear::<8, 3>::init(&mut rng());
    layer.weight =
        Param::new(&*layer.weight * Tensor::from([[500.0], [1.0], [0.01]]).broadcast::<s![3, 8]>());
    let batches = samples::<s![16, 8]>(2);
    let found =
        Plan::compile(&layer, Tensor::zeros())?.quantize(&batches)?.run(&batches[0])?.to_tensor();
    let expected = layer.forward(batches[0].clone()) - layer.bias.broadcast::<s![16, 3]>();
    assert!(
        error(
            (found - layer.bias.broadcast::<s![16, 3]>()).select::<1>(2),
            &expected.select::<1>(2)
        ) < 0.1
    );
    Ok(())
}

#[test]
fn a_nan_is_refused() -> Result<()> {
    let batches = samples::<s![1, 2]>(4);
    let mut plan =
        Plan::compile(&Linear::<2, 2>::init(&mut rng()), Tensor::zeros())?.quantize(&batches)?;
    for bad in [f32::NAN, f32::INFINITY] {
        assert_error(
            plan.run(&[0.0, bad]),
            "an input of a quantized plan has a NaN or an infinity",
        );
    }
    Ok(())
}

#[test]
fn int8_weights_stay_int8() -> Result<()> {
    let (gru, batches) = (Gru::<32, 64>::init(&mut rng()), samples::<s![1, 5, 32]>(4));
    let plan = Plan::compile(&gru, Tensor::zeros())?;
    let summary = plan.quantize_weights()?.quantize(&batches)?.summary();
    assert!(summary.weight_bytes * 3 < plan.summary().weight_bytes, "{summary}");
    Ok(())
}

#[test]
fn one_loud_sample_does_not_cost_the_others() -> Result<()> {
    let net = <(Linear<16, 16>, Relu, Linear<16, 4>)>::init(&mut rng());
    for (count, outliers, is_raised) in [(32, vec![70], false), (6, vec![], true)] {
        let mut batches = samples::<s![8, 16]>(count);
        let (batch, gain) = (
            8.min(count - 1),
            Tensor::<s![8, 16]>::from_fn(|at| if at / 16 == 6 { 100.0 } else { 1.0 }),
        );
        batches[batch] = &batches[batch] * gain;
        let mut plan = Plan::compile(&net, Tensor::zeros())?.quantize(&batches)?;
        let summary = plan.summary();
        assert_eq!(
            (&summary.outliers, !summary.raised.is_empty()),
            (&outliers, is_raised),
            "{summary}"
        );
        assert!(error(plan.run(&batches[0])?.to_tensor(), &net.forward(batches[0].clone())) < 0.03);
    }
    Ok(())
}

#[test]
fn unequal_channels_are_equalized() -> Result<()> {
    let mut net =
        <(Conv1d<4, 8, 1>, Relu, Conv1d<8, 8, 3, 1, 0, 1, 8>, Relu, Conv1d<8, 4, 1>)>::init(
            &mut rng(),
        );
    let gains = Tensor::<s![8]>::from_fn(|at| if at == 0 { 300.0 } else { 1.0 });
    net.0.weight =
        Param::new(&*net.0.weight * gains.reshape::<s![8, 1, 1]>().broadcast::<s![8, 4, 1]>());
    net.2.weight =
        Param::new(&*net.2.weight / gains.reshape::<s![8, 1, 1]>().broadcast::<s![8, 1, 3]>());
    let batches = samples::<s![1, 4, 40]>(4);
    let mut plan = Plan::compile(&net, Tensor::zeros())?.quantize(&batches[..3])?;
    assert_eq!(plan.summary().raised, []);
    assert!(error(plan.run(&batches[3])?.to_tensor(), &net.forward(batches[3].clone())) < 0.03);
    assert!(plan.accuracy(&batches)?.steps.iter().all(|step| step.total_error < 0.1));
    Ok(())
}

#[test]
fn the_bias_takes_up_the_mean_error_of_the_weights() -> Result<()> {
    // All weights but the first lie 0.4 steps above a step, and all inputs are near 1.
    let weight =
        Tensor::<s![1, 64]>::from_fn(
            |at| if at == 0 { 127.0 } else { 0.4 + (at % 3) as f32 - 1.0 },
        );
    let mut layer = Linear::<64, 1>::init(&mut rng());
    (layer.weight, layer.bias) = (Param::new(weight), Param::new(Tensor::from([-150.0])));
    let batches: Vec<_> = samples::<s![64, 64]>(2).into_iter().map(|x| x.sigmoid() + 0.5).collect();
    let found = Plan::compile(&layer, Tensor::zeros())?
        .quantize_with(&batches[..1], &unchecked())?
        .run(&batches[1])?
        .to_tensor();
    assert!((found - layer.forward(batches[1].clone())).mean().item().abs() < 1.0);
    Ok(())
}

const WIDTH: usize = 12;

/// A chain of linear layers and of ops that are hard on integers.
fn hard_graph(seed: u64, mut x: DynTensor, matrices: &[DynTensor]) -> Result<DynTensor> {
    let mut choices = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for pair in matrices.chunks(2) {
        let (y, other) = (x.matmul(&pair[0])?, x.matmul(&pair[1])?);
        choices = choices.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let mask =
            |hidden| DynTensor::from_fn(y.sizes(), |at| if at % 5 == 3 { hidden } else { 0.0 });
        x = match (choices >> 33) % 11 {
            0 => (y.square()? + 1e-3)?.ln()?,
            1 => (y.relu()? + 1e-2)?.log10()?,
            2 => (y.square()? + other.square()?)?.sqrt()?,
            3 => (y / (other.abs()? + 0.1)?)?,
            4 => y.normalize(1, 2.0, 1e-12)?,
            5 => (&y + mask([-1e4, -1e9, f32::NEG_INFINITY][(choices >> 50) as usize % 3])?)?
                .softmax(1)?,
            6 => (y + 1013.0)?,
            7 => {
                let spread = DynTensor::from_fn(&[WIDTH, 400], |at| (at as f32).sin() * 0.3)?;
                (y.matmul(&spread)?.softmax(1)?.matmul(&spread.transpose(0, 1)?)? * 4.0)?
            }
            8 => (y.square()?.mean_axis_keep(1)? + 1e-6)?
                .rsqrt()?
                .broadcast(other.sizes())
                .and_then(|gain| other * gain)?,
            9 => (y.tanh()? * other)?,
            _ => y.relu()?,
        };
    }
    Ok(x)
}

/// `GRAPHS` sets how many there are.
#[test]
fn hard_graphs_meet_the_tolerance_on_fresh_inputs() -> Result<()> {
    let mut in_integers = 0;
    let count = std::env::var("GRAPHS").map_or(24, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut rng = StdRng::seed_from_u64(seed);
        let matrices = (0..6)
            .map(|_| DynTensor::randn(&[WIDTH, WIDTH], &mut rng)? * 0.3)
            .collect::<Result<Vec<_>>>()?;
        let mut batch = || {
            let gains: Vec<f32> =
                (0..32).map(|_| 10_f32.powf(rng.random_range(-1.5..0.0))).collect();
            DynTensor::randn(&[32, WIDTH], &mut rng)?
                * DynTensor::from_vec(&[32, 1], gains)?.broadcast(&[32, WIDTH])?
        };
        let batches = (0..12).map(|_| batch()).collect::<Result<Vec<_>>>()?;
        let named: Vec<_> = batches.iter().map(|own| [("input", own.into())]).collect();
        let mut plan = DynPlan::from_fn(|x| hard_graph(seed, x, &matrices).unwrap(), &batches[0])?
            .quantize(&named[..8])?;
        let (report, summary) = (plan.accuracy(&named[8..])?, plan.summary());
        assert!(report.error() <= 0.04, "seed {seed}\n{summary}\n{report}");
        in_integers += summary
            .steps
            .iter()
            .filter(|step| step.has_int8_weights && step.dtype != DType::F32)
            .count();

        // The same by a plain measure, and on inputs that calibration never saw the like of.
        let (found, expected) = (
            plan.run(&named[8])?.get("output")?.to_tensor::<f32>()?,
            hard_graph(seed, batches[8].clone(), &matrices)?,
        );
        let spread = expected.clone().max()?.item()? - expected.clone().min()?.item()?;
        assert!(
            (found - expected)?.square()?.mean()?.sqrt()?.item()? <= 0.04 * spread,
            "seed {seed}"
        );
        for gain in [0.0, 1e-3, 1.0, 30.0] {
            let x = (&batches[9] * gain)?;
            let (found, expected) = (
                plan.run(&[("input", (&x).into())])?.get("output")?.to_tensor::<f32>()?,
                hard_graph(seed, x, &matrices)?,
            );
            let is_kept =
                |(found, expected): (&f32, f32)| found.is_finite() || !expected.is_finite();
            assert!(
                found.to_vec().iter().zip(expected.to_vec()).all(is_kept),
                "seed {seed}, gain {gain}\n{summary}"
            );
        }
    }
    assert!(in_integers as u64 >= count, "only {in_integers} layers are in integers");
    Ok(())
}
