//! Products of `f32` inputs with weights that are stored in fewer bits.
//!
//! The weights lie in bands of [`BAND`] columns, each by rows, so that a GEMV reads them from one end to the other. The last band may
//! be narrower. Integers have a scale for each column and each group of rows, which lie in bands too.

use bytemuck::{Pod, Zeroable};

use super::epilogue::Epilogue;
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch, unrolled};

pub const BAND: usize = 2 * MAX_LANES;
/// The vectors of columns that are summed side by side.
const WIDTH: usize = 4;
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

/// A plain loop, which the compiler vectorises.
#[inline(always)]
fn widened<V: Vector<Scalar = f32>, T: Copy>(
    token: V::Token,
    from: &[T],
    widen: impl Fn(T) -> f32,
) -> V {
    let mut lanes = [0.0; MAX_LANES];
    for (lane, &own) in lanes.iter_mut().zip(&from[..V::LANES]) {
        *lane = widen(own);
    }
    V::load(token, &lanes)
}

impl Weight<f32> for i8 {
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[i8]) -> V {
        widened(token, from, f32::from)
    }
}

impl Weight<f32> for Bf16 {
    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[Self]) -> V {
        widened(
            token,
            from,
            #[inline(always)]
            |own| f32::from_bits(u32::from(own.0) << 16),
        )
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
        let shift = if column < Self::PER_ROW { 28 } else { 24 };
        widened(
            token,
            &row[column % Self::PER_ROW..],
            #[inline(always)]
            |own| (i32::from(own.0) << shift >> 28) as f32,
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
    fn band(self, column: usize) -> (usize, usize) {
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
    fn band(&self, column: usize) -> (&[W], usize) {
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
    pub fn expand(
        &self,
        level: Level,
        columns: core::ops::Range<usize>,
        width: usize,
        out: &mut [f32],
    ) {
        // A vector must not reach from one band into the next.
        let level = if width > 1 && columns.start.is_multiple_of(level.lanes::<f32>()) {
            level
        } else {
            Level::Scalar
        };
        dispatch!(level, f32, expand_with(self, columns.clone(), width, out));
    }

    /// Writes the sum of the rows, each times its element of `vector`, from the column `first` on. That is a multiple of 64.
    pub fn combine_rows(
        &self,
        level: Level,
        vector: &[f32],
        first: usize,
        epilogue: Epilogue<'_, f32>,
        out: &mut [f32],
    ) {
        dispatch!(level, f32, combine_rows_with(self, vector, first, epilogue, out));
    }
}

#[inline(always)]
fn expand_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    bands: &Bands<'_, impl Weight<f32>>,
    columns: core::ops::Range<usize>,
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

#[inline(always)]
fn combine_rows_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    bands: &Bands<'_, impl Weight<f32>>,
    vector: &[f32],
    first: usize,
    epilogue: Epilogue<'_, f32>,
    out: &mut [f32],
) {
    /// The sums of `WIDTH` vectors of columns. Those past the band of the `last` column repeat that band.
    #[inline(always)]
    fn sums<V: Vector<Scalar = f32>, W: Weight<f32>>(
        token: V::Token,
        bands: &Bands<'_, W>,
        vector: &[f32],
        first: usize,
        last: usize,
    ) -> [V; WIDTH] {
        // The compiler then knows where in its band each vector lies.
        let first = first / (WIDTH * V::LANES) * (WIDTH * V::LANES);
        let starts = [
            first,
            if WIDTH * V::LANES > BAND { (first + BAND).min(last / BAND * BAND) } else { first },
        ];
        let ([mut near, mut far], mut totals) =
            (starts.map(|start| bands.band(start)), [V::zero(token); WIDTH]);
        for (group, factors) in vector.chunks(bands.group).enumerate() {
            let mut sums = [V::zero(token); WIDTH];
            for &factor in factors {
                let rows = [&near.0[..W::PER_ROW], &far.0[..W::PER_ROW]];
                (near.0, far.0) =
                    (&near.0[near.1.min(W::PER_ROW)..], &far.0[far.1.min(W::PER_ROW)..]);
                unrolled!(WIDTH, |index| {
                    let row = rows[index * V::LANES / BAND];
                    let weights = W::load_at(token, row, (first + index * V::LANES) % BAND);
                    sums[index] = V::splat(token, factor).mul_add(weights, sums[index]);
                }; 0 1 2 3);
            }
            unrolled!(WIDTH, |index| {
                let column = starts[index * V::LANES / BAND] + index * V::LANES % BAND;
                totals[index] = totals[index] + bands.scaled(sums[index], group, column);
            }; 0 1 2 3);
        }
        totals
    }
    for done in (0..out.len()).step_by(WIDTH * V::LANES) {
        let sums = sums::<V, _>(token, bands, vector, first + done, first + out.len() - 1);
        for (at, sum) in (done..out.len()).step_by(V::LANES).zip(core::hint::black_box(sums)) {
            let bias = V::load_some(token, epilogue.bias.get(at..).unwrap_or_default());
            epilogue.store(sum + bias, at, &mut out[at..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Case, for_all, plain_epilogue};

    /// `number` gives what an element stands for in a column.
    fn check<W: Weight<f32>>(
        case: &mut Case,
        make: impl Fn(f32) -> W,
        number: impl Fn(W, usize) -> f64,
    ) {
        let [depth, group, len] = [30, 32, 200].map(|most| case.size(1, most));
        let weights = Banding { depth, columns: len, per_row: W::PER_ROW };
        let groups = Banding { depth: depth.div_ceil(group), columns: len, per_row: BAND };
        let data: Vec<_> = case.values(weights.stored_len()).into_iter().map(make).collect();
        let ([x, scales], [bias, residual, old]) = (
            [depth, groups.stored_len()].map(|len| case.values(len)),
            [0; 3].map(|_| case.values(len)),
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

        let (start, mut out) = (first / 64 * 64, old.clone());
        matrix.combine_rows(case.level, &x, start, epilogue.skip(start, start), &mut out[start..]);
        let sum = |column| {
            plain_epilogue(
                epilogue,
                (0..depth).map(|row| f64::from(x[row]) * weight(row, column)).sum(),
                column,
                column,
                &old,
            )
        };
        case.assert_close(&out[start..], &(start..len).map(sum).collect::<Vec<_>>());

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
