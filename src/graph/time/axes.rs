//! What each op does with an axis of an operand.

use crate::graph::ir::TfliteOp;
use crate::graph::ir::signal::roles;
use crate::graph::{Graph, Node, Op};
use crate::runtime::{Divisor, Signal, Surround};
use crate::shape::WindowSizes;
use crate::tensor::Axes;

/// The axis of the output that has an item for each along `axis` of that `operand`, if each is made of no other along it.
pub fn follows(graph: &Graph, node: &Node, operand: usize, axis: usize) -> Option<usize> {
    use Op::*;
    let (sizes, out) = (graph.ty(node.inputs[operand]).sizes, graph.ty(node.outputs[0]).sizes);
    let (rank, is_first) = (sizes.len(), operand == 0);
    let is_batch = |last: usize| axis + last < rank;
    let holds = match node.op {
        Unary { .. }
        | Binary { .. }
        | Compare { .. }
        | Select {}
        | Cast { .. }
        | ComplexPart { .. }
        | Complex {} => true,
        Check { .. } | Quantize { .. } | Dequantize {} | Bounded { .. } => true,
        Permute { order } => return order.iter().position(|&own| own == axis),
        Broadcast { .. } => {
            return Some(axis + out.len() - rank).filter(|&own| out[own] == sizes[axis]);
        }
        Pad { ref margins, .. } => margins[axis] == [0; 2],
        IndexSelect { axis: own } if !is_first => return Some(own),
        Gather { .. } if !is_first => true,
        Narrow { axis: own, .. }
        | StepBy { axis: own, .. }
        | Concat { axis: own }
        | IndexSelect { axis: own }
        | Gather { axis: own }
        | Scatter { axis: own, .. }
        | ArgReduce { axis: own, .. }
        | Scan { axis: own, .. }
        | ArgSort { axis: own, .. }
        | Softmax { axis: own, .. }
        | Resample { axis: own, .. }
        | PadStart { axis: own, .. }
        | PadEnd { axis: own, .. }
        | Append { axis: own } => axis != own,
        Reduce { axes, .. } => !axes.contains(&axis),
        PairwiseDistance { .. } if axis == 1 => return Some(1 + operand),
        MatMul {} if operand == 2 => return Some(out.len() - 1),
        MatMul {} => axis != rank - 1 - operand,
        Tflite { op: TfliteOp::MatMul { .. } } if axis == 1 => return Some(1 + operand),
        PairwiseDistance { .. } | GridSample { .. } | Tflite { op: TfliteOp::MatMul { .. } } => {
            axis == 0
        }
        ChannelShuffle { .. } | BatchNorm { .. } => is_first && axis != 1,
        MaxPool { .. }
        | AvgPool { .. }
        | Tflite { op: TfliteOp::MaxPool { .. } | TfliteOp::SumPool { .. } } => axis <= 1,
        Conv { .. }
        | ConvTranspose { .. }
        | LayerNorm { .. }
        | Unfold { .. }
        | Fold { .. }
        | PixelShuffle { .. }
        | PixelUnshuffle { .. }
        | Tflite { op: TfliteOp::Conv { .. } | TfliteOp::ResizeBilinear { .. } } => {
            is_first && axis == 0
        }
        Attention { causal, .. } => {
            is_batch(2) || !causal && axis == rank - 2 && [0, 3].contains(&operand)
        }
        PartialAttention { .. } => is_batch(3) || axis == rank - 2 && [0, 5].contains(&operand),
        Rnn { .. } => axis == 0 && [0, 3].contains(&operand),
        Fft { .. }
        | Frames { .. }
        | FilterBank { .. }
        | Tflite { op: TfliteOp::Softmax { .. } | TfliteOp::L2Norm { .. } } => {
            is_first && is_batch(1)
        }
        OverlapAdd { .. } => is_first && is_batch(2),
        Signal { op: self::Signal::NoiseEstimate(_), .. } => is_batch(2 - operand),
        Signal { op, .. } => roles(op)[1] != Some(operand) && is_batch(1),
        Tflite {
            op:
                TfliteOp::Quantize { .. }
                | TfliteOp::Ramp { .. }
                | TfliteOp::Gate { .. }
                | TfliteOp::Binary { .. },
        } => true,
        Tflite { op: TfliteOp::Lookup {} } => is_first,
        Reshape { .. }
        | Length { .. }
        | MaxPoolWithIndices { .. }
        | AdaptiveMaxPool { .. }
        | FractionalMaxPool { .. }
        | MaxUnpool { .. }
        | Tflite { op: TfliteOp::Lstm { .. } }
        | Training { .. }
        | Custom { .. } => false,
    };
    holds.then_some(axis)
}

