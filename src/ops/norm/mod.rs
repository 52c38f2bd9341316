//! Normalisations.

pub(crate) mod batch_norm;
pub(crate) mod layer_norm;
mod planned_batch_norm;
