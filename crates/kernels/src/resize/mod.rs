//! Interpolation and grid sampling.

mod bilinear;
pub mod grid_sample;
pub mod resample;
pub mod stencil;
