//! Whole tiles to their points and back. A tile has `DOWN` by `ACROSS` points, and the matrix of point `[y, x]` is number `x * DOWN + y`.
//!
//! Offsets go through [`opaque`], or the compiler would work out all of a tile's beforehand, and has no registers for them.
#![allow(unused_assignments, reason = "the last turn of an unrolled loop steps on too")]

use super::transforms::{of_input, of_weights, to_output};
use super::{Place, Winograd};
use crate::conv::geometry::Geometry;
use crate::gemm::epilogue::{Epilogue, Residual};
use crate::gemm::packing::strip_vectors;
use crate::simd::{Vector, opaque, unrolled};

/// Calls `$function` for the size of `$own`'s tiles.
macro_rules! by_size {
    ($function:ident($token:ident, $own:ident, $($argument:expr),*)) => {
        match ($own.side, $own.is_square()) {
            (4, true) => $function::<V, 6, 6>($token, $own, $($argument),*),
            (_, true) => $function::<V, 4, 4>($token, $own, $($argument),*),
            _ => $function::<V, 6, 1>($token, $own, $($argument),*),
        }
    };
}

/// As [`unrolled!`], for the points along one axis.
macro_rules! each {
    ($count:expr, |$index:ident| $code:expr) => {
        unrolled!($count, |$index| $code; 0 1 2 3 4 5)
    };
}

#[inline(always)]
pub fn weights<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Winograd,
    weight: &[f32],
    out: &mut [f32],
) {
    by_size!(weights_of_size(token, own, weight, out));
}

#[inline(always)]
fn weights_of_size<V: Vector<Scalar = f32>, const DOWN: usize, const ACROSS: usize>(
    token: V::Token,
    own: &Winograd,
    weight: &[f32],
    out: &mut [f32],
) {
    let (Winograd { inputs, outputs, .. }, zero, len, mut strip) =
        (*own, V::zero(token), own.packed_len(), 0);
    let columns = ACROSS.min(3);
    while strip < outputs {
        let width = strip_vectors::<V>(outputs - strip) * V::LANES;
        for term in 0..own.depth() {
            let weight =
                &weight[(term / inputs * 3 * columns * inputs + term % inputs) * outputs..];
            for lane in (0..width).step_by(V::LANES) {
                let mut lines = [[zero; 6]; 3];
                for (y, line) in lines.iter_mut().enumerate() {
                    let mut taps = [zero; 3];
                    for (x, tap) in taps[..columns].iter_mut().enumerate() {
                        *tap = V::load_some(
                            token,
                            &weight[(y * columns + x) * inputs * outputs..][strip + lane..outputs],
                        );
                    }
                    *line = of_weights::<V, ACROSS>(taps);
                }
                for x in 0..ACROSS {
                    for (y, point) in of_weights::<V, DOWN>([lines[0][x], lines[1][x], lines[2][x]])
                        [..DOWN]
                        .iter()
                        .enumerate()
                    {
                        point.store(
                            &mut out[(x * DOWN + y) * len
                                + strip * own.depth()
                                + term * width
                                + lane..],
                        );
                    }
                }
            }
        }
        strip += width;
    }
}

/// Writes a row of each point's matrix for each of `places`.
#[inline(always)]
pub fn inputs<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Winograd,
    x: &[f32],
    places: &[Place],
    out: &mut [f32],
) {
    by_size!(inputs_of_size(token, own, x, places, out));
}

#[inline(always)]
fn inputs_of_size<V: Vector<Scalar = f32>, const DOWN: usize, const ACROSS: usize>(
    token: V::Token,
    own: &Winograd,
    x: &[f32],
    places: &[Place],
    out: &mut [f32],
) {
    let (
        Geometry { input: [_, height, width], windows: [planes, vertical, horizontal], .. },
        channels,
    ) = (own.geometry, own.inputs);
    let (zero, len, row_len) = (V::zero(token), own.matrix_len(places.len()), own.padded_depth());
    let steps = [vertical.dilation * width * channels, horizontal.dilation * channels];
    let reach =
        (DOWN - 1) * steps[0] + (ACROSS - 1) * steps[1] + channels.next_multiple_of(V::LANES);
    let out = out[..DOWN * ACROSS * len].as_mut_ptr();
    for (row, &[plane, top, left]) in places.iter().enumerate() {
        // What lies before the image wraps around, and so is out of range too.
        let (top, left) =
            (top.wrapping_sub(vertical.padding[0]), left.wrapping_sub(horizontal.padding[0]));
        let corner = top.wrapping_mul(width).wrapping_add(left).wrapping_mul(channels);
        for tap in 0..planes.kernel {
            let (first, mut has_line, mut has_column) =
                (own.input_plane(plane, tap), [false; 6], [false; 6]);
            each!(DOWN, |y| has_line[y] =
                first.is_some() && top.wrapping_add(y * vertical.dilation) < height);
            each!(ACROSS, |x| has_column[x] = left.wrapping_add(x * horizontal.dilation) < width);
            let start = first.unwrap_or(0).wrapping_add(corner);
            // Lanes past the last channel are written too, and are then written over or never read.
            macro_rules! transform {
                (|$at:ident, $y:ident, $x:ident| $pixel:expr) => {
                    let mut channel = 0;
                    while channel < channels {
                        let (mut lines, mut from) = ([[zero; 6]; 6], start.wrapping_add(channel));
                        each!(DOWN, |$y| {
                            let mut pixels = [zero; 6];
                            each!(ACROSS, |$x| {
                                let $at = from.wrapping_add($x * steps[1]);
                                pixels[$x] = $pixel;
                            });
                            (lines[$y], from) = (of_input::<V, ACROSS>(pixels), opaque(from.wrapping_add(steps[0])));
                        });
                        let mut to = row * row_len + tap * channels + channel;
                        each!(ACROSS, |x| {
                            let points = of_input::<V, DOWN>([lines[0][x], lines[1][x], lines[2][x], lines[3][x], lines[4][x], lines[5][x]]);
                            // SAFETY: each point's matrix has a row for each tile, with room for whole vectors.
                            each!(DOWN, |y| unsafe { points[y].write(out.add(to + y * len)) });
                            to = opaque(to + DOWN * len);
                        });
                        channel += V::LANES;
                    }
                };
            }
            let is_inside =
                has_line[0] && has_line[DOWN - 1] && has_column[0] && has_column[ACROSS - 1];
            if is_inside && start + reach <= x.len() {
                let pixels = x.as_ptr();
                // SAFETY: the last vector of the last pixel ends within `reach`.
                transform!(|at, y, x| unsafe { V::read(token, pixels.add(at)) });
            } else {
                let pixels = x;
                transform!(|at, y, x| if has_line[y] && has_column[x] {
                    V::load_some(token, &pixels[at..])
                } else {
                    zero
                });
            }
        }
    }
}

