//! A moving average of a model's weights.

use super::Resumable;
use super::resumable::{count_in, same_keys};
use crate::error::or_panic;
use crate::io::StateDict;
use crate::kernels::elementwise::update::follow;
use crate::nn::module::settings::fraction;
use crate::nn::module::state_dict::stored_like;
use crate::nn::{Entry, EntryMut, Module, visit, visit_mut};
use crate::simd::Level;
use crate::tensor::with_float;
use crate::{Error, Result, Tensor};

/// An exponential moving average of the parameters that a model learns, which often predicts better than its last weights.
///
/// Until it has had `1 / (1 - decay)` updates it is their plain mean, so the weights that the model started with take no
/// part. With a decay of 1 it stays so. Buffers, such as batch norm's statistics, are not averaged.
///
/// ```
/// use shapewise::prelude::*;
/// use shapewise::train::WeightAverage;
///
/// let mut weight = Param::new(Tensor::scalar(0.0_f32));
/// let mut average = WeightAverage::new(&weight, 0.99);
/// for value in [1.0, 2.0, 6.0] {
///     weight.set(Tensor::scalar(value));
///     average.update(&weight);
/// }
/// average.swap_with(&mut weight)?;
/// assert_eq!(weight.item(), 3.0);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "AveragedModel", alias = "ema", alias = "swa")]
pub struct WeightAverage {
    pub(crate) decay: f64,
    pub(crate) updates: u64,
    pub(crate) weights: StateDict,
}

impl WeightAverage {
    /// An average of `model`'s parameters that has had no update.
    ///
    /// # Panics
    /// Unless `decay` is from 0 to 1.
    #[track_caller]
    pub fn new(model: &dyn Module, decay: f64) -> Self {
        let mut weights = StateDict::new();
        visit(model, |key, entry| {
            if let Entry::Param(param, _) = entry {
                weights.arrays.insert(key.to_owned(), param.array.clone());
            }
        });
        Self { decay: fraction("decay", decay), updates: 0, weights }
    }

    pub(crate) fn check(&self, model: &dyn Module) -> Result<()> {
        let mut outcome = Ok(());
        visit(model, |key, entry| match entry {
            Entry::Param(param, _)
                if self.weights.arrays.get(key).is_none_or(|own| own.sizes() != param.sizes()) =>
            {
                outcome = Err(Error::op(
                    "WeightAverage",
                    &[],
                    format!("it is of another model, which has no such {key:?}"),
                ));
            }
            _ => {}
        });
        outcome
    }

    /// Takes in the weights that `model` has now. Call it after each step.
    ///
    /// # Panics
    /// If `model` has a parameter that the first one lacked.
    #[track_caller]
    pub fn update(&mut self, model: &dyn Module) {
        or_panic(self.check(model));
        self.updates += 1;
        visit(model, |key, entry| {
            let (Entry::Param(param, _), Some(own)) = (entry, self.weights.arrays.get_mut(key))
            else {
                return;
            };
            if !param.is_tracked() {
                return own.clone_from(&param.array);
            }
            let order = param.array.layout.order();
            *own = or_panic(stored_like(&param.array, own));
            if !own.is_unshared() {
                *own = or_panic(own.copied(&order));
            }
            with_float!(own.dtype(), |E| follow::<E>(
                Level::best(),
                (self.decay, self.updates),
                param.array.dense(),
                own.dense_mut()
            ));
        });
    }

    /// Gives `model` the averaged weights, and keeps the model's own. A second call changes them back.
    ///
    /// # Errors
    /// If `model` has a parameter that the first one lacked. Nothing is then changed.
    pub fn swap_with(&mut self, model: &mut dyn Module) -> Result<()> {
        self.check(model)?;
        visit_mut(model, |key, entry| {
            if let (EntryMut::Param(param, _), Some(own)) =
                (entry, self.weights.arrays.get_mut(key))
            {
                let stored = or_panic(stored_like(&param.array, own));
                *own = std::mem::replace(&mut param.array, stored);
            }
        });
        Ok(())
    }
}

impl Resumable for WeightAverage {
    fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        state.insert("updates", Tensor::scalar(self.updates.cast_signed()));
        state.nest("weights/", self.weights.clone());
        state
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        same_keys(self, state)?;
        (self.updates, self.weights) = (count_in(state, "updates")?, state.under("weights/"));
        Ok(())
    }
}
