//! Named dims: how they flow, choose axes, and place masks.

use shapewise::assert_close;
use shapewise::prelude::*;
use shapewise::shape::Named;

use crate::common::{assert_panics, counting, rng};

dims!(Batch, Time, Keys, Channels = 3, Height = 8, Classes = 4);

fn is<S: Shape>(tensor: Tensor<S>, sizes: &[usize]) {
    assert_eq!(tensor.sizes(), sizes);
}

fn through<L: Init + Forward<Tensor<S>>, S>(x: Tensor<S>) -> L::Output {
    L::init(&mut rng()).forward(x)
}

#[test]
fn names_flow_through_layers_and_ops() {
    let images: Tensor<s![Batch, Channels, Height, Time]> = counting::<s![2, 3, 8, 9]>().fit();
    let smaller = through::<
        (Conv2d<3, 5, 3>, BatchNorm2d<5>, MaxPool2d<2>, Pad2d<1>, Upsample2d<2, 2>),
        _,
    >(images.clone());
    is::<(Batch, Const<5>, Named<_, Const<10>>, Time)>(smaller, &[2, 5, 10, 10]);
    is::<s![Batch, Dyn]>(images.flatten_from::<1>(), &[2, 216]);

    let x: Tensor<s![Batch, Time, 8]> = counting::<s![2, 6, 8]>().fit();
    is::<s![Batch, Time, 4]>(
        through::<(Lstm<8, 4>, TransformerEncoderLayer<4, 2, 8>, LayerNorm<4>), _>(x.clone()),
        &[2, 6, 4],
    );
    is::<s![Batch, Time, Classes]>(through::<layer!(Linear(8, Classes)), _>(x.clone()), &[2, 6, 4]);
    is::<s![Batch, Time, 8]>(x.clone().fit::<s![Dyn, Dyn, Dyn]>() + &x, &[2, 6, 8]);
    is::<s![Batch, Time, 8]>(x.along::<Time>().concat(&x), &[2, 12, 8]);
    is::<s![Batch, Time, 8]>((&x.narrow::<1, 1>(0), &x).concat::<1>(), &[2, 7, 8]);
    is::<s![Batch, Dyn, 8]>((&x, &x.along::<Time>().rename::<Keys>()).concat::<1>(), &[2, 12, 8]);
    is::<s![Batch, Time, 8]>(x.along::<Time>().chunk::<3>()[0].clone(), &[2, 2, 8]);
    is::<s![Batch, Time, Time]>(x.matmul(&x.transpose::<1, 2>()), &[2, 6, 6]);
}

#[test]
fn a_name_chooses_the_axis_that_its_number_does() {
    let x: Tensor<s![Batch, Channels, Time]> = counting::<s![3, 3, 3]>().sin().fit();
    assert!(x.along::<Batch>().softmax().equal(&x.softmax::<0>()));
    assert!(x.along::<Channels>().mean().equal(&x.mean_axis::<1>()));
    assert!(x.along::<Time>().argmax().equal(&x.argmax_axis::<2>()));
    assert!(x.sum_axes::<Time>().equal(&x.sum_axis::<2>()));
    assert!(x.max_axes_keep::<axes![Time, 0]>().equal(&x.max_axes_keep::<axes![2, 0]>()));
    assert!(x.permute::<axes![Time, Batch, Channels]>().equal(&x.permute::<axes![2, 0, 1]>()));
    assert_eq!(x.along::<Time>().dim(), Time(3));
    let per_step: Tensor<s![Time]> = counting::<s![3]>().fit();
    assert_eq!(per_step.broadcast_along::<Time>(x.shape())[[0, 1, 2]], 2.0);
}

#[test]
fn reshape_keeps_named_sizes_and_refuses_to_mix_them() {
    let x: Tensor<s![Batch, 2, Time, 6]> = counting::<s![4, 2, 5, 6]>().fit();
    assert_eq!(reshape!(x, s![Batch, 1, 2, Time, Dyn, 3]).sizes(), [4, 1, 2, 5, 2, 3]);
    assert_eq!(reshape!(x, s![Batch, Dyn]).sizes(), [4, 60]);
    let any = x.fit::<s![Batch, Dyn, Time, 6]>();
    assert_panics(
        || reshape!(any, s![Batch, Time, Dyn]),
        "the named axis 1 of [4, 5, 12] would be mixed",
    );
}

