//! Interpolation and grid sampling.

pub mod grid_sample;
pub mod resample;
pub mod stencil;
