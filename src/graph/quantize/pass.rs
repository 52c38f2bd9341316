//! Goes through the steps of a graph, and rounds what each reads and writes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::domain::{guarded, shifted};
use super::formats::{StoredWeight, WeightFormat};
use super::layers::weight_key;
use super::params::QuantType;
use super::ranges::union;
use super::simulate::{Kind, Rounding};
use super::tables::{LookupTable, Tables};
use super::{Calibration, Mode, Precision, Site, Structure};
use crate::graph::ir::State;
use crate::graph::passes::{Rewrite, prune};
use crate::graph::{Graph, Node, NodeId, Op, ValueId};
use crate::tensor::Layout;
use crate::{DType, Result};

pub struct Quantized {
    pub graph: Graph,
    /// For each of the [`steps`](Structure::steps), the type that it writes, and how its weights are stored.
    pub steps: Vec<(DType, Option<WeightFormat>)>,
    /// Each loss of precision, in the order of their sites.
    pub roundings: Vec<Rounding>,
}

/// The graph of `structure` in that `precision`. Its `outputs` can be other values than the model's.
pub fn quantize(
    structure: &Structure<'_>,
    precision: &Precision,
    outputs: Option<&[ValueId]>,
) -> Result<Quantized> {
    let graph = structure.graph;
    let mut pass = Pass {
        rewrite: Rewrite::without_states(graph),
        structure,
        precision,
        calibration: precision.calibration(),
        tables: Tables::default(),
        chains: HashMap::new(),
        is_inexact: vec![false; graph.values.len()],
        tied: HashSet::new(),
        weights: HashMap::new(),
        roundings: BTreeMap::new(),
    };
    for layer in structure.layers.iter() {
        if let (Node { op: Op::MatMul {}, inputs, .. }, false) =
            (layer.head(graph), pass.is_kept(&layer.nodes))
        {
            pass.tied.extend(weight_key(graph, inputs[1], 1));
        }
    }
    let states = graph.states.iter().map(|state| pass.state(state)).collect::<Result<Vec<_>>>()?;
    graph.inputs.iter().try_for_each(|port| pass.force_integers(port.value))?;
    let mut steps = Vec::new();
    for id in (0..graph.nodes.len()).filter(|&id| structure.is_last(id)) {
        let own = pass.step(id)?;
        steps.extend(structure.step_name(id).map(|_| own));
    }
    for (index, (state, ty)) in graph.states.iter().zip(states).enumerate() {
        pass.rewrite.builder.graph.states[index].next = match ty {
            Some(ty) => pass
                .rounded(state.next, ty)
                .and_then(|next| ty.quantize(&mut pass.rewrite.builder, next))?,
            None => pass.rewrite.get(state.next)?,
        };
    }
    graph.outputs.iter().try_for_each(|port| pass.force_integers(port.value))?;
    pass.rewrite.set_outputs(outputs)?;
    Ok(Quantized {
        graph: prune(pass.rewrite.builder.finish())?,
        steps,
        roundings: pass.roundings.into_values().collect(),
    })
}

/// Its methods take values of the old graph, unless they say otherwise.
pub(super) struct Pass<'a> {
    pub rewrite: Rewrite<'a>,
    pub structure: &'a Structure<'a>,
    pub precision: &'a Precision,
    pub calibration: Option<&'a Calibration>,
    /// Those of the new graph.
    tables: Tables,
    /// For each elementwise function of one `i16` tensor, that tensor. It gets a table when it is rounded.
    pub chains: HashMap<ValueId, ValueId>,
    /// Which values may differ from the model's.
    is_inexact: Vec<bool>,
    /// The weights of the linear layers, for embeddings to share.
    pub tied: HashSet<(usize, Layout)>,
    pub weights: HashMap<((usize, Layout), WeightFormat), Option<StoredWeight>>,
    roundings: BTreeMap<(Site, ValueId), Rounding>,
}

