//! Steps that give images other sizes.

use shapewise_macros::{Source, step};

use super::{Context, Frame, Geometry, Sampler};
use crate::conv::im2col;
use crate::layout::pad;
use crate::resize::grid_sample;
use crate::resize::resample::{Table, resample};

#[derive(Clone, Copy, Debug, Source)]
pub struct Pad {
    pub frame: Frame,
}

#[step(unit = self.frame.lens().1)]
impl Pad {
    /// With no `fill`, it is zero.
    pub fn run<T: Copy + Default>(&self, context: Context, x: &[T], fill: &[T], out: &mut [T]) {
        let (plain, padded) = self.frame.lens();
        let x = &x[context.items(out, padded).start * plain..];
        pad::pad(&self.frame, fill.first().copied().unwrap_or_default(), x, out);
    }
}

/// Multiplies the middle axis of `[outer, inputs, inner]` by a sparse matrix.
#[derive(Clone, Copy, Debug, Source)]
pub struct Resample {
    pub inputs: usize,
    pub outputs: usize,
    pub inner: usize,
}

#[step(unit = self.inner, cost = (len / self.outputs).saturating_mul(self.inputs + self.outputs))]
impl Resample {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        starts: &[i32],
        sources: &[i32],
        weights: &[f32],
        out: &mut [f32],
    ) {
        let table =
            Table { inputs: self.inputs, starts: &starts[..=self.outputs], sources, weights };
        resample(context.level, table, self.inner, context.items(out, self.inner).start, x, out);
    }
}

/// From planes that are stored one by one to columns or, `reversed`, back.
#[derive(Clone, Copy, Debug, Source)]
pub struct Unfold {
    pub geometry: Geometry,
    pub reversed: bool,
}

#[step(unit = self.lens().1)]
impl Unfold {
    /// The elements of a plane before this step, and after.
    pub fn lens(&self) -> (usize, usize) {
        let (plane, rows) =
            (self.geometry.input_pixels(), self.geometry.taps() * self.geometry.output_pixels());
        if self.reversed { (rows, plane) } else { (plane, rows) }
    }

    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let (from, to) = self.lens();
        let x = &x[context.items(out, to).start * from..];
        match self.reversed {
            true => im2col::fold(&self.geometry, x, out),
            false => im2col::unfold(&self.geometry, x, out),
        }
    }
}

/// Reads each image, which is stored channels last, at `points` of its own.
#[derive(Clone, Copy, Debug, Source)]
pub struct GridSample {
    pub sampler: Sampler,
    pub points: usize,
}

#[step(unit = self.sampler.channels, cost = (len / self.sampler.channels).saturating_mul(self.sampler.point_cost()))]
impl GridSample {
    pub fn run(&self, context: Context, x: &[f32], grid: &[f32], out: &mut [f32]) {
        let sampler = &self.sampler;
        let first = context.items(out, sampler.channels).start;
        grid_sample::by_image(self.points, first, (out, sampler.channels), |image, point, out| {
            let (points, x) = (&grid[point * sampler.axes..], &x[image * sampler.image_len()..]);
            grid_sample::read(context.level, sampler, points, x, out);
        });
    }
}
