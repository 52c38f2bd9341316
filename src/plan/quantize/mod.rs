//! Chooses the numbers that each node computes in, and converts between them.

mod calibrate;
mod coded;
mod layers;
mod lowering;
mod methods;
mod ops;
mod report;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use calibrate::calibrate;
pub use lowering::lower;
pub use report::{Accuracy, StepAccuracy, measure, numbered};
pub use weights::Weights;

use super::graph::Id;
use super::interface::sealed::Leaf;
use crate::Result;

/// What the steps of a plan compute in.
#[derive(Clone, Debug, Default)]
pub struct Precision {
    pub mode: Mode,
    /// The nodes that stay as they were recorded.
    pub kept: BTreeSet<Id>,
}

#[derive(Clone, Debug, Default)]
pub enum Mode {
    /// The types that the model has.
    #[default]
    Recorded,
    Int8Weights,
    /// With each node's least and largest value, if it is `f32` and those are finite.
    Int8(Arc<[Option<[f32; 2]>]>),
}

/// A plan's inputs, by their number.
pub type Batch<'a> = &'a (dyn Fn(usize) -> Leaf<'a> + Sync);
/// What is done with each batch.
pub type Visit<'a> = &'a mut dyn FnMut(Batch<'_>) -> Result<()>;
/// Calls its argument with each batch.
pub type Batches<'a> = &'a mut dyn FnMut(Visit<'_>) -> Result<()>;
