//! What turns a convolution and its gradients into products.
//!
//! The output is `patches × weight`, and the weight's gradient is `patchesᵀ × gradient`. The
//! patches are never copied: they are two strided indices over the padded input.

use core::ops::Range;

use shapewise_macros::precompiled;

use super::geometry::Geometry;
use crate::gemm::Lhs;
use crate::gemm::packing::Matrix;
use crate::layout::strided::StridedIndex;
use crate::simd::{Level, Real, Vector, dispatch};

/// The matrix with a row per output pixel, and a column per tap and channel of `group`, or per
/// `lanes` such channels.
pub fn patches<'a, E>(
    geometry: &Geometry,
    padded: &'a [E],
    batch: usize,
    channels: usize,
    group: Range<usize>,
    lanes: usize,
) -> Lhs<'a, E> {
    let [depth, height, width] = geometry.padded();
    let pitch = [height * width * channels, width * channels, channels];
    let (positions, taps) = (positions(geometry, pitch), taps(geometry, pitch));
    Lhs {
        data: padded.get(group.start..).unwrap_or_default(),
        rows: StridedIndex::new(&[
            (batch, depth * pitch[0]),
            positions[0],
            positions[1],
            positions[2],
        ]),
        depth: StridedIndex::new(&[taps[0], taps[1], taps[2], (group.len() / lanes, lanes)]),
        by_lane: lanes > 1,
    }
}

/// The rows and the depth of [`patches`], for padded images that lie in planes.
pub fn patches_of_planes(geometry: &Geometry, batch: usize, channels: usize) -> [StridedIndex; 2] {
    let [depth, height, width] = geometry.padded();
    let (pitch, plane) = ([height * width, width, 1], depth * height * width);
    let [z, y, x] = positions(geometry, pitch);
    let rows = StridedIndex::new(&[(batch, channels * plane), z, y, x]);
    let [z, y, x] = taps(geometry, pitch);
    [rows, StridedIndex::new(&[z, y, x, (channels, plane)])]
}

// A stride or dilation may be huge where its loop runs only once.
fn positions(geometry: &Geometry, pitch: [usize; 3]) -> [(usize, usize); 3] {
    core::array::from_fn(|axis| {
        (geometry.output[axis], geometry.windows[axis].stride.saturating_mul(pitch[axis]))
    })
}

fn taps(geometry: &Geometry, pitch: [usize; 3]) -> [(usize, usize); 3] {
    core::array::from_fn(|axis| {
        (geometry.windows[axis].kernel, geometry.windows[axis].dilation.saturating_mul(pitch[axis]))
    })
}

/// The rows of [`patches`] with each 2×2 pixels together. An odd last line or column is left out.
pub fn rows_for_pool(geometry: &Geometry, batch: usize, channels: usize) -> StridedIndex {
    let ([depth, height, width], [planes, down, across]) = (geometry.padded(), geometry.output);
    let pitch = [height * width * channels, width * channels, channels];
    let [z, y, x] =
        core::array::from_fn(|axis| geometry.windows[axis].stride.saturating_mul(pitch[axis]));
    StridedIndex::new(&[
        (batch, depth * pitch[0]),
        (planes, z),
        (down / 2, 2 * y),
        (across / 2, 2 * x),
        (2, y),
        (2, x),
    ])
}

/// The reverse of [`patches`], for `lines`: adds each row of `rows` to the unpadded `out`.
#[precompiled]
pub fn add_patches<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    rows: Matrix<'_, E>,
    channels: usize,
    group: Range<usize>,
    out: &mut [E],
) {
    dispatch!(level, E, add_patches_with(geometry, lines, rows, channels, group, out));
}

#[inline(always)]
fn add_patches_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    rows: Matrix<'_, V::Scalar>,
    channels: usize,
    group: Range<usize>,
    out: &mut [V::Scalar],
) {
    let size = group.len();
    let lanes = V::lane_numbers(token);
    let rows_are_contiguous = size == channels && geometry.windows[2].dilation == 1;
    geometry.for_each_window(
        lines,
        #[inline(always)]
        |position, patch| {
            let row = &rows.data[position * rows.row_step..];
            if rows_are_contiguous {
                patch.for_each_row(
                    #[inline(always)]
                    |tap, pixel, count| {
                        add(lanes, &row[tap * size..], &mut out[pixel * channels..], count * size);
                    },
                );
            } else {
                patch.for_each_tap(
                    #[inline(always)]
                    |tap, pixel| {
                        add(
                            lanes,
                            &row[tap * size..],
                            &mut out[pixel * channels + group.start..],
                            size,
                        );
                    },
                );
            }
        },
    );
}

