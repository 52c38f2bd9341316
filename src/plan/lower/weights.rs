//! Weights that are stored in fewer bits than the `f32` that they stand for, or that are no constants.

use super::layout::{Located, Place};
use super::{Lowering, about};
use crate::graph::ir::geometry;
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::params::with_integer;
use crate::graph::{Quantization, ValueId};
use crate::kernels::gemm::weight_only::{BAND, Banding};
use crate::kernels::rnn::BLOCK;
use crate::plan::weights::Packing;
use crate::runtime::call::Slice;
use crate::runtime::host::{Pack, WinogradWeights};
use crate::runtime::{Plain, RnnLayer, Surround};
use crate::tensor::{Array, Axes, RawTensor};
use crate::{DType, Result};

/// Evaluates `$code` with `$name` as the type in which steps read `$format`.
macro_rules! with_format {
    ($format:expr, |$name:ident| $code:expr) => {
        with_format!($format, [(Int8, i8), (F16, $crate::runtime::F16), (BF16, $crate::runtime::Bf16), (Int4, $crate::runtime::Nibbles)], |$name| $code)
    };
    ($format:expr, [$(($variant:ident, $type:ty)),*], |$name:ident| $code:expr) => {
        match $format {
            $($crate::graph::quantize::WeightFormat::$variant { .. } => {
                type $name = $type;
                $code
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("this step has no {other} weights"),
        }
    };
}

pub(super) use with_format;

/// A constant operand of a step.
#[derive(Clone)]
pub struct Weight {
    pub located: Located,
    /// `None` is `f32`.
    pub format: Option<WeightFormat>,
    /// For integers, each output channel's scale, or those of its groups.
    pub scales: Vec<f32>,
}

impl Weight {
    pub fn plain(located: Located) -> Self {
        Self { located, format: None, scales: Vec::new() }
    }

    /// How many of a channel's `depth` terms share a scale.
    pub fn group(&self, depth: usize) -> usize {
        if let Some(WeightFormat::Int4 { group }) = self.format { group.min(depth) } else { depth }
    }
}

impl Lowering<'_> {
    /// Adds the steps that pack a weight in `f32` which is no constant.
    pub(super) fn packed_by_steps(&mut self, x: &Located, packing: Packing) -> Result<Place> {
        let (len, order) = (x.layout.len(), Axes::in_order(x.sizes().len()));
        let call = match packing {
            Packing::Rows { spare: 0 } => return self.dense(x, &order),
            Packing::Rows { spare } => self.copy_rows(x, &order, [0, len, len + spare])?,
            Packing::Panels { columns, groups, .. } => {
                Pack { rows: len / columns, columns, groups }.bind(self.dense(x, &order)?.slice())
            }
            Packing::Winograd { tiles, .. } => {
                WinogradWeights { tiles }.bind(self.dense(x, &order)?.slice())
            }
            Packing::Rnn { layer: RnnLayer { cell, hidden, .. } } => {
                let split = x.layout.reshaped(Axes::from_iter([cell.gates(), hidden, hidden]))?;
                let mut units = x.with_layout(split.expect("splitting an axis needs no copy"));
                let (blocks, spare) =
                    (hidden.div_ceil(BLOCK), hidden.next_multiple_of(BLOCK) - hidden);
                if spare > 0 {
                    let pad = geometry::pad(
                        units.sizes(),
                        &[[0, 0], [0, spare as isize], [0, 0]],
                        Surround::Fill,
                        0.0,
                    )?;
                    units = self.pad(&pad, &units, units.ty().with_sizes(pad.padded_sizes()))?;
                }
                let split = units.layout.reshaped(Axes::from_iter([
                    cell.gates(),
                    blocks,
                    BLOCK,
                    hidden,
                ]))?;
                return self.dense(
                    &units.with_layout(split.expect("splitting an axis needs no copy")),
                    &[1, 3, 0, 2],
                );
            }
            _ => unreachable!("only a constant is stored so"),
        };
        let ty = x.ty().with_sizes(Axes::from_iter([packing.len(len)]));
        self.compute(call, about("pack", &[*x]), ty, &[0])
            .and_then(|packed| self.dense(&packed, &[0]))
    }

    /// The weight `value`, whose output channels are on `axis`: as it is stored if a step can read that, and else in `f32`.
    pub(super) fn weight(&mut self, value: ValueId, axis: usize) -> Result<Weight> {
        let Some(stored) = self.graph.weight(value) else {
            return self.plain(value).map(Weight::plain);
        };
        let (own, channels) = (self.graph.values[stored], self.graph.ty(stored).sizes[axis]);
        self.store.budget.check(channels.saturating_mul(size_of::<f32>()))?;
        let (format, scales) =
            match (own.quant.filter(|_| stored != value && own.ty.len() > 0), own.ty.dtype) {
                (Some(Quantization::PerChannel { axis: along, scales }), _) if along == axis => {
                    (WeightFormat::Int8, self.graph.data[scales].to_vec()?)
                }
                (Some(Quantization::PerTensor(params)), DType::I8) if params.zero_point == 0 => {
                    (WeightFormat::Int8, vec![params.scale; channels])
                }
                (Some(Quantization::Grouped { axis: along, group, scales }), _)
                    if along == axis =>
                {
                    (WeightFormat::Int4 { group }, self.graph.data[scales].to_vec()?)
                }
                (Some(Quantization::Half), DType::F16) => (WeightFormat::F16, Vec::new()),
                (Some(Quantization::Half), _) => (WeightFormat::BF16, Vec::new()),
                _ => return self.plain(value).map(Weight::plain),
            };
        Ok(Weight { located: self.plain(stored)?, format: Some(format), scales })
    }

    /// A `weight` of so many `columns`, and its scales, in bands.
    pub(super) fn bands<W: Plain>(
        &mut self,
        weight: &Weight,
        columns: usize,
    ) -> Result<(Slice<W>, Slice<f32>)> {
        let (groups, nibbles) = (
            weight.scales.len() / columns,
            matches!(weight.format, Some(WeightFormat::Int4 { .. })),
        );
        let banding = Banding { depth: groups, columns, per_row: BAND };
        self.store.budget.check(banding.stored_len() * size_of::<f32>())?;
        let mut scales = vec![0.0; banding.stored_len()];
        weight
            .scales
            .iter()
            .enumerate()
            .for_each(|(at, &own)| scales[banding.place(at % groups, at / groups)] = own);
        Ok((
            self.packed(&weight.located, Packing::Narrow { columns, nibbles })?,
            self.numbers(&scales)?,
        ))
    }

    /// The weight `value` in `f32`, for a step that cannot read it as it is stored.
    pub(super) fn dequantized_weight(&mut self, value: ValueId) -> Result<Located> {
        let (graph, ty) = (self.graph, self.graph.ty(value));
        let stored = graph.weight(value).expect("each other value is computed before it is read");
        self.store.budget.spend(ty.bytes())?;
        let (narrow, mut array) = (
            graph.constant(stored).expect("it is a weight").contiguous()?,
            Array::row_major(DType::F32, &ty.sizes)?,
        );
        let mut scaled = |scales: usize, place: &dyn Fn(usize) -> usize| {
            let (pairs, scales) = (
                array.dense_mut::<f32>().iter_mut().zip(narrow.dense::<i8>()),
                graph.data[scales].dense::<f32>(),
            );
            pairs
                .enumerate()
                .for_each(|(at, (out, &own))| *out = f32::from(own) * scales[place(at)]);
        };
        match graph.values[stored].quant.expect("it is verified") {
            Quantization::Half => array = RawTensor::from(narrow).cast(DType::F32)?.array,
            Quantization::PerTensor(params) => {
                let out = array.dense_mut::<f32>().iter_mut();
                with_integer!(narrow.dtype(), |T| out
                    .zip(narrow.dense::<T>())
                    .for_each(|(out, &own)| *out = params.decode(own)));
            }
            Quantization::PerChannel { axis, scales } => {
                let [_, channels, inner] = ty.sizes.around(axis);
                scaled(scales, &|at| at / inner % channels);
            }
            Quantization::Grouped { axis, group, scales } => scaled(scales, &|at| {
                let index = [at / ty.sizes[1], at % ty.sizes[1]];
                index[axis] * ty.sizes[1 - axis].div_ceil(group) + index[1 - axis] / group
            }),
        }
        self.constant(&array)
    }
}
