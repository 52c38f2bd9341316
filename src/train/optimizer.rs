//! What all optimisers share.

use std::collections::HashMap;

use crate::error::or_panic;
use crate::nn::{EntryMut, Module, visit_mut};
use crate::tensor::{Array, NodeId, threads, trace};
use crate::{Element, Error, Gradients, Result};

/// A rule that changes parameters by their gradients.
pub trait Optimizer {
    /// Updates each parameter of `model` that has a gradient. The others stay as they are.
    ///
    /// # Panics
    /// If the model has parameters and none has a gradient: those must be another model's.
    #[track_caller]
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients);

    /// The size of its steps.
    fn learning_rate(&self) -> f64;

    /// Changes the size of its steps.
    ///
    /// # Panics
    /// If `rate` is negative or not finite.
    #[track_caller]
    fn set_learning_rate(&mut self, rate: f64);
}

/// Returns `value` if it is finite and not negative.
#[track_caller]
pub(super) fn non_negative(name: &str, value: f64) -> f64 {
    assert!(
        value >= 0.0 && value.is_finite(),
        "the {name} must be a finite number from 0 up, not {value}"
    );
    value
}

/// One parameter's step. All the arrays are dense in the same order.
pub(super) struct Update<'a, const N: usize> {
    pub weights: &'a Array,
    gradient: Array,
    moments: &'a mut [Array],
    /// How many steps the parameter has taken, this one included.
    pub count: u64,
    out: &'a mut Array,
}

impl<const N: usize> Update<'_, N> {
    /// Calls `kernel` with parts of the weights, gradient, moments and new weights.
    pub fn run<E: Element>(
        &mut self,
        cost: usize,
        kernel: impl Fn(&[E], &[E], [&mut [E]; N], &mut [E]) + Sync,
    ) {
        let (weights, gradient) = (self.weights.dense(), self.gradient.dense());
        let (cost, len) = (cost * weights.len(), weights.len());
        let share = threads::share(len, cost);
        let mut moments: Vec<_> =
            self.moments.iter_mut().map(|moment| moment.dense_mut().chunks_mut(share)).collect();
        let tasks = self.out.dense_mut().chunks_mut(share).enumerate().map(|(index, out)| {
            let next = |moment: usize| {
                moments.get_mut(moment).and_then(Iterator::next).unwrap_or_default()
            };
            (index * share, std::array::from_fn(next), out)
        });
        threads::for_each(tasks, cost, |(start, moments, out)| {
            kernel(&weights[start..][..out.len()], &gradient[start..][..out.len()], moments, out);
        });
    }
}

#[derive(Clone, Debug, Default)]
struct State {
    moments: Vec<Array>,
    count: u64,
}

/// What an optimiser remembers of each parameter.
#[derive(Clone, Default)]
pub(super) struct States(HashMap<NodeId, State>);

impl States {
    /// Calls `update` for each parameter that has a gradient, with `moments` arrays of state.
    #[track_caller]
    pub fn step<const N: usize>(
        &mut self,
        model: &mut dyn Module,
        gradients: &Gradients,
        moments: usize,
        update: impl Fn(&mut Update<'_, N>),
    ) {
        if trace::forbid("Optimizer::step", "changes the model, which a plan cannot", None) {
            return;
        }
        let (mut parameters, mut updated, mut outcome) = (0, 0, Ok(()));
        visit_mut(model, |_, entry| {
            let EntryMut::Param(param) = entry else { return };
            parameters += 1;
            if let (Some(id), Some(gradient), Ok(())) =
                (param.watch_id(), gradients.of(param), &outcome)
            {
                updated += 1;
                outcome = self.0.entry(id).or_default().step(
                    &mut param.array,
                    gradient.read("step"),
                    moments,
                    &update,
                );
            }
        });
        if parameters > 0 && updated == 0 {
            outcome = Err(Error::op(
                "step",
                &[],
                "none of the model's parameters has a gradient; was the loss computed with another model, or with a clone of this one?",
            ));
        }
        or_panic(outcome);
    }
}

impl State {
    fn step<const N: usize>(
        &mut self,
        weights: &mut Array,
        gradient: &Array,
        moments: usize,
        update: &impl Fn(&mut Update<'_, N>),
    ) -> Result<()> {
        let order = weights.layout.order();
        let fresh = || Array::unwritten(weights.dtype(), weights.sizes(), &order);
        while self.moments.len() < moments {
            self.moments.push(fresh()?.zeroed());
        }
        for moment in &mut self.moments {
            // It is shared after the optimiser was cloned.
            if !moment.is_unshared() {
                *moment = moment.copied(&order)?;
            }
        }
        // The loss's graph usually still reads the old weights, so the new ones go elsewhere.
        let (gradient, mut out) = (gradient.arranged(&order)?, fresh()?);
        self.count += 1;
        update(&mut Update {
            weights,
            gradient,
            moments: &mut self.moments[..moments],
            count: self.count,
            out: &mut out,
        });
        *weights = out;
        Ok(())
    }
}

impl std::fmt::Debug for States {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} parameters", self.0.len())
    }
}
