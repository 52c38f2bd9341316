//! Running a program on this CPU.

mod bands;
mod executor;
mod lengths;
mod step;

pub use executor::{Executor, Leaves, check_size, is_finite, to_array};
