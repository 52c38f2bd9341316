//! Pools.

pub(crate) mod adaptive;
pub(crate) mod fractional;
pub(crate) mod indices;
pub(crate) mod lp;
pub(crate) mod windows;
