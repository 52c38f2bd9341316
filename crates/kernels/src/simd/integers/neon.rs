//! Four integers in NEON, which multiplies eight bytes at a time.

use core::arch::aarch64::*;

use bytemuck::cast;

use super::{Integers, Microkernel, TERMS, Turn, TurnOfWeights, pair};
use crate::simd::{Level, unrolled};

#[derive(Clone, Copy, Debug)]
pub struct Neon(pub(in crate::simd) int32x4_t, pub(in crate::simd) fearless_simd::Neon);

/// Evaluates intrinsics that touch no memory, and casts between vectors and arrays of their size.
macro_rules! neon {
    ($token:expr, $code:expr) => {{
        let _: fearless_simd::Neon = $token;
        // SAFETY: the token proves that the CPU has NEON, and any bits are valid integers.
        unsafe { $code }
    }};
}

#[inline(always)]
fn four<T: Copy>(from: &[T]) -> [T; 4] {
    *from.first_chunk().expect("a vector has four lanes")
}

impl Neon {
    /// The lanes are taken in little-endian order.
    #[inline(always)]
    pub fn select_at(level: Level) -> Option<fearless_simd::Neon> {
        match level.without_dot_products() {
            Level::Bits128(token) if cfg!(target_endian = "little") => Some(token),
            _ => None,
        }
    }

    #[inline(always)]
    fn halves(token: fearless_simd::Neon, from: &[i8]) -> int16x4_t {
        neon!(token, vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(cast(four(from)))))))
    }
}

impl Integers for Neon {
    type Token = fearless_simd::Neon;
    const LANES: usize = 4;

    #[inline(always)]
    fn enable<R>(token: Self::Token, code: impl FnOnce() -> R) -> R {
        fearless_simd::Simd::vectorize(token, code)
    }
    #[inline(always)]
    fn token(self) -> Self::Token {
        self.1
    }
    #[inline(always)]
    fn splat(token: Self::Token, value: i32) -> Self {
        Self(neon!(token, vdupq_n_s32(value)), token)
    }
    #[inline(always)]
    fn load(token: Self::Token, from: &[i32]) -> Self {
        Self(neon!(token, core::mem::transmute::<[i32; 4], int32x4_t>(four(from))), token)
    }
    #[inline(always)]
    fn load_u16(token: Self::Token, from: &[u16]) -> Self {
        Self(neon!(token, vreinterpretq_s32_u32(vmovl_u16(vcreate_u16(cast(four(from)))))), token)
    }
    #[inline(always)]
    fn load_i8(token: Self::Token, from: &[i8]) -> Self {
        Self(neon!(token, vmovl_s16(Self::halves(token, from))), token)
    }
    #[inline(always)]
    fn store(self, to: &mut [i32]) {
        to[..4]
            .copy_from_slice(&neon!(self.1, core::mem::transmute::<int32x4_t, [i32; 4]>(self.0)));
    }
    #[inline(always)]
    fn store_i8(self, to: &mut [i8]) {
        let word = neon!(self.1, {
            let halves = vqmovn_s32(self.0);
            vget_lane_s32::<0>(vreinterpret_s32_s8(vqmovn_s16(vcombine_s16(halves, halves))))
        });
        to[..4].copy_from_slice(&cast::<_, [i8; 4]>(word));
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(neon!(self.1, vaddq_s32(self.0, other.0)), self.1)
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(neon!(self.1, vsubq_s32(self.0, other.0)), self.1)
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(neon!(self.1, vmulq_s32(self.0, other.0)), self.1)
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        let high = neon!(self.1, {
            let low = vrshrn_n_s64::<32>(vmull_s32(vget_low_s32(self.0), vget_low_s32(other.0)));
            vrshrn_high_n_s64::<32>(low, vmull_high_s32(self.0, other.0))
        });
        Self(high, self.1)
    }
    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        Self(neon!(self.1, vshlq_s32(self.0, vnegq_s32(bits.0))), self.1)
    }
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        Self(neon!(self.1, vminq_s32(vmaxq_s32(self.0, low.0), high.0)), self.1)
    }
    #[inline(always)]
    fn add_products(self, x: &[i8], zero: i8, weights: &[i8]) -> Self {
        let (x, weights) = (Self::halves(self.1, x), Self::halves(self.1, weights));
        Self(
            neon!(self.1, vmlal_s16(self.0, vsub_s16(x, vdup_n_s16(zero.into())), weights)),
            self.1,
        )
    }
}

impl Microkernel for Neon {
    /// Each four terms come twice, once for each column of a pair.
    #[inline(always)]
    fn spread<const ROWS: usize>(
        _: Self::Token,
        terms: &[i8; TERMS],
        row: usize,
        turn: &mut Turn<ROWS>,
    ) {
        let [first, second]: [i32; 2] = cast(*terms);
        turn[row] = [first, first, second, second];
    }

    #[inline(always)]
    fn microkernel<const ROWS: usize>(
        self,
        turns: &[Turn<ROWS>],
        weights: &[TurnOfWeights],
    ) -> [Self; ROWS] {
        let (token, pairs) =
            (self.1, [pair(weights, turns.len(), 0), pair(weights, turns.len(), 1)]);
        // Two lanes for each column.
        let mut parts = [[Self::splat(token, 0).0; 2]; ROWS];
        for (index, turn) in turns.iter().enumerate() {
            unrolled!(ROWS, |row| for (part, weights) in parts[row].iter_mut().zip(pairs) {
                let (x, weights) =
                    (Self::load(token, &turn[row]).0, Self::load(token, &weights[index]).0);
                *part = neon!(token, {
                    let (x, weights) = (vreinterpretq_s8_s32(x), vreinterpretq_s8_s32(weights));
                    // Two products can add up to 32,768, which a half holds only as its negative.
                    let first = vmlsl_s8(vdupq_n_s16(0), vget_low_s8(x), vget_low_s8(weights));
                    vpadalq_s16(*part, vmlsl_high_s8(first, x, weights))
                });
            });
        }
        let mut accumulators = [self; ROWS];
        unrolled!(ROWS, |row| accumulators[row] =
            Self(neon!(token, vsubq_s32(self.0, vpaddq_s32(parts[row][0], parts[row][1]))), token));
        accumulators
    }
}
