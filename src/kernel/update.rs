//! The optimisers' updates, each in one pass over a parameter.
//!
//! They are plain loops, which the compiler vectorises with the level's instructions. None fuses a
//! multiply and an add, so every level gives the same bits.

use num_traits::{Float, Zero};

use crate::simd::{Level, Real, Vector, dispatch};

/// The settings of one step of stochastic gradient descent.
#[derive(Clone, Copy, Debug)]
pub struct SgdStep {
    pub rate: f64,
    pub momentum: f64,
    pub weight_decay: f64,
    pub nesterov: bool,
}

/// Writes the new `weights` to `out`. `velocity` is empty if there is no momentum.
pub fn sgd<E: Real>(
    level: Level,
    step: SgdStep,
    weights: &[E],
    gradient: &[E],
    velocity: &mut [E],
    out: &mut [E],
) {
    dispatch!(level, E, sgd_with(step, weights, gradient, velocity, out));
}

#[inline(always)]
fn sgd_with<V: Vector>(
    _: V::Token,
    step: SgdStep,
    weights: &[V::Scalar],
    gradient: &[V::Scalar],
    velocity: &mut [V::Scalar],
    out: &mut [V::Scalar],
) {
    let [rate, momentum, decay] = [step.rate, step.momentum, step.weight_decay].map(V::Scalar::of);
    let elements = out.iter_mut().zip(weights).zip(gradient);
    if velocity.is_empty() {
        for ((out, &weight), &gradient) in elements {
            *out = weight - rate * decayed(gradient, decay, weight);
        }
        return;
    }
    for (((out, &weight), &gradient), velocity) in elements.zip(velocity) {
        let gradient = decayed(gradient, decay, weight);
        *velocity = flushed(momentum * *velocity + gradient);
        *out =
            weight - rate * if step.nesterov { gradient + momentum * *velocity } else { *velocity };
    }
}

/// The settings of one step of Adam.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    pub rate: f64,
    pub betas: [f64; 2],
    pub eps: f64,
    pub weight_decay: f64,
}

/// Writes the new `weights` to `out`, and updates the running means of the gradient and its square.
///
/// `count` is how many steps this parameter has taken, this one included.
pub fn adam<E: Real>(
    level: Level,
    step: AdamStep,
    count: u64,
    weights: &[E],
    gradient: &[E],
    moments: [&mut [E]; 2],
    out: &mut [E],
) {
    dispatch!(level, E, adam_with(step, count, weights, gradient, moments, out));
}

#[inline(always)]
fn adam_with<V: Vector>(
    _: V::Token,
    step: AdamStep,
    count: u64,
    weights: &[V::Scalar],
    gradient: &[V::Scalar],
    [means, squares]: [&mut [V::Scalar]; 2],
    out: &mut [V::Scalar],
) {
    let [first, second] = step.betas.map(|beta| 1.0 - Float::powf(beta, count as f64));
    let [rate, unbias, eps, decay] =
        [step.rate / first, 1.0 / Float::sqrt(second), step.eps, step.weight_decay]
            .map(V::Scalar::of);
    let [mean_gain, square_gain, square_kept] =
        [1.0 - step.betas[0], 1.0 - step.betas[1], step.betas[1]].map(V::Scalar::of);
    for ((((out, &weight), &gradient), mean), square) in
        out.iter_mut().zip(weights).zip(gradient).zip(means).zip(squares)
    {
        let gradient = decayed(gradient, decay, weight);
        *mean = flushed(*mean + mean_gain * (gradient - *mean));
        *square = flushed(square_kept * *square + square_gain * gradient * gradient);
        *out = weight - rate * *mean / (square.sqrt() * unbias + eps);
    }
}

/// Without decay, an infinite weight must not turn its gradient into NaN.
#[inline(always)]
fn decayed<E: Real>(gradient: E, decay: E, weight: E) -> E {
    if Zero::is_zero(&decay) { gradient } else { gradient + decay * weight }
}

/// The state of a dead unit decays into subnormal numbers, which many CPUs are very slow on.
#[inline(always)]
fn flushed<E: Real>(value: E) -> E {
    if value.abs() < E::min_positive_value() { E::zero() } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::for_all;

    // PyTorch's trajectories vouch for the formulas.
    #[test]
    fn every_level_gives_the_same_bits() {
        for_all(20, |case| {
            let len = case.size(0, 70);
            let [weights, gradient, start] = [0; 3].map(|_| case.values(len));
            let [plain, fast] = [Level::Scalar, case.level].map(|level| {
                let mut state =
                    [start.clone(), start.clone(), vec![0.5; len], vec![7.0; len], vec![7.0; len]];
                let [velocity, means, squares, after_sgd, after_adam] = &mut state;
                let step = SgdStep { rate: 0.1, momentum: 0.9, weight_decay: 0.01, nesterov: true };
                sgd(level, step, &weights, &gradient, velocity, after_sgd);
                let step =
                    AdamStep { rate: 0.1, betas: [0.9, 0.99], eps: 1e-8, weight_decay: 0.01 };
                adam(level, step, 3, &weights, &gradient, [means, squares], after_adam);
                state
            });
            assert_eq!(plain, fast);
        });
    }
}
