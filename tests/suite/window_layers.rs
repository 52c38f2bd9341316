//! Each layer's type and settings against the op on `DynTensor`, which PyTorch vouches for, and
//! each layer as a plan.

use shapewise::Result;
use shapewise::prelude::*;
use shapewise::shape::StaticShape;

use crate::allocations::allocator_calls;
use crate::common::{assert_close, assert_error, rng, widen};

type Image = s![2, 4, 6, 8];

fn window(kernel: usize, stride: usize, padding: usize) -> WindowSizes {
    WindowSizes::new(kernel).with_stride(stride).with_padding(padding)
}

fn sizes<const N: usize>(sizes: [usize; N]) -> [Extent; N] {
    sizes.map(Extent::Size)
}

#[track_caller]
fn check<In: StaticShape, Out: Shape>(
    layer: &impl Forward<Tensor<In>, Output = Tensor<Out>>,
    op: impl Fn(&DynTensor) -> Result<DynTensor>,
) -> Result<()> {
    let x = Tensor::<In>::randn(&mut rng());
    let (y, expected) = (layer.forward(x.clone()), op(x.as_dyn())?);
    assert_eq!((y.sizes(), y.to_vec()), (expected.sizes(), expected.to_vec()));

    let mut plan = Plan::compile(layer, Tensor::<In>::zeros())?;
    assert_eq!(allocator_calls(|| assert!(plan.run(&x).is_ok())), 0, "{}", plan.summary());
    assert_close("the plan", &widen(plan.run(&x)?.to_tensor().as_dyn()), &widen(&expected), 1e-5);
    Ok(())
}

#[test]
fn convolutions() -> Result<()> {
    let conv =
        Same::<Conv2d<4, 8, 4, 2, 0, 1, 4>>::init(&mut rng()).with_padding_mode(PadMode::Reflect);
    check::<Image, s![2, 8, 3, 4]>(&conv, |x| {
        let padded = x.pad(&[(1, 1); 2], PadMode::Reflect)?;
        padded.conv(conv.weight.as_dyn(), Some(conv.bias.as_dyn()), &[window(4, 2, 0); 2], 4)
    })?;
    let causal = NoBias::<Conv<4, 2, (UnevenWindow<3, 1, 4, 0, 2>,)>>::init(&mut rng())
        .with_padding_mode(PadMode::Circular);
    check::<s![4, 9], s![2, 9]>(&causal, |x| {
        let windows = [window(3, 1, 0).with_dilation(2)];
        x.pad(&[(4, 0)], PadMode::Circular)?.conv(causal.weight.as_dyn(), None, &windows, 1)
    })?;
    let up = ConvTranspose2d::<4, 6, 3, 2, 1, 1, 1, 2>::init(&mut rng());
    check::<Image, s![2, 6, 12, 16]>(&up, |x| {
        let windows = [window(3, 2, 1).with_output_padding(1); 2];
        x.conv_transpose(up.weight.as_dyn(), Some(up.bias.as_dyn()), &windows, 2)
    })?;
    let each = NoBias::<ConvTranspose3d<2, 2, 2, 2, 0, 0, 1, 2>>::init(&mut rng());
    check::<Image, s![2, 8, 12, 16]>(&each, |x| {
        x.conv_transpose(each.weight.as_dyn(), None, &[window(2, 2, 0); 3], 2)
    })?;
    let tbc = ConvTbc::<4, 3, 2, 1>::init(&mut rng());
    check::<s![5, 2, 4], s![6, 2, 3]>(&tbc, |x| {
        x.conv_tbc(tbc.weight.as_dyn(), Some(tbc.bias.as_dyn()), window(2, 1, 1))
    })
}

#[test]
fn a_transposed_convolution_starts_as_pytorchs_does() {
    let layer = ConvTranspose2d::<64, 50, 3, 1, 0, 0, 1, 2>::init(&mut rng());
    let (largest, bound) =
        (layer.weight.clone().abs().max().item(), (25.0_f32 * 9.0).sqrt().recip());
    assert!(layer.weight.sizes() == [64, 25, 3, 3] && (0.99 * bound..=bound).contains(&largest));
}

#[test]
fn pools() -> Result<()> {
    let ceil = [window(3, 2, 0).with_ceil_mode(true); 2];
    check::<Image, s![2, 4, 3, 4]>(&Ceil::<MaxPool2d<3, 2>>::default(), |x| x.max_pool(&ceil))?;
    check::<Image, s![2, 4, 3, 4]>(&Ceil::<LpPool2d<3, 2>>::default().with_power(4.0), |x| {
        x.lp_pool(&ceil, 4.0)
    })?;
    let mean = Same::<AvgPool3d<2, 1>>::default().with_divisor(Divisor::WithoutPadding);
    check::<Image, Image>(&mean, |x| {
        x.avg_pool_with(&[window(2, 1, 0).with_uneven_padding(0, 1); 3], Divisor::WithoutPadding)
    })?;
    check::<Image, s![2, 3, 6, 8]>(&FeatureLpPool::<2, 1>::default(), |x| {
        x.feature_lp_pool(1, window(2, 1, 0), 2.0)
    })?;
    check::<Image, s![2, 4, 4, 1]>(&AdaptiveAvgPool2d::<4, 1>::default(), |x| {
        x.adaptive_avg_pool(&sizes([4, 1]))
    })?;
    let keeps = AdaptiveMaxPool::<(Scale<1>, Const<3>)>::default();
    check::<Image, s![2, 4, 6, 3]>(&keeps, |x| x.adaptive_max_pool(&sizes([6, 3])))?;
    check::<Image, s![2, 4]>(&GlobalAvgPool2d::default(), |x| x.mean_axes(&[2, 3]))?;
    check::<Image, s![2]>(&GlobalMaxPool3d::default(), |x| x.max_axes(&[1, 2, 3]))
}

