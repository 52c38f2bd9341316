//! A trainer's step as a plan, against its eager step.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_close, assert_error, assert_panics, rng, widen};

type Labels = Tensor<s![6], i64>;
type Images = Tensor<s![6, 3, 12, 12]>;

#[rustfmt::skip]
type Net = (
    (Conv2d<3, 16, 3, 1, 1>, BatchNorm2d<16>, Relu, Dropout2d),
    Residual<(Conv2d<16, 16, 3, 1, 1>, GroupNorm<4, 16>, Gelu, Conv2d<16, 16, 3, 1, 1, 1, 16>)>,
    (Relu, MaxPool2d<2>, Conv2d<16, 8, 3, 2, 1>, Dropout, Flatten),
    (Linear<72, 40>, BatchNorm1d<40>, Tanh, Linear<40, 5>),
);

fn labels(step: usize) -> Labels {
    Tensor::from_fn(|at| ((at + step) % 5) as i64)
}

fn batch(step: usize) -> (Images, Labels) {
    (Tensor::randn(&mut StdRng::seed_from_u64(step as u64)), labels(step))
}

fn error(net: &Net, (x, labels): (Images, Labels)) -> Tensor<()> {
    let scores = net.forward(x);
    ForwardContext::add_loss("penalty", scores.clone().square().mean() * 0.01);
    ForwardContext::monitor("largest", scores.max());
    cross_entropy(&scores, &labels)
}

/// With this `eps`, a gradient that is only rounding moves no weight.
fn trainer<M: Module + Init>() -> Trainer<M, AdamW> {
    Trainer::new(
        M::init(&mut rng()),
        AdamW::new(3e-3).with_eps(1e-2),
        ChaCha12Rng::seed_from_u64(0),
    )
    .with_curve(Curve::warm_restarts(7, 2, 1e-4))
    .with_average(0.8)
}

/// Everything in a checkpoint, by its key.
fn contents(checkpoint: &Checkpoint) -> Vec<(String, Vec<f64>)> {
    let folder = tempfile::tempdir().unwrap();
    checkpoint.save(folder.path().join("run.safetensors")).unwrap();
    let all = StateDict::load(folder.path().join("run.safetensors")).unwrap();
    let numbers = |key: &str| {
        let integers = |_| all.get::<i64>(key).map(|own| widen(&own));
        all.get::<f64>(key).map(|own| own.to_vec()).or_else(integers).unwrap()
    };
    all.keys().map(|key| (key.to_owned(), numbers(key))).collect()
}

#[track_caller]
fn assert_same_run(found: &Checkpoint, expected: &Checkpoint) {
    let [found, expected] = [found, expected].map(contents);
    assert!(found.iter().map(|own| &own.0).eq(expected.iter().map(|own| &own.0)));
    found
        .iter()
        .zip(&expected)
        .for_each(|((key, found), (_, expected))| assert_close(key, found, expected, 3e-5));
}

