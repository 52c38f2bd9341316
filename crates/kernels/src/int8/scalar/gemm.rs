//! Convolutions and linear layers. A few rows of inputs at a time are multiplied with all the weights.

use core::ops::Range;

use super::epilogue::Writer;
use super::kernels::{self, ROWS, TERM_BYTES};
use super::{CHUNK, Epilogue, Microkernel, Product, Runs};
use crate::conv::blocks::{Block, Steps};
use crate::int8::gemm::{self, Images, spare_len};
use crate::simd::integers::TERMS;

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    depth: usize,
    width: usize,
    groups: usize,
    weights: &'a [i32],
    microkernel: Microkernel,
}

impl<'a> Layer<'a> {
    #[inline(always)]
    pub fn of<M>(layer: &gemm::Layer<'a, M>, microkernel: Microkernel) -> Self {
        Self {
            depth: layer.depth,
            width: layer.width,
            groups: layer.groups,
            weights: layer.weights,
            microkernel,
        }
    }
}

/// The words of the sums, of the packed rows, and of the patches. Rows that are no whole turns are copied as patches are.
const fn parts(
    depth: usize,
    width: usize,
    [rows, term_bytes]: [usize; 2],
    gathers: bool,
) -> [usize; 3] {
    let words = rows * depth.div_ceil(TERMS) * (TERMS / 4);
    let last = if width < CHUNK { width.next_multiple_of(4) } else { CHUNK };
    [
        (rows - 1) * CHUNK + last,
        words * term_bytes,
        if gathers || !depth.is_multiple_of(TERMS) { words } else { 0 },
    ]
}

pub const fn scratch_len(depth: usize, width: usize, several: bool, gathers: bool) -> usize {
    let [sums, packed, patches] =
        parts(depth, width, [if several { ROWS } else { 1 }, TERM_BYTES], gathers);
    sums + packed + patches
}

/// The most of that on any microcontroller: with the DSP instructions, or with the most rows.
pub fn most_scratch_len(depth: usize, width: usize, several: bool, gathers: bool) -> usize {
    let len = |rows, term_bytes| {
        parts(depth, width, [if several { rows } else { 1 }, term_bytes], gathers)
            .iter()
            .sum::<usize>()
    };
    len(3, 2).max(len(4, 1))
}

/// The rows that wait for the microkernel.
struct Tile<'a> {
    layer: &'a Layer<'a>,
    writer: Writer<'a>,
    product: Product,
    /// Those of the group.
    weights: *const i32,
    bias: *const i32,
    first: usize,
    /// Each is a whole number of turns. Those past the `count` are earlier ones, whose sums are left out.
    rows: [*const i8; ROWS],
    outs: [*mut i8; ROWS],
    count: usize,
    patches: *mut i8,
}

impl<'a> Tile<'a> {
    /// For the first group.
    fn new(
        layer: &'a Layer<'a>,
        epilogue: &'a Epilogue<'a>,
        gathers: bool,
        scratch: &'a mut [i32],
        out: *mut [i8],
    ) -> Self {
        let Layer { depth, width, groups, weights, microkernel } = *layer;
        // No product below overflows then, as the weights' length bounds it.
        assert!(depth > 0 && width > 0 && groups > 0 && depth / 2 < weights.len());
        let (turns, channels) = (depth.div_ceil(TERMS), width.saturating_mul(groups));
        let used = (4 * turns).saturating_mul(width.div_ceil(2)).saturating_mul(groups);
        assert!(
            used < weights.len()
                && spare_len(depth, width) <= weights.len() - used
                && channels + 4 <= epilogue.bias.len()
        );
        let [sums, packed, patches] = parts(depth, width, [microkernel.rows, TERM_BYTES], gathers);
        assert!(sums.saturating_add(packed).saturating_add(patches) <= scratch.len());
        let (start, writer) = (scratch.as_mut_ptr(), epilogue.writer(channels, out));
        Self {
            layer,
            writer,
            product: Product { x: start.wrapping_add(sums).cast(), turns, sums: start },
            weights: weights.as_ptr(),
            bias: epilogue.bias.as_ptr(),
            first: 0,
            rows: [core::ptr::null(); ROWS],
            outs: [core::ptr::null_mut(); ROWS],
            count: 0,
            patches: start.wrapping_add(sums + packed).cast(),
        }
    }

