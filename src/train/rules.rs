//! The optimisers and their settings.

use super::memory::Names;
use super::stepper::{Formula, Stepper};
use super::{Group, Optimizer};
use crate::error::or_panic;
use crate::io::StateDict;
use crate::kernels::elementwise::update::Rule;
use crate::nn::Module;
use crate::nn::module::settings::{non_negative, settings};
use crate::{Gradients, Result};

macro_rules! optimizers {
    ($($(#[$doc:meta])* $name:ident { weight_decay = $decay:literal $(, $field:ident: $type:ty = $default:expr)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name {
            $($field: $type,)*
            stepper: Stepper,
        }

        impl $name {
            /// The optimiser with this learning rate, and PyTorch's other defaults.
            ///
            /// # Panics
            /// If the rate is negative or not finite.
            #[track_caller]
            pub fn new(learning_rate: f64) -> Self {
                Self { $($field: $default,)* stepper: Stepper::new(non_negative("learning rate", learning_rate), $decay) }
            }

            #[doc = concat!("Sets how strongly weights are pulled towards 0. The default is ", stringify!($decay), ".")]
            ///
            /// # Panics
            /// If it is negative or not finite.
            #[must_use]
            #[track_caller]
            pub fn with_weight_decay(mut self, decay: f64) -> Self {
                self.stepper.weight_decay = non_negative("weight decay", decay);
                self
            }

            /// Sets whether it climbs the gradient rather than descending it. By default it does not.
            #[must_use]
            pub fn with_maximize(mut self, maximize: bool) -> Self {
                self.stepper.maximize = maximize;
                self
            }

            /// Adds a group of parameters with settings of their own.
            #[must_use]
            pub fn with_group(mut self, group: Group) -> Self {
                self.stepper.groups.push(group);
                self
            }
        }

        impl Optimizer for $name {
            fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) {
                let (rule, names) = self.rule();
                or_panic(self.stepper.step(model, gradients, rule, names));
            }

            fn bind(&mut self, model: &dyn Module) {
                or_panic(self.stepper.memories.follow(model, true));
            }

            fn learning_rate(&self) -> f64 {
                self.stepper.rate
            }

            fn set_learning_rate(&mut self, rate: f64) {
                self.stepper.rate = non_negative("learning rate", rate);
            }

            fn state_dict(&self, model: &dyn Module) -> Result<StateDict> {
                self.stepper.state_dict(model, self.rule().1)
            }

            fn load_state_dict(&mut self, model: &dyn Module, state: &StateDict) -> Result<()> {
                self.stepper.load_state_dict(model, state, self.rule().1)
            }

            fn formula(&self) -> Option<Formula<'_>> {
                let (rule, names) = self.rule();
                Some(Formula { rule, names, stepper: &self.stepper })
            }
        }
    )*};
}

optimizers! {
    /// Stochastic gradient descent, as PyTorch's `SGD`.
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
    Sgd { weight_decay = 0.0, momentum: f64 = 0.0, dampening: f64 = 0.0, nesterov: bool = false }

    /// Adam, whose weight decay is added to the gradient.
    Adam { weight_decay = 0.0, betas: [f64; 2] = [0.9, 0.999], eps: f64 = 1e-8, amsgrad: bool = false }

    /// [`Adam`] whose weight decay shrinks the weights themselves.
    AdamW { weight_decay = 0.01, betas: [f64; 2] = [0.9, 0.999], eps: f64 = 1e-8, amsgrad: bool = false }

    /// Divides each gradient by the root of its running mean square.
    #[doc(alias = "RMSprop")]
    RmsProp { weight_decay = 0.0, alpha: f64 = 0.99, eps: f64 = 1e-8, momentum: f64 = 0.0, centered: bool = false }
}

impl Sgd {
    settings! {
        /// Sets how much of each step carries over into the next. The default is 0.
        with_momentum(momentum: f64): non_negative;
        /// Sets how much of each new gradient is left out of the momentum. The default is 0.
        with_dampening(dampening: f64): fraction;
    }

    /// Sets the momentum, in Nesterov's form.
    ///
    /// # Panics
    /// If it is negative or not finite.
    #[must_use]
    #[track_caller]
    pub fn with_nesterov_momentum(self, momentum: f64) -> Self {
        Self { nesterov: true, ..self.with_momentum(momentum) }
    }

    fn rule(&self) -> (Rule, Names) {
        let Self { momentum, dampening, nesterov, .. } = *self;
        (
            Rule::Sgd { momentum, dampening, nesterov },
            [(momentum != 0.0).then_some("momentum_buffer"), None, None],
        )
    }
}

macro_rules! adams {
    ($($name:ident $decoupled:literal),*) => {$(
        impl $name {
            /// Sets how slowly the running means of the gradient and of its square change. The defaults are 0.9 and 0.999.
            ///
            /// # Panics
            /// Unless both are from 0 to under 1.
            #[must_use]
            #[track_caller]
            pub fn with_betas(self, first: f64, second: f64) -> Self {
                for beta in [first, second] {
                    assert!((0.0..1.0).contains(&beta), "Adam's betas must be from 0 to under 1, not {beta}");
                }
                Self { betas: [first, second], ..self }
            }

            settings! {
                /// Sets what is added to the divisor of each step. The default is 1e-8.
                with_eps(eps: f64): non_negative;
                /// Sets whether it divides by the largest mean square so far. By default it does not.
                with_amsgrad(amsgrad: bool);
            }

            fn rule(&self) -> (Rule, Names) {
                let names = [Some("exp_avg"), Some("exp_avg_sq"), self.amsgrad.then_some("max_exp_avg_sq")];
                (Rule::Adam { betas: self.betas, eps: self.eps, decoupled: $decoupled }, names)
            }
        }
    )*};
}
adams!(Adam false, AdamW true);

impl RmsProp {
    settings! {
        /// Sets how slowly the running means change. The default is 0.99.
        with_alpha(alpha: f64): fraction;
        /// Sets what is added to the divisor of each step. The default is 1e-8.
        with_eps(eps: f64): non_negative;
        /// Sets how much of each step carries over into the next. The default is 0.
        with_momentum(momentum: f64): non_negative;
        /// Sets whether it divides by the gradient's standard deviation instead. By default it does not.
        with_centered(centered: bool);
    }

    fn rule(&self) -> (Rule, Names) {
        let Self { alpha, eps, momentum, centered, .. } = *self;
        let names = [
            Some("square_avg"),
            (momentum != 0.0).then_some("momentum_buffer"),
            centered.then_some("grad_avg"),
        ];
        (Rule::RmsProp { alpha, eps, momentum }, names)
    }
}
