//! From a layer's `i32` sums to its bytes.

use shapewise_macros::Source;

use crate::gemm::epilogue::Residual;
use crate::simd::integers::{Integers, MAX_INTEGERS};
use crate::simd::unrolled;

/// A byte is `round(sum * multiplier * unit / 2^32) + floor((residual * weight + offset) / 2^16)`, saturated.
///
/// Saturation is also the layer's `relu` or `relu6`: the output's range ends where they do.
#[derive(Clone, Copy, Debug, Source)]
pub struct OutputScale {
    /// What all channels' multipliers count in.
    pub unit: i32,
    pub weight: i32,
    pub offset: i32,
}

/// What a layer has for each channel, with a spare vector after the last, and its residual.
#[derive(Clone, Copy, Debug)]
pub struct Requantize<'a> {
    pub bias: &'a [i32],
    pub multipliers: &'a [u16],
    pub output_scale: OutputScale,
    pub residual: Residual<'a, i8>,
}

impl Requantize<'_> {
    /// The multipliers of a vector of channels.
    #[inline(always)]
    pub fn multipliers<I: Integers>(&self, token: I::Token, stored: &[u16]) -> I {
        I::load_u16(token, stored).mul(I::splat(token, self.output_scale.unit))
    }

    /// The second term of a byte.
    #[inline(always)]
    fn addend<I: Integers>(&self, token: I::Token, residual: Option<&[i8]>) -> I {
        let offset = I::splat(token, self.output_scale.offset);
        match residual {
            Some(residual) => I::load_i8(token, residual)
                .mul(I::splat(token, self.output_scale.weight))
                .add(offset),
            None => offset,
        }
        .upper_half()
    }

    /// Stores whole vectors that lie `step` apart from `start` on.
    #[inline(always)]
    pub fn store<I: Integers, const N: usize>(
        &self,
        mut sums: [I; N],
        multipliers: I,
        (start, step): (usize, usize),
        out: &mut [i8],
    ) {
        let (token, span) = (multipliers.token(), (N - 1) * step + I::LANES);
        let out = &mut out[start..][..span];
        let residual = match self.residual {
            Residual::None => None,
            Residual::Output => Some(&*out),
            Residual::Slice(values) => Some(&values[start..][..span]),
        };
        match residual {
            None => unrolled!(N, |row| sums[row] =
                sums[row].mul_high(multipliers).add(self.addend(token, None))),
            Some(values) => unrolled!(N, |row| sums[row] = sums[row]
                .mul_high(multipliers)
                .add(self.addend(token, Some(&values[row * step..])))),
        }
        unrolled!(N, |row| sums[row].store_i8(&mut out[row * step..]));
    }

    /// Stores the first `len` lanes of each of `sums`.
    #[inline(always)]
    pub fn store_some<I: Integers>(
        &self,
        sums: &[I],
        multipliers: I,
        len: usize,
        (start, step): (usize, usize),
        out: &mut [i8],
    ) {
        for (row, sums) in sums.iter().enumerate() {
            let (at, mut bytes) = (start + row * step, [0; MAX_INTEGERS]);
            let residual = match self.residual {
                Residual::None => &[],
                Residual::Output => &out[at..][..len],
                Residual::Slice(values) => &values[at..][..len],
            };
            copy_lanes::<I>(residual, &mut bytes);
            sums.mul_high(multipliers)
                .add(self.addend(sums.token(), Some(&bytes)))
                .store_i8(&mut bytes);
            copy_lanes::<I>(&bytes, &mut out[at..][..len]);
        }
    }
}

/// Copies as much of a vector as both have, with no call to `memcpy`.
#[inline(always)]
fn copy_lanes<I: Integers>(from: &[i8], to: &mut [i8]) {
    unrolled!(
        I::LANES,
        |lane| if let (Some(from), Some(to)) = (from.get(lane), to.get_mut(lane)) {
            *to = *from;
        }
    );
}
