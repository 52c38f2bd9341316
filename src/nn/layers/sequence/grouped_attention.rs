//! Self-attention whose heads share their keys and values in groups.

use super::attention::{CachedScores, HeadWidth, Scores};
use crate::nn::layers::options::exact::Whole;
use crate::nn::module::settings::settings;
use crate::nn::{Forward, KvCache, Linear, LinearOf, Module, Presence, Rotary, With};
use crate::shape::{CacheOf, Const, Product, Quotient, SequenceInput};
use crate::tensor::RawTensor;
use crate::{AttentionMask, DynTensor, Float, Result, Tensor};

type Shared<const D: usize, const HEADS: usize, const KV_HEADS: usize> =
    Product<Const<KV_HEADS>, Quotient<Const<D>, Const<HEADS>>>;

/// Self-attention of `[batch, steps, D]` in `HEADS` heads, which share `KV_HEADS` heads of keys and values.
///
/// `forward` takes a tensor, or a pair with an [`AttentionMask`]. With [`NoBias`](crate::nn::NoBias), a [`Rotary`] and a causal mask,
/// it is Llama's `self_attn`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let attention = GroupedQueryAttention::<64, 8, 2>::init(&mut StdRng::seed_from_u64(0)).with_rotary(Rotary::default());
/// let y: Tensor<s![2, 5, 64]> = attention.forward((Tensor::<s![2, 5, 64]>::ones(), &AttentionMask::causal()));
/// ```
///
/// # Panics
/// `forward` panics if the mask or `Dyn` sizes do not fit.
#[derive(Module, Clone, Debug)]
#[doc(alias = "GQA", alias = "LlamaAttention", alias = "enable_gqa")]
pub struct GroupedQueryAttention<
    const D: usize,
    const HEADS: usize,
    const KV_HEADS: usize,
    E: Float = f32,
    B: Presence = With,
> {
    /// What makes the queries.
    pub q_proj: Linear<D, D, E, B>,
    /// What makes the keys.
    pub k_proj: LinearOf<Const<D>, Shared<D, HEADS, KV_HEADS>, E, B>,
    /// What makes the values.
    pub v_proj: LinearOf<Const<D>, Shared<D, HEADS, KV_HEADS>, E, B>,
    /// What mixes the heads' results.
    pub o_proj: Linear<D, D, E, B>,
    #[module(skip)]
    rotary: Option<Rotary>,
    #[module(flatten)]
    group: Whole<Quotient<Const<HEADS>, Const<KV_HEADS>>>,
}

impl<const D: usize, const HEADS: usize, const KV_HEADS: usize, E: Float, B: Presence>
    GroupedQueryAttention<D, HEADS, KV_HEADS, E, B>
{
    settings! {
        /// Sets what turns the queries and keys by their positions. By default nothing does.
        with_rotary(rotary: Rotary);
    }

    /// The queries, keys and values in their heads. `turn` gives the first two their positions.
    fn heads(
        &self,
        x: RawTensor,
        turn: impl Fn(&Rotary, &DynTensor<E>) -> Result<DynTensor<E>>,
    ) -> Result<[DynTensor<E>; 3]> {
        let heads = |x: RawTensor, count| DynTensor::<E>::from_raw(x).split_heads(count);
        let turned =
            |x: DynTensor<E>| self.rotary.map_or(Ok(x.clone()), |rotary| turn(&rotary, &x));
        let queries = turned(heads(self.q_proj.apply(x.clone())?, HEADS)?)?;
        let keys = turned(heads(self.k_proj.apply(x.clone())?, KV_HEADS)?)?;
        Ok([queries, keys, heads(self.v_proj.apply(x)?, KV_HEADS)?])
    }

    fn apply(&self, x: RawTensor, mask: &AttentionMask) -> Result<RawTensor> {
        let [queries, keys, values] = self.heads(x, |rotary, x| rotary.apply(x, 0))?;
        self.o_proj.apply(queries.attention(&keys, &values, mask, None)?.merge_heads()?.raw)
    }

    /// `forward` for some new steps, which also attend to those in the `cache` and are added to it. Their positions follow those.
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
        S: SequenceInput<D>,
        C: CacheOf<S::Batch, Const<KV_HEADS>, HeadWidth<D, HEADS>>,
    {
        let ((), mask) = (S::CHECK, mask.for_scores::<CachedScores<S, D>>());
        let mixed = self
            .heads(x.into_raw(), |rotary, x| rotary.after(x, cache))
            .and_then(|all| cache.apply(all.map(|own| own.raw), &mask, None));
        Tensor::from_op(mixed.and_then(|mixed| {
            self.o_proj.apply(DynTensor::<E>::from_raw(mixed).merge_heads()?.raw)
        }))
    }
}

impl<
    S: SequenceInput<D>,
    const D: usize,
    const HEADS: usize,
    const KV_HEADS: usize,
    E: Float,
    B: Presence,
> Forward<(Tensor<S, E>, &AttentionMask)> for GroupedQueryAttention<D, HEADS, KV_HEADS, E, B>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, (x, mask): (Tensor<S, E>, &AttentionMask)) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(self.apply(x.into_raw(), &mask.for_scores::<Scores<S, S, D, D>>()))
    }
}

impl<
    S: SequenceInput<D>,
    const D: usize,
    const HEADS: usize,
    const KV_HEADS: usize,
    E: Float,
    B: Presence,
> Forward<Tensor<S, E>> for GroupedQueryAttention<D, HEADS, KV_HEADS, E, B>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        self.forward((x, &AttentionMask::default()))
    }
}
