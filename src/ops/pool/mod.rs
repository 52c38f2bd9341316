//! Pools.

pub(crate) mod adaptive_pool;
pub(crate) mod avg_pool;
pub(crate) mod fractional_pool;
pub(crate) mod lp_pool;
pub(crate) mod max_pool;
pub(crate) mod max_unpool;
pub(crate) mod unpool;
