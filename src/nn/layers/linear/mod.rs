//! Linear layers and embeddings.

pub(crate) mod bilinear;
pub(crate) mod dense;
pub(crate) mod embedding;
pub(crate) mod embedding_bag;
