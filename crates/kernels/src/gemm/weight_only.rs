//! Products of `f32` inputs with int8 weights, which have a scale for each column.
//!
//! The weights lie by rows, and both they and the scales are followed by [`SPARE`] more.

use super::epilogue::Epilogue;
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch, unrolled};

/// The vectors of columns that are summed side by side.
const WIDTH: usize = 4;
pub const SPARE: usize = WIDTH * MAX_LANES;
/// The columns that are turned into `f32` at a time: a microkernel's, which a microcontroller has little room for.
pub const BAND: usize = if cfg!(target_os = "none") { 4 } else { 64 };

/// A type in which weights for numbers of type `E` are stored.
pub trait Weight<E: Real>: Copy {
    /// Whether its sums must be multiplied by their columns' scales.
    const IS_SCALED: bool;
    fn load<V: Vector<Scalar = E>>(token: V::Token, from: &[Self]) -> V;
}

impl<E: Real> Weight<E> for E {
    const IS_SCALED: bool = false;

    #[inline(always)]
    fn load<V: Vector<Scalar = E>>(token: V::Token, from: &[E]) -> V {
        V::load(token, from)
    }
}

impl Weight<f32> for i8 {
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn load<V: Vector<Scalar = f32>>(token: V::Token, from: &[i8]) -> V {
        let mut lanes = [0.0; MAX_LANES];
        for (lane, &byte) in lanes.iter_mut().zip(&from[..V::LANES]) {
            *lane = byte.into();
        }
        V::load(token, &lanes)
    }
}

/// Some columns of a matrix.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    pub bytes: &'a [i8],
    pub row_step: usize,
    pub scales: &'a [f32],
}

/// Fills `out` with rows of `width` weights in `f32`. That is a whole number of vectors.
pub fn expand(level: Level, columns: Columns<'_>, width: usize, out: &mut [f32]) {
    dispatch!(level, f32, expand_with(columns, width, out));
}

#[inline(always)]
fn expand_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    columns: Columns<'_>,
    width: usize,
    out: &mut [f32],
) {
    for (row, out) in out.chunks_exact_mut(width).enumerate() {
        let bytes = columns.bytes[row * columns.row_step..][..width].chunks_exact(V::LANES);
        for ((bytes, scales), out) in
            bytes.zip(columns.scales.chunks_exact(V::LANES)).zip(out.chunks_exact_mut(V::LANES))
        {
            (i8::load::<V>(token, bytes) * V::load(token, scales)).store(out);
        }
    }
}

/// Writes the sum of the rows, each times its element of `vector`.
pub fn combine_rows(
    level: Level,
    vector: &[f32],
    columns: Columns<'_>,
    epilogue: Epilogue<'_, f32>,
    out: &mut [f32],
) {
    dispatch!(level, f32, combine_rows_with(vector, columns, epilogue, out));
}

#[inline(always)]
fn combine_rows_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    vector: &[f32],
    columns: Columns<'_>,
    epilogue: Epilogue<'_, f32>,
    out: &mut [f32],
) {
    for first in (0..out.len()).step_by(WIDTH * V::LANES) {
        let mut sums = [V::zero(token); WIDTH];
        for (row, &factor) in vector.iter().enumerate() {
            let bytes = &columns.bytes[row * columns.row_step + first..][..WIDTH * V::LANES];
            unrolled!(WIDTH, |index| sums[index] = V::splat(token, factor)
                .mul_add(i8::load(token, &bytes[index * V::LANES..]), sums[index]); 0 1 2 3);
        }
        for (at, sum) in (first..out.len()).step_by(V::LANES).zip(core::hint::black_box(sums)) {
            let bias = V::load_some(token, epilogue.bias.get(at..).unwrap_or_default());
            epilogue.store(
                sum.mul_add(V::load(token, &columns.scales[at..]), bias),
                at,
                &mut out[at..],
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_all, plain_epilogue};

    #[test]
    fn both_kernels_match_plain_loops() {
        for_all(30, |case| {
            let (depth, len) = (case.size(1, 30), case.size(1, 100));
            let bytes: Vec<_> = case
                .values(depth * len + SPARE)
                .iter()
                .map(|value| (value * 127.0) as i8)
                .collect();
            let ([x, scales], [bias, residual, old]) = (
                [depth, len + SPARE].map(|len| case.values(len)),
                [0; 3].map(|_| case.values(len)),
            );
            let weight = |at: usize, column: usize| {
                f64::from(bytes[at * len + column]) * f64::from(scales[column])
            };
            let (columns, epilogue, mut out) = (
                Columns { bytes: &bytes, row_step: len, scales: &scales },
                Epilogue {
                    activation: crate::gemm::epilogue::Activation::None,
                    ..case.epilogue(&bias, &residual)
                },
                old.clone(),
            );
            combine_rows(case.level, &x, columns, epilogue, &mut out);
            let sum = |column| {
                plain_epilogue(
                    epilogue,
                    (0..depth).map(|at| f64::from(x[at]) * weight(at, column)).sum(),
                    column,
                    column,
                    &old,
                )
            };
            case.assert_close(&out, &(0..len).map(sum).collect::<Vec<_>>());

            let mut out = vec![f32::NAN; depth * 32];
            expand(case.level, columns, 32, &mut out);
            case.assert_close(
                &out,
                &(0..depth * 32).map(|at| weight(at / 32, at % 32)).collect::<Vec<_>>(),
            );
        });
    }
}
