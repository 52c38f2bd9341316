//! A step of training as a plan.

mod capture;
mod fit;
#[cfg(test)]
mod tests;
mod transfer;

use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use rand::rngs::ChaCha12Rng;

use self::transfer::Learner;
use super::interface::sealed::Leaf;
use super::program::{Program, Target};
use super::run::{Executor, is_row_major};
use super::weights::Bytes;
use super::{EmitOptions, Emitted, Feed, PlanSummary, Tensors, emit};
use crate::error::or_panic;
use crate::graph::Graph;
use crate::graph::train::{Traced, TrainingGraph};
use crate::nn::Module;
use crate::nn::module::mode;
use crate::runtime::blob::saved_state;
use crate::runtime::{bytes_of, values_of};
use crate::simd::Level;
use crate::tensor::{RawTensor, without_recycling};
use crate::train::{Checkpoint, Optimizer, StepReport, Trainer};
use crate::{Error, Result, Tensor, no_grad};

/// A [`Trainer`]'s step as a fixed program: the forward pass, the loss, the backward pass, clipping and the update.
///
/// The weights, the optimiser's memory, the buffers and dropout's streams move into the plan. They go back to the trainer when
/// the plan is dropped.
///
/// ```
/// use shapewise::prelude::*;
///
/// let mut rng = ChaCha12Rng::seed_from_u64(0);
/// let (x, labels) = (Tensor::<s![16, 4]>::randn(&mut rng), Tensor::<s![16], i64>::zeros());
/// let mut trainer = Trainer::new(Linear::<4, 2>::init(&mut rng), Adam::new(0.1), rng);
///
/// let mut plan = trainer.compile(|model, (x, labels)| cross_entropy(&model.forward(x), &labels), (x.clone(), labels.clone()))?;
/// for _ in 0..50 {
///     plan.step((&x, &labels))?;
/// }
/// drop(plan);
/// assert_eq!(trainer.model.forward(x).argmax_axis::<1>().to_vec(), labels.to_vec());
/// # Ok::<(), shapewise::Error>(())
/// ```
pub struct TrainingPlan<'a, M: Module, O: Optimizer, X> {
    trainer: &'a mut Trainer<M, O>,
    compiled: Compiled,
    report: StepReport,
    /// Whether the plan holds what is learned, and the trainer does not.
    holds_weights: bool,
    batch: PhantomData<fn(X)>,
}

/// All of a plan that does not depend on a type.
struct Compiled {
    traced: Traced,
    prediction: Option<Graph>,
    step: TrainingGraph,
    executor: Executor,
    limit: Option<usize>,
    /// For each input, whether its example was not in row-major order.
    is_staged: Vec<bool>,
}

fn learner<M: Module, O: Optimizer>(trainer: &mut Trainer<M, O>) -> Learner<'_> {
    let Trainer { model, optimizer, average, skips, .. } = trainer;
    Learner { model, optimizer, average: average.as_mut(), was_skipped: *skips > 0 }
}

fn executor(
    step: &TrainingGraph,
    (threads, limit): (usize, Option<usize>),
    is_staged: &[bool],
) -> Result<Executor> {
    let size = |own: &Program| {
        own.arena_bytes
            .saturating_add(own.state_bytes())
            .saturating_add(own.scratch_bytes().saturating_mul(threads))
    };
    let mut executor = Executor::new(
        Arc::new(fit::program(step, Target::Host(Level::best()), limit, &size)?),
        threads,
    )?;
    executor
        .staging
        .iter_mut()
        .zip(is_staged)
        .filter(|own| !own.1)
        .for_each(|own| *own.0 = Bytes::default());
    Ok(executor)
}

