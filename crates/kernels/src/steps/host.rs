//! The steps that trade memory for speed, and whose weights are packed for one CPU.

use shapewise_macros::step;

use super::gemm::epilogue;
use super::{Activation, Context, Operand, slice_of_mut};
use crate::conv::winograd::Winograd;
use crate::gemm::chain::{self, Link};

/// A 3×3 convolution.
#[derive(Clone, Copy, Debug)]
pub struct WinogradConv {
    pub tiles: Winograd,
    pub batch: usize,
    pub activation: Activation,
}

#[step(
    unit = self.tiles.item_len(self.batch),
    cost = self.tiles.multiply_adds(self.batch) / 4,
    in_place,
    host_only
)]
impl WinogradConv {
    pub fn scratch_bytes(&self) -> usize {
        self.tiles.scratch_len(self.batch) * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        transformed: &[f32],
        weight: &[f32],
        bias: &[f32],
        residual: Operand<'_, f32>,
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (epilogue, weights) =
            (epilogue(context, bias, residual, self.activation), [transformed, weight]);
        let scratch = slice_of_mut(&mut scratch[..self.scratch_bytes()]);
        self.tiles.convolve(context.level, x, weights, epilogue, scratch, context.start, out);
    }
}

/// Small linear layers on one sample.
#[derive(Clone, Debug)]
pub struct GemvChain {
    pub links: Vec<Link>,
}

#[step(cost = 0, host_only)]
impl GemvChain {
    pub fn scratch_bytes(&self) -> usize {
        chain::scratch_len(&self.links) * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        weights: &[f32],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        chain::run(context.level, &self.links, x, weights, slice_of_mut(scratch), out);
    }
}
