//! Convolutions, depthwise ones too, and linear layers, which are images of one column.

use core::ops::Range;
use std::sync::Arc;

use super::inputs::{self, SPARE};
use super::microkernel::{Factors, Target, strip};
use super::requantize::{PARTS, Rounding};
use super::{Microkernels, Panels};
use crate::conv::geometry::Geometry;
use crate::gemm::epilogue::Residual;
use crate::simd::dot::{DotProduct, with_dot_product};

/// About the bytes of a band's inputs, or of its outputs: what stays in the L1 cache.
const BAND_BYTES: usize = 24 << 10;
/// The least rows of a band, for each of which a product reads its weights, and of a depthwise one.
const LEAST_ROWS: [usize; 2] = [192, 24];

#[derive(Clone, Debug)]
pub struct Conv {
    pub(super) geometry: Geometry,
    pub(super) channels: usize,
    /// The input's.
    pub(super) zero_point: i8,
    pub(super) panels: Panels,
    /// The most lines of a band.
    lines: usize,
    /// The bytes of a band's inputs in scratch.
    bytes: usize,
    /// The offset in scratch of each pixel of a band, and that of each word from there.
    rows: Arc<[u32]>,
    words: Arc<[u32]>,
}

impl Conv {
    /// `None` if it is empty, or if its padding or dilation would make scratch far larger than its images.
    pub fn new(
        microkernels: Microkernels,
        geometry: &Geometry,
        [channels, outputs, groups]: [usize; 3],
        zero_point: i8,
    ) -> Option<Self> {
        let (Geometry { output: [_, down, across], windows: [z, y, x], .. }, size) =
            (*geometry, microkernels.input_size());
        let is_depthwise = groups > 1 && (groups, groups) == (channels, outputs);
        if !geometry.is_sound(channels.max(outputs))
            || channels.min(outputs).min(geometry.input_pixels()) == 0
            || [channels, outputs].map(|own| own % groups) != [0; 2]
        {
            return None;
        }
        let (width, run) = (outputs / groups, channels / groups);
        let panels =
            Panels { microkernels, groups, width, runs: geometry.taps(), run, by_columns: false };
        let panels = match (is_depthwise, groups, x.dilation) {
            (true, ..) => Panels {
                groups: 1,
                width: outputs,
                runs: x.kernel,
                run: z.kernel * y.kernel,
                by_columns: true,
                ..panels
            },
            (_, 1, 1) => Panels { runs: z.kernel * y.kernel, run: x.kernel * run, ..panels },
            _ => panels,
        };
        // A depthwise word has one pixel of several lines, and each line of outputs has its own.
        let (pixel, per_run) = (
            channels * if is_depthwise { size_of::<i32>() } else { size },
            panels.words() / panels.runs,
        );
        let line = geometry.padded()[2].checked_mul(pixel)?;
        let line_step = line.checked_mul(if is_depthwise { per_run } else { y.stride })?;
        let least = LEAST_ROWS[usize::from(is_depthwise)].div_ceil(across);
        let lines = down
            .div_ceil((down / (BAND_BYTES / line_step.max(across * outputs)).max(least)).max(1));
        // Whole microkernels of any height.
        let lines = if across == 1 { lines.next_multiple_of(24).min(down) } else { lines };
        let slab = match is_depthwise {
            true => line_step.checked_mul(lines)?,
            false => {
                line_step.checked_mul(lines - 1)?.checked_add(line.checked_mul(y.reach() + 1)?)?
            }
        };
        let bytes = slab.checked_mul(if is_depthwise { 1 } else { z.kernel })?;
        let images =
            (geometry.input_pixels() * channels).saturating_add(geometry.output_pixels() * outputs);
        if bytes > images.saturating_mul(32).saturating_add(1 << 16).min(i32::MAX as usize) {
            return None;
        }
        // A stride or dilation may be huge where it is taken no times.
        let row = |at: usize| (at / across * line_step + at % across * x.stride * pixel) as u32;
        let word = |at: usize| {
            let (run, within) = (at / per_run, at % per_run);
            if is_depthwise {
                return (run * x.dilation * pixel + within * line) as u32;
            }
            let tap = run * (geometry.taps() / panels.runs);
            let (plane, row, column) =
                (tap / x.kernel / y.kernel, tap / x.kernel % y.kernel, tap % x.kernel);
            (plane * slab
                + row * y.dilation * line
                + column * x.dilation * pixel
                + within * size_of::<i32>()) as u32
        };
        let (rows, words) =
            ((0..lines * across).map(row).collect(), (0..panels.words()).map(word).collect());
        Some(Self { geometry: *geometry, channels, zero_point, panels, lines, bytes, rows, words })
    }

