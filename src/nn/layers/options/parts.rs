//! A layer's type with a part added or left out.

use crate::Float;
use crate::nn::{
    BatchNorm, BatchNormOf, Bilinear, CellKind, Conv, ConvOf, ConvTbc, ConvTranspose,
    GatedFeedForward, GroupNorm, GroupedQueryAttention, InstanceNorm, LayerNormOver, Linear,
    LinearOf, MultiheadAttention, Presence, Recurrent, RecurrentCell, RmsNormOver,
    TransformerDecoderLayer, TransformerEncoderLayer, With, Without,
};
use crate::shape::{StaticDim, StaticShape, Windows};

/// The layer `L` with no bias, as PyTorch's `bias=False`: `NoBias<Conv2d<64, 64, 3>>`.
pub type NoBias<L> = <L as HasBias>::Layer<Without>;

/// The normalisation `L` with no weight and no bias, as PyTorch's `affine=False`.
pub type NoAffine<L> = <L as HasAffine>::Layer<Without>;

/// The normalisation `L` with a weight and a bias, which an [`InstanceNorm`] lacks by default.
pub type WithAffine<L> = <L as HasAffine>::Layer<With>;

/// The normalisation `L` with no running averages, as PyTorch's `track_running_stats=False`.
pub type NoRunningStats<L> = <L as HasRunningStats>::Layer<Without>;

/// The normalisation `L` with running averages, which an [`InstanceNorm`] lacks by default.
pub type WithRunningStats<L> = <L as HasRunningStats>::Layer<With>;

/// The attention `L` with one more key and value, which are learnt, as PyTorch's `add_bias_kv=True`.
pub type WithBiasKv<L> = <L as HasExtraKeys>::Learned;

/// The attention `L` with one more key and value of zeros, as PyTorch's `add_zero_attn=True`.
pub type WithZeroAttention<L> = <L as HasExtraKeys>::Zeros;

