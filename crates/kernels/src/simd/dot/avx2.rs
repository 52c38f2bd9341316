//! AVX2, which multiplies pairs of `i16` as its sums of bytes would saturate, and AVX-VNNI.

use core::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::{Avx2, Simd};

use super::DotProduct;
use crate::simd::integers::Wide;
use crate::simd::x86::bits;

#[derive(Clone, Copy, Debug)]
pub struct AvxVnni(Avx2);

impl AvxVnni {
    #[inline]
    pub fn detect(token: Avx2) -> Option<Self> {
        std::is_x86_feature_detected!("avxvnni").then_some(Self(token))
    }
}

#[inline(always)]
fn write(vectors: [__m256i; 4], out: &mut [i32]) {
    out[..32].copy_from_slice(&cast::<_, [i32; 32]>(vectors));
}

/// Each row's bytes, in the order that unpacking within halves of a vector undoes.
#[inline(always)]
fn for_unpacking(_: Avx2, row: &[i8]) -> __m256i {
    // SAFETY: the token proves AVX2.
    unsafe { _mm256_permutevar8x32_epi32(bits(row), cast([0, 2, 4, 6, 1, 3, 5, 7])) }
}

impl DotProduct for Avx2 {
    type Vector = Wide;
    const TERMS: usize = 2;
    const OFFSET: u8 = 0;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn token(self) -> Self {
        self
    }
    #[inline(always)]
    fn enable<R>(self, code: impl FnOnce() -> R) -> R {
        self.vectorize(code)
    }
    #[inline(always)]
    fn load_weights(self, from: &[i8]) -> Wide {
        // SAFETY: the token proves AVX2.
        Wide(unsafe { _mm256_cvtepi8_epi16(bits(from)) }, self)
    }
    #[inline(always)]
    fn add_products(self, sums: Wide, inputs: Wide, weights: Wide) -> Wide {
        // SAFETY: the token proves AVX2.
        Wide(unsafe { _mm256_add_epi32(sums.0, _mm256_madd_epi16(inputs.0, weights.0)) }, self)
    }
    #[inline(always)]
    fn interleave(self, [a, b, ..]: [&[i8]; 4], out: &mut [i32]) {
        let ([a0, a1], [b0, b1]): ([__m128i; 2], [__m128i; 2]) = (bits(a), bits(b));
        // SAFETY: the token proves AVX2.
        let words = unsafe {
            [
                _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(a0, b0)),
                _mm256_cvtepi8_epi16(_mm_unpackhi_epi8(a0, b0)),
                _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(a1, b1)),
                _mm256_cvtepi8_epi16(_mm_unpackhi_epi8(a1, b1)),
            ]
        };
        write(words, out);
    }
    #[inline(always)]
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Wide,
        multiplier: Wide,
        [low, high]: [Wide; 2],
    ) -> Wide {
        // SAFETY: the token proves AVX2.
        let upper = unsafe {
            // Products are of even lanes, so each half takes two neighbours of each four.
            let (first, second) =
                (_mm256_unpacklo_epi32(x.0, x.0), _mm256_unpackhi_epi32(x.0, x.0));
            let m = multiplier.0;
            let mut a = _mm256_add_epi64(
                _mm256_mul_epi32(first, _mm256_unpacklo_epi32(m, m)),
                _mm256_unpacklo_epi32(low.0, high.0),
            );
            let mut b = _mm256_add_epi64(
                _mm256_mul_epi32(second, _mm256_unpackhi_epi32(m, m)),
                _mm256_unpackhi_epi32(low.0, high.0),
            );
            if LEANS {
                a = _mm256_sub_epi64(a, _mm256_and_si256(first, _mm256_set1_epi64x(1 << 31)));
                b = _mm256_sub_epi64(b, _mm256_and_si256(second, _mm256_set1_epi64x(1 << 31)));
            }
            _mm256_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b))
        };
        Wide(cast(upper), self)
    }
}

impl DotProduct for AvxVnni {
    type Vector = Wide;
    const TERMS: usize = 4;
    const OFFSET: u8 = 128;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn token(self) -> Avx2 {
        self.0
    }
    #[inline(always)]
    fn enable<R>(self, code: impl FnOnce() -> R) -> R {
        #[inline]
        #[target_feature(enable = "avx2,avxvnni")]
        fn with<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: the token proves both.
        unsafe { with(code) }
    }
    #[inline(always)]
    fn load_weights(self, from: &[i8]) -> Wide {
        Wide(bits(from), self.0)
    }
    #[inline(always)]
    fn add_products(self, sums: Wide, inputs: Wide, weights: Wide) -> Wide {
        // SAFETY: the token proves AVX-VNNI.
        Wide(unsafe { _mm256_dpbusd_avx_epi32(sums.0, inputs.0, weights.0) }, self.0)
    }
    #[inline(always)]
    fn interleave(self, [a, b, c, d]: [&[i8]; 4], out: &mut [i32]) {
        // SAFETY: the token proves AVX2.
        let words = unsafe {
            let sign = _mm256_set1_epi8(i8::MIN);
            let (a, b) = (
                _mm256_xor_si256(for_unpacking(self.0, a), sign),
                _mm256_xor_si256(for_unpacking(self.0, b), sign),
            );
            let (c, d) = (
                _mm256_xor_si256(for_unpacking(self.0, c), sign),
                _mm256_xor_si256(for_unpacking(self.0, d), sign),
            );
            let (ab_low, ab_high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_epi8(c, d), _mm256_unpackhi_epi8(c, d));
            [
                _mm256_unpacklo_epi16(ab_low, cd_low),
                _mm256_unpackhi_epi16(ab_low, cd_low),
                _mm256_unpacklo_epi16(ab_high, cd_high),
                _mm256_unpackhi_epi16(ab_high, cd_high),
            ]
        };
        write(words, out);
    }
    #[inline(always)]
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Wide,
        multiplier: Wide,
        addend: [Wide; 2],
    ) -> Wide {
        self.0.multiply_add_high::<LEANS>(x, multiplier, addend)
    }
}

/// AVX2 with weights that are stored as `i16`.
#[derive(Clone, Copy, Debug)]
pub struct WideWeights(pub Avx2);

impl DotProduct for WideWeights {
    type Vector = Wide;
    const TERMS: usize = 2;
    const OFFSET: u8 = 0;
    const WEIGHT_SIZE: usize = 2;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn token(self) -> Avx2 {
        self.0
    }
    #[inline(always)]
    fn enable<R>(self, code: impl FnOnce() -> R) -> R {
        self.0.enable(code)
    }
    #[inline(always)]
    fn load_weights(self, from: &[i8]) -> Wide {
        Wide(bits(from), self.0)
    }
    #[inline(always)]
    fn add_products(self, sums: Wide, inputs: Wide, weights: Wide) -> Wide {
        self.0.add_products(sums, inputs, weights)
    }
    #[inline(always)]
    fn interleave(self, rows: [&[i8]; 4], out: &mut [i32]) {
        self.0.interleave(rows, out);
    }
    #[inline(always)]
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Wide,
        multiplier: Wide,
        addend: [Wide; 2],
    ) -> Wide {
        self.0.multiply_add_high::<LEANS>(x, multiplier, addend)
    }
}
