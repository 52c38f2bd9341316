//! Convolution with one filter per channel, and its gradients. Weights are `[taps, channels]`.

use core::ops::Range;

use super::geometry::Geometry;
use crate::simd::{Level, Real, Vector, dispatch};

/// Writes `lines` of the output. An empty `bias` is zeros.
pub fn forward<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[E],
    weight: &[E],
    bias: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, forward_with(geometry, lines, input, weight, bias, out));
}

#[inline(always)]
fn forward_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[V::Scalar],
    weight: &[V::Scalar],
    bias: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    /// Vectors of channels per pass over a window.
    const WIDTH: usize = 4;
    let channels = weight.len() / geometry.taps();
    let whole = channels - channels % (WIDTH * V::LANES);
    geometry.for_each_window(
        lines,
        #[inline(always)]
        |position, patch| {
            let out = &mut out[position * channels..][..channels];
            macro_rules! pass {
                ($first:expr, $width:expr, $len:expr) => {{
                    let mut sums = [V::zero(token); $width];
                    patch.for_each_tap(
                        #[inline(always)]
                        |tap, pixel| {
                            let x = &input[pixel * channels + $first..][$len];
                            let w = &weight[tap * channels + $first..][$len];
                            for (vector, sum) in sums.iter_mut().enumerate() {
                                let at = vector * V::LANES;
                                *sum = V::load_some(token, &x[at..])
                                    .mul_add(V::load_some(token, &w[at..]), *sum);
                            }
                        },
                    );
                    for (vector, sum) in sums.into_iter().enumerate() {
                        let at = $first + vector * V::LANES;
                        (sum + V::load_some(token, bias.get(at..).unwrap_or_default()))
                            .store_some(&mut out[at..]);
                    }
                }};
            }
            for first in (0..whole).step_by(WIDTH * V::LANES) {
                pass!(first, WIDTH, ..WIDTH * V::LANES);
            }
            for first in (whole..channels).step_by(V::LANES) {
                pass!(first, 1, ..);
            }
        },
    );
}

/// Which gradient to compute.
#[derive(Clone, Copy, Debug)]
pub enum Gradient<'a, E> {
    /// That of the input, given the weight.
    Input { weight: &'a [E] },
    /// That of the weight, given the input.
    Weight { input: &'a [E] },
}

/// Adds to `out` one gradient's share from `upstream`, the output's gradient for whole images.
pub fn add_gradient<E: Real>(
    level: Level,
    geometry: &Geometry,
    channels: usize,
    upstream: &[E],
    of: Gradient<'_, E>,
    out: &mut [E],
) {
    dispatch!(level, E, add_gradient_with(geometry, channels, upstream, of, out));
}

#[inline(always)]
fn add_gradient_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    channels: usize,
    upstream: &[V::Scalar],
    of: Gradient<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let lines = 0..upstream.len() / channels / geometry.output[2];
    geometry.for_each_window(
        lines,
        #[inline(always)]
        |position, patch| {
            let upstream = &upstream[position * channels..][..channels];
            patch.for_each_tap(
                #[inline(always)]
                |tap, pixel| {
                    let (other, from, to) = match of {
                        Gradient::Input { weight } => (weight, tap, pixel),
                        Gradient::Weight { input } => (input, pixel, tap),
                    };
                    let (other, out) = (
                        &other[from * channels..][..channels],
                        &mut out[to * channels..][..channels],
                    );
                    for at in (0..channels).step_by(V::LANES) {
                        let (a, b) = (
                            V::load_some(token, &upstream[at..]),
                            V::load_some(token, &other[at..]),
                        );
                        a.mul_add(b, V::load_some(token, &out[at..])).store_some(&mut out[at..]);
                    }
                },
            );
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::{for_all, plain_taps};

    #[test]
    fn output_and_both_gradients_match_plain_loops() {
        for_all(60, |case| {
            let (geometry, batch, channels) =
                (case.geometry(false), case.size(1, 2), case.size(1, 85));
            let x = case.values(batch * geometry.input_pixels() * channels);
            let (w, bias) = (case.values(geometry.taps() * channels), case.values(channels));
            let dy = case.values(batch * geometry.output_pixels() * channels);

            let mut y: Vec<f64> =
                (0..dy.len()).map(|index| bias[index % channels].into()).collect();
            let (mut dw, mut dx) = (vec![0.0; w.len()], vec![0.0; x.len()]);
            for (output, tap, input) in plain_taps(&geometry, batch) {
                for c in 0..channels {
                    let (xi, wi, yi) =
                        (input * channels + c, tap * channels + c, output * channels + c);
                    y[yi] += f64::from(x[xi]) * f64::from(w[wi]);
                    dw[wi] += f64::from(x[xi]) * f64::from(dy[yi]);
                    dx[xi] += f64::from(w[wi]) * f64::from(dy[yi]);
                }
            }

            let mut out = vec![f32::NAN; y.len()];
            forward(case.level, &geometry, 0..geometry.lines(batch), &x, &w, &bias, &mut out);
            case.assert_close(&out, &y);
            for (of, expected) in
                [(Gradient::Input { weight: &w }, dx), (Gradient::Weight { input: &x }, dw)]
            {
                let mut out = vec![0.0; expected.len()];
                add_gradient(case.level, &geometry, channels, &dy, of, &mut out);
                case.assert_close(&out, &expected);
            }
        });
    }
}
