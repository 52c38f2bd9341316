//! A layer's own random numbers.

use std::sync::atomic::{AtomicU64, Ordering};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::visit::{Entry, EntryMut};
use crate::kernels::elementwise::dropout::random_bits;
use crate::nn::{Init, Module, Visitor, VisitorMut};

/// Gives a new key for each call of `forward`. Each clone has keys of its own, which follow from the seed.
#[derive(Debug)]
pub(crate) struct Stream {
    seed: u64,
    drawn: AtomicU64,
    /// Since the last key, so that a checkpoint need not hold it.
    clones: AtomicU64,
    /// Whether `load` made it, which has no generator of the user's.
    pub awaits_seed: bool,
}

impl Stream {
    /// Its seed, and how many keys it has given.
    pub fn position(&self) -> [u64; 2] {
        [self.seed, self.drawn.load(Ordering::Relaxed)]
    }

    pub fn at([seed, drawn]: [u64; 2]) -> Self {
        Self { seed, drawn: AtomicU64::new(drawn), clones: AtomicU64::new(0), awaits_seed: false }
    }

    pub fn next_key(&self) -> u64 {
        self.clones.store(0, Ordering::Relaxed);
        random_bits(self.seed, self.drawn.fetch_add(1, Ordering::Relaxed))
    }

    pub fn next_rng(&self) -> impl Rng + use<> {
        Xoshiro256PlusPlus::seed_from_u64(self.next_key())
    }
}

impl Clone for Stream {
    fn clone(&self) -> Self {
        let [seed, drawn] = self.position();
        let seed =
            random_bits(random_bits(!seed, drawn), self.clones.fetch_add(1, Ordering::Relaxed));
        Self { awaits_seed: self.awaits_seed, ..Self::at([seed, 0]) }
    }
}

impl Init for Stream {
    fn init<R: Rng + ?Sized>(rng: &mut R) -> Self {
        Self::at([rng.next_u64(), 0])
    }
}

impl Module for Stream {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.entry(Entry::Stream(self));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.entry(EntryMut::Stream(self));
    }

    fn is_layer(&self) -> bool {
        false
    }
}
