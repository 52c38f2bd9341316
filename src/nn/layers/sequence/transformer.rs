//! The layers of a transformer.

use super::attention::{CachedScores, HeadWidth, Scores};
use crate::nn::module::settings::settings;
use crate::nn::{
    Dropout, Forward, KvCache, LayerNormOver, Linear, Module, MultiheadAttention, Presence, With,
};
use crate::shape::{AttentionInput, CacheOf, Const, MemoryInput};
use crate::tensor::RawTensor;
use crate::{AttentionMask, Float, Result, Tensor};

/// The function between the two linear layers of a transformer's layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// [`Tensor::relu`]
    #[default]
    Relu,
    /// [`Tensor::gelu`]
    Gelu,
    /// [`Tensor::gelu_tanh`]
    GeluTanh,
    /// [`Tensor::silu`]
    Silu,
}

impl Activation {
    pub(super) fn apply(self, x: RawTensor) -> Result<RawTensor> {
        match self {
            Self::Relu => x.relu(),
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Silu => x.silu(),
        }
    }
}

type Norm<const D: usize, E, B> = LayerNormOver<(Const<D>,), E, With, B>;

macro_rules! layers {
    ($($(#[$doc:meta])* $name:ident [$($(#[$about:meta])* $attention:ident)*] [$($norm:ident $dropout:ident)*];)*) => {$(
        $(#[$doc])*
        #[derive(Module, Clone, Debug)]
        pub struct $name<const D: usize, const HEADS: usize, const F: usize = 2048, E: Float = f32, B: Presence = With> {
            $(
                $(#[$about])*
                #[module(dropout = 0.1)]
                pub $attention: MultiheadAttention<D, HEADS, D, D, E, B>,
            )*
            /// The first layer of the feed-forward part.
            pub linear1: Linear<D, F, E, B>,
            #[module(rate = 0.1)]
            dropout: Dropout,
            /// Its second layer.
            pub linear2: Linear<F, D, E, B>,
            $(
                /// The norm of the part of this number.
                pub $norm: Norm<D, E, B>,
                #[module(rate = 0.1)]
                $dropout: Dropout,
            )*
            #[module(skip)]
            activation: Activation,
            #[module(skip)]
            norm_first: bool,
        }

        impl<const D: usize, const HEADS: usize, const F: usize, E: Float, B: Presence> $name<D, HEADS, F, E, B> {
            settings! {
                /// Sets the function in its feed-forward part. The default is `relu`.
                with_activation(activation: Activation);
                /// Sets whether each part's input is normalised, rather than its sum with that input. By default it is not.
                with_norm_first(norm_first: bool);
            }

            /// Sets the rate of each [`Dropout`] in it. The default is 0.1.
            ///
            /// # Panics
            /// Unless it is from 0 to 1.
            #[must_use]
            #[track_caller]
            pub fn with_dropout(self, rate: f64) -> Self {
                Self {
                    $($attention: self.$attention.with_dropout(rate),)*
                    $($dropout: self.$dropout.with_rate(rate),)*
                    dropout: self.dropout.with_rate(rate),
                    ..self
                }
            }

            /// Sets the `eps` of each norm in it. The default is 1e-5.
            ///
            /// # Panics
            /// Unless it is a finite number from 0 up.
            #[must_use]
            #[track_caller]
            #[doc(alias = "layer_norm_eps")]
            pub fn with_eps(self, eps: f64) -> Self {
                Self { $($norm: self.$norm.with_eps(eps),)* ..self }
            }

            fn feed_forward(&self, x: RawTensor) -> Result<RawTensor> {
                self.linear2.apply(self.dropout.apply(self.activation.apply(self.linear1.apply(x)?)?)?)
            }

            /// `x` plus one `part` of it.
            fn around(&self, x: RawTensor, norm: &Norm<D, E, B>, dropout: &Dropout, part: impl FnOnce(RawTensor) -> Result<RawTensor>) -> Result<RawTensor> {
                match self.norm_first {
                    true => dropout.apply(part(norm.apply(x.clone())?)?)?.add(x),
                    false => norm.apply(dropout.apply(part(x.clone())?)?.add(x)?),
                }
            }
        }
    )*};
}

layers! {
    /// Self-attention of `[batch, steps, D]` in `HEADS` heads, and then two linear layers with `F` units between them.
    ///
    /// `forward` takes a tensor, or a pair with an [`AttentionMask`]. An array of these is PyTorch's
    /// `TransformerEncoder`, as a field named `layers`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let layer = TransformerEncoderLayer::<32, 4, 128>::init(&mut StdRng::seed_from_u64(0))
    ///     .with_activation(Activation::Gelu)
    ///     .with_norm_first(true);
    /// let y: Tensor<s![2, 7, 32]> = layer.forward((Tensor::<s![2, 7, 32]>::ones(), &AttentionMask::causal()));
    /// ```
    TransformerEncoderLayer [
        /// Its attention.
        self_attn
    ] [norm1 dropout1 norm2 dropout2];

    /// A [`TransformerEncoderLayer`] that also attends to a memory, `[batch, other steps, D]`.
    ///
    /// `forward` takes a pair of the input and the memory, and masks nothing. [`decode`](Self::decode) takes masks.
    TransformerDecoderLayer [
        /// Its attention to the input.
        self_attn
        /// Its attention to the memory.
        multihead_attn
    ] [norm1 dropout1 norm2 dropout2 norm3 dropout3];
}

impl<const D: usize, const HEADS: usize, const F: usize, E: Float, B: Presence>
    TransformerEncoderLayer<D, HEADS, F, E, B>
{
    fn apply(
        &self,
        x: RawTensor,
        attend: impl FnOnce(RawTensor) -> Result<RawTensor>,
    ) -> Result<RawTensor> {
        let x = self.around(x, &self.norm1, &self.dropout1, attend)?;
        self.around(x, &self.norm2, &self.dropout2, |x| self.feed_forward(x))
    }

    /// `forward` for some new steps, which also attend to those in the `cache` and are added to it.
    ///
    /// # Panics
    /// If the cache has no room for them.
    #[track_caller]
    pub fn forward_cached<S, C>(
        &self,
        x: Tensor<S, E>,
        mask: &AttentionMask,
        cache: &KvCache<C, E>,
    ) -> Tensor<S, E>
    where
        S: AttentionInput<D, HEADS>,
        C: CacheOf<S::Batch, Const<HEADS>, HeadWidth<D, HEADS>>,
    {
        let ((), mask) = (S::CHECK, mask.for_scores::<CachedScores<S, D>>());
        Tensor::from_op(self.apply(x.into_raw(), |x| self.self_attn.cached(x, &mask, cache)))
    }
}

impl<
    S: AttentionInput<D, HEADS>,
    const D: usize,
    const HEADS: usize,
    const F: usize,
    E: Float,
    B: Presence,
> Forward<(Tensor<S, E>, &AttentionMask)> for TransformerEncoderLayer<D, HEADS, F, E, B>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, (x, mask): (Tensor<S, E>, &AttentionMask)) -> Self::Output {
        let () = S::CHECK;
        let mask = mask.for_scores::<Scores<S, S, D, D>>();
        Tensor::from_op(self.apply(x.into_raw(), |x| self.self_attn.within(x, &mask)))
    }
}

impl<
    S: AttentionInput<D, HEADS>,
    const D: usize,
    const HEADS: usize,
    const F: usize,
    E: Float,
    B: Presence,
> Forward<Tensor<S, E>> for TransformerEncoderLayer<D, HEADS, F, E, B>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        self.forward((x, &AttentionMask::default()))
    }
}

