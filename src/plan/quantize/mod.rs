//! What quantization needs a running plan for: calibration, measuring errors, and choosing each tensor's width.

mod accuracy;
mod blame;
mod calibrate;
mod choose;
mod fake;
mod methods;
mod metric;
mod options;
mod progress;
mod samples;
mod search;
#[cfg(test)]
mod tests;
mod trial;

pub use accuracy::{Accuracy, OutputAccuracy, StepAccuracy, TensorAccuracy};
pub use fake::FakeQuantized;
pub use methods::Reference;
pub use options::{QuantizeOptions, in_f32};
pub use progress::Progress;

use super::run::Leaves;
use crate::Result;

/// What is done with each batch.
pub type Visit<'a> = &'a mut dyn FnMut(Leaves<'_, '_>) -> Result<()>;
/// Calls its argument with each batch.
pub type Batches<'a> = &'a mut dyn FnMut(Visit<'_>) -> Result<()>;
