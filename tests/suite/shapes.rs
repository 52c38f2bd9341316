//! The compiler's arithmetic. Each line states a type, and checks the tensor's sizes against it.

use shapewise::prelude::*;
use shapewise::shape::Wide;

use crate::common::{counting, rng};

#[track_caller]
fn is<S: Shape>(tensor: Tensor<S>) {
    assert!(S::from_sizes(tensor.sizes()).is_some(), "{:?} is not {:?}", tensor.sizes(), S::SIZES);
}

/// A view of one number, so that large shapes cost nothing.
fn of<S: shapewise::shape::StaticShape>() -> Tensor<S> {
    Tensor::scalar(0.0).broadcast()
}

fn through<L: Init + Forward<Tensor<S>>, S>(x: Tensor<S>) -> L::Output {
    L::init(&mut rng()).forward(x)
}

#[test]
fn windows() {
    is::<s![2, 6, 24, 28]>(through::<Conv2d<1, 6, 5>, _>(of::<s![2, 1, 28, 32]>()));
    is::<s![2, 112, 4]>(through::<Conv2d<3, 2, 7, 2, 3>, _>(of::<s![3, 224, 7]>()));
    is::<s![4, 2, 3]>(through::<Conv2d<4, 4, 3, 3, 1, 4, 2>, _>(of::<s![4, 12, 13]>()));
    is::<s![1, 1, 7]>(through::<Conv2d<1, 1, 5, 1, 2>, _>(of::<s![1, 1, 7]>()));
    is::<s![1, 7, 11]>(through::<Conv2d<1, 1, 1, 1, 3>, _>(of::<s![1, 1, 5]>()));
    is::<s![1, 6, 8]>(through::<Upsample2d<2, 2>, _>(of::<s![1, 3, 4]>()));
    is::<s![1, 3, 12]>(through::<Upsample2d<1, 3>, _>(of::<s![1, 3, 4]>()));
    is::<s![1, 3, 4]>(through::<MaxPool2d<2>, _>(of::<s![1, 7, 8]>()));
    is::<s![1, 4, 4]>(through::<AvgPool2d<3, 2, 1>, _>(of::<s![1, 7, 8]>()));
    is::<s![1, 2, 3, 1]>(through::<MaxPool<(Window<2, 2>, Window<3>, Window<4>)>, _>(of::<
        s![1, 5, 5, 4],
    >()));
}

#[test]
fn run_time_sizes_stay_so_and_static_ones_win() {
    let any = of::<s![2, 3, 8, 8]>().fit::<s![Dyn, Dyn, Dyn, 8]>();
    is::<s![Dyn, 4, Dyn, 6]>(through::<Conv2d<3, 4, 3>, _>(any.clone()));
    is::<s![Dyn, Dyn]>(any.flatten_from::<1>());
    let mut sum = any.clone();
    sum += of::<s![2, 3, 8, 8]>();
    is::<s![Dyn, Dyn, Dyn, 8]>(sum);
    is::<s![2, Dyn, 8, 8]>(&any + of::<s![2, 3, 8, 8]>().fit::<s![2, Dyn, 8, Dyn]>());
    is::<s![2, Dyn, 8, 8]>((&any, &of::<s![2, 1, 8, 8]>()).concat::<1>());
    is::<s![2, 3, Dyn, 5]>(any.matmul(&of::<s![2, 3, 8, 5]>()));
}

#[test]
fn large_sizes() {
    is::<(Const<9216>,)>(of::<s![64, 12, 12]>().flatten());
    is::<s![1, 50257]>(through::<Linear<1, 50257>, _>(of::<s![1, 1]>()));
    is::<s![Wide<5, 290>]>(of::<s![10, 23, 23]>().flatten());
    is::<s![5290]>(of::<s![10, 23, 23]>().flatten().fit());
    is::<s![1, 529]>(through::<MaxPool1d<10>, _>(of::<s![1, Wide<5, 290>]>()));
    is::<s![1, 2]>(through::<(Flatten, Linear<5290, 2>), _>(of::<s![1, 10, 23, 23]>()));
    is::<s![1, 11025]>(through::<MaxPool<(Window<4, 4>,)>, _>(of::<s![1, 44100]>()));
    is::<s![1, 441]>(through::<MaxPool<(Window<100, 100>,)>, _>(of::<s![1, 44100]>()));
    is::<s![2049]>((&of::<s![2048]>(), &of::<s![1]>()).concat::<0>());
    is::<s![Dyn]>(of::<s![3, 1080, 1920]>().flatten());
    is::<s![2, 50257]>(reshape!(of::<s![100514]>(), s![2, 50257]));
}

