//! TFLite Micro's transform of real `i16` samples, whose length is a power of two.
//!
//! It is a decimation in time with radix 4, after one stage of radix 2 if need be. Each stage divides by its radix, so that the
//! result is the spectrum over the length. Every product rounds to 15 bits, and every sum wraps.

type Point = [i16; 2];

const ONE: i16 = i16::MAX;

#[inline(always)]
fn rounded(product: i32) -> i16 {
    (product.wrapping_add(1 << 14) >> 15) as i16
}

#[inline(always)]
fn divided(point: Point, radix: i16) -> Point {
    point.map(|part| rounded(i32::from(part) * i32::from(ONE / radix)))
}

#[inline(always)]
fn turned(point: Point, twiddle: Point) -> Point {
    let ([re, im], [cos, sin]) = (point.map(i32::from), twiddle.map(i32::from));
    [rounded((re * cos).wrapping_sub(im * sin)), rounded((re * sin).wrapping_add(im * cos))]
}

/// The sum and the difference.
#[inline(always)]
fn butterfly(a: Point, b: Point) -> (Point, Point) {
    (
        [a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1])],
        [a[0].wrapping_sub(b[0]), a[1].wrapping_sub(b[1])],
    )
}

/// The twiddles of the stages, and then those that split the result into the spectrum of real samples.
pub fn twiddles(len: usize) -> impl Iterator<Item = i16> {
    let (points, half_turn) = ((len / 2) as f64, core::f64::consts::PI);
    let stages = (0..len / 2).map(move |k| -2.0 * half_turn * k as f64 / points);
    let halves = (1..=len / 4).map(move |k| -half_turn * (k as f64 / points + 0.5));
    stages
        .chain(halves)
        .flat_map(|angle| [libm::cos(angle), libm::sin(angle)])
        .map(|part| libm::floor(0.5 + f64::from(ONE) * part) as i16)
}

/// Writes the bins of `samples`, which are cut or padded with zeros to the length that `out` is for.
pub fn transform(samples: &[i16], twiddles: &[Point], out: &mut [Point]) {
    let points = out.len() - 1;
    let (twiddles, halves) = twiddles.split_at(points);
    let sample = |at: usize| samples.get(at).copied().unwrap_or(0);
    for index in 0..points {
        // Its digits in reverse.
        let (mut rest, mut span, mut to) = (index, points, 0);
        while span >= 4 {
            (span, to) = (span / 4, to + rest % 4 * (span / 4));
            rest /= 4;
        }
        out[to + rest] = [sample(2 * index), sample(2 * index + 1)];
    }
    let mut part = 1 << (points.ilog2() % 2);
    for [a, b] in out[..points].as_chunks_mut().0.iter_mut().filter(|_| part == 2) {
        (*a, *b) = butterfly(divided(*a, 2), turned(divided(*b, 2), twiddles[0]));
    }
    while part < points {
        let stride = points / (4 * part);
        for block in out[..points].chunks_exact_mut(4 * part) {
            for k in 0..part {
                let term = |index: usize| {
                    turned(divided(block[k + index * part], 4), twiddles[k * index * stride])
                };
                let ((even, even_rest), (odd, [re, im])) =
                    (butterfly(divided(block[k], 4), term(2)), butterfly(term(1), term(3)));
                (block[k], block[k + 2 * part]) = butterfly(even, odd);
                (block[k + part], block[k + 3 * part]) =
                    butterfly(even_rest, [im, re.wrapping_neg()]);
            }
        }
        part *= 4;
    }
    let [re, im] = divided(out[0], 2);
    (out[0], out[points]) = ([re.wrapping_add(im), 0], [re.wrapping_sub(im), 0]);
    for (k, &twiddle) in (1..=points / 2).zip(halves) {
        let [re, im] = out[points - k];
        let (even, odd) = butterfly(divided(out[k], 2), divided([re, im.wrapping_neg()], 2));
        let ([a, b], [c, d]) = (even.map(i32::from), turned(odd, twiddle).map(i32::from));
        out[k] = [a + c, b + d].map(|own| (own >> 1) as i16);
        out[points - k] = [a - c, d - b].map(|own| (own >> 1) as i16);
    }
}
