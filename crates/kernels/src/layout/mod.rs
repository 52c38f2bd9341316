//! Strided indices, and the kernels that only move elements.

pub mod copy;
pub mod indexing;
pub mod pad;
pub mod strided;
