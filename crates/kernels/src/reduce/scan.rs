//! Running sums and products along the middle axis of `[outer, len, inner]`.

use core::num::Wrapping;
use core::ops::{Add, Mul};

use shapewise_macros::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Running {
    Sum,
    Product,
    /// `y[i] = factors[i] * y[i - 1] + x[i]`, of which the gradient of a product is made.
    Linear,
}

/// A number with a type in which long chains of it stay accurate, or wrap around.
pub trait Accumulated: Copy {
    type Total: Copy + Default + Add<Output = Self::Total> + Mul<Output = Self::Total>;
    fn widen(self) -> Self::Total;
    fn narrow(total: Self::Total) -> Self;

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self::narrow(self.widen() + other.widen())
    }
}

macro_rules! accumulated {
    ($($type:ty, $total:ty, $widen:expr, $narrow:expr;)*) => {$(
        impl Accumulated for $type {
            type Total = $total;

            #[inline(always)]
            fn widen(self) -> $total {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(total: $total) -> Self {
                $narrow(total)
            }
        }
    )*};
}

accumulated! {
    f32, f64, f64::from, |total| total as f32;
    f64, f64, f64::from, f64::from;
    i64, Wrapping<i64>, Wrapping, |total: Wrapping<i64>| total.0;
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Scan {
    pub running: Running,
    /// From the last item to the first.
    pub reversed: bool,
    pub len: usize,
    pub inner: usize,
}

impl Scan {
    /// `factors` is read only by [`Running::Linear`].
    pub fn apply<T: Accumulated>(self, x: &[T], factors: &[T], out: &mut [T]) {
        match self.running {
            Running::Sum => self.chain(x, |total, at| total + x[at].widen(), out),
            Running::Product => self.chain(x, |total, at| total * x[at].widen(), out),
            Running::Linear => {
                self.chain(x, |total, at| factors[at].widen() * total + x[at].widen(), out)
            }
        }
    }

    #[inline(always)]
    fn chain<T: Accumulated>(
        self,
        x: &[T],
        next: impl Fn(T::Total, usize) -> T::Total,
        out: &mut [T],
    ) {
        /// Columns at a time: whole cache lines, and little of a microcontroller's stack.
        const BAND: usize = 32;
        let (Self { reversed, len, inner, .. }, mut totals) = (self, [T::Total::default(); BAND]);
        if inner == 1 && !reversed {
            for (start, out) in (0..).step_by(len).zip(out.chunks_exact_mut(len)) {
                let mut total = x[start].widen();
                out[0] = x[start];
                for (at, out) in (start + 1..).zip(&mut out[1..]) {
                    total = next(total, at);
                    *out = T::narrow(total);
                }
            }
            return;
        }
        for block in (0..out.len()).step_by(len * inner) {
            for column in (0..inner).step_by(BAND) {
                let totals = &mut totals[..BAND.min(inner - column)];
                for step in 0..len {
                    let start =
                        block + column + inner * if reversed { len - 1 - step } else { step };
                    for (at, total) in (start..).zip(totals.iter_mut()) {
                        *total = if step == 0 { x[at].widen() } else { next(*total, at) };
                        out[at] = T::narrow(*total);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn matches_plain_loops() {
        for_all(20, |case| {
            let [outer, len, inner] =
                [2, 9, [1, 70][case.size(0, 1)]].map(|most| case.size(1, most));
            let [x, factors] = [0; 2].map(|_| case.values(outer * len * inner));
            let running = [Running::Sum, Running::Product, Running::Linear][case.size(0, 2)];
            let reversed = case.size(0, 1) == 1;
            let plain = |at: usize| {
                let (place, start) = (at / inner % len, at - at / inner % len * inner);
                let steps: Vec<_> =
                    if reversed { (place..len).rev().collect() } else { (0..=place).collect() };
                let first = f64::from(u8::from(running == Running::Product));
                steps.iter().map(|step| start + step * inner).fold(first, |total, at| match running
                {
                    Running::Sum => total + f64::from(x[at]),
                    Running::Product => total * f64::from(x[at]),
                    Running::Linear => total * f64::from(factors[at]) + f64::from(x[at]),
                })
            };
            let mut out = vec![f32::NAN; x.len()];
            Scan { running, reversed, len, inner }.apply(&x, &factors, &mut out);
            case.assert_close(&out, &(0..x.len()).map(plain).collect::<Vec<_>>());
        });
    }
}
