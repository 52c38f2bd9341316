//! Which input pixels each window covers.

use core::ops::Range;

use shapewise_macros::Source;

use super::window::WindowSizes;
use crate::layout::pad::{Border, Frame, Surround};

/// A window along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Span {
    pub kernel: usize,
    pub stride: usize,
    /// Before the axis and after it. The last window of a pool may hang over that.
    pub padding: [usize; 2],
    pub dilation: usize,
}

impl Span {
    /// The distance from its first tap to its last.
    #[inline(always)]
    pub fn reach(&self) -> usize {
        (self.kernel - 1) * self.dilation
    }
}

/// `sizes` as the last of three axes, after sizes of 1.
pub fn three_axes(sizes: &[usize]) -> [usize; 3] {
    let mut all = [1; 3];
    all[3 - sizes.len()..].copy_from_slice(sizes);
    all
}

/// Windows over an image of three axes. Fewer axes are the last of the three, after sizes of 1.
///
/// Work is shared out in *lines*: the rows of all output images, counted through the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Geometry {
    pub input: [usize; 3],
    pub output: [usize; 3],
    pub windows: [Span; 3],
}

impl Geometry {
    /// `None` if a window does not fit its axis.
    pub fn new(input: &[usize], windows: &[WindowSizes]) -> Option<Self> {
        let unit = Span { kernel: 1, stride: 1, padding: [0; 2], dilation: 1 };
        let mut all = Self { input: three_axes(input), output: [1; 3], windows: [unit; 3] };
        for (axis, window) in (3 - input.len()..).zip(windows) {
            let (WindowSizes { kernel, stride, dilation, .. }, size) = (*window, all.input[axis]);
            all.output[axis] = window.output_size(size)?;
            all.windows[axis] =
                Span { kernel, stride, padding: window.padding_for(size)?, dilation };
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
    pub const fn taps(&self) -> usize {
        let [z, y, x] = &self.windows;
        z.kernel.saturating_mul(y.kernel).saturating_mul(x.kernel)
    }

    /// The lines of a batch.
    pub fn lines(&self, batch: usize) -> usize {
        batch * self.output[0] * self.output[1]
    }

    /// The input's sizes with its padding.
    pub fn padded(&self) -> [usize; 3] {
        core::array::from_fn(|axis| {
            self.input[axis] + self.windows[axis].padding.iter().sum::<usize>()
        })
    }

    /// What pads images of `channels` with zeros. Their padded sizes must fit in an `isize`.
    pub fn frame(&self, channels: usize) -> Frame {
        let border = |axis: usize| {
            let [before, after] = self.windows[axis].padding.map(|amount| amount as isize);
            Border { size: self.input[axis], before, after }
        };
        let channels = Border { size: channels, before: 0, after: 0 };
        Frame::tight(&[border(0), border(1), border(2), channels], Surround::Fill)
    }

    /// Whether its outputs are those that fit, and a padded image of so many `channels` can be counted. Kernels that work out their own offsets rely on both.
    pub fn is_sound(&self, channels: usize) -> bool {
        let mut len = Some(channels.max(1));
        for ((span, input), output) in self.windows.iter().zip(self.input).zip(self.output) {
            let window =
                WindowSizes::new(span.kernel).with_stride(span.stride).with_dilation(span.dilation);
            if window.with_uneven_padding(span.padding[0], span.padding[1]).output_size(input)
                != Some(output)
            {
                return false;
            }
            len = len.and_then(|len| len.checked_mul(input + span.padding[0] + span.padding[1]));
        }
        len.is_some_and(|len| len < usize::MAX >> 8)
    }

    /// Whether some window covers only padding.
    pub fn has_empty_windows(&self) -> bool {
        (0..3).any(|axis| (0..self.output[axis]).any(|at| self.clip(axis, at).0.is_empty()))
    }

    /// The taps along `axis` that fall inside the image, and where the first of them does.
    #[inline]
    pub(super) fn clip(&self, axis: usize, position: usize) -> (Range<usize>, usize) {
        let span @ Span { kernel, stride, padding: [padding, _], dilation } = self.windows[axis];
        let (start, end) = (position * stride, padding + self.input[axis]);
        if start >= padding && start + span.reach() < end {
            return (0..kernel, start - padding);
        }
        let taps_before = |limit: usize| match limit.saturating_sub(start) {
            // Dividing is slow, and seldom needed.
            distance if dilation == 1 => distance.min(kernel),
            distance => distance.div_ceil(dilation).min(kernel),
        };
        let taps = taps_before(padding)..taps_before(end);
        // Padding may be huge, and a window that is all padding has no place in the image.
        let first = if taps.is_empty() { 0 } else { start + taps.start * dilation - padding };
        (taps, first)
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
        let span @ Span { kernel, stride, padding: [padding, _], .. } = self.windows[2];
        let last_whole =
            ((padding + input_width).saturating_sub(span.reach() + 1) / stride).min(width - 1);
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
                let (first, window) = (line_start + x, [at[1], at[2], position]);
                visit(
                    index * width + position,
                    count,
                    &Patch { geometry: self, taps, window, first, image_start },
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
    /// Which window of its image the first of its stretch is.
    window: [usize; 3],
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

    /// How many taps lie inside the image.
    #[inline(always)]
    pub fn taps_inside(&self) -> usize {
        self.taps[0].len() * self.taps[1].len() * self.taps[2].len()
    }

    /// How many taps lie inside the image or its padding.
    #[inline(always)]
    pub fn taps_padded(&self) -> usize {
        let mut count = 1;
        for (axis, span) in self.geometry.windows.iter().enumerate() {
            let padded = self.geometry.input[axis] + span.padding[0] + span.padding[1];
            let room = padded - self.window[axis] * span.stride;
            count *= if room > span.reach() { span.kernel } else { room.div_ceil(span.dilation) };
        }
        count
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
