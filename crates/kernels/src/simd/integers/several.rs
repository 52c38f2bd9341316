//! Plain integers as a vector, for a CPU that has no wide one.

use super::Integers;
use crate::simd::unrolled;

#[derive(Clone, Copy, Debug)]
pub struct Several<const N: usize>([i32; N]);

impl<const N: usize> Several<N> {
    #[inline(always)]
    fn widened<T: Copy + Into<i32>>(from: &[T]) -> Self {
        let (from, mut lanes) = (&from[..N], [0; N]);
        unrolled!(N, |lane| lanes[lane] = from[lane].into(); 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        Self(lanes)
    }

    #[inline(always)]
    fn zip(mut self, other: Self, function: impl Fn(i32, i32) -> i32) -> Self {
        unrolled!(N, |lane| self.0[lane] = function(self.0[lane], other.0[lane]); 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        self
    }
}

impl<const N: usize> Integers for Several<N> {
    type Token = ();
    const LANES: usize = N;

    #[inline(always)]
    fn enable<R>((): (), code: impl FnOnce() -> R) -> R {
        code()
    }
    #[inline(always)]
    fn token(self) {}
    #[inline(always)]
    fn splat((): (), value: i32) -> Self {
        Self([value; N])
    }
    #[inline(always)]
    fn load((): (), from: &[i32]) -> Self {
        Self::widened(from)
    }
    #[inline(always)]
    fn load_u16((): (), from: &[u16]) -> Self {
        Self::widened(from)
    }
    #[inline(always)]
    fn load_i8((): (), from: &[i8]) -> Self {
        Self::widened(from)
    }
    #[inline(always)]
    fn store(self, to: &mut [i32]) {
        to[..N].copy_from_slice(&self.0);
    }
    #[inline(always)]
    fn store_i8(self, to: &mut [i8]) {
        for (to, lane) in to[..N].iter_mut().zip(self.0) {
            *to = lane.clamp(-128, 127) as i8;
        }
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_add)
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_sub)
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_mul)
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        self.zip(other, |a, b| ((i64::from(a) * i64::from(b) + (1 << 31)) >> 32) as i32)
    }
    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        self.zip(bits, |lane, bits| lane.wrapping_shr(bits as u32))
    }
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        self.zip(low, i32::max).zip(high, i32::min)
    }
}
