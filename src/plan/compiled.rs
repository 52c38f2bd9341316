//! The plan that users hold.

use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use super::graph::Graph;
use super::machine::Machine;
use super::program::{Program, Target};
use super::quantize::{Precision, lower};
use super::{
    Feed, PlanSummary, Tensors, capture, chain, emit, flatten, fold_norm, fuse, in_place, place,
};
use crate::Result;
use crate::error::or_panic;
use crate::nn::Forward;
use crate::simd::Level;
use crate::tensor::RawTensor;

/// A model compiled into fixed steps over one arena, from the input `X` to the output `Y`.
///
/// It has its own copy of the weights, and does not change when the model does. A clone shares
/// those weights and has an arena of its own, which is how several threads run one plan.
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
    /// What it is compiled again from, for another target.
    pub(super) graph: Arc<Graph>,
    pub(super) precision: Precision,
    pub(super) machine: Machine,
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
        let graph = fused_graph(inputs, &mut |inputs| {
            let (function, mut outputs) = (function.take().expect("it is called once"), Vec::new());
            function(X::from_leaves(&mut inputs.into_iter())).push_leaves(&mut outputs);
            outputs
        })?;
        Self::new(Arc::new(graph), Precision::default(), Target::Host(Level::best()), 1)
    }

    /// Computes the output for `input`, which is borrowed: see [`Feed`].
    ///
    /// On one thread this allocates nothing and takes no lock, even when it fails, unless the
    /// [summary](Self::summary) shows an eager step.
    ///
    /// # Errors
    /// If a size is not the one that the plan was compiled for, or an index or a value is out of range.
    pub fn run<F: Feed<X>>(&mut self, input: F) -> Result<Y::Views<'_>> {
        self.machine.run(&|index| input.leaf(index), None)?;
        Ok(Y::views(&mut self.machine.outputs()))
    }

    /// The [summary](Self::summary), with each step's median time over `runs` runs on `input`.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn profile<F: Feed<X>>(&mut self, input: F, runs: usize) -> Result<PlanSummary> {
        let mut times = vec![Vec::new(); self.machine.program.steps.len()];
        for _ in 0..runs.max(1) {
            self.machine.run(&|index| input.leaf(index), Some(&mut times))?;
        }
        Ok(self.summary().with_times(times))
    }
}

impl<X, Y> Plan<X, Y> {
    pub(super) fn new(
        graph: Arc<Graph>,
        precision: Precision,
        target: Target,
        threads: usize,
    ) -> Result<Self> {
        Ok(Self {
            machine: Machine::new(Arc::new(program(&graph, &precision, target)?), threads)?,
            graph,
            precision,
            types: PhantomData,
        })
    }

    /// The same model in the steps that [`emit`](Self::emit) writes, which need less memory than this CPU's quickest.
    /// Its [summary](Self::summary) is that of the emitted code.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn portable(&self) -> Result<Self> {
        Self::new(Arc::clone(&self.graph), self.precision.clone(), Target::Portable, 1)
    }

    /// Lets large steps use up to `threads` of rayon's threads. The results stay the same.
    ///
    /// A new plan uses only the thread that runs it. Without the feature `threads`, so does this.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { machine: or_panic(Machine::new(self.machine.program, threads)), ..self }
    }

    /// The steps with their shapes and multiply-adds, and the memory that the plan needs.
    pub fn summary(&self) -> PlanSummary {
        PlanSummary::of(&self.machine.program)
    }

    /// From a build script, writes the plan as `no_std` Rust for [`include_plan!`](crate::include_plan).
    ///
    /// It also tells cargo to build again when a file that weights or data were loaded from changes.
    ///
    /// # Errors
    /// Outside a build script, and as for [`emit_to`](Self::emit_to).
    pub fn emit(&self, name: &str) -> Result<()> {
        emit::for_cargo(&program(&self.graph, &self.precision, Target::Portable)?, name)
    }

    /// Writes the plan to `folder`: the code as `NAME.rs`, and the weights that it includes as
    /// `NAME.weights`. The code needs this same version of shapewise.
    ///
    /// # Errors
    /// If the plan has an eager step, `name` has anything but ASCII letters, digits, `_` and `-`,
    /// or a file cannot be written.
    pub fn emit_to(&self, folder: impl AsRef<Path>, name: &str) -> Result<()> {
        emit::to_folder(
            &program(&self.graph, &self.precision, Target::Portable)?,
            folder.as_ref(),
            name,
        )
    }
}

impl<X, Y> Clone for Plan<X, Y> {
    fn clone(&self) -> Self {
        Self {
            graph: Arc::clone(&self.graph),
            precision: self.precision.clone(),
            machine: or_panic(Machine::new(
                Arc::clone(&self.machine.program),
                self.machine.threads,
            )),
            types: PhantomData,
        }
    }
}

impl<X, Y> std::fmt::Debug for Plan<X, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Machine { program, threads, .. } = &self.machine;
        let mut plan = f.debug_struct("Plan");
        plan.field("steps", &program.steps.len())
            .field("arena_bytes", &program.arena_bytes)
            .field("threads", threads)
            .finish()
    }
}

/// The passes that are the same for every target.
pub(super) fn fused_graph(
    inputs: Vec<RawTensor>,
    forward: &mut dyn FnMut(Vec<RawTensor>) -> Vec<RawTensor>,
) -> Result<Graph> {
    let mut graph = capture::capture(inputs, forward)?;
    fold_norm::fold_norm(&mut graph);
    fuse::fuse(&mut graph);
    flatten::flatten(&mut graph);
    Ok(graph)
}

pub(super) fn program(graph: &Graph, precision: &Precision, target: Target) -> Result<Program> {
    finished(lower(graph, precision, target, &graph.outputs)?)
}

/// The passes over a program's steps.
pub(super) fn finished(mut program: Program) -> Result<Program> {
    if let Target::Host(_) = program.target {
        chain::chain(&mut program)?;
    }
    in_place::in_place(&mut program);
    place::place(&mut program);
    Ok(program)
}
