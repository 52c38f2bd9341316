//! Winograd's 3×3 convolution in tiles of 2×2, for AVX2, whose `i16` products have the room for its sums. It takes 4/9 of the multiply-adds.
//!
//! It is exact: the weights' transform is doubled along each axis, so that it has no halves, and each result is divided by 4.

use core::ops::Range;
use std::sync::Arc;

use super::microkernel::{Factors, add_products};
use super::requantize::{PARTS, Rounding};
use super::{Conv, Microkernels, Panels, inputs};
use crate::conv::geometry::{Geometry, Span};
use crate::gemm::epilogue::Residual;
use crate::simd::Level;
use crate::simd::dot::{DotProduct, WideWeights};
use crate::simd::integers::{Integers, Wide};
use crate::simd::unrolled;

const POINTS: usize = 16;
/// The channels of a vector of inputs, and of a strip of outputs.
const STRIP: usize = 16;
/// The tiles of a microkernel, and about those of a band.
const ROWS: usize = 6;
const TILES: usize = 48;
/// Four times a sum of more channels' products could overflow.
const MOST_INPUTS: usize = 2048;

type Inputs = [i16; STRIP];

#[derive(Clone, Debug)]
pub struct Winograd {
    dot: WideWeights,
    geometry: Geometry,
    inputs: usize,
    outputs: usize,
    zero_point: i8,
    panels: Panels,
    /// 0, 4, 8 and so on: the words of a tile's point follow each other.
    words: Arc<[u32]>,
}

impl Winograd {
    /// The same layer, if this is quicker.
    pub fn of(conv: &Conv) -> Option<Self> {
        let Conv {
            geometry,
            channels: inputs,
            zero_point,
            panels: panels @ Panels { width: outputs, .. },
            ..
        } = *conv;
        let (Microkernels { level: Level::Avx2(token), .. }, 1, false) =
            (panels.microkernels, panels.groups, panels.by_columns)
        else {
            return None;
        };
        let is_plain = |own: &Span| (own.kernel, own.stride, own.dilation) == (3, 1, 1);
        let ([_, down, across], fits) = (
            geometry.output,
            geometry.padded()[0] == 1 && geometry.windows[1..].iter().all(is_plain),
        );
        let computed = (down.div_ceil(2) * across.div_ceil(2)).next_multiple_of(2).max(ROWS)
            * POINTS
            * outputs.next_multiple_of(STRIP);
        let suits = fits
            && (STRIP..=MOST_INPUTS).contains(&inputs)
            && 5 * computed < 3 * 9 * down * across * outputs;
        let words = || (0..inputs.div_ceil(2) as u32).map(|word| 4 * word).collect();
        suits.then(|| Self {
            dot: WideWeights(token),
            geometry,
            inputs,
            outputs,
            zero_point,
            panels,
            words: words(),
        })
    }

    /// The bytes of a strip of one point's weights.
    fn strip_len(&self) -> usize {
        self.words.len() * STRIP * size_of::<i32>()
    }

    /// The weights are strip after strip, each with all its points.
    pub fn weights_len(&self) -> usize {
        self.outputs.div_ceil(STRIP) * POINTS * self.strip_len()
    }

    /// Fills `out`, which holds zeros, from `[taps, inputs, outputs]`.
    pub fn transform_weights(&self, weights: &[i8], out: &mut [i16]) {
        let along = |[a, b, c]: [i16; 3]| [2 * a, a + b + c, a - b + c, 2 * c];
        for (input, output) in
            (0..self.inputs).flat_map(|input| (0..self.outputs).map(move |output| (input, output)))
        {
            let lines = [0, 1, 2].map(|y| {
                along([0, 1, 2].map(|x| {
                    weights[((3 * y + x) * self.inputs + input) * self.outputs + output].into()
                }))
            });
            for x in 0..4 {
                for (y, point) in along(lines.map(|line| line[x])).into_iter().enumerate() {
                    let strip =
                        (output / STRIP * POINTS + 4 * y + x) * self.strip_len() / size_of::<i16>();
                    out[strip + (input / 2 * STRIP + output % STRIP) * 2 + input % 2] = point;
                }
            }
        }
    }

