//! Rotary position embeddings.

use std::f64::consts::TAU;
use std::ops::Range;

use crate::nn::module::settings::{positive, settings};
use crate::nn::{Forward, KvCache, Module};
use crate::shape::assert_layout::heads_before_steps;
use crate::shape::{Dim, Matrices, Meet, Shape};
use crate::{DynTensor, Float, Result, Tensor};

/// Rotary position embeddings, for queries and keys of `[.., steps, width]`. It has no parameters.
///
/// It turns each pair of features by its step's position times `base^(-2i / width)`. As in transformers' Llama, feature `i` is paired with
/// `i + width / 2`. `forward` counts the steps from 0.
///
/// ```
/// use shapewise::prelude::*;
///
/// let (rotary, keys) = (Rotary::default().with_base(500_000.0), Tensor::<s![2, 4, 5, 16]>::ones());
/// let newest = rotary.forward_from(keys.narrow::<2, 1>(4), 4);
/// assert!(newest.equal(&rotary.forward(keys).narrow::<2, 1>(4)));
/// ```
///
/// # Panics
/// Its methods panic if the features to turn are an odd number.
#[derive(Module, Clone, Copy, Debug)]
#[doc(alias = "RoPE", alias = "RotaryEmbedding", alias = "apply_rotary_pos_emb")]
pub struct Rotary {
    #[module(skip, init = Self::default().base)]
    base: f64,
    #[module(skip, init = Self::default().fraction)]
    fraction: f64,
    #[module(skip)]
    interleaved: bool,
    #[module(skip, init = Self::default().scale)]
    scale: f64,
    /// Frequencies under the first are divided by the scale, and those over the second are kept.
    #[module(skip)]
    band: Option<[f64; 2]>,
}

impl Default for Rotary {
    fn default() -> Self {
        Self { base: 10_000.0, fraction: 1.0, interleaved: false, scale: 1.0, band: None }
    }
}

impl Rotary {
    settings! {
        /// Sets the base of its frequencies. The default is 10,000.
        #[doc(alias = "rope_theta")]
        with_base(base: f64): positive;
        /// Sets the share of the features that it turns, which are the first. The default is all.
        #[doc(alias = "partial_rotary_factor")]
        with_fraction(fraction: f64): fraction;
        /// Sets whether neighbouring features are paired, as in GPT-J and Meta's own weights. By default they are not.
        with_interleaved(interleaved: bool);
        /// Sets what the frequencies are divided by, for a longer context. The default is 1.
        #[doc(alias = "rope_scaling")]
        with_scale(scale: f64): positive;
    }

    /// Scales only the low frequencies, as Llama 3 does. These are its `low_freq_factor`, `high_freq_factor` and `original_max_position_embeddings`.
    ///
    /// # Panics
    /// Unless `0 < low < high`, and the context is over 0.
    #[must_use]
    #[track_caller]
    pub fn with_scaled_band(self, low: f64, high: f64, context: usize) -> Self {
        positive("difference of the two factors", high - positive("low factor", low));
        let context = positive("context", context as f64);
        Self { band: Some([low, high].map(|turns| turns * TAU / context)), ..self }
    }

    fn frequencies(&self, x: &DynTensor<impl Float>) -> Result<Vec<f64>> {
        let (_, [_, width]) = x.matrices("rotary")?;
        let turned = (width as f64 * self.fraction) as usize;
        if !turned.is_multiple_of(2) {
            return x.raw.refuse("rotary", format!("{turned} features do not make pairs"));
        }
        let frequency = |pair: usize| {
            let plain = self.base.powf(-2.0 * pair as f64 / turned as f64);
            let kept =
                self.band.map_or(0.0, |[low, high]| ((plain - low) / (high - low)).clamp(0.0, 1.0));
            plain * (kept + (1.0 - kept) / self.scale)
        };
        Ok((0..turned / 2).map(frequency).collect())
    }

