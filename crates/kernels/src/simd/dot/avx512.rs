//! Sixteen integers in AVX-512, which at this level always has VNNI and VBMI.

use core::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::{Avx512, Simd};

use super::DotProduct;
use crate::simd::integers::Integers;
use crate::simd::x86::bits;

#[derive(Clone, Copy, Debug)]
pub struct Lanes(__m512i, Avx512);

/// The vector that intrinsics which touch no memory give.
macro_rules! lanes {
    ($token:expr, $code:expr) => {{
        let token: Avx512 = $token;
        // SAFETY: the token proves that the CPU has them.
        Lanes(unsafe { $code }, token)
    }};
}

/// A bit for each of the first `len` lanes.
#[inline(always)]
fn mask(len: usize) -> __mmask16 {
    ((1_u32 << len.min(16)) - 1) as u16
}

impl Integers for Lanes {
    type Token = Avx512;
    const LANES: usize = 16;

    #[inline(always)]
    fn enable<R>(token: Avx512, code: impl FnOnce() -> R) -> R {
        token.vectorize(code)
    }
    #[inline(always)]
    fn token(self) -> Avx512 {
        self.1
    }
    #[inline(always)]
    fn splat(token: Avx512, value: i32) -> Self {
        lanes!(token, _mm512_set1_epi32(value))
    }
    #[inline(always)]
    fn load(token: Avx512, from: &[i32]) -> Self {
        Self(bits(from), token)
    }
    #[inline(always)]
    fn load_u16(token: Avx512, from: &[u16]) -> Self {
        lanes!(token, _mm512_cvtepu16_epi32(bits(from)))
    }
    #[inline(always)]
    fn load_i8(token: Avx512, from: &[i8]) -> Self {
        lanes!(token, _mm512_cvtepi8_epi32(bits(from)))
    }
    #[inline(always)]
    fn store(self, to: &mut [i32]) {
        to[..16].copy_from_slice(&cast::<_, [i32; 16]>(self.0));
    }
    #[inline(always)]
    fn store_i8(self, to: &mut [i8]) {
        // SAFETY: the token proves AVX-512.
        to[..16].copy_from_slice(&cast::<_, [i8; 16]>(unsafe { _mm512_cvtsepi32_epi8(self.0) }));
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        lanes!(self.1, _mm512_add_epi32(self.0, other.0))
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        lanes!(self.1, _mm512_sub_epi32(self.0, other.0))
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        lanes!(self.1, _mm512_mullo_epi32(self.0, other.0))
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        let half = [Self::splat(self.1, i32::MIN), Self::splat(self.1, 0)];
        self.1.multiply_add_high::<false>(self, other, half)
    }
    #[inline(always)]
    fn shift_right(self, by: Self) -> Self {
        lanes!(self.1, _mm512_srav_epi32(self.0, by.0))
    }
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        lanes!(self.1, _mm512_min_epi32(_mm512_max_epi32(self.0, low.0), high.0))
    }
}

impl DotProduct for Avx512 {
    type Vector = Lanes;
    const TERMS: usize = 4;
    const OFFSET: u8 = 128;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn token(self) -> Self {
        self
    }
    #[inline(always)]
    fn enable<R>(self, code: impl FnOnce() -> R) -> R {
        self.vectorize(code)
    }
    #[inline(always)]
    fn load_weights(self, from: &[i8]) -> Lanes {
        Lanes(bits(from), self)
    }
    #[inline(always)]
    fn add_products(self, sums: Lanes, inputs: Lanes, weights: Lanes) -> Lanes {
        lanes!(self, _mm512_dpbusd_epi32(sums.0, inputs.0, weights.0))
    }
    #[inline(always)]
    fn interleave(self, [a, b, c, d]: [&[i8]; 4], out: &mut [i32]) {
        // SAFETY: the token proves AVX-512.
        let words = unsafe {
            // Unpacking works within quarters of a vector, which this order undoes.
            let order = cast([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]);
            macro_rules! unsigned {
                ($row:ident) => {
                    _mm512_permutexvar_epi32(
                        order,
                        _mm512_xor_si512(bits($row), _mm512_set1_epi8(i8::MIN)),
                    )
                };
            }
            let (a, b, c, d) = (unsigned!(a), unsigned!(b), unsigned!(c), unsigned!(d));
            let (ab_low, ab_high) = (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b));
            let (cd_low, cd_high) = (_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d));
            [
                _mm512_unpacklo_epi16(ab_low, cd_low),
                _mm512_unpackhi_epi16(ab_low, cd_low),
                _mm512_unpacklo_epi16(ab_high, cd_high),
                _mm512_unpackhi_epi16(ab_high, cd_high),
            ]
        };
        out[..64].copy_from_slice(&cast::<_, [i32; 64]>(words));
    }
    #[inline(always)]
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Lanes,
        multiplier: Lanes,
        [low, high]: [Lanes; 2],
    ) -> Lanes {
        lanes!(self, {
            // Products are of even lanes.
            let (odd_x, odd_multiplier) =
                (_mm512_srli_epi64::<32>(x.0), _mm512_srli_epi64::<32>(multiplier.0));
            let even_addend = _mm512_mask_shuffle_epi32::<0xa0>(low.0, 0xaaaa, high.0);
            let odd_addend = _mm512_mask_shuffle_epi32::<0xf5>(high.0, 0x5555, low.0);
            let mut even = _mm512_add_epi64(_mm512_mul_epi32(x.0, multiplier.0), even_addend);
            let mut odd = _mm512_add_epi64(_mm512_mul_epi32(odd_x, odd_multiplier), odd_addend);
            if LEANS {
                even = _mm512_sub_epi64(even, _mm512_and_si512(x.0, _mm512_set1_epi64(1 << 31)));
                odd = _mm512_sub_epi64(odd, _mm512_and_si512(odd_x, _mm512_set1_epi64(1 << 31)));
            }
            _mm512_mask_shuffle_epi32::<0xf5>(odd, 0x5555, even)
        })
    }
    #[inline(always)]
    fn load_some(self, from: &[i8]) -> Lanes {
        // SAFETY: the token proves AVX-512, and the mask keeps to the slice.
        Lanes(
            unsafe { _mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(mask(from.len()), from.as_ptr())) },
            self,
        )
    }
    #[inline(always)]
    fn store_some(self, values: Lanes, to: &mut [i8]) {
        // SAFETY: the token proves AVX-512, and the mask keeps to the slice.
        unsafe {
            _mm_mask_storeu_epi8(to.as_mut_ptr(), mask(to.len()), _mm512_cvtsepi32_epi8(values.0))
        };
    }
}

/// Writes the entry of a `table` of 256 for each byte of the whole vectors, and returns how many that is.
pub fn look_up(token: Avx512, table: &[u8], x: &[u8], out: &mut [u8]) -> usize {
    let ([a, b, c, d], (whole, _)): ([__m512i; 4], _) = (bits(table), out.as_chunks_mut::<64>());
    let x = &x[..64 * whole.len()];
    token.vectorize(
        #[inline(always)]
        || {
            for (out, x) in whole.iter_mut().zip(x.chunks_exact(64).map(bits)) {
                let entries = lanes!(
                    token,
                    _mm512_mask_blend_epi8(
                        _mm512_movepi8_mask(x),
                        _mm512_permutex2var_epi8(a, x, b),
                        _mm512_permutex2var_epi8(c, x, d)
                    )
                );
                *out = cast(entries.0);
            }
        },
    );
    x.len()
}
