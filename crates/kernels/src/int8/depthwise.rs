//! Convolution with one filter per channel. Weights are `[taps, channels]`.

use core::ops::Range;

use super::gemm::Images;
use super::if_wide;
use super::requantize::{ChannelMultiplier, Requantize};
use super::scalar::{self, Epilogue};
use crate::simd::Level;

/// Where a tap's inputs lie, counted from the window's first, and where its weights do.
pub type Tap = [usize; 2];

/// The bytes of scratch for a window of so many `taps`.
pub const fn scratch_bytes(taps: usize) -> usize {
    taps * size_of::<Tap>() + scalar::depthwise::SUMS * size_of::<i32>()
}

/// Writes `lines` of the output. It is inlined, so that emitted code links only what it uses.
#[inline(always)]
pub fn convolve<M: ChannelMultiplier>(
    (level, compact): (Level, bool),
    images: &Images<'_>,
    weights: &[i8],
    requantize: &Requantize<'_, M>,
    lines: Range<usize>,
    scratch: &mut [u8],
    out: &mut [i8],
) {
    let (sums, taps) =
        scratch[..scratch_bytes(images.geometry.taps())].split_at_mut(scratch_bytes(0));
    let (sums, taps) = (bytemuck::cast_slice_mut(sums), bytemuck::cast_slice_mut(taps));
    if_wide!(level, |token| M::depthwise(token, images, weights, requantize, lines, taps, out));
    scalar::depthwise::convolve(
        scalar::window(compact),
        images,
        weights,
        &Epilogue::of(requantize),
        lines,
        (taps, sums),
        out,
    );
}
