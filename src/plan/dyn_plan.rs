//! A plan whose inputs and outputs go by name.

use std::path::Path;
use std::sync::Arc;

use super::dyn_interface::missing;
use super::interface::sealed::Leaf;
use super::lower::lower;
use super::program::Target;
use super::quantize::Reference;
use super::run::{Executor, Leaves};
use super::weights::{Budget, PackedGraph};
use super::{DynView, EmitOptions, Emitted, Input, Outputs, PlanSummary, TensorInfo, emit};
use crate::error::or_panic;
use crate::graph::trace::{Forward, capture};
use crate::graph::{Graph, Port, TensorType, file, passes};
use crate::simd::Level;
use crate::tensor::{RawTensor, without_recycling};
use crate::{Bundle, Error, Result};

/// What a loaded plan may need besides a multiple of its file, unless the user says otherwise.
const DEFAULT_LIMIT: u64 = 4 << 30;
/// Winograd's weights take five times the room, and int8 ones that must be `f32` four times.
const LIMIT_PER_BYTE: u64 = 8;

/// A [`Plan`](super::Plan) with names in place of types, for a program that has no model code.
///
/// ```
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("net.plan");
/// let model = Linear::<4, 2>::init(&mut StdRng::seed_from_u64(0));
/// Plan::compile(&model, Tensor::<s![1, 4]>::zeros())?.with_names(&["features"], &["scores"])?.save(&path)?;
///
/// let mut plan = DynPlan::load(&path)?;
/// assert_eq!(plan.inputs().next().unwrap().to_string(), "features: f32[1, 4]");
/// let outputs = plan.run(&[("features", (&[0.5_f32, 1.0, 1.5, 2.0]).into())])?;
/// assert_eq!(outputs.get("scores")?.as_slice::<f32>()?.len(), 2);
/// # Ok::<(), shapewise::Error>(())
/// ```
pub struct DynPlan {
    pub(super) graph: Arc<PackedGraph>,
    /// If it was quantized in this process, what from and how.
    pub(super) reference: Option<Reference>,
    pub(super) executor: Executor,
    /// The identity of the model's `State` that each of its states was traced from. A loaded plan has none.
    pub(super) state_ids: Vec<u64>,
    /// For each input, its place among those that a run was given.
    pub(super) places: Vec<usize>,
}

impl DynPlan {
    /// Runs `function` once on `example`, and compiles what it did, as [`Plan::from_fn`](super::Plan::from_fn) does.
    ///
    /// It takes and returns any [`Bundle`], such as a `Vec` of `DynTensor`s. The tensors are named `input` and `output`
    /// or, if there are several, `input_0`, `input_1` and so on.
    ///
    /// # Errors
    /// As for [`Plan::compile`](super::Plan::compile), and if an input or output is `f16` or `bf16`.
    pub fn from_fn<X: Bundle, Y: Bundle>(
        function: impl FnOnce(X::Owned) -> Y,
        example: X,
    ) -> Result<Self> {
        let mut function = Some(function);
        Self::trace(example.leaves(), &mut |inputs| {
            function.take().expect("it is called once")(example.refill(&mut inputs.into_iter()))
                .leaves()
        })
    }

    pub(super) fn trace(inputs: Vec<RawTensor>, forward: Forward<'_>) -> Result<Self> {
        without_recycling(|| {
            let (graph, state_ids) = capture(inputs, forward)?;
            let simple = passes::simplify(&graph)?;
            drop(graph);
            Ok(Self {
                state_ids,
                ..Self::new(simple, Target::Host(Level::best()), 1, Budget::UNLIMITED)?
            })
        })
    }

    pub(super) fn new(
        graph: Graph,
        target: Target,
        threads: usize,
        budget: Budget,
    ) -> Result<Self> {
        let ((program, packed), places) =
            (lower(&graph, target, budget)?, vec![0; graph.inputs.len()]);
        let graph = Arc::new(without_recycling(|| PackedGraph::new(graph, packed))?);
        Ok(Self {
            graph,
            reference: None,
            executor: Executor::new(Arc::new(program), threads)?,
            state_ids: Vec::new(),
            places,
        })
    }

