//! The gradients of a [depthwise convolution](super::depthwise). A few taps keep their weights, or the sums for those,
//! in registers along each stretch of windows.

use shapewise_macros::precompiled;

use super::geometry::Geometry;
use crate::simd::{Level, Real, Vector, dispatch, unrolled};

/// Which gradient to compute.
#[derive(Clone, Copy, Debug)]
pub enum Gradient<'a, E> {
    /// That of the input, given the weight.
    Input { weight: &'a [E] },
    /// That of the weight, given the input.
    Weight { input: &'a [E] },
}

/// Adds to `out` one gradient's share from `upstream`, the output's gradient for whole images.
#[precompiled]
pub fn add<E: Real>(
    level: Level,
    geometry: &Geometry,
    channels: usize,
    upstream: &[E],
    of: Gradient<'_, E>,
    out: &mut [E],
) {
    let level = level.no_wider_than::<E>(channels);
    dispatch!(level, E, add_with(geometry, channels, upstream, of, out));
}

#[inline(always)]
fn add_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    channels: usize,
    upstream: &[V::Scalar],
    of: Gradient<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let (lines, across) = (0..upstream.len() / channels / geometry.output[2], geometry.windows[2]);
    // A stride or a dilation may be huge where it is never taken.
    let [stride, dilation] = [across.stride, across.dilation].map(|own| own.wrapping_mul(channels));
    geometry.for_each_stretch(
        lines,
        #[inline(always)]
        |position, count, patch| {
            let upstream = &upstream[position * channels..][..count * channels];
            patch.for_each_row(
                #[inline(always)]
                |first, pixel, count| {
                    let mut done = 0;
                    while done < count {
                        let (weight, input) =
                            ((first + done) * channels, pixel * channels + done * dilation);
                        let taps = Taps { upstream, of, channels, weight, input, stride, dilation };
                        done += match count - done {
                            3.. if const { V::LANES > 1 } => taps.add::<V, 3>(token, out),
                            _ => taps.add::<V, 1>(token, out),
                        };
                    }
                },
            );
        },
    );
}

/// Neighbouring taps of a row, under a stretch of windows. Offsets and distances are in elements.
struct Taps<'a, E> {
    upstream: &'a [E],
    of: Gradient<'a, E>,
    channels: usize,
    /// Where the first tap is in the weight, and in the input for the first window.
    weight: usize,
    input: usize,
    stride: usize,
    dilation: usize,
}

impl<E: Real> Taps<'_, E> {
    /// Adds the share of `TAPS` taps, and returns that number.
    #[inline(always)]
    fn add<V: Vector<Scalar = E>, const TAPS: usize>(
        &self,
        token: V::Token,
        out: &mut [E],
    ) -> usize {
        let mut channel = 0;
        while channel < self.channels {
            channel += match (self.channels - channel) / V::LANES {
                4.. if const { V::REGISTERS >= 32 && V::LANES > 1 } => {
                    self.vectors::<V, TAPS, 4>(token, channel, out)
                }
                2.. if const { V::LANES > 1 } => self.vectors::<V, TAPS, 2>(token, channel, out),
                _ => self.vectors::<V, TAPS, 1>(token, channel, out),
            };
        }
        TAPS
    }

    /// The same for `WIDTH` vectors from `channel` on, and returns their channels. Only a single vector may be part of one.
    #[inline(always)]
    fn vectors<V: Vector<Scalar = E>, const TAPS: usize, const WIDTH: usize>(
        &self,
        token: V::Token,
        channel: usize,
        out: &mut [E],
    ) -> usize {
        let len = if WIDTH == 1 { V::LANES.min(self.channels - channel) } else { WIDTH * V::LANES };
        macro_rules! load {
            ($from:expr, $at:expr) => {{
                let (from, mut vectors) = (&$from[$at + channel..][..len], [V::zero(token); WIDTH]);
                unrolled!(WIDTH, |at| vectors[at] = V::load_some(token, &from[at * V::LANES..]); 0 1 2 3);
                vectors
            }};
        }
        macro_rules! store {
            ($vectors:expr, $at:expr) => {{
                let to = &mut out[$at + channel..][..len];
                unrolled!(WIDTH, |at| $vectors[at].store_some(&mut to[at * V::LANES..]); 0 1 2 3);
            }};
        }
        let (mut held, mut pixel) = ([[V::zero(token); WIDTH]; TAPS], self.input);
        match self.of {
            Gradient::Input { weight } => {
                unrolled!(TAPS, |tap| held[tap] = load!(weight, self.weight + tap * self.channels); 0 1 2);
                for upstream in self.upstream.chunks_exact(self.channels) {
                    let factors = load!(upstream, 0);
                    unrolled!(TAPS, |tap| {
                        let mut sums = load!(out, pixel + tap * self.dilation);
                        unrolled!(WIDTH, |at| sums[at] = factors[at].mul_add(held[tap][at], sums[at]); 0 1 2 3);
                        store!(sums, pixel + tap * self.dilation);
                    }; 0 1 2);
                    pixel = pixel.wrapping_add(self.stride);
                }
            }
            Gradient::Weight { input } => {
                unrolled!(TAPS, |tap| held[tap] = load!(out, self.weight + tap * self.channels); 0 1 2);
                for upstream in self.upstream.chunks_exact(self.channels) {
                    let factors = load!(upstream, 0);
                    unrolled!(TAPS, |tap| {
                        let values = load!(input, pixel + tap * self.dilation);
                        unrolled!(WIDTH, |at| held[tap][at] = factors[at].mul_add(values[at], held[tap][at]); 0 1 2 3);
                    }; 0 1 2);
                    pixel = pixel.wrapping_add(self.stride);
                }
                unrolled!(TAPS, |tap| store!(held[tap], self.weight + tap * self.channels); 0 1 2);
            }
        }
        len
    }
}
