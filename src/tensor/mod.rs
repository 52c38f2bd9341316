//! Storage, tensors and the record of ops.
//!
//! Each type adds one thing to the one before:
//!
//! | type | adds |
//! | --- | --- |
//! | `Array` | values: shared storage, seen through sizes and strides |
//! | `RawTensor` | history: the op that made it |
//! | `DynTensor<E>` | the element type |
//! | `Tensor<S, E>` | the shape |
//!
//! The work is done on the first two, which are not generic, so it is compiled once, here.

mod array;
mod axes;
mod dyn_tensor;
mod element;
mod layout;
pub(crate) mod mode;
mod op;
mod print;
mod ranking;
mod raw;
mod record;
mod recycle;
mod storage;
#[expect(unsafe_code, reason = "it lends a job to other threads")]
mod team;
pub(crate) mod threads;
pub(crate) mod trace;
mod typed;

pub(crate) use array::Array;
pub use axes::Axes;
pub(crate) use axes::resolve_axis;
pub use dyn_tensor::DynTensor;
pub use element::{DType, Element, Float, Inexact, Number, Ordered};
pub(crate) use element::{Scalar, Stored, with_element, with_float, with_ordered};
pub(crate) use layout::Layout;
pub use mode::no_grad;
pub(crate) use mode::{is_recording, with_flag, with_recording};
pub(crate) use op::{Backward, Call, Few, Function, Keeps, Place, Traced};
pub use print::Printed;
pub(crate) use ranking::ranking;
pub(crate) use raw::RawTensor;
pub(crate) use record::{Edge, Node, NodeId};
pub(crate) use recycle::{uses_own_buffers, with_own_buffers, without_recycling};
pub(crate) use team::Team;
pub use typed::Tensor;
