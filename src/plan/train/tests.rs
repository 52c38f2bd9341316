//! Planned steps of random graphs against eager ones.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::plan::testing::{kinds, random, random_graph, with_weights};
use crate::prelude::*;
use crate::simd::Level;

type Weights = Vec<Param<s![Dyn]>>;
type Images = Tensor<s![Dyn, Dyn, Dyn, Dyn]>;

fn initial(seed: u64, x: &Images) -> Weights {
    let all = Rc::new(RefCell::new(vec![Param::new(Tensor::from_vec(vec![1.0]).unwrap())]));
    let noted = Rc::clone(&all);
    let note = move |own: DynTensor| {
        Tensor::from_vec(own.to_vec())
            .map(|flat| (noted.borrow_mut().push(Param::new(flat)), own).1)
    };
    with_weights(Box::new(note), || random_graph(seed, x.as_dyn().clone())).unwrap();
    all.take()
}

fn loss(seed: u64, weights: &Weights, x: Images) -> Tensor<()> {
    let mut each = Vec::from_iter(weights.iter().map(|own| own.as_dyn().clone())).into_iter();
    let gain = each.next().unwrap().reshape(&[]).unwrap().broadcast(x.sizes()).unwrap();
    let next = move |own: DynTensor| each.next().unwrap().reshape(own.sizes());
    let outputs =
        with_weights(Box::new(next), || random_graph(seed, (x.as_dyn() * &gain)?)).unwrap();
    let each = outputs
        .into_iter()
        .map(|own| (own * 0.5).unwrap().sin().unwrap().mean().unwrap().typed::<()>().unwrap());
    each.fold(gain.mean().unwrap().typed::<()>().unwrap(), |sum, own| sum + own)
}

/// A large `eps` keeps a gradient that is only rounding from moving its weight.
fn optimizer(seed: u64) -> Box<dyn Optimizer> {
    let group = || Group::new("1").with_learning_rate(3e-4).with_weight_decay(0.3);
    match seed % 7 {
        0 => Box::new(Sgd::new(2e-3)),
        1 => {
            Box::new(Sgd::new(1e-3).with_momentum(0.8).with_dampening(0.3).with_weight_decay(0.01))
        }
        2 => Box::new(
            Sgd::new(1e-3).with_nesterov_momentum(0.8).with_maximize(true).with_group(group()),
        ),
        3 => Box::new(Adam::new(1e-3).with_eps(0.1).with_weight_decay(0.1).with_amsgrad(true)),
        4 => Box::new(AdamW::new(1e-3).with_eps(0.1).with_group(group())),
        5 => Box::new(RmsProp::new(2e-4).with_eps(0.1)),
        _ => Box::new(RmsProp::new(1e-4).with_eps(0.1).with_momentum(0.5).with_centered(true)),
    }
}

fn values(weights: &Weights) -> Vec<f32> {
    weights.iter().flat_map(|own| own.to_vec()).collect()
}

#[test]
fn twenty_planned_steps_of_random_graphs_give_the_weights_of_eager_ones() {
    let (levels, mut found) = (Level::all(), BTreeSet::new());
    for seed in 0..std::env::var("GRAPHS").map_or(42, |count| count.parse().unwrap()) {
        let mut rng = StdRng::seed_from_u64(seed);
        let x: Images = random(&[1..4, 1..12, 1..7, 1..7].map(|range| rng.random_range(range)))
            .typed()
            .unwrap();
        let trainer = || {
            let weights = initial(seed, &x);
            let optimizer = optimizer(if weights.len() > 1 { seed } else { 0 });
            let own = Trainer::new(weights, optimizer, ChaCha12Rng::seed_from_u64(0))
                .with_curve(Curve::one_cycle(20));
            if seed % 3 == 0 { own.with_max_norm(0.8) } else { own }
        };
        let batch = |step: usize| x.clone() * (1.0 + step as f32 / 40.0);
        let (mut eager, start) = (trainer(), values(&initial(seed, &x)));
        (0..20).for_each(|step| {
            assert!(!eager.step(|weights| loss(seed, weights, batch(step))).skipped)
        });

        let [plain, tight] = [false, true].map(|is_tight| {
            let mut trainer = trainer();
            levels[seed as usize % levels.len()].pretend(|| {
                let mut plan =
                    trainer.compile(|weights, x| loss(seed, weights, x), x.zeros_like()).unwrap();
                if is_tight {
                    // As much as can be is computed again, in memory that starts as NaN.
                    let (step, executor) = (&plan.compiled.step, &mut plan.compiled.executor);
                    let program =
                        super::super::lower::lower_training(step, executor.program.target, Some(0))
                            .unwrap();
                    let mut other = super::Executor::new(program.into(), 3).unwrap();
                    other.state.copy_from_slice(&executor.state);
                    other.arena.fill(0xff);
                    other.scratch.fill(0xff);
                    *executor = other;
                }
                (0..20).for_each(|step| {
                    assert!(!plan.step(&batch(step)).unwrap().skipped, "seed {seed}")
                });
                found.extend(kinds(&plan.compiled.executor.program));
            });
            values(&trainer.model)
        });
        assert_eq!(plain, tight, "seed {seed}");
        let expected = values(&eager.model);
        let furthest =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        let (error, moved) = (furthest(&plain, &expected), furthest(&start, &expected));
        assert!(
            moved > 1e-4 && error < 1e-3 * moved + 5e-7,
            "seed {seed}: off by {error}, of {moved}"
        );
    }
    for kind in [
        "ConvWeightGradient",
        "DepthwiseWeightGradient",
        "TransposedConv",
        "MaxPoolGradient",
        "AvgPoolGradient",
        "PadGradient",
    ] {
        assert!(found.contains(kind), "{kind} is not in {found:?}");
    }
}
