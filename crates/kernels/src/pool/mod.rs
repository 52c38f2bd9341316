//! Pools, and the argmax indices of max pools.

pub mod argmax;
pub(crate) mod window_reduce;
mod windows;

pub use windows::*;
