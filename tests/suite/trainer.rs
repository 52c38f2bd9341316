//! Ordinary training programs that could go wrong in silence.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_close, assert_panics, counting, rng};

#[derive(Module, Sequential, Clone)]
struct Net {
    body: Linear<2, 8>,
    norm: BatchNorm1d<8>,
    dropout: Dropout,
    head: Linear<8, 1>,
}

fn loaded<M: Init>() -> M {
    let file = tempfile::NamedTempFile::new().unwrap();
    M::init(&mut rng()).save(&file).and_then(|()| M::load(&file)).unwrap()
}

fn trainer<M: Module>(model: M) -> Trainer<M, Adam> {
    Trainer::new(model, Adam::new(0.01), ChaCha12Rng::seed_from_u64(0))
}

fn loss(net: &Net) -> Tensor<s![]> {
    net.forward(counting::<s![4, 2]>()).square().mean()
}

fn bytes<M: Module, O: Optimizer>(trainer: &Trainer<M, O>) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    trainer.checkpoint().unwrap().save(&file).unwrap();
    std::fs::read(file.path()).unwrap()
}

fn drops(dropout: &Dropout) -> bool {
    dropout.forward(Tensor::<s![64]>::ones()).min().item() == 0.0
}

#[test]
fn a_loaded_model_trains_unless_a_mode_was_chosen() -> Result<()> {
    let after_a_step = |prepare: fn(&mut Net)| {
        let mut trainer = trainer(loaded::<Net>().clone());
        prepare(&mut trainer.model);
        let _ = trainer.evaluate(loss);
        trainer.step(loss);
        [
            trainer.model.norm.running_mean.get().abs().max().item() > 0.0,
            drops(&trainer.model.dropout),
        ]
    };
    assert_eq!(after_a_step(|_| {}), [true, true]);
    assert_eq!(after_a_step(|net| net.eval()), [false, false]);
    assert_eq!(after_a_step(|net| net.dropout.eval()), [true, false]);
    assert_eq!(after_a_step(|net| net.freeze("norm.*").unwrap()), [false, true]);
    assert_eq!(after_a_step(|net| net.freeze(["norm.weight", "norm.bias"]).unwrap()), [true, true]);
    Ok(())
}

