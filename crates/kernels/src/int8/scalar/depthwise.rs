//! Depthwise convolutions. A few windows at a time go through a table of their taps.

use core::ops::Range;

use super::kernels::CHANNELS;
use super::{CHUNK, Epilogue, WindowKernel, Windows, portable};
use crate::conv::blocks::{Block, Steps};
use crate::conv::geometry::Geometry;
use crate::int8::depthwise::Tap;
use crate::int8::gemm::Images;

/// The sums that are kept at a time, and the most windows that they are of.
pub const SUMS: usize = 2 * CHUNK;
const MOST_WINDOWS: usize = 8;

/// Fills the start of `taps` with those of `block`, and returns their number.
fn list_taps(geometry: &Geometry, steps: &Steps, block: &Block, taps: &mut [Tap]) -> usize {
    let ([_, y, x], mut count, mut row) = (&geometry.windows, 0, 0);
    while row < block.taps[0] * block.taps[1] {
        let (plane, line, end) = (row / block.taps[1], row % block.taps[1], count + block.taps[2]);
        let first = ((block.skipped[0] + plane) * y.kernel + block.skipped[1] + line) * x.kernel
            + block.skipped[2];
        let mut tap = [
            plane.wrapping_mul(steps.taps[0]).wrapping_add(line.wrapping_mul(steps.taps[1])),
            first * steps.pixel,
        ];
        while count < end {
            (taps[count], count) = (tap, count + 1);
            tap = [tap[0].wrapping_add(steps.taps[2]), tap[1] + steps.pixel];
        }
        row += 1;
    }
    count
}

/// Writes `lines` of the output.
pub fn convolve(
    kernel: WindowKernel,
    images: &Images<'_>,
    weights: &[i8],
    epilogue: &Epilogue<'_>,
    lines: Range<usize>,
    (taps, sums): (&mut [Tap], &mut [i32]),
    out: &mut [i8],
) {
    let (all, Images { geometry, data, channels, zero_point }) = (&raw mut *out, *images);
    let (mut writer, steps, width) =
        (epilogue.writer(channels, all), Steps::new(geometry, channels), geometry.output[2]);
    assert!(
        geometry.taps() <= weights.len() / channels
            && channels <= epilogue.bias.len()
            && sums.len() >= SUMS
    );
    assert!(lines.len().saturating_mul(width) <= all.len() / channels);
    let (sums, mut windows, mut outs) = (
        sums.as_mut_ptr(),
        [core::ptr::null::<i8>(); MOST_WINDOWS],
        [core::ptr::null_mut::<i8>(); MOST_WINDOWS],
    );
    geometry.for_each_block(lines, &mut |block| {
        let (start, tap_count, mut first) =
            (steps.start(block, data.len()), list_taps(geometry, &steps, block, taps), 0);
        while first < channels {
            let (len, kernel) = match channels - first {
                left if tap_count == 0 || left < CHANNELS => {
                    (if left < CHUNK { left } else { CHUNK }, portable::any_windows as WindowKernel)
                }
                left => (if left < CHUNK { left - left % CHANNELS } else { CHUNK }, kernel),
            };
            let (weights, bias) =
                (weights.as_ptr().wrapping_add(first), epilogue.bias.as_ptr().wrapping_add(first));
            let job = Windows {
                taps: taps.as_ptr(),
                tap_count,
                weights,
                bias,
                channels: len,
                zero_point: zero_point.into(),
                sums,
            };
            writer.select(sums, len, first, len);
            let most = if len * MOST_WINDOWS <= SUMS { MOST_WINDOWS } else { SUMS / len };
            let (mut line, mut count) = (0, 0);
            while line < block.sizes[0] {
                let mut from = data.as_ptr().wrapping_add(
                    (start + first).wrapping_add(line.wrapping_mul(steps.windows[0])),
                );
                let mut to = all.cast::<i8>().wrapping_add((block.start + line * width) * channels);
                let end = to.wrapping_add(block.sizes[1] * channels);
                line += 1;
                while to != end {
                    // SAFETY: `start` has checked the block's windows, a block lies within the lines, and `count` is under `most`.
                    unsafe {
                        (*windows.as_mut_ptr().add(count), *outs.as_mut_ptr().add(count)) =
                            (from, to);
                        (from, to, count) =
                            (from.wrapping_add(steps.windows[1]), to.add(channels), count + 1);
                        if count == most || to == end && line == block.sizes[0] {
                            kernel(&job, windows.as_ptr(), count);
                            writer.write(outs.as_ptr(), count);
                            count = 0;
                        }
                    }
                }
            }
            first += len;
        }
    });
    epilogue.limit(out);
}
