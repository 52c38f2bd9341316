//! The layers, by family.

pub(crate) mod activation;
pub(crate) mod conv;
pub(crate) mod linear;
pub(crate) mod norm;
pub(crate) mod options;
pub(crate) mod pool;
pub(crate) mod resize;
pub(crate) mod sequence;
