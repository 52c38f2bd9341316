//! Telling users how far a long quantization has got.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::io::Write;
use std::time::{Duration, Instant};

/// How far [`quantize`](crate::plan::Plan::quantize) has got. It prints as `calibrating: 64 of 256`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing. A stage can come more than once.
    pub stage: &'static str,
    /// The batches or trials of this stage that are done.
    pub done: usize,
    /// The most that it will take.
    pub total: usize,
}

impl Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} of {}", self.stage, self.done, self.total)
    }
}

pub type Listener = dyn Fn(Progress) + Send + Sync;

/// The time before the first line on standard error, and between lines.
const PAUSE: Duration = Duration::from_secs(3);

pub struct Reporter<'a> {
    listener: Option<&'a Listener>,
    last: Cell<Instant>,
}

impl<'a> Reporter<'a> {
    pub fn new(listener: Option<&'a Listener>) -> Self {
        Self { listener, last: Cell::new(Instant::now()) }
    }

    pub fn report(&self, stage: &'static str, done: usize, total: usize) {
        let progress = Progress { stage, done, total };
        if let Some(listener) = self.listener {
            listener(progress);
        } else if self.last.get().elapsed() >= PAUSE {
            self.last.set(Instant::now());
            // A closed pipe is no reason to stop.
            writeln!(std::io::stderr(), "quantize: {progress}").ok();
        }
    }
}
