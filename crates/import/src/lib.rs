//! Imports models into [shapewise](https://docs.rs/shapewise), as plans that run on a host or are emitted as `no_std` Rust.
//!
//! It reads [`onnx`] and [`tflite`] files, writes them as typed [`rust`], and writes plans as ONNX.
//!
//! A quantized [TensorFlow Lite](tflite) model gives TFLite Micro's results to the bit. This is a whole build script:
//!
//! ```no_run
//! fn main() -> shapewise_import::Result<()> {
//!     Ok(shapewise_import::tflite::load("model.tflite")?.emit("model")?)
//! }
//! ```
#![forbid(unsafe_code)]

mod error;
mod file;
mod graph;
pub mod onnx;
pub mod rust;
pub mod tflite;

pub use error::{Error, Missing, Port, Result, Unsupported};

/// Makes the manual's examples doctests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/tflite.md")]
struct TfliteManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/onnx.md")]
struct OnnxManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/from-tflite-micro.md")]
struct TfliteMicroGuide;
