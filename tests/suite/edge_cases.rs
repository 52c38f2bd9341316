//! Small inputs of the kinds that tensor libraries get wrong. The values are PyTorch 2.13's.

use shapewise::prelude::*;

use crate::common::{assert_close, counting, rng, widen};

fn conv1d<const I: usize, const O: usize, const K: usize, const S: usize, const G: usize>()
-> NoBias<Conv1d<I, O, K, S, 0, 1, G>> {
    let mut conv = NoBias::<Conv1d<I, O, K, S, 0, 1, G>>::init(&mut rng());
    conv.weight.set(counting());
    conv
}

#[test]
fn groups_are_not_mixed_up() {
    assert_eq!(
        conv1d::<2, 4, 2, 1, 2>().forward(counting::<s![1, 2, 2]>()).to_vec(),
        [1.0, 3.0, 23.0, 33.0]
    );
}

#[test]
fn input_left_over_by_the_stride_adds_no_gradient() {
    let conv = conv1d::<1, 1, 3, 2, 1>();
    let gradients = conv.forward(counting::<s![1, 1, 6]>()).sum().backward();
    assert_eq!(gradients.get(&conv.weight).unwrap().to_vec(), [2.0, 4.0, 6.0]);
}

#[test]
fn the_options_of_a_transposed_convolution_work_together() {
    let (x, weight) = (counting::<s![1, 4, 2]>(), counting::<s![4, 1, 3]>());
    let y: Tensor<s![1, 2, 4]> =
        x.conv_transpose(&weight, None, [TransposedWindow::<3, 2, 1, 1>], Const::<2>);
    assert_eq!(y.to_vec(), [8.0, 19.0, 13.0, 17.0, 88.0, 191.0, 105.0, 117.0]);
}

#[test]
fn ceil_mode_adds_no_window_of_padding_only() {
    let y: Tensor<s![1, 1, 3]> =
        Ceil::<MaxPool1d<2, 2, 1>>::default().forward(counting::<s![1, 1, 5]>());
    assert_eq!(y.to_vec(), [0.0, 2.0, 4.0]);
}

#[test]
fn a_dilated_window_may_miss_the_input() {
    let x = Tensor::from([[1.0_f32, 2.0]]).tracked();
    let (values, indices) = x.max_pool_with_indices([Window::<2, 1, 1, 3>]);
    assert_eq!((values.item(), indices.item()), (f32::NEG_INFINITY, -1));
    assert_eq!(values.backward().get(&x).unwrap().to_vec(), [0.0; 2]);
}

#[test]
fn an_empty_batch_is_shuffled() {
    let y = Tensor::<s![0, 8, 2, 3]>::zeros().pixel_shuffle::<2>();
    assert_eq!(
        (y.sizes(), y.pixel_unshuffle::<2>().sizes()),
        (&[0, 2, 4, 6][..], &[0, 8, 2, 3][..])
    );
}

#[test]
fn max_pool_keeps_nan() {
    let x = Tensor::from([[2.0, f32::NAN, 7.0]]).tracked();
    let pooled = MaxPool::<(Window<3>,)>::default().forward(x.clone());
    assert!(pooled.item().is_nan());
    assert_eq!(x.max_pool_with_indices([Window::<3>]).1.item(), 1);
    assert_eq!(pooled.backward().get(&x).unwrap().to_vec(), [0.0, 1.0, 0.0]);
}

#[test]
fn overlapping_windows_add_their_gradients() {
    let x = Tensor::from([[0.0_f32, 1.0, 9.0, 2.0, 3.0]]).tracked();
    let gradients = MaxPool::<(Window<3, 2>,)>::default().forward(x.clone()).sum().backward();
    assert_eq!(gradients.get(&x).unwrap().to_vec(), [0.0, 0.0, 2.0, 0.0, 0.0]);
}

#[test]
fn log_softmax_is_exact_on_extreme_logits() {
    let logits = Tensor::from([-600.0, 700.0, f32::NEG_INFINITY]);
    assert_eq!(logits.log_softmax::<0>().to_vec(), [-1300.0, 0.0, f32::NEG_INFINITY]);
}