#[test]
fn axes_count_from_either_end() {
    let x = of::<s![2, 3, 4]>();
    is::<s![2, 4]>(x.sum_axis::<1>());
    is::<s![3, 4]>(x.max_axis::<-3>());
    is::<s![2, 3, 1]>(x.mean_axis_keep::<-1>());
    is::<s![]>(x.min());
    is::<s![4, 3, 2]>(x.transpose::<-1, 0>());
    is::<s![2, 3, 4]>(x.transpose::<1, -2>());
    is::<s![2, 12]>(x.flatten_from::<-2>());
    is::<s![2, 3, 4, 1]>(x.unsqueeze::<-1>());
    is::<s![2, 3, 1, 4]>(x.unsqueeze::<2>());
    is::<s![2, 3, 4]>(x.unsqueeze::<0>().squeeze::<0>());
    is::<s![2, 2, 4]>(x.narrow::<1, 2>(1));
    is::<s![2, 3, Dyn]>(x.slice::<-1>(1..=2));
    is::<s![2, 3, 12]>((&x, &x, &x).concat::<-1>());
    is::<s![1, 1, 1, 2, 3, 4]>(x.unsqueeze::<0>().unsqueeze::<0>().unsqueeze::<0>());
}

#[test]
fn products() {
    is::<s![]>(of::<s![3]>().matmul(&of::<s![3]>()));
    is::<s![2]>(of::<s![2, 3]>().matmul(&of::<s![3]>()));
    is::<s![5]>(of::<s![3]>().matmul(&of::<s![3, 5]>()));
    is::<s![7, 2, 5]>(of::<s![7, 2, 3]>().matmul(&of::<s![3, 5]>()));
    is::<s![7, 2, 5]>(of::<s![7, 2, 3]>().matmul(&of::<s![7, 3, 5]>()));
}

#[test]
fn reshape_keeps_run_time_sizes_that_stay_on_their_axes() {
    for (batch, steps) in [(2, 5), (0, 3)] {
        let x: Tensor<s![Dyn, Dyn, 6]> = Tensor::zeros_shaped((Dyn(batch), Dyn(steps), Const));
        let heads = x.reshape::<s![Dyn, Dyn, 2, 3]>();
        assert_eq!(heads.sizes(), [batch, steps, 2, 3]);
        assert_eq!(heads.reshape::<s![Dyn, Dyn, 6]>().sizes(), x.sizes());
        assert_eq!(x.reshape::<s![Dyn, 3]>().sizes(), [batch * steps * 2, 3]);
    }
}

#[test]
fn a_computed_size_is_named_by_its_bound_alone() {
    use shapewise::shape::{PixelUnshuffleInput, Plus};

    fn join<A: Plus<B>, B: Dim>(a: Tensor<s![A]>, b: Tensor<s![B]>) -> Tensor<s![A::Out]> {
        (&a, &b).concat::<0>()
    }
    fn unshuffle<S: PixelUnshuffleInput<2>>(x: Tensor<S>) -> Tensor<S::Out> {
        through::<PixelUnshuffle<2>, _>(x)
    }
    is::<s![5]>(join(of::<s![2]>(), of::<s![3]>()));
    is::<s![4, 1, 2]>(unshuffle(of::<s![1, 2, 4]>()));
}

#[test]
fn formulas_are_dims() {
    fn gates<B: Dim, const H: usize>(x: Tensor<s![B, 4 * { H }]>) -> Tensor<s![B, 4, { H }]> {
        x.reshape()
    }
    is::<s![Dyn, 4, 3]>(gates::<Dyn, 3>(of::<s![2, 12]>().fit()));
    is::<s![7]>(of::<s![7]>() + of::<s![(2 + 12) / 2]>());
}

#[test]
fn generic_code_needs_no_bounds_to_keep_a_shape() {
    fn standardise<S: Shape, E: Float>(x: Tensor<S, E>) -> Tensor<S, E> {
        let mut centred = &x - x.mean();
        centred /= centred.clone().square().mean().sqrt();
        centred * E::from_f64(2.0)
    }
    assert_eq!(standardise(counting::<s![2, 1]>()).to_vec(), [-2.0, 2.0]);
}
