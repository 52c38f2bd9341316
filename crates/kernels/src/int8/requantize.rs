//! From a layer's `i32` sums to its bytes.

use shapewise_macros::Source;

use crate::gemm::epilogue::Residual;
use crate::simd::integers::{Integers, MAX_INTEGERS};
use crate::simd::unrolled;
use crate::tflite::Multiplier;

/// What all of a layer's channels share. The type of their [multipliers](ChannelMultiplier) says what it means.
#[derive(Clone, Copy, Debug, Source)]
pub struct OutputScale {
    pub unit: i32,
    pub weight: i32,
    pub offset: i32,
    pub limits: [i8; 2],
}

/// How a layer stores its multipliers, which also decides how it rounds.
pub trait ChannelMultiplier: bytemuck::Pod + super::wide::Kernels {
    const ROUNDS_TWICE: bool;
    fn load<I: Integers>(token: I::Token, stored: &[Self]) -> I;
}

/// The quickest, for scales that were chosen to suit it. A byte is
/// `round(sum * multiplier * unit / 2^32) + floor((residual * weight + offset) / 2^16)`, saturated.
///
/// Saturation is also the layer's `relu` or `relu6`: the output's range ends where they do.
impl ChannelMultiplier for u16 {
    const ROUNDS_TWICE: bool = false;
    #[inline(always)]
    fn load<I: Integers>(token: I::Token, stored: &[Self]) -> I {
        I::load_u16(token, stored)
    }
}

/// TFLite's rounding, with what [`stored`] makes of each multiplier and no residual. The offset is the zero point,
/// and the limits are the activation's.
impl ChannelMultiplier for i32 {
    const ROUNDS_TWICE: bool = true;
    #[inline(always)]
    fn load<I: Integers>(token: I::Token, stored: &[Self]) -> I {
        I::load(token, stored)
    }
}

/// The two factors of a channel, if `own` is under a half. The upper half of the product with each is one of its roundings.
///
/// Twice the mantissa wraps around to that less 2^32, so its product only lacks the sum itself. The second is a power of two, and
/// is negative so that an `i32` holds 2^31.
pub fn stored(own: Multiplier) -> Option<(i32, i32)> {
    match own {
        Multiplier { mantissa: 0, .. } => Some((i32::MIN, 0)),
        Multiplier { mantissa: mantissa @ 0x4000_0000.., left: 0, right: right @ 1..=31 } => {
            Some((mantissa << 1, i32::MIN >> (right - 1)))
        }
        _ => None,
    }
}

/// What a layer has for each channel, with a spare vector after the last, and its residual. If all channels have one multiplier, it may
/// have only a vector of that.
#[derive(Clone, Copy, Debug)]
pub struct Requantize<'a, M> {
    pub bias: &'a [i32],
    pub multipliers: &'a [M],
    /// Only if it rounds twice.
    pub shifts: &'a [i32],
    pub output_scale: OutputScale,
    pub residual: Residual<'a, i8>,
}

impl<M: ChannelMultiplier> Requantize<'_, M> {
    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        self.multipliers.len() == MAX_INTEGERS
    }

    /// The multipliers and the shifts of the vector of channels from `channel` on.
    #[inline(always)]
    pub fn factors<I: Integers>(&self, token: I::Token, channel: usize) -> [I; 2] {
        let channel = if self.is_uniform() { 0 } else { channel };
        let stored = &self.multipliers[channel..];
        match M::ROUNDS_TWICE {
            true => [M::load(token, stored), I::load(token, &self.shifts[channel..])],
            false => [M::load::<I>(token, stored).mul(I::splat(token, self.output_scale.unit)); 2],
        }
    }

    /// What `sums` come to, before the limits and saturation.
    #[inline(always)]
    fn scaled<I: Integers>(
        &self,
        sums: I,
        [multipliers, shifts]: [I; 2],
        residual: Option<&[i8]>,
    ) -> I {
        let (token, high) = (sums.token(), sums.mul_high(multipliers));
        if !M::ROUNDS_TWICE {
            return high.add(self.addend(token, residual));
        }
        let product = high.add(sums);
        // One less below 0, so that halves are rounded away from it.
        let negated = I::splat(token, 0).sub(product.add(product.shift_right(I::splat(token, 31))));
        negated.mul_high(shifts).add(I::splat(token, self.output_scale.offset))
    }

    #[inline(always)]
    fn limited<I: Integers>(&self, values: I) -> I {
        let [low, high] =
            self.output_scale.limits.map(|limit| I::splat(values.token(), limit.into()));
        if M::ROUNDS_TWICE { values.clamp(low, high) } else { values }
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
        .shift_right(I::splat(token, 16))
    }

    /// Stores whole vectors that lie `step` apart from `start` on.
    #[inline(always)]
    pub fn store<I: Integers, const N: usize>(
        &self,
        mut sums: [I; N],
        factors: [I; 2],
        (start, step): (usize, usize),
        out: &mut [i8],
    ) {
        let span = (N - 1) * step + I::LANES;
        let out = &mut out[start..][..span];
        let residual = match self.residual {
            _ if M::ROUNDS_TWICE => None,
            Residual::None => None,
            Residual::Output => Some(&*out),
            Residual::Slice(values) => Some(&values[start..][..span]),
        };
        match residual {
            None => unrolled!(N, |row| sums[row] = self.scaled(sums[row], factors, None)),
            Some(values) => unrolled!(N, |row| sums[row] =
                self.scaled(sums[row], factors, Some(&values[row * step..]))),
        }
        // Saturation mostly does it.
        if M::ROUNDS_TWICE && self.output_scale.limits != [i8::MIN, i8::MAX] {
            unrolled!(N, |row| sums[row] = self.limited(sums[row]));
        }
        unrolled!(N, |row| sums[row].store_i8(&mut out[row * step..]));
    }

    /// Stores the first `len` lanes of each of `sums`.
    #[inline(always)]
    pub fn store_some<I: Integers>(
        &self,
        sums: &[I],
        factors: [I; 2],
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
            self.limited(self.scaled(*sums, factors, Some(&bytes))).store_i8(&mut bytes);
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
