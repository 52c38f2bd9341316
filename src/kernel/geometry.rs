//! Which input pixels each window covers.

use core::ops::Range;

use crate::shape::WindowSizes;

/// Windows over an image of three axes. Fewer axes are the last of the three, after sizes of 1.
///
/// Work is shared out in *lines*: the rows of all output images, counted through the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub input: [usize; 3],
    pub output: [usize; 3],
    pub windows: [WindowSizes; 3],
}

impl Geometry {
    /// `None` if a window does not fit its axis.
    pub fn new(input: &[usize], windows: &[WindowSizes]) -> Option<Self> {
        let mut all = Self { input: [1; 3], output: [1; 3], windows: [WindowSizes::new(1); 3] };
        all.input[3 - input.len()..].copy_from_slice(input);
        all.windows[3 - input.len()..].copy_from_slice(windows);
        for axis in 0..3 {
            all.output[axis] = all.windows[axis].output_size(all.input[axis])?;
        }
        Some(all)
    }

    pub fn input_pixels(&self) -> usize {
        self.input.iter().product()
    }

    pub fn output_pixels(&self) -> usize {
        self.output.iter().product()
    }

    /// How many pixels a window reads, padding included.
    pub fn taps(&self) -> usize {
        self.windows.iter().map(|window| window.kernel).fold(1, usize::saturating_mul)
    }

    /// The lines of a batch.
    pub fn lines(&self, batch: usize) -> usize {
        batch * self.output[0] * self.output[1]
    }

    /// The input's sizes with its padding.
    pub fn padded(&self) -> [usize; 3] {
        core::array::from_fn(|axis| self.input[axis] + 2 * self.windows[axis].padding)
    }

    /// The taps along `axis` that fall inside the image, and where the first of them does.
    #[inline(always)]
    fn clip(&self, axis: usize, position: usize) -> (Range<usize>, usize) {
        let WindowSizes { kernel, stride, padding, dilation } = self.windows[axis];
        let (start, end) = (position * stride, padding + self.input[axis]);
        if start >= padding && start + (kernel - 1) * dilation < end {
            return (0..kernel, start - padding);
        }
        let taps_before = |limit: usize| match limit.saturating_sub(start) {
            // Dividing is slow, and seldom needed.
            distance if dilation == 1 => distance.min(kernel),
            distance => distance.div_ceil(dilation).min(kernel),
        };
        let taps = taps_before(padding)..taps_before(end);
        (taps.clone(), (start + taps.start * dilation).saturating_sub(padding))
    }

    /// Calls `visit` with each stretch of neighbouring windows in `lines` that are clipped alike:
    /// its first output pixel, counted from the start of `lines`, its length and its first window.
    #[inline(always)]
    pub fn for_each_stretch(
        &self,
        lines: Range<usize>,
        mut visit: impl FnMut(usize, usize, &Patch<'_>),
    ) {
        let ([depth, height, width], [_, input_height, input_width]) = (self.output, self.input);
        let WindowSizes { kernel, stride, padding, dilation } = self.windows[2];
        let last_whole =
            (padding + input_width).saturating_sub((kernel - 1) * dilation + 1) / stride;
        let mut at =
            [lines.start / height / depth, lines.start / height % depth, lines.start % height];
        for index in 0..lines.len() {
            let image_start = at[0] * self.input_pixels();
            let ((planes, z), (rows, y)) = (self.clip(0, at[1]), self.clip(1, at[2]));
            let line_start = image_start + (z * input_height + y) * input_width;
            let mut position = 0;
            while position < width {
                let (columns, x) = self.clip(2, position);
                let count = if columns.len() == kernel { last_whole + 1 - position } else { 1 };
                let taps = [planes.clone(), rows.clone(), columns];
                visit(
                    index * width + position,
                    count,
                    &Patch { geometry: self, taps, first: line_start + x, image_start },
                );
                position += count;
            }
            at = match at {
                [image, plane, row] if row + 1 < height => [image, plane, row + 1],
                [image, plane, _] if plane + 1 < depth => [image, plane + 1, 0],
                [image, ..] => [image + 1, 0, 0],
            };
        }
    }

    /// Calls `visit` with each output pixel of `lines`, counted from their first, and its window.
    #[inline(always)]
    pub fn for_each_window(&self, lines: Range<usize>, mut visit: impl FnMut(usize, &Patch<'_>)) {
        self.for_each_stretch(
            lines,
            #[inline(always)]
            |first, count, patch| {
                for next in 0..count {
                    visit(first + next, &patch.moved(next * self.windows[2].stride));
                }
            },
        );
    }
}

/// The part of one window that lies inside the image.
#[derive(Debug)]
pub struct Patch<'a> {
    geometry: &'a Geometry,
    taps: [Range<usize>; 3],
    /// The first pixel that it covers, counted through the batch.
    pub first: usize,
    /// The first pixel of its image.
    pub image_start: usize,
}

impl Patch<'_> {
    /// The window that is `pixels` further along the same stretch.
    #[inline(always)]
    pub fn moved(&self, pixels: usize) -> Self {
        Self { first: self.first + pixels, taps: self.taps.clone(), ..*self }
    }

    /// The last pixel that it covers, if it is not empty.
    #[inline(always)]
    pub fn last(&self) -> usize {
        let reach = |axis: usize| {
            self.taps[axis].len().saturating_sub(1) * self.geometry.windows[axis].dilation
        };
        self.first
            + (reach(0) * self.geometry.input[1] + reach(1)) * self.geometry.input[2]
            + reach(2)
    }

    /// Whether the window covers only padding.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.taps.iter().any(Range::is_empty)
    }

    /// Calls `visit` with the first tap, the first pixel and the number of taps of each row.
    #[inline(always)]
    pub fn for_each_row(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let ([planes, rows, columns], [z, y, x]) = (&self.taps, &self.geometry.windows);
        let [_, height, width] = self.geometry.input;
        if columns.is_empty() {
            return;
        }
        let mut plane_start = self.first;
        for plane in planes.clone() {
            let mut pixel = plane_start;
            for row in rows.clone() {
                visit(
                    (plane * y.kernel + row) * x.kernel + columns.start,
                    pixel,
                    columns.end - columns.start,
                );
                pixel = pixel.wrapping_add(y.dilation.wrapping_mul(width));
            }
            plane_start = plane_start.wrapping_add(z.dilation.wrapping_mul(height * width));
        }
    }

    /// Calls `visit` with each tap and the pixel under it.
    #[inline(always)]
    pub fn for_each_tap(&self, mut visit: impl FnMut(usize, usize)) {
        let dilation = self.geometry.windows[2].dilation;
        self.for_each_row(
            #[inline(always)]
            |tap, pixel, count| {
                for index in 0..count {
                    visit(tap + index, pixel + index * dilation);
                }
            },
        );
    }
}
