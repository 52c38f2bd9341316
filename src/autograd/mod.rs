//! The backward pass, and the tools around it.

mod accumulator;
pub(crate) mod bundle;
mod check;
mod composed;
mod custom;
mod gradients;
mod methods;
mod pass;
pub(crate) mod reroute;

pub use bundle::{AnyTensor, Bundle};
pub use check::check_gradients;
pub use custom::CustomOp;
pub use gradients::Gradients;
