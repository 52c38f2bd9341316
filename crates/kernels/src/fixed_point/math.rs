//! The exponential, and the gates that are made of it.

/// The powers of 2 in a power of e, in Q30.
pub const LOG2_E: i64 = 1_549_082_005;
/// The exponential of less than minus this, in Q16, is 0.
pub const LARGEST_EXPONENT: i64 = 22 << 16;
/// A least-squares fit of `(2^-f - 1) / f` from 0 to 1, highest power first.
pub const POWER_SERIES: [i64; 4] = [7_404_606, -57_282_612, 257_194_000, -744_184_753];

/// `e^-x` in Q30, of a Q16 number that is not negative. It is within 1e-5 of the truth.
#[inline(always)]
pub fn exp_of_negative(x: i64) -> i64 {
    let power = (x.min(LARGEST_EXPONENT) * LOG2_E + (1 << 29)) >> 30;
    let fraction = power & 0xffff;
    ((1 << 30) + POWER_SERIES.iter().fold(0, |sum, term| ((sum + term) * fraction) >> 16))
        >> (power >> 16)
}

/// From Q16 to Q16. Its division has 32 bits, which small cores have an instruction for.
#[inline]
pub fn sigmoid(x: i64) -> i64 {
    let divisor = ((1 << 30) + exp_of_negative(x.abs()) + (1 << 13)) as u32 >> 14;
    let upper = i64::from((u32::MAX - divisor / 2) / divisor) + 1;
    if x < 0 { (1 << 16) - upper } else { upper }
}

/// From Q16 to Q16.
#[inline]
pub fn tanh(x: i64) -> i64 {
    2 * sigmoid(2 * x) - (1 << 16)
}

/// The product of two Q16 numbers.
#[inline(always)]
pub fn times(a: i64, b: i64) -> i64 {
    a.wrapping_mul(b).wrapping_add(1 << 15) >> 16
}
