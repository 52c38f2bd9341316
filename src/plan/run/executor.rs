//! A program with the memory to run it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::lengths::{compact, spread};
use super::step::execute;
use crate::graph::TensorType;
use crate::graph::quantize::params::with_integer;
use crate::plan::PlanSummary;
use crate::plan::interface::sealed::Leaf;
use crate::plan::program::{Program, State, Step};
use crate::plan::weights::{Bytes, copy_out, load};
use crate::runtime::{bytes_of, slice_of};
use crate::simd::Level;
use crate::tensor::{Array, Axes, Team, threads};
use crate::{DType, Error, Result};

/// Bounds the scratch of a plan that is given all the threads there are, as `usize::MAX`.
pub const MOST_THREADS: usize = 256;

/// A plan's inputs, by their number.
pub type Leaves<'a, 'b> = &'b (dyn Fn(usize) -> Leaf<'a> + Sync);

pub struct Executor {
    pub program: Arc<Program>,
    pub arena: Bytes,
    pub state: Bytes,
    /// Each thread's, one after another.
    pub scratch: Bytes,
    /// For each input, room to copy a tensor that is not stored in row-major order, or is shorter than the longest.
    pub staging: Vec<Bytes>,
    /// Those of each output of the last run.
    sizes: Vec<Axes>,
    pub threads: usize,
    /// The states that are kept in integers as numbers, once they have been asked for.
    decoded: OnceLock<Vec<Vec<f32>>>,
}

