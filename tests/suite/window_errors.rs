//! Bad arguments to convolutions, pools, pads and resizes.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_error, assert_panics, rng};

fn zeros(sizes: &[usize]) -> DynTensor {
    DynTensor::zeros(sizes).unwrap()
}

#[test]
fn a_window_has_only_its_own_ops_options() {
    let (x, weight, window) = (zeros(&[2, 5]), zeros(&[2, 2, 3]), WindowSizes::new(3));
    assert_error(
        x.conv(&weight, None, &[window.with_ceil_mode(true)], 1),
        "ceil mode is only for pools",
    );
    assert_error(
        x.max_pool(&[window.with_output_padding(1)]),
        "output padding is only for transposed",
    );
    let transposed = |window| x.conv_transpose(&weight, None, &[window], 1);
    assert_error(transposed(window.with_output_padding(1)), "an output padding of 1 must be less");
    assert_error(transposed(window.with_same_padding()), "\"same\" padding cannot be transposed");
    assert_error(transposed(window.with_padding(4)), "makes no size of an input of size 5");
    assert_error(transposed(window.with_stride(1 << 60)), "does not fit in memory");
    assert_error(
        x.conv_transpose(&zeros(&[3, 2, 3]), None, &[window], 1),
        "takes 3 channels, but the input has 2",
    );
    assert_error(x.avg_pool_with(&[window], Divisor::Fixed(0)), "a divisor of 0");
    assert_error(x.lp_pool(&[window], f64::NAN), "a power of NaN");
    assert_error(
        x.feature_lp_pool(0, window, 2.0),
        "feature_lp_pool of [2, 5]: a kernel of size 3",
    );
    assert_error(
        zeros(&[5, 1, 4]).conv_tbc(&zeros(&[3, 2, 2]), None, window),
        "conv_tbc of [5, 1, 4] and [3, 2, 2]: the weight takes 2",
    );
    assert_error(zeros(&[2, 0]).max_pool(&[window]), "no pixels");
}

#[test]
fn folds_must_undo_an_unfold() {
    let windows = [WindowSizes::new(2); 2];
    assert_error(
        zeros(&[6, 4]).fold(&[3, 3], &windows),
        "6 rows are not a multiple of the kernel's 4 taps",
    );
    assert_error(zeros(&[8, 5]).fold(&[3, 3], &windows), "5 columns for 4 windows");
    assert_error(zeros(&[8, 4]).fold(&[3], &windows), "one for each of 1 to 3 windows");
    assert_error(zeros(&[8, 4]).fold(&[usize::MAX; 2], &windows), "does not fit in memory");
    assert_error(
        zeros(&[1, 3, 3]).unfold(&windows.map(|window| window.with_padding(1 << 40))),
        "does not fit in memory",
    );
}

#[test]
fn margins_must_suit_their_axis() {
    let x = zeros(&[2, 3]);
    assert_error(x.pad(&[(0, 0); 3], PadMode::ZEROS), "margins for 3 axes");
    assert_error(
        x.pad(&[(-2, -2)], PadMode::ZEROS),
        "margins of -2 and -2 take more than an axis of size 3",
    );
    assert_error(x.pad(&[(0, 3)], PadMode::Reflect), "to be reflected");
    assert_error(x.pad(&[(-3, 1)], PadMode::Circular), "leave nothing to repeat");
    assert_error(x.pad(&[(isize::MIN, isize::MAX)], PadMode::Replicate), "too large");
    assert_error(x.pad(&[(1 << 40, 0); 2], PadMode::ZEROS), "does not fit in memory");
    assert_error(zeros(&[0]).pad(&[(1, 0)], PadMode::Replicate), "nothing to repeat");
    assert_eq!(zeros(&[0]).pad(&[(1, 1)], PadMode::Constant(3.0)).unwrap().to_vec(), [3.0; 2]);
}

#[test]
fn new_sizes_and_modes_are_checked() {
    let (x, nearest) = (zeros(&[1, 2, 4, 4]), Interpolation::NEAREST);
    for factor in [0.1, -2.0, f64::NAN] {
        assert_error(
            x.interpolate(&[Extent::Factor(factor); 2], nearest),
            "leaves nothing of a size of 4",
        );
    }
    assert_error(x.interpolate(&[Extent::Ratio(1, 0); 2], nearest), "leaves nothing");
    assert_error(x.interpolate(&[Extent::Factor(f64::INFINITY); 2], nearest), "size is over");
    assert_error(x.interpolate(&[Extent::Size(1 << 27); 2], nearest), "does not fit in memory");
    assert_error(
        x.interpolate(&[Extent::Size(2); 2], nearest.with_align_corners(true)),
        "only for LINEAR and CUBIC",
    );
    assert_error(x.adaptive_max_pool(&[Extent::Size(2)]), "a 1d input needs 3 axes");
    assert_error(x.global_avg_pool(4), "1 to 3 spatial axes");
    assert_error(
        x.fractional_max_pool(&[2], &[Extent::Size(2); 2], &mut rng()),
        "1 kernel sizes for 2 output sizes",
    );
    assert_error(x.pixel_shuffle(2), "2 channels are not a multiple of 2²");
    assert_error(x.pixel_unshuffle(3), "multiples of 3");
    assert_error(x.pixel_unshuffle(0), "a factor of 0");
    assert_error(zeros(&[0, 2, 2]).pixel_shuffle(usize::MAX), "does not fit in memory");
    assert_error(x.channel_shuffle(0), "0 equal groups");
}

