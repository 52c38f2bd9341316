//! Fifty steps of each optimiser and schedule, against those of `fixtures/trajectories.py`.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_close, assert_panics, fixture, rng};
use crate::training::noise;

type Net = (Linear<4, 3, f64>, Tanh, Linear<3, 2, f64>);

fn model() -> Net {
    let mut net = Net::init(&mut rng());
    for (seed, key) in (0..).zip(net.state_dict().keys()) {
        net.update_parameters::<f64>(key, |_, old| noise(seed, old.sizes())).unwrap();
    }
    net
}

fn error(net: &Net, seed: i64) -> Tensor<s![], f64> {
    let x = noise((100 + seed) as u64, &[5, 4]).unwrap().typed::<s![5, 4]>().unwrap();
    loss::Mse::new().of(&net.forward(x.clone()), &x.narrow::<1, 2>(0).sin()).mean()
}

#[track_caller]
fn assert_path(name: &str, found: &[f64]) {
    let expected = StateDict::load(fixture("trajectories.safetensors")).unwrap().get::<f64>(name);
    assert_close(name, found, &expected.unwrap().to_vec(), 1e-11);
}

fn weights(net: &Net) -> Vec<f64> {
    let state = net.state_dict();
    state.keys().flat_map(|key| state.get::<f64>(key).unwrap().to_vec()).collect()
}

fn check(name: &str, mut step: impl FnMut(&mut Net, i64)) {
    let mut net = model();
    let after = |index| {
        step(&mut net, index);
        error(&net, -1).item()
    };
    let losses: Vec<_> = (0..50).map(after).collect();
    assert_path(name, &[losses, weights(&net)].concat());
}

#[test]
fn each_optimiser_matches_pytorch() {
    let optimizers: [(&str, &mut dyn Optimizer); 10] = [
        ("sgd", &mut Sgd::new(0.1)),
        (
            "sgd_dampened",
            &mut Sgd::new(0.1).with_momentum(0.8).with_dampening(0.3).with_weight_decay(0.01),
        ),
        ("sgd_nesterov", &mut Sgd::new(0.1).with_nesterov_momentum(0.8)),
        ("sgd_maximize", &mut Sgd::new(0.001).with_weight_decay(0.1).with_maximize(true)),
        ("adam", &mut Adam::new(0.02)),
        (
            "adam_set",
            &mut Adam::new(0.02)
                .with_betas(0.8, 0.7)
                .with_eps(1e-3)
                .with_weight_decay(0.1)
                .with_amsgrad(true),
        ),
        ("adamw", &mut AdamW::new(0.02)),
        (
            "adamw_set",
            &mut AdamW::new(0.02)
                .with_betas(0.8, 0.7)
                .with_eps(1e-3)
                .with_weight_decay(0.3)
                .with_amsgrad(true)
                .with_maximize(true),
        ),
        ("rms_prop", &mut RmsProp::new(0.01)),
        (
            "rms_prop_set",
            &mut RmsProp::new(0.01)
                .with_alpha(0.9)
                .with_eps(1e-3)
                .with_weight_decay(0.1)
                .with_momentum(0.5)
                .with_centered(true),
        ),
    ];
    for (name, optimizer) in optimizers {
        check(name, |net, index| {
            let gradients = error(net, index).backward();
            optimizer.step(net, &gradients);
        });
    }
}

#[test]
fn groups_freezing_and_clipping_match_pytorch() {
    let mut adam = AdamW::new(0.03)
        .with_weight_decay(0.5)
        .with_group(Group::new("0.*").with_learning_rate(0.003))
        .with_group(Group::new("*.bias").with_weight_decay(0.0));
    let mut schedule = Schedule::new(&mut adam, Curve::exponential(0.95));
    check("grouped", |net, index| {
        if (10..20).contains(&index) { net.freeze("0.weight") } else { net.unfreeze("*") }.unwrap();
        let mut gradients = error(net, index).backward();
        gradients.clip_value(0.1);
        adam.step(net, &gradients);
        schedule.step(&mut adam);
    });
}

