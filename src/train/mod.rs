//! Optimisers, schedules, batches and checkpoints.

mod average;
mod batch_loss;
mod batches;
mod checkpoint;
mod checks;
mod clipping;
mod curve;
mod group;
mod loading;
mod memory;
mod optimizer;
mod plateau;
mod reporting;
mod resumable;
mod rules;
mod schedule;
mod stepper;
mod trainer;

pub use average::WeightAverage;
pub use batch_loss::BatchLoss;
pub use batches::{Batches, Dataset, Samples, Source};
pub use checkpoint::Checkpoint;
pub use curve::Curve;
pub use group::Group;
pub use loading::{OnDemand, Prefetched};
pub use optimizer::Optimizer;
pub use plateau::ReduceOnPlateau;
pub use reporting::{LossLog, ProgressBar};
pub use resumable::Resumable;
pub use rules::{Adam, AdamW, RmsProp, Sgd};
pub use schedule::Schedule;
pub(crate) use stepper::Formula;
pub use trainer::{StepReport, Trainer};