    /// Reads a file that [`save`](Self::save) wrote, and compiles it for this CPU.
    ///
    /// # Errors
    /// If it cannot be read, or is damaged, truncated or from a newer version. Also, before that memory is spent, if
    /// the plan would need more than 4 GiB plus eight times the file's size.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_within(path.as_ref(), None)
    }

    /// [`load`](Self::load) with another limit on the plan's weights, arena and state together, in bytes.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    pub fn load_with_limit(path: impl AsRef<Path>, bytes: usize) -> Result<Self> {
        Self::load_within(path.as_ref(), Some(bytes))
    }

    fn load_within(path: &Path, limit: Option<usize>) -> Result<Self> {
        let len = std::fs::metadata(path).map_err(Error::io(path))?.len();
        let default = len.saturating_mul(LIMIT_PER_BYTE).saturating_add(DEFAULT_LIMIT);
        let budget = Budget::new(limit.unwrap_or(default.try_into().unwrap_or(usize::MAX)));
        let in_file = |error| match error {
            Error::Op { reason, .. } => Error::format(path, reason),
            other => Error::format(path, other.to_string()),
        };
        let graph =
            without_recycling(|| file::load(path, &|bytes| budget.check(bytes).map_err(in_file)))?;
        Self::new(graph, Target::Host(Level::best()), 1, budget).map_err(in_file)
    }

    /// Writes the plan's graph and weights as one file, which any CPU can [`load`](Self::load). It holds each state's
    /// initial value, and not its current one.
    ///
    /// The file is replaced all at once, or not at all.
    ///
    /// # Errors
    /// If it cannot be written, or the plan has an op that only code can hold: a `CustomOp`, one of the feature `linalg`, or
    /// some gradients.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        without_recycling(|| {
            file::save(&self.graph.skeleton, &|index| self.graph.data(index), path.as_ref())
        })
    }

    /// `side` is 0 for the inputs, and 1 for the outputs.
    fn infos<'a>(
        &'a self,
        ports: &'a [Port],
        side: usize,
    ) -> impl ExactSizeIterator<Item = TensorInfo<'a>> {
        ports.iter().enumerate().map(move |(index, port)| TensorInfo {
            quantization: port.quantization,
            length_axes: self
                .executor
                .program
                .lengths
                .as_ref()
                .map_or(&[], |own| &own.axes[side][index]),
            delay: port.delay,
            ..self.info(&port.name, port.value)
        })
    }

    fn state_info(&self, index: usize) -> TensorInfo<'_> {
        let state = &self.graph.skeleton.states[index];
        TensorInfo {
            dtype: self.executor.program.states[index].ty().dtype,
            ..self.info(&state.name, state.value)
        }
    }

    fn info<'a>(&'a self, name: &'a str, value: usize) -> TensorInfo<'a> {
        let ty = &self.graph.skeleton.values[value].ty;
        TensorInfo {
            name,
            dtype: ty.dtype,
            sizes: &ty.sizes,
            quantization: None,
            length_axes: &[],
            delay: None,
        }
    }

    /// The name and type of each input.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = TensorInfo<'_>> {
        self.infos(&self.graph.skeleton.inputs, 0)
    }

    /// The name and type of each output.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = TensorInfo<'_>> {
        self.infos(&self.graph.skeleton.outputs, 1)
    }

    /// The name and type of each [state](crate::nn::State), in the order in which `forward` first uses them.
    pub fn states(&self) -> impl ExactSizeIterator<Item = TensorInfo<'_>> {
        (0..self.graph.skeleton.states.len()).map(|index| self.state_info(index))
    }

    /// Gives the inputs and the outputs these names, in their order.
    ///
    /// # Errors
    /// Unless each gets one name, and no two inputs or two outputs the same.
    pub fn with_names(mut self, inputs: &[&str], outputs: &[&str]) -> Result<Self> {
        let graph = &mut Arc::make_mut(&mut self.graph).skeleton;
        for (kind, ports, names) in
            [("input", &mut graph.inputs, inputs), ("output", &mut graph.outputs, outputs)]
        {
            if ports.len() != names.len()
                || names.iter().collect::<std::collections::HashSet<_>>().len() < names.len()
            {
                let reason = format!(
                    "the plan has {} {kind}s, which each need a name of their own, not {names:?}",
                    ports.len()
                );
                return Err(Error::op("with_names", &[], reason));
            }
            ports.iter_mut().zip(names).for_each(|(port, name)| port.name = (*name).to_owned());
        }
        Ok(self)
    }

    /// Computes the outputs for `inputs`, which may come in any order.
    ///
    /// As with [`Plan::run`](super::Plan::run), a run that succeeds allocates nothing, and one that fails leaves the state as it was.
    ///
    /// # Errors
    /// If an input is missing, unknown, given twice or of another type, or an index or a value is out of range.
    pub fn run(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<Outputs<'_>> {
        match_inputs(&self.graph.skeleton, inputs, &mut self.places)?;
        self.executor.run(&|index| inputs[self.places[index]].1.leaf, None)?;
        Ok(Outputs(self))
    }

    /// The [summary](Self::summary), with each step's median time over `runs` runs on `inputs`. The state stays as it is.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn profile(&mut self, inputs: &[(&str, Input<'_>)], runs: usize) -> Result<PlanSummary> {
        let mut places = self.places.clone();
        match_inputs(&self.graph.skeleton, inputs, &mut places)?;
        self.profile_leaves(&|index| inputs[places[index]].1.leaf, runs)
    }

    pub(super) fn profile_leaves(
        &mut self,
        leaves: Leaves<'_, '_>,
        runs: usize,
    ) -> Result<PlanSummary> {
        let summary = self.summary();
        self.executor.profile(leaves, runs, summary)
    }

    /// Gives each state its initial value again, as for a new stream. It allocates nothing.
    pub fn reset(&mut self) {
        self.executor.reset();
    }

    pub(super) fn state_index(&self, op: &'static str, name: &str) -> Result<usize> {
        self.states()
            .position(|own| own.name == name)
            .ok_or_else(|| missing(op, "state", name, self.states()))
    }

    /// What the state of this name holds now.
    ///
    /// # Errors
    /// If there is none.
    pub fn state(&self, name: &str) -> Result<DynView<'_>> {
        let index = self.state_index("state", name)?;
        Ok(DynView { info: self.state_info(index), bytes: self.executor.state(index).1 })
    }

    /// Replaces what the state of this name holds.
    ///
    /// # Errors
    /// If there is none, or `values` are of another type.
    pub fn set_state<'a>(&mut self, name: &str, values: impl Into<Input<'a>>) -> Result<()> {
        let (index, values) = (self.state_index("set_state", name)?, values.into());
        values.check("set_state", name, self.executor.program.states[index].ty(), None)?;
        self.executor.set_state(index, name, values.leaf)
    }

    /// As [`Plan::portable`](super::Plan::portable).
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn portable(&self) -> Result<Self> {
        let own = Self::new(
            without_recycling(|| self.graph.unpack())?,
            Target::PORTABLE,
            1,
            Budget::UNLIMITED,
        )?;
        Ok(Self { reference: self.reference.clone(), state_ids: self.state_ids.clone(), ..own })
    }

    /// As [`Plan::with_threads`](super::Plan::with_threads).
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { executor: or_panic(self.executor.fork(threads)), ..self }
    }

    /// The steps with their shapes and multiply-adds, and the memory that the plan needs.
    pub fn summary(&self) -> PlanSummary {
        let delays =
            self.outputs().filter_map(|own| Some((own.name.to_owned(), own.delay?))).collect();
        let summary = PlanSummary { delays, ..PlanSummary::of(&self.executor.program) };
        let Some(report) = self.reference.as_ref().map(|own| &own.report) else { return summary };
        PlanSummary { raised: report.raised.clone(), outliers: report.outliers.clone(), ..summary }
    }

    /// The graph that the steps were made from, in the text form that a plan file holds.
    pub fn graph_text(&self) -> String {
        self.graph.skeleton.to_string()
    }

    /// As [`Plan::emit`](super::Plan::emit).
    ///
    /// # Errors
    /// Outside a build script, and as for [`emit_to`](Self::emit_to).
    pub fn emit(&self, name: &str) -> Result<()> {
        self.emit_with(name, &EmitOptions::default()).map(drop)
    }

    /// As [`Plan::emit_to`](super::Plan::emit_to).
    ///
    /// # Errors
    /// If the plan has an eager step, `name` has anything but ASCII letters, digits, `_` and `-`,
    /// or a file cannot be written.
    pub fn emit_to(&self, folder: impl AsRef<Path>, name: &str) -> Result<()> {
        self.emit_with(name, &EmitOptions::default().with_folder(folder)).map(drop)
    }

    /// As [`Plan::emit_with`](super::Plan::emit_with).
    ///
    /// # Errors
    /// As for [`Plan::emit_with`](super::Plan::emit_with).
    pub fn emit_with(&self, name: &str, options: &EmitOptions) -> Result<Emitted> {
        let folder = options.folder.clone().map_or_else(emit::cargo_folder, Ok)?;
        let recording =
            options.self_test.as_deref().map(|inputs| self.record(inputs)).transpose()?;
        without_recycling(|| {
            emit::to_folder(&self.graph.unpack()?, &folder, name, options, recording)
        })
    }

    /// A first run on these `inputs`, in the steps that are emitted.
    fn record(&self, inputs: &[RawTensor]) -> Result<emit::Recording> {
        let (mut plan, types) =
            (self.portable()?, Vec::from_iter(inputs.iter().map(|own| TensorType::of(&own.array))));
        if types != plan.executor.program.inputs {
            let given =
                Vec::from_iter(types.iter().map(|own| format!("{}{:?}", own.dtype, own.sizes)));
            let wanted = Vec::from_iter(self.inputs().map(|own| own.to_string()));
            return Err(Error::op(
                "emit",
                &[],
                format!("the self-test needs the inputs {wanted:?}, and was given {given:?}"),
            ));
        }
        plan.executor.run(&|index| Leaf::Tensor(&inputs[index]), None)?;
        let inputs = inputs
            .iter()
            .map(|own| Ok(own.array.contiguous()?.bytes().to_vec()))
            .collect::<Result<_>>()?;
        Ok(emit::Recording {
            inputs,
            outputs: plan.executor.outputs().map(|(_, bytes)| bytes.to_vec()).collect(),
        })
    }
}

