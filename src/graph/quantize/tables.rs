//! Finds the values that are functions of single bytes. An elementwise op on one needs no step: it only changes a
//! lookup table.

use crate::graph::{Graph, Node, Op, Quantization, ValueId};
use crate::runtime::QuantParams;
use crate::tensor::{Array, Axes, Layout, trace};
use crate::{DType, Result};

#[derive(Clone, Debug)]
pub struct LookupTable {
    /// The first value that was a function of these same bytes.
    pub root: ValueId,
    /// Whether the bytes are `i8`, and not `u8`.
    pub is_signed: bool,
    /// The value for each of the 256 bytes, by its bits.
    pub entries: Array,
    /// The ops that are in the entries.
    pub names: Vec<String>,
}

/// Each byte, by its bits.
pub fn all_bytes() -> impl Iterator<Item = i8> {
    (0..=u8::MAX).map(u8::cast_signed)
}

impl LookupTable {
    /// The parameters that give the entries, to within their rounding, if any do.
    pub fn params(&self) -> Option<QuantParams> {
        if !self.is_signed || self.entries.dtype() != DType::F32 {
            return None;
        }
        let entries = self.entries.dense::<f32>();
        let zero_point = all_bytes().zip(entries).min_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?.0;
        let beside = if zero_point < i8::MAX { zero_point + 1 } else { zero_point - 1 };
        let params =
            QuantParams { scale: entries[usize::from(beside.cast_unsigned())].abs(), zero_point };
        let fits = all_bytes()
            .zip(entries)
            .all(|(byte, entry)| (params.decode(byte) - entry).abs() <= 1e-2 * params.scale);
        (fits && params.scale.is_normal() && (params.scale * 255.0).is_finite()).then_some(params)
    }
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
        let of_bytes = |entry: &dyn Fn(i8) -> f32| LookupTable {
            root,
            is_signed: x.ty.dtype == DType::I8,
            entries: Array::from_vec(all_bytes().map(entry).collect()),
            names: Vec::new(),
        };
        if node.op.is_elementwise() {
            return self.of_elementwise(graph, node);
        }
        Ok(match (&node.op, x.quant, x.ty.dtype) {
            _ if graph.is_constant(node.inputs[0]) || graph.ty(root).len() == 0 => None,
            (Op::Dequantize {}, Some(Quantization::PerTensor(params)), _) => {
                Some(of_bytes(&|byte| params.decode(byte)))
            }
            (Op::Cast { to: DType::F32 }, _, DType::I8) if self.get(node.inputs[0]).is_none() => {
                Some(of_bytes(&f32::from))
            }
            (Op::Cast { to: DType::F32 }, _, DType::U8) if self.get(node.inputs[0]).is_none() => {
                Some(of_bytes(&|byte| byte.cast_unsigned().into()))
            }
            (op, ..) if op.only_moves() => {
                self.get(node.inputs[0]).map(|own| LookupTable { root, ..own.clone() })
            }
            _ => None,
        })
    }

    /// Its operands must be constant numbers, and functions of the same bytes.
    fn of_elementwise(&self, graph: &Graph, node: &Node) -> Result<Option<LookupTable>> {
        /// Enough for a step's name.
        const MOST_NAMES: usize = 16;
        let tables = node.inputs.iter().filter_map(|&input| self.get(input));
        let Some(first) = tables.max_by_key(|table| table.names.len()) else { return Ok(None) };
        let operand = |&input: &ValueId| match (graph.constant(input), self.get(input)) {
            (Some(array), _) if array.layout.is_repeated() => Some(array.view(Layout {
                sizes: Axes::from_iter([256]),
                strides: Axes::from_iter([0]),
                ..array.layout
            })),
            (_, Some(table)) if table.root == first.root => Some(table.entries.clone()),
            _ => None,
        };
        let Some(operands) = node.inputs.iter().map(operand).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let entries = trace::fold(|| node.op.eval(&operands)?[0].contiguous())?;
        let names = first.names.iter().chain(&node.origin).take(MOST_NAMES).cloned().collect();
        Ok(Some(LookupTable { entries, names, ..*first }))
    }
}