impl Pass<'_> {
    fn is_kept(&self, nodes: &[NodeId]) -> bool {
        let graph = self.rewrite.old;
        let output = graph.nodes[nodes[nodes.len() - 1]].outputs[0];
        let step =
            if self.structure.is_view(output) { output } else { self.structure.point(output) };
        self.precision.kept.contains(&step)
            || nodes.iter().any(|&id| graph.nodes[id].origin.is_float)
    }

    /// Adds the step that ends with the node `id`, and returns its entry in [`Quantized::steps`].
    fn step(&mut self, id: NodeId) -> Result<(DType, Option<WeightFormat>)> {
        let (graph, layer, alone) = (self.rewrite.old, self.structure.layers.of(id), [id]);
        let (nodes, node) = (layer.map_or(&alone[..], |layer| &layer.nodes), &graph.nodes[id]);
        let (output, is_kept) = (node.outputs[0], self.is_kept(nodes));
        let has_weights = match (&self.precision.mode, layer) {
            (Mode::WeightOnly(_), _) if !is_kept => self.weight_only(nodes)?,
            (Mode::Integer(_), Some(layer)) if !is_kept => {
                self.integer_layer(layer)? || self.weight_only(nodes)?
            }
            (Mode::Integer(_), None) if !is_kept => self.op(id)?,
            _ => self.copy(nodes)?,
        };
        let dtype = match self.table(output)?.map(|table| table.dtype) {
            _ if is_kept => DType::F32,
            Some(DType::I8 | DType::U8) => DType::I8,
            other if other.is_some() || self.chains.contains_key(&output) => DType::I16,
            _ => DType::F32,
        };
        let mut inputs = nodes.iter().flat_map(|&id| &graph.nodes[id].inputs);
        self.is_inexact[output] |= has_weights || inputs.any(|&input| self.is_inexact[input]);
        let weights =
            self.roundings.get(&(Site::Weights(output), graph.nodes[nodes[0]].outputs[0]));
        let format = |own: &Rounding| {
            if let Kind::Weights { weight, .. } = &own.kind { Some(weight.format()) } else { None }
        };
        Ok((dtype, weights.and_then(format)))
    }

    /// Copies `nodes` as they are. It returns false, as they then have no int8 weights.
    pub fn copy(&mut self, nodes: &[NodeId]) -> Result<bool> {
        for node in nodes.iter().map(|&id| &self.structure.graph.nodes[id]) {
            guarded(&mut self.rewrite, (self.structure, self.calibration), node, &self.is_inexact)?;
        }
        Ok(false)
    }

    /// Adds `state`, and returns its type if it is kept in integers.
    fn state(&mut self, state: &State) -> Result<Option<QuantType>> {
        let (mut initial, width) =
            (self.rewrite.get(state.initial)?, self.width(state.value).max(self.width(state.next)));
        let ty = if self.structure.integer_states.contains(&state.value) || self.integers_only() {
            let ranges = self.range(state.value, width)?.zip(self.range(state.next, width)?);
            ranges.and_then(|(own, next)| QuantType::covering(union(own, next), width, 0.0))
        } else {
            None
        };
        let builder = &mut self.rewrite.builder;
        if let Some(ty) = ty {
            initial = ty.quantize(builder, initial)?;
        }
        let mut value = builder.state(state.name.clone(), initial);
        if let Some(ty) = ty {
            value = builder.apply(Op::Dequantize {}, &[value])?;
            self.record(state.value, ty, 0.0);
        }
        self.rewrite.set(state.value, value);
        Ok(ty)
    }

    pub fn integers_only(&self) -> bool {
        self.calibration.is_some_and(|own| own.integers_only)
    }

    /// If the plan may have no floats, lets every reader of `value` find integers.
    pub fn force_integers(&mut self, value: ValueId) -> Result<()> {
        let graph = self.rewrite.old;
        if self.integers_only()
            && graph.ty(value).dtype == DType::F32
            && !graph.is_constant(value)
            && self.table(value)?.is_none()
            && let Some(ty) = self.own_type(value, self.width(value), 0.0)?
        {
            let rounded = self.rounded(value, ty)?;
            self.rewrite.set(value, rounded);
            self.chains.remove(&value);
        }
        Ok(())
    }

    pub fn table(&mut self, value: ValueId) -> Result<Option<&LookupTable>> {
        let new = self.rewrite.get(value)?;
        if self.calibration.is_some() {
            self.tables.update(&self.rewrite.builder.graph)?;
        }
        Ok(self.tables.get(new))
    }

    /// The type of the integers that `value` is only dequantized from.
    pub fn affine(&mut self, value: ValueId) -> Result<Option<QuantType>> {
        Ok(self.table(value)?.and_then(|table| table.affine))
    }

    /// Whether `value` can be had in integers with no floats on the way.
    pub fn is_integer(&mut self, value: ValueId) -> Result<bool> {
        Ok(self.table(value)?.is_some() || self.chains.contains_key(&value))
    }

    /// Notes that `value`, less `offset`, is rounded to `ty`. Of several types, the coarsest counts.
    pub fn record(&mut self, value: ValueId, ty: QuantType, offset: f32) {
        let (site, at) = (Site::Tensor(self.structure.key(value)), self.structure.point(value));
        let new = Rounding { site, at, kind: Kind::Tensor { ty, offset } };
        let old = self.roundings.entry((site, at)).or_insert_with(|| new.clone());
        if matches!(old.kind, Kind::Tensor { ty: own, .. } if own.scale() < ty.scale()) {
            *old = new;
        }
        self.is_inexact[value] = true;
    }

    /// Notes the weights of the step that starts with `head` and writes `output`.
    pub fn record_weights(&mut self, head: &Node, output: ValueId, kind: Kind) {
        let (site, at) = (Site::Weights(output), head.outputs[0]);
        self.roundings.insert((site, at), Rounding { site, at, kind });
    }

    /// The new value that is `value` in steps of `ty`.
    pub fn rounded(&mut self, value: ValueId, ty: QuantType) -> Result<ValueId> {
        let (new, own) = (self.rewrite.get(value)?, self.affine(value)?);
        match own {
            Some(own) if own == ty => Ok(new),
            Some(own) if ty == QuantType::int16(own.params.scale) => {
                ty.round(&mut self.rewrite.builder, new)
            }
            // Before a view, it takes fewer elements and can join the step that computes them.
            _ if self.structure.is_view(value) && self.table(value)?.is_none() => {
                let view = self.structure.graph.producer(value).expect("it is a view");
                let whole = self.rounded(view.inputs[0], ty)?;
                Ok(self.rewrite.builder.node(view.op.clone(), &[whole], &view.origin)?[0])
            }
            _ => self.rounded_less(value, ty, 0.0),
        }
    }

    /// The new value that is `value` less `offset`, in steps of `ty`.
    pub fn rounded_less(&mut self, value: ValueId, ty: QuantType, offset: f32) -> Result<ValueId> {
        self.record(value, ty, offset);
        let (new, builder) = (self.rewrite.get(value)?, &mut self.rewrite.builder);
        shifted(builder, new, -offset).and_then(|centred| ty.round(builder, centred))
    }
}
