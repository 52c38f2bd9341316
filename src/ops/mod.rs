//! The ops, one family to a file, and the backward pass.
//!
//! A file has the op with its derivative, a method on `RawTensor` that checks the arguments, and
//! then the public methods, which only work out types.

mod backward;
pub(crate) mod batch_norm;
mod binary;
mod cast;
mod compare;
mod concat;
pub(crate) mod conv;
mod conv_compute;
mod create;
mod dropout;
mod gemm;
mod gradients;
mod index;
mod matmul;
mod nll;
mod operators;
mod pool;
mod random;
mod reduce;
mod softmax;
mod unary;
mod view;
mod view_methods;
mod windows;

pub use concat::Concat;
pub use gradients::Gradients;
pub use operators::Operand;
pub(crate) use operators::sealed::IntoRaw;
