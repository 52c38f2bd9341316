//! Grids from affine matrices.

use crate::shape::{AffineInput, Shape, assert};
use crate::tensor::{Array, Axes, Layout, RawTensor, with_float};
use crate::{DType, DynTensor, Float, Result, Tensor};

/// A column for each point of `sizes`: its coordinates, the width's first, and then 1.
fn regular_grid(dtype: DType, sizes: &[usize], align_corners: bool) -> Result<Array> {
    let plane = Layout::row_major(sizes.iter().copied().collect())?;
    let mut grid = Array::row_major(dtype, &[sizes.len() + 1, plane.len()])?;
    with_float!(dtype, |E| {
        let mut rows = grid.dense_mut::<E>().chunks_mut(plane.len());
        for ((&size, &run), row) in sizes.iter().zip(&*plane.strides).rev().zip(&mut rows) {
            let span = (size - usize::from(align_corners)).max(1) as f64;
            for (index, run) in (0..size).cycle().zip(row.chunks_mut(run)) {
                run.fill((((2 * index + 1) as f64 - size as f64) / span) as E);
            }
        }
        rows.for_each(|last| last.fill(1.0));
    });
    Ok(grid)
}

impl RawTensor {
    pub(crate) fn affine_grid(self, sizes: &[usize], align_corners: bool) -> Result<Self> {
        let (op, count) = ("affine_grid", sizes.len());
        if !(2..=3).contains(&count) || sizes.contains(&0) {
            return self
                .refuse(op, format!("a grid needs 2 or 3 sizes of at least 1, not {sizes:?}"));
        }
        if self.rank() != 3 || self.sizes()[1..] != [count, count + 1] {
            return self.refuse(
                op,
                format!("a {count}d grid needs matrices of [batch, {count}, {}]", count + 1),
            );
        }
        let out: Axes = [self.sizes()[0]].iter().chain(sizes).chain([&count]).copied().collect();
        let points = regular_grid(self.dtype(), sizes, align_corners)?;
        self.matmul(points.into())?.transpose(1, 2)?.reshape(&out)
    }
}

impl<E: Float> DynTensor<E> {
    /// The [grid](Tensor::affine_grid) of `sizes` that each of these matrices moves a regular one to.
    ///
    /// # Errors
    /// If the tensor is not `[batch, 2, 3]` for two sizes or `[batch, 3, 4]` for three, or a size is 0.
    pub fn affine_grid(&self, sizes: &[usize], align_corners: bool) -> Result<Self> {
        self.raw.clone().affine_grid(sizes, align_corners).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// A grid for [`grid_sample`](Self::grid_sample): the pixels of an image of `sizes`, moved by
    /// each of these `[batch, 2, 3]` or `[batch, 3, 4]` matrices.
    ///
    /// Give `grid_sample` the same `align_corners`. The layer is [`AffineGrid`](crate::nn::AffineGrid).
    ///
    /// # Panics
    /// If a `Dyn` size does not fit.
    #[track_caller]
    pub fn affine_grid<T: Shape>(
        &self,
        sizes: T,
        align_corners: bool,
    ) -> Tensor<<S as AffineInput<T>>::Out, E>
    where
        S: AffineInput<T>,
    {
        let () = S::CHECK;
        const { assert::not_empty(T::SIZES) };
        Tensor::from_op(self.raw().clone().affine_grid(sizes.sizes().as_ref(), align_corners))
    }
}
