//! The methods of a [`Vector`](super::Vector) that AVX2 and AVX-512 have instructions for, and `fearless_simd` does not.

#[cfg(target_arch = "x86")]
pub use core::arch::x86 as arch;
#[cfg(target_arch = "x86_64")]
pub use core::arch::x86_64 as arch;

/// The first bytes of `from`.
#[inline(always)]
pub fn bits<T: bytemuck::Pod, E: bytemuck::Pod>(from: &[E]) -> T {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[..size_of::<T>() / size_of::<E>()]))
}

/// Each method is a vector of what intrinsics make of its arguments. None may touch memory.
macro_rules! loads {
    ($($name:ident($($argument:ident: $type:ty),*) $code:block)*) => {$(
        #[inline(always)]
        fn $name(token: Self::Token, $($argument: $type),*) -> Self {
            use $crate::simd::x86::{arch::*, bits};
            // SAFETY: the token proves that the CPU has them.
            Self(unsafe { $code }.simd_into(token))
        }
    )*};
}

/// A masked store is slow on Zen 3, so there is none.
macro_rules! avx2_methods {
    () => {
        $crate::simd::x86::loads! {
            load_f16(from: &[u16]) { _mm256_cvtph_ps(bits(from)) }
            load_bf16(from: &[u16]) { _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits(from)))) }
            load_i8(from: &[i8]) { _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_set_epi64x(0, bits(from)))) }
            load_i4(from: &[i8], upper: bool) {
                let bytes = _mm256_cvtepi8_epi32(_mm_set_epi64x(0, bits(from)));
                _mm256_cvtepi32_ps(match upper {
                    true => _mm256_srai_epi32::<4>(bytes),
                    false => _mm256_srai_epi32::<28>(_mm256_slli_epi32::<28>(bytes)),
                })
            }
        }

        #[inline(always)]
        fn load_some(token: Self::Token, from: &[f32]) -> Self {
            use $crate::simd::x86::arch::*;
            match from.len() {
                8.. => Self::load(token, from),
                // Its address may be none, which would make even an empty mask slow.
                0 => Self::zero(token),
                // SAFETY: the token proves AVX2, and the mask keeps to the slice.
                len => Self(unsafe {
                    let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(len as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
                    _mm256_maskload_ps(from.as_ptr(), mask).simd_into(token)
                }),
            }
        }
    };
}

macro_rules! avx512_methods {
    () => {
        $crate::simd::x86::loads! {
            load_f16(from: &[u16]) { _mm512_cvtph_ps(bits(from)) }
            load_bf16(from: &[u16]) { _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits(from)))) }
            load_i8(from: &[i8]) { _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bits(from))) }
            load_i4(from: &[i8], upper: bool) {
                // A permutation reads the last four bits of each index.
                let numbers = _mm512_setr_ps(0., 1., 2., 3., 4., 5., 6., 7., -8., -7., -6., -5., -4., -3., -2., -1.);
                let bytes = _mm512_cvtepu8_epi32(bits(from));
                _mm512_permutexvar_ps(if upper { _mm512_srli_epi32::<4>(bytes) } else { bytes }, numbers)
            }
        }

        #[inline(always)]
        fn load_some(token: Self::Token, from: &[f32]) -> Self {
            use $crate::simd::x86::arch::*;
            match from.len() {
                16.. => Self::load(token, from),
                0 => Self::zero(token),
                // SAFETY: the token proves AVX-512, and the mask keeps to the slice.
                len => Self(unsafe { _mm512_maskz_loadu_ps((1 << len) - 1, from.as_ptr()) }.simd_into(token)),
            }
        }

        #[inline(always)]
        fn scale_at_once(self, exponent: Self) -> Option<Self> {
            // SAFETY: the token proves AVX-512.
            let scaled = unsafe { $crate::simd::x86::arch::_mm512_scalef_ps(self.0.into(), exponent.0.into()) };
            Some(Self(scaled.simd_into(self.token())))
        }

        #[inline(always)]
        fn store_some(self, to: &mut [f32]) {
            use $crate::simd::x86::arch::*;
            match to.len() {
                16.. => self.store(to),
                // SAFETY: as above.
                len => unsafe { _mm512_mask_storeu_ps(to.as_mut_ptr(), (1 << len) - 1, self.0.into()) },
            }
        }
    };
}

pub(super) use {avx2_methods, avx512_methods, loads};
