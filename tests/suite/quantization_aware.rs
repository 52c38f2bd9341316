//! Training with the roundings of a quantized plan.

use shapewise::Result;
use shapewise::plan::{FakeQuantized, WeightFormat};
use shapewise::prelude::*;

use crate::common::{assert_close, assert_error, rng, widen};

type Net = (
    Conv2d<2, 8, 3, 1, 1>,
    BatchNorm2d<8>,
    Relu,
    Residual<Conv2d<8, 8, 1>>,
    Relu,
    MaxPool2d<2>,
    Flatten,
    Linear<72, 6>,
);
type Images = Tensor<s![Dyn, 2, 6, 6]>;

fn net() -> Net {
    let mut net = Net::init(&mut rng());
    let _ = net.forward(images(0, 16));
    net.eval();
    net
}

fn images(seed: u64, count: usize) -> Images {
    Tensor::randn_shaped((Dyn(count), Const, Const, Const), &mut StdRng::seed_from_u64(seed))
}

fn distance<S: Shape>(a: Tensor<S>, b: &Tensor<S>) -> Tensor<()> {
    (a.as_dyn() - b.as_dyn()).unwrap().typed::<S>().unwrap().square().mean()
}

fn trainer<M: Module>(model: M, rate: f64) -> Trainer<M, Adam> {
    Trainer::new(model, Adam::new(rate).with_eps(1e-3), ChaCha12Rng::seed_from_u64(0))
}

#[test]
fn the_int8_plan_gives_what_training_saw_at_any_batch_size() -> Result<()> {
    let (teacher, mut own) = (net(), trainer(FakeQuantized::int8(net(), images(0, 16))?, 1e-3));
    assert_error(own.model.compile(images(0, 1)), "train it first");
    for seed in 0..10 {
        let x = images(seed, if seed == 9 { 5 } else { 16 });
        own.step(|model| distance(model.forward(x.clone()), &(teacher.forward(x).detach() * 1.5)));
    }
    let x = images(20, 1);
    let (mut plan, seen) =
        (own.model.compile(x.clone())?, own.evaluate(|model| model.forward(x.clone())));
    assert_eq!(
        plan.summary()
            .steps
            .iter()
            .filter(|step| step.has_int8_weights && step.dtype == shapewise::DType::I8)
            .count(),
        3
    );
    let (found, unlearned) = (plan.run(&x)?.to_tensor(), teacher.forward(x));
    assert!(distance(found.clone(), &seen).item() * 100.0 < distance(found, &unlearned).item());
    Ok(())
}

#[test]
fn training_wins_back_most_of_what_four_bits_lose() -> Result<()> {
    type Mlp = (Linear<4, 48>, Relu, Linear<48, 40>, Relu, Linear<40, 3>);
    let inputs = |seed| Tensor::<s![64, 4]>::randn(&mut StdRng::seed_from_u64(seed));
    let (teacher, format, x) =
        (Mlp::init(&mut rng()), WeightFormat::Int4 { group: 32 }, inputs(999));
    let (expected, mut plain) = (
        teacher.forward(x.clone()),
        Plan::compile(&teacher, x.clone())?.quantize_weights_to(format)?,
    );

    let mut own = trainer(FakeQuantized::weights_in(format, teacher.clone(), x.clone())?, 2e-3)
        .with_curve(Curve::cosine(300, 0.0));
    let mut plan = own.compile(
        |model, x| distance(model.forward(x.clone()), &no_grad(|| teacher.forward(x))) * 100.0,
        x.clone(),
    )?;
    assert!(plan.summary().steps.iter().all(|step| !step.is_eager));
    (0..300).try_for_each(|seed| plan.step(&inputs(seed)).map(drop))?;
    drop(plan);

    let (mut learned, seen) = (own.model.compile(x.clone())?, own.model.forward(x.clone()));
    assert!(learned.summary().steps.iter().all(|step| {
        step.weight_format.is_some_and(|own| matches!(own, WeightFormat::Int4 { .. }))
    }));
    assert_close(
        "the plan",
        &widen(learned.run(&x)?.to_tensor().as_dyn()),
        &widen(seen.as_dyn()),
        1e-5,
    );
    let [before, after] = [&mut plain, &mut learned]
        .map(|own| distance(own.run(&x).unwrap().to_tensor(), &expected).item());
    assert!(after < before / 2.0, "{before} and {after}");
    Ok(())
}

#[test]
fn a_plan_tracks_the_ranges_that_eager_steps_do() -> Result<()> {
    let [mut eager, mut planned] = [(); 2].map(|()| {
        trainer(
            FakeQuantized::int8(Plan::compile(&net(), images(0, 8)).unwrap(), images(0, 8))
                .unwrap(),
            0.0,
        )
    });
    let mut plan =
        planned.compile(|model, x: Images| model.forward(x).square().mean(), images(0, 8))?;
    for seed in 0..3 {
        eager.step(|model| model.forward(images(seed, 8)).square().mean());
        plan.step(&images(seed, 8))?;
    }
    drop(plan);
    let [found, expected] =
        [&planned, &eager].map(|own| own.model.state_dict().filter("ranges.*").unwrap());
    for key in expected.keys() {
        // A rounding that falls the other way moves an end by a step.
        assert_close(
            key,
            &found.get::<f64>(key)?.to_vec(),
            &expected.get::<f64>(key)?.to_vec(),
            1e-2,
        );
    }
    assert!(expected.len() >= 4 && expected.get::<f32>("ranges.0")?.to_vec()[1] > 2.0);
    Ok(())
}

#[test]
fn what_it_cannot_train_is_refused() {
    assert_error(FakeQuantized::int8(Net::init(&mut rng()), images(0, 2)), "training mode");
    assert_error(FakeQuantized::int8(Relu, images(0, 2)), "no weights");
    assert_error(FakeQuantized::weights_in(WeightFormat::F16, net(), images(0, 2)), "halves");
}
