//! Whole training runs against PyTorch's, from `fixtures/training.py`.

use shapewise::Result;
use shapewise::io::StateDict;
use shapewise::prelude::*;

use crate::common::{assert_close, assert_panics, fixture, rng, widen};
use crate::models::LeNet5;

pub fn noise<E: Float>(seed: u64, sizes: &[usize]) -> Result<DynTensor<E>> {
    let mut state = seed;
    DynTensor::from_fn(sizes, |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        E::from_f64((state >> 40) as f64 / f64::from(1 << 23) - 1.0)
    })
}

/// Takes 20 steps, and returns the model's state with each step's loss.
fn train<M, S: Shape + Default, const B: usize, const C: usize, E: Float>(
    model: &mut M,
    optimizer: &mut dyn Optimizer,
) -> Result<StateDict>
where
    M: Module + Forward<Tensor<S, E>, Output = Tensor<s![{ B }, { C }], E>>,
{
    let mut losses = Vec::new();
    for step in 0..20 {
        let images = noise(100 + step as u64, S::default().sizes().as_ref())?.typed()?;
        let labels = Tensor::<s![{ B }], i64>::from_fn(|sample| ((sample * 7 + step) % C) as i64);
        let loss = cross_entropy(&model.forward(images), &labels);
        optimizer.step(model, &loss.backward());
        losses.push(loss.item());
    }
    let mut state = model.state_dict();
    state.insert("losses", DynTensor::from_vec(&[20], losses)?);
    Ok(state)
}

fn assert_same(actual: &StateDict, expected: &StateDict, prefix: &str, tolerance: f64) {
    assert!(
        expected.keys().filter_map(|key| key.strip_prefix(prefix)).eq(actual.keys()),
        "{actual:?}"
    );
    let values = |state: &StateDict, key: &str| {
        state
            .get::<f64>(key)
            .map_or_else(|_| widen(&state.get::<i64>(key).unwrap()), |x| x.to_vec())
    };
    for key in actual.keys() {
        let full = format!("{prefix}{key}");
        assert_close(&full, &values(actual, key), &values(expected, &full), tolerance);
    }
}

#[test]
fn lenet_has_pytorchs_weights_after_20_steps() -> Result<()> {
    let mut model = LeNet5::init(&mut rng());
    let (shapes, mut start) = (model.state_dict(), StateDict::new());
    for (seed, key) in (0..).zip(shapes.keys()) {
        start.insert(key, (noise::<f32>(seed, shapes.get::<f32>(key)?.sizes())? / 8.0)?);
    }
    model.load_state_dict(&start)?;

    let trained =
        train::<_, s![8, 1, 28, 28], _, _, _>(&mut model, &mut Sgd::new(0.02).with_momentum(0.9))?;
    assert_same(&trained, &StateDict::load(fixture("lenet_trained.safetensors"))?, "", 1e-6);
    // The tolerance is far below what training changed.
    for key in start.keys() {
        assert!(
            (trained.get::<f32>(key)? - start.get(key)?)?.abs()?.max()?.item()? > 1e-3,
            "{key}"
        );
    }
    Ok(())
}

type Stem<E> = Conv<2, 4, (Window<3, 2, 1>, Window<2>), 1, E>;

#[derive(Module, Sequential)]
pub struct Unit<E: Float>(
    NoBias<Stem<E>>,
    #[module(eps = 1e-3, momentum = 0.2)] BatchNorm2d<4, E>,
    Relu,
);

#[derive(Module, Sequential)]
pub struct SmallNet<E: Float> {
    stem: Unit<E>,
    grouped: Conv2d<4, 6, 3, 1, 2, 2, 2, E>,
    tanh: Tanh,
    pool: AvgPool2d<2>,
    flatten: Flatten,
    hidden: NoBias<Linear<24, 5, E>>,
    sigmoid: Sigmoid,
    head: Linear<5, 3, E>,
}

#[test]
fn each_optimiser_follows_pytorchs_path() -> Result<()> {
    let expected = StateDict::load(fixture("small_net.safetensors"))?;
    let optimizers: [(&str, &mut dyn Optimizer); 5] = [
        ("sgd/", &mut Sgd::new(0.1)),
        ("sgd_momentum/", &mut Sgd::new(0.1).with_momentum(0.8).with_weight_decay(0.01)),
        ("sgd_nesterov/", &mut Sgd::new(0.1).with_nesterov_momentum(0.8)),
        ("adam/", &mut Adam::new(0.01)),
        (
            "adam_options/",
            &mut Adam::new(0.01).with_betas(0.8, 0.9).with_eps(1e-4).with_weight_decay(0.1),
        ),
    ];
    for (prefix, optimizer) in optimizers {
        let mut model = SmallNet::<f64>::load(fixture("small_net_start.safetensors"))?;
        model.train();
        let mut results = train::<_, s![4, 2, 7, 5], _, _, _>(&mut model, optimizer)?;
        model.eval();
        results
            .insert("scores", model.forward(noise(7, &[1, 2, 7, 5])?.typed::<s![1, 2, 7, 5]>()?));
        assert_same(&results, &expected, prefix, 1e-11);
    }
    Ok(())
}

#[test]
fn a_step_leaves_alone_what_has_no_gradient() {
    let mut pair = <(Linear<2, 2>, Linear<2, 2>)>::init(&mut rng());
    let before = pair.clone();
    let gradients = pair.0.forward(Tensor::<s![2]>::ones()).sum().backward();
    Sgd::new(1.0).with_weight_decay(0.5).step(&mut pair, &gradients);
    assert_ne!(pair.0.weight.to_vec(), before.0.weight.to_vec());
    assert_eq!(pair.1.weight.to_vec(), before.1.weight.to_vec());
}

#[test]
fn a_step_with_another_models_gradients_is_refused() {
    let model = Linear::<2, 2>::init(&mut rng());
    let gradients = model.forward(Tensor::<s![2]>::ones()).sum().backward();
    assert_panics(
        || Adam::new(0.1).step(&mut model.clone(), &gradients),
        "none of the model's parameters",
    );
}

#[test]
fn a_cloned_optimiser_has_its_own_state() {
    let mut weight = Param::new(Tensor::scalar(0.0_f32));
    let gradients = weight.sum().backward();
    let mut first = Sgd::new(1.0).with_momentum(0.5);
    first.step(&mut weight, &gradients);
    let mut second = first.clone();
    first.step(&mut weight, &gradients);
    second.step(&mut weight, &gradients);
    assert_eq!(weight.item(), -1.0 - 1.5 - 1.5);
}

#[test]
fn bad_settings_are_refused() {
    assert_panics(|| Sgd::new(-0.1), "learning rate must be a finite number from 0 up, not -0.1");
    assert_panics(|| Sgd::new(0.1).with_momentum(f64::NAN), "momentum");
    assert_panics(|| Adam::new(0.1).with_betas(0.9, 1.0), "betas");
    assert_panics(|| Dropout::init(&mut rng()).with_rate(1.5), "from 0 to 1, not 1.5");
}
