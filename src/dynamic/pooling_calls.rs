//! The spatial and the volumetric pools.

use super::call::{Call, call, read, read_sized, refuse};
use super::pooling::{
    adaptive_average_gradient, adaptive_sizes, average_gradient, max_gradient, rounded, to_winners,
    unpooling_gradient, with_spatial,
};
use super::{Spatial, Volumetric};
use crate::shape::WindowSizes;
use crate::tensor::{Array, RawTensor};
use crate::{DType, Divisor, DynTensor, Float, Result};

fn divisor(count_include_pad: bool) -> Divisor {
    if count_include_pad { Divisor::WithPadding } else { Divisor::WithoutPadding }
}

macro_rules! pools {
    (
        $sizes:ident $count:literal $input:literal,
        $max:ident $max_back:ident,
        $dilated:ident $dilated_back:ident,
        $average:ident $average_back:ident,
        $adaptive_average:ident $adaptive_average_back:ident,
        $adaptive_max:ident $adaptive_max_back:ident,
    ) => {
        call! {
            #[doc = concat!("Writes the largest element of each window of `", $input, "`, and its index.")]
            $max(
                output: &mut DynTensor<E>, indices: &mut DynTensor<i64>,
                kernel: $sizes, stride: $sizes, padding: $sizes, ceil_mode: bool,
            ) sized by "`kernel`" fills output, indices = |x| {
                let windows = rounded(&x, kernel.windows(stride, padding), ceil_mode)?;
                x.max_pool_with_argmax(&windows)?.with_indices()
            }
        }
        call! {
            backward of $max: $max_back(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, indices: &DynTensor<i64>,
                kernel: $sizes, stride: $sizes, padding: $sizes, ceil_mode: bool,
            ) sized by "`input`" fills grad_input = |x| {
                let windows = rounded(&x, kernel.windows(stride, padding), ceil_mode)?;
                Ok([max_gradient(&x, &windows, (grad_output, indices))?])
            }
        }

        call! {
            #[doc = concat!("[`", stringify!($max), "`] with `dilation` between the taps of a window.")]
            $dilated(
                output: &mut DynTensor<E>, indices: &mut DynTensor<i64>,
                kernel: $sizes, stride: $sizes, padding: $sizes, dilation: $sizes, ceil_mode: bool,
            ) sized by "`kernel`" fills output, indices = |x| {
                let windows = dilation.apply(WindowSizes::with_dilation, kernel.windows(stride, padding));
                let windows = rounded(&x, windows, ceil_mode)?;
                x.max_pool_with_argmax(&windows)?.with_indices()
            }
        }
        call! {
            backward of $dilated: $dilated_back(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, indices: &DynTensor<i64>,
                kernel: $sizes, stride: $sizes, padding: $sizes, dilation: $sizes, ceil_mode: bool,
            ) sized by "`input`" fills grad_input = |x| {
                let windows = dilation.apply(WindowSizes::with_dilation, kernel.windows(stride, padding));
                let windows = rounded(&x, windows, ceil_mode)?;
                Ok([max_gradient(&x, &windows, (grad_output, indices))?])
            }
        }

        call! {
            #[doc = concat!("Writes the mean of each window of `", $input, "`.")]
            $average(
                output: &mut DynTensor<E>,
                kernel: $sizes, stride: $sizes, padding: $sizes, ceil_mode: bool, count_include_pad: bool,
            ) sized by "`kernel`" fills output = |x| {
                let windows = rounded(&x, kernel.windows(stride, padding), ceil_mode)?;
                Ok([x.avg_pool(&windows, divisor(count_include_pad))?])
            }
        }
        call! {
            backward of $average: $average_back(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>,
                kernel: $sizes, stride: $sizes, padding: $sizes, ceil_mode: bool, count_include_pad: bool,
            ) sized by "`input`" fills grad_input = |x| {
                let windows = rounded(&x, kernel.windows(stride, padding), ceil_mode)?;
                let g = |sizes: &[usize]| read_sized("grad_output", grad_output, sizes);
                Ok([average_gradient(&x, &windows, divisor(count_include_pad), g)?])
            }
        }

        call! {
            #[doc = concat!("Averages `", $input, "` over windows that give `output_size`.")]
            $adaptive_average(output: &mut DynTensor<E>, output_size: $sizes)
            sized by "`output_size`" fills output = |x| Ok([x.adaptive_avg_pool(&output_size.extents())?])
        }
        call! {
            backward of $adaptive_average: $adaptive_average_back(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>,
            ) sized by "`input`" fills grad_input = |x| Ok([adaptive_average_gradient(&x, $count, grad_output)?])
        }

        call! {
            #[doc = concat!("Writes the largest element of each of the windows of `", $input, "` that give `output_size`, and its index.")]
            $adaptive_max(output: &mut DynTensor<E>, indices: &mut DynTensor<i64>, output_size: $sizes)
            sized by "`output_size`" fills output, indices = |x| {
                x.adaptive_max_pool(&output_size.extents())?.with_indices()
            }
        }
        call! {
            backward of $adaptive_max: $adaptive_max_back(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, indices: &DynTensor<i64>,
            ) sized by "`input`" fills grad_input = |x| {
                let pooled = adaptive_sizes(&x, $count, grad_output)?;
                Ok([to_winners(&x, (pooled, $count), (grad_output, indices), None)?])
            }
        }
    };
}

