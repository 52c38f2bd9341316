//! The dropout layers.

use crate::nn::module::mode::LayerMode;
use crate::nn::module::settings::settings;
use crate::nn::module::stream::Stream;
use crate::nn::{Forward, Module};
use crate::ops::elementwise::dropout::Key;
use crate::shape::HasAxis;
use crate::tensor::{RawTensor, trace};
use crate::{Float, Result, Shape, Tensor};

macro_rules! dropouts {
    ($($(#[$doc:meta])* $name:ident $(<$axis:ident>)?: [$($bound:tt)*] |$x:ident, $key:ident, $rate:ident| $dropped:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Module, Clone, Debug)]
        pub struct $name$(<const $axis: isize>)? {
            #[module(skip, init = 0.5)]
            rate: f64,
            stream: Stream,
            mode: LayerMode,
        }

        impl$(<const $axis: isize>)? $name$(<$axis>)? {
            settings! {
                /// Sets the probability of a drop. The default is 0.5.
                #[doc(alias = "p")]
                with_rate(rate: f64): fraction;
            }

            /// Whether it drops anything of `x`.
            pub(crate) fn drops(&self, x: &RawTensor) -> bool {
                let is_planned = self.stream.traced.is_some() && x.dtype() == crate::DType::F32;
                self.rate > 0.0 && self.mode.is_training() && (is_planned || !trace::forbid("dropout", trace::TRAINS, Some(x)))
            }

            pub(crate) fn apply(&self, $x: RawTensor) -> Result<RawTensor> {
                if !self.drops(&$x) {
                    return Ok($x);
                }
                let ($key, $rate) = (self.stream.next_mask(), self.rate);
                $dropped
            }
        }

        impl<S: $($bound)*, E: Float $(, const $axis: isize)?> Forward<Tensor<S, E>> for $name$(<$axis>)? {
            type Output = Tensor<S, E>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                Tensor::from_op(self.apply(x.into_raw()))
            }
        }
    )*};
}

dropouts! {
    /// In training mode, zeroes each element with some probability and scales up the rest.
    ///
    /// Its masks come from a stream of its own, which `init` seeds. A clone has other masks.
    /// The stream is saved in a [checkpoint](crate::train::Checkpoint), but not with the weights.
    Dropout: [Shape] |x, key, rate| x.dropout(key, rate);

    /// [`Dropout`] of whole channels, which lie along `AXIS`. The axes after it share their fate.
    ChannelDropout<AXIS>: [HasAxis<AXIS>] |x, key, rate| mask(&x, x.axis("dropout", AXIS)? + 1, key, rate)?.mul(x);

    /// The [`Dropout`] for [`Selu`](crate::nn::Selu), which keeps a mean of 0 and a variance of 1.
    AlphaDropout: [Shape] |x, key, rate| saturated(mask(&x, x.rank(), key, rate)?, x, rate);

    /// [`AlphaDropout`] of whole channels, which are axis 1.
    FeatureAlphaDropout: [HasAxis<1>] |x, key, rate| saturated(mask(&x, 2, key, rate)?, x, rate);
}

/// [`ChannelDropout`] of `[.., channels, length]`.
pub type Dropout1d = ChannelDropout<-2>;
/// [`ChannelDropout`] of `[.., channels, height, width]`.
pub type Dropout2d = ChannelDropout<-3>;
/// [`ChannelDropout`] of `[.., channels, depth, height, width]`.
pub type Dropout3d = ChannelDropout<-4>;

/// What dropout multiplies by, in the shape of `x`. It varies only along the first `axes`.
fn mask(x: &RawTensor, axes: usize, key: Key, rate: f64) -> Result<RawTensor> {
    let mut sizes = x.sizes();
    sizes[axes..].fill(1);
    let ones = RawTensor::full(x.dtype(), &sizes, crate::tensor::Scalar::Int(1))?;
    ones.contiguous()?.dropout(key, rate)?.broadcast(&x.sizes())
}

/// Sets what is dropped to the lower limit of `selu`, and restores the mean and the variance.
fn saturated(mask: RawTensor, x: RawTensor, rate: f64) -> Result<RawTensor> {
    const LIMIT: f64 = -1.758_099_340_847_376_6;
    let factor = if rate == 1.0 {
        0.0
    } else {
        ((1.0 - rate) * (1.0 + rate * LIMIT * LIMIT)).sqrt().recip()
    };
    x.shift(-LIMIT)?.where_nonzero(mask)?.shift(LIMIT * (1.0 - rate))?.scale(factor)
}
