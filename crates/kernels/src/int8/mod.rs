//! Kernels on int8 tensors, in which a byte `q` stands for `(q - zero_point) * scale`.
//!
//! They use only integers, and give the same bits on every CPU.

pub mod depthwise;
pub mod gemm;
mod instances;
pub mod pool;
pub mod requantize;
pub mod rows;
#[cfg(test)]
mod tests;
