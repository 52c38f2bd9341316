//! As many multiply-adds as one core can do.

use std::hint::black_box;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

/// `PEAK_MULTIPLY_ADDS` in `benches/peers/contenders.py` is the same.
const MULTIPLY_ADDS: usize = 12 << 20;
/// Enough independent sums to hide their latency, and few enough to stay in registers.
const SUMS: usize = 12;

pub fn multiply_and_add() {
    dispatch!(Level::new(), simd => in_registers(simd));
}

#[inline(always)]
fn in_registers<S: Simd>(simd: S) {
    let half = black_box(S::f32s::splat(simd, 0.5));
    let mut sums = black_box([half; SUMS]);
    for _ in 0..MULTIPLY_ADDS / SUMS / half.as_slice().len() {
        for sum in &mut sums {
            *sum = sum.mul_add(half, half);
        }
    }
    black_box(sums);
}
