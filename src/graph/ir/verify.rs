//! The rules that every graph keeps. Lowering relies on them, so no graph from a file is used before it passes.

use std::collections::HashSet;

use super::{Graph, Op, Quantization, Source, Value, ValueId};
use crate::graph::quantize::params::QuantType;
use crate::tensor::{Axes, Layout};
use crate::{DType, Error, Result};

fn need(holds: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::op("graph", &[], reason())) }
}

impl Graph {
    pub fn verify(&self) -> Result<()> {
        need(self.data.iter().all(|data| data.sizes().len() == 1), || {
            "data must have one axis".into()
        })?;
        for (id, value) in self.values.iter().enumerate() {
            Layout::row_major(value.ty.sizes)?;
            need(self.has_source(id, value), || format!("%{id} does not fit its source"))?;
            need(self.has_quantization(value), || format!("%{id} has an impossible quantization"))?;
        }
        let mut defined = None;
        for (id, node) in self.nodes.iter().enumerate() {
            let first = node.outputs.first().copied();
            let fault = |what: &str| format!("the {} of node {id} {what}", node.op.name());
            let is_own = |&output: &ValueId| {
                self.values.get(output).is_some_and(|own| own.source == Source::Node(id))
            };
            need(first > defined && node.outputs.iter().all(is_own), || fault("is out of order"))?;
            need(node.inputs.iter().all(|&input| Some(input) < first), || {
                fault("reads a later value")
            })?;
            let dequantizes = matches!(node.op, Op::Dequantize {});
            let reads_rightly =
                node.inputs.iter().all(|&input| self.values[input].quant.is_some() == dequantizes);
            need(reads_rightly, || {
                fault("must read a quantized value if, and only if, it dequantizes")
            })?;
            let is_inferred = node.op.infer(&self.types(&node.inputs))?
                == self.types(&node.outputs)
                && node
                    .outputs
                    .iter()
                    .all(|&output| self.values[output].quant == node.op.output_quantization());
            need(is_inferred, || fault("has other outputs than its operands give"))?;
            defined = first;
        }
        self.verify_ports()
    }

    fn has_source(&self, id: ValueId, value: &Value) -> bool {
        match value.source {
            Source::Input(index) => self.inputs.get(index).is_some_and(|port| port.value == id),
            Source::State(index) => self.states.get(index).is_some_and(|state| state.value == id),
            Source::Node(index) => {
                self.nodes.get(index).is_some_and(|node| node.outputs.contains(&id))
            }
            Source::Constant { data, layout } => self.data.get(data).is_some_and(|data| {
                let is_inside = || {
                    let reach = layout.strided_index(&Axes::in_order(layout.sizes.len())).reach();
                    layout.offset <= data.len()
                        && (layout.len() == 0 || reach < data.len() - layout.offset)
                };
                (data.dtype(), layout.sizes, layout.strides.len())
                    == (value.ty.dtype, value.ty.sizes, layout.sizes.len())
                    && layout.strides.iter().all(|&stride| stride <= data.len())
                    && is_inside()
            }),
        }
    }

    fn has_quantization(&self, value: &Value) -> bool {
        value.quant.is_none_or(|quant| match quant {
            Quantization::PerTensor(params) => {
                QuantType { dtype: value.ty.dtype, params }.is_valid()
            }
            Quantization::Half => matches!((value.source, value.ty.dtype), (Source::Constant { .. }, DType::F16 | DType::BF16)),
            Quantization::Grouped { axis, group, scales } => {
                let (Source::Constant { data, .. }, DType::I8, &[_, _], 0 | 1, 1.., Some(scales)) =
                    (value.source, value.ty.dtype, &*value.ty.sizes, axis, group, self.data.get(scales))
                else {
                    return false;
                };
                (scales.dtype(), scales.len()) == (DType::F32, value.ty.sizes[axis] * value.ty.sizes[1 - axis].div_ceil(group))
                    && scales.dense::<f32>().iter().all(|scale| scale.is_finite())
                    && self.data[data].dense::<i8>().iter().all(|own| (-8..8).contains(own))
            }
            Quantization::PerChannel { axis, scales } => {
                self.data.get(scales).is_some_and(|scales| {
                    matches!((value.source, value.ty.dtype), (Source::Constant { .. }, DType::I8))
                        && (scales.dtype(), Some(&scales.len()))
                            == (DType::F32, value.ty.sizes.get(axis))
                        && scales
                            .dense::<f32>()
                            .iter()
                            .all(|scale| *scale >= 0.0 && scale.is_finite())
                })
            }
        })
    }

    fn verify_ports(&self) -> Result<()> {
        let inputs = self.inputs.iter().map(|port| ("input", &port.name, port.value));
        let outputs = self.outputs.iter().map(|port| ("output", &port.name, port.value));
        let states = self.states.iter().map(|state| ("state", &state.name, state.value));
        let mut names = HashSet::new();
        for (kind, name, value) in inputs.chain(outputs).chain(states) {
            need(names.insert((kind, name)), || format!("two {kind}s are named {name:?}"))?;
            let is_plain = |own: &Value| {
                !matches!(own.ty.dtype, DType::F16 | DType::BF16)
                    && matches!(own.quant, None | Some(Quantization::PerTensor(_)))
            };
            need(self.values.get(value).is_some_and(is_plain), || {
                format!(
                    "the {kind} {name:?} is missing, or has a type that a plan cannot take or return"
                )
            })?;
        }
        for port in self.inputs.iter().chain(&self.outputs) {
            let fits = |(scale, zero_point): (f32, i32)| {
                scale > 0.0
                    && scale.is_finite()
                    && match self.ty(port.value).dtype {
                        DType::I8 => i8::try_from(zero_point).is_ok(),
                        DType::U8 => u8::try_from(zero_point).is_ok(),
                        DType::I16 => i16::try_from(zero_point).is_ok(),
                        other => other == DType::I32,
                    }
            };
            need(port.quantization.is_none_or(fits), || {
                format!("{:?} has an impossible quantization", port.name)
            })?;
        }
        let mut bounds = self.inputs.iter().filter_map(|port| {
            Some(self.ty(port.value).sizes.get(port.length_axis?).copied().unwrap_or(0))
        });
        let bound = bounds.next();
        need(bound != Some(0) && bounds.all(|own| Some(own) == bound), || {
            "the inputs must have one bound on their length".into()
        })?;
        for state in &self.states {
            let own = &self.values[state.value];
            let is_alike = |other: ValueId| {
                self.values
                    .get(other)
                    .is_some_and(|other| (other.ty, other.quant) == (own.ty, own.quant))
            };
            let fits =
                is_alike(state.next) && is_alike(state.initial) && self.is_constant(state.initial);
            need(fits, || {
                format!("the state {:?} must start as a constant, and keep its type", state.name)
            })?;
        }
        Ok(())
    }
}
