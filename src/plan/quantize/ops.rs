//! Which nodes are done in int8. A layer is if it can be, and another op only if an input is in bytes already.

use super::Weights;
use super::coded::{Coded, LEAST_SHARE, covering, weighed};
use super::lowering::Lowering;
use crate::kernels::int8::rows::{LONGEST_SOFTMAX, PROBABILITIES};
use crate::ops::elementwise::cast::Cast;
use crate::ops::indexing::Choose;
use crate::ops::layout::concat::Join;
use crate::ops::layout::pad::Pad;
use crate::ops::layout::shuffle::Shuffle;
use crate::ops::layout::view::View;
use crate::ops::pool::avg_pool::AvgPool;
use crate::ops::pool::max_pool::MaxPool;
use crate::ops::reduce::softmax::Softmax;
use crate::ops::reduce::{Pass, Reduce};
use crate::plan::graph::{Id, Kind, Node};
use crate::plan::layout::{Call, Home, Value};
use crate::plan::program::{Kernel, Port};
use crate::runtime::{self, Binary, Coding, Comparison, Divisor, Fold, Geometry, Mean, Unary};
use crate::shape::WindowSizes;
use crate::tensor::{self, Axes, Layout, Op, trace};
use crate::{DType, Result};

/// The largest window of a mean: a larger one's factor would be too coarse.
const MOST_TAPS: usize = 1 << 20;

fn in_bytes(node: &Node) -> Port {
    Port { sizes: node.sizes, dtype: DType::I8 }
}

