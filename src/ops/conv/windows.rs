//! The checks and layouts that convolutions and pools share.

use crate::kernels::conv::geometry::{Geometry, three_axes};
use crate::ops::layout::view::View;
use crate::shape::{Extent, WindowSizes};
use crate::tensor::{Array, Axes, RawTensor};
use crate::{DType, Result};

/// What windows are for, which decides the options that they may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Conv,
    Pool,
    Transposed,
}

/// The most pixels of an image, or items of an axis, whose positions are kept in 32 bits.
pub(crate) const MAX_POSITIONS: usize = i32::MAX as usize;

/// Why `window` cannot have `role` on an axis of `size`, if it cannot.
fn fault(role: Role, window: &WindowSizes, size: usize) -> Option<String> {
    let &WindowSizes { kernel, stride, dilation, output_padding, .. } = window;
    let steps = [(kernel, "kernel size"), (stride, "stride"), (dilation, "dilation")];
    let [before, after] = window.padding_for(size).or(window.padding).unwrap_or_default();
    let padding = || match before == after {
        true => before.to_string(),
        false => format!("{before} and {after}"),
    };
    Some(if let Some((_, name)) = steps.iter().find(|(value, _)| *value == 0) {
        format!("a {name} of 0 is not allowed")
    } else if window.ceil_mode && role != Role::Pool {
        "ceil mode is only for pools".to_owned()
    } else if role == Role::Transposed {
        match window.transposed_size(size) {
            _ if window.padding.is_none() => "\"same\" padding cannot be transposed".to_owned(),
            _ if output_padding >= stride.max(dilation) => format!(
                "an output padding of {output_padding} must be less than the stride of {stride} or the dilation of {dilation}"
            ),
            None => format!(
                "a kernel of size {kernel} (stride {stride}, padding {}, dilation {dilation}) makes no size of an input of size {size}",
                padding()
            ),
            Some(_) => return None,
        }
    } else if output_padding > 0 {
        "output padding is only for transposed convolutions".to_owned()
    } else if role == Role::Pool && before.max(after) > kernel / 2 {
        format!("a padding of {} is more than half the kernel size of {kernel}", padding())
    } else if size.checked_add(before).and_then(|size| size.checked_add(after)).is_none() {
        format!("a padding of {} is too large", padding())
    } else if window.output_size(size).is_none() {
        format!(
            "a kernel of size {kernel} (padding {}, dilation {dilation}) does not fit in an input of size {size}",
            padding()
        )
    } else {
        return None;
    })
}

impl RawTensor {
    /// The same images, stored as the kernels read them.
    pub(crate) fn channels_last(self) -> Result<Self> {
        let order = Axes::channels_last(self.rank());
        self.view(View::Arrange(order))
    }

    /// The sizes of the last `count` axes, if the tensor is `[batch,] channels` and those.
    pub(crate) fn spatial_sizes(&self, op: &'static str, count: usize) -> Result<Axes> {
        let sizes = self.sizes();
        if !(1..=3).contains(&count) {
            return self.refuse(op, format!("there must be 1 to 3 spatial axes, not {count}"));
        }
        if !(count + 1..=count + 2).contains(&sizes.len()) {
            let (batched, single) = (count + 2, count + 1);
            let reason =
                format!("a {count}d input needs {batched} axes, or {single} without the batch");
            return self.refuse(op, reason);
        }
        match sizes[sizes.len() - count - 1..] {
            [0, ..] => self.refuse(op, "the input has no channels"),
            ref images if images.contains(&0) => self.refuse(op, "the input has no pixels"),
            ref images => Ok(images[1..].iter().copied().collect()),
        }
    }

    /// The sizes that `extents` give to the spatial axes.
    pub(crate) fn resized(&self, op: &'static str, extents: &[Extent]) -> Result<Axes> {
        let sizes = self.spatial_sizes(op, extents.len())?;
        let resize = |(&size, extent): (&usize, &Extent)| {
            let new = match *extent {
                Extent::Size(new) => new,
                Extent::Factor(factor) => (size as f64 * factor) as usize,
                Extent::Ratio(times, over) => {
                    size.saturating_mul(times).checked_div(over).unwrap_or(0)
                }
            };
            match extent {
                _ if (1..=MAX_POSITIONS).contains(&new) && size <= MAX_POSITIONS => Ok(new),
                Extent::Size(0) => self.refuse(op, "an output size of 0 is not allowed"),
                _ if new == 0 => {
                    self.refuse(op, format!("{extent:?} leaves nothing of a size of {size}"))
                }
                _ => self.refuse(op, format!("an input or output size is over {MAX_POSITIONS}")),
            }
        };
        sizes.iter().zip(extents).map(resize).collect()
    }

    /// `windows` over this tensor's spatial axes. Those of a transposed convolution are turned
    /// round: the tensor is their output.
    pub(crate) fn geometry(
        &self,
        op: &'static str,
        role: Role,
        windows: &[WindowSizes],
    ) -> Result<Geometry> {
        self.geometry_over(&self.spatial_sizes(op, windows.len())?, op, role, windows)
    }

    pub(crate) fn geometry_over(
        &self,
        sizes: &[usize],
        op: &'static str,
        role: Role,
        windows: &[WindowSizes],
    ) -> Result<Geometry> {
        self.trace().inspect(|trace| trace.note_windows(windows));
        let pairs = || windows.iter().zip(sizes);
        if let Some(reason) = pairs().find_map(|(window, &size)| fault(role, window, size)) {
            return self.refuse(op, reason);
        }
        let geometry = if role == Role::Transposed {
            let grown: Axes =
                pairs().filter_map(|(window, &size)| window.transposed_size(size)).collect();
            Geometry::new(&grown, windows).map(|all| Geometry { output: three_axes(sizes), ..all })
        } else {
            Geometry::new(sizes, windows)
        };
        let geometry = geometry.expect("the windows fit");
        if role == Role::Pool && geometry.input_pixels().max(geometry.taps()) > MAX_POSITIONS {
            return self
                .refuse(op, format!("an image or a kernel has over {MAX_POSITIONS} pixels"));
        }
        Ok(geometry)
    }

    /// Images of `count` spatial axes, with a batch of one if they had none.
    pub(crate) fn batched(self, count: usize) -> Result<Self> {
        if self.rank() == count + 1 { self.unsqueeze(0) } else { Ok(self) }
    }

    /// Calls `apply` on the [batched](Self::batched) images, and takes off a batch that was added.
    pub(crate) fn with_batch(
        self,
        count: usize,
        apply: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        if self.rank() == count + 1 { apply(self.unsqueeze(0)?)?.squeeze(0) } else { apply(self) }
    }
}

impl Array {
    /// The same images, stored as the kernels read them.
    pub(crate) fn channels_last(&self) -> Result<Self> {
        self.arranged(&Axes::channels_last(self.sizes().len()))
    }

    /// Unwritten images, as many as these, of `channels` and of the last of `spatial`'s sizes.
    pub(crate) fn images_like(&self, channels: usize, spatial: [usize; 3]) -> Result<Self> {
        self.images_of(self.dtype(), channels, spatial)
    }

    /// [`images_like`](Self::images_like) with another element type.
    pub(crate) fn images_of(
        &self,
        dtype: DType,
        channels: usize,
        spatial: [usize; 3],
    ) -> Result<Self> {
        let rank = self.sizes().len();
        let sizes = [self.sizes()[0], channels]
            .into_iter()
            .chain(spatial.into_iter().skip(5 - rank))
            .collect();
        Self::unwritten(dtype, sizes, &Axes::channels_last(rank))
    }
}
