//! Conversions to and from integers, and the tables that elementwise functions of them become.

use std::collections::HashMap;
use std::rc::Rc;

use super::layout::{Located, Place};
use super::{Lowering, about, joined_names};
use crate::graph::ir::Uses;
use crate::graph::quantize::params::{QuantType, with_integer};
use crate::graph::quantize::tables::{LookupTable, evaluate};
use crate::graph::{Graph, NodeId, ValueId};
use crate::kernels::fixed_point::{Integer, table};
use crate::plan::weights::with_size;
use crate::runtime::{self as steps, Requantizer, Rescale};
use crate::tensor::Array;
use crate::{DType, Result};

/// The quantized value that `value` becomes, with its type, if nothing else reads it.
pub fn quantized_as(graph: &Graph, uses: &[Uses], value: ValueId) -> Option<(ValueId, QuantType)> {
    let result = graph.nodes[uses[value].only_reader()?].outputs[0];
    QuantType::of(&graph.values[result]).map(|ty| (result, ty))
}

/// What turns numbers that count in `unit` into `ty`.
pub fn requantizer(unit: f64, ty: QuantType) -> Option<Requantizer> {
    Some(Requantizer {
        rescale: Rescale::new(unit / ty.scale())?,
        zero_point: ty.params.zero_point,
    })
}

/// The values at the knots of a table that follows `exact` closely in `ty`, if there is one. `exact` has the function's
/// value for each `i16` from the least on, and one more.
fn knot_values(exact: &[f32], ty: QuantType) -> Option<Vec<i32>> {
    /// Beyond the output's range, so that saturation does not bend a piece.
    const FURTHEST: f64 = (1 << 24) as f64;
    let steps = |x: i32| {
        let steps =
            f64::from(exact[(x + 32_768) as usize]) / ty.scale() + f64::from(ty.params.zero_point);
        if steps.is_nan() { -FURTHEST } else { steps.clamp(-FURTHEST, FURTHEST) }
    };
    let values: Vec<_> = table::knots().map(|x| steps(x).round() as i32).collect();
    let [low, high] = with_integer!(ty.dtype, |T| T::RANGE.map(f64::from));
    let follows = |x: i16| {
        let (found, wanted) = (
            (table::interpolate(&values, x) as f64).clamp(low, high),
            steps(x.into()).clamp(low, high),
        );
        (found - wanted).abs()
            <= (high / 512.0).max(1.0) + (wanted - f64::from(ty.params.zero_point)).abs() / 128.0
    };
    (i16::MIN..=i16::MAX).all(follows).then_some(values)
}

