//! Reductions, scans and sorts along an axis.

mod axis;
pub mod pairwise;
pub(crate) mod row;
pub mod scan;
pub mod softmax;
pub mod sort;

pub use axis::*;
