//! A plan's constants. There is one copy of each: the packed one, which plans share and graphs are unpacked from.

mod bytes;
mod packed_graph;
mod packing;
mod store;

pub(crate) use bytes::with_size;
pub use bytes::{Bytes, copy_out, load};
pub use packed_graph::{Packed, PackedGraph};
pub use packing::Packing;
pub use store::{Budget, Part, Store};
