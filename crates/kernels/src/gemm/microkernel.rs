//! The innermost loop of every product: a block of sums that stays in registers.

use super::epilogue::{Activation, Epilogue, Residual};
#[cfg(arm_vfp)]
use crate::simd::vfp;
use crate::simd::{Vector, prefetch, unrolled};

/// `len` terms of a sum, whose left factors start `offset` into each row.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Run {
    pub offset: usize,
    pub len: usize,
}

/// The factors of a microkernel's sums.
#[derive(Clone, Copy)]
pub struct Factors<'a, E> {
    pub lhs: &'a [E],
    /// Where each row starts in `lhs`: a whole number of microkernels.
    pub rows: &'a [usize],
    pub runs: &'a [Run],
    /// Where there are vectors, short runs are given as the offset of each term instead. A loop over each would be slow.
    pub terms: &'a [usize],
    /// The distance in `lhs` between the terms of a run.
    pub lhs_step: usize,
    pub rhs: &'a [E],
    /// The distance in `rhs` between one term's vectors and the next's.
    pub rhs_step: usize,
    pub ahead: Ahead<E>,
}

/// What will be read next, and how much of that is prefetched with each term.
#[derive(Clone, Copy)]
pub struct Ahead<E> {
    next: *const E,
    step: usize,
}

impl<E> Ahead<E> {
    /// The elements of a cache line.
    const LINE: usize = 64 / size_of::<E>();

    /// A strip of `width` columns, for which the microkernels of so many `rows` each do their share.
    #[inline(always)]
    pub fn new(next: *const E, width: usize, rows: usize) -> Self {
        Self {
            next,
            step: if cfg!(target_os = "none") {
                0
            } else {
                width.div_ceil(rows.div_ceil(7).max(1))
            },
        }
    }

    /// The same for another strip.
    #[cfg(any(feature = "std", test))]
    #[inline(always)]
    pub fn at(self, next: *const E) -> Self {
        Self { next, ..self }
    }

    /// Prefetches the share of so many `terms`, which is no more than so many `lines`.
    #[inline(always)]
    fn advance(&mut self, terms: usize, lines: usize) {
        for line in 0..lines {
            prefetch(self.next.wrapping_add(line * Self::LINE));
        }
        self.next = self.next.wrapping_add(terms * self.step);
    }
}

/// The sums of `ROWS` rows, which start at `rows` in `lhs`, by `WIDTH` vectors of columns.
///
/// # Safety
/// `lhs` has an element at `row + run.offset + term * lhs_step` for every row, run and term, and at `row + term` for each of `terms`.
/// If `BY_LANE`, it has a vector there. `rhs` has `WIDTH` vectors at `term * rhs_step` for every
/// term of all runs together.
#[inline(always)]
pub unsafe fn accumulators<
    V: Vector,
    const ROWS: usize,
    const WIDTH: usize,
    const BY_LANE: bool,
