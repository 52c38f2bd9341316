//! Attention with several heads.

use std::marker::PhantomData;

use rand::Rng;

use crate::error::or_panic;
use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::param::uniform;
use crate::nn::{Dropout, Forward, Init, KvCache, Linear, Module, Param, Presence, With, Without};
use crate::shape::{
    AttentionInput, CacheOf, Const, Dyn, KeysOf, MemoryInput, Product, Quotient, SequenceInput,
    Shape, StaticDim,
};
use crate::tensor::RawTensor;
use crate::{AttentionMask, DynTensor, Float, Result, Tensor};

type Thrice<const D: usize> = Product<Const<3>, Const<D>>;
type Matrix<R, const C: usize, E> = Option<Param<(R, Const<C>), E>>;
/// The scores of the queries `Q` and the keys `K`, as far as their names go.
pub(super) type Scores<Q, K, const D: usize, const KEYS: usize> = (
    <Q as SequenceInput<D>>::Batch,
    Dyn,
    <Q as SequenceInput<D>>::Steps,
    <K as SequenceInput<KEYS>>::Steps,
);
type Extra<const D: usize, E> = Param<(Const<1>, Const<1>, Const<D>), E>;

/// Attention of `[batch, queries, D]` in `HEADS` heads, to keys of `KEYS` features with values of `VALUES`.
///
/// `forward` is self-attention, of a tensor or of a pair with an [`AttentionMask`]. The batch comes first, as
/// with PyTorch's `batch_first=True`. The parameters are PyTorch's: `in_proj_weight`, or `q_proj_weight` and its
/// like if the three widths differ. See also [`WithBiasKv`](crate::nn::WithBiasKv) and
/// [`WithZeroAttention`](crate::nn::WithZeroAttention).
///
/// ```
/// use shapewise::prelude::*;
///
/// let attention = MultiheadAttention::<64, 4>::init(&mut StdRng::seed_from_u64(0));
/// let (x, memory) = (Tensor::<s![2, 5, 64]>::ones(), Tensor::<s![2, 9, 64]>::ones());
/// let y: Tensor<s![2, 5, 64]> = attention.forward((x.clone(), &AttentionMask::causal()));
///
/// let (y, weights) = attention.attend_with_weights(&x, &memory, &memory, &AttentionMask::default());
/// let _: Tensor<s![2, 4, 5, 9]> = weights;
/// ```
///
/// # Panics
/// Its methods panic if the mask or `Dyn` sizes do not fit.
#[derive(Module, Clone, Debug)]
pub struct MultiheadAttention<
    const D: usize,
    const HEADS: usize,
    const KEYS: usize = D,
    const VALUES: usize = D,
    E: Float = f32,
    B: Presence = With,
    X: Presence = Without,
    Z: Presence = Without,
> {
    #[module(init = |rng| Self::IS_PACKED.then(|| xavier(rng)))]
    in_proj_weight: Matrix<Thrice<D>, D, E>,
    #[module(init = |rng| (!Self::IS_PACKED).then(|| xavier(rng)))]
    q_proj_weight: Matrix<Const<D>, D, E>,
    #[module(init = |rng| (!Self::IS_PACKED).then(|| xavier(rng)))]
    k_proj_weight: Matrix<Const<D>, KEYS, E>,
    #[module(init = |rng| (!Self::IS_PACKED).then(|| xavier(rng)))]
    v_proj_weight: Matrix<Const<D>, VALUES, E>,
    #[module(init = B::make(|| Param::new(Tensor::zeros())))]
    in_proj_bias: B::Of<Param<(Thrice<D>,), E>>,
    #[module(init = |rng| X::make(|| extra(rng)))]
    bias_k: X::Of<Extra<D, E>>,
    #[module(init = |rng| X::make(|| extra(rng)))]
    bias_v: X::Of<Extra<D, E>>,
    /// What mixes the heads' results.
    #[module(init = |rng| Linear { bias: B::make(|| Param::new(Tensor::zeros())), ..Init::init(rng) })]
    pub out_proj: Linear<D, D, E, B>,
    #[module(flatten, rate = 0.0)]
    dropout: Dropout,
    #[module(skip)]
    zeros: PhantomData<Z>,
}

fn xavier<R: StaticDim, const C: usize, E: Float>(
    rng: &mut (impl Rng + ?Sized),
) -> Param<(R, Const<C>), E> {
    Param::new(uniform((6.0 / (R::default().size() + C) as f64).sqrt(), rng))
}

fn extra<const D: usize, E: Float>(rng: &mut (impl Rng + ?Sized)) -> Extra<D, E> {
    Param::new(Tensor::randn(rng) * E::from_f64((D as f64).sqrt().recip()))
}

