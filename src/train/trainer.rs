//! A model with all that trains it.

use std::collections::BTreeMap;
use std::path::Path;

use rand::SeedableRng;
use rand::rngs::{ChaCha12Rng, Xoshiro256PlusPlus};

use super::{BatchLoss, Checkpoint, Curve, Optimizer, Resumable, Schedule, WeightAverage, checks};
use crate::error::or_panic;
use crate::io::StateDict;
use crate::kernels::elementwise::dropout::random_bits;
use crate::nn::module::settings::settings;
use crate::nn::module::{mode, streams};
use crate::nn::visit;
use crate::nn::{Entry, EntryMut, ForwardContext, Module, visit_mut};
use crate::tensor::Array;
use crate::{Error, Float, Gradients, Result, Tensor, no_grad};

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
    pub(crate) average: Option<WeightAverage>,
    pub(crate) max_norm: Option<f64>,
    max_skips: u64,
    steps: u64,
    /// Since the last step that was taken.
    pub(crate) skips: u64,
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
    /// Whether the step was not taken, because a NaN or an infinity arose. It then changed nothing, and does not count
    /// in [`Trainer::steps`].
    pub skipped: bool,
}

/// The values of a model's buffers, which `forward` may change.
fn buffers(model: &dyn Module) -> Vec<Array> {
    let mut all = Vec::new();
    visit(model, |_, entry| {
        if let Entry::Buffer(buffer, _) = entry {
            all.push(buffer.array.clone());
        }
    });
    all
}

