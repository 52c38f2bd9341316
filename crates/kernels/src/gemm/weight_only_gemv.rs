//! The product of a few rows with [weights in fewer bits](super::weight_only), which is as quick as the memory that holds those.
//!
//! It reads several bands side by side. They lie far apart, so that each is part of one long stream, which is what a CPU's prefetcher follows best.

use core::ops::Range;

use super::epilogue::Epilogue;
use super::weight_only::{BAND, Banding, Bands, Weight};
use crate::simd::{Level, Vector, dispatch, prefetch, unrolled};

/// How far ahead of each stream it prefetches, in bytes.
const AHEAD: usize = 3072;

impl<W: Weight<f32>> Bands<'_, W> {
    /// Writes a row for each of `vectors`: the sum of the rows, each times its element, from the column `first` on. That is a multiple of 64.
    pub fn combine_rows(
        &self,
        level: Level,
        vectors: &[&[f32]],
        first: usize,
        epilogue: Epilogue<'_, f32>,
        out: &mut [f32],
    ) {
        let len = out.len() / vectors.len().max(1);
        assert!(
            vectors.iter().all(|own| own.len() == self.depth)
                && first.is_multiple_of(BAND)
                && first + len <= self.columns
        );
        let product = Product { bands: self, vectors, columns: first..first + len, epilogue };
        dispatch!(level, f32, multiply(&product, out));
    }
}

struct Product<'a, W> {
    bands: &'a Bands<'a, W>,
    vectors: &'a [&'a [f32]],
    columns: Range<usize>,
    epilogue: Epilogue<'a, f32>,
}

#[inline(always)]
fn multiply<V: Vector<Scalar = f32>>(
    token: V::Token,
    own: &Product<'_, impl Weight<f32>>,
    out: &mut [f32],
) {
    let mut column = own.columns.start;
    while column < own.columns.end {
        let whole = (own.columns.end - column) / V::LANES;
        column = match (own.vectors.len(), whole) {
            (_, 4..) if const { V::LANES == 1 } => own.tiles::<V, 1, 4>(token, column, out),
            (1, 8..) if const { V::LANES > 1 } => own.tiles::<V, 1, 8>(token, column, out),
            (1 | 2, 4..) if const { V::LANES > 1 } => own.tiles::<V, 2, 4>(token, column, out),
            (_, 4..) if const { V::LANES > 1 && V::REGISTERS >= 32 } => {
                own.tiles::<V, 4, 4>(token, column, out)
            }
            (_, 2..) if const { V::LANES > 1 } => own.tiles::<V, 4, 2>(token, column, out),
            _ => own.tiles::<V, 1, 1>(token, column, out),
        };
    }
}

