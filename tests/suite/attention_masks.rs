//! Masks that could be read in two ways.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_panics, rng};

#[test]
fn causal_queries_are_the_last_positions() -> Result<()> {
    let (mask, values) = (AttentionMask::causal(), Tensor::from([[1.0_f32], [2.0], [6.0]]));
    let (query, keys) = (Tensor::<s![1, 1]>::ones(), Tensor::<s![3, 1]>::ones());
    assert!((query.attention(&keys, &values, &mask, None).item() - 3.0).abs() < 1e-6);
    let many = Tensor::<s![4, 1]>::ones();
    let mut plan = Plan::from_fn(
        |many: Tensor<s![4, 1]>| many.attention(&keys, &values, &mask, None),
        Tensor::zeros(),
    )?;
    for found in [
        plan.run(&many)?.to_vec(),
        many.attention_weights(&keys, &mask, None).matmul(&values).to_vec(),
    ] {
        assert_eq!(found[..3], [0.0, 1.0, 1.5]);
    }

    let (layer, x) =
        (MultiheadAttention::<4, 2>::init(&mut rng()), Tensor::<s![2, 5, 4]>::randn(&mut rng()));
    let cached = layer.attend(&x.narrow::<1, 2>(3), &x, &x, &mask);
    assert!((layer.forward((x, &mask)).narrow::<1, 2>(3) - cached).abs().max().item() < 1e-6);
    Ok(())
}

#[test]
fn a_mask_that_may_start_with_the_batch_is_refused() {
    let (layer, x) =
        (MultiheadAttention::<4, 2>::init(&mut rng()), Tensor::<s![2, 2, 4]>::randn(&mut rng()));
    let run = |allowed: DynTensor<bool>| {
        layer.forward((x.clone(), &AttentionMask::default().allowing(allowed)))
    };
    let by_key = Tensor::from([[true, false], [false, true]]);
    let by_sample = by_key.unsqueeze::<1>().broadcast::<s![2, 2, 2]>();
    assert_panics(
        || run(by_sample.clone().into()),
        "to [2, 1, 2, 2] if it is, or else to [1, 2, 2, 2]",
    );
    assert_panics(|| run(by_key.clone().into()), "to [2, 1, 1, 2] if it is");
    let expected = layer.forward((x.clone(), &AttentionMask::default().ignoring_keys(&!by_key)));
    assert_eq!(run(by_sample.unsqueeze::<1>().into()).to_vec(), expected.to_vec());
}