/// Writes the tiles at `places`, apart from those that hold a NaN or an infinity, and returns a bit for each of those.
#[inline(always)]
pub fn outputs<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Winograd,
    products: &[f32],
    places: &[Place],
    epilogue: Epilogue<'_, f32>,
    start: usize,
    out: &mut [f32],
) -> u64 {
    by_size!(outputs_of_size(token, own, products, places, epilogue, start, out))
}

#[inline(always)]
fn outputs_of_size<V: Vector<Scalar = f32>, const DOWN: usize, const ACROSS: usize>(
    token: V::Token,
    own: &Winograd,
    products: &[f32],
    places: &[Place],
    epilogue: Epilogue<'_, f32>,
    start: usize,
    out: &mut [f32],
) -> u64 {
    let (Geometry { output: [_, down, across], windows: [_, vertical, horizontal], .. }, channels) =
        (own.geometry, own.outputs);
    let (zero, len, row_len) =
        (V::zero(token), own.matrix_len(places.len()), channels.next_multiple_of(V::LANES));
    let (products, mut left_out) = (products[..DOWN * ACROSS * len].as_ptr(), 0);
    let steps = [vertical.dilation * across * channels, horizontal.dilation * channels];
    let (room, out) = (out.len(), out.as_mut_ptr());
    let residual = match epilogue.residual {
        Residual::None => None,
        Residual::Output => Some(out.cast_const()),
        Residual::Slice(values) => Some(values[..room].as_ptr()),
    };
    let [low, high] = epilogue.activation.limits();
    for (row, &[plane, top, left]) in places.iter().enumerate() {
        // Along each axis, every input reaches one of these points, and there every output channel.
        let mut probe = 0.0;
        for x in [0, 1, ACROSS - 1].into_iter().take(ACROSS) {
            // SAFETY: each point's matrix has a row for each tile.
            let [a, b, c] = [0, 1, DOWN - 1]
                .map(|y| unsafe { *products.add((x * DOWN + y) * len + row * row_len) });
            probe += a + b + c;
        }
        if !probe.is_finite() {
            left_out |= 1 << row;
            continue;
        }
        let count = |first: usize, end: usize, dilation: usize, side: usize| {
            if first + (side - 1) * dilation < end {
                side
            } else {
                (end - first).div_ceil(dilation)
            }
        };
        let lines = count(top, down, vertical.dilation, DOWN - 2);
        let columns = count(left, across, horizontal.dilation, ACROSS.saturating_sub(2).max(1));
        let corner = ((plane * down + top) * across + left) * channels - start;
        assert!(
            corner < room
                && (lines - 1) * steps[0] + (columns - 1) * steps[1] + channels <= room - corner
        );
        let mut channel = 0;
        while channel < channels {
            let (mut sums, mut from) = ([[zero; 4]; 6], row * row_len + channel);
            each!(ACROSS, |x| {
                let mut points = [zero; 6];
                // SAFETY: as above, and rows are whole vectors.
                each!(DOWN, |y| points[y] =
                    unsafe { V::read(token, products.add(from + y * len)) });
                (sums[x], from) = (to_output::<V, DOWN>(points), opaque(from + DOWN * len));
            });
            let bias = V::load_some(token, epilogue.bias.get(channel..).unwrap_or_default());
            macro_rules! store {
                ($lines:expr, $columns:expr, $lanes:expr) => {{
                    let mut to = corner + channel;
                    unrolled!(DOWN - 2, |y| if y < $lines {
                        let line = to_output::<V, ACROSS>([sums[0][y], sums[1][y], sums[2][y], sums[3][y], sums[4][y], sums[5][y]]);
                        unrolled!(ACROSS, |x| if x < $columns {
                            let (at, mut sum) = (to + x * steps[1], line[x] + bias);
                            // SAFETY: the assertion covers these channels of this pixel, and the residual is as long as `out`.
                            unsafe {
                                if let Some(residual) = residual {
                                    sum = sum + V::load_some(token, core::slice::from_raw_parts(residual.add(at), $lanes));
                                }
                                sum.clamp(low, high).store_some(core::slice::from_raw_parts_mut(out.add(at), $lanes));
                            }
                        }; 0 1 2 3);
                        to = opaque(to + steps[0]);
                    }; 0 1 2 3);
                }};
            }
            match (lines + 2, columns, V::LANES.min(channels - channel)) {
                whole if whole == (DOWN, ACROSS.saturating_sub(2).max(1), V::LANES) => {
                    store!(DOWN, ACROSS.saturating_sub(2).max(1), V::LANES)
                }
                (.., lanes) => store!(lines, columns, lanes),
            }
            channel += V::LANES;
        }
    }
    left_out
}
