//! Kernels on `i16` activations, and those on `i8` that need more than 32 bits inside.
//!
//! They use only integers, and give the same bits on every CPU. An `i16` has no zero point. "Q16" is a number that
//! counts in 2^-16.

pub mod attention;
#[cfg(helium)]
mod helium;
pub mod layer;
pub mod math;
pub mod rnn;
pub mod rows;
pub mod table;
#[cfg(test)]
mod tests;

use shapewise_macros::Source;

/// The element of a quantized tensor.
pub trait Integer: Copy + Into<i16> + Into<i32> + Into<i64> {
    const RANGE: [i32; 2];
    /// The low bits of `value`.
    fn truncated(value: i32) -> Self;

    #[inline(always)]
    fn saturated(value: i64) -> Self {
        Self::truncated(value.clamp(Self::RANGE[0].into(), Self::RANGE[1].into()) as i32)
    }

    /// The steps that it is from `zero_point`, which is 0 for an `i16`.
    #[inline(always)]
    fn steps(self, zero_point: i8) -> i32 {
        Into::<i16>::into(self).wrapping_sub(zero_point.into()).into()
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            const RANGE: [i32; 2] = [Self::MIN as i32, Self::MAX as i32];

            #[inline(always)]
            fn truncated(value: i32) -> Self {
                value as Self
            }
        }
    )*};
}
integers!(i8 i16);

/// The number `multiplier / 2^shift`.
#[derive(Clone, Copy, Debug, Source)]
pub struct Rescale {
    /// At most 2^23 in magnitude.
    pub multiplier: i32,
    /// From 1 to 62.
    pub shift: i32,
}

impl Rescale {
    /// The nearest to `ratio`, if that is under 2^22 in magnitude.
    pub fn new(ratio: f64) -> Option<Self> {
        let times = |shift: i32| ratio * (1_u64 << shift) as f64;
        let shift = (1..=62).rev().find(|&shift| libm::fabs(times(shift)) < f64::from(1 << 23))?;
        Some(Self { multiplier: libm::round(times(shift)) as i32, shift })
    }

    /// Times `value`, which is under 2^39 in magnitude, with halves rounded up.
    #[inline(always)]
    pub fn apply(self, value: i64) -> i64 {
        ((value.wrapping_mul(self.multiplier.into()) >> (self.shift - 1)) + 1) >> 1
    }
}

/// How a result becomes an element of the output.
#[derive(Clone, Copy, Debug, Source)]
pub struct Requantizer {
    pub rescale: Rescale,
    pub zero_point: i8,
}

impl Requantizer {
    #[inline(always)]
    pub fn apply<U: Integer>(self, value: i64) -> U {
        U::saturated(self.rescale.apply(value) + i64::from(self.zero_point))
    }
}

/// So many products of an 8-bit number and one of up to 16 bits add up in an `i32`.
const BLOCK: usize = 256;

/// The sum of products, in plain loops that the compiler vectorises.
#[inline(always)]
pub fn dot<A: Integer, B: Integer>((a, a_zero): (&[A], i8), (b, b_zero): (&[B], i8)) -> i64 {
    #[cfg(helium)]
    if a.len().min(b.len()) >= 4 {
        return helium::dot((a, a_zero), (b, b_zero));
    }
    let product = |(a, b): (&A, &B)| a.steps(a_zero).wrapping_mul(b.steps(b_zero));
    if size_of::<B>() > 1 {
        return a.iter().zip(b).map(|pair| i64::from(product(pair))).sum();
    }
    let mut sum = 0;
    for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
        sum += i64::from(a.iter().zip(b).map(product).fold(0, i32::wrapping_add));
    }
    sum
}
