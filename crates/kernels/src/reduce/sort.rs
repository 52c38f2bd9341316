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

/// Writes the positions of the least `keys`, in order. Most keys of a long row take one comparison.
#[inline(always)]
fn insert_least(keys: impl Iterator<Item = i64>, out: &mut [i64]) {
    let (mut least, last) = ([0; FEW], out.len() - 1);
    for (position, key) in keys.enumerate() {
        if position > last && key >= least[last] {
            continue;
        }
        let mut place = position.min(last);
        while place > 0 && key < least[place - 1] {
            (least[place], out[place]) = (least[place - 1], out[place - 1]);
            place -= 1;
        }
        (least[place], out[place]) = (key, position as i64);
    }
}

/// Writes the positions of the first `keep` of `row`'s numbers in sorted order. The rest of `out` is
/// scratch.
pub fn order<T: Keyed>(row: &[T], descending: bool, keep: usize, out: &mut [i64]) {
    let key = |x: T| if descending { !x.key() } else { x.key() };
    if (1..=FEW.min(row.len() / 4)).contains(&keep) {
        insert_least(row.iter().map(|&x| key(x)), &mut out[..keep]);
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
        for_all(20, |case| {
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
