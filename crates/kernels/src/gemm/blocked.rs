//! Matrix products whose lhs is read in place, through strided indices.

use core::ops::Range;

use shapewise_macros::precompiled;

use super::epilogue::{Activation, Epilogue};
use super::microkernel::{self, Ahead, Factors, Run, Target};
use super::narrow;
use super::packing::{Matrix, Panels, strip_vectors};
use crate::layout::strided::StridedIndex;
use crate::simd::{Level, Real, Vector, dispatch};

/// Blocks are tables on the stack. A microcontroller has little of that, and no cache to suit.
const BARE_METAL: bool = cfg!(target_os = "none");
/// Rows per block: a multiple of every microkernel's height, and few enough to stay in the L2 cache.
pub const BLOCK_ROWS: usize = if BARE_METAL { 24 } else { 96 };
/// A large product takes up to this many, as each block reads its rhs again.
pub const MOST_ROWS: usize = if BARE_METAL { BLOCK_ROWS } else { 216 };
/// Terms per block: few enough that a strip of the rhs stays in the L1 cache.
pub(super) const BLOCK_DEPTH: usize = 320;
/// Runs that are shorter than this are read through a table of their terms.
const SHORT_RUN: usize = 32;
const FEWEST_RUNS: usize = 8;
const BLOCK_RUNS: usize = if BARE_METAL { FEWEST_RUNS } else { 32 };
/// The rows that [`multiply_and_pool`] makes one of.
pub const POOL: usize = 4;

/// The lhs of a product: element (i, k) is at the ith offset of `rows` plus the kth of
/// `depth`.
#[derive(Clone, Copy, Debug)]
pub struct Lhs<'a, E> {
    pub data: &'a [E],
    pub rows: StridedIndex,
    pub depth: StridedIndex,
    /// Whether each element is a whole vector, with a factor for each lane of the rhs's. That
    /// side must then lie by rows.
    pub by_lane: bool,
}

impl<'a, E> From<Matrix<'a, E>> for Lhs<'a, E> {
    fn from(matrix: Matrix<'a, E>) -> Self {
        Self {
            data: matrix.data,
            rows: StridedIndex::line(matrix.rows, matrix.row_step),
            depth: StridedIndex::line(matrix.columns, matrix.column_step),
            by_lane: false,
        }
    }
}

impl<E> Lhs<'_, E> {
    pub fn transposed(self) -> Self {
        Self { rows: self.depth, depth: self.rows, ..self }
    }
}

/// `lhs * rhs`, and what is done to it before it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Gemm<'a, E> {
    pub lhs: Lhs<'a, E>,
    /// One row for each term that is summed.
    pub rhs: Panels<'a, E>,
    pub epilogue: Epilogue<'a, E>,
}

/// The share of a product that one call computes.
#[derive(Clone, Debug)]
pub struct Block {
    pub rows: Range<usize>,
    /// The terms that are summed.
    pub depth: Range<usize>,
}

/// Writes `part` of `product` to rows of `out` that are `out_step` apart.
///
/// An element's bits depend on `part.depth`, but not on how the rows are shared out.
#[precompiled]
pub fn multiply<E: Real>(
    level: Level,
    gemm: &Gemm<'_, E>,
    part: Block,
    out: &mut [E],
    out_step: usize,
) {
    checked::<E, 1>(level, gemm, part, out, out_step);
}

/// Whether sums over `depth` are whole after one block, on any machine, as [`multiply_and_pool`] needs.
pub fn can_pool(depth: &StridedIndex) -> bool {
    depth.len() <= BLOCK_DEPTH
        && depth.len() <= FEWEST_RUNS * depth.loops()[depth.loops().len() - 1].0
}

/// [`multiply`] with no residual, which writes only the largest of each [`POOL`] rows.
#[precompiled]
pub fn multiply_and_pool<E: Real>(
    level: Level,
    gemm: &Gemm<'_, E>,
    rows: Range<usize>,
    out: &mut [E],
    out_step: usize,
) {
    assert!(can_pool(&gemm.lhs.depth) && !gemm.lhs.by_lane);
    let part = Block { rows: rows.start * POOL..rows.end * POOL, depth: 0..gemm.rhs.depth };
    checked::<E, POOL>(level, gemm, part, out, out_step);
}

#[inline(always)]
fn checked<E: Real, const POOLED: usize>(
    level: Level,
    gemm: &Gemm<'_, E>,
    part: Block,
    out: &mut [E],
    out_step: usize,
) {
    let Gemm { lhs, rhs, .. } = gemm;
    assert!(part.rows.end <= lhs.rows.len() && part.depth.end <= lhs.depth.len());
    assert_eq!(part.depth.len(), rhs.depth);
    let reads = !part.rows.is_empty() && !part.depth.is_empty();
    let last = lhs.rows.reach().saturating_add(lhs.depth.reach());
    let spare = if lhs.by_lane { level.lanes::<E>() - 1 } else { 0 };
    assert!(!reads || last.saturating_add(spare) < lhs.data.len(), "the walks reach too far");
    // The microkernels rely on the assertions above.
    dispatch!(level, E, blocks::<POOLED>(gemm, &part, out, out_step));
}

