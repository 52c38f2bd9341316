//! Activations and dropout.

pub(crate) mod along_axis;
pub(crate) mod dropout;
pub(crate) mod elementwise;
pub(crate) mod prelu;
