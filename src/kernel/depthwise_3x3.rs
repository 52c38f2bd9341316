//! The usual depthwise convolution, whose nine weights stay in registers along a line.

use core::ops::Range;

use super::finish::Finish;
use super::geometry::{Geometry, Span};
use crate::simd::{Level, Real, Vector, dispatch};

#[inline(always)]
pub fn suits(geometry: &Geometry, channels: usize, lanes: usize) -> bool {
    let is_flat =
        (geometry.input[0], geometry.output[0], geometry.windows[0].padding) == (1, 1, [0; 2]);
    !cfg!(target_os = "none")
        && is_flat
        && geometry.windows.map(|window| window.kernel) == [1, 3, 3]
        && channels >= lanes
}

/// As [`depthwise::forward`](super::depthwise::forward), for a geometry that it [`suits`].
pub fn forward<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[E],
    weight: &[E],
    finish: Finish<'_, E>,
    out: &mut [E],
) {
    dispatch!(level, E, forward_with(geometry, lines, input, weight, finish, out));
}

/// Where each tap of the window at `position` lies, if that is within `size`.
#[inline(always)]
fn taps(window: &Span, position: usize, size: usize) -> [Option<usize>; 3] {
    let mut taps = [None; 3];
    for (tap, place) in taps.iter_mut().enumerate() {
        *place = (position * window.stride + tap * window.dilation)
            .checked_sub(window.padding[0])
            .filter(|&at| at < size);
    }
    taps
}

/// The sum of one window, from the start of each of its rows and the offset of each of its columns.
///
/// # Safety
/// `input` has a vector at each row plus each column.
#[inline(always)]
unsafe fn window<V: Vector>(
    input: &[V::Scalar],
    rows: [Option<usize>; 3],
    columns: [Option<usize>; 3],
    weights: &[V; 9],
    bias: V,
) -> V {
    // A sum for each row, so that three multiply-adds are under way at once.
    let mut sums = [bias, V::zero(bias.token()), V::zero(bias.token())];
    for (y, row) in rows.into_iter().enumerate() {
        let Some(row) = row else { continue };
        for (x, column) in columns.into_iter().enumerate() {
            let Some(column) = column else { continue };
            // SAFETY: the caller vouches for it.
            let lanes = unsafe { input.get_unchecked(row + column..row + column + V::LANES) };
            sums[y] = V::load(bias.token(), lanes).mul_add(weights[3 * y + x], sums[y]);
        }
    }
    sums[0] + sums[1] + sums[2]
}

#[inline(always)]
fn forward_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[V::Scalar],
    weight: &[V::Scalar],
    finish: Finish<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let ([_, height, width], [_, down, across], [_, vertical, window_x]) =
        (geometry.input, geometry.output, &geometry.windows);
    let (channels, pitch) = (weight.len() / 9, width * (weight.len() / 9));
    // The positions whose windows have all their columns.
    let first = window_x.padding[0].div_ceil(window_x.stride).min(across);
    let whole = first
        ..(width + window_x.padding[0])
            .saturating_sub(window_x.reach())
            .div_ceil(window_x.stride)
            .clamp(first, across);
    let [step, gap] =
        [window_x.stride, window_x.dilation].map(|pixels| pixels.saturating_mul(channels));
    for (index, line) in lines.enumerate() {
        let image = &input[line / down * height * pitch..][..height * pitch];
        let [top, middle, bottom] = taps(vertical, line % down, height);
        let rows = [top.map(|y| y * pitch), middle.map(|y| y * pitch), bottom.map(|y| y * pitch)];
        for channel in (0..channels).step_by(V::LANES) {
            // The last vector ends with the pixel, and so may overlap the one before.
            let (start, mut weights) = (channel.min(channels - V::LANES), [V::zero(token); 9]);
            for (tap, own) in weights.iter_mut().enumerate() {
                *own = V::load(token, &weight[tap * channels + start..]);
            }
            let bias = if finish.bias.is_empty() {
                V::zero(token)
            } else {
                V::load(token, &finish.bias[start..])
            };
            let (image, line_start) = (&image[start..], index * across * channels + start);
            macro_rules! store {
                ($position:expr, $columns:expr) => {{
                    // SAFETY: every row and column is one of the image's, and a vector from `start` on ends in its pixel.
                    let sum = unsafe { window(image, rows, $columns, &weights, bias) };
                    let at = line_start + $position * channels;
                    finish.store_after(sum, channel - start, at, &mut out[at..at + V::LANES]);
                }};
            }
            for position in (0..whole.start).chain(whole.end..across) {
                let [left, centre, right] = taps(window_x, position, width);
                store!(
                    position,
                    [
                        left.map(|x| x * channels),
                        centre.map(|x| x * channels),
                        right.map(|x| x * channels)
                    ]
                );
            }
            for position in whole.clone() {
                let left = position * step - window_x.padding[0] * channels;
                store!(position, [Some(left), Some(left + gap), Some(left + 2 * gap)]);
            }
        }
    }
}
