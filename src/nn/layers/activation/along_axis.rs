//! The activations along an axis as layers.

use crate::nn::module::settings::settings;
use crate::nn::module::stream::Stream;
use crate::nn::{Forward, Module};
use crate::shape::{Chunk, HasAxis};
use crate::{Float, Tensor};

macro_rules! activations {
    ($($layer:ident $method:ident),*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`] as a layer.")]
        #[derive(Module, Clone, Copy, Debug, Default)]
        pub struct $layer<const AXIS: isize = -1>;

        impl<S: HasAxis<AXIS>, E: Float, const AXIS: isize> Forward<Tensor<S, E>> for $layer<AXIS> {
            type Output = Tensor<S, E>;

            #[track_caller]
            fn forward(&self, x: Tensor<S, E>) -> Self::Output {
                x.$method::<AXIS>()
            }
        }
    )*};
}

activations!(Softmax softmax, LogSoftmax log_softmax, Brelu brelu);

/// [`Tensor::glu`] as a layer, which halves `AXIS`.
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Glu<const AXIS: isize = -1>;

impl<S: HasAxis<AXIS, Dim = D>, D: Chunk<2>, E: Float, const AXIS: isize> Forward<Tensor<S, E>>
    for Glu<AXIS>
{
    type Output = Tensor<<S as HasAxis<AXIS>>::With<<D as Chunk<2>>::Out>, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.glu::<AXIS>()
    }
}

/// [`Tensor::gumbel_softmax`] as a layer, with a stream of random numbers of its own.
///
/// It draws in eval mode too, so it cannot be part of a plan.
#[derive(Module, Clone, Debug)]
pub struct GumbelSoftmax<const AXIS: isize = -1> {
    #[module(skip, init = 1.0)]
    temperature: f64,
    #[module(skip)]
    hard: bool,
    stream: Stream,
}

impl<const AXIS: isize> GumbelSoftmax<AXIS> {
    settings! {
        /// Sets the temperature. The default is 1.
        #[doc(alias = "tau")]
        with_temperature(temperature: f64): positive;
        /// Sets whether it is [`Tensor::hard_gumbel_softmax`]. By default it is not.
        with_hard(hard: bool);
    }
}

impl<S: HasAxis<AXIS>, E: Float, const AXIS: isize> Forward<Tensor<S, E>> for GumbelSoftmax<AXIS> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let rng = &mut self.stream.next_rng();
        match self.hard {
            true => x.hard_gumbel_softmax::<AXIS>(self.temperature, rng),
            false => x.gumbel_softmax::<AXIS>(self.temperature, rng),
        }
    }
}
