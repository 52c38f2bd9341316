//! The steps of the ops that only gradients and training need.

use super::layout::{Located, Place};
use super::{Lowering, about};
use crate::Result;
use crate::graph::TensorType;
use crate::graph::ir::TrainingOp;
use crate::ops::conv::{Conv, weight_order};
use crate::ops::pool::unpool::{Direction, Unpool, UnpoolLayout};
use crate::ops::sequence::attention::{ScaledDotProduct, stack};
use crate::ops::sequence::rnn::Rnn;
use crate::plan::program::{About, Role, Target};
use crate::plan::weights::Packing;
use crate::runtime::{self as steps, Reduction};
use crate::tensor::{Axes, Layout, with_element};

/// The most parts of a batch whose weight gradients are summed apart, and so the most threads that share those.
const MOST_PARTS: usize = 8;

impl Lowering<'_> {
    /// Each of `operands` in row-major order or, if it is a batch of the first one's sizes, channels last.
    fn by_channel(&mut self, operands: &[Located]) -> Result<Vec<Place>> {
        let nhwc = Axes::channels_last(operands[0].sizes().len());
        operands
            .iter()
            .map(|own| self.dense(own, if own.sizes().len() > 1 { &nhwc } else { &[0] }))
            .collect()
    }

    pub(super) fn training(
        &mut self,
        op: &TrainingOp,
        operands: &[Located],
        ty: TensorType,
        mut about: About,
    ) -> Result<Located> {
        let (x, in_order) = (&operands[0], Axes::in_order(ty.sizes.len()));
        let (nhwc, channels) = (|| Axes::channels_last(x.sizes().len()), || x.sizes()[1]);
        let (call, order) = match *op {
            TrainingOp::ConvWeightGradient(ref conv) => {
                return self.weight_gradient(conv, operands, ty, about);
            }
            TrainingOp::MaxPoolGradient => {
                let UnpoolLayout { order, channels, full, pooled } =
                    Unpool { direction: Direction::Add, full: ty.sizes }
                        .unpool_layout(&operands[1].layout);
                let (step, g, at) = (
                    steps::MaxPoolGradient { channels, full, pooled },
                    self.dense(x, &order)?,
                    self.dense(&operands[1], &order)?,
                );
                (
                    with_element!(operands[1].dtype, [(I32, i32), (I64, i64)], |I| step
                        .bind::<I>(g.slice(), at.slice())),
                    order,
                )
            }
            TrainingOp::AvgPoolGradient { geometry, divisor } => (
                steps::AvgPoolGradient { geometry, channels: channels(), divisor }
                    .bind(self.dense(x, &nhwc())?.slice()),
                nhwc(),
            ),
            TrainingOp::PadGradient(ref pad) => {
                let order = x.layout.order();
                (
                    steps::PadGradient { frame: pad.frame(&order) }
                        .bind(self.dense(x, &order)?.slice()),
                    order,
                )
            }
            TrainingOp::IndexAdd { axis } => {
                let step = steps::IndexAdd {
                    size: ty.sizes[axis],
                    count: x.sizes()[axis],
                    inner: ty.sizes.around(axis)[2],
                };
                (
                    step.bind(
                        self.optional(Some(x))?.slice(),
                        self.optional(operands.get(1))?.slice(),
                    ),
                    in_order,
                )
            }
            TrainingOp::LayerNormGradient { centred, eps } => {
                let (x, g) = (self.optional(Some(x))?, self.optional(operands.get(1))?);
                (
                    steps::LayerNormGradient { len: ty.sizes[1], centred }.bind(
                        x.slice(),
                        g.slice(),
                        self.numbers(&[eps as f32])?,
                    ),
                    in_order,
                )
            }
            TrainingOp::AttentionGradient { scale, causal } => {
                let given = operands
                    .iter()
                    .map(|own| self.strided(own, &Axes::in_order(own.sizes().len())));
                let (places, layouts): (Vec<_>, Vec<_>) = given.collect::<Result<_>>()?;
                let [g, queries, keys, values, bias] = [0, 1, 2, 3, 4]
                    .map(|index| places.get(index).unwrap_or(&Place::ABSENT).slice());
                let step = steps::AttentionGradient {
                    forward: ScaledDotProduct { scale, causal }.step(&layouts[1..]),
                    upstream: stack(&layouts[0]),
                };
                about.multiply_adds = step.forward.multiply_adds().saturating_mul(2);
                (
                    step.bind(queries, keys, values, bias, g, self.numbers(&[scale as f32])?),
                    in_order,
                )
            }
            TrainingOp::RnnRecord(layer) => {
                let [sums, bias, start] =
                    [0, 2, 3].map(|index| self.optional(operands.get(index)).map(Place::slice));
                about.multiply_adds = Rnn(layer).multiply_adds(ty.sizes[0]);
                (
                    steps::RnnRecord { layer }.bind(
                        sums?,
                        self.packed(&operands[1], Packing::Rnn { layer })?,
                        bias?,
                        start?,
                    ),
                    in_order,
                )
            }
            TrainingOp::RnnGradient(undoing) => {
                let [rows, start, g] =
                    [0, 2, 3].map(|index| self.optional(operands.get(index)).map(Place::slice));
                let (format, packing) =
                    self.format(usize::MAX, [operands[1].sizes()[0], undoing.layer.hidden], 1);
                about.multiply_adds = Rnn(undoing.layer).multiply_adds(ty.sizes[0]);
                (
                    steps::RnnGradient { undoing, format }.bind(
                        rows?,
                        self.packed(&operands[1], packing)?,
                        start?,
                        g?,
                    ),
                    in_order,
                )
            }
            TrainingOp::ChannelSums { part } => {
                let (step, given) = (
                    steps::ChannelSums { channels: channels(), len: x.layout.len(), part },
                    self.by_channel(operands)?,
                );
                let [a, a_centre, b, b_centre] = [0, 1, 2, 3].map(|index| given[index].slice());
                about.inputs.truncate(1);
                (step.bind(a, a_centre, b, b_centre), in_order)
            }
            TrainingOp::Affine => {
                let (channels, given) = (
                    channels(),
                    Vec::from_iter(self.by_channel(operands)?.into_iter().map(Place::slice)),
                );
                about.inputs.truncate(1);
                about.role = Role::Layer;
                match *given {
                    [x, centre, scale, shift] => {
                        (steps::Affine { channels }.bind(x, centre, scale, shift), nhwc())
                    }
                    [a, b, c, d, e, f, shift] => {
                        (steps::AffineSum { channels }.bind(a, b, c, d, e, f, shift), nhwc())
                    }
                    _ => unreachable!("it has one term or two"),
                }
            }
            TrainingOp::Dropout { rate, order, draw } => {
                let (x, stream) = (self.dense(x, &order)?, self.optional(operands.get(1))?);
                (steps::Dropout { rate, draw }.bind(x.slice(), stream.slice()), order)
            }
            TrainingOp::Norm => (
                steps::Norm { len: x.layout.len() }.bind(self.dense(x, &x.layout.order())?.slice()),
                in_order,
            ),
        };
        self.compute(call, about, ty, &order)
    }

    /// Parts of the batch get a gradient each, and those are then added up.
    fn weight_gradient(
        &mut self,
        conv: &Conv,
        operands: &[Located],
        ty: TensorType,
        mut own: About,
    ) -> Result<Located> {
        let (Conv { geometry, inputs, outputs, groups, .. }, batch) =
            (*conv, operands[0].sizes()[0]);
        let (given, is_host) =
            (self.by_channel(operands)?, matches!(self.program.target, Target::Host(_)));
        let ([x, g], pixels) = ([given[0].slice(), given[1].slice()], geometry.output_pixels());
        own.multiply_adds = ty.len().saturating_mul(batch * pixels);
        let (call, parts) = if conv.is_depthwise() {
            (steps::DepthwiseWeightGradient { geometry, channels: inputs }.bind(x, g), batch)
        } else {
            // The parts take at most a quarter of the memory of the output's gradient.
            let parts = if is_host {
                (operands[1].layout.len() / 4 / ty.len()).clamp(1, MOST_PARTS)
            } else {
                1
            };
            let padded =
                Layout::row_major(geometry.padded().into_iter().chain([inputs]).collect())?.len();
            let part = batch.div_ceil(parts);
            let images =
                if is_host { (1024 / pixels).min((1 << 15) / padded).clamp(1, part) } else { 1 };
            let padded_len = if geometry.padded() == geometry.input { 0 } else { padded };
            let step = steps::ConvWeightGradient {
                geometry,
                inputs,
                outputs,
                groups,
                batch,
                part,
                images,
                padded_len,
            };
            (step.bind(x, g), batch.div_ceil(part))
        };
        let order = weight_order(ty.sizes.len());
        if parts == 1 {
            return self.compute(call, own, ty, &order);
        }
        let each =
            self.compute(call, own, ty.with_sizes(Axes::from_iter([parts, ty.len()])), &[0, 1])?;
        let sum = steps::Reduce { reduction: Reduction::Sum, len: parts, inner: ty.len() }
            .bind::<f32>(self.dense(&each, &[0, 1])?.slice());
        self.compute(sum, about("sum", &[each]), ty, &order)
    }
}
