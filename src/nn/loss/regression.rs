//! The losses of a difference.

use super::losses::elementwise_loss;
use crate::{DynTensor, Float, Result};

loss! {
    /// The absolute difference.
    #[doc(alias = "l1_loss", alias = "mae")]
    L1 {}
}
elementwise_loss!(L1 "l1" |_, input, target: T| (input - target)?.abs());

loss! {
    /// The square of the difference.
    #[doc(alias = "mse_loss")]
    Mse {}
}
elementwise_loss!(Mse "mse" |_, input, target: T| (input - target)?.square());

fn huber<E: Float>(difference: DynTensor<E>, delta: f64) -> Result<DynTensor<E>> {
    let slope = difference.clone().clamp(E::from_f64(-delta), E::from_f64(delta))?;
    (difference - (&slope * E::from_f64(0.5))?)? * slope
}

loss! {
    /// Half the square of a small difference, and a straight line beyond.
    Huber {
        /// Sets the difference at which the line starts.
        with_delta(delta: f64 = 1.0): positive;
    }
}
elementwise_loss!(Huber "huber" |loss, input, target: T| huber((input - target)?, loss.delta));

loss! {
    /// [`Huber`], scaled so that its line has a slope of 1.
    SmoothL1 {
        /// Sets the difference at which the line starts.
        with_beta(beta: f64 = 1.0): non_negative;
    }
}
elementwise_loss!(SmoothL1 "smooth_l1" |loss, input, target: T| match loss.beta {
    0.0 => (input - target)?.abs(),
    beta => huber((input - target)?, beta)? / E::from_f64(beta),
});
