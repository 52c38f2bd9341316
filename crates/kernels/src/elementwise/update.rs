//! The optimisers' updates, each in one pass over a parameter.
//!
//! They are plain loops, which the compiler vectorises with the level's instructions. None fuses a
//! multiply and an add, so every level gives the same bits.

use num_traits::{Float, Zero};

use shapewise_macros::{Source, precompiled};

use crate::simd::{Level, Real, Vector, dispatch};

/// One part of one parameter, at one step. Its optimiser's moments come beside it.
#[derive(Debug)]
pub struct Update<'a, E> {
    pub rate: f64,
    pub weight_decay: f64,
    /// How many steps this parameter has taken, this one included.
    pub count: u64,
    pub weights: &'a mut [E],
    /// With what it is multiplied by first.
    pub gradient: (&'a [E], E),
    /// What the optimiser remembers. Those that its settings do not need are empty.
    pub moments: [&'a mut [E]; 3],
}

#[derive(Clone, Copy, Debug, Source)]
pub enum Rule {
    Sgd {
        momentum: f64,
        dampening: f64,
        nesterov: bool,
    },
    /// `decoupled` shrinks the weights themselves, rather than adding to their gradient.
    Adam {
        betas: [f64; 2],
        eps: f64,
        decoupled: bool,
    },
    RmsProp {
        alpha: f64,
        eps: f64,
        momentum: f64,
    },
}

#[precompiled]
pub fn update<E: Real>(level: Level, rule: Rule, update: Update<'_, E>) {
    dispatch!(level, E, update_with(rule, update));
}

#[inline(always)]
fn update_with<V: Vector>(_: V::Token, rule: Rule, update: Update<'_, V::Scalar>) {
    match rule {
        Rule::Sgd { momentum, dampening, nesterov } => sgd(update, momentum, dampening, nesterov),
        Rule::Adam { betas, eps, decoupled } => adam(update, betas, eps, decoupled),
        Rule::RmsProp { alpha, eps, momentum } => rms_prop(update, alpha, eps, momentum),
    }
}

#[inline(always)]
fn sgd<E: Real>(update: Update<'_, E>, momentum: f64, dampening: f64, nesterov: bool) {
    let gain = if update.count == 1 { 1.0 } else { 1.0 - dampening };
    let [rate, momentum, decay, gain] =
        [update.rate, momentum, update.weight_decay, gain].map(E::of);
    let (elements, [velocity, ..]) =
        (update.weights.iter_mut().zip(scaled(update.gradient)), update.moments);
    if velocity.is_empty() {
        for (weight, gradient) in elements {
            *weight = *weight - rate * decayed(gradient, decay, *weight);
        }
        return;
    }
    for ((weight, gradient), velocity) in elements.zip(velocity) {
        let gradient = decayed(gradient, decay, *weight);
        *velocity = flushed(momentum * *velocity + gain * gradient);
        *weight =
            *weight - rate * if nesterov { gradient + momentum * *velocity } else { *velocity };
    }
}

/// The moments are the running means of the gradient and of its square, and the largest of the latter.
#[inline(always)]
fn adam<E: Real>(update: Update<'_, E>, betas: [f64; 2], eps: f64, decoupled: bool) {
    let [first, second] = betas.map(|beta| 1.0 - Float::powf(beta, update.count as f64));
    let (decay, kept) = if decoupled {
        (0.0, 1.0 - update.rate * update.weight_decay)
    } else {
        (update.weight_decay, 1.0)
    };
    let [rate, unbias, eps, decay, kept] =
        [update.rate / first, 1.0 / Float::sqrt(second), eps, decay, kept].map(E::of);
    let [mean_gain, square_gain, square_kept] =
        [1.0 - betas[0], 1.0 - betas[1], betas[1]].map(E::of);
    let [means, squares, peaks] = update.moments;
    let elements = update.weights.iter_mut().zip(scaled(update.gradient)).zip(means).zip(squares);
    let learn = |weight: E, gradient: E, mean: &mut E, square: &mut E| {
        let gradient = decayed(gradient, decay, weight);
        *mean = flushed(*mean + mean_gain * (gradient - *mean));
        *square = flushed(square_kept * *square + square_gain * gradient * gradient);
    };
    let moved = |weight: E, mean: E, square: E| {
        weight * kept - rate * mean / (square.sqrt() * unbias + eps)
    };
    if peaks.is_empty() {
        for (((weight, gradient), mean), square) in elements {
            learn(*weight, gradient, mean, square);
            *weight = moved(*weight, *mean, *square);
        }
        return;
    }
    for ((((weight, gradient), mean), square), peak) in elements.zip(peaks) {
        learn(*weight, gradient, mean, square);
        *peak = if *square < *peak { *peak } else { *square };
        *weight = moved(*weight, *mean, *peak);
    }
}

/// The moments are the running mean of the gradient's square, the velocity, and the gradient's running mean.
#[inline(always)]
fn rms_prop<E: Real>(update: Update<'_, E>, alpha: f64, eps: f64, momentum: f64) {
    let [rate, decay, kept, gain, eps, momentum] =
        [update.rate, update.weight_decay, alpha, 1.0 - alpha, eps, momentum].map(E::of);
    let [squares, velocities, means] = update.moments;
    let elements = update.weights.iter_mut().zip(scaled(update.gradient)).zip(squares);
    for (at, ((weight, gradient), square)) in elements.enumerate() {
        let gradient = decayed(gradient, decay, *weight);
        *square = flushed(kept * *square + gain * gradient * gradient);
        let mut variance = *square;
        if let Some(mean) = means.get_mut(at) {
            *mean = flushed(*mean + gain * (gradient - *mean));
            variance = variance - *mean * *mean;
        }
        let mut step = gradient / (variance.sqrt() + eps);
        if let Some(velocity) = velocities.get_mut(at) {
            *velocity = flushed(momentum * *velocity + step);
            step = *velocity;
        }
        *weight = *weight - rate * step;
    }
}

#[inline(always)]
fn scaled<E: Real>((gradient, scale): (&[E], E)) -> impl Iterator<Item = E> {
    gradient.iter().map(move |&own| own * scale)
}

/// Adds the `weights` to a moving `average`, of which they are number `count`. It is a plain mean while that forgets sooner than `decay`.
#[inline(always)]
pub fn follow<E: Real>(level: Level, (decay, count): (f64, u64), weights: &[E], average: &mut [E]) {
    let gain = E::of(Float::max(1.0 - decay, 1.0 / count as f64));
    level.vectorise(
        #[inline(always)]
        || {
            average
                .iter_mut()
                .zip(weights)
                .for_each(|(own, &weight)| *own += gain * (weight - *own))
        },
    );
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
    use crate::testing::for_all;

    // PyTorch's trajectories vouch for the formulas.
    #[test]
    fn every_level_gives_the_same_bits() {
        for_all(20, |case| {
            let len = case.size(0, 70);
            let [weights, gradient, start] = [0; 3].map(|_| case.values(len));
            let rule = [
                Rule::Sgd { momentum: 0.9, dampening: 0.1, nesterov: true },
                Rule::Adam { betas: [0.9, 0.99], eps: 1e-8, decoupled: case.size(0, 1) == 1 },
                Rule::RmsProp { alpha: 0.9, eps: 1e-8, momentum: 0.5 },
            ][case.size(0, 2)];
            let last = case.size(0, 1) * len;
            let [plain, fast] = [Level::Scalar, case.level].map(|level| {
                let mut state = [
                    start.iter().map(|x| x + 2.0).collect(),
                    vec![0.5; len],
                    vec![0.5; last],
                    weights.clone(),
                ];
                let [first, second, third, weights] = &mut state;
                let moments = [&mut first[..], second, third];
                update(
                    level,
                    rule,
                    Update {
                        rate: 0.1,
                        weight_decay: 0.01,
                        count: 3,
                        weights,
                        gradient: (&gradient, -0.5),
                        moments,
                    },
                );
                state
            });
            assert_eq!(plain, fast);
        });
    }
}