macro_rules! parts {
    ($($(#[$doc:meta])* $name:ident $seal:ident $message:literal { $([$($generics:tt)*] $from:ty => $to:ty;)* })*) => {
        mod sealed {
            $(pub trait $seal {})*
            pub trait Attends {}
        }

        $(
            $(#[$doc])*
            #[diagnostic::on_unimplemented(message = $message)]
            pub trait $name: sealed::$seal {
                /// The layer with that part, or without it.
                type Layer<New: Presence>;
            }

            $(
                impl<$($generics)*, E: Float, Old: Presence> sealed::$seal for $from {}
                #[diagnostic::do_not_recommend]
                impl<$($generics)*, E: Float, Old: Presence> $name for $from {
                    type Layer<New: Presence> = $to;
                }
            )*
        )*
    };
}

parts! {
    /// A layer that [`NoBias`] can take.
    HasBias Biased "`{Self}` has no bias to leave out" {
        [const I: usize, const O: usize] Linear<I, O, E, Old> => Linear<I, O, E, New>;
        [I: StaticDim, O: StaticDim] LinearOf<I, O, E, Old> => LinearOf<I, O, E, New>;
        [I: StaticDim, O: StaticDim, W: Windows, G: StaticDim] ConvOf<I, O, W, G, E, Old> => ConvOf<I, O, W, G, E, New>;
        [const D: usize, const H: usize, const K: usize] GroupedQueryAttention<D, H, K, E, Old> => GroupedQueryAttention<D, H, K, E, New>;
        [const D: usize, const F: usize] GatedFeedForward<D, F, E, Old> => GatedFeedForward<D, F, E, New>;
        [const I: usize, const J: usize, const O: usize] Bilinear<I, J, O, E, Old> => Bilinear<I, J, O, E, New>;
        [const I: usize, const O: usize, W: Windows, const G: usize]
            Conv<I, O, W, G, E, Old> => Conv<I, O, W, G, E, New>;
        [const I: usize, const O: usize, W: Windows, const G: usize]
            ConvTranspose<I, O, W, G, E, Old> => ConvTranspose<I, O, W, G, E, New>;
        [const I: usize, const O: usize, const K: usize, const P: usize]
            ConvTbc<I, O, K, P, E, Old> => ConvTbc<I, O, K, P, E, New>;
        [S: StaticShape, A: Presence] LayerNormOver<S, E, A, Old> => LayerNormOver<S, E, A, New>;
        [K: CellKind, const I: usize, const H: usize, const L: usize, const D: usize]
            Recurrent<K, I, H, L, D, E, Old> => Recurrent<K, I, H, L, D, E, New>;
        [K: CellKind, const I: usize, const H: usize] RecurrentCell<K, I, H, E, Old> => RecurrentCell<K, I, H, E, New>;
        [const D: usize, const H: usize, const K: usize, const V: usize, X: Presence, Z: Presence]
            MultiheadAttention<D, H, K, V, E, Old, X, Z> => MultiheadAttention<D, H, K, V, E, New, X, Z>;
        [const D: usize, const H: usize, const F: usize]
            TransformerEncoderLayer<D, H, F, E, Old> => TransformerEncoderLayer<D, H, F, E, New>;
        [const D: usize, const H: usize, const F: usize]
            TransformerDecoderLayer<D, H, F, E, Old> => TransformerDecoderLayer<D, H, F, E, New>;
    }
    /// A layer that [`NoAffine`] and [`WithAffine`] can take.
    HasAffine Affine "`{Self}` is not a normalisation with an optional weight" {
        [const C: usize, const N: usize, R: Presence] BatchNorm<C, N, E, Old, R> => BatchNorm<C, N, E, New, R>;
        [const C: usize, const N: usize, R: Presence] InstanceNorm<C, N, E, Old, R> => InstanceNorm<C, N, E, New, R>;
        [C: StaticDim, const N: usize, R: Presence] BatchNormOf<C, N, E, Old, R> => BatchNormOf<C, N, E, New, R>;
        [const G: usize, const C: usize] GroupNorm<G, C, E, Old> => GroupNorm<G, C, E, New>;
        [S: StaticShape, B: Presence] LayerNormOver<S, E, Old, B> => LayerNormOver<S, E, New, B>;
        [S: StaticShape] RmsNormOver<S, E, Old> => RmsNormOver<S, E, New>;
    }
    /// A layer that [`NoRunningStats`] and [`WithRunningStats`] can take.
    HasRunningStats Running "`{Self}` is not a batch or instance norm" {
        [const C: usize, const N: usize, A: Presence] BatchNorm<C, N, E, A, Old> => BatchNorm<C, N, E, A, New>;
        [C: StaticDim, const N: usize, A: Presence] BatchNormOf<C, N, E, A, Old> => BatchNormOf<C, N, E, A, New>;
        [const C: usize, const N: usize, A: Presence] InstanceNorm<C, N, E, A, Old> => InstanceNorm<C, N, E, A, New>;
    }
}

/// A layer that [`WithBiasKv`] and [`WithZeroAttention`] can take.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `MultiheadAttention`")]
pub trait HasExtraKeys: sealed::Attends {
    /// The layer with a learnt key and value.
    type Learned;
    /// The layer with a key and value of zeros.
    type Zeros;
}

impl<
    const D: usize,
    const H: usize,
    const K: usize,
    const V: usize,
    E: Float,
    B: Presence,
    X: Presence,
    Z: Presence,
> sealed::Attends for MultiheadAttention<D, H, K, V, E, B, X, Z>
{
}

#[diagnostic::do_not_recommend]
impl<
    const D: usize,
    const H: usize,
    const K: usize,
    const V: usize,
    E: Float,
    B: Presence,
    X: Presence,
    Z: Presence,
> HasExtraKeys for MultiheadAttention<D, H, K, V, E, B, X, Z>
{
    type Learned = MultiheadAttention<D, H, K, V, E, B, With, Z>;
    type Zeros = MultiheadAttention<D, H, K, V, E, B, X, With>;
}
