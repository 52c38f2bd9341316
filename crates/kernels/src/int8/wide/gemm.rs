//! A few rows of inputs at a time are widened into scratch, and multiplied with all the weights, which are read from one end to the other.

use core::ops::Range;

use crate::conv::geometry::Patch;
use crate::int8::gemm::{Images, Layer};
use crate::int8::requantize::ChannelMultiplier;
use crate::simd::integers::{Microkernel, TERMS, Turn, TurnOfWeights};

/// Takes the turns of a microkernel off `scratch`.
#[inline(always)]
fn turns<const ROWS: usize>(depth: usize, scratch: &mut [i32]) -> (&mut [Turn<ROWS>], &mut [i32]) {
    let (turns, rest) = scratch.split_at_mut(depth.div_ceil(TERMS) * 4 * ROWS);
    (turns.as_chunks_mut::<4>().0.as_chunks_mut().0, rest)
}

/// Fills a row of `turns` from the start of `x`. The weights of the terms past the sums' depth are zeros.
#[inline(always)]
fn spread<I: Microkernel, const ROWS: usize>(
    token: I::Token,
    x: &[i8],
    row: usize,
    turns: &mut [Turn<ROWS>],
) {
    let (whole, rest) = x.as_chunks();
    for (terms, turn) in whole.iter().zip(&mut *turns) {
        I::spread(token, terms, row % ROWS, turn);
    }
    if let Some(turn) = turns.get_mut(whole.len()) {
        I::spread(
            token,
            &core::array::from_fn(|term| rest.get(term).copied().unwrap_or(0)),
            row % ROWS,
            turn,
        );
    }
}

#[inline(always)]
pub fn multiply_with<I: Microkernel, const ROWS: usize>(
    token: I::Token,
    layer: &Layer<'_, impl ChannelMultiplier>,
    x: &[i8],
    scratch: &mut [i32],
    out: &mut [i8],
) {
    let ((turns, _), count) = (turns::<ROWS>(layer.depth, scratch), out.len() / layer.width);
    for row in 0..count {
        spread::<I, ROWS>(token, &x[row * layer.depth..], row, turns);
        if (row + 1) % ROWS == 0 || row + 1 == count {
            tiles::<I, ROWS>(token, layer, 0, turns, row - row % ROWS..row + 1, out);
        }
    }
}

#[inline(always)]
pub fn convolve_with<I: Microkernel, const ROWS: usize>(
    token: I::Token,
    layer: &Layer<'_, impl ChannelMultiplier>,
    images: &Images<'_>,
    lines: Range<usize>,
    scratch: &mut [i32],
    out: &mut [i8],
) {
    let (turns, rest) = turns::<ROWS>(layer.depth, scratch);
    let gathered: &mut [i8] = &mut bytemuck::cast_slice_mut(rest)[..(turns.len() + 1) * TERMS];
    let (Images { geometry, channels, .. }, size) = (*images, images.channels / layer.groups);
    let (count, taps) = (lines.len() * geometry.output[2], geometry.taps());
    let has_runs = layer.groups == 1 && geometry.windows[2].dilation == 1;
    let runs_are_turns = has_runs && (geometry.windows[2].kernel * size).is_multiple_of(TERMS);
    for group in 0..layer.groups {
        let data = &images.data[group * size..];
        geometry.for_each_window(
            lines.clone(),
            #[inline(always)]
            |row, patch: &Patch<'_>| {
                let is_whole = patch.taps_inside() == taps;
                if is_whole && runs_are_turns {
                    patch.for_each_row(
                        #[inline(always)]
                        |tap, pixel, len| {
                            let turns = &mut turns[tap * size / TERMS..][..len * size / TERMS];
                            spread::<I, ROWS>(token, &data[pixel * channels..], row, turns);
                        },
                    );
                } else {
                    if !is_whole {
                        gathered.fill(images.zero_point);
                    }
                    patch.for_each_row(
                        #[inline(always)]
                        |tap, pixel, len| {
                            let (runs, len) = if has_runs { (1, len * size) } else { (len, size) };
                            for run in 0..runs {
                                let from = &data
                                    [(pixel + run * geometry.windows[2].dilation) * channels..];
                                copy(from, &mut gathered[(tap + run) * size..], len, is_whole);
                            }
                        },
                    );
                    spread::<I, ROWS>(token, gathered, row, turns);
                }
                if (row + 1) % ROWS == 0 || row + 1 == count {
                    tiles::<I, ROWS>(token, layer, group, turns, row - row % ROWS..row + 1, out);
                }
            },
        );
    }
}

/// Copies `len` bytes and, if it `may_overrun`, a few more: a short run of fixed size needs no call.
#[inline(always)]
fn copy(from: &[i8], to: &mut [i8], len: usize, may_overrun: bool) {
    match (from.first_chunk::<12>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if may_overrun && len <= 12 => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

/// Writes the columns of `group` in the `rows` of `out` whose inputs are in `turns`.
#[inline(never)]
fn tiles<I: Microkernel, const ROWS: usize>(
    token: I::Token,
    layer: &Layer<'_, impl ChannelMultiplier>,
    group: usize,
    turns: &[Turn<ROWS>],
    rows: Range<usize>,
    out: &mut [i8],
) {
    I::enable(
        token,
        #[inline(always)]
        || {
            let (Layer { width, groups, requantize, .. }, len) =
                (*layer, layer.width.div_ceil(2) * turns.len());
            let weights: &[TurnOfWeights] = &layer.weights.as_chunks().0[group * len..][..len];
            let (first, padded, step) =
                (group * width, width.next_multiple_of(I::LANES), groups * width);
            let channels = requantize.bias[first..][..padded].chunks_exact(I::LANES);
            let whole = if rows.len() == ROWS { width / I::LANES } else { 0 };
            for (index, bias) in channels.enumerate() {
                let sums = I::load(token, bias)
                    .microkernel(turns, &weights[index * (I::LANES / 2) * turns.len()..]);
                let (factors, at) = (
                    requantize.factors(token, first + index * I::LANES),
                    (rows.start * step + first + index * I::LANES, step),
                );
                if index < whole {
                    requantize.store(sums, factors, at, out);
                } else {
                    // Hidden, so that the slice does not make every microkernel keep its sums in memory.
                    let (sums, len) =
                        (core::hint::black_box(sums), I::LANES.min(width - index * I::LANES));
                    requantize.store_some(&sums[..rows.len()], factors, len, at, out);
                }
            }
        },
    );
}
