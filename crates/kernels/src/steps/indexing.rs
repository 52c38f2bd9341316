//! Steps that look up indices, which are each one's second argument.
//!
//! Each returns an error if an index is out of range.

use shapewise_macros::{Source, step};

use super::{Accumulated, Context, Format, Lookup};
use crate::gemm::packing::column_of;
use crate::layout::indexing::{IndexError, check_indices};

/// Picks whole rows.
#[derive(Clone, Copy, Debug, Source)]
pub struct IndexSelect {
    pub lookup: Lookup,
}

#[step(grain = self.lookup.inner.max(1))]
impl IndexSelect {
    pub fn run<T: Copy>(
        &self,
        context: Context,
        x: &[T],
        indices: &[i64],
        out: &mut [T],
    ) -> Result<(), IndexError> {
        check_indices(&indices[..self.lookup.count], self.lookup.size)?;
        self.lookup.select(x, indices, context.start / self.lookup.inner.max(1), out);
        Ok(())
    }
}

/// Picks single elements.
#[derive(Clone, Copy, Debug, Source)]
pub struct Gather {
    pub lookup: Lookup,
}

#[step]
impl Gather {
    pub fn run<T: Copy>(
        &self,
        _: Context,
        x: &[T],
        indices: &[i64],
        out: &mut [T],
    ) -> Result<(), IndexError> {
        self.lookup.gather(x, indices, 0, out)
    }
}

/// Copies a tensor, with some elements replaced.
#[derive(Clone, Copy, Debug, Source)]
pub struct Scatter {
    pub lookup: Lookup,
    /// The number of indices.
    pub len: usize,
}

#[step]
impl Scatter {
    pub fn run<T: Copy>(
        &self,
        _: Context,
        x: &[T],
        indices: &[i64],
        values: &[T],
        out: &mut [T],
    ) -> Result<(), IndexError> {
        out.copy_from_slice(&x[..out.len()]);
        self.lookup.scatter(&indices[..self.len], values, |_, new| new, out)
    }
}

/// Copies a tensor, with values added to some elements.
#[derive(Clone, Copy, Debug, Source)]
pub struct ScatterAdd {
    pub lookup: Lookup,
    /// The number of indices.
    pub len: usize,
}

#[step]
impl ScatterAdd {
    pub fn run<T: Accumulated>(
        &self,
        _: Context,
        x: &[T],
        indices: &[i64],
        values: &[T],
        out: &mut [T],
    ) -> Result<(), IndexError> {
        out.copy_from_slice(&x[..out.len()]);
        self.lookup.scatter(&indices[..self.len], values, T::plus, out)
    }
}

/// Looks up embeddings that are tied to a linear layer, in that layer's matrix, so that there is one copy of them.
#[derive(Clone, Copy, Debug, Source)]
pub struct GatherColumns {
    pub depth: usize,
    pub columns: usize,
    pub format: Format,
}

#[step(grain = self.depth)]
impl GatherColumns {
    pub fn run(
        &self,
        context: Context,
        matrix: &[f32],
        indices: &[i64],
        out: &mut [f32],
    ) -> Result<(), IndexError> {
        let Self { depth, columns, format } = *self;
        let indices = &indices[context.items(out, depth)];
        check_indices(indices, columns)?;
        for (&column, out) in indices.iter().zip(out.chunks_exact_mut(depth)) {
            let column = column as usize;
            let (first, step) = match format {
                Format::Rows => (column, columns),
                Format::Bands(band) => {
                    let start = column - column % band;
                    (start * depth + column - start, band.min(columns - start))
                }
                Format::Panels => column_of(context.level, [depth, columns], column),
            };
            out.iter_mut()
                .zip(matrix[first..].iter().step_by(step))
                .for_each(|(out, &weight)| *out = weight);
        }
        Ok(())
    }
}
