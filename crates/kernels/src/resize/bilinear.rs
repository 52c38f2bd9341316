//! The usual [`grid_sample`](super::grid_sample): bilinear, in a 2d image whose pixel fits in a short vector.
//!
//! The coordinates stay in pairs, and a point between four pixels of the image tests none of them.

use super::grid_sample::Sampler;
use super::stencil::{FAR, Filter, GridPadding};
use crate::simd::{MAX_LANES, Real, Vector};

/// The coordinates that are worked out before their pixels are read.
const BLOCK: usize = 4 * MAX_LANES;

#[inline(always)]
pub fn suits(sampler: &Sampler) -> bool {
    (sampler.axes, sampler.orders, sampler.sampling.filter) == (2, [0; 3], Filter::Linear)
        && sampler.sampling.padding != GridPadding::Reflection
}

/// `V` takes the coordinates, and `P` a pixel.
#[inline(always)]
pub fn read<V: Vector, P: Vector<Scalar = V::Scalar>>(
    (token, short): (V::Token, P::Token),
    sampler: &Sampler,
    points: &[V::Scalar],
    image: &[V::Scalar],
    out: &mut [V::Scalar],
) {
    let Sampler { input: [_, height, width], channels, sampling, .. } = *sampler;
    let by_axis = |of: &dyn Fn(usize) -> f64| -> [_; MAX_LANES] {
        core::array::from_fn(|lane| V::Scalar::of(of([width, height][lane % 2])))
    };
    let step = by_axis(&|size| (size - usize::from(sampling.align_corners)) as f64 / 2.0);
    let (step, last) = (V::load(token, &step), V::load(token, &by_axis(&|size| (size - 1) as f64)));
    let (zero, one) = (V::zero(token), step.constant(1.0));
    let first = step.constant(if sampling.align_corners { 0.0 } else { 0.5 });

    let [mut floors, mut fractions] = [[V::Scalar::default(); BLOCK]; 2];
    let (line, mut at) = (width * channels, 0);
    for points in points[..out.len() / channels * 2].chunks(BLOCK) {
        for start in (0..points.len()).step_by(V::LANES) {
            let position = (V::load_some(token, &points[start..]) + one) * step;
            let mut position =
                V::select(position.is_nan(), zero, position).clamp(-FAR, FAR) - first;
            if sampling.padding == GridPadding::Border {
                position = position.maximum(zero).minimum(last);
            }
            position.floor().store(&mut floors[start..]);
            (position - position.floor()).store(&mut fractions[start..]);
        }
        let pairs = floors.as_chunks::<2>().0.iter().zip(fractions.as_chunks::<2>().0);
        for (&[x, y], &[right, down]) in pairs.take(points.len() / 2) {
            let (right, down, one) =
                (P::splat(short, right), P::splat(short, down), P::zero(short).constant(1.0));
            let (across, along) = ([one - right, right], [one - down, down]);
            let index = |own: V::Scalar| own.to_index() as usize;
            let mut sum = P::zero(short);
            let is_inside = index(x) < width - 1 && index(y) < height - 1;
            let start = if is_inside { index(y) * line + index(x) * channels } else { image.len() };
            // The image's last pixels have no whole vector.
            if let Some(square) = image[start..].get(..line + channels + P::LANES) {
                for (offset, row, column) in
                    [(0, 0, 0), (channels, 0, 1), (line, 1, 0), (line + channels, 1, 1)]
                {
                    sum =
                        P::load(short, &square[offset..]).mul_add(along[row] * across[column], sum);
                }
            } else {
                for (row, column) in [(0_u8, 0_u8), (0, 1), (1, 0), (1, 1)] {
                    let (x, y) = (
                        index(x + V::Scalar::of(column.into())),
                        index(y + V::Scalar::of(row.into())),
                    );
                    if x < width && y < height {
                        let weight = along[usize::from(row)] * across[usize::from(column)];
                        sum = P::load_some(short, &image[y * line + x * channels..])
                            .mul_add(weight, sum);
                    }
                }
            }
            // Spare lanes land on the next pixel, which is written later.
            sum.store_some(&mut out[at..]);
            at += channels;
        }
    }
}
