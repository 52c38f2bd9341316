//! The `f32` graph with only some of a quantized one's roundings, to see what those alone do.

use std::collections::HashMap;

use super::domain::{guarded, shifted};
use super::formats::StoredWeight;
use super::params::QuantType;
use super::{Calibration, Site, Structure, Width};
use crate::Result;
use crate::graph::passes::{Rewrite, prune};
use crate::graph::{Graph, ValueId};
use crate::tensor::Array;

/// One loss of precision in a quantized graph.
#[derive(Clone)]
pub struct Rounding {
    pub site: Site,
    /// The value that is rounded, or the output of the node whose weights are.
    pub at: ValueId,
    pub(super) kind: Kind,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "there is one for each rounded tensor")]
pub(super) enum Kind {
    /// It is stored less its `offset`.
    Tensor { ty: QuantType, offset: f32 },
    /// Of this operand, with channels on this axis. The bias is there if it was corrected.
    Weights { weight: StoredWeight, operand: usize, axis: usize, bias: Option<Array> },
}

impl Rounding {
    pub fn width(&self) -> Width {
        if let Kind::Tensor { ty, .. } = self.kind { ty.width() } else { Width::Int8 }
    }
}

/// The graph of `structure` with these `roundings`, and with these of its values as `outputs`.
pub fn simulate<'a>(
    structure: &Structure<'_>,
    calibration: Option<&Calibration>,
    roundings: impl IntoIterator<Item = &'a Rounding>,
    outputs: &[ValueId],
) -> Result<Graph> {
    let (graph, mut tensors, mut weights) = (structure.graph, HashMap::new(), HashMap::new());
    for Rounding { at, kind, .. } in roundings {
        match kind {
            &Kind::Tensor { ty, offset } => _ = tensors.insert(*at, (ty, offset)),
            Kind::Weights { weight, operand, axis, bias } => {
                _ = weights.insert(*at, (weight, *operand, *axis, bias))
            }
        }
    }
    let (mut rewrite, mut is_inexact) = (Rewrite::new(graph)?, vec![false; graph.values.len()]);
    for value in 0..graph.values.len() {
        if let Some(node) = graph.producer(value).filter(|node| node.outputs[0] == value) {
            if let Some(&(weight, operand, axis, bias)) = weights.get(&value) {
                let mut inputs = rewrite.inputs(node)?.to_vec();
                inputs[operand] = weight.add(&mut rewrite.builder, axis)?;
                if let Some(bias) = bias {
                    inputs.splice(2.., [rewrite.builder.constant(bias)?]);
                }
                rewrite.copy_with(node, &inputs)?;
            } else {
                guarded(&mut rewrite, (structure, calibration), node, &is_inexact)?;
            }
            is_inexact[value] =
                weights.contains_key(&value) || node.inputs.iter().any(|&input| is_inexact[input]);
        }
        if let Some(&(ty, offset)) = tensors.get(&value) {
            let (x, builder) = (rewrite.get(value)?, &mut rewrite.builder);
            let x = shifted(builder, x, -offset)?;
            let rounded =
                ty.round(builder, x).and_then(|rounded| shifted(builder, rounded, offset))?;
            rewrite.set(value, rounded);
            is_inexact[value] = true;
        }
    }
    prune(rewrite.finish_with(Some(outputs))?)
}