impl<
    const D: usize,
    const HEADS: usize,
    const KEYS: usize,
    const VALUES: usize,
    E: Float,
    B: Presence,
    X: Presence,
    Z: Presence,
> MultiheadAttention<D, HEADS, KEYS, VALUES, E, B, X, Z>
{
    const IS_PACKED: bool = KEYS == D && VALUES == D;

    /// Sets the rate of the [`Dropout`] of its weights. The default is 0.
    ///
    /// # Panics
    /// Unless it is from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, rate: f64) -> Self {
        Self { dropout: self.dropout.with_rate(rate), ..self }
    }

    /// The attention of `queries` to `keys`, `[batch, keys, KEYS]`, with their `values`, `[batch, keys, VALUES]`.
    #[track_caller]
    pub fn attend<Q, K, V>(
        &self,
        queries: &Tensor<Q, E>,
        keys: &Tensor<K, E>,
        values: &Tensor<V, E>,
        mask: &AttentionMask,
    ) -> Tensor<Q, E>
    where
        Q: AttentionInput<D, HEADS>,
        K: MemoryInput<Q::Batch, KEYS, Steps: KeysOf<V::Steps>>,
        V: MemoryInput<Q::Batch, VALUES>,
    {
        let ((), (), ()) = (Q::CHECK, K::CHECK, V::CHECK);
        let mask = &mask.for_scores::<Scores<Q, K, D, KEYS>>();
        Tensor::from_op(
            self.across([queries.raw(), keys.raw(), values.raw()], mask, false).map(|(y, _)| y),
        )
    }

    /// [`attend`](Self::attend), and each head's weights, `[batch, HEADS, queries, keys]`. PyTorch's default
    /// is their `mean_axis::<1>()`.
    #[track_caller]
    #[doc(alias = "need_weights")]
    #[expect(clippy::type_complexity, reason = "it shows the weights' shape")]
    pub fn attend_with_weights<Q, K, V>(
        &self,
        queries: &Tensor<Q, E>,
        keys: &Tensor<K, E>,
        values: &Tensor<V, E>,
        mask: &AttentionMask,
    ) -> (
        Tensor<Q, E>,
        Tensor<(Q::Batch, Const<HEADS>, Q::Steps, Z::OneMore<X::OneMore<K::Steps>>), E>,
    )
    where
        Q: AttentionInput<D, HEADS>,
        K: MemoryInput<Q::Batch, KEYS, Steps: KeysOf<V::Steps>>,
        V: MemoryInput<Q::Batch, VALUES>,
    {
        let ((), (), ()) = (Q::CHECK, K::CHECK, V::CHECK);
        let mask = &mask.for_scores::<Scores<Q, K, D, KEYS>>();
        let (y, weights) =
            or_panic(self.across([queries.raw(), keys.raw(), values.raw()], mask, true));
        (Tensor::from_raw(y), Tensor::from_raw(weights.expect("they were asked for")))
    }

    /// The queries, keys and values of self-attention, from one product.
    fn projections(&self, x: &RawTensor) -> Result<Option<[RawTensor; 3]>> {
        let Some(weight) = self.in_proj_weight.as_ref().filter(|_| x.sizes()[2] == D) else {
            return Ok(None);
        };
        let all = x
            .clone()
            .linear(weight.raw().clone(), raw_of::<B, _, _>(&self.in_proj_bias).cloned())?;
        let part = |index: usize| all.clone().narrow("", 2, index * D, D);
        Ok(Some([part(0)?, part(1)?, part(2)?]))
    }

    pub(crate) fn within(&self, x: RawTensor, mask: &AttentionMask) -> Result<RawTensor> {
        match self.projections(&x)? {
            Some(all) => self.mix(all, mask, false),
            None => self.across([&x; 3], mask, false),
        }
        .map(|(y, _)| y)
    }

    pub(crate) fn across(
        &self,
        given: [&RawTensor; 3],
        mask: &AttentionMask,
        with_weights: bool,
    ) -> Result<(RawTensor, Option<RawTensor>)> {
        let [queries, keys, values] = given.map(RawTensor::sizes);
        if queries[2] != D
            || *keys != [queries[0], keys[1], KEYS]
            || *values != [queries[0], keys[1], VALUES]
        {
            let reason = format!(
                "they must be [batch, queries, {D}], [batch, keys, {KEYS}] and [batch, keys, {VALUES}]"
            );
            return Err(crate::Error::op("attention", &[&queries, &keys, &values], reason));
        }
        let projected = |index: usize, own: Option<&RawTensor>| {
            let part = |all: &RawTensor| all.clone().narrow("", 0, index * D, D);
            let weight = match &self.in_proj_weight {
                Some(all) => part(all.raw())?,
                None => own.expect("there are three weights, or one").clone(),
            };
            given[index]
                .clone()
                .linear(weight, raw_of::<B, _, _>(&self.in_proj_bias).map(part).transpose()?)
        };
        let projections = [
            projected(0, self.q_proj_weight.as_ref().map(|own| own.raw()))?,
            projected(1, self.k_proj_weight.as_ref().map(|own| own.raw()))?,
            projected(2, self.v_proj_weight.as_ref().map(|own| own.raw()))?,
        ];
        self.mix(projections, mask, with_weights)
    }

    fn mix(
        &self,
        [queries, keys, values]: [RawTensor; 3],
        mask: &AttentionMask,
        with_weights: bool,
    ) -> Result<(RawTensor, Option<RawTensor>)> {
        let (sizes, drops) = (queries.sizes(), self.dropout.drops(&queries));
        let by_head = |x: RawTensor| {
            x.clone().reshape(&[sizes[0], x.sizes()[1], HEADS, D / HEADS])?.transpose(1, 2)
        };
        let extended = |x: RawTensor, learnt: Option<&RawTensor>| {
            let zeros = Z::IS_PRESENT.then(|| Tensor::<(Const<D>,), E>::zeros().into_raw());
            let extras = learnt
                .cloned()
                .into_iter()
                .chain(zeros)
                .map(|extra| extra.broadcast(&[sizes[0], 1, D]));
            by_head(RawTensor::concat(
                [Ok(x)].into_iter().chain(extras).collect::<Result<_>>()?,
                1,
            )?)
        };
        let heads = [
            by_head(queries)?,
            extended(keys, raw_of::<X, _, _>(&self.bias_k))?,
            extended(values, raw_of::<X, _, _>(&self.bias_v))?,
        ];
        let extras = usize::from(X::IS_PRESENT) + usize::from(Z::IS_PRESENT);
        let (op, inputs) = mask.prepare(((D / HEADS) as f64).sqrt().recip(), heads, extras)?;
        let (mixed, weights) = if with_weights || drops {
            let weights = self.dropout.apply(op.weights(&inputs)?)?;
            (weights.clone().matmul(inputs[2].clone())?, Some(weights))
        } else {
            (op.apply(inputs)?, None)
        };
        Ok((self.out_proj.apply(mixed.transpose(1, 2)?.reshape(&sizes)?)?, weights))
    }
}