>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    rows: &[usize; ROWS],
    ahead: &mut Ahead<V::Scalar>,
) -> [[V; WIDTH]; ROWS] {
    let mut starts = [factors.lhs.as_ptr(); ROWS];
    for row in 0..ROWS {
        starts[row] = starts[row].wrapping_add(rows[row]);
    }
    let mut rhs = factors.rhs.as_ptr();
    #[cfg(arm_vfp)]
    if const { ROWS == 4 && WIDTH == 4 && size_of::<V>() == 4 } && factors.lhs_step == 1 {
        // SAFETY: a vector of four bytes is an `f32`, a run is two words, and the caller vouches for the terms.
        return unsafe {
            let runs =
                core::slice::from_raw_parts(factors.runs.as_ptr().cast(), factors.runs.len());
            core::mem::transmute_copy(&vfp::microkernel(
                &*starts.as_ptr().cast(),
                runs,
                rhs.cast(),
                factors.rhs_step,
            ))
        };
    }
    let mut accumulators = [[V::zero(token); WIDTH]; ROWS];
    // Adds the term whose factors are at `$at` in each row and at `$rhs`.
    macro_rules! add_term {
        ($at:expr, $rhs:expr) => {{
            let mut columns = [V::zero(token); WIDTH];
            for (vector, column) in columns.iter_mut().enumerate() {
                let lanes = $rhs.wrapping_add(vector * V::LANES);
                // SAFETY: the caller vouches for this term's vectors.
                *column = unsafe { V::read(token, lanes) };
            }
            for row in 0..ROWS {
                let at = starts[row].wrapping_add($at);
                // SAFETY: the caller vouches for this row's term.
                let factor = unsafe {
                    match BY_LANE {
                        true => V::read(token, at),
                        false => V::splat(token, *at),
                    }
                };
                for vector in 0..WIDTH {
                    accumulators[row][vector] =
                        factor.mul_add(columns[vector], accumulators[row][vector]);
                }
            }
        }};
    }
    // With both sides' terms next to each other, four of them need only one step of each pointer.
    let (rhs_step, steps) = (WIDTH * V::LANES, (factors.lhs_step, factors.rhs_step));
    let in_fours = const { !BY_LANE && V::LANES > 1 }
        && steps == (1, rhs_step)
        && 4 * ahead.step <= 2 * Ahead::<V::Scalar>::LINE;
    // A narrow microkernel has no loads to spare.
    let lines = if WIDTH > 1 { rhs_step / Ahead::<V::Scalar>::LINE } else { 0 };
    // The weights of short runs are few, so nothing is prefetched.
    if const { V::LANES > 1 } && !factors.terms.is_empty() {
        for &at in factors.terms {
            add_term!(at, rhs);
            rhs = rhs.wrapping_add(steps.1);
        }
        return accumulators;
    }
    for run in factors.runs {
        let (mut at, fours) = (run.offset, if in_fours { run.len / 4 } else { 0 });
        for _ in 0..fours {
            unrolled!(4, |term| add_term!(at + term, rhs.wrapping_add(term * rhs_step)); 0 1 2 3);
            ahead.advance(4, WIDTH.min(2));
            (at, rhs) = (at + 4, rhs.wrapping_add(4 * rhs_step));
        }
        for _ in 4 * fours..run.len {
            add_term!(at, rhs);
            ahead.advance(1, lines);
            // This stops the compiler from unrolling it, which would spend flash on what only the edges use.
            #[cfg(arm_vfp)]
            // SAFETY: it is no instruction.
            unsafe {
                core::arch::asm!("", options(nomem, nostack, preserves_flags))
            };
            at = at.wrapping_add(steps.0);
            rhs = rhs.wrapping_add(steps.1);
        }
    }
    accumulators
}

/// Where a strip's sums go.
pub struct Target<'a, E> {
    pub out: &'a mut [E],
    /// The distance between rows, in `out` and in a residual.
    pub step: usize,
    pub rows: usize,
    pub columns: usize,
    pub epilogue: Epilogue<'a, E>,
}

impl<E: crate::simd::Real> Target<'_, E> {
    /// Some of its rows.
    #[inline(always)]
    pub fn part(&mut self, rows: core::ops::Range<usize>) -> Target<'_, E> {
        let start = rows.start * self.step;
        Target {
            out: &mut self.out[start..],
            rows: rows.len(),
            epilogue: self.epilogue.skip(0, start),
            ..*self
        }
    }
}

/// Computes and stores a strip of `WIDTH` vectors, `ROWS` rows at a time. Each of its `STORED` rows is the
/// largest of `ROWS / STORED`.
///
/// # Safety
/// That of [`accumulators`], for each of `factors.rows`.
#[inline(never)] // so that nothing else competes for its registers
pub unsafe fn strip<
    V: Vector,
    const ROWS: usize,
    const STORED: usize,
    const WIDTH: usize,
    const BY_LANE: bool,
