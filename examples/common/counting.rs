//! An allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

pub struct Counting {
    is_on: AtomicBool,
    calls: AtomicUsize,
    /// Below zero if it frees what it was given while it was off.
    bytes: AtomicIsize,
    peak: AtomicIsize,
}

impl Counting {
    pub const fn new(is_on: bool) -> Self {
        Self {
            is_on: AtomicBool::new(is_on),
            calls: AtomicUsize::new(0),
            bytes: AtomicIsize::new(0),
            peak: AtomicIsize::new(0),
        }
    }

    #[allow(dead_code, reason = "most programs count from the start")]
    pub fn turn_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    /// How often any thread has asked for memory.
    pub fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }

    /// The most bytes that were in use at once since the last call.
    pub fn take_peak(&self) -> isize {
        self.peak.swap(self.bytes.load(Relaxed), Relaxed)
    }
}

// SAFETY: both methods pass their arguments on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if self.is_on.load(Relaxed) {
            let size = layout.size().cast_signed();
            self.calls.fetch_add(1, Relaxed);
            self.peak.fetch_max(self.bytes.fetch_add(size, Relaxed) + size, Relaxed);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if self.is_on.load(Relaxed) {
            self.bytes.fetch_sub(layout.size().cast_signed(), Relaxed);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
