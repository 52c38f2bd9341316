//! Optimisers and batches.

mod adam;
mod batches;
mod optimizer;
mod sgd;

pub use adam::Adam;
pub use batches::{Batches, Dataset, Samples};
pub use optimizer::Optimizer;
pub use sgd::Sgd;
