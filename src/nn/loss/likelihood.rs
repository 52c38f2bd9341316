//! The losses between distributions and their samples.

use std::f64::consts::TAU;

use super::losses::{elementwise_loss, x_ln_y};

loss! {
    /// The terms of the Kullback-Leibler divergence, `target × (ln target - input)`. The input is logarithms
    /// of probabilities.
    ///
    /// The divergence for a batch is their [`batch_mean`](super::Losses::batch_mean).
    KlDiv {
        /// Sets whether the target is logarithms too.
        with_log_target(log_target: bool = false);
    }
}
elementwise_loss!(KlDiv "kl_div" |loss, input, target: T| match loss.log_target {
    true => (&target - input)? * target.exp()?,
    false => x_ln_y(&target, &target)? - (target * input)?,
});

loss! {
    /// Minus the logarithm of the target's density, in a normal distribution of the given mean and variance.
    ///
    /// `of` panics if a variance is negative.
    GaussianNll {
        /// Sets whether it includes the constant term.
        with_full(full: bool = false);
        /// Sets the least variance. A smaller one counts as that, and still gets its gradient.
        with_eps(eps: f64 = 1e-6): non_negative;
    }
}
elementwise_loss!(GaussianNll "gaussian_nll" |loss, mean, target: T, variance: V| {
    let holds = (!variance.lt(E::zero())?)?.raw;
    let variance = variance.through::<E>(|own| own.requiring(holds, crate::graph::ir::Requirement::Variance))?;
    let variance = variance.passing_as(variance.detach().clamp_min(E::from_f64(loss.eps))?)?;
    let twice = (((mean - target)?.square()? / &variance)? + variance.ln()?)?;
    (twice + E::from_f64(if loss.full { TAU.ln() } else { 0.0 }))? * E::from_f64(0.5)
});

loss! {
    /// Minus the logarithm of the target's probability, in a Poisson distribution whose rate the input gives.
    PoissonNll {
        /// Sets whether the input is the rate's logarithm.
        with_log_input(log_input: bool = true);
        /// Sets whether it includes Stirling's estimate of `ln(target!)`.
        with_full(full: bool = false);
        /// Sets what is added to a rate before its logarithm is taken.
        with_eps(eps: f64 = 1e-8): non_negative;
    }
}
elementwise_loss!(PoissonNll "poisson_nll" |loss, input, target: T| {
    let (rate, log_rate) = match loss.log_input {
        true => (input.clone().exp()?, input),
        false => (input.clone(), (input + E::from_f64(loss.eps))?.ln()?),
    };
    let each = (rate - (log_rate * &target)?)?;
    if !loss.full {
        return Ok(each);
    }
    let is_small = target.le(E::one())?;
    let count = target.masked_fill(&is_small, E::one())?;
    let stirling = ((((&count + E::from_f64(0.5))? * count.clone().ln()?)? - count)? + E::from_f64(TAU.ln() / 2.0))?;
    each + stirling.masked_fill(is_small, E::zero())?
});
