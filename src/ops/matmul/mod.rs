//! Matrix products.

pub(crate) mod contractions;
pub(crate) mod einsum;
pub(crate) mod gemm;
mod op;

pub(crate) use op::*;
