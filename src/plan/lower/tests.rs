//! Which steps a model gets. Each is also compared with eager ops.

use crate::plan::testing::{checked, conv, kinds, norm, random, steps, weights};
use crate::shape::{Extent, WindowSizes};
use crate::{DynTensor, Interpolation, Result};

/// The steps of `model` on small images, apart from those that pad or copy.
fn fused(model: impl Fn(DynTensor) -> Result<DynTensor>) -> Vec<String> {
    let mut steps = steps(&checked(&[2, 3, 5, 5], model));
    steps.retain(|step| step != "pad" && step != "copy");
    steps
}

#[test]
fn a_residual_block_is_one_step() {
    let bias = random(&[3, 1, 1]).broadcast(&[2, 3, 5, 5]).unwrap();
    assert_eq!(
        fused(|x| ((norm((conv(&x, 3, 1)? + &bias)?)? + 0.5)? + x)?.relu()),
        ["conv + bias + batch_norm + bias + add + relu"]
    );
}

#[test]
fn a_pool_of_four_pixels_is_part_of_its_convolution() {
    let pool = |x: DynTensor, window: WindowSizes| x.max_pool(&[window.with_stride(2); 2]);
    let [two, three] = [2, 3].map(WindowSizes::new);
    assert_eq!(fused(|x| pool(conv(&x, 20, 1)?.relu6()?, two)), ["conv + relu6 + max_pool"]);
    assert_eq!(
        fused(|x| pool(conv(&x, 3, 1)?, two)?.relu()? + 1.0),
        ["conv + max_pool + relu + add"]
    );
    for other in [three, two.with_ceil_mode(true), two.with_padding(1)] {
        assert_eq!(fused(|x| pool(conv(&x, 3, 1)?, other)), ["conv", "max_pool"]);
    }
    assert_eq!(fused(|x| pool((conv(&x, 3, 1)? + x)?, two)), ["conv + add", "max_pool"]);
}

#[test]
fn the_later_of_two_layers_takes_the_sum() {
    assert_eq!(fused(|x| conv(&x, 3, 1)? + conv(&x, 3, 3)?), ["conv", "depthwise + add"]);
}

#[test]
fn a_layer_that_something_else_reads_keeps_its_output() {
    let model = |x| conv(&x, 4, 1).and_then(|y| norm(y.clone())?.softmax(1)? * y.tanh()?);
    assert_eq!(fused(model), ["conv", "batch_norm", "softmax", "tanh + mul"]);
    assert_eq!(fused(|x| norm(conv(&x, 4, 1)?.relu()?)), ["conv + relu", "batch_norm"]);
}

#[test]
fn any_activation_is_an_epilogue() {
    let weight = random(&[20, 40]);
    type Activation = fn(DynTensor) -> Result<DynTensor>;
    let activations: [Activation; 6] = [
        DynTensor::gelu,
        DynTensor::silu,
        DynTensor::mish,
        DynTensor::selu,
        |x| x.softplus(2.0, 1.0),
        |x| x.hardshrink(0.5),
    ];
    // The most rows are several blocks.
    for (activation, rows) in activations.into_iter().zip([1, 7, 400].into_iter().cycle()) {
        let steps = steps(&checked(&[1, rows, 20], |x| activation(x.matmul(&weight)?)));
        assert!(steps.len() == 1 && steps[0].starts_with("linear + "), "{steps:?}");
    }
    assert_eq!(fused(|x| conv(&x, 3, 3)?.hardswish()), ["depthwise + hardswish"]);
}

#[test]
fn a_chain_of_elementwise_ops_is_one_step_and_a_common_part_is_done_once() {
    let model = |x: DynTensor| {
        ((x.clone().tanh()? * 2.0)? + x.clone().tanh()?.exp()?)? / (x.square()? + 1.0)?
    };
    assert_eq!(steps(&checked(&[3000], model)), ["tanh + mul + exp + add + square + add + div"]);
    assert_eq!(fused(|x| x.softmax(1)? * x.softmax(1)?), ["softmax", "mul"]);
}

#[test]
fn a_chain_of_many_ops_or_operands_takes_several_steps() {
    let long = |x: DynTensor| (0..50).try_fold(x, |x, _| x.sin());
    assert_eq!(steps(&checked(&[5], long)).len(), 2);
    let wide =
        |x: DynTensor| (1..20).try_fold(x.select(0, 0)?, |sum, row| sum + x.select(0, row)?);
    assert_eq!(steps(&checked(&[20, 5], wide)).len(), 3);
}

#[test]
fn a_chunk_is_read_where_it_lies() {
    for width in [3, 700] {
        let gate = |x: DynTensor| x.narrow(1, 0, width)?.sigmoid()? * x.narrow(1, width, width)?;
        assert_eq!(steps(&checked(&[5, 2 * width], gate)), ["sigmoid + mul"]);
    }
    let weight = weights(&[5, 2, 1, 1], 1.0).unwrap();
    let half =
        |x| conv(&x, 4, 4)?.narrow(1, 2, 2)?.conv(&weight, None, &[WindowSizes::new(1); 2], 1);
    assert_eq!(steps(&checked(&[1, 4, 6, 6], half)), ["copy", "depthwise", "conv", "copy"]);
}

