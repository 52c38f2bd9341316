//! Tracing a model for a plan, and catching whatever would make that plan wrong.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::record::next_id;
use super::{Array, Axes, Backward, Call, Function, RawTensor, Traced};
use crate::shape::WindowSizes;
use crate::simd::Level;
use crate::{Error, Result};

/// One run of a model on marked inputs. Every node that depends on them points here, on any thread.
#[derive(Debug, Default)]
pub struct Trace {
    /// The first op that a plan cannot repeat, and why.
    fault: OnceLock<(&'static str, &'static str)>,
    /// The ids of the nodes of each region that must stay in `f32`, in order and apart.
    float_regions: Mutex<Vec<Range<u64>>>,
    /// The windows of each op as it was given them, after the id that came before its own.
    windows: Mutex<Vec<(u64, Vec<WindowSizes>)>>,
    /// Whether it is of a training step, whose parameters are states.
    is_training: AtomicBool,
}

impl Trace {
    pub fn poison(&self, op: &'static str, reason: &'static str) {
        self.fault.get_or_init(|| (op, reason));
    }

    pub fn is_training(&self) -> bool {
        self.is_training.load(Ordering::Relaxed)
    }

    /// An op keeps only what its windows come to at this size, which hides "same" padding and ceil mode.
    pub fn note_windows(&self, windows: &[WindowSizes]) {
        let mut all = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        all.push((next_id(), windows.to_vec()));
    }

    /// The last that were noted before that `node`.
    pub fn windows(&self, node: u64) -> Vec<WindowSizes> {
        let all = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        all[..all.partition_point(|own| own.0 < node)]
            .last()
            .map(|own| own.1.clone())
            .unwrap_or_default()
    }

    pub fn is_float(&self, node: u64) -> bool {
        let regions = self.float_regions.lock().unwrap_or_else(PoisonError::into_inner);
        regions
            .get(regions.partition_point(|own| own.end <= node))
            .is_some_and(|own| own.contains(&node))
    }
}

/// Runs `code`. If this thread is tracing, quantization leaves its ops in `f32`.
pub fn in_f32<R>(code: impl FnOnce() -> R) -> R {
    let (start, result) = (next_id(), code());
    if let Some(trace) = CURRENT.with_borrow(Clone::clone) {
        let mut regions = trace.float_regions.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = regions.partition_point(|own| own.start < start);
        regions.truncate(earlier);
        regions.push(start..next_id());
    }
    result
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Trace>>> = const { RefCell::new(None) };
    static STATES: RefCell<States> = RefCell::default();
}

/// What tells one of a model's states from the others.
#[derive(Debug)]
pub struct StateKey {
    pub id: u64,
    pub name: String,
    /// When it was last used outside a trace, on the clock of the nodes' ids.
    last_use: Arc<AtomicU64>,
}

impl StateKey {
    pub fn new(name: String) -> Self {
        Self { id: next_id(), name, last_use: Arc::default() }
    }
}

/// A state that the model has used in this trace.
pub struct TracedState {
    pub id: u64,
    pub name: String,
    pub initial: Array,
    pub current: RawTensor,
    last_use: Arc<AtomicU64>,
}

#[derive(Default)]
struct States {
    all: Vec<TracedState>,
    places: HashMap<u64, usize>,
}

/// If this thread is tracing: sets the state `key` to `new`, if there is one, and returns what it then holds.
pub fn state(key: &StateKey, initial: &Array, new: Option<&RawTensor>) -> Option<RawTensor> {
    let Some(trace) = CURRENT.with_borrow(Clone::clone) else {
        key.last_use.store(next_id(), Ordering::Relaxed);
        return None;
    };
    STATES.with_borrow_mut(|States { all, places }| {
        let place = *places.entry(key.id).or_insert(all.len());
        if place == all.len() {
            let (initial, last_use) = (initial.clone(), Arc::clone(&key.last_use));
            let current = RawTensor::source(Source::State(place), initial.clone(), &trace);
            all.push(TracedState {
                id: key.id,
                name: key.name.clone(),
                initial,
                current,
                last_use,
            });
        }
        new.inspect(|new| all[place].current.clone_from(new));
        Some(all[place].current.clone())
    })
}

