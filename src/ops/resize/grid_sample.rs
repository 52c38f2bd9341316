//! Reading images at the points of a grid.
//!
//! The values and the two gradients are three ops. The derivatives of each are the same three, some
//! of them differentiated once more along an axis.

use super::resample::Kind;
use crate::graph::Op;
use crate::kernels::conv::geometry::three_axes;
use crate::kernels::resize::grid_sample::{self, Sampler};
use crate::kernels::resize::stencil::{Filter, Sampling};
use crate::ops::conv::windows::MAX_POSITIONS;
use crate::shape::{GridInput, Shape};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{DynTensor, Element, Float, GridPadding, Interpolation, Result, Tensor};

/// Inputs: the images, and the grid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GridSample(pub Sampler);

/// Inputs: the output's gradient, and the grid.
#[derive(Debug)]
struct ImageGradient(Sampler);

/// Inputs: the images, the grid, and the output's gradient.
#[derive(Debug)]
struct GridGradient(Sampler);

/// The points of each image's grid.
fn point_count(grid: &Array) -> usize {
    grid.sizes()[1..grid.sizes().len() - 1].iter().product()
}

/// Calls `work` with each run of `out` that is of one image: that image, the run's first point
/// counted through the batch, and the run, which has `len` elements for each point.
fn for_each_run<E: Send>(
    sampler: &Sampler,
    grid: &Array,
    (out, len): (&mut [E], usize),
    work: impl Fn(usize, usize, &mut [E]) + Sync,
) {
    let count = point_count(grid);
    threads::for_each_chunk(out, len, sampler.point_cost(), |points, out| {
        grid_sample::by_image(count, points.start, (out, len), &work);
    });
}

impl GridSample {
    fn run<E: Real + Element>(&self, x: &Array, grid: &Array, out: &mut Array) {
        let sampler = &self.0;
        for_each_run(
            sampler,
            grid,
            (out.dense_mut::<E>(), sampler.channels),
            |image, point, out| {
                let (points, x) = (
                    &grid.dense()[point * sampler.axes..],
                    &x.dense()[image * sampler.image_len()..],
                );
                grid_sample::read(level(), sampler, points, x, out);
            },
        );
    }
}

impl Function for GridSample {
    fn name(&self) -> &'static str {
        "grid_sample"
    }

    fn traced(&self, _: Axes) -> Traced {
        let Sampling { filter, padding, align_corners } = self.0.sampling;
        if self.0.orders == [0; 3] {
            Traced::Op(Op::GridSample { filter, padding, align_corners })
        } else {
            Traced::Eager
        }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, grid) = (inputs[0].channels_last()?, inputs[1].contiguous()?);
        let mut out = x.images_like(self.0.channels, three_axes(&grid.sizes()[1..=self.0.axes]))?;
        with_float!(x.dtype(), |E| self.run::<E>(&x, &grid, &mut out));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let g = g.channels_last()?;
        pass.give(0, |pass| RawTensor::apply(ImageGradient(self.0), [g.clone(), pass.input(1)]))?;
        pass.give(1, |pass| {
            RawTensor::apply(GridGradient(self.0), [pass.input(0), pass.input(1), g])
        })
    }
}

impl Function for ImageGradient {
    fn name(&self) -> &'static str {
        "grid_sample's input gradient"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (g, grid, sampler) = (inputs[0].channels_last()?, inputs[1].contiguous()?, &self.0);
        let (mut out, count) =
            (g.images_like(sampler.channels, sampler.input)?, point_count(&grid));
        let cost = count.saturating_mul(sampler.point_cost());
        with_float!(g.dtype(), |E| threads::for_each_item(
            out.dense_mut::<E>(),
            sampler.image_len(),
            cost,
            |image, out| {
                let points = &grid.dense()[image * count * sampler.axes..][..count * sampler.axes];
                out.fill(0.0);
                grid_sample::add(
                    level(),
                    sampler,
                    points,
                    &g.dense()[image * count * sampler.channels..],
                    out,
                );
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| RawTensor::apply(GridSample(self.0), [g.clone(), pass.input(1)]))?;
        pass.give(1, |pass| {
            RawTensor::apply(GridGradient(self.0), [g, pass.input(1), pass.input(0)])
        })
    }
}

impl GridGradient {
    fn run<E: Real + Element>(&self, [x, grid, g]: [&Array; 3], out: &mut Array) {
        let sampler = &self.0;
        for_each_run(sampler, grid, (out.dense_mut::<E>(), sampler.axes), |image, point, out| {
            let (points, x) =
                (&grid.dense()[point * sampler.axes..], &x.dense()[image * sampler.image_len()..]);
            grid_sample::derivatives(
                level(),
                sampler,
                points,
                x,
                &g.dense()[point * sampler.channels..],
                out,
            );
        });
    }