#[test]
fn a_loaded_layer_of_ones_own_trains_too() {
    #[derive(Module)]
    struct Own {
        linear: Linear<1, 1>,
        mode: Mode,
    }
    let mut model = loaded::<(Own, Own, Mode)>();
    let error = |model: &(Own, Own, Mode)| model.0.linear.bias.sum();
    let gradients = error(&model).backward();
    assert_panics(|| Sgd::new(0.1).step(&mut model, &gradients), r#""0.mode" is set to predict"#);
    model.1.eval();
    let mut trainer = trainer(model);
    trainer.step(error);
    assert_eq!(
        [trainer.model.0.mode, trainer.model.1.mode, trainer.model.2],
        [Mode::Train, Mode::Eval, Mode::Train]
    );
}

#[test]
fn a_loop_of_ones_own_must_choose_a_mode_if_that_matters() {
    let (mut net, mut sgd) = (loaded::<Net>(), Sgd::new(0.1));
    let (before, gradients) = (net.head.weight.to_vec(), loss(&net).backward());
    assert_panics(|| sgd.step(&mut net, &gradients), "call `train()`");
    assert_eq!(net.head.weight.to_vec(), before);
    for mode in [Mode::Eval, Mode::Train] {
        net.set_mode(mode);
        let gradients = loss(&net).backward();
        sgd.step(&mut net, &gradients);
    }
    // Its dropout has a rate of 0.
    let mut lstm = loaded::<Lstm<2, 2, 2>>();
    let gradients = lstm.forward(Tensor::<s![1, 3, 2]>::ones()).sum().backward();
    sgd.step(&mut lstm, &gradients);
}

#[test]
fn a_loaded_models_masks_follow_the_users_seed() {
    let mask = |dropout: &Dropout| dropout.forward(Tensor::<s![64]>::ones()).to_vec();
    let by_trainer = |seed| {
        let mut model = loaded::<Dropout>();
        model.train();
        mask(&Trainer::new(model, Sgd::new(0.1), ChaCha12Rng::seed_from_u64(seed)).model)
    };
    let by_hand = |seed| {
        let mut model = loaded::<Dropout>();
        model.train();
        model.seed(&mut StdRng::seed_from_u64(seed));
        mask(&model)
    };
    assert!(by_trainer(1) == by_trainer(1) && by_trainer(1) != by_trainer(2));
    assert!(by_hand(1) == by_hand(1) && by_hand(1) != by_hand(2));
}

#[test]
fn clones_of_a_dropout_have_masks_of_their_own() {
    let kept = || vec![Dropout::init(&mut rng()); 4].forward(Tensor::<s![20000]>::ones()).ne(0.0);
    assert!((kept().cast::<f32>().mean().item() - 0.0625).abs() < 0.006);
    assert_eq!(kept().to_vec(), kept().to_vec());
}

#[test]
fn a_step_with_a_nan_is_skipped_and_leaves_no_trace() {
    let new = || trainer(Net::init(&mut rng())).with_curve(Curve::exponential(0.9));
    let bad_steps: [fn(&Net) -> Tensor<s![]>; 3] = [
        |net| net.forward(counting::<s![4, 2]>() / 0.0).mean(),
        // Only its gradient is no number.
        |net| loss(net) + (&net.head.bias * 0.0).sqrt().sum(),
        |net| (loss(net), net.norm.running_var.set(Tensor::full(f32::INFINITY))).0,
    ];
    let (mut clean, mut troubled) = (new(), new());
    for bad in bad_steps {
        assert!(troubled.step(bad).skipped);
        assert!(!clean.step(loss).skipped && !troubled.step(loss).skipped);
        assert!(bytes(&clean) == bytes(&troubled));
    }
    (0..10).for_each(|_| assert!(troubled.step(bad_steps[0]).skipped));
    assert_panics(|| troubled.step(bad_steps[0]), "11 steps in a row");
    assert_eq!(troubled.model.head.weight.to_vec(), clean.model.head.weight.to_vec());
}

#[test]
fn a_nan_in_a_loop_of_ones_own_is_refused_before_it_spreads() {
    let (mut net, before) = (Net::init(&mut rng()), Net::init(&mut rng()));
    let gradients = net.forward(counting::<s![4, 2]>() / 0.0).mean().backward();
    assert_panics(|| Sgd::new(0.1).step(&mut net, &gradients), "has a NaN or an infinity");
    assert_eq!(net.head.bias.to_vec(), before.head.bias.to_vec());
    assert_eq!(net.norm.running_mean.get().to_vec(), [0.0; 8]);
}

#[test]
fn a_trainer_clips_by_its_own_models_gradients() {
    let [own, other] = [0.0_f32; 2].map(|value| Param::new(Tensor::scalar(value)));
    let mut trainer =
        Trainer::new(own, Sgd::new(1.0), ChaCha12Rng::seed_from_u64(0)).with_max_norm(1.0);
    let report = trainer.step(|own| own * 2.0 + &other * 200.0);
    assert_eq!(report.gradient_norm, Some(2.0));
    assert!((trainer.model.item() + 1.0).abs() < 1e-5);
}

#[test]
fn an_optimisers_memory_follows_a_replaced_parameter() -> Result<()> {
    let replacements: [fn(&mut Net) -> Option<Net>; 4] = [
        |_| None,
        |net| (net.head = net.head.clone(), None).1,
        |net| (*net = net.clone(), None).1,
        |net| Some(std::mem::replace(net, net.clone())),
    ];
    let (file, mut weights) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    for replace in replacements {
        let mut trainer = trainer(Net::init(&mut rng()));
        trainer.model.dropout.eval();
        (0..3).for_each(|_| drop(trainer.step(loss)));
        let _old = replace(&mut trainer.model);
        trainer.checkpoint()?;
        trainer.step(loss);
        trainer.checkpoint()?.save(&file)?;
        let _older = replace(&mut trainer.model);
        trainer.resume(&file)?;
        trainer.step(loss);
        assert_eq!(
            trainer.optimizer.state_dict(&trainer.model)?.get::<i64>("step/head.bias")?.item()?,
            5
        );
        weights.push(trainer.model.head.weight.to_vec());
    }
    assert!(weights.iter().all(|each| *each == weights[0]));
    Ok(())
}

#[test]
fn one_optimiser_keeps_two_models_with_the_same_keys_apart() {
    let (mut sgd, mut pair) = (
        Sgd::new(1.0).with_momentum(0.5),
        [0.0_f32; 2].map(|value| Param::new(Tensor::scalar(value))),
    );
    for _ in 0..2 {
        for (model, slope) in pair.iter_mut().zip([1.0, 10.0]) {
            let gradients = (&*model * slope).backward();
            sgd.step(model, &gradients);
        }
        pair = pair.clone();
    }
    assert_eq!(pair.map(|model| model.item()), [-2.5, -25.0]);
}

#[test]
fn a_clone_that_takes_a_parameters_gradient_is_refused() {
    type Model = (Linear<1, 1>, Option<Param<s![1]>>);
    type Bias = fn(&Model) -> Tensor<s![1]>;
    let biases: [Bias; 4] = [
        |model| &model.1.clone().unwrap() + 0.0,
        |model| &model.1.as_ref().cloned().unwrap() + 0.0,
        |model| &model.1.as_ref().unwrap().to_owned() + 0.0,
        |model| model.0.clone().forward(Tensor::<s![1]>::ones()),
    ];
    for bias in biases {
        let mut trainer = trainer((Linear::init(&mut rng()), Some(Param::new(Tensor::zeros()))));
        let sum = |model: &Model, bias| {
            (model.0.forward(Tensor::<s![1]>::ones()) + &bias as &Tensor<s![1]>).sum()
        };
        assert_panics(|| trainer.step(|model| sum(model, bias(model))), "the loss used a clone of");
        trainer.step(|model| sum(model, no_grad(|| bias(model))));
    }
}

#[test]
fn a_schedule_keeps_what_a_plateau_took_off() -> Result<()> {
    let (mut weight, mut sgd) = (Param::new(Tensor::scalar(0.0_f32)), Sgd::new(1.0));
    let mut schedule = Schedule::new(&mut sgd, Curve::warm_up(2, 0.25));
    let (mut plateau, mut rates) =
        (ReduceOnPlateau::new().with_factor(0.5).with_patience(2), Vec::new());
    for _ in 0..8 {
        rates.push(sgd.learning_rate());
        plateau.step(&mut sgd, 1.0);
        schedule.step(&mut sgd);
    }
    assert_eq!(rates, [0.25, 0.625, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25]);

    // Also through a rate of 0, and a checkpoint there.
    let (curve, mut sgd) = (Curve::from_fn(|step| f64::from(step != 1)), Sgd::new(1.0));
    let mut schedule = Schedule::new(&mut sgd, curve.clone());
    sgd.set_learning_rate(0.5);
    schedule.step(&mut sgd);
    let checkpoint = Checkpoint::new(&weight, &sgd, &[("schedule", &schedule)])?;
    let mut schedule = Schedule::new(&mut sgd, curve);
    checkpoint.restore(&mut weight, &mut sgd, &mut [("schedule", &mut schedule)])?;
    schedule.step(&mut sgd);
    assert_eq!(sgd.learning_rate(), 0.5);
    Ok(())
}

#[test]
fn a_constant_measure_never_improves_whatever_its_sign() {
    for (measure, maximize) in [(2.5, false), (-2.5, false), (2.5, true), (-2.5, true)] {
        let mut plateau =
            ReduceOnPlateau::new().with_factor(0.5).with_patience(1).with_maximize(maximize);
        let mut sgd = Sgd::new(1.0);
        (0..7).for_each(|_| plateau.step(&mut sgd, measure));
        assert_eq!(sgd.learning_rate(), 0.125);
    }
}

#[test]
fn an_accumulated_step_is_the_step_of_one_large_batch() -> Result<()> {
    // The middle batch has only labels that are ignored.
    let data = Dataset::new((counting::<s![5, 2]>(), Tensor::from([1, 0, -100, -100, 2])))?;
    let results = [5, 2].map(|size| {
        let model = Linear::<2, 3>::init(&mut rng());
        let mut trainer = Trainer::new(model, Sgd::new(0.1), ChaCha12Rng::seed_from_u64(0));
        let report = trainer.accumulated_step(data.batches(Dyn(size)), |model, (x, labels)| {
            loss::CrossEntropy::new().of(&model.forward(x), &labels)
        });
        let counted = trainer.accumulated_step(data.batches(Dyn(size)), |model, (x, labels)| {
            (model.forward(x).square().mean(), labels.len())
        });
        [vec![report.loss, counted.loss], trainer.model.weight.cast().to_vec()].concat()
    });
    assert_close("the losses and the weights", &results[1], &results[0], 1e-5);
    Ok(())
}
