//! The pools along one axis that is not the last: frames, or features.

use super::call::{Call, call, frames_last, read_sized, refuse};
use super::pooling::{average_gradient, check_in_windows, route};
use crate::ops::conv::windows::Role;
use crate::ops::pool::unpool::Direction;
use crate::shape::WindowSizes;
use crate::tensor::{Array, Axes, RawTensor, Scalar};
use crate::{Divisor, DynTensor, Float, Result};

call! {
    /// Writes the largest of `kernel` frames of `[batch,] frames, features`, and its frame's number.
    temporal_max_pooling_update_output(
        output: &mut DynTensor<E>, indices: &mut DynTensor<i64>, kernel: usize, stride: usize,
    ) sized by "`input`" fills output, indices = |x| {
        let window = WindowSizes::new(kernel).with_stride(stride);
        let [values, frames] = frames_last(x)?.max_pool_with_argmax(&[window])?.with_indices()?;
        Ok([frames_last(values)?, frames_last(frames)?])
    }
}
call! {
    backward of temporal_max_pooling_update_output: temporal_max_pooling_update_grad_input(
        grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, indices: &DynTensor<i64>,
        kernel: usize, stride: usize,
    ) sized by "`input`" fills grad_input = |x| {
        let (window, images) = (WindowSizes::new(kernel).with_stride(stride), frames_last(x.clone())?);
        let geometry = images.geometry("", Role::Pool, &[window])?;
        let pooled = x.sizes().with(x.rank() - 2, geometry.output[2]);
        let g = frames_last(read_sized("grad_output", grad_output, &pooled)?)?;
        let indices = frames_last(read_sized("indices", indices, &pooled)?)?;
        check_in_windows(&indices, &geometry, 1)?;
        Ok([frames_last(route(Direction::Add, [g, indices], (images.sizes(), 1), || false)?)?])
    }
}

/// A feature pool's axis, its window, and the sizes of its output.
fn features(
    x: &RawTensor,
    power: f64,
    width: usize,
    stride: usize,
    batch_mode: bool,
) -> Result<(usize, WindowSizes, Axes)> {
    let (axis, window) = (usize::from(batch_mode), WindowSizes::new(width).with_stride(stride));
    if !(axis + 1..=axis + 3).contains(&x.rank()) {
        return refuse(format!(
            "with `batch_mode` {batch_mode}, the input must have {} to {} axes",
            axis + 1,
            axis + 3
        ));
    }
    if power == 0.0 || !power.is_finite() {
        return refuse(format!("a power of {power} is not allowed"));
    }
    match window.output_size(x.sizes()[axis]) {
        Some(size) => Ok((axis, window, x.sizes().with(axis, size))),
        None if stride == 0 => refuse("a stride of 0 is not allowed"),
        None => refuse(format!("a width of {width} does not suit {} features", x.sizes()[axis])),
    }
}

call! {
    /// Writes `(Σ xᵖ)^(1/p)` for each `width` features of `[batch,] features` and up to two more axes.
    /// `batch_mode` says whether there is a batch.
    feature_lp_pooling_update_output(
        output: &mut DynTensor<E>, power: f64, width: usize, stride: usize, batch_mode: bool,
    ) sized by "`input`" fills output = |x| {
        let (axis, window, _) = features(&x, power, width, stride, batch_mode)?;
        Ok([x.feature_lp_pool(axis as isize, window, power)?])
    }
}
call! {
    backward of feature_lp_pooling_update_output: feature_lp_pooling_update_grad_input(
        grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, output: &DynTensor<E>,
        power: f64, width: usize, stride: usize, batch_mode: bool,
    ) sized by "`input`" fills grad_input = |x| {
        let (axis, window, pooled) = features(&x, power, width, stride, batch_mode)?;
        let (g, y) = (read_sized("grad_output", grad_output, &pooled)?, read_sized("output", output, &pooled)?);
        // Each input of a window gets the gradient times (x / y)^(p - 1), or none where y is 0.
        let shares = g.mul(y.clone().raise(1.0 - power)?)?.where_nonzero(y)?;
        let sums = shares.along(axis, |shares| {
            let lines = shares.sizes().with(2, x.sizes()[axis]);
            let lines = RawTensor::from(Array::repeat(E::DTYPE, Scalar::Int(0), lines)?);
            average_gradient(&lines, &[window], Divisor::Fixed(1), |_| Ok(shares))
        })?;
        Ok([sums.mul(x.raise(power - 1.0)?)?])
    }
}
