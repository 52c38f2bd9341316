//! The layout of weights: group by group, in strips of columns, each of which has one word after another for all its columns.

use super::Microkernels;

#[derive(Clone, Copy, Debug)]
pub struct Panels {
    pub(super) microkernels: Microkernels,
    pub(super) groups: usize,
    /// The columns of one group.
    pub(super) width: usize,
    /// A sum's terms are so many runs of one length. No word has terms of two runs.
    pub(super) runs: usize,
    pub(super) run: usize,
    /// Whether term `t` is in the run `t % runs`, as a depthwise window's taps are in its columns. Else it is in `t / run`.
    pub(super) by_columns: bool,
}

impl Panels {
    /// Those of a sum.
    pub(super) fn words(&self) -> usize {
        self.runs * self.run.div_ceil(self.microkernels.terms)
    }

    pub(super) fn padded_width(&self) -> usize {
        self.width.next_multiple_of(self.microkernels.lanes)
    }

    pub(super) fn group_len(&self) -> usize {
        self.padded_width() * self.words() * self.microkernels.terms
    }

    pub fn len(&self) -> usize {
        self.groups * self.group_len()
    }

    /// Fills `out`, which holds zeros, with the `weight` of each term and each column of all groups.
    #[inline(always)]
    pub fn pack(&self, weight: impl Fn(usize, usize) -> i8, out: &mut [i8]) {
        let (Microkernels { terms, widest, .. }, words) = (self.microkernels, self.words());
        for (group, out) in out[..self.len()].chunks_mut(self.group_len().max(1)).enumerate() {
            for (strip, out) in out.chunks_mut(widest * words * terms).enumerate() {
                let (first, word_len) = (strip * widest, out.len() / words);
                let columns =
                    group * self.width + first..group * self.width + self.width.min(first + widest);
                for (run, out) in out.chunks_exact_mut(word_len * (words / self.runs)).enumerate() {
                    for within in 0..self.run {
                        let term = if self.by_columns {
                            within * self.runs + run
                        } else {
                            run * self.run + within
                        };
                        let word = &mut out[within / terms * word_len..][..word_len];
                        for (lane, column) in word.chunks_exact_mut(terms).zip(columns.clone()) {
                            lane[within % terms] = weight(term, column);
                        }
                    }
                }
            }
        }
    }
}
