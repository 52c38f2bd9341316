//! The usual depthwise convolution on a microcontroller, in tiles of a few windows that share what they load. Its lines are too
//! short to pay for setting up [the host's kernel](super::depthwise_square) for each channel.

use core::ops::Range;

use super::geometry::Geometry;
use crate::gemm::epilogue::{Activation, Epilogue, Residual};
use crate::simd::{Real, Single, Vector, unrolled};

#[inline(always)]
pub fn suits(geometry: &Geometry) -> bool {
    let [depth, _, across] = geometry.windows;
    (geometry.input[0], geometry.output[0], depth.padding) == (1, 1, [0; 2])
        && geometry.windows.map(|window| window.kernel) == [1, 3, 3]
        && (across.stride <= 2 && across.dilation == 1)
}

/// As [`depthwise::forward`](super::depthwise::forward), for a geometry that it [`suits`].
#[inline(always)]
pub fn forward<E: Real>(
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[E],
    weight: &[E],
    epilogue: Epilogue<'_, E>,
    out: &mut [E],
) {
    match geometry.windows[2].stride {
        1 => forward_with::<Single<E>, 1>((), geometry, lines, input, weight, epilogue, out),
        _ => forward_with::<Single<E>, 2>((), geometry, lines, input, weight, epilogue, out),
    }
}

/// What the windows of one line read.
struct Line<'a, E> {
    /// Their rows that lie in the image: each one's pixels, and its three taps' weights.
    rows: &'a [(&'a [E], &'a [E])],
    width: usize,
    channels: usize,
}

#[inline(always)]
fn forward_with<V: Vector, const STRIDE: usize>(
    token: V::Token,
    geometry: &Geometry,
    lines: Range<usize>,
    input: &[V::Scalar],
    weight: &[V::Scalar],
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
) {
    let Geometry { input: [_, height, width], output: [_, down, across], .. } = *geometry;
    let ([_, vertical, horizontal], channels) = (geometry.windows, weight.len() / 9);
    const { assert!(V::LANES == 1) };
    // The loads rely on a row having all its pixels.
    let row_len = width.checked_mul(channels).expect("a row is too long for memory");
    for (index, line) in lines.enumerate() {
        let (mut rows, mut count) = ([(input, weight); 3], 0);
        for tap in 0..3 {
            // What lies before the image wraps around, and so is out of range too.
            let y = (line % down * vertical.stride + tap * vertical.dilation)
                .wrapping_sub(vertical.padding[0]);
            if y < height {
                let pixels = &input[(line / down * height + y) * row_len..][..row_len];
                (rows[count], count) =
                    ((pixels, &weight[3 * tap * channels..][..3 * channels]), count + 1);
            }
        }
        let (line, mut position) = (Line { rows: &rows[..count], width, channels }, 0);
        while position < across {
            let lhs = (position * STRIDE).wrapping_sub(horizontal.padding[0]);
            let start = (index * across + position) * channels;
            let (epilogue, out) = (epilogue.skip(0, start), &mut out[start..]);
            // As few tiles as cover the line, since a short one loads nearly as much.
            position += match across - position {
                1 | 2 => windows::<V, 1, STRIDE>(token, &line, lhs, epilogue, out),
                3 | 6 => windows::<V, 3, STRIDE>(token, &line, lhs, epilogue, out),
                5 | 9 | 10 if STRIDE == 1 => windows::<V, 5, 1>(token, &line, lhs, epilogue, out),
                5 => windows::<V, 3, STRIDE>(token, &line, lhs, epilogue, out),
                _ => windows::<V, 4, STRIDE>(token, &line, lhs, epilogue, out),
            };
        }
    }
}

/// Writes `COUNT` pixels, the first of whose windows starts at the column `lhs`, and returns that count.
#[inline(always)]
fn windows<V: Vector, const COUNT: usize, const STRIDE: usize>(
    token: V::Token,
    &Line { rows, width, channels }: &Line<'_, V::Scalar>,
    lhs: usize,
    epilogue: Epilogue<'_, V::Scalar>,
    out: &mut [V::Scalar],
) -> usize {
    for channel in 0..channels {
        let mut sums =
            [V::load_some(token, epilogue.bias.get(channel..).unwrap_or_default()); COUNT];
        for &(pixels, weights) in rows {
            macro_rules! load {
                ($values:ident, $index:expr) => {{
                    let at = $index * channels + channel;
                    // SAFETY: that is one of the row's pixels or taps, and the vector ends within it.
                    V::load(token, unsafe { $values.get_unchecked(at..at + V::LANES) })
                }};
            }
            let taps = [load!(weights, 0_usize), load!(weights, 1_usize), load!(weights, 2_usize)];
            unrolled!((COUNT - 1) * STRIDE + 3, |column| {
                let x = lhs.wrapping_add(column);
                if x < width {
                    let value = load!(pixels, x);
                    unrolled!(COUNT, |window| if let Some(&tap) = taps.get(column.wrapping_sub(window * STRIDE)) {
                        sums[window] = value.mul_add(tap, sums[window]);
                    }; 0 1 2 3 4);
                }
            }; 0 1 2 3 4 5 6 7 8);
        }
        store(&epilogue, sums, (channel, channels), out);
    }
    COUNT
}

/// Stores `sums`, which have their bias, `step` apart from `start` on.
#[inline(always)]
fn store<V: Vector, const N: usize>(
    epilogue: &Epilogue<'_, V::Scalar>,
    mut sums: [V; N],
    (start, step): (usize, usize),
    out: &mut [V::Scalar],
) {
    let (token, span) = (sums[0].token(), step.saturating_mul(N - 1).saturating_add(1));
    let out = &mut out[start..][..span];
    let residual = match epilogue.residual {
        Residual::None => None,
        Residual::Slice(values) => Some(&values[start..][..span]),
        Residual::Output => Some(&*out),
    };
    if let Some(residual) = residual {
        // SAFETY: the last one ends at `span`.
        unrolled!(N, |index| sums[index] =
            sums[index] + unsafe { V::read(token, residual.as_ptr().add(index * step)) });
    }
    match epilogue.activation {
        Activation::None => {}
        Activation::Relu => unrolled!(N, |index| sums[index] = Activation::Relu.apply(sums[index])),
        Activation::Relu6 => {
            unrolled!(N, |index| sums[index] = Activation::Relu6.apply(sums[index]))
        }
    }
    // SAFETY: as above.
    unrolled!(N, |index| unsafe { sums[index].write(out.as_mut_ptr().add(index * step)) });
}
