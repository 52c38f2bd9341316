//! The positions of maxima in irregular windows, and moving numbers to and from positions.
//!
//! An argmax index is a pixel of its own image. As in PyTorch, the first of equal numbers wins, and so
//! does the last NaN.

use core::ops::Range;

use shapewise_macros::{Source, precompiled};

use crate::simd::{Level, Real, Vector, dispatch};

/// The argmax of a window that covers only padding.
pub const NO_ARGMAX: i32 = -1;

/// The sizes of an image before and after a pool, as the last of three axes.
#[derive(Clone, Copy, Debug, Source)]
pub struct Regions {
    pub input: [usize; 3],
    pub output: [usize; 3],
}

impl Regions {
    /// About how long a pool takes for `len` outputs.
    pub fn cost(&self, len: usize) -> usize {
        (len / self.output_pixels()).saturating_mul(self.input_pixels()).saturating_add(len)
    }

    pub fn input_pixels(&self) -> usize {
        self.input.iter().product()
    }

    pub fn output_pixels(&self) -> usize {
        self.output.iter().product()
    }
}

/// The inputs of window `position`, when `output` adaptive windows cover `input`.
#[inline]
pub fn adaptive_window(input: usize, output: usize, position: usize) -> Range<usize> {
    let [input, output, position] = [input, output, position].map(|size| size as u64);
    (position * input / output) as usize..((position + 1) * input).div_ceil(output) as usize
}

/// The argmax indices of an adaptive pool, for output lines from `first_line` on, counted through the batch.
#[precompiled]
pub fn adaptive<E: Real>(
    level: Level,
    regions: &Regions,
    first_line: usize,
    channels: usize,
    input: &[E],
    argmax: &mut [i32],
) {
    dispatch!(level, E, adaptive_with(regions, first_line, channels, input, argmax));
}

#[inline(always)]
fn adaptive_with<V: Vector>(
    token: V::Token,
    regions: &Regions,
    first_line: usize,
    channels: usize,
    input: &[V::Scalar],
    argmax: &mut [i32],
) {
    let ([_, height, width], [planes, rows, columns]) = (regions.input, regions.output);
    let window = |axis: usize, at| adaptive_window(regions.input[axis], regions.output[axis], at);
    for (line, argmax) in (first_line..).zip(argmax.chunks_exact_mut(columns * channels)) {
        let image = &input[line / rows / planes * regions.input_pixels() * channels..];
        let (zs, ys) = (window(0, line / rows % planes), window(1, line % rows));
        for column in 0..columns {
            let xs = window(2, column);
            let first = (zs.start * height + ys.start) * width + xs.start;
            let mut channel = 0;
            // Each vector waits for its last comparison, so several go side by side.
            macro_rules! vectors {
                ($count:literal, $load:path, $len:expr) => {{
                    let mut best = [V::zero(token).constant(f64::NEG_INFINITY); $count];
                    let mut at = [V::splat_index(token, first as i32); $count];
                    for z in zs.clone() {
                        for y in ys.clone() {
                            let start = (z * height + y) * width;
                            for pixel in start + xs.start..start + xs.end {
                                let values = &image[pixel * channels + channel..][$len];
                                for index in 0..$count {
                                    let value = $load(token, &values[index * V::LANES..]);
                                    let wins = best[index].less(value) | value.is_nan();
                                    best[index] = V::select(wins, value, best[index]);
                                    at[index] = V::select_index(
                                        wins,
                                        V::splat_index(token, pixel as i32),
                                        at[index],
                                    );
                                }
                            }
                        }
                    }
                    for at in at {
                        // Spare lanes land on the next pixel, which is written later.
                        V::store_some_indices(at, &mut argmax[column * channels + channel..]);
                        channel += V::LANES;
                    }
                }};
            }
            while V::LANES > 1 && channel + 4 * V::LANES <= channels {
                vectors!(4, V::load, ..4 * V::LANES);
            }
            while channel < channels {
                vectors!(1, V::load_some, ..);
            }
        }
    }
}

/// The argmax indices of a fractional pool, for planes that are stored one by one.
///
/// Each plane has a number from 0 to 1 for each of its `axes`, which shifts its windows. They are in
/// PyTorch's order: that of the axes, except that a 2d pool has the width's first.
#[precompiled]
pub fn fractional<E: Real>(
    regions: &Regions,
    kernel: [usize; 3],
    axes: usize,
    samples: &[E],
    input: &[E],
    argmax: &mut [i32],
) {
    /// Windows of a row that are worked on together, which the compiler does without branches.
    const BLOCK: usize = 8;
    let ([_, height, width], [planes, rows, columns]) = (regions.input, regions.output);
    let images = input.chunks_exact(regions.input_pixels()).zip(samples.chunks_exact(axes));
    for ((image, samples), argmax) in images.zip(argmax.chunks_exact_mut(regions.output_pixels())) {
        let samples = match *samples {
            [z, y, x] => [z, y, x],
            [x, y] => [E::zero(), y, x],
            _ => [E::zero(), E::zero(), samples[0]],
        };
        let [z, y, x] = [0, 1, 2].map(|axis| {
            let (last, count) = (regions.input[axis] - kernel[axis], regions.output[axis]);
            let (step, sample) = (E::of(last as f64) / E::of((count - 1) as f64), samples[axis]);
            let whole = E::to_index;
            let shift = whole(sample * step);
            move |window: usize| match window + 1 >= count {
                true => last,
                false => {
                    let start = whole((E::of(f64::from(window as i32)) + sample) * step)
                        .saturating_sub(shift);
                    (start.max(0) as usize).min(last)
                }
            }
        });
        for first_column in (0..columns).step_by(BLOCK) {
            let lefts: [i32; BLOCK] =
                core::array::from_fn(|column| x(first_column + column) as i32);
            let lines = (0..planes).flat_map(|plane| (0..rows).map(move |row| (plane, row)));
            for ((plane, row), argmax) in lines.zip(argmax.chunks_exact_mut(columns)) {
                let start = (z(plane) * height + y(row)) * width;
                let (mut best, mut at) = ([E::neg_infinity(); BLOCK], [start as i32; BLOCK]);
                for z in 0..kernel[0] {
                    for first in (0..kernel[1]).map(|y| start + (z * height + y) * width) {
                        for tap in first..first + kernel[2] {
                            let values = lefts.map(|left| image[tap + left as usize]);
                            for (column, value) in values.into_iter().enumerate() {
                                let wins = (best[column] < value) | value.is_nan();
                                best[column] = if wins { value } else { best[column] };
                                at[column] = if wins { tap as i32 } else { at[column] };
                            }
                        }
                    }
                }
                for (column, winner) in argmax[first_column..].iter_mut().take(BLOCK).enumerate() {
                    *winner = at[column] + lefts[column];
                }
            }
        }
    }
}

