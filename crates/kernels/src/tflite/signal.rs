//! The ops of TFLite Micro's audio front end, each on one frame. Unsigned numbers are held in the signed type of their size.

use bytemuck::{cast_slice, cast_slice_mut};
use shapewise_macros::Source;

/// A low-pass filter for each channel, whose factors count in `2^-bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Smoothing {
    /// Those of the new value and the old, for the even channels and for the odd.
    pub factors: [[u32; 2]; 2],
    /// The share of the signal that is always left.
    pub floor: u32,
    pub bits: u8,
    /// The estimate has so many more bits than the signal.
    pub extra_bits: u8,
    /// Whether the estimate falls at once to a signal that is under it.
    pub clamps: bool,
}

/// The comments give the types of the frame, of what else the op reads, and of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// `i16` and `i16` weights to `i16`.
    Window { shift: u8 },
    /// `i16` to one `i32`: the bits by which they can be shifted left. TFLite Micro's two front ends differ on the least `i16`, whose
    /// magnitude overflows. The older one `skips` it, and the newer starts its search again there.
    Headroom { skips: bool },
    /// `i16` and such an `i32` to `i16`.
    ShiftLeft,
    /// `i16` and the twiddles to pairs of `i16`.
    Rfft,
    /// Pairs of `i16` to `u32`, which are 0 outside this range.
    Energy { start: usize, end: usize },
    /// `u32` and an `i16` table to `u64`. For each band, the table has its first bin, its width, and two weights for each bin: for
    /// the channel that ends there, and for the one that starts.
    FilterBank,
    /// `u64`, and the `i32` to shift right by, to `u32`.
    SquareRoot,
    /// `u32` and the estimate before to the next.
    NoiseEstimate(Smoothing),
    /// `u32` and that estimate to `u32`.
    SpectralSubtraction(Smoothing),
    /// Per-channel energy normalization: `u32`, that estimate and an `i16` table of gains to `u32`.
    Pcan { shift: u8 },
    /// `u32` and the [table](log_table) to `i16`.
    Log { shift: u8, scale: u32 },
}

#[cfg(feature = "std")]
impl crate::steps::source::Source for Signal {
    fn source(&self) -> String {
        format!("rt::Signal::{self:?}").replace("(Smoothing", "(rt::Smoothing")
    }
}

/// The entries of a table of gains.
pub const GAINS: usize = 125;

/// How far `log2(1 + x)` is over `x` at 129 points from 0 to 1, in 2^-16.
pub fn log_table() -> impl Iterator<Item = i16> {
    (0..=128)
        .map(|knot| f64::from(knot) / 128.0)
        .map(|x| libm::round(65_536.0 * (libm::log2(1.0 + x) - x)) as i16)
}

fn headroom(samples: &[i16], skips: bool) -> i32 {
    let largest = samples.iter().fold(0_i16, |largest, &own| match own {
        _ if skips || own > largest => largest.max(if skips { own.wrapping_abs() } else { own }),
        _ if -i32::from(own) > largest.into() => own.wrapping_neg(),
        _ => largest,
    });
    (i32::from(largest).leading_zeros() as i32 - 17).max(0)
}

fn filter_bank(energy: &[u32], mut table: &[i16], out: &mut [u64]) {
    let mut carried = 0_u64;
    for band in 0..=out.len() {
        let [first, width, rest @ ..] = table else { return out[band.saturating_sub(1)..].fill(0) };
        let weights;
        (weights, table) = rest.split_at(rest.len().min(2 * usize::from(width.cast_unsigned())));
        let mut sums = [carried, 0];
        for (pair, &own) in
            weights.as_chunks::<2>().0.iter().zip(energy.iter().skip(first.cast_unsigned().into()))
        {
            sums = [0, 1]
                .map(|side| sums[side].wrapping_add_signed(i64::from(pair[side]) * i64::from(own)));
        }
        if band > 0 {
            out[band - 1] = sums[0];
        }
        carried = sums[1];
    }
}

/// To the nearest, but within the half of 32 or 64 bits.
fn square_root(number: u64) -> u32 {
    let (root, most) = (number.isqrt(), if number >> 32 == 0 { u16::MAX.into() } else { u32::MAX });
    (root + u64::from(number - root * root > root)).min(most.into()) as u32
}

impl Smoothing {
    fn estimate(&self, channel: usize, signal: u32, before: u32) -> u32 {
        let (signal, [new, old]) =
            (signal << self.extra_bits, self.factors[channel % 2].map(u64::from));
        let estimate =
            ((u64::from(signal) * new).wrapping_add(u64::from(before) * old) >> self.bits) as u32;
        if self.clamps { estimate.min(signal) } else { estimate }
    }

