//! One number per axis, without the heap.

use std::ops::{Deref, DerefMut};

use crate::shape::MAX_RANK;
use crate::{Error, Result};

/// Sizes, strides or axis numbers.
#[derive(Clone, Copy, Default)]
#[doc(hidden)]
pub struct Axes {
    items: [usize; MAX_RANK],
    len: u8,
}

#[doc(hidden)]
impl Axes {
    pub fn new(op: &'static str, items: &[usize]) -> Result<Self> {
        if items.len() > MAX_RANK {
            return Err(Error::op(op, &[items], format!("a tensor has at most {MAX_RANK} axes")));
        }
        Ok(items.iter().copied().collect())
    }

    /// The axes of a row-major tensor, outermost first.
    pub fn in_order(rank: usize) -> Self {
        (0..rank).collect()
    }

    /// The axes of a `[batch, channels, ..]` tensor that is stored with the channels innermost.
    pub fn channels_last(rank: usize) -> Self {
        [0].into_iter().chain(2..rank).chain([1]).collect()
    }

    pub fn push(&mut self, item: usize) {
        self.items[usize::from(self.len)] = item;
        self.len += 1;
    }

    pub fn with(mut self, axis: usize, item: usize) -> Self {
        self[axis] = item;
        self
    }

    pub fn without(self, axis: usize) -> Self {
        self[..axis].iter().chain(&self[axis + 1..]).copied().collect()
    }

    /// These items, with the last ones replaced by `items`.
    pub fn ending_in(mut self, items: &[usize]) -> Self {
        let start = self.len() - items.len();
        self[start..].copy_from_slice(items);
        self
    }

    /// These items and then `items`, of which there must be room for all.
    pub fn followed_by(self, items: &[usize]) -> Self {
        self.iter().chain(items).copied().collect()
    }

    /// These sizes as three: all before `axis`, that axis, and all after it.
    pub fn around(self, axis: usize) -> [usize; 3] {
        [self[..axis].iter().product(), self[axis], self[axis + 1..].iter().product()]
    }

    /// The axes of `rank` that are not among these.
    pub fn others(self, rank: usize) -> Self {
        (0..rank).filter(|axis| !self.contains(axis)).collect()
    }

    /// [`ranking`](fn@super::ranking) for a key per axis, without the heap.
    pub fn ranking(keys: &[usize]) -> Self {
        let mut order = Self::in_order(keys.len());
        for own in keys.iter().zip(0..) {
            order[keys.iter().zip(0..).filter(|&other| other < own).count()] = own.1;
        }
        order
    }

    /// These axes as an op's argument.
    pub fn signed(self) -> Vec<isize> {
        self.iter().map(|&axis| axis as isize).collect()
    }

    /// The items at the positions that `order` lists.
    pub fn pick(self, order: &[usize]) -> Self {
        order.iter().map(|&axis| self[axis]).collect()
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(items: I) -> Self {
        let mut axes = Self::default();
        items.into_iter().for_each(|item| axes.push(item));
        axes
    }
}

impl Deref for Axes {
    type Target = [usize];
    #[inline]
    fn deref(&self) -> &[usize] {
        &self.items[..self.len.into()]
    }
}

impl DerefMut for Axes {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.items[..self.len.into()]
    }
}

impl PartialEq for Axes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Axes {}

impl std::hash::Hash for Axes {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl std::fmt::Debug for Axes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (**self).fmt(f)
    }
}

/// Counts `axis` from the front of `rank` axes. `sizes` is for the error.
pub fn resolve_axis(op: &'static str, sizes: &[usize], rank: usize, axis: isize) -> Result<usize> {
    let index = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
    let out_of_range = || Error::op(op, &[sizes], format!("axis {axis} is out of range"));
    index.filter(|&index| index < rank).ok_or_else(out_of_range)
}
