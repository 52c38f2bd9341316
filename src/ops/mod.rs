//! The ops, one family to a file, and the backward pass.
//!
//! A file has the op with its derivative, a method on `RawTensor` that checks the arguments, and
//! then the public methods, which only work out types.

mod backward;
pub(crate) mod batch_norm;
mod binary;
pub(crate) mod cast;
mod compare;
pub(crate) mod concat;
pub(crate) mod conv;
mod conv_compute;
mod create;
mod dropout;
mod gemm;
mod gradients;
pub(crate) mod index;
pub(crate) mod matmul;
mod nll;
mod operators;
pub(crate) mod pool;
mod random;
pub(crate) mod reduce;
pub(crate) mod softmax;
mod unary;
pub(crate) mod view;
mod view_methods;
mod windows;

pub use concat::Concat;
pub use gradients::Gradients;
pub use operators::Operand;
pub(crate) use operators::sealed::IntoRaw;