pub fn is_row_major(array: &Array) -> bool {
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

/// Fails unless `leaf` has the sizes of the input of this number and type.
pub fn check_size(input: usize, ty: &TensorType, leaf: &Leaf<'_>) -> Result<()> {
    misfit(ty, leaf).map_or(Ok(()), |(axis, expected, found)| {
        Err(Error::InputSize { input, axis, expected, found })
    })
}

/// `leaf`, which is of the type `ty`, in row-major order.
pub fn to_array(ty: TensorType, leaf: Leaf<'_>) -> Result<Array> {
    match leaf {
        Leaf::Bytes(bytes) => load(ty, bytes),
        Leaf::Tensor(tensor) => tensor.array.contiguous(),
    }
}

/// With no early end, so that it is vectorised.
pub fn is_finite(values: &[f32]) -> bool {
    let magnitude = |own: &f32| own.abs().to_bits();
    Level::best().vectorise(
        #[inline(always)]
        || values.iter().map(magnitude).fold(0, u32::max),
    ) < f32::INFINITY.to_bits()
}

impl Executor {
    pub fn new(program: Arc<Program>, threads: usize) -> Result<Self> {
        let staging =
            program.inputs.iter().map(|ty| Bytes::zeros(ty.bytes())).collect::<Result<_>>()?;
        let threads = threads.clamp(1, MOST_THREADS);
        let (arena, state) =
            (Bytes::zeros(program.arena_bytes)?, Bytes::zeros(program.state_bytes())?);
        let scratch = Bytes::zeros(program.scratch_bytes().saturating_mul(threads))?;
        let sizes = program.outputs.iter().map(|own| own.ty.sizes).collect();
        let mut own = Self {
            arena,
            state,
            scratch,
            staging,
            sizes,
            program,
            threads,
            decoded: OnceLock::new(),
        };
        own.reset();
        Ok(own)
    }

    /// Another one, in the same state.
    pub fn fork(&self, threads: usize) -> Result<Self> {
        let mut other = Self::new(Arc::clone(&self.program), threads)?;
        other.state.copy_from_slice(&self.state);
        Ok(other)
    }

    pub fn reset(&mut self) {
        self.decoded.take();
        for state in &self.program.states {
            let order = Axes::in_order(state.initial.sizes().len());
            copy_out(&state.initial, &order, &mut self.state[state.range.clone()]);
        }
    }

    /// The sizes and bytes of the state of this number, in the type that the model has.
    pub fn state(&self, index: usize) -> (&[usize], &[u8]) {
        let decode = |state: &State| match state.quant {
            Some(ty) => with_integer!(ty.dtype, |T| {
                slice_of::<T>(&self.state[state.range.clone()])
                    .iter()
                    .map(|&own| ty.params.decode(own))
                    .collect()
            }),
            None => Vec::new(),
        };
        let state = &self.program.states[index];
        let bytes = match state.quant {
            Some(_) => bytes_of(
                &self.decoded.get_or_init(|| self.program.states.iter().map(decode).collect())
                    [index],
            ),
            None => &self.state[state.range.clone()],
        };
        (&state.initial.layout.sizes, bytes)
    }

    /// Sets the state `name`, of this number, to `values`, which have its element type in the model and its number of axes.
    pub fn set_state(&mut self, index: usize, name: &str, values: Leaf<'_>) -> Result<()> {
        let (state, refuse) =
            (&self.program.states[index], |reason| Err(Error::op("set_state", &[], reason)));
        let (ty, out) = (state.ty(), &mut self.state[state.range.clone()]);
        if let Some((axis, _, found)) = misfit(&ty, &values) {
            let given = axis
                .map_or(format!("{found} elements"), |axis| format!("size {found} on axis {axis}"));
            return refuse(format!("{name:?} is {ty}, and was given {given}"));
        }
        let order = Axes::in_order(ty.sizes.len());
        match (state.quant, values) {
            (Some(quant), _) => {
                let numbers = to_array(ty, values)?;
                if !is_finite(numbers.dense()) {
                    return refuse(format!(
                        "{name:?} is kept in integers, and was given a NaN or an infinity"
                    ));
                }
                copy_out(&quant.encode(&numbers)?, &order, out);
            }
            (None, Leaf::Bytes(bytes)) => out.copy_from_slice(bytes),
            (None, Leaf::Tensor(tensor)) => copy_out(&tensor.array, &order, out),
        }
        self.decoded.take();
        Ok(())
    }

    /// Runs every step and, if there are `times`, adds to each step's list.
    pub fn run(
        &mut self,
        leaves: Leaves<'_, '_>,
        mut times: Option<&mut [Vec<Duration>]>,
    ) -> Result<()> {
        let lengths = self.program.lengths.as_ref();
        let length = lengths.map_or(Ok(0), |own| own.of_run(&self.program, leaves))?;
        let short_axis = |input: usize| {
            lengths
                .filter(|own| length < own.range[1])
                .and_then(|own| own.axes[0][input].first().copied())
        };
        for (input, (&ty, staging)) in self.program.inputs.iter().zip(&mut self.staging).enumerate()
        {
            let (leaf, given) =
                (leaves(input), lengths.map_or(ty, |own| own.input_type(input, ty, length)));
            check_size(input, &given, &leaf)?;
            match (leaf, short_axis(input)) {
                // A training plan has no room for it unless its example needed that.
                (Leaf::Tensor(tensor), None)
                    if !is_row_major(&tensor.array) && staging.len() < ty.bytes() =>
                {
                    *staging = Bytes::zeros(ty.bytes())?;
                    copy_out(&tensor.array, &Axes::in_order(ty.sizes.len()), staging);
                }
                (Leaf::Tensor(tensor), axis) if axis.is_some() || !is_row_major(&tensor.array) => {
                    copy_out(&tensor.array, &Axes::in_order(ty.sizes.len()), staging);
                }
                (Leaf::Bytes(bytes), Some(_)) => staging[..bytes.len()].copy_from_slice(bytes),
                _ => {}
            }
            short_axis(input).into_iter().for_each(|axis| spread(given, ty, axis, staging));
        }
        let inputs = |index: usize| match leaves(index) {
            _ if short_axis(index).is_some() => &*self.staging[index],
            Leaf::Bytes(bytes) => bytes,
            Leaf::Tensor(tensor) if is_row_major(&tensor.array) => tensor.array.bytes(),
            Leaf::Tensor(_) => &self.staging[index],
        };
        let mut floats =
            self.program.inputs.iter().enumerate().filter(|(_, ty)| ty.dtype == DType::F32);
        if self.program.is_quantized && !floats.all(|(index, _)| is_finite(slice_of(inputs(index))))
        {
            return Err(Error::Value {
                op: "run",
                reason: "an input of a quantized plan has a NaN or an infinity",
            });
        }
        self.decoded.take();
        let mut index = 0;
        let mut run = |steps: &[Step], team: Option<&Team>| -> Result<()> {
            steps.iter().try_for_each(|step| {
                let start = times.is_some().then(Instant::now);
                let memories = [&mut *self.arena, &mut self.state, &mut self.scratch];
                execute(&self.program, step, (&|input| inputs(input), length), memories, team)?;
                if let (Some(times), Some(start)) = (&mut times, start) {
                    times[index].push(start.elapsed());
                }
                index += 1;
                Ok(())
            })
        };

        // An eager step may wait for rayon, which the leader of a team must not.
        let is_planned = |step: &Step| step.call().is_some();
        match self.threads {
            1 => run(&self.program.steps, None),
            most => {
                self.program.steps.chunk_by(|a, b| is_planned(a) == is_planned(b)).try_for_each(
                    |steps| {
                        let total = steps.iter().map(Step::cost).fold(0, usize::saturating_add);
                        match threads::count_for(total).min(most) {
                            size @ 2.. => Team::assemble(size, |team| run(steps, Some(team))),
                            _ => run(steps, None),
                        }
                    },
                )
            }
        }?;
        for ((output, extents), sizes) in self
            .program
            .outputs
            .iter()
            .zip(lengths.into_iter().flat_map(|own| &own.outputs))
            .zip(&mut self.sizes)
        {
            *sizes = compact(
                output.ty,
                extents,
                length,
                &mut self.arena[self.program.output_range(output)],
            );
        }
        Ok(())
    }

    /// The summary, with each step's median time over so many `runs`. The state stays as it is.
    pub fn profile(
        &mut self,
        leaves: Leaves<'_, '_>,
        runs: usize,
        summary: PlanSummary,
    ) -> Result<PlanSummary> {
        let (mut times, state) = (vec![Vec::new(); self.program.steps.len()], self.state.to_vec());
        for _ in 0..runs.max(1) {
            self.run(leaves, Some(&mut times))?;
            self.state.copy_from_slice(&state);
        }
        Ok(summary.with_times(times))
    }

    /// The sizes and bytes of the output of this number, from the last run.
    pub fn output(&self, index: usize) -> (&[usize], &[u8]) {
        let (output, sizes) = (&self.program.outputs[index], &self.sizes[index]);
        (
            sizes,
            &self.arena[self.program.output_range(output)][..output.ty.with_sizes(*sizes).bytes()],
        )
    }

    pub fn outputs(&self) -> impl Iterator<Item = (&[usize], &[u8])> {
        (0..self.program.outputs.len()).map(|index| self.output(index))
    }
}
