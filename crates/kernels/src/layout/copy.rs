//! Copies between layouts.

use shapewise_macros::precompiled;

use super::strided::StridedIndex;
use crate::gemm::packing::Matrix;
use crate::simd::{Level, Real, Vector, dispatch};

/// The length of `strided`'s innermost loop, if [`gather`] does better to run the next one inside it.
/// It can when it is given whole runs.
pub fn short_run(strided: &StridedIndex) -> Option<usize> {
    let &[.., (rows, _), (columns, _)] = strided.loops() else { return None };
    ((1..8).contains(&columns) && rows > columns).then_some(columns)
}

fn gather_short_runs<T: Copy>(
    from: &[T],
    strided: &StridedIndex,
    first_run: usize,
    mut out: &mut [T],
) {
    /// Few enough that the output stays in the cache from one column to the next.
    const ROWS: usize = 1024;
    let [outer @ .., (columns, step)] = strided.loops() else { return };
    let outer = StridedIndex::new(outer);
    let mut cursor = outer.at(first_run);
    while !out.is_empty() {
        let (offset, rows) = cursor.run(ROWS.min(out.len() / columns));
        let (block, rest) = out.split_at_mut(rows * columns);
        if (*columns, outer.step()) == (3, 1) {
            interleave_colours(&from[offset..], *step, block.as_chunks_mut().0);
        } else if (*columns, outer.step()) == (2, 1) && !cfg!(target_os = "none") {
            let halves = from[offset..].iter().zip(&from[offset + step..][..rows]);
            block
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(halves)
                .for_each(|(pair, (&a, &b))| *pair = [a, b]);
        } else {
            for column in 0..*columns {
                let from = &from[offset + column * step..];
                for (row, to) in block.chunks_exact_mut(*columns).enumerate() {
                    to[column] = from[row * outer.step()];
                }
            }
        }
        out = rest;
    }
}

/// From three planes that are `step` apart to pixels, in a loop that the compiler vectorises.
fn interleave_colours<T: Copy>(planes: &[T], step: usize, pixels: &mut [[T; 3]]) {
    let colours = planes.iter().zip(&planes[step..]).zip(&planes[2 * step..][..pixels.len()]);
    Level::best().vectorise(
        #[inline(always)]
        move || {
            for (pixel, ((&red, &green), &blue)) in pixels.iter_mut().zip(colours) {
                *pixel = [red, green, blue];
            }
        },
    );
}

/// Whether [`copy_runs`] is quicker than a call to `memcpy` for each run. A microcontroller has no room for it.
pub const fn is_short<T>(len: usize) -> bool {
    !cfg!(target_os = "none") && len * size_of::<T>() <= 256
}

/// Copies `count` [short](is_short) runs of `len` elements. Those of each side lie its step apart.
pub fn copy_runs<T: Copy>(
    count: usize,
    len: usize,
    (from, from_step): (&[T], usize),
    (to, to_step): (&mut [T], usize),
) {
    // Two pieces of a fixed size, which may overlap, need no call and no loop.
    macro_rules! in_two_pieces {
        ($($piece:literal)*) => {$(
            if const { is_short::<T>($piece) } && len >= $piece {
                return (0..count).for_each(|run| {
                    let (from, to) = (&from[run * from_step..][..len], &mut to[run * to_step..][..len]);
                    to[..$piece].copy_from_slice(&from[..$piece]);
                    to[len - $piece..].copy_from_slice(&from[len - $piece..]);
                });
            }
        )*};
    }
    assert!(is_short::<T>(len));
    in_two_pieces!(128 64 32 16 8 4 2 1);
}

/// Fills `out` with the elements of `from` that `strided` visits, from its `first` position on.
pub fn gather<T: Copy>(from: &[T], strided: &StridedIndex, first: usize, mut out: &mut [T]) {
    if let [outer @ .., (run @ 1.., 1)] = strided.loops()
        && is_short::<T>(*run)
        && out.len() >= 8 * run
        && first.is_multiple_of(*run)
        && out.len().is_multiple_of(*run)
    {
        let outer = StridedIndex::new(outer);
        let mut cursor = outer.at(first / run);
        while !out.is_empty() {
            let (offset, count) = cursor.run(out.len() / run);
            let to = out.split_off_mut(..count * run).unwrap_or_default();
            copy_runs(count, *run, (&from[offset..], outer.step()), (to, *run));
        }
        return;
    }
    if let Some(run) = short_run(strided)
        && first.is_multiple_of(run)
        && out.len().is_multiple_of(run)
    {
        return gather_short_runs(from, strided, first / run, out);
    }
    let (mut cursor, step) = (strided.at(first), strided.step());
    while !out.is_empty() {
        let (offset, len) = cursor.run(out.len());
        let (run, rest) = out.split_at_mut(len);
        match step {
            0 => run.fill(from[offset]),
            1 => run.copy_from_slice(&from[offset..][..len]),
            _ => {
                let from = &from[offset..=offset + (len - 1) * step];
                run.iter_mut().zip(from.chunks(step)).for_each(|(to, from)| *to = from[0]);
            }
        }
        out = rest;
    }
}

