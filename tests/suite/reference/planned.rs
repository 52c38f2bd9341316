//! Every case as a plan, against PyTorch.

use shapewise::prelude::*;
use shapewise::{Error, Result};

use super::{Case, cases, check_all};
use crate::common::{assert_close, widen};

/// The size of their output depends on values, or their case makes a layer of its inputs.
const REFUSED: [&str; 9] = [
    "nonzero",
    "masked_select",
    "unique",
    "unique_axis",
    "repeat_interleave_by",
    "batched_slice",
    "linear",
    "batch_norm_train",
    "batch_norm_eval",
];
const EAGER: [&str; 6] = ["inverse", "solve", "det", "eig", "eigh", "cross_entropy"];

fn check(case: &Case) -> Result<()> {
    let values: Vec<_> = case.inputs.iter().flat_map(DynTensor::to_vec).map(|x| x as f32).collect();
    // Other numbers than those it is run on, but the same indices.
    let example = values.iter().map(|&x| if x.fract() == 0.0 { x } else { x * 0.75 }).collect();
    let function = |flat: Tensor<s![Dyn]>| {
        let parts =
            flat.as_dyn().split(0, &case.inputs.iter().map(DynTensor::len).collect::<Vec<_>>());
        let shaped =
            |(part, input): (&DynTensor, &DynTensor<f64>)| part.reshape(input.sizes()).unwrap();
        let mut inputs: Vec<_> = parts.unwrap().iter().zip(&case.inputs).map(shaped).collect();
        case.output(&mut inputs).unwrap().flatten().unwrap().typed::<s![Dyn]>().unwrap()
    };
    let plan = Plan::from_fn(function, Tensor::from_vec(example)?);
    if REFUSED.contains(&case.op()) {
        assert!(matches!(plan, Err(Error::Unplannable { .. })), "{}", case.name);
        return Ok(());
    }
    let mut plan = plan?;
    let summary = plan.summary().to_string();
    assert!(EAGER.contains(&case.op()) || !summary.contains("eager"), "{}: {summary}", case.name);
    let output = plan.run(&values[..])?.as_slice().iter().map(|&x| x.into()).collect::<Vec<_>>();
    assert_close(&case.name, &output, &widen(&case.results[0]), 1e-5);
    Ok(())
}

#[test]
fn every_op_has_a_step_that_matches_pytorch() {
    check_all(cases(), check);
}
