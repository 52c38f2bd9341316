//! Resizing images.

use super::resample::{Kind, Rule};
use crate::shape::{Extent, Extents, ResizeInput, Shape, assert};
use crate::tensor::RawTensor;
use crate::{DynTensor, Float, Result, Tensor};

/// How the values between pixels are found, by `interpolate` and `grid_sample`.
///
/// ```
/// use shapewise::Interpolation;
///
/// let bilinear = Interpolation::LINEAR.with_align_corners(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interpolation {
    pub(crate) kind: Kind,
    pub(crate) align_corners: bool,
    pub(crate) antialias: bool,
    recompute_scale_factor: bool,
}

impl Interpolation {
    /// One pixel. `interpolate` rounds its position down, as PyTorch's `nearest` does.
    pub const NEAREST: Self = Self::of(Kind::Nearest);
    /// The pixel whose centre is nearest.
    pub const NEAREST_EXACT: Self = Self::of(Kind::NearestExact);
    /// A straight line between two pixels along each axis.
    #[doc(alias = "bilinear", alias = "trilinear")]
    pub const LINEAR: Self = Self::of(Kind::Linear);
    /// A curve through four pixels along each axis. It can overshoot them.
    #[doc(alias = "bicubic")]
    pub const CUBIC: Self = Self::of(Kind::Cubic);
    /// The mean of the pixels that an output covers, as in an adaptive average pool.
    pub const AREA: Self = Self::of(Kind::Area);

    const fn of(kind: Kind) -> Self {
        Self { kind, align_corners: false, antialias: false, recompute_scale_factor: false }
    }

    /// Whether an image spans the centres of its corner pixels, rather than their outer edges.
    /// `interpolate` allows it with `LINEAR` and `CUBIC`.
    #[must_use]
    pub const fn with_align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }

    /// Whether `LINEAR` and `CUBIC` widen as they shrink an image, as Pillow's do.
    #[must_use]
    pub const fn with_antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// Whether positions follow from the rounded output size, rather than from a given factor.
    #[must_use]
    pub const fn with_recompute_scale_factor(self, recompute_scale_factor: bool) -> Self {
        Self { recompute_scale_factor, ..self }
    }
}

impl Default for Interpolation {
    /// [`NEAREST`](Self::NEAREST), as for PyTorch's `interpolate`.
    fn default() -> Self {
        Self::NEAREST
    }
}

impl RawTensor {
    pub(crate) fn interpolate(self, extents: &[Extent], mode: Interpolation) -> Result<Self> {
        let (op, Interpolation { kind, align_corners, antialias, .. }) = ("interpolate", mode);
        let (inputs, outputs) =
            (self.spatial_sizes(op, extents.len())?, self.resized(op, extents)?);
        if (align_corners || antialias) && !matches!(kind, Kind::Linear | Kind::Cubic) {
            return self.refuse(op, "align_corners and antialias are only for LINEAR and CUBIC");
        }
        let rule = |axis: usize| {
            let factor = match extents[axis] {
                Extent::Size(_) => None,
                Extent::Factor(factor) => Some(factor),
                Extent::Ratio(times, over) => Some(times as f64 / over as f64),
            };
            let factor = factor.filter(|_| !mode.recompute_scale_factor);
            Rule {
                kind,
                input: inputs[axis],
                output: outputs[axis],
                factor,
                align_corners,
                antialias,
            }
        };
        self.resample(op, (0..extents.len()).map(rule), false)
    }
}

impl<E: Float> DynTensor<E> {
    /// Resizes the last axes of `[batch,] channels, ..`, one for each of `extents`.
    ///
    /// # Errors
    /// If there are not one to three extents, a size is 0, or `mode` has an option that it cannot take.
    #[doc(alias = "upsample", alias = "resize")]
    pub fn interpolate(&self, extents: &[Extent], mode: Interpolation) -> Result<Self> {
        self.raw.clone().interpolate(extents, mode).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Resizes the last axes of `[batch,] channels, ..`, one for each of `extents`. The layer is
    /// [`Upsample`](crate::nn::Upsample).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![1, 3, 20, 30]>::zeros();
    /// let twice: Tensor<s![1, 3, 40, 60]> = x.interpolate([Scale::<2>; 2], Interpolation::NEAREST);
    /// let square: Tensor<s![1, 3, 8, 8]> = x.interpolate([Const::<8>; 2], Interpolation::LINEAR);
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size is 0, or `mode` has an option that it cannot take.
    #[track_caller]
    #[doc(alias = "upsample", alias = "resize")]
    pub fn interpolate<T: Extents>(
        &self,
        extents: T,
        mode: Interpolation,
    ) -> Tensor<<S as ResizeInput<T>>::Out, E>
    where
        S: ResizeInput<T>,
    {
        const { assert::not_empty(T::SIZES) };
        Tensor::from_op(self.raw().clone().interpolate(extents.extents().as_ref(), mode))
    }
}
