//! Interpolation and grid sampling.

pub(crate) mod affine_grid;
pub(crate) mod grid_sample;
pub(crate) mod interpolate;
pub(crate) mod resample;
