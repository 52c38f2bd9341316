//! Steps along the middle axis of an input that is stored as `[outer, len, inner]`.

use shapewise_macros::{Source, step};

use super::{Accumulated, Context, Metric, Reduction, Scan};
use crate::elementwise::plain;
use crate::reduce;
use crate::reduce::sort::{self, Keyed};
use crate::reduce::{pairwise, softmax};
use crate::simd::Real;

#[derive(Clone, Copy, Debug, Source)]
pub struct Reduce {
    pub reduction: Reduction,
    pub len: usize,
    pub inner: usize,
}

/// The elements that [`Reduce`] takes.
pub trait Reduced: Sized {
    fn fold(step: &Reduce, context: Context, x: &[Self], out: &mut [Self]);
}

impl Reduced for f32 {
    fn fold(step: &Reduce, context: Context, x: &[f32], out: &mut [f32]) {
        reduce::middle(context.level, step.reduction, x, step.inner, out);
    }
}

impl Reduced for i64 {
    fn fold(step: &Reduce, _: Context, x: &[i64], out: &mut [i64]) {
        plain::fold_integers(step.reduction, x, step.len, step.inner, out);
    }
}

#[step(unit = self.inner, cost = len.saturating_mul(self.len) / 2)]
impl Reduce {
    pub fn run<T: Reduced>(&self, context: Context, x: &[T], out: &mut [T]) {
        T::fold(self, context, &x[context.start * self.len..][..out.len() * self.len], out);
    }
}

#[step(unit = self.len * self.inner)]
impl Scan {
    pub fn run<T: Accumulated>(&self, context: Context, x: &[T], factors: &[T], out: &mut [T]) {
        self.apply(&x[context.start..], &factors[context.start..], out);
    }
}

/// The positions of each row's elements, of which the first `keep` are in sorted order.
#[derive(Clone, Copy, Debug, Source)]
pub struct ArgSort {
    pub descending: bool,
    pub keep: usize,
    pub len: usize,
}

#[step(unit = self.len, cost = len.saturating_mul(40))]
impl ArgSort {
    pub fn run<T: Keyed>(&self, context: Context, x: &[T], out: &mut [i64]) {
        for (row, out) in
            x[context.start..].chunks_exact(self.len).zip(out.chunks_exact_mut(self.len))
        {
            sort::order(row, self.descending, self.keep, out);
        }
    }
}

/// Measures each row of `[batch, rows, depth]` against each of `[batch, others, depth]`.
#[derive(Clone, Copy, Debug, Source)]
pub struct PairwiseDistance {
    pub metric: Metric,
    pub rows: usize,
    pub others: usize,
    pub depth: usize,
}

#[step(unit = self.others, cost = len.saturating_mul(self.depth / 4 + 8))]
impl PairwiseDistance {
    pub fn run<E: Real>(&self, context: Context, a: &[E], b: &[E], power: &[E], out: &mut [E]) {
        let Self { metric, rows, others, depth } = *self;
        for (row, out) in context.items(out, others).zip(out.chunks_exact_mut(others)) {
            let (a, b) = (&a[row * depth..][..depth], &b[row / rows * others * depth..]);
            pairwise::distances(context.level, metric, power[0], a, b, out);
        }
    }
}

/// The position of each extreme.
#[derive(Clone, Copy, Debug, Source)]
pub struct ArgReduce {
    pub reduction: Reduction,
    pub len: usize,
    pub inner: usize,
}

#[step]
impl ArgReduce {
    pub fn run<T: PartialOrd + Copy>(&self, context: Context, x: &[T], out: &mut [i64]) {
        plain::arg_reduce(
            self.reduction,
            &x[context.start * self.len..],
            self.len,
            self.inner,
            out,
        );
    }
}

/// Along the innermost axis.
#[derive(Clone, Copy, Debug, Source)]
pub struct Softmax {
    pub log: bool,
    pub len: usize,
}

#[step(unit = self.len, cost = len.saturating_mul(6))]
impl Softmax {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        softmax::softmax(context.level, self.log, self.len, &x[context.start..], out);
    }
}
