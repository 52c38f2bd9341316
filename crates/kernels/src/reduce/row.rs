//! A row of numbers as whole vectors, for kernels that pass over each row a few times.

use super::{Reduction, fold_terms};
use crate::simd::{MAX_LANES, Single, Vector};

/// The vectors of a row of `len` numbers, each named by its offset.
///
/// The last one ends with the row, and so may overlap the one before. Only in a row that is shorter
/// than a vector does it have spare lanes, which `load_some` and `store_some` deal with.
#[derive(Clone, Copy)]
pub(crate) struct Row<V: Vector> {
    token: V::Token,
    len: usize,
    /// The lanes of the last vector that hold numbers which no earlier one does.
    fresh: V::Mask,
}

impl<V: Vector> Row<V> {
    #[inline(always)]
    pub fn new(token: V::Token, len: usize) -> Self {
        let lanes = V::lane_numbers(token);
        let fresh = match len < V::LANES {
            true => lanes.less(lanes.constant(len as f64)),
            false => lanes.constant(((V::LANES - len % V::LANES) % V::LANES) as f64).at_most(lanes),
        };
        Self { token, len, fresh }
    }

    #[inline(always)]
    fn last(self) -> usize {
        self.len.saturating_sub(V::LANES)
    }

    /// Folds `term` of each vector of `rows` into one number.
    #[inline(always)]
    pub fn fold<const N: usize>(
        self,
        fold: Reduction,
        rows: [&[V::Scalar]; N],
        term: impl Fn([V; N]) -> V,
    ) -> V::Scalar {
        let (token, mut last) = (self.token, [V::zero(self.token); N]);
        assert!(rows.iter().all(|row| row.len() >= self.len));
        let before = fold_terms(
            token,
            fold,
            self.last().div_ceil(V::LANES),
            #[inline(always)]
            |index| {
                let mut vectors = [V::zero(token); N];
                for (vector, row) in vectors.iter_mut().zip(rows) {
                    // SAFETY: it starts before the last vector of the row does.
                    *vector = V::load(token, unsafe {
                        row.get_unchecked(index * V::LANES..(index + 1) * V::LANES)
                    });
                }
                term(vectors)
            },
        );
        for (vector, row) in last.iter_mut().zip(rows) {
            *vector = V::load_some(token, &row[self.last()..]);
        }
        let total =
            fold.apply(before, V::select(self.fresh, term(last), before.constant(fold.identity())));
        if fold == Reduction::Sum {
            return total.sum();
        }
        let (mut lanes, mut width) = ([V::Scalar::default(); MAX_LANES], V::LANES / 2);
        total.store(&mut lanes);
        while width > 0 {
            for lane in 0..width {
                lanes[lane] = fold.apply(Single(lanes[lane]), Single(lanes[lane + width])).0;
            }
            width /= 2;
        }
        lanes[0]
    }

    /// Writes `value` of each vector of `rows` to `out`.
    #[inline(always)]
    pub fn map<const N: usize>(
        self,
        rows: [&[V::Scalar]; N],
        out: &mut [V::Scalar],
        value: impl Fn([V; N]) -> V,
    ) {
        let out = &mut out[..self.len];
        for at in (0..self.len).step_by(V::LANES) {
            let (at, mut vectors) = (at.min(self.last()), [V::zero(self.token); N]);
            for (vector, row) in vectors.iter_mut().zip(rows) {
                *vector = V::load_some(self.token, &row[at..self.len]);
            }
            value(vectors).store_some(&mut out[at..]);
        }
    }

    /// Multiplies `row` by `factor`.
    #[inline(always)]
    pub fn scale(self, row: &mut [V::Scalar], factor: V) {
        let last = V::load_some(self.token, &row[self.last()..]) * factor;
        for lanes in row.chunks_exact_mut(V::LANES) {
            (V::load(self.token, lanes) * factor).store(lanes);
        }
        last.store_some(&mut row[self.last()..]);
    }
}
