//! The ops, one family to a file, and the backward pass.
//!
//! A file has the op with its derivative, a method on `RawTensor` that checks the arguments, and
//! then the public methods, which only work out types. An op that is made of others is a method on
//! `DynTensor`, and so is compiled only for the programs that use it.

mod activations;
pub(crate) mod adaptive_pool;
mod affine_grid;
pub(crate) mod attention;
mod attention_methods;
pub(crate) mod autograd;
pub(crate) mod avg_pool;
mod axis_activations;
mod axis_views;
pub(crate) mod batch_norm;
mod binary;
mod binary_methods;
pub(crate) mod blank;
pub(crate) mod cast;
mod clamp;
mod closeness;
mod compare;
pub(crate) mod complex;
pub(crate) mod concat;
pub(crate) mod conv;
mod conv_compute;
pub(crate) mod conv_gradients;
mod conv_groups;
mod conv_methods;
mod create;
mod describe;
mod diagonal;
mod distance;
mod dropout;
pub(crate) mod fractional_pool;
mod gemm;
pub(crate) mod grid_sample;
pub(crate) mod indexing;
mod interpolate;
mod kmeans;
#[cfg(feature = "linalg")]
mod linalg;
mod log_space;
mod logic;
mod lp_pool;
mod masks;
pub(crate) mod matmul;
pub(crate) mod max_pool;
mod max_unpool;
mod meshgrid;
#[cfg(feature = "ndarray")]
mod ndarray;
mod nested;
mod operators;
pub(crate) mod pad;
pub(crate) mod pairs;
mod probability;
mod products;
mod random;
mod ranges;
mod rearrange;
pub(crate) mod recurrent;
pub(crate) mod reduce;
mod reductions;
pub(crate) mod require;
pub(crate) mod resample;
pub(crate) mod row_norm;
mod row_pairs;
mod sample;
pub(crate) mod scan;
pub(crate) mod shuffle;
mod slopes;
pub(crate) mod softmax;
pub(crate) mod sort;
mod split;
mod stack;
mod statistics;
mod unary;
pub(crate) mod unfold;
mod unique;
pub(crate) mod view;
mod view_methods;
pub(crate) mod windows;
pub(crate) mod winners;

pub use attention_methods::AttentionMask;
pub use autograd::{AnyTensor, Bundle, CustomOp, Gradients, check_gradients};
pub use closeness::Tolerance;
pub use concat::Concat;
pub use describe::Stats;
pub use fractional_pool::PoolSamples;
pub use indexing::OuterIndices;
pub use interpolate::Interpolation;
#[cfg(feature = "linalg")]
pub use linalg::Triangle;
pub use operators::Operand;
pub(crate) use operators::sealed::IntoRaw;
pub use pad::PadMode;
pub use sort::SortOrder;
pub use split::Parts;
pub use statistics::Correction;
pub use unique::Unique;