impl<const D: usize, const HEADS: usize, const F: usize, E: Float, B: Presence>
    TransformerDecoderLayer<D, HEADS, F, E, B>
{
    /// `forward`, with a `mask` for the attention to `x` and a `memory_mask` for that to the `memory`.
    ///
    /// # Panics
    /// If a mask or `Dyn` sizes do not fit.
    #[track_caller]
    pub fn decode<S, M>(
        &self,
        x: Tensor<S, E>,
        memory: &Tensor<M, E>,
        mask: &AttentionMask,
        memory_mask: &AttentionMask,
    ) -> Tensor<S, E>
    where
        S: AttentionInput<D, HEADS>,
        M: MemoryInput<S::Batch, D>,
    {
        let ((), ()) = (S::CHECK, M::CHECK);
        let (mask, memory_mask) = (
            mask.for_scores::<Scores<S, S, D, D>>(),
            memory_mask.for_scores::<Scores<S, M, D, D>>(),
        );
        Tensor::from_op(self.apply(
            x.into_raw(),
            |x| self.self_attn.within(x, &mask),
            memory.raw(),
            &memory_mask,
        ))
    }

    /// [`decode`](Self::decode) for some new steps, which also attend to those in the `cache` and are added to it.
    ///
    /// # Panics
    /// If the cache has no room for them, or a mask or `Dyn` sizes do not fit.
    #[track_caller]
    pub fn decode_cached<S, M, C>(
        &self,
        x: Tensor<S, E>,
        memory: &Tensor<M, E>,
        mask: &AttentionMask,
        memory_mask: &AttentionMask,
        cache: &KvCache<C, E>,
    ) -> Tensor<S, E>
    where
        S: AttentionInput<D, HEADS>,
        M: MemoryInput<S::Batch, D>,
        C: CacheOf<S::Batch, Const<HEADS>, HeadWidth<D, HEADS>>,
    {
        let ((), ()) = (S::CHECK, M::CHECK);
        let (mask, memory_mask) = (
            mask.for_scores::<CachedScores<S, D>>(),
            memory_mask.for_scores::<Scores<S, M, D, D>>(),
        );
        Tensor::from_op(self.apply(
            x.into_raw(),
            |x| self.self_attn.cached(x, &mask, cache),
            memory.raw(),
            &memory_mask,
        ))
    }

    fn apply(
        &self,
        x: RawTensor,
        attend: impl FnOnce(RawTensor) -> Result<RawTensor>,
        memory: &RawTensor,
        memory_mask: &AttentionMask,
    ) -> Result<RawTensor> {
        let x = self.around(x, &self.norm1, &self.dropout1, attend)?;
        let recall = |x| {
            self.multihead_attn.across([&x, memory, memory], memory_mask, false).map(|(y, _)| y)
        };
        let x = self.around(x, &self.norm2, &self.dropout2, recall)?;
        self.around(x, &self.norm3, &self.dropout3, |x| self.feed_forward(x))
    }
}

impl<S, M, const D: usize, const HEADS: usize, const F: usize, E: Float, B: Presence>
    Forward<(Tensor<S, E>, Tensor<M, E>)> for TransformerDecoderLayer<D, HEADS, F, E, B>
where
    S: AttentionInput<D, HEADS>,
    M: MemoryInput<S::Batch, D>,
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, (x, memory): (Tensor<S, E>, Tensor<M, E>)) -> Self::Output {
        self.decode(x, &memory, &AttentionMask::default(), &AttentionMask::default())
    }
}
