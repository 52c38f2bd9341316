//! The table of sizes on which the compiler can do arithmetic.

use proc_macro2::TokenStream;
use std::collections::BTreeSet;
use std::fmt::Write;

/// Every size up to this one is in the table.
const DENSE: usize = 4096;
/// The largest size in the table.
const LARGEST: usize = 1 << 20;
/// Past `DENSE`, the table has the round sizes: a power of two times an odd number below this.
const ODD_PART_LIMIT: usize = 512;

/// Lengths of sound and sizes of images, such as 44,100 and 480,000.
fn is_decimal(size: usize) -> bool {
    let without = |mut rest: usize, factor: usize| {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    };
    size.is_multiple_of(25) && [2, 3, 5, 7].into_iter().fold(size, without) == 1
}

/// The sizes that are spelled `Const` when arithmetic produces them.
///
/// With any size the table also has half of it, rounded down, which the look-up relies on.
fn sizes() -> BTreeSet<usize> {
    let odd_parts = (1..ODD_PART_LIMIT).map(|odd| odd << (LARGEST / odd).ilog2());
    let round = odd_parts.chain((25..=LARGEST).step_by(25).filter(|&size| is_decimal(size)));
    let halves =
        |size| std::iter::successors(Some(size), |&size| (size > DENSE).then_some(size / 2));
    round.flat_map(halves).chain(0..=DENSE).collect()
}

/// One `Tabled` impl per size.
///
/// rustc compares every pair of impls of a trait, and is quick only on shallow types. So there is
/// no second table from typenum's deeply nested numbers back to `Const`: each entry names the two
/// sizes that one more binary digit leads to, and the way back follows those.
pub fn impls() -> TokenStream {
    let sizes = sizes();
    let spell = |size: usize| match sizes.contains(&size) {
        true => format!("Const<{size}>"),
        false => "PastTable".to_owned(),
    };
    let mut source = String::new();
    for &size in &sizes {
        let (number, even, odd) = (typenum(size), spell(2 * size), spell(2 * size + 1));
        write!(
            source,
            "#[diagnostic::do_not_recommend] impl Tabled for Const<{size}> {{ \
             type Number = {number}; type Next = ({even}, {odd}); }}"
        )
        .expect("writing to a string cannot fail");
    }
    source.parse().expect("the table is valid Rust")
}

/// One `Signed` impl per amount of padding. There are few, as this table costs build time too.
pub fn amounts() -> TokenStream {
    let is_listed = |&size: &usize| size <= 512 || size >> size.trailing_zeros() < 8;
    let entry = |sign: &str, size: usize, [gain, loss]: [usize; 2]| {
        format!(
            "#[diagnostic::do_not_recommend] impl Signed for Amount<{sign}{size}> {{ \
             type Parts = (Const<{gain}>, Const<{loss}>); }}"
        )
    };
    let gains = (0..=LARGEST).filter(is_listed).map(|size| entry("", size, [size, 0]));
    let losses = (1..=LARGEST).filter(is_listed).map(|size| entry("-", size, [0, size]));
    gains.chain(losses).collect::<String>().parse().expect("the table is valid Rust")
}

fn typenum(size: usize) -> String {
    match size {
        0 => "UTerm".to_owned(),
        _ => format!("UInt<{}, B{}>", typenum(size / 2), size % 2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_every_entry_is_an_entry() {
        let sizes = sizes();
        assert!(sizes.iter().all(|size| sizes.contains(&(size / 2))));
    }

    #[test]
    fn has_the_sizes_of_well_known_models() {
        let sizes = sizes();
        assert!(
            [400, 2049, 9216, 11025, 25088, 44100, 480_000, 511 << 11, LARGEST]
                .iter()
                .all(|size| sizes.contains(size))
        );
        assert!(![4097, 44098, 50257].iter().any(|size| sizes.contains(size)));
    }
}