impl<W: Weight<f32>> Product<'_, W> {
    /// Writes the columns from `first` on, `WIDTH` vectors at a time as far as those go, and returns where they end.
    /// `first` is a multiple of that width, or of a band's.
    #[inline(never)] // so that nothing else competes for its registers
    fn tiles<V: Vector<Scalar = f32>, const ROWS: usize, const WIDTH: usize>(
        &self,
        token: V::Token,
        first: usize,
        out: &mut [f32],
    ) -> usize {
        let width = WIDTH * V::LANES;
        let count = if WIDTH == 1 { 1 } else { (self.columns.end - first) / width };
        V::enable(
            token,
            #[inline(always)]
            || {
                for column in (first..).step_by(width.min(BAND)).take(count) {
                    for (row, vectors) in (0..).step_by(ROWS).zip(self.vectors.chunks(ROWS)) {
                        let totals = self.sums::<V, ROWS, WIDTH>(token, vectors, column, count);
                        for (row, totals) in
                            (row..row + vectors.len()).zip(core::hint::black_box(totals))
                        {
                            let (start, end) =
                                (row * self.columns.len(), (row + 1) * self.columns.len());
                            for (index, sum) in totals.into_iter().enumerate() {
                                let at = column - self.columns.start
                                    + index * V::LANES / BAND * count * BAND
                                    + index * V::LANES % BAND;
                                let bias = V::load_some(
                                    token,
                                    self.epilogue.bias.get(at..).unwrap_or_default(),
                                );
                                self.epilogue.store(
                                    sum + bias,
                                    start + at,
                                    &mut out[start + at..end],
                                );
                            }
                        }
                    }
                }
            },
        );
        first + count * width
    }

    /// The sums of `WIDTH` vectors from `column` on. If those are several bands, they are whole, and each lies `gap` bands after the last.
    #[inline(always)]
    fn sums<V: Vector<Scalar = f32>, const ROWS: usize, const WIDTH: usize>(
        &self,
        token: V::Token,
        vectors: &[&[f32]],
        column: usize,
        gap: usize,
    ) -> [[V; WIDTH]; ROWS] {
        let (&Bands { depth, group, columns, .. }, width) = (self.bands, WIDTH * V::LANES);
        let (groups, mut totals) = (depth.div_ceil(group), [[V::zero(token); WIDTH]; ROWS]);
        let ((band, stride), (first_scale, scale_stride)) = (
            self.bands.band(column),
            Banding { depth: groups, columns, per_row: BAND }.band(column),
        );
        let (stride, apart) =
            (if width >= BAND { W::PER_ROW } else { stride }, gap * depth * W::PER_ROW);
        assert!(
            depth == 0
                || band.len()
                    >= (width.div_ceil(BAND) - 1) * apart + (depth - 1) * stride + W::PER_ROW
        );
        // The compiler then knows where in its band each vector lies.
        let within = if width >= BAND { 0 } else { column % BAND / width * width };
        // A band that takes several passes is in the cache after the first, so each prefetches its share of the next.
        let (mut ahead, step) = match width >= BAND {
            true => (band.as_ptr().wrapping_byte_add(AHEAD), W::PER_ROW),
            false => (
                band.as_ptr().wrapping_add(depth * W::PER_ROW * (BAND + within) / BAND),
                W::PER_ROW * width / BAND,
            ),
        };
        let factors: [_; ROWS] =
            core::array::from_fn(|row| vectors[row.min(vectors.len() - 1)].as_ptr());
        let mut term = 0;
        for index in 0..groups {
            let (mut sums, end) = ([[V::zero(token); WIDTH]; ROWS], depth.min(term + group));
            while term < end {
                let mut weights = [V::zero(token); WIDTH];
                unrolled!(WIDTH, |vector| {
                    let (stream, lane) =
                        (vector * V::LANES / BAND * apart, vector * V::LANES % BAND);
                    if V::LANES > 1 && lane == 0 {
                        prefetch(ahead.wrapping_add(stream));
                    }
                    // SAFETY: the assertion covers each row of each band.
                    let row = unsafe {
                        band.get_unchecked(
                            stream + term * stride..stream + term * stride + W::PER_ROW,
                        )
                    };
                    weights[vector] = W::load_at(token, row, (within + lane) % BAND);
                });
                unrolled!(ROWS, |row| {
                    // SAFETY: each vector has an element for each row.
                    let factor = V::splat(token, unsafe { *factors[row].add(term) });
                    unrolled!(WIDTH, |vector| sums[row][vector] = factor.mul_add(weights[vector], sums[row][vector]));
                }; 0 1 2 3);
                (term, ahead) = (term + 1, ahead.wrapping_add(step));
            }
            unrolled!(WIDTH, |vector| {
                let at = first_scale
                    + index * scale_stride
                    + vector * V::LANES / BAND * gap * groups * BAND
                    + within
                    + vector * V::LANES % BAND;
                let scale = if W::IS_SCALED {
                    V::load(token, &self.bands.scales[at..])
                } else {
                    V::splat(token, 1.0)
                };
                if W::IS_SCALED && V::LANES > 1 {
                    prefetch(self.bands.scales.as_ptr().wrapping_add(at + 8 * BAND));
                }
                unrolled!(ROWS, |row| totals[row][vector] = sums[row][vector].mul_add(scale, totals[row][vector]); 0 1 2 3);
            });
        }
        totals
    }
}