#[test]
fn batch_norm_uses_the_biased_variance_and_stores_the_unbiased() {
    let norm = BatchNorm2d::<1>::init(&mut rng());
    let y = norm.forward(Tensor::from([[[[1.0]]], [[[3.0]]]]));
    assert_close("output", &widen(y.as_dyn()), &[-1.0, 1.0], 1e-5);
    assert_close("variance", &widen(norm.running_var.get().as_dyn()), &[1.1], 1e-7);
}

#[test]
fn batch_norm_does_not_cancel_on_a_large_mean() {
    let y =
        BatchNorm2d::<1>::init(&mut rng()).forward(Tensor::from([[[[4096.0, 4096.5, 4097.0]]]]));
    assert_close("output", &widen(y.as_dyn()), &[-1.2247, 0.0, 1.2247], 1e-5);
}

#[test]
fn both_operands_broadcast() {
    let (a, b) = (counting::<s![3, 1]>().tracked(), counting::<s![1, 2]>().tracked());
    let gradients = (a.broadcast::<s![3, 2]>() + b.broadcast::<s![3, 2]>()).sum().backward();
    assert_eq!(gradients.get(&a).unwrap().to_vec(), [2.0; 3]);
    assert_eq!(gradients.get(&b).unwrap().to_vec(), [3.0; 2]);
}

#[test]
fn a_product_over_an_empty_axis_is_zeros() {
    let (a, b) = (counting::<s![2, 0]>().tracked(), counting::<s![0, 3]>().tracked());
    assert_eq!(a.matmul(&b).to_vec(), [0.0; 6]);
    let gradients = a.matmul(&b).sum().backward();
    assert_eq!(gradients.get(&a).unwrap().sizes(), [2, 0]);
    assert_eq!(gradients.get(&b).unwrap().sizes(), [0, 3]);
}

#[test]
fn ties_share_the_gradient() {
    let (a, b) = (Tensor::from([2.0_f32, 5.0]).tracked(), Tensor::from([2.0, 1.0]).tracked());
    let gradients = a.clone().maximum(&b).sum().backward();
    assert_eq!(gradients.get(&a).unwrap().to_vec(), [0.5, 1.0]);
    assert_eq!(gradients.get(&b).unwrap().to_vec(), [0.5, 0.0]);
}

#[test]
fn ignored_labels_are_not_in_the_divisor() {
    let loss = cross_entropy(&counting::<s![2, 3]>(), &Tensor::from([2, -100]));
    assert_close("loss", &widen(loss.as_dyn()), &[0.4076], 1e-5);
}

#[test]
fn a_sum_past_the_precision_of_f32_is_exact() {
    let ones = Tensor::<s![10_000, 10_000]>::ones();
    assert_eq!((ones.sum().item(), ones.mean().item()), (1e8, 1.0));
    assert_eq!(ones.reshape::<s![Dyn, 2]>().sum_axis::<0>().to_vec(), [5e7; 2]);
    assert_eq!(ones.reshape::<s![2, Dyn]>().sum_axis::<1>().to_vec(), [5e7; 2]);
}

#[test]
fn integers_are_exact_and_wrap() {
    let x = Tensor::from([i64::MAX, (1 << 53) + 1, -3]);
    assert_eq!((&x + 1).to_vec(), [i64::MIN, (1 << 53) + 2, -2]);
    assert_eq!((1 - x.clone().minimum(0) * 2).to_vec(), [1, 1, 7]);
    assert_eq!(
        [x.slice::<0>(1..).sum(), x.min(), x.max(), x.argmin()].map(|x| x.item()),
        [(1 << 53) - 2, -3, i64::MAX, 2]
    );
}

#[test]
fn a_large_layer_needs_no_stack() {
    let run =
        || Linear::<2048, 1024>::init(&mut rng()).forward(Tensor::<s![2, 2048]>::ones()).len();
    assert_eq!(
        std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap(),
        2048
    );
}

