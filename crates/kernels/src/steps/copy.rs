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

#[step(unit = self.unit(), grain = 1)]
impl StridedCopy {
    /// Whole runs, if those are short.
    #[cfg(feature = "std")]
    fn unit(&self) -> usize {
        let run = if self.block < self.row {
            self.row
        } else {
            self.from.loops()[self.from.loops().len() - 1].0
        };
        super::LINES * if run <= 4 * super::LINES { run.max(1) } else { 1 }
    }

    pub fn run<T: Copy>(&self, context: Context, x: &[T], out: &mut [T]) {
        let (from, to) = (context.start, context.start + out.len());
        let is_dense = !cfg!(target_os = "none") && self.from.is_dense();
        // Dividing takes as long as a small copy.
        if is_dense && (from, to) == (0, self.row) {
            return out[self.start..][..self.block].copy_from_slice(&x[..self.block]);
        }
        if is_dense
            && copy::is_short::<T>(self.block)
            && from.is_multiple_of(self.row)
            && to.is_multiple_of(self.row)
            && from < to
        {
            let x = &x[from / self.row * self.block..];
            return copy::copy_runs(
                out.len() / self.row,
                self.block,
                (x, self.block),
                (&mut out[self.start..], self.row),
            );
        }
        for index in from / self.row..to.div_ceil(self.row) {
            let first = index * self.row + self.start;
            if let Some(out) =
                out.get_mut(first.max(from) - from..to.min(first + self.block).saturating_sub(from))
            {
                let position = index * self.block + from.saturating_sub(first);
                match x.get(position..position + out.len()) {
                    Some(run) if is_dense => out.copy_from_slice(run),
                    _ => copy::gather(x, &self.from, position, out),
                }
            }
        }
    }
}
