//! The int8 kernels of a host, whose weights are packed for its dot product. They give the portable kernels' bits.
//!
//! A band of inputs is first copied to scratch, padded and in the form that the instruction takes. A microkernel then reads
//! each word at the sum of two offsets, one of its row and one of its place in the window, so one serves every kind of layer.
#![cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64", emulated)),
    allow(unused, reason = "this architecture has no dot product")
)]

mod arithmetic;
mod attention;
mod conv;
mod inputs;
mod microkernel;
mod packing;
mod requantize;
#[cfg(target_arch = "x86_64")]
mod winograd;

pub use arithmetic::Arithmetic;
pub use attention::Attention;
pub use conv::Conv;
pub use packing::Panels;
pub use requantize::Rounding;
#[cfg(target_arch = "x86_64")]
pub use winograd::Winograd;

use crate::simd::Level;
use crate::simd::dot::{DotProduct, with_dot_product};
use crate::simd::integers::Integers;

/// What packing must know of a level's microkernels.
#[derive(Clone, Copy, Debug)]
pub struct Microkernels {
    level: Level,
    lanes: usize,
    terms: usize,
    /// The most columns of a strip.
    widest: usize,
    offset: u8,
}

impl Microkernels {
    /// `None` if the portable kernels are the best that `level` has.
    pub fn of(level: Level) -> Option<Self> {
        fn with<D: DotProduct>(level: Level, _: D) -> Microkernels {
            let lanes = D::Vector::LANES;
            Microkernels {
                level,
                lanes,
                terms: D::TERMS,
                widest: D::REGISTERS / 8 * lanes,
                offset: D::OFFSET,
            }
        }
        with_dot_product!(level, |dot| with(level, dot))
    }

    /// The bytes of an input in scratch.
    fn input_size(self) -> usize {
        size_of::<i32>() / self.terms
    }
}
