//! Fourier transforms, overlap-add and filter banks.
//!
//! None fuses a product with a sum, or adds across lanes. So a front end has the same bits on every CPU, and a quantized
//! model after it rounds alike on a host and on a microcontroller.

mod butterflies;
pub mod fft;
pub mod frames;
