//! Both kinds of [rounding](crate::int8::requantize) as one formula: `(sum * multiplier + addend) >> 32 >> shift`.
//!
//! Rounding twice is the same as rounding once with both halves in the addend, less 2^31 for a negative sum, which takes its halves away from 0.

use core::slice;

use super::Panels;
use crate::int8::requantize::{ChannelMultiplier, Requantize};
use crate::simd::dot::DotProduct;
use crate::simd::integers::{Integers, Several};
use crate::simd::unrolled;

/// Each vector of channels has one of biases, multipliers, the addends' two halves, and shifts.
pub const PARTS: usize = 5;
/// With a longer shift, an addend has no room for the zero point.
const LONGEST_SHIFT: u32 = 23;

/// What all channels share. A part that would change nothing is left out.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    /// Whether a negative sum needs its own rounding. Under a `relu` it does not.
    leans: bool,
    shifts: bool,
    /// What is added after the shift.
    zero_point: i32,
    /// The weight and the offset of a residual.
    residual: [i32; 2],
    limits: Option<[i8; 2]>,
}

impl Rounding {
    /// And each channel's numbers, for `panels`. The bias of `requantize` is that for inputs whose zero point is 0.
    /// `totals` are the sums of each column's weights.
    pub fn of<M: ChannelMultiplier>(
        requantize: &Requantize<'_, M>,
        panels: &Panels,
        totals: &[i32],
    ) -> (Self, Vec<i32>) {
        let (scale, lanes) = (requantize.output_scale, panels.microkernels.lanes);
        let factors = |channel: usize| {
            requantize.factors::<Several<1>>((), channel).map(|own| {
                let mut lane = [0];
                own.store(&mut lane);
                lane[0]
            })
        };
        // The reverse of `stored`.
        let twice = |channel: usize| match factors(channel) {
            [_, 0] => (0, 1),
            [doubled, power] => {
                ((doubled.cast_unsigned() >> 1).cast_signed(), 32 - power.trailing_zeros())
            }
        };
        let folds = match M::ROUNDS_TWICE {
            true => (0..totals.len()).all(|channel| twice(channel).1 <= LONGEST_SHIFT),
            false => scale.weight == 0,
        };
        let offset = if folds { i64::from(scale.offset) } else { 0 };
        let mut numbers = vec![0; PARTS * panels.groups * panels.padded_width()];
        for (channel, total) in totals.iter().enumerate() {
            let (multiplier, addend, shift) = if M::ROUNDS_TWICE {
                let (mantissa, right) = twice(channel);
                (mantissa, (1 << 30) + (1 << (right + 30)) + (offset << (right + 31)), right - 1)
            } else {
                (factors(channel)[0], (1 << 31) + (offset >> 16 << 32), 0)
            };
            let bias = requantize.bias[channel]
                .wrapping_sub(total.wrapping_mul(panels.microkernels.offset.into()));
            let column = channel / panels.width * panels.padded_width() + channel % panels.width;
            let parts =
                [bias, multiplier, addend as i32, (addend >> 32) as i32, shift.cast_signed()];
            for (part, number) in parts.into_iter().enumerate() {
                numbers[(column / lanes * PARTS + part) * lanes + column % lanes] = number;
            }
        }
        let own = Self {
            leans: M::ROUNDS_TWICE && i32::from(scale.limits[0]) < scale.offset,
            shifts: M::ROUNDS_TWICE,
            zero_point: if M::ROUNDS_TWICE && !folds { scale.offset } else { 0 },
            residual: if M::ROUNDS_TWICE || folds { [0; 2] } else { [scale.weight, scale.offset] },
            limits: Some(scale.limits).filter(|&own| M::ROUNDS_TWICE && own != [i8::MIN, i8::MAX]),
        };
        (own, numbers)
    }

    pub(super) fn has_residual(&self) -> bool {
        self.residual[0] != 0
    }

    /// Writes the first `len` lanes of each of `sums`, to rows that are `step` apart. It reads the residual first.
    ///
    /// # Safety
    /// `out` has those bytes, as has `residual` if this [has one](Self::has_residual). `numbers` has all [`PARTS`].
    #[inline(always)]
    pub(super) unsafe fn store<D: DotProduct, const ROWS: usize>(
        &self,
        dot: D,
        mut sums: [D::Vector; ROWS],
        numbers: *const i32,
        (residual, out): (*const i8, *mut i8),
        (step, len): (usize, usize),
    ) {
        let (token, lanes) = (dot.token(), D::Vector::LANES);
        macro_rules! part {
            ($index:literal) => {
                // SAFETY: the caller vouches for it.
                D::Vector::load(token, unsafe {
                    slice::from_raw_parts(numbers.add($index * lanes), lanes)
                })
            };
        }
        macro_rules! each {
            (|$row:ident, $sum:ident| $value:expr) => {
                unrolled!(ROWS, |$row| {
                    let $sum = sums[$row];
                    sums[$row] = $value;
                })
            };
        }
        let (multiplier, addend) = (part!(1), [part!(2), part!(3)]);
        match self.leans {
            true => each!(|row, sum| dot.multiply_add_high::<true>(sum, multiplier, addend)),
            false => each!(|row, sum| dot.multiply_add_high::<false>(sum, multiplier, addend)),
        }
        if self.shifts {
            let shifts = part!(4);
            each!(|row, sum| sum.shift_right(shifts));
            if self.zero_point != 0 {
                each!(|row, sum| sum.add(D::Vector::splat(token, self.zero_point)));
            }
            if let Some([low, high]) = self.limits {
                let (low, high) =
                    (D::Vector::splat(token, low.into()), D::Vector::splat(token, high.into()));
                each!(|row, sum| sum.clamp(low, high));
            }
        } else if self.has_residual() {
            let (weight, offset) = (
                D::Vector::splat(token, self.residual[0]),
                D::Vector::splat(token, self.residual[1]),
            );
            each!(|row, sum| {
                // SAFETY: the caller vouches for these bytes.
                let bytes = unsafe { slice::from_raw_parts(residual.add(row * step), len) };
                let term = if len >= lanes {
                    D::Vector::load_i8(token, bytes)
                } else {
                    dot.load_some(bytes)
                };
                sum.add(term.mul(weight).add(offset).shift_right(D::Vector::splat(token, 16)))
            });
        }
        macro_rules! bytes {
            ($row:ident) => {
                // SAFETY: the caller vouches for these bytes.
                unsafe { slice::from_raw_parts_mut(out.add($row * step), len) }
            };
        }
        match len >= lanes {
            true => unrolled!(ROWS, |row| sums[row].store_i8(bytes!(row))),
            false => unrolled!(ROWS, |row| dot.store_some(sums[row], bytes!(row))),
        }
    }
}
