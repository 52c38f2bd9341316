//! Convolutions and linear layers with `i16` inputs and `i8` weights. Their accumulators have 64 bits.

use core::ops::Range;

use shapewise_macros::Source;

use super::{BLOCK, Integer, Rescale, dot};
use crate::conv::geometry::Geometry;
use crate::simd::Level;

/// The columns that are summed before they are stored.
const COLUMNS: usize = 16;
/// Pixels that take turns with each band of weights, while that is in the cache.
pub const PIXELS: usize = if crate::simd::integers::MAX_ROWS > 2 { 16 } else { 1 };

/// What all channels share on their way to the output. Terms count in 2^-8 of its steps.
#[derive(Clone, Copy, Debug, Source)]
pub struct Limits {
    pub residual: Rescale,
    /// The activation.
    pub low: i16,
    pub high: i16,
}

/// From accumulators to the output.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    /// For each channel, the multiplier and the shift of its [`Rescale`].
    pub rescales: &'a [i32],
    /// It has the output's zero point in it.
    pub bias: &'a [i64],
    /// It may be empty.
    pub residual: &'a [i16],
    pub limits: Limits,
}

impl Epilogue<'_> {
    /// Writes `sums`, of the channels from `first` on, to `out` from `at` on.
    #[inline(always)]
    pub fn store<U: Integer>(&self, (at, first): (usize, usize), sums: &[i64], out: &mut [U]) {
        let channels = self.rescales.as_chunks().0[first..].iter().zip(&self.bias[first..]);
        let each = out[at..].iter_mut().zip(sums).zip(channels);
        for (at, ((out, &sum), (&[multiplier, shift], bias))) in (at..).zip(each) {
            let residual =
                self.residual.get(at).map_or(0, |&own| self.limits.residual.apply(own.into()));
            let steps = (Rescale { multiplier, shift }.apply(sum) + bias + residual + 128) >> 8;
            *out =
                U::truncated(steps.min(self.limits.high.into()).max(self.limits.low.into()) as i32);
        }
    }
}

/// Takes the place of some sums in the output, their first channel, and the sums.
pub type Store<'a> = &'a mut dyn FnMut((usize, usize), &[i64]);

/// Multiplies each of the `rows` of `depth` terms with each row of `weights`.
pub fn multiply(level: Level, depth: usize, rows: &[i16], weights: &[i8], store: Store<'_>) {
    let columns = weights.len() / depth;
    for (block, rows) in rows.chunks(PIXELS * depth).enumerate() {
        band(level, depth, rows, weights, &mut |(row, column), sums| {
            store(((block * PIXELS + row) * columns + column, column), sums);
        });
    }
}

/// The same for a few rows. `store` takes the row and the first column.
#[inline(never)]
fn band(level: Level, depth: usize, rows: &[i16], weights: &[i8], store: Store<'_>) {
    level.vectorise(
        #[inline(always)]
        || {
            for (band, weights) in weights.chunks(COLUMNS * depth).enumerate() {
                for (row, x) in rows.chunks_exact(depth).enumerate() {
                    let mut sums = [0; COLUMNS];
                    for (sum, weights) in sums.iter_mut().zip(weights.chunks_exact(depth)) {
                        *sum = dot((x, 0), (weights, 0));
                    }
                    store((row, band * COLUMNS), &sums[..weights.len() / depth]);
                }
            }
        },
    );
}

/// The images that a convolution or a pool reads, with channels last.
#[derive(Clone, Copy, Debug)]
pub struct Images<'a> {
    pub geometry: &'a Geometry,
    pub data: &'a [i16],
    pub channels: usize,
}

/// Writes `lines` of the output. `weights` are `[outputs, taps, channels of a group]`, and `patches` is scratch for
/// [`PIXELS`] rows of that.
#[allow(clippy::modulo_one, reason = "a microcontroller takes one pixel at a time")]
pub fn convolve(
    level: Level,
    Images { geometry, data, channels }: Images<'_>,
    (weights, groups): (&[i8], usize),
    lines: Range<usize>,
    patches: &mut [i16],
    store: Store<'_>,
) {
    let (size, count) = (channels / groups, lines.len() * geometry.output[2]);
    let depth = geometry.taps() * size;
    let outputs = weights.len() / depth;
    for (group, weights) in weights.chunks_exact(weights.len() / groups).enumerate() {
        geometry.for_each_window(lines.clone(), |pixel, window| {
            let (row, first) = (pixel % PIXELS, group * (outputs / groups));
            let patch = &mut patches[row * depth..][..depth];
            if window.taps_inside() < geometry.taps() {
                patch.fill(0);
            }
            window.for_each_tap(|tap, from| {
                patch[tap * size..][..size]
                    .copy_from_slice(&data[from * channels + group * size..][..size]);
            });
            if row + 1 == PIXELS || pixel + 1 == count {
                band(
                    level,
                    depth,
                    &patches[..(row + 1) * depth],
                    weights,
                    &mut |(own, column), sums| {
                        store(
                            ((pixel - row + own) * outputs + first + column, first + column),
                            sums,
                        );
                    },
                );
            }
        });
    }
}

/// Writes `lines` of the output. `weights` are `[taps, channels]`, with at most [`MOST_TAPS`].
pub fn depthwise(
    level: Level,
    Images { geometry, data, channels }: Images<'_>,
    weights: &[i8],
    lines: Range<usize>,
    store: Store<'_>,
) {
    level.vectorise(
        #[inline(always)]
        || {
            geometry.for_each_window(
                lines,
                #[inline(always)]
                |pixel, window| {
                    for first in (0..channels).step_by(COLUMNS) {
                        let (mut sums, len) = ([0_i32; COLUMNS], COLUMNS.min(channels - first));
                        window.for_each_tap(
                            #[inline(always)]
                            |tap, from| {
                                let x = &data[from * channels + first..][..len];
                                let pairs = x.iter().zip(&weights[tap * channels + first..][..len]);
                                for (sum, (&x, &weight)) in sums.iter_mut().zip(pairs) {
                                    *sum = sum.wrapping_add(i32::from(x) * i32::from(weight));
                                }
                            },
                        );
                        store((pixel * channels + first, first), &sums.map(i64::from)[..len]);
                    }
                },
            );
        },
    );
}

/// The most taps of [`depthwise`].
pub const MOST_TAPS: usize = BLOCK;