    pub fn panels(&self) -> Panels {
        self.panels
    }

    /// The bytes of a line of the output.
    pub fn line_len(&self) -> usize {
        self.geometry.output[2] * self.panels.groups * self.panels.width
    }

    /// The terms of each sum.
    pub fn depth(&self) -> usize {
        self.panels.runs * self.panels.run
    }

    /// A band's inputs and, if it is depthwise, a line of padding.
    pub fn scratch_bytes(&self) -> usize {
        let padding =
            if self.panels.by_columns { self.geometry.input[2] * self.channels + SPARE } else { 0 };
        (self.bytes + SPARE + padding).next_multiple_of(size_of::<i32>())
    }

    /// Writes `lines` of the output. `numbers` are those that came with `rounding`.
    pub fn convolve(
        &self,
        (x, lines): (&[i8], Range<usize>),
        (weights, numbers): (&[i8], &[i32]),
        (rounding, residual): (&Rounding, Residual<'_, i8>),
        scratch: &mut [i32],
        out: &mut [i8],
    ) {
        let Panels { groups, microkernels, .. } = self.panels;
        assert!(
            weights.len() >= self.panels.len()
                && numbers.len() >= PARTS * groups * self.panels.padded_width()
        );
        let (scratch, mut out) = (&mut scratch[..self.scratch_bytes() / size_of::<i32>()], out);
        let (down, mut line) = (self.geometry.output[1], lines.start);
        while line < lines.end {
            let band = line..lines.end.min(line + self.lines.min(down - line % down));
            let out = out.split_off_mut(..band.len() * self.line_len()).expect("it has the lines");
            let (rows, len, out) =
                (&self.rows[..band.len() * self.geometry.output[2]], out.len(), out.as_mut_ptr());
            let residual = match residual {
                Residual::Slice(values) => {
                    values[(line - lines.start) * self.line_len()..][..len].as_ptr()
                }
                _ => out,
            };
            let target = Target {
                rounding,
                numbers: numbers.as_ptr(),
                residual,
                out,
                step: groups * self.panels.width,
                columns: 0,
            };
            let _: Option<()> = with_dot_product!(microkernels.level, |dot| dot.enable(
                #[inline(always)]
                || {
                    match self.panels.by_columns {
                        true => self.interleave(dot, x, band.clone(), scratch),
                        false => {
                            self.convert(dot, x, band.clone(), bytemuck::cast_slice_mut(scratch))
                        }
                    }
                    // SAFETY: the lengths are checked above.
                    unsafe { self.multiply(dot, scratch, rows, weights, target) };
                }
            ));
            line = band.end;
        }
    }

    /// Where the line of inputs starts that is at `[z, y]` in the padded `image`, unless that is padding.
    #[inline(always)]
    fn input_line(&self, image: usize, [z, y]: [usize; 2]) -> Option<usize> {
        let Geometry { input: [depth, height, width], windows, .. } = &self.geometry;
        let (z, y) = (z.wrapping_sub(windows[0].padding[0]), y.wrapping_sub(windows[1].padding[0]));
        (z < *depth && y < *height)
            .then(|| ((image * depth + z) * height + y) * width * self.channels)
    }

    /// The image, plane and row of a line of outputs.
    #[inline(always)]
    fn place(&self, line: usize) -> [usize; 3] {
        let [planes, down, _] = self.geometry.output;
        if line < down {
            [0, 0, line]
        } else {
            [line / down / planes, line / down % planes, line % down]
        }
    }

    /// Copies the padded lines that `band` reads, plane after plane.
    #[inline(always)]
    fn convert<D: DotProduct>(&self, _: D, x: &[i8], band: Range<usize>, scratch: &mut [u8]) {
        let (Geometry { input, windows: [z, y, across], .. }, [image, plane, row]) =
            (&self.geometry, self.place(band.start));
        let ([before, after], len) =
            (across.padding.map(|own| own * self.channels), input[2] * self.channels);
        let (size, count) =
            (size_of::<i32>() / D::TERMS, (band.len() - 1) * y.stride + y.reach() + 1);
        let is_dense = before + after == 0 && y.padding == [0; 2];
        for tap in 0..z.kernel {
            let (slab, top) = (
                &mut scratch[if tap == 0 { 0 } else { tap * self.bytes / z.kernel }..],
                [plane * z.stride + tap * z.dilation, row * y.stride],
            );
            if is_dense && let Some(start) = self.input_line(image, top) {
                inputs::convert::<D>(&x[start..], count * len, slab);
                continue;
            }
            for index in 0..count {
                let to = &mut slab[index * (before + len + after) * size..];
                let Some(start) = self.input_line(image, [top[0], top[1] + index]) else {
                    inputs::fill::<D>(self.zero_point, before + len + after, to);
                    continue;
                };
                inputs::fill::<D>(self.zero_point, before, to);
                inputs::convert::<D>(&x[start..], len, &mut to[before * size..]);
                inputs::fill::<D>(self.zero_point, after, &mut to[(before + len) * size..]);
            }
        }
    }

    /// Makes words of the lines under each line of `band`.
    #[inline(always)]
    fn interleave<D: DotProduct>(&self, dot: D, x: &[i8], band: Range<usize>, scratch: &mut [i32]) {
        let (Geometry { input, windows: [z, y, across], .. }, [image, plane, first]) =
            (&self.geometry, self.place(band.start));
        let ([before, after], len) =
            (across.padding.map(|own| own * self.channels), input[2] * self.channels);
        let (mut to, padding) = scratch.split_at_mut((self.bytes + SPARE) / size_of::<i32>());
        let (padding, mut is_filled): (&mut [i8], _) = (bytemuck::cast_slice_mut(padding), false);
        for row in first..first + band.len() {
            let (mut tap, mut left) = ([0; 2], self.panels.run);
            while left > 0 {
                // The spare terms of a last word have weights of 0, so any line serves.
                let mut starts = [Some(0); 4];
                for start in &mut starts[..D::TERMS.min(left)] {
                    *start = self.input_line(
                        image,
                        [
                            plane * z.stride + tap[0] * z.dilation,
                            row * y.stride + tap[1] * y.dilation,
                        ],
                    );
                    (tap, left) = (
                        if tap[1] + 1 < y.kernel { [tap[0], tap[1] + 1] } else { [tap[0] + 1, 0] },
                        left - 1,
                    );
                }
                if !is_filled && starts.contains(&None) {
                    padding.fill(self.zero_point);
                    is_filled = true;
                }
                let line = |start: Option<usize>| start.map_or(&*padding, |start| &x[start..]);
                let [a, b, c, d] = starts;
                inputs::fill::<D>(self.zero_point, before * D::TERMS, bytemuck::cast_slice_mut(to));
                inputs::interleave(
                    dot,
                    [line(a), line(b), line(c), line(d)],
                    len,
                    &mut to[before..],
                );
                inputs::fill::<D>(
                    self.zero_point,
                    after * D::TERMS,
                    bytemuck::cast_slice_mut(&mut to[before + len..]),
                );
                to = &mut to[before + len + after..];
            }
        }
    }

    /// # Safety
    /// `scratch` and `weights` are as long as this layer's, and `target` has its numbers, and all columns of each of `rows`.
    #[inline(always)]
    unsafe fn multiply<D: DotProduct>(
        &self,
        dot: D,
        scratch: &[i32],
        rows: &[u32],
        weights: &[i8],
        target: Target<'_>,
    ) {
        let panels @ Panels { groups, width, microkernels, by_columns, .. } = self.panels;
        let (column_len, padded) = (self.words.len() * D::TERMS, panels.padded_width());
        // Each microkernel prefetches its share of the next strip.
        let share = match rows.len() / 6 {
            0 => 0,
            tiles => (microkernels.widest * D::TERMS).div_ceil(tiles).min(64),
        };
        for group in 0..groups {
            for first in (0..width).step_by(microkernels.widest) {
                let (column, at) = (group * padded + first, group * width + first);
                let offset = if by_columns {
                    first * size_of::<i32>()
                } else {
                    group * panels.run * microkernels.input_size()
                };
                let weights = weights.as_ptr().wrapping_add(column * column_len);
                let factors = Factors {
                    inputs: scratch.as_ptr().wrapping_byte_add(offset).cast(),
                    rows,
                    words: &self.words,
                    weights,
                    ahead: (weights.wrapping_add(microkernels.widest * column_len), share),
                };
                let target = Target {
                    numbers: target.numbers.wrapping_add(PARTS * column),
                    residual: target.residual.wrapping_add(at),
                    out: target.out.wrapping_add(at),
                    columns: microkernels.widest.min(width - first),
                    ..target
                };
                // SAFETY: `new` made the offsets for this scratch, whose spare bytes take a last word or vector.
                unsafe {
                    match by_columns {
                        true => strip::<D, true>(dot, &factors, &target),
                        false => strip::<D, false>(dot, &factors, &target),
                    }
                }
            }
        }
    }
}
