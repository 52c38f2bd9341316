//! Stochastic gradient descent.

use super::optimizer::{Optimizer, States, non_negative};
use crate::Gradients;
use crate::kernel::update::{SgdStep, sgd};
use crate::nn::Module;
use crate::simd::Level;
use crate::tensor::with_float;

/// Stochastic gradient descent, as PyTorch's `SGD`.
///
/// Each setting panics if it is negative or not finite.
///
/// ```
/// use shapewise::prelude::*;
///
/// let mut weight = Param::new(Tensor::scalar(1.0_f32));
/// let mut sgd = Sgd::new(0.25).with_momentum(0.9);
/// let gradients = weight.clone().square().backward();
/// sgd.step(&mut weight, &gradients);
/// assert_eq!(weight.item(), 0.5);
/// ```
#[derive(Clone, Debug)]
pub struct Sgd {
    settings: SgdStep,
    states: States,
}

impl Sgd {
    /// Plain descent, with no momentum and no weight decay.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        let rate = non_negative("learning rate", learning_rate);
        Self {
            settings: SgdStep { rate, momentum: 0.0, weight_decay: 0.0, nesterov: false },
            states: States::default(),
        }
    }

    /// Sets how much of each step carries over into the next.
    #[must_use]
    #[track_caller]
    pub fn with_momentum(mut self, momentum: f64) -> Self {
        (self.settings.momentum, self.settings.nesterov) =
            (non_negative("momentum", momentum), false);
        self
    }

    /// Sets the momentum, in Nesterov's form.
    #[must_use]
    #[track_caller]
    pub fn with_nesterov_momentum(mut self, momentum: f64) -> Self {
        (self.settings.momentum, self.settings.nesterov) =
            (non_negative("momentum", momentum), true);
        self
    }

    /// Sets the multiple of each weight that is added to its gradient.
    #[must_use]
    #[track_caller]
    pub fn with_weight_decay(mut self, decay: f64) -> Self {
        self.settings.weight_decay = non_negative("weight decay", decay);
        self
    }
}

impl Optimizer for Sgd {
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) {
        let settings = self.settings;
        self.states.step(model, gradients, usize::from(settings.momentum != 0.0), |update| {
            with_float!(update.weights.dtype(), |E| update.run::<E>(
                2,
                |weights, gradient, [velocity], out| {
                    sgd(Level::best(), settings, weights, gradient, velocity, out);
                }
            ));
        });
    }

    fn learning_rate(&self) -> f64 {
        self.settings.rate
    }

    fn set_learning_rate(&mut self, rate: f64) {
        self.settings.rate = non_negative("learning rate", rate);
    }
}
