//! Adam.

use super::optimizer::{Optimizer, States, non_negative};
use crate::Gradients;
use crate::kernel::update::{AdamStep, adam};
use crate::nn::Module;
use crate::simd::Level;
use crate::tensor::with_float;

/// The Adam optimiser, as PyTorch's.
///
/// Each setting panics if it is negative or not finite.
#[derive(Clone, Debug)]
pub struct Adam {
    settings: AdamStep,
    states: States,
}

impl Adam {
    /// Adam with betas of 0.9 and 0.999, an eps of 1e-8 and no weight decay.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        let rate = non_negative("learning rate", learning_rate);
        Self {
            settings: AdamStep { rate, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.0 },
            states: States::default(),
        }
    }

    /// Sets how slowly the running means of the gradient and of its square change.
    ///
    /// # Panics
    /// Unless both are from 0 to under 1.
    #[must_use]
    #[track_caller]
    pub fn with_betas(mut self, first: f64, second: f64) -> Self {
        for beta in [first, second] {
            assert!(
                (0.0..1.0).contains(&beta),
                "Adam's betas must be from 0 to under 1, not {beta}"
            );
        }
        self.settings.betas = [first, second];
        self
    }

    /// Sets what is added to the divisor of each step.
    #[must_use]
    #[track_caller]
    pub fn with_eps(mut self, eps: f64) -> Self {
        self.settings.eps = non_negative("eps", eps);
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

impl Optimizer for Adam {
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) {
        let settings = self.settings;
        self.states.step(model, gradients, 2, |update| {
            let count = update.count;
            with_float!(update.weights.dtype(), |E| update.run::<E>(
                4,
                |weights, gradient, moments, out| {
                    adam(Level::best(), settings, count, weights, gradient, moments, out);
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
