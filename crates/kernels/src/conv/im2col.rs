//! Copying out each window, and adding windows back, for planes that are stored one by one.

use core::ops::Range;

use shapewise_macros::precompiled;

use super::geometry::{Geometry, Span};
use crate::simd::Real;

/// The windows whose `tap` lies inside an axis, and the input under the first of them.
fn inside(span: &Span, input: usize, output: usize, tap: usize) -> (Range<usize>, usize) {
    let (offset, before) = (tap * span.dilation, span.padding[0]);
    let windows_before =
        |limit: usize| limit.saturating_sub(offset).div_ceil(span.stride).min(output);
    let windows = windows_before(before)..windows_before(before + input);
    let first = if windows.is_empty() { 0 } else { windows.start * span.stride + offset - before };
    (windows, first)
}

/// Calls `visit` with each run of windows whose `tap` is inside the plane, and its first pixel.
#[inline(always)]
fn for_each_run(geometry: &Geometry, tap: usize, mut visit: impl FnMut(Range<usize>, usize)) {
    let Geometry { input, output, windows: spans @ [along_z, along_y, along_x] } = geometry;
    let row = tap / along_x.kernel;
    let taps = [row / along_y.kernel, row % along_y.kernel, tap % along_x.kernel];
    let [(planes, z), (rows, y), (columns, x)] =
        [0, 1, 2].map(|axis| inside(&spans[axis], input[axis], output[axis], taps[axis]));
    for (plane, z) in planes.zip((z..input[0]).step_by(along_z.stride)) {
        for (row, y) in rows.clone().zip((y..input[1]).step_by(along_y.stride)) {
            let line = (plane * output[1] + row) * output[2];
            visit(line + columns.start..line + columns.end, (z * input[1] + y) * input[2] + x);
        }
    }
}

/// Makes each plane of `input` into a row per tap, with a column per window.
#[precompiled]
pub fn unfold<E: Real>(geometry: &Geometry, input: &[E], out: &mut [E]) {
    let (taps, stride) = (geometry.taps(), geometry.windows[2].stride);
    for (row, out) in out.chunks_exact_mut(geometry.output_pixels()).enumerate() {
        let (plane, mut done) = (&input[row / taps * geometry.input_pixels()..], 0);
        for_each_run(geometry, row % taps, |run, pixel| {
            out[done..run.start].iter_mut().for_each(|out| *out = E::zero());
            done = run.end;
            let (out, from) = (&mut out[run], &plane[pixel..]);
            match stride {
                1 => out.copy_from_slice(&from[..out.len()]),
                _ => out.iter_mut().zip(from.chunks(stride)).for_each(|(out, from)| *out = from[0]),
            }
        });
        out[done..].fill(E::zero());
    }
}

/// The gradient of [`unfold`]: sums each of `rows` where it came from.
#[precompiled]
pub fn fold<E: Real>(geometry: &Geometry, rows: &[E], out: &mut [E]) {
    let (taps, stride) = (geometry.taps(), geometry.windows[2].stride);
    let mut rows = rows.chunks_exact(geometry.output_pixels());
    for plane in out.chunks_exact_mut(geometry.input_pixels()) {
        plane.fill(E::zero());
        for (tap, row) in rows.by_ref().take(taps).enumerate() {
            for_each_run(geometry, tap, |run, pixel| {
                let (to, from) = (&mut plane[pixel..], &row[run]);
                match stride {
                    1 => to.iter_mut().zip(from).for_each(|(sum, &value)| *sum += value),
                    _ => to.chunks_mut(stride).zip(from).for_each(|(sum, &value)| sum[0] += value),
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_all, plain_taps};

    #[test]
    fn both_ways_match_plain_loops() {
        for_all(60, |case| {
            let (geometry, planes) = (case.geometry(false), case.size(1, 3));
            let (windows, taps) = (geometry.output_pixels(), geometry.taps());
            let x = case.values(planes * geometry.input_pixels());
            let rows = case.values(planes * taps * windows);
            let (mut unfolded, mut folded) = (vec![0.0; rows.len()], vec![0.0; x.len()]);
            for (output, tap, input) in plain_taps(&geometry, planes) {
                let at = (output / windows * taps + tap) * windows + output % windows;
                unfolded[at] = f64::from(x[input]);
                folded[input] += f64::from(rows[at]);
            }
            let (mut out, mut back) = (vec![f32::NAN; rows.len()], vec![f32::NAN; x.len()]);
            unfold(&geometry, &x, &mut out);
            fold(&geometry, &rows, &mut back);
            case.assert_close(&out, &unfolded);
            case.assert_close(&back, &folded);
        });
    }
}