impl Lowering<'_> {
    /// The integers of `value` and their type, if it is only dequantized from them.
    pub(super) fn integers(&mut self, value: ValueId) -> Result<Option<(Located, QuantType)>> {
        let Some(ty) = self.analysis.tables.affine(self.graph, value) else { return Ok(None) };
        let stored = self.graph.weight(value).map(|stored| self.plain(stored)).transpose()?;
        Ok(stored.or(self.bytes[value]).map(|located| (located, ty)))
    }

    /// The integers that the output of the node `id` is a function of.
    pub(super) fn bytes_of_table(&mut self, id: NodeId) -> Result<Located> {
        let node = &self.graph.nodes[id];
        match node.inputs.iter().find_map(|&input| self.bytes[input]) {
            Some(bytes) if node.op.only_moves() => self.planned(
                id,
                &[bytes],
                self.graph.ty(node.outputs[0]).with_dtype(bytes.dtype),
                about(&node.name(), &[bytes]),
            ),
            Some(bytes) => Ok(bytes),
            None => self.plain(node.inputs[0]),
        }
    }

    /// Computes `value`, which has a lookup table or is a quantized weight, in its own type.
    pub(super) fn dequantized(&mut self, value: ValueId) -> Result<Located> {
        let analysis = Rc::clone(&self.analysis);
        let (Some(table), Some(bytes)) = (analysis.tables.get(value), self.bytes[value]) else {
            return self.dequantized_weight(value);
        };
        let Some(ty) = table.affine else {
            return self.look_up(
                &bytes,
                table,
                table.entries.as_ref().expect("it is of bytes"),
                "dequantize",
            );
        };
        let (step, order) = (steps::Dequantize { quant: ty.params }, bytes.layout.order());
        let x = self.dense(&bytes, &order)?;
        let call = with_integer!(ty.dtype, |T| step.bind::<T>(x.slice()));
        self.compute(call, about("dequantize", &[bytes]), self.graph.ty(value), &order)
    }

    /// `value` as integers of the type `ty`.
    pub(super) fn quantized(&mut self, value: ValueId, ty: QuantType) -> Result<Located> {
        if let Some(array) = self.graph.constant(value) {
            let distinct = self.constant(&ty.encode(&array.view(array.layout.distinct()))?)?;
            return Ok(distinct.with_layout(distinct.layout.broadcast(array.sizes())?));
        }
        let (analysis, own) = (Rc::clone(&self.analysis), self.integers(value)?);
        if let Some((integers, _)) = own.filter(|own| own.1 == ty) {
            return Ok(integers);
        }
        if let (Some(table @ LookupTable { entries: Some(entries), .. }), Some(bytes)) =
            (analysis.tables.get(value), self.bytes[value])
        {
            return self.look_up(&bytes, table, &ty.encode(entries)?, "requantize");
        }
        let wide = own
            .filter(|own| own.1.dtype == DType::I16)
            .and_then(|(x, own)| Some((x, requantizer(own.scale(), ty)?)));
        let x = wide.map_or_else(|| self.plain(value), |(x, _)| Ok(x))?;
        let order = x.layout.order();
        let from = self.dense(&x, &order)?;
        let (name, call) = with_integer!(ty.dtype, |U| match wide {
            Some((_, output)) =>
                ("requantize", steps::Requantize { output }.bind::<U>(from.slice())),
            None => ("quantize", steps::Quantize { quant: ty.params }.bind::<U>(from.slice())),
        });
        self.compute(call, about(name, &[x]), x.ty().with_dtype(ty.dtype), &order)
    }

    fn look_up(
        &mut self,
        bytes: &Located,
        table: &LookupTable,
        entries: &Array,
        otherwise: &str,
    ) -> Result<Located> {
        let name =
            if table.names.is_empty() { otherwise.to_owned() } else { table.names.join(" + ") };
        let (order, entries) = (bytes.layout.order(), self.constant(entries)?);
        let (x, stored): (Place, Place) = (self.dense(bytes, &order)?, self.dense(&entries, &[0])?);
        let call = with_size!(entries.dtype, |T| steps::LookupTable {}
            .bind::<T>(x.slice(), stored.slice()));
        self.compute(call, about(&name, &[*bytes]), bytes.ty().with_dtype(entries.dtype), &order)
    }

    /// Makes one table of the elementwise `nodes`, if they are a smooth function of one `i16` tensor and their result is
    /// quantized at once.
    pub(super) fn interpolated(&mut self, nodes: &[NodeId], operands: &[ValueId]) -> Result<bool> {
        let (graph, analysis) = (self.graph, Rc::clone(&self.analysis));
        let output = graph.nodes[nodes[nodes.len() - 1]].outputs[0];
        let tables: Option<Vec<_>> = operands
            .iter()
            .map(|&own| analysis.tables.get(own).filter(|own| own.dtype == DType::I16))
            .collect();
        let (Some((result, ty)), Some(tables @ [first, ..])) =
            (quantized_as(graph, &analysis.uses, output), tables.as_deref())
        else {
            return Ok(false);
        };
        if tables.iter().any(|own| own.root != first.root) {
            return Ok(false);
        }
        let every = |table: &&LookupTable| {
            let scale = table.affine.expect("each table of `i16` is").params.scale;
            Array::from_vec((-32_768..=32_768).map(|steps| steps as f32 * scale).collect())
        };
        let mut known: HashMap<_, _> =
            operands.iter().copied().zip(tables.iter().map(every)).collect();
        for node in nodes.iter().map(|&id| &graph.nodes[id]) {
            let Some(values) = evaluate(graph, node, 65_537, &|input| known.get(&input).cloned())?
            else {
                return Ok(false);
            };
            known.insert(node.outputs[0], values);
        }
        let (Some(values), Some(x)) =
            (knot_values(known[&output].dense(), ty), self.bytes[operands[0]])
        else {
            return Ok(false);
        };
        let (order, values) = (x.layout.order(), self.numbers(&values)?);
        let from = self.dense(&x, &order)?;
        let call = with_integer!(ty.dtype, |U| steps::InterpolatedTable {}
            .bind::<U>(from.slice(), values));
        self.plain[result] = Some(self.compute(
            call,
            about(&joined_names(graph, nodes), &[x]),
            graph.ty(result),
            &order,
        )?);
        Ok(true)
    }
}
