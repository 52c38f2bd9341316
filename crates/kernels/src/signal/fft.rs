//! Fourier transforms of rows of any length. Complex numbers are pairs of elements.
//!
//! An even number of real samples is transformed as half as many complex points. A length with a prime factor over 7 becomes a
//! convolution, by Bluestein's method.

use shapewise_macros::{Source, precompiled};

use super::butterflies::{Point, is_smooth, transform};
use crate::gemm::packing::Matrix;
use crate::layout::copy::transpose_with;
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch};

/// The inverses divide by the length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Transform {
    Forward,
    Inverse,
    /// From real samples to the bins up to half the length.
    Real,
    InverseReal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Fft {
    pub transform: Transform,
    /// The samples of a row. It is at least 1.
    pub len: usize,
    /// Whether the scratch has room for a row in each lane.
    pub batched: bool,
}

impl Fft {
    /// For so many `rows`.
    pub const fn new(transform: Transform, len: usize, rows: usize) -> Self {
        /// A vector of longer rows would not stay in the cache.
        const LONGEST: usize = 1 << 15;
        let own = Self { transform, len, batched: false };
        Self { batched: rows >= 3 && own.padded() <= LONGEST, ..own }
    }

    const fn is_halved(&self) -> bool {
        matches!(self.transform, Transform::Real | Transform::InverseReal)
            && self.len.is_multiple_of(2)
    }

    const fn points(&self) -> usize {
        if self.is_halved() { self.len / 2 } else { self.len }
    }

    /// The points that the butterflies work on.
    const fn padded(&self) -> usize {
        if is_smooth(self.points()) {
            self.points()
        } else {
            (2 * self.points() - 1).next_power_of_two()
        }
    }

    /// The elements of a row before, and after.
    pub const fn lens(&self) -> [usize; 2] {
        let bins = 2 * (self.len / 2 + 1);
        match self.transform {
            Transform::Forward | Transform::Inverse => [2 * self.len; 2],
            Transform::Real => [self.len, bins],
            Transform::InverseReal => [bins, self.len],
        }
    }

    pub const fn scratch_len(&self) -> usize {
        4 * (self.padded() + 1) * if self.batched { MAX_LANES } else { 1 }
    }

    /// About how long a row takes, in copies of one element.
    pub const fn row_cost(&self) -> usize {
        self.padded() * (self.padded().ilog2() as usize + 4) / if self.batched { 2 } else { 1 }
    }

    /// The twiddles of the butterflies, those that split or join the halves, and Bluestein's chirp and filter.
    #[cfg(any(feature = "std", test))]
    pub fn table<E: Real>(&self) -> Vec<E> {
        /// `exp(-2πi × turns / whole)`, which is exact at each quarter.
        fn root(turns: usize, whole: usize) -> [f64; 2] {
            let angle = core::f64::consts::FRAC_PI_2 * (4 * turns % whole) as f64 / whole as f64;
            let (sin, cos) = libm::sincos(angle);
            [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][4 * turns / whole % 4]
        }
        let (points, padded) = (self.points(), self.padded());
        let mut table: Vec<_> = (0..padded).map(|k| root(k, padded)).collect();
        if self.is_halved() {
            table.extend(
                (0..=points / 2).map(|k| root(k, self.len)).map(|[re, im]| [0.5 * im, -0.5 * re]),
            );
        }
        if padded != points {
            let (mut filter, mut spare) = (vec![[0.0; 2]; padded], vec![0.0; 2 * padded]);
            for k in 0..points {
                let [re, im] = root(((k as u64).pow(2) % (2 * points as u64)) as usize, 2 * points);
                table.push([re, im]);
                filter[k] = [re / padded as f64, -im / padded as f64];
                filter[(padded - k) % padded] = filter[k];
            }
            let mut buffers = [filter.as_flattened_mut(), &mut spare];
            transform::<crate::simd::Single<f64>>((), &table[..padded], &mut buffers);
            table.extend(buffers[0].as_chunks().0);
        }
        table.as_flattened().iter().map(|&own| E::of(own)).collect()
    }
}

