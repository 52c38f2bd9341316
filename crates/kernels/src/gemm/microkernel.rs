//! The innermost loop of every product: a block of sums that stays in registers.

use core::slice;

use super::epilogue::{Addend, Clip, Finish};
#[cfg(all(arm_dsp, target_abi = "eabihf"))]
use crate::simd::vfp;
use crate::simd::{Vector, prefetch, unrolled};

/// `len` terms of a sum, whose left factors start `offset` into each row.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Run {
    pub offset: usize,
    pub len: usize,
}

/// The factors of a tile's sums.
#[derive(Clone, Copy)]
pub struct Factors<'a, E> {
    pub left: &'a [E],
    /// Where each row starts in `left`: a whole number of tiles.
    pub rows: &'a [usize],
    pub runs: &'a [Run],
    /// The distance in `left` between the terms of a run.
    pub left_step: usize,
    pub right: &'a [E],
    /// The distance in `right` between one term's vectors and the next's.
    pub right_step: usize,
    /// What will be read next, and how much of that to prefetch with each term.
    pub ahead: (*const E, usize),
}

/// The sums of `ROWS` rows, which start at `rows` in `left`, by `WIDTH` vectors of columns.
///
/// # Safety
/// `left` has an element at `row + run.offset + term * left_step` for every row, run and term.
/// If `BY_LANE`, it has a vector there. `right` has `WIDTH` vectors at `term * right_step` for every
/// term of all runs together.
#[inline(always)]
unsafe fn sums<V: Vector, const ROWS: usize, const WIDTH: usize, const BY_LANE: bool>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    rows: &[usize; ROWS],
    ahead: &mut *const V::Scalar,
) -> [[V; WIDTH]; ROWS] {
    let mut starts = [factors.left.as_ptr(); ROWS];
    for row in 0..ROWS {
        starts[row] = starts[row].wrapping_add(rows[row]);
    }
    let mut right = factors.right.as_ptr();
    #[cfg(all(arm_dsp, target_abi = "eabihf"))]
    if const { ROWS == 4 && WIDTH == 4 && size_of::<V>() == 4 } && factors.left_step == 1 {
        // SAFETY: a vector of four bytes is an `f32`, a run is two words, and the caller vouches for the terms.
        return unsafe {
            let runs = slice::from_raw_parts(factors.runs.as_ptr().cast(), factors.runs.len());
            core::mem::transmute_copy(&vfp::tile(
                &*starts.as_ptr().cast(),
                runs,
                right.cast(),
                factors.right_step,
            ))
        };
    }
    let mut sums = [[V::zero(token); WIDTH]; ROWS];
    // Adds the term whose factors are at `$at` in each row and at `$right`.
    macro_rules! add_term {
        ($at:expr, $right:expr) => {{
            let mut columns = [V::zero(token); WIDTH];
            for (vector, column) in columns.iter_mut().enumerate() {
                let lanes = $right.wrapping_add(vector * V::LANES);
                // SAFETY: the caller vouches for this term's vectors.
                *column = V::load(token, unsafe { slice::from_raw_parts(lanes, V::LANES) });
            }
            for row in 0..ROWS {
                let at = starts[row].wrapping_add($at);
                // SAFETY: the caller vouches for this row's term.
                let factor = unsafe {
                    match BY_LANE {
                        true => V::load(token, slice::from_raw_parts(at, V::LANES)),
                        false => V::splat(token, *at),
                    }
                };
                for vector in 0..WIDTH {
                    sums[row][vector] = factor.mul_add(columns[vector], sums[row][vector]);
                }
            }
        }};
    }
    // With both sides' terms next to each other, four of them need only one step of each pointer.
    let right_step = WIDTH * V::LANES;
    let in_fours = const { WIDTH > 1 && V::LANES > 1 }
        && (factors.left_step, factors.right_step) == (1, right_step);
    for run in factors.runs {
        let (mut at, fours) = (run.offset, if in_fours { run.len / 4 } else { 0 });
        for _ in 0..fours {
            unrolled!(4, |term| add_term!(at + term, right.wrapping_add(term * right_step)); 0 1 2 3);
            prefetch(*ahead);
            prefetch(ahead.wrapping_add(2 * factors.ahead.1));
            *ahead = ahead.wrapping_add(4 * factors.ahead.1);
            (at, right) = (at + 4, right.wrapping_add(4 * right_step));
        }
        for _ in 4 * fours..run.len {
            add_term!(at, right);
            at = at.wrapping_add(factors.left_step);
            right = right.wrapping_add(factors.right_step);
        }
    }
    sums
}

/// Where a strip's sums go.
pub struct Target<'a, E> {
    pub out: &'a mut [E],
    /// The distance between rows, in `out` and in an addend.
    pub step: usize,
    pub rows: usize,
    pub columns: usize,
    pub finish: Finish<'a, E>,
}