/// Adds the first `len` numbers of `from` to those of `to`. `lanes` is 0, 1, 2 and so on.
#[inline(always)]
fn add<V: Vector>(lanes: V, from: &[V::Scalar], to: &mut [V::Scalar], len: usize) {
    let (token, whole) = (lanes.token(), len - len % V::LANES);
    let ((from, from_rest), (to, to_rest)) = (from.split_at(whole), to.split_at_mut(whole));
    for (from, to) in from.chunks_exact(V::LANES).zip(to.chunks_exact_mut(V::LANES)) {
        (V::load(token, from) + V::load(token, to)).store(to);
    }
    if whole < len {
        // Writing the spare lanes back as they were is quicker than a short store.
        let (old, used) =
            (V::load_some(token, to_rest), lanes.less(lanes.constant((len - whole) as f64)));
        V::select(used, old + V::load_some(token, from_rest), old).store_some(to_rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::epilogue::Epilogue;
    use crate::gemm::packing::{Panels, pack};
    use crate::gemm::{Block, Gemm, multiply};
    use crate::layout::pad::pad;
    use crate::testing::{for_all, plain_taps};

    fn product(level: Level, lhs: Lhs<f32>, rhs: Matrix<f32>) -> Vec<f32> {
        let mut packed = vec![f32::NAN; Panels::<f32>::packed_len(rhs.rows, rhs.columns)];
        pack(level, rhs, &mut packed);
        let gemm = Gemm {
            lhs,
            rhs: Panels::packed(&packed, rhs.rows, rhs.columns),
            epilogue: Epilogue::NONE,
        };
        let mut out = vec![f32::NAN; lhs.rows.len() * rhs.columns];
        multiply(
            level,
            &gemm,
            Block { rows: 0..lhs.rows.len(), depth: 0..rhs.rows },
            &mut out,
            rhs.columns,
        );
        out
    }

    #[test]
    fn output_and_both_gradients_match_plain_loops() {
        for_all(80, |case| {
            let (geometry, batch) = (case.geometry(false), case.size(1, 2));
            let (size, outputs) = (case.size(1, 9), case.size(1, 20));
            let (channels, group) =
                [(size, 0..size), (3 * size, size..2 * size)][case.size(0, 1)].clone();
            let (pixels, depth) = (batch * geometry.output_pixels(), geometry.taps() * size);
            let x = case.values(batch * geometry.input_pixels() * channels);
            let (w, dy) = (case.values(depth * outputs), case.values(pixels * outputs));

            let (mut y, mut dw, mut dx) =
                (vec![0.0; dy.len()], vec![0.0; w.len()], vec![0.0; x.len()]);
            for (output, tap, input) in plain_taps(&geometry, batch) {
                for (c, o) in (0..size).flat_map(|c| (0..outputs).map(move |o| (c, o))) {
                    let (xi, wi, yi) = (
                        input * channels + group.start + c,
                        (tap * size + c) * outputs + o,
                        output * outputs + o,
                    );
                    y[yi] += f64::from(x[xi]) * f64::from(w[wi]);
                    dw[wi] += f64::from(x[xi]) * f64::from(dy[yi]);
                    dx[xi] += f64::from(w[wi]) * f64::from(dy[yi]);
                }
            }

            let mut padded =
                vec![f32::NAN; batch * geometry.padded().iter().product::<usize>() * channels];
            pad(&geometry.frame(channels), 0.0, &x, &mut padded);
            let patches = patches(&geometry, &padded, batch, channels, group.clone(), 1);
            let (w, dy) =
                (Matrix::row_major(&w, depth, outputs), Matrix::row_major(&dy, pixels, outputs));
            case.assert_close(&product(case.level, patches, w), &y);
            case.assert_close(&product(case.level, patches.transposed(), dy), &dw);

            let (rows, mut out) =
                (product(case.level, dy.into(), w.transposed()), vec![0.0; x.len()]);
            add_patches(
                case.level,
                &geometry,
                0..geometry.lines(batch),
                Matrix::row_major(&rows, pixels, depth),
                channels,
                group,
                &mut out,
            );
            case.assert_close(&out, &dx);
        });
    }
}
