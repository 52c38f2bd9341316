//! A convolution with so few outputs that vectors of them would be mostly empty. Its lanes are neighbouring pixels of a plane.
//!
//! A band of each plane is padded in scratch, where its lines follow each other, so a tap is one offset for all pixels.

use core::ops::Range;

use super::geometry::Geometry;
use crate::gemm::epilogue::Activation;
use crate::simd::{Level, MAX_LANES, Vector, dispatch, unrolled};

/// The most outputs of a microkernel.
const ROWS: usize = 6;
/// The most pixels of one.
const PIXELS: usize = 4 * MAX_LANES;
/// About the pixels of a band.
const BAND: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Planar {
    geometry: Geometry,
    inputs: usize,
    outputs: usize,
    /// The pixels along a side of the square whose largest is kept: 2, or 1.
    pool: usize,
}

impl Planar {
    /// The weights are `[taps, inputs, outputs]`, and then so many more numbers.
    pub const SPARE: usize = ROWS;

    /// `None` unless it is quicker than a GEMM. An input that is not `in_planes` yet must be transposed first.
    pub fn choose(
        level: Level,
        geometry: &Geometry,
        [inputs, outputs]: [usize; 2],
        pooled: bool,
        in_planes: bool,
    ) -> Option<Self> {
        if !geometry.is_sound(inputs.max(outputs)) {
            return None;
        }
        let own = Self { geometry: *geometry, inputs, outputs, pool: 1 + usize::from(pooled) };
        let ([depth, down, across], lanes) = (geometry.windows, level.lanes::<f32>());
        let [planes, height, width] = geometry.padded();
        let is_flat = (planes, depth.kernel, down.stride, across.stride) == (1, 1, 1, 1);
        if !is_flat
            || inputs.min(outputs).min(geometry.input_pixels()) == 0
            || height > 2 * geometry.output[1] + 8
        {
            return None;
        }
        // In vector multiply-adds, for each pixel.
        let (terms, idle) = (
            geometry.taps().saturating_mul(inputs) as f64,
            (width * geometry.output[1] + PIXELS) as f64 / geometry.output_pixels() as f64,
        );
        let moved = 2.5 * outputs as f64 / own.pool.pow(2) as f64
            + if in_planes { 0.2 } else { 2.0 } * inputs as f64;
        let cost = terms * outputs.next_multiple_of(own.rows()).max(3) as f64 * idle / lanes as f64
            + moved;
        (cost
            < 0.8
                * terms
                * outputs.div_ceil(lanes) as f64
                * if outputs > lanes { 1.0 } else { 1.25 })
        .then_some(own)
    }

    fn rows(&self) -> usize {
        match self.outputs {
            ..=2 => 2,
            3 | 4 | 7 | 8 => 4,
            _ => ROWS,
        }
    }

    /// The elements of a line of the output.
    pub fn line_len(&self) -> usize {
        self.geometry.output[2] / self.pool * self.outputs
    }

    /// The multiply-adds for each element of the output.
    pub fn depth(&self) -> usize {
        self.geometry.taps() * self.inputs * self.pool.pow(2)
    }

    /// The lines of the output that make a band.
    fn band(&self) -> usize {
        (BAND / self.pool / self.geometry.padded()[2])
            .clamp(1, (self.geometry.output[1] / self.pool).max(1))
    }

    /// The elements of a band's plane of inputs, and of sums.
    fn plane_lens(&self) -> [usize; 2] {
        let (lines, width) = (self.band() * self.pool, self.geometry.padded()[2]);
        [lines + self.geometry.windows[1].reach(), lines]
            .map(|lines| (lines * width).next_multiple_of(PIXELS) + PIXELS + MAX_LANES)
    }

    pub fn scratch_len(&self) -> usize {
        let [inputs, sums] = self.plane_lens();
        (self.inputs * inputs + (ROWS + 1) * sums) + self.geometry.windows[2].reach()
    }

    /// Writes `lines` of the output, channels last, from images that lie in planes.
    pub fn convolve(
        &self,
        level: Level,
        (x, lines): (&[f32], Range<usize>),
        (weights, bias, activation): (&[f32], &[f32], Activation),
        scratch: &mut [f32],
        mut out: &mut [f32],
    ) {
        let (sums, planes) =
            scratch[..self.scratch_len()].split_at_mut((ROWS + 1) * self.plane_lens()[1]);
        assert!(weights.len() >= self.geometry.taps() * self.inputs * self.outputs + Self::SPARE);
        // Padding is never written over, and what lies after a band is multiplied, so it must not be subnormal.
        planes.fill(0.0);
        let (down, mut line) = (self.geometry.output[1] / self.pool, lines.start);
        while line < lines.end {
            let count = self.band().min(down - line % down).min(lines.end - line);
            self.pad(
                &x[line / down * self.inputs * self.geometry.input_pixels()..],
                line % down * self.pool,
                count * self.pool,
                planes,
            );
            let out = out.split_off_mut(..count * self.line_len()).expect("it has the lines");
            for first in (0..self.outputs).step_by(self.rows()) {
                dispatch!(level, f32, multiply(self, count, planes, &weights[first..], sums));
                dispatch!(level, f32, store(self, first, (bias, activation), sums, out));
            }
            line += count;
        }
    }

