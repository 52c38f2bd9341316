//! Passes from graph to graph. Each builds a new one, which also merges common subexpressions.

mod canonicalize;
mod fold_affine;
mod prune;
mod rewrite;
#[cfg(test)]
mod tests;

pub use fold_affine::Affine;
pub use prune::prune;
pub use rewrite::Rewrite;

use super::Graph;
use crate::Result;
use crate::tensor::trace;

/// The passes that a traced graph goes through, whatever it will run on.
pub fn simplify(graph: &Graph) -> Result<Graph> {
    // A dead node would count as a reader, and keep a layer from taking its batch norm.
    trace::fold(|| prune(fold_affine::fold_affine(&prune(canonicalize::canonicalize(graph)?)?)?))
}
