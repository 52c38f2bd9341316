//! Convolutions with many groups, each narrower than a vector.
//!
//! A vector of one group's outputs would be mostly idle. So the channels are interleaved, and each
//! lane works on a group of its own.

use super::Conv;
use crate::kernels::layout::copy::transpose_each;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{Array, threads};
use crate::{Element, Result};

impl Conv {
    /// The same convolution on interleaved channels, if that fills the vectors better.
    pub(crate) fn interleaved<E: Real>(&self) -> Option<Self> {
        let lanes = level().lanes::<E>();
        let is_narrow = self.lanes == 1 && 2 * (self.outputs / self.groups) <= lanes;
        (is_narrow && self.groups.is_multiple_of(lanes) && !self.is_depthwise()).then_some(Self {
            groups: self.groups / lanes,
            lanes,
            ..*self
        })
    }

    /// A dense array whose innermost axis is `channels`, with the groups that share a vector
    /// interleaved or, `back`, apart again.
    pub(crate) fn reorder<E: Real + Element>(
        &self,
        array: &Array,
        channels: usize,
        back: bool,
    ) -> Result<Array> {
        let mut out = Array::unwritten(E::DTYPE, array.sizes(), &array.layout.order())?;
        let block = channels / self.groups;
        let rows = if back { block / self.lanes } else { self.lanes };
        threads::for_each_chunk(out.dense_mut::<E>(), block, 2 * block, |blocks, out| {
            transpose_each(
                level(),
                [rows, block / rows],
                &array.dense()[blocks.start * block..],
                out,
            );
        });
        Ok(out)
    }
}
