//! Softmax and its logarithm, along rows.

use num_traits::Float;

use super::reduce::{Fold, fold_row};
use crate::simd::{Level, Operand, Real, Single, Vector, dispatch, zip};

/// Writes the softmax of each row of `len` numbers, or its logarithm.
pub fn softmax<E: Real>(level: Level, log: bool, len: usize, input: &[E], out: &mut [E]) {
    dispatch!(level, E, softmax_with(log, len, input, out));
}

#[inline(always)]
fn softmax_with<V: Vector>(
    token: V::Token,
    log: bool,
    len: usize,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    for (row, out) in input.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let largest = V::splat(token, fold_row::<V>(token, Fold::Max, row));
        zip::<V, 1>(
            token,
            [Operand::Slice(row)],
            out,
            #[inline(always)]
            |[x]| (x - largest).exp(),
        );
        let total = fold_row::<V>(token, Fold::Sum, out);
        if log {
            let log_total = V::splat(token, Single(total).ln().0);
            zip::<V, 1>(
                token,
                [Operand::Slice(row)],
                out,
                #[inline(always)]
                |[x]| x - largest - log_total,
            );
        } else {
            let scale = V::splat(token, total.recip());
            zip::<V, 1>(
                token,
                [Operand::Output],
                out,
                #[inline(always)]
                |[x]| x * scale,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::for_all;

    #[test]
    fn matches_plain_loops() {
        for_all(50, |case| {
            let (rows, len) = (case.size(0, 4), case.size(1, 70));
            let input: Vec<f32> = case.values(rows * len).iter().map(|x| 5.0 * x + 200.0).collect();
            let mut expected = Vec::new();
            for row in input.chunks(len) {
                let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
                expected.extend(row.iter().map(|&x| f64::from(x).exp() / total));
            }
            let mut out = vec![f32::NAN; input.len()];
            softmax(case.level, false, len, &input, &mut out);
            case.assert_close(&out, &expected);
            softmax(case.level, true, len, &input, &mut out);
            case.assert_close(&out, &expected.iter().map(|p| p.ln()).collect::<Vec<_>>());
        });
    }
}
