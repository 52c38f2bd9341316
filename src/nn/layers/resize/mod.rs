//! Layers that give a tensor other sizes.

pub(crate) mod flatten;
pub(crate) mod grid;
pub(crate) mod pad;
pub(crate) mod shuffle;
pub(crate) mod upsample;
