//! Convolutions.

pub(crate) mod backward;
pub(crate) mod forward;
pub(crate) mod groups;
pub(crate) mod methods;
mod op;
pub(crate) mod unfold;
pub(crate) mod windows;

pub(crate) use op::*;
