//! The usual depthwise convolutions, of 3×3 and 5×5. A vector of channels keeps its weights in registers and slides along each
//! line, so that each input is loaded once for all the windows that it is in.

use core::ops::Range;

use super::geometry::Geometry;
use crate::gemm::epilogue::{Epilogue, Residual};
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch, unrolled};

/// As [`unrolled!`], for the taps along one axis.
macro_rules! each {
    ($count:expr, |$index:ident| $code:expr) => {
        unrolled!($count, |$index| $code; 0 1 2 3 4)
    };
}

/// A vector of channels goes through about so many pixels before the next does, while their cache lines are near.
const BAND: usize = 256;

#[inline(always)]
pub fn suits<E>(
    geometry: &Geometry,
    epilogue: &Epilogue<'_, E>,
    channels: usize,
    lanes: usize,
) -> bool {
    let [depth, down, across] = geometry.windows;
    (geometry.input[0], geometry.output[0], depth.padding, depth.kernel) == (1, 1, [0; 2], 1)
        && (down.kernel == across.kernel && (across.kernel == 3 || across.kernel == 5 && lanes > 1))
        && (across.stride <= 2 && across.dilation == 1)
        && (channels >= lanes && matches!(epilogue.residual, Residual::None))
}

/// As [`depthwise::forward`](super::depthwise::forward), for what it [`suits`].
#[inline(always)]
pub fn forward<E: Real>(
    level: Level,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[E],
    weight: &[E],
    epilogue: Epilogue<'_, E>,
    out: &mut [E],
) {
    dispatch!(level, E, of_any_size(geometry, lines, input, weight, epilogue, out));
}

#[inline(always)]
fn of_any_size<V: Vector>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[V::Scalar],
    weight: &[V::Scalar],
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let (Geometry { input: [_, height, width], output: [_, down, across], windows }, mut out) =
        (*geometry, out);
    let (channels, mut line) = (weight.len() / geometry.taps(), lines.start);
    // The loads and stores rely on each line having all its pixels.
    let len_of = |lines: usize, width: usize| {
        width
            .checked_mul(channels)
            .and_then(|len| len.checked_mul(lines))
            .expect("a row is too long for memory")
    };
    let image_len = len_of(height, width);
    assert!(channels >= V::LANES && (epilogue.bias.is_empty() || epilogue.bias.len() >= channels));
    while line < lines.end {
        let first = line % down;
        let count = (BAND / across).max(2).min(down - first).min(lines.end - line);
        let (image, out) = (
            &input[line / down * image_len..][..image_len],
            out.split_off_mut(..len_of(count, across)),
        );
        let band =
            Band { geometry, channels, image, lines: first..first + count, weight, epilogue };
        let out = out.expect("it has the lines");
        match (windows[2].kernel, windows[2].stride) {
            (5, 1) if const { V::LANES > 1 } => band.write::<V, 5, 1>(token, out),
            (5, _) if const { V::LANES > 1 } => band.write::<V, 5, 2>(token, out),
            (_, 1) => band.write::<V, 3, 1>(token, out),
            _ => band.write::<V, 3, 2>(token, out),
        }
        line += count;
    }
}

/// Some lines of the output of one image, which is whole.
struct Band<'a, E> {
    geometry: &'a Geometry,
    channels: usize,
    image: &'a [E],
    lines: Range<usize>,
    weight: &'a [E],
    epilogue: Epilogue<'a, E>,
}

impl<E: Real> Band<'_, E> {
    /// `out` has all the lines.
    #[inline(never)] // so that nothing else competes for its registers
    fn write<V: Vector<Scalar = E>, const TAPS: usize, const STRIDE: usize>(
        &self,
        token: V::Token,
        out: &mut [E],
    ) {
        let Geometry {
            input: [_, height, width],
            output: [_, _, across],
            windows: [_, vertical, horizontal],
        } = *self.geometry;
        let (channels, zeros) = (self.channels, [E::zero(); MAX_LANES]);
        assert!(self.weight.len() >= TAPS * TAPS * channels);
        V::enable(
            token,
            #[inline(always)]
            || {
                let ([low, high], mut next) = (self.epilogue.activation.limits(), 0);
                while next < channels {
                    // The last vector ends with the pixel, and so may overlap the one before.
                    let (channel, mut weights) =
                        (next.min(channels - V::LANES), [[V::zero(token); TAPS]; TAPS]);
                    each!(TAPS, |y| each!(TAPS, |x| {
                        // SAFETY: the weights have each tap's channels.
                        weights[y][x] = unsafe {
                            V::read(
                                token,
                                self.weight.as_ptr().add((y * TAPS + x) * channels + channel),
                            )
                        };
                    }));
                    let bias = V::load(
                        token,
                        self.epilogue
                            .bias
                            .get(channel..)
                            .filter(|own| !own.is_empty())
                            .unwrap_or(&zeros),
                    );
                    let mut to = out.as_mut_ptr().wrapping_add(channel);
                    for line in self.lines.clone() {
                        // A line of padding is one vector, which each column reads.
                        let mut rows = [(zeros.as_ptr(), 0); TAPS];
                        each!(TAPS, |tap| {
                            // What lies before the image wraps around, and so is out of range too.
                            let y = (line * vertical.stride + tap * vertical.dilation)
                                .wrapping_sub(vertical.padding[0]);
                            if y < height {
                                rows[tap] = (
                                    self.image
                                        .as_ptr()
                                        .wrapping_add(y * width * channels + channel),
                                    channels,
                                );
                            }
                        });
                        // Sum `n` is that of the window which began `n` steps ago.
                        let (mut sums, mut x, last) = (
                            [bias; TAPS],
                            horizontal.padding[0].wrapping_neg(),
                            (TAPS - 1) / STRIDE,
                        );
                        for step in 0..across + last {
                            each!(STRIDE, |phase| {
                                if x < width {
                                    each!(TAPS, |y| {
                                        // SAFETY: it has taken a step for each column before this one, which is in the image.
                                        let value = unsafe { V::read(token, rows[y].0) };
                                        each!(TAPS, |age| if let Some(&weight) =
                                            weights[y].get(age * STRIDE + phase)
                                        {
                                            sums[age] = value.mul_add(weight, sums[age]);
                                        });
                                        rows[y].0 = rows[y].0.wrapping_add(rows[y].1);
                                    });
                                }
                                x = x.wrapping_add(1);
                            });
                            if step >= last {
                                let sum = if V::LANES > 1 {
                                    sums[last].clamp(low, high)
                                } else {
                                    self.epilogue.activation.apply(sums[last])
                                };
                                // SAFETY: `out` has each pixel of each line.
                                unsafe { sum.write(to) };
                                to = to.wrapping_add(channels);
                            }
                            sums =
                                core::array::from_fn(
                                    |age| if age == 0 { bias } else { sums[age - 1] },
                                );
                        }
                    }
                    next += V::LANES;
                }
            },
        );
    }
}
