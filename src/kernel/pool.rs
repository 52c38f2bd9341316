//! Max and average pooling, and their gradients.

use core::ops::Range;

use super::geometry::Geometry;
use super::sweep::{Place, WindowFold, sweep};
use crate::simd::{Level, Real, Vector, dispatch};

/// The winner of a window that covers only padding.
pub const NO_WINNER: i32 = -1;

/// Writes `lines` of the output. NaN wins.
pub fn max<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[E],
    out: &mut [E],
) {
    let fold = &mut Max::<E, false> { channels, out, winners: &mut [] };
    dispatch!(level, E, max_with::<false>(geometry, lines, input, fold));
}

/// [`max`], with the pixel of its image that each maximum came from.
///
/// As in PyTorch, the first of equal numbers wins, and so does the last NaN.
pub fn max_and_winners<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[E],
    out: &mut [E],
    winners: &mut [i32],
) {
    let fold = &mut Max::<E, true> { channels, out, winners };
    dispatch!(level, E, max_with::<true>(geometry, lines, input, fold));
}

#[inline(always)]
fn max_with<V: Vector, const WINNERS: bool>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[V::Scalar],
    fold: &mut Max<'_, V::Scalar, WINNERS>,
) {
    sweep::<V, _>(token, geometry, lines, fold.channels, input, fold);
}

/// `out` from `at` on: exactly one vector if that is known to fit, which saves the code for less.
#[inline(always)]
fn from_on<V: Vector, T, const WHOLE: bool>(out: &mut [T], at: usize) -> &mut [T] {
    if WHOLE { &mut out[at..][..V::LANES] } else { &mut out[at..] }
}

struct Max<'a, E, const WINNERS: bool> {
    channels: usize,
    out: &'a mut [E],
    winners: &'a mut [i32],
}

#[inline(always)]
fn winner<V: Vector>(token: V::Token, place: Place) -> V::Indices {
    V::splat_index(token, place.pixel.map_or(NO_WINNER, |pixel| pixel as i32))
}

impl<V: Vector, const WINNERS: bool> WindowFold<V> for Max<'_, V::Scalar, WINNERS> {
    type State = (V, V::Indices);
    const IS_SMALL: bool = !WINNERS;

    #[inline(always)]
    fn start(&self, token: V::Token, place: Place) -> Self::State {
        (V::zero(token).constant(f64::NEG_INFINITY), winner::<V>(token, place))
    }

    #[inline(always)]
    fn step(&self, (best, at): Self::State, value: V, place: Place) -> Self::State {
        let wins = best.less(value) | value.is_nan();
        (V::select(wins, value, best), V::select_index(wins, winner::<V>(value.token(), place), at))
    }

    #[inline(always)]
    fn finish<const WHOLE: bool>(
        &mut self,
        (best, at): Self::State,
        position: usize,
        channel: usize,
    ) {
        best.store_some(from_on::<V, _, WHOLE>(self.out, position * self.channels + channel));
        if WINNERS {
            V::store_some_indices(
                at,
                from_on::<V, _, WHOLE>(self.winners, position * self.channels + channel),
            );
        }
    }
}

/// The gradient of [`max`] for one image: adds each number of `upstream` to its winner in `out`.
pub fn add_to_winners<E: Real>(channels: usize, winners: &[i32], upstream: &[E], out: &mut [E]) {
    for (winners, upstream) in winners.chunks_exact(channels).zip(upstream.chunks_exact(channels)) {
        for (channel, (&winner, &value)) in winners.iter().zip(upstream).enumerate() {
            if winner != NO_WINNER {
                out[winner as usize * channels + channel] += value;
            }
        }
    }
}

/// The reverse of [`add_to_winners`], for one image: reads `input` at each winner.
pub fn read_winners<E: Real>(channels: usize, winners: &[i32], input: &[E], out: &mut [E]) {
    for (index, (&winner, out)) in winners.iter().zip(out).enumerate() {
        *out = match winner {
            NO_WINNER => E::zero(),
            _ => input[winner as usize * channels + index % channels],
        };
    }
}

/// Writes `lines` of the output. Padding counts as zeros.
pub fn average<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, average_with(geometry, lines, channels, input, out));
}

#[inline(always)]
fn average_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let taps = V::zero(token).constant(geometry.taps() as f64);
    sweep(token, geometry, lines, channels, input, &mut Average { channels, taps, out });
}

struct Average<'a, V: Vector> {
    channels: usize,
    taps: V,
    out: &'a mut [V::Scalar],
}

