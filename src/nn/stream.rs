//! A layer's own random numbers.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::kernel::dropout::random_bits;

/// Gives a new key for each call of `forward`. A clone goes on with the same keys.
#[derive(Debug)]
pub(super) struct Stream {
    seed: u64,
    drawn: AtomicU64,
}

impl Stream {
    pub fn new(seed: u64) -> Self {
        Self { seed, drawn: AtomicU64::new(0) }
    }

    pub fn next_key(&self) -> u64 {
        random_bits(self.seed, self.drawn.fetch_add(1, Ordering::Relaxed))
    }
}

impl Clone for Stream {
    fn clone(&self) -> Self {
        Self { seed: self.seed, drawn: AtomicU64::new(self.drawn.load(Ordering::Relaxed)) }
    }
}
