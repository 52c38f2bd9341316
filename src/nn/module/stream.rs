//! A layer's own random numbers.

use std::sync::atomic::{AtomicU64, Ordering};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::visit::{Entry, EntryMut};
use crate::kernels::elementwise::dropout::random_bits;
use crate::nn::{Init, Module, Visitor, VisitorMut};
use crate::ops::elementwise::dropout::Key;
use crate::tensor::RawTensor;

/// Gives a new key for each call of `forward`. Each clone has keys of its own, which follow from the seed.
#[derive(Debug)]
pub(crate) struct Stream {
    seed: u64,
    drawn: AtomicU64,
    /// Since the last key, so that a checkpoint need not hold it.
    clones: AtomicU64,
    /// Whether `load` made it, which has no generator of the user's.
    pub awaits_seed: bool,
    /// While a training step is traced: its position in the plan. Its own then counts from 0.
    pub traced: Option<RawTensor>,
}

impl Stream {
    /// Its seed, and how many keys it has given.
    pub fn position(&self) -> [u64; 2] {
        [self.seed, self.drawn.load(Ordering::Relaxed)]
    }

    pub fn at([seed, drawn]: [u64; 2]) -> Self {
        Self {
            seed,
            drawn: AtomicU64::new(drawn),
            clones: AtomicU64::new(0),
            awaits_seed: false,
            traced: None,
        }
    }

    fn next_key(&self) -> u64 {
        self.clones.store(0, Ordering::Relaxed);
        random_bits(self.seed, self.drawn.fetch_add(1, Ordering::Relaxed))
    }

    pub fn next_mask(&self) -> Key {
        match &self.traced {
            Some(position) => {
                Key::Drawn(position.clone(), self.drawn.fetch_add(1, Ordering::Relaxed) as usize)
            }
            None => Key::Fixed(self.next_key()),
        }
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
