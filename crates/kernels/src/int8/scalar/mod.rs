//! The int8 layers on a CPU with no wide vectors, and above all on a microcontroller.
//!
//! A layer's driver checks all sizes, and then hands *jobs* to its core's microkernels. One kind writes `i32` sums for a few pixels, and
//! another requantizes those. On a Cortex-M3 and up they are assembly, and the drivers are loops over plain pointers, so that
//! their speed does not hang on the user's `opt-level`. A naked function has a global symbol, so each is generic and made in the
//! user's crate. Otherwise a program in C could not link two models.

pub mod depthwise;
mod epilogue;
pub mod gemm;
#[cfg(helium)]
mod helium;
#[cfg_attr(thumb2, allow(dead_code, reason = "it only takes what fills no block"))]
mod portable;
#[cfg(all(thumb2, not(helium)))]
mod thumb;
#[cfg(thumb1)]
mod thumb1;

pub use epilogue::{Epilogue, add};
#[cfg(helium)]
use helium as kernels;
#[cfg(not(thumb2))]
use portable as kernels;
#[cfg(all(thumb2, not(helium)))]
use thumb as kernels;

use super::depthwise::Tap;

/// The most columns whose sums are kept at a time.
const CHUNK: usize = 64;

/// A few rows times some columns. Each microkernel says how it packs its rows.
#[repr(C)]
pub struct Product {
    x: *const u8,
    /// At least 1.
    turns: usize,
    /// A row of [`CHUNK`] for each.
    sums: *mut i32,
}

/// The kernels of a product with so many `rows`.
#[derive(Clone, Copy)]
pub struct Microkernel {
    rows: usize,
    /// Takes where each row is, their turns, and where they go.
    pack: Option<unsafe extern "C" fn(*const *const i8, usize, *mut u8)>,
    /// Takes the weights, the bias and the number of columns, which it rounds up.
    multiply: unsafe extern "C" fn(*const Product, *const i32, *const i32, usize),
}

pub const ONE_ROW: Microkernel = kernels::ONE_ROW;

#[inline(always)]
pub const fn several_rows(compact: bool) -> Microkernel {
    if compact { kernels::COMPACT } else { kernels::UNROLLED }
}

/// The sums of some channels for a few windows of a depthwise convolution. There is at least one of each.
#[repr(C)]
pub struct Windows {
    taps: *const Tap,
    tap_count: usize,
    weights: *const i8,
    bias: *const i32,
    channels: usize,
    zero_point: i32,
    /// They are written with no gaps.
    sums: *mut i32,
}

/// It takes the start of each window, and their number.
pub type WindowKernel = unsafe extern "C" fn(*const Windows, *const *const i8, usize);

#[inline(always)]
pub const fn window(compact: bool) -> WindowKernel {
    if compact { kernels::windows::<1> } else { kernels::windows::<9> }
}

/// From rows of sums to bytes. There is at least one row and one column.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    sums: *const i32,
    /// The bytes from the end of one row's sums to the next row.
    gap: usize,
    /// How far into each row of the output the bytes go, and how many there are.
    first: usize,
    columns: usize,
    multipliers: *const u8,
    shifts: *const i32,
    offset: i32,
    unit: i32,
    weight: i32,
    /// Added to the address of a byte, this is that of its residual.
    residual: *const i8,
}

/// It takes the start of each row in the output, and their number.
type RequantizeKernel = unsafe extern "C" fn(*const Rows, *const *mut i8, usize);

/// What a requantizing kernel does, as bits. With none, it rounds once.
const TWICE: usize = 1;
const RESIDUAL: usize = 2;
/// All channels have one multiplier.
const UNIFORM: usize = 4;
/// Any negative sum saturates, and so may round either way.
const RELU: usize = 8;

/// Copies `count` runs of `len` bytes. Both are at least 1.
#[repr(C)]
pub struct Runs {
    count: usize,
    len: usize,
    from_step: usize,
    to_step: usize,
}

/// As `copy_from_slice`, whose `memcpy` is slow on these cores.
#[inline]
pub fn copy(from: &[i8], to: &mut [i8]) {
    assert!(from.len() == to.len());
    if !to.is_empty() {
        // SAFETY: both have that one run.
        unsafe {
            kernels::copy(
                &Runs { count: 1, len: to.len(), from_step: 0, to_step: 0 },
                from.as_ptr(),
                to.as_mut_ptr(),
            )
        }
    }
}
