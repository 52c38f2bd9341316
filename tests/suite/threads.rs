//! Sizes that are large enough to be shared among threads.

use shapewise::prelude::*;

use crate::common::{assert_close, rng, widen};

#[derive(Module, Sequential)]
struct Net<E: Float> {
    stem: (Conv2d<3, 16, 3, 1, 1, 1, 1, E>, BatchNorm2d<16, E>, Tanh),
    depthwise: Conv2d<16, 16, 3, 1, 1, 1, 16, E>,
    same: (Conv2d<16, 24, 3, 1, 1, 1, 1, E>, Dropout, AvgPool2d<2>),
    grouped: (Conv2d<24, 48, 3, 2, 1, 1, 2, E>, Sigmoid, MaxPool2d<3, 1, 1>),
    head: (Flatten, Linear<3072, 150, E>, Tanh, Linear<150, 10, E>),
}

/// The scores and the input's gradient, and then every weight after a step of each optimiser.
fn step<E: Float>() -> Vec<Vec<f64>> {
    let mut net = Net::<E>::init(&mut rng());
    let reference = Net::<f32>::init(&mut rng());
    net.load_state_dict(&reference.state_dict()).unwrap();
    net.same.1 = reference.same.1;
    let x = Tensor::<s![25, 3, 32, 32]>::randn(&mut rng()).cast::<E>().tracked();
    let scores = net.forward(x.clone());
    let gradients =
        cross_entropy(&scores, &Tensor::<s![25], i64>::from_fn(|i| i as i64 % 10)).backward();
    Sgd::new(1.0).with_momentum(0.9).step(&mut net, &gradients);
    Adam::new(1e-3).with_eps(1e-2).step(&mut net, &gradients);

    let weights = net.parameters();
    let mut results = vec![widen(scores.as_dyn()), widen(gradients.get(&x).unwrap().as_dyn())];
    results.extend(weights.keys().map(|key| weights.get::<f64>(key).unwrap().to_vec()));
    results
}

fn on_threads<R: Send>(count: usize, code: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(code)
}

#[test]
fn any_thread_count_gives_the_same_bits() {
    let alone = on_threads(1, step::<f32>);
    for count in [2, 3, 7] {
        assert!(on_threads(count, step::<f32>) == alone, "{count} threads");
    }
}

#[test]
fn large_products_agree_across_kernels() {
    // `f64` takes the scalar tiles and matrixmultiply, and `f32` the vector tiles.
    for (index, (narrow, wide)) in step::<f32>().iter().zip(step::<f64>()).enumerate() {
        assert_close(&format!("result {index}"), narrow, &wide, 1e-4);
    }
}

#[test]
fn no_grad_does_not_leak_into_other_rayon_jobs() {
    use rayon::prelude::*;
    let large = Tensor::<s![1000, 1000]>::ones().tracked();
    let job = |index| match index % 2 {
        0 => !no_grad(|| &large + 1.0).is_tracked(),
        _ => (&large + 1.0).is_tracked(),
    };
    assert!(on_threads(4, || (0..200).into_par_iter().all(job)));
}

#[test]
fn an_op_that_waits_runs_no_other_job() {
    // With its lock held, such a job would wait for itself. It would also report to the wrong context.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let buffer = Buffer::new(Tensor::<s![1024, 1024]>::zeros());
    let update = || {
        let ((), context) = ForwardContext::collect(|| buffer.update(|values| values + 1.0));
        ForwardContext::monitor("stray", Tensor::scalar(1.0));
        assert!(context.values().is_empty());
    };
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..20).for_each(|_| pool.install(update)));
        }
    });
    assert_eq!([buffer.get().min().item(), buffer.get().max().item()], [120.0; 2]);
}

#[test]
fn an_update_may_read_its_buffer_and_is_told_not_to_update_it() {
    let buffer = Buffer::new(Tensor::scalar(1.0_f32));
    buffer.update(|value| value + buffer.get());
    crate::common::assert_panics(
        || buffer.update(|value| (buffer.set(value.clone()), value).1),
        "already updating",
    );
    buffer.update(|value| value * 2.0);
    assert_eq!(buffer.get().item(), 4.0);
}
