//! Following one axis through a graph: to cut it into the chunks of a stream or the patches of an image, or to give it a length at each run.

mod axes;
mod constants;
mod extents;
mod generalize;
mod history;
mod masks;
pub mod patches;
mod stream;
mod upsample;

pub use extents::{Extent, Extents};
pub use generalize::generalize;
pub use masks::mask_ends;
pub use stream::stream;
pub use upsample::interleave_within;

use super::{Graph, Node};
use crate::Error;

/// The error of `op` for a `node` that it cannot take.
fn refusal(op: &'static str, graph: &Graph, node: &Node, reason: &str) -> Error {
    let path = node.origin.paths.first().map(|path| format!(" in {path:?}")).unwrap_or_default();
    Error::op(
        op,
        &[],
        format!("`{}` of {:?}{path} {reason}", node.name(), graph.ty(node.inputs[0]).sizes),
    )
}
