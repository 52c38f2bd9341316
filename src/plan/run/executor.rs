//! A program with the memory to run it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::step::execute;
use crate::graph::{Graph, TensorType};
use crate::plan::interface::sealed::Leaf;
use crate::plan::lower::lower;
use crate::plan::program::{Program, Step, Target};
use crate::plan::weights::{Budget, Bytes, copy_out};
use crate::tensor::{Array, Axes, Team, threads};
use crate::{Error, Result};

/// Bounds the scratch of a plan that is given all the threads there are, as `usize::MAX`.
const MOST_THREADS: usize = 256;

/// A plan's inputs, by their number.
pub type Leaves<'a, 'b> = &'b (dyn Fn(usize) -> Leaf<'a> + Sync);

pub struct Executor {
    pub program: Arc<Program>,
    pub arena: Bytes,
    pub state: Bytes,
    /// Each thread's, one after another.
    pub scratch: Bytes,
    /// For each input, room to copy a tensor that is not stored in row-major order.
    staging: Vec<Bytes>,
    pub threads: usize,
}

fn is_row_major(array: &Array) -> bool {
    array.layout.is_dense_in(&[0, 1, 2, 3, 4, 5][..array.layout.sizes.len()])
}

/// The axis on which `leaf` is not of the type `ty`, or none for a slice, with the size there should be and the size there is.
fn misfit(ty: &TensorType, leaf: &Leaf<'_>) -> Option<(Option<usize>, usize, usize)> {
    match leaf {
        Leaf::Bytes(bytes) => {
            (bytes.len() != ty.bytes()).then(|| (None, ty.len(), bytes.len() / ty.dtype.size()))
        }
        Leaf::Tensor(tensor) => {
            let sizes = &tensor.read("Plan::run").layout.sizes;
            let axis = (0..sizes.len()).find(|&axis| sizes[axis] != ty.sizes[axis])?;
            Some((Some(axis), ty.sizes[axis], sizes[axis]))
        }
    }
}

impl Executor {
    pub fn new(program: Arc<Program>, threads: usize) -> Result<Self> {
        let staging =
            program.inputs.iter().map(|ty| Bytes::zeros(ty.bytes())).collect::<Result<_>>()?;
        let threads = threads.clamp(1, MOST_THREADS);
        let (arena, state) =
            (Bytes::zeros(program.arena_bytes)?, Bytes::zeros(program.state_bytes())?);
        let scratch = Bytes::zeros(program.scratch_bytes().saturating_mul(threads))?;
        let mut own = Self { arena, state, scratch, staging, program, threads };
        own.reset();
        Ok(own)
    }

    /// For a graph that is run and then dropped.
    pub fn of(graph: &Graph, target: Target, threads: usize) -> Result<Self> {
        Self::new(Arc::new(lower(graph, target, Budget::UNLIMITED)?.0), threads)
    }

    /// Another one, in the same state.
    pub fn fork(&self, threads: usize) -> Result<Self> {
        let mut other = Self::new(Arc::clone(&self.program), threads)?;
        other.state.copy_from_slice(&self.state);
        Ok(other)
    }

    pub fn reset(&mut self) {
        for state in &self.program.states {
            let order = Axes::in_order(state.initial.sizes().len());
            copy_out(&state.initial, &order, &mut self.state[state.range.clone()]);
        }
    }

    /// The sizes and bytes of the state of this number.
    pub fn state(&self, index: usize) -> (&[usize], &[u8]) {
        let state = &self.program.states[index];
        (&state.initial.layout.sizes, &self.state[state.range.clone()])
    }

    /// Sets the state `name`, of this number, to `values`, which have its element type and its number of axes.
    pub fn set_state(&mut self, index: usize, name: &str, values: Leaf<'_>) -> Result<()> {
        let state = &self.program.states[index];
        let (ty, out) = (TensorType::of(&state.initial), &mut self.state[state.range.clone()]);
        match (misfit(&ty, &values), values) {
            (Some((axis, _, found)), _) => {
                let given = axis.map_or(format!("{found} elements"), |axis| {
                    format!("size {found} on axis {axis}")
                });
                return Err(Error::op(
                    "set_state",
                    &[],
                    format!("{name:?} is {ty}, and was given {given}"),
                ));
            }
            (None, Leaf::Bytes(bytes)) => out.copy_from_slice(bytes),
            (None, Leaf::Tensor(tensor)) => {
                copy_out(&tensor.array, &Axes::in_order(ty.sizes.len()), out)
            }
        }
        Ok(())
    }

    /// Runs every step and, if there are `times`, adds to each step's list.
    pub fn run(
        &mut self,
        leaves: Leaves<'_, '_>,
        mut times: Option<&mut [Vec<Duration>]>,
    ) -> Result<()> {
        for (input, (ty, staging)) in self.program.inputs.iter().zip(&mut self.staging).enumerate()
        {
            let leaf = leaves(input);
            if let Some((axis, expected, found)) = misfit(ty, &leaf) {
                return Err(Error::InputSize { input, axis, expected, found });
            }
            if let Leaf::Tensor(tensor) = leaf
                && !is_row_major(&tensor.array)
            {
                copy_out(&tensor.array, &Axes::in_order(ty.sizes.len()), staging);
            }
        }
        let inputs = |index: usize| match leaves(index) {
            Leaf::Bytes(bytes) => bytes,
            Leaf::Tensor(tensor) if is_row_major(&tensor.array) => tensor.array.bytes(),
            Leaf::Tensor(_) => &self.staging[index],
        };
        let mut index = 0;
        let mut run = |steps: &[Step], team: Option<&Team>| {
            steps.iter().try_for_each(|step| {
                let start = times.is_some().then(Instant::now);
                let memories = [&mut *self.arena, &mut self.state, &mut self.scratch];
                execute(&self.program, step, &|input| inputs(input), memories, team)?;
                if let (Some(times), Some(start)) = (&mut times, start) {
                    times[index].push(start.elapsed());
                }
                index += 1;
                Ok(())
            })
        };
        if self.threads == 1 {
            return run(&self.program.steps, None);
        }
        // An eager step may wait for rayon, which the leader of a team must not.
        let is_planned = |step: &Step| step.call().is_some();
        self.program.steps.chunk_by(|a, b| is_planned(a) == is_planned(b)).try_for_each(|steps| {
            let total = steps.iter().map(Step::cost).fold(0, usize::saturating_add);
            match threads::count_for(total).min(self.threads) {
                size @ 2.. => Team::assemble(size, |team| run(steps, Some(team))),
                _ => run(steps, None),
            }
        })
    }

    /// The sizes and bytes of the output of this number, from the last run.
    pub fn output(&self, index: usize) -> (&[usize], &[u8]) {
        let output = &self.program.outputs[index];
        (&output.ty.sizes, &self.arena[self.program.output_range(output)])
    }

    pub fn outputs(&self) -> impl Iterator<Item = (&[usize], &[u8])> {
        (0..self.program.outputs.len()).map(|index| self.output(index))
    }
}
