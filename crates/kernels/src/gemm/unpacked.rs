//! Products whose rhs changes with each call. It is packed a block at a time, which is then used while it is in the cache.

use core::ops::Range;

use super::epilogue::{Activation, Epilogue};
use super::gemv::{combine_rows, dot_rows};
use super::packing::{Matrix, Panels, pack};
use super::{Block, Gemm, Lhs, multiply};
use crate::simd::{Level, MAX_LANES, Real, Single};

/// The terms and the columns of a block: on a host, and on a microcontroller.
const BLOCKS: [[usize; 2]; 2] = [[256, 64], [32, MAX_LANES]];
const BLOCK: [usize; 2] = BLOCKS[cfg!(target_os = "none") as usize];
/// For so few rows, packing would take longer than it saves.
const FEW_ROWS: usize = 24;

/// The scratch for an rhs of this size, on this machine or on any `firmware`.
pub const fn scratch_len([depth, columns]: [usize; 2], firmware: bool) -> usize {
    let [terms, width] = if firmware { BLOCKS[1] } else { BLOCK };
    Panels::<f32>::packed_len(
        if depth == 0 {
            1
        } else if depth < terms {
            depth
        } else {
            terms
        },
        if columns < width { columns } else { width },
    )
}

/// Writes these `rows` of `lhs * rhs` to rows of `out` that are `step` apart. The bits do not depend on which rows those are.
pub fn product<E: Real>(
    level: Level,
    (lhs, rows): (Lhs<'_, E>, Range<usize>),
    (rhs, epilogue): (Matrix<'_, E>, Epilogue<'_, E>),
    scratch: &mut [E],
    (out, step): (&mut [E], usize),
) {
    let (depth, [terms, width]) = (rhs.rows, BLOCK);
    if rows.is_empty() || rhs.columns == 0 {
        return;
    }
    if lhs.rows.len() == 1
        && depth > 0
        && lhs.depth.is_dense()
        && rhs.row_step.min(rhs.column_step) == 1
        && rhs.row_step.max(rhs.column_step) > 1
    {
        return of_vector(
            level,
            &lhs.data[..depth],
            (rhs, epilogue),
            scratch,
            &mut out[..rhs.columns],
        );
    }
    let terms = depth.div_ceil(depth.div_ceil(terms).max(1));
    for first in (0..depth.max(1)).step_by(terms.max(1)) {
        let part = first..depth.min(first + terms);
        let activation = if part.end == depth { epilogue.activation } else { Activation::None };
        for column in (0..rhs.columns).step_by(width) {
            let block =
                rhs.row_range(part.clone()).column_range(column..rhs.columns.min(column + width));
            let as_it_lies = if rows.len() <= FEW_ROWS {
                Panels::readable(block)
            } else {
                Panels::in_place(block)
            };
            let rhs = as_it_lies.unwrap_or_else(|| {
                pack(level, block, scratch);
                Panels::packed(scratch, block.rows, block.columns)
            });
            let start =
                if first == 0 { epilogue.skip(column, column) } else { Epilogue::ADD_TO_OUTPUT };
            let gemm = Gemm { lhs, rhs, epilogue: Epilogue { activation, ..start } };
            multiply(
                level,
                &gemm,
                Block { rows: rows.clone(), depth: part.clone() },
                &mut out[column..],
                step,
            );
        }
    }
}

/// The product of one row, which reads each element of `rhs` once.
fn of_vector<E: Real>(
    level: Level,
    vector: &[E],
    (rhs, epilogue): (Matrix<'_, E>, Epilogue<'_, E>),
    scratch: &mut [E],
    out: &mut [E],
) {
    if rhs.column_step == 1 {
        return combine_rows(level, vector, rhs, epilogue, out);
    }
    for (first, out) in (0..).step_by(MAX_LANES).zip(out.chunks_mut(MAX_LANES)) {
        let sums = &mut scratch[..out.len()];
        dot_rows(level, rhs.column_range(first..first + out.len()).transposed(), vector, sums);
        for ((column, &sum), out) in (first..).zip(&*sums).zip(out.chunks_mut(1)) {
            epilogue.store(
                Single(sum + epilogue.bias.get(column).copied().unwrap_or_default()),
                column,
                out,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::epilogue::Residual;
    use crate::testing::for_all;

    #[test]
    fn matches_plain_loops_however_its_rows_are_shared() {
        for_all(60, |case| {
            let (rows, columns) = ([1, case.size(2, 40)][case.size(0, 3).min(1)], case.size(1, 90));
            let depth = [case.size(0, 9), case.size(250, 300)][case.size(0, 1)];
            let [a, b, bias, residual] = [rows * depth, depth * columns, columns, rows * columns]
                .map(|len| case.values(len));
            let [lhs, rhs] =
                [(&a, rows, depth), (&b, depth, columns)].map(|(data, rows, columns)| {
                    match case.size(0, 1) {
                        0 => Matrix::row_major(data, rows, columns),
                        _ => Matrix::row_major(data, columns, rows).transposed(),
                    }
                });
            let at = |own: Matrix<'_, f32>, row: usize, column: usize| {
                f64::from(own.data[row * own.row_step + column * own.column_step])
            };
            let plain = |index: usize| {
                let sum: f64 = (0..depth)
                    .map(|term| at(lhs, index / columns, term) * at(rhs, term, index % columns))
                    .sum();
                (sum + f64::from(bias[index % columns]) + f64::from(residual[index])).max(0.0)
            };
            let epilogue = Epilogue {
                bias: &bias,
                residual: Residual::Slice(&residual),
                activation: Activation::Relu,
            };
            let [whole, shared] = [0, case.size(0, rows)].map(|cut| {
                let (mut scratch, mut out) = (
                    vec![f32::NAN; scratch_len([depth, columns], false)],
                    vec![f32::NAN; rows * columns],
                );
                for part in [0..cut, cut..rows] {
                    let start = part.start * columns;
                    product(
                        case.level,
                        (lhs.into(), part),
                        (rhs, epilogue.skip(0, start)),
                        &mut scratch,
                        (&mut out[start..], columns),
                    );
                }
                out
            });
            case.assert_close(&whole, &Vec::from_iter((0..rows * columns).map(plain)));
            assert_eq!(whole, shared);
        });
    }
}
