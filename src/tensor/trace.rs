//! Tracing a model for a plan, and catching whatever would make that plan wrong.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use super::{Array, Backward, Call, Op, RawTensor};
use crate::simd::Level;
use crate::{Error, Result};

/// One run of a model on marked inputs. Every node that depends on them points here, on any thread.
#[derive(Debug, Default)]
pub struct Trace {
    /// The first op that a plan cannot repeat, and why.
    fault: OnceLock<(&'static str, &'static str)>,
}

impl Trace {
    pub fn spoil(&self, op: &'static str, reason: &'static str) {
        self.fault.get_or_init(|| (op, reason));
    }
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Trace>>> = const { RefCell::new(None) };
}

/// The op that stands for a plan's input of this number.
#[derive(Debug)]
pub struct Source(pub usize);

impl Op for Source {
    fn name(&self) -> &'static str {
        "input"
    }

    fn forward(&self, _: Call<'_>) -> Result<Array> {
        unreachable!("an input is given, not computed")
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("an input is not tracked")
    }
}

/// Runs `code` with `trace` as this thread's.
pub(super) fn within<R>(trace: Option<Arc<Trace>>, code: impl FnOnce() -> R) -> R {
    /// Restores the earlier one on a panic too.
    struct Restore(Option<Arc<Trace>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    let _restore = Restore(CURRENT.replace(trace));
    code()
}

/// Whether what is computed now may become one of a plan's constants. Those are emitted, so they
/// are computed on this thread and with scalar instructions, to be the same on every CPU.
pub fn is_folding() -> bool {
    // An op may run in another thread-local's destructor, after this one is gone.
    CURRENT.try_with(|current| current.borrow().is_some()).unwrap_or(false)
}

/// Runs `code` as [folding](is_folding).
pub fn fold<R>(code: impl FnOnce() -> R) -> R {
    within(Some(Arc::default()), code)
}

/// The instructions that an op should use.
pub fn level() -> Level {
    if is_folding() { Level::Scalar } else { Level::best() }
}

/// Runs `forward` on marked `inputs` and, if a plan could repeat all it did, `read` on its outputs.
pub fn run<R>(
    inputs: Vec<RawTensor>,
    forward: &mut dyn FnMut(Vec<RawTensor>) -> Vec<RawTensor>,
    read: impl FnOnce(&[RawTensor]) -> Result<R>,
) -> Result<R> {
    let trace = Arc::new(Trace::default());
    let mark = |(index, input): (usize, &RawTensor)| {
        RawTensor::source(Source(index), input.read("Plan::compile").clone(), &trace)
    };
    let marked = inputs.iter().enumerate().map(mark).collect();
    let outputs = within(Some(Arc::clone(&trace)), || forward(marked));
    if outputs.iter().filter_map(RawTensor::trace).any(|other| !Arc::ptr_eq(other, &trace)) {
        trace.spoil("forward", MIXES_TRACES);
    }
    if let Some(&(op, reason)) = trace.fault.get() {
        return Err(Error::Unplannable { op, reason });
    }
    let result = within(Some(Arc::clone(&trace)), || read(&outputs))?;
    drop(outputs);
    match Arc::strong_count(&trace) {
        1 => Ok(result),
        _ => Err(Error::Unplannable {
            op: "forward",
            reason: "keeps a tensor that depends on the input; to carry state, return it and pass it in again",
        }),
    }
}

pub(super) const MIXES_TRACES: &str = "uses a tensor that depends on another plan's input";

/// Spoils the trace of this thread and that of `tensor`, and returns whether there was one.
pub fn forbid(op: &'static str, reason: &'static str, tensor: Option<&RawTensor>) -> bool {
    let traces = [CURRENT.with_borrow(Clone::clone), tensor.and_then(RawTensor::trace).cloned()];
    traces.iter().flatten().inspect(|trace| trace.spoil(op, reason)).count() > 0
}

pub const DRAWS: &str = "draws random numbers, and a plan would repeat the same ones";
pub const TRAINS: &str = "is in training mode; call `eval()` on the model first";

impl RawTensor {
    /// The values, for a use that the record of ops cannot follow.
    pub(crate) fn read(&self, op: &'static str) -> &Array {
        if let Some(trace) = self.trace() {
            trace.spoil(op, "reads values that depend on the input, and a plan would be right only for the example");
        }
        &self.array
    }
}
