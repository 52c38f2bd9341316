//! Reading one image at the points of a grid, and the gradients of that.
//!
//! A point has a coordinate for each axis, the width's first. The result is linear in the image, so
//! the same three kernels give derivatives of any order.

use core::hint::select_unpredictable;

use shapewise_macros::{Source, precompiled};

use super::bilinear;
use super::stencil::{BLOCK, Lanes, Sampling, Stencil, each};
use crate::simd::{Level, Real, Vector, dispatch};

#[derive(Clone, Copy, Debug, Source)]
pub struct Sampler {
    /// The image's sizes, as the last of three axes.
    pub input: [usize; 3],
    pub axes: usize,
    pub channels: usize,
    pub sampling: Sampling,
    /// How often the result is differentiated by each coordinate.
    pub orders: [u8; 3],
}

impl Sampler {
    /// About how long one point takes.
    pub fn point_cost(&self) -> usize {
        (self.channels + 16) << self.axes
    }

    pub fn image_len(&self) -> usize {
        self.input.iter().product::<usize>() * self.channels
    }
}

/// The pixels that a block of points reads.
struct Taps<E> {
    /// For the width, the height and the depth.
    stencils: [Stencil<E>; 3],
    len: usize,
    /// Room for a cubic filter in 2d, or a linear one in 3d. A negative pixel is outside the image.
    pixels: [Lanes<i32>; 16],
    weights: [Lanes<E>; 16],
}

impl<E: Real> Taps<E> {
    #[inline(always)]
    fn new() -> Self {
        Self {
            stencils: [Stencil::single(); 3],
            len: 0,
            pixels: [[0; BLOCK]; 16],
            weights: [[E::zero(); BLOCK]; 16],
        }
    }

    /// Calls `visit` with the number of each tap, and with its number in each stencil.
    #[inline(always)]
    fn for_each([x, y, z]: &[Stencil<E>; 3], mut visit: impl FnMut(usize, [usize; 3])) {
        for k in 0..z.len {
            for j in 0..y.len {
                for i in 0..x.len {
                    visit((k * y.len + j) * x.len + i, [i, j, k]);
                }
            }
        }
    }

    /// Becomes those of the first block of `points`. It is long, so the kernels share one copy.
    #[inline(never)]
    fn find<V: Vector>(&mut self, token: V::Token, sampler: &Sampler, points: &[E]) {
        V::enable(
            token,
            #[inline(always)]
            || self.find_with(sampler, points),
        );
    }

    #[inline(always)]
    fn find_with(&mut self, sampler: &Sampler, points: &[E]) {
        let mut coordinates = [[E::zero(); BLOCK]; 3];
        match points.first_chunk::<{ 2 * BLOCK }>() {
            Some(pairs) if sampler.axes == 2 => {
                [coordinates[0], coordinates[1]] =
                    [each(|at| pairs[2 * at]), each(|at| pairs[2 * at + 1])];
            }
            _ => {
                for (at, point) in points.chunks_exact(sampler.axes).take(BLOCK).enumerate() {
                    coordinates.iter_mut().zip(point).for_each(|(to, &own)| to[at] = own);
                }
            }
        }
        for (axis, stencil) in self.stencils[..sampler.axes].iter_mut().enumerate() {
            sampler.sampling.stencil(
                sampler.input[2 - axis],
                &coordinates[axis],
                sampler.orders[axis],
                stencil,
            );
        }
        let ([x, y, z], [_, height, width]) =
            (&self.stencils, sampler.input.map(|size| size as i32));
        self.len = x.len * y.len * z.len;
        Self::for_each(
            &self.stencils,
            #[inline(always)]
            |tap, [i, j, k]| {
                self.weights[tap] =
                    each(|at| z.weights[k][at] * y.weights[j][at] * x.weights[i][at]);
                self.pixels[tap] = each(|at| {
                    let (x, y, z) = (x.inputs[i][at], y.inputs[j][at], z.inputs[k][at]);
                    let pixel =
                        z.wrapping_mul(height).wrapping_add(y).wrapping_mul(width).wrapping_add(x);
                    pixel | ((x | y | z) >> 31)
                });
            },
        );
    }

