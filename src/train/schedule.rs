//! Following a curve.

use super::resumable::{count_in, rate_in, same_keys};
use super::{Curve, Optimizer, Resumable};
use crate::io::StateDict;
use crate::{Result, Tensor};

/// Moves an optimiser's learning rate along a [`Curve`].
///
/// If something else changes the rate, such as a [`ReduceOnPlateau`](super::ReduceOnPlateau), the rest of the curve changes in proportion.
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
    /// What the changes of others have multiplied the curve by.
    scale: f64,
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
        Self { curve, start, steps: 0, scale: 1.0 }
    }

    /// Sets the optimiser's rate to that of the next step. Call it after each batch, or after each epoch.
    ///
    /// # Panics
    /// If the curve gives a rate that is negative or not finite.
    #[track_caller]
    pub fn step(&mut self, optimizer: &mut dyn Optimizer) {
        let (rate, on_curve) = (optimizer.learning_rate(), self.curve.rate(self.start, self.steps));
        if rate != on_curve * self.scale {
            match on_curve {
                // Another schedule was at 0 when this one was made.
                0.0 if self.start == 0.0 => self.start = rate,
                0.0 => {}
                _ => self.scale = rate / on_curve,
            }
        }
        optimizer.set_learning_rate(self.curve.rate(self.start, self.steps + 1) * self.scale);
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
        if self.scale != 1.0 {
            state.insert("scale", Tensor::scalar(self.scale));
        }
        state
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        let mut rest = state.clone();
        let scale = if rest.remove("scale") { rate_in(state, "scale")? } else { 1.0 };
        same_keys(&Self { scale: 1.0, ..self.clone() }, &rest)?;
        (self.start, self.steps) = (rate_in(state, "start")?, count_in(state, "steps")?);
        self.scale = scale;
        Ok(())
    }
}
