//! Kernels on int8 tensors, in which a byte `q` stands for `(q - zero_point) * scale`.
//!
//! They use only integers, and give the same bits on every CPU.

pub mod bands;
pub mod depthwise;
pub mod gemm;
#[cfg(any(feature = "std", test))]
pub mod packed;
pub mod pool;
pub mod requantize;
pub mod rows;
pub mod scalar;
#[cfg(test)]
mod tests;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod wide;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod wide {
    pub trait Kernels {}

    impl<M> Kernels for M {}
}

/// Returns what `$code` does with the `$token` of the wide vectors, if `$level` has those.
macro_rules! if_wide {
    ($level:expr, |$token:ident| $code:expr) => {
        let _ = $level;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some($token) = $crate::simd::integers::Wide::select_at($level) {
            return $code;
        }
    };
}
use if_wide;
