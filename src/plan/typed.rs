//! The typed plan, which is a thin wrapper of [`DynPlan`].

use std::marker::PhantomData;
use std::path::Path;

use super::interface::sealed::Expected;
use super::{DynPlan, Feed, PlanElement, PlanSummary, TensorInfo, Tensors, View};
use crate::nn::{Forward, State};
use crate::{Element, Error, Result, Shape, Tensor};

/// A model compiled into fixed steps over one arena, from the input `X` to the output `Y`.
///
/// It has one copy of the weights, which it shares with other plans of the same model, and does not change when the
/// model does. A clone has an arena of its own and a copy of the [state](State), which is how several threads run one plan.
///
/// ```
/// use shapewise::prelude::*;
///
/// let model = <(Linear<4, 8>, Relu, Linear<8, 2>)>::init(&mut StdRng::seed_from_u64(0));
/// let mut plan = Plan::compile(&model, Tensor::<s![1, 4]>::zeros())?;
/// let scores: &[f32] = plan.run(&[[0.5, 1.0, 1.5, 2.0]])?.as_slice();
/// assert_eq!(scores.len(), 2);
/// # Ok::<(), shapewise::Error>(())
/// ```
pub struct Plan<X, Y> {
    pub(super) plan: DynPlan,
    types: PhantomData<fn(X) -> Y>,
}

impl<X: Tensors, Y: Tensors> Plan<X, Y> {
    /// Runs `model` once on `example`, and compiles what it did.
    ///
    /// The example fixes the `Dyn` sizes. Its values do not matter, but indices must be in range.
    ///
    /// # Errors
    /// If the plan would be wrong for other inputs, because `forward` reads a value that depends on
    /// the input, keeps such a tensor, draws random numbers, writes a buffer, or has dropout or
    /// batch norm in training mode. The error names the op, and the model is unchanged.
    pub fn compile<M: Forward<X, Output = Y> + ?Sized>(model: &M, example: X) -> Result<Self> {
        Self::from_fn(|x| model.forward(x), example)
    }

    /// [`compile`](Self::compile) for a function, such as a model with its pre- and post-processing.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile).
    pub fn from_fn(function: impl FnOnce(X) -> Y, example: X) -> Result<Self> {
        let (mut function, mut inputs) = (Some(function), Vec::new());
        example.push_leaves(&mut inputs);
        let plan = DynPlan::trace(inputs, &mut |inputs| {
            let (function, mut outputs) = (function.take().expect("it is called once"), Vec::new());
            function(X::from_leaves(&mut inputs.into_iter())).push_leaves(&mut outputs);
            outputs
        });
        plan.map(Self::of)
    }

    /// Reads a file that [`save`](Self::save) wrote, with [`DynPlan::load`], and checks that it has these types.
    ///
    /// # Errors
    /// As for [`DynPlan::load`] and [`DynPlan::typed`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        DynPlan::load(&path)?.typed().map_err(|error| error.in_file(Some(path.as_ref())))
    }

    /// Computes the output for `input`, which is borrowed: see [`Feed`].
    ///
    /// On one thread this allocates nothing and takes no lock, even when it fails, unless the
    /// [summary](Self::summary) shows an eager step.
    ///
    /// # Errors
    /// If a size is not the one that the plan was compiled for, or an index or a value is out of range. The state
    /// is then as it was.
    pub fn run<F: Feed<X>>(&mut self, input: F) -> Result<Y::Views<'_>> {
        self.plan.executor.run(&|index| input.leaf(index), None)?;
        Ok(Y::views(&mut self.plan.executor.outputs()))
    }

    /// The [summary](Self::summary), with each step's median time over `runs` runs on `input`. The state stays as it is.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn profile<F: Feed<X>>(&mut self, input: F, runs: usize) -> Result<PlanSummary> {
        self.plan.profile_leaves(&|index| input.leaf(index), runs)
    }
}

impl<X, Y> Plan<X, Y> {
    pub(super) fn of(plan: DynPlan) -> Self {
        Self { plan, types: PhantomData }
    }

    /// The plan under its types, which has the names of its inputs, outputs and states, and its graph.
    pub fn as_dyn(&self) -> &DynPlan {
        &self.plan
    }

    /// The same plan with names in place of types.
    pub fn into_dyn(self) -> DynPlan {
        self.plan
    }

    /// Names the inputs and the outputs, in their order, for a program that [loads](DynPlan::load) the plan.
    ///
    /// # Errors
    /// Unless each gets one name, and no two inputs or two outputs the same.
    pub fn with_names(self, inputs: &[&str], outputs: &[&str]) -> Result<Self> {
        self.plan.with_names(inputs, outputs).map(Self::of)
    }