    fn subtract(&self, signal: u32, estimate: u32) -> u32 {
        let floor = ((u64::from(signal) * u64::from(self.floor)) >> self.bits) as u32;
        floor.max((signal << self.extra_bits).saturating_sub(estimate) >> self.extra_bits)
    }
}

/// From a parabola for each octave of the noise.
fn gain(noise: u32, table: &[i16]) -> i16 {
    if noise <= 2 {
        return table[noise as usize];
    }
    let fraction = (noise << noise.leading_zeros() >> 21 & 0x3ff) as i32;
    let [constant, linear, square] =
        [0, 1, 2].map(|term| i32::from(table[4 * noise.ilog2() as usize - 2 + term]));
    let slope = ((square * fraction) >> 5) + (linear << 5);
    ((slope.wrapping_mul(fraction).wrapping_add(1 << 14) >> 15) + constant) as i16
}

/// `x² / 4` under 2 and else `x - 1`, from 12 bits of fraction to 6.
fn shrink(ratio: u32) -> u32 {
    if ratio < 2 << 12 { (ratio * ratio) >> 20 } else { (ratio >> 6) - 64 }
}

fn log(number: u32, scale: u32, table: &[i16]) -> i16 {
    /// ln 2 in 2^-16.
    const LN_2: u64 = 45_426;
    if number <= 1 {
        return 0;
    }
    let fraction = (number << number.leading_zeros() >> 15 & 0xffff) as i32;
    let [before, after] = [0, 1].map(|next| i32::from(table[(fraction >> 9) as usize + next]));
    let correction = before + (((after - before) * (fraction & 511)) >> 16);
    let log2 = (number.ilog2() << 16).wrapping_add_signed(fraction + correction);
    let natural = ((LN_2 * u64::from(log2) + (1 << 15)) >> 16) as u32;
    (scale.wrapping_mul(natural).wrapping_add(1 << 15) >> 16).min(i16::MAX as u32) as i16
}

impl Signal {
    /// `other` is its second operand's part for this frame. It is inlined, so that emitted code links only the ops that it has.
    #[inline(always)]
    pub fn apply(self, x: &[u8], other: &[u8], table: &[i16], out: &mut [u8]) {
        #[inline(always)]
        fn each<T: bytemuck::Pod, U: bytemuck::Pod>(
            x: &[u8],
            out: &mut [u8],
            function: impl Fn(usize, T) -> U,
        ) {
            let pairs = cast_slice_mut::<u8, U>(out).iter_mut().zip(cast_slice::<u8, T>(x));
            pairs.enumerate().for_each(|(at, (out, &x))| *out = function(at, x));
        }
        let other = |at: usize| cast_slice::<u8, u32>(other)[at];
        match self {
            Self::Window { shift } => each(x, out, |at, own: i16| {
                ((i32::from(own) * i32::from(table[at])) >> shift)
                    .clamp(i16::MIN.into(), i16::MAX.into()) as i16
            }),
            Self::Headroom { skips } => cast_slice_mut(out)[0] = headroom(cast_slice(x), skips),
            Self::ShiftLeft => {
                each(x, out, |_, own: i16| i32::from(own).wrapping_shl(other(0)) as i16)
            }
            Self::Rfft => {
                super::fft::transform(cast_slice(x), table.as_chunks().0, cast_slice_mut(out))
            }
            Self::Energy { start, end } => each(x, out, |at, parts: [i16; 2]| {
                let [re, im] = parts.map(|part| u32::from(part.unsigned_abs()));
                if (start..end).contains(&at) { re * re + im * im } else { 0 }
            }),
            Self::FilterBank => filter_bank(cast_slice(x), table, cast_slice_mut(out)),
            Self::SquareRoot => each(x, out, |_, own| square_root(own).wrapping_shr(other(0))),
            Self::NoiseEstimate(smoothing) => {
                each(x, out, |at, own| smoothing.estimate(at, own, other(at)))
            }
            Self::SpectralSubtraction(smoothing) => {
                each(x, out, |at, own| smoothing.subtract(own, other(at)))
            }
            Self::Pcan { shift } => each(x, out, |at, own: u32| {
                shrink(
                    ((u64::from(own) * u64::from(gain(other(at), table) as u32)) >> shift) as u32,
                )
            }),
            Self::Log { shift, scale } => {
                each(x, out, |_, own: u32| log(own << shift, scale, table))
            }
        }
    }
}
