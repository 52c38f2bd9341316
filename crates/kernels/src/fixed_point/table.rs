//! A function of an `i16` as straight pieces.
//!
//! Each doubling of the magnitude has as many pieces, so they are shortest near 0, where logarithms, roots and
//! reciprocals bend most.

/// Each doubling has 2 to this power.
const BITS: u32 = 5;
/// The ends of the pieces of one sign.
const HALF: usize = ((16 - BITS as usize) << BITS) + 1;

/// The arguments at which a table holds its function's values: those from 0 up, and then those from 0 down.
pub fn knots() -> impl Iterator<Item = i32> {
    let magnitude = |index: usize| {
        let shift = (index >> BITS).saturating_sub(1);
        ((index - (shift << BITS)) << shift) as i32
    };
    (0..HALF).map(magnitude).chain((0..HALF).map(move |index| -magnitude(index)))
}

#[inline(always)]
pub fn interpolate(table: &[i32], x: i16) -> i64 {
    let magnitude = u32::from(x.unsigned_abs());
    let shift = (31 - BITS).saturating_sub(magnitude.leading_zeros());
    let index = ((shift << BITS) + (magnitude >> shift)) as usize + if x < 0 { HALF } else { 0 };
    let (low, rest) = (i64::from(table[index]), i64::from(magnitude & ((1 << shift) - 1)));
    let rise = table.get(index + 1).map_or(0, |&high| i64::from(high) - low);
    low + ((rise * rest + (1 << shift >> 1)) >> shift)
}
