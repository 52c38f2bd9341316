//! The keys and values of the steps that attention has seen.

use rand::Rng;

use crate::nn::{Init, Module, State, Visitor, VisitorMut};
use crate::ops::sequence::cache::{Append, PartialAttention};
use crate::shape::{CacheOf, Dim, Dyn, Shape, StaticShape};
use crate::tensor::{Array, Axes, RawTensor, Scalar};
use crate::{AttentionMask, DType, DynTensor, Error, Float, Result, Tensor, runtime};

/// The keys and values of earlier steps, `[batch, heads, most steps, width]`, for one attention layer.
///
/// New steps are written in place, and attention reads only those that it has. It is made of [`State`]s, so a plan has a cache of its
/// own. The attention layers take it in `forward_cached`, and [`attend`](Self::attend) serves any other.
///
/// ```
/// use shapewise::prelude::*;
///
/// let attention = MultiheadAttention::<32, 4>::init(&mut StdRng::seed_from_u64(0));
/// let (cache, causal) = (KvCache::<s![1, 4, 100, 8]>::default(), AttentionMask::causal());
/// let x = Tensor::<s![1, 6, 32]>::from_fn(|at| (at as f32).sin());
///
/// let _prompt = attention.forward_cached(x.narrow::<1, 5>(0), &causal, &cache);
/// let next = attention.forward_cached(x.narrow::<1, 1>(5), &causal, &cache);
/// assert_close!(next, attention.forward((x, &causal)).narrow::<1, 1>(5));
/// assert_eq!(cache.filled().item(), 6);
/// ```
///
/// A mask's keys are all the steps that the cache has room for. No gradient flows through it.
#[derive(Clone, Debug)]
#[doc(alias = "past_key_values", alias = "StaticCache")]
pub struct KvCache<S, E = f32> {
    keys: State<S, E>,
    values: State<S, E>,
    filled: State<(), i64>,
    sizes: Axes,
}

fn count(number: usize) -> Result<RawTensor> {
    Array::repeat(DType::I64, Scalar::Int(number as i64), Axes::default()).map(RawTensor::from)
}

impl<S: Shape, E: Float> KvCache<S, E> {
    /// An empty cache of this `shape`, for one that has `Dyn` sizes. It takes its memory when it is first used.
    #[track_caller]
    pub fn new(shape: S) -> Self {
        const { assert!(S::SIZES.len() == 4, "a cache is [batch, heads, steps, width]") };
        let sizes: Axes = shape.sizes().as_ref().iter().copied().collect();
        let state = |name| {
            State::new(Tensor::from_op(
                Array::repeat(E::DTYPE, Scalar::Int(0), sizes).map(RawTensor::from),
            ))
            .with_name(name)
        };
        Self {
            keys: state("keys"),
            values: state("values"),
            filled: State::default().with_name("filled"),
            sizes,
        }
    }

    /// How many steps it has.
    pub fn filled(&self) -> Tensor<(), i64> {
        self.filled.get()
    }

    /// The positions that so many new `steps` would have. Ask before they are added.
    #[track_caller]
    #[doc(alias = "position_ids", alias = "cache_position")]
    pub fn positions<T: Dim>(&self, steps: T) -> Tensor<(T,), i64> {
        Tensor::of(self.next_positions(steps.size()))
    }

    pub(super) fn next_positions(&self, steps: usize) -> Result<DynTensor<i64>> {
        self.filled().as_dyn().broadcast(&[steps])? + (0..steps as i64).collect::<DynTensor<i64>>()
    }

    /// The most steps that it can have.
    pub fn capacity(&self) -> usize {
        self.sizes[2]
    }

    /// Empties it, and keeps its memory.
    pub fn reset(&self) {
        self.filled.reset();
    }

    /// Adds the `keys` and `values` of some new steps, and is then [`Tensor::attention`] of their `queries` to all that it has.
    ///
    /// # Panics
    /// If it has no room for them, or the mask or `Dyn` sizes do not fit. It is then as it was.
    #[track_caller]
    pub fn attend<B: Dim, H: Dim, G: Dim, T: Dim, W: Dim>(
        &self,
        queries: &Tensor<(B, H, T, W), E>,
        keys: &Tensor<(B, G, T, W), E>,
        values: &Tensor<(B, G, T, W), E>,
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Tensor<(B, H, T, W), E>
    where
        S: CacheOf<B, G, W>,
    {
        Tensor::from_op(self.apply(
            [queries.raw(), keys.raw(), values.raw()].map(RawTensor::clone),
            &mask.for_scores::<(B, H, T, Dyn)>(),
            scale,
        ))
    }

    /// Fails unless it has room for so many more `steps`, and returns how many it has. In a trace, those are the example's.
    pub(super) fn check_room(&self, steps: usize) -> Result<usize> {
        let filled = self.filled().raw().array.strided::<i64>()[0];
        let reason = || {
            format!(
                "the cache has {filled} of its {} steps, and no room for {steps} more",
                self.capacity()
            )
        };
        runtime::Append { size: self.capacity(), new: steps, inner: 1 }
            .room(filled, steps)
            .map_err(|_| Error::op("attention", &[], reason()))
    }

    pub(super) fn apply(
        &self,
        [queries, keys, values]: [RawTensor; 3],
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Result<RawTensor> {
        let (sizes, steps, filled) =
            (queries.sizes(), queries.sizes()[2], self.filled().into_raw());
        if [keys.sizes(), values.sizes(), sizes.with(1, self.sizes[1])]
            != [self.sizes.with(2, steps); 3]
        {
            return Err(Error::op(
                "attention",
                &[&sizes, &keys.sizes(), &values.sizes()],
                format!("they do not fit a cache of {:?}", self.sizes),
            ));
        }
        self.check_room(steps)?;
        // Nothing counts until the last line.
        for (state, new) in [(&self.keys, keys), (&self.values, values)] {
            state.update(|old| {
                RawTensor::apply(Append { axis: 2 }, [old, new, filled.clone(), count(steps)?])
            })?;
        }
        let (all, scale) = (
            [queries, self.keys.get().into_raw(), self.values.get().into_raw()],
            scale.unwrap_or((sizes[3] as f64).sqrt().recip()),
        );
        let ((op, mut inputs), total) = (mask.prepare(scale, all, 0)?, filled.add(count(steps)?)?);
        inputs.splice(3..3, [count(steps)?, total.clone()]);
        let mixed =
            RawTensor::apply(PartialAttention { scale: op.scale, causal: op.causal }, inputs)?;
        self.filled.set(Tensor::from_raw(total));
        Ok(mixed)
    }
}

/// Empty.
impl<S: StaticShape, E: Float> Default for KvCache<S, E> {
    fn default() -> Self {
        Self::new(S::default())
    }
}

impl<S: Shape, E: Float> Module for KvCache<S, E> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        [&self.keys as &dyn Module, &self.values, &self.filled]
            .into_iter()
            .for_each(|state| state.visit(visitor));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        [&mut self.keys as &mut dyn Module, &mut self.values, &mut self.filled]
            .into_iter()
            .for_each(|state| state.visit_mut(visitor));
    }

    fn is_layer(&self) -> bool {
        false
    }
}

impl<S: StaticShape, E: Float> Init for KvCache<S, E> {
    fn init<R: Rng + ?Sized>(_: &mut R) -> Self {
        Self::default()
    }
}
