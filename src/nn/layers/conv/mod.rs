//! Convolutions.

pub(crate) mod fold;
pub(crate) mod plain;
pub(crate) mod tbc;
pub(crate) mod transposed;
