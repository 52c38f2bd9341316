//! Matrix products.

pub(crate) mod contractions;
pub(crate) mod einsum;
mod few_rows;
pub(crate) mod gemm;
mod op;

pub(crate) use op::*;