    /// Writes the plan as one file, which a program with no model code can run on any CPU.
    ///
    /// # Errors
    /// As for [`DynPlan::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.plan.save(path)
    }

    /// Gives each [state](State) its initial value again, as for a new stream. It allocates nothing.
    pub fn reset(&mut self) {
        self.plan.reset();
    }

    /// The number of the plan's state that stands for the model's `state`. In a loaded plan, that goes by its name.
    fn state_index<S: Shape, E: Element>(
        &self,
        op: &'static str,
        state: &State<S, E>,
    ) -> Result<usize> {
        let index = match self.plan.state_ids.iter().position(|&id| id == state.id()) {
            Some(index) => index,
            None if self.plan.state_ids.is_empty() => self.plan.state_index(op, state.name())?,
            None => {
                return Err(Error::op(
                    op,
                    &[],
                    "the plan was not compiled with this state; `as_dyn` has its own by name",
                ));
            }
        };
        let own = self.plan.executor.program.states[index].ty();
        match own.dtype == E::DTYPE && S::from_sizes(&own.sizes).is_some() {
            true => Ok(index),
            false => Err(Error::op(
                op,
                &[],
                format!("the plan's state {:?} is {own}, unlike the model's", state.name()),
            )),
        }
    }

    /// What the plan holds now for the model's `state`.
    ///
    /// # Errors
    /// If `forward` did not use that state.
    pub fn state<S: Shape, E: Element + PlanElement>(
        &self,
        state: &State<S, E>,
    ) -> Result<View<'_, S, E>> {
        let leaf = self.plan.executor.state(self.state_index("state", state)?);
        Ok(Tensor::<S, E>::views(&mut [leaf].into_iter()))
    }

    /// Replaces what the plan holds for the model's `state`. The model does not change.
    ///
    /// # Errors
    /// If `forward` did not use that state, or `values` have other sizes.
    pub fn set_state<S: Shape, E: Element>(
        &mut self,
        state: &State<S, E>,
        values: impl Feed<Tensor<S, E>>,
    ) -> Result<()> {
        let index = self.state_index("set_state", state)?;
        self.plan.executor.set_state(index, state.name(), values.leaf(0))
    }

    /// The same model in the steps that [`emit`](Self::emit) writes, which need less memory than this CPU's quickest.
    /// Its [summary](Self::summary) is that of the emitted code.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn portable(&self) -> Result<Self> {
        self.plan.portable().map(Self::of)
    }

    /// Lets large steps use up to `threads` of rayon's threads. The results stay the same.
    ///
    /// A new plan uses only the thread that runs it. Without the feature `threads`, so does this.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self::of(self.plan.with_threads(threads))
    }

    /// The steps with their shapes and multiply-adds, and the memory that the plan needs.
    pub fn summary(&self) -> PlanSummary {
        self.plan.summary()
    }

    /// From a build script, writes the plan as `no_std` Rust for [`include_plan!`](crate::include_plan).
    ///
    /// It also tells cargo to build again when a file that weights or data were loaded from changes.
    ///
    /// # Errors
    /// Outside a build script, and as for [`emit_to`](Self::emit_to).
    pub fn emit(&self, name: &str) -> Result<()> {
        self.plan.emit(name)
    }

    /// Writes the plan to `folder`: the code as `NAME.rs`, the weights that it includes as
    /// `NAME.weights`, and an initial state that is not all zeros as `NAME.state`. The code needs this same version of shapewise.
    ///
    /// # Errors
    /// If the plan has an eager step, `name` has anything but ASCII letters, digits, `_` and `-`,
    /// or a file cannot be written.
    pub fn emit_to(&self, folder: impl AsRef<Path>, name: &str) -> Result<()> {
        self.plan.emit_to(folder, name)
    }

    /// [`emit`](Self::emit) with other `options`: a limit on RAM, inputs in the arena, replaceable weights, a self-test and more.
    ///
    /// # Errors
    /// As for [`emit`](Self::emit), unless the options have a folder. Also if the limit cannot be met, or the self-test's run fails.
    pub fn emit_with(&self, name: &str, options: &super::EmitOptions) -> Result<super::Emitted> {
        self.plan.emit_with(name, options)
    }
}

impl DynPlan {
    /// The same plan with the types that the program expects.
    ///
    /// ```no_run
    /// use shapewise::prelude::*;
    ///
    /// let plan = DynPlan::load("digits.plan")?.typed::<Tensor<s![1, 1, 8, 8]>, Tensor<s![1, 10]>>()?;
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it has another number of inputs or outputs, or one has another shape or element type.
    pub fn typed<X: Tensors, Y: Tensors>(self) -> Result<Plan<X, Y>> {
        check_types("input", X::push_types, &mut self.inputs())?;
        check_types("output", Y::push_types, &mut self.outputs())?;
        Ok(Plan::of(self))
    }
}

fn check_types(
    kind: &str,
    push: fn(&mut Vec<Expected>),
    found: &mut dyn ExactSizeIterator<Item = TensorInfo<'_>>,
) -> Result<()> {
    let (mut expected, refuse) = (Vec::new(), |reason| Err(Error::op("typed", &[], reason)));
    push(&mut expected);
    if expected.len() != found.len() {
        return refuse(format!(
            "the plan has {} {kind}s, and the type has {}",
            found.len(),
            expected.len()
        ));
    }
    for (Expected { dtype, sizes, accepts, .. }, own) in expected.into_iter().zip(found) {
        let is_static = |&axis: &usize| sizes.get(axis).is_some_and(Option::is_some);
        if let Some(axis) = own.length_axes.iter().copied().find(is_static) {
            return refuse(format!(
                "axis {axis} of the {kind} {:?} follows each run's length, and so must be `Dyn`",
                own.name
            ));
        }
        if own.dtype != dtype || !accepts(own.sizes) {
            let sizes: Vec<_> = sizes
                .iter()
                .map(|size| size.map_or("Dyn".to_owned(), |size| size.to_string()))
                .collect();
            return refuse(format!(
                "the {kind} {:?} is {}{:?}, not {dtype}[{}]",
                own.name,
                own.dtype,
                own.sizes,
                sizes.join(", ")
            ));
        }
    }
    Ok(())
}

impl<X, Y> Clone for Plan<X, Y> {
    fn clone(&self) -> Self {
        Self::of(self.plan.clone())
    }
}

impl<X, Y> std::fmt::Debug for Plan<X, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.plan.fmt(f)
    }
}
