//! What users can choose about quantization, and what it reports.

use std::sync::{Arc, Mutex};

use shapewise::io::Pattern;
use shapewise::plan::{QuantizeOptions, in_f32};
use shapewise::prelude::*;
use shapewise::{DType, Result};

use crate::common::{assert_error, rng};
use crate::quantized::{error, samples, steps, unchecked};

#[derive(Module, Sequential)]
#[input(s![4, 8])]
struct Net {
    stem: (Linear<8, 16>, BatchNorm1d<16>, Relu),
    blocks: [(Linear<16, 16>, Relu); 2],
    head: Linear<16, 3>,
}

type Compiled = Plan<Tensor<s![4, 8]>, Tensor<s![4, 3]>>;

fn compiled() -> Result<(Net, Compiled)> {
    let mut net = Net::init(&mut rng());
    net.eval();
    Plan::compile(&net, Tensor::zeros()).map(|plan| (net, plan))
}

fn layer_types(plan: &Compiled) -> Vec<DType> {
    plan.summary()
        .steps
        .iter()
        .filter(|step| step.name.starts_with("linear"))
        .map(|step| step.dtype)
        .collect()
}

#[test]
fn layers_are_chosen_by_their_paths() -> Result<()> {
    use DType::{F32, I8};
    let ((net, plan), batches, file) =
        (compiled()?, samples(8), tempfile::NamedTempFile::new().unwrap());
    let floats = |pattern: Pattern| unchecked().with_float_layers(pattern);
    assert_error(
        plan.quantize_with(&batches, &floats("head".into())),
        "call `with_paths` on the plan",
    );
    assert_error(
        plan.clone().with_paths(&Net::init(&mut rng())),
        "none of this model's parameters",
    );

    plan.with_paths(&net)?.save(&file)?;
    let plan = Compiled::load(&file)?;
    for (pattern, expected) in [
        (Pattern::from("head"), [I8, I8, I8, F32]),
        (Pattern::from(["head.*", "stem.1"]), [F32, I8, I8, F32]),
        (Pattern::from("*").except("blocks.1.0"), [F32, F32, I8, F32]),
    ] {
        assert_eq!(layer_types(&plan.quantize_with(&batches, &floats(pattern))?), expected);
    }
    assert_error(
        plan.quantize_with(&batches, &floats("haed".into())),
        r#"the pattern "haed" matches no key"#,
    );
    let report = plan.quantize(&batches)?.accuracy(&batches)?.to_string();
    assert!(report.contains("blocks.1.0: linear + relu"), "{report}");
    Ok(())
}

#[test]
fn a_region_stays_in_f32() -> Result<()> {
    let ((net, _), batches) = (compiled()?, samples(8));
    let forward = |x: Tensor<_>| {
        let x = net.stem.forward(x);
        net.head
            .forward(net.blocks[1].forward(in_f32(|| net.blocks[0].forward(in_f32(|| x.tanh())))))
    };
    let plan = Plan::from_fn(forward, Tensor::zeros())?.quantize_with(&batches, &unchecked())?;
    assert_eq!(layer_types(&plan), [DType::I8, DType::F32, DType::I8, DType::I8]);
    Ok(())
}

#[test]
fn ranges_can_be_set_by_hand() -> Result<()> {
    let ((net, plan), batches) = (compiled()?, samples(8));
    let (plan, loud) = (plan.with_paths(&net)?, &batches[0] * 4.0);
    let wide = unchecked()
        .with_range("input", -12.0..=12.0)
        .with_range("stem.*", 0.0..=8.0)
        .with_range(["blocks.*", "head"], -4.0..=4.0);
    let [calibrated, by_hand] = [unchecked(), wide].map(|options| {
        error(
            plan.quantize_with(&batches, &options).unwrap().run(&loud).unwrap().to_tensor(),
            &net.forward(loud.clone()),
        )
    });
    assert!(by_hand < 0.1 && calibrated > 2.0 * by_hand, "{calibrated} {by_hand}");
    assert_error(
        plan.quantize_with(&batches, &unchecked().with_range("input", 1.0..=1.0)),
        "the range from 1 to 1 is empty",
    );
    Ok(())
}

