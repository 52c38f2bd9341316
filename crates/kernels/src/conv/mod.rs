//! Convolutions, and the windows that they share with pools.

pub mod blocks;
pub mod depthwise;
mod depthwise_3x3;
pub mod depthwise_gradient;
mod depthwise_square;
pub mod geometry;
pub mod im2col;
pub mod implicit_gemm;
#[cfg(any(feature = "std", test))]
pub mod planar;
pub mod window;
#[cfg(any(feature = "std", test))]
pub mod winograd;