#[test]
fn pools_with_indices() -> Result<()> {
    let unpool = |(values, indices): (DynTensor, _)| values.max_unpool(&indices, &sizes([6, 8]));
    let plain = <(WithIndices<MaxPool2d<2>>, MaxUnpool2d<2>)>::default();
    check::<Image, Image>(&plain, |x| unpool(x.max_pool_with_indices(&[window(2, 2, 0); 2])?))?;
    let adaptive = <(WithIndices<AdaptiveMaxPool2d<3, 4>>, MaxUnpool2d<2>)>::default();
    check::<Image, Image>(&adaptive, |x| {
        unpool(x.adaptive_max_pool_with_indices(&sizes([3, 4]))?)
    })?;

    let random = FractionalMaxPool2d::<2, 3, 4>::init(&mut rng());
    let fixed = (
        WithIndices(random.clone().with_samples(Tensor::from([0.25, 0.75]))),
        MaxUnpool2d::<2>::default(),
    );
    let samples = Tensor::from([0.25, 0.75]);
    check::<Image, Image>(&fixed, |x| {
        unpool(x.fractional_max_pool_with_indices(&[2, 2], &sizes([3, 4]), &samples)?)
    })
}

#[test]
fn a_fractional_pool_draws_anew_and_so_cannot_be_a_plan() {
    let (pool, x) =
        (FractionalMaxPool2d::<2, 4>::init(&mut rng()), Tensor::<Image>::randn(&mut rng()));
    let (twin, first) =
        (FractionalMaxPool2d::<2, 4>::init(&mut rng()), pool.forward(x.clone()).to_vec());
    assert!(twin.forward(x.clone()).to_vec() == first && pool.forward(x.clone()).to_vec() != first);
    assert_error(Plan::compile(&pool, x), "`fractional_max_pool` draws random numbers");
}

#[test]
fn resizes() -> Result<()> {
    let pad = Pad2d::<1, -2, 3, 0>::default().with_mode(PadMode::Constant(2.0));
    check::<Image, s![2, 4, 9, 7]>(&pad, |x| x.pad(&[(3, 0), (1, -2)], PadMode::Constant(2.0)))?;
    let cubic = Upsample::<[Scale<5, 4>; 2]>::default().with_mode(Interpolation::CUBIC);
    check::<Image, s![2, 4, 7, 10]>(&cubic, |x| {
        x.interpolate(&[Extent::Factor(1.25); 2], Interpolation::CUBIC)
    })?;
    check::<Image, s![2, 1, 12, 16]>(&PixelShuffle::<2>, |x| x.pixel_shuffle(2))?;
    check::<Image, s![2, 16, 3, 4]>(&PixelUnshuffle::<2>, |x| x.pixel_unshuffle(2))?;
    check::<Image, Image>(&ChannelShuffle::<2>, |x| x.channel_shuffle(2))?;
    type Patches = [Window<3, 2, 1>; 2];
    let windows = [window(3, 2, 1); 2];
    check::<Image, Image>(&<(Unfold<Patches>, Fold<s![6, 8], Patches>)>::default(), |x| {
        x.unfold(&windows)?.fold(&[6, 8], &windows)
    })
}

#[test]
fn a_spatial_transformer() -> Result<()> {
    struct Warp(Tensor<Image>, AffineGrid<s![3, 5]>, GridSample);
    impl Forward<Tensor<s![2, 2, 3]>> for Warp {
        type Output = Tensor<s![2, 4, 3, 5]>;
        fn forward(&self, matrices: Tensor<s![2, 2, 3]>) -> Self::Output {
            self.2.forward((self.0.clone(), self.1.forward(matrices)))
        }
    }
    let grid = AffineGrid::default().with_align_corners(true);
    let warp = Warp(
        Tensor::randn(&mut rng()),
        grid,
        GridSample::init(&mut rng()).with_padding(GridPadding::Border),
    );
    check(&warp, |x| {
        warp.0.as_dyn().grid_sample(
            &x.affine_grid(&[3, 5], true)?,
            Interpolation::LINEAR,
            GridPadding::Border,
        )
    })
}

#[test]
fn any_element_type_is_padded_and_shuffled() -> Result<()> {
    let layers = (Pad1d::<1, 0>::default().with_mode(PadMode::Constant(1.0)), ChannelShuffle::<2>);
    let x = Tensor::from([[false, false, true]]);
    assert_eq!(layers.forward(x.clone()).to_vec(), [true, false, false, true]);
    assert_eq!(
        Plan::compile(&layers, x)?.run(&[true, false, false])?.as_slice(),
        [true, false, true, false]
    );
    Ok(())
}
