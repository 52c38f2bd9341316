//! The ops, a folder to a family.
//!
//! A file has the op with its derivative, a method on `RawTensor` that checks the arguments, and
//! then the public methods, which only work out types. An op that is made of others is a method on
//! `DynTensor`, and so is compiled only for the programs that use it.

pub(crate) mod conv;
pub(crate) mod create;
pub(crate) mod distance;
pub(crate) mod elementwise;
pub(crate) mod indexing;
pub(crate) mod layout;
#[cfg(feature = "linalg")]
mod linalg;
pub(crate) mod matmul;
pub(crate) mod norm;
mod planned;
pub(crate) mod pool;
pub(crate) mod reduce;
pub(crate) mod resize;
pub(crate) mod sequence;
pub(crate) mod signal;

pub use crate::autograd::{AnyTensor, Bundle, CustomOp, Gradients, check_gradients};
pub use create::elements::Elements;
pub use elementwise::closeness::Tolerance;
pub use elementwise::operators::Operand;
pub(crate) use elementwise::operators::sealed::IntoRaw;
pub use indexing::OuterIndices;
pub use indexing::at::Subscripts;
pub use layout::along::Along;
pub use layout::concat::Concat;
pub use layout::pad::PadMode;
pub use layout::split::Parts;
#[cfg(feature = "linalg")]
pub use linalg::Triangle;
pub use pool::fractional_pool::PoolSamples;
pub use reduce::describe::Stats;
pub use reduce::sort::SortOrder;
pub use reduce::statistics::Correction;
pub use reduce::unique::Unique;
pub use resize::interpolate::Interpolation;
pub use sequence::attention_mask::{AttentionMask, MaskTensor};
