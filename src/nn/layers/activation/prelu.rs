//! Leaky `relu`s whose slopes are learnt or drawn.

use crate::nn::module::mode::LayerMode;
use crate::nn::module::settings::settings;
use crate::nn::module::stream::Stream;
use crate::nn::{Forward, Module, Param};
use crate::shape::ChannelInput;
use crate::tensor::trace;
use crate::{Const, Float, Shape, Tensor};

/// [`LeakyRelu`](crate::nn::LeakyRelu) with one slope that is learnt.
#[derive(Module, Clone, Debug)]
#[doc(alias = "PReLU")]
#[non_exhaustive]
pub struct Prelu<E: Float = f32> {
    /// The slope, which starts at 0.25.
    #[module(init = Param::new(Tensor::full(E::from_f64(0.25))))]
    pub weight: Param<(Const<1>,), E>,
}

impl<S: Shape, E: Float> Forward<Tensor<S, E>> for Prelu<E> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        Tensor::of(x.into_dyn().prelu(self.weight.squeeze::<0>().into_dyn()))
    }
}

/// [`Prelu`] with a slope for each of the `C` channels, axis 1.
#[derive(Module, Clone, Debug)]
#[non_exhaustive]
pub struct ChannelPrelu<const C: usize, E: Float = f32> {
    /// The slopes, which start at 0.25.
    #[module(init = Param::new(Tensor::full(E::from_f64(0.25))))]
    pub weight: Param<(Const<C>,), E>,
}

impl<S: ChannelInput<C>, const C: usize, E: Float> Forward<Tensor<S, E>> for ChannelPrelu<C, E> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let slopes = x
            .raw()
            .check_channels("prelu", C)
            .and_then(|()| self.weight.as_dyn().broadcast_along(&[1], x.sizes()));
        Tensor::of(slopes.and_then(|slopes| x.into_dyn().prelu(slopes)))
    }
}

/// [`LeakyRelu`](crate::nn::LeakyRelu) with a random slope for each element in training mode, and their mean in eval mode.
#[derive(Module, Clone, Debug)]
#[doc(alias = "RReLU")]
pub struct Rrelu {
    #[module(skip, init = 1.0 / 8.0)]
    lower: f64,
    #[module(skip, init = 1.0 / 3.0)]
    upper: f64,
    stream: Stream,
    mode: LayerMode,
}

impl Rrelu {
    settings! {
        /// Sets the smallest slope. The default is 1/8.
        with_lower(lower: f64): finite;
        /// Sets the largest slope. The default is 1/3.
        with_upper(upper: f64): finite;
    }
}

impl<S: Shape, E: Float> Forward<Tensor<S, E>> for Rrelu {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        if !self.mode.is_training() || trace::forbid("rrelu", trace::TRAINS, Some(x.raw())) {
            return x.leaky_relu(f64::midpoint(self.lower, self.upper));
        }
        x.rrelu(self.lower, self.upper, &mut self.stream.next_rng())
    }
}
