//! The kernels of [shapewise](https://docs.rs/shapewise), and the steps that its plans are made of. Nothing here is stable.
//!
//! Kernels take slices and sizes, allocate nothing and need no `std`. Images are NHWC, or NDHWC in general:
//! `[batch, depth, height, width, channels]`, so that vectors run across channels whatever the window.
//! A slice that is too short for its sizes is a bug in the caller, and panics.
#![cfg_attr(not(any(feature = "std", test)), no_std)]
#![allow(missing_docs, missing_debug_implementations, reason = "it is public only to shapewise")]
#![allow(clippy::len_without_is_empty, clippy::should_implement_trait, reason = "likewise")]

mod arena;

// Hidden, or the compiler would spell out users' paths wherever a name here is the same.
#[doc(hidden)]
pub mod attention;
#[doc(hidden)]
pub mod conv;
#[doc(hidden)]
pub mod elementwise;
#[doc(hidden)]
pub mod fixed_point;
#[doc(hidden)]
pub mod gemm;
#[doc(hidden)]
pub mod int8;
#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod norm;
#[doc(hidden)]
pub mod pool;
#[doc(hidden)]
pub mod reduce;
#[doc(hidden)]
pub mod resize;
#[doc(hidden)]
pub mod rnn;
#[doc(hidden)]
pub mod signal;
#[doc(hidden)]
pub mod simd;
#[forbid(unsafe_code)]
#[doc(hidden)]
pub mod steps;
#[cfg(test)]
mod testing;
#[doc(hidden)]
pub mod tflite;

use num_complex::Complex;

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 6;
