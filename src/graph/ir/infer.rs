//! Shape and type inference. What it accepts, the eager ops and the steps can compute.

use super::geometry::{self, image_sizes, phantom};
use super::{Op, TensorType};
use crate::DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8};
use crate::runtime::{Binary, Reduction, Running};
use crate::tensor::{Axes, Few, Layout};
use crate::{Divisor, Error, Result};

/// The operands of an op, for checks that name it.
pub(super) struct Operands<'a>(pub &'a Op, pub &'a [TensorType]);

impl Operands<'_> {
    pub fn need(&self, holds: bool, reason: &str) -> Result<()> {
        if holds {
            return Ok(());
        }
        let shapes: Vec<_> = self.1.iter().take(8).map(|ty| &*ty.sizes).collect();
        Err(Error::op(self.0.name(), &shapes, reason))
    }

    pub fn axis(&self, axis: usize) -> Result<usize> {
        self.need(axis < self.1[0].sizes.len(), "its axis is out of range")?;
        Ok(self.1[0].sizes[axis])
    }

    pub fn types(&self, holds: bool) -> Result<()> {
        self.need(holds, "it does not take these element types")
    }

    pub fn shapes(&self, holds: bool) -> Result<()> {
        self.need(holds, "the shapes do not fit each other")
    }

    /// All are `f32`, or all `f64`.
    pub fn floats(&self) -> Result<()> {
        let first = self.1[0].dtype;
        self.types(matches!(first, F32 | F64) && self.1.iter().all(|own| own.dtype == first))
    }

    fn ordered(&self) -> Result<()> {
        self.types(matches!(self.1[0].dtype, F32 | F64 | I64))
    }

    pub fn alike(&self) -> Result<()> {
        self.need(self.1.iter().all(|own| *own == self.1[0]), "the operands must have one type")
    }

    /// Each from the `first` on is a vector of `len`.
    fn vectors(&self, first: usize, len: usize) -> Result<()> {
        self.shapes(self.1.iter().skip(first).all(|own| *own.sizes == [len]))
    }

    /// The second are indices that differ from the first only along `axis`.
    fn indices(&self, axis: usize) -> Result<()> {
        let [x, indices] = [self.1[0].sizes, self.1[1].sizes];
        self.axis(axis)?;
        self.types(self.1[1].dtype == I64)?;
        self.shapes(x.len() == indices.len() && x.without(axis) == indices.without(axis))
    }
}

fn sizes<const N: usize>(items: [usize; N]) -> Axes {
    items.into_iter().collect()
}

impl Op {
    fn arity(&self) -> std::ops::RangeInclusive<usize> {
        use Op::*;
        match self {
            Unary { .. }
            | Cast { .. }
            | ComplexPart { .. }
            | Check { .. }
            | Quantize { .. }
            | Dequantize {} => 1..=1,
            Reshape { .. }
            | Permute { .. }
            | Broadcast { .. }
            | Narrow { .. }
            | StepBy { .. }
            | Pad { .. } => 1..=1,
            PixelShuffle { .. } | PixelUnshuffle { .. } | ChannelShuffle { .. } => 1..=1,
            Reduce { .. } | ArgReduce { .. } | ArgSort { .. } | Softmax { .. } => 1..=1,
            Unfold { .. } | Fold { .. } | Resample { .. } => 1..=1,
            MaxPool { .. }
            | AvgPool { .. }
            | MaxPoolWithIndices { .. }
            | AdaptiveMaxPool { .. } => 1..=1,
            Scan { running: Running::Sum | Running::Product, .. } => 1..=1,
            Binary { .. }
            | Compare { .. }
            | Complex {}
            | IndexSelect { .. }
            | Gather { .. }
            | Scan { .. } => 2..=2,
            PairwiseDistance { .. }
            | FractionalMaxPool { .. }
            | MaxUnpool { .. }
            | GridSample { .. } => 2..=2,
            Select {} | Scatter { .. } => 3..=3,
            MatMul {} | Conv { .. } | ConvTranspose { .. } => 2..=3,
            LayerNorm { .. } => 1..=3,
            Attention { .. } => 3..=4,
            Rnn { .. } => 4..=4,
            BatchNorm { .. } => 5..=5,
            PartialAttention { .. } => 5..=6,
            Fft { .. } | Frames { .. } | Bounded { .. } | Length { .. } => 1..=1,
            OverlapAdd { .. } => 1..=2,
            FilterBank { .. } | PadStart { .. } | PadEnd { .. } => 2..=2,
            Signal { .. } => 1..=3,
            Append { .. } => 4..=4,
            Tflite { op } => op.arity()..=op.arity(),
            Concat { .. } | Training { .. } | Custom { .. } => 1..=usize::MAX,
        }
    }

