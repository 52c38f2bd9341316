//! Convolutions and linear layers: the layout of their weights, and the choice of their kernel.
//!
//! The functions that choose are inlined, so that emitted code links only what it uses.

use core::ops::Range;

use super::if_wide;
use super::requantize::{ChannelMultiplier, Requantize};
use super::scalar::{self, Epilogue};
use crate::conv::geometry::Geometry;
use crate::simd::Level;
use crate::simd::integers::{MAX_ROWS, TERMS};

#[derive(Clone, Copy, Debug)]
pub struct Layer<'a, M> {
    /// The terms of each sum.
    pub depth: usize,
    /// The columns of one group.
    pub width: usize,
    pub groups: usize,
    /// As [`pack`] wrote them, and then the [`spare_len`].
    pub weights: &'a [i32],
    /// Its bias has the input's zero point folded in.
    pub requantize: Requantize<'a, M>,
}

/// The weights of one group, each of which `weight` gives from its term and column, in the order of the microkernels.
pub fn pack(
    depth: usize,
    width: usize,
    weight: impl Fn(usize, usize) -> i8,
) -> impl Iterator<Item = i32> {
    let words_per_pair = depth.div_ceil(TERMS) * 4;
    (0..width.div_ceil(2) * words_per_pair).map(move |at| {
        let (column, first) = (at / words_per_pair * 2 + at % 2, at % words_per_pair / 2 * 4);
        let byte =
            |term| if term < depth && column < width { weight(term, column) as u8 } else { 0 };
        i32::from_le_bytes([first, first + 1, first + 2, first + 3].map(byte))
    })
}

/// The words after the weights of the last group. Helium reads four columns and two turns at a time.
pub const fn spare_len(depth: usize, width: usize) -> usize {
    4 + if width.div_ceil(2) % 2 == 1 { depth.div_ceil(TERMS) * 4 } else { 0 }
}

/// The words of scratch for sums of `depth` terms, in one row or in `several`. A convolution `gathers` its patches there too.
pub const fn scratch_len(depth: usize, width: usize, several: bool, gathers: bool) -> usize {
    let turns = depth.div_ceil(TERMS);
    let wide = if MAX_ROWS == 1 {
        0
    } else {
        turns * 4 * if several { MAX_ROWS } else { 1 } + (turns + 1) * TERMS / 4
    };
    let own = scalar::gemm::scratch_len(depth, width, several, gathers);
    if wide > own { wide } else { own }
}

/// Multiplies one row.
#[inline(always)]
pub fn multiply_row<M: ChannelMultiplier>(
    level: Level,
    layer: &Layer<'_, M>,
    x: &[i8],
    scratch: &mut [i32],
    out: &mut [i8],
) {
    if_wide!(level, |token| M::multiply_row(token, layer, x, scratch, out));
    scalar::gemm::multiply(
        &scalar::gemm::Layer::of(layer, scalar::ONE_ROW),
        &Epilogue::of(&layer.requantize),
        x,
        scratch,
        out,
    );
}

/// Multiplies as many rows of `x` as `out` has. The layer has one group. A `compact` kernel takes less flash and more time.
#[inline(always)]
pub fn multiply<M: ChannelMultiplier>(
    (level, compact): (Level, bool),
    layer: &Layer<'_, M>,
    x: &[i8],
    scratch: &mut [i32],
    out: &mut [i8],
) {
    if_wide!(level, |token| M::multiply(token, layer, x, scratch, out));
    scalar::gemm::multiply(
        &scalar::gemm::Layer::of(layer, scalar::several_rows(compact)),
        &Epilogue::of(&layer.requantize),
        x,
        scratch,
        out,
    );
}

/// The images that a convolution reads.
#[derive(Clone, Copy, Debug)]
pub struct Images<'a> {
    pub geometry: &'a Geometry,
    pub data: &'a [i8],
    pub channels: usize,
    /// What they are padded with.
    pub zero_point: i8,
}

/// Writes `lines` of the output.
#[inline(always)]
pub fn convolve<M: ChannelMultiplier>(
    (level, compact): (Level, bool),
    layer: &Layer<'_, M>,
    images: &Images<'_>,
    lines: Range<usize>,
    scratch: &mut [i32],
    out: &mut [i8],
) {
    if_wide!(level, |token| M::convolve(token, layer, images, lines, scratch, out));
    scalar::gemm::convolve(
        &scalar::gemm::Layer::of(layer, scalar::several_rows(compact)),
        &Epilogue::of(&layer.requantize),
        images,
        lines,
        scratch,
        out,
    );
}