/// Products that lie side by side in one output, as those of a grouped convolution do.
#[derive(Clone, Copy, Debug)]
pub struct Groups {
    pub count: usize,
    /// The distance from one group's lhs to the next's.
    pub step: usize,
}

impl Groups {
    pub const ONE: Self = Self { count: 1, step: 0 };
}

/// [`multiply`] for each of `groups`, of which `first` is the first. Rows of `out` are as long as
/// all of theirs together.
#[precompiled]
pub fn multiply_groups<E: Real>(
    level: Level,
    first: &Gemm<'_, E>,
    groups: Groups,
    part: Block,
    out: &mut [E],
) {
    let (width, rows) = (first.rhs.columns, part.rows);
    // Groups share cache lines, so all of them take their turn on a few rows.
    let block = if groups.count == 1 { rows.len().max(1) } else { BLOCK_ROWS };
    for start in rows.clone().step_by(block) {
        for group in 0..groups.count {
            let at = ((start - rows.start) * groups.count + group) * width;
            let gemm = Gemm {
                lhs: Lhs { data: &first.lhs.data[group * groups.step..], ..first.lhs },
                rhs: first.rhs.group(group),
                epilogue: first.epilogue.skip(group * width, at),
            };
            let part =
                Block { rows: start..rows.end.min(start + block), depth: part.depth.clone() };
            multiply(level, &gemm, part, &mut out[at..], groups.count * width);
        }
    }
}

