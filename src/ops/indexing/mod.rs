//! Reading and writing elements by indices and masks.

pub(crate) mod at;
mod choose;
mod gather;
mod lists;
mod nonzero;
mod one_hot;
mod select;

pub(crate) use choose::Choose;
pub(crate) use gather::{Gather, Scatter};
pub use gather::{GatherAlong, ScatterAlong};
pub use lists::OuterIndices;
pub(crate) use select::IndexSelect;
pub use select::SelectAlong;

use crate::Result;
use crate::kernels::layout::indexing::Lookup;
use crate::tensor::{Axes, Layout};

/// For a tensor of `sizes` and what is picked from it along `axis`, both dense in `order`.
pub(crate) fn lookup(sizes: Axes, picked: Axes, axis: usize, order: &[usize]) -> Result<Lookup> {
    Ok(Lookup {
        size: sizes[axis],
        count: picked[axis],
        inner: Layout::dense(picked, order)?.strides[axis],
    })
}
