//! The step of each op of TFLite Micro's audio front end.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use shapewise_macros::{Source, step};

use super::{Context, Signal};

#[derive(Clone, Copy, Debug, Source)]
pub struct TfliteSignal {
    pub signal: Signal,
    /// The elements that a frame has in the input, in the other operand, and in the output.
    pub lens: [usize; 3],
    /// Those of each sequence, for a noise estimate. Its other operand is then the one before each sequence.
    pub frames: usize,
}

#[step(unit = self.frames * self.lens[2], cost = len.saturating_mul(8))]
impl TfliteSignal {
    #[inline(always)]
    pub fn run<T: Pod, U: Pod>(
        &self,
        context: Context,
        x: &[T],
        other: &[i32],
        table: &[i16],
        out: &mut [U],
    ) {
        let [len, other_len, out_len] = self.lens;
        for (sequence, out) in context
            .items(out, self.frames * out_len)
            .zip(out.chunks_exact_mut(self.frames * out_len))
        {
            let mut other: &[u8] = cast_slice(&other[sequence * other_len..][..other_len]);
            for (frame, out) in (sequence * self.frames..).zip(out.chunks_exact_mut(out_len)) {
                let out = cast_slice_mut(out);
                self.signal.apply(cast_slice(&x[frame * len..][..len]), other, table, out);
                other = out;
            }
        }
    }
}