/// The axis of that `operand` which the output's `axis` [follows].
pub fn source(graph: &Graph, node: &Node, operand: usize, axis: usize) -> Option<usize> {
    (0..graph.ty(node.inputs[operand]).sizes.len())
        .find(|&own| follows(graph, node, operand, own) == Some(axis))
}

/// What the items of that `operand` which stand for nothing must be, if others could fail a run.
pub fn harmless_fill(op: &Op, operand: usize) -> Option<f64> {
    match (op, operand) {
        (Op::Check { .. }, _) => Some(1.0),
        (Op::IndexSelect { .. } | Op::Gather { .. } | Op::Scatter { .. }, 1) => Some(0.0),
        _ => None,
    }
}

/// The axis of the steps of a recurrent op, and the operand that has its state before them.
pub fn recurrence(graph: &Graph, node: &Node) -> Option<(usize, usize)> {
    match node.op {
        Op::Rnn { .. } => Some((1, 3)),
        Op::Signal { op: Signal::NoiseEstimate(_), .. } => {
            Some((graph.ty(node.inputs[0]).sizes.len() - 2, 1))
        }
        _ => None,
    }
}

/// Where the `size` items that `axis` ends in are after a reshape: their axis, how many items they make there, and the elements of an
/// item before and after. Any other items of the axis are whole repeats of those, as when a batch is merged with its steps.
pub fn reshaped(
    from: Axes,
    axis: usize,
    size: usize,
    to: Axes,
) -> Option<(usize, usize, [usize; 2])> {
    let [before, whole, inner] = from.around(axis);
    let outer = before * whole / size;
    let ends = |own: usize| to[..=own].iter().product::<usize>();
    let alone =
        (0..to.len()).rev().find(|&own| size == 1 && ends(own) == outer && to[own] == whole);
    let axis = alone.or_else(|| (0..to.len()).find(|&own| ends(own) > outer))?;
    let fits =
        outer > 0 && outer.is_multiple_of(to.around(axis)[0]) && ends(axis).is_multiple_of(outer);
    fits.then(|| (axis, ends(axis) / outer, [inner, to.around(axis)[2]]))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padding {
    pub count: usize,
    pub mode: Surround,
    pub fill: f64,
}

impl Padding {
    pub const NONE: Self = Self::of(0, 0.0);

    pub const fn of(count: usize, fill: f64) -> Self {
        Self { count, mode: Surround::Fill, fill }
    }
}

/// The window that an op slides along an axis of its first operand.
pub struct Sliding {
    pub window: WindowSizes,
    /// What its padding is made of, unless it does not count.
    pub fill: Option<f64>,
    /// The same op with no padding on that axis.
    pub unpadded: Op,
}

impl Sliding {
    /// From its first item to its last.
    pub fn reach(&self) -> usize {
        (self.window.kernel - 1) * self.window.dilation
    }

    pub fn of(graph: &Graph, node: &Node, axis: usize) -> Option<Self> {
        let (mut unpadded, rank) = (node.op.clone(), graph.ty(node.inputs[0]).sizes.len());
        let plain = |window| Some(Self { window, fill: None, unpadded: node.op.clone() });
        let (windows, fill) = match &mut unpadded {
            &mut Op::Frames { len, hop } if axis + 1 == rank => {
                return plain(WindowSizes::new(len).with_stride(hop));
            }
            &mut Op::StepBy { axis: own, step } if own == axis => {
                return plain(WindowSizes::new(1).with_stride(step));
            }
            Op::Conv { windows, .. } => (windows, Some(0.0)),
            Op::Tflite { op: TfliteOp::Conv { windows, zero_points, .. } } => {
                (windows, Some(zero_points[0].into()))
            }
            Op::MaxPool { windows } | Op::Tflite { op: TfliteOp::MaxPool { windows } } => {
                (windows, Some(f64::NEG_INFINITY))
            }
            Op::AvgPool { windows, divisor } => {
                (windows, (*divisor != Divisor::WithoutPadding).then_some(0.0))
            }
            Op::Tflite { op: TfliteOp::SumPool { windows, .. } } => (windows, None),
            _ => return None,
        };
        let own = windows.get_mut(axis.checked_sub(2)?)?;
        let window = std::mem::replace(own, own.with_padding(0).with_ceil_mode(false));
        Some(Self { window, fill, unpadded })
    }
}