    pub fn line_len(&self) -> usize {
        self.geometry.output[2] * self.outputs
    }

    /// The multiply-adds for each output.
    pub fn depth(&self) -> usize {
        POINTS / 4 * self.inputs
    }

    /// The rows of tiles of a band.
    fn band(&self) -> usize {
        let [_, down, across] = self.geometry.output.map(|size| size.div_ceil(2));
        down.div_ceil((down / TILES.div_ceil(across)).max(1))
    }

    /// The elements of a padded line, and the vectors of inputs of a tile's point, and of a point's matrix. The spare one keeps those apart in the cache.
    fn sizes(&self) -> [usize; 3] {
        let (across, vectors) = (self.geometry.output[2].div_ceil(2), self.inputs.div_ceil(STRIP));
        [
            (2 * across + 2) * self.inputs,
            vectors,
            (self.band() * across * vectors).next_multiple_of(4) + 2,
        ]
    }

    /// In bytes: the products of some tiles, the points, and the padded lines.
    fn lens(&self) -> [usize; 3] {
        let [line, _, matrix] = self.sizes();
        [
            POINTS * ROWS * STRIP * size_of::<i32>(),
            POINTS * matrix * size_of::<Inputs>(),
            (2 * self.band() + 2) * line * size_of::<i16>() + inputs::SPARE,
        ]
    }

    pub fn scratch_bytes(&self) -> usize {
        self.lens().iter().sum::<usize>().next_multiple_of(size_of::<i32>())
    }

