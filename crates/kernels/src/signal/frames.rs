//! What is done to a signal's frames before and after their transforms.

use shapewise_macros::Source;

use crate::simd::{Real, Single, Vector};

/// Adds `frames` frames of `len` samples, each `hop` after the one before.
#[derive(Clone, Copy, Debug, Source)]
pub struct OverlapAdd {
    pub frames: usize,
    pub len: usize,
    pub hop: usize,
}

impl OverlapAdd {
    pub const fn samples(&self) -> usize {
        (self.frames - 1) * self.hop + self.len
    }

    /// Writes as many signals as `out` holds. If there are `weights`, each sample is divided by the sum of those that overlap there, unless that is 0.
    pub fn add<E: Real>(&self, x: &[E], weights: &[E], out: &mut [E]) {
        let Self { frames, len, hop } = *self;
        out.fill(E::zero());
        for (x, out) in x.chunks_exact(frames * len).zip(out.chunks_exact_mut(self.samples())) {
            for (index, frame) in x.chunks_exact(len).enumerate() {
                out[index * hop..].iter_mut().zip(frame).for_each(|(sum, &own)| *sum += own);
            }
            for (at, sample) in out.iter_mut().enumerate().filter(|_| !weights.is_empty()) {
                let overlapping =
                    (at + 1).saturating_sub(len).div_ceil(hop)..frames.min(at / hop + 1);
                let total =
                    overlapping.fold(E::zero(), |total, frame| total + weights[at - frame * hop]);
                *sample = if total == E::zero() { E::zero() } else { *sample / total };
            }
        }
    }
}

/// Multiplies rows of `bins` numbers by `filters` filters, each of which has weights for only one band.
#[derive(Clone, Copy, Debug, Source)]
pub struct FilterBank {
    pub bins: usize,
    pub filters: usize,
}

impl FilterBank {
    /// The first bin and the width of each filter's band, and the weights of all bands, from a row of weights for each filter.
    #[cfg(any(feature = "std", test))]
    pub fn bands<E: Real>(&self, dense: &[E]) -> (Vec<i32>, Vec<E>) {
        let (mut bands, mut weights) = (Vec::new(), Vec::new());
        for filter in dense.chunks_exact(self.bins) {
            let end = filter.iter().rposition(|&own| own != E::zero()).map_or(0, |last| last + 1);
            let first = filter.iter().position(|&own| own != E::zero()).unwrap_or(0);
            bands.extend([first as i32, (end - first) as i32]);
            weights.extend(&filter[first..end]);
        }
        (bands, weights)
    }

    /// If `log` has a floor and an offset, it writes `ln(max(sum, floor) + offset)`.
    pub fn apply<E: Real>(&self, x: &[E], bands: &[i32], weights: &[E], log: &[E], out: &mut [E]) {
        for (x, out) in x.chunks_exact(self.bins).zip(out.chunks_exact_mut(self.filters)) {
            let mut rest = weights;
            for (out, &[first, width]) in out.iter_mut().zip(bands.as_chunks().0) {
                let own;
                (own, rest) = rest.split_at(width as usize);
                let sum = own
                    .iter()
                    .zip(&x[first as usize..])
                    .fold(E::zero(), |sum, (&weight, &bin)| sum + weight * bin);
                *out = match *log {
                    [floor, offset, ..] => {
                        Single(if sum < floor { floor } else { sum } + offset).ln().0
                    }
                    _ => sum,
                };
            }
        }
    }
}
