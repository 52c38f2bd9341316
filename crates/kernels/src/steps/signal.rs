//! The steps of spectrograms.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use shapewise_macros::step;

use super::{Context, Fft, FilterBank, OverlapAdd, Transform};
use crate::signal::fft;

#[step(unit = self.row() * if self.batched { crate::simd::MAX_LANES } else { 1 }, grain = self.row(), cost = len / self.row() * self.row_cost())]
impl Fft {
    /// The real or complex numbers of a row of the output.
    const fn row(&self) -> usize {
        self.lens()[1] / if matches!(self.transform, Transform::InverseReal) { 1 } else { 2 }
    }

    pub const fn scratch_bytes(&self) -> usize {
        self.scratch_len() * size_of::<f32>()
    }

    pub fn run<T: Pod, U: Pod>(
        &self,
        context: Context,
        x: &[T],
        table: &[f32],
        scratch: &mut [u8],
        out: &mut [U],
    ) {
        let (rows, len) = (context.items(out, self.row()), self.lens()[0]);
        let (x, scratch) = (
            &cast_slice::<T, f32>(x)[rows.start * len..rows.end * len],
            cast_slice_mut(&mut scratch[..self.scratch_bytes()]),
        );
        fft::rows(context.level, self, table, x, scratch, cast_slice_mut(out));
    }
}

#[step(unit = self.samples(), cost = len.saturating_mul(self.len.div_ceil(self.hop)))]
impl OverlapAdd {
    pub fn run(&self, context: Context, x: &[f32], weights: &[f32], out: &mut [f32]) {
        self.add(
            &x[context.items(out, self.samples()).start * self.frames * self.len..],
            weights,
            out,
        );
    }
}

#[step(unit = self.filters, cost = (len / self.filters).saturating_mul(4 * self.bins + 16 * self.filters))]
impl FilterBank {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        bands: &[i32],
        weights: &[f32],
        log: &[f32],
        out: &mut [f32],
    ) {
        self.apply(
            &x[context.items(out, self.filters).start * self.bins..],
            bands,
            weights,
            log,
            out,
        );
    }
}