#[inline(always)]
fn blocks<V: Vector, const POOLED: usize>(
    token: V::Token,
    gemm: &Gemm<'_, V::Scalar>,
    part: &Block,
    out: &mut [V::Scalar],
    out_step: usize,
) {
    let Gemm { lhs, rhs, epilogue } = gemm;
    // Equal blocks, so that the last is not a short one that mostly loads and stores.
    let block_depth = part.depth.len().div_ceil(part.depth.len().div_ceil(BLOCK_DEPTH).max(1));
    let mut row_cursor = lhs.rows.at(part.rows.start);
    let block_rows = match BARE_METAL {
        true => MOST_ROWS,
        false => part
            .rows
            .len()
            .div_ceil(part.rows.len().div_ceil(MOST_ROWS).max(1))
            .max(1)
            .next_multiple_of(24),
    };
    let (mut rows, mut runs) = ([0; MOST_ROWS], [Run::default(); BLOCK_RUNS]);
    let by_terms = const { V::LANES > 1 }
        && lhs.depth.loops().last().is_some_and(|own| own.0 < SHORT_RUN.min(lhs.depth.len()));
    let mut table = None;
    let offsets: &mut [usize] = if by_terms { table.insert([0; BLOCK_DEPTH]) } else { &mut [] };
    for first_row in (0..part.rows.len()).step_by(block_rows) {
        // A short last microkernel computes some other row in its spare places, and drops it.
        let row_count = block_rows.min(part.rows.len() - first_row);
        row_cursor.fill(&mut rows[..row_count]);
        let mut terms = lhs.depth.at(part.depth.start);
        let mut depth = 0..0;
        loop {
            let limit = part.depth.len().min(depth.start + block_depth);
            let (mut run_count, mut term_count) = (0, 0);
            if by_terms {
                (term_count, depth.end) = (limit - depth.start, limit);
                terms.fill(&mut offsets[..term_count]);
            }
            while depth.end < limit && run_count < BLOCK_RUNS {
                let (offset, len) = terms.run(limit - depth.end);
                runs[run_count] = Run { offset, len };
                (run_count, depth.end) = (run_count + 1, depth.end + len);
            }
            let (is_first, is_last) = (depth.start == 0, depth.end == part.depth.len());

            let mut column = 0;
            while column < rhs.columns {
                let vectors =
                    if lhs.by_lane { 1 } else { strip_vectors::<V>(rhs.columns - column) };
                let (width, at) = (vectors * V::LANES, first_row / POOLED * out_step + column);
                let (strip_rows, rhs_step) = rhs.strip(column, width, depth.start);
                let last_row = depth.len().checked_sub(1).map(|last| last.saturating_mul(rhs_step));
                assert!(last_row.is_none_or(|at| at.saturating_add(width) <= strip_rows.len()));
                let factors = Factors {
                    lhs: lhs.data,
                    rows: &rows,
                    runs: &runs[..run_count],
                    terms: &offsets[..term_count],
                    lhs_step: lhs.depth.step(),
                    rhs: strip_rows,
                    rhs_step,
                    ahead: Ahead::new(rhs.after(column, width, depth.clone()), width, row_count),
                };
                let epilogue =
                    if is_first { epilogue.skip(column, at) } else { Epilogue::ADD_TO_OUTPUT };
                let target = Target {
                    out: &mut out[at..],
                    step: out_step,
                    rows: row_count / POOLED,
                    columns: width.min(rhs.columns - column),
                    epilogue: Epilogue {
                        activation: if is_last {
                            gemm.epilogue.activation
                        } else {
                            Activation::None
                        },
                        ..epilogue
                    },
                };
                if const { V::LANES >= 4 && POOLED == 1 && !BARE_METAL }
                    && !lhs.by_lane
                    && narrow::suits::<V>(&factors, target.columns, depth.len())
                {
                    narrow::strip::<V>(token, &factors, target);
                } else {
                    // SAFETY: `checked` checked the strided indices' reach, and the strip is checked above.
                    unsafe { strip::<V, POOLED>(token, vectors, lhs.by_lane, &factors, target) };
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

/// A microcontroller has too few registers for the addresses of more rows.
const fn height(rows: usize) -> usize {
    if BARE_METAL { 4 } else { rows }
}

/// How many of these `rows` are left to microkernels of four, so that few are computed in vain.
#[inline(always)]
pub(super) fn short_rows<const TALL: usize>(rows: usize) -> usize {
    let rest =
        if TALL == 6 { [0, 7, 8, 3, 4, 0][rows % 6] } else { [0, 1, 2, 3, 4, 0, 0, 0][rows % 8] };
    rest.min(rows)
}

/// Chooses the microkernels for a strip of so many `vectors`.
///
/// # Safety
/// That of [`microkernel::strip`].
#[inline(always)]
unsafe fn strip<V: Vector, const POOLED: usize>(
    token: V::Token,
    vectors: usize,
    by_lane: bool,
    factors: &Factors<'_, V::Scalar>,
    mut target: Target<'_, V::Scalar>,
) {
    /// Each row: the vectors of a strip, the CPU's registers, and then the rows of its microkernels. Those hold as many sums as
    /// fit beside one term's factors. Short microkernels finish the rows that do not fill a tall one.
    macro_rules! microkernels {
        ($($width:literal, $registers:pat => $tall:literal $(or $short:literal)?, pooled $pooled:literal;)*) => {$(
            if const { matches!(V::REGISTERS, $registers) } && vectors == $width {
                if const { POOLED > 1 } {
                    // SAFETY: passed on to the caller.
                    return unsafe { microkernel::strip::<V, { height($pooled) }, { height($pooled) / POOL }, $width, false>(token, factors, target) };
                }
                $(if const { !BARE_METAL } {
                    let (rest, rows) = (short_rows::<$tall>(target.rows), target.rows);
                    if rest > 0 {
                        let factors = &Factors { rows: &factors.rows[rows - rest..], ..*factors };
                        // SAFETY: passed on to the caller.
                        unsafe { microkernel::strip::<V, $short, $short, $width, false>(token, factors, target.part(rows - rest..rows)) };
                        target.rows -= rest;
                    }
                })?
                if target.rows > 0 {
                    // SAFETY: passed on to the caller.
                    unsafe { microkernel::strip::<V, { height($tall) }, { height($tall) }, $width, false>(token, factors, target) };
                }
                return;
            }
        )*};
    }
    if const { V::LANES > 1 && POOLED == 1 } && by_lane {
        // SAFETY: passed on to the caller.
        return unsafe { microkernel::strip::<V, 8, 8, 1, true>(token, factors, target) };
    }
    microkernels! {
        1, _ => 8, pooled 8;
        2, ..32 => 6 or 4, pooled 4;
        2, 32.. => 8 or 4, pooled 8;
        3, 32.. => 8 or 4, pooled 8;
        4, 32.. => 6 or 4, pooled 4;
    }
    unreachable!("only 32 registers allow a wider strip")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::packing::pack;
    use crate::testing::{Case, for_all, plain_epilogue};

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
            let (m, n) =
                (case.size(0, 170), [case.size(1, 90), case.size(1, 4)][case.size(0, 3) / 3]);
            let long = [case.size(300, 700), case.size(8, 100)][case.size(0, 1)];
            let k = [case.size(0, 20), long][usize::from(m * n < 900)];
            let (a, b, bias) = (case.values(3 * m * k), case.values(3 * k * n), case.values(n));
            let (a, b) = (matrix(case, &a, m, k), matrix(case, &b, k, n));
            let part = Block { rows: case.size(0, m / 2)..m, depth: case.size(0, k / 2)..k };

            let mut packed = vec![f32::NAN; Panels::<f32>::packed_len(k, n)];
            let terms = b.row_range(part.depth.clone());
            pack(case.level, terms, &mut packed);
            let rhs = Panels::in_place(terms).unwrap_or(Panels::packed(&packed, terms.rows, n));
            // Spare columns, if there are any, show that nothing is written outside the result.
            let step = n + case.size(0, 1);
            let [start, residual] = [0; 2].map(|_| case.values(part.rows.len() * step));
            let epilogue = case.epilogue(&bias, &residual);
            let mut out = start.clone();
            multiply(
                case.level,
                &Gemm { lhs: a.into(), rhs, epilogue },
                part.clone(),
                &mut out,
                step,
            );

            let at = |x: Matrix<f32>, i, j| f64::from(x.data[i * x.row_step + j * x.column_step]);
            let element = |index: usize| {
                let (i, j) = (part.rows.start + index / step, index % step);
                let sum = || part.depth.clone().map(|p| at(a, i, p) * at(b, p, j)).sum();
                if j < n {
                    plain_epilogue(epilogue, sum(), j, index, &start)
                } else {
                    start[index].into()
                }
            };
            let expected: Vec<_> = (0..out.len()).map(element).collect();
            case.assert_close(&out, &expected);
        });
    }

    #[test]
    fn groups_match_plain_loops_also_by_lane() {
        for_all(30, |case| {
            let (m, k, count) = (case.size(1, 200), case.size(1, 12), case.size(1, 3));
            let (by_lane, lanes) = [(false, 1), (true, case.level.lanes::<f32>())][case.size(0, 1)];
            let (width, step) = (case.size(1, 3) * lanes, k * lanes);
            let n = count * width;
            let (a, b, bias) =
                (case.values(m * count * step), case.values(k * n + 32), case.values(n));
            let lhs = Lhs {
                data: &a,
                rows: StridedIndex::line(m, count * step),
                depth: StridedIndex::line(k, lanes),
                by_lane,
            };
            let first = Gemm {
                lhs,
                rhs: Panels::by_rows(&b, k, width, n),
                epilogue: Epilogue::bias(&bias),
            };
            let mut out = vec![f32::NAN; m * n];
            multiply_groups(
                case.level,
                &first,
                Groups { count, step },
                Block { rows: 0..m, depth: 0..k },
                &mut out,
            );
            let element = |index: usize| {
                let (start, j) = (index / width * step + index % lanes, index % n);
                let term = |p: usize| f64::from(a[start + p * lanes]) * f64::from(b[p * n + j]);
                (0..k).map(term).sum::<f64>() + f64::from(bias[j])
            };
            case.assert_close(&out, &(0..m * n).map(element).collect::<Vec<_>>());
        });
    }

    #[test]
    fn pooled_rows_match_plain_loops() {
        for_all(40, |case| {
            let (m, k, n) = (case.size(1, 45), case.size(1, 30), case.size(1, 90));
            let (a, b, bias) = (case.values(POOL * m * k), case.values(k * n + 16), case.values(n));
            let epilogue = Epilogue {
                activation: case.epilogue(&[], &[]).activation,
                ..Epilogue::bias(&bias)
            };
            let gemm = Gemm {
                lhs: Matrix::row_major(&a, POOL * m, k).into(),
                rhs: Panels::by_rows(&b, k, n, n),
                epilogue,
            };
            let first = case.size(0, m / 2);
            let mut out = vec![f32::NAN; (m - first) * n];
            multiply_and_pool(case.level, &gemm, first..m, &mut out, n);
            let sum = |i: usize, j: usize| {
                (0..k).map(|p| f64::from(a[i * k + p]) * f64::from(b[p * n + j])).sum::<f64>()
            };
            let largest = |at: usize| {
                (0..POOL).map(|row| sum(at / n * POOL + row, at % n)).fold(f64::MIN, f64::max)
            };
            let expected: Vec<_> = (first * n..m * n)
                .map(|at| plain_epilogue(epilogue, largest(at), at % n, 0, &[]))
                .collect();
            case.assert_close(&out, &expected);
        });
    }

    #[test]
    #[should_panic(expected = "reach")]
    fn refuses_a_walk_that_leaves_its_slice() {
        let lhs = Matrix::row_major(&[0.0_f32; 5], 2, 3).into();
        let gemm = Gemm { lhs, rhs: Panels::packed(&[0.0; 48], 3, 1), epilogue: Epilogue::NONE };
        multiply(Level::best(), &gemm, Block { rows: 0..2, depth: 0..3 }, &mut [0.0; 2], 1);
    }
}
