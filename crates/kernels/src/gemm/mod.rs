//! Matrix products: a blocked GEMM, its microkernels, packing and epilogue, and GEMV.

mod blocked;
#[cfg(any(feature = "std", test))]
pub mod chain;
pub mod epilogue;
pub mod gemv;
#[cfg(feature = "std")]
pub mod general;
mod microkernel;
pub mod packing;
pub mod weight_only;

pub use blocked::*;
