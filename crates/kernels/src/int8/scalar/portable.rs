//! The microkernels in plain Rust, for the Cortex-M0, RISC-V and all others. Each function is safe to call on a job that a driver made.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the drivers vouch for each job")]

#[cfg(thumb1)]
use super::thumb1::multiply;
#[cfg(not(thumb1))]
use super::{CHUNK, Product};
use super::{Microkernel, RELU, RESIDUAL, Rows, Runs, TWICE, UNIFORM, Windows};
use crate::simd::integers::TERMS;
use crate::simd::unrolled;

/// A Cortex-M0 has eight registers to multiply in.
pub const ROWS: usize = if cfg!(thumb1) { 2 } else { 4 };
pub const TERM_BYTES: usize = 1;
pub const CHANNELS: usize = if cfg!(thumb1) { 4 } else { 8 };

pub const ONE_ROW: Microkernel =
    Microkernel { rows: 1, pack: None, multiply: multiply::<1, TERMS> };
pub const UNROLLED: Microkernel =
    Microkernel { rows: ROWS, pack: Some(pack), multiply: multiply::<ROWS, TERMS> };
pub const COMPACT: Microkernel = Microkernel { multiply: multiply::<ROWS, 1>, ..UNROLLED };

/// Four terms of one row follow four of another, as those of the weights' columns do.
unsafe extern "C" fn pack(rows: *const *const i8, turns: usize, to: *mut u8) {
    let (mut to, mut at) = (to.cast::<i8>(), 0);
    while at < turns * TERMS {
        unsafe {
            unrolled!(ROWS, |row| {
                let from = (*rows.add(row)).add(at);
                unrolled!(TERMS, |term| *to.add((term / 4 * ROWS + row) * 4 + term % 4) =
                    *from.add(term));
            });
            (to, at) = (to.add(ROWS * TERMS), at + TERMS);
        }
    }
}

/// Its loop takes `UNROLL` terms at a time.
#[cfg(not(thumb1))]
unsafe extern "C" fn multiply<const ROWS: usize, const UNROLL: usize>(
    job: *const Product,
    weights: *const i32,
    bias: *const i32,
    columns: usize,
) {
    let (Product { x, turns, sums }, mut weights, mut column) =
        (unsafe { job.read() }, weights.cast::<i8>(), 0);
    while column < columns {
        unsafe {
            let (mut all, mut x) =
                ([[*bias.add(column), *bias.add(column + 1)]; ROWS], x.cast::<i8>());
            let end = x.add(turns * ROWS * TERMS);
            while x != end {
                let mut first = 0;
                while first < TERMS {
                    unrolled!(UNROLL, |next| {
                        let term = first + next;
                        let place = (term / 4 * 8 + term % 4)
                            ^ if cfg!(target_endian = "big") { 3 } else { 0 };
                        let pair =
                            [i32::from(*weights.add(place)), i32::from(*weights.add(place + 4))];
                        unrolled!(ROWS, |row| {
                            let own = i32::from(*x.add((term / 4 * ROWS + row) * 4 + term % 4));
                            all[row] = [
                                all[row][0].wrapping_add(own * pair[0]),
                                all[row][1].wrapping_add(own * pair[1]),
                            ];
                        });
                        // Or the compiler would load the whole turn first, and spill it.
                        #[cfg(target_os = "none")]
                        core::arch::asm!("", options(nostack, preserves_flags));
                    });
                    first += UNROLL;
                }
                (x, weights) = (x.add(ROWS * TERMS), weights.add(2 * TERMS));
            }
            unrolled!(ROWS, |row| *sums.add(row * CHUNK + column).cast() = all[row]);
        }
        column += 2;
    }
}