impl Lowering<'_> {
    /// The node's int8 steps, or `None` if it should stay as it was recorded.
    pub(super) fn in_int8(&mut self, id: Id, node: &Node) -> Result<Option<Coded>> {
        let op = match &node.kind {
            _ if node.port().len() == 0 => return Ok(None),
            Kind::Layer(layer) => return self.layer(id, node, layer),
            Kind::Flatten => return self.moved(node),
            Kind::Op(op) => &**op,
            _ => return Ok(None),
        };
        if let (Some(Cast(DType::F32)), from @ (DType::I8 | DType::U8), None) = (
            op.downcast(),
            self.graph.nodes[node.inputs[0]].dtype,
            &self.forms[node.inputs[0]].coded,
        ) {
            let meaning = |byte: i8| {
                if from == DType::I8 { byte.into() } else { byte.cast_unsigned().into() }
            };
            return Coded::with_meanings(self.plain(node.inputs[0])?, meaning).map(Some);
        }
        if op.downcast::<View>().is_some() || op.downcast::<Shuffle>().is_some() {
            return self.moved(node);
        }
        if let Some(coded) = self.tabled(op, node)? {
            return Ok(Some(coded));
        }
        let reads_bytes = node.inputs.iter().any(|&input| self.forms[input].coded.is_some());
        let codings: Option<Vec<_>> = node.inputs.iter().map(|&input| self.coding(input)).collect();
        match (codings, self.range(id)) {
            (Some(codings), Some(range)) if reads_bytes => self.on_bytes(op, node, &codings, range),
            _ => Ok(None),
        }
    }

    /// An op that only moves elements.
    fn moved(&mut self, node: &Node) -> Result<Option<Coded>> {
        let Some(coded) = self.forms[node.inputs[0]].coded.clone() else { return Ok(None) };
        let port = Port { sizes: node.sizes, dtype: coded.bytes.dtype };
        Ok(Some(Coded {
            bytes: self.program.node_as(&node.kind, &[coded.bytes], port, Weights::F32)?,
            ..coded
        }))
    }

    /// An elementwise op on constant numbers and on functions of the same bytes.
    fn tabled(&mut self, op: &dyn Op, node: &Node) -> Result<Option<Coded>> {
        let is_elementwise = op.downcast::<Unary>().is_some()
            || op.downcast::<Binary>().is_some()
            || op.downcast::<Comparison>().is_some()
            || op.downcast::<Choose>().is_some();
        let coded = || node.inputs.iter().filter_map(|&input| self.forms[input].coded.as_ref());
        let Some(first) =
            coded().max_by_key(|coded| coded.pending.len()).filter(|_| is_elementwise)
        else {
            return Ok(None);
        };
        let is_same = |bytes: &Value| {
            matches!((&bytes.home, &first.bytes.home), (Home::Slot(a), Home::Slot(b)) if a == b)
                && bytes.layout == first.bytes.layout
        };
        let operand = |&input: &Id| match (&self.graph.nodes[input].kind, &self.forms[input].coded)
        {
            (Kind::Constant(array), _) if array.layout.is_repeated() => Some(array.view(Layout {
                sizes: Axes::from_iter([256]),
                strides: Axes::from_iter([0]),
                ..array.layout
            })),
            (_, Some(coded)) if is_same(&coded.bytes) => Some(coded.meanings.clone()),
            _ => None,
        };
        let Some(inputs) = node.inputs.iter().map(operand).collect() else { return Ok(None) };
        let meanings =
            trace::fold(|| op.forward(tensor::Call { inputs, extra: None })?.contiguous())?;
        Ok(Some(Coded {
            bytes: first.bytes.clone(),
            meanings,
            pending: [&first.pending[..], &[op.name()]].concat(),
        }))
    }

    fn on_bytes(
        &mut self,
        op: &dyn Op,
        node: &Node,
        codings: &[Coding],
        range: [f32; 2],
    ) -> Result<Option<Coded>> {
        let (name, x, coding, channels_last) =
            (op.name(), node.inputs[0], codings[0], || Axes::channels_last(node.sizes.len()));
        let (bytes, coding) = if let Some(&sum @ (Binary::Add | Binary::Sub)) = op.downcast() {
            let Some(output) =
                covering(range, LEAST_SHARE * f64::from(coding.scale.max(codings[1].scale)))
            else {
                return Ok(None);
            };
            let (weights, offset) = weighed(
                [(coding, 1.0), (codings[1], if sum == Binary::Add { 1.0 } else { -1.0 })],
                output,
            );
            let terms = [self.bytes(x, coding)?, self.bytes(node.inputs[1], codings[1])?];
            let order = Value::common_order(&terms);
            let arguments =
                [self.program.dense(&terms[0], &order)?, self.program.dense(&terms[1], &order)?];
            (
                self.program.compute(
                    Call::new(name, runtime::Int8Add { weights, offset }, arguments, &terms),
                    in_bytes(node),
                    &order,
                )?,
                output,
            )
        } else if let (Some(&Join { axis }), Some(output)) = (op.downcast(), covering(range, 0.0)) {
            let parts = node
                .inputs
                .iter()
                .map(|&part| self.bytes(part, output))
                .collect::<Result<Vec<_>>>()?;
            (self.program.concat(axis, &parts, in_bytes(node))?, output)
        } else if let Some(pad @ Pad { reversed: false, fill: 0.0, .. }) = op.downcast() {
            let (mut pad, bytes) = (pad.clone(), self.bytes(x, coding)?);
            pad.fill = coding.zero.into();
            (self.program.pad(&pad, &bytes, in_bytes(node))?, coding)
        } else if let Some(&Softmax { log: false, axis }) = op.downcast()
            && node.sizes[axis] <= LONGEST_SOFTMAX
        {
            let bytes = self.bytes(x, coding)?;
            let powers: Vec<u16> = (0..256)
                .map(|below| {
                    (65_535.0 * libm::exp(-f64::from(below) * f64::from(coding.scale))).round()
                        as u16
                })
                .collect();
            let order = bytes.layout.order_along(axis);
            let arguments =
                [self.program.dense(&bytes, &order)?, self.program.numbers(&powers, DType::F16)?];
            let call = Call::new(
                name,
                runtime::Int8Softmax { len: node.sizes[axis] },
                arguments,
                std::slice::from_ref(&bytes),
            );
            (self.program.compute(call, in_bytes(node), &order)?, PROBABILITIES)
        } else {
            let order = self.forms[x].coded.as_ref().map(|coded| coded.bytes.layout.order());
            let (geometry, channels, divisor, order) = if let Some(&MaxPool(geometry)) =
                op.downcast()
            {
                (geometry, node.sizes[1], None, channels_last())
            } else if let Some(&AvgPool { geometry, divisor, reversed: false }) = op.downcast() {
                (geometry, node.sizes[1], Some(divisor), channels_last())
            } else if let (Some(reduce @ Reduce { fold: Fold::Sum | Fold::Max, .. }), Some(order)) =
                (op.downcast(), order)
                && let [Pass { len, inner, .. }] =
                    *reduce.passes(self.graph.nodes[x].sizes, order)?
                && let Some(geometry) = Geometry::new(&[len], &[WindowSizes::new(len)])
            {
                // A mean is this sum and then a division, which only changes the scale.
                (geometry, inner, (reduce.fold == Fold::Sum).then_some(Divisor::Fixed(1)), order)
            } else {
                return Ok(None);
            };
            let Some((kernel, output)) = pool(geometry, channels, divisor, coding, range) else {
                return Ok(None);
            };
            let bytes = self.bytes(x, coding)?;
            (self.program.unary(name, kernel, &bytes, in_bytes(node), &order)?, output)
        };
        Coded::new(bytes, coding).map(Some)
    }
}

/// A mean's step or, with no `divisor`, a maximum's, and the coding of its output.
fn pool(
    geometry: Geometry,
    channels: usize,
    divisor: Option<Divisor>,
    input: Coding,
    range: [f32; 2],
) -> Option<(Kernel, Coding)> {
    let Some(divisor) = divisor else {
        return Some((runtime::Int8MaxPool { geometry, channels }.into(), input));
    };
    let output = covering(range, f64::from(input.scale) / MOST_TAPS as f64)?;
    let ratio = f64::from(input.scale) / f64::from(output.scale);
    let shift =
        (1..=62).rev().find(|shift| ratio * ((1_u64 << shift) as f64) < f64::from(u32::MAX))?;
    let mean = Mean {
        divisor,
        multiplier: (ratio * (1_u64 << shift) as f64) as u32,
        shift,
        zero: output.zero,
    };
    let largest = if let Divisor::Fixed(fixed) = divisor {
        fixed.max(geometry.taps())
    } else {
        geometry.taps()
    };
    (largest <= MOST_TAPS).then(|| {
        (runtime::Int8AvgPool { geometry, channels, zero: input.zero, mean }.into(), output)
    })
}
