//! The backward halves of the pools, for any number of axes.

use super::call::{read, read_sized, refuse};
use crate::kernels::conv::geometry::Geometry;
use crate::kernels::pool::argmax::NO_ARGMAX;
use crate::ops::conv::windows::Role;
use crate::ops::pool::avg_pool::AvgPool;
use crate::ops::pool::unpool::{Direction, Unpool};
use crate::ops::resize::resample::Rule;
use crate::shape::WindowSizes;
use crate::tensor::{Axes, RawTensor};
use crate::{Divisor, DynTensor, Result};

/// The sizes of `x` with the last `count` of `spatial` for its own.
pub fn with_spatial(x: &RawTensor, count: usize, spatial: [usize; 3]) -> Axes {
    x.sizes().ending_in(&spatial[3 - count..])
}

/// `windows` in ceil mode, or not. With no padding at all, THNN keeps a last window that starts past the input,
/// and fills it with no real number; the layers, like PyTorch's, drop it. Neither can stand for the other.
pub fn rounded<const N: usize>(
    x: &RawTensor,
    windows: [WindowSizes; N],
    ceil_mode: bool,
) -> Result<[WindowSizes; N]> {
    let windows = windows.map(|window| window.with_ceil_mode(ceil_mode));
    let Geometry { input, output, windows: spans } = x.geometry("", Role::Pool, &windows)?;
    let is_short = |axis: usize| {
        (output[axis] - 1) * spans[axis].stride + spans[axis].reach() + 1 < input[axis]
    };
    match (0..3).find(|&axis| {
        ceil_mode && spans.iter().all(|span| span.padding == [0; 2]) && is_short(axis)
    }) {
        None => Ok(windows),
        Some(axis) => refuse(format!(
            "in ceil mode with no padding, THNN's last window for the {} would start past the input; turn `ceil_mode` off, or crop the input",
            ["time", "height", "width"][axis]
        )),
    }
}

/// Refuses indices that lie outside their windows, as those of THNN's formats do. Looking at one plane shows that.
pub fn check_in_windows(indices: &RawTensor, geometry: &Geometry, count: usize) -> Result<()> {
    let (rank, [_, height, width]) = (indices.rank(), geometry.input);
    let [_, down, across] = geometry.output;
    for position in 0..geometry.output_pixels().min(indices.array.len()) {
        let window = [position / across / down, position / across % down, position % across];
        let place = Axes::in_order(rank)
            .iter()
            .map(|_| 0)
            .collect::<Axes>()
            .ending_in(&window[3 - count..]);
        // Others are refused when they are used.
        let Ok(index) = usize::try_from(*indices.array.element::<i64>(&place)) else { continue };
        let pixel = [index / width / height, index / width % height, index % width];
        let covers = |axis: usize| {
            let span = geometry.windows[axis];
            (pixel[axis] + span.padding[0])
                .checked_sub(window[axis] * span.stride)
                .is_some_and(|tap| tap <= span.reach())
        };
        if index < geometry.input_pixels() && !(0..3).all(covers) {
            return refuse(format!(
                "in `indices`, {index} is not in the window of output {position}; an index is a position in the input, counted from 0"
            ));
        }
    }
    Ok(())
}

/// The sizes of `grad_output`, if they differ from those of `x` only on its `count` spatial axes.
pub fn adaptive_sizes<E>(x: &RawTensor, count: usize, grad_output: &DynTensor<E>) -> Result<Axes> {
    x.spatial_sizes("", count)?;
    let (sizes, leading) = (grad_output.raw.sizes(), &x.sizes()[..x.rank() - count]);
    if sizes.len() != x.rank() || !sizes.starts_with(leading) || sizes[leading.len()..].contains(&0)
    {
        return refuse(format!(
            "`grad_output` must be {leading:?} and then {count} sizes, not {sizes:?}"
        ));
    }
    Ok(sizes)
}

