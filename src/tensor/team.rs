//! Lending a job to rayon's threads, and keeping them awake through a series of small jobs.
//!
//! A thread that waits in one of rayon's scopes runs other jobs meanwhile. Those would inherit its
//! `no_grad` and its `ForwardContext`, and could wait for a lock that it holds. So no scope is used:
//! a leader waits only for the helpers that have begun its job, and does nothing else.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

type Job<'a> = &'a (dyn Fn() + Sync + 'a);

/// Where other threads find a job that borrows from the leader's stack.
#[derive(Default)]
struct Slot {
    /// A helper holds the read lock for as long as it runs the job.
    job: RwLock<Option<Job<'static>>>,
}

impl Slot {
    /// Offers `job` while `own` runs, and then waits for those who took it.
    fn lend<R>(&self, job: Job<'_>, own: impl FnOnce() -> R) -> R {
        let _withdraw = Finally(|| self.post(None));
        // SAFETY: helpers use the job only under the read lock, and `_withdraw` takes the write lock
        // and removes it before this function returns or unwinds.
        self.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }));
        own()
    }

    fn post(&self, job: Option<Job<'static>>) {
        /// About 100 µs: going to sleep and being woken would take as long.
        const SPINS: usize = 4096;
        let spin = |_| self.job.try_write().inspect_err(|_| std::hint::spin_loop()).ok();
        let slot = (0..SPINS).find_map(spin).or_else(|| self.job.write().ok());
        *slot.expect("only a writer can poison the lock, and none panics") = job;
    }

    /// Calls `run` with the job, if one is on offer.
    fn borrow(&self, run: impl FnOnce(Job<'_>)) {
        if let Ok(Some(job)) = self.job.try_read().as_deref() {
            run(job);
        }
    }
}

#[cfg(not(feature = "threads"))]
pub(super) fn with_helpers<R>(_: usize, _: Job<'_>, own: impl FnOnce() -> R) -> R {
    own()
}

/// Runs `own` on this thread and, at the same time, `job` on up to `helpers` others.
#[cfg(feature = "threads")]
pub(super) fn with_helpers<R>(helpers: usize, job: Job<'_>, own: impl FnOnce() -> R) -> R {
    use std::any::Any;
    use std::cell::RefCell;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::{Arc, Mutex};

    #[derive(Default)]
    struct Request {
        slot: Slot,
        /// Helpers that rayon has not started yet. They serve whichever job is on offer by then, so
        /// that they do not pile up in a busy pool.
        queued: AtomicUsize,
        /// How many more may take the job.
        vacancies: AtomicUsize,
        panic: Mutex<Option<Box<dyn Any + Send>>>,
    }

    fn help(request: &Request) {
        request.queued.fetch_sub(1, SeqCst);
        request.slot.borrow(|job| {
            if request.vacancies.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
                && let Err(panic) =
                    catch_unwind(AssertUnwindSafe(|| super::trace::within(None, job)))
                && let Ok(mut kept) = request.panic.lock()
            {
                *kept = Some(panic);
            }
        });
    }

    thread_local! {
        static IDLE: RefCell<Vec<Arc<Request>>> = const { RefCell::new(Vec::new()) };
    }

    if helpers == 0 {
        return own();
    }
    // An op may run in another thread-local's destructor, after this one is gone.
    let request = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    request.vacancies.store(helpers, SeqCst);
    let result = request.slot.lend(job, || {
        for _ in request.queued.fetch_max(helpers, SeqCst)..helpers {
            let request = Arc::clone(&request);
            rayon_core::spawn(move || help(&request));
        }
        own()
    });
    if let Some(panic) = request.panic.lock().ok().and_then(|mut kept| kept.take()) {
        resume_unwind(panic);
    }
    let _ = IDLE.try_with(|idle| idle.borrow_mut().push(request));
    result
}

/// Threads that spin between jobs, such as the steps of a plan. Handing a job to rayon takes several
/// microseconds, which is as long as many steps.
#[derive(Default)]
pub struct Team {
    slot: Slot,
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
        with_helpers(size - 1, &|| team.serve(), || {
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
            self.slot.borrow(|job| job());
        }
    }

    /// Runs `job` on this thread and on each member that is there in time, and waits for those.
    pub fn run(&self, job: Job<'_>) {
        self.slot.lend(job, || {
            self.posted.fetch_add(1, Relaxed);
            job();
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::threads;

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
    #[cfg(feature = "threads")]
    #[should_panic(expected = "in a helper")]
    fn a_helpers_panic_reaches_the_leader() {
        let begun = AtomicBool::new(false);
        let job = || {
            begun.store(true, Relaxed);
            panic!("in a helper");
        };
        with_helpers(1, &job, || wait_until(|| begun.load(Relaxed)));
    }

    #[test]
    #[should_panic(expected = "in a job")]
    fn a_panic_dismisses_the_team() {
        Team::assemble(2, |team| team.run(&|| panic!("in a job")));
    }
}
