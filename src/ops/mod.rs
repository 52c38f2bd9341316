//! The ops, one family to a file, and the backward pass.
//!
//! A file has the op with its derivative, a method on `RawTensor` that checks the arguments, and
//! then the public methods, which only work out types.

pub(crate) mod adaptive_pool;
mod affine_grid;
pub(crate) mod avg_pool;
mod backward;
pub(crate) mod batch_norm;
mod binary;
pub(crate) mod cast;
mod clamp;
mod closeness;
mod compare;
pub(crate) mod concat;
pub(crate) mod conv;
mod conv_compute;
pub(crate) mod conv_gradients;
mod conv_groups;
mod conv_methods;
mod create;
mod dropout;
pub(crate) mod fractional_pool;
mod gemm;
mod gradients;
pub(crate) mod grid_sample;
pub(crate) mod index;
mod interpolate;
mod logic;
mod lp_pool;
pub(crate) mod matmul;
pub(crate) mod max_pool;
mod nll;
mod operators;
pub(crate) mod pad;
mod power;
mod random;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod shuffle;
mod slopes;
pub(crate) mod softmax;
mod unary;
pub(crate) mod unfold;
pub(crate) mod view;
mod view_methods;
pub(crate) mod windows;
pub(crate) mod winners;

pub use closeness::Tolerance;
pub use concat::Concat;
pub use fractional_pool::PoolSamples;
pub use gradients::Gradients;
pub use interpolate::Interpolation;
pub use operators::Operand;
pub(crate) use operators::sealed::IntoRaw;
pub use pad::PadMode;
