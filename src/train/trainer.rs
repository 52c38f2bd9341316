//! A model with all that trains it.

use std::collections::BTreeMap;
use std::path::Path;

use rand::rngs::ChaCha12Rng;

use super::{Checkpoint, Curve, Optimizer, Resumable, Schedule};
use crate::nn::settings::settings;
use crate::nn::{ForwardContext, Mode, Module, progress};
use crate::{Float, Gradients, Result, Tensor, no_grad};

/// A model, its optimiser and a generator, which step together and are saved together. The loop is yours.
///
/// ```
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let mut rng = ChaCha12Rng::seed_from_u64(0);
/// let model = Linear::<3, 1>::init(&mut rng);
/// let mut trainer = Trainer::new(model, Sgd::new(0.1), rng).with_curve(Curve::cosine(100, 0.0)).with_max_norm(1.0);
/// if path.exists() {
///     trainer.resume(&path)?;
/// }
/// let error = |model: &Linear<3, 1>, x: Tensor<s![16, 3]>| loss::Mse::new().of(&model.forward(x.clone()), &x.sum_axis_keep::<1>()).mean();
/// while trainer.steps() < 100 {
///     let x = Tensor::randn(&mut trainer.rng);
///     trainer.step(|model| error(model, x));
///     if trainer.steps() % 50 == 0 {
///         trainer.checkpoint()?.save(&path)?;
///     }
/// }
/// assert!(trainer.evaluate(|model| error(model, Tensor::ones())).item() < 0.01);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Debug)]
pub struct Trainer<M, O> {
    /// The model.
    pub model: M,
    /// Its optimiser.
    pub optimizer: O,
    /// For shuffling and whatever else your loop draws.
    pub rng: ChaCha12Rng,
    schedule: Option<Schedule>,
    max_norm: Option<f64>,
    steps: u64,
}

/// What happened in a [`Trainer::step`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// The loss, with those that layers added.
    pub loss: f64,
    /// What layers [reported](ForwardContext::values).
    pub values: BTreeMap<String, f64>,
    /// The gradients' norm before they were clipped, if there is a [largest](Trainer::with_max_norm).
    pub gradient_norm: Option<f64>,
}

impl<M: Module, O: Optimizer> Trainer<M, O> {
    /// A trainer that has taken no step. The model's layers stay in their modes.
    pub fn new(model: M, optimizer: O, rng: ChaCha12Rng) -> Self {
        Self { model, optimizer, rng, schedule: None, max_norm: None, steps: 0 }
    }

    /// Sets the curve that the learning rate follows from here on, step by step.
    #[must_use]
    #[track_caller]
    pub fn with_curve(mut self, curve: Curve) -> Self {
        self.schedule = Some(Schedule::new(&mut self.optimizer, curve));
        self
    }

    settings! {
        /// Sets the norm to which gradients are [clipped](Gradients::clip_norm). By default they are not.
        with_max_norm(max_norm: f64): non_negative;
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Takes one step down the `loss`, and down those that layers [add](ForwardContext::add_loss) meanwhile.
    #[track_caller]
    pub fn step<E: Float>(&mut self, loss: impl FnOnce(&M) -> Tensor<(), E>) -> StepReport {
        self.accumulated_step([loss], |model, loss| loss(model))
    }

    /// One step down the mean `loss` of several `batches`, of which only one's graph is in memory at a time.
    ///
    /// # Panics
    /// If there are no batches.
    #[track_caller]
    pub fn accumulated_step<T, E: Float>(
        &mut self,
        batches: impl IntoIterator<Item = T>,
        mut loss: impl FnMut(&M, T) -> Tensor<(), E>,
    ) -> StepReport {
        let (mut gradients, mut count) = (Gradients::default(), 0.0);
        let mut report = StepReport { loss: 0.0, values: BTreeMap::new(), gradient_norm: None };
        for batch in batches {
            let (own, context) = ForwardContext::collect(|| loss(&self.model, batch));
            let total = own + context.loss::<E>();
            (report.loss, count) = (report.loss + total.item().to_scalar().as_f64(), count + 1.0);
            context
                .values()
                .into_iter()
                .for_each(|(name, value)| *report.values.entry(name).or_default() += value);
            drop(context);
            gradients += total.into_gradients();
        }
        assert!(count > 0.0, "a step needs at least 1 batch");
        if count > 1.0 {
            gradients *= 1.0 / count;
            report.values.values_mut().chain([&mut report.loss]).for_each(|sum| *sum /= count);
        }
        report.gradient_norm = self.max_norm.map(|max_norm| gradients.clip_norm(max_norm));
        self.optimizer.step(&mut self.model, &gradients);
        if let Some(schedule) = &mut self.schedule {
            schedule.step(&mut self.optimizer);
        }
        self.steps += 1;
        report
    }

    /// Runs `code` in eval mode and with no gradients. Each layer then gets its own mode back.
    pub fn evaluate<R>(&mut self, code: impl FnOnce(&M) -> R) -> R {
        /// Restores the modes on a panic too.
        struct Restore<'a, M: Module>(Vec<Mode>, &'a mut M);
        impl<M: Module> Drop for Restore<'_, M> {
            fn drop(&mut self) {
                progress::set_modes(self.1, &self.0);
            }
        }
        let restore = Restore(progress::modes(&self.model), &mut self.model);
        restore.1.eval();
        no_grad(|| code(restore.1))
    }

    /// Its state, with `rng`, `steps` and, if there is a curve, `schedule` as the other things.
    ///
    /// # Errors
    /// If the optimiser has stepped another model.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let mut others: Vec<(_, &dyn Resumable)> = vec![("rng", &self.rng), ("steps", &self.steps)];
        others.extend(self.schedule.as_ref().map(|schedule| ("schedule", schedule as _)));
        Checkpoint::new(&self.model, &self.optimizer, &others)
    }

    /// Goes on from a file of its [`checkpoint`](Self::checkpoint).
    ///
    /// # Errors
    /// If the file cannot be read or does not fit. Nothing is then changed.
    pub fn resume(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let mut others: Vec<(_, &mut dyn Resumable)> =
            vec![("rng", &mut self.rng), ("steps", &mut self.steps)];
        others.extend(self.schedule.as_mut().map(|schedule| ("schedule", schedule as _)));
        Checkpoint::load(path)?.restore(&mut self.model, &mut self.optimizer, &mut others)
    }
}