/// Runs `code`, and returns the states that it used on this thread.
fn with_states<R>(code: impl FnOnce() -> R) -> (R, Vec<TracedState>) {
    /// Restores those of an outer trace, on a panic too.
    struct Restore(States);
    impl Drop for Restore {
        fn drop(&mut self) {
            STATES.set(std::mem::take(&mut self.0));
        }
    }
    let _restore = Restore(STATES.take());
    (code(), STATES.take().all)
}

/// The op that stands for a plan's input or state of this number.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Input(usize),
    State(usize),
}

impl Function for Source {
    fn name(&self) -> &'static str {
        "input"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Source(*self)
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

/// Makes this thread's trace that of a training step.
pub fn begin_training() {
    CURRENT.with_borrow(|own| {
        own.iter().for_each(|own| own.is_training.store(true, Ordering::Relaxed))
    });
}

/// Whether this thread traces a training step.
pub fn is_training() -> bool {
    CURRENT.try_with(|own| own.borrow().as_deref().is_some_and(Trace::is_training)).unwrap_or(false)
}

/// Runs `code` as [folding](is_folding).
pub fn fold<R>(code: impl FnOnce() -> R) -> R {
    within(Some(Arc::default()), code)
}

/// The instructions that an op should use.
pub fn level() -> Level {
    if is_folding() { Level::Scalar } else { Level::best() }
}

/// Runs `forward` on marked `inputs` and, if a plan could repeat all it did, `read` on its outputs and states.
pub fn run<R>(
    inputs: Vec<RawTensor>,
    forward: &mut dyn FnMut(Vec<RawTensor>) -> Vec<RawTensor>,
    read: impl FnOnce(&[RawTensor], &[TracedState]) -> Result<R>,
) -> Result<R> {
    let trace = Arc::new(Trace::default());
    let mark = |(index, input): (usize, &RawTensor)| {
        RawTensor::source(Source::Input(index), input.read("Plan::compile").clone(), &trace)
    };
    let marked = inputs.iter().enumerate().map(mark).collect();
    let start = next_id();
    let (outputs, states) = with_states(|| within(Some(Arc::clone(&trace)), || forward(marked)));
    if states.iter().any(|state| state.last_use.load(Ordering::Relaxed) > start) {
        trace.poison("State", ON_ANOTHER_THREAD);
    }
    let results = outputs.iter().chain(states.iter().map(|state| &state.current));
    if results.filter_map(RawTensor::trace).any(|other| !Arc::ptr_eq(other, &trace)) {
        trace.poison("forward", MIXES_TRACES);
    }
    if let Some(&(op, reason)) = trace.fault.get() {
        return Err(Error::Unplannable { op, reason });
    }
    let result = within(Some(Arc::clone(&trace)), || read(&outputs, &states))?;
    drop((outputs, states));
    match Arc::strong_count(&trace) {
        1 => Ok(result),
        _ => Err(Error::Unplannable {
            op: "forward",
            reason: "keeps a tensor that depends on the input; to carry it to the next run, keep it in a `State`",
        }),
    }
}

pub(super) const MIXES_TRACES: &str = "uses a tensor that depends on another plan's input";

/// Poisons the trace of this thread and that of `tensor`, and returns whether there was one.
pub fn forbid(op: &'static str, reason: &'static str, tensor: Option<&RawTensor>) -> bool {
    let traces = [CURRENT.with_borrow(Clone::clone), tensor.and_then(RawTensor::trace).cloned()];
    traces.iter().flatten().inspect(|trace| trace.poison(op, reason)).count() > 0
}

pub const ON_ANOTHER_THREAD: &str =
    "is used on another thread than the one that compiles, where a plan cannot follow it";
pub const DRAWS: &str = "draws random numbers, and a plan would repeat the same ones";
pub const TRAINS: &str = "is in training mode; call `eval()` on the model first";

impl RawTensor {
    /// The values, for a use that the record of ops cannot follow.
    pub(crate) fn read(&self, op: &'static str) -> &Array {
        if let Some(trace) = self.trace() {
            trace.poison(op, "reads values that depend on the input, and a plan would be right only for the example");
        }
        &self.array
    }
}
