//! Optimisers, schedules, batches and checkpoints.

mod batch_loss;
mod batches;
mod checkpoint;
mod checks;
mod clipping;
mod curve;
mod group;
mod memory;
mod optimizer;
mod plateau;
mod resumable;
mod rules;
mod schedule;
mod stepper;
mod trainer;

pub use batch_loss::BatchLoss;
pub use batches::{Batches, Dataset, Samples};
pub use checkpoint::Checkpoint;
pub use curve::Curve;
pub use group::Group;
pub use optimizer::Optimizer;
pub use plateau::ReduceOnPlateau;
pub use resumable::Resumable;
pub use rules::{Adam, AdamW, RmsProp, Sgd};
pub use schedule::Schedule;
pub use trainer::{StepReport, Trainer};
