//! Convolutions, products and pools, for any types, zero points and multipliers. These are plain loops, which the compiler
//! vectorises.

use core::ops::Range;

use super::{Element, Multiplier, OutputStage};
use crate::conv::geometry::Geometry;
use crate::fixed_point::Integer;
use crate::simd::{Level, unrolled};

/// The channels whose sums are kept together.
const BLOCK: usize = 16;
const WIDE: usize = 64;

/// The type of a layer's bias and sums, which also decides how they are rounded.
pub trait Accumulator: Copy + Default {
    fn add(self, term: i32) -> Self;
    fn scaled(self, multiplier: Multiplier) -> i32;
}

impl Accumulator for i32 {
    #[inline(always)]
    fn add(self, term: i32) -> Self {
        self.wrapping_add(term)
    }
    #[inline(always)]
    fn scaled(self, multiplier: Multiplier) -> i32 {
        multiplier.apply(self)
    }
}

impl Accumulator for i64 {
    #[inline(always)]
    fn add(self, term: i32) -> Self {
        self.wrapping_add(term.into())
    }
    #[inline(always)]
    fn scaled(self, multiplier: Multiplier) -> i32 {
        multiplier.apply_wide(self)
    }
}

/// `sum` plus the products of two rows, each less its zero point.
#[inline(always)]
pub fn dot<A: Accumulator>(
    sum: A,
    a: &[impl Integer],
    b: &[impl Integer],
    zero_points: [i8; 2],
) -> A {
    // So many products of an `i16` and an `i8` fit in 32 bits.
    let mut sum = sum;
    for (a, b) in a.chunks(128).zip(b.chunks(128)) {
        let mut part = 0_i32;
        for (a, b) in a.iter().zip(b) {
            part = part.wrapping_add(a.steps(zero_points[0]) * b.steps(zero_points[1]));
        }
        sum = sum.add(part);
    }
    sum
}

/// A convolution. Its weights are `[outputs, taps, inputs of a group]` or, if it is depthwise, `[taps, channels]`.
#[derive(Clone, Copy, Debug)]
pub struct Layer<'a, W, A> {
    pub geometry: &'a Geometry,
    pub inputs: usize,
    pub groups: usize,
    /// The input's and the weights'.
    pub zero_points: [i8; 2],
    pub weights: &'a [W],
    pub bias: &'a [A],
    /// Each output channel's mantissa and exponent.
    pub multipliers: &'a [[i32; 2]],
    pub output: OutputStage,
}

impl<W: Integer, A: Accumulator> Layer<'_, W, A> {
    /// Writes `lines` of the output.
    pub fn convolve(
        &self,
        level: Level,
        x: &[impl Integer],
        lines: Range<usize>,
        out: &mut [impl Element],
    ) {
        level.vectorise(
            #[inline(always)]
            || convolve_with(self, x, lines, out),
        );
    }

    #[inline(always)]
    fn finish<U: Element>(&self, channel: usize, sum: A) -> U {
        let [mantissa, exponent] = self.multipliers[channel];
        self.output.apply(sum.scaled(Multiplier::new(mantissa, exponent)))
    }
}

#[inline(always)]
fn convolve_with(
    layer: &Layer<'_, impl Integer, impl Accumulator>,
    x: &[impl Integer],
    lines: Range<usize>,
    out: &mut [impl Element],
) {
    let Layer { geometry, inputs, groups, zero_points, weights, bias, .. } = *layer;
    let (outputs, size, taps) = (bias.len(), inputs / groups, geometry.taps());
    let has_runs = groups == 1 && geometry.windows[2].dilation == 1;
    geometry.for_each_window(
        lines,
        #[inline(always)]
        |position, patch| {
            let out = &mut out[position * outputs..][..outputs];
            if (groups, groups) == (inputs, outputs) {
                for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                    let mut sums = [Default::default(); BLOCK];
                    let sums = &mut sums[..out.len()];
                    sums.copy_from_slice(&bias[first..][..out.len()]);
                    patch.for_each_tap(
                        #[inline(always)]
                        |tap, pixel| {
                            for ((sum, x), weight) in sums
                                .iter_mut()
                                .zip(&x[pixel * inputs + first..])
                                .zip(&weights[tap * inputs + first..])
                            {
                                *sum =
                                    sum.add(x.steps(zero_points[0]) * weight.steps(zero_points[1]));
                            }
                        },
                    );
                    (first..)
                        .zip(out)
                        .zip(sums)
                        .for_each(|((channel, out), sum)| *out = layer.finish(channel, *sum));
                }
                return;
            }
            for (channel, out) in out.iter_mut().enumerate() {
                let (x, weights) =
                    (&x[channel / (outputs / groups) * size..], &weights[channel * taps * size..]);
                let mut sum = bias[channel];
                patch.for_each_row(
                    #[inline(always)]
                    |tap, pixel, len| {
                        let (runs, len) = if has_runs { (1, len * size) } else { (len, size) };
                        for run in 0..runs {
                            let start = (pixel + run * geometry.windows[2].dilation) * inputs;
                            sum = dot(
                                sum,
                                &x[start..][..len],
                                &weights[(tap + run) * size..][..len],
                                zero_points,
                            );
                        }
                    },
                );
                *out = layer.finish(channel, sum);
            }
        },
    );
}

/// Writes `lines` of a pool, as `finish` of each window's sum and of the number of its pixels that lie inside the image.
#[inline(always)]
pub fn sum_windows<T: Integer>(
    (geometry, channels): (&Geometry, usize),
    x: &[T],
    lines: Range<usize>,
    out: &mut [T],
    finish: impl Fn(i32, i32) -> T,
) {
    geometry.for_each_window(
        lines,
        #[inline(always)]
        |position, patch| {
            let (out, count) = (&mut out[position * channels..][..channels], patch.taps_inside() as i32);
            // A host's vectors hold so many sums, which then share the cost of the loops over a window.
            let (wide, out) = out.split_at_mut(if cfg!(target_os = "none") { 0 } else { channels - channels % WIDE });
            for (first, out) in (0..).step_by(WIDE).zip(wide.as_chunks_mut::<WIDE>().0) {
                let mut sums = [0_i32; WIDE];
                patch.for_each_tap(
                    #[inline(always)]
                    |_, pixel| {
                        let x = &x[pixel * channels + first..][..WIDE];
                        sums.iter_mut().zip(x).for_each(|(sum, &x)| *sum = sum.wrapping_add(x.into()));
                    },
                );
                out.iter_mut().zip(sums).for_each(|(out, sum)| *out = finish(sum, count));
            }
            for (first, out) in (wide.len()..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                let mut sums = [0_i32; BLOCK];
                patch.for_each_tap(
                    #[inline(always)]
                    |_, pixel| {
                        let x = &x[pixel * channels + first..];
                        let add = |(sum, &x): (&mut i32, &T)| *sum = sum.wrapping_add(x.into());
                        match x.first_chunk::<BLOCK>() {
                            Some(x) if out.len() > 1 => unrolled!(BLOCK, |at| add((&mut sums[at], &x[at])); 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
                            _ => sums.iter_mut().zip(&x[..out.len()]).for_each(add),
                        }
                    },
                );
                out.iter_mut()
                    .zip(sums)
                    .for_each(|(out, sum)| *out = finish(sum, count));
            }
        },
    );
}
