//! What each op computes, by the eager ops: for lookup tables, for what has no step, and for training a graph's weights.

use std::sync::Arc;

use super::geometry::{self, extents};
use super::{Op, TensorType};
use crate::ops::distance::pairwise::PairwiseDistance;
use crate::ops::elementwise::cast::Cast;
use crate::ops::elementwise::complex::{ComplexPart, FromParts};
use crate::ops::indexing::{Choose, Gather, IndexSelect, Scatter};
use crate::ops::layout::concat::Concatenate;
use crate::ops::matmul::MatrixProduct;
use crate::ops::norm::batch_norm::BatchNorm;
use crate::ops::norm::layer_norm::LayerNormOp;
use crate::ops::pool::unpool::Pooled;
use crate::ops::reduce::scan::Cumulative;
use crate::ops::reduce::softmax::Softmax;
use crate::ops::reduce::sort::ArgSort;
use crate::ops::reduce::{ArgReduce, Reduce};
use crate::ops::resize::grid_sample::GridSample;
use crate::ops::sequence::attention::ScaledDotProduct;
use crate::ops::sequence::cache::{Append, PartialAttention};
use crate::ops::sequence::rnn::Rnn;
use crate::ops::signal::fft::Fourier;
use crate::ops::signal::filter_bank::FilterBank;
use crate::ops::signal::frames::{Frames, OverlapAdd};
use crate::ops::signal::micro::MicroOp;
use crate::runtime::RnnLayer;
use crate::tensor::{Array, Few, RawTensor};
use crate::{Error, Result};

impl Op {
    /// Its outputs, for `operands` that [`infer`](Self::infer) accepts.
    pub(crate) fn eval(&self, operands: &[Array]) -> Result<Few<Array>> {
        let outputs = self.apply(&Few::from_iter(operands.iter().cloned().map(RawTensor::from)))?;
        Ok(outputs.into_iter().map(|own| own.array).collect())
    }

    /// The same on tensors, so that gradients flow through it.
    pub(crate) fn apply(&self, operands: &[RawTensor]) -> Result<Few<RawTensor>> {
        macro_rules! run {
            ($function:expr) => {
                RawTensor::apply_shared(&(Arc::new($function) as _), operands.into())?
            };
        }
        let tensor = |index: usize| operands[index].clone();
        let (x, sizes, bias) = (tensor(0), operands[0].sizes(), || operands.get(2).cloned());
        let both = |pooled: Pooled| Ok(Few::from_iter([pooled.values, pooled.argmax]));
        let output = match *self {
            Self::Unary { function } => run!(function),
            Self::Binary { function } => run!(function),
            Self::Compare { comparison } => run!(comparison),
            Self::Select {} => run!(Choose),
            Self::Cast { to } => run!(Cast(to)),
            Self::ComplexPart { imaginary } => run!(ComplexPart { imaginary }),
            Self::Complex {} => run!(FromParts),
            Self::Check { requirement } => x.clone().requiring(x, requirement)?,
            Self::Quantize { .. }
            | Self::Dequantize {}
            | Self::Tflite { .. }
            | Self::Training { .. }
            | Self::Bounded { .. }
            | Self::Length { .. }
            | Self::PadStart { .. }
            | Self::PadEnd { .. } => {
                unreachable!("these always have steps")
            }

            Self::Reshape { .. }
            | Self::Permute { .. }
            | Self::Broadcast { .. }
            | Self::Narrow { .. }
            | Self::StepBy { .. } => run!(self.as_view().expect("it is a view")),
            Self::Concat { axis } => run!(Concatenate { axis }),
            Self::Pad { ref margins, mode, fill } => {
                run!(geometry::pad(sizes, margins, mode, fill)?)
            }
            Self::PixelShuffle { .. }
            | Self::PixelUnshuffle { .. }
            | Self::ChannelShuffle { .. } => run!(self.shuffle(sizes)?),
            Self::IndexSelect { axis } => run!(IndexSelect { axis }),
            Self::Gather { axis } => run!(Gather { axis }),
            Self::Scatter { axis, add } => run!(Scatter { axis, add }),

            Self::Reduce { reduction, axes } => run!(Reduce { reduction, axes }),
            Self::ArgReduce { reduction, axis } => run!(ArgReduce { reduction, axis }),
            Self::Scan { running, reversed, axis } => run!(Cumulative { running, reversed, axis }),
            Self::ArgSort { axis, descending, keep } => run!(ArgSort { axis, descending, keep }),
            Self::Softmax { log, axis } => run!(Softmax { log, axis }),
            Self::PairwiseDistance { metric, power } => run!(PairwiseDistance { metric, power }),

            Self::MatMul {} => run!(MatrixProduct),
            Self::Conv { ref windows, groups } => x.conv(tensor(1), bias(), windows, groups)?,
            Self::ConvTranspose { ref windows, groups } => {
                x.conv_transpose(tensor(1), bias(), windows, groups)?
            }
            Self::Unfold { ref windows } => x.unfold(windows)?,
            Self::Fold { ref windows, sizes } => x.fold(&sizes, windows)?,

            Self::MaxPool { ref windows } => x.max_pool(windows)?,
            Self::AvgPool { ref windows, divisor } => x.avg_pool(windows, divisor)?,
            Self::MaxPoolWithIndices { ref windows } => {
                return both(x.max_pool_with_argmax(windows)?);
            }
            Self::AdaptiveMaxPool { sizes } => return both(x.adaptive_max_pool(&extents(sizes))?),
            Self::FractionalMaxPool { kernel, sizes } => {
                return both(x.fractional_max_pool(&kernel, &extents(sizes), |_| Ok(tensor(1)))?);
            }
            Self::MaxUnpool { sizes } => x.max_unpool(tensor(1), &extents(sizes))?,
            Self::Resample { .. } => run!(self.resample(sizes)?),
            Self::GridSample { .. } => run!(GridSample(self.sampler(sizes, operands[1].sizes())?)),

            Self::BatchNorm { eps } => run!(BatchNorm { eps, own_statistics: None }),
            Self::LayerNorm { centred, eps } => {
                run!(LayerNormOp { name: self.name(), centred, eps })
            }
            Self::Attention { scale, causal } => run!(ScaledDotProduct { scale, causal }),
            Self::Rnn { cell, cell_clip } => {
                let (steps, hidden) = (sizes[1], sizes[2] / cell.gates());
                run!(Rnn(RnnLayer { cell, steps, hidden, cell_clip: cell_clip.0.unwrap_or(0.0) }))
            }
            Self::PartialAttention { scale, causal } => run!(PartialAttention { scale, causal }),
            Self::Append { axis } => run!(Append { axis }),
            Self::Fft { transform, len } => run!(Fourier { transform, len }),
            Self::Frames { len, hop } => run!(Frames { len, hop }),
            Self::OverlapAdd { hop } => run!(OverlapAdd { hop }),
            Self::FilterBank { log } => run!(FilterBank { log }),
            Self::Signal { op, len } => run!(MicroOp { op, len }),
            Self::Custom { function: ref custom } => {
                let output = RawTensor::apply_shared(&custom.function, operands.into())?;
                if TensorType::of(&output.array) != custom.output {
                    let reason = format!(
                        "it gave {}, and {} when the plan was compiled",
                        TensorType::of(&output.array),
                        custom.output
                    );
                    return Err(Error::op(custom.function.name(), &[], reason));
                }
                output
            }
        };
        Ok(Few::from_iter([output]))
    }
}
