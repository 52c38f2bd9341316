//! Large buffers, kept for the next op that needs about the same size.
//!
//! A training step asks for the same sizes every time. The system allocator would hand them back
//! to the kernel, and each would cost page faults and zeroing again.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::DType;
use super::mode::with_flag;
use super::storage::Storage;

/// Below this, the allocator is as quick as the lock.
const MIN_BYTES: usize = 8 << 10;
/// The most idle memory that is held.
const MAX_BYTES: usize = 256 << 20;
/// The most buffers that are held. A shared one is also freed once this many have come after it.
const MAX_COUNT: u64 = 1024;

/// A shared buffer serves sizes down to this fraction of its own.
const SLACK: usize = 2;

struct Idle {
    /// Oldest first, each with the value of `given` when it came.
    buffers: VecDeque<(u64, Arc<Storage>)>,
    bytes: usize,
    given: u64,
    never_ages: bool,
}

impl Idle {
    const fn new(never_ages: bool) -> Self {
        Self { buffers: VecDeque::new(), bytes: 0, given: 0, never_ages }
    }

    fn take(&mut self, dtype: DType, len: usize) -> Option<Arc<Storage>> {
        let slack = if self.never_ages { 1 } else { SLACK };
        // Of equal ones, the newest is the likeliest to be in the cache.
        let lens = || {
            self.buffers
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, (_, own))| own.dtype() == dtype)
                .map(|(at, (_, own))| (at, own.len()))
        };
        let fitting = lens()
            .filter(|&(_, own)| (len..=len.saturating_mul(slack)).contains(&own))
            .min_by_key(|&(_, own)| own);
        // If there is none, the new buffer will serve in place of a smaller one, which is freed.
        let smaller = || {
            lens().filter(|&(_, own)| (len / slack..len).contains(&own)).max_by_key(|&(_, own)| own)
        };
        let (_, storage) = self.buffers.remove(fitting.or_else(smaller)?.0)?;
        self.bytes -= storage.bytes();
        fitting.map(|_| storage)
    }

    fn give(&mut self, storage: Arc<Storage>) {
        self.given += u64::from(!self.never_ages);
        self.bytes += storage.bytes();
        self.buffers.push_back((self.given, storage));
        while let Some((given, oldest)) = self.buffers.front()
            && (self.bytes > MAX_BYTES
                || (self.given - given).max(self.buffers.len() as u64 - 1) >= MAX_COUNT)
        {
            self.bytes -= oldest.bytes();
            self.buffers.pop_front();
        }
    }
}

fn idle() -> MutexGuard<'static, Idle> {
    static IDLE: Mutex<Idle> = Mutex::new(Idle::new(false));
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn worth_keeping(bytes: usize) -> bool {
    (MIN_BYTES..=MAX_BYTES).contains(&bytes)
}

thread_local! {
    static OWN: RefCell<Idle> = const { RefCell::new(Idle::new(true)) };
    static USES_OWN: Cell<bool> = const { Cell::new(false) };
    static BYPASSED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `code` with buffers of their exact sizes that are freed at once, for work that is not repeated.
pub fn without_recycling<R>(code: impl FnOnce() -> R) -> R {
    with_flag(&BYPASSED, true, code)
}

/// Runs `code` and, if `own`, has it use buffers that this thread keeps for itself, however small.
/// Code that has run once then runs again with no allocation.
pub fn with_own_buffers<R>(own: bool, code: impl FnOnce() -> R) -> R {
    with_flag(&USES_OWN, own, code)
}

pub fn is_bypassed() -> bool {
    BYPASSED.get() && !USES_OWN.get()
}

pub fn uses_own_buffers() -> bool {
    USES_OWN.get()
}

fn with_idle<R>(bytes: usize, action: impl FnOnce(&mut Idle) -> R) -> Option<R> {
    match USES_OWN.get() {
        true => OWN.try_with(|own| action(&mut own.borrow_mut())).ok(),
        false => (worth_keeping(bytes) && !BYPASSED.get()).then(|| action(&mut idle())),
    }
}

pub fn take(dtype: DType, len: usize) -> Option<Arc<Storage>> {
    with_idle(len.saturating_mul(dtype.size()), |idle| idle.take(dtype, len)).flatten()
}

/// Nothing else may share `storage`.
pub fn give(storage: Arc<Storage>) {
    with_idle(storage.bytes(), |idle| idle.give(storage));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_the_smallest_that_fits_and_frees_one_that_is_outgrown() {
        let mut idle = Idle::new(false);
        [40, 10, 20].into_iter().for_each(|len| idle.give(Arc::new(Storage::F32(vec![0.0; len]))));
        assert!(idle.take(DType::I32, 10).is_none() && idle.take(DType::F32, 2).is_none());
        assert_eq!(idle.take(DType::F32, 11).map(|storage| storage.len()), Some(20));
        assert!(idle.take(DType::F32, 41).is_none());
        assert_eq!(idle.bytes, 40);
    }

    #[test]
    fn frees_what_is_old_or_over_the_limit() {
        let mut idle = Idle::new(false);
        (0..2000).for_each(|len| idle.give(Arc::new(Storage::U8(vec![0; len]))));
        assert_eq!(idle.buffers.len() as u64, MAX_COUNT);
        (0..3).for_each(|_| idle.give(Arc::new(Storage::U8(vec![0; MAX_BYTES / 2]))));
        assert_eq!((idle.buffers.len(), idle.bytes), (2, MAX_BYTES));
    }
}
