//! The layers' kernels for each kind of multiplier.
//!
//! Generic ones would be compiled in each crate that calls them, and a firmware would get a copy for each layer.

use core::ops::Range;

use super::depthwise::{self, Tap};
use super::gemm::{self, Images, Layer};
use super::requantize::Requantize;
use crate::simd::Level;

macro_rules! instances {
    ($($name:ident = $kernel:path, ($($argument:ident: $type:ty),*);)*) => {
        pub trait Kernels: Sized {
            $(fn $name(level: Level, $($argument: $type),*);)*
        }
        impl Kernels for u16 {
            $(fn $name(level: Level, $($argument: $type),*) { $kernel(level, $($argument),*) })*
        }
        impl Kernels for i32 {
            $(fn $name(level: Level, $($argument: $type),*) { $kernel(level, $($argument),*) })*
        }
    };
}

instances! {
    multiply_row = gemm::multiply_row, (layer: &Layer<'_, Self>, x: &[i8], scratch: &mut [i32], out: &mut [i8]);
    multiply = gemm::multiply, (layer: &Layer<'_, Self>, x: &[i8], scratch: &mut [i32], out: &mut [i8]);
    convolve = gemm::convolve, (layer: &Layer<'_, Self>, images: &Images<'_>, lines: Range<usize>, scratch: &mut [i32], out: &mut [i8]);
    depthwise = depthwise::convolve,
        (images: &Images<'_>, weights: &[i8], requantize: &Requantize<'_, Self>, lines: Range<usize>, taps: &mut [Tap], out: &mut [i8]);
}