#[inline(always)]
unsafe fn windows_by<const CHANNELS: usize>(
    job: *const Windows,
    windows: *const *const i8,
    count: usize,
) {
    let (Windows { taps, tap_count, weights, bias, channels, zero_point, mut sums }, mut window) =
        (unsafe { job.read() }, 0);
    while window < count {
        let mut channel = 0;
        while channel < channels {
            unsafe {
                let (x, weights) =
                    ((*windows.add(window)).wrapping_add(channel), weights.add(channel));
                let (mut all, mut tap) = (*bias.add(channel).cast::<[i32; CHANNELS]>(), taps);
                while tap != taps.add(tap_count) {
                    let (x, weights) = (x.add((*tap)[0]), weights.add((*tap)[1]));
                    unrolled!(CHANNELS, |at| all[at] = all[at].wrapping_add(
                        (i32::from(*x.add(at)) - zero_point) * i32::from(*weights.add(at))
                    ));
                    tap = tap.add(1);
                }
                *sums.cast() = all;
                (sums, channel) = (sums.add(CHANNELS), channel + CHANNELS);
            }
        }
        window += 1;
    }
}

pub unsafe extern "C" fn windows<const UNROLL: usize>(
    job: *const Windows,
    windows: *const *const i8,
    count: usize,
) {
    unsafe { windows_by::<CHANNELS>(job, windows, count) }
}

/// For any number of channels and of taps.
pub unsafe extern "C" fn any_windows(job: *const Windows, windows: *const *const i8, count: usize) {
    unsafe { windows_by::<1>(job, windows, count) }
}

/// `a * b / 2^32`, with halves rounded up.
#[inline(always)]
fn mul_high(a: i32, b: i32) -> i32 {
    if cfg!(not(thumb1)) {
        return ((i64::from(a) * i64::from(b) + (1 << 31)) >> 32) as i32;
    }
    // A Cortex-M0 would call a function for a product of 64 bits.
    let ([a_high, b_high], [a_low, b_low]) = ([a >> 16, b >> 16], [a & 0xffff, b & 0xffff]);
    let first = a_high * b_low + ((a_low as u32 * b_low as u32) >> 16) as i32;
    let second = a_low * b_high + (first & 0xffff);
    (a_high * b_high).wrapping_add(first >> 16).wrapping_add(((second >> 15) + 1) >> 1)
}

/// Leaves out the first `skipped` columns.
#[inline(always)]
pub unsafe fn requantize_from(
    kind: usize,
    skipped: usize,
    job: &Rows,
    outs: *const *mut i8,
    count: usize,
) {
    let (
        Rows { mut sums, gap, first, columns, multipliers, shifts, offset, unit, weight, residual },
        mut row,
    ) = (*job, 0);
    while row < count {
        unsafe {
            let (out, mut column) = ((*outs.add(row)).add(first), skipped);
            while column < columns {
                let (sum, channel) =
                    (*sums.add(column), if kind & UNIFORM == 0 { column } else { 0 });
                let steps = if kind & TWICE != 0 {
                    let product =
                        mul_high(sum, *multipliers.cast::<i32>().add(channel)).wrapping_add(sum);
                    let negated = product
                        .wrapping_add(if kind & RELU == 0 { product >> 31 } else { 0 })
                        .wrapping_neg();
                    mul_high(negated, *shifts.add(channel)).wrapping_add(offset)
                } else {
                    let added = if kind & RESIDUAL == 0 {
                        0
                    } else {
                        i32::from(*residual.wrapping_add(out.add(column).addr()))
                    };
                    let multiplier =
                        i32::from(*multipliers.cast::<u16>().add(column)).wrapping_mul(unit);
                    mul_high(sum, multiplier)
                        .wrapping_add(added.wrapping_mul(weight).wrapping_add(offset) >> 16)
                };
                *out.add(column) = if steps < -128 {
                    -128
                } else if steps > 127 {
                    127
                } else {
                    steps as i8
                };
                column += 1;
            }
            (sums, row) = (sums.add(columns).wrapping_byte_add(gap), row + 1);
        }
    }
}

pub unsafe extern "C" fn requantize<const KIND: usize>(
    job: *const Rows,
    outs: *const *mut i8,
    count: usize,
) {
    unsafe { requantize_from(KIND, 0, &*job, outs, count) }
}

pub unsafe extern "C" fn copy(job: *const Runs, mut from: *const i8, mut to: *mut i8) {
    let Runs { mut count, len, from_step, to_step } = unsafe { job.read() };
    while count > 0 {
        unsafe { core::ptr::copy_nonoverlapping(from, to, len) };
        (from, to, count) = (from.wrapping_add(from_step), to.wrapping_add(to_step), count - 1);
    }
}
