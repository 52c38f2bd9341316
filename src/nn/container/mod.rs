//! Modules that hold others.

pub(crate) mod list;
pub(crate) mod tuple;
pub(crate) mod wrappers;
