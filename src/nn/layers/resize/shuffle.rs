//! The shuffling layers.

use crate::nn::{Forward, Module};
use crate::shape::{ChannelShuffleInput, PixelShuffleInput, PixelUnshuffleInput};
use crate::{Element, Tensor};

/// Makes `[.., C × R², H, W]` into `[.., C, H × R, W × R]`.
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct PixelShuffle<const R: usize>;

impl<S: PixelShuffleInput<R>, const R: usize, E: Element> Forward<Tensor<S, E>>
    for PixelShuffle<R>
{
    type Output = Tensor<<S as PixelShuffleInput<R>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.pixel_shuffle::<R>()
    }
}

/// Makes `[.., C, H × R, W × R]` into `[.., C × R², H, W]`.
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct PixelUnshuffle<const R: usize>;

impl<S: PixelUnshuffleInput<R>, const R: usize, E: Element> Forward<Tensor<S, E>>
    for PixelUnshuffle<R>
{
    type Output = Tensor<<S as PixelUnshuffleInput<R>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.pixel_unshuffle::<R>()
    }
}

/// Splits the channels of `[batch, channels, ..]` into `G` groups, and takes one from each in turn.
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct ChannelShuffle<const G: usize>;

impl<S: ChannelShuffleInput<G>, const G: usize, E: Element> Forward<Tensor<S, E>>
    for ChannelShuffle<G>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.channel_shuffle::<G>()
    }
}
