//! Matrix products whose left side is read in place, through walks.

use core::ops::Range;

use super::panels::{Matrix, Panels, strip_vectors};
use super::tile::{self, Factors, Run};
use super::walk::{Cursor, Walk};
use crate::simd::{Level, Real, Vector, dispatch};

/// Rows per block: a multiple of every tile's height, and few enough to stay in the L2 cache.
pub const BLOCK_ROWS: usize = 96;
/// Terms per block: few enough that a strip of the right side stays in the L1 cache.
const BLOCK_DEPTH: usize = 320;
const BLOCK_RUNS: usize = 32;

/// The left side of a product: element (i, k) is at the ith offset of `rows` plus the kth of
/// `depth`.
#[derive(Clone, Copy, Debug)]
pub struct Left<'a, E> {
    pub data: &'a [E],
    pub rows: Walk,
    pub depth: Walk,
}

impl<'a, E> From<Matrix<'a, E>> for Left<'a, E> {
    fn from(matrix: Matrix<'a, E>) -> Self {
        Self {
            data: matrix.data,
            rows: Walk::line(matrix.rows, matrix.row_step),
            depth: Walk::line(matrix.columns, matrix.column_step),
        }
    }
}

impl<E> Left<'_, E> {
    pub fn transposed(self) -> Self {
        Self { rows: self.depth, depth: self.rows, ..self }
    }
}

/// `left * right + bias`.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a, E> {
    pub left: Left<'a, E>,
    /// One row for each term that is summed.
    pub right: Panels<'a, E>,
    /// One number per column.
    pub bias: Option<&'a [E]>,
}

/// The share of a product that one call computes.
#[derive(Clone, Debug)]
pub struct Part {
    pub rows: Range<usize>,
    /// The terms that are summed.
    pub depth: Range<usize>,
}

/// Writes `part` of `product` to rows of `out` that are `out_step` apart.
///
/// An element's bits depend on `part.depth`, but not on how the rows are shared out.
pub fn multiply<E: Real>(
    level: Level,
    product: &Product<'_, E>,
    part: Part,
    out: &mut [E],
    out_step: usize,
) {
    let Product { left, right, .. } = product;
    assert!(part.rows.end <= left.rows.len() && part.depth.end <= left.depth.len());
    assert_eq!(part.depth.len(), right.depth);
    let reads = !part.rows.is_empty() && !part.depth.is_empty();
    assert!(!reads || left.rows.reach().saturating_add(left.depth.reach()) < left.data.len());
    // The assertions above are what `strip` relies on.
    dispatch!(level, E, blocks(product, &part, out, out_step));
}

#[inline(always)]
fn blocks<V: Vector>(
    token: V::Token,
    product: &Product<'_, V::Scalar>,
    part: &Part,
    out: &mut [V::Scalar],
    out_step: usize,
) {
    let Product { left, right, bias } = product;
    // Equal blocks, so that the last is not a short one that mostly loads and stores.
    let block_depth = part.depth.len().div_ceil(part.depth.len().div_ceil(BLOCK_DEPTH).max(1));
    for first_row in part.rows.clone().step_by(BLOCK_ROWS) {
        let rows = left.rows.at(first_row);
        let row_count = BLOCK_ROWS.min(part.rows.end - first_row);
        let mut terms = left.depth.at(part.depth.start);
        let mut depth = part.depth.start..part.depth.start;
        loop {
            let limit = part.depth.end.min(depth.start + block_depth);
            let (mut runs, mut run_count) = ([Run::default(); BLOCK_RUNS], 0);
            while depth.end < limit && run_count < BLOCK_RUNS {
                let (offset, len) = terms.run(limit - depth.end);
                runs[run_count] = Run { offset, len };
                (run_count, depth.end) = (run_count + 1, depth.end + len);
            }

            let mut column = 0;
            while column < right.columns {
                let vectors = strip_vectors::<V>(right.columns - column);
                let width = vectors * V::LANES;
                let (strip_rows, right_step) =
                    right.strip(column, width, depth.start - part.depth.start);
                let last_row =
                    depth.len().checked_sub(1).map(|last| last.saturating_mul(right_step));
                assert!(last_row.is_none_or(|at| at.saturating_add(width) <= strip_rows.len()));
                let factors = Factors {
                    left: left.data,
                    runs: &runs[..run_count],
                    left_step: left.depth.step(),
                    right: strip_rows,
                    right_step,
                };
                let target = Target {
                    out: &mut out[(first_row - part.rows.start) * out_step + column..],
                    step: out_step,
                    rows: row_count,
                    columns: width.min(right.columns - column),
                    start: match bias {
                        _ if depth.start > part.depth.start => Start::Output,
                        Some(bias) => Start::Row(&bias[column..]),
                        None => Start::Row(&[]),
                    },
                };
                // Rows by vectors: as many sums as the registers hold beside one term's factors.
                // SAFETY: `multiply` checked the walks' reach, and the strip is checked above.
                unsafe {
                    match (vectors, V::REGISTERS) {
                        (1, _) => strip::<V, 8, 1>(token, &factors, rows.clone(), target),
                        (2, ..32) => strip::<V, 6, 2>(token, &factors, rows.clone(), target),
                        (2, _) => strip::<V, 8, 2>(token, &factors, rows.clone(), target),
                        (_, 32..) => strip::<V, 6, 4>(token, &factors, rows.clone(), target),
                        _ => unreachable!("only 32 registers allow a wider strip"),
                    }
                }
                column += width;
            }

            if depth.end >= part.depth.end {
                break;
            }
            depth.start = depth.end;
        }
    }
}

