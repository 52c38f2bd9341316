//! Small linear layers on one sample, one after another, where each call's own cost would outweigh its sums.

use super::epilogue::Activation;
use crate::simd::{Level, MAX_LANES, Vector, dispatch};

/// One layer. Its weights are its bias and then a row for each input, each of [`width`](Self::width).
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub depth: usize,
    pub columns: usize,
    pub activation: Activation,
}

impl Link {
    pub fn width(&self) -> usize {
        self.columns.next_multiple_of(MAX_LANES)
    }
}

pub fn scratch_len(links: &[Link]) -> usize {
    2 * links.iter().map(Link::width).max().unwrap_or(0)
}

/// `scratch` has at least [`scratch_len`] elements.
#[inline]
pub fn run(
    level: Level,
    links: &[Link],
    x: &[f32],
    weights: &[f32],
    scratch: &mut [f32],
    out: &mut [f32],
) {
    dispatch!(level, f32, run_with(links, x, weights, scratch, out));
}

#[inline(always)]
fn run_with<V: Vector<Scalar = f32>>(
    token: V::Token,
    links: &[Link],
    x: &[f32],
    mut weights: &[f32],
    scratch: &mut [f32],
    out: &mut [f32],
) {
    let (mut from, mut to) = scratch.split_at_mut(scratch.len() / (2 * MAX_LANES) * MAX_LANES);
    for (index, link) in links.iter().enumerate() {
        let (own, x) = (
            weights.split_off(..(link.depth + 1) * link.width()).unwrap_or_default(),
            if index == 0 { x } else { &*from },
        );
        let mut column = 0;
        while column < link.columns {
            // Eight sums in all hide the latency of a multiply-add.
            column += match (link.columns - column).div_ceil(V::LANES) {
                1 => band::<V, 1, 8>(token, link, x, own, column, to),
                2 | 3 => band::<V, 2, 4>(token, link, x, own, column, to),
                _ => band::<V, 4, 2>(token, link, x, own, column, to),
            };
        }
        (from, to) = (to, from);
    }
    for (from, out) in from.chunks_exact(V::LANES).zip(out.chunks_mut(V::LANES)) {
        V::load(token, from).store_some(out);
    }
}

/// Does `WIDTH` vectors of columns from `column` on, each in `PARTS` sums, and returns how many columns that is.
#[inline(always)]
fn band<V: Vector<Scalar = f32>, const WIDTH: usize, const PARTS: usize>(
    token: V::Token,
    link: &Link,
    x: &[f32],
    weights: &[f32],
    column: usize,
    out: &mut [f32],
) -> usize {
    let (width, mut sums) = (link.width(), [[V::zero(token); WIDTH]; PARTS]);
    assert!(column + WIDTH * V::LANES <= width && weights.len() >= (link.depth + 1) * width);
    let mut row = column;
    macro_rules! add_row {
        ($sums:expr, $factor:expr) => {{
            for (vector, sum) in $sums.iter_mut().enumerate() {
                let at = row + vector * V::LANES;
                // SAFETY: this is the bias or one of `depth` rows, in each of which the band lies.
                let weights = unsafe { weights.get_unchecked(at..at + V::LANES) };
                *sum = V::splat(token, $factor).mul_add(V::load(token, weights), *sum);
            }
            row += width;
        }};
    }
    add_row!(sums[0], 1.0);
    let (groups, rest) = x[..link.depth].as_chunks::<PARTS>();
    for factors in groups {
        for (sums, &factor) in sums.iter_mut().zip(factors) {
            add_row!(sums, factor);
        }
    }
    for &factor in rest {
        add_row!(sums[0], factor);
    }
    for (vector, out) in out[column..][..WIDTH * V::LANES].chunks_exact_mut(V::LANES).enumerate() {
        let mut parts = [V::zero(token); 8];
        for part in 0..PARTS {
            parts[part] = sums[part][vector];
        }
        let [a, b, c, d, e, f, g, h] = parts;
        link.activation
            .apply(match PARTS {
                2 => a + b,
                4 => (a + b) + (c + d),
                _ => ((a + b) + (c + d)) + ((e + f) + (g + h)),
            })
            .store(out);
    }
    WIDTH * V::LANES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::epilogue::Epilogue;
    use crate::testing::{for_all, plain_epilogue, widen};

    #[test]
    fn matches_plain_loops() {
        for_all(40, |case| {
            let len = case.size(0, 30);
            let (x, mut links, mut weights) = (case.values(len), Vec::new(), Vec::new());
            let mut expected = widen(&x);
            for _ in 0..case.size(1, 3) {
                let link = Link {
                    depth: expected.len(),
                    columns: case.size(1, 90),
                    activation: case.epilogue(&[], &[]).activation,
                };
                let own: Vec<_> = case
                    .values((link.depth + 1) * link.width())
                    .iter()
                    .map(|weight| weight / 4.0)
                    .collect();
                let sum = |column: usize| {
                    (1..)
                        .zip(&expected)
                        .map(|(row, x)| x * f64::from(own[row * link.width() + column]))
                        .sum()
                };
                let epilogue = Epilogue { activation: link.activation, ..Epilogue::bias(&own) };
                expected = (0..link.columns)
                    .map(|column| plain_epilogue(epilogue, sum(column), column, 0, &[]))
                    .collect();
                links.push(link);
                weights.extend(own);
            }
            let mut out = vec![f32::NAN; expected.len()];
            run(
                case.level,
                &links,
                &x,
                &weights,
                &mut vec![f32::NAN; scratch_len(&links)],
                &mut out,
            );
            case.assert_close(&out, &expected);
        });
    }
}