    /// Where the next row can be gathered.
    #[inline(always)]
    fn patch(&self) -> *mut i8 {
        self.patches.wrapping_add(self.count * self.product.turns * TERMS)
    }

    /// # Safety
    /// `row` has whole turns, and `out` is a pixel of the output.
    #[inline(always)]
    unsafe fn push(&mut self, row: *const i8, out: *mut i8) {
        let at = if ROWS == 1 { 0 } else { self.count };
        // SAFETY: the count is under the microkernel's rows.
        unsafe { (*self.rows.as_mut_ptr().add(at), *self.outs.as_mut_ptr().add(at)) = (row, out) };
        self.count = at + 1;
        if ROWS == 1 || self.count == self.layer.microkernel.rows {
            self.multiply();
        }
    }

    fn flush(&mut self) {
        let mut row = self.count;
        if row > 0 {
            while row < ROWS {
                (self.rows[row], row) = (self.rows[0], row + 1);
            }
            self.multiply();
        }
    }

    /// It has at least one row.
    #[inline(never)]
    fn multiply(&mut self) {
        let (Layer { width, microkernel, .. }, turns) = (self.layer, self.product.turns);
        // SAFETY: `new` has checked the weights, the bias and the scratch, and whoever pushed a row vouches for it.
        unsafe {
            match microkernel.pack {
                Some(pack) if TERM_BYTES != 0 => {
                    pack(self.rows.as_ptr(), turns, self.product.x.cast_mut())
                }
                _ => self.product.x = self.rows[0].cast(),
            }
            let mut done = 0;
            loop {
                let (left, first) = (width - done, self.first + done);
                let columns = if left < CHUNK { left } else { CHUNK };
                (microkernel.multiply)(
                    &self.product,
                    self.weights.add(2 * done * turns),
                    self.bias.add(first),
                    columns,
                );
                self.writer.select(self.product.sums, CHUNK, first, columns);
                self.writer.write(self.outs.as_ptr(), self.count);
                if left <= CHUNK {
                    break;
                }
                done += CHUNK;
            }
        }
        self.count = 0;
    }
}

/// Multiplies as many rows of `x` as `out` has, by the first group.
pub fn multiply(
    layer: &Layer<'_>,
    epilogue: &Epilogue<'_>,
    x: &[i8],
    scratch: &mut [i32],
    out: &mut [i8],
) {
    let (all, Layer { depth, width, .. }) = (&raw mut *out, *layer);
    let (mut tile, mut count) =
        (Tile::new(layer, epilogue, false, scratch, all), all.len() / width);
    assert!(count <= x.len() / depth);
    let (mut from, mut to) = (x.as_ptr(), all.cast::<i8>());
    while count > 0 {
        // SAFETY: both have that many rows, and `new` has made room for a patch if a row is no whole turns.
        unsafe {
            let mut row = from;
            if depth % TERMS != 0 {
                row = tile.patch();
                kernels::copy(
                    &Runs { count: 1, len: depth, from_step: 0, to_step: 0 },
                    from,
                    row.cast_mut(),
                );
            }
            tile.push(row, to);
            (from, to, count) = (from.add(depth), to.add(width), count - 1);
        }
    }
    tile.flush();
    epilogue.limit(out);
}

/// How the taps of one window that lie inside the image are copied to its patch: by runs, in two more loops.
struct Gather {
    runs: Runs,
    /// For each loop, its count, and its steps in the image and in the patch.
    loops: [[usize; 3]; 2],
    /// Where the first tap goes.
    start: usize,
}

