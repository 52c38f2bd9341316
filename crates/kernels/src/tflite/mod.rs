//! Integer kernels whose results are TFLite Micro's to the bit, for imported models.
//!
//! Its scheme is that of gemmlowp (Jacob et al., 2018). Where its sums overflow they wrap, and so do these. Most int8
//! layers run on the microkernels of [`int8`](crate::int8) instead, which can round in the same way.

pub mod elementwise;
pub mod fft;
pub mod layer;
pub mod lstm;
pub mod math;
pub mod resize;
pub mod signal;
pub mod softmax;

use shapewise_macros::Source;

/// The element of a tensor that these kernels read or write.
pub trait Element: Copy + Into<i32> {
    /// The low bits of `value`.
    fn wrapped(value: i32) -> Self;
}

macro_rules! elements {
    ($($type:ty)*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn wrapped(value: i32) -> Self {
                value as Self
            }
        }
    )*};
}
elements!(i8 i16 i32);

/// The number `2^left * mantissa / 2^31 / 2^right`. A product with it is rounded after each division.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Multiplier {
    pub mantissa: i32,
    /// At most 31, as is the next.
    pub left: u8,
    pub right: u8,
}

impl Multiplier {
    /// It changes no number of under 2^30 in magnitude.
    pub const ONE: Self = Self { mantissa: 1 << 30, left: 1, right: 0 };

    /// `mantissa * 2^(exponent - 31)`, for an exponent from -31 to 31.
    #[inline(always)]
    pub fn new(mantissa: i32, exponent: i32) -> Self {
        let [left, right] =
            [exponent, exponent.saturating_neg()].map(|bits| bits.clamp(0, 31) as u8);
        Self { mantissa, left, right }
    }

    /// The nearest to `real`, which is 0 under 2^-32. `None` from 2^31 on.
    pub fn of(real: f64) -> Option<Self> {
        let (fraction, exponent) = libm::frexp(real);
        let (mantissa, exponent) = match libm::round(fraction * 2_147_483_648.0) as i64 {
            0x8000_0000 => (1 << 30, exponent + 1),
            other => (other as i32, exponent),
        };
        let own = if exponent < -31 { Self::new(0, 0) } else { Self::new(mantissa, exponent) };
        (real.is_finite() && exponent <= 31).then_some(own)
    }

    pub fn exponent(self) -> i32 {
        i32::from(self.left) - i32::from(self.right)
    }

    #[inline(always)]
    pub fn apply(self, x: i32) -> i32 {
        math::shift_right(
            math::mul(x.wrapping_shl(self.left.into()), self.mantissa),
            self.right.into(),
        )
    }

    /// The product with a sum of 64 bits, which takes 15 bits of the mantissa and rounds once.
    #[inline(always)]
    pub fn apply_wide(self, x: i64) -> i32 {
        let (mantissa, shift) = (
            ((i64::from(self.mantissa) + (1 << 15)) >> 16).min(0x7fff),
            (15 - self.exponent()).clamp(1, 63),
        );
        (x.wrapping_mul(mantissa).wrapping_add(1 << (shift - 1)) >> shift) as i32
    }
}

/// What ends each op, once its result is in the output's steps: the zero point, and the activation's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct OutputStage {
    pub zero_point: i32,
    pub low: i32,
    pub high: i32,
}

impl OutputStage {
    #[inline(always)]
    pub fn apply<U: Element>(self, steps: i32) -> U {
        U::wrapped(steps.wrapping_add(self.zero_point).max(self.low).min(self.high))
    }
}
