//! The stages of a Stockham FFT, which goes back and forth between two buffers and so needs no reordering.
//!
//! Each lane has a transform of its own. A point is a vector of real parts, and then one of imaginary parts.

use core::ops::{Add, Mul, Sub};

use crate::simd::{Vector, unrolled};

/// The factors that have butterflies, in the order of their stages.
const RADICES: [usize; 5] = [4, 2, 3, 5, 7];

/// Whether `len` is a product of those.
pub const fn is_smooth(mut len: usize) -> bool {
    let mut index = 0;
    while index < RADICES.len() && len > 0 {
        if len.is_multiple_of(RADICES[index]) { len /= RADICES[index] } else { index += 1 }
    }
    len == 1
}

#[derive(Clone, Copy)]
pub struct Point<V> {
    pub re: V,
    pub im: V,
}

impl<V: Vector> Point<V> {
    #[inline(always)]
    pub fn splat(token: V::Token, [re, im]: [V::Scalar; 2]) -> Self {
        Self { re: V::splat(token, re), im: V::splat(token, im) }
    }

    #[inline(always)]
    pub fn load(token: V::Token, points: &[V::Scalar], index: usize) -> Self {
        let own = &points[2 * index * V::LANES..][..2 * V::LANES];
        Self { re: V::load(token, own), im: V::load(token, &own[V::LANES..]) }
    }

    #[inline(always)]
    pub fn store(self, points: &mut [V::Scalar], index: usize) {
        let own = &mut points[2 * index * V::LANES..][..2 * V::LANES];
        self.re.store(own);
        self.im.store(&mut own[V::LANES..]);
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    #[inline(always)]
    pub fn scaled(self, factor: V) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// `self + i × other` and `self - i × other`.
    #[inline(always)]
    fn with_turned(self, other: Self) -> (Self, Self) {
        (
            Self { re: self.re - other.im, im: self.im + other.re },
            Self { re: self.re + other.im, im: self.im - other.re },
        )
    }
}

impl<V: Vector> Add for Point<V> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<V: Vector> Sub for Point<V> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<V: Vector> Mul for Point<V> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

/// The transform of `P` points. `roots` are the `P`th roots of unity.
#[inline(always)]
fn butterfly<V: Vector, const P: usize>(x: [Point<V>; P], roots: &[Point<V>; P]) -> [Point<V>; P] {
    let mut y = x;
    match (&x[..], &mut y[..]) {
        (&[a, b], [first, second]) => (*first, *second) = (a + b, a - b),
        (&[a, b, c, d], [first, second, third, fourth]) => {
            (*first, *third) = ((a + c) + (b + d), (a + c) - (b + d));
            (*fourth, *second) = (a - c).with_turned(b - d);
        }
        // Opposite points have conjugate roots, which halves the products.
        _ => {
            for k in 1..=P / 2 {
                y[0] = y[0] + (x[k] + x[P - k]);
                let mut even = x[0] + (x[1] + x[P - 1]).scaled(roots[k].re);
                let mut odd = (x[1] - x[P - 1]).scaled(roots[k].im);
                for j in 2..=P / 2 {
                    even = even + (x[j] + x[P - j]).scaled(roots[j * k % P].re);
                    odd = odd + (x[j] - x[P - j]).scaled(roots[j * k % P].im);
                }
                (y[k], y[P - k]) = even.with_turned(odd);
            }
        }
    }
    y
}

/// Splits each of `stride` interleaved transforms into `P`.
#[inline(always)]
fn stage<V: Vector, const P: usize>(
    token: V::Token,
    twiddles: &[[V::Scalar; 2]],
    stride: usize,
    from: &[V::Scalar],
    to: &mut [V::Scalar],
) {
    let (part, point) = (twiddles.len() / P, 2 * V::LANES);
    assert!(
        stride > 0 && part.is_multiple_of(stride) && from.len().min(to.len()) / point >= P * part
    );
    let mut roots = [Point::<V>::splat(token, twiddles[0]); P];
    unrolled!(P, |k| roots[k] = Point::splat(token, twiddles[k * part]));
    for first in (0..part).step_by(stride) {
        let mut factors = roots;
        unrolled!(P, |k| factors[k] = Point::splat(token, twiddles[k * first]));
        for next in 0..stride {
            let mut x = roots;
            unrolled!(P, |k| {
                let at = (first + next + k * part) * point;
                // SAFETY: `first + next` is under `part`, and `from` has `P` parts.
                x[k] = Point::load(token, unsafe { from.get_unchecked(at..at + point) }, 0);
            });
            let mut y = butterfly(x, &roots);
            if first > 0 {
                unrolled!(P, |k| y[k] = if k == 0 { y[k] } else { y[k] * factors[k] });
            }
            unrolled!(P, |k| {
                let at = (P * first + k * stride + next) * point;
                // SAFETY: that is under `P * (first + stride)`, and `first + stride` is at most `part`.
                y[k].store(unsafe { to.get_unchecked_mut(at..at + point) }, 0);
            });
        }
    }
}

/// Transforms as many points of the first buffer as there are `twiddles`, which is a [smooth](is_smooth) number. The
/// buffers may trade places, so that the first has the result.
#[inline(never)]
pub fn transform<V: Vector>(
    token: V::Token,
    twiddles: &[[V::Scalar; 2]],
    buffers: &mut [&mut [V::Scalar]; 2],
) {
    V::enable(
        token,
        #[inline(always)]
        || {
            let mut stride = 1;
            while let Some(radix) =
                RADICES.into_iter().find(|&radix| (twiddles.len() / stride).is_multiple_of(radix))
            {
                let [from, to] = buffers;
                match radix {
                    4 => stage::<V, 4>(token, twiddles, stride, from, to),
                    2 => stage::<V, 2>(token, twiddles, stride, from, to),
                    3 => stage::<V, 3>(token, twiddles, stride, from, to),
                    5 => stage::<V, 5>(token, twiddles, stride, from, to),
                    _ => stage::<V, 7>(token, twiddles, stride, from, to),
                }
                buffers.swap(0, 1);
                stride *= radix;
            }
        },
    );
}