/// Transforms as many rows of `x` as `out` has room for.
#[precompiled]
pub fn rows<E: Real>(
    level: Level,
    fft: &Fft,
    table: &[E],
    x: &[E],
    scratch: &mut [E],
    out: &mut [E],
) {
    let level = if fft.batched { level } else { Level::Scalar };
    dispatch!(level, E, rows_with(fft, table, x, scratch, out));
}

/// Between the spectrum of real samples and that of the same numbers as complex points, in place.
#[inline(always)]
fn rejoin<V: Vector>(
    token: V::Token,
    twiddles: &[[V::Scalar; 2]],
    points: usize,
    is_inverse: bool,
    data: &mut [V::Scalar],
) {
    let half = V::zero(token).constant(0.5);
    for (k, &twiddle) in twiddles.iter().enumerate() {
        let (a, b) =
            (Point::<V>::load(token, data, k), Point::load(token, data, points - k).conj());
        let twiddle = Point::splat(token, twiddle);
        let (even, odd) =
            ((a + b).scaled(half), (a - b) * if is_inverse { twiddle.conj() } else { twiddle });
        (even - odd).conj().store(data, points - k);
        (even + odd).store(data, k);
    }
}

#[inline(always)]
fn conjugate<V: Vector>(token: V::Token, factor: V, points: usize, data: &mut [V::Scalar]) {
    for k in 0..points {
        Point::load(token, data, k).conj().scaled(factor).store(data, k);
    }
}

/// Multiplies the first points by `factors`, before or after it takes their conjugates.
#[inline(always)]
fn multiply<V: Vector>(
    token: V::Token,
    factors: &[[V::Scalar; 2]],
    [before, after]: [bool; 2],
    data: &mut [V::Scalar],
) {
    for (k, &factor) in factors.iter().enumerate() {
        let x = Point::<V>::load(token, data, k);
        let product = if before { x.conj() } else { x } * Point::splat(token, factor);
        if after { product.conj() } else { product }.store(data, k);
    }
}

#[inline(always)]
fn rows_with<V: Vector>(
    token: V::Token,
    fft: &Fft,
    table: &[V::Scalar],
    x: &[V::Scalar],
    scratch: &mut [V::Scalar],
    out: &mut [V::Scalar],
) {
    let ([before, after], points, padded, lanes) =
        (fft.lens(), fft.points(), fft.padded(), V::LANES);
    let (twiddles, table) = table.as_chunks().0.split_at(padded);
    let (halves, table) = table.split_at(if fft.is_halved() { points / 2 + 1 } else { 0 });
    let (first, second) =
        scratch[..4 * (padded + 1) * lanes].split_at_mut(2 * (padded + 1) * lanes);
    let (mut buffers, zero) = ([first, second], V::zero(token));
    let is_inverse = matches!(fft.transform, Transform::Inverse | Transform::InverseReal);
    for (x, out) in x.chunks(before * lanes).zip(out.chunks_mut(after * lanes)) {
        let (count, data) = (out.len() / after, &mut *buffers[0]);
        if lanes == 1 {
            data[..before].copy_from_slice(x);
        } else {
            if count < lanes {
                data.fill(V::Scalar::default());
            }
            let columns = Matrix::row_major(x, count, before).transposed();
            transpose_with::<V>(token, columns, data, lanes);
        }
        match (fft.transform, fft.is_halved()) {
            (Transform::Real, false) => {
                for k in (0..points).rev() {
                    Point { re: V::load(token, &data[k * lanes..]), im: zero }.store(data, k);
                }
            }
            // The bins that are their own mirror images count as real.
            (Transform::InverseReal, true) => {
                zero.store(&mut data[lanes..]);
                zero.store(&mut data[(2 * points + 1) * lanes..]);
                rejoin::<V>(token, halves, points, true, data);
            }
            (Transform::InverseReal, false) => {
                zero.store(&mut data[lanes..]);
                for k in 1..=points / 2 {
                    Point::<V>::load(token, data, k).conj().store(data, points - k);
                }
            }
            _ => {}
        }
        if is_inverse {
            conjugate(token, zero.constant(1.0), points, data);
        }
        if padded == points {
            transform::<V>(token, twiddles, &mut buffers);
        } else {
            let (chirp, filter) = table[..points + padded].split_at(points);
            data[2 * points * lanes..].fill(V::Scalar::default());
            for (factors, conjugates) in
                [(chirp, [false; 2]), (filter, [false, true]), (chirp, [true, false])]
            {
                multiply::<V>(token, factors, conjugates, buffers[0]);
                if !conjugates[0] {
                    transform::<V>(token, twiddles, &mut buffers);
                }
            }
        }
        let data = &mut *buffers[0];
        if is_inverse {
            conjugate(token, zero.constant(1.0) / zero.constant(points as f64), points, data);
        }
        match (fft.transform, fft.is_halved()) {
            (Transform::Real, true) => {
                Point::<V>::load(token, data, 0).store(data, points);
                rejoin::<V>(token, halves, points, false, data);
                zero.store(&mut data[lanes..]);
                zero.store(&mut data[(2 * points + 1) * lanes..]);
            }
            (Transform::Real, false) => zero.store(&mut data[lanes..]),
            (Transform::InverseReal, false) => {
                for k in 0..points {
                    Point::<V>::load(token, data, k).re.store(&mut data[k * lanes..]);
                }
            }
            _ => {}
        }
        if lanes == 1 {
            out.copy_from_slice(&data[..after]);
        } else {
            let rows =
                Matrix { data, rows: count, columns: after, row_step: 1, column_step: lanes };
            transpose_with::<V>(token, rows, out, after);
        }
    }
}