    /// As [`Conv::convolve`].
    pub fn convolve(
        &self,
        (x, lines): (&[i8], Range<usize>),
        (weights, numbers): (&[i8], &[i32]),
        (rounding, residual): (&Rounding, Residual<'_, i8>),
        scratch: &mut [i32],
        mut out: &mut [i8],
    ) {
        assert!(
            weights.len() >= self.weights_len()
                && numbers.len() >= PARTS * self.panels.padded_width()
        );
        let mut scratch: &mut [u8] = bytemuck::cast_slice_mut(scratch);
        let [sums, points, padded] =
            self.lens().map(|len| scratch.split_off_mut(..len).expect("it is that long"));
        let (sums, points) = (bytemuck::cast_slice_mut(sums), bytemuck::cast_slice_mut(points));
        let (down, mut line) = (self.geometry.output[1], lines.start);
        while line < lines.end {
            let count = (2 * self.band()).min(down - line % down).min(lines.end - line);
            let out = out.split_off_mut(..count * self.line_len()).expect("it has the lines");
            let residual = match residual {
                Residual::Slice(values) => {
                    Some(&values[(line - lines.start) * self.line_len()..][..out.len()])
                }
                _ => None,
            };
            self.dot.enable(
                #[inline(always)]
                || {
                    self.pad(x, line, count.next_multiple_of(2), padded);
                    self.transform_inputs(bytemuck::cast_slice(padded), count.div_ceil(2), points);
                },
            );
            let tiles = count.div_ceil(2) * self.geometry.output[2].div_ceil(2);
            for (strip, weights) in
                weights[..self.weights_len()].chunks_exact(POINTS * self.strip_len()).enumerate()
            {
                let mut ahead =
                    (weights.as_ptr_range().end, 64_usize.div_ceil((tiles / ROWS).max(1)));
                for first in (0..tiles).step_by(ROWS) {
                    let tiles = first..tiles.min(first + ROWS);
                    match tiles.len() {
                        ..=2 => {
                            self.multiply::<2>(points, tiles.clone(), weights, &mut ahead, sums)
                        }
                        3 | 4 => {
                            self.multiply::<4>(points, tiles.clone(), weights, &mut ahead, sums)
                        }
                        _ => {
                            self.multiply::<ROWS>(points, tiles.clone(), weights, &mut ahead, sums)
                        }
                    }
                    self.store(sums, (tiles, strip * STRIP), (rounding, numbers), residual, out);
                }
            }
            line += count;
        }
    }

    /// Copies the lines that so many outputs read, from the output's `line` on.
    #[inline(always)]
    fn pad(&self, x: &[i8], line: usize, count: usize, padded: &mut [u8]) {
        let (
            Geometry { input: [_, height, width], output: [_, down, _], windows: [_, y, across] },
            [len, ..],
        ) = (self.geometry, self.sizes());
        let (before, own) = (across.padding[0] * self.inputs, width * self.inputs);
        for index in 0..count + 2 {
            let (row, to) =
                ((line % down + index).wrapping_sub(y.padding[0]), &mut padded[2 * index * len..]);
            if row < height {
                inputs::fill::<WideWeights>(self.zero_point, before, to);
                inputs::convert::<WideWeights>(
                    &x[(line / down * height + row) * own..],
                    own,
                    &mut to[2 * before..],
                );
                inputs::fill::<WideWeights>(
                    self.zero_point,
                    len - before - own,
                    &mut to[2 * (before + own)..],
                );
            } else {
                inputs::fill::<WideWeights>(self.zero_point, len, to);
            }
        }
    }

    /// Lanes past the last channel are those of the next pixel, and their weights are 0.
    #[inline(always)]
    fn transform_inputs(&self, padded: &[i16], rows: usize, points: &mut [Inputs]) {
        #[inline(always)]
        fn along([a, b, c, d]: [Inputs; 4]) -> [Inputs; 4] {
            let minus =
                |a: Inputs, b: Inputs| core::array::from_fn(|lane| a[lane].wrapping_sub(b[lane]));
            [
                minus(a, c),
                core::array::from_fn(|lane| b[lane].wrapping_add(c[lane])),
                minus(c, b),
                minus(b, d),
            ]
        }
        let ([line, vectors, matrix], across) = (self.sizes(), self.geometry.output[2].div_ceil(2));
        assert!(
            padded.len() >= (2 * rows + 2) * line + STRIP
                && points.len() >= POINTS * matrix
                && rows * across * vectors <= matrix
        );
        let mut to = points.as_mut_ptr();
        for (row, column) in (0..rows).flat_map(|row| (0..across).map(move |column| (row, column)))
        {
            for vector in 0..vectors {
                let (first, mut lines) = (
                    2 * (row * line + column * self.inputs) + vector * STRIP,
                    [[[0; STRIP]; 4]; 4],
                );
                // SAFETY: the assertion covers the last vector of the last tile, on both sides.
                unsafe {
                    unrolled!(4, |y| {
                        let pixel = |x: usize| padded.as_ptr().add(first + y * line + x * self.inputs).cast::<Inputs>().read();
                        lines[y] = along([pixel(0), pixel(1), pixel(2), pixel(3)]);
                    }; 0 1 2 3);
                    unrolled!(4, |x| {
                        let column = along([lines[0][x], lines[1][x], lines[2][x], lines[3][x]]);
                        unrolled!(4, |y| to.add((4 * y + x) * matrix).write(column[y]); 0 1 2 3);
                    }; 0 1 2 3);
                    to = to.add(1);
                }
            }
        }
    }

    /// Writes each point's products of these `tiles`, of which there are at most `HEIGHT`, with one strip.
    #[inline(never)] // so that nothing else competes for its registers
    fn multiply<const HEIGHT: usize>(
        &self,
        points: &[Inputs],
        tiles: Range<usize>,
        weights: &[i8],
        ahead: &mut (*const i8, usize),
        sums: &mut [i32],
    ) {
        let [_, vectors, matrix] = self.sizes();
        let rows = core::array::from_fn(|row| {
            ((tiles.start + row).min(tiles.end - 1) * vectors * size_of::<Inputs>()) as u32
        });
        assert!(tiles.end * vectors <= matrix);
        self.dot.enable(
            #[inline(always)]
            || {
                let zero = Wide::splat(self.dot.token(), 0);
                let each = points.chunks_exact(matrix).zip(weights.chunks_exact(self.strip_len()));
                for ((inputs, weights), sums) in each.zip(sums.as_chunks_mut::<{ ROWS * STRIP }>().0) {
                    let mut factors = Factors { inputs: inputs.as_ptr().cast(), rows: &[], words: &self.words, weights: weights.as_ptr(), ahead: *ahead };
                    // SAFETY: each tile has all its words in the matrix, and the strip two vectors for each.
                    let found = unsafe { add_products::<_, HEIGHT, 2, false>(self.dot, &mut factors, rows, [[zero; 2]; HEIGHT]) };
                    unrolled!(HEIGHT, |row| unrolled!(2, |half| found[row][half].store(&mut sums[row * STRIP + half * Wide::LANES..]); 0 1); 0 1 2 3 4 5);
                    *ahead = factors.ahead;
                }
            },
        );
    }

    /// Writes the strip of channels from `first` on of these `tiles`.
    #[inline(never)]
    fn store(
        &self,
        sums: &[i32],
        (tiles, first): (Range<usize>, usize),
        (rounding, numbers): (&Rounding, &[i32]),
        residual: Option<&[i8]>,
        out: &mut [i8],
    ) {
        let (token, width, sums) =
            (self.dot.token(), self.geometry.output[2], &sums[..POINTS * ROWS * STRIP]);
        let (line_len, len, out) = (self.line_len(), out.len(), out.as_mut_ptr());
        let residual = residual.map_or(out.cast_const(), |own| own[..len].as_ptr());
        self.dot.enable(
            #[inline(always)]
            || {
                let (mut top, mut left) = (tiles.start / width.div_ceil(2) * 2, tiles.start % width.div_ceil(2) * 2);
                for row in 0..tiles.len().min(ROWS) {
                    for channel in (first..self.outputs.min(first + STRIP)).step_by(Wide::LANES) {
                        let (own, mut lines) = (&sums[row * STRIP + (channel - first) % STRIP..][..(POINTS - 1) * ROWS * STRIP + Wide::LANES], [[Wide::splat(token, 0); 2]; 4]);
                        unrolled!(4, |y| {
                            let mut points = [Wide::splat(token, 0); 4];
                            unrolled!(4, |x| points[x] = Wide::load(token, &own[(4 * y + x) * ROWS * STRIP..]); 0 1 2 3);
                            lines[y] = to_output(points);
                        }; 0 1 2 3);
                        let [a, b] = [to_output([lines[0][0], lines[1][0], lines[2][0], lines[3][0]]), to_output([lines[0][1], lines[1][1], lines[2][1], lines[3][1]])];
                        let (numbers, two) = (&numbers[PARTS * channel..][..PARTS * Wide::LANES], Wide::splat(token, 2));
                        let (bias, lanes) = (Wide::load(token, numbers), Wide::LANES.min(self.outputs - channel));
                        for y in (0..2).filter(|y| (top + y + 1) * line_len <= len) {
                            let (at, step) = ((top + y) * line_len + left * self.outputs + channel, if left + 1 < width { self.outputs } else { 0 });
                            // A last column that is alone is stored twice.
                            let pair = [a[y].shift_right(two).add(bias), if step > 0 { b[y] } else { a[y] }.shift_right(two).add(bias)];
                            // SAFETY: the line is in `out`, and so are these channels of those pixels.
                            unsafe { rounding.store(self.dot, pair, numbers.as_ptr(), (residual.add(at), out.add(at)), (step, lanes)) };
                        }
                    }
                    (top, left) = if left + 2 < width { (top, left + 2) } else { (top + 2, 0) };
                }
            },
        );
    }
}

#[inline(always)]
fn to_output([a, b, c, d]: [Wide; 4]) -> [Wide; 2] {
    [a.add(b).add(c), b.sub(c).sub(d)]
}