    /// The taps of the block's point `at` that are inside the image: their pixel and weight.
    #[inline(always)]
    fn of(&self, at: usize) -> impl Iterator<Item = (usize, E)> {
        let taps = self.pixels[..self.len].iter().zip(&self.weights);
        taps.filter_map(move |(pixels, weights)| {
            Some((usize::try_from(pixels[at % BLOCK]).ok()?, weights[at % BLOCK]))
        })
    }
}

/// Splits `out`, which has `len` elements for each point from `first` on, where an image's `count`
/// points end. `work` is given each run with its image and its first point.
pub fn by_image<E>(
    count: usize,
    mut first: usize,
    (mut out, len): (&mut [E], usize),
    work: impl Fn(usize, usize, &mut [E]),
) {
    while !out.is_empty() {
        let points = (count - first % count).min(out.len() / len);
        let (run, rest) = out.split_at_mut(points * len);
        work(first / count, first, run);
        (first, out) = (first + points, rest);
    }
}

/// Writes a pixel of `out` for each of `points`.
#[precompiled]
pub fn read<E: Real>(level: Level, sampler: &Sampler, points: &[E], image: &[E], out: &mut [E]) {
    dispatch!(level, E, read_with(sampler, points, image, out));
}

#[inline(always)]
fn read_with<V: Vector>(
    token: V::Token,
    sampler: &Sampler,
    points: &[V::Scalar],
    image: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let (channels, mut taps) = (sampler.channels, Taps::new());
    // For colours, a long vector would mostly read the next pixels, and from two cache lines.
    if let Some(short) = <V::Scalar as Real>::Bits128::select_at(Level::shortest())
        && V::LANES >= 4
        && channels <= 4
    {
        if bilinear::suits(sampler) {
            return bilinear::read::<V, <V::Scalar as Real>::Bits128>(
                (token, short),
                sampler,
                points,
                image,
                out,
            );
        }
        for first in (0..out.len() / channels).step_by(BLOCK) {
            taps.find::<V>(token, sampler, &points[first * sampler.axes..]);
            read_block::<<V::Scalar as Real>::Bits128>(
                short,
                &taps,
                channels,
                image,
                &mut out[first * channels..],
            );
        }
        return;
    }
    for at in 0..out.len() / channels {
        if at % BLOCK == 0 {
            taps.find::<V>(token, sampler, &points[at * sampler.axes..]);
        }
        let mut channel = 0;
        while channel < channels {
            let mut sum = V::zero(token);
            for (pixel, weight) in taps.of(at) {
                let values = V::load_some(token, &image[pixel * channels + channel..]);
                sum = values.mul_add(V::splat(token, weight), sum);
            }
            // Spare lanes land on the next pixel, which is written later.
            sum.store_some(&mut out[at * channels + channel..]);
            channel += V::LANES;
        }
    }
}

/// Whether `pixel` is inside the image, and where it starts, or else the first. No branch could foresee which it is.
#[inline(always)]
fn start_of(pixel: i32, channels: usize) -> (bool, usize) {
    (pixel >= 0, pixel.max(0) as usize * channels)
}

/// [`read`] for one block, if a pixel fits in a vector.
#[inline(always)]
fn read_block<V: Vector>(
    token: V::Token,
    taps: &Taps<V::Scalar>,
    channels: usize,
    image: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let (mut sums, zeros) = ([V::zero(token); BLOCK], [V::Scalar::default(); 4]);
    for (pixels, weights) in taps.pixels[..taps.len].iter().zip(&taps.weights) {
        for at in 0..BLOCK {
            let (is_inside, start) = start_of(pixels[at], channels);
            let values = match image.get(start..start + 4).and_then(<[_]>::first_chunk::<4>) {
                Some(four) => V::load(token, select_unpredictable(is_inside, four, &zeros)),
                None => V::load_some(token, if is_inside { &image[start..] } else { &[] }),
            };
            sums[at] = values.mul_add(V::splat(token, weights[at]), sums[at]);
        }
    }
    for (sum, start) in sums.into_iter().zip((0..out.len()).step_by(channels)) {
        sum.store_some(&mut out[start..]);
    }
}

