//! The maximum and the mean of windows.

use core::ops::Range;

use shapewise_macros::Source;

use super::gemm::Images;
use crate::conv::geometry::Patch;
use crate::pool::Divisor;
use crate::simd::Level;
use crate::simd::integers::{Integers, MAX_INTEGERS, Several, dispatch_integers};

/// Writes `lines` of the output, whose bytes mean what the input's do.
pub fn max(level: Level, images: &Images<'_>, lines: Range<usize>, out: &mut [i8]) {
    let Images { geometry, data, channels, .. } = *images;
    level.vectorise(
        #[inline(always)]
        || {
            geometry.for_each_window(
                lines,
                #[inline(always)]
                |position, patch| {
                    let (out, mut done) = (&mut out[position * channels..][..channels], 0);
                    if !cfg!(target_os = "none") {
                        done = largest::<64>(data, patch, done, out);
                        done = largest::<16>(data, patch, done, out);
                    }
                    done = largest::<4>(data, patch, done, out);
                    largest::<1>(data, patch, done, out);
                },
            )
        },
    );
}

/// Writes as many of a pixel's channels from `first` on as are whole chunks of `N`, and returns where those end.
#[inline(always)]
fn largest<const N: usize>(
    data: &[i8],
    patch: &Patch<'_>,
    mut first: usize,
    out: &mut [i8],
) -> usize {
    let channels = out.len();
    for out in out[first..].as_chunks_mut::<N>().0 {
        let mut largest = [i8::MIN; N];
        patch.for_each_tap(
            #[inline(always)]
            |_, pixel| {
                let x = &data[pixel * channels + first..][..N];
                largest = core::array::from_fn(|lane| largest[lane].max(x[lane]));
            },
        );
        (*out, first) = (largest, first + N);
    }
    first
}

/// A mean's byte is `round(sum * floor(multiplier / divisor) / 2^shift) + zero_point`, saturated.
#[derive(Clone, Copy, Debug, Source)]
pub struct Mean {
    pub divisor: Divisor,
    pub multiplier: u32,
    /// From 1 to 62.
    pub shift: u32,
    pub zero_point: i8,
}

/// Writes `lines` of the output.
pub fn average(
    level: Level,
    images: &Images<'_>,
    mean: &Mean,
    lines: Range<usize>,
    out: &mut [i8],
) {
    dispatch_integers!(level, 4, average_with(images, mean, lines, out));
}

#[inline(always)]
fn average_with<I: Integers>(
    token: I::Token,
    images: &Images<'_>,
    mean: &Mean,
    lines: Range<usize>,
    out: &mut [i8],
) {
    let Images { geometry, data, channels, zero_point } = *images;
    geometry.for_each_window(
        lines,
        #[inline(always)]
        |position, patch| {
            let factor = i64::from(
                u32::try_from(mean.divisor.of(patch))
                    .map_or(0, |divisor| mean.multiplier / divisor),
            );
            let (start, out) = (
                -i32::from(zero_point) * patch.taps_inside() as i32,
                &mut out[position * channels..][..channels],
            );
            let mut channel = 0;
            while channel < channels {
                let mut sums = [0; MAX_INTEGERS];
                macro_rules! add_up {
                    ($vector:ty, $token:expr) => {{
                        let mut sum = <$vector>::splat($token, start);
                        patch.for_each_tap(
                            #[inline(always)]
                            |_, pixel| {
                                sum = sum.add(<$vector>::load_i8(
                                    $token,
                                    &data[pixel * channels + channel..],
                                ))
                            },
                        );
                        sum.store(&mut sums);
                        <$vector>::LANES
                    }};
                }
                let len = if channels - channel >= I::LANES {
                    add_up!(I, token)
                } else {
                    add_up!(Several<1>, ())
                };
                for (out, sum) in out[channel..][..len].iter_mut().zip(sums) {
                    let scaled = (i64::from(sum) * factor + (1 << (mean.shift - 1))) >> mean.shift;
                    *out = (scaled + i64::from(mean.zero_point)).clamp(-128, 127) as i8;
                }
                channel += len;
            }
        },
    );
}
