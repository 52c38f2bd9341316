//! Threads that stay awake through a series of small jobs, such as the steps of a plan.
//!
//! Handing a job to rayon takes several microseconds, which is as long as many steps. A team asks
//! rayon once, and its members then spin until the leader posts the next job.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::threads;

type Job<'a> = &'a (dyn Fn() + Sync + 'a);

/// What the leader shares with the others.
#[derive(Default)]
pub struct Team {
    /// A member holds the read lock for as long as it runs the job.
    job: RwLock<Option<Job<'static>>>,
    posted: AtomicUsize,
    dismissed: AtomicBool,
    size: usize,
}

/// Spins, and lets other threads have the core now and then in case there are too few cores.
fn wait_until(mut done: impl FnMut() -> bool) {
    for spins in (1..=u8::MAX).cycle().take_while(|_| !done()) {
        if spins == u8::MAX { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

/// Runs its closure when it is dropped, and so on a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Team {
    /// Runs `lead` on this thread, with `size - 1` others standing by.
    ///
    /// `lead` must not wait for rayon: it could be handed a member's job, and wait for itself.
    pub fn assemble<R>(size: usize, lead: impl FnOnce(&Self) -> R) -> R {
        let team = Self { size, ..Self::default() };
        threads::with_helpers(size - 1, &|| team.serve(), || {
            let _dismiss = Finally(|| team.dismissed.store(true, Relaxed));
            lead(&team)
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn serve(&self) {
        let mut seen = 0;
        while !self.dismissed.load(Relaxed) {
            wait_until(|| self.posted.load(Relaxed) != seen || self.dismissed.load(Relaxed));
            seen = self.posted.load(Relaxed);
            if let Ok(Some(job)) = self.job.try_read().as_deref() {
                job();
            }
        }
    }

    fn post(&self, job: Option<Job<'static>>) {
        // Only a writer can poison the lock, and this one cannot panic.
        wait_until(|| self.job.try_write().map(|mut slot| *slot = job).is_ok());
    }

    /// Runs `job` on this thread and on each member that is there in time, and waits for those.
    pub fn run(&self, job: Job<'_>) {
        let _withdraw = Finally(|| self.post(None));
        // SAFETY: members use the job only under the read lock, and `_withdraw` takes the write lock
        // and removes it before this function returns or unwinds.
        self.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }));
        self.posted.fetch_add(1, Relaxed);
        job();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_is_complete_before_the_next() {
        Team::assemble(3, |team| {
            for round in 0..2000 {
                let mut cells = [0; 8];
                team.run(&threads::queue(cells.iter_mut(), |cell| *cell += round));
                assert_eq!(cells, [round; 8]);
            }
        });
    }

    #[test]
    #[should_panic(expected = "in a job")]
    fn a_panic_dismisses_the_team() {
        Team::assemble(2, |team| team.run(&|| panic!("in a job")));
    }
}
