//! Matrix products whose left side is read in place, through walks.

use core::ops::Range;

use super::finish::Finish;
use super::panels::{Matrix, Panels, strip_vectors};
use super::tile::{self, Factors, Run, Target};
use super::walk::Walk;
use crate::simd::{Level, Real, Vector, dispatch};

/// Blocks are tables on the stack. A microcontroller has little of that, and no cache to suit.
const BARE_METAL: bool = cfg!(target_os = "none");
/// Rows per block: a multiple of every tile's height, and few enough to stay in the L2 cache.
const BLOCK_ROWS: usize = if BARE_METAL { 24 } else { 96 };
/// Terms per block: few enough that a strip of the right side stays in the L1 cache.
const BLOCK_DEPTH: usize = 320;
const BLOCK_RUNS: usize = if BARE_METAL { 8 } else { 32 };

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

/// `left * right`, and what is done to it before it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a, E> {
    pub left: Left<'a, E>,
    /// One row for each term that is summed.
    pub right: Panels<'a, E>,
    pub finish: Finish<'a, E>,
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
    // The tiles rely on the assertions above.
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
    let Product { left, right, finish } = product;
    // Equal blocks, so that the last is not a short one that mostly loads and stores.
    let block_depth = part.depth.len().div_ceil(part.depth.len().div_ceil(BLOCK_DEPTH).max(1));
    let mut row_cursor = left.rows.at(part.rows.start);
    for first_row in (0..part.rows.len()).step_by(BLOCK_ROWS) {
        // A short last tile computes the row at offset 0 in its spare places, and drops it.
        let (mut rows, row_count) = ([0; BLOCK_ROWS], BLOCK_ROWS.min(part.rows.len() - first_row));
        row_cursor.fill(&mut rows[..row_count]);
        let mut terms = left.depth.at(part.depth.start);
        let mut depth = 0..0;
        loop {
            let limit = part.depth.len().min(depth.start + block_depth);
            let (mut runs, mut run_count) = ([Run::default(); BLOCK_RUNS], 0);
            while depth.end < limit && run_count < BLOCK_RUNS {
                let (offset, len) = terms.run(limit - depth.end);
                runs[run_count] = Run { offset, len };
                (run_count, depth.end) = (run_count + 1, depth.end + len);
            }
            let (is_first, is_last) = (depth.start == 0, depth.end == part.depth.len());

            let mut column = 0;
            while column < right.columns {
                let vectors = strip_vectors::<V>(right.columns - column);
                let (width, at) = (vectors * V::LANES, first_row * out_step + column);
                let (strip_rows, right_step) = right.strip(column, width, depth.start);
                let last_row =
                    depth.len().checked_sub(1).map(|last| last.saturating_mul(right_step));
                assert!(last_row.is_none_or(|at| at.saturating_add(width) <= strip_rows.len()));
                let factors = Factors {
                    left: left.data,
                    rows: &rows,
                    runs: &runs[..run_count],
                    left_step: left.depth.step(),
                    right: strip_rows,
                    right_step,
                };
                let finish = if is_first { finish.skip(column, at) } else { Finish::ADD_TO_OUTPUT };
                let target = Target {
                    out: &mut out[at..],
                    step: out_step,
                    rows: row_count,
                    columns: width.min(right.columns - column),
                    finish: Finish { relu: product.finish.relu && is_last, ..finish },
                };
                // Rows by vectors: as many sums as the registers hold beside one term's factors.
                // SAFETY: `multiply` checked the walks' reach, and the strip is checked above.
                unsafe {
                    match (vectors, V::REGISTERS) {
                        (1, _) => tile::strip::<V, 8, 1>(token, &factors, target),
                        (2, ..32) => tile::strip::<V, 6, 2>(token, &factors, target),
                        (2, _) => tile::strip::<V, 8, 2>(token, &factors, target),
                        (_, 32..) => tile::strip::<V, 6, 4>(token, &factors, target),
                        _ => unreachable!("only 32 registers allow a wider strip"),
                    }
                }
                column += width;
            }

            if is_last {
                break;
            }
            depth.start = depth.end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::panels::pack;
    use crate::kernel::testing::{Case, for_all, plain_finish};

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
            let part = Part { rows: case.size(0, m / 2)..m, depth: case.size(0, k / 2)..k };

            let mut packed = vec![f32::NAN; Panels::<f32>::packed_len(k, n)];
            let terms = b.row_range(part.depth.clone());
            pack(case.level, terms, &mut packed);
            let right = Panels::in_place(terms).unwrap_or(Panels::packed(&packed, terms.rows, n));
            // Spare columns, if there are any, show that nothing is written outside the result.
            let step = n + case.size(0, 1);
            let [start, residual] = [0; 2].map(|_| case.values(part.rows.len() * step));
            let finish = case.finish(&bias, &residual);
            let mut out = start.clone();
            multiply(
                case.level,
                &Product { left: a.into(), right, finish },
                part.clone(),
                &mut out,
                step,
            );

            let at = |x: Matrix<f32>, i, j| f64::from(x.data[i * x.row_step + j * x.column_step]);
            let element = |index: usize| {
                let (i, j) = (part.rows.start + index / step, index % step);
                let sum = || part.depth.clone().map(|p| at(a, i, p) * at(b, p, j)).sum();
                if j < n {
                    plain_finish(finish, sum(), j, index, &start)
                } else {
                    start[index].into()
                }
            };
            let expected: Vec<_> = (0..out.len()).map(element).collect();
            case.assert_close(&out, &expected);
        });
    }

    #[test]
    #[should_panic(expected = "reach")]
    fn refuses_a_walk_that_leaves_its_slice() {
        let left = Matrix::row_major(&[0.0_f32; 5], 2, 3).into();
        let product =
            Product { left, right: Panels::packed(&[0.0; 48], 3, 1), finish: Finish::NONE };
        multiply(Level::best(), &product, Part { rows: 0..2, depth: 0..3 }, &mut [0.0; 2], 1);
    }
}
