//! Weighted sums along one axis, by a table: interpolation, adaptive means, and their gradients.

use shapewise_macros::precompiled;

use crate::simd::{Level, Real, Vector, dispatch};

/// A sparse matrix, with a row for each output position and a column for each of `inputs`.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a, E> {
    pub inputs: usize,
    /// Where each row starts in `sources` and `weights`, and then where the last one ends.
    pub starts: &'a [i32],
    pub sources: &'a [i32],
    pub weights: &'a [E],
}

/// Multiplies the middle axis of `input`, which is `[outer, inputs, inner]`, by `table`.
///
/// `out` holds whole items of `inner` numbers, from item `first` of the result on.
#[precompiled]
pub fn resample<E: Real>(
    level: Level,
    table: Table<'_, E>,
    inner: usize,
    first: usize,
    input: &[E],
    out: &mut [E],
) {
    let level = if inner == 1 { Level::Scalar } else { level };
    dispatch!(level, E, resample_with(table, inner, first, input, out));
}

#[inline(always)]
fn resample_with<V: Vector>(
    token: V::Token,
    table: Table<'_, V::Scalar>,
    inner: usize,
    first: usize,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    /// Vectors that share the cost of reading a tap.
    const BUNDLE: usize = 4;
    let (rows, block) = (table.starts.len() - 1, table.inputs * inner);
    let (mut input, mut row) = (&input[first / rows * block..], first % rows);
    for item in (0..out.len()).step_by(inner) {
        if row == rows {
            (input, row) = (&input[block..], 0);
        }
        let taps = table.starts[row] as usize..table.starts[row + 1] as usize;
        let taps = table.sources[taps.clone()].iter().zip(&table.weights[taps]);
        row += 1;

        let mut at = 0;
        while at + BUNDLE * V::LANES <= inner {
            let mut sums = [V::zero(token); BUNDLE];
            for (&source, &weight) in taps.clone() {
                let values = &input[source as usize * inner + at..][..BUNDLE * V::LANES];
                for (sum, values) in sums.iter_mut().zip(values.chunks_exact(V::LANES)) {
                    *sum = V::load(token, values).mul_add(V::splat(token, weight), *sum);
                }
            }
            let out = &mut out[item + at..][..BUNDLE * V::LANES];
            for (sum, out) in sums.iter().zip(out.chunks_exact_mut(V::LANES)) {
                sum.store(out);
            }
            at += BUNDLE * V::LANES;
        }
        while at < inner {
            let mut sum = V::zero(token);
            for (&source, &weight) in taps.clone() {
                let values = V::load_some(token, &input[source as usize * inner + at..]);
                sum = values.mul_add(V::splat(token, weight), sum);
            }
            // Spare lanes land on the next item, which is written later.
            sum.store_some(&mut out[item + at..]);
            at += V::LANES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn matches_plain_loops() {
        for_all(60, |case| {
            let (outer, inputs, rows) = (case.size(1, 3), case.size(1, 6), case.size(1, 6));
            let inner = [1, case.size(2, 20), case.size(60, 150)][case.size(0, 2)];
            let mut starts = vec![0];
            (0..rows).for_each(|row| starts.push(starts[row] + case.size(0, 4) as i32));
            let weights = case.values(starts[rows] as usize);
            let sources: Vec<_> = weights.iter().map(|_| case.size(0, inputs - 1) as i32).collect();
            let x = case.values(outer * inputs * inner);
            let element = |index: usize| {
                let (block, row) = (index / inner / rows, index / inner % rows);
                let term = |tap: i32| {
                    let item = block * inputs + sources[tap as usize] as usize;
                    f64::from(weights[tap as usize]) * f64::from(x[item * inner + index % inner])
                };
                (starts[row]..starts[row + 1]).map(term).sum()
            };
            let first = case.size(0, outer * rows - 1);
            let expected: Vec<f64> = (first * inner..outer * rows * inner).map(element).collect();
            let mut out = vec![f32::NAN; expected.len()];
            let table = Table { inputs, starts: &starts, sources: &sources, weights: &weights };
            resample(case.level, table, inner, first, &x, &mut out);
            case.assert_close(&out, &expected);
        });
    }
}