/// Twenty steps each way, none of which is an eager one in the plan.
fn check<M: Module + Init, X>(
    loss: impl Fn(&M, X) -> Tensor<()> + Copy,
    batch: impl Fn(usize) -> X,
    step: impl Fn(&mut shapewise::plan::TrainingPlan<'_, M, AdamW, X>, &X) -> f64,
) -> Result<()>
where
    X: shapewise::plan::Tensors,
{
    let (mut eager, mut planned) = (trainer::<M>(), trainer::<M>());
    let mut plan = planned.compile(loss, batch(99))?;
    assert!(plan.summary().steps.iter().all(|step| !step.is_eager), "{}", plan.summary());
    for index in 0..20 {
        let expected = eager.step(|model| loss(model, batch(index))).loss;
        assert_close("the loss", &[step(&mut plan, &batch(index))], &[expected], 3e-5);
    }
    drop(plan);
    assert_same_run(&planned.checkpoint()?, &eager.checkpoint()?);
    Ok(())
}

#[test]
fn convolutions_norms_and_dropout_train_as_they_do_eagerly() -> Result<()> {
    check(error, batch, |plan, (x, labels)| plan.step((x, labels)).unwrap().loss)
}

#[test]
fn transformers_and_recurrent_layers_train_as_they_do_eagerly() -> Result<()> {
    #[derive(Module)]
    struct Reader {
        words: Embedding<11, 8>,
        dropping: TransformerEncoderLayer<8, 2, 12>,
        #[module(dropout = 0.0)]
        plain: TransformerEncoderLayer<8, 2, 12>,
        norm: RmsNorm<8>,
        lstm: Lstm<8, 20>,
        gru: Gru<20, 5>,
        #[module(init = Param::new(Tensor::ones()))]
        start: Param<s![1, 6, 5]>,
    }
    let loss = |own: &Reader, (words, labels): (Tensor<s![6, 7], i64>, Labels)| {
        let x = own.plain.forward(own.dropping.forward(own.words.forward(words)));
        let (x, _) = own.gru.forward((own.lstm.forward(own.norm.forward(x)), own.start.clone()));
        cross_entropy(&x.mean_axis::<1>(), &labels)
    };
    let batch = |step: usize| (Tensor::from_fn(|at| ((at * at + step) % 11) as i64), labels(step));
    check(loss, batch, |plan, (x, labels)| plan.step((x, labels)).unwrap().loss)
}

#[test]
fn a_penalty_on_a_gradient_trains_as_it_does_eagerly() -> Result<()> {
    type Critic = (Linear<4, 8>, BatchNorm1d<8>, Tanh, LayerNorm<8>, Linear<8, 1>);
    let loss = |critic: &Critic, x: Tensor<s![6, 4]>| {
        let x = x.tracked();
        critic.forward(x.clone()).sin().sum().grad_tracked(&x).square().mean() * 0.1
    };
    check(
        loss,
        |step| Tensor::randn(&mut StdRng::seed_from_u64(step as u64)),
        |plan, x| plan.step(x).unwrap().loss,
    )
}

#[test]
fn the_report_has_the_norm_and_the_layers_values() -> Result<()> {
    let [mut eager, mut planned] = [(); 2].map(|()| trainer::<Net>().with_max_norm(0.5));
    let (expected, (x, labels)) = (eager.step(|net| error(net, batch(0))), batch(0));
    let found = planned.compile(error, batch(1))?.step((&x, &labels))?.clone();
    let numbers = |own: &shapewise::train::StepReport| {
        [own.loss, own.gradient_norm.unwrap(), own.values["largest"], own.values["penalty"]]
    };
    assert!(numbers(&expected)[1] > 0.5);
    assert_close("the report", &numbers(&found), &numbers(&expected), 1e-5);
    assert_same_run(&planned.checkpoint()?, &eager.checkpoint()?);
    Ok(())
}

#[test]
fn the_bits_depend_on_no_thread_limit_or_resume() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let run = |threads: usize, share: usize, stop: Option<bool>| {
        let mut own = trainer::<Net>();
        if stop == Some(true) {
            own.resume(&path)?;
        }
        let plan = own.compile(error, batch(0))?.with_threads(threads)?;
        let summary = plan.summary();
        let limit = summary.state_bytes
            + threads * summary.scratch_bytes
            + summary.arena_bytes * share / 100;
        let mut plan = plan.with_memory_limit(limit)?;
        assert!(plan.summary().arena_bytes * 100 <= summary.arena_bytes * share);
        if stop == Some(false) {
            plan.resume(&path)?;
        }
        for step in plan.steps() as usize..8 {
            let (x, labels) = batch(step);
            plan.step((&x, &labels))?;
            if step == 3 && stop.is_none() {
                plan.checkpoint()?.save(&path)?;
            }
        }
        Result::<_>::Ok(contents(&plan.checkpoint()?))
    };
    let expected = run(1, 100, None)?;
    for (threads, share, stop) in
        [(3, 100, None), (1, 95, None), (1, 100, Some(true)), (2, 100, Some(false))]
    {
        assert!(run(threads, share, stop)? == expected, "{threads} threads, {share}%, {stop:?}");
    }
    Ok(())
}

