//! Matrix products: a blocked GEMM, its microkernels, packing and epilogue, and GEMV.

mod blocked;
#[cfg(any(feature = "std", test))]
pub mod chain;
#[cfg(any(feature = "std", test))]
pub(crate) mod dense;
pub mod epilogue;
pub mod gemv;
#[cfg(feature = "std")]
pub mod general;
mod microkernel;
mod narrow;
pub mod packing;
pub mod unpacked;
pub mod weight_only;
mod weight_only_gemv;

pub use blocked::*;
