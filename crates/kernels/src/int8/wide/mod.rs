//! The layers' kernels for AVX2 and NEON, for each kind of multiplier. Generic ones would be compiled in each crate that calls them.

mod depthwise;
mod gemm;

use core::ops::Range;

use super::depthwise::Tap;
use super::gemm::{Images, Layer};
use super::requantize::Requantize;
use crate::simd::integers::{Integers, MAX_ROWS, Wide};

type Token = <Wide as Integers>::Token;

macro_rules! instances {
    ($($name:ident = $kernel:expr, ($($argument:ident: $type:ty),*);)*) => {
        pub trait Kernels: Sized {
            $(fn $name(token: Token, $($argument: $type),*);)*
        }

        impl Kernels for u16 {
            $(fn $name(token: Token, $($argument: $type),*) { Wide::enable(token, #[inline(always)] || $kernel(token, $($argument),*)) })*
        }

        impl Kernels for i32 {
            $(fn $name(token: Token, $($argument: $type),*) { Wide::enable(token, #[inline(always)] || $kernel(token, $($argument),*)) })*
        }
    };
}

instances! {
    multiply_row = gemm::multiply_with::<Wide, 1>, (layer: &Layer<'_, Self>, x: &[i8], scratch: &mut [i32], out: &mut [i8]);
    multiply = gemm::multiply_with::<Wide, MAX_ROWS>, (layer: &Layer<'_, Self>, x: &[i8], scratch: &mut [i32], out: &mut [i8]);
    convolve = gemm::convolve_with::<Wide, MAX_ROWS>, (layer: &Layer<'_, Self>, images: &Images<'_>, lines: Range<usize>, scratch: &mut [i32], out: &mut [i8]);
    depthwise = depthwise::convolve_with::<Wide, 4>, (images: &Images<'_>, weights: &[i8], requantize: &Requantize<'_, Self>, lines: Range<usize>, taps: &mut [Tap], out: &mut [i8]);
}