impl<
    S: AttentionInput<D, HEADS>,
    const D: usize,
    const HEADS: usize,
    E: Float,
    B: Presence,
    X: Presence,
    Z: Presence,
> Forward<(Tensor<S, E>, &AttentionMask)> for MultiheadAttention<D, HEADS, D, D, E, B, X, Z>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, (x, mask): (Tensor<S, E>, &AttentionMask)) -> Self::Output {
        let () = S::CHECK;
        Tensor::from_op(self.within(x.into_raw(), &mask.for_scores::<Scores<S, S, D, D>>()))
    }
}

impl<
    S: AttentionInput<D, HEADS>,
    const D: usize,
    const HEADS: usize,
    E: Float,
    B: Presence,
    X: Presence,
    Z: Presence,
> Forward<Tensor<S, E>> for MultiheadAttention<D, HEADS, D, D, E, B, X, Z>
{
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        self.forward((x, &AttentionMask::default()))
    }
}

/// The width of each of `ALL` heads.
pub(super) type HeadWidth<const D: usize, const ALL: usize> = Quotient<Const<D>, Const<ALL>>;

/// The scores of the queries `Q` and the keys of a cache, as far as their names go.
pub(super) type CachedScores<Q, const D: usize> =
    (<Q as SequenceInput<D>>::Batch, Dyn, <Q as SequenceInput<D>>::Steps, Dyn);

impl<const D: usize, const HEADS: usize, E: Float, B: Presence>
    MultiheadAttention<D, HEADS, D, D, E, B>
{
    /// Self-attention of some new steps, to themselves and to those in the `cache`, which it adds them to. It has no dropout.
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
        let () = S::CHECK;
        Tensor::from_op(self.cached(x.into_raw(), &mask.for_scores::<CachedScores<S, D>>(), cache))
    }

    pub(super) fn cached(
        &self,
        x: RawTensor,
        mask: &AttentionMask,
        cache: &KvCache<impl Shape, E>,
    ) -> Result<RawTensor> {
        let Some(all) = self.projections(&x)? else {
            return x.refuse("attention", format!("it must have {D} features"));
        };
        let [queries, keys, values] =
            all.map(|own| DynTensor::<E>::from_raw(own).split_heads(HEADS).map(|own| own.raw));
        let mixed = cache.apply([queries?, keys?, values?], mask, None)?;
        self.out_proj.apply(DynTensor::<E>::from_raw(mixed).merge_heads()?.raw)
    }
}
