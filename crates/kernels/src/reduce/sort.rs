//! The order of the numbers in a row. It is stable, and NaN is larger than all others.

/// A number that sorts as an integer does.
pub trait Keyed: Copy {
    /// Whether its keys fit in an `i32`.
    const IS_NARROW: bool;
    fn key(self) -> i64;
}

macro_rules! floats {
    ($($float:ident $integer:ident $is_narrow:literal)*) => {$(
        impl Keyed for $float {
            const IS_NARROW: bool = $is_narrow;

            #[inline(always)]
            fn key(self) -> i64 {
                let magnitude = self.abs().to_bits() as $integer;
                let signed = if self < 0.0 { -magnitude } else { magnitude };
                (if self.is_nan() { $integer::MAX } else { signed }).into()
            }
        }
    )*};
}
floats!(f32 i32 true f64 i64 false);

impl Keyed for i64 {
    const IS_NARROW: bool = false;

    #[inline(always)]
    fn key(self) -> i64 {
        self
    }
}

/// Puts the `keep` least items first, in order.
#[inline(always)]
fn arrange<K: Ord>(items: &mut [i64], keep: usize, key: impl Fn(&i64) -> K) {
    if keep < items.len() {
        items.select_nth_unstable_by_key(keep, &key);
    }
    items[..keep].sort_unstable_by_key(&key);
}

/// The most items that are worth finding by insertion.
const FEW: usize = 16;

/// Writes the positions of the least keys, in order.
///
/// One pass finds the least key of each of [`FEW`] lanes. Those bound the result, which leaves few keys to insert.
#[inline(always)]
fn insert_least<T: Copy>(row: &[T], key: impl Fn(T) -> i64, out: &mut [i64]) {
    let ((blocks, rest), mut lanes) = (row.as_chunks::<FEW>(), [i64::MAX; FEW]);
    for block in blocks {
        for lane in 0..FEW {
            lanes[lane] = lanes[lane].min(key(block[lane]));
        }
    }
    let mut ranks = [0; FEW];
    for other in lanes {
        for lane in 0..FEW {
            ranks[lane] += i64::from(other <= lanes[lane]);
        }
    }
    let mut bound = i64::MAX;
    for lane in 0..FEW {
        bound = bound.min(if ranks[lane] >= out.len() as i64 { lanes[lane] } else { i64::MAX });
    }

    let (mut least, mut count) = ([0; FEW + 1], 0);
    let mut positions = [0; FEW + 1];
    let mut insert = |start: usize, mut contenders: u32| {
        while contenders != 0 {
            let position = start + contenders.trailing_zeros() as usize;
            let (key, mut place) = (key(row[position]), count);
            while place > 0 && key < least[place - 1] {
                (least[place], positions[place]) = (least[place - 1], positions[place - 1]);
                place -= 1;
            }
            (least[place], positions[place]) = (key, position as i64);
            (count, contenders) = (out.len().min(count + 1), contenders & (contenders - 1));
        }
    };
    for (index, block) in blocks.iter().enumerate() {
        let mut contenders = 0;
        for (lane, &x) in block.iter().enumerate() {
            contenders |= u32::from(key(x) <= bound) << lane;
        }
        if contenders != 0 {
            insert(index * FEW, contenders);
        }
    }
    let contenders = rest.iter().rev().fold(0, |all, &x| all << 1 | u32::from(key(x) <= bound));
    insert(blocks.len() * FEW, contenders);
    out.copy_from_slice(&positions[..out.len()]);
}

/// The longest row that is worth a pass for each item.
const SHORT: usize = 64;

/// As [`insert_least`], for narrow keys and with no branch on them. Each pass takes the least that is above the last.
#[inline(always)]
fn select_least<T: Copy>(row: &[T], key: impl Fn(T) -> i64, out: &mut [i64]) {
    let mut packed = [i64::MAX; SHORT];
    for (position, (packed, &x)) in packed.iter_mut().zip(row).enumerate() {
        *packed = key(x) << 32 | position as i64;
    }
    let mut next = i64::MIN;
    for out in out {
        // What was taken wraps around to the top.
        let distances = packed.iter().map(|own| own.wrapping_sub(next) as u64);
        let least = next.wrapping_add(distances.fold(u64::MAX, u64::min) as i64);
        (*out, next) = (least & i64::from(u32::MAX), least + 1);
    }
}

/// Writes the positions of the first `keep` of `row`'s numbers in sorted order. The rest of `out` is
/// scratch.
pub fn order<T: Keyed>(row: &[T], descending: bool, keep: usize, out: &mut [i64]) {
    let key = |x: T| if descending { !x.key() } else { x.key() };
    if T::IS_NARROW && row.len() <= SHORT && keep <= row.len() / 4 && !cfg!(target_os = "none") {
        crate::simd::Level::best().vectorise(
            #[inline(always)]
            || select_least(row, key, &mut out[..keep]),
        );
    } else if (1..=FEW.min(row.len() / 4)).contains(&keep) {
        crate::simd::Level::best().vectorise(
            #[inline(always)]
            || insert_least(row, key, &mut out[..keep]),
        );
    } else if T::IS_NARROW && u32::try_from(row.len()).is_ok() {
        // With its position in the low half, a key sorts with no look-up and no tie.
        for ((out, &x), position) in out.iter_mut().zip(row).zip(0..) {
            *out = key(x) << 32 | position;
        }
        arrange(out, keep, |&packed| packed);
        out.iter_mut().for_each(|out| *out &= i64::from(u32::MAX));
    } else {
        out.iter_mut().zip(0..).for_each(|(out, position)| *out = position);
        arrange(out, keep, |&position| (key(row[position as usize]), position));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn matches_a_stable_sort() {
        for_all(60, |case| {
            let (len, descending) = (case.size(0, 200), case.size(0, 1) == 1);
            let special = [0.0, -0.0, 0.5, f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
            let row: Vec<f32> = case
                .values(len)
                .iter()
                .map(|x| *special.get(case.size(0, 15)).unwrap_or(x))
                .collect();
            let mut expected: Vec<i64> = (0..len as i64).collect();
            expected.sort_by(|&a, &b| {
                let [a, b] = if descending { [b, a] } else { [a, b] }.map(|at| row[at as usize]);
                a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
            });
            let (keep, mut out) =
                ([len, case.size(0, len), len / 12][case.size(0, 2)], vec![-1; len]);
            order(&row, descending, keep, &mut out);
            assert_eq!(out[..keep], expected[..keep]);
            order(
                &row.iter().map(|&x| f64::from(x)).collect::<Vec<_>>(),
                descending,
                keep,
                &mut out,
            );
            assert_eq!(out[..keep], expected[..keep]);
        });
    }
}
