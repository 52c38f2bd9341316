//! Arm's `sdot`, which stable Rust has no intrinsic for.

use core::arch::aarch64::*;

use fearless_simd::Neon;

use super::DotProduct;
use crate::simd::integers::Wide;

#[derive(Clone, Copy, Debug)]
pub struct NeonDot(Neon);

impl NeonDot {
    /// The lanes are taken in little-endian order.
    #[inline]
    pub fn detect(token: Neon) -> Option<Self> {
        (cfg!(target_endian = "little") && std::arch::is_aarch64_feature_detected!("dotprod"))
            .then_some(Self(token))
    }
}

#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, inputs: int32x4_t, weights: int32x4_t) -> int32x4_t {
    // SAFETY: it only changes that register.
    unsafe {
        core::arch::asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums,
            in(vreg) inputs,
            in(vreg) weights,
            options(pure, nomem, nostack, preserves_flags)
        );
    }
    sums
}

#[inline(always)]
fn sixteen(_: Neon, from: &[i8]) -> int8x16_t {
    // SAFETY: the token proves NEON, and the slice is that long.
    unsafe { vld1q_s8(from[..16].as_ptr()) }
}

impl DotProduct for NeonDot {
    type Vector = Wide;
    const TERMS: usize = 4;
    const OFFSET: u8 = 0;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn token(self) -> Neon {
        self.0
    }
    #[inline(always)]
    fn enable<R>(self, code: impl FnOnce() -> R) -> R {
        #[inline]
        #[target_feature(enable = "dotprod")]
        fn with<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: the token proves it.
        unsafe { with(code) }
    }
    #[inline(always)]
    fn load_weights(self, from: &[i8]) -> Wide {
        // SAFETY: the token proves NEON.
        Wide(unsafe { vreinterpretq_s32_s8(sixteen(self.0, from)) }, self.0)
    }
    #[inline(always)]
    fn add_products(self, sums: Wide, inputs: Wide, weights: Wide) -> Wide {
        // SAFETY: the token proves the instruction.
        Wide(unsafe { sdot(sums.0, inputs.0, weights.0) }, self.0)
    }
    #[inline(always)]
    fn interleave(self, [a, b, c, d]: [&[i8]; 4], out: &mut [i32]) {
        let rows = int8x16x4_t(
            sixteen(self.0, a),
            sixteen(self.0, b),
            sixteen(self.0, c),
            sixteen(self.0, d),
        );
        // SAFETY: the token proves NEON, and the slice has 64 bytes.
        unsafe { vst4q_s8(out[..16].as_mut_ptr().cast(), rows) };
    }
    #[inline(always)]
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Wide,
        multiplier: Wide,
        [low, high]: [Wide; 2],
    ) -> Wide {
        // SAFETY: the token proves NEON.
        let upper = unsafe {
            let (first, second) = (
                vreinterpretq_s64_s32(vzip1q_s32(low.0, high.0)),
                vreinterpretq_s64_s32(vzip2q_s32(low.0, high.0)),
            );
            let mut first = vmlal_s32(first, vget_low_s32(x.0), vget_low_s32(multiplier.0));
            let mut second = vmlal_high_s32(second, x.0, multiplier.0);
            if LEANS {
                let signs = vandq_s32(x.0, vdupq_n_s32(i32::MIN));
                (first, second) =
                    (vaddw_s32(first, vget_low_s32(signs)), vaddw_high_s32(second, signs));
            }
            vuzp2q_s32(vreinterpretq_s32_s64(first), vreinterpretq_s32_s64(second))
        };
        Wide(upper, self.0)
    }
}
