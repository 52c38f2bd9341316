//! Finds the values that are functions of single integers. An elementwise op on bytes needs no step: it only changes
//! a lookup table. On `i16`, only a change of scale is free.

use super::params::QuantType;
use crate::graph::{Graph, Node, Op, ValueId};
use crate::runtime::{Binary, QuantParams};
use crate::tensor::{Array, Axes, Layout, trace};
use crate::{DType, Result};

#[derive(Clone, Debug)]
pub struct LookupTable {
    /// The first value that was a function of these same integers.
    pub root: ValueId,
    /// Theirs: `i8`, `u8` or `i16`.
    pub dtype: DType,
    /// For bytes, the value of each of the 256, by its bits.
    pub entries: Option<Array>,
    /// The quantized type that gives the values, to within their rounding, if any does. For `i16`, one always does.
    pub affine: Option<QuantType>,
    /// The ops that are in it.
    pub names: Vec<String>,
}

/// Each byte, by its bits.
fn all_bytes() -> impl Iterator<Item = i8> {
    (0..=u8::MAX).map(u8::cast_signed)
}

fn affine(dtype: DType, entries: &Array) -> Option<QuantType> {
    if (dtype, entries.dtype()) != (DType::I8, DType::F32) {
        return None;
    }
    let entries = entries.dense::<f32>();
    let zero_point = all_bytes().zip(entries).min_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?.0;
    let beside = if zero_point < i8::MAX { zero_point + 1 } else { zero_point - 1 };
    let params =
        QuantParams { scale: entries[usize::from(beside.cast_unsigned())].abs(), zero_point };
    let fits = all_bytes()
        .zip(entries)
        .all(|(byte, entry)| (params.decode(byte) - entry).abs() <= 1e-2 * params.scale);
    Some(QuantType::int8(params)).filter(|own| fits && own.is_valid())
}

/// What the elementwise `node` gives for `len` elements. `operand` has those of its inputs that are not one number.
pub fn evaluate(
    graph: &Graph,
    node: &Node,
    len: usize,
    operand: &dyn Fn(ValueId) -> Option<Array>,
) -> Result<Option<Array>> {
    let operand = |&input: &ValueId| match graph.constant(input) {
        Some(array) if array.layout.is_repeated() && array.len() > 0 => Some(array.view(Layout {
            sizes: Axes::from_iter([len]),
            strides: Axes::from_iter([0]),
            ..array.layout
        })),
        _ => operand(input),
    };
    let operands = node.inputs.iter().map(operand).collect::<Option<Vec<_>>>();
    operands.map(|operands| trace::fold(|| node.op.eval(&operands)?[0].contiguous())).transpose()
}

/// The table of each value that has one.
#[derive(Default)]
pub struct Tables {
    tables: Vec<Option<LookupTable>>,
    visited: usize,
}

impl Tables {
    pub fn get(&self, value: ValueId) -> Option<&LookupTable> {
        self.tables.get(value)?.as_ref()
    }

    /// The type of the integers that `value` is only dequantized from, be they computed or constant.
    pub fn affine(&self, graph: &Graph, value: ValueId) -> Option<QuantType> {
        match graph.weight(value) {
            Some(stored) => QuantType::of(&graph.values[stored]).filter(|_| stored != value),
            None => self.get(value)?.affine,
        }
    }

    /// Looks at the nodes that `graph` has got since the last call.
    pub fn update(&mut self, graph: &Graph) -> Result<()> {
        self.tables.resize(graph.values.len(), None);
        for node in &graph.nodes[self.visited..] {
            self.tables[node.outputs[0]] = self.of_output(graph, node)?;
        }
        self.visited = graph.nodes.len();
        Ok(())
    }

    fn of_output(&self, graph: &Graph, node: &Node) -> Result<Option<LookupTable>> {
        let (x, root) = (graph.values[node.inputs[0]], node.outputs[0]);
        let (dtype, own) = (x.ty.dtype, self.get(node.inputs[0]));
        let new = |affine: Option<QuantType>| {
            let entry = |byte: i8| {
                affine.map_or(byte.cast_unsigned().into(), |own| own.params.decode(byte))
            };
            let entries = (dtype != DType::I16)
                .then(|| Array::from_vec(all_bytes().map(entry).collect::<Vec<f32>>()));
            LookupTable { root, dtype, entries, affine, names: Vec::new() }
        };
        Ok(match (&node.op, dtype) {
            (op, _) if op.is_elementwise() => self.of_elementwise(graph, node)?,
            _ if graph.is_constant(node.inputs[0]) || graph.ty(root).len() == 0 => None,
            (Op::Dequantize {}, _) => Some(new(QuantType::of(&x))),
            (Op::Cast { to: DType::F16 | DType::BF16 }, _) => None,
            (Op::Cast { .. }, _) if own.is_some() => self.of_elementwise(graph, node)?,
            (Op::Cast { to: DType::F32 }, DType::U8) => Some(new(None)),
            (Op::Cast { to: DType::F32 }, DType::I8 | DType::I16) => Some(new(Some(QuantType {
                dtype,
                params: QuantParams { scale: 1.0, zero_point: 0 },
            }))),
            (op, _) if op.only_moves() => own.map(|own| LookupTable { root, ..own.clone() }),
            _ => None,
        })
    }

    /// Its operands must be constant numbers, and functions of the same integers.
    fn of_elementwise(&self, graph: &Graph, node: &Node) -> Result<Option<LookupTable>> {
        /// Enough for a step's name.
        const MOST_NAMES: usize = 16;
        let tables = node.inputs.iter().filter_map(|&input| self.get(input));
        let Some(first) = tables.max_by_key(|table| table.names.len()) else { return Ok(None) };
        let names = first.names.iter().chain(&node.origin.ops).take(MOST_NAMES).cloned().collect();
        if let (None, Some(own)) = (&first.entries, first.affine) {
            let number = |index: usize| graph.scalar(node.inputs[index]);
            let factor = match node.op {
                Op::Binary { function: Binary::Mul } => number(0).or(number(1)),
                Op::Binary { function: Binary::Div } => number(1).map(f32::recip),
                _ => None,
            };
            let affine = factor
                .map(|factor| QuantType::int16(own.params.scale * factor))
                .filter(|own| own.is_valid());
            return Ok(affine.map(|_| LookupTable { entries: None, affine, names, ..*first }));
        }
        let operand =
            |input| self.get(input).filter(|table| table.root == first.root)?.entries.clone();
        Ok(evaluate(graph, node, 256, &operand)?.map(|entries| LookupTable {
            affine: affine(first.dtype, &entries),
            entries: Some(entries),
            names,
            ..*first
        }))
    }
}
