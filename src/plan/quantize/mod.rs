//! What quantization needs a running plan for: calibration, and measuring its error.

mod accuracy;
mod calibrate;
mod methods;
#[cfg(test)]
mod tests;

pub use accuracy::{Accuracy, StepAccuracy};
pub use methods::Reference;

use super::run::Leaves;
use crate::Result;

/// What is done with each batch.
pub type Visit<'a> = &'a mut dyn FnMut(Leaves<'_, '_>) -> Result<()>;
/// Calls its argument with each batch.
pub type Batches<'a> = &'a mut dyn FnMut(Visit<'_>) -> Result<()>;