    /// Copies the lines that `count` lines of sums read, from the line `first` on.
    fn pad(&self, image: &[f32], first: usize, count: usize, planes: &mut [f32]) {
        let (Geometry { input: [_, height, width], windows: [_, down, across], .. }, pitch) =
            (self.geometry, self.geometry.padded()[2]);
        for (plane, from) in planes
            .chunks_exact_mut(self.plane_lens()[0])
            .zip(image.chunks_exact(height * width))
            .take(self.inputs)
        {
            for (y, to) in (first..first + count + down.reach()).zip(plane.chunks_exact_mut(pitch))
            {
                let (y, to) =
                    (y.wrapping_sub(down.padding[0]), &mut to[across.padding[0]..][..width]);
                if y < height {
                    to.copy_from_slice(&from[y * width..][..width])
                } else {
                    to.fill(0.0)
                }
            }
        }
    }
}

#[inline(always)]
fn multiply<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Planar,
    lines: usize,
    planes: &[f32],
    weights: &[f32],
    sums: &mut [f32],
) {
    match own.rows() {
        2 => tiles::<V, 2, 4>(token, own, lines, planes, weights, sums),
        4 if const { V::REGISTERS >= 32 } => {
            tiles::<V, 4, 4>(token, own, lines, planes, weights, sums)
        }
        _ if const { V::REGISTERS >= 32 } => {
            tiles::<V, ROWS, 4>(token, own, lines, planes, weights, sums)
        }
        4 => tiles::<V, 4, 2>(token, own, lines, planes, weights, sums),
        _ => tiles::<V, ROWS, 2>(token, own, lines, planes, weights, sums),
    }
}

/// Writes planes of sums for `HEIGHT` outputs, `WIDTH` vectors of pixels at a time.
#[inline(always)]
fn tiles<V: Vector<Scalar = f32>, const HEIGHT: usize, const WIDTH: usize>(
    token: V::Token,
    own: &Planar,
    lines: usize,
    planes: &[f32],
    weights: &[f32],
    sums: &mut [f32],
) {
    let ([_, down, across], pitch, [plane, sums_len]) =
        (own.geometry.windows, own.geometry.padded()[2], own.plane_lens());
    let (pixels, terms) =
        (lines * own.pool * pitch - across.reach(), own.geometry.taps() * own.inputs);
    let last = (own.inputs - 1) * plane
        + down.reach() * pitch
        + across.reach()
        + pixels.next_multiple_of(WIDTH * V::LANES);
    assert!(last <= planes.len() && (terms - 1) * own.outputs + HEIGHT <= weights.len());
    for first in (0..pixels).step_by(WIDTH * V::LANES) {
        let mut totals = [[V::zero(token); WIDTH]; HEIGHT];
        for channel in 0..own.inputs {
            let mut factors = weights.as_ptr().wrapping_add(channel * own.outputs);
            for y in 0..down.kernel {
                let mut from = planes
                    .as_ptr()
                    .wrapping_add(channel * plane + y * down.dilation * pitch + first);
                for _ in 0..across.kernel {
                    // SAFETY: the assertion covers the last tap of the last pixel, and its weights.
                    unsafe {
                        let mut values = [V::zero(token); WIDTH];
                        unrolled!(WIDTH, |vector| values[vector] = V::read(token, from.add(vector * V::LANES)); 0 1 2 3);
                        unrolled!(HEIGHT, |row| {
                            let factor = V::splat(token, *factors.add(row));
                            unrolled!(WIDTH, |vector| totals[row][vector] = factor.mul_add(values[vector], totals[row][vector]); 0 1 2 3);
                        }; 0 1 2 3 4 5);
                    }
                    (from, factors) = (
                        from.wrapping_add(across.dilation),
                        factors.wrapping_add(own.inputs * own.outputs),
                    );
                }
            }
        }
        unrolled!(HEIGHT, |row| {
            let sums = &mut sums[row * sums_len + first..][..WIDTH * V::LANES];
            unrolled!(WIDTH, |vector| totals[row][vector].store(&mut sums[vector * V::LANES..]); 0 1 2 3);
        }; 0 1 2 3 4 5);
    }
}

