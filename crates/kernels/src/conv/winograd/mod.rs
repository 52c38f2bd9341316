//! Winograd's convolution for windows of 3×3, which needs a quarter of the multiply-adds, or of 3, which needs half.
//!
//! Each tile of the input and each filter become 6 or 4 *points* along each of those axes. There is then one matrix product for each
//! point, whose results become a tile of 4 or 2 outputs along each. With dilation, a tile's pixels lie that far apart.
//! A third axis is summed directly, as more channels.
//!
//! A NaN or an infinity would reach every output of its tile, so such a tile is summed directly.

mod tiles;
mod transforms;

use super::geometry::{Geometry, Span};
use crate::gemm::dense::Dense;
use crate::gemm::epilogue::Epilogue;
use crate::gemm::packing::Panels;
use crate::simd::{Level, MAX_LANES, Single, Vector, dispatch};

/// The most tiles at a time.
const MOST_TILES: usize = 64;
const UNIT: Span = Span { kernel: 1, stride: 1, padding: [0; 2], dilation: 1 };

#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    /// Its windows have 3 rows, and 3 columns or 1.
    geometry: Geometry,
    /// How many of its images make one of the convolution's.
    repeats: usize,
    inputs: usize,
    outputs: usize,
    /// The outputs along a side of a tile: 4 or 2.
    side: usize,
}

/// Where a tile starts in the output: the plane, counted through the batch, the line and the column.
type Place = [usize; 3];

