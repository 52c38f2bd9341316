//! Attention with a cache gives the results of the whole sequence, which `reference/` compares with PyTorch's.

use shapewise::Result;
use shapewise::prelude::*;

use crate::allocations::allocator_calls;
use crate::common::{assert_error, assert_panics, rng};

type Steps = Tensor<s![2, Dyn, 16]>;

fn steps(len: usize) -> Steps {
    Tensor::randn_shaped((Const, Dyn(len), Const), &mut rng())
}

fn seeded<M: Init>() -> M {
    let mut model = M::init(&mut rng());
    model.eval();
    model
}

/// `cached` must have room for 40 steps.
fn check(expected: Steps, cached: impl Fn(Steps) -> Steps) -> Result<()> {
    let (x, pieces) = (steps(40), [0..5, 5..6, 6..7, 7..9, 9..39, 39..40]);
    let plan = Plan::bounded(&cached, [steps(3), steps(32)])?;
    for mut plan in [plan.portable()?, plan.clone().with_threads(2), plan] {
        plan.run(&(steps(32) * f32::NAN))?;
        plan.reset();
        for piece in pieces.clone() {
            if piece.end == 40 {
                assert_error(plan.run(&steps(2)), "the cache has no room");
            }
            assert_close!(
                plan.run(&x.slice::<1>(piece.clone()))?.to_tensor(),
                expected.slice::<1>(piece)
            );
        }
    }
    for piece in pieces {
        assert_close!(cached(x.slice::<1>(piece.clone())), expected.slice::<1>(piece));
    }
    assert_panics(|| cached(steps(1)), "the cache has 40 of its 40 steps, and no room for 1 more");
    Ok(())
}

#[test]
fn each_attention_layer_decodes_eagerly_and_as_one_plan() -> Result<()> {
    let (x, causal, empty) =
        (steps(40), &AttentionMask::causal(), KvCache::<s![2, 4, 40, 4]>::default);
    let (layer, cache) = (seeded::<MultiheadAttention<16, 4>>(), empty());
    check(layer.forward((x.clone(), causal)), |x| layer.forward_cached(x, causal, &cache))?;
    let (layer, cache) = (seeded::<TransformerEncoderLayer<16, 4, 20>>(), empty());
    check(layer.forward((x.clone(), causal)), |x| layer.forward_cached(x, causal, &cache))?;
    let (layer, cache, memory, all) = (
        seeded::<TransformerDecoderLayer<16, 4, 20>>(),
        empty(),
        steps(3).tanh(),
        &AttentionMask::default(),
    );
    check(layer.decode(x.clone(), &memory, causal, all), |x| {
        layer.decode_cached(x, &memory, causal, all, &cache)
    })?;
    let (layer, cache) = (
        seeded::<GroupedQueryAttention<16, 4, 2>>().with_rotary(Rotary::default()),
        KvCache::<s![2, 2, 40, 4]>::default(),
    );
    check(layer.forward((x, causal)), |x| layer.forward_cached(x, causal, &cache))
}

#[test]
fn a_mask_has_a_key_for_each_step_that_the_cache_has_room_for() -> Result<()> {
    let mask = AttentionMask::causal()
        .ignoring_keys(&Tensor::<s![2, 40], bool>::from_fn(|at| at % 7 == 3));
    let (layer, cache) =
        (seeded::<MultiheadAttention<16, 4>>(), KvCache::<s![2, 4, 40, 4]>::default());
    check(layer.forward((steps(40), &mask)), |x| layer.forward_cached(x, &mask, &cache))
}

#[test]
fn a_plan_keeps_one_copy_of_its_cache_and_allocates_nothing() -> Result<()> {
    let (layer, cache) =
        (seeded::<MultiheadAttention<16, 4>>(), KvCache::<s![2, 4, 1000, 4]>::default());
    let (x, mut plan) = (
        steps(1),
        Plan::from_fn(|x| layer.forward_cached(x, &AttentionMask::causal(), &cache), steps(1))?,
    );
    assert_eq!(allocator_calls(|| assert!(plan.run(&x).is_ok())), 0);
    let summary = plan.summary();
    assert!(summary.state_bytes < 257_000 && summary.arena_bytes < 4000, "{summary}");
    Ok(())
}

#[test]
fn no_gradient_flows_through_a_cache() {
    let (layer, cache) =
        (seeded::<MultiheadAttention<16, 4>>(), KvCache::<s![2, 4, 9, 4]>::default());
    let y = layer.forward_cached(steps(2), &AttentionMask::causal(), &cache);
    assert_error(y.sum().into_dyn().backward(), "train on whole sequences");
}
