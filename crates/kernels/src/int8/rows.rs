//! Sums, softmax, and the conversions to and from `f32`.

use shapewise_macros::Source;

use crate::fixed_point::Integer;
use crate::simd::Level;

/// What the integers of a tensor mean: `(integer - zero_point) * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Source)]
pub struct QuantParams {
    pub scale: f32,
    pub zero_point: i8,
}

impl QuantParams {
    /// The nearest integer. NaN becomes the lowest.
    #[inline(always)]
    pub fn encode<T: Integer>(self, value: f32) -> T {
        // An `f32` this large has no bits left for a fraction, so its last ones are the rounded number.
        const LARGE: f32 = 12_582_912.0;
        let [low, high] = T::RANGE.map(|end| end as f32);
        let steps = value * (1.0 / self.scale) + f32::from(self.zero_point);
        let steps = if steps > low { steps } else { low };
        T::truncated((if steps < high { steps } else { high } + LARGE).to_bits() as i32)
    }

    #[inline(always)]
    pub fn decode<T: Integer>(self, integer: T) -> f32 {
        integer.steps(self.zero_point) as f32 * self.scale
    }
}

/// Writes `floor((a * weights[0] + b * weights[1] + offset) / 2^16)`, saturated.
pub fn add(level: Level, weights: [i32; 2], offset: i32, [a, b]: [&[i8]; 2], out: &mut [i8]) {
    let triples = a[..out.len()].iter().zip(&b[..out.len()]).zip(out);
    level.vectorise(
        #[inline(always)]
        move || {
            for ((&a, &b), out) in triples {
                let sum = i32::from(a) * weights[0] + i32::from(b) * weights[1] + offset;
                *out = (sum >> 16).clamp(-128, 127) as i8;
            }
        },
    );
}

/// Writes the entry of `table` for each byte.
#[inline(always)]
pub fn look_up<T: bytemuck::Pod>(level: Level, table: &[T; 256], x: &[u8], out: &mut [T]) {
    let done = match level {
        #[cfg(all(target_arch = "x86_64", any(feature = "std", test)))]
        Level::Avx512(token) if size_of::<T>() == 1 => crate::simd::dot::look_up(
            token,
            bytemuck::cast_slice(table),
            x,
            bytemuck::cast_slice_mut(out),
        ),
        _ => 0,
    };
    out.iter_mut().zip(x).skip(done).for_each(|(out, &byte)| *out = table[usize::from(byte)]);
}

/// What [`softmax`] writes.
pub const PROBABILITIES: QuantParams = QuantParams { scale: 1.0 / 255.0, zero_point: -128 };
/// The longest row whose total it has room for.
pub const LONGEST_SOFTMAX: usize = 1 << 16;

/// The softmax of each row of `len` bytes. `powers[n]` is the exponential of a byte that is `n` below the row's largest.
pub fn softmax(len: usize, powers: &[u16; 256], x: &[i8], out: &mut [i8]) {
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let largest = x.iter().fold(i8::MIN, |largest, &x| largest.max(x));
        let power = |&x: &i8| u32::from(powers[usize::from(largest.abs_diff(x))]);
        let total = x.iter().map(power).sum::<u32>().max(1);
        for (x, out) in x.iter().zip(out) {
            *out = (((power(x) * 255 + total / 2) / total) as i32 - 128) as i8;
        }
    }
}
