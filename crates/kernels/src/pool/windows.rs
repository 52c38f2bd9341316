//! Max and average pooling, and their gradients.

use core::ops::Range;

use shapewise_macros::{Source, precompiled};

use super::argmax::NO_ARGMAX;
use super::window_reduce::{Place, WindowReduction, window_reduce};
use crate::conv::geometry::{Geometry, Patch};
use crate::simd::{Level, Real, Vector, dispatch};

/// Writes `lines` of the output. NaN wins.
#[precompiled]
pub fn max<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[E],
    out: &mut [E],
) {
    let fold = &mut Max::<E, false> { channels, out, argmax: &mut [] };
    dispatch!(level, E, max_with::<false>(geometry, lines, input, fold));
}

/// [`max`], with each window's [argmax](super::argmax). For those alone, `out` is empty.
#[precompiled]
pub fn max_and_argmax<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[E],
    out: &mut [E],
    argmax: &mut [i32],
) {
    let fold = &mut Max::<E, true> { channels, out, argmax };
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
    window_reduce::<V, _>(token, geometry, lines, fold.channels, input, fold);
}

/// `out` from `at` on: exactly one vector if that is known to fit, which saves the code for less.
#[inline(always)]
fn from_on<V: Vector, T, const WHOLE: bool>(out: &mut [T], at: usize) -> &mut [T] {
    if WHOLE { &mut out[at..][..V::LANES] } else { &mut out[at..] }
}

struct Max<'a, E, const WINNERS: bool> {
    channels: usize,
    out: &'a mut [E],
    argmax: &'a mut [i32],
}

#[inline(always)]
fn winner<V: Vector>(token: V::Token, place: Place) -> V::Indices {
    V::splat_index(token, place.pixel.map_or(NO_ARGMAX, |pixel| pixel as i32))
}

impl<V: Vector, const WINNERS: bool> WindowReduction<V> for Max<'_, V::Scalar, WINNERS> {
    type State = (V, V::Indices);
    const WANTS_DOUBLE: bool = !WINNERS;

    #[inline(always)]
    fn start(&self, token: V::Token, place: Place) -> Self::State {
        (V::zero(token).constant(f64::NEG_INFINITY), winner::<V>(token, place))
    }

    #[inline(always)]
    fn step(&self, (best, at): Self::State, value: V, place: Place) -> Self::State {
        if !WINNERS {
            return (best.maximum(value), at);
        }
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
        if !WINNERS || !self.out.is_empty() {
            best.store_some(from_on::<V, _, WHOLE>(self.out, position * self.channels + channel));
        }
        if WINNERS {
            V::store_some_indices(
                at,
                from_on::<V, _, WHOLE>(self.argmax, position * self.channels + channel),
            );
        }
    }
}

/// What an average pool divides each window's sum by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Source)]
#[non_exhaustive]
#[doc(alias = "count_include_pad", alias = "divisor_override")]
pub enum Divisor {
    /// The taps in the input or its padding. In ceil mode, those past the padding do not count.
    #[default]
    WithPadding,
    /// The taps in the input: PyTorch's `count_include_pad=False`.
    WithoutPadding,
    /// This number, which must not be 0: PyTorch's `divisor_override`.
    Fixed(usize),
}

impl Divisor {
    #[inline(always)]
    pub(crate) fn of(self, patch: &Patch<'_>) -> usize {
        match self {
            Self::WithPadding => patch.taps_padded(),
            Self::WithoutPadding => patch.taps_inside().max(1),
            Self::Fixed(divisor) => divisor,
        }
    }
}

/// Writes `lines` of the output.
#[precompiled]
pub fn average<E: Real>(
    level: Level,
    geometry: &Geometry,
    divisor: Divisor,
    lines: Range<usize>,
    channels: usize,
    input: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, average_with(geometry, divisor, lines, channels, input, out));
}

#[inline(always)]
fn average_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    divisor: Divisor,
    lines: Range<usize>,
    channels: usize,
    input: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let fold = &mut Average { channels, divisor, taps: V::zero(token), out };
    window_reduce(token, geometry, lines, channels, input, fold);
}

struct Average<'a, V: Vector> {
    channels: usize,
    divisor: Divisor,
    taps: V,
    out: &'a mut [V::Scalar],
}

impl<V: Vector> WindowReduction<V> for Average<'_, V> {
    type State = V;

    #[inline(always)]
    fn enter(&mut self, patch: &Patch<'_>) {
        self.taps = self.taps.constant(self.divisor.of(patch) as f64);
    }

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
#[precompiled]
pub fn add_shares<E: Real>(
    level: Level,
    geometry: &Geometry,
    divisor: Divisor,
    channels: usize,
    upstream: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, add_shares_with(geometry, divisor, channels, upstream, out));
}

#[inline(always)]
fn add_shares_with<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    divisor: Divisor,
    channels: usize,
    upstream: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    geometry.for_each_window(
        0..upstream.len() / channels / geometry.output[2],
        #[inline(always)]
        |position, patch| {
            let taps = V::zero(token).constant(divisor.of(patch) as f64);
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
    use crate::testing::{for_all, plain_taps};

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
                (vec![f64::NEG_INFINITY; batch * len], vec![NO_ARGMAX; batch * len]);
            for (output, _, input) in plain_taps(&geometry, batch) {
                for c in 0..channels {
                    let (value, at) = (f64::from(x[input * channels + c]), output * channels + c);
                    if expected[at] == NO_ARGMAX || value > y[at] || value.is_nan() {
                        (y[at], expected[at]) = (value, (input % pixels) as i32);
                    }
                }
            }
            let (mut out, mut argmax) = (vec![7.0; y.len()], vec![7; y.len()]);
            let lines = 0..geometry.lines(batch);
            max(case.level, &geometry, lines.clone(), channels, &x, &mut out);
            case.assert_close(&out, &y);
            out.fill(7.0);
            max_and_argmax(case.level, &geometry, lines, channels, &x, &mut out, &mut argmax);
            case.assert_close(&out, &y);
            assert_eq!(argmax, expected);
        });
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
            let divisor =
                [Divisor::WithPadding, Divisor::WithoutPadding, Divisor::Fixed(3)][case.size(0, 2)];
            let mut counted = geometry;
            if divisor == Divisor::WithPadding {
                counted.input = geometry.padded();
                counted.windows.iter_mut().for_each(|window| window.padding = [0; 2]);
            }
            let mut counts = vec![0.0; batch * geometry.output_pixels()];
            plain_taps(&counted, batch).into_iter().for_each(|(output, ..)| counts[output] += 1.0);
            for (output, _, input) in plain_taps(&geometry, batch) {
                let count = if divisor == Divisor::Fixed(3) { 3.0 } else { counts[output] };
                for (xi, yi) in (input * channels..).zip(output * channels..).take(channels) {
                    y[yi] += f64::from(x[xi]) / count;
                    dx[xi] += f64::from(dy[yi]) / count;
                }
            }
            let (mut out, mut back) = (vec![f32::NAN; y.len()], vec![0.0; x.len()]);
            average(
                case.level,
                &geometry,
                divisor,
                0..geometry.lines(batch),
                channels,
                &x,
                &mut out,
            );
            add_shares(case.level, &geometry, divisor, channels, &dy, &mut back);
            case.assert_close(&out, &y);
            case.assert_close(&back, &dx);
        });
    }
}
