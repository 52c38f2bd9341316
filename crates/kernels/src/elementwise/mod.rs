//! Functions of single elements.

#[cfg(test)]
mod accuracy;
mod apply;
pub mod dropout;
pub mod functions;
pub mod plain;
pub mod update;

pub use apply::*;
