//! A layer's type with a part added or left out, or with other windows.

pub(crate) mod exact;
pub(crate) mod parts;
pub(crate) mod presence;
pub(crate) mod variants;