impl<V: Vector> WindowFold<V> for Average<'_, V> {
    type State = V;

    #[inline(always)]
    fn start(&self, token: V::Token, _: Place) -> V {
        V::zero(token)
    }

    #[inline(always)]
    fn step(&self, sum: V, value: V, _: Place) -> V {
        sum + value
    }

    #[inline(always)]
    fn finish<const WHOLE: bool>(&mut self, sum: V, position: usize, channel: usize) {
        (sum / self.taps)
            .store_some(from_on::<V, _, WHOLE>(self.out, position * self.channels + channel));
    }
}

/// The gradient of [`average`] for whole images: shares each number of `upstream` out over `out`.
pub fn add_shares<E: Real>(
    level: Level,
    geometry: &Geometry,
    channels: usize,
    upstream: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, add_shares_with(geometry, channels, upstream, out));
}

#[inline(always)]
fn add_shares_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    channels: usize,
    upstream: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let taps = V::zero(token).constant(geometry.taps() as f64);
    geometry.for_each_window(
        0..upstream.len() / channels / geometry.output[2],
        #[inline(always)]
        |position, patch| {
            for channel in (0..channels).step_by(V::LANES) {
                let share = V::load_some(token, &upstream[position * channels + channel..]) / taps;
                patch.for_each_tap(
                    #[inline(always)]
                    |_, pixel| {
                        let out = &mut out[pixel * channels..][channel..channels];
                        (V::load_some(token, out) + share).store_some(out);
                    },
                );
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::{for_all, plain_taps};

    #[test]
    fn max_matches_plain_loops_with_ties_and_nan() {
        for_all(100, |case| {
            let (geometry, batch, channels) = (
                case.geometry(true),
                case.size(1, 3),
                case.size(1, 7) * [1, 11, 29][case.size(0, 2)],
            );
            let (pixels, len) = (geometry.input_pixels(), geometry.output_pixels() * channels);
            let choices = [f32::NAN, f32::NEG_INFINITY, -1.0, -1.0, 0.0, 0.0, 2.0, 2.0, 3.0];
            let x: Vec<f32> =
                (0..batch * pixels * channels).map(|_| choices[case.size(0, 8)]).collect();

            let (mut y, mut expected) =
                (vec![f64::NEG_INFINITY; batch * len], vec![NO_WINNER; batch * len]);
            for (output, _, input) in plain_taps(&geometry, batch) {
                for c in 0..channels {
                    let (value, at) = (f64::from(x[input * channels + c]), output * channels + c);
                    if expected[at] == NO_WINNER || value > y[at] || value.is_nan() {
                        (y[at], expected[at]) = (value, (input % pixels) as i32);
                    }
                }
            }
            let (mut out, mut winners) = (vec![7.0; y.len()], vec![7; y.len()]);
            let lines = 0..geometry.lines(batch);
            max(case.level, &geometry, lines.clone(), channels, &x, &mut out);
            case.assert_close(&out, &y);
            out.fill(7.0);
            max_and_winners(case.level, &geometry, lines, channels, &x, &mut out, &mut winners);
            case.assert_close(&out, &y);
            assert_eq!(winners, expected);
        });
    }

    #[test]
    fn overlapping_windows_add_up_at_their_winner() {
        let (winners, mut out) = ([2, 0, 2, NO_WINNER], [0.0; 6]);
        add_to_winners(2, &winners, &[1.0, 2.0, 3.0, 4.0], &mut out);
        assert_eq!(out, [0.0, 2.0, 0.0, 0.0, 4.0, 0.0]);
        let mut back = [7.0; 4];
        read_winners(2, &winners, &out, &mut back);
        assert_eq!(back, [4.0, 2.0, 4.0, 0.0]);
    }

    #[test]
    fn average_and_its_gradient_match_plain_loops() {
        for_all(100, |case| {
            let (geometry, batch, channels) = (
                case.geometry(true),
                case.size(1, 3),
                case.size(1, 7) * [1, 11, 29][case.size(0, 2)],
            );
            let x = case.values(batch * geometry.input_pixels() * channels);
            let dy = case.values(batch * geometry.output_pixels() * channels);
            let (mut y, mut dx) = (vec![0.0; dy.len()], vec![0.0; x.len()]);
            for (output, _, input) in plain_taps(&geometry, batch) {
                for (xi, yi) in (input * channels..).zip(output * channels..).take(channels) {
                    y[yi] += f64::from(x[xi]) / geometry.taps() as f64;
                    dx[xi] += f64::from(dy[yi]) / geometry.taps() as f64;
                }
            }
            let (mut out, mut back) = (vec![f32::NAN; y.len()], vec![0.0; x.len()]);
            average(case.level, &geometry, 0..geometry.lines(batch), channels, &x, &mut out);
            add_shares(case.level, &geometry, channels, &dy, &mut back);
            case.assert_close(&out, &y);
            case.assert_close(&back, &dx);
        });
    }
}
