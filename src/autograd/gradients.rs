//! The result of a backward pass.

use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, Mul, MulAssign};

use crate::error::or_panic;
use crate::shape::Shape;
use crate::tensor::{Axes, NodeId, RawTensor};
use crate::{DType, DynTensor, Inexact, Result, Tensor, no_grad};

/// The gradients that [`backward`](Tensor::backward) found, by parameter or tracked tensor.
///
/// They are a value: nothing accumulates behind your back, and there is nothing to zero. Add them
/// with `+` to accumulate over batches, and scale them with `*`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let x = Tensor::from([3.0_f32, 4.0]).tracked();
/// let loss = (&x * &x).sum();
/// let mut mean = (loss.backward() + loss.backward()) * 0.5;
/// assert_eq!(mean.clip_norm(1.0), 10.0);
/// assert!((mean.norm() - 1.0).abs() < 1e-6);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    by_tensor: BTreeMap<NodeId, RawTensor>,
}

impl Gradients {
    pub(super) fn new(by_tensor: BTreeMap<NodeId, RawTensor>) -> Self {
        Self { by_tensor }
    }

    pub(crate) fn of(&self, tensor: &RawTensor) -> Option<&RawTensor> {
        self.by_tensor.get(&tensor.leaf_id()?)
    }

    /// The gradient for a parameter or a [`tracked`](Tensor::tracked) tensor.
    ///
    /// `None` if the loss does not depend on it, or if it is neither.
    pub fn get<S: Shape, E: Inexact>(&self, tensor: &Tensor<S, E>) -> Option<Tensor<S, E>> {
        self.of(tensor.raw()).cloned().map(Tensor::from_raw)
    }

    /// [`get`](Self::get) for a [`DynTensor`].
    pub fn get_dyn<E: Inexact>(&self, tensor: &DynTensor<E>) -> Option<DynTensor<E>> {
        self.of(&tensor.raw).cloned().map(DynTensor::from_raw)
    }

    /// Takes out the gradient for `tensor`, so that it no longer counts in the [norm](Self::norm).
    pub fn remove<S: Shape, E: Inexact>(&mut self, tensor: &Tensor<S, E>) -> Option<Tensor<S, E>> {
        self.by_tensor.remove(&tensor.raw().leaf_id()?).map(Tensor::from_raw)
    }

    /// How many tensors have a gradient.
    pub fn len(&self) -> usize {
        self.by_tensor.len()
    }

    /// Whether no tensor has a gradient.
    pub fn is_empty(&self) -> bool {
        self.by_tensor.is_empty()
    }

    pub(crate) fn contains(&self, id: NodeId) -> bool {
        self.by_tensor.contains_key(&id)
    }

    /// The Euclidean norm of all gradients together, those of tracked inputs included.
    #[track_caller]
    pub fn norm(&self) -> f64 {
        self.norm_among(&self.ids())
    }

    /// Scales the gradients down so that their [`norm`](Self::norm) is at most `max_norm`, and
    /// returns what it was. [`clip_norm_of`](Self::clip_norm_of) does so for one model's.
    ///
    /// # Panics
    /// If `max_norm` is negative or NaN.
    #[track_caller]
    pub fn clip_norm(&mut self, max_norm: f64) -> f64 {
        self.clip_norm_among(&self.ids(), max_norm)
    }

    fn ids(&self) -> Vec<NodeId> {
        self.by_tensor.keys().copied().collect()
    }

    #[track_caller]
    pub(crate) fn norm_among(&self, ids: &[NodeId]) -> f64 {
        let norm = |gradient: RawTensor| -> Result<f64> {
            let axes = Axes::in_order(gradient.rank());
            Ok(gradient.norm_keep(axes, 2.0)?.read("Gradients::norm").scalar(&[]).as_f64())
        };
        // An exploding gradient is the one to clip, and its norm can overflow `f32`.
        let exact = |gradient: RawTensor| match gradient.dtype() {
            complex if complex.is_complex() => norm(gradient.magnitude()?.cast(DType::F64)?),
            half if half.size() == 2 => norm(gradient.cast(DType::F32)?),
            _ => match norm(gradient.clone())? {
                f64::INFINITY => norm(gradient.cast(DType::F64)?),
                finite => Ok(finite),
            },
        };
        let mut chosen = ids.iter().filter_map(|id| self.by_tensor.get(id).cloned());
        or_panic(no_grad(|| {
            chosen.try_fold(0.0_f64, |total, gradient| Ok(total.hypot(exact(gradient)?)))
        }))
    }

    #[track_caller]
    pub(crate) fn clip_norm_among(&mut self, ids: &[NodeId], max_norm: f64) -> f64 {
        assert!(max_norm >= 0.0, "clip_norm: the largest norm must be 0 or more, not {max_norm}");
        let norm = self.norm_among(ids);
        let factor = max_norm / (norm + 1e-6);
        // `f32` holds so small a factor only as its root, taken twice.
        let factors = if factor < 1e-30 { &[factor.sqrt(); 2][..] } else { &[factor] };
        for id in ids.iter().filter(|_| factor < 1.0) {
            if let Some(gradient) = self.by_tensor.remove(id) {
                let scaled = factors.iter().copied().try_fold(gradient, RawTensor::scale);
                self.by_tensor.insert(*id, or_panic(scaled));
            }
        }
        norm
    }

    /// Keeps each element of each gradient within ±`limit`; each part, if it is complex.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    #[doc(alias = "clip_grad_value")]
    pub fn clip_value(&mut self, limit: f64) {
        assert!(limit >= 0.0, "clip_value: the limit must be 0 or more, not {limit}");
        let clip = |[x]: [RawTensor; 1]| {
            let (least, most) = (x.constant_like(-limit)?, x.constant_like(limit)?);
            x.at_least(least)?.at_most(most)
        };
        for gradient in self.by_tensor.values_mut() {
            *gradient = or_panic(RawTensor::in_floats([gradient.clone()], &clip));
        }
    }
}

impl AddAssign for Gradients {
    #[track_caller]
    fn add_assign(&mut self, other: Self) {
        for (id, gradient) in other.by_tensor {
            let total = match self.by_tensor.remove(&id) {
                Some(earlier) => or_panic(earlier.add(gradient)),
                None => gradient,
            };
            self.by_tensor.insert(id, total);
        }
    }
}

impl Add for Gradients {
    type Output = Self;

    #[track_caller]
    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl std::iter::Sum for Gradients {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

impl MulAssign<f64> for Gradients {
    #[track_caller]
    fn mul_assign(&mut self, factor: f64) {
        for (id, gradient) in std::mem::take(&mut self.by_tensor) {
            self.by_tensor.insert(id, or_panic(gradient.scale(factor)));
        }
    }
}

impl Mul<f64> for Gradients {
    type Output = Self;

    #[track_caller]
    fn mul(mut self, factor: f64) -> Self {
        self *= factor;
        self
    }
}
