//! Skipping the random draws of a model whose weights are about to be replaced.
//!
//! `init` is the only way to make a model, and takes any generator. A draw learns that it has the one of
//! this file by taking a number, so draws from a generator of the model's own stay as they are.

use std::cell::Cell;
use std::convert::Infallible;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng, TryRng};

use crate::tensor::with_flag;

thread_local! {
    static IS_BLANK: Cell<bool> = const { Cell::new(false) };
    static WAS_ASKED: Cell<bool> = const { Cell::new(false) };
}

/// It gives ordinary numbers, and notes that it did.
pub struct BlankRng(Xoshiro256PlusPlus);

impl BlankRng {
    fn asked(&mut self) -> &mut Xoshiro256PlusPlus {
        WAS_ASKED.set(IS_BLANK.get());
        &mut self.0
    }
}

impl TryRng for BlankRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.asked().next_u32())
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.asked().next_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.asked().try_fill_bytes(bytes)
    }
}

/// Runs `init` with a generator whose random tensors are one number repeated.
pub fn with_blank_draws<R>(init: impl FnOnce(&mut BlankRng) -> R) -> R {
    with_flag(&IS_BLANK, true, || init(&mut BlankRng(Xoshiro256PlusPlus::seed_from_u64(0))))
}

/// Runs `code`, whose result will not be replaced, with real draws.
pub fn with_real_draws<R>(code: impl FnOnce() -> R) -> R {
    with_flag(&IS_BLANK, false, code)
}

pub fn is_blank() -> bool {
    IS_BLANK.get()
}

/// What `draw` returns, and whether it came from a [`BlankRng`].
pub fn first_draw<T>(draw: impl FnOnce() -> T) -> (T, bool) {
    WAS_ASKED.set(false);
    (draw(), WAS_ASKED.get())
}
