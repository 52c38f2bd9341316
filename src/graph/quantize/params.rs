//! Scales and zero points, and what the int8 kernels demand of them.

use crate::runtime::QuantParams;

/// The least scale of a sum, as a share of a term's: a larger multiplier would overflow.
pub const LEAST_SHARE: f64 = 1.0 / 32.0;
/// An accumulator cannot overflow with this many terms and a bias of this size.
pub const MOST_TERMS: usize = 1 << 15;
pub const LARGEST_BIAS: f64 = (1 << 29) as f64;
/// The largest window of a mean: a larger one's multiplier would be too coarse.
pub const MOST_TAPS: usize = 1 << 20;
/// A layer's multipliers count in 2^-32.
pub const ONE: f64 = (1_u64 << 32) as f64;

/// The parameters whose bytes span `range` and zero, with a scale of at least `least`.
pub fn covering([low, high]: [f32; 2], least: f64) -> Option<QuantParams> {
    /// Any scale does for a tensor of zeros, if the products of several such do not underflow.
    const SMALLEST: f64 = 1e-12;
    let (low, high) = (f64::from(low.min(0.0)), f64::from(high.max(0.0)));
    let scale = ((high - low) / 255.0).max(least).max(SMALLEST);
    let params =
        QuantParams { scale: scale as f32, zero_point: (-128.0 - low / scale).round() as i8 };
    (params.scale * 255.0).is_finite().then_some(params)
}

/// The power of two that a layer's multipliers are stored as multiples of, so that the `largest` takes 15 bits.
pub fn multiplier_unit(largest: f64) -> f64 {
    let units = (0..32).map(|shift| f64::from(1_u32 << shift));
    units.into_iter().find(|unit| largest / unit < 32_768.25).unwrap_or(f64::INFINITY)
}

/// Whether saturating at the ends of `params` does all that `activation` does.
pub fn saturates(params: QuantParams, activation: crate::runtime::Activation) -> bool {
    use crate::runtime::Activation::{None, Relu, Relu6};
    match activation {
        None => true,
        Relu => params.zero_point == i8::MIN,
        Relu6 => params.zero_point == i8::MIN && params.encode(6.0) == i8::MAX,
    }
}
