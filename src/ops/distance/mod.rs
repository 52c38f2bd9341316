//! Distances between vectors.

pub(crate) mod kmeans;
pub(crate) mod paired;
pub(crate) mod pairwise;
pub(crate) mod pairwise_methods;