impl Winograd {
    /// The quickest tiles for `batch` images, if any are quicker than the direct sums. Unless the weights are `constant`,
    /// transforming them counts too.
    pub fn choose(
        geometry: &Geometry,
        channels: [usize; 2],
        batch: usize,
        constant: bool,
    ) -> Option<Self> {
        let own = Self::new(geometry, channels, 4)?;
        // A causal convolution of a sequence should not read later samples, even in its rounding, while a model is being tested.
        if !own.is_square() && !constant {
            return None;
        }
        // In multiply-adds. Reading a weight takes as long as several, and more if it is too far out for the caches.
        let [c, o, lanes] =
            [own.depth(), own.padded_outputs(), own.padded_depth() + own.padded_outputs()]
                .map(|own| own as f64);
        let products = |points: f64, rows: f64| {
            points * c * o * rows.max(if points * c * o > 1e6 { 13.0 } else { 4.0 })
        };
        let cost = |own: &Self| {
            let (points, tiles) =
                (own.points() as f64, batch as f64 * own.tiles_per_sample() as f64);
            let weights = if constant { 0.0 } else { 14.0 * points * c * o };
            products(points, tiles)
                + points * tiles * lanes * if own.is_square() { 10.0 } else { 8.0 }
                + weights
        };
        let direct = products(
            if own.is_square() { 9.0 } else { 3.0 },
            batch as f64 * geometry.output_pixels() as f64,
        );
        [own, Self { side: 2, ..own }]
            .into_iter()
            .filter(|own| (own.is_square() || own.side == 4) && cost(own) < 0.9 * direct)
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    fn new(geometry: &Geometry, [inputs, outputs]: [usize; 2], side: usize) -> Option<Self> {
        let (mut geometry, mut repeats, [z, y, x]) = (*geometry, 1, geometry.windows);
        let is_unit = |own: Span| Span { dilation: 1, ..own } == UNIT;
        if is_unit(z) && is_unit(y) {
            // Each line is an image of one column.
            repeats = geometry.input[0] * geometry.input[1];
            geometry = Geometry {
                input: [1, geometry.input[2], 1],
                output: [1, geometry.output[2], 1],
                windows: [UNIT, x, UNIT],
            };
        } else if is_unit(x) {
            geometry.windows[2] = UNIT;
        }
        let has_three = |axis: usize| {
            let Span { kernel, stride, dilation, .. } = geometry.windows[axis];
            (kernel, stride) == (3, 1) && dilation <= geometry.output[axis]
        };
        let suits = geometry.is_sound(inputs.max(outputs))
            && has_three(1)
            && (has_three(2) || geometry.windows[2] == UNIT);
        (suits && inputs.min(outputs) >= MAX_LANES / 2).then_some(Self {
            geometry,
            repeats,
            inputs,
            outputs,
            side,
        })
    }

    fn is_square(&self) -> bool {
        self.geometry.windows[2].kernel == 3
    }

    /// The outputs of a tile along `axis`.
    #[inline(always)]
    fn side_on(&self, axis: usize) -> usize {
        if axis == 1 || self.is_square() { self.side } else { 1 }
    }

    pub fn points(&self) -> usize {
        (self.side + 2).pow(if self.is_square() { 2 } else { 1 })
    }

    /// The terms of each point's sums.
    fn depth(&self) -> usize {
        self.geometry.windows[0].kernel * self.inputs
    }

    fn padded_depth(&self) -> usize {
        self.depth() - self.inputs + self.inputs.next_multiple_of(MAX_LANES)
    }

    fn padded_outputs(&self) -> usize {
        self.outputs.next_multiple_of(MAX_LANES)
    }

    /// The tiles along `axis` that start in its first `len` outputs.
    fn tiles_on(&self, axis: usize, len: usize) -> usize {
        let dilation = self.geometry.windows[axis].dilation;
        len / (self.side_on(axis) * dilation) * dilation
            + dilation.min(len % (self.side_on(axis) * dilation))
    }

    /// The tiles of the first `lines` of the output.
    fn tiles_before(&self, lines: usize) -> usize {
        let [_, down, across] = self.geometry.output;
        (lines / down * self.tiles_on(1, down) + self.tiles_on(1, lines % down))
            * self.tiles_on(2, across)
    }

    fn tiles_per_sample(&self) -> usize {
        self.tiles_before(self.geometry.lines(self.repeats))
    }

    /// The multiply-adds of its products.
    pub fn multiply_adds(&self, batch: usize) -> usize {
        (batch * self.tiles_per_sample())
            .saturating_mul(self.points() * self.depth() * self.outputs)
    }

    /// The elements of the output that threads can share it out in: the lines that some tiles fill, or a plane.
    pub fn item_len(&self, batch: usize) -> usize {
        let ([planes, down, across], lines) =
            (self.geometry.output, self.side * self.geometry.windows[1].dilation);
        across
            * self.outputs
            * if batch * self.repeats * planes == 1 || down.is_multiple_of(lines) {
                lines
            } else {
                down
            }
    }

    /// The most tiles at a time. Each block reads the weights again, which counts once they are past the L2 cache.
    fn block(&self) -> usize {
        if self.weights_len() > 1 << 18 || !self.is_square() { MOST_TILES } else { MOST_TILES / 2 }
    }

    /// The elements of one point's matrix, of inputs or of products, for so many `tiles`. The spare line keeps them apart in the cache.
    fn matrix_len(&self, tiles: usize) -> usize {
        let len =
            (tiles * self.padded_depth()).max((tiles + Dense::SPARE_ROWS) * self.padded_outputs());
        len.next_multiple_of(2 * MAX_LANES) + MAX_LANES
    }

    /// Each point's products take the place of the inputs of the point before.
    pub fn scratch_len(&self, batch: usize) -> usize {
        (self.points() + 1) * self.matrix_len(self.block().min(batch * self.tiles_per_sample()))
    }

    fn packed_len(&self) -> usize {
        Panels::<f32>::packed_len(self.depth(), self.outputs)
    }

    pub fn weights_len(&self) -> usize {
        self.points() * self.packed_len()
    }

    /// From `[taps, inputs, outputs]` to a packed matrix for each point.
    pub fn transform_weights(&self, level: Level, weight: &[f32], out: &mut [f32]) {
        use tiles::weights;
        dispatch!(level, f32, weights(self, weight, out));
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
        use tiles::{inputs, outputs};
        let [_, down, across] = self.geometry.output;
        let [first, end] = [start, start + out.len()].map(|at| at / (across * self.outputs));
        let (mut left, mut places) =
            (self.tiles_before(end) - self.tiles_before(first), [[0; 3]; MOST_TILES]);
        let (block, mut next) = (
            left.div_ceil(left.div_ceil(self.block()).max(1)).next_multiple_of(8),
            [first / down, first % down, 0],
        );
        let mut phases = [0; 3];
        while left > 0 {
            let places = &mut places[..block.min(left)];
            places.fill_with(|| self.advance(&mut next, &mut phases));
            let (places, len) = (&*places, self.matrix_len(places.len()));
            dispatch!(level, f32, inputs(self, x, places, &mut scratch[len..]));
            dispatch!(level, f32, products(self, places.len(), weights, scratch));
            let direct =
                dispatch!(level, f32, outputs(self, scratch, places, epilogue, start, out));
            for (_, &place) in places.iter().enumerate().filter(|(row, _)| direct >> row & 1 == 1) {
                self.sum_directly(
                    place,
                    [x, untransformed],
                    epilogue,
                    &mut scratch[..self.outputs],
                    start,
                    out,
                );
            }
            left -= places.len();
        }
    }

    /// Moves `place` to the next tile, and returns where it was. `phases` count the tiles whose pixels lie between each other.
    #[inline(always)]
    fn advance(&self, place: &mut Place, phases: &mut [usize; 3]) -> Place {
        let before = *place;
        for axis in [2, 1] {
            let dilation = self.geometry.windows[axis].dilation;
            (place[axis], phases[axis]) = (place[axis] + 1, phases[axis] + 1);
            if phases[axis] == dilation {
                (place[axis], phases[axis]) =
                    (place[axis] + (self.side_on(axis) - 1) * dilation, 0);
            }
            if place[axis] < self.geometry.output[axis] {
                return before;
            }
            (place[axis], phases[axis]) = (0, 0);
        }
        place[0] += 1;
        before
    }

    /// Where the plane starts that the `tap` along the first axis reads for a `plane` of outputs, unless that is padding.
    #[inline(always)]
    fn input_plane(&self, plane: usize, tap: usize) -> Option<usize> {
        let Geometry { input: [depth, height, width], output: [planes, ..], windows: [span, ..] } =
            self.geometry;
        let (image, plane) =
            if planes == 1 { (plane, 0) } else { (plane / planes, plane % planes) };
        let z = (plane * span.stride + tap * span.dilation).wrapping_sub(span.padding[0]);
        (z < depth).then(|| (image * depth + z) * height * width * self.inputs)
    }

    /// The outputs of the tile that starts at `first` along `axis`.
    fn outputs_on(&self, axis: usize, first: usize) -> impl Iterator<Item = usize> {
        (first..self.geometry.output[axis])
            .step_by(self.geometry.windows[axis].dilation)
            .take(self.side_on(axis))
    }

    #[cold]
    fn sum_directly(
        &self,
        [plane, top, left]: Place,
        [x, weights]: [&[f32]; 2],
        epilogue: Epilogue<'_, f32>,
        sums: &mut [f32],
        start: usize,
        out: &mut [f32],
    ) {
        let Geometry {
            input: [_, height, width],
            output: [_, down, across],
            windows: [_, vertical, horizontal],
        } = self.geometry;
        for (line, column) in self
            .outputs_on(1, top)
            .flat_map(|line| self.outputs_on(2, left).map(move |column| (line, column)))
        {
            sums.fill(0.0);
            for (tap, weights) in weights
                .chunks_exact(self.inputs * self.outputs)
                .take(self.geometry.taps())
                .enumerate()
            {
                let y = (line + tap / horizontal.kernel % 3 * vertical.dilation)
                    .wrapping_sub(vertical.padding[0]);
                let at = (column + tap % horizontal.kernel * horizontal.dilation)
                    .wrapping_sub(horizontal.padding[0]);
                let Some(first) = self
                    .input_plane(plane, tap / horizontal.kernel / 3)
                    .filter(|_| y < height && at < width)
                else {
                    continue;
                };
                for (weights, value) in weights
                    .chunks_exact(self.outputs)
                    .zip(&x[first + (y * width + at) * self.inputs..])
                {
                    sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += value * weight);
                }
            }
            let first = ((plane * down + line) * across + column) * self.outputs - start;
            for (channel, at) in (first..first + self.outputs).enumerate() {
                let sum = sums[channel] + epilogue.bias.get(channel).unwrap_or(&0.0);
                epilogue.store(Single(sum), at, &mut out[at..=at]);
            }
        }
    }
}