impl Gather {
    /// `size` channels of each pixel are copied.
    fn new(images: &Images<'_>, steps: &Steps, block: &Block, size: usize) -> Self {
        let [_, y, x] = &images.geometry.windows;
        let (line, plane) = (x.kernel * size, y.kernel * x.kernel * size);
        let (planes, rows) =
            ([block.taps[0], steps.taps[0], plane], [block.taps[1], steps.taps[1], line]);
        let start = block.skipped[0] * plane + block.skipped[1] * line + block.skipped[2] * size;
        let (runs, mut loops) = match steps.taps[2] == size {
            true => (
                Runs {
                    count: rows[0],
                    len: block.taps[2] * size,
                    from_step: rows[1],
                    to_step: line,
                },
                [planes, [1, 0, 0]],
            ),
            false => (
                Runs { count: block.taps[2], len: size, from_step: steps.taps[2], to_step: size },
                [planes, rows],
            ),
        };
        if runs.count == 0 || runs.len == 0 {
            loops[0][0] = 0;
        }
        Self { runs, loops, start }
    }

    /// # Safety
    /// `from` is a window of its block, and `to` has room for a patch.
    #[inline(always)]
    unsafe fn copy(&self, from: *const i8, to: *mut i8) {
        let [outer, inner] = &self.loops;
        // SAFETY: the caller vouches for each run.
        unsafe {
            if outer[0] == 1 && inner[0] == 1 {
                return kernels::copy(&self.runs, from, to.add(self.start));
            }
            let mut index = 0;
            while index < outer[0] * inner[0] {
                let (a, b) = (index / inner[0], index % inner[0]);
                kernels::copy(
                    &self.runs,
                    from.add(a * outer[1] + b * inner[1]),
                    to.add(self.start + a * outer[2] + b * inner[2]),
                );
                index += 1;
            }
        }
    }
}

/// Writes `lines` of the output.
pub fn convolve(
    layer: &Layer<'_>,
    epilogue: &Epilogue<'_>,
    images: &Images<'_>,
    lines: Range<usize>,
    scratch: &mut [i32],
    out: &mut [i8],
) {
    let (all, Images { geometry, data, channels, zero_point }) = (&raw mut *out, *images);
    let (mut tile, steps) =
        (Tile::new(layer, epilogue, true, scratch, all), Steps::new(geometry, channels));
    let (size, columns, width) =
        (channels / layer.groups, layer.width * layer.groups, geometry.output[2]);
    assert!(
        geometry.taps().saturating_mul(size) == layer.depth
            && lines.len().saturating_mul(width) <= all.len() / columns
    );
    let (padding, mut group) = (u32::from(zero_point.cast_unsigned()) * 0x0101_0101, 0);
    while group < layer.groups {
        geometry.for_each_block(lines.start..lines.end, &mut |block| {
            let (gather, start) = (
                Gather::new(images, &steps, block, size),
                steps.start(block, data.len()) + group * size,
            );
            let is_whole = block.taps[0] * block.taps[1] * block.taps[2] * size == layer.depth;
            // The copies leave the padding alone, so each patch needs it once.
            let (mut unpadded, mut line) = (if is_whole { 0 } else { ROWS }, 0);
            while line < block.sizes[0] {
                let mut from = data
                    .as_ptr()
                    .wrapping_add(start.wrapping_add(line.wrapping_mul(steps.windows[0])));
                let mut to = all.cast::<i8>().wrapping_add((block.start + line * width) * columns);
                let end = to.wrapping_add(block.sizes[1] * columns);
                while to != end {
                    let patch = tile.patch();
                    // SAFETY: `start` has checked the block's windows, a block lies within the lines, and patches are whole words.
                    unsafe {
                        if unpadded > 0 {
                            let (mut word, last) = (
                                patch.cast::<[u32; 2]>(),
                                patch.add(tile.product.turns * TERMS).cast(),
                            );
                            while word != last {
                                // Volatile, or it would become a slow `memset`.
                                word.write_volatile([padding; 2]);
                                word = word.add(1);
                            }
                            unpadded -= 1;
                        }
                        gather.copy(from, patch);
                        tile.push(patch, to);
                    }
                    (from, to) = (from.wrapping_add(steps.windows[1]), to.wrapping_add(columns));
                }
                line += 1;
            }
        });
        tile.flush();
        tile.weights = tile.weights.wrapping_add(layer.width.div_ceil(2) * 4 * tile.product.turns);
        (tile.first, group) = (tile.first + layer.width, group + 1);
    }
    epilogue.limit(out);
}