    /// By the cosines and sines of `[steps, pairs]` angles.
    fn turn<E: Float>(
        &self,
        x: &DynTensor<E>,
        cos: &DynTensor<E>,
        sin: &DynTensor<E>,
    ) -> Result<DynTensor<E>> {
        let pairs = cos.sizes()[1];
        let part = |at: usize| match self.interleaved {
            true => x.slice(-1, at.min(2 * pairs)..2 * pairs)?.step_by(-1, 2),
            false => x.narrow(-1, at * pairs, pairs),
        };
        let (a, b) = (part(0)?, part(1)?);
        let (cos, sin) = (cos.broadcast(a.sizes())?, sin.broadcast(a.sizes())?);
        let mut parts = vec![((&a * &cos)? - (&b * &sin)?)?, ((b * cos)? + (a * sin)?)?];
        if self.interleaved {
            parts = vec![DynTensor::stack(&parts, -1)?.flatten_from(-2)?];
        }
        parts
            .extend(Some(x.slice(-1, 2 * pairs..)?).filter(|rest| rest.sizes().last() != Some(&0)));
        DynTensor::concat(&parts, -1)
    }

    /// The cosines and sines for `x` at these `positions`. The angles are in `f64`, as in `f32` they would be off by a hundredth at position 100,000.
    fn tables<E: Float>(
        &self,
        x: &DynTensor<E>,
        positions: Range<usize>,
    ) -> Result<[DynTensor<E>; 2]> {
        let (frequencies, steps) = (self.frequencies(x)?, positions.len());
        let angles = positions.flat_map(|position| {
            frequencies.iter().map(move |own| (position as f64 * own).sin_cos())
        });
        let (sin, cos) = angles.map(|(sin, cos)| (E::from_f64(sin), E::from_f64(cos))).unzip();
        let table = |values| DynTensor::from_vec(&[steps, frequencies.len()], values);
        Ok([table(cos)?, table(sin)?])
    }

    pub(super) fn apply<E: Float>(&self, x: &DynTensor<E>, start: usize) -> Result<DynTensor<E>> {
        let [cos, sin] = self.tables(x, start..start.saturating_add(x.size(-2)?))?;
        self.turn(x, &cos, &sin)
    }

    /// For the steps that come after those of a `cache`.
    pub(super) fn after<E: Float>(
        &self,
        x: &DynTensor<E>,
        cache: &KvCache<impl Shape, E>,
    ) -> Result<DynTensor<E>> {
        let (start, positions) =
            (cache.check_room(x.size(-2)?)?, cache.next_positions(x.size(-2)?)?);
        if !positions.raw.is_traced() {
            return self.apply(x, start);
        }
        // A run that goes past them fails in the cache, which says why.
        let positions = positions.clamp_max(cache.capacity() as i64 - 1)?;
        let [cos, sin] = self.tables(x, 0..cache.capacity())?;
        self.turn(x, &cos.index_select(0, &positions)?, &sin.index_select(0, &positions)?)
    }

    /// `forward` for the steps that come after those of a `cache`, before they are added to it.
    ///
    /// # Panics
    /// If the cache has no room for them.
    #[track_caller]
    pub fn forward_cached<S: Matrices, E: Float>(
        &self,
        x: Tensor<S, E>,
        cache: &KvCache<impl Shape, E>,
    ) -> Tensor<S, E> {
        const { heads_before_steps::<S>() };
        Tensor::of(self.after(x.as_dyn(), cache))
    }

    /// `forward` for steps whose positions count from `start`, as after a cache of that many.
    #[track_caller]
    pub fn forward_from<S: Matrices, E: Float>(
        &self,
        x: Tensor<S, E>,
        start: usize,
    ) -> Tensor<S, E> {
        const { heads_before_steps::<S>() };
        Tensor::of(self.apply(x.as_dyn(), start))
    }

    /// `forward` with a position for each step, which can be an input of a plan. Its angles are in the element's own precision.
    #[track_caller]
    #[doc(alias = "position_ids")]
    pub fn forward_at<S: Matrices<Rows: Meet<T>>, T: Dim, E: Float>(
        &self,
        x: Tensor<S, E>,
        positions: &Tensor<(T,), i64>,
    ) -> Tensor<S, E> {
        const { heads_before_steps::<S>() };
        let (x, positions) = (x.as_dyn(), positions.as_dyn());
        Tensor::of(self.frequencies(x).and_then(|frequencies| {
            if positions.len() != x.size(-2)? {
                return x.raw.refuse_with(&positions.raw, "rotary", "each step needs one position");
            }
            let angles = positions
                .cast::<E>()?
                .outer(&frequencies.into_iter().map(E::from_f64).collect())?;
            self.turn(x, &angles.clone().cos()?, &angles.sin()?)
        }))
    }
}

impl<S: Matrices, E: Float> Forward<Tensor<S, E>> for Rotary {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        self.forward_from(x, 0)
    }
}
