//! Bilinear interpolation, with positions in 1024ths of a pixel.

use shapewise_macros::Source;

use super::Element;

/// Where along one axis the outputs lie among the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Positions {
    pub first: i32,
    pub step: i32,
    pub count: usize,
}

impl Positions {
    /// The two pixels, of so many `inputs`, around the output `at`, with their weights.
    fn neighbours(self, at: usize, inputs: usize) -> [(usize, i64); 2] {
        let position =
            i64::from(self.step).saturating_mul(at as i64).saturating_add(self.first.into()).max(0);
        let (below, part) =
            ((position >> 10).try_into().unwrap_or(inputs).min(inputs - 1), position & 1023);
        [(below, 1024 - part), ((below + 1).min(inputs - 1), part)]
    }
}

/// Resizes as many images of `[height, width, channels]` as `out` holds.
pub fn bilinear<T: Element>(
    [height, width, channels]: [usize; 3],
    [rows, columns]: [Positions; 2],
    x: &[T],
    out: &mut [T],
) {
    for (line, out) in out.chunks_exact_mut(columns.count * channels).enumerate() {
        let (image, rows) =
            (line / rows.count * height, rows.neighbours(line % rows.count, height));
        for (at, out) in out.chunks_exact_mut(channels).enumerate() {
            let columns = columns.neighbours(at, width);
            let corners = rows.map(|(y, high)| {
                columns.map(|(x, wide)| (((image + y) * width + x) * channels, high * wide))
            });
            for (channel, out) in out.iter_mut().enumerate() {
                let sum: i64 = corners
                    .as_flattened()
                    .iter()
                    .map(|&(pixel, weight)| i64::from(x[pixel + channel].into()) * weight)
                    .sum();
                *out = T::wrapped(((sum + (1 << 19) - i64::from(sum < 0)) >> 20) as i32);
            }
        }
    }
}