/// Calls `visit` with each element of one pooled image, and with its argmax's in the full image.
#[inline(always)]
fn for_each<I: Copy + Into<i64>>(
    channels: usize,
    argmax: &[I],
    mut visit: impl FnMut(usize, Option<usize>),
) {
    let mut channel = 0;
    for (index, &winner) in argmax.iter().enumerate() {
        visit(index, usize::try_from(winner.into()).ok().map(|pixel| pixel * channels + channel));
        channel = if channel + 1 == channels { 0 } else { channel + 1 };
    }
}

/// Reads one image at each argmax. A window that has none gives `missing`.
pub fn read<E: Real, I: Copy + Into<i64>>(
    channels: usize,
    argmax: &[I],
    missing: E,
    image: &[E],
    out: &mut [E],
) {
    for_each(channels, argmax, |index, at| out[index] = at.map_or(missing, |at| image[at]));
}

/// Makes one image of zeros, and adds each of `values` at its argmax.
pub fn add<E: Real, I: Copy + Into<i64>>(
    channels: usize,
    argmax: &[I],
    values: &[E],
    out: &mut [E],
) {
    out.fill(E::zero());
    for_each(channels, argmax, |index, at| at.into_iter().for_each(|at| out[at] += values[index]));
}

/// [`add`], but the last value for a pixel replaces the others.
pub fn write<E: Real, I: Copy + Into<i64>>(
    channels: usize,
    argmax: &[I],
    values: &[E],
    out: &mut [E],
) {
    out.fill(E::zero());
    for_each(channels, argmax, |index, at| at.into_iter().for_each(|at| out[at] = values[index]));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn overlapping_windows_add_up_at_their_winner() {
        let (argmax, mut out) = ([2, 0, 2, NO_ARGMAX], [7.0; 6]);
        write(2, &argmax, &[1.0, 2.0, 3.0, 4.0], &mut out);
        assert_eq!(out, [0.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
        add(2, &argmax, &[1.0, 2.0, 3.0, 4.0], &mut out);
        assert_eq!(out, [0.0, 2.0, 0.0, 0.0, 4.0, 0.0]);
        let mut back = [7.0; 4];
        read(2, &argmax, -1.0, &out, &mut back);
        assert_eq!(back, [4.0, 2.0, 4.0, -1.0]);
    }

    #[test]
    fn adaptive_winners_match_plain_loops_with_ties_and_nan() {
        for_all(60, |case| {
            let [input, output] = [6, 4].map(|most| [0; 3].map(|_| case.size(1, most)));
            let (regions, channels) = (Regions { input, output }, case.size(1, 37));
            let choices = [f32::NAN, f32::NEG_INFINITY, -1.0, -1.0, 0.0, 0.0, 2.0, 2.0, 3.0];
            let pixels = regions.input_pixels();
            let x: Vec<f32> =
                (0..2 * pixels * channels).map(|_| choices[case.size(0, 8)]).collect();
            let unravel = |at: usize, [_, h, w]: [usize; 3]| [at / (h * w), at / w % h, at % w];
            let winner = |index: usize| {
                let (image, at) = (index / channels / regions.output_pixels(), index / channels);
                let window = unravel(at % regions.output_pixels(), output);
                let value =
                    |pixel: usize| x[(image * pixels + pixel) * channels + index % channels];
                // A pixel is in each window whose share of the axis overlaps its own.
                let overlaps = |&pixel: &usize| {
                    unravel(pixel, input).into_iter().enumerate().all(|(axis, at)| {
                        at * output[axis] < (window[axis] + 1) * input[axis]
                            && (at + 1) * output[axis] > window[axis] * input[axis]
                    })
                };
                let better = |best, next| match value(next) > value(best) || value(next).is_nan() {
                    true => next,
                    false => best,
                };
                (0..pixels).filter(overlaps).reduce(better).unwrap() as i32
            };
            let mut argmax = vec![-7; 2 * regions.output_pixels() * channels];
            adaptive(case.level, &regions, 0, channels, &x, &mut argmax);
            assert_eq!(argmax, (0..argmax.len()).map(winner).collect::<Vec<_>>());
        });
    }
}