#[test]
fn names_settle_which_axis_has_the_classes() {
    let (plain, labels) =
        (counting::<s![4, 4, 4]>().sin(), Tensor::<s![4, 4], i64>::from_fn(|at| at as i64 % 3));
    let of = |axis| plain.as_dyn().cross_entropy_axis(labels.as_dyn(), axis).unwrap();
    let named = labels.clone().fit::<s![Batch, Time]>();
    assert_close!(cross_entropy(&plain.clone().fit::<s![Batch, Keys, Time]>(), &named), of(1));
    assert_close!(cross_entropy(&plain.clone().fit::<s![Batch, 4, Time]>(), &named), of(1));
    assert_close!(
        plain.clone().fit::<s![Batch, Time, Classes]>().along::<Classes>().cross_entropy(&named),
        of(2)
    );
}

#[test]
fn names_settle_what_a_masks_axes_mean() {
    // As many samples as heads, queries and keys, so that sizes cannot tell.
    let (attention, plain) =
        (MultiheadAttention::<6, 3>::init(&mut rng()), counting::<s![3, 3, 6]>().sin());
    let allowed = Tensor::from([[true, true, false], [true, false, false], [false, true, true]]);
    let with = |mask: Tensor<_, bool>| {
        attention.forward((&plain, &AttentionMask::default().allowing(mask.into_dyn())))
    };
    let per_sample = attention
        .forward((&plain, &AttentionMask::default().allowing(allowed.reshape::<s![3, 1, 1, 3]>())));
    let per_query = with(allowed.reshape::<s![1, 1, 3, 3]>());

    let x = plain.clone().fit::<s![Batch, Time, 6]>();
    fn mask<S: Shape>(allowed: Tensor<s![3, 3], bool>) -> AttentionMask {
        AttentionMask::default().allowing(allowed.fit::<S>())
    }
    assert_close!(attention.forward((&x, &mask::<s![Batch, Time]>(allowed.clone()))), per_sample);
    assert_close!(
        attention.forward((&x, &mask::<s![Time, Batch]>(allowed.transpose::<0, 1>()))),
        per_sample
    );
    assert_close!(attention.forward((&x, &mask::<s![Time, Time]>(allowed.clone()))), per_query);
    let memory = x.along::<Time>().rename::<Keys>();
    assert_close!(
        attention.attend(
            &x,
            &memory,
            &memory,
            &mask::<s![Keys, Time]>(allowed.transpose::<0, 1>())
        ),
        per_query
    );

    assert_panics(
        || attention.forward((&x, &mask::<s![Batch, Keys]>(allowed.clone()))),
        "a mask of [Batch, Keys] does not fit scores of [Batch, _, Time, Time]",
    );
    let swapped = AttentionMask::default().ignoring_keys(&allowed.clone().fit::<s![Time, Batch]>());
    assert_panics(|| attention.forward((&x, &swapped)), "a mask of [Time, Batch] does not fit");
}

#[test]
fn broadcasting_is_by_type_and_never_repeats_a_name() {
    fn scaled<B: Dim, const D: usize>(
        x: Tensor<s![B, { D }]>,
        weight: &Param<s![{ D }]>,
    ) -> Tensor<s![B, { D }]> {
        x.mean_axis_keep::<1>()
            .broadcast_sub(&x)
            .broadcast_mul(weight)
            .broadcast_div(&x.max_axis_keep::<0>())
    }
    assert_close!(
        scaled(Tensor::from([[1.0, 3.0], [2.0, 6.0]]), &Param::new(Tensor::from([2.0, 12.0]))),
        [[1.0, -2.0], [2.0, -4.0]]
    );
    assert_close!(scaled(Tensor::from([[4.0]]), &Param::new(Tensor::from([2.0]))), [[0.0]]);

    let (x, one) = (
        counting::<s![2, 3]>().fit::<s![Batch, 3]>(),
        counting::<s![1, 1]>().fit::<s![Batch, 1]>(),
    );
    is::<s![4, Batch, 3]>(x.broadcast_add(&counting::<s![4, 1, 1]>()), &[4, 2, 3]);
    is::<s![Batch, 3]>(one.clone().fit::<s![Dyn, Dyn]>().broadcast_add(&x), &[2, 3]);
    assert_panics(|| x.broadcast_add(&one), "broadcast_add of [2, 3] and [1, 1]");
}