#[inline(always)]
fn products<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Winograd,
    tiles: usize,
    weights: &[f32],
    scratch: &mut [f32],
) {
    let product = Dense::new::<V>(
        [tiles, own.depth(), own.outputs.next_multiple_of(V::LANES)],
        own.padded_depth(),
    );
    let len = own.matrix_len(tiles);
    for (point, weights) in weights.chunks_exact(own.packed_len()).take(own.points()).enumerate() {
        let (products, inputs) = scratch[point * len..].split_at_mut(len);
        product.multiply::<V>(token, inputs, weights, products);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conv::window::WindowSizes;
    use crate::testing::{Case, for_all, plain_epilogue, plain_taps};

    #[test]
    fn matches_plain_loops_in_any_parts() {
        for_all(30, |case| {
            let three = |case: &mut Case| {
                let dilation = case.size(0, 3).max(1);
                WindowSizes::new(3)
                    .with_dilation(dilation)
                    .with_uneven_padding(case.size(0, 3), case.size(1, 2) + 2 * dilation)
            };
            let (one, planes) = (
                WindowSizes::new(1),
                WindowSizes::new(2).with_padding(1).with_stride(case.size(1, 2)),
            );
            let kinds = [
                [one, three(case), three(case)],
                [one, one, three(case)],
                [one, three(case), one],
                [planes, three(case), three(case)],
            ];
            let kind = case.size(0, 5).saturating_sub(2);
            let sizes = [case.size(1, 1 + kind / 2), case.size(2, 13), case.size(2, 13)];
            let geometry = Geometry::new(&sizes, &kinds[kind]).unwrap();
            let (inputs, outputs, batch) =
                (case.size(8, 21), case.size(8, if kind == 3 { 20 } else { 70 }), case.size(1, 2));
            let side = if kind % 3 == 0 { 2 * case.size(1, 2) } else { 4 };
            let own = Winograd::new(&geometry, [inputs, outputs], side).unwrap();
            let (mut x, weight) = (
                case.values(batch * geometry.input_pixels() * inputs),
                case.values(geometry.taps() * inputs * outputs),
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
