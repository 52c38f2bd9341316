//! Pools and their argmax indices. Images are stored channels last, unless a step says otherwise.

use shapewise_macros::{Source, step};

use super::{Context, Divisor, Geometry, Regions};
use crate::layout::indexing;
use crate::layout::indexing::IndexError;
use crate::pool;
use crate::pool::argmax;

#[derive(Clone, Copy, Debug, Source)]
pub struct MaxPool {
    pub geometry: Geometry,
    pub channels: usize,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()))]
impl MaxPool {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        pool::max(context.level, &self.geometry, lines, self.channels, x, out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct AvgPool {
    pub geometry: Geometry,
    pub channels: usize,
    pub divisor: Divisor,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()))]
impl AvgPool {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        pool::average(context.level, &self.geometry, self.divisor, lines, self.channels, x, out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct MaxPoolIndices {
    pub geometry: Geometry,
    pub channels: usize,
}

#[step(unit = self.geometry.output[2] * self.channels, cost = len.saturating_mul(self.geometry.taps()))]
impl MaxPoolIndices {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [i32]) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        pool::max_and_argmax(context.level, &self.geometry, lines, self.channels, x, &mut [], out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct AdaptiveMaxPoolIndices {
    pub regions: Regions,
    pub channels: usize,
}

#[step(unit = self.regions.output[2] * self.channels, cost = self.regions.cost(len))]
impl AdaptiveMaxPoolIndices {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [i32]) {
        let lines = context.items(out, self.regions.output[2] * self.channels);
        argmax::adaptive(context.level, &self.regions, lines.start, self.channels, x, out);
    }
}

/// On planes that are stored one by one.
#[derive(Clone, Copy, Debug, Source)]
pub struct FractionalMaxPoolIndices {
    pub regions: Regions,
    pub kernel: [usize; 3],
    pub axes: usize,
}

#[step(unit = self.regions.output_pixels(), cost = self.regions.cost(len))]
impl FractionalMaxPoolIndices {
    pub fn run(&self, context: Context, x: &[f32], samples: &[f32], out: &mut [i32]) {
        let first = context.items(out, self.regions.output_pixels()).start;
        let (x, samples) =
            (&x[first * self.regions.input_pixels()..], &samples[first * self.axes..]);
        argmax::fractional(&self.regions, self.kernel, self.axes, samples, x, out);
    }
}

/// Reads images of `full` pixels at `pooled` argmax indices each.
#[derive(Clone, Copy, Debug, Source)]
pub struct GatherPixels {
    pub channels: usize,
    pub full: usize,
    pub pooled: usize,
}

#[step(unit = self.pooled * self.channels)]
impl GatherPixels {
    pub fn run(&self, context: Context, x: &[f32], at: &[i32], out: &mut [f32]) {
        let (full, pooled) = (self.full * self.channels, self.pooled * self.channels);
        for (image, out) in context.items(out, pooled).zip(out.chunks_exact_mut(pooled)) {
            let at = &at[image * pooled..][..pooled];
            argmax::read(self.channels, at, f32::NEG_INFINITY, &x[image * full..], out);
        }
    }
}

/// The reverse of [`GatherPixels`], among zeros.
#[derive(Clone, Copy, Debug, Source)]
pub struct Unpool {
    pub channels: usize,
    pub full: usize,
    pub pooled: usize,
}

#[step]
impl Unpool {
    /// # Errors
    /// If an index is out of range.
    pub fn run(
        &self,
        _: Context,
        x: &[f32],
        at: &[i64],
        out: &mut [f32],
    ) -> Result<(), IndexError> {
        let (full, pooled) = (self.full * self.channels, self.pooled * self.channels);
        for (image, out) in out.chunks_exact_mut(full).enumerate() {
            let at = &at[image * pooled..][..pooled];
            indexing::check_indices(at, self.full)?;
            argmax::write(self.channels, at, &x[image * pooled..], out);
        }
        Ok(())
    }
}
