//! Run-time dispatch and vector maths.
//!
//! A kernel is written once, as an `#[inline(always)]` function generic over a [`Vector`], and
//! `dispatch!` picks the instance for a [`Level`]. Everything that it calls must be inlined too,
//! closures included: a function left out of line is compiled without the level's instructions,
//! which is correct but slow.

#[cfg(any(feature = "std", test))]
pub mod dot;
pub mod integers;
mod level;
mod math;
mod packed;
mod single;
mod vector;
#[cfg(arm_vfp)]
pub mod vfp;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86;
mod zip;

pub use level::Level;
pub use single::Single;
pub use vector::{MAX_LANES, Real, Signature, Vector};
pub use zip::{Operand, Vectors, zip};

/// Hints that the cache line at `address` will be needed soon.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults, whatever the address.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// `number`, which the compiler then knows nothing of. Unlike `black_box`, this costs no instruction.
#[inline(always)]
pub fn opaque(#[allow(unused_mut)] mut number: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it is only a comment.
    unsafe {
        core::arch::asm!("/* {0} */", inout(reg) number, options(nomem, nostack, preserves_flags));
    }
    number
}

/// Calls `function::<V>(token, arguments..)` with the vector type of `element` at `level`.
macro_rules! dispatch {
    ($level:expr, $element:ty, $function:ident $(::<$constant:tt>)? ($($argument:expr),* $(,)?)) => {
        'done: {
            use $crate::simd::{Real, Single, Vector};
            macro_rules! attempt {
                ($vector:ty) => {
                    // The constant keeps the stand-ins for widths that a type lacks from being compiled.
                    if const { <$vector>::LANES > 1 }
                        && let Some(token) = <$vector>::select_at($level)
                    {
                        break 'done <$vector>::enable(
                            token,
                            #[inline(always)]
                            || $function::<$vector $(, $constant)?>(token, $($argument),*),
                        );
                    }
                };
            }
            attempt!(<$element as Real>::Bits512);
            attempt!(<$element as Real>::Bits256);
            attempt!(<$element as Real>::Bits128);
            #[cfg(emulated)]
            attempt!(<$element as Real>::Emulated);
            $function::<Single<$element> $(, $constant)?>((), $($argument),*)
        }
    };
}
pub(crate) use dispatch;

/// Runs `$code` for each `$index` below `$count`, at most 8, with no loop: an array that a loop
/// indexes may not stay in registers.
macro_rules! unrolled {
    ($count:expr, |$index:ident| $code:expr) => {
        unrolled!($count, |$index| $code; 0 1 2 3 4 5 6 7)
    };
    ($count:expr, |$index:ident| $code:expr; $($each:literal)*) => {{$(
        if const { $each < $count } {
            let $index: usize = $each;
            $code;
        }
    )*}};
}
pub(crate) use unrolled;
