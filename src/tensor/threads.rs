//! Sharing an op's work among rayon's threads, when there is enough of it.
//!
//! Costs are in *touches*: about the time to read and write one cached `f32`. No result may depend
//! on how work is shared out, so sums are split by their sizes alone, never by the thread count.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use super::recycle;
use super::team::with_helpers;
use crate::Result;

/// Vector multiply-adds are this many times quicker than a touch.
pub const MULTIPLY_ADDS_PER_TOUCH: usize = crate::runtime::MULTIPLY_ADDS_PER_COPY;

/// The cost from which two threads beat one. `cargo bench --bench kernels -- threads` shows it.
const THRESHOLD: usize = 200_000;

/// How many threads work of this cost should have.
pub fn count_for(cost: usize) -> usize {
    match cost / (THRESHOLD / 2) {
        #[cfg(feature = "threads")]
        wanted @ 2.. if !super::trace::is_folding() => {
            wanted.min(rayon_core::current_num_threads())
        }
        _ => 1,
    }
}

/// Runs `work` on each task, whose costs add up to `cost`.
pub fn for_each<T>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    cost: usize,
    work: impl Fn(T) + Sync,
) {
    let helpers = count_for(cost).min(tasks.len()).saturating_sub(1);
    if helpers == 0 {
        return tasks.for_each(work);
    }
    let job: &(dyn Fn() + Sync) = &queue(tasks, work);
    // What helpers allocate is recycled only if this thread's is.
    let is_bypassed = recycle::is_bypassed();
    with_helpers(
        helpers,
        &|| if is_bypassed { recycle::without_recycling(job) } else { job() },
        job,
    );
}

/// A job that any number of threads can run at once: each takes tasks until none is left.
pub fn queue<T>(
    tasks: impl Iterator<Item = T> + Send,
    work: impl Fn(T) + Sync,
) -> impl Fn() + Sync {
    let tasks = Mutex::new(tasks);
    move || {
        let next = || tasks.lock().ok()?.next();
        while let Some(task) = next() {
            work(task);
        }
    }
}

/// [`for_each`] for work that can fail.
pub fn try_for_each<T>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    cost: usize,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let failure = OnceLock::new();
    for_each(tasks, cost, |task| {
        if let Err(error) = work(task) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// How many of `items` one task should take.
pub fn share(items: usize, cost: usize) -> usize {
    /// A thread that wakes late can then leave most of its part to the others.
    const TASKS_PER_THREAD: usize = 4;
    match count_for(cost) {
        1 => items.max(1),
        threads => items.div_ceil(threads * TASKS_PER_THREAD).max(1),
    }
}

/// Splits `out` into runs of whole items, and calls `work` with each run's items and elements.
pub fn for_each_chunk<T: Send>(
    out: &mut [T],
    item_len: usize,
    item_cost: usize,
    work: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    /// Compiled once for each element type, not for each op.
    fn with<T: Send>(out: &mut [T], item_len: usize, item_cost: usize, work: &Work<'_, T>) {
        let Some(items) = out.len().checked_div(item_len) else { return };
        let cost = items.saturating_mul(item_cost);
        let share = share(items, cost);
        for_each(out.chunks_mut(share * item_len).enumerate(), cost, |(index, chunk)| {
            work(index * share..index * share + chunk.len() / item_len, chunk);
        });
    }
    type Work<'a, T> = dyn Fn(Range<usize>, &mut [T]) + Sync + 'a;
    with(out, item_len, item_cost, &work);
}

/// Calls `work` with the index and the elements of each item of `out`.
pub fn for_each_item<T: Send>(
    out: &mut [T],
    item_len: usize,
    item_cost: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    for_each_chunk(out, item_len, item_cost, |items, chunk| {
        items.zip(chunk.chunks_exact_mut(item_len)).for_each(|(index, item)| work(index, item));
    });
}
