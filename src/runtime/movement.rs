//! Steps that only move elements.

use super::{Context, Walk};
use crate::IndexError;
use crate::kernel::{copy, plain};

/// Copies what `from` visits, `block` elements to each row of the output, at `start` in the row.
///
/// A change of layout is one row. Each part of a concatenation is a block of every row.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub from: Walk,
    pub block: usize,
    pub start: usize,
    pub row: usize,
}

impl Gather {
    pub fn run<T: Copy>(&self, _: Context, x: &[T], out: &mut [T]) {
        for (index, row) in out.chunks_exact_mut(self.row).enumerate() {
            copy::gather(x, &self.from, index * self.block, &mut row[self.start..][..self.block]);
        }
    }
}

/// Picks `count` items of `inner` elements along an axis of `size` items.
#[derive(Clone, Copy, Debug)]
pub struct IndexSelect {
    pub size: usize,
    pub count: usize,
    pub inner: usize,
}

impl IndexSelect {
    /// # Errors
    /// If an index is out of range.
    pub fn run<T: Copy>(
        &self,
        _: Context,
        x: &[T],
        indices: &[i64],
        out: &mut [T],
    ) -> Result<(), IndexError> {
        let indices = &indices[..self.count];
        plain::check_indices(indices, self.size)?;
        plain::index_select(x, indices, self.size, self.inner, 0, out);
        Ok(())
    }
}
