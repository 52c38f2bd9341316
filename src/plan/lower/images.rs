//! The steps of pools, pads and resizes, and of batch norm.

use super::layout::Located;
use super::{Lowering, about};
use crate::graph::passes::Affine;
use crate::graph::{Node, Op, TensorType};
use crate::kernels::conv::geometry::three_axes;
use crate::ops::layout::pad::Pad;
use crate::ops::pool::unpool::{Direction, Unpool, UnpoolLayout};
use crate::plan::program::About;
use crate::plan::weights::with_size;
use crate::runtime::banded::{Banded, MaxPoolBand};
use crate::runtime::call::Call;
use crate::tensor::{Array, Axes, Layout, Scalar};
use crate::{DType, Result, runtime as steps};

impl Lowering<'_> {
    pub(super) fn on_images(
        &mut self,
        op: &Op,
        operands: &[Located],
        ty: TensorType,
        about: About,
    ) -> Result<Located> {
        let (x, sizes) = (&operands[0], operands[0].sizes());
        if let Op::Resample { .. } = op {
            return self.resample(op, x, ty, about);
        }
        let (nhwc, channels) = (Axes::channels_last(ty.sizes.len()), sizes[1]);
        let (call, order) = match *op {
            Op::MaxPool { ref windows } => {
                let step =
                    steps::MaxPool { geometry: op.window_geometry(sizes, windows)?, channels };
                let x = self.dense(x, &nhwc)?.slice();
                let banded = Banded::new(step.geometry, [channels; 2], MaxPoolBand(step).bind(x));
                (Call { banded, ..step.bind(x) }, nhwc)
            }
            Op::AvgPool { ref windows, divisor } => {
                let step = steps::AvgPool {
                    geometry: op.window_geometry(sizes, windows)?,
                    channels,
                    divisor,
                };
                (step.bind(self.dense(x, &nhwc)?.slice()), nhwc)
            }
            Op::Unfold { ref windows } | Op::Fold { ref windows, .. } => {
                let reversed = matches!(op, Op::Fold { .. });
                let geometry =
                    op.window_geometry(if reversed { ty.sizes } else { sizes }, windows)?;
                (
                    steps::Unfold { geometry, reversed }.bind(self.optional(Some(x))?.slice()),
                    Axes::in_order(ty.sizes.len()),
                )
            }
            Op::GridSample { .. } => {
                let step = steps::GridSample {
                    sampler: op.sampler(sizes, operands[1].sizes())?,
                    points: ty.sizes[2..].iter().product(),
                };
                (
                    step.bind(
                        self.dense(x, &nhwc)?.slice(),
                        self.optional(operands.get(1))?.slice(),
                    ),
                    nhwc,
                )
            }
            _ => {
                let unpool = Unpool { direction: Direction::Write, full: ty.sizes };
                let UnpoolLayout { order, channels, full, pooled } =
                    unpool.unpool_layout(&operands[1].layout);
                let (values, indices) = (self.dense(x, &order)?, self.dense(&operands[1], &order)?);
                let call =
                    steps::Unpool { channels, full, pooled }.bind(values.slice(), indices.slice());
                return self.indexed(call, about, (ty, &order), (&operands[1], indices), full);
            }
        };
        self.compute(call, about, ty, &order)
    }

    /// Finds the indices of the maxima, which are the node's second output, and reads the input there.
    pub(super) fn pool_with_indices(
        &mut self,
        node: &Node,
        operands: &[Located],
        ty: TensorType,
        about: About,
    ) -> Result<Located> {
        let (op, x, sizes) = (&node.op, &operands[0], operands[0].sizes());
        let is_planar = matches!(op, Op::FractionalMaxPool { .. });
        let order =
            if is_planar { Axes::in_order(sizes.len()) } else { Axes::channels_last(sizes.len()) };
        let (images, channels) = (self.dense(x, &order)?, if is_planar { 1 } else { sizes[1] });
        let call = match *op {
            Op::MaxPoolWithIndices { ref windows } => {
                steps::MaxPoolIndices { geometry: op.window_geometry(sizes, windows)?, channels }
                    .bind(images.slice())
            }
            Op::FractionalMaxPool { kernel, sizes: to } => {
                let step = steps::FractionalMaxPoolIndices {
                    regions: op.regions(sizes, to)?,
                    kernel: three_axes(&kernel),
                    axes: to.len(),
                };
                step.bind(images.slice(), self.optional(operands.get(1))?.slice())
            }
            _ => steps::AdaptiveMaxPoolIndices {
                regions: op.regions(sizes, ty.sizes[2..].iter().copied().collect())?,
                channels,
            }
            .bind(images.slice()),
        };
        let indices = self.compute(call, about, ty.with_dtype(DType::I32), &order)?;
        self.plain[node.outputs[1]] = Some(indices);
        if self.analysis.uses[node.outputs[0]].count == 0 {
            return self.allocate(ty, &order);
        }
        let [full, pooled] = [sizes, ty.sizes].map(|own| own[2..].iter().product());
        let call = steps::GatherPixels { channels, full, pooled }
            .bind(images.slice(), self.dense(&indices, &order)?.slice());
        self.compute(call, super::about("max_pool's values", &[*x, indices]), ty, &order)
    }

    fn resample(&mut self, op: &Op, x: &Located, ty: TensorType, about: About) -> Result<Located> {
        /// The most bytes of the table for each input and output.
        const TABLE_BYTES: usize = 48;
        let (resample, order) = (op.resample(x.sizes())?, x.layout.order());
        let ((inputs, outputs), inner) =
            (resample.sizes(), Layout::dense(ty.sizes, &order)?.strides[resample.axis]);
        self.store.budget.check((inputs + outputs).saturating_mul(TABLE_BYTES))?;
        let [starts, sources, weights] = resample.table::<f32>()?;
        let (starts, sources, weights) = (
            self.numbers(starts.dense())?,
            self.numbers(sources.dense())?,
            self.numbers(weights.dense())?,
        );
        let call = steps::Resample { inputs, outputs, inner }.bind(
            self.dense(x, &order)?.slice(),
            starts,
            sources,
            weights,
        );
        self.compute(call, about, ty, &order)
    }

    pub(super) fn pad(&mut self, pad: &Pad, x: &Located, ty: TensorType) -> Result<Located> {
        let (order, fill) = (
            x.layout.order(),
            self.constant(&Array::repeat(x.dtype, Scalar::Float(pad.fill), Axes::default())?)?,
        );
        if ty.len() == 0 {
            return self.allocate(ty, &order);
        }
        let (step, values, fill) = (
            steps::Pad { frame: pad.frame(&order) },
            self.dense(x, &order)?,
            self.dense(&fill, &[])?,
        );
        self.compute(
            with_size!(x.dtype, |T| step.bind::<T>(values.slice(), fill.slice())),
            about("pad", &[*x]),
            ty,
            &order,
        )
    }

    /// It has a step only if its parameters and statistics are constants.
    pub(super) fn batch_norm(&mut self, node: &Node) -> Result<Option<Located>> {
        self.store.budget.check(self.graph.ty(node.inputs[1]).bytes().saturating_mul(4))?;
        let Some(Affine { mean, scale, shift }) = Affine::of(self.graph, node)? else {
            return Ok(None);
        };
        let x = self.plain(node.inputs[0])?;
        let (step, order) =
            (steps::Affine { channels: mean.len() }, Axes::channels_last(x.sizes().len()));
        let call = step.bind(
            self.dense(&x, &order)?.slice(),
            self.numbers(&mean)?,
            self.numbers(&scale)?,
            self.numbers(&shift)?,
        );
        self.compute(call, about(&node.name(), &[x]), x.ty(), &order).map(Some)
    }
}