#[test]
fn a_trainer_matches_pytorchs_loop() {
    let trainer =
        Trainer::new(model(), Sgd::new(0.2).with_momentum(0.5), ChaCha12Rng::seed_from_u64(0));
    let mut trainer = trainer.with_curve(Curve::cosine(50, 0.0)).with_max_norm(0.5);
    let after = |index: i64| {
        let (seeds, penalty) =
            ([2 * index, 2 * index + 1], trainer.model.2.bias.clone().square().sum().item());
        let expected =
            seeds.map(|seed| error(&trainer.model, seed).item() / 2.0).iter().sum::<f64>()
                + penalty;
        let report = trainer.accumulated_step(seeds, |net, seed| {
            ForwardContext::add_loss("penalty", net.2.bias.clone().square().sum());
            ForwardContext::monitor("seed", Tensor::scalar(seed));
            error(net, seed)
        });
        let found = [report.loss, report.values["penalty"], report.values["seed"]];
        assert_close("the report", &found, &[expected, penalty, 2.0 * index as f64 + 0.5], 1e-12);
        trainer.evaluate(|net| error(net, -1)).item()
    };
    let losses: Vec<_> = (0..50).map(after).collect();
    assert_path("trainer", &[losses, weights(&trainer.model)].concat());
}

#[test]
fn each_schedule_matches_pytorch() -> Result<()> {
    let curves = [
        ("lambda", Curve::from_fn(|step| 1.0 / (2 + step) as f64)),
        ("step", Curve::step(7, 0.5)),
        ("multi_step", Curve::multi_step(&[5, 20, 20, 41], 0.3)),
        ("exponential", Curve::exponential(0.9)),
        ("cosine", Curve::cosine(30, 0.01)),
        ("linear", Curve::linear(35, 0.9, 0.2)),
        ("one_cycle", Curve::one_cycle(50)),
        ("warm_restarts", Curve::warm_restarts(6, 2, 0.01)),
        ("even_restarts", Curve::warm_restarts(9, 1, 0.0)),
        ("warm_cosine", Curve::warm_up(10, 0.1).then(10, Curve::cosine(40, 0.0))),
    ];
    for (name, curve) in curves {
        let mut sgd = Sgd::new(0.5);
        let mut schedule = Schedule::new(&mut sgd, curve);
        assert_path(name, &[(); 50].map(|()| (sgd.learning_rate(), schedule.step(&mut sgd)).0));
    }

    let halving = || ReduceOnPlateau::new().with_factor(0.5);
    let plateaus = [
        ("plateau", ReduceOnPlateau::new()),
        (
            "plateau_set",
            halving()
                .with_patience(1)
                .with_threshold(0.05)
                .with_cooldown(2)
                .with_min_learning_rate(0.01),
        ),
        (
            "plateau_max",
            halving()
                .with_maximize(true)
                .with_patience(2)
                .with_threshold(0.1)
                .with_absolute_threshold(true)
                .with_eps(0.02),
        ),
    ];
    for (name, mut plateau) in plateaus {
        let (mut sgd, mut rates) = (Sgd::new(0.5), Vec::new());
        for (step, wobble) in (1..).zip(noise::<f64>(0, &[50])?.to_vec()) {
            rates.push(sgd.learning_rate());
            plateau.step(&mut sgd, wobble / 10.0 + 1.0 + 1.0 / f64::from(step * step));
        }
        assert!(rates[49] < 0.5);
        assert_path(name, &rates);
    }
    Ok(())
}

#[test]
fn a_group_that_matches_nothing_is_refused() {
    let mut net = model();
    let (gradients, mut sgd) =
        (error(&net, 0).backward(), Sgd::new(0.1).with_group(Group::new("head.*")));
    assert_panics(|| sgd.step(&mut net, &gradients), r#"the pattern "head.*" matches no key"#);
    assert_eq!(weights(&net), weights(&model()));
}
