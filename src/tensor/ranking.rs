//! One sort for all that is not a kernel: each use of the standard one takes long to compile.

use std::cmp::Ordering;

/// The positions below `count`, in the order of their keys. Equal ones keep their order.
pub fn ranking<K: Ord>(count: usize, key: impl Fn(usize) -> K) -> Vec<usize> {
    fn by(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by(|&a, &b| compare(a, b));
        order
    }
    by(count, &|a, b| key(a).cmp(&key(b)))
}
