//! A program with the memory to run it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bytes::Bytes;
use super::execute::{cost, execute};
use super::interface::sealed::Leaf;
use super::program::{Kernel, Port, Program, Step};
use crate::kernels::layout::copy::gather;
use crate::runtime::bytes_of;
use crate::tensor::{Array, Axes, Team, threads, with_element};
use crate::{Error, Result};

macro_rules! with_input {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!(
            $dtype,
            [(F32, f32), (F64, f64), (I64, i64), (I32, i32), (I8, i8), (U8, u8), (Bool, bool),
            (ComplexF32, crate::Complex<f32>), (ComplexF64, crate::Complex<f64>)],
            |$name| $code
        )
    };
}

/// Bounds the scratch of a plan that is given all the threads there are, as `usize::MAX`.
const MOST_THREADS: usize = 256;

pub struct Machine {
    pub program: Arc<Program>,
    pub arena: Bytes,
    /// Each thread's, one after another.
    pub scratch: Bytes,
    /// For each input, room to copy a tensor that is not stored in row-major order.
    staging: Vec<Array>,
    pub threads: usize,
}

fn is_row_major(array: &Array) -> bool {
    array.layout.is_dense_in(&[0, 1, 2, 3, 4, 5][..array.layout.sizes.len()])
}

fn check(input: usize, port: &Port, leaf: &Leaf<'_>) -> Result<()> {
    let (axis, expected, found) = match leaf {
        Leaf::Bytes(bytes) => (None, port.len(), bytes.len() / port.dtype.size()),
        Leaf::Tensor(tensor) => {
            let sizes = &tensor.read("Plan::run").layout.sizes;
            let Some(axis) = (0..sizes.len()).find(|&axis| sizes[axis] != port.sizes[axis]) else {
                return Ok(());
            };
            (Some(axis), port.sizes[axis], sizes[axis])
        }
    };
    if expected == found { Ok(()) } else { Err(Error::InputSize { input, axis, expected, found }) }
}

impl Machine {
    pub fn new(program: Arc<Program>, threads: usize) -> Result<Self> {
        let staging = program
            .inputs
            .iter()
            .map(|port| Array::row_major(port.dtype, &port.sizes))
            .collect::<Result<_>>()?;
        let threads = threads.clamp(1, MOST_THREADS);
        let scratch = Bytes::zeros(threads * program.scratch_bytes())?;
        Ok(Self { arena: Bytes::zeros(program.arena_bytes)?, scratch, staging, program, threads })
    }

    /// Runs every step and, if there are `times`, adds to each step's list.
    pub fn run<'a>(
        &mut self,
        leaves: &(dyn Fn(usize) -> Leaf<'a> + Sync),
        mut times: Option<&mut [Vec<Duration>]>,
    ) -> Result<()> {
        for (index, (port, staging)) in
            self.program.inputs.iter().zip(&mut self.staging).enumerate()
        {
            let leaf = leaves(index);
            check(index, port, &leaf)?;
            if let Leaf::Tensor(tensor) = leaf
                && !is_row_major(&tensor.array)
            {
                let walk = tensor.array.layout.walk(&Axes::in_order(port.sizes.len()));
                with_input!(port.dtype, |T| gather::<T>(
                    tensor.array.strided(),
                    &walk,
                    0,
                    staging.dense_mut()
                ));
            }
        }
        let inputs = |index: usize| match leaves(index) {
            Leaf::Bytes(bytes) => bytes,
            Leaf::Tensor(tensor) => {
                let array =
                    if is_row_major(&tensor.array) { &tensor.array } else { &self.staging[index] };
                with_input!(array.dtype(), |T| bytes_of(array.dense::<T>()))
            }
        };
        let mut index = 0;
        let mut run = |steps: &[Step], team: Option<&Team>| {
            steps.iter().try_for_each(|step| {
                let start = times.is_some().then(Instant::now);
                execute(
                    &self.program,
                    step,
                    &|input| inputs(input),
                    [&mut self.arena, &mut self.scratch],
                    team,
                )?;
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
        let is_planned = |step: &Step| !matches!(step.kernel, Kernel::Eager(_));
        self.program.steps.chunk_by(|a, b| is_planned(a) == is_planned(b)).try_for_each(|steps| {
            let total = steps.iter().map(cost).fold(0, usize::saturating_add);
            match threads::count_for(total).min(self.threads) {
                size @ 2.. if is_planned(&steps[0]) => {
                    Team::assemble(size, |team| run(steps, Some(team)))
                }
                _ => run(steps, None),
            }
        })
    }

    /// The sizes and bytes of each output of the last run.
    pub fn outputs(&self) -> impl Iterator<Item = (&[usize], &[u8])> {
        let outputs = self.program.outputs.iter().enumerate();
        outputs
            .map(|(index, (port, _))| (&*port.sizes, &self.arena[self.program.output_range(index)]))
    }
}
