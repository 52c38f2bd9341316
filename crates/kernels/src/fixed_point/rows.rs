//! Softmax and layer norm, along the innermost axis.

use super::layer::Epilogue;
use super::math::exp_of_negative;
use super::{Integer, Requantizer, Rescale};

/// `input` turns steps of `x` into Q16, and `output` takes a probability in Q30.
pub fn softmax<T: Integer, U: Integer>(
    len: usize,
    input: Rescale,
    output: Requantizer,
    x: &[T],
    out: &mut [U],
) {
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let largest = x.iter().fold(i32::MIN, |largest, x| largest.max(x.steps(0)));
        let power = |x: &T| exp_of_negative(input.apply((largest - x.steps(0)).into()));
        let inverse = (1 << 61) / x.iter().map(power).sum::<i64>();
        x.iter().zip(out).for_each(|(x, out)| *out = output.apply((power(x) * inverse) >> 31));
    }
}

/// The longest row of [`layer_norm`], whose squares have room in 64 bits.
pub const LONGEST_NORM: usize = 1 << 15;

/// `eps` counts in the squares of `1 / len` of a step, and is under 2^61. `epilogue` takes the normalised row in Q16.
pub fn layer_norm<U: Integer>(
    len: usize,
    centred: bool,
    eps: i64,
    epilogue: &Epilogue<'_>,
    x: &[i16],
    out: &mut [U],
) {
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let (count, each) = (len as i64, || x.iter().map(|&x| i64::from(x)));
        let sum = if centred { each().sum() } else { 0 };
        let variance = count * each().map(|x| x * x).sum::<i64>() - sum * sum + eps;
        let inverse = (1 << 46) / variance.max(1).isqrt();
        for (channel, x) in each().enumerate() {
            epilogue.store((channel, channel), &[((count * x - sum) * inverse) >> 30], out);
        }
    }
}