#[test]
fn a_weight_on_the_left_is_packed_once() {
    let (weight, bias) = (random(&[200, 100]), random(&[200]));
    assert_eq!(
        steps(&checked(&[100], |x| (weight.matmul(&x)? + &bias)?.relu())),
        ["linear + bias + relu"]
    );
    assert_eq!(steps(&checked(&[100, 9], |x| weight.matmul(&x))), ["linear", "copy"]);
    assert!(!steps(&checked(&[2, 100, 9], |x| weight.matmul(&x))).contains(&"pack".to_owned()));
}

#[test]
fn a_weight_that_is_used_again_is_stored_once() {
    let weight = weights(&[256, 256], 0.05).unwrap();
    let plan = checked(&[4, 256], |x| {
        x.matmul(&weight)?.tanh()?.matmul(&weight)?.narrow(0, 0, 1)?.matmul(&weight)
    });
    assert_eq!(plan.summary().weight_bytes, 4 * 256 * 256);
}

#[test]
fn a_tied_embedding_is_read_from_its_layers_matrix() {
    let table = weights(&[208, 100], 0.1).unwrap();
    for rows in [1, 5] {
        let model = |x: DynTensor| {
            table.index_select(0, &x.argmax_axis(1)?)?.matmul(&table.transpose(0, 1)?)
        };
        let plan = checked(&[rows, 208], model);
        assert_eq!(plan.summary().weight_bytes, 4 * table.len());
        assert!(plan.portable().unwrap().summary().weight_bytes <= 4 * table.len() + 64);
        assert!(plan.quantize_weights().unwrap().summary().weight_bytes < table.len() * 11 / 10);
    }
}

#[test]
fn wide_layers_go_by_winograd() {
    for sizes in [[1, 35, 30, 21], [5, 20, 13, 12]] {
        let plan = checked(&sizes, |x| {
            conv(&x, 41, 1).and_then(|y| (conv(&y.clone().tanh()?, 41, 1)? + y)?.relu())
        });
        assert_eq!(kinds(&plan.executor.program).filter(|&kind| kind == "WinogradConv").count(), 2);
    }
}

#[test]
fn a_chain_of_small_layers_ends_where_something_else_reads_it() {
    let [a, b, c] = [[5, 20], [20, 3], [3, 3]].map(|sizes| random(&sizes));
    let model = |x: DynTensor| {
        let y = x.matmul(&a)?.relu()?.matmul(&b)?;
        (y.matmul(&c)?.relu6()?.matmul(&c)? + 1.0)? * y
    };
    assert_eq!(
        steps(&checked(&[1, 5], model)),
        ["linear + relu + linear", "linear + relu6 + linear + bias + mul"]
    );
}

#[test]
fn images_are_not_copied_for_a_linear_layer_of_any_size() {
    for (batch, columns) in [(1, 300), (1, 5), (3, 5)] {
        let weight = random(&[4 * 25, columns]);
        let model = |x: DynTensor| conv(&x, 4, 1)?.tanh()?.reshape(&[batch, 100])?.matmul(&weight);
        assert_eq!(steps(&checked(&[batch, 1, 5, 5], model)), ["pad", "conv + tanh", "linear"]);
    }
}

#[test]
fn images_are_converted_once_at_each_end() {
    let model = |x| conv(&(conv(&x, 16, 1)?.tanh()? * 2.0)?, 16, 16);
    let all = ["copy", "pad", "conv + tanh + mul", "depthwise", "copy"];
    assert_eq!(steps(&checked(&[1, 5, 3, 3], model)), all);
    // A few colours are read from their planes.
    assert_eq!(steps(&checked(&[2, 3, 2, 3], model)), all[1..]);
}

#[test]
fn views_take_no_step() {
    let weight = random(&[6, 2]);
    let model =
        |x: DynTensor| x.narrow(2, 1, 4)?.reshape(&[6, 4])?.transpose(0, 1)?.matmul(&weight);
    assert_eq!(steps(&checked(&[2, 3, 5], model)), ["linear"]);
}

#[test]
fn a_constant_is_stored_once_and_without_its_repeats() {
    let row = random(&[1, 50]).broadcast(&[40, 50]).unwrap();
    assert_eq!(checked(&[40, 50], |x| (x * &row)?.softmax(0)? * &row).summary().weight_bytes, 200);
}

#[test]
fn what_depends_only_on_weights_or_reaches_no_output_takes_no_step() {
    let weight = random(&[3, 2]).tracked();
    let model = |x: DynTensor| {
        let _unused = x.clone().exp()?;
        x.detach().tracked().contiguous()?.matmul(&weight.clone().exp()?.softmax(0)?)?
            + weight.sum()?
    };
    assert_eq!(steps(&checked(&[4, 3], model)), ["linear + bias"]);
}

#[test]
fn what_follows_a_transposed_convolution_is_fused_into_it() {
    for groups in [1, 2, 4] {
        let model = |x: DynTensor| {
            let (weight, windows) =
                (weights(&[4, 4 / groups, 2, 2], 0.5)?, [WindowSizes::new(2).with_stride(2); 2]);
            let skip = x.interpolate(&[Extent::Factor(2.0); 2], Interpolation::NEAREST)?;
            (norm(x.conv_transpose(&weight, None, &windows, groups)?)? + skip)?.relu()
        };
        let steps = steps(&checked(&[2, 4, 3, 3], model));
        assert_eq!(steps[steps.len() - 2], "conv_transpose + batch_norm + add + relu", "{steps:?}");
    }
}
