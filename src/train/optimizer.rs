//! What an optimiser is.

use super::stepper::Formula;
use crate::io::StateDict;
use crate::nn::Module;
use crate::{Gradients, Result};

/// A rule that changes parameters by their gradients.
pub trait Optimizer {
    /// Updates each parameter of `model` that has a gradient and is not frozen. The others stay as they are.
    ///
    /// What it remembers of a parameter that has been replaced passes to the one with the same key.
    ///
    /// # Panics
    /// Before it changes anything:
    /// - if a gradient has a NaN or an infinity;
    /// - if the model has such parameters and none has a gradient, or one's went to a clone of it;
    /// - if the model was [loaded](crate::nn::Init::load), its result depends on its mode, and none was chosen;
    /// - if a [`Group`](super::Group)'s pattern matches no parameter.
    #[track_caller]
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients);

    /// Tells it that `model` takes the place of the one that it has stepped, although that one still exists.
    /// What it remembers then follows the parameters' keys. A [`Trainer`](super::Trainer) calls this before each step.
    fn bind(&mut self, model: &dyn Module) {
        let _ = model;
    }

    /// The size of its steps.
    fn learning_rate(&self) -> f64;

    /// Changes the size of its steps. The rates of its groups change in proportion.
    ///
    /// # Panics
    /// If `rate` is negative or not finite.
    #[track_caller]
    fn set_learning_rate(&mut self, rate: f64);

    /// Its learning rate and what it remembers of `model`'s parameters, by their keys. Its other settings are not in it.
    ///
    /// # Errors
    /// If it has stepped parameters that still exist and whose keys `model` lacks, as those would be lost.
    fn state_dict(&self, model: &dyn Module) -> Result<StateDict>;

    /// Goes on from a [`state_dict`](Self::state_dict), for the parameters of the same keys in `model`.
    ///
    /// # Errors
    /// If it is that of another model, or of another kind of optimiser. Nothing is then changed.
    fn load_state_dict(&mut self, model: &dyn Module, state: &StateDict) -> Result<()>;

    #[doc(hidden)]
    fn formula(&self) -> Option<Formula<'_>> {
        None
    }
}

impl<O: Optimizer + ?Sized> Optimizer for Box<O> {
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) {
        (**self).step(model, gradients);
    }

    fn bind(&mut self, model: &dyn Module) {
        (**self).bind(model);
    }

    fn learning_rate(&self) -> f64 {
        (**self).learning_rate()
    }

    fn set_learning_rate(&mut self, rate: f64) {
        (**self).set_learning_rate(rate);
    }

    fn state_dict(&self, model: &dyn Module) -> Result<StateDict> {
        (**self).state_dict(model)
    }

    fn load_state_dict(&mut self, model: &dyn Module, state: &StateDict) -> Result<()> {
        (**self).load_state_dict(model, state)
    }

    fn formula(&self) -> Option<Formula<'_>> {
        (**self).formula()
    }
}