impl<M: Module, O: Optimizer> Trainer<M, O> {
    /// Compiles a step down `loss`, for batches of the sizes of `example`. Its values do not matter, but indices must be in range.
    ///
    /// The plan trains as [`step`](Self::step) does, within rounding. What is frozen, and each layer's mode, stay as they are now.
    ///
    /// # Errors
    /// If `loss` does what [a plan cannot](crate::plan::Plan::compile), apart from dropout and writing the model's buffers; if a parameter that
    /// learns is not `f32`, or none has a gradient; or if the optimiser is not one of this crate's. The trainer is then unchanged.
    #[doc(alias = "torch.compile")]
    pub fn compile<X: Tensors>(
        &mut self,
        loss: impl Fn(&M, X) -> Tensor<()>,
        example: X,
    ) -> Result<TrainingPlan<'_, M, O, X>> {
        self.prepare();
        let (inputs, max_norm) = (example.leaves(), self.max_norm);
        let loss = |model: &M, inputs: Vec<RawTensor>| {
            loss(model, X::from_leaves(&mut inputs.into_iter())).into_raw()
        };
        without_recycling(|| {
            let (mut traced, names) = capture::step(&mut self.model, &inputs, &loss)?;
            traced.graph.shrink_to_fit();
            let (step, is_staged) = (
                fit::graph(&traced, &learner(self), max_norm)?,
                Vec::from_iter(inputs.iter().map(|own| !is_row_major(&own.array))),
            );
            let compiled = Compiled {
                executor: executor(&step, (1, None), &is_staged)?,
                traced,
                prediction: None,
                step,
                limit: None,
                is_staged,
            };
            let values = names.into_iter().map(|name| (name, 0.0)).collect();
            let report = StepReport {
                loss: 0.0,
                values,
                gradient_norm: max_norm.map(|_| 0.0),
                skipped: false,
            };
            let mut plan = TrainingPlan {
                trainer: self,
                compiled,
                report,
                holds_weights: false,
                batch: PhantomData,
            };
            plan.take_weights().map(|()| plan)
        })
    }
}