/// What the sums are added to.
#[derive(Clone, Copy)]
enum Start<'a, E> {
    /// The same numbers in each row; zeros if there are none.
    Row(&'a [E]),
    /// The sums of earlier terms.
    Output,
}

struct Target<'a, E> {
    out: &'a mut [E],
    step: usize,
    rows: usize,
    columns: usize,
    start: Start<'a, E>,
}

/// One strip of one block, a tile at a time.
///
/// # Safety
/// That of [`tile::sums`], for every offset of `rows`.
#[inline(always)]
unsafe fn strip<V: Vector, const ROWS: usize, const WIDTH: usize>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    mut rows: Cursor<'_>,
    target: Target<'_, V::Scalar>,
) {
    // A function of its own, so that nothing else competes for its registers.
    V::enable(
        token,
        #[inline(always)]
        || {
            let Target { out, step, columns, start, .. } = target;
            let mut bias = [V::zero(token); WIDTH];
            if let Start::Row(row) = start {
                for (vector, bias) in bias.iter_mut().enumerate() {
                    *bias = V::load_some(token, row.get(vector * V::LANES..).unwrap_or_default());
                }
            }
            for first in (0..target.rows).step_by(ROWS) {
                // A short last tile computes rows that are not its own, and drops them.
                let mut offsets = [0; ROWS];
                for offset in &mut offsets {
                    *offset = rows.step();
                }
                // SAFETY: passed on to the caller.
                let sums = unsafe { tile::sums::<V, ROWS, WIDTH>(token, factors, offsets) };

                for (row, sums) in (first..target.rows).zip(sums) {
                    let line = &mut out[row * step..];
                    for vector in 0..WIDTH {
                        let at = vector * V::LANES;
                        let base = match start {
                            Start::Row(_) => bias[vector],
                            Start::Output => V::load_some(token, &line[at..columns]),
                        };
                        (base + sums[vector]).store_some(&mut line[at..columns]);
                    }
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::panels::pack;
    use crate::kernel::testing::{Case, for_all};

    /// A matrix in one of three layouts: by rows, by columns, or with gaps both ways.
    fn matrix<'a>(
        case: &mut Case,
        data: &'a [f32],
        rows: usize,
        columns: usize,
    ) -> Matrix<'a, f32> {
        let steps = [(columns, 1), (1, rows), (2 * columns + 1, 2)];
        let (row_step, column_step) = steps[case.size(0, 2)];
        Matrix { data, rows, columns, row_step, column_step }
    }

    #[test]
    fn matches_plain_loops() {
        for_all(120, |case| {
            let (m, n) = (case.size(0, 110), case.size(1, 90));
            let k = [case.size(0, 20), case.size(300, 700)][usize::from(m * n < 900)];
            let (a, b, bias) = (case.values(3 * m * k), case.values(3 * k * n), case.values(n));
            let (a, b) = (matrix(case, &a, m, k), matrix(case, &b, k, n));
            let bias = Some(bias.as_slice()).filter(|_| case.size(0, 1) == 1);
            let part = Part { rows: case.size(0, m / 2)..m, depth: case.size(0, k / 2)..k };

            let mut packed = vec![f32::NAN; Panels::<f32>::packed_len(k, n)];
            let terms = b.row_range(part.depth.clone());
            pack(case.level, terms, &mut packed);
            let right = Panels::in_place(terms).unwrap_or(Panels::packed(&packed, terms.rows, n));
            // A spare column shows that nothing is written outside the result.
            let mut out = vec![7.0; part.rows.len() * (n + 1)];
            multiply(
                case.level,
                &Product { left: a.into(), right, bias },
                part.clone(),
                &mut out,
                n + 1,
            );

            let at = |x: Matrix<f32>, i, j| f64::from(x.data[i * x.row_step + j * x.column_step]);
            let mut expected = Vec::new();
            for i in part.rows {
                expected.extend((0..n).map(|j| {
                    let sum: f64 = part.depth.clone().map(|p| at(a, i, p) * at(b, p, j)).sum();
                    sum + bias.map_or(0.0, |bias| bias[j].into())
                }));
                expected.push(7.0);
            }
            case.assert_close(&out, &expected);
        });
    }

    #[test]
    #[should_panic(expected = "reach")]
    fn refuses_a_walk_that_leaves_its_slice() {
        let left = Matrix::row_major(&[0.0_f32; 5], 2, 3).into();
        let product = Product { left, right: Panels::packed(&[0.0; 48], 3, 1), bias: None };
        multiply(Level::best(), &product, Part { rows: 0..2, depth: 0..3 }, &mut [0.0; 2], 1);
    }
}
