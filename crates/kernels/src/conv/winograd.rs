//! Winograd's 3×3 convolution, which needs a quarter of the multiply-adds, or 4/9 with small tiles.
//!
//! Each tile of the input and each filter become 6×6 or 4×4 *points*. There is then one matrix product for each
//! point, whose results become a tile of 4×4 or 2×2 outputs.
//!
//! A NaN or an infinity would reach every output of its tile, so such a tile is summed directly.

use core::ops::Range;

use super::geometry::{Geometry, Span};
use super::winograd_transforms::{of_input, of_weights, to_output};
use crate::gemm::epilogue::Epilogue;
use crate::gemm::packing::{Matrix, Panels, strip_vectors};
use crate::gemm::{Block, Gemm, multiply};
use crate::simd::{Level, MAX_LANES, Single, Vector, dispatch};

#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    geometry: Geometry,
    inputs: usize,
    outputs: usize,
    /// The outputs along each side of a tile: 4 or 2.
    pub side: usize,
}

/// Runs the instance of `$function` for the size of the tiles.
macro_rules! by_size {
    ($level:expr, $own:ident.$function:ident($($argument:expr),*)) => {
        match $own.side {
            4 => dispatch!($level, f32, $function::<6>($own, $($argument),*)),
            _ => dispatch!($level, f32, $function::<4>($own, $($argument),*)),
        }
    };
}