/// Adds `weight` times `values` to `sums`: in vectors, then by fours, and then one by one.
#[inline(always)]
fn add_scaled<V: Vector>(
    token: V::Token,
    weight: V::Scalar,
    mut values: &[V::Scalar],
    mut sums: &mut [V::Scalar],
) {
    while values.len() >= V::LANES {
        V::load(token, values).mul_add(V::splat(token, weight), V::load(token, sums)).store(sums);
        (values, sums) = (&values[V::LANES..], &mut sums[V::LANES..]);
    }
    while let (Some((four, rest)), Some(own)) =
        (values.split_first_chunk::<4>(), sums.first_chunk_mut::<4>())
    {
        for at in 0..4 {
            own[at] += weight * four[at];
        }
        (values, sums) = (rest, &mut sums[4..]);
    }
    for at in (0..3).take_while(|&at| at < values.len()) {
        sums[at] += weight * values[at];
    }
}

/// The gradient of [`read`] for the image: adds each pixel of `upstream` where it was read.
#[precompiled]
pub fn add<E: Real>(level: Level, sampler: &Sampler, points: &[E], upstream: &[E], out: &mut [E]) {
    dispatch!(level, E, add_with(sampler, points, upstream, out));
}

#[inline(always)]
fn add_with<V: Vector>(
    token: V::Token,
    sampler: &Sampler,
    points: &[V::Scalar],
    upstream: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let (channels, mut taps, mut outside) =
        (sampler.channels, Taps::new(), [V::Scalar::default(); 3]);
    for (at, values) in
        upstream.chunks_exact(channels).take(points.len() / sampler.axes).enumerate()
    {
        if at % BLOCK == 0 {
            taps.find::<V>(token, sampler, &points[at * sampler.axes..]);
        }
        if let &[x, y, z] = values {
            for (pixels, weights) in taps.pixels[..taps.len].iter().zip(&taps.weights) {
                let ((is_inside, start), weight) =
                    (start_of(pixels[at % BLOCK], 3), weights[at % BLOCK]);
                let own = out[start..].first_chunk_mut().expect("a pixel has three channels");
                let [a, b, c] = select_unpredictable(is_inside, own, &mut outside);
                (*a, *b, *c) = (*a + weight * x, *b + weight * y, *c + weight * z);
            }
            continue;
        }
        for (pixel, weight) in taps.of(at) {
            match (&mut out[pixel * channels..][..channels], values) {
                ([a], [x]) => *a += weight * *x,
                (sums, _) => add_scaled::<V>(token, weight, values, sums),
            }
        }
    }
}

/// The sum of `a` times `b`, in the same steps as [`add_scaled`].
#[inline(always)]
fn dot<V: Vector>(token: V::Token, mut a: &[V::Scalar], mut b: &[V::Scalar]) -> V::Scalar {
    let mut total = V::Scalar::default();
    if a.len() >= V::LANES {
        let mut sum = V::zero(token);
        while a.len() >= V::LANES {
            sum = V::load(token, a).mul_add(V::load(token, b), sum);
            (a, b) = (&a[V::LANES..], &b[V::LANES..]);
        }
        total = sum.sum();
    }
    while let (Some((x, a_rest)), Some((y, b_rest))) =
        (a.split_first_chunk::<4>(), b.split_first_chunk::<4>())
    {
        total += (x[0] * y[0] + x[2] * y[2]) + (x[1] * y[1] + x[3] * y[3]);
        (a, b) = (a_rest, b_rest);
    }
    for at in (0..3).take_while(|&at| at < a.len()) {
        total += a[at] * b[at];
    }
    total
}

/// The gradient of [`read`] for the points, one for each that `out` holds.
#[precompiled]
pub fn derivatives<E: Real>(
    level: Level,
    sampler: &Sampler,
    points: &[E],
    image: &[E],
    upstream: &[E],
    out: &mut [E],
) {
    dispatch!(level, E, slopes_with(sampler, points, image, upstream, out));
}

