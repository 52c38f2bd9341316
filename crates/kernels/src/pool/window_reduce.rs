//! The loops under the pools and the depthwise convolution: fold each window of each channel.

use core::ops::Range;

use crate::conv::geometry::{Geometry, Patch};
use crate::simd::{Vector, unrolled};

/// What to make of a window, for a vector of channels at a time.
pub trait WindowReduction<V: Vector> {
    type State: Copy;
    /// Whether twice the usual bundle of states fits in the registers, and is quicker.
    const WANTS_DOUBLE: bool = true;

    /// Is told of each stretch of windows that are clipped alike, before they are folded.
    #[inline(always)]
    fn enter(&mut self, _: &Patch<'_>) {}
    fn start(&self, token: V::Token, place: Place) -> Self::State;
    fn step(&self, state: Self::State, value: V, place: Place) -> Self::State;
    /// Stores the result of output pixel `position`. Spare lanes may land on the next pixel: it is
    /// written later. `WHOLE` says that there are none.
    fn finish<const WHOLE: bool>(&mut self, state: Self::State, position: usize, channel: usize);
}

/// Where a value was read.
#[derive(Clone, Copy)]
pub struct Place {
    pub tap: usize,
    /// The pixel within its image, or `None` if the window covers only padding.
    pub pixel: Option<usize>,
    /// The first channel of the bundle, and this vector's distance from it.
    channel: (usize, usize),
    /// The channels that the bundle spans, if they are all whole vectors.
    span: Option<usize>,
}

impl Place {
    /// This place's channels of the row of `values` that begins at `start`.
    #[inline(always)]
    pub fn load<V: Vector>(self, token: V::Token, values: &[V::Scalar], start: usize) -> V {
        let values = &values[start + self.channel.0..];
        match self.span {
            // The same check for the whole bundle, so the compiler makes it once.
            Some(span) => V::load(token, &values[..span][self.channel.1..]),
            None => V::load_some(token, values),
        }
    }
}

/// Vectors that are folded side by side, which shares out the cost of the loops over a window.
const BUNDLE: usize = 4;

/// Folds every window of `lines`.
#[inline(always)]
pub fn window_reduce<V: Vector, F: WindowReduction<V>>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    channels: usize,
    input: &[V::Scalar],
    fold: &mut F,
) {
    // A bundle is neighbouring channels as far as they go, and then neighbouring windows.
    let wide = channels - channels % (BUNDLE * V::LANES);
    let widest = if const { F::WANTS_DOUBLE && V::LANES > 1 } {
        channels - channels % (2 * BUNDLE * V::LANES)
    } else {
        0
    };
    let stride = geometry.windows[2].stride;
    let source = Source::<V> { token, input, channels, stride };
    geometry.for_each_stretch(
        lines,
        #[inline(always)]
        |first, count, patch| {
            fold.enter(patch);
            let mut done = 0;
            while done < count {
                let (position, patch) = (first + done, patch.moved(done * stride));
                // The last channels come first, so that what they spill is overwritten.
                let narrow = (wide / V::LANES..channels.div_ceil(V::LANES))
                    .rev()
                    .map(|vector| vector * V::LANES);
                let together = if count - done >= BUNDLE
                    && source.has_room(&patch.moved((BUNDLE - 1) * stride))
                {
                    BUNDLE
                } else {
                    1
                };
                for channel in narrow {
                    match together {
                        BUNDLE => source.bundle::<BUNDLE, false>(&patch, position, channel, fold),
                        _ => source.bundle::<1, false>(&patch, position, channel, fold),
                    }
                }
                for next in 0..together {
                    let (patch, position) = (patch.moved(next * stride), position + next);
                    let mut channel = 0;
                    while const { F::WANTS_DOUBLE && V::LANES > 1 } && channel < widest {
                        source.bundle::<{ 2 * BUNDLE }, true>(&patch, position, channel, fold);
                        channel += 2 * BUNDLE * V::LANES;
                    }
                    while channel < wide {
                        source.bundle::<BUNDLE, true>(&patch, position, channel, fold);
                        channel += BUNDLE * V::LANES;
                    }
                }
                done += together;
            }
        },
    );
}

struct Source<'a, V: Vector> {
    token: V::Token,
    input: &'a [V::Scalar],
    channels: usize,
    stride: usize,
}

impl<V: Vector> Source<'_, V> {
    /// Whether all channels under `patch` can be read in whole vectors.
    #[inline(always)]
    fn has_room(&self, patch: &Patch<'_>) -> bool {
        patch.last() * self.channels + self.channels.next_multiple_of(V::LANES) <= self.input.len()
    }

    /// Folds `N` vectors from `channel` of `position` on: of one window if `WIDE`, else of `N`.
    #[inline(always)]
    fn bundle<const N: usize, const WIDE: bool>(
        &self,
        patch: &Patch<'_>,
        position: usize,
        channel: usize,
        fold: &mut impl WindowReduction<V>,
    ) {
        let Self { token, input, channels, stride } = *self;
        let (pixel_step, channel_step) = if WIDE || N == 1 { (0, V::LANES) } else { (stride, 0) };
        let step = pixel_step * channels + channel_step;
        let place = |tap: usize, pixel: Option<usize>, index: usize| Place {
            tap,
            pixel: pixel.map(|pixel| pixel - patch.image_start + index * pixel_step),
            channel: (channel, index * channel_step),
            span: WIDE.then_some(N * V::LANES),
        };
        let first = (!patch.is_empty()).then_some(patch.first);
        let mut states = [fold.start(token, place(0, first, 0)); N];
        unrolled!(N, |index| states[index] = fold.start(token, place(0, first, index)));
        let span = step.saturating_mul(N - 1).saturating_add(V::LANES);
        patch.for_each_tap(
            #[inline(always)]
            |tap, pixel| {
                let values = &input[pixel * channels + channel..];
                if N == 1 {
                    states[0] = fold.step(
                        states[0],
                        V::load_some(token, values),
                        place(tap, Some(pixel), 0),
                    );
                    return;
                }
                assert!(values.len() >= span);
                unrolled!(N, |index| {
                    // SAFETY: `index * step + LANES` is at most `span`.
                    let lanes =
                        unsafe { values.get_unchecked(index * step..index * step + V::LANES) };
                    states[index] = fold.step(
                        states[index],
                        V::load(token, lanes),
                        place(tap, Some(pixel), index),
                    );
                });
            },
        );
        unrolled!(N, |index| fold.finish::<WIDE>(
            states[index],
            position + if WIDE { 0 } else { index },
            channel + index * channel_step
        ));
    }
}