/// Finishes the `sums` of the outputs from `first` on, and moves them to their pixels.
#[inline(always)]
fn store<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Planar,
    first: usize,
    (bias, activation): (&[f32], Activation),
    sums: &mut [f32],
    out: &mut [f32],
) {
    let (Planar { pool, outputs, .. }, pitch) = (*own, own.geometry.padded()[2]);
    let (across, (sums, finished)) =
        (own.geometry.output[2] / pool, sums.split_at_mut(ROWS * own.plane_lens()[1]));
    let row = across * pool;
    for (channel, sums) in
        (first..outputs).zip(sums.chunks_exact_mut(own.plane_lens()[1])).take(own.rows())
    {
        let bias = V::splat(token, bias.get(channel).copied().unwrap_or(0.0));
        let lines = out.len() / own.line_len();
        for line in 0..lines {
            let sums = &mut sums[line * pool * pitch..];
            for at in (0..across * pool).step_by(V::LANES) {
                let mut largest = V::load(token, &sums[at..]);
                if pool > 1 {
                    let below = &sums[pitch + at..][..V::LANES + 1];
                    let right =
                        V::load(token, &sums[at + 1..]).maximum(V::load(token, &below[1..]));
                    largest = largest.maximum(V::load(token, below)).maximum(right);
                }
                activation.apply(largest + bias).store(&mut finished[line * row + at..]);
            }
        }
        // The lines follow each other now.
        let (pixels, to) = (lines * across, &mut out[channel..]);
        assert!(
            pixels == 0 || (pixels - 1) * outputs < to.len() && pixels * pool <= finished.len()
        );
        for pixel in 0..pixels {
            // SAFETY: the assertion covers the last pixel.
            unsafe {
                *to.get_unchecked_mut(pixel * outputs) = *finished.get_unchecked(pixel * pool)
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conv::window::WindowSizes;
    use crate::gemm::epilogue::{Epilogue, Residual};
    use crate::testing::{for_all, plain_epilogue, plain_taps};

    #[test]
    fn matches_plain_loops_in_any_parts() {
        for_all(30, |case| {
            let windows = [0; 2].map(|_| {
                WindowSizes::new(case.size(1, 3))
                    .with_dilation(case.size(1, 2))
                    .with_uneven_padding(case.size(0, 2), case.size(0, 2))
            });
            let geometry = Geometry::new(&[case.size(6, 30), case.size(6, 50)], &windows).unwrap();
            let (inputs, outputs, batch, pool) =
                (case.size(1, 2), case.size(1, 9), case.size(1, 2), case.size(1, 2));
            let (own, pixels) =
                (Planar { geometry, inputs, outputs, pool }, geometry.input_pixels());
            let [x, weights, bias] = [
                batch * inputs * pixels,
                geometry.taps() * inputs * outputs + Planar::SPARE,
                outputs,
            ]
            .map(|len| case.values(len));
            let epilogue = Epilogue { residual: Residual::None, ..case.epilogue(&bias, &[]) };
            let mut sums = vec![0.0; batch * geometry.output_pixels() * outputs];
            for (output, tap, input) in plain_taps(&geometry, batch) {
                for (c, o) in (0..inputs).flat_map(|c| (0..outputs).map(move |o| (c, o))) {
                    let value = x[(input / pixels * inputs + c) * pixels + input % pixels];
                    sums[output * outputs + o] +=
                        f64::from(value) * f64::from(weights[(tap * inputs + c) * outputs + o]);
                }
            }
            let [_, down, across] = geometry.output;
            let (lines, len) = (batch * (down / pool), own.line_len());
            let expected = |at: usize| {
                let (line, column) = (
                    at / len / (down / pool) * down + at / len % (down / pool) * pool,
                    at % len / outputs * pool,
                );
                let square = (0..pool * pool).map(|own| {
                    sums[((line + own / pool) * across + column + own % pool) * outputs
                        + at % outputs]
                });
                plain_epilogue(epilogue, square.fold(f64::MIN, f64::max), at % outputs, 0, &[])
            };
            let (mut out, mut scratch, split) = (
                vec![f32::NAN; lines * len],
                vec![f32::NAN; own.scratch_len()],
                case.size(0, lines),
            );
            for part in [0..split, split..lines] {
                let out = &mut out[part.start * len..];
                own.convolve(
                    case.level,
                    (&x, part),
                    (&weights, epilogue.bias, epilogue.activation),
                    &mut scratch,
                    out,
                );
            }
            case.assert_close(&out, &Vec::from_iter((0..out.len()).map(expected)));
        });
    }
}
