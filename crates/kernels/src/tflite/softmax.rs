//! The softmax of a row, and its logarithm.

use super::{Multiplier, math};
use crate::fixed_point::Integer;

/// A distance below a row's largest byte as a Q5, if that can hold it.
fn exponent(scale: Multiplier, below: u8) -> Option<i32> {
    (i32::from(below) <= (31_i32 << 26).wrapping_shr(scale.left.into()))
        .then(|| scale.apply(-i32::from(below)))
}

/// The exponential in Q0 of each such distance, up to the last that is not 0.
pub fn exponentials(scale: Multiplier) -> impl Iterator<Item = i32> {
    (0..=u8::MAX)
        .map_while(move |below| Some(math::exp(exponent(scale, below)?, 26)).filter(|&own| own > 0))
}

/// The largest of `x`, and the sum in Q12 of the exponentials of all.
#[inline(always)]
fn total(exponentials: &[i32], x: &[i8]) -> (i8, u64) {
    let largest = x.iter().fold(i8::MIN, |largest, &x| largest.max(x));
    let term = |&x: &i8| {
        exponentials
            .get(usize::from(largest.abs_diff(x)))
            .map_or(0, |&own| math::shift_right(own, 12))
    };
    (largest, x.iter().map(|x| u64::from(term(x).cast_unsigned())).sum())
}

/// Writes probabilities that span all of `U`.
pub fn softmax<U: Integer>(exponentials: &[i32], x: &[i8], out: &mut [U]) {
    let (largest, total) = total(exponentials, x);
    let (inverse, bits) = math::reciprocal(total);
    let shift = (bits + 12).saturating_sub(8 * size_of::<U>() as u32);
    for (&x, out) in x.iter().zip(out) {
        let own = exponentials.get(usize::from(largest.abs_diff(x))).filter(|_| shift < 32);
        let steps = own.map_or(0, |&own| math::shift_right(math::mul(inverse, own), shift));
        *out = U::saturated(i64::from(steps) + i64::from(U::RANGE[0]));
    }
}

/// Writes logarithms in 16ths, with a zero point of 127.
pub fn log_softmax(scale: Multiplier, exponentials: &[i32], x: &[i8], out: &mut [i8]) {
    let (largest, total) = total(exponentials, x);
    let logarithm = math::ln(total.clamp(1 << 19, i32::MAX as u64) as i32);
    for (&x, out) in x.iter().zip(out) {
        let own = exponent(scale, largest.abs_diff(x))
            .map_or(i32::MIN, |own| own.saturating_sub(logarithm));
        *out = (math::shift_right(own, 22) + 127).clamp(-128, 127) as i8;
    }
}

/// A function of an `i16`, at every 128th.
pub type Table = [i16; 513];

/// The table in 2^-15 of `function`, where an `i16` stands for `(integer - zero_point) * scale`. Each entry is off by half
/// the error of the middle of its piece.
fn table(scale: f32, zero_point: i32, function: impl Fn(f32) -> f32) -> Table {
    use libm::roundf as round;
    let [low, high] = [-32_768, 32_767].map(|end| scale * (end - zero_point) as f32);
    let (step, unit) = ((high - low) / 512.0, 2.0 / 65_535.0_f32);
    let value = |x: f32| function(x) * (65_536.0 / (unit * 32_767.0 + unit * 32_768.0));
    core::array::from_fn(|at| {
        let [start, end] = [at, at + 1].map(|at| low + at as f32 * step);
        let own = round(value(start));
        let error = round((value(end) + own) / 2.0) - round(value(start + step / 2.0));
        (if at == 512 { round(value(high)) } else { own - round(error / 2.0) }) as i16
    })
}

/// The tables of `exp` from -10 to 0, and of `1 / (1 + x)` from 0 to 1.
pub fn tables() -> [Table; 2] {
    [
        table(10.0 / 65_535.0, 32_767, |x| libm::exp(x.into()) as f32),
        table(1.0 / 65_535.0, -32_768, |x| 1.0 / (1.0 + x)),
    ]
}

fn look_up(table: &Table, x: i32) -> i16 {
    let x = x.clamp(-32_768, 32_767);
    let [below, above] = [256, 257].map(|middle| i32::from(table[(middle + (x >> 7)) as usize]));
    (below + (((above - below) * (x & 127) + 64) >> 7)) as i16
}

/// Writes probabilities in 2^-15. `scale` makes 65,535 of a distance of 10.
pub fn softmax_16(scale: Multiplier, [exp, reciprocal]: &[Table; 2], x: &[i16], out: &mut [i16]) {
    let (largest, mut total) = (x.iter().fold(i16::MIN, |largest, &x| largest.max(x)), 0_u64);
    for (&x, out) in x.iter().zip(&mut *out) {
        *out = look_up(exp, scale.apply(i32::from(x) - i32::from(largest)).saturating_add(32_767));
        total += u64::from(out.unsigned_abs());
    }
    let bits = total.max(2).ilog2();
    // The total over its greatest power of two, in 2^-16.
    let fraction = (((total << 17 >> bits) + 1) >> 1) as i32;
    let inverse = i64::from(look_up(reciprocal, fraction - (3 << 15)));
    out.iter_mut().for_each(|out| {
        *out = ((i64::from(*out) * inverse + (1 << (bits - 1))) >> bits).clamp(0, 32_767) as i16
    });
}
