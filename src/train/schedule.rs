//! Following a curve.

use super::resumable::{count_in, rate_in, same_keys};
use super::{Curve, Optimizer, Resumable};
use crate::io::StateDict;
use crate::{Result, Tensor};

/// Moves an optimiser's learning rate along a [`Curve`].
///
/// ```
/// use shapewise::prelude::*;
///
/// let mut sgd = Sgd::new(0.4);
/// let mut schedule = Schedule::new(&mut sgd, Curve::exponential(0.5));
/// for _epoch in 0..2 {
///     // Train here.
///     schedule.step(&mut sgd);
/// }
/// assert_eq!(sgd.learning_rate(), 0.1);
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "lr_scheduler")]
pub struct Schedule {
    curve: Curve,
    start: f64,
    steps: u64,
}

impl Schedule {
    /// Takes the optimiser's rate as the curve's start, and sets it to that of step 0.
    ///
    /// # Panics
    /// If the curve gives a rate that is negative or not finite.
    #[track_caller]
    pub fn new(optimizer: &mut dyn Optimizer, curve: Curve) -> Self {
        let start = optimizer.learning_rate();
        optimizer.set_learning_rate(curve.rate(start, 0));
        Self { curve, start, steps: 0 }
    }

    /// Sets the optimiser's rate to that of the next step. Call it after each batch, or after each epoch.
    ///
    /// # Panics
    /// If the curve gives a rate that is negative or not finite.
    #[track_caller]
    pub fn step(&mut self, optimizer: &mut dyn Optimizer) {
        optimizer.set_learning_rate(self.curve.rate(self.start, self.steps + 1));
        self.steps += 1;
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }
}

impl Resumable for Schedule {
    fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        state.insert("start", Tensor::scalar(self.start));
        state.insert("steps", Tensor::scalar(self.steps.cast_signed()));
        state
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        same_keys(self, state)?;
        (self.start, self.steps) = (rate_in(state, "start")?, count_in(state, "steps")?);
        Ok(())
    }
}
