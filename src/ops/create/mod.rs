//! Making tensors.

pub(crate) mod blank;
pub(crate) mod constructors;
pub(crate) mod elements;
pub(crate) mod meshgrid;
#[cfg(feature = "ndarray")]
pub(crate) mod ndarray;
pub(crate) mod nested;
pub(crate) mod random;
pub(crate) mod ranges;
pub(crate) mod sample;
#[cfg(feature = "serde")]
mod serde;
