//! Copying each window into a column, and summing columns back into images.

use super::windows::Role;
use crate::graph::Op;
use crate::graph::ir::geometry::windows_of;
use crate::kernels::conv::geometry::Geometry;
use crate::kernels::conv::im2col::{fold, unfold};
use crate::shape::{FoldInput, Shape, UnfoldInput, WindowSizes, Windows};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Layout, RawTensor, Traced, threads, with_float,
};
use crate::{DynTensor, Float, Result, Tensor};

/// From `images` to `columns` or, `reversed`, back. Both are the sizes of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unfold {
    pub geometry: Geometry,
    images: Axes,
    columns: Axes,
    pub reversed: bool,
}

impl Function for Unfold {
    fn name(&self) -> &'static str {
        if self.reversed { "fold" } else { "unfold" }
    }

    fn traced(&self, _: Axes) -> Traced {
        let windows = windows_of(&self.geometry, self.images.len(), Role::Conv);
        Traced::Op(match self.reversed {
            true => Op::Fold { windows, sizes: self.images[2..].iter().copied().collect() },
            false => Op::Unfold { windows },
        })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let mut out = Array::row_major(
            inputs[0].dtype(),
            if self.reversed { &self.images } else { &self.columns },
        )?;
        let (x, geometry) = (inputs[0].contiguous()?, &self.geometry);
        let (plane, rows) = (geometry.input_pixels(), geometry.taps() * geometry.output_pixels());
        let (from, to) = if self.reversed { (rows, plane) } else { (plane, rows) };
        with_float!(x.dtype(), |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            to,
            rows,
            |planes, out| {
                let run = if self.reversed { fold } else { unfold };
                run(geometry, &x.dense()[planes.start * from..], out);
            }
        ));
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| RawTensor::apply(Self { reversed: !self.reversed, ..*self }, [g]))
    }
}

fn window_count(geometry: &Geometry) -> usize {
    geometry.output.into_iter().fold(1, usize::saturating_mul)
}

impl RawTensor {
    pub(crate) fn unfold(self, windows: &[WindowSizes]) -> Result<Self> {
        let geometry = self.geometry("unfold", Role::Conv, windows)?;
        self.with_batch(windows.len(), |x| {
            let images = x.sizes();
            let columns =
                [images[0], images[1].saturating_mul(geometry.taps()), window_count(&geometry)];
            Self::apply(
                Unfold {
                    geometry,
                    images,
                    columns: columns.into_iter().collect(),
                    reversed: false,
                },
                [x],
            )
        })
    }

    pub(crate) fn fold(self, sizes: &[usize], windows: &[WindowSizes]) -> Result<Self> {
        let op = "fold";
        let Ok(count) = self.spatial_sizes(op, 1).map(|sizes| sizes[0]) else {
            return self.refuse(op, "the input must be `[batch,] channels × taps, windows`");
        };
        if sizes.len() != windows.len() || !(1..=3).contains(&sizes.len()) || sizes.contains(&0) {
            let reason = format!(
                "the output sizes {sizes:?} must be at least 1, and one for each of 1 to 3 windows"
            );
            return self.refuse(op, reason);
        }
        Layout::row_major(sizes.iter().copied().collect())?;
        let geometry = self.geometry_over(sizes, op, Role::Conv, windows)?;
        let (rows, taps, expected) =
            (self.sizes()[self.rank() - 2], geometry.taps(), window_count(&geometry));
        if !rows.is_multiple_of(taps) {
            return self
                .refuse(op, format!("{rows} rows are not a multiple of the kernel's {taps} taps"));
        }
        if count != expected {
            return self.refuse(op, format!("there are {count} columns for {expected} windows"));
        }
        self.with_batch(1, |x| {
            let images = [x.sizes()[0], rows / taps].iter().chain(sizes).copied().collect();
            Self::apply(Unfold { geometry, images, columns: x.sizes(), reversed: true }, [x])
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// Copies each window of `[batch,] channels, ..` into a column: `[batch,] channels × taps, windows`.
    ///
    /// # Errors
    /// If there are not one to three windows, or one does not fit.
    #[doc(alias = "im2col")]
    pub fn unfold(&self, windows: &[WindowSizes]) -> Result<Self> {
        self.raw.clone().unfold(windows).map(Self::from_raw)
    }

    /// Adds each column to its window of images of `sizes`: the gradient of [`unfold`](Self::unfold).
    ///
    /// # Errors
    /// If a window does not fit, or the tensor is not what `unfold` would make of such images.
    #[doc(alias = "col2im")]
    pub fn fold(&self, sizes: &[usize], windows: &[WindowSizes]) -> Result<Self> {
        self.raw.clone().fold(sizes, windows).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Copies each window of `[batch,] channels, ..` into a column: `[batch,] channels × taps, windows`.
    ///
    /// This is PyTorch's `functional.unfold`, not its `Tensor.unfold`. The layer is
    /// [`Unfold`](crate::nn::Unfold).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, windows) = (Tensor::<s![1, 3, 8, 8]>::ones(), [Window::<4, 4>; 2]);
    /// let patches: Tensor<s![1, 48, 4]> = x.unfold(windows);
    /// let again: Tensor<s![1, 3, 8, 8]> = patches.fold((Const::<8>, Const::<8>), windows);
    /// assert_eq!(again.to_vec(), x.to_vec());
    /// ```
    ///
    /// # Panics
    /// If a window does not fit a `Dyn` size.
    #[track_caller]
    #[doc(alias = "im2col")]
    pub fn unfold<W: Windows>(&self, _windows: W) -> Tensor<<S as UnfoldInput<W>>::Out, E>
    where
        S: UnfoldInput<W>,
    {
        Tensor::from_op(self.raw().clone().unfold(W::SIZES))
    }

    /// Adds each column to its window of images of `sizes`: the gradient of [`unfold`](Self::unfold).
    /// The layer is [`Fold`](crate::nn::Fold).
    ///
    /// # Panics
    /// If a `Dyn` size does not fit.
    #[track_caller]
    #[doc(alias = "col2im")]
    pub fn fold<T: Shape, W: Windows>(
        &self,
        sizes: T,
        _windows: W,
    ) -> Tensor<<S as FoldInput<T, W>>::Out, E>
    where
        S: FoldInput<T, W>,
    {
        let () = S::CHECK;
        Tensor::from_op(self.raw().clone().fold(sizes.sizes().as_ref(), W::SIZES))
    }
}