#[test]
fn a_tighter_tolerance_raises_more() -> Result<()> {
    let ((_, plan), batches, mut last) = (compiled()?, samples(16), f64::INFINITY);
    assert_eq!(plan.quantize(&batches)?.summary().raised, []);
    for tolerance in [2e-3, 5e-4, 1e-5] {
        let tight =
            plan.quantize_with(&batches, &QuantizeOptions::default().with_tolerance(tolerance))?;
        let error = tight.accuracy(&batches)?.error();
        assert!(
            error <= tolerance && error <= last && !tight.summary().raised.is_empty(),
            "{}",
            tight.summary()
        );
        last = error;
        // Quantizing again starts afresh.
        assert_eq!(tight.quantize(&batches)?.summary(), plan.quantize(&batches)?.summary());
    }
    assert_error(
        plan.quantize_with(&batches, &QuantizeOptions::default().with_tolerance(f64::NAN)),
        "must be over 0",
    );
    assert_error(
        plan.quantize_with(&batches, &QuantizeOptions::default().with_activations(DType::U8)),
        "i8 or i16, not u8",
    );
    Ok(())
}

#[test]
fn activations_can_have_16_bits() -> Result<()> {
    let ((_, plan), batches) = (compiled()?, samples(8));
    let wide = plan.quantize_with(&batches, &unchecked().with_activations(DType::I16))?;
    assert_eq!(
        steps(&wide.summary())[..3],
        ["quantize: i16", "linear + batch_norm + relu: i16", "linear + relu: i16"]
    );
    let report = wide.accuracy(&batches)?;
    assert!(
        report.tensors.iter().all(|own| (own.dtype == DType::I8) == own.name.contains("weights")),
        "{report}"
    );
    assert!(
        report.tensors.iter().all(|own| own.dtype == DType::I8 || own.error < 1e-4),
        "{report}"
    );
    Ok(())
}

#[test]
fn progress_is_reported() -> Result<()> {
    let (lines, (_, plan)) = (Arc::new(Mutex::new(Vec::new())), compiled()?);
    let sink = Arc::clone(&lines);
    let options = QuantizeOptions::default()
        .with_progress(move |progress| sink.lock().unwrap().push(progress.to_string()));
    plan.quantize_with(&samples(5), &options)?;
    let lines = lines.lock().unwrap();
    assert!(
        lines.contains(&"calibrating: 3 of 5".to_owned())
            && lines.last().unwrap() == "checking the plan: 5 of 5",
        "{lines:?}"
    );
    Ok(())
}

#[test]
fn the_report_counts_changed_classes_at_each_position() -> Result<()> {
    let (net, batches) =
        (<(Linear<8, 32>, Gelu, Linear<32, 300>)>::init(&mut rng()), samples::<s![2, 25, 8]>(4));
    let mut scores = Plan::compile(&net, Tensor::zeros())?.quantize(&batches)?;
    let tokens = Plan::from_fn(|x| net.forward(x).argmax_axis::<2>(), Tensor::zeros())?
        .quantize(&batches)?;
    let (mut changed, mut largest) = (0, 0.0_f32);
    for batch in &batches {
        let (found, expected) = (scores.run(batch)?.to_tensor(), net.forward(batch.clone()));
        largest = largest.max((&found - &expected).abs().max().item());
        changed += found
            .argmax_axis::<2>()
            .to_vec()
            .iter()
            .zip(expected.argmax_axis::<2>().to_vec())
            .filter(|(a, b)| *a != b)
            .count();
    }
    for report in [scores.accuracy(&batches)?, tokens.accuracy(&batches)?] {
        assert!(
            changed > 0 && report.outputs[0].top_class_changes == Some(changed as f64 / 200.0),
            "{changed}\n{report}"
        );
        assert!((report.outputs[0].largest_difference - f64::from(largest)).abs() < 1e-5);
        assert!(report.to_string().contains("% along axis 2"), "{report}");
    }

    let mut rng = StdRng::seed_from_u64(0);
    let net = <(Conv1d<2, 3, 3>, Relu)>::init(&mut rng);
    let signals = Vec::from_iter((0..8).map(|_| Tensor::<s![1, 2, 20]>::randn(&mut rng)));
    let frames = Plan::compile(&net, signals[0].clone())?.quantize(&signals)?;
    assert_eq!(frames.accuracy(&signals)?.outputs[0].class_axis, Some(1));
    Ok(())
}

#[test]
fn the_step_before_a_logarithm_is_blamed() -> Result<()> {
    let (first, last) = <(Linear<8, 8>, Linear<8, 4>)>::init(&mut rng());
    let batches = samples::<s![16, 8]>(4);
    let plan =
        Plan::from_fn(|x| last.forward((first.forward(x).abs() + 1e-6).ln()), Tensor::zeros())?;
    let int8 = plan.quantize_with(&batches, &unchecked())?;
    let before = int8.accuracy(&batches)?;
    assert!(
        before.worst() == Some(0)
            && int8.keep_in_f32(before.worst())?.accuracy(&batches)?.error() < before.error() / 3.0,
        "{before}"
    );
    Ok(())
}
