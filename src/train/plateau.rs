//! Lowering the learning rate when progress stops.

use super::resumable::{count_in, same_keys};
use super::{Optimizer, Resumable};
use crate::io::StateDict;
use crate::nn::module::settings::settings;
use crate::{Result, Tensor};

/// Lowers an optimiser's learning rate when a measure, such as the validation loss, stops improving.
#[derive(Clone, Debug)]
#[doc(alias = "ReduceLROnPlateau")]
pub struct ReduceOnPlateau {
    factor: f64,
    patience: u64,
    threshold: f64,
    absolute_threshold: bool,
    cooldown: u64,
    min_rate: f64,
    eps: f64,
    maximize: bool,
    /// NaN before the first measure.
    best: f64,
    bad_steps: u64,
    cooling: u64,
}

impl Default for ReduceOnPlateau {
    fn default() -> Self {
        Self {
            factor: 0.1,
            patience: 10,
            threshold: 1e-4,
            absolute_threshold: false,
            cooldown: 0,
            min_rate: 0.0,
            eps: 1e-8,
            maximize: false,
            best: f64::NAN,
            bad_steps: 0,
            cooling: 0,
        }
    }
}

impl ReduceOnPlateau {
    /// The schedule with PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    settings! {
        /// Sets what the rate is multiplied by. The default is 0.1.
        with_factor(factor: f64): fraction;
        /// Sets how many steps in a row may bring no improvement. The default is 10.
        with_patience(patience: u64);
        /// Sets by what share of the best so far a measure must beat it. The default is 1e-4.
        with_threshold(threshold: f64): non_negative;
        /// Sets whether the threshold is an amount rather than a share. By default it is not.
        with_absolute_threshold(absolute_threshold: bool);
        /// Sets how many steps do not count after the rate was lowered. The default is 0.
        with_cooldown(cooldown: u64);
        /// Sets the lowest rate. The default is 0.
        with_min_learning_rate(min_rate: f64): non_negative;
        /// Sets the smallest change of the rate that is made. The default is 1e-8.
        with_eps(eps: f64): non_negative;
        /// Sets whether a larger measure is the better one. By default it is not.
        with_maximize(maximize: bool);
    }

    /// Takes the latest `measure`, and lowers the optimiser's rate if that is due.
    #[track_caller]
    pub fn step(&mut self, optimizer: &mut dyn Optimizer, measure: f64) {
        let sign = if self.maximize { -1.0 } else { 1.0 };
        let bar = match self.absolute_threshold {
            _ if self.best.is_nan() => sign * f64::INFINITY,
            true => self.best - sign * self.threshold,
            false => self.best * (1.0 - sign * self.best.signum() * self.threshold),
        };
        self.bad_steps += 1;
        if sign * measure < sign * bar {
            (self.best, self.bad_steps) = (measure, 0);
        }
        if self.cooling > 0 {
            (self.cooling, self.bad_steps) = (self.cooling - 1, 0);
        }
        if self.bad_steps > self.patience {
            let lower = (optimizer.learning_rate() * self.factor).max(self.min_rate);
            if optimizer.learning_rate() - lower > self.eps {
                optimizer.set_learning_rate(lower);
            }
            (self.cooling, self.bad_steps) = (self.cooldown, 0);
        }
    }
}

impl Resumable for ReduceOnPlateau {
    fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        state.insert("best", Tensor::scalar(self.best));
        state.insert("bad_steps", Tensor::scalar(self.bad_steps.cast_signed()));
        state.insert("cooling", Tensor::scalar(self.cooling.cast_signed()));
        state
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        same_keys(self, state)?;
        (self.best, self.bad_steps, self.cooling) = (
            state.get("best")?.item()?,
            count_in(state, "bad_steps")?,
            count_in(state, "cooling")?,
        );
        Ok(())
    }
}
