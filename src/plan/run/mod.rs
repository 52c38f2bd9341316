//! Running a program on this CPU.

mod bands;
mod executor;
mod lengths;
mod step;

pub use executor::{Executor, Leaves, MOST_THREADS, check_size, is_finite, is_row_major, to_array};
