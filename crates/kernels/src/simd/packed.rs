//! The `f32` vectors of each instruction set, over `fearless_simd`.

use core::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{self as fs, f32x4};

use super::level::{BASELINE_REGISTERS, Baseline};
use super::math::{self, Binary32, elementary_functions};
use super::{Level, Vector};

macro_rules! from_math {
    ($($name:ident($($other:ident)?) $narrow:ident $wide:ident;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)?) -> Self {
            math::$name(self $(, $other)?)
        }
    )*};
}

macro_rules! packed {
    ($name:ident: $level:ident($token:ty), $lanes:literal x $registers:expr, $floats:ident $bits:ident $mask:ident $(, $extra:ident)?) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name(fs::$floats<$token>);

        packed!(@operators $name: Add add, Sub sub, Mul mul, Div div);

        impl Neg for $name {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl Vector for $name {
            type Scalar = f32;
            type Token = $token;
            type Mask = fs::$mask<$token>;
            type Indices = fs::$bits<$token>;

            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;

            #[inline(always)]
            fn select_at(level: Level) -> Option<$token> {
                if let Level::$level(token) = level.without_dot_products() { Some(token) } else { None }
            }
            #[inline(always)]
            fn enable<R>(token: $token, code: impl FnOnce() -> R) -> R {
                token.vectorize(code)
            }
            #[inline(always)]
            fn token(self) -> $token {
                self.0.simd
            }
            #[inline(always)]
            fn splat(token: $token, value: f32) -> Self {
                Self(fs::$floats::splat(token, value))
            }
            #[inline(always)]
            fn load(token: $token, from: &[f32]) -> Self {
                Self(fs::$floats::from_slice(token, &from[..$lanes]))
            }
            $($crate::simd::x86::$extra!();)?

#[inline(always)]
            fn store(self, to: &mut [f32]) {
                self.0.store_slice(&mut to[..$lanes]);
            }
            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                Self(self.0.mul_add(factor.0, term.0))
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }
            /// x86's maximum gives its second operand if that is NaN, and NEON's gives any NaN.
            #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
            #[inline(always)]
            fn relu(self) -> Self {
                Self(self.constant(0.0).0.max(self.0))
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
            #[inline(always)]
            fn maximum(self, other: Self) -> Self {
                Self::select(other.is_nan(), other, Self(other.0.max(self.0)))
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
            #[inline(always)]
            fn minimum(self, other: Self) -> Self {
                Self::select(other.is_nan(), other, Self(other.0.min(self.0)))
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
            #[inline(always)]
            fn clamp(self, low: f64, high: f64) -> Self {
                Self(self.constant(high).0.min(self.constant(low).0.max(self.0)))
            }
            #[inline(always)]
            fn gate_tanh(self) -> Self {
                math::gate_tanh(self)
            }
            #[inline(always)]
            fn exp_of_negative(self) -> Self {
                math::exp_of_negative(self)
            }
            #[inline(always)]
            fn largest(self) -> f32 {
                self.0.reduce_max()
            }
            #[inline(always)]
            fn normal_cdf(self) -> Self {
                math::normal_cdf(self)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0.sqrt())
            }
            #[inline(always)]
            fn floor(self) -> Self {
                Self(self.0.floor())
            }
            #[inline(always)]
            fn ceil(self) -> Self {
                Self(self.0.ceil())
            }
            #[inline(always)]
            fn round(self) -> Self {
                Self(self.0.round_ties_even())
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Self(self.0.copysign(sign.0))
            }
            elementary_functions!(from_math);
            #[inline(always)]
            fn sum(self) -> f32 {
                self.0.reduce_sum()
            }
            #[inline(always)]
            fn less(self, other: Self) -> Self::Mask {
                self.0.simd_lt(other.0)
            }
            #[inline(always)]
            fn at_most(self, other: Self) -> Self::Mask {
                self.0.simd_le(other.0)
            }
            #[inline(always)]
            fn equals(self, other: Self) -> Self::Mask {
                self.0.simd_eq(other.0)
            }
            #[inline(always)]
            fn is_nan(self) -> Self::Mask {
                self.0.is_nan()
            }
            #[inline(always)]
            fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
                Self(mask.select(yes.0, no.0))
            }
            #[inline(always)]
            fn splat_index(token: $token, index: i32) -> Self::Indices {
                fs::$bits::splat(token, index)
            }
            #[inline(always)]
            fn select_index(mask: Self::Mask, yes: Self::Indices, no: Self::Indices) -> Self::Indices {
                mask.select(yes, no)
            }
            #[inline(always)]
            fn store_indices(indices: Self::Indices, to: &mut [i32]) {
                indices.store_slice(&mut to[..$lanes]);
            }
            #[inline(always)]
            fn transpose4(token: $token, rows: [&[f32; 4]; 4], to: &mut [f32], step: usize) {
                transpose4(token, rows, to, step);
            }
        }

        impl Binary32 for $name {
            #[inline(always)]
            fn any(mask: Self::Mask) -> bool {
                mask.any_true()
            }
            #[inline(always)]
            fn power_of_two(self) -> Self {
                // Adding 2^23 leaves the biased exponent in the low bits.
                let biased = (self.0 + (8_388_608.0 + 127.0)).to_bits();
                Self(fs::$floats::from_bits(biased << 23))
            }
            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let bits = self.0.to_bits();
                let mantissa = fs::$floats::from_bits((bits & 0x007f_ffff) | 1f32.to_bits());
                let biased = fs::$floats::from_bits((bits >> 23) | 8_388_608f32.to_bits());
                (Self(mantissa), Self(biased - (8_388_608.0 + 127.0)))
            }
        }
    };
    (@operators $name:ident: $($operator:ident $method:ident),*) => {$(
        impl $operator for $name {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

packed!(Bits128: Bits128(Baseline), 4 x BASELINE_REGISTERS, f32x4 i32x4 mask32x4);
#[cfg(emulated)]
packed!(Emulated: Emulated(Baseline), 16 x 32, f32x16 i32x16 mask32x16);
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
packed!(Bits256: Avx2(fs::Avx2), 8 x 16, f32x8 i32x8 mask32x8, avx2_methods);
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
packed!(Bits512: Avx512(fs::Avx512), 16 x 32, f32x16 i32x16 mask32x16, avx512_methods);

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
pub type Bits256 = super::Single<f32>;
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
pub type Bits512 = super::Single<f32>;

#[inline(always)]
fn transpose4<S: Simd>(token: S, [a, b, c, d]: [&[f32; 4]; 4], to: &mut [f32], step: usize) {
    let (ac_low, ac_high) =
        f32x4::load_array_ref(token, a).interleave(f32x4::load_array_ref(token, c));
    let (bd_low, bd_high) =
        f32x4::load_array_ref(token, b).interleave(f32x4::load_array_ref(token, d));
    let ((first, second), (third, fourth)) =
        (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
    first.store_slice(&mut to[..4]);
    second.store_slice(&mut to[step..][..4]);
    third.store_slice(&mut to[2 * step..][..4]);
    fourth.store_slice(&mut to[3 * step..][..4]);
}
