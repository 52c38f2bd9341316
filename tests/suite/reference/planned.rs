//! Every case as a plan, against PyTorch.

use shapewise::prelude::*;
use shapewise::{Error, Result};

use super::{Case, cases, check_all, layers};
use crate::common::{assert_close, widen};

/// The size of their output depends on values.
const REFUSED: [&str; 6] =
    ["nonzero", "masked_select", "unique", "unique_axis", "repeat_interleave_by", "batched_slice"];
const EAGER: [&str; 5] = ["inverse", "solve", "det", "eig", "eigh"];

fn check(case: &Case) -> Result<()> {
    let has_weights =
        ["conv", "linear", "batch_norm"].iter().any(|name| case.op().starts_with(name));
    let (given, weights) = case.inputs.split_at(if has_weights { 1 } else { case.given_count() });
    let layer =
        layers::build(case, &mut weights.iter().map(DynTensor::cast).collect::<Result<Vec<_>>>()?);
    let values: Vec<_> = given.iter().flat_map(DynTensor::to_vec).map(|x| x as f32).collect();
    // Other numbers than those it is run on, but the same indices.
    let example = values.iter().map(|&x| if x.fract() == 0.0 { x } else { x * 0.75 }).collect();
    let function = |flat: Tensor<s![Dyn]>| {
        let parts =
            flat.as_dyn().split(0, &given.iter().map(DynTensor::len).collect::<Vec<_>>()).unwrap();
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
    let plan = Plan::from_fn(function, Tensor::from_vec(example)?);
    if REFUSED.contains(&case.op()) || case.op().ends_with("_train") {
        assert!(matches!(plan, Err(Error::Unplannable { .. })), "{}", case.name);
        return Ok(());
    }
    let mut plan = plan?;
    let has_eager_step = plan.summary().steps.iter().any(|step| step.is_eager);
    assert!(EAGER.contains(&case.op()) || !has_eager_step, "{} runs eagerly", case.name);
    let output = plan.run(&values[..])?.as_slice().iter().map(|&x| x.into()).collect::<Vec<_>>();
    assert_close(&case.name, &output, &widen(&case.results[0]), 1e-5);
    Ok(())
}

#[test]
fn every_op_has_a_step_that_matches_pytorch() {
    check_all(cases(), check);
}
