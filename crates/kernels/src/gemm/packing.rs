//! The rhs of a product, laid out for the microkernels.

use core::ops::Range;

use shapewise_macros::precompiled;

use crate::layout::copy::transpose_with;
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch};

/// A matrix in a slice, with a step between rows and one between columns.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, E> {
    pub data: &'a [E],
    pub rows: usize,
    pub columns: usize,
    pub row_step: usize,
    pub column_step: usize,
}

impl<'a, E> Matrix<'a, E> {
    pub fn row_major(data: &'a [E], rows: usize, columns: usize) -> Self {
        Self { data, rows, columns, row_step: columns, column_step: 1 }
    }

    pub fn row_range(self, rows: Range<usize>) -> Self {
        let data = self.data.get(rows.start * self.row_step..).unwrap_or_default();
        Self { data, rows: rows.len(), ..self }
    }

    pub fn column_range(self, columns: Range<usize>) -> Self {
        self.transposed().row_range(columns).transposed()
    }

    pub fn transposed(self) -> Self {
        let Self { data, rows, columns, row_step, column_step } = self;
        Self { data, rows: columns, columns: rows, row_step: column_step, column_step: row_step }
    }
}

/// A matrix as vertical strips, each as wide as a microkernel, whose rows can be read in whole vectors.
#[derive(Clone, Copy, Debug)]
pub struct Panels<'a, E> {
    data: &'a [E],
    pub depth: usize,
    pub columns: usize,
    /// The matrix's own row step if it is read in place; `None` if the strips follow each other.
    row_step: Option<usize>,
    /// The rows that a packed strip has, of which `depth` are read.
    stored: usize,
}

/// How many vectors wide the next strip is, with `remaining` columns to go.
#[inline(always)]
pub fn strip_vectors<V: Vector>(remaining: usize) -> usize {
    match remaining.div_ceil(V::LANES) {
        1 => 1,
        vectors @ 3.. if V::REGISTERS >= 32 => vectors.min(4),
        _ => 2,
    }
}

impl<'a, E: Real> Panels<'a, E> {
    /// Rows further apart than this would crowd a few cache sets.
    const IN_PLACE_STEP: usize = 64;

    /// Room enough to pack a matrix at any level.
    pub const fn packed_len(depth: usize, columns: usize) -> usize {
        depth * columns.next_multiple_of(MAX_LANES)
    }

    /// `matrix` as it lies, if that is as quick to read and the last vector stays in its slice.
    pub fn in_place(matrix: Matrix<'a, E>) -> Option<Self> {
        Self::readable(matrix).filter(|_| matrix.row_step <= Self::IN_PLACE_STEP)
    }

    /// The same, however far apart its rows are.
    pub fn readable(matrix: Matrix<'a, E>) -> Option<Self> {
        let Matrix { data, rows: depth, columns, row_step, column_step } = matrix;
        let end = depth.saturating_sub(1) * row_step + columns.next_multiple_of(MAX_LANES);
        let suits = (column_step == 1 || columns == 1) && end <= data.len();
        suits.then_some(Self::by_rows(data, depth, columns, row_step))
    }

    /// A matrix as it lies, with room in `data` to read its last row in whole vectors.
    pub const fn by_rows(data: &'a [E], depth: usize, columns: usize, row_step: usize) -> Self {
        Self { data, depth, columns, row_step: Some(row_step), stored: depth }
    }

    /// What [`pack`] wrote for a matrix of this size, at the level that will read it.
    pub const fn packed(data: &'a [E], depth: usize, columns: usize) -> Self {
        Self { data, depth, columns, row_step: None, stored: depth }
    }

    /// Only its first rows.
    pub fn top(self, depth: usize) -> Self {
        Self { depth: depth.min(self.depth), ..self }
    }

    /// The matrix of group `index`, if this is the first of several. Packed ones follow each other,
    /// and others lie side by side.
    pub fn group(self, index: usize) -> Self {
        let step = if self.row_step.is_some() {
            self.columns
        } else {
            Self::packed_len(self.depth, self.columns)
        };
        Self { data: self.data.get(index * step..).unwrap_or_default(), ..self }
    }

    /// Where the strip that is read after this one begins, for a prefetch. After the last, that is the next matrix.
    #[inline(always)]
    pub fn after(&self, column: usize, width: usize, rows: Range<usize>) -> *const E {
        let start = match self.row_step {
            Some(_) => 0,
            None if column + width < self.columns => {
                (column + width) * self.stored + rows.start * width
            }
            None if rows.end < self.depth => rows.end * width,
            None => Self::packed_len(self.depth, self.columns),
        };
        self.data.as_ptr().wrapping_add(start)
    }

    /// The strip that starts at `column`, from `row` on, and the step between its rows.
    #[inline(always)]
    pub fn strip(&self, column: usize, width: usize, row: usize) -> (&'a [E], usize) {
        let (start, step) =
            self.row_step.map_or((column * self.stored, width), |step| (column, step));
        (self.data.get(start + row * step..).unwrap_or_default(), step)
    }
}

/// Where [`pack`] puts the first element of a `column` of a matrix of `f32`, and the step to its next.
pub fn column_of(level: Level, [k, columns]: [usize; 2], column: usize) -> (usize, usize) {
    fn with<V: Vector>(_: V::Token, k: usize, columns: usize, column: usize) -> (usize, usize) {
        // Only the last strips are narrower than the widest, of four vectors.
        let mut first = column - column % (4 * V::LANES);
        loop {
            let width = strip_vectors::<V>(columns - first) * V::LANES;
            if column < first + width {
                return (first * k + column - first, width);
            }
            first += width;
        }
    }
    dispatch!(level, f32, with(k, columns, column))
}

/// Copies `matrix` into strips. Columns packed apart, in multiples of 64, give the same layout.
#[precompiled]
pub fn pack<E: Real>(level: Level, matrix: Matrix<'_, E>, out: &mut [E]) {
    dispatch!(level, E, pack_with(matrix, out));
}

#[inline(always)]
fn pack_with<V: Vector>(token: V::Token, matrix: Matrix<'_, V::Scalar>, out: &mut [V::Scalar]) {
    let Matrix { data, rows, columns, row_step, column_step } = matrix;
    let mut column = 0;
    while column < columns && rows > 0 {
        let width = strip_vectors::<V>(columns - column) * V::LANES;
        let used = width.min(columns - column);
        let (from, strip) =
            (&data[column * column_step..], &mut out[column * rows..][..width * rows]);
        if column_step == 1 {
            for (row, to) in strip.chunks_exact_mut(width).enumerate() {
                let from = &from[row * row_step..][..used];
                for (vector, to) in to.chunks_exact_mut(V::LANES).enumerate() {
                    V::load_some(token, &from[vector * V::LANES..]).store(to);
                }
            }
        } else {
            if used < width {
                // The spare lanes are discarded, but subnormal leftovers would slow the microkernels.
                strip.fill(V::Scalar::default());
            }
            let from = Matrix { data: from, columns: used, ..matrix };
            transpose_with::<V>(token, from, strip, width);
        }
        column += width;
    }
}