impl<E: crate::simd::Real> Target<'_, E> {
    /// Some of its rows.
    #[inline(always)]
    pub fn part(&mut self, rows: core::ops::Range<usize>) -> Target<'_, E> {
        let start = rows.start * self.step;
        Target {
            out: &mut self.out[start..],
            rows: rows.len(),
            finish: self.finish.skip(0, start),
            ..*self
        }
    }
}

/// Computes and stores a strip of `WIDTH` vectors, `ROWS` rows at a time. Each of its `STORED` rows is the
/// largest of `ROWS / STORED`.
///
/// # Safety
/// That of [`sums`], for each of `factors.rows`.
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
            let Target { out, step, rows, columns, finish } = target;
            let (width, mut bias) = (WIDTH * V::LANES, [V::zero(token); WIDTH]);
            for (vector, bias) in bias.iter_mut().enumerate() {
                *bias =
                    V::load_some(token, finish.bias.get(vector * V::LANES..).unwrap_or_default());
            }
            // If rows touch, spare lanes may land on the next row, which is written later.
            let spills = step == columns && !matches!(finish.addend, Addend::Output);
            // How far tiles can be stored in whole vectors.
            let room = match finish.addend {
                _ if columns < width && !spills => 0,
                Addend::Slice(addend) => addend.len().min(out.len()),
                _ => out.len(),
            }
            .min((rows - 1) * step + columns);
            let span = step.saturating_mul(STORED - 1).saturating_add(width);
            let mut ahead = factors.ahead.0;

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
                let all =
                    unsafe { sums::<V, ROWS, WIDTH, BY_LANE>(token, factors, offsets, &mut ahead) };
                let mut sums = [bias; STORED];
                unrolled!(STORED, |row| unrolled!(WIDTH, |vector| {
                    let mut largest = all[row * (ROWS / STORED)][vector];
                    for other in 1..ROWS / STORED {
                        largest = largest.maximum(all[row * (ROWS / STORED) + other][vector]);
                    }
                    sums[row][vector] = largest + bias[vector];
                }));
                let start = first * step;
                if room.saturating_sub(start) < span {
                    store_edge(
                        sums,
                        finish.skip(0, start),
                        &mut out[start..],
                        step,
                        rows - first,
                        columns,
                    );
                    continue;
                }
                // SAFETY: `out`, and an addend, have `span` elements from `start` on.
                unsafe { store_whole(sums, finish, out, start, step) };
            }
        },
    );
}

/// # Safety
/// `out`, and `finish`'s addend, have `WIDTH` vectors at `start + row * step` for each row.
#[inline(always)]
unsafe fn store_whole<V: Vector, const ROWS: usize, const WIDTH: usize>(
    mut sums: [[V; WIDTH]; ROWS],
    finish: Finish<'_, V::Scalar>,
    out: &mut [V::Scalar],
    start: usize,
    step: usize,
) {
    macro_rules! each {
        (|$sum:ident, $lanes:ident| $code:expr) => {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, $sum) in sums.iter_mut().enumerate() {
                    let at = start + row * step + vector * V::LANES;
                    let $lanes = at..at + V::LANES;
                    $code;
                }
            }
        };
    }
    let addend = match finish.addend {
        Addend::None => None,
        Addend::Output => Some(&*out),
        Addend::Slice(addend) => Some(addend),
    };
    if let Some(addend) = addend {
        each!(|sum, lanes| {
            // SAFETY: the caller vouches for the range.
            *sum = *sum + V::load(sum.token(), unsafe { addend.get_unchecked(lanes) });
        });
    }
    match finish.clip {
        Clip::None => {}
        Clip::Relu => each!(|sum, _lanes| *sum = Clip::Relu.apply(*sum)),
        Clip::Relu6 => each!(|sum, _lanes| *sum = Clip::Relu6.apply(*sum)),
    }
    // SAFETY: the caller vouches for the range.
    each!(|sum, lanes| sum.store(unsafe { out.get_unchecked_mut(lanes) }));
}

/// Stores a tile that has only some of its `rows` or `columns`.
#[inline(always)]
fn store_edge<V: Vector, const ROWS: usize, const WIDTH: usize>(
    sums: [[V; WIDTH]; ROWS],
    finish: Finish<'_, V::Scalar>,
    out: &mut [V::Scalar],
    step: usize,
    rows: usize,
    columns: usize,
) {
    // Hidden, so that the loop's indexing does not make every tile keep its sums in memory.
    for (row, sums) in core::hint::black_box(sums).iter().take(rows).enumerate() {
        for (vector, &sum) in sums.iter().enumerate() {
            let at = row * step + vector * V::LANES;
            finish.store(sum, at, &mut out[at..row * step + columns]);
        }
    }
}