#[inline(always)]
fn slopes_with<V: Vector>(
    token: V::Token,
    sampler: &Sampler,
    points: &[V::Scalar],
    image: &[V::Scalar],
    upstream: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let (channels, axes, mut taps) = (sampler.channels, sampler.axes, Taps::new());
    let mut dots = [[V::Scalar::default(); BLOCK]; 16];
    for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK * axes)) {
        taps.find::<V>(token, sampler, &points[first * axes..]);
        let count = out.len() / axes;
        for (pixels, dots) in taps.pixels[..taps.len].iter().zip(&mut dots) {
            let upstream = upstream[first * channels..].chunks_exact(channels);
            for ((&pixel, sum), values) in pixels[..count].iter().zip(dots).zip(upstream) {
                let (is_inside, start) = start_of(pixel, channels);
                let product = match (&image[start..][..channels], values) {
                    (&[a], &[x]) => a * x,
                    (&[a, b, c], &[x, y, z]) => a * x + b * y + c * z,
                    (own, _) => dot::<V>(token, values, own),
                };
                *sum = select_unpredictable(is_inside, product, V::Scalar::default());
            }
        }
        for axis in 0..axes {
            let mut sums = [V::Scalar::default(); BLOCK];
            let factors = |own: usize| match &taps.stencils[own] {
                stencil if own == axis => &stencil.derivatives,
                stencil => &stencil.weights,
            };
            let (x, y, z) = (factors(0), factors(1), factors(2));
            Taps::for_each(
                &taps.stencils,
                #[inline(always)]
                |tap, [i, j, k]| {
                    sums = each(|at| sums[at] + z[k][at] * y[j][at] * x[i][at] * dots[tap][at])
                },
            );
            out.chunks_exact_mut(axes).zip(sums).for_each(|(point, sum)| point[axis] = sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resize::stencil::{Filter, GridPadding};
    use crate::testing::for_all;

    #[test]
    fn values_and_both_gradients_match_plain_loops() {
        for_all(120, |case| {
            let (axes, channels, count) = (
                case.size(2, 3),
                [case.size(1, 4), case.size(5, 37)][case.size(0, 1)],
                case.size(1, 40),
            );
            let input =
                [if axes == 3 { case.size(1, 4) } else { 1 }, case.size(1, 5), case.size(1, 5)];
            let sampling = Sampling {
                filter: [Filter::Nearest, Filter::Linear, Filter::Cubic][case.size(0, 4 - axes)],
                padding: [GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection]
                    [case.size(0, 2)],
                align_corners: case.size(0, 1) == 1,
            };
            let sampler = Sampler { input, axes, channels, sampling, orders: [0; 3] };
            let (x, dy) = (case.values(sampler.image_len()), case.values(count * channels));
            let mut points: Vec<_> = case.values(count * axes).iter().map(|at| at * 1.5).collect();
            points[case.size(0, count * axes - 1)] =
                [f32::NAN, f32::INFINITY, -1e30, 1.0][case.size(0, 3)];

            let [mut y, mut dx, mut dp] = [&dy, &x, &points].map(|like| vec![0.0; like.len()]);
            for (index, point) in points.chunks(axes).enumerate() {
                // A block of one point, whose stencils PyTorch vouches for.
                let mut taps = Taps::new();
                taps.find_with(&sampler, point);
                Taps::for_each(&taps.stencils, |tap, within| {
                    let Ok(pixel) = usize::try_from(taps.pixels[tap][0]) else { return };
                    let factor = |by: usize| {
                        let part = |(axis, own): (usize, &Stencil<f32>)| if axis == by { own.derivatives } else { own.weights }[within[axis]][0];
                        taps.stencils.iter().enumerate().map(part).map(f64::from).product::<f64>()
                    };
                    for (xi, yi) in (pixel * channels..).zip(index * channels..).take(channels) {
                        y[yi] += factor(3) * f64::from(x[xi]);
                        dx[xi] += factor(3) * f64::from(dy[yi]);
                        for axis in 0..axes {
                            dp[index * axes + axis] +=
                                factor(axis) * f64::from(x[xi]) * f64::from(dy[yi]);
                        }
                    }
                });
            }
            let (mut out, mut by_x) = (vec![f32::NAN; y.len()], vec![0.0; x.len()]);
            let mut by_points = vec![f32::NAN; points.len()];
            read(case.level, &sampler, &points, &x, &mut out);
            add(case.level, &sampler, &points, &dy, &mut by_x);
            derivatives(case.level, &sampler, &points, &x, &dy, &mut by_points);
            case.assert_close(&out, &y);
            case.assert_close(&by_x, &dx);
            case.assert_close(&by_points, &dp);
        });
    }
}