/// Copies `from` to rows of `out` that are `out_step` apart. It is quick if `from` lies by columns.
#[precompiled]
pub fn transpose<E: Real>(level: Level, from: Matrix<'_, E>, out: &mut [E], out_step: usize) {
    dispatch!(level, E, transpose_with(from, out, out_step));
}

/// Transposes as many row-major matrices of `sizes` as `out` holds.
#[precompiled]
pub fn transpose_each<E: Real>(level: Level, sizes: [usize; 2], from: &[E], out: &mut [E]) {
    dispatch!(level, E, transpose_each_with(sizes, from, out));
}

#[inline(always)]
fn transpose_each_with<V: Vector>(
    token: V::Token,
    [rows, columns]: [usize; 2],
    from: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    for (from, out) in from.chunks_exact(rows * columns).zip(out.chunks_exact_mut(rows * columns)) {
        if !(rows | columns).is_multiple_of(4) {
            transpose_with::<V>(
                token,
                Matrix::row_major(from, rows, columns).transposed(),
                out,
                rows,
            );
            continue;
        }
        let (fours, step) = (from.as_chunks::<4>().0, columns / 4);
        for row in 0..rows / 4 {
            for column in 0..step {
                let at = 4 * row * step + column;
                let block =
                    [&fours[at], &fours[at + step], &fours[at + 2 * step], &fours[at + 3 * step]];
                V::transpose4(token, block, &mut out[4 * (column * rows + row)..], rows);
            }
        }
    }
}

#[inline(always)]
pub(crate) fn transpose_with<V: Vector>(
    token: V::Token,
    from: Matrix<'_, V::Scalar>,
    out: &mut [V::Scalar],
    out_step: usize,
) {
    /// Rows per pass: a cache line of each column.
    const BAND: usize = 16;
    let Matrix { data, rows, columns, row_step, column_step } = from;
    let whole_rows = if row_step == 1 { rows - rows % 4 } else { 0 };
    let whole_columns = columns - columns % 4;
    for band in (0..whole_rows).step_by(BAND) {
        let len = BAND.min(whole_rows - band);
        for column in (0..whole_columns).step_by(4) {
            let line =
                |index: usize| data[(column + index) * column_step + band..][..len].as_chunks().0;
            let lines = line(0).iter().zip(line(1)).zip(line(2)).zip(line(3));
            for (block, (((a, b), c), d)) in lines.enumerate() {
                let to = &mut out[(band + 4 * block) * out_step + column..];
                V::transpose4(token, [a, b, c, d], to, out_step);
            }
        }
    }
    for column in 0..columns {
        let done = if column < whole_columns { whole_rows } else { 0 };
        for row in done..rows {
            out[row * out_step + column] = data[row * row_step + column * column_step];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn each_matrix_is_transposed() {
        for_all(20, |case| {
            let [rows, columns] = [0; 2].map(|_| case.size(1, 5) * [1, 4, 4][case.size(0, 2)]);
            let (len, from) = (rows * columns, case.values(3 * rows * columns));
            let mut out = vec![f32::NAN; from.len()];
            transpose_each(case.level, [rows, columns], &from, &mut out);
            let at = |index: usize| {
                from[index / len * len + index % rows * columns + index % len / rows]
            };
            assert_eq!(out, (0..from.len()).map(at).collect::<Vec<_>>());
        });
    }

    #[test]
    fn both_copies_match_plain_loops() {
        for_all(80, |case| {
            let (rows, columns) = (case.size(1, 40), case.size(1, 20));
            let (row_step, column_step) = (case.size(0, 2), [0, 1, 2 * rows + 1][case.size(0, 2)]);
            let data = case.values((rows - 1) * row_step + (columns - 1) * column_step + 1);
            let at = |index| data[index / columns * row_step + index % columns * column_step];
            let expected: Vec<f32> = (0..rows * columns).map(at).collect();

            let mut out = vec![f32::NAN; rows * columns];
            transpose(
                case.level,
                Matrix { data: &data, rows, columns, row_step, column_step },
                &mut out,
                columns,
            );
            assert_eq!(out, expected);

            let first = case.size(0, rows * columns);
            out.fill(f32::NAN);
            gather(
                &data,
                &StridedIndex::new(&[(rows, row_step), (columns, column_step)]),
                first,
                &mut out[first..],
            );
            assert_eq!(out[first..], expected[first..]);
        });
    }
}
