//! Padding, pools and depthwise convolution, on images that are stored channels last.

use super::products::finish;
use super::{Context, Geometry, Operand};
use crate::kernel::{conv, depthwise, pool};

macro_rules! steps {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            pub geometry: Geometry,
            pub channels: usize,
        }
    )*};
}

steps! {
    /// Puts a convolution's zeros around whole images.
    Pad
    MaxPool
    AvgPool
}

impl Pad {
    pub fn run(&self, _: Context, x: &[f32], out: &mut [f32]) {
        conv::pad(&self.geometry, self.channels, x, out);
    }
}

impl MaxPool {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        pool::max(context.level, &self.geometry, lines, self.channels, x, out);
    }
}

impl AvgPool {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        pool::average(context.level, &self.geometry, lines, self.channels, x, out);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Depthwise {
    pub geometry: Geometry,
    pub channels: usize,
    pub relu: bool,
}

impl Depthwise {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weight: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        out: &mut [f32],
    ) {
        let lines = context.items(out, self.geometry.output[2] * self.channels);
        let weight = &weight[..self.geometry.taps() * self.channels];
        depthwise::forward(
            context.level,
            &self.geometry,
            lines,
            x,
            weight,
            finish(context, bias, residual, self.relu),
            out,
        );
    }
}
