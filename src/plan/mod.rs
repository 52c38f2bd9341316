//! Plans: a model as a fixed program, which runs with no allocation or is emitted as `no_std` Rust.
//!
//! [`Plan::compile`] runs `forward` once and records the ops that depend on the input. Whatever
//! depends only on weights is thereby a constant.

// In the order in which they work.
mod capture;
mod graph;

mod fold_norm;
mod fuse;

mod flatten;

mod layout;
mod lower;
mod lower_images;
mod lower_products;
mod lower_sequences;
mod lower_tensors;
mod program;
mod quantize;

mod chain;
mod in_place;
mod place;

mod execute;
mod machine;
mod summary;

mod emit;
mod source;

mod bytes;
mod compiled;
mod interface;
#[cfg(test)]
mod testing;

#[doc(inline)]
pub use crate::runtime::PlanElement;
pub use compiled::Plan;
pub use interface::{Feed, Tensors, View};
pub use quantize::{Accuracy, StepAccuracy};
pub use summary::{PlanSummary, StepSummary};
