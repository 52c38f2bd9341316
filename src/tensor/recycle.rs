//! Large buffers, kept for the next op that needs the same size.
//!
//! A training step asks for the same sizes every time. The system allocator would hand them back
//! to the kernel, and each would cost page faults and zeroing again.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::DType;
use super::storage::Storage;

/// Below this, the allocator is as quick as the lock.
const MIN_BYTES: usize = 8 << 10;
/// The most idle memory that is held.
const MAX_BYTES: usize = 256 << 20;
/// A buffer is freed once this many others have been given back after it.
const MAX_AGE: u64 = 1024;

#[derive(Default)]
struct Idle {
    /// Oldest first, each with the value of `given` when it came.
    buffers: VecDeque<(u64, Storage)>,
    bytes: usize,
    given: u64,
}

impl Idle {
    fn take(&mut self, dtype: DType, len: usize) -> Option<Storage> {
        // The newest is the likeliest to be in the cache.
        let fits = |(_, storage): &(u64, Storage)| storage.dtype() == dtype && storage.len() == len;
        let (_, storage) = self.buffers.remove(self.buffers.iter().rposition(fits)?)?;
        self.bytes -= storage.bytes();
        Some(storage)
    }

    fn give(&mut self, storage: Storage) {
        self.given += 1;
        self.bytes += storage.bytes();
        self.buffers.push_back((self.given, storage));
        while let Some((given, oldest)) = self.buffers.front()
            && (self.bytes > MAX_BYTES || self.given - given >= MAX_AGE)
        {
            self.bytes -= oldest.bytes();
            self.buffers.pop_front();
        }
    }
}

fn idle() -> MutexGuard<'static, Idle> {
    static IDLE: Mutex<Idle> = Mutex::new(Idle { buffers: VecDeque::new(), bytes: 0, given: 0 });
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn worth_keeping(bytes: usize) -> bool {
    (MIN_BYTES..=MAX_BYTES).contains(&bytes)
}

pub fn take(dtype: DType, len: usize) -> Option<Storage> {
    worth_keeping(len.saturating_mul(dtype.size())).then(|| idle().take(dtype, len)).flatten()
}

pub fn give(storage: Storage) {
    if worth_keeping(storage.bytes()) {
        idle().give(storage);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_only_the_same_type_and_size() {
        let mut idle = Idle::default();
        idle.give(Storage::F32(vec![0.0; 10]));
        assert!(idle.take(DType::I32, 10).is_none() && idle.take(DType::F32, 9).is_none());
        assert!(idle.take(DType::F32, 10).is_some() && idle.take(DType::F32, 10).is_none());
        assert_eq!(idle.bytes, 0);
    }

    #[test]
    fn frees_what_is_old_or_over_the_limit() {
        let mut idle = Idle::default();
        (0..2000).for_each(|len| idle.give(Storage::U8(vec![0; len])));
        assert_eq!(idle.buffers.len() as u64, MAX_AGE);
        (0..3).for_each(|_| idle.give(Storage::U8(vec![0; MAX_BYTES / 2])));
        assert_eq!((idle.buffers.len(), idle.bytes), (2, MAX_BYTES));
    }
}
