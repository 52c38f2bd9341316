//! Products of `f32` inputs with weights that are stored in fewer bits.
//!
//! The weights lie in bands of [`BAND`] columns, each by rows, so that a GEMV reads them from one end to the other. The last band may
//! be narrower. Integers have a scale for each column and each group of rows, which lie in bands too.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch};

pub const BAND: usize = 2 * MAX_LANES;
/// The columns that are turned into `f32` at a time: a microkernel's, which a microcontroller has little room for.
pub const EXPANDED: usize = if cfg!(target_os = "none") { 4 } else { 64 };

macro_rules! stored {
    ($($(#[$doc:meta])* $name:ident($bits:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[repr(transparent)]
        pub struct $name(pub $bits);

        // SAFETY: it is only an integer.
        unsafe impl Zeroable for $name {}
        // SAFETY: likewise.
        unsafe impl Pod for $name {}
    )*};
}

stored! {
    F16(u16);
    Bf16(u16);
    /// Two signed numbers of four bits. A band's first half is in the low bits, and its second in the high ones.
    Nibbles(u8);
}

/// A type in which weights for numbers of type `E` are stored.
pub trait Weight<E: Real>: Copy {
    /// Whether its sums must be multiplied by their columns' scales.
    const IS_SCALED: bool = false;
    /// How many make a row of a band.
    const PER_ROW: usize = BAND;

    fn load<V: Vector<Scalar = E>>(token: V::Token, from: &[Self]) -> V;

    /// A vector of a band's `row`, from this `column` on.
    #[inline(always)]
    fn load_at<V: Vector<Scalar = E>>(token: V::Token, row: &[Self], column: usize) -> V {
        Self::load(token, &row[column..])
    }
}

impl<E: Real> Weight<E> for E {
    #[inline(always)]
    fn load<V: Vector<Scalar = E>>(token: V::Token, from: &[E]) -> V {
        V::load(token, from)
    }
}

impl Weight<f32> for i8 {
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[i8]) -> V {
        V::load_i8(token, from)
    }
}

impl Weight<f32> for Bf16 {
    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[Self]) -> V {
        V::load_bf16(token, bytemuck::cast_slice(from))
    }
}

impl Weight<f32> for F16 {
    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[Self]) -> V {
        V::load_f16(token, bytemuck::cast_slice(from))
    }
}

impl Weight<f32> for Nibbles {
    const IS_SCALED: bool = true;
    const PER_ROW: usize = BAND / 2;

    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[Self]) -> V {
        Self::load_at(token, from, 0)
    }

    #[inline(always)]
    fn load_at<V: Vector<Scalar = f32>>(token: V::Token, row: &[Self], column: usize) -> V {
        V::load_i4(
            token,
            bytemuck::cast_slice(&row[column % Self::PER_ROW..]),
            column >= Self::PER_ROW,
        )
    }
}

/// Where the elements of a matrix in bands lie.
#[derive(Clone, Copy, Debug)]
pub struct Banding {
    pub depth: usize,
    pub columns: usize,
    /// As [`Weight::PER_ROW`].
    pub per_row: usize,
}

impl Banding {
    /// The start of the band of `column`, and how far apart its rows are.
    #[inline(always)]
    pub(super) fn band(self, column: usize) -> (usize, usize) {
        (
            column / BAND * self.depth * self.per_row,
            self.per_row.min(self.columns - column / BAND * BAND),
        )
    }

    #[inline(always)]
    pub fn place(self, row: usize, column: usize) -> usize {
        let (start, stride) = self.band(column);
        start + row * stride + column % self.per_row
    }

