//! Convolution with one filter per channel. Weights are `[taps, channels]`.

use core::ops::Range;

use shapewise_macros::precompiled;

use super::geometry::Geometry;
use super::{depthwise_3x3, depthwise_square};
use crate::gemm::epilogue::Epilogue;
use crate::pool::window_reduce::{Place, WindowReduction, window_reduce};
use crate::simd::{Level, Real, Vector, dispatch};

/// Writes `lines` of the output.
#[precompiled]
pub fn forward<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[E],
    weight: &[E],
    epilogue: Epilogue<'_, E>,
    out: &mut [E],
) {
    let channels = weight.len() / geometry.taps();
    let level = level.no_wider_than::<E>(channels);
    if const { cfg!(target_os = "none") } {
        if depthwise_3x3::suits(geometry) {
            return depthwise_3x3::forward(geometry, lines, input, weight, epilogue, out);
        }
    } else if depthwise_square::suits(geometry, &epilogue, channels, level.lanes::<E>()) {
        return depthwise_square::forward(level, geometry, lines, input, weight, epilogue, out);
    }
    dispatch!(level, E, forward_with(geometry, lines, input, weight, epilogue, out));
}

#[inline(always)]
fn forward_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[V::Scalar],
    weight: &[V::Scalar],
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let channels = weight.len() / geometry.taps();
    window_reduce::<V, _>(
        token,
        geometry,
        lines,
        channels,
        input,
        &mut Filter { channels, weight, epilogue, out },
    );
}

struct Filter<'a, E> {
    channels: usize,
    weight: &'a [E],
    epilogue: Epilogue<'a, E>,
    out: &'a mut [E],
}

impl<V: Vector> WindowReduction<V> for Filter<'_, V::Scalar> {
    type State = V;
    // Each step waits for two loads, so more sums at once would gain nothing.
    const WANTS_DOUBLE: bool = false;

    #[inline(always)]
    fn start(&self, token: V::Token, place: Place) -> V {
        match self.epilogue.bias {
            [] => V::zero(token),
            bias => place.load(token, bias, 0),
        }
    }

    #[inline(always)]
    fn step(&self, sum: V, value: V, place: Place) -> V {
        value.mul_add(place.load(sum.token(), self.weight, place.tap * self.channels), sum)
    }

    #[inline(always)]
    fn finish<const WHOLE: bool>(&mut self, sum: V, position: usize, channel: usize) {
        let at = position * self.channels + channel;
        let len = if WHOLE { V::LANES } else { self.channels - channel };
        self.epilogue.store(sum, at, &mut self.out[at..][..len]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conv::depthwise_gradient::{self, Gradient};
    use crate::testing::{for_all, plain_epilogue, plain_taps};

    #[test]
    fn output_and_both_gradients_match_plain_loops() {
        for_all(100, |case| {
            let (geometry, batch, channels) = (
                case.geometry_often_square(),
                case.size(1, 2),
                case.size(1, 6) * [1, 29, 32][case.size(0, 2)],
            );
            let x = case.values(batch * geometry.input_pixels() * channels);
            let (w, bias) = (case.values(geometry.taps() * channels), case.values(channels));
            let dy = case.values(batch * geometry.output_pixels() * channels);

            let mut y = vec![0.0; dy.len()];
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

            let start = case.values(y.len());
            let (epilogue, mut out) = (case.epilogue(&bias, &dy), start.clone());
            for (index, y) in y.iter_mut().enumerate() {
                *y = plain_epilogue(epilogue, *y, index % channels, index, &start);
            }
            forward(case.level, &geometry, 0..geometry.lines(batch), &x, &w, epilogue, &mut out);
            case.assert_close(&out, &y);
            if depthwise_3x3::suits(&geometry) {
                out.copy_from_slice(&start);
                depthwise_3x3::forward(
                    &geometry,
                    0..geometry.lines(batch),
                    &x,
                    &w,
                    epilogue,
                    &mut out,
                );
                case.assert_close(&out, &y);
            }
            for (of, expected) in
                [(Gradient::Input { weight: &w }, dx), (Gradient::Weight { input: &x }, dw)]
            {
                let mut out = vec![0.0; expected.len()];
                depthwise_gradient::add(case.level, &geometry, channels, &dy, of, &mut out);
                case.assert_close(&out, &expected);
            }
        });
    }
}
