//! The ops of `peers/families.py`.

use shapewise::io::StateDict;
use shapewise::prelude::*;
use shapewise::{Element, Result};

type Op = Box<dyn Fn(&[DynTensor]) -> Result<DynTensor>>;

/// The same tensor with its axes in this order in memory.
fn stored<E: Element>(x: DynTensor<E>, order: &[isize]) -> Result<DynTensor<E>> {
    let mut back = order.to_vec();
    (0..).zip(order).for_each(|(place, &axis)| back[axis as usize] = place);
    x.permute(order)?.contiguous()?.permute(&back)
}

fn images<E: Element>(x: DynTensor<E>, channels_last: bool) -> Result<DynTensor<E>> {
    let order: Vec<_> = [0].into_iter().chain(2..x.rank() as isize).chain([1]).collect();
    if channels_last { stored(x, &order) } else { Ok(x) }
}

/// The tracked inputs, and the output's gradient.
pub fn tensors(data: &StateDict, channels_last: bool) -> Result<(Vec<DynTensor>, DynTensor)> {
    let mut inputs = vec![images(data.get("input0")?, channels_last)?];
    inputs.extend(["input1", "input2"].iter().filter_map(|key| data.get(key).ok()));
    if let ([_, weight, _], true) = (&mut *inputs, data.get("has_filters")?.item()?) {
        // As a layer stores its weight.
        let order: Vec<_> = (2..weight.rank() as isize).chain([1, 0]).collect();
        *weight = stored(weight.clone(), &order)?;
    }
    let upstream = images(data.get("upstream")?, channels_last)?;
    Ok((inputs.into_iter().map(DynTensor::tracked).collect(), upstream))
}

fn window(kernel: usize, stride: usize, padding: usize) -> WindowSizes {
    WindowSizes::new(kernel).with_stride(stride).with_padding(padding)
}

fn conv(axes: usize, window: WindowSizes, groups: usize) -> Op {
    Box::new(move |x| x[0].conv(&x[1], Some(&x[2]), &[window; 3][..axes], groups))
}

fn transposed(axes: usize, window: WindowSizes) -> Op {
    Box::new(move |x| x[0].conv_transpose(&x[1], Some(&x[2]), &[window; 3][..axes], 1))
}

fn resize(axes: usize, factor: f64, mode: Interpolation) -> Op {
    Box::new(move |x| x[0].interpolate(&[Extent::Factor(factor); 3][..axes], mode))
}

fn of(op: impl Fn(&DynTensor) -> Result<DynTensor> + 'static) -> Op {
    Box::new(move |x| op(&x[0]))
}

pub fn op(name: &str, data: &StateDict, channels_last: bool) -> Result<Op> {
    let (same, halving, overlapping) = (window(3, 1, 1), window(2, 2, 0), window(3, 2, 1));
    let to = |size| [Extent::Size(size); 2];
    Ok(match name {
        "conv1d" => conv(1, window(5, 1, 2), 1),
        "conv1d_audio" => conv(1, window(80, 4, 0), 1),
        "conv2d" => conv(2, same, 1),
        "conv2d_strided" => conv(2, overlapping, 1),
        "conv2d_4_groups" => conv(2, same, 4),
        "conv2d_32_groups" => conv(2, same, 32),
        "depthwise" => conv(2, same, 128),
        "depthwise_strided" => conv(2, overlapping, 96),
        "conv3d" => conv(3, same, 1),
        "conv_transpose1d" => transposed(1, window(8, 4, 2)),
        "conv_transpose2d" => transposed(2, window(4, 2, 1)),
        "conv_transpose3d" => transposed(3, halving),
        "conv_tbc" => Box::new(move |x| x[0].conv_tbc(&x[1], Some(&x[2]), same)),
        "unfold" => of(move |x| x.unfold(&[same; 2])),
        "fold" => of(move |x| x.fold(&[28, 28], &[same; 2])),
        "max_pool1d" => of(|x| x.max_pool(&[window(4, 4, 0)])),
        "max_pool2d" => of(move |x| x.max_pool(&[overlapping; 2])),
        "max_pool2d_indices" => of(move |x| Ok(x.max_pool_with_indices(&[halving; 2])?.0)),
        "max_pool3d" => of(move |x| x.max_pool(&[halving; 3])),
        "max_unpool2d" => {
            let indices = images(data.get("constant")?, channels_last)?;
            of(move |x| x.max_unpool(&indices, &to(56)))
        }
        "avg_pool2d" => of(move |x| x.avg_pool(&[overlapping; 2])),
        "avg_pool3d" => of(move |x| x.avg_pool(&[halving; 3])),
        "adaptive_avg_pool" => of(move |x| x.adaptive_avg_pool(&to(7))),
        "adaptive_max_pool" => of(move |x| x.adaptive_max_pool(&to(7))),
        "global_avg_pool" => of(move |x| x.adaptive_avg_pool(&to(1))),
        "global_max_pool" => of(move |x| x.adaptive_max_pool(&to(1))),
        "fractional_max_pool" => {
            let samples = data.get("constant")?;
            of(move |x| x.fractional_max_pool(&[2, 2], &to(20), &samples))
        }
        "lp_pool" => of(move |x| x.lp_pool(&[halving; 2], 2.0)),
        "pad_constant" => of(|x| x.pad(&[(2, 2); 2], PadMode::ZEROS)),
        "pad_reflect" => of(|x| x.pad(&[(2, 2); 2], PadMode::Reflect)),
        "nearest" => resize(2, 2.0, Interpolation::NEAREST),
        "bilinear" => resize(2, 2.0, Interpolation::LINEAR),
        "bicubic" => resize(2, 2.0, Interpolation::CUBIC),
        "trilinear" => resize(3, 2.0, Interpolation::LINEAR),
        "antialias" => resize(2, 0.5, Interpolation::LINEAR.with_antialias(true)),
        "affine_grid" => of(|x| x.affine_grid(&[64, 64], false)),
        "grid_sample" | "grid_sample_rgb" | "grid_sample3d" => {
            Box::new(|x| x[0].grid_sample(&x[1], Interpolation::LINEAR, GridPadding::Zeros))
        }
        "rfft" => of(|x| x.rfft(-1)?.real()),
        "pixel_shuffle" => of(|x| x.pixel_shuffle(2)),
        "pixel_unshuffle" => of(|x| x.pixel_unshuffle(2)),
        "channel_shuffle" => of(|x| x.channel_shuffle(2)),
        _ => panic!("there is no family {name}"),
    })
}
