//! The three transforms of Winograd's convolution, along one axis, for tiles of `N` = 4 or 6 points. With 1, they change nothing.
//!
//! The points are 0, ±1 and infinity, or 0, ±`A`, ±`B` and infinity.

use crate::simd::Vector;

/// With these, rounding errors are several times smaller than with 1 and 2.
const A: f64 = 0.625;
const B: f64 = 1.5;

/// The points of `N` neighbouring inputs.
#[inline(always)]
pub fn of_input<V: Vector, const N: usize>([d0, d1, d2, d3, d4, d5]: [V; 6]) -> [V; 6] {
    if N == 1 {
        return [d0; 6];
    }
    if N == 4 {
        return [d0 - d2, d1 + d2, d2 - d1, d3 - d1, d0, d0];
    }
    let (product, sum) = (d0.constant(A * A * B * B), d0.constant(-A * A - B * B));
    let (a_even, a_odd) =
        (d2.mul_add(d0.constant(-B * B), d4), d1.mul_add(d0.constant(-B * B), d3));
    let (b_even, b_odd) =
        (d2.mul_add(d0.constant(-A * A), d4), d1.mul_add(d0.constant(-A * A), d3));
    [
        d0.mul_add(product, d2.mul_add(sum, d4)),
        a_odd.mul_add(d0.constant(A), a_even),
        a_odd.mul_add(d0.constant(-A), a_even),
        b_odd.mul_add(d0.constant(B), b_even),
        b_odd.mul_add(d0.constant(-B), b_even),
        d1.mul_add(product, d3.mul_add(sum, d5)),
    ]
}

/// The `weights` as a polynomial at ±`point`, over `divisor`.
#[inline(always)]
fn at_both<V: Vector>([g0, g1, g2]: [V; 3], point: f64, divisor: f64) -> [V; 2] {
    let even = g2.mul_add(g0.constant(point * point / divisor), g0 * g0.constant(1.0 / divisor));
    [
        g1.mul_add(g0.constant(point / divisor), even),
        g1.mul_add(g0.constant(-point / divisor), even),
    ]
}

/// The points of three weights.
#[inline(always)]
pub fn of_weights<V: Vector, const N: usize>(weights @ [first, _, last]: [V; 3]) -> [V; 6] {
    if N == 1 {
        return [first; 6];
    }
    if N == 4 {
        let [plus, minus] = at_both(weights, 1.0, 2.0);
        return [first, plus, minus, last, first, first];
    }
    let [a_plus, a_minus] = at_both(weights, A, 2.0 * A * A * (A * A - B * B));
    let [b_plus, b_minus] = at_both(weights, B, 2.0 * B * B * (B * B - A * A));
    [first * first.constant(1.0 / (A * A * B * B)), a_plus, a_minus, b_plus, b_minus, last]
}

/// The `N - 2` outputs, from the products of those points.
#[inline(always)]
pub fn to_output<V: Vector, const N: usize>([m0, m1, m2, m3, m4, m5]: [V; 6]) -> [V; 4] {
    if N == 1 {
        return [m0; 4];
    }
    let (a_even, a_odd) = (m1 + m2, m1 - m2);
    if N == 4 {
        return [m0 + a_even, a_odd + m3, m0, m0];
    }
    let (b_even, b_odd) = (m3 + m4, m3 - m4);
    [
        m0 + a_even + b_even,
        a_odd.mul_add(m0.constant(A), b_odd * m0.constant(B)),
        a_even.mul_add(m0.constant(A * A), b_even * m0.constant(B * B)),
        a_odd.mul_add(m0.constant(A * A * A), b_odd.mul_add(m0.constant(B * B * B), m5)),
    ]
}
