//! The checks and layouts that convolutions and pools share.

use super::view::View;
use crate::Result;
use crate::kernel::geometry::Geometry;
use crate::shape::WindowSizes;
use crate::tensor::{Array, Axes, RawTensor};

impl RawTensor {
    /// The same images, stored as the kernels read them.
    pub(super) fn channels_last(self) -> Result<Self> {
        let order = Axes::channels_last(self.rank());
        self.view(View::Arrange(order))
    }

    /// Checks `windows` against the last axes, and calls `apply` with the tensor as a batch.
    pub(super) fn with_windows(
        self,
        op: &'static str,
        windows: &[WindowSizes],
        apply: impl FnOnce(Self, Geometry) -> Result<Self>,
    ) -> Result<Self> {
        let (sizes, count) = (self.sizes(), windows.len());
        if !(1..=3).contains(&count) {
            return self.refuse(op, format!("there must be 1 to 3 windows, not {count}"));
        }
        if !(count + 1..=count + 2).contains(&sizes.len()) {
            return self.refuse(
                op,
                format!(
                    "{count} windows need {} axes, or {} without the batch",
                    count + 2,
                    count + 1
                ),
            );
        }
        let (leading, spatial) = sizes.split_at(sizes.len() - count);
        for (&size, window) in spatial.iter().zip(windows) {
            let &WindowSizes { kernel, stride, padding, dilation } = window;
            if let Some((_, name)) =
                [(kernel, "kernel size"), (stride, "stride"), (dilation, "dilation")]
                    .iter()
                    .find(|(value, _)| *value == 0)
            {
                return self.refuse(op, format!("a {name} of 0 is not allowed"));
            }
            if size == 0 || window.output_size(size).is_none() {
                let reason = format!(
                    "a kernel of size {kernel} (padding {padding}, dilation {dilation}) does not fit in an input of size {size}"
                );
                return self.refuse(op, reason);
            }
        }
        if leading.last() == Some(&0) {
            return self.refuse(op, "the input has no channels");
        }
        let geometry = Geometry::new(spatial, windows).expect("the windows fit");
        match leading.len() {
            1 => apply(self.unsqueeze(0)?, geometry)?.squeeze(0),
            _ => apply(self, geometry),
        }
    }
}

impl Array {
    /// The same images, stored as the kernels read them.
    pub(super) fn channels_last(&self) -> Result<Self> {
        self.arranged(&Axes::channels_last(self.sizes().len()))
    }

    /// Unwritten images, as many as these, of `channels` and of the last of `spatial`'s sizes.
    pub(super) fn images_like(&self, channels: usize, spatial: [usize; 3]) -> Result<Self> {
        let rank = self.sizes().len();
        let sizes = [self.sizes()[0], channels]
            .into_iter()
            .chain(spatial.into_iter().skip(5 - rank))
            .collect();
        Self::unwritten(self.dtype(), sizes, &Axes::channels_last(rank))
    }
}
