//! Recurrent layers.

pub mod backward;
mod forward;

pub use forward::*;
