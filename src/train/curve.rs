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
        Self(Arc::new(move |start, step| {
            least
                + (start - least)
                    * f64::midpoint(1.0, (PI * (step as f64).min(steps) / steps).cos())
        }))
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
