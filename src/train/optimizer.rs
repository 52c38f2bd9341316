//! What an optimiser is.

use crate::io::StateDict;
use crate::nn::Module;
use crate::{Gradients, Result};

/// A rule that changes parameters by their gradients.
pub trait Optimizer {
    /// Updates each parameter of `model` that has a gradient and is not frozen. The others stay as they are.
    ///
    /// # Panics
    /// If the model has such parameters and none has a gradient: those must be another model's. Or if a
    /// [`Group`](super::Group)'s pattern matches no parameter.
    #[track_caller]
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients);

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
    /// If it has stepped parameters that are not in `model`, as those would be lost.
    fn state_dict(&self, model: &dyn Module) -> Result<StateDict>;

    /// Goes on from a [`state_dict`](Self::state_dict), for the parameters of the same keys in `model`.
    ///
    /// # Errors
    /// If it is that of another model, or of another kind of optimiser. Nothing is then changed.
    fn load_state_dict(&mut self, model: &dyn Module, state: &StateDict) -> Result<()>;
}

impl<O: Optimizer + ?Sized> Optimizer for Box<O> {
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) {
        (**self).step(model, gradients);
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
}