impl Winograd {
    /// The quickest tiles for `batch` images, if any are quicker than the direct sums. Unless the weights are `constant`,
    /// transforming them counts too.
    pub fn choose(
        geometry: &Geometry,
        [inputs, outputs]: [usize; 2],
        batch: usize,
        constant: bool,
    ) -> Option<Self> {
        let is_plain = |window: &Span| (window.kernel, window.stride, window.dilation) == (3, 1, 1);
        let is_flat = (geometry.input[0], geometry.output[0], geometry.taps()) == (1, 1, 9);
        if !is_flat
            || !geometry.windows[1..].iter().all(is_plain)
            || inputs.min(outputs) < MAX_LANES
        {
            return None;
        }
        // In multiply-adds. Reading a weight takes as long as several, and more if it is too far out for the caches.
        let [c, o] = [inputs, outputs].map(|channels| channels as f64);
        let products = |points: f64, rows: f64| {
            points * c * o * rows.max(if points * c * o > 1e6 { 13.0 } else { 4.0 })
        };
        let cost = |own: &Self| {
            let (points, tiles) =
                (own.points() as f64, batch as f64 * own.tiles_per_image() as f64);
            let weights = if constant { 0.0 } else { 14.0 * points * c * o };
            products(points, tiles) + points * tiles * (6.0 * c + 12.0 * o) + weights
        };
        let direct = products(9.0, batch as f64 * geometry.output_pixels() as f64);
        let sides = [4, 2].map(|side| Self { geometry: *geometry, inputs, outputs, side });
        sides
            .into_iter()
            .filter(|own| cost(own) < 0.9 * direct)
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    pub fn points(&self) -> usize {
        (self.side + 2).pow(2)
    }

    fn tiles_across(&self) -> usize {
        self.geometry.output[2].div_ceil(self.side)
    }

    fn tiles_per_image(&self) -> usize {
        self.geometry.output[1].div_ceil(self.side) * self.tiles_across()
    }

    /// The multiply-adds of its products.
    pub fn multiply_adds(&self, batch: usize) -> usize {
        (batch * self.tiles_per_image()).saturating_mul(self.points() * self.inputs * self.outputs)
    }

    /// The elements of the output that threads can share it out in: a row of tiles, or an image.
    pub fn item_len(&self, batch: usize) -> usize {
        let [_, down, across] = self.geometry.output;
        across
            * self.outputs
            * if batch == 1 || down.is_multiple_of(self.side) { self.side } else { down }
    }

    /// The tiles of the part of the output that has these `elements`.
    fn tiles(&self, elements: Range<usize>) -> Range<usize> {
        let [_, down, across] = self.geometry.output;
        let before = |line: usize| {
            line / down * self.tiles_per_image()
                + (line % down).div_ceil(self.side) * self.tiles_across()
        };
        before(elements.start / (across * self.outputs))
            ..before(elements.end / (across * self.outputs))
    }

    /// The image, line and column at which a tile starts.
    #[inline(always)]
    fn place(&self, tile: usize) -> [usize; 3] {
        let (image, within) = (tile / self.tiles_per_image(), tile % self.tiles_per_image());
        [image, within / self.tiles_across() * self.side, within % self.tiles_across() * self.side]
    }

    /// The most tiles at a time: about as much memory as the weights, which each block reads again.
    fn block(&self) -> usize {
        (self.inputs * self.outputs / (self.inputs + self.outputs))
            .clamp(30, 96)
            .next_multiple_of(6)
    }

    /// The elements of one point's matrix for `tiles` rows of `channels`. The spare line keeps them apart in the cache.
    fn matrix_len(tiles: usize, channels: usize) -> usize {
        (tiles * channels).next_multiple_of(2 * MAX_LANES) + MAX_LANES
    }

    pub fn scratch_len(&self, batch: usize) -> usize {
        let tiles = self.block().min(batch * self.tiles_per_image());
        self.points()
            * (Self::matrix_len(tiles, self.inputs) + Self::matrix_len(tiles, self.outputs))
    }

    fn packed_len(&self) -> usize {
        Panels::<f32>::packed_len(self.inputs, self.outputs)
    }

    pub fn weights_len(&self) -> usize {
        self.points() * self.packed_len()
    }

    /// From `[taps, inputs, outputs]` to a packed matrix for each point.
    pub fn transform_weights(&self, level: Level, weight: &[f32], out: &mut [f32]) {
        by_size!(level, self.weights_with(weight, out));
    }

    /// Writes `out`, which is whole [items](Self::item_len) from the element `start` of the output on. It
    /// takes the weights both [transformed](Self::transform_weights) and as they were.
    #[expect(clippy::too_many_arguments, reason = "each is another array")]
    pub fn convolve(
        &self,
        level: Level,
        x: &[f32],
        [weights, untransformed]: [&[f32]; 2],
        epilogue: Epilogue<'_, f32>,
        scratch: &mut [f32],
        start: usize,
        out: &mut [f32],
    ) {
        let tiles = self.tiles(start..start + out.len());
        let block =
            tiles.len().div_ceil(tiles.len().div_ceil(self.block()).max(1)).next_multiple_of(2);
        for first in tiles.clone().step_by(block.max(1)) {
            let tiles = first..tiles.end.min(first + block);
            let [from, to] =
                [self.inputs, self.outputs].map(|channels| Self::matrix_len(tiles.len(), channels));
            let (points, products) = scratch.split_at_mut(self.points() * from);
            by_size!(level, self.inputs_with(x, tiles.clone(), points));
            for (point, (points, products)) in
                points.chunks_exact(from).zip(products.chunks_exact_mut(to)).enumerate()
            {
                let gemm = Gemm {
                    lhs: Matrix::row_major(points, tiles.len(), self.inputs).into(),
                    rhs: Panels::packed(
                        &weights[point * self.packed_len()..],
                        self.inputs,
                        self.outputs,
                    ),
                    epilogue: Epilogue::NONE,
                };
                multiply(
                    level,
                    &gemm,
                    Block { rows: 0..tiles.len(), depth: 0..self.inputs },
                    products,
                    self.outputs,
                );
            }
            let direct = self.non_finite(products, tiles.len());
            by_size!(
                level,
                self.outputs_with(products, (tiles.clone(), direct), epilogue, start, out)
            );
            for tile in tiles.filter(|tile| direct >> (tile - first) & 1 == 1) {
                let sums = &mut products[..self.outputs];
                self.sum_directly(tile, [x, untransformed], epilogue, sums, start, out);
            }
        }
    }

    /// A bit for each of a block's `count` tiles that holds a NaN or an infinity.
    fn non_finite(&self, products: &[f32], count: usize) -> u128 {
        // Along each axis, every input reaches one of these points, and there every output channel.
        let (points, len) = ([0, 1, self.side + 1], Self::matrix_len(count, self.outputs));
        (0..count).fold(0, |bits, row| {
            let point = |y, x| products[(y * (self.side + 2) + x) * len + row * self.outputs];
            let sum: f32 = points.iter().flat_map(|&y| points.map(|x| point(y, x))).sum();
            bits | u128::from(!sum.is_finite()) << row
        })
    }

    #[cold]
    fn sum_directly(
        &self,
        tile: usize,
        [x, weights]: [&[f32]; 2],
        epilogue: Epilogue<'_, f32>,
        sums: &mut [f32],
        start: usize,
        out: &mut [f32],
    ) {
        let Geometry { input: [_, height, width], output: [_, down, across], windows } =
            self.geometry;
        let [image, top, lhs] = self.place(tile);
        for line in top..down.min(top + self.side) {
            for column in lhs..across.min(lhs + self.side) {
                sums.fill(0.0);
                for (tap, weights) in
                    weights.chunks_exact(self.inputs * self.outputs).take(9).enumerate()
                {
                    let from_line = (line + tap / 3).wrapping_sub(windows[1].padding[0]);
                    let from_column = (column + tap % 3).wrapping_sub(windows[2].padding[0]);
                    if from_line >= height || from_column >= width {
                        continue;
                    }
                    let pixel =
                        &x[((image * height + from_line) * width + from_column) * self.inputs..];
                    for (weights, value) in weights.chunks_exact(self.outputs).zip(pixel) {
                        sums.iter_mut()
                            .zip(weights)
                            .for_each(|(sum, weight)| *sum += value * weight);
                    }
                }
                let first = ((image * down + line) * across + column) * self.outputs - start;
                for (channel, at) in (first..first + self.outputs).enumerate() {
                    let sum = sums[channel] + epilogue.bias.get(channel).unwrap_or(&0.0);
                    epilogue.store(Single(sum), at, &mut out[at..=at]);
                }
            }
        }
    }
}

#[inline(always)]
fn weights_with<V: Vector<Scalar = f32>, const N: usize>(
    token: V::Token,
    own: &Winograd,
    weight: &[f32],
    out: &mut [f32],
) {
    let (Winograd { inputs, outputs, .. }, zero, len, mut strip) =
        (*own, V::zero(token), own.packed_len(), 0);
    while strip < outputs {
        let width = strip_vectors::<V>(outputs - strip) * V::LANES;
        for input in 0..inputs {
            for lane in (0..width).step_by(V::LANES) {
                let mut lines = [[zero; 6]; 3];
                for (y, line) in lines.iter_mut().enumerate() {
                    let mut taps = [zero; 3];
                    for (x, tap) in taps.iter_mut().enumerate() {
                        *tap = V::load_some(
                            token,
                            &weight[((3 * y + x) * inputs + input) * outputs..]
                                [strip + lane..outputs],
                        );
                    }
                    *line = of_weights::<V, N>(taps);
                }
                for x in 0..N {
                    for (y, point) in of_weights::<V, N>([lines[0][x], lines[1][x], lines[2][x]])
                        [..N]
                        .iter()
                        .enumerate()
                    {
                        point.store(
                            &mut out[(y * N + x) * len + strip * inputs + input * width + lane..],
                        );
                    }
                }
            }
        }
        strip += width;
    }
}

#[inline(always)]
fn inputs_with<V: Vector<Scalar = f32>, const N: usize>(
    token: V::Token,
    own: &Winograd,
    x: &[f32],
    tiles: Range<usize>,
    out: &mut [f32],
) {
    let (Geometry { input: [_, height, width], windows: [_, vertical, horizontal], .. }, channels) =
        (own.geometry, own.inputs);
    let (zero, len) = (V::zero(token), Winograd::matrix_len(tiles.len(), channels));
    assert!(channels >= V::LANES && out.len() >= N * N * len);
    for (row, tile) in tiles.enumerate() {
        let [image, top, lhs] = own.place(tile);
        let image = &x[image * height * width * channels..][..height * width * channels];
        // What lies before the image wraps around, and so is out of range too.
        let (top, lhs) =
            (top.wrapping_sub(vertical.padding[0]), lhs.wrapping_sub(horizontal.padding[0]));
        for channel in (0..channels).step_by(V::LANES) {
            let (channel, mut lines) = (channel.min(channels - V::LANES), [[zero; 6]; 6]);
            for (y, line) in lines[..N].iter_mut().enumerate() {
                let (y, mut pixels) = (top.wrapping_add(y), [zero; 6]);
                if y >= height {
                    continue;
                }
                for (x, pixel) in pixels[..N].iter_mut().enumerate() {
                    let x = lhs.wrapping_add(x);
                    if x < width {
                        let at = (y * width + x) * channels + channel;
                        // SAFETY: the pixel is in the image, and the vector ends within it.
                        *pixel = V::load(token, unsafe { image.get_unchecked(at..at + V::LANES) });
                    }
                }
                *line = of_input::<V, N>(pixels);
            }
            #[expect(clippy::needless_range_loop, reason = "it takes a column")]
            for x in 0..N {
                let column =
                    [lines[0][x], lines[1][x], lines[2][x], lines[3][x], lines[4][x], lines[5][x]];
                for (y, point) in of_input::<V, N>(column)[..N].iter().enumerate() {
                    let at = (y * N + x) * len + row * channels + channel;
                    // SAFETY: each point's matrix has a row for each tile, and `out` has all the matrices.
                    point.store(unsafe { out.get_unchecked_mut(at..at + V::LANES) });
                }
            }
        }
    }
}

#[inline(always)]
fn outputs_with<V: Vector<Scalar = f32>, const N: usize>(
    token: V::Token,
    own: &Winograd,
    products: &[f32],
    (tiles, left_out): (Range<usize>, u128),
    epilogue: Epilogue<'_, f32>,
    start: usize,
    out: &mut [f32],
) {
    let ([_, down, across], channels) = (own.geometry.output, own.outputs);
    let (zero, len) = (V::zero(token), Winograd::matrix_len(tiles.len(), channels));
    assert!(channels >= V::LANES && products.len() >= N * N * len);
    for (row, tile) in tiles.enumerate().filter(|(row, _)| left_out >> row & 1 == 0) {
        let [image, top, lhs] = own.place(tile);
        let corner = ((image * down + top) * across + lhs) * channels - start;
        for wanted in (0..channels).step_by(V::LANES) {
            let (channel, mut columns) = (wanted.min(channels - V::LANES), [[zero; 4]; 6]);
            for (x, column) in columns[..N].iter_mut().enumerate() {
                let mut points = [zero; 6];
                for (y, point) in points[..N].iter_mut().enumerate() {
                    let at = (y * N + x) * len + row * channels + channel;
                    // SAFETY: each point's matrix has a row for each tile, and `products` has all the matrices.
                    *point = V::load(token, unsafe { products.get_unchecked(at..at + V::LANES) });
                }
                *column = to_output::<V, N>(points);
            }
            let bias = if epilogue.bias.is_empty() {
                zero
            } else {
                V::load(token, &epilogue.bias[channel..])
            };
            #[expect(clippy::needless_range_loop, reason = "it takes a line")]
            for y in 0..(N - 2).min(down - top) {
                let line = [
                    columns[0][y],
                    columns[1][y],
                    columns[2][y],
                    columns[3][y],
                    columns[4][y],
                    columns[5][y],
                ];
                let [a, b, c, d] = to_output::<V, N>(line);
                let (done, at) =
                    (wanted - channel, (corner + y * across * channels + channel, channels));
                match (across - lhs).min(N - 2) {
                    4 => epilogue.store_pixels(
                        [a + bias, b + bias, c + bias, d + bias],
                        done,
                        at,
                        out,
                    ),
                    3 => epilogue.store_pixels([a + bias, b + bias, c + bias], done, at, out),
                    2 => epilogue.store_pixels([a + bias, b + bias], done, at, out),
                    _ => epilogue.store_pixels([a + bias], done, at, out),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conv::window::WindowSizes;
    use crate::testing::{for_all, plain_epilogue, plain_taps};

    #[test]
    fn matches_plain_loops_in_any_parts() {
        for_all(24, |case| {
            let windows = [0; 2]
                .map(|_| WindowSizes::new(3).with_uneven_padding(case.size(0, 3), case.size(1, 2)));
            let geometry = Geometry::new(&[case.size(2, 13), case.size(2, 13)], &windows).unwrap();
            let (inputs, outputs, batch) = (case.size(16, 21), case.size(16, 70), case.size(1, 2));
            let own = Winograd { geometry, inputs, outputs, side: 2 * case.size(1, 2) };
            let (mut x, weight) = (
                case.values(batch * geometry.input_pixels() * inputs),
                case.values(9 * inputs * outputs),
            );
            for odd in
                [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().take(case.size(0, 3))
            {
                let at = case.size(0, x.len() - 1);
                x[at] = odd;
            }
            let [bias, residual, old] =
                [1, batch * geometry.output_pixels(), batch * geometry.output_pixels()]
                    .map(|rows| case.values(rows * outputs));
            let (epilogue, mut sums) = (case.epilogue(&bias, &residual), vec![0.0; old.len()]);
            for (output, tap, input) in plain_taps(&geometry, batch) {
                for (c, o) in (0..inputs).flat_map(|c| (0..outputs).map(move |o| (c, o))) {
                    sums[output * outputs + o] += f64::from(x[input * inputs + c])
                        * f64::from(weight[(tap * inputs + c) * outputs + o]);
                }
            }

            let (mut weights, mut scratch) =
                (vec![f32::NAN; own.weights_len()], vec![f32::NAN; own.scratch_len(batch)]);
            own.transform_weights(case.level, &weight, &mut weights);
            let [whole, parts] = [old.len(), own.item_len(batch)].map(|len| {
                let mut out = old.clone();
                for (start, out) in (0..).step_by(len).zip(out.chunks_mut(len)) {
                    own.convolve(
                        case.level,
                        &x,
                        [&weights, &weight],
                        epilogue.skip(0, start),
                        &mut scratch,
                        start,
                        out,
                    );
                }
                out
            });
            assert!(whole.iter().zip(&parts).all(|(a, b)| a == b || (a.is_nan() && b.is_nan())));
            // The error is one of the sums, however much of them is clipped off.
            let finite = sums.iter().filter(|sum| sum.is_finite());
            let tolerance = 5e-6 * finite.fold(1.0, |largest, sum| sum.abs().max(largest));
            for (at, (&found, &sum)) in whole.iter().zip(&sums).enumerate() {
                let (found, expected) =
                    (f64::from(found), plain_epilogue(epilogue, sum, at % outputs, at, &old));
                let is_same = found == expected || (found.is_nan() && expected.is_nan());
                assert!(is_same || (found - expected).abs() <= tolerance, "{own:?}");
            }
        });
    }
}