pools! {
    Spatial 2 "[batch,] channels, height, width",
    spatial_max_pooling_update_output spatial_max_pooling_update_grad_input,
    spatial_dilated_max_pooling_update_output spatial_dilated_max_pooling_update_grad_input,
    spatial_average_pooling_update_output spatial_average_pooling_update_grad_input,
    spatial_adaptive_average_pooling_update_output spatial_adaptive_average_pooling_update_grad_input,
    spatial_adaptive_max_pooling_update_output spatial_adaptive_max_pooling_update_grad_input,
}

pools! {
    Volumetric 3 "[batch,] channels, time, height, width",
    volumetric_max_pooling_update_output volumetric_max_pooling_update_grad_input,
    volumetric_dilated_max_pooling_update_output volumetric_dilated_max_pooling_update_grad_input,
    volumetric_average_pooling_update_output volumetric_average_pooling_update_grad_input,
    volumetric_adaptive_average_pooling_update_output volumetric_adaptive_average_pooling_update_grad_input,
    volumetric_adaptive_max_pooling_update_output volumetric_adaptive_max_pooling_update_grad_input,
}

macro_rules! fractional_pools {
    ($($(#[$doc:meta])* $sizes:ident $count:literal $forward:ident $backward:ident, $in_order:expr, $samples:expr;)*) => {$(
        call! {
            $(#[$doc])*
            $forward(
                output: &mut DynTensor<E>, output_size: $sizes, pool_size: $sizes,
                indices: &mut DynTensor<i64>, random_samples: &DynTensor<E>,
            ) sized by "`input`" fills output, indices = |x| {
                let samples = |_: &[usize]| read("random_samples", random_samples).and_then($samples);
                x.fractional_max_pool(&$in_order(pool_size).sizes(), &$in_order(output_size).extents(), samples)?.with_indices()
            }
        }
        call! {
            backward of $forward: $backward(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>,
                output_size: $sizes, pool_size: $sizes, indices: &DynTensor<i64>,
            ) sized by "`input`" fills grad_input = |x| {
                let regions = x.fractional_argmax(&$in_order(pool_size).sizes(), &$in_order(output_size).extents())?.regions;
                let pooled = with_spatial(&x, $count, regions.output);
                Ok([to_winners(&x, (pooled, $count), (grad_output, indices), None)?])
            }
        }
    )*};
}

fractional_pools! {
    /// Writes the largest element of windows of `pool_size` at random steps over `[batch,] channels, height, width`, and its index.
    ///
    /// `random_samples` has two numbers from 0 to 1 for each sample and channel: for the width, and the height.
    Spatial 2 spatial_fractional_max_pooling_update_output spatial_fractional_max_pooling_update_grad_input,
    std::convert::identity, Ok;

    /// Writes the largest element of windows of `pool_size` at random steps over `[batch,] channels, height, width, time`,
    /// and its index. As in THNN, this pool alone has the time last.
    ///
    /// `random_samples` has three numbers from 0 to 1 for each sample and channel: for the time, the width and the height.
    Volumetric 3 volumetric_fractional_max_pooling_update_output volumetric_fractional_max_pooling_update_grad_input,
    time_last, in_order_of_axes;
}

/// The sizes in the order of the axes of `[.., height, width, time]`.
fn time_last(Volumetric { time, height, width }: Volumetric) -> Volumetric {
    Volumetric { time: height, height: width, width: time }
}

/// Reverses the last axis of the samples.
fn in_order_of_axes(samples: RawTensor) -> Result<RawTensor> {
    if samples.sizes().last() != Some(&3) {
        return Ok(samples);
    }
    let mut order = Array::row_major(DType::I64, &[3])?;
    order.dense_mut::<i64>().copy_from_slice(&[2, 1, 0]);
    samples.index_select(-1, order.into())
}

call! {
    /// Puts each element of `[batch,] channels, height, width` at its index in a plane of zeros.
    spatial_max_unpooling_update_output(output: &mut DynTensor<E>, indices: &DynTensor<i64>, output_size: Spatial)
    sized by "`output_size`" fills output = |x| Ok([x.max_unpool(read("indices", indices)?, &output_size.extents())?])
}
call! {
    backward of spatial_max_unpooling_update_output: spatial_max_unpooling_update_grad_input(
        grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, indices: &DynTensor<i64>, output_size: Spatial,
    ) sized by "`output_size`" fills grad_input = |x| {
        Ok([unpooling_gradient(&x, &output_size.sizes(), (grad_output, indices))?])
    }
}

/// Checks that a pool with `stride` and `padding` could have made `x` of images of `output_size`.
fn check_unpooling(
    x: &RawTensor,
    output_size: Volumetric,
    stride: Volumetric,
    padding: Volumetric,
) -> Result<()> {
    let pooled = x.spatial_sizes("", 3)?;
    for (axis, name) in ["time", "height", "width"].into_iter().enumerate() {
        let [size, stride, padding] =
            [output_size, stride, padding].map(|sizes| sizes.sizes()[axis]);
        if stride == 0 {
            return refuse("a stride of 0 is not allowed");
        }
        if (pooled[axis] - 1).saturating_mul(stride) >= size.saturating_add(padding) {
            let count = pooled[axis];
            return refuse(format!(
                "{count} windows of stride {stride} and padding {padding} do not fit in an output size of {size} for the {name}"
            ));
        }
    }
    Ok(())
}

call! {
    /// Puts each element of `[batch,] channels, time, height, width` at its index in a volume of zeros.
    ///
    /// The indices alone place the elements. The pool's `stride` and `padding` are only checked.
    volumetric_max_unpooling_update_output(
        output: &mut DynTensor<E>, indices: &DynTensor<i64>,
        output_size: Volumetric, stride: Volumetric, padding: Volumetric,
    ) sized by "`output_size`" fills output = |x| {
        check_unpooling(&x, output_size, stride, padding)?;
        Ok([x.max_unpool(read("indices", indices)?, &output_size.extents())?])
    }
}
call! {
    backward of volumetric_max_unpooling_update_output: volumetric_max_unpooling_update_grad_input(
        grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, indices: &DynTensor<i64>,
        output_size: Volumetric, stride: Volumetric, padding: Volumetric,
    ) sized by "`output_size`" fills grad_input = |x| {
        check_unpooling(&x, output_size, stride, padding)?;
        Ok([unpooling_gradient(&x, &output_size.sizes(), (grad_output, indices))?])
    }
}
