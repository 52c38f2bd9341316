//! Audio front ends: spectrograms and what is made of them, as layers with no parameters.
//!
//! They take `[.., samples]` of `f32`, `f64` or `i16`. The transforms themselves are methods of tensors, such as
//! [`rfft`](crate::Tensor::rfft).

mod filters;
mod layers;
mod micro;
mod settings;

pub use filters::{MelScale, WindowFunction};
pub use layers::{LogMelSpectrogram, MelSpectrogram, Mfcc, Sample, Spectrogram, Stft};
pub use micro::MicroFrontend;
pub use settings::Logarithm;

#[doc(no_inline)]
pub use crate::shape::{Centered, Trailing, Uncentered};