/// Whether a buffer that was finite `before` no longer is.
fn spoils_a_buffer(model: &dyn Module, before: &[Array]) -> Result<bool> {
    for (new, old) in buffers(model).iter().zip(before) {
        if !new.is_same(old) && !new.is_finite()? && old.is_finite()? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<M: Module, O: Optimizer> Trainer<M, O> {
    /// A trainer that has taken no step.
    ///
    /// Each layer trains in the mode that you chose for it. One that was [loaded](crate::nn::Init::load) trains in training
    /// mode if you chose none, and takes its seed from `rng`.
    pub fn new(model: M, optimizer: O, rng: ChaCha12Rng) -> Self {
        let mut trainer = Self {
            model,
            optimizer,
            rng,
            schedule: None,
            average: None,
            max_norm: None,
            max_skips: 10,
            steps: 0,
            skips: 0,
        };
        trainer.seed_loaded_layers();
        trainer
    }

    /// This leaves `rng` as it is, so that what the loop draws does not depend on where the model came from.
    fn seed_loaded_layers(&mut self) {
        let (key, position) = (self.rng.get_seed(), self.rng.get_word_pos() as u64);
        let words = key.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let seed = words.chain([self.rng.get_stream(), position]).fold(self.steps, random_bits);
        streams::seed(&mut self.model, true, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
    }

    /// Sets the curve that the learning rate follows from here on, step by step.
    #[must_use]
    #[track_caller]
    pub fn with_curve(mut self, curve: Curve) -> Self {
        self.schedule = Some(Schedule::new(&mut self.optimizer, curve));
        self
    }

    /// Keeps a [`WeightAverage`] with this `decay` from here on.
    ///
    /// # Panics
    /// Unless `decay` is from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn with_average(mut self, decay: f64) -> Self {
        self.average = Some(WeightAverage::new(&self.model, decay));
        self
    }

    /// Gives the model the [averaged](Self::with_average) weights, to evaluate or save it. A second call gives it its own again.
    ///
    /// # Errors
    /// If it keeps no average, or that is of another model.
    pub fn swap_average(&mut self) -> Result<()> {
        let missing = || {
            Error::op(
                "swap_average",
                &[],
                "there is no average; call `with_average` before training",
            )
        };
        self.average.as_mut().ok_or_else(missing)?.swap_with(&mut self.model)
    }

    settings! {
        /// Sets the norm to which the model's gradients are [clipped](Gradients::clip_norm_of). By default they are not.
        with_max_norm(max_norm: f64): non_negative;
        /// Sets how many steps in a row may be [skipped](StepReport::skipped). The default is 10.
        with_max_skips(max_skips: u64);
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Takes one step down the `loss`, and down those that layers [add](ForwardContext::add_loss) meanwhile.
    ///
    /// If the loss, a gradient or a buffer gets a NaN or an infinity, the step is [skipped](StepReport::skipped).
    ///
    /// # Panics
    /// If [too many](Self::with_max_skips) steps in a row are skipped, and as [`Optimizer::step`] does.
    #[track_caller]
    pub fn step<E: Float>(&mut self, loss: impl FnOnce(&M) -> Tensor<(), E>) -> StepReport {
        self.accumulated_step([loss], |model, loss| loss(model))
    }

    /// One [`step`](Self::step) down the mean `loss` of several `batches`, of which only one's graph is in memory at a time.
    ///
    /// Where `loss` returns [`Losses`](crate::nn::loss::Losses), that is the mean over all their samples, however they
    /// are cut into batches. See [`BatchLoss`].
    ///
    /// # Panics
    /// If there are no batches, and as `step` does.
    #[track_caller]
    pub fn accumulated_step<T, E: Float, L: BatchLoss<E>>(
        &mut self,
        batches: impl IntoIterator<Item = T>,
        mut loss: impl FnMut(&M, T) -> L,
    ) -> StepReport {
        self.prepare();
        let before = (buffers(&self.model), streams::streams(&self.model));

        let (mut gradients, mut total_weight) = (Gradients::default(), None);
        let mut report =
            StepReport { loss: 0.0, values: BTreeMap::new(), gradient_norm: None, skipped: false };
        for batch in batches {
            let ((own, weight), context) =
                ForwardContext::collect(|| loss(&self.model, batch).weighed());
            *total_weight.get_or_insert(0.0) += weight;
            if weight == 0.0 {
                continue;
            }
            let total = own + context.loss::<E>();
            report.loss += weight * total.item().to_scalar().as_f64();
            for (name, value) in context.values() {
                *report.values.entry(name).or_default() += weight * value;
            }
            drop(context);
            gradients += (total * E::from_f64(weight)).into_gradients();
        }
        let total_weight = total_weight.expect("a step needs at least 1 batch");
        if total_weight != 1.0 {
            gradients *= 1.0 / total_weight;
            report
                .values
                .values_mut()
                .chain([&mut report.loss])
                .for_each(|sum| *sum /= total_weight);
        }
        or_panic(checks::no_gradient_went_to_a_clone(&self.model, &gradients));
        report.gradient_norm =
            self.max_norm.map(|max_norm| gradients.clip_norm_of(&self.model, max_norm));
        report.skipped = !report.loss.is_finite()
            || checks::gradients_are_finite(&self.model, &gradients).is_err()
            || or_panic(spoils_a_buffer(&self.model, &before.0));
        if report.skipped {
            self.skip(before, report.loss);
            return report;
        }
        self.optimizer.step(&mut self.model, &gradients);
        self.average.iter_mut().for_each(|average| average.update(&self.model));
        self.count_step();
        report
    }

    /// The model is a public field, and so may be a new one.
    pub(crate) fn prepare(&mut self) {
        mode::train_unless_chosen(&mut self.model);
        self.seed_loaded_layers();
        self.optimizer.bind(&self.model);
    }

    #[track_caller]
    pub(crate) fn count_step(&mut self) {
        if let Some(schedule) = &mut self.schedule {
            schedule.step(&mut self.optimizer);
        }
        (self.steps, self.skips) = (self.steps + 1, 0);
    }

    /// It fails if that is one too many in a row.
    pub(crate) fn count_skip(&mut self, loss: f64) -> Result<()> {
        self.skips += 1;
        if self.skips <= self.max_skips {
            return Ok(());
        }
        let (skips, steps) = (self.skips, self.steps);
        let reason = format!(
            "{skips} steps in a row had a NaN or an infinity, the last with a loss of {loss}; the model is as it was after step {steps}"
        );
        Err(Error::op("step", &[], reason))
    }

    /// Undoes what the forward pass did to the model.
    #[track_caller]
    fn skip(&mut self, (buffers, streams): (Vec<Array>, StateDict), loss: f64) {
        let mut buffers = buffers.into_iter();
        visit_mut(&mut self.model, |_, entry| {
            if let EntryMut::Buffer(buffer, _) = entry {
                buffer.array =
                    buffers.next().expect("`visit` and `visit_mut` name the same children");
            }
        });
        // If it happens again, the masks may be the cause.
        if self.skips == 0 {
            or_panic(streams::set_streams(&mut self.model, &streams));
        }
        or_panic(self.count_skip(loss));
    }

    /// Runs `code` in eval mode and with no gradients. Each layer then gets its own mode back.
    pub fn evaluate<R>(&mut self, code: impl FnOnce(&M) -> R) -> R {
        mode::in_eval(&mut self.model, |model| no_grad(|| code(model)))
    }

    /// Its state, with `rng`, `steps` and, if it has them, `schedule` and `average` as the other things.
    ///
    /// # Errors
    /// If the optimiser has stepped another model.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let mut others: Vec<(_, &dyn Resumable)> = vec![("rng", &self.rng), ("steps", &self.steps)];
        others.extend(self.schedule.as_ref().map(|schedule| ("schedule", schedule as _)));
        others.extend(self.average.as_ref().map(|average| ("average", average as _)));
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
        others.extend(self.average.as_mut().map(|average| ("average", average as _)));
        Checkpoint::load(path)?.restore(&mut self.model, &mut self.optimizer, &mut others)
    }
}
