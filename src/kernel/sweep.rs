//! The loops under the pools and the depthwise convolution: fold each window of each channel.

use core::ops::Range;

use super::geometry::{Geometry, Patch};
use crate::simd::Vector;

/// What to make of a window, for a vector of channels at a time.
pub trait WindowFold<V: Vector> {
    type State: Copy;
    /// Whether twice the usual bundle of states fits in the registers.
    const IS_SMALL: bool = true;

    fn start(&self, token: V::Token, place: Place) -> Self::State;
    fn step(&self, state: Self::State, value: V, place: Place) -> Self::State;
    /// Stores the result of output pixel `position`. Spare lanes may land on the next pixel: it is
    /// written later.
    fn finish(&mut self, state: Self::State, position: usize, channel: usize);
}

/// Where a value was read.
#[derive(Clone, Copy)]
pub struct Place {
    pub tap: usize,
    /// The pixel within its image, or `None` if the window covers only padding.
    pub pixel: Option<usize>,
    pub channel: usize,
}

/// Vectors that are folded side by side, which shares out the cost of the loops over a window.
const BUNDLE: usize = 4;

/// Folds every window of `lines`.
#[inline(always)]
pub fn sweep<V: Vector, F: WindowFold<V>>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[V::Scalar],
    fold: &mut F,
) {
    // A bundle is neighbouring channels as far as they go, and then neighbouring windows.
    let wide = channels - channels % (BUNDLE * V::LANES);
    let widest = if F::IS_SMALL { channels - channels % (2 * BUNDLE * V::LANES) } else { 0 };
    let stride = geometry.windows[2].stride;
    geometry.for_each_stretch(
        lines,
        #[inline(always)]
        |first, count, patch| {
            let mut done = 0;
            while done < count {
                let (position, patch) = (first + done, patch.moved(done * stride));
                let together = if count - done >= BUNDLE { BUNDLE } else { 1 };
                // The last channels come first, so that what they spill is overwritten.
                for vector in (wide / V::LANES..channels.div_ceil(V::LANES)).rev() {
                    let start = (position, vector * V::LANES);
                    match together {
                        BUNDLE => bundle::<V, BUNDLE, false>(
                            token, &patch, stride, channels, start, input, fold,
                        ),
                        _ => bundle::<V, 1, false>(
                            token, &patch, stride, channels, start, input, fold,
                        ),
                    }
                }
                for next in 0..together {
                    let (patch, position) = (patch.moved(next * stride), position + next);
                    for channel in (0..widest).step_by(2 * BUNDLE * V::LANES) {
                        bundle::<V, { 2 * BUNDLE }, true>(
                            token,
                            &patch,
                            stride,
                            channels,
                            (position, channel),
                            input,
                            fold,
                        );
                    }
                    for channel in (widest..wide).step_by(BUNDLE * V::LANES) {
                        bundle::<V, BUNDLE, true>(
                            token,
                            &patch,
                            stride,
                            channels,
                            (position, channel),
                            input,
                            fold,
                        );
                    }
                }
                done += together;
            }
        },
    );
}

/// Folds `N` vectors from `(position, channel)` on: of one window if `WIDE`, else of `N` windows.
#[inline(always)]
fn bundle<V: Vector, const N: usize, const WIDE: bool>(
    token: V::Token,
    patch: &Patch<'_>,
    stride: usize,
    channels: usize,
    (position, channel): (usize, usize),
    input: &[V::Scalar],
    fold: &mut impl WindowFold<V>,
) {
    let (pixel_step, channel_step) = if WIDE {
        (0, V::LANES)
    } else if N > 1 {
        (stride, 0)
    } else {
        (0, 0)
    };
    let step = pixel_step * channels + channel_step;
    let place = |tap: usize, pixel: Option<usize>, index: usize| Place {
        tap,
        pixel: pixel.map(|pixel| pixel - patch.image_start + index * pixel_step),
        channel: channel + index * channel_step,
    };
    let first = (!patch.is_empty()).then_some(patch.first);
    let mut states = [fold.start(token, place(0, first, 0)); N];
    for (index, state) in states.iter_mut().enumerate().skip(1) {
        *state = fold.start(token, place(0, first, index));
    }
    let span = step.saturating_mul(N - 1).saturating_add(V::LANES);
    patch.for_each_tap(
        #[inline(always)]
        |tap, pixel| {
            let values = &input[pixel * channels + channel..];
            if values.len() >= span {
                for (index, state) in states.iter_mut().enumerate() {
                    // SAFETY: `index * step + LANES` is at most `span`.
                    let lanes =
                        unsafe { values.get_unchecked(index * step..index * step + V::LANES) };
                    *state =
                        fold.step(*state, V::load(token, lanes), place(tap, Some(pixel), index));
                }
            } else {
                for (index, state) in states.iter_mut().enumerate() {
                    *state = fold.step(
                        *state,
                        V::load_some(token, &values[index * step..]),
                        place(tap, Some(pixel), index),
                    );
                }
            }
        },
    );
    for (index, &state) in states.iter().enumerate() {
        fold.finish(state, position + if WIDE { 0 } else { index }, channel + index * channel_step);
    }
}