#[test]
fn grids_must_suit_their_images() {
    let (x, linear, padding) = (zeros(&[1, 2, 4, 4]), Interpolation::LINEAR, GridPadding::Zeros);
    assert_error(
        x.grid_sample(&zeros(&[2, 3, 3, 2]), linear, padding),
        "the grid must be [1, .., 2]",
    );
    assert_error(
        x.grid_sample(&zeros(&[1, 3, 3, 2]), Interpolation::AREA, padding),
        "the mode must be",
    );
    assert_error(
        zeros(&[1, 2, 3]).affine_grid(&[2, 2, 2], false),
        "a 3d grid needs matrices of [batch, 3, 4]",
    );
    assert_error(zeros(&[1, 2, 3]).affine_grid(&[0, 2], false), "sizes of at least 1");
}

#[test]
fn a_grid_may_point_anywhere() -> Result<()> {
    let x = DynTensor::from_vec(&[1, 1, 1, 2], vec![3.0, 5.0])?.tracked();
    let far = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e30, -3e9];
    let grid =
        DynTensor::from_vec(&[1, 1, 5, 2], far.iter().flat_map(|&x| [x, 0.0]).collect())?.tracked();
    let read =
        |mode: Interpolation, padding| x.grid_sample(&grid, mode.with_align_corners(true), padding);
    assert_eq!(
        read(Interpolation::LINEAR, GridPadding::Zeros)?.to_vec(),
        [3.0, 0.0, 0.0, 0.0, 0.0]
    );
    assert_eq!(
        read(Interpolation::LINEAR, GridPadding::Border)?.to_vec(),
        [3.0, 5.0, 3.0, 5.0, 3.0]
    );
    assert_eq!(
        read(Interpolation::CUBIC, GridPadding::Border)?.to_vec(),
        [3.0, 5.0, 3.0, 5.0, 3.0]
    );
    for mode in [Interpolation::NEAREST, Interpolation::LINEAR, Interpolation::CUBIC] {
        let gradients = read(mode, GridPadding::Reflection)?.sum()?.backward()?;
        assert!(gradients.norm().is_finite());
    }
    Ok(())
}

#[test]
fn a_bad_index_is_an_error_in_a_plan_too() -> Result<()> {
    type Pair<E> = Tensor<s![1, 2], E>;
    let unpool = |(x, at): (Pair<f32>, Pair<i64>)| x.max_unpool(&at, [Const::<4>]);
    assert_panics(
        || unpool((Tensor::zeros(), Tensor::full(4))),
        "in the indices, 4 is not one of 4 pixels",
    );
    let mut plan = Plan::from_fn(unpool, (Tensor::zeros(), Tensor::zeros()))?;
    assert_eq!(plan.run((&[1.0, 2.0], &[3, 0]))?.as_slice(), [2.0, 0.0, 0.0, 1.0]);
    assert_error(plan.run((&[1.0, 2.0], &[3, -1])), "index -1 is out of range");
    Ok(())
}

#[test]
fn huge_steps_over_padding_neither_overflow_nor_hang() -> Result<()> {
    let one = WindowSizes::new(1);
    let far = [WindowSizes::new(2).with_stride(1 << 62).with_padding(1 << 62), WindowSizes::new(2)];
    let (x, weight) = (DynTensor::ones(&[1, 3, 4])?, DynTensor::<f32>::ones(&[1, 1, 2, 2])?);
    assert_eq!(x.conv_transpose(&weight, None, &far, 1)?.sizes(), [1, 2, 5]);
    let sparse = [one.with_dilation(usize::MAX).with_padding(1); 2];
    assert_eq!(x.conv_transpose(&DynTensor::ones(&[1; 4])?, None, &sparse, 1)?.to_vec(), [1.0; 2]);
    let same =
        [WindowSizes::new(2).with_stride(1 << 32).with_dilation(1 << 63).with_same_padding()];
    assert_error(
        zeros(&[4, 2, 1]).conv(&zeros(&[1, 2, 2]), None, &same, 1),
        "does not fit in memory",
    );

    let x = zeros(&[1, 4, 2]).tracked();
    let empty = x.pad(&[(0, 1 << 40), (-1, -1)], PadMode::Replicate)?;
    assert_eq!(empty.sum()?.backward()?.get_dyn(&x).unwrap().to_vec(), [0.0; 8]);
    Ok(())
}