/// Moves `values` between a pool's outputs and their `indices` in images of the sizes `full`.
///
/// An index may say that its window has no pixels only if `has_empty_windows`.
pub fn route(
    direction: Direction,
    [values, indices]: [RawTensor; 2],
    (full, count): (Axes, usize),
    has_empty_windows: impl Fn() -> bool,
) -> Result<RawTensor> {
    let pixels: usize = full[full.len() - count..].iter().product();
    let all = indices.array.arranged(&indices.array.layout.order())?;
    let mut wrong =
        all.dense::<i64>().iter().filter(|&&index| !(0..pixels as i64).contains(&index)).peekable();
    let none = wrong.peek().filter(|_| has_empty_windows()).map(|_| i64::from(NO_ARGMAX));
    if let Some(index) = wrong.find(|&&index| Some(index) != none) {
        return refuse(format!("in `indices`, {index} is not one of {pixels} pixels"));
    }
    let full =
        if full.len() == count + 1 { [1].iter().chain(&*full).copied().collect() } else { full };
    let indices = RawTensor::from(all).batched(count)?;
    values
        .with_batch(count, |values| RawTensor::apply(Unpool { direction, full }, [values, indices]))
}

/// The gradient of a max pool that made `x` into the sizes `pooled`.
pub fn to_winners<E>(
    x: &RawTensor,
    (pooled, count): (Axes, usize),
    (grad_output, indices): (&DynTensor<E>, &DynTensor<i64>),
    geometry: Option<&Geometry>,
) -> Result<RawTensor> {
    let given = [
        read_sized("grad_output", grad_output, &pooled)?,
        read_sized("indices", indices, &pooled)?,
    ];
    geometry.map_or(Ok(()), |geometry| check_in_windows(&given[1], geometry, count))?;
    route(Direction::Add, given, (x.sizes(), count), || {
        geometry.is_some_and(Geometry::has_empty_windows)
    })
}

pub fn max_gradient<E>(
    x: &RawTensor,
    windows: &[WindowSizes],
    given: (&DynTensor<E>, &DynTensor<i64>),
) -> Result<RawTensor> {
    let (geometry, count) = (x.geometry("", Role::Pool, windows)?, windows.len());
    to_winners(x, (with_spatial(x, count, geometry.output), count), given, Some(&geometry))
}

/// The gradient of an average pool of `x`, from `g`, which is given the sizes that it must have.
pub fn average_gradient(
    x: &RawTensor,
    windows: &[WindowSizes],
    divisor: Divisor,
    g: impl FnOnce(&[usize]) -> Result<RawTensor>,
) -> Result<RawTensor> {
    let (geometry, count) = (x.geometry("", Role::Pool, windows)?, windows.len());
    let share_out = AvgPool { geometry, divisor, reversed: true };
    g(&with_spatial(x, count, geometry.output))?
        .with_batch(count, |g| RawTensor::apply(share_out, [g]))
}

pub fn adaptive_average_gradient<E>(
    x: &RawTensor,
    count: usize,
    grad_output: &DynTensor<E>,
) -> Result<RawTensor> {
    let (inputs, outputs) = (x.sizes(), adaptive_sizes(x, count, grad_output)?);
    let rules = (x.rank() - count..x.rank()).map(|axis| Rule::area(inputs[axis], outputs[axis]));
    read("grad_output", grad_output)?.resample("", rules, true)
}

pub fn unpooling_gradient<E>(
    x: &RawTensor,
    output_size: &[usize],
    (grad_output, indices): (&DynTensor<E>, &DynTensor<i64>),
) -> Result<RawTensor> {
    let count = output_size.len();
    x.spatial_sizes("", count)?;
    let full = x.sizes().ending_in(output_size);
    let given = [
        read_sized("grad_output", grad_output, &full)?,
        read_sized("indices", indices, &x.sizes())?,
    ];
    route(Direction::Read(0.0), given, (full, count), || false)
}