#[test]
fn a_run_passes_between_eager_and_planned_steps() -> Result<()> {
    let (mut eager, mut mixed) = (trainer::<Net>(), trainer::<Net>());
    for step in 0..6 {
        let (x, labels) = batch(step);
        eager.step(|net| error(net, batch(step)));
        match step % 2 {
            0 => drop(mixed.step(|net| error(net, batch(step)))),
            _ => drop(mixed.compile(error, batch(0))?.step((&x, &labels))?),
        }
    }
    assert_same_run(&mixed.checkpoint()?, &eager.checkpoint()?);
    let scores = |net: &Net| widen(net.forward(batch(9).0).as_dyn());
    let mut plan = mixed.compile(error, batch(0))?;
    plan.swap_average().and(eager.swap_average())?;
    assert_close("the average", &plan.evaluate(scores), &eager.evaluate(scores), 1e-4);
    Ok(())
}

#[test]
fn a_step_that_is_not_finite_or_fails_changes_nothing() -> Result<()> {
    let [mut eager, mut planned] = [(); 2].map(|()| trainer::<Net>().with_max_skips(2));
    let mut plan = planned.compile(error, batch(0))?;
    for (step, factor) in [1.0, f32::NAN, 1.0, f32::INFINITY, f32::NAN, 1.0].into_iter().enumerate()
    {
        let (x, before) = (batch(step).0 * factor, contents(&plan.checkpoint()?));
        let skipped = eager.step(|net| error(net, (x.clone(), labels(step)))).skipped;
        assert_eq!(
            (plan.step((&x, &labels(step)))?.skipped, skipped),
            (factor != 1.0, factor != 1.0)
        );
        // After a second skip in a row, dropout goes on to other masks.
        assert_eq!(contents(&plan.checkpoint()?) == before, skipped && step != 4);
    }
    let (before, x) = (contents(&plan.checkpoint()?), batch(0).0);
    assert_error(plan.step((&x, &(labels(0) + 9))), "index");
    assert_error(plan.step((&[0.0; 3], &labels(0))), "3");
    assert!(contents(&plan.checkpoint()?) == before);
    assert_same_run(&plan.checkpoint()?, &eager.checkpoint()?);
    let x = x * f32::NAN;
    (0..2).try_for_each(|_| plan.step((&x, &labels(0))).map(drop))?;
    assert_error(plan.step((&x, &labels(0))), "3 steps in a row");
    Ok(())
}

#[test]
fn a_finite_loss_with_an_infinite_gradient_moves_no_layer() -> Result<()> {
    type Wide = (Linear<200, 300>, Linear<300, 200>);
    let mut own = trainer::<Wide>();
    let before = contents(&own.checkpoint()?);
    let loss =
        |net: &Wide, x: Tensor<s![2, 200]>| net.1.forward((net.0.forward(x) * 0.0).sqrt()).mean();
    let report = own.compile(loss, Tensor::ones())?.step(&Tensor::ones())?.clone();
    assert!(report.skipped && report.loss.is_finite() && contents(&own.checkpoint()?) == before);
    Ok(())
}

#[test]
fn the_gradient_of_a_wide_layer_is_never_whole_in_memory() -> Result<()> {
    type Wide = (Linear<200, 300>, Relu, Linear<300, 200>);
    let loss = |net: &Wide, x: Tensor<s![2, 200]>| net.forward(x).square().mean();
    assert!(
        trainer::<Wide>().compile(loss, Tensor::ones())?.summary().arena_bytes < 200 * 300 * 4 / 5
    );
    check(
        loss,
        |step| Tensor::randn(&mut StdRng::seed_from_u64(step as u64)),
        |plan, x| plan.step(x).unwrap().loss,
    )
}

