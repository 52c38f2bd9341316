//! Steps that only move elements.

use shapewise_macros::{Source, step};

use super::{Context, StridedIndex};
use crate::layout::copy;

/// Copies what `from` visits, `block` elements to each row of the output, at `start` in the row.
///
/// A change of layout is one row. Each part of a concatenation is a block of every row.
#[derive(Clone, Copy, Debug, Source)]
pub struct StridedCopy {
    pub from: StridedIndex,
    pub block: usize,
    pub start: usize,
    pub row: usize,
}

#[step]
impl StridedCopy {
    pub fn run<T: Copy>(&self, _: Context, x: &[T], out: &mut [T]) {
        for (index, row) in out.chunks_exact_mut(self.row).enumerate() {
            copy::gather(x, &self.from, index * self.block, &mut row[self.start..][..self.block]);
        }
    }
}
