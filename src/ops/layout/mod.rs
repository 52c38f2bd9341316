//! Views, and the ops that only move elements.

pub(crate) mod along;
pub(crate) mod axis_views;
pub(crate) mod concat;
pub(crate) mod diagonal;
pub(crate) mod einops;
pub(crate) mod pad;
pub(crate) mod rearrange;
pub(crate) mod shuffle;
pub(crate) mod split;
pub(crate) mod stack;
pub(crate) mod view;
pub(crate) mod view_methods;
