//! Plans: a model as a fixed program, which runs with no allocation, is saved as one file, or is emitted as
//! `no_std` Rust.
//!
//! [`Plan::compile`] runs `forward` once and records the ops that depend on the input. Whatever
//! depends only on weights is thereby a constant. A [`DynPlan`] is the same with names in place of types.

mod dyn_interface;
mod dyn_plan;
mod emit;
#[cfg(test)]
mod file_tests;
#[doc(hidden)]
pub mod import;
mod interface;
mod layer;
mod lower;
mod memory;
mod program;
mod quantize;
mod run;
mod summary;
#[cfg(test)]
mod testing;
mod time;
mod train;
mod typed;
mod weights;

pub use crate::graph::quantize::WeightFormat;
#[doc(inline)]
pub use crate::runtime::PlanElement;
pub use dyn_interface::{DynView, Input, Outputs, TensorInfo};
pub use dyn_plan::DynPlan;
pub use emit::{EmitOptions, Emitted, Favor};
pub use interface::{Feed, Tensors, View};
pub use quantize::{
    Accuracy, FakeQuantized, OutputAccuracy, Progress, QuantizeOptions, StepAccuracy,
    TensorAccuracy, in_f32,
};
pub use summary::{BufferSummary, PlanSummary, Raised, StepSummary};
pub use time::TimeAxis;
pub use train::TrainingPlan;
pub use typed::Plan;