    /// The last row is as long as any, so that whole vectors can be read from each.
    pub fn stored_len(self) -> usize {
        match (self.depth, self.columns) {
            (0, _) | (_, 0) => 0,
            _ => self.place(self.depth - 1, (self.columns - 1) / BAND * BAND) + self.per_row,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bands<'a, W> {
    pub data: &'a [W],
    pub scales: &'a [f32],
    pub depth: usize,
    pub columns: usize,
    /// The rows that share a scale. It is at least 1.
    pub group: usize,
}

impl<W: Weight<f32>> Bands<'_, W> {
    #[inline(always)]
    pub(super) fn band(&self, column: usize) -> (&[W], usize) {
        let (start, stride) =
            Banding { depth: self.depth, columns: self.columns, per_row: W::PER_ROW }.band(column);
        (&self.data[start..], stride)
    }

    /// `sum` times the scales of that `group` from `column` on.
    #[inline(always)]
    fn scaled<V: Vector<Scalar = f32>>(&self, sum: V, group: usize, column: usize) -> V {
        if !W::IS_SCALED {
            return sum;
        }
        let banding = Banding {
            depth: self.depth.div_ceil(self.group),
            columns: self.columns,
            per_row: BAND,
        };
        sum * V::load(sum.token(), &self.scales[banding.place(group, column)..])
    }

    /// Fills each row of `width` elements of `out` with the weights of that row and these `columns`. The width is a whole number of vectors.
    pub fn expand(&self, level: Level, columns: Range<usize>, width: usize, out: &mut [f32]) {
        // A vector must not reach from one band into the next.
        let level = if width > 1 && columns.start.is_multiple_of(level.lanes::<f32>()) {
            level
        } else {
            Level::Scalar
        };
        dispatch!(level, f32, expand_with(self, columns.clone(), width, out));
    }
}

#[inline(always)]
fn expand_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    bands: &Bands<'_, impl Weight<f32>>,
    columns: Range<usize>,
    width: usize,
    out: &mut [f32],
) {
    #[inline(always)]
    fn with<V: Vector<Scalar = f32>, W: Weight<f32>>(
        token: V::Token,
        bands: &Bands<'_, W>,
        column: usize,
        at: usize,
        width: usize,
        out: &mut [f32],
    ) {
        let (mut rows, stride) = bands.band(column);
        for (group, out) in out[..bands.depth * width].chunks_mut(bands.group * width).enumerate() {
            let scale = bands.scaled(V::splat(token, 1.0), group, column);
            for out in out.chunks_exact_mut(width) {
                (W::load_at::<V>(token, &rows[..W::PER_ROW], column % BAND) * scale)
                    .store(&mut out[at..]);
                rows = &rows[stride.min(W::PER_ROW)..];
            }
        }
    }

    for column in columns.clone().step_by(V::LANES) {
        with::<V, _>(token, bands, column, column - columns.start, width, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::epilogue::Epilogue;
    use crate::testing::{Case, for_all, plain_epilogue};

    /// `number` gives what an element stands for in a column.
    fn check<W: Weight<f32>>(
        case: &mut Case,
        make: impl Fn(f32) -> W,
        number: impl Fn(W, usize) -> f64,
    ) {
        let [depth, group, len, rows] = [30, 32, 400, 5].map(|most| case.size(1, most));
        let weights = Banding { depth, columns: len, per_row: W::PER_ROW };
        let groups = Banding { depth: depth.div_ceil(group), columns: len, per_row: BAND };
        let data: Vec<_> = case.values(weights.stored_len()).into_iter().map(make).collect();
        let ([x, scales], [bias, residual, old]) = (
            [rows * depth, groups.stored_len()].map(|len| case.values(len)),
            [0; 3].map(|_| case.values(rows * len)),
        );
        let weight = |row: usize, column: usize| {
            let scale = if W::IS_SCALED { scales[groups.place(row / group, column)] } else { 1.0 };
            number(data[weights.place(row, column)], column) * f64::from(scale)
        };
        let (matrix, first) = (
            Bands { data: &data, scales: &scales, depth, columns: len, group },
            case.size(0, len - 1),
        );
        let epilogue = Epilogue {
            activation: crate::gemm::epilogue::Activation::None,
            ..case.epilogue(&bias, &residual)
        };

        let start = first / 64 * 64;
        let (width, vectors) = (len - start, Vec::from_iter(x.chunks(depth)));
        let (epilogue, mut out) = (epilogue.skip(start, 0), old[..rows * width].to_vec());
        matrix.combine_rows(case.level, &vectors, start, epilogue, &mut out);
        let sum = |at: usize| {
            let term = |row| f64::from(vectors[at / width][row]) * weight(row, start + at % width);
            plain_epilogue(epilogue, (0..depth).map(term).sum(), at % width, at, &old)
        };
        case.assert_close(&out, &(0..out.len()).map(sum).collect::<Vec<_>>());

        for columns in [first..len.min(first + 64), start..len.min(start + 64)] {
            let mut out = vec![f32::NAN; depth * 64];
            matrix.expand(case.level, columns.clone(), 64, &mut out);
            for (row, out) in out.chunks(64).enumerate() {
                case.assert_close(
                    &out[..columns.len()],
                    &columns.clone().map(|column| weight(row, column)).collect::<Vec<_>>(),
                );
            }
        }
    }

    fn half(bits: u16) -> f64 {
        let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023) / 1024.0);
        let magnitude = match exponent {
            31 if fraction == 0.0 => f64::INFINITY,
            31 => f64::NAN,
            0 => fraction * 2_f64.powi(-14),
            _ => (1.0 + fraction) * 2_f64.powi(exponent - 15),
        };
        if bits >> 15 == 1 { -magnitude } else { magnitude }
    }

    #[test]
    fn each_format_matches_plain_loops() {
        for_all(15, |case| {
            check(case, |own| (own * 127.0) as i8, |own, _| own.into());
            check(
                case,
                |own| Bf16((own.to_bits() >> 16) as u16),
                |own, _| f32::from_bits(u32::from(own.0) << 16).into(),
            );
            check(case, |own| F16((own.to_bits() >> 4) as u16 & 0xbfff), |own, _| half(own.0));
            check(
                case,
                |own| Nibbles((own.to_bits() >> 4) as u8),
                |own, column| {
                    let bits = own.0 >> (column % BAND / 16 * 4) & 15;
                    f64::from(bits) - if bits > 7 { 16.0 } else { 0.0 }
                },
            );
        });
    }

    #[test]
    fn every_f16_is_widened_exactly() {
        let (data, mut out) = (Vec::from_iter((0..=u16::MAX).map(F16)), vec![0.0; 1 << 16]);
        for level in Level::all() {
            Bands { data: &data, scales: &[], depth: 2048, columns: BAND, group: 2048 }.expand(
                level,
                0..BAND,
                BAND,
                &mut out,
            );
            assert!(data.iter().zip(&out).all(|(own, &found)| half(own.0) == f64::from(found)
                || half(own.0).is_nan() && found.is_nan()));
        }
    }
}
