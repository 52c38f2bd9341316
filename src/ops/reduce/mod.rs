//! Reductions, scans and sorts, and what is made of them.

pub(crate) mod axis_activations;
pub(crate) mod describe;
pub(crate) mod log_space;
pub(crate) mod masks;
pub(crate) mod methods;
mod op;
pub(crate) mod probability;
pub(crate) mod scan;
pub(crate) mod softmax;
pub(crate) mod sort;
pub(crate) mod statistics;
pub(crate) mod unique;

pub(crate) use op::*;
