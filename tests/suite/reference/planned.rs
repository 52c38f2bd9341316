//! Every case as a plan, against PyTorch.

use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;
use shapewise::{DType, Error, Result};

use super::{Case, cases, check_all, layers};
use crate::common::{assert_close, widen};

/// The size of their output depends on values.
const REFUSED: [&str; 6] =
    ["nonzero", "masked_select", "unique", "unique_axis", "repeat_interleave_by", "batched_slice"];
const EAGER: [&str; 5] = ["inverse", "solve", "det", "eig", "eigh"];

type Flat = Tensor<s![Dyn]>;

/// The plan of `case` on its inputs in a row, which first go through `before`, and those inputs.
fn plan(case: &Case, before: fn(Flat) -> Flat) -> Result<(Plan<Flat, Flat>, Vec<f32>)> {
    let has_weights =
        ["conv", "linear", "batch_norm"].iter().any(|name| case.op().starts_with(name));
    let (given, weights) = case.inputs.split_at(if has_weights { 1 } else { case.given_count() });
    let layer =
        layers::build(case, &mut weights.iter().map(DynTensor::cast).collect::<Result<Vec<_>>>()?);
    let values: Vec<_> = given.iter().flat_map(DynTensor::to_vec).map(|x| x as f32).collect();
    // Other numbers than those it is run on, but the same indices.
    let example = values.iter().map(|&x| if x.fract() == 0.0 { x } else { x * 0.75 }).collect();
    let function = |flat: Flat| {
        let parts = before(flat)
            .as_dyn()
            .split(0, &given.iter().map(DynTensor::len).collect::<Vec<_>>())
            .unwrap();
        let parts = parts.iter().zip(given).map(|(part, input)| part.reshape(input.sizes()));
        let inputs: Vec<_> =
            parts.chain(weights.iter().map(DynTensor::cast)).map(Result::unwrap).collect();
        layer
            .as_ref()
            .map_or_else(|| case.output(&mut inputs.clone()), |layer| layer(&inputs))
            .unwrap()
            .flatten()
            .unwrap()
            .typed::<s![Dyn]>()
            .unwrap()
    };
    Ok((Plan::from_fn(function, Tensor::from_vec(example)?)?, values))
}

fn check(case: &Case) -> Result<()> {
    let plan = plan(case, |flat| flat);
    if REFUSED.contains(&case.op()) || case.op().ends_with("_train") {
        assert!(matches!(plan, Err(Error::Unplannable { .. })), "{}", case.name);
        return Ok(());
    }
    let (mut plan, values) = plan?;
    let has_eager_step = plan.summary().steps.iter().any(|step| step.is_eager);
    assert!(EAGER.contains(&case.op()) || !has_eager_step, "{} runs eagerly", case.name);
    // For `onnx_exported.py`, which has ONNX Runtime run them.
    if let Some(folder) = std::env::var_os("SAVE_PLANS") {
        let (path, mut inputs) = (
            std::path::Path::new(&folder)
                .join(format!("{:.80}", case.name.replace(['/', '.'], "_"))),
            StateDict::new(),
        );
        inputs.insert("input", Flat::from_vec(values.clone())?);
        plan.save(path.with_extension("plan"))
            .or_else(|error| if EAGER.contains(&case.op()) { Ok(()) } else { Err(error) })?;
        inputs.save_npz(path.with_extension("npz"))?;
    }
    let output = plan.run(&values[..])?.as_slice().iter().map(|&x| x.into()).collect::<Vec<_>>();
    assert_close(&case.name, &output, &widen(&case.results[0]), 1e-5);
    Ok(())
}

#[test]
fn every_op_has_a_step_that_matches_pytorch() {
    check_all(cases(), check);
}

/// After a layer, so that the op finds integers.
fn check_quantized(case: &Case) -> Result<()> {
    let layer = |flat: Flat| flat.unsqueeze::<1>().matmul(&Tensor::from([[1.0]])).squeeze::<1>();
    let (plan, values) = match plan(case, layer) {
        Ok((plan, values)) if !values.is_empty() && values.iter().all(|own| own.is_finite()) => {
            (plan, values)
        }
        _ => return Ok(()),
    };
    let expected = widen(plan.clone().run(&values)?.to_tensor().as_dyn());
    let largest =
        expected.iter().filter(|own| own.is_finite()).fold(0.0, |most, own| own.abs().max(most));
    let integers = QuantizeOptions::default().with_integers_only(true);
    for (index, options) in
        [QuantizeOptions::default(), integers.clone(), integers.with_activations(DType::I16)]
            .iter()
            .enumerate()
    {
        let mut plan = match plan.quantize_with([&values], options) {
            Err(Error::Op { op: "quantize", .. }) if index > 0 => continue,
            other => other?,
        };
        let found = plan.run(&values)?.to_vec();
        let differences = found
            .iter()
            .zip(&expected)
            .filter(|own| own.1.is_finite())
            .map(|(&a, b)| (f64::from(a) - b).powi(2));
        let error = (differences.sum::<f64>() / expected.len().max(1) as f64).sqrt();
        assert!(
            error <= 0.08 * largest + 1e-5,
            "{}, {options:?}: {error} of {largest}\n{}",
            case.name,
            plan.summary()
        );
    }
    Ok(())
}

#[test]
#[ignore = "`.ci/run thorough` runs it"]
fn every_op_can_be_quantized() {
    check_all(cases(), check_quantized);
}
