//! A block of sums that stays in registers.

use core::slice;

use super::requantize::{PARTS, Rounding};
use crate::simd::dot::DotProduct;
use crate::simd::integers::Integers;
use crate::simd::{prefetch, unrolled};

/// The rows of the microkernels that finish a strip.
pub const SHORT: usize = 2;

/// The factors of a strip's sums. Offsets are in bytes.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub inputs: *const u8,
    pub rows: &'a [u32],
    pub words: &'a [u32],
    pub weights: *const i8,
    /// What will be read next, and how much of that to prefetch with each word.
    pub ahead: (*const i8, usize),
}

/// Adds the products of these `rows` to `sums`. If they are `BY_LANE`, each column has inputs of its own.
///
/// # Safety
/// The inputs have a word at the sum of each row's and each word's offsets, or `WIDTH` vectors of them. The weights have `WIDTH`
/// vectors for each word.
#[inline(always)]
pub unsafe fn add_products<
    D: DotProduct,
    const ROWS: usize,
    const WIDTH: usize,
    const BY_LANE: bool,
>(
    dot: D,
    factors: &mut Factors<'_>,
    rows: [u32; ROWS],
    mut sums: [[D::Vector; WIDTH]; ROWS],
) -> [[D::Vector; WIDTH]; ROWS] {
    let (token, lanes, mut weights) = (dot.token(), D::Vector::LANES, factors.weights);
    let (mut starts, mut columns) = ([factors.inputs; ROWS], sums[0]);
    unrolled!(ROWS, |row| starts[row] = starts[row].wrapping_add(rows[row] as usize));
    for &word in factors.words {
        unrolled!(WIDTH, |vector| {
            // SAFETY: the caller vouches for this word's weights.
            columns[vector] = dot.load_weights(unsafe { slice::from_raw_parts(weights, lanes * D::TERMS * D::WEIGHT_SIZE) });
            weights = weights.wrapping_add(lanes * D::TERMS * D::WEIGHT_SIZE);
        }; 0 1 2 3);
        unrolled!(ROWS, |row| {
            let at = starts[row].wrapping_add(word as usize).cast::<i32>();
            unrolled!(WIDTH, |vector| {
                // SAFETY: the caller vouches for these words, which are aligned if each lane has one.
                let inputs = unsafe {
                    match BY_LANE {
                        true => D::Vector::load(token, slice::from_raw_parts(at.add(vector * lanes), lanes)),
                        false => D::Vector::splat(token, at.read_unaligned()),
                    }
                };
                sums[row][vector] = dot.add_products(sums[row][vector], inputs, columns[vector]);
            }; 0 1 2 3);
        });
        if const { !BY_LANE && WIDTH > 1 } {
            prefetch(factors.ahead.0);
            factors.ahead.0 = factors.ahead.0.wrapping_add(factors.ahead.1);
        }
    }
    sums
}

/// Where a strip's bytes go.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rounding: &'a Rounding,
    pub numbers: *const i32,
    pub residual: *const i8,
    pub out: *mut i8,
    /// The distance between rows, in `out` and in the residual.
    pub step: usize,
    pub columns: usize,
}

/// Computes and stores a strip that is as many vectors wide as its columns need.
///
/// # Safety
/// That of [`add_products`], and that of [`Rounding::store`] for each row and vector.
#[inline(always)]
pub unsafe fn strip<D: DotProduct, const BY_LANE: bool>(
    dot: D,
    factors: &Factors<'_>,
    target: &Target<'_>,
) {
    /// Each row: the vectors of a strip, the CPU's registers, and the rows of its tall microkernel.
    macro_rules! microkernels {
        ($($width:literal, $registers:pat => $tall:literal;)*) => {$(
            if const { matches!(D::REGISTERS, $registers) } && target.columns.div_ceil(D::Vector::LANES) == $width {
                // SAFETY: passed on to the caller.
                return unsafe { tiles::<D, $tall, $width, BY_LANE>(dot, factors, target) };
            }
        )*};
    }
    microkernels! {
        1, _ => 8;
        2, ..32 => 6;
        2, 32.. => 8;
        3, 32.. => 8;
        4, 32.. => 6;
    }
    unreachable!("only 32 registers allow a wider strip")
}

/// # Safety
/// That of [`strip`].
#[inline(never)] // so that nothing else competes for its registers
unsafe fn tiles<D: DotProduct, const TALL: usize, const WIDTH: usize, const BY_LANE: bool>(
    dot: D,
    factors: &Factors<'_>,
    target: &Target<'_>,
) {
    dot.enable(
        #[inline(always)]
        || {
            let (mut factors, (tall, rest)) = (*factors, factors.rows.as_chunks::<TALL>());
            // SAFETY: passed on to the caller. A last row that is alone is computed twice, and stored in one place.
            unsafe {
                for (index, &rows) in tall.iter().enumerate() {
                    tile::<D, TALL, WIDTH, BY_LANE>(
                        dot,
                        &mut factors,
                        rows,
                        target,
                        (index * TALL, target.step),
                    );
                }
                for (index, rows) in rest.chunks(SHORT).enumerate() {
                    let place = (tall.len() * TALL + index * SHORT, (rows.len() - 1) * target.step);
                    tile::<D, SHORT, WIDTH, BY_LANE>(
                        dot,
                        &mut factors,
                        [rows[0], rows[rows.len() - 1]],
                        target,
                        place,
                    );
                }
            }
        },
    );
}

/// Writes rows that are `step` apart, from the row `first` on.
///
/// # Safety
/// That of [`strip`].
#[inline(always)]
unsafe fn tile<D: DotProduct, const ROWS: usize, const WIDTH: usize, const BY_LANE: bool>(
    dot: D,
    factors: &mut Factors<'_>,
    rows: [u32; ROWS],
    target: &Target<'_>,
    (first, step): (usize, usize),
) {
    let (lanes, zero) = (D::Vector::LANES, D::Vector::splat(dot.token(), 0));
    let (mut bias, numbers) =
        ([zero; WIDTH], |vector: usize| target.numbers.wrapping_add(vector * PARTS * lanes));
    // SAFETY: passed on to the caller.
    unsafe {
        unrolled!(WIDTH, |vector| bias[vector] = D::Vector::load(dot.token(), slice::from_raw_parts(numbers(vector), lanes)); 0 1 2 3);
        let sums = add_products::<D, ROWS, WIDTH, BY_LANE>(dot, factors, rows, [bias; ROWS]);
        unrolled!(WIDTH, |vector| {
            let (mut column, at) = ([zero; ROWS], first * target.step + vector * lanes);
            unrolled!(ROWS, |row| column[row] = sums[row][vector]);
            let len = if vector + 1 < WIDTH { lanes } else { target.columns - vector * lanes };
            let places = (target.residual.wrapping_add(at), target.out.add(at));
            target.rounding.store(dot, column, numbers(vector), places, (step, len));
        }; 0 1 2 3);
    }
}
