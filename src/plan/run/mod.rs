//! Running a program on this CPU.

mod executor;
mod step;

pub use executor::{Executor, Leaves};
