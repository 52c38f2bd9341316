//! What an op's attributes come to for operands of certain sizes, in the terms of the eager ops and the kernels.
//!
//! The checks are those of the eager ops, which read only sizes.

use super::{Op, TensorType, TfliteOp};
use crate::ops::conv::Conv;
use crate::ops::conv::windows::{MAX_POSITIONS, Role};
use crate::ops::layout::pad::Pad;
use crate::ops::layout::shuffle::Shuffle;
use crate::ops::resize::resample::{Resample, Rule};
use crate::runtime::{Geometry, Regions, Sampler, Sampling, Surround};
use crate::shape::{Extent, WindowSizes};
use crate::tensor::{Array, Axes, RawTensor, Scalar};
use crate::{DType, Result};

/// A tensor of these `sizes` that takes no memory.
pub fn phantom(sizes: Axes) -> Result<RawTensor> {
    Array::repeat(DType::F32, Scalar::Int(0), sizes).map(RawTensor::from)
}

/// A batch of images with `count` spatial axes.
fn images(op: &Op, sizes: Axes, count: usize) -> Result<RawTensor> {
    let x = phantom(sizes)?;
    if sizes.len() == count + 2 && (1..=3).contains(&count) {
        return Ok(x);
    }
    x.refuse(op.name(), format!("it is not a batch of images with {count} spatial axes"))
}

pub fn extents(sizes: Axes) -> Vec<Extent> {
    sizes.iter().map(|&size| Extent::Size(size)).collect()
}

/// The sizes of a batch like `x`, of `channels` and of the last of `spatial`'s sizes.
pub fn image_sizes(x: Axes, channels: usize, spatial: [usize; 3]) -> Axes {
    x.with(1, channels).ending_in(&spatial[5 - x.len()..])
}

/// The windows that give `geometry` on images of `rank` axes.
pub fn windows_of(geometry: &Geometry, rank: usize, role: Role) -> Vec<WindowSizes> {
    let window = |axis: usize| {
        let (span, input, output) =
            (geometry.windows[axis], geometry.input[axis], geometry.output[axis]);
        let [before, after] = span.padding;
        let window = WindowSizes::new(span.kernel)
            .with_stride(span.stride)
            .with_dilation(span.dilation)
            .with_uneven_padding(before, after);
        match role {
            Role::Conv => window,
            Role::Pool => window.with_ceil_mode(window.output_size(input) != Some(output)),
            Role::Transposed => window.with_output_padding(
                input + before + after - ((output - 1) * span.stride + span.reach() + 1),
            ),
        }
    };
    (5 - rank..3).map(window).collect()
}

impl Op {
    /// The windows of a pool or an unfold over `x`.
    pub(crate) fn window_geometry(&self, x: Axes, windows: &[WindowSizes]) -> Result<Geometry> {
        let is_unfold = matches!(self, Self::Unfold { .. } | Self::Fold { .. });
        let role = if is_unfold { Role::Conv } else { Role::Pool };
        images(self, x, windows.len())?.geometry(self.name(), role, windows)
    }

    /// A convolution or, for a transposed one, its reverse.
    pub(crate) fn conv(&self, operands: &[TensorType]) -> Result<Conv> {
        let (role, windows, groups) = match self {
            Self::Conv { windows, groups }
            | Self::Tflite { op: TfliteOp::Conv { windows, groups, .. } } => {
                (Role::Conv, windows, *groups)
            }
            Self::ConvTranspose { windows, groups } => (Role::Transposed, windows, *groups),
            _ => unreachable!("only a convolution is asked"),
        };
        let (x, weight) =
            (images(self, operands[0].sizes, windows.len())?, phantom(operands[1].sizes)?);
        let bias = operands.get(2).map(|bias| phantom(bias.sizes)).transpose()?;
        Conv::checked(self.name(), role, [&x, &weight], bias.as_ref(), windows, groups)
    }

    /// Those of a pool or an unpool from `x` to the spatial `sizes`.
    pub(crate) fn regions(&self, x: Axes, sizes: Axes) -> Result<Regions> {
        let x = images(self, x, sizes.len())?;
        match self {
            Self::FractionalMaxPool { kernel, .. } => {
                Ok(x.fractional_argmax(kernel, &extents(sizes))?.regions)
            }
            _ => x.regions(self.name(), &extents(sizes)),
        }
    }

    pub(crate) fn sampler(&self, x: Axes, grid: Axes) -> Result<Sampler> {
        let &Self::GridSample { filter, padding, align_corners } = self else {
            unreachable!("only a grid sample is asked")
        };
        phantom(x)?.sampler(&phantom(grid)?, Sampling { filter, padding, align_corners })
    }

    pub(crate) fn resample(&self, x: Axes) -> Result<Resample> {
        let &Self::Resample {
            axis,
            filter,
            input,
            output,
            factor,
            align_corners,
            antialias,
            transposed,
        } = self
        else {
            unreachable!("only a resample is asked")
        };
        let rule = Rule { kind: filter, input, output, factor, align_corners, antialias };
        let own = Resample { name: self.name(), axis, rule, reversed: transposed };
        let fits = [input, output].iter().all(|size| (1..=MAX_POSITIONS).contains(size))
            && factor.is_none_or(|factor| (input as f64 * factor) as usize == output)
            && x.get(axis) == Some(&own.sizes().0);
        if fits {
            Ok(own)
        } else {
            phantom(x)?.refuse(self.name(), "its sizes do not fit its input")
        }
    }

    pub(crate) fn shuffle(&self, x: Axes) -> Result<Shuffle> {
        let own = phantom(x)?;
        match (self, x.len()) {
            (&Self::PixelShuffle { factor }, 4) => own.pixel_shuffle_op(factor),
            (&Self::PixelUnshuffle { factor }, 4) => own.pixel_unshuffle_op(factor),
            (&Self::ChannelShuffle { groups }, 3) => own.channel_shuffle_op(groups),
            _ => own.refuse(self.name(), "it has the wrong number of axes"),
        }
    }
}

pub fn pad(x: Axes, margins: &[[isize; 2]], mode: Surround, fill: f64) -> Result<Pad> {
    let margins: Vec<_> = margins.iter().map(|&margin| margin.into()).collect();
    phantom(x)?.pad_op(&margins, mode, fill)
}
