//! A strip of so few columns that a vector of them would be mostly empty. Its lanes are neighbouring terms instead.

use super::blocked::BLOCK_DEPTH;
use super::microkernel::{Factors, Target};
use crate::simd::{Single, Vector, unrolled};

const COLUMNS: usize = 4;

/// Whether that is quicker, as each sum ends by adding up its lanes. The rows play no part, as threads share them.
#[inline(always)]
pub fn suits<V: Vector>(factors: &Factors<'_, V::Scalar>, columns: usize, depth: usize) -> bool {
    columns <= COLUMNS.min(V::LANES / 4)
        && (factors.lhs_step == 1 && factors.terms.is_empty())
        && depth >= (1 + columns) * V::LANES / 2
}

/// Computes and stores a strip that it [`suits`].
#[inline(always)]
pub fn strip<V: Vector>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    target: Target<'_, V::Scalar>,
) {
    match target.columns {
        1 => of_columns::<V, 1>(token, factors, target),
        2 if const { V::LANES >= 8 } => of_columns::<V, 2>(token, factors, target),
        _ if const { V::LANES >= 16 } => of_columns::<V, COLUMNS>(token, factors, target),
        _ => unreachable!("a shorter vector takes fewer columns"),
    }
}

#[inline(never)] // so that only this strip has its table on the stack
fn of_columns<V: Vector, const WIDTH: usize>(
    token: V::Token,
    factors: &Factors<'_, V::Scalar>,
    target: Target<'_, V::Scalar>,
) {
    V::enable(
        token,
        #[inline(always)]
        || {
            let Target { out, step, rows, columns, epilogue } = target;
            let depth = factors.runs.iter().map(|run| run.len).sum();
            let mut transposed = [[V::Scalar::default(); BLOCK_DEPTH]; WIDTH];
            for (column, own) in transposed[..columns].iter_mut().enumerate() {
                for (term, own) in own[..depth].iter_mut().enumerate() {
                    *own = factors.rhs[term * factors.rhs_step + column];
                }
            }
            let bias: [_; WIDTH] = core::array::from_fn(|column| {
                epilogue.bias.get(column).copied().unwrap_or_default()
            });
            for (row, &start) in factors.rows[..rows].iter().enumerate() {
                let (mut sums, mut first) = ([V::zero(token); WIDTH], 0);
                for run in factors.runs {
                    let lhs = &factors.lhs[start + run.offset..][..run.len];
                    let rhs: [_; WIDTH] =
                        core::array::from_fn(|column| &transposed[column][first..][..run.len]);
                    macro_rules! add {
                        ($load:ident, $terms:expr) => {{
                            let values = V::$load(token, &lhs[$terms]);
                            unrolled!(WIDTH, |column| {
                                sums[column] = values.mul_add(V::$load(token, &rhs[column][$terms]), sums[column]);
                            }; 0 1 2 3);
                        }};
                    }
                    let mut term = 0;
                    while term + V::LANES <= run.len {
                        add!(load, term..term + V::LANES);
                        term += V::LANES;
                    }
                    if term < run.len {
                        add!(load_some, term..);
                    }
                    first += run.len;
                }
                unrolled!(WIDTH, |column| if column < columns {
                    let (at, sum) = (row * step + column, sums[column].sum() + bias[column]);
                    epilogue.store(Single(sum), at, &mut out[at..=at]);
                }; 0 1 2 3);
            }
        },
    );
}
