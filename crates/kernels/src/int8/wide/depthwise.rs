//! A bundle of vectors of channels goes through a window's taps at a time.

use core::ops::Range;

use crate::int8::depthwise::Tap;
use crate::int8::gemm::Images;
use crate::int8::requantize::{ChannelMultiplier, Requantize};
use crate::simd::integers::{Integers, Several};
use crate::simd::unrolled;

#[inline(always)]
pub fn convolve_with<I: Integers, const BUNDLE: usize>(
    token: I::Token,
    images: &Images<'_>,
    weights: &[i8],
    requantize: &Requantize<'_, impl ChannelMultiplier>,
    lines: Range<usize>,
    taps: &mut [Tap],
    out: &mut [i8],
) {
    let Images { geometry, data, channels, zero_point } = *images;
    geometry.for_each_stretch(
        lines,
        #[inline(always)]
        |first, count, patch| {
            // Padding is the zero point, and so adds nothing.
            let (mut len, mut furthest) = (0, [0; 2]);
            patch.for_each_tap(
                #[inline(always)]
                |tap, pixel| {
                    // Sizes that wrap around must not hide an offset from the checks below.
                    let [x, weight] =
                        [pixel - patch.first, tap].map(|at| at.wrapping_mul(channels));
                    furthest = [x.max(furthest[0]), weight.max(furthest[1])];
                    (taps[len], len) = ([x, weight], len + 1);
                },
            );
            let [reach, weights_reach] = furthest.map(|offset| offset.saturating_add(channels));
            for next in 0..count {
                let start = (patch.first + next * geometry.windows[2].stride) * channels;
                let x = if len == 0 { &[] } else { &data[start..][..reach] };
                let window = Window {
                    taps: &taps[..len],
                    x,
                    zero_point,
                    weights: &weights[..weights_reach],
                    requantize,
                    at: (first + next) * channels,
                };
                // SAFETY: both slices have all channels of the furthest tap.
                unsafe {
                    let mut done = window.channels::<I, BUNDLE>(token, 0..channels, out);
                    if BUNDLE > 1 && done < channels {
                        done = window.channels::<I, 1>(token, done..channels, out);
                    }
                    if done < channels {
                        window.channels::<Several<1>, 1>((), done..channels, out);
                    }
                }
            }
        },
    );
}

struct Window<'a, M> {
    taps: &'a [Tap],
    x: &'a [i8],
    zero_point: i8,
    weights: &'a [i8],
    requantize: &'a Requantize<'a, M>,
    /// Where its pixel starts in the output.
    at: usize,
}

impl<M: ChannelMultiplier> Window<'_, M> {
    /// Writes as many of `channels` as are whole bundles of `N` vectors, and returns where those end.
    ///
    /// # Safety
    /// `x` and `weights` have `channels` after each tap's offsets.
    #[inline(never)]
    unsafe fn channels<I: Integers, const N: usize>(
        &self,
        token: I::Token,
        channels: Range<usize>,
        out: &mut [i8],
    ) -> usize {
        I::enable(
            token,
            #[inline(always)]
            || {
                let (requantize, len, mut channel) =
                    (*self.requantize, N * I::LANES, channels.start);
                for bias in requantize.bias[channels].chunks_exact(len) {
                    let mut sums = [I::splat(token, 0); N];
                    unrolled!(N, |index| sums[index] = I::load(token, &bias[index * I::LANES..]));
                    for &[x, weights] in self.taps {
                        // SAFETY: the caller vouches for these channels.
                        let (x, weights) = unsafe {
                            (
                                self.x.get_unchecked(channel + x..channel + x + len),
                                self.weights
                                    .get_unchecked(channel + weights..channel + weights + len),
                            )
                        };
                        unrolled!(N, |index| sums[index] = sums[index].add_products(
                            &x[index * I::LANES..],
                            self.zero_point,
                            &weights[index * I::LANES..]
                        ));
                    }
                    unrolled!(N, |index| {
                        let factors = requantize.factors(token, channel + index * I::LANES);
                        requantize.store(
                            [sums[index]],
                            factors,
                            (self.at + channel + index * I::LANES, 0),
                            out,
                        );
                    });
                    channel += len;
                }
                channel
            },
        )
    }
}
