//! Learning rates as functions of the step.

use std::f64::consts::PI;
use std::sync::Arc;

use crate::nn::module::settings::non_negative;

/// How a [`Schedule`](super::Schedule) changes a learning rate with the number of its steps.
///
/// Each constructor panics if a number is negative or not finite, or if it would divide by 0 steps.
///
/// ```
/// use shapewise::prelude::*;
///
/// let curve = Curve::warm_up(10, 0.1).then(10, Curve::cosine(90, 0.0));
/// assert_eq!([0, 10, 100].map(|step| curve.rate(2.0, step)), [0.2, 2.0, 0.0]);
/// ```
#[derive(Clone)]
pub struct Curve(Arc<dyn Fn(f64, u64) -> f64 + Send + Sync>);

#[track_caller]
fn some_steps(steps: u64) -> u64 {
    assert!(steps > 0, "a curve needs at least 1 step, not 0");
    steps
}

/// That `share` of the way `from` one rate `to` another, along half a cosine.
fn annealed(from: f64, to: f64, share: f64) -> f64 {
    to + (from - to) * f64::midpoint(1.0, (PI * share.min(1.0)).cos())
}

impl Curve {
    /// The starting rate times `factor` of the step, counted from 0.
    #[doc(alias = "LambdaLR")]
    pub fn from_fn(factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |start, step| start * factor(step)))
    }

    /// Multiplies the rate by `gamma` once in so many `steps`.
    #[track_caller]
    #[doc(alias = "StepLR")]
    pub fn step(steps: u64, gamma: f64) -> Self {
        let (steps, gamma) = (some_steps(steps), non_negative("gamma", gamma));
        Self::from_fn(move |step| gamma.powf((step / steps) as f64))
    }

    /// Multiplies the rate by `gamma` at each of the `milestones`.
    #[track_caller]
    #[doc(alias = "MultiStepLR")]
    pub fn multi_step(milestones: &[u64], gamma: f64) -> Self {
        let (milestones, gamma) = (milestones.to_vec(), non_negative("gamma", gamma));
        Self::from_fn(move |step| {
            gamma.powf(milestones.iter().filter(|&&milestone| milestone <= step).count() as f64)
        })
    }

    /// Multiplies the rate by `gamma` at every step.
    #[track_caller]
    #[doc(alias = "ExponentialLR")]
    pub fn exponential(gamma: f64) -> Self {
        Self::step(1, gamma)
    }

    /// Lowers the rate to `least` in so many `steps`, along half a cosine, and stays there.
    #[track_caller]
    #[doc(alias = "CosineAnnealingLR")]
    pub fn cosine(steps: u64, least: f64) -> Self {
        let (steps, least) = (some_steps(steps) as f64, non_negative("least rate", least));
        Self(Arc::new(move |start, step| annealed(start, least, (step as f64).min(steps) / steps)))
    }

    /// Goes from `first` times the rate to `last` times it in so many `steps`, and stays there.
    #[track_caller]
    #[doc(alias = "LinearLR")]
    pub fn linear(steps: u64, first: f64, last: f64) -> Self {
        let (first, last, steps) = (
            non_negative("first factor", first),
            non_negative("last factor", last),
            some_steps(steps),
        );
        Self::from_fn(move |step| {
            if step >= steps { last } else { first + (last - first) * step as f64 / steps as f64 }
        })
    }

    /// [`linear`](Self::linear) from `first` times the rate up to the rate itself.
    #[track_caller]
    pub fn warm_up(steps: u64, first: f64) -> Self {
        Self::linear(steps, first, 1.0)
    }

    /// Rises from a 25th of the rate to the rate itself in the first 30% of so many `steps`, and falls to a 250,000th in the rest,
    /// each along half a cosine. It leaves the optimiser's momentum as it is.
    #[track_caller]
    #[doc(alias = "OneCycleLR")]
    pub fn one_cycle(steps: u64) -> Self {
        let steps = some_steps(steps) as f64;
        let (top, end) = (0.3 * steps - 1.0, steps - 1.0);
        Self::from_fn(move |step| match step as f64 {
            step if step < top => annealed(0.04, 1.0, step / top),
            step => annealed(1.0, 4e-6, (step - top) / (end - top)),
        })
    }

    /// A [`cosine`](Self::cosine) of so many `steps` that starts again at its end, each time with `growth` times as many.
    #[track_caller]
    #[doc(alias = "CosineAnnealingWarmRestarts", alias = "sgdr")]
    pub fn warm_restarts(steps: u64, growth: u64, least: f64) -> Self {
        let (steps, least) = (some_steps(steps), non_negative("least rate", least));
        assert!(growth > 0, "the growth of a curve's restarts must be at least 1, not 0");
        Self(Arc::new(move |start, step| {
            let (mut step, mut period) = (if growth == 1 { step % steps } else { step }, steps);
            while step >= period {
                (step, period) = (step - period, period.saturating_mul(growth));
            }
            annealed(start, least, step as f64 / period as f64)
        }))
    }

    /// This curve before the step `milestone`, and from there on `next`, from its own beginning.
    #[must_use]
    #[doc(alias = "SequentialLR")]
    pub fn then(self, milestone: u64, next: Self) -> Self {
        Self(Arc::new(move |start, step| {
            step.checked_sub(milestone)
                .map_or_else(|| self.rate(start, step), |since| next.rate(start, since))
        }))
    }

    /// The rate at `step`, for an optimiser whose own was `start`.
    pub fn rate(&self, start: f64, step: u64) -> f64 {
        self.0(start, step)
    }
}

impl std::fmt::Debug for Curve {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Curve").finish_non_exhaustive()
    }
}