#[test]
fn what_is_frozen_takes_no_gradient_state_or_activation() -> Result<()> {
    let [mut whole, mut eager, mut planned] = [(); 3].map(|()| trainer::<Net>());
    for own in [&mut eager, &mut planned] {
        own.model.freeze(["0.*", "1.*", "2.*"])?;
    }
    let (all, mut plan) =
        (whole.compile(error, batch(0))?.summary(), planned.compile(error, batch(0))?);
    let head = plan.summary();
    assert!(
        head.steps
            .iter()
            .all(|step| !step.name.contains("conv's") && !step.name.contains("conv_transpose")),
        "{head}"
    );
    assert!(
        head.multiply_adds() * 2 < all.multiply_adds()
            && head.arena_bytes < all.arena_bytes
            && head.state_bytes < 60_000
    );
    let (x, labels) = batch(1);
    plan.step((&x, &labels))?;
    eager.step(|net| error(net, batch(1)));
    assert_same_run(&plan.checkpoint()?, &eager.checkpoint()?);

    let folder = tempfile::tempdir().unwrap();
    whole.step(|net| error(net, batch(1)));
    whole.checkpoint()?.save(folder.path().join("other"))?;
    assert_error(plan.resume(folder.path().join("other")), "is frozen in this plan");
    Ok(())
}

#[test]
fn a_quantized_plan_is_a_frozen_layer() -> Result<()> {
    let layers = <(Conv2d<3, 8, 3, 2>, Relu, Conv2d<8, 8, 3>, Relu, Flatten)>::init(&mut rng());
    let mut backbone = Plan::compile(&layers, batch(0).0)?.quantize([&batch(0).0, &batch(1).0])?;
    assert_eq!(backbone.forward(batch(2).0).to_vec(), backbone.run(&batch(2).0)?.to_vec());
    let loss = |head: &Linear<72, 5>, (x, labels): (Images, Labels)| {
        cross_entropy(&head.forward(backbone.forward(x)), &labels)
    };
    assert_eq!(
        trainer()
            .compile(loss, batch(0))?
            .summary()
            .steps
            .iter()
            .filter(|step| step.has_int8_weights)
            .count(),
        2
    );
    assert_panics(
        || backbone.forward(batch(0).0.tracked()).sum().backward(),
        "no gradient flows through a plan",
    );
    check(loss, batch, |plan, (x, labels)| plan.step((x, labels)).unwrap().loss)
}

#[test]
fn what_cannot_be_planned_is_refused_and_leaves_the_trainer_whole() -> Result<()> {
    let (mut own, other) = (trainer::<Net>(), Net::init(&mut rng()));
    own.step(|net| error(net, batch(0)));
    let before = contents(&own.checkpoint()?);
    assert_error(
        own.compile(|net, (_, labels)| error(net, (batch(0).0, labels)), batch(0)),
        "draws random numbers",
    );
    assert_error(
        own.compile(|net, x| error(net, x.clone()) * x.0.sum().item(), batch(0)),
        "reads values",
    );
    assert_error(
        own.compile(|net, x| error(net, x.clone()) + error(&other, x), batch(0)),
        "in training mode",
    );
    assert_error(
        own.compile(|net, x| no_grad(|| error(net, x)).detach(), batch(0)),
        "none of the model's parameters",
    );
    assert_error(
        own.compile(error, batch(0))?.with_memory_limit(1000),
        "the least that it can take is",
    );
    assert_panics(
        || {
            own.compile(
                |net, x| (error(net, x), None::<()>.or_else(|| panic!("in the loss"))).0,
                batch(0),
            )
            .map(drop)
        },
        "in the loss",
    );
    assert!(contents(&own.checkpoint()?) == before);

    let mut wide = Trainer::new(
        Linear::<2, 2, f64>::init(&mut rng()),
        Sgd::new(0.1),
        ChaCha12Rng::seed_from_u64(0),
    );
    assert_error(
        wide.compile(|net, x: Tensor<s![2], f64>| net.forward(x).sum().cast(), Tensor::zeros()),
        "only parameters in `f32`",
    );
    Ok(())
}
