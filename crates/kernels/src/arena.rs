//! The one thing that emitted code's memory needs `unsafe` for.

use crate::steps::Arena;

impl<const BYTES: usize> Arena<BYTES> {
    /// Its start, as the arena of a model that needs no more. Otherwise the build fails.
    pub const fn lend<const FEWER: usize>(&mut self) -> &mut Arena<FEWER> {
        const {
            assert!(
                FEWER <= BYTES && size_of::<Arena<FEWER>>() == FEWER,
                "this arena is smaller than the model's"
            )
        };
        // SAFETY: both have one alignment, and the other is only bytes, with no padding, of which this has as many.
        unsafe { &mut *(&raw mut *self).cast() }
    }
}
