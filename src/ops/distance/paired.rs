//! Distances and angles between vectors that are paired up.

use shapewise_macros::extension;

use crate::shape::{HasAxis, SameShape, Shape};
use crate::{DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// Runs `measure` as `op`, if the two shapes are equal.
    fn against(
        &self,
        op: &'static str,
        other: &Self,
        measure: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        self.composing(op, &[other.sizes()], || match self.sizes() == other.sizes() {
            true => measure(),
            false => self.raw.refuse(op, "the shapes must be equal; `broadcast` one of them"),
        })
    }

    /// As [`Tensor::dist`].
    ///
    /// # Errors
    /// If the shapes differ, or as for [`norm`](Self::norm).
    pub fn dist(&self, other: &Self, p: f64) -> Result<Self> {
        self.against("dist", other, || (self - other)?.norm(p))
    }

    /// As [`Tensor::pairwise_distance`].
    ///
    /// # Errors
    /// If the shapes differ or have no axes, or as for [`norm`](Self::norm).
    pub fn pairwise_distance(&self, other: &Self, p: f64, eps: f64) -> Result<Self> {
        self.against("pairwise_distance", other, || {
            ((self - other)? + E::from_f64(eps))?.norm_axis(-1, p)
        })
    }

    /// As [`Tensor::normalize`].
    ///
    /// # Errors
    /// If there is no such axis, or as for [`norm`](Self::norm).
    pub fn normalize(&self, axis: isize, p: f64, eps: f64) -> Result<Self> {
        self.composing("normalize", &[], || {
            self.through(|x| x.normalize(self.raw.axes("normalize", &[axis])?, p, eps))
        })
    }

    /// As [`Tensor::cosine_similarity`].
    ///
    /// # Errors
    /// If the shapes differ, or there is no such axis.
    pub fn cosine_similarity(&self, axis: isize, other: &Self, eps: f64) -> Result<Self> {
        self.against("cosine_similarity", other, || {
            (self.normalize(axis, 2.0, eps)? * other.normalize(axis, 2.0, eps)?)?.sum_axis(axis)
        })
    }
}

type Common<S, T> = <S as SameShape<T>>::Common;

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The [`norm`](Self::norm) of the difference from `other`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([4.0_f32, 6.0]).dist(&Tensor::from([1.0, 2.0]), 2.0).item(), 5.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn dist<T: Shape>(&self, other: &Tensor<T, E>, p: f64) -> Tensor<(), E>
    where
        S: SameShape<T>,
    {
        Tensor::of(self.as_dyn().dist(other.as_dyn(), p))
    }

    /// The `p`-norm along the last axis of `self - other + eps`. PyTorch's defaults are 2 and 1e-6.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([[3.0_f32, 4.0], [0.0, 1.0]]);
    /// assert_eq!(x.pairwise_distance(&x.zeros_like(), 2.0, 0.0).to_vec(), [5.0, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn pairwise_distance<T: Shape>(
        &self,
        other: &Tensor<T, E>,
        p: f64,
        eps: f64,
    ) -> Tensor<<Common<S, T> as HasAxis<-1>>::Without, E>
    where
        S: SameShape<T, Common: HasAxis<-1>>,
    {
        Tensor::of(self.as_dyn().pairwise_distance(other.as_dyn(), p, eps))
    }

    /// Each vector along `AXIS` over its `p`-norm, or over `eps` if that is larger. PyTorch's
    /// defaults are 2 and 1e-12.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([3.0_f32, 4.0]).normalize::<0>(2.0, 1e-12).to_vec(), [0.6, 0.8]);
    /// ```
    #[track_caller]
    pub fn normalize<const AXIS: isize>(&self, p: f64, eps: f64) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().normalize(AXIS, p, eps))
    }
}

/// A tensor's `cosine_similarity` with one of the shape `T`.
#[extension(CosineSimilarity)]
impl<S: Shape, E: Float, T: Shape> Tensor<S, E> {
    /// The cosine of the angle between the vectors along `AXIS`. A length under `eps` counts as
    /// `eps`, which is 1e-8 by default in PyTorch.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (a, b) = (Tensor::from([3.0_f32, 4.0]), Tensor::from([2.0, 0.0]));
    /// assert_eq!(a.cosine_similarity::<0>(&b, 1e-8).item(), 0.6);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    fn cosine_similarity<const AXIS: isize>(
        &self,
        other: &Tensor<T, E>,
        eps: f64,
    ) -> Tensor<<Common<S, T> as HasAxis<AXIS>>::Without, E>
    where
        S: SameShape<T, Common: HasAxis<AXIS>>,
    {
        Tensor::of(self.as_dyn().cosine_similarity(AXIS, other.as_dyn(), eps))
    }
}
