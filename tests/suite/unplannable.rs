//! Whatever would make a plan wrong for another input is an error that names the op.

use std::sync::Mutex;

use shapewise::io::StateDict;
use shapewise::prelude::*;

use crate::common::{assert_error, assert_panics, rng};

type Image = Tensor<s![1, 1, 2, 2]>;

/// Compiles a model that does `misdeed` on the side.
#[track_caller]
fn refused<T>(expected: &str, misdeed: impl FnOnce(&Image) -> T) {
    let model = |x: Image| {
        misdeed(&x);
        x.relu()
    };
    assert_error(Plan::from_fn(model, Tensor::zeros()), expected);
}

#[test]
fn reading_a_value() {
    refused("`item` reads values that depend on the input", |x| x.sum().item());
    refused("`item`", |x| no_grad(|| x.detach().gt(0.0).cast::<i64>().argmax()).item());
    refused("`to_vec`", |x| std::thread::scope(|scope| scope.spawn(|| x.to_vec()).join().unwrap()));
    refused("`get`", |x| x.get([0; 4]));
    refused("`Param::new`", |x| Param::new(x.clone()));
    refused("`Param::set`", |x| Param::new(Image::zeros()).set(x.clone()));
    refused("`StateDict::insert`", |x| StateDict::new().insert("x", x.clone()));
    refused("`Gradients::norm`", |x| x.clone().tracked().square().sum().backward().norm());
    refused("`max_pool`", |x| MaxPool2d::<2>::default().forward(x.clone().tracked()).backward());

    let mut inner = Plan::from_fn(|x: Image| x, Tensor::zeros()).unwrap();
    refused("`Plan::run`", |x| inner.run(x).is_ok());
    refused("`Plan::compile`", |x| Plan::from_fn(|y: Image| y, x.clone()).is_ok());
    refused("another plan's input", |x| Plan::from_fn(|y: Image| y + x, Tensor::zeros()).is_ok());
}

#[test]
fn reading_a_weight_is_allowed() {
    let weight = Tensor::scalar(3.0_f32);
    let mut plan = Plan::from_fn(|x: Tensor<s![1]>| x * weight.item(), Tensor::zeros()).unwrap();
    assert_eq!(plan.run(&[2.0]).unwrap().as_slice(), [6.0]);
}

#[test]
fn drawing_random_numbers() {
    refused("`randn` draws random numbers", |_| Image::randn(&mut rng()));
    refused("`rand`", |_| Image::rand(&mut rng()));
}

#[test]
fn writing_a_buffer_or_keeping_a_tensor() {
    let count = Buffer::new(Tensor::scalar(0_i64));
    refused("`Buffer::update` changes the model", |_| count.update(|count| count + 1));
    assert_eq!(count.get().item(), 0);
    let mut weight = Param::new(Tensor::scalar(1.0_f32));
    let gradients = weight.sum().backward();
    refused("`Optimizer::step` changes the model", |_| Sgd::new(1.0).step(&mut weight, &gradients));
    assert_eq!(weight.item(), 1.0);
    let state = Mutex::new(Image::zeros());
    refused("`forward` keeps a tensor", |x| *state.lock().unwrap() += x);
}

#[test]
fn training_mode() {
    let mut model = <(BatchNorm2d<1>, Dropout)>::init(&mut rng());
    assert_error(
        Plan::compile(&model, Image::ones()),
        "`batch_norm` is in training mode; call `eval()`",
    );
    assert_eq!(
        (model.0.running_mean.get().item(), model.0.num_batches_tracked.get().item()),
        (0.0, 0)
    );
    model.0.eval();
    assert_error(Plan::compile(&model, Image::ones()), "`dropout` is in training mode");
    model.eval();
    assert!(Plan::compile(&model, Image::ones()).is_ok());
}

#[test]
fn a_panic_in_the_model_ends_the_trace() {
    assert_panics(
        || Plan::from_fn(|_: Image| -> Image { panic!("inside") }, Tensor::zeros()).is_ok(),
        "inside",
    );
    let count = Buffer::new(Tensor::scalar(0_i64));
    count.update(|count| count + 1);
    assert_eq!(count.get().item(), 1);
}
