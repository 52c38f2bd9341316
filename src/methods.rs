//! Methods of [`Tensor`](crate::Tensor) that are in traits. The prelude brings them all into scope.
//!
//! Their traits hold what the compiler infers, so that a call names only its axis: `x.gather::<1>(&indices)`.

pub use crate::ops::create::meshgrid::Meshgrid;
pub use crate::ops::distance::paired::CosineSimilarity;
pub use crate::ops::indexing::GatherAlong;
pub use crate::ops::indexing::ScatterAlong;
pub use crate::ops::indexing::SelectAlong;
pub use crate::ops::layout::axis_views::BroadcastAxes;
pub use crate::ops::layout::rearrange::RepeatInterleaveBy;
pub use crate::ops::layout::split::Split;
pub use crate::ops::layout::stack::Stack;
pub use crate::ops::matmul::contractions::Products;
pub use crate::ops::pool::lp_pool::PoolFeatures;
pub use crate::ops::reduce::masks::Masked;
pub use crate::ops::sequence::heads::MergeHeads;
pub use crate::ops::sequence::heads::SplitHeads;

pub(crate) mod sealed {
    pub trait Sealed {}
    impl<S, E> Sealed for crate::Tensor<S, E> {}
}