impl<M: Module, O: Optimizer, X> TrainingPlan<'_, M, O, X> {
    fn take_weights(&mut self) -> Result<()> {
        if !self.holds_weights {
            without_recycling(|| {
                learner(self.trainer).move_to(&self.compiled.step, &mut self.compiled.executor)
            })?;
            self.holds_weights = true;
        }
        Ok(())
    }

    /// The trainer, which holds what is learned until the next step.
    fn returned(&mut self) -> Result<&mut Trainer<M, O>> {
        if self.holds_weights {
            without_recycling(|| {
                learner(self.trainer).copy_from(&self.compiled.step, &self.compiled.executor)
            })?;
            self.holds_weights = false;
        }
        Ok(self.trainer)
    }

    /// Takes one step on `batch`, which is borrowed: see [`Feed`].
    ///
    /// If the loss, a gradient or a buffer gets a NaN or an infinity, the step is [skipped](StepReport::skipped). On one thread
    /// it allocates nothing, unless the [summary](Self::summary) shows an eager step.
    ///
    /// # Errors
    /// If a size is not the example's, an index or a value is out of range, or [too many](Trainer::with_max_skips) steps in a row are skipped. The
    /// model is then as it was.
    pub fn step<F: Feed<X>>(&mut self, batch: F) -> Result<&StepReport> {
        self.take_weights()?;
        let (rate, executor) =
            ([self.trainer.optimizer.learning_rate() as f32], &mut self.compiled.executor);
        executor.run(
            &|index| {
                if index < F::COUNT { batch.leaf(index) } else { Leaf::Bytes(bytes_of(&rate)) }
            },
            None,
        )?;
        let (StepReport { loss, values, gradient_norm, skipped }, number) =
            (&mut self.report, |index| values_of::<f32>(executor.output(index).1)[0]);
        (*loss, *skipped) = (number(0).into(), executor.output(1).1[0] != 0);
        gradient_norm
            .iter_mut()
            .chain(values.values_mut())
            .zip(2..)
            .for_each(|(own, index)| *own = number(index).into());
        if *skipped {
            self.trainer.count_skip(*loss)?;
        } else {
            self.trainer.count_step();
        }
        Ok(&self.report)
    }

    /// How many steps its trainer has taken, with those of this plan.
    pub fn steps(&self) -> u64 {
        self.trainer.steps()
    }

    /// The trainer's generator, for shuffling.
    pub fn rng(&mut self) -> &mut ChaCha12Rng {
        &mut self.trainer.rng
    }

    /// The optimiser, for its learning rate: to read it, to set it, or to have a schedule move it.
    pub fn optimizer(&mut self) -> &mut dyn Optimizer {
        &mut self.trainer.optimizer
    }

    /// As [`Trainer::evaluate`], on a copy of the weights that the next step frees.
    pub fn evaluate<R>(&mut self, code: impl FnOnce(&M) -> R) -> R {
        or_panic(self.returned()).evaluate(code)
    }

    /// As [`Trainer::swap_average`].
    ///
    /// # Errors
    /// If the trainer keeps no average.
    pub fn swap_average(&mut self) -> Result<()> {
        self.returned()?.swap_average()
    }

    /// As [`Trainer::checkpoint`], in the same format.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        self.returned()?.checkpoint()
    }

    /// As [`Trainer::resume`]. It gives the same bits as a plan that never stopped.
    ///
    /// # Errors
    /// If the file cannot be read or does not fit, or has other values for what is frozen, which the plan has compiled in. Nothing
    /// is then changed. To take such a file, resume the trainer before it is compiled.
    pub fn resume(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (given, own) =
            (Checkpoint::load(&path)?.weights(), self.returned()?.model.state_dict());
        for (key, array) in &own.arrays {
            let (is_learned, other) = (
                self.compiled.traced.graph.states.iter().any(|own| own.name == *key),
                given.arrays.get(key),
            );
            if let Some(other) = other.filter(|_| !is_learned)
                && other.converted(array.dtype())?.contiguous()?.bytes()
                    != array.contiguous()?.bytes()
            {
                return Err(Error::format(
                    path.as_ref(),
                    format!(
                        "{key:?} is frozen in this plan, and has other values here; resume the trainer, and then compile it"
                    ),
                ));
            }
        }
        self.trainer.resume(path)?;
        self.rebuild(self.compiled.executor.threads)
    }

    /// Lowers the step again, for the trainer as it is now.
    fn rebuild(&mut self, threads: usize) -> Result<()> {
        let max_norm = self.returned()?.max_norm;
        let own = &mut self.compiled;
        let step = without_recycling(|| fit::graph(&own.traced, &learner(self.trainer), max_norm))?;
        (own.executor, own.step) = (executor(&step, (threads, own.limit), &own.is_staged)?, step);
        self.take_weights()
    }

    /// Lets large steps use up to `threads` of rayon's threads. The results stay the same.
    ///
    /// # Errors
    /// If their scratch does not fit in memory, or in the [limit](Self::with_memory_limit).
    pub fn with_threads(mut self, threads: usize) -> Result<Self> {
        self.rebuild(threads.clamp(1, super::run::MOST_THREADS)).map(|()| self)
    }

    /// Keeps the state, the arena and the scratch together within so many `bytes`, by computing activations again in the
    /// backward pass in place of keeping them. The results stay the same.
    ///
    /// # Errors
    /// If nothing meets the limit. The error gives the least.
    #[doc(alias = "gradient_checkpointing", alias = "rematerialization", alias = "budget")]
    pub fn with_memory_limit(mut self, bytes: usize) -> Result<Self> {
        self.compiled.limit = Some(bytes);
        self.rebuild(self.compiled.executor.threads).map(|()| self)
    }

    /// The steps with their shapes and multiply-adds, and the memory that the plan needs. Its weights are the frozen ones.
    pub fn summary(&self) -> PlanSummary {
        PlanSummary::of(&self.compiled.executor.program)
    }

    /// The [summary](Self::summary), with each step's median time over `runs` runs on `batch`. Nothing is learned.
    ///
    /// # Errors
    /// As for [`step`](Self::step).
    pub fn profile<F: Feed<X>>(&mut self, batch: F, runs: usize) -> Result<PlanSummary> {
        self.take_weights()?;
        let (rate, summary) = ([self.trainer.optimizer.learning_rate() as f32], self.summary());
        self.compiled.executor.profile(
            &|index| {
                if index < F::COUNT { batch.leaf(index) } else { Leaf::Bytes(bytes_of(&rate)) }
            },
            runs,
            summary,
        )
    }

    /// Has the emitted code also hold `function` of the model in eval mode, as a module `predict`. That reads the weights
    /// which have been learned so far, and shares the frozen ones.
    ///
    /// # Errors
    /// As for [`Plan::from_fn`](super::Plan::from_fn).
    pub fn with_prediction<P: Tensors, Y: Tensors>(
        mut self,
        function: impl Fn(&M, P) -> Y,
        example: P,
    ) -> Result<Self> {
        self.returned()?;
        let (model, own) = (&mut self.trainer.model, &mut self.compiled);
        let mut function = |model: &M, inputs: Vec<RawTensor>| {
            no_grad(|| function(model, P::from_leaves(&mut inputs.into_iter()))).leaves()
        };
        let graph = mode::in_eval(model, |model| {
            without_recycling(|| {
                capture::prediction(model, &example.leaves(), &own.traced, &mut function)
            })
        });
        own.prediction = Some(graph?);
        self.take_weights().map(|()| self)
    }

    /// From a build script, writes the step as `no_std` Rust for [`include_plan!`](crate::include_plan). Its state starts as the plan's is now.
    ///
    /// # Errors
    /// As for [`Plan::emit`](super::Plan::emit).
    pub fn emit(&mut self, name: &str) -> Result<()> {
        self.emit_with(name, &EmitOptions::default()).map(drop)
    }

    /// [`emit`](Self::emit) to a `folder` of your choice.
    ///
    /// # Errors
    /// As for [`Plan::emit_to`](super::Plan::emit_to).
    pub fn emit_to(&mut self, folder: impl AsRef<Path>, name: &str) -> Result<()> {
        self.emit_with(name, &EmitOptions::default().with_folder(folder.as_ref())).map(drop)
    }

    /// [`emit`](Self::emit) with other `options`. Under a limit on RAM, it computes activations again.
    ///
    /// # Errors
    /// As for [`Plan::emit_with`](super::Plan::emit_with), and if the options ask for replaceable weights or a self-test.
    pub fn emit_with(&mut self, name: &str, options: &EmitOptions) -> Result<Emitted> {
        self.take_weights()?;
        let Compiled { step, prediction, executor, .. } = &self.compiled;
        let lower = |target, limit, size: &dyn Fn(&Program) -> usize| {
            fit::program(step, target, limit, size)
        };
        without_recycling(|| {
            emit::training((step, &lower), prediction.as_ref(), &executor.state, name, options)
        })
    }

    /// Goes on from the `bytes` that the `State::save` of its emitted code gave, and so takes what a device has learned.
    ///
    /// # Errors
    /// If they are damaged, or are of another model.
    pub fn load_saved_state(&mut self, bytes: &[u8]) -> Result<()> {
        self.take_weights()?;
        let (fingerprint, state) =
            (emit::fingerprint(&self.compiled.step.graph), &mut self.compiled.executor.state);
        let saved = saved_state(bytes, fingerprint, state.len())
            .map_err(|error| Error::op("load_saved_state", &[], error.to_string()))?;
        state.copy_from_slice(saved);
        Ok(())
    }
}

/// The trainer gets its weights back.
impl<M: Module, O: Optimizer, X> Drop for TrainingPlan<'_, M, O, X> {
    fn drop(&mut self) {
        // The copies take the arena's place.
        self.compiled.executor.arena = Bytes::default();
        or_panic(self.returned());
    }
}

impl<M: Module, O: Optimizer, X> std::fmt::Debug for TrainingPlan<'_, M, O, X> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Executor { program, threads, .. } = &self.compiled.executor;
        let mut plan = f.debug_struct("TrainingPlan");
        plan.field("steps", &program.steps.len()).field("arena_bytes", &program.arena_bytes);
        plan.field("state_bytes", &program.state_bytes()).field("threads", threads).finish()
    }
}
