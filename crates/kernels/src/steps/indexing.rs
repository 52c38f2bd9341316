//! Steps that look up indices, which are each one's second argument.
//!
//! Each returns an error if an index is out of range.

use super::{Accumulated, Context, Lookup};
use crate::layout::indexing::{IndexError, check_indices};

/// Picks whole rows.
#[derive(Clone, Copy, Debug)]
pub struct IndexSelect {
    pub lookup: Lookup,
}

impl IndexSelect {
    pub fn run<T: Copy>(
        &self,
        _: Context,
        x: &[T],
        indices: &[i64],
        out: &mut [T],
    ) -> Result<(), IndexError> {
        check_indices(&indices[..self.lookup.count], self.lookup.size)?;
        self.lookup.select(x, indices, 0, out);
        Ok(())
    }
}

/// Picks single elements.
#[derive(Clone, Copy, Debug)]
pub struct Take {
    pub lookup: Lookup,
}

impl Take {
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

macro_rules! scatters {
    ($($(#[$doc:meta])* $name:ident<$bound:ident> = $merge:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            pub lookup: Lookup,
            /// The number of indices.
            pub len: usize,
        }

        impl $name {
            pub fn run<T: $bound>(
                &self,
                _: Context,
                x: &[T],
                indices: &[i64],
                values: &[T],
                out: &mut [T],
            ) -> Result<(), IndexError> {
                out.copy_from_slice(&x[..out.len()]);
                self.lookup.scatter(&indices[..self.len], values, $merge, out)
            }
        }
    )*};
}

scatters! {
    /// Copies a tensor, with some elements replaced.
    Scatter<Copy> = |_, new| new;
    /// Copies a tensor, with values added to some elements.
    ScatterAdd<Accumulated> = T::plus;
}