    /// The types of its outputs, or why it cannot take these `operands`.
    pub(crate) fn infer(&self, operands: &[TensorType]) -> Result<Few<TensorType>> {
        let check = Operands(self, operands);
        check
            .need(self.arity().contains(&operands.len()), "it has the wrong number of operands")?;
        let first = self.first_output(&check)?;
        Layout::row_major(first.sizes)?;
        let has_indices = matches!(
            self,
            Self::MaxPoolWithIndices { .. }
                | Self::AdaptiveMaxPool { .. }
                | Self::FractionalMaxPool { .. }
        );
        Ok([first].into_iter().chain(has_indices.then_some(first.with_dtype(I32))).collect())
    }

    fn first_output(&self, check: &Operands<'_>) -> Result<TensorType> {
        let (operands, x) = (check.1, check.1[0]);
        let (rank, other) = (x.sizes.len(), operands[operands.len().min(2) - 1]);
        let sizes = match *self {
            Self::Unary { .. } => check.floats().map(|()| x.sizes)?,
            Self::Binary { function } => {
                use Binary::*;
                check.alike()?;
                check.types(match x.dtype {
                    I64 => matches!(
                        function,
                        Add | Sub | Mul | Pow | Maximum | Minimum | AtLeast | AtMost
                    ),
                    complex if complex.is_complex() => matches!(function, Add | Sub | Mul | Div),
                    other => matches!(other, F32 | F64),
                })?;
                x.sizes
            }
            Self::Compare { .. } => {
                check.alike()?;
                check.types(matches!(x.dtype, F32 | F64 | I64 | U8 | Bool))?;
                return Ok(x.with_dtype(Bool));
            }
            Self::Select {} => {
                check.types(x.dtype == Bool)?;
                return check
                    .shapes(other == operands[2] && other.sizes == x.sizes)
                    .map(|()| other);
            }
            Self::Cast { to } => {
                return check
                    .types(!x.dtype.is_complex() && !to.is_complex())
                    .map(|()| x.with_dtype(to));
            }
            Self::ComplexPart { .. } => {
                return check.types(x.dtype.is_complex()).map(|()| x.with_dtype(x.dtype.part()));
            }
            Self::Complex {} => {
                check.alike().and(check.floats())?;
                let dtype = if x.dtype == F32 {
                    crate::DType::ComplexF32
                } else {
                    crate::DType::ComplexF64
                };
                return Ok(x.with_dtype(dtype));
            }
            Self::Check { .. } => check.types(x.dtype == Bool).map(|()| x.sizes)?,
            Self::Quantize { to, .. } => {
                return check
                    .types(x.dtype == F32 && matches!(to, I8 | I16))
                    .map(|()| x.with_dtype(to));
            }
            Self::Dequantize {} => {
                return check
                    .types(matches!(x.dtype, I8 | I16 | F16 | BF16))
                    .map(|()| x.with_dtype(F32));
            }

            Self::Reshape { sizes } => phantom(x.sizes)?.reshape(&sizes)?.sizes(),
            Self::Permute { order } => {
                check.shapes(order.len() == rank && order.others(rank).is_empty())?;
                x.sizes.pick(&order)
            }
            Self::Broadcast { sizes } => phantom(x.sizes)?.broadcast(&sizes)?.sizes(),
            Self::Narrow { axis, start, len } => {
                let size = check.axis(axis)?;
                check.need(start <= size && len <= size - start, "its range is past the axis")?;
                x.sizes.with(axis, len)
            }
            Self::StepBy { axis, step } => {
                let size = check.axis(axis)?;
                check.need((1..=size.max(1)).contains(&step), "its step is 0 or past the axis")?;
                x.sizes.with(axis, size.div_ceil(step))
            }
            Self::Concat { axis } => {
                check.axis(axis)?;
                let fits = |own: &TensorType| {
                    own.sizes.len() == rank && own.sizes.without(axis) == x.sizes.without(axis)
                };
                check.types(operands.iter().all(|own| own.dtype == x.dtype))?;
                check.shapes(operands.iter().all(fits))?;
                x.sizes.with(
                    axis,
                    operands.iter().map(|own| own.sizes[axis]).fold(0, usize::saturating_add),
                )
            }
            Self::Pad { ref margins, mode, fill } => {
                check.shapes(margins.len() == rank && rank > 0)?;
                geometry::pad(x.sizes, margins, mode, fill)?.padded_sizes()
            }
            Self::PixelShuffle { .. }
            | Self::PixelUnshuffle { .. }
            | Self::ChannelShuffle { .. } => self.shuffle(x.sizes)?.output_sizes()?,
            Self::IndexSelect { axis } => {
                check.axis(axis)?;
                check
                    .need(other.dtype == I64 && other.sizes.len() == 1, "it takes a list of i64")?;
                x.sizes.with(axis, other.sizes[0])
            }
            Self::Gather { axis } => check.indices(axis).map(|()| other.sizes)?,
            Self::Scatter { axis, add } => {
                check.indices(axis)?;
                check.shapes(operands[2] == x.with_sizes(other.sizes))?;
                if add { check.ordered() } else { Ok(()) }.map(|()| x.sizes)?
            }

            Self::Reduce { reduction, axes } => {
                check.ordered()?;
                check.need(
                    axes.others(rank).len() + axes.len() == rank,
                    "its axes are out of range, or repeat",
                )?;
                let has_identity = matches!(reduction, Reduction::Sum | Reduction::Product);
                check.need(
                    has_identity || !x.sizes.pick(&axes).contains(&0),
                    "an axis of size 0 has no extreme",
                )?;
                axes.iter().fold(x.sizes, |sizes, &axis| sizes.with(axis, 1))
            }
            Self::ArgReduce { reduction, axis } => {
                check.ordered()?;
                let is_extreme = matches!(reduction, Reduction::Max | Reduction::Min);
                check.need(check.axis(axis)? > 0 && is_extreme, "there is no such extreme")?;
                return Ok(TensorType { dtype: I64, sizes: x.sizes.with(axis, 1) });
            }
            Self::Scan { axis, .. } => {
                check.ordered().and(check.alike()).and(check.axis(axis)).map(|_| x.sizes)?
            }
            Self::ArgSort { axis, keep, .. } => {
                check.ordered()?;
                check.need(keep <= check.axis(axis)?, "it keeps more than there are")?;
                return Ok(x.with_dtype(I64));
            }
            Self::Softmax { axis, .. } => check.floats().and(check.axis(axis)).map(|_| x.sizes)?,
            Self::PairwiseDistance { .. } => {
                check.floats()?;
                check.shapes(
                    rank == 3
                        && other.sizes.len() == 3
                        && x.sizes.without(1) == other.sizes.without(1),
                )?;
                x.sizes.with(2, other.sizes[1])
            }

            Self::MatMul {} => {
                check.floats()?;
                check.shapes(rank >= 2 && other.sizes.len() == rank)?;
                let (batch, columns) = (rank - 2, other.sizes[rank - 1]);
                check.shapes(
                    x.sizes[..batch] == other.sizes[..batch]
                        && x.sizes[rank - 1] == other.sizes[batch],
                )?;
                check.vectors(2, columns).map(|()| x.sizes.with(rank - 1, columns))?
            }
            Self::Conv { .. } => {
                let conv = check.floats().and_then(|()| self.conv(operands))?;
                image_sizes(x.sizes, conv.outputs, conv.geometry.output)
            }
            Self::ConvTranspose { .. } => {
                let conv = check.floats().and_then(|()| self.conv(operands))?;
                image_sizes(x.sizes, conv.inputs, conv.geometry.input)
            }
            Self::Unfold { ref windows } => {
                check.floats()?;
                self.columns(x.sizes, windows)?
            }
            Self::Fold { ref windows, sizes: spatial } => {
                check.floats()?;
                check.shapes(rank == 3 && spatial.len() <= 3)?;
                let taps =
                    windows.iter().map(|window| window.kernel).fold(1, usize::saturating_mul);
                let images = sizes([x.sizes[0], x.sizes[1] / taps.max(1)]).followed_by(&spatial);
                check.shapes(self.columns(images, windows)? == x.sizes).map(|()| images)?
            }

            Self::MaxPool { ref windows }
            | Self::MaxPoolWithIndices { ref windows }
            | Self::AvgPool { ref windows, .. } => {
                check.floats()?;
                check.need(
                    !matches!(self, Self::AvgPool { divisor: Divisor::Fixed(0), .. }),
                    "its divisor is 0",
                )?;
                let output = self.window_geometry(x.sizes, windows)?.output;
                image_sizes(x.sizes, x.sizes[1], output)
            }
            Self::AdaptiveMaxPool { sizes } => {
                check.floats().and(self.regions(x.sizes, sizes))?;
                x.sizes.ending_in(&sizes)
            }
            Self::FractionalMaxPool { sizes, .. } => {
                check.floats().and(self.regions(x.sizes, sizes))?;
                check.shapes(*other.sizes == [x.sizes[0], x.sizes[1], sizes.len()])?;
                x.sizes.ending_in(&sizes)
            }
            Self::MaxUnpool { sizes } => {
                check.types(matches!(x.dtype, F32 | F64))?;
                check.shapes(other == x.with_dtype(I64)).and(self.regions(x.sizes, sizes))?;
                x.sizes.ending_in(&sizes)
            }
            Self::Resample { axis, .. } => {
                let size = check.floats().and(self.resample(x.sizes))?.sizes().1;
                x.sizes.with(axis, size)
            }
            Self::GridSample { .. } => {
                check.floats().and(self.sampler(x.sizes, other.sizes))?;
                x.sizes.ending_in(&other.sizes[1..rank - 1])
            }

            Self::Fft { .. }
            | Self::Frames { .. }
            | Self::OverlapAdd { .. }
            | Self::FilterBank { .. }
            | Self::Signal { .. } => {
                return super::signal::output(check);
            }
            Self::Bounded { .. }
            | Self::Length { .. }
            | Self::PadStart { .. }
            | Self::PadEnd { .. }
            | Self::Append { .. }
            | Self::PartialAttention { .. } => {
                return super::partial::output(check);
            }

            Self::BatchNorm { .. } => {
                check.floats()?;
                check.shapes(rank >= 2 && x.sizes[1] > 0)?;
                check.vectors(1, x.sizes[1]).map(|()| x.sizes)?
            }
            Self::LayerNorm { .. } => {
                check.floats()?;
                check.shapes(rank == 2)?;
                check.vectors(1, x.sizes[1]).map(|()| x.sizes)?
            }
            Self::Attention { .. } => {
                check.floats()?;
                check.shapes(
                    rank >= 2
                        && operands.iter().all(|own| own.sizes.len() == rank && own.len() > 0),
                )?;
                let (keys, width) = (other.sizes[rank - 2], operands[2].sizes[rank - 1]);
                let expected = [
                    x.sizes.with(rank - 2, keys),
                    x.sizes.ending_in(&[keys, width]),
                    x.sizes.ending_in(&[keys]),
                ];
                check.shapes(
                    operands[1..].iter().zip(expected).all(|(own, sizes)| own.sizes == sizes),
                )?;
                x.sizes.ending_in(&[width])
            }
            Self::Rnn { cell, cell_clip } => {
                check.floats()?;
                check.need(
                    cell_clip.0.is_none_or(|clip| clip > 0.0 && cell.states() == 2),
                    "only an LSTM has a clip, which is positive",
                )?;
                check.shapes(rank == 3 && x.sizes[1] > 0 && x.sizes[2] >= cell.gates())?;
                let (hidden, gates) = (x.sizes[2] / cell.gates(), cell.gates());
                let expected = [
                    sizes([gates * hidden, hidden]),
                    sizes([hidden]),
                    sizes([x.sizes[0], cell.states() * hidden]),
                ];
                check.shapes(
                    x.sizes[2] == gates * hidden
                        && operands[1..].iter().map(|own| own.sizes).eq(expected),
                )?;
                x.sizes.with(2, cell.states() * hidden)
            }
            Self::Tflite { ref op } => return op.output(check),
            Self::Training { ref op } => return Ok(TensorType { dtype: F32, sizes: op.sizes }),
            Self::Custom { ref function } => return Ok(function.output),
        };
        Ok(x.with_sizes(sizes))
    }

    /// The sizes of `images` once they are unfolded.
    fn columns(&self, images: Axes, windows: &[crate::shape::WindowSizes]) -> Result<Axes> {
        let geometry = self.window_geometry(images, windows)?;
        let count = geometry.output.into_iter().fold(1, usize::saturating_mul);
        Ok(sizes([images[0], images[1].saturating_mul(geometry.taps()), count]))
    }
}