/// Finds the place among `given` of each input of `graph`.
pub(super) fn match_inputs(
    graph: &Graph,
    given: &[(&str, Input<'_>)],
    places: &mut [usize],
) -> Result<()> {
    let refuse = |reason: String| Err(Error::op("run", &[], reason));
    places.fill(usize::MAX);
    for (place, (name, input)) in given.iter().enumerate() {
        // They mostly come in order.
        let mut candidates = [place].into_iter().chain(0..graph.inputs.len());
        let Some(index) =
            candidates.find(|&index| graph.inputs.get(index).is_some_and(|own| own.name == *name))
        else {
            let names: Vec<_> = graph.inputs.iter().map(|own| &own.name).take(20).collect();
            return refuse(format!("the plan has no input {name:?}; it has {names:?}"));
        };
        input.check(
            "run",
            name,
            graph.ty(graph.inputs[index].value),
            graph.inputs[index].length_axis,
        )?;
        if std::mem::replace(&mut places[index], place) != usize::MAX {
            return refuse(format!("the input {name:?} is given twice"));
        }
    }
    match places.iter().position(|&place| place == usize::MAX) {
        Some(index) => refuse(format!("the input {:?} is missing", graph.inputs[index].name)),
        None => Ok(()),
    }
}

/// It shares the weights, and has an arena of its own and a copy of the state.
impl Clone for DynPlan {
    fn clone(&self) -> Self {
        Self {
            graph: Arc::clone(&self.graph),
            reference: self.reference.clone(),
            executor: or_panic(self.executor.fork(self.executor.threads)),
            state_ids: self.state_ids.clone(),
            places: self.places.clone(),
        }
    }
}

impl std::fmt::Debug for DynPlan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Executor { program, threads, .. } = &self.executor;
        let mut plan = f.debug_struct("Plan");
        plan.field("steps", &program.steps.len())
            .field("arena_bytes", &program.arena_bytes)
            .field("threads", threads)
            .finish()
    }
}
