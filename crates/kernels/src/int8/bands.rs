//! Lets a layer write over its input. It computes a band of lines into scratch, and moves each to its place once no later band reads that.

use core::ops::Range;

use shapewise_macros::Source;

use super::scalar::copy;

#[derive(Clone, Copy, Debug, Source)]
pub struct Bands {
    /// Those of each band, or 0 if the layer cannot work in place.
    pub lines: usize,
    /// How far back an output line reads. It is at most `lines`.
    pub lag: usize,
}

/// It takes the whole input, the lines to compute, and their place.
pub type Compute<'a> = &'a mut dyn FnMut(&[i8], Range<usize>, &mut [i8]);

impl Bands {
    pub const NONE: Self = Self { lines: 0, lag: 0 };

    /// For lines of `len` bytes.
    pub const fn scratch_bytes(self, len: usize) -> usize {
        ((self.lines + self.lag) * len).next_multiple_of(size_of::<u64>())
    }

    /// Replaces each line of `len` bytes of `image`.
    pub fn replace(self, len: usize, image: &mut [i8], scratch: &mut [u8], compute: Compute<'_>) {
        let (held, band) = bytemuck::cast_slice_mut::<u8, i8>(scratch).split_at_mut(self.lag * len);
        let (count, mut done) = (image.len() / len, 0);
        assert!(self.lines > 0);
        while done < count {
            let end = count.min(done + self.lines);
            let band = &mut band[..(end - done) * len];
            compute(image, done..end, band);
            if done > 0 {
                copy(held, &mut image[done * len - held.len()..done * len]);
            }
            let (ready, later) =
                band.split_at(band.len() - if end < count { held.len() } else { 0 });
            copy(ready, &mut image[done * len..][..ready.len()]);
            copy(later, &mut held[..later.len()]);
            done = end;
        }
    }
}