>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    target: Target<'_, V::Scalar>,
) {
    V::enable(
        token,
        #[inline(always)]
        || {
            let Target { out, step, rows, columns, epilogue } = target;
            let (width, mut bias) = (WIDTH * V::LANES, [V::zero(token); WIDTH]);
            for (vector, bias) in bias.iter_mut().enumerate() {
                *bias =
                    V::load_some(token, epilogue.bias.get(vector * V::LANES..).unwrap_or_default());
            }
            // If rows touch, spare lanes may land on the next row, which is written later.
            let spills = step == columns && !matches!(epilogue.residual, Residual::Output);
            // How far microkernels can be stored in whole vectors.
            let room = match epilogue.residual {
                _ if columns < width && !spills => 0,
                Residual::Slice(residual) => residual.len().min(out.len()),
                _ => out.len(),
            }
            .min((rows - 1) * step + columns);
            let span = step.saturating_mul(STORED - 1).saturating_add(width);
            let mut ahead = factors.ahead;

            for (first, offsets) in
                (0..rows).step_by(STORED).zip(factors.rows.as_chunks::<ROWS>().0)
            {
                // Rows far apart defeat the CPU's own prefetching, and the stores would wait.
                if step > 2 * width {
                    for row in first..first + STORED {
                        prefetch(out.as_ptr().wrapping_add(row * step + width - 1));
                    }
                }
                // SAFETY: passed on to the caller.
                let all = unsafe {
                    accumulators::<V, ROWS, WIDTH, BY_LANE>(token, factors, offsets, &mut ahead)
                };
                let mut accumulators = [bias; STORED];
                unrolled!(STORED, |row| unrolled!(WIDTH, |vector| {
                    let mut largest = all[row * (ROWS / STORED)][vector];
                    for other in 1..ROWS / STORED {
                        largest = largest.maximum(all[row * (ROWS / STORED) + other][vector]);
                    }
                    accumulators[row][vector] = largest + bias[vector];
                }));
                let start = first * step;
                if room.saturating_sub(start) < span {
                    store_edge(
                        accumulators,
                        epilogue.skip(0, start),
                        &mut out[start..],
                        step,
                        rows - first,
                        columns,
                    );
                    continue;
                }
                // SAFETY: `out`, and a residual, have `span` elements from `start` on.
                unsafe { store_whole(accumulators, epilogue, out, start, step) };
            }
        },
    );
}

/// # Safety
/// `out`, and `epilogue`'s residual, have `WIDTH` vectors at `start + row * step` for each row.
#[inline(always)]
unsafe fn store_whole<V: Vector, const ROWS: usize, const WIDTH: usize>(
    mut accumulators: [[V; WIDTH]; ROWS],
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
    start: usize,
    step: usize,
) {
    macro_rules! each {
        (|$sum:ident, $lanes:ident| $code:expr) => {
            for (row, accumulators) in accumulators.iter_mut().enumerate() {
                for (vector, $sum) in accumulators.iter_mut().enumerate() {
                    let at = start + row * step + vector * V::LANES;
                    let $lanes = at..at + V::LANES;
                    $code;
                }
            }
        };
    }
    let residual = match epilogue.residual {
        Residual::None => None,
        Residual::Output => Some(&*out),
        Residual::Slice(residual) => Some(residual),
    };
    if let Some(residual) = residual {
        each!(|sum, lanes| {
            // SAFETY: the caller vouches for the range.
            *sum = *sum + V::load(sum.token(), unsafe { residual.get_unchecked(lanes) });
        });
    }
    match epilogue.activation {
        Activation::None => {}
        Activation::Relu => each!(|sum, _lanes| *sum = Activation::Relu.apply(*sum)),
        Activation::Relu6 => each!(|sum, _lanes| *sum = Activation::Relu6.apply(*sum)),
    }
    // SAFETY: the caller vouches for the range.
    each!(|sum, lanes| sum.store(unsafe { out.get_unchecked_mut(lanes) }));
}

/// Stores a microkernel that has only some of its `rows` or `columns`.
#[inline(always)]
fn store_edge<V: Vector, const ROWS: usize, const WIDTH: usize>(
    accumulators: [[V; WIDTH]; ROWS],
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
    step: usize,
    rows: usize,
    columns: usize,
) {
    // Hidden, so that the loop's indexing does not make every microkernel keep its sums in memory.
    for (row, accumulators) in core::hint::black_box(accumulators).iter().take(rows).enumerate() {
        for (vector, &sum) in accumulators.iter().enumerate() {
            let at = row * step + vector * V::LANES;
            epilogue.store(sum, at, &mut out[at..row * step + columns]);
        }
    }
}
