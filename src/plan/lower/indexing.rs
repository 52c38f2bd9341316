//! The steps that look up indices.

use super::layout::{Home, Located, Place};
use super::ops::with_arithmetic;
use super::weights::{Weight, with_format};
use super::{Lowering, about};
use crate::graph::{Node, TensorType};
use crate::kernels::layout::indexing::check_indices;
use crate::ops::indexing::lookup;
use crate::plan::program::About;
use crate::plan::weights::with_size;
use crate::runtime::call::{Call, Failure, Slot};
use crate::runtime::{self as steps};
use crate::{DType, Result};

impl Lowering<'_> {
    /// Adds a step whose `indices` must be under `size`. If they are constants, that is checked now and not in each run.
    pub(super) fn indexed(
        &mut self,
        call: Call,
        about: About,
        (ty, order): (TensorType, &[usize]),
        (indices, place): (&Located, Place),
        size: usize,
    ) -> Result<Located> {
        let out = self.compute(call, about, ty, order)?;
        if let Slot::Constant(_) = place.slot {
            check_indices(&self.values(indices)?, size)?;
            self.program.steps.last_mut().expect("a step that can fail is kept").failure =
                Failure::Never;
        }
        Ok(out)
    }

    pub(super) fn index_select(&mut self, node: &Node, axis: usize) -> Result<Located> {
        let (table, ty, indices) =
            (node.inputs[0], self.graph.ty(node.outputs[0]), self.plain(node.inputs[1])?);
        let sizes = self.graph.ty(table).sizes;
        let mut about = About { inputs: vec![sizes, indices.sizes()], ..about(&node.name(), &[]) };
        // It is made dense once, whichever step then reads it.
        let indices = match indices.home {
            Home::Slot(_) if !indices.layout.is_dense_in(&[0]) => {
                self.copied("copy", &indices, &[0])?
            }
            _ => indices,
        };
        if let (0, &[columns @ (1..), depth @ (1..)], DType::F32, Some(_)) =
            (axis, &*sizes, ty.dtype, self.graph.weight(table))
        {
            let weight = self.weight(table, 0)?;
            let (Home::Data(data), layout) = (weight.located.home, weight.located.layout) else {
                unreachable!("it is a constant")
            };
            let matrix = weight.located.with_layout(layout.permuted(&[1, 0]));
            about.weights = weight.format;
            let (tied, at) =
                (self.analysis.tied.get(&(data, layout)).copied(), self.dense(&indices, &[0])?);
            let call = match (weight.format, tied) {
                (Some(format), _) => Some(with_format!(format, |W| {
                    let step =
                        steps::WeightOnlyGather { depth, columns, group: weight.group(depth) };
                    let (data, scales) =
                        self.bands::<W>(&Weight { located: matrix, ..weight }, columns)?;
                    step.bind(data, scales, at.slice())
                })),
                (None, Some(rows)) => {
                    let (format, packing) = self.format(rows, [depth, columns], 1);
                    Some(
                        steps::GatherColumns { depth, columns, format }
                            .bind(self.packed(&matrix, packing)?, at.slice()),
                    )
                }
                (None, None) => None,
            };
            if let Some(call) = call {
                return self.indexed(call, about, (ty, &[0, 1]), (&indices, at), columns);
            }
        }
        let x = self.plain(table)?;
        self.select_items(axis, &[x, indices], ty, about)
    }

    pub(super) fn select_items(
        &mut self,
        axis: usize,
        operands: &[Located],
        ty: TensorType,
        about: About,
    ) -> Result<Located> {
        let (x, order) = (&operands[0], operands[0].layout.order());
        let step = steps::IndexSelect { lookup: lookup(x.sizes(), ty.sizes, axis, &order)? };
        let (values, at) = (self.dense(x, &order)?, self.dense(&operands[1], &[0])?);
        let call = with_size!(x.dtype, |T| step.bind::<T>(values.slice(), at.slice()));
        self.indexed(call, about, (ty, &order), (&operands[1], at), x.sizes()[axis])
    }

    pub(super) fn gather(
        &mut self,
        axis: usize,
        operands: &[Located],
        ty: TensorType,
        about: About,
    ) -> Result<Located> {
        let (x, order) = (&operands[0], operands[0].layout.order());
        let step = steps::Gather { lookup: lookup(x.sizes(), ty.sizes, axis, &order)? };
        let (values, at) = (self.dense(x, &order)?, self.dense(&operands[1], &order)?);
        let call = with_size!(x.dtype, |T| step.bind::<T>(values.slice(), at.slice()));
        self.indexed(call, about, (ty, &order), (&operands[1], at), x.sizes()[axis])
    }

    pub(super) fn scatter(
        &mut self,
        axis: usize,
        add: bool,
        operands: &[Located],
        about: About,
    ) -> Result<Located> {
        let (x, indices, order) = (&operands[0], &operands[1], operands[0].layout.order());
        let (lookup, len) =
            (lookup(x.sizes(), indices.sizes(), axis, &order)?, indices.layout.len());
        let (old, at, new) = (
            self.dense(x, &order)?,
            self.dense(indices, &order)?,
            self.dense(&operands[2], &order)?,
        );
        let call = match add {
            true => with_arithmetic!(x.dtype, |T| steps::ScatterAdd { lookup, len }.bind::<T>(
                old.slice(),
                at.slice(),
                new.slice()
            )),
            false => with_size!(x.dtype, |T| steps::Scatter { lookup, len }.bind::<T>(
                old.slice(),
                at.slice(),
                new.slice()
            )),
        };
        self.indexed(call, about, (x.ty(), &order), (indices, at), x.sizes()[axis])
    }
}
