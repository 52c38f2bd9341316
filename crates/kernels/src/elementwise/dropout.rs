//! Dropout's mask, as a pure function of a key and a position.
//!
//! Threads can then share out the work in any way, and the gradient needs no stored mask.

use shapewise_macros::precompiled;

use crate::simd::{Level, Real, Vector, dispatch};

/// The `counter`th number of the SplitMix64 stream that starts at `seed`.
#[inline(always)]
pub fn random_bits(seed: u64, counter: u64) -> u64 {
    let mut bits = seed.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Zeroes each element with probability `rate` and scales up the others.
///
/// `first` is the position of `input[0]` in the whole tensor.
#[precompiled]
pub fn dropout<E: Real>(
    level: Level,
    key: u64,
    rate: f64,
    first: usize,
    input: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, dropout_with(key, rate, first, input, out));
}

/// A plain loop, which the compiler vectorises with the level's instructions.
#[inline(always)]
fn dropout_with<V: Vector>(
    _: V::Token,
    key: u64,
    rate: f64,
    first: usize,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let threshold = (rate * 4_294_967_296.0) as u32;
    let scale = V::Scalar::of(if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 });
    for ((out, &value), position) in out.iter_mut().zip(input).zip(first as u64..) {
        let kept = (random_bits(key, position) >> 32) as u32 >= threshold;
        *out = value * if kept { scale } else { V::Scalar::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn the_mask_depends_on_neither_the_level_nor_the_split() {
        for_all(10, |case| {
            let (input, split) = (case.values(100), case.size(0, 100));
            let (mut whole, mut parts) = (vec![7.0; 100], vec![7.0; 100]);
            dropout(Level::Scalar, 5, 0.3, 0, &input, &mut whole);
            dropout(case.level, 5, 0.3, 0, &input[..split], &mut parts[..split]);
            dropout(case.level, 5, 0.3, split, &input[split..], &mut parts[split..]);
            assert_eq!(whole, parts);
        });
    }
}
