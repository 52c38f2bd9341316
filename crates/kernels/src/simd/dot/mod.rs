//! Each instruction set's dot product of bytes, and the few other things that the packed int8 kernels need of it.
//!
//! A lane of inputs is a *word* of 32 bits, which holds several terms of a sum.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(emulated)]
mod emulated;
#[cfg(target_arch = "aarch64")]
mod neon;

#[cfg(target_arch = "x86_64")]
pub use avx2::{AvxVnni, WideWeights};
#[cfg(target_arch = "x86_64")]
pub use avx512::look_up;
#[cfg(emulated)]
pub use emulated::Emulated;
#[cfg(target_arch = "aarch64")]
pub use neon::NeonDot;

use super::integers::Integers;

/// The most lanes that any of these vectors has.
pub const MOST_LANES: usize = 16;

/// Proof that the CPU has such an instruction.
pub trait DotProduct: Copy {
    type Vector: Integers;
    /// The terms of a word: four bytes, or two `i16`.
    const TERMS: usize;
    /// What is added to each input: 128 where the instruction takes them unsigned, and else 0.
    const OFFSET: u8;
    /// The bytes of a weight.
    const WEIGHT_SIZE: usize = 1;
    /// How many vectors the CPU holds at once.
    const REGISTERS: usize;

    fn token(self) -> <Self::Vector as Integers>::Token;
    /// Runs `code` as a function of its own, compiled with these instructions.
    fn enable<R>(self, code: impl FnOnce() -> R) -> R;

    /// A word of weights for each lane, from [`TERMS`](Self::TERMS) weights each.
    fn load_weights(self, from: &[i8]) -> Self::Vector;
    /// Adds the products of the terms of each lane to `sums`.
    fn add_products(
        self,
        sums: Self::Vector,
        inputs: Self::Vector,
        weights: Self::Vector,
    ) -> Self::Vector;
    /// Writes four vectors of words, whose terms are the bytes at one place in each of the first `TERMS` rows.
    fn interleave(self, rows: [&[i8]; 4], out: &mut [i32]);

    /// The upper half of `x * multiplier + addend`, where that is given as its halves. If it `LEANS`, a negative `x` adds 2^31 less.
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Self::Vector,
        multiplier: Self::Vector,
        addend: [Self::Vector; 2],
    ) -> Self::Vector;

    /// Reads fewer bytes than there are lanes.
    #[inline(always)]
    fn load_some(self, from: &[i8]) -> Self::Vector {
        let mut bytes = [0; MOST_LANES];
        copy_few(from, &mut bytes[..from.len()]);
        Integers::load_i8(self.token(), &bytes)
    }

    /// Saturates, and writes fewer bytes than there are lanes.
    #[inline(always)]
    fn store_some(self, values: Self::Vector, to: &mut [i8]) {
        let mut bytes = [0; MOST_LANES];
        values.store_i8(&mut bytes);
        copy_few(&bytes[..to.len()], to);
    }
}

/// Out of line, as it is rare and would be in every microkernel many times.
#[inline(never)]
fn copy_few(from: &[i8], to: &mut [i8]) {
    to.copy_from_slice(from);
}

/// The table of instruction sets: evaluates `$code` with `$dot` as that of `$level`, if it has one.
macro_rules! with_dot_product {
    ($level:expr, |$dot:ident| $code:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512($dot) => Some($code),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::AvxVnni($dot) => Some($code),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2($dot) => Some($code),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Level::NeonDot($dot) => Some($code),
            #[cfg(emulated)]
            $crate::simd::Level::Emulated(_) => {
                let $dot = $crate::simd::dot::Emulated;
                Some($code)
            }
            _ => None,
        }
    };
}
pub(crate) use with_dot_product;
