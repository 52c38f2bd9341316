//! Reading a graph, to write it in another form.

use super::{Axes, GraphBuilder, Op, Value};
use crate::graph::{Origin, Port, Quantization, Source};
use crate::io::StateDict;
use crate::plan::DynPlan;
use crate::tensor::{Layout, RawTensor, trace, with_element};
use crate::{DType, DynTensor, Result};

/// A node.
#[derive(Clone, Debug)]
pub struct Step {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// That of the layer that it is part of, or nothing.
    pub path: String,
}

impl Step {
    pub(super) fn new(op: Op, inputs: Vec<Value>, outputs: Vec<Value>, origin: &Origin) -> Self {
        Self { op, inputs, outputs, path: origin.paths.first().cloned().unwrap_or_default() }
    }

    pub fn name(&self) -> &'static str {
        self.op.name()
    }

    /// For each output of a `Resample`, the inputs that it reads, with their weights.
    pub fn taps(&self) -> Result<Vec<Vec<(i32, f32)>>> {
        let [starts, sources, weights] = self.op.resample(self.inputs[0].sizes)?.table::<f32>()?;
        let mut all = sources.to_vec::<i32>()?.into_iter().zip(weights.to_vec::<f32>()?);
        Ok(starts
            .to_vec::<i32>()?
            .windows(2)
            .map(|row| all.by_ref().take((row[1] - row[0]) as usize).collect())
            .collect())
    }
}

/// What a value's integers stand for.
#[derive(Clone, Debug)]
pub struct Scales {
    /// One, or one for each item along the axis.
    pub scales: Vec<f32>,
    pub axis: Option<usize>,
    /// If each item has several, how many items of the other axis share one.
    pub group: Option<usize>,
    pub zero_point: i8,
}

impl GraphBuilder {
    pub fn of_plan(plan: &DynPlan) -> Result<Self> {
        let mut own = Self::new(usize::MAX);
        own.builder.graph = plan.graph.unpack()?;
        Ok(own)
    }

    fn known(&self, id: usize) -> Value {
        let ty = self.builder.graph.ty(id);
        Value { id, dtype: ty.dtype, sizes: ty.sizes }
    }

    fn ports(&self, ports: &[Port]) -> Vec<(String, Value)> {
        ports.iter().map(|port| (port.name.clone(), self.known(port.value))).collect()
    }

    pub fn inputs(&self) -> Vec<(String, Value)> {
        self.ports(&self.builder.graph.inputs)
    }

    pub fn outputs(&self) -> Vec<(String, Value)> {
        self.ports(&self.builder.graph.outputs)
    }

    /// The name of each state, with what a run reads, what a reset gives, and what a run leaves.
    pub fn states(&self) -> Vec<(String, [Value; 3])> {
        let all = self.builder.graph.states.iter();
        all.map(|own| {
            (own.name.clone(), [own.value, own.initial, own.next].map(|id| self.known(id)))
        })
        .collect()
    }

    /// The node that computes `value`, or that did if it has become a constant.
    pub fn step(&self, value: Value) -> Option<Step> {
        let Some(node) = self.builder.graph.producer(value.id) else {
            return self.folded.get(&value.id).cloned();
        };
        let values = |ids: &[usize]| ids.iter().map(|&id| self.known(id)).collect();
        Some(Step::new(node.op.clone(), values(&node.inputs), values(&node.outputs), &node.origin))
    }

    /// All nodes, in their order.
    pub fn steps(&self) -> Vec<Step> {
        self.builder
            .graph
            .nodes
            .iter()
            .filter_map(|node| self.step(self.known(node.outputs[0])))
            .collect()
    }

    /// What the model calls the weight that the constant `value` is a view of.
    pub fn name_of(&self, value: Value) -> Option<&str> {
        let Source::Constant { data, .. } = self.builder.graph.values[value.id].source else {
            return None;
        };
        self.names.get(&data).map(String::as_str)
    }

    /// The sizes of the constant `value`, with 1 where it only repeats.
    pub fn distinct_sizes(&self, value: Value) -> Option<Axes> {
        Some(self.builder.graph.constant(value.id)?.layout.distinct().sizes)
    }

    /// The first items of the constant `value` that make a tensor of these `sizes`, as row-major bytes.
    pub fn bytes(&self, value: Value, sizes: Axes) -> Result<Vec<u8>> {
        let array = self.builder.graph.constant(value.id).expect("it is a constant");
        let part = array.view(Layout { sizes, ..array.layout });
        Ok(part.arranged(&Axes::in_order(sizes.len()))?.bytes().to_vec())
    }

    /// Puts the same in `weights`, in the shape `sizes`.
    pub fn store(
        &self,
        value: Value,
        part: Axes,
        sizes: Axes,
        weights: &mut StateDict,
        key: &str,
    ) -> Result<()> {
        let array = self.builder.graph.constant(value.id).expect("it is a constant");
        let own =
            RawTensor::from(array.view(Layout { sizes: part, ..array.layout })).reshape(&sizes)?;
        with_element!(
            value.dtype,
            [
                (F32, f32),
                (F64, f64),
                (I64, i64),
                (I32, i32),
                (I16, i16),
                (I8, i8),
                (U8, u8),
                (Bool, bool)
            ],
            |E| weights.insert(key, DynTensor::<E>::from_raw(own))
        );
        Ok(())
    }

    /// The first element of the constant `value`, if an `f64` holds it.
    pub fn first_number(&self, value: Value) -> Option<f64> {
        let array = self.builder.graph.constant(value.id).filter(|own| own.len() > 0)?;
        let one = RawTensor::from(
            array.view(Layout { sizes: value.sizes.iter().map(|_| 1).collect(), ..array.layout }),
        );
        let number: f64 = *trace::fold(|| one.cast(DType::F64)?.array.to_vec()).ok()?.first()?;
        (value.dtype.is_float() || number.abs() < 2_f64.powi(53)).then_some(number)
    }

    /// The same, if all its elements are that one.
    pub fn number(&self, value: Value) -> Option<f64> {
        self.builder
            .graph
            .constant(value.id)?
            .layout
            .is_repeated()
            .then(|| self.first_number(value))?
    }

    pub fn scales(&self, value: Value) -> Result<Option<Scales>> {
        let graph = &self.builder.graph;
        let (scales, axis, group) = match graph.values[value.id].quant {
            None | Some(Quantization::Half) => return Ok(None),
            Some(Quantization::PerTensor(own)) => {
                return Ok(Some(Scales {
                    scales: vec![own.scale],
                    axis: None,
                    group: None,
                    zero_point: own.zero_point,
                }));
            }
            Some(Quantization::PerChannel { axis, scales }) => (scales, axis, None),
            Some(Quantization::Grouped { axis, group, scales }) => (scales, axis, Some(group)),
        };
        Ok(Some(Scales {
            scales: graph.data[scales].to_vec()?,
            axis: Some(axis),
            group,
            zero_point: 0,
        }))
    }
}
