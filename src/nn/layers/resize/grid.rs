//! The layers of a spatial transformer.

use crate::nn::{Forward, Module};
use crate::shape::{AffineInput, GridInput, Shape, StaticShape};
use crate::{Float, GridPadding, Interpolation, Tensor};

/// Makes a batch of affine matrices into grids of the sizes `T`: see [`Tensor::affine_grid`].
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct AffineGrid<T: StaticShape> {
    #[module(skip)]
    sizes: T,
    #[module(skip)]
    align_corners: bool,
}

impl<T: StaticShape> AffineGrid<T> {
    /// Sets whether -1 and 1 are the centres of the corner pixels. By default they are their edges.
    #[must_use]
    pub fn with_align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }
}

impl<S: AffineInput<T>, T: StaticShape, E: Float> Forward<Tensor<S, E>> for AffineGrid<T> {
    type Output = Tensor<<S as AffineInput<T>>::Out, E>;

    #[track_caller]
    fn forward(&self, matrices: Tensor<S, E>) -> Self::Output {
        matrices.affine_grid(self.sizes, self.align_corners)
    }
}

/// Takes `(images, grid)`, and reads the images at the grid's points: see [`Tensor::grid_sample`].
#[derive(Module, Clone, Copy, Debug)]
pub struct GridSample {
    #[module(skip, init = Self::default().mode)]
    mode: Interpolation,
    #[module(skip)]
    padding: GridPadding,
}

impl Default for GridSample {
    fn default() -> Self {
        Self { mode: Interpolation::LINEAR, padding: GridPadding::default() }
    }
}

impl GridSample {
    /// Sets how it interpolates. The default is [`Interpolation::LINEAR`].
    #[must_use]
    pub fn with_mode(self, mode: Interpolation) -> Self {
        Self { mode, ..self }
    }

    /// Sets what is outside the images. The default is zeros.
    #[must_use]
    pub fn with_padding(self, padding: GridPadding) -> Self {
        Self { padding, ..self }
    }
}

impl<S: GridInput<G>, G: Shape, E: Float> Forward<(Tensor<S, E>, Tensor<G, E>)> for GridSample {
    type Output = Tensor<<S as GridInput<G>>::Out, E>;

    #[track_caller]
    fn forward(&self, (images, grid): (Tensor<S, E>, Tensor<G, E>)) -> Self::Output {
        images.grid_sample(&grid, self.mode, self.padding)
    }
}
