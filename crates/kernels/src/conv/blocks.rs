//! The rectangles of an output whose windows are all clipped alike. A kernel sets itself up once for each.

use core::ops::Range;

use super::geometry::Geometry;

pub struct Block {
    /// Its first output pixel, counted from the start of the lines.
    pub start: usize,
    /// Its lines and its columns.
    pub sizes: [usize; 2],
    /// The first pixel that its first window covers, counted through the batch.
    pub first: usize,
    /// Along each axis, the first tap that lies inside the image, and how many do.
    pub skipped: [usize; 3],
    pub taps: [usize; 3],
}

/// How far apart things are in an image, in elements. A distance that overflows is `usize::MAX`.
pub struct Steps {
    /// Between the windows of neighbouring lines and columns.
    pub windows: [usize; 2],
    pub taps: [usize; 3],
    pub pixel: usize,
}

impl Steps {
    pub fn new(geometry: &Geometry, channels: usize) -> Self {
        let [z, y, x] = &geometry.windows;
        let line = channels.saturating_mul(geometry.input[2]);
        Self {
            windows: [line.saturating_mul(y.stride), channels.saturating_mul(x.stride)],
            taps: [
                line.saturating_mul(geometry.input[1]).saturating_mul(z.dilation),
                line.saturating_mul(y.dilation),
                channels.saturating_mul(x.dilation),
            ],
            pixel: channels,
        }
    }

    /// Where the first window of `block` starts.
    ///
    /// # Panics
    /// Unless each pixel that its windows cover lies within `len` elements.
    pub fn start(&self, block: &Block, len: usize) -> usize {
        let (counts, steps) = (
            [block.sizes[0], block.sizes[1], block.taps[0], block.taps[1], block.taps[2]],
            [self.windows[0], self.windows[1], self.taps[0], self.taps[1], self.taps[2]],
        );
        let start = block.first.saturating_mul(self.pixel);
        let (mut end, mut axis) = (start.saturating_add(self.pixel), 0);
        while axis < counts.len() {
            if counts[axis] == 0 {
                return 0;
            }
            (end, axis) =
                (end.saturating_add((counts[axis] - 1).saturating_mul(steps[axis])), axis + 1);
        }
        assert!(end <= len);
        start
    }
}

impl Geometry {
    /// How many windows along `axis`, from `position` to at most `end`, have the same `taps` inside the image.
    #[inline(always)]
    fn alike(&self, axis: usize, position: usize, end: usize, taps: usize) -> usize {
        let span = &self.windows[axis];
        if taps < span.kernel {
            return 1;
        }
        let last =
            (span.padding[0] + self.input[axis]).saturating_sub(span.reach() + 1) / span.stride;
        if last >= end { end - position } else { last.saturating_sub(position) + 1 }
    }

    /// Calls `visit` with blocks that have each pixel of `lines` once.
    pub fn for_each_block(&self, lines: Range<usize>, visit: &mut dyn FnMut(&Block)) {
        let ([depth, height, width], mut line) = (self.output, lines.start);
        while line < lines.end {
            let (plane, row) = (line / height, line % height);
            let ((planes, z), (rows, y)) = (self.clip(0, plane % depth), self.clip(1, row));
            let left = lines.end - line;
            let count = self.alike(
                1,
                row,
                if left < height - row { row + left } else { height },
                rows.end - rows.start,
            );
            let (first, mut column) =
                (((plane / depth * self.input[0] + z) * self.input[1] + y) * self.input[2], 0);
            while column < width {
                let (columns, x) = self.clip(2, column);
                let sizes = [count, self.alike(2, column, width, columns.end - columns.start)];
                visit(&Block {
                    start: (line - lines.start) * width + column,
                    sizes,
                    first: first + x,
                    skipped: [planes.start, rows.start, columns.start],
                    taps: [
                        planes.end - planes.start,
                        rows.end - rows.start,
                        columns.end - columns.start,
                    ],
                });
                column += sizes[1];
            }
            line += count;
        }
    }
}