/// These shapes take paths of their own: interleaved groups, and a few images at a time. `f64` has
/// no vectors, and so takes neither the first nor, at batch 1, the second.
#[test]
fn narrow_groups_and_large_batches_give_what_plain_ones_do() -> shapewise::Result<()> {
    for (inputs, outputs, stride, size) in [(4, 4, 1, 30), (3, 2, 2, 7), (2, 1, 1, 5)] {
        let windows = [WindowSizes::new(3).with_padding(1).with_stride(stride); 2];
        let random = |sizes: &[usize]| DynTensor::<f32>::randn(sizes, &mut rng());
        let given = [
            random(&[9, 32 * inputs, size, size])?,
            random(&[32 * outputs, inputs, 3, 3])?,
            random(&[32 * outputs])?,
        ];
        let [x, weight, bias] = given.map(DynTensor::tracked);
        let y = x.conv(&weight, Some(&bias), &windows, 32)?;
        let one = |image| {
            x.narrow(0, image, 1)?.cast::<f64>()?.conv(
                &weight.cast()?,
                Some(&bias.cast()?),
                &windows,
                32,
            )
        };
        let plain = DynTensor::concat(&(0..9).map(one).collect::<shapewise::Result<Vec<_>>>()?, 0)?;
        assert_close("output", &widen(&y), &plain.to_vec(), 1e-5);

        let upstream = (random(y.sizes())? / size as f32)?;
        let (fast, slow) = (y.backward_with(&upstream)?, plain.backward_with(&upstream.cast()?)?);
        for input in [&x, &weight, &bias] {
            let [fast, slow] = [&fast, &slow].map(|all| widen(&all.get_dyn(input).unwrap()));
            assert_close("gradient", &fast, &slow, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_variance_does_not_cancel_on_a_large_mean() {
    assert_eq!(Tensor::from([4096.0_f32, 4096.5, 4097.0]).var(Correction::SAMPLE).item(), 0.25);
}

#[test]
fn close_rows_keep_their_distance() {
    let x = Tensor::from([[1000.0_f32, 1000.0], [1000.0, 1000.125]]);
    assert_eq!(x.cdist(&x, 2.0).to_vec(), [0.0, 0.125, 0.125, 0.0]);
}

#[test]
fn a_product_has_gradients_at_zeros() {
    let x = Tensor::from([0.0_f32, 2.0, 0.0]).tracked();
    let slopes = x.prod().grad_tracked(&x);
    assert_eq!(
        (slopes.to_vec(), slopes.sum().grad(&x).to_vec()),
        (vec![0.0; 3], vec![2.0, 0.0, 2.0])
    );
}

#[test]
fn saturated_binary_losses_stay_finite() {
    let losses =
        loss::BceWithLogits::new().of(&Tensor::from([120.0_f32, -120.0]), &Tensor::scalar(1.0));
    assert_eq!(losses.each().to_vec(), [0.0, 120.0]);

    let x = Tensor::from([0.0_f32, 1.0, 0.0, 1.0]).tracked();
    let losses = loss::Bce::new().of(&x, &Tensor::from([1.0, 0.0, 0.0, 1.0]));
    assert_eq!(losses.each().to_vec(), [100.0, 100.0, 0.0, 0.0]);
    assert_close(
        "gradient",
        &widen(losses.sum().grad(&x).as_dyn()),
        &[-1e12, 1e12, 0.0, 0.0],
        1e-6,
    );
}

#[test]
fn a_query_with_no_key_gives_zeros() {
    let x = counting::<s![1, 2, 1]>().tracked();
    let mask = AttentionMask::default().allowing(Tensor::from([[false, false], [true, false]]));
    let y = x.attention(&x, &(&x + 1.0), &mask, None);
    assert_eq!((y.to_vec(), y.sum().grad(&x).to_vec()), (vec![0.0, 1.0], vec![1.0, 0.0]));
}

#[test]
fn layer_norm_does_not_cancel() {
    let y = LayerNorm::<3>::init(&mut rng()).forward(Tensor::from([4096.0, 4096.5, 4097.0]));
    assert_close("layer_norm", &widen(y.as_dyn()), &[-1.2247, 0.0, 1.2247], 1e-5);
}

#[test]
fn a_chosen_ignore_index_is_not_in_the_divisor() {
    let losses = loss::CrossEntropy::new()
        .with_ignore_index(0)
        .of(&counting::<s![2, 3]>(), &Tensor::from([2, 0]));
    assert_close("loss", &widen(losses.mean().as_dyn()), &[0.4076], 1e-5);
}

#[test]
fn a_gru_has_pytorchs_gates_and_state() {
    let mut gru = Gru::<1, 1>::init(&mut rng());
    gru.initialize("*", Initializer::Constant(0.5), &mut rng()).unwrap();
    assert_close(
        "gru",
        &widen(gru.forward(Tensor::<s![1, 2, 1]>::ones()).as_dyn()),
        &[0.1619, 0.2881],
        5e-5,
    );
}
