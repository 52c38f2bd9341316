//! One number as a vector: for `f64`, and for processors without SIMD.

use core::ops::{Add, Div, Mul, Neg, Sub};

use super::math::elementary_functions;
use super::{Level, Real, Vector};

/// A vector of one lane.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Single<E>(pub E);

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<E: Real> $operator for Single<E> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<E: Real> Neg for Single<E> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

// These come from `libm`: the results of the system's library vary with the CPU.
macro_rules! from_libm {
    ($($name:ident($($other:ident)?) $narrow:ident $wide:ident;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)?) -> Self {
            Self(E::either(
                [self.0 $(, $other.0)?],
                |[own $(, $other)?]| libm::$narrow(own $(, $other)?),
                |[own $(, $other)?]| libm::$wide(own $(, $other)?),
            ))
        }
    )*};
}

impl<E: Real> Vector for Single<E> {
    type Scalar = E;
    type Token = ();
    type Mask = bool;
    type Indices = i32;

    const LANES: usize = 1;
    const REGISTERS: usize = 32;

    elementary_functions!(from_libm);
    from_libm! {
        floor() floorf floor;
        ceil() ceilf ceil;
        round() rintf rint;
        copysign(sign) copysignf copysign;
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }
    /// It is what is left when no level's vector is selected.
    #[inline(always)]
    fn select_at(_: Level) -> Option<()> {
        None
    }
    #[inline(always)]
    fn enable<R>((): (), code: impl FnOnce() -> R) -> R {
        code()
    }
    #[inline(always)]
    fn token(self) {}
    #[inline(always)]
    fn splat((): (), value: E) -> Self {
        Self(value)
    }
    #[inline(always)]
    fn load((): (), from: &[E]) -> Self {
        Self(from[0])
    }
    #[inline(always)]
    fn store(self, to: &mut [E]) {
        to[0] = self.0;
    }
    #[inline(always)]
    fn load_some((): (), from: &[E]) -> Self {
        Self(if let [first, ..] = *from { first } else { E::zero() })
    }
    #[inline(always)]
    fn store_some(self, to: &mut [E]) {
        if let [first, ..] = to {
            *first = self.0;
        }
    }
    /// Rounds twice: without an FMA instruction, rounding once is a slow library call.
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }
    #[inline(always)]
    fn largest(self) -> E {
        self.0
    }
    #[inline(always)]
    fn sum(self) -> E {
        self.0
    }
    #[inline(always)]
    fn less(self, other: Self) -> bool {
        self.0 < other.0
    }
    #[inline(always)]
    fn at_most(self, other: Self) -> bool {
        self.0 <= other.0
    }
    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self.0 == other.0
    }
    #[inline(always)]
    fn is_nan(self) -> bool {
        self.0.is_nan()
    }
    #[inline(always)]
    fn select(mask: bool, yes: Self, no: Self) -> Self {
        if mask { yes } else { no }
    }
    #[inline(always)]
    fn splat_index((): (), index: i32) -> i32 {
        index
    }
    #[inline(always)]
    fn select_index(mask: bool, yes: i32, no: i32) -> i32 {
        if mask { yes } else { no }
    }
    #[inline(always)]
    fn store_indices(index: i32, to: &mut [i32]) {
        to[0] = index;
    }
}
