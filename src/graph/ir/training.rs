//! The ops that only gradients and training need. They come from traces alone, and no file holds them.

use crate::graph::file::attribute::{Attribute, Cursor, Parsed};
use crate::ops::conv::Conv;
use crate::ops::layout::pad::Pad;
use crate::runtime::{Divisor, Geometry, RnnLayer, Undoing};
use crate::tensor::Axes;

#[derive(Clone, Debug)]
pub(crate) enum TrainingOp {
    /// Of images and the output's gradient.
    ConvWeightGradient(Conv),
    /// Of the output's gradient and the pixel of each maximum.
    MaxPoolGradient,
    AvgPoolGradient {
        geometry: Geometry,
        divisor: Divisor,
    },
    PadGradient(Pad),
    /// The gradient of an `index_select`, from its output's and its indices.
    IndexAdd {
        axis: usize,
    },
    /// Of a matrix and the gradient of its normalised rows.
    LayerNormGradient {
        centred: bool,
        eps: f64,
    },
    /// Of the output's gradient, and then of attention's operands. It has the three gradients of each head on its last axis.
    AttentionGradient {
        scale: f64,
        causal: bool,
    },
    /// A recurrent layer, with all that its gradient needs after each step's states.
    RnnRecord(RnnLayer),
    /// Of that record, the weight, the start and the states' gradient.
    RnnGradient(Undoing),
    /// Of two batches, each followed by a centre for each channel. For each `part` elements, it gives each channel's sum of the
    /// first, and of the product of both.
    ChannelSums {
        part: usize,
    },
    /// Of one or two batches, each followed by a centre and a scale for each channel, and then of a shift.
    Affine,
    /// Of a tensor and a random stream. The mask is laid over the elements in this `order` of the axes.
    Dropout {
        rate: f64,
        order: Axes,
        draw: usize,
    },
    /// The Euclidean norm of all elements.
    Norm,
}

/// Such an op, and the sizes of its output, which is `f32`.
#[derive(Clone, Debug)]
pub struct Training {
    pub(crate) op: TrainingOp,
    pub(crate) sizes: Axes,
}

impl Attribute for Training {
    fn text(&self) -> String {
        format!("{:?} to {:?}", self.op, self.sizes).text()
    }

    fn parse(_: &mut Cursor<'_>) -> Parsed<Self> {
        Err("a file cannot hold the ops of training".to_owned())
    }
}
