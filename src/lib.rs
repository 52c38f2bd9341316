//! Tensors and neural networks whose shapes the compiler checks.
//!
//! Start with `Tensor`, then the `nn`, `signal`, `train` and `plan` modules. `use shapewise::prelude::*` brings in
//! what most programs need.
//!
//! # Features
//!
//! | feature | default | adds |
//! | --- | --- | --- |
//! | `std` | yes | tensors, differentiation, layers, training, files and plans |
//! | `threads` | yes | large ops run on rayon's threads; `RAYON_NUM_THREADS` sets how many |
//! | `linalg` | no | `inverse`, `det`, `solve`, `eig` and `eigh`, on [faer](https://docs.rs/faer) |
//! | `ndarray` | no | conversions to and from [ndarray](https://docs.rs/ndarray)'s arrays |
//! | `serde` | no | `Serialize` and `Deserialize` for tensors, as their `shape` and their `data` in row-major order |
//!
//! With none, the crate has only shapes and what emitted plans use, and needs no `std` and no allocator.
#![cfg_attr(not(any(feature = "std", test)), no_std)]
#![deny(unsafe_code)]

// The macros name this crate by its public name.
extern crate self as shapewise;

mod macros;
pub mod shape;

use shapewise_kernels as kernels;
#[cfg(feature = "std")]
use shapewise_kernels::simd;
#[doc(hidden)]
pub use shapewise_kernels::steps as runtime;

#[doc(inline)]
pub use kernels::layout::indexing::IndexError;
/// A complex number, from `num-complex`.
pub use num_complex::Complex;
#[doc(inline)]
pub use runtime::{Arena, RunError, blob::WeightsError, room_for};
pub use shape::{Const, Dim, Dyn, Shape};

pub use macros::*;

/// Includes the code that `Plan::emit(name)` wrote from this crate's build script.
///
/// Put it in a module of its own, as in `mod lenet { shapewise::include_plan!("lenet"); }`. It needs
/// no `std` and no allocator, and defines:
///
/// | item | what it is |
/// | --- | --- |
/// | `run(&mut Arena, inputs..)` | the model, from nested arrays to nested arrays in the arena |
/// | `start(..)`, `Run`, `STEPS` | the same, a few steps at a time |
/// | `Arena` | the working memory: an [`Arena`] of its size |
/// | `ARENA_BYTES`, `WEIGHT_BYTES`, `STACK_BYTES` | the sizes of the arena and of the weights, and a bound on the stack |
/// | `Input`, `Output` | the types of those arrays; with several, `Input0`, `Input1` and so on |
/// | `INPUT_SCALE`, `INPUT_ZERO_POINT` | for each quantized input and output of an imported model; with several, `OUTPUT_0_SCALE` and so on |
/// | `OUTPUT_DELAY` | for each output of a stream, its delay |
/// | `MIN_LENGTH`, `MAX_LENGTH`, `output_length(length)` | for a bounded plan, whose `run` takes a `length` after arrays of the longest size |
/// | `State`, `STATE_BYTES` | if the model has state: that of one stream, which `run` takes after the arena |
/// | `predict`, `SAVED_BYTES` | for a training plan, whose `run` takes one step and whose `State` can be saved |
/// | `Weights`, `self_test` | with those `EmitOptions` |
///
/// If the model looks up or unpools by indices that depend on its input, `run` returns a `Result` with an [`IndexError`].
/// If it checks values, as some losses do, the error is a [`RunError`].
#[macro_export]
macro_rules! include_plan {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
    };
}

/// Emitted code has no `unsafe` of its own. A section's name is the user's word to the linker, as a memory map is.
#[doc(hidden)]
#[macro_export]
macro_rules! in_section {
    ($section:literal, $item:item) => {
        #[cfg_attr(target_os = "none", unsafe(link_section = $section))]
        $item
    };
}

macro_rules! with_std {
    ($($item:item)*) => { $(#[cfg(feature = "std")] $item)* };
}

#[cfg(feature = "std")]
mod autograd;
#[cfg(feature = "std")]
pub mod dynamic;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod graph;
#[cfg(feature = "std")]
pub mod io;
#[cfg(feature = "std")]
pub mod methods;
#[cfg(feature = "std")]
mod mismatch;
#[cfg(feature = "std")]
pub mod nn;
#[cfg(feature = "std")]
mod ops;
#[cfg(feature = "std")]
pub mod plan;
#[cfg(feature = "std")]
pub mod prelude;
#[cfg(feature = "std")]
pub mod signal;
#[cfg(feature = "std")]
mod table;
#[cfg(feature = "std")]
mod tensor;
#[cfg(feature = "std")]
pub mod train;

with_std! {
    pub use error::{Error, Result};
    pub use mismatch::{Mismatch, Misshapen};
    pub use half::{bf16, f16};
    #[doc(inline)]
    pub use kernels::{pool::Divisor, resize::stencil::GridPadding};
    pub use ops::{
        Along, AnyTensor, AttentionMask, Bundle, Concat, Correction, CustomOp, Elements, Gradients, Interpolation, MaskTensor, Operand,
        OuterIndices, PadMode, Parts, PoolSamples, SortOrder, Stats, Subscripts, Tolerance, Unique,
        check_gradients,
    };
    /// The version of `rand` whose generators this crate takes.
    pub use rand;
    pub use tensor::{DType, DynTensor, Element, Float, Inexact, Number, Ordered, Printed, Tensor, no_grad};
}

#[cfg(feature = "linalg")]
pub use ops::Triangle;

/// Makes the examples in the README and in `docs/` doctests.
#[cfg(all(doctest, feature = "std"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/shapes.md")]
    struct Shapes;
    #[doc = include_str!("../docs/transformers.md")]
    struct Transformers;
    #[doc = include_str!("../docs/models.md")]
    struct Models;
    #[doc = include_str!("../docs/weights.md")]
    struct Weights;
    #[doc = include_str!("../docs/layers.md")]
    struct Layers;
    #[doc = include_str!("../docs/training.md")]
    struct Training;
    #[doc = include_str!("../docs/operations.md")]
    struct Operations;
    #[doc = include_str!("../docs/convolutions.md")]
    struct Convolutions;
    #[doc = include_str!("../docs/training-plans.md")]
    struct TrainingPlans;
    #[doc = include_str!("../docs/from-pytorch.md")]
    struct FromPytorch;
    #[doc = include_str!("../docs/shape-errors.md")]
    struct ShapeErrors;
    #[doc = include_str!("../docs/dynamic.md")]
    struct Dynamic;
    #[doc = include_str!("../docs/plans.md")]
    struct Plans;
    #[doc = include_str!("../docs/plan-files.md")]
    struct PlanFiles;
    #[doc = include_str!("../docs/architecture.md")]
    struct Architecture;
    #[doc = include_str!("../docs/emitted-code.md")]
    struct EmittedCode;
    #[doc = include_str!("../docs/quantization.md")]
    struct Quantization;
    #[doc = include_str!("../docs/audio.md")]
    struct Audio;
    #[doc = include_str!("../docs/streaming.md")]
    struct Streaming;
    #[doc = include_str!("../docs/decoding.md")]
    struct Decoding;
}