    /// The sum over the coordinates of `term`, which is given the sampler of that derivative and
    /// that coordinate of `h` for each of `sizes`' channels.
    fn sum_over_axes(
        &self,
        h: &RawTensor,
        sizes: &[usize],
        term: impl Fn(Sampler, RawTensor) -> Result<RawTensor>,
    ) -> Result<RawTensor> {
        let term = |axis: usize| {
            let mut sampler = self.0;
            sampler.orders[axis] = sampler.orders[axis].saturating_add(1);
            term(sampler, h.clone().select(-1, axis)?.unsqueeze(1)?.broadcast(sizes)?)
        };
        (1..self.0.axes).try_fold(term(0)?, |sum, axis| sum.add(term(axis)?))
    }
}

impl Function for GridGradient {
    fn name(&self) -> &'static str {
        "grid_sample's grid gradient"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, grid, g) =
            (inputs[0].channels_last()?, inputs[1].contiguous()?, inputs[2].channels_last()?);
        let mut out = Array::row_major(x.dtype(), &grid.sizes())?;
        with_float!(x.dtype(), |E| self.run::<E>([&x, &grid, &g], &mut out));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, h: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let ([x, grid, g], sizes) = ([0, 1, 2].map(|index| pass.input(index)), pass.sizes(2));
        pass.give(0, |_| {
            self.sum_over_axes(&h, &sizes, |sampler, h| {
                RawTensor::apply(ImageGradient(sampler), [g.clone().mul(h)?, grid.clone()])
            })
        })?;
        pass.give(1, |_| {
            self.sum_over_axes(&h, &sizes, |sampler, h| {
                RawTensor::apply(Self(sampler), [x.clone(), grid.clone(), g.clone().mul(h)?])
            })
        })?;
        pass.give(2, |_| {
            self.sum_over_axes(&h, &sizes, |sampler, h| {
                RawTensor::apply(GridSample(sampler), [x.clone(), grid.clone()])?.mul(h)
            })
        })
    }
}

const MODES: &str = "the mode must be NEAREST, LINEAR or, in 2d, CUBIC";

impl RawTensor {
    /// How these images are read at the points of `grid`.
    pub(crate) fn sampler(&self, grid: &Self, sampling: Sampling) -> Result<Sampler> {
        let refuse = |reason: &str| self.refuse_with(grid, "grid_sample", reason);
        let (sizes, rank) = (self.sizes(), self.rank());
        if !(4..=5).contains(&rank) {
            return refuse("the input must be a batch of 2d or 3d images");
        }
        let axes = rank - 2;
        if grid.rank() != rank || [grid.sizes()[0], grid.sizes()[rank - 1]] != [sizes[0], axes] {
            return refuse(&format!(
                "the grid must be [{}, .., {axes}], with {rank} axes",
                sizes[0]
            ));
        }
        let spatial = self.spatial_sizes("grid_sample", axes)?;
        if spatial.iter().product::<usize>() > MAX_POSITIONS {
            return refuse(&format!("an image has over {MAX_POSITIONS} pixels"));
        }
        if sampling.filter == Filter::Cubic && axes != 2 {
            return refuse(MODES);
        }
        Ok(Sampler {
            input: three_axes(&spatial),
            axes,
            channels: sizes[1],
            sampling,
            orders: [0; 3],
        })
    }

    pub(crate) fn grid_sample(
        self,
        grid: Self,
        mode: Interpolation,
        padding: GridPadding,
    ) -> Result<Self> {
        let refuse = |reason: &str| self.refuse_with(&grid, "grid_sample", reason);
        let filter = match mode.kind {
            _ if mode.antialias => return refuse("antialias is only for interpolate"),
            Kind::Nearest | Kind::NearestExact => Filter::Nearest,
            Kind::Linear => Filter::Linear,
            Kind::Cubic => Filter::Cubic,
            Kind::Area => return refuse(MODES),
        };
        let sampler =
            self.sampler(&grid, Sampling { filter, padding, align_corners: mode.align_corners })?;
        Self::apply(GridSample(sampler), [self.channels_last()?, grid.contiguous()?])
    }
}

impl<E: Float> DynTensor<E> {
    /// [Reads](Tensor::grid_sample) a batch of 2d or 3d images at the points of `grid`.
    ///
    /// # Errors
    /// If the shapes do not agree, or `mode` is not `NEAREST`, `LINEAR` or, in 2d, `CUBIC`.
    pub fn grid_sample(
        &self,
        grid: &Self,
        mode: Interpolation,
        padding: GridPadding,
    ) -> Result<Self> {
        self.raw.clone().grid_sample(grid.raw.clone(), mode, padding).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Reads a batch of 2d or 3d images at the points of `grid`, which is `[batch, sizes.., 2 or 3]`.
    ///
    /// A point's coordinates begin with the width's, and go from -1 to 1 across an image. NaN counts
    /// as -1. The layer is [`GridSample`](crate::nn::GridSample).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let image = Tensor::from([[[[1.0_f32, 2.0], [3.0, 4.0]]]]);
    /// let mirror = Tensor::from([[[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]]);
    /// let grid: Tensor<s![1, 2, 2, 2]> = mirror.affine_grid((Const::<2>, Const::<2>), false);
    /// let mirrored = image.grid_sample(&grid, Interpolation::LINEAR, GridPadding::Zeros);
    /// assert_eq!(mirrored.to_vec(), [2.0, 1.0, 4.0, 3.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes do not agree, or `mode` is not `NEAREST`, `LINEAR` or, in 2d, `CUBIC`.
    #[track_caller]
    pub fn grid_sample<G: Shape>(
        &self,
        grid: &Tensor<G, E>,
        mode: Interpolation,
        padding: GridPadding,
    ) -> Tensor<<S as GridInput<G>>::Out, E>
    where
        S: GridInput<G>,
    {
        let () = S::CHECK;
        Tensor::from_op(self.raw().clone().grid_sample(grid.raw().clone(), mode, padding))
    }
}
