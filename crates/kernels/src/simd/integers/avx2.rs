//! Eight integers in AVX2, whose `vpmaddwd` adds the products of pairs of halves.

use core::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::Simd;

use super::{Integers, Microkernel, TERMS, Turn, TurnOfWeights, pair};
use crate::simd::{Level, unrolled};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(pub(in crate::simd) __m256i, pub(in crate::simd) fearless_simd::Avx2);

/// Evaluates intrinsics that touch no memory.
macro_rules! avx2 {
    ($token:expr, $code:expr) => {{
        let _: fearless_simd::Avx2 = $token;
        // SAFETY: the token proves that the CPU has AVX2.
        unsafe { $code }
    }};
}

#[inline(always)]
fn eight<T: Copy>(from: &[T]) -> [T; 8] {
    *from.first_chunk().expect("a vector has eight lanes")
}

impl Avx2 {
    #[inline(always)]
    pub fn select_at(level: Level) -> Option<fearless_simd::Avx2> {
        match level.without_dot_products() {
            Level::Avx2(token) => Some(token),
            Level::Avx512(token) => token.level().as_avx2(),
            _ => None,
        }
    }
}

impl Integers for Avx2 {
    type Token = fearless_simd::Avx2;
    const LANES: usize = 8;

    #[inline(always)]
    fn enable<R>(token: Self::Token, code: impl FnOnce() -> R) -> R {
        token.vectorize(code)
    }
    #[inline(always)]
    fn token(self) -> Self::Token {
        self.1
    }
    #[inline(always)]
    fn splat(token: Self::Token, value: i32) -> Self {
        Self(avx2!(token, _mm256_set1_epi32(value)), token)
    }
    #[inline(always)]
    fn load(token: Self::Token, from: &[i32]) -> Self {
        Self(cast(eight(from)), token)
    }
    #[inline(always)]
    fn load_u16(token: Self::Token, from: &[u16]) -> Self {
        Self(avx2!(token, _mm256_cvtepu16_epi32(cast(eight(from)))), token)
    }
    #[inline(always)]
    fn load_i8(token: Self::Token, from: &[i8]) -> Self {
        Self(avx2!(token, _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(cast(eight(from))))), token)
    }
    #[inline(always)]
    fn store(self, to: &mut [i32]) {
        to[..8].copy_from_slice(&cast::<_, [i32; 8]>(self.0));
    }
    #[inline(always)]
    fn store_i8(self, to: &mut [i8]) {
        let bytes: [i8; 8] = avx2!(self.1, {
            let halves = _mm_packs_epi32(
                _mm256_castsi256_si128(self.0),
                _mm256_extracti128_si256::<1>(self.0),
            );
            cast(_mm_cvtsi128_si64(_mm_packs_epi16(halves, halves)))
        });
        to[..8].copy_from_slice(&bytes);
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(avx2!(self.1, _mm256_add_epi32(self.0, other.0)), self.1)
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(avx2!(self.1, _mm256_sub_epi32(self.0, other.0)), self.1)
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(avx2!(self.1, _mm256_mullo_epi32(self.0, other.0)), self.1)
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        let high = avx2!(self.1, {
            let (half, [a, b]) = (_mm256_set1_epi64x(1 << 31), [self.0, other.0]);
            let even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
            let odd = _mm256_add_epi64(
                _mm256_mul_epi32(_mm256_srli_epi64::<32>(a), _mm256_srli_epi64::<32>(b)),
                half,
            );
            _mm256_blend_epi32::<0b1010_1010>(_mm256_srli_epi64::<32>(even), odd)
        });
        Self(high, self.1)
    }
    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        Self(avx2!(self.1, _mm256_srav_epi32(self.0, bits.0)), self.1)
    }
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        Self(avx2!(self.1, _mm256_min_epi32(_mm256_max_epi32(self.0, low.0), high.0)), self.1)
    }
    #[inline(always)]
    fn add_products(self, x: &[i8], zero: i8, weights: &[i8]) -> Self {
        let (x, weights) = (Self::load_i8(self.1, x).0, Self::load_i8(self.1, weights).0);
        let products = avx2!(self.1, {
            // With the upper halves of one side zero, the pairs' products are plain ones.
            let weights = _mm256_and_si256(weights, _mm256_set1_epi32(0xffff));
            _mm256_madd_epi16(_mm256_sub_epi32(x, _mm256_set1_epi32(zero.into())), weights)
        });
        self.add(Self(products, self.1))
    }
}

impl Microkernel for Avx2 {
    /// Of each four terms, the even ones come first, as they do when the weights are widened.
    #[inline(always)]
    fn spread<const ROWS: usize>(
        token: Self::Token,
        terms: &[i8; TERMS],
        row: usize,
        turn: &mut Turn<ROWS>,
    ) {
        let order = cast([0_i8, 2, 1, 3, 4, 6, 5, 7, 0, 0, 0, 0, 0, 0, 0, 0]);
        turn[row] = cast(avx2!(
            token,
            _mm_cvtepi8_epi16(_mm_shuffle_epi8(_mm_cvtsi64_si128(cast(*terms)), order))
        ));
    }

    #[inline(always)]
    fn microkernel<const ROWS: usize>(
        self,
        turns: &[Turn<ROWS>],
        weights: &[TurnOfWeights],
    ) -> [Self; ROWS] {
        let (token, len, mut accumulators) = (self.1, turns.len(), [self; ROWS]);
        let (a, b, c, d) = (
            pair(weights, len, 0),
            pair(weights, len, 1),
            pair(weights, len, 2),
            pair(weights, len, 3),
        );
        for (index, turn) in turns.iter().enumerate() {
            let halves = avx2!(token, {
                let (ac, bd) = (
                    _mm256_set_m128i(cast(c[index]), cast(a[index])),
                    _mm256_set_m128i(cast(d[index]), cast(b[index])),
                );
                let (first, second) =
                    (_mm256_unpacklo_epi64(ac, bd), _mm256_unpackhi_epi64(ac, bd));
                [
                    _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(first)),
                    _mm256_srai_epi16::<8>(first),
                    _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(second)),
                    _mm256_srai_epi16::<8>(second),
                ]
            });
            unrolled!(ROWS, |row| for (weights, &x) in halves.into_iter().zip(&turn[row]) {
                accumulators[row] = accumulators[row].add(Self(
                    avx2!(token, _mm256_madd_epi16(weights, _mm256_set1_epi32(x))),
                    token,
                ));
            });
        }
        accumulators
    }
}
