//! Quantizes the ops that have no weights. One is done in integers only if an operand is in integers already.

use super::Width;
use super::params::{LEAST_SHARE, MOST_TAPS, QuantType};
use super::pass::Pass;
use super::ranges::union;
use crate::graph::{Node, NodeId, Op, ValueId};
use crate::kernels::int8::rows::PROBABILITIES;
use crate::runtime::{Binary, QuantParams, Reduction};
use crate::{DType, Result};

/// A longer softmax gets a range of its own, as its rows may have no large element.
const SHORT_SOFTMAX: usize = 32;
/// The step of an attention's bias. Its least value is then -256, which hides a key.
const BIAS_SCALE: f32 = 1.0 / 128.0;

impl Pass<'_> {
    /// Adds the node `id`, and returns whether it has int8 weights.
    pub(super) fn op(&mut self, id: NodeId) -> Result<bool> {
        let (graph, node) = (self.rewrite.old, &self.rewrite.old.nodes[id]);
        let operands: Vec<_> = node
            .inputs
            .iter()
            .copied()
            .filter(|&input| graph.ty(input).dtype == DType::F32)
            .collect();
        let mut integers = Vec::new();
        for &operand in operands.iter().filter(|&&own| !graph.is_constant(own)) {
            integers.push(self.is_integer(operand)?);
        }
        let (any, all) =
            (integers.contains(&true) || self.integers_only(), !integers.contains(&false));
        match node.op {
            Op::Rnn { cell_clip, .. } => {
                return Ok(any && cell_clip.0.is_none() && self.integer_rnn(node)?
                    || self.weight_only(&[id])?);
            }
            Op::IndexSelect { .. } if !any => return self.weight_only(&[id]),
            Op::ArgReduce { .. } if self.integers_only() => self.make_affine(node.inputs[0])?,
            _ if node.op.only_moves() && !self.structure.is_view(node.outputs[0]) => {
                self.force_integers(node.inputs[0])?
            }
            // A table reaches no further back than a view.
            _ if node.op.is_elementwise() => {
                operands
                    .iter()
                    .filter(|&&own| self.structure.is_view(own))
                    .try_for_each(|&own| self.force_integers(own))?;
            }
            _ => {}
        }
        self.copy(&[id])?;
        let is_done = !any
            || operands.is_empty()
            || graph.ty(node.outputs[0]).len() == 0
            || self.table(node.outputs[0])?.is_some();
        if is_done {
            return Ok(false);
        }
        if self.continues_chain(node)? {
            // A table has one result.
            if self.structure.uses[node.outputs[0]].count > 1 {
                self.force_integers(node.outputs[0])?;
            }
            return Ok(false);
        }
        match node.op {
            Op::Binary { function: Binary::Add | Binary::Sub } => self.sum(node)?,
            // A float among the factors is mostly a norm's, which rounding would only harm.
            Op::Binary { function: Binary::Mul } | Op::MatMul {}
                if all && node.inputs.len() == 2 =>
            {
                self.plain_op(node, &operands, Width::Int8, |types| {
                    types[0].scale() * types[1].scale() / 256.0
                })?;
            }
            // A mean is a sum and then a division, which only changes the scale.
            Op::AvgPool { .. } | Op::Reduce { reduction: Reduction::Sum, .. } => {
                self.plain_op(node, &operands, Width::Int8, |types| {
                    types[0].scale() / MOST_TAPS as f64
                })?;
            }
            Op::Softmax { log: false, axis } => self.softmax(node, axis)?,
            Op::LayerNorm { .. } if self.integers_only() => {
                self.plain_op(node, &operands[..1], Width::Int16, |_| 0.0)?
            }
            Op::Attention { .. } if self.is_integer(node.inputs[0])? => self.attention(node)?,
            Op::MaxPool { .. }
            | Op::Reduce { reduction: Reduction::Max, .. }
            | Op::IndexSelect { .. }
            | Op::Gather { .. } => self.picking(node)?,
            Op::Pad { fill: 0.0, .. }
            | Op::PadStart { fill: 0.0, .. }
            | Op::PadEnd { fill: 0.0, .. } => self.picking(node)?,
            // Their parts are rounded once, as a whole.
            Op::Concat { .. } | Op::Pad { .. } | Op::Select {} | Op::Scatter { add: false, .. } => {
                if let Some(ty) =
                    self.own_type(node.outputs[0], self.width(node.outputs[0]), 0.0)?
                {
                    operands.iter().try_for_each(|&operand| self.force_integers(operand))?;
                    self.copy(&[id]).and_then(|_| self.round_output(node.outputs[0], ty))?;
                }
            }
            Op::Compare { .. } if all => self.comparison(node)?,
            Op::Cast { to: to @ (DType::I8 | DType::U8) } => {
                // The bytes that it is rounded to are the result.
                let params = QuantParams {
                    scale: 1.0,
                    zero_point: if to == DType::U8 { i8::MIN } else { 0 },
                };
                let bytes = self.rounded(node.inputs[0], QuantType::int8(params))?;
                self.rewrite.copy_with(node, &[bytes])?;
            }
            _ => {}
        }
        Ok(false)
    }

    /// Lets the readers of `value` find plain integers.
    fn make_affine(&mut self, value: ValueId) -> Result<()> {
        let width = self.common_width(&[value], None)?;
        if self.rewrite.old.ty(value).dtype == DType::F32
            && let Some(ty) = self.operand_type(value, width)?
        {
            self.rounded(value, ty).map(|rounded| self.rewrite.set(value, rounded))?;
        }
        Ok(())
    }

    /// Notes the output of `node` as a function of one `i16` tensor, if it is one.
    fn continues_chain(&mut self, node: &Node) -> Result<bool> {
        let (graph, output) = (self.rewrite.old, node.outputs[0]);
        let is_mask = self.structure.uses[output]
            .only_reader()
            .is_some_and(|reader| matches!(graph.nodes[reader].op, Op::Select {}));
        let suits = match node.op {
            Op::Compare { .. } => is_mask,
            ref op => op.is_elementwise() || self.structure.is_view(output),
        };
        let mut roots = Vec::new();
        for &input in node.inputs.iter().filter(|&&input| suits && graph.scalar(input).is_none()) {
            let root = self
                .table(input)?
                .filter(|table| table.dtype == DType::I16)
                .map(|table| table.root);
            roots.push(root.or(self.chains.get(&input).copied()));
        }
        let root = roots
            .first()
            .copied()
            .flatten()
            .filter(|&root| roots.iter().all(|&own| own == Some(root)));
        Ok(root.map(|root| self.chains.insert(output, root)).is_some())
    }

    /// Lets the readers of `output` find it in steps of `ty`.
    pub(super) fn round_output(&mut self, output: ValueId, ty: QuantType) -> Result<()> {
        self.rounded_less(output, ty, 0.0).map(|rounded| self.rewrite.set(output, rounded))
    }

    /// Adds `node` again with its first operands in these `types`.
    fn read_as(&mut self, node: &Node, types: &[QuantType]) -> Result<()> {
        let mut inputs = self.rewrite.inputs(node)?;
        for (index, &ty) in types.iter().enumerate() {
            inputs[index] = self.rounded(node.inputs[index], ty)?;
        }
        self.rewrite.copy_with(node, &inputs).map(drop)
    }

    /// The types in which `node` reads these of its `operands`, with at least that `width`.
    fn operand_types(
        &mut self,
        node: &Node,
        operands: &[ValueId],
        width: Width,
    ) -> Result<Option<Vec<QuantType>>> {
        let width = self.common_width(operands, Some(node.outputs[0]))?.max(width);
        operands.iter().map(|&operand| self.operand_type(operand, width)).collect()
    }

    /// An op on its first `operands`, from whose types comes the `least` scale of its output.
    fn plain_op(
        &mut self,
        node: &Node,
        operands: &[ValueId],
        width: Width,
        least: fn(&[QuantType]) -> f64,
    ) -> Result<()> {
        let output = node.outputs[0];
        if let Some(types) = self.operand_types(node, operands, width)?
            && let Some(ty) = self.own_type(output, self.width(output), least(&types))?
        {
            self.read_as(node, &types).and_then(|()| self.round_output(output, ty))?;
        }
        Ok(())
    }

    fn sum(&mut self, node: &Node) -> Result<()> {
        let (graph, output) = (self.rewrite.old, node.outputs[0]);
        let width = self.common_width(&node.inputs, Some(output))?;
        let mut types = Vec::new();
        for (&term, &other) in node.inputs.iter().zip(node.inputs.iter().rev()) {
            types.push(
                match (
                    self.range(term, width)?,
                    self.range(other, width)?,
                    self.range(output, width)?,
                ) {
                    // A mask needs to be only so large that the sum saturates.
                    (Some(own), Some(other), Some(sum)) if graph.is_constant(term) => {
                        let reach = 1.1
                            * [other, sum].map(|[low, high]| high.max(-low)).iter().sum::<f32>();
                        QuantType::covering(own.map(|end| end.max(-reach).min(reach)), width, 0.0)
                    }
                    _ => self.operand_type(term, width)?,
                },
            );
        }
        if let [Some(a), Some(b)] = *types {
            let share = if width == Width::Int8 { LEAST_SHARE } else { LEAST_SHARE / 256.0 };
            if let Some(ty) =
                self.own_type(output, self.width(output), share * a.scale().max(b.scale()))?
            {
                self.read_as(node, &[a, b]).and_then(|()| self.round_output(output, ty))?;
            }
        }
        Ok(())
    }

    fn softmax(&mut self, node: &Node, axis: usize) -> Result<()> {
        let (output, width) = (node.outputs[0], self.width(node.outputs[0]));
        let ty = match self.range(output, width)? {
            _ if width == Width::Int8
                && self.rewrite.old.ty(output).sizes[axis] <= SHORT_SOFTMAX =>
            {
                Some(QuantType::int8(PROBABILITIES))
            }
            range => range.and_then(|[_, high]| {
                QuantType::covering([0.0, (2.0 * high).min(1.0)], width, 0.0)
            }),
        };
        let input = self.common_width(&node.inputs, None)?;
        if let (Some(input), Some(ty)) = (self.operand_type(node.inputs[0], input)?, ty) {
            self.read_as(node, &[input]).and_then(|()| self.round_output(output, ty))?;
        }
        Ok(())
    }

    fn attention(&mut self, node: &Node) -> Result<()> {
        let output = node.outputs[0];
        if node.inputs.get(3).is_none_or(|&bias| self.width(bias) < Width::Float)
            && let Some(mut types) = self.operand_types(node, &node.inputs[..3], Width::Int8)?
            && let Some(ty) =
                self.own_type(output, self.width(output), types[2].scale() / 65_536.0)?
        {
            types.extend(node.inputs.get(3).map(|_| QuantType::int16(BIAS_SCALE)));
            self.read_as(node, &types).and_then(|()| self.round_output(output, ty))?;
        }
        Ok(())
    }

    /// An op whose output is some of its first operand's integers.
    fn picking(&mut self, node: &Node) -> Result<()> {
        let (width, output) = (self.common_width(&node.inputs[..1], None)?, node.outputs[0]);
        if let Some(ty) = self.operand_type(node.inputs[0], width)? {
            self.read_as(node, &[ty])?;
            let (picked, builder) = (self.rewrite.get(output)?, &mut self.rewrite.builder);
            ty.round(builder, picked).map(|rounded| self.rewrite.set(output, rounded))?;
        }
        Ok(())
    }

    /// Two tensors are compared in one type. For a number, the back end finds the threshold.
    fn comparison(&mut self, node: &Node) -> Result<()> {
        let graph = self.rewrite.old;
        if let Some(side) = (0..2).find(|&side| graph.scalar(node.inputs[1 - side]).is_some()) {
            let (x, mut inputs) = (node.inputs[side], self.rewrite.inputs(node)?);
            let width = self.common_width(&[x], None)?.max(Width::Int16);
            if let Some(ty) = self.operand_type(x, width)? {
                inputs[side] = self.rounded(x, ty)?;
            }
            return self.rewrite.copy_with(node, &inputs).map(drop);
        }
        let width = self.common_width(&node.inputs, None)?;
        let ranges = self.range(node.inputs[0], width)?.zip(self.range(node.inputs[1], width)?);
        match ranges.and_then(|(a, b)| QuantType::covering(union(a, b), width, 0.0)) {
            Some(ty) => self.read_as(node, &[ty; 2]),
            None => Ok(()),
        }
    }
}
