//! Reading and writing elements at given indices.

use core::ops::Range;

use shapewise_macros::Source;

/// An index that is out of range for its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexError {
    /// The index.
    pub index: i64,
    /// The size of the axis.
    pub size: usize,
}

impl core::fmt::Display for IndexError {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "index {} is out of range for an axis of size {}", self.index, self.size)
    }
}

impl core::error::Error for IndexError {}

#[inline(always)]
fn checked(index: i64, size: usize) -> Result<usize, IndexError> {
    // A negative index becomes larger than any size.
    if (index as u64) < size as u64 { Ok(index as usize) } else { Err(IndexError { index, size }) }
}

pub fn check_indices(indices: &[i64], size: usize) -> Result<(), IndexError> {
    indices.iter().try_for_each(|&index| checked(index, size).map(drop))
}

/// Indices into a tensor of `[outer, size, inner]`, which address one of `[outer, count, inner]`.
/// A *row* is `inner` elements of the latter.
#[derive(Clone, Copy, Debug, Source)]
pub struct Lookup {
    pub size: usize,
    pub count: usize,
    pub inner: usize,
}

impl Lookup {
    /// Splits `len` elements, from row `first` on, by their outer position. Each run comes with the
    /// elements that it may address, and the position of its first row along the axis.
    #[inline(always)]
    fn runs(
        self,
        first: usize,
        len: usize,
    ) -> impl Iterator<Item = (Range<usize>, Range<usize>, usize)> {
        let Self { size, count, inner } = self;
        let mut start = 0;
        core::iter::from_fn(move || {
            (start < len).then(|| {
                let row = first + start / inner;
                let (outer, place) = (row / count, row % count);
                let run = start..len.min(start + (count - place) * inner);
                start = run.end;
                (run, outer * size * inner..(outer + 1) * size * inner, place)
            })
        })
    }

    /// Copies a whole row for each of `count` indices, which must be in range.
    pub fn select<T: Copy>(self, x: &[T], indices: &[i64], first: usize, out: &mut [T]) {
        for (run, block, place) in self.runs(first, out.len()) {
            let (x, indices, out) = (&x[block], &indices[place..], &mut out[run]);
            if self.inner == 1 {
                out.iter_mut().zip(indices).for_each(|(out, &index)| *out = x[index as usize]);
                continue;
            }
            for (out, &index) in out.chunks_exact_mut(self.inner).zip(indices) {
                out.copy_from_slice(&x[index as usize * self.inner..][..self.inner]);
            }
        }
    }

    /// Reads an element for each index. `indices` and `out` start at row `first`.
    pub fn gather<T: Copy>(
        self,
        x: &[T],
        indices: &[i64],
        first: usize,
        out: &mut [T],
    ) -> Result<(), IndexError> {
        for (run, block, _) in self.runs(first, out.len()) {
            let (x, indices, out) = (&x[block], &indices[run.clone()], &mut out[run]);
            if self.inner == 1 {
                for (out, &index) in out.iter_mut().zip(indices) {
                    *out = x[checked(index, x.len())?];
                }
                continue;
            }
            for (out, indices) in
                out.chunks_exact_mut(self.inner).zip(indices.chunks_exact(self.inner))
            {
                for (column, (out, &index)) in out.iter_mut().zip(indices).enumerate() {
                    *out = x[checked(index, self.size)? * self.inner + column];
                }
            }
        }
        Ok(())
    }

    /// Merges each of `values` into the element of `out` at its index, in order.
    pub fn scatter<T: Copy>(
        self,
        indices: &[i64],
        values: &[T],
        merge: impl Fn(T, T) -> T,
        out: &mut [T],
    ) -> Result<(), IndexError> {
        for (run, block, _) in self.runs(0, indices.len()) {
            let (out, columns) = (&mut out[block], (0..self.inner).cycle());
            for ((&index, &value), column) in
                indices[run.clone()].iter().zip(&values[run]).zip(columns)
            {
                let out = &mut out[checked(index, self.size)? * self.inner + column];
                *out = merge(*out, value);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn lookups_from_any_row_match_plain_loops() {
        for_all(30, |case| {
            let [outer, size, count, inner] = [3, 5, 6, 3].map(|most| case.size(1, most));
            let (lookup, x) = (Lookup { size, count, inner }, case.values(outer * size * inner));
            let len = outer * count * inner;
            let indices: Vec<_> = (0..len).map(|_| case.size(0, size - 1) as i64).collect();
            let place = |at: usize, index: i64| {
                (at / (count * inner) * size + index as usize) * inner + at % inner
            };
            let first = case.size(0, outer * count);
            let (rest, mut out) = (first * inner..len, vec![f32::NAN; len - first * inner]);

            lookup.gather(&x, &indices[rest.clone()], first, &mut out).unwrap();
            assert!(rest.clone().map(|at| x[place(at, indices[at])]).eq(out.clone()));
            lookup.select(&x, &indices[..count], first, &mut out);
            assert!(rest.map(|at| x[place(at, indices[at / inner % count])]).eq(out));

            let (values, mut sums, mut expected) = (case.values(len), x.clone(), x);
            lookup.scatter(&indices, &values, |a, b| a + b, &mut sums).unwrap();
            (0..len).for_each(|at| expected[place(at, indices[at])] += values[at]);
            assert_eq!(sums, expected);
        });
    }
}