#[cfg(test)]
mod tests {
    use core::f64::consts::TAU;

    use super::*;
    use crate::testing::for_all;

    /// A row's transform by its definition.
    fn plain(fft: &Fft, x: &[f32]) -> Vec<f64> {
        let (len, is_inverse) =
            (fft.len, matches!(fft.transform, Transform::Inverse | Transform::InverseReal));
        let point = |at: usize| match fft.transform {
            Transform::Real => [x[at], 0.0],
            Transform::InverseReal if 2 * at > len => [x[2 * (len - at)], -x[2 * (len - at) + 1]],
            _ => [x[2 * at], x[2 * at + 1]],
        };
        let element = |index: usize| {
            let (k, part) = if fft.transform == Transform::InverseReal {
                (index, 0)
            } else {
                (index / 2, index % 2)
            };
            let term = |at: usize| {
                let [re, im] = point(at).map(f64::from);
                let (sin, cos) = (TAU * (at * k % len) as f64 / len as f64
                    * if is_inverse { 1.0 } else { -1.0 })
                .sin_cos();
                [re * cos - im * sin, re * sin + im * cos][part]
            };
            (0..len).map(term).sum::<f64>() / if is_inverse { len as f64 } else { 1.0 }
        };
        (0..fft.lens()[1]).map(element).collect()
    }

    #[test]
    fn each_transform_matches_its_definition_with_the_same_bits_at_each_level() {
        for_all(120, |case| {
            let transform =
                [Transform::Forward, Transform::Inverse, Transform::Real, Transform::InverseReal]
                    [case.size(0, 3)];
            let (len, count) =
                ([case.size(1, 12), case.size(1, 130)][case.size(0, 1)], case.size(1, 19));
            let fft = Fft::new(transform, len, count);
            let (x, table) = (case.values(count * fft.lens()[0]), fft.table());
            let run = |level| {
                let mut out = vec![f32::NAN; count * fft.lens()[1]];
                rows(level, &fft, &table, &x, &mut vec![f32::NAN; fft.scratch_len()], &mut out);
                out
            };
            let out = run(case.level);
            assert_eq!(out, run(Level::Scalar));
            case.assert_close(
                &out[(count - 1) * fft.lens()[1]..],
                &plain(&fft, &x[(count - 1) * fft.lens()[0]..]),
            );
        });
    }
}
