//! The dropout layer.

use super::stream::Stream;
use super::{Forward, Mode, Module};
use crate::tensor::trace;
use crate::{Float, Shape, Tensor};

/// In training mode, zeroes each element with some probability and scales up the rest.
///
/// Its masks come from a stream of its own, which `init` seeds. A clone goes on with the same
/// masks. The stream is not saved with the weights.
#[derive(Module, Clone, Debug)]
pub struct Dropout {
    #[module(skip, init = 0.5)]
    rate: f64,
    #[module(skip, init = |rng| Stream::new(rng.next_u64()))]
    stream: Stream,
    mode: Mode,
}

impl Dropout {
    /// Sets the probability that an element is zeroed. The default is 0.5.
    ///
    /// # Panics
    /// If `rate` is not from 0 to 1.
    #[must_use]
    #[track_caller]
    #[doc(alias = "p")]
    pub fn with_rate(self, rate: f64) -> Self {
        assert!((0.0..=1.0).contains(&rate), "a dropout rate must be from 0 to 1, not {rate}");
        Self { rate, ..self }
    }
}

impl<S: Shape, E: Float> Forward<Tensor<S, E>> for Dropout {
    type Output = Tensor<S, E>;

    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        if self.mode == Mode::Eval
            || self.rate == 0.0
            || trace::forbid("dropout", trace::TRAINS, Some(x.raw()))
        {
            return x;
        }
        Tensor::from_op(x.into_raw().dropout(self.stream.next_key(), self.rate))
    }
}
