//! From a graph on whole clips to one on chunks of them.

use std::collections::HashMap;

use super::axes::{Padding, Sliding, follows, harmless_fill, recurrence, reshaped, source};
use super::history::{History, Stream, rounded};
use super::{refusal, upsample};
use crate::graph::ir::Uses;
use crate::graph::layers::Layers;
use crate::graph::passes::{Rewrite, prune};
use crate::graph::quantize::params::QuantType;
use crate::graph::{Graph, Node, Op, Port, Source, ValueId};
use crate::runtime::{Binary, Running, Surround};
use crate::tensor::{Axes, Layout, trace};
use crate::{Error, Result};

enum Fault {
    /// The chunk must be so many times as long.
    Chunk(usize),
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

type Outcome<T> = Result<T, Fault>;

/// Fails unless `divisor` divides `items`.
fn divided(items: usize, divisor: usize) -> Outcome<usize> {
    match (1..=divisor).find(|times| (items % divisor * times).is_multiple_of(divisor)) {
        Some(1) => Ok(items / divisor),
        times => Err(Fault::Chunk(times.unwrap_or(usize::MAX))),
    }
}

/// The same model on `chunk` items at a time. `axes` has the time axis of each input that has one.
pub fn stream(graph: &Graph, axes: &[Option<usize>], chunk: usize) -> Result<Graph> {
    let refuse = |reason: String| Err(Error::op("streaming", &[], reason));
    if let Some(state) = graph.states.first() {
        return refuse(format!(
            "the plan has the state {:?} already; stream a model that takes whole clips",
            state.name
        ));
    }
    if graph.inputs.iter().any(|port| port.length_axis.is_some()) {
        return refuse("the plan takes a length at each run; stream one of fixed sizes".to_owned());
    }
    let graph = trace::fold(|| upsample::interleave(graph))?;
    let attempt = |chunk| trace::fold(|| Pass::run(&graph, axes, chunk));
    match attempt(chunk) {
        Ok(graph) => return prune(graph),
        Err(Fault::Other(error)) => return Err(error),
        Err(Fault::Chunk(_)) => {}
    }
    let mut least = 1_usize;
    loop {
        match attempt(least) {
            Ok(_) => {
                return refuse(format!(
                    "the model's strides need a chunk that is a multiple of {least}, which {chunk} is not"
                ));
            }
            Err(Fault::Chunk(times)) => least = least.saturating_mul(times),
            Err(Fault::Other(error)) => return Err(error),
        }
    }
}

struct Pass<'a> {
    graph: &'a Graph,
    uses: Vec<Uses>,
    new: History<'a>,
    /// For each value of the old graph that changes with time.
    streams: Vec<Option<Stream>>,
    /// What [`steady`](Self::steady) has found.
    steady: HashMap<(ValueId, usize, usize), Option<ValueId>>,
}

impl<'a> Pass<'a> {
    fn run(graph: &'a Graph, axes: &[Option<usize>], chunk: usize) -> Outcome<Graph> {
        let (new, streams) = (History::new(Rewrite::new(graph)?), vec![None; graph.values.len()]);
        let mut own = Self { graph, uses: graph.uses(), new, streams, steady: HashMap::new() };
        for (port, axis) in
            graph.inputs.iter().zip(axes).filter_map(|(port, &axis)| Some((port, axis?)))
        {
            let value = own.new.rewrite.get(port.value)?;
            let sizes = &mut own.new.rewrite.builder.graph.values[value].ty.sizes;
            let len = std::mem::replace(&mut sizes[axis], chunk);
            Layout::row_major(*sizes)?;
            own.streams[port.value] =
                Some(Stream { value, axis, rate: chunk, len, delay: 0, padding: Padding::NONE });
        }
        // A layer stays one step, and so rounds as it did, if it waits for its residual before it starts.
        let layers = Layers::find(graph, &own.uses, &|_| false);
        for (id, node) in graph.nodes.iter().enumerate() {
            match layers.of(id) {
                None => own.node(node, None)?,
                Some(layer) if layer.nodes.last() == Some(&id) => {
                    let residual =
                        layer.residual.map(|value| own.settled(value)).transpose()?.flatten();
                    layer.nodes.iter().try_for_each(|&id| own.node(&graph.nodes[id], residual))?;
                }
                Some(_) => {}
            }
        }
        for port in &graph.outputs {
            let (value, delay) = match own.settled(port.value)? {
                Some(x) => (
                    own.new.cleared(x, port.quantization.map_or(0.0, |own| own.1.into()))?,
                    Some(x.delay),
                ),
                None => (own.new.rewrite.get(port.value)?, None),
            };
            own.new.rewrite.builder.graph.outputs.push(Port { value, delay, ..port.clone() });
        }
        Ok(own.new.rewrite.builder.finish())
    }

    fn refuse<T>(&self, node: &Node, reason: &str) -> Outcome<T> {
        Err(refusal("streaming", self.graph, node, reason).into())
    }

    /// The stream of `value`, with no padding pending.
    fn settled(&mut self, value: ValueId) -> Result<Option<Stream>> {
        self.streams[value].map(|x| self.new.delayed(x, 0)).transpose()
    }

    /// The old `value`, which is no stream, with `size` items along `axis`, if all those are alike.
    fn steady(&mut self, value: ValueId, axis: usize, size: usize) -> Result<Option<ValueId>> {
        if let Some(&known) = self.steady.get(&(value, axis, size)) {
            return Ok(known);
        }
        let (graph, sizes) = (self.graph, self.graph.ty(value).sizes.with(axis, size));
        let found = match (graph.constant(value), graph.producer(value)) {
            (Some(array), _) => {
                let first = |layout: Layout| layout.narrowed(axis, 0, 1).broadcast(sizes);
                let (distinct, new) =
                    (array.view(array.layout.distinct()), self.new.rewrite.get(value)?);
                let repeated = distinct
                    .view(distinct.layout.narrowed(axis, 0, 1).broadcast(distinct.sizes())?);
                let (own, builder) =
                    (self.new.rewrite.builder.graph.values[new], &mut self.new.rewrite.builder);
                let Source::Constant { data, layout } = own.source else {
                    unreachable!("it is a constant")
                };
                let has_one_scale = own.quant.is_none() || QuantType::of(&own).is_some();
                let is_steady = has_one_scale
                    && distinct.contiguous()?.bytes() == repeated.contiguous()?.bytes();
                is_steady
                    .then(|| first(layout).map(|layout| builder.view(data, layout, own.quant)))
                    .transpose()?
            }
            (_, Some(node @ Node { op: Op::Broadcast { .. }, .. }))
                if source(graph, node, 0, axis).is_none() =>
            {
                let x = self.new.rewrite.get(node.inputs[0])?;
                Some(self.new.apply(Op::Broadcast { sizes }, &[x])?)
            }
            (_, Some(node))
                if (0..node.inputs.len()).any(|at| source(graph, node, at, axis).is_some()) =>
            {
                let inputs = (0..node.inputs.len())
                    .map(|at| self.beside(node, at, axis, size))
                    .collect::<Result<Option<Vec<_>>>>()?;
                inputs.map(|inputs| self.copy(node, &inputs, sizes)).transpose()?
            }
            _ if graph.ty(value).sizes[axis] == 1 => {
                let x = self.new.rewrite.get(value)?;
                Some(self.new.apply(Op::Broadcast { sizes }, &[x])?)
            }
            _ => None,
        };
        Ok(*self.steady.entry((value, axis, size)).or_insert(found))
    }

    /// An `operand` of `node` that is no stream, for an output with `size` items along `axis`.
    fn beside(
        &mut self,
        node: &Node,
        operand: usize,
        axis: usize,
        size: usize,
    ) -> Result<Option<ValueId>> {
        match source(self.graph, node, operand, axis) {
            Some(own) => self.steady(node.inputs[operand], own, size),
            None => self.new.rewrite.get(node.inputs[operand]).map(Some),
        }
    }

    /// The op of `node` on new `inputs`, for an output of these `sizes`.
    fn copy(&mut self, node: &Node, inputs: &[ValueId], sizes: Axes) -> Result<ValueId> {
        let op = if let Op::Broadcast { .. } = node.op {
            Op::Broadcast { sizes }
        } else {
            node.op.clone()
        };
        Ok(self.new.rewrite.builder.node(op, inputs, &node.origin)?[0])
    }

    /// Adds `node`, whose output will be added to a `residual`.
    fn node(&mut self, node: &Node, residual: Option<Stream>) -> Outcome<()> {
        let given: Vec<_> = node
            .inputs
            .iter()
            .enumerate()
            .filter_map(|(at, &own)| Some((at, self.streams[own]?)))
            .collect();
        let Some(&(operand, x)) = given.first() else {
            return Ok(self.new.rewrite.copy(node).map(drop)?);
        };
        let least =
            |rate: usize| residual.filter(|own| own.rate == rate).map_or(0, |own| own.delay);
        let is_merged = self.new.ty(x.value).sizes[x.axis] != x.rate;
        let stream = match (follows(self.graph, node, operand, x.axis), &node.op) {
            (Some(axis), _) => self.item_by_item(node, &given, axis, least(x.rate))?,
            (_, &Op::Reshape { sizes }) => self.reshape(node, x, sizes)?,
            (_, &Op::Concat { axis }) if given.len() == 1 && !is_merged => {
                self.concat(node, operand, x, axis)?
            }
            (_, Op::Attention { causal: true, .. }) => {
                return self.refuse(node, "reads all earlier steps; give it a `KvCache`");
            }
            _ if given.len() > 1 || operand > 0 || is_merged => {
                return self.refuse(node, NEEDS_ALL);
            }
            _ => match Sliding::of(self.graph, node, x.axis) {
                Some(sliding) => {
                    self.slide(node, x, &sliding, least(x.rate / sliding.window.stride))?
                }
                None => self.along_time(node, x)?,
            },
        };
        self.streams[node.outputs[0]] = Some(stream);
        Ok(())
    }

    /// An op whose output's `axis` follows the time axis of each stream that it is `given`.
    fn item_by_item(
        &mut self,
        node: &Node,
        given: &[(usize, Stream)],
        axis: usize,
        least: usize,
    ) -> Outcome<Stream> {
        let (graph, first) = (self.graph, given[0].1);
        if given.iter().any(|&(at, x)| {
            follows(graph, node, at, x.axis) != Some(axis)
                || (x.rate, x.len) != (first.rate, first.len)
        }) {
            return self
                .refuse(node, "has operands whose time axes differ, in their place or their rate");
        }
        let size = self.new.ty(first.value).sizes[first.axis];
        let sizes = graph.ty(node.outputs[0]).sizes.with(axis, size);
        if let Op::Quantize { .. } | Op::Dequantize {} | Op::Permute { .. } = node.op {
            let fill = QuantType::of(&graph.values[node.outputs[0]])
                .map_or(first.padding.fill, |ty| rounded(first.padding.fill, ty));
            return Ok(Stream {
                value: self.copy(node, &[first.value], sizes)?,
                axis,
                padding: Padding { fill, ..first.padding },
                ..first
            });
        }
        let settled =
            given.iter().map(|&(_, x)| self.new.delayed(x, 0)).collect::<Result<Vec<_>>>()?;
        let (delay, mut inputs) =
            (settled.iter().map(|x| x.delay).fold(least, usize::max), Vec::new());
        for (at, &input) in node.inputs.iter().enumerate() {
            let Some(x) = self.settled(input)? else {
                let Some(own) = self.beside(node, at, axis, size)? else {
                    return self.refuse(
                        node,
                        "has an operand that differs along the clip, as positions do",
                    );
                };
                inputs.push(own);
                continue;
            };
            let x = self.new.delayed(x, delay)?;
            inputs.push(match harmless_fill(&node.op, at) {
                Some(fill) => self.new.cleared(x, fill)?,
                None => x.value,
            });
        }
        Ok(Stream {
            value: self.copy(node, &inputs, sizes)?,
            axis,
            delay,
            padding: Padding::NONE,
            ..first
        })
    }

    fn reshape(&mut self, node: &Node, mut x: Stream, sizes: Axes) -> Outcome<Stream> {
        let Some((axis, len, [old, new])) =
            reshaped(self.graph.ty(node.inputs[0]).sizes, x.axis, x.len, sizes)
        else {
            return self.refuse(node, "leaves no axis for time");
        };
        let rate = divided(x.rate * old, new)?;
        if old != new || sizes[axis] != len {
            // An item of the result starts at a multiple of so many.
            let items = (1..=new).find(|items| (items * old).is_multiple_of(new)).unwrap_or(new);
            x = self.new.aligned(x, items)?;
        }
        let sizes = sizes.with(axis, sizes[axis] / len * rate);
        let value =
            self.new.rewrite.builder.node(Op::Reshape { sizes }, &[x.value], &node.origin)?[0];
        Ok(Stream { value, axis, rate, len, delay: x.delay * old / new, ..x })
    }

    /// `x` between these `margins` along its time axis. A stream has no end, so what is added or cut there changes nothing.
    fn pad(
        &mut self,
        x: Stream,
        [before, after]: [isize; 2],
        mode: Surround,
        fill: f64,
    ) -> Result<Stream> {
        let x = if before == 0 { x } else { self.new.delayed(x, 0)? };
        let padding = if before > 0 {
            Padding { count: before.unsigned_abs(), mode, fill }
        } else {
            x.padding
        };
        Ok(Stream {
            len: x.len.saturating_add_signed(before + after),
            delay: x.delay + before.min(0).unsigned_abs(),
            padding,
            ..x
        })
    }

    fn concat(
        &mut self,
        node: &Node,
        operand: usize,
        mut x: Stream,
        axis: usize,
    ) -> Outcome<Stream> {
        for (at, &input) in node.inputs.iter().enumerate().rev().filter(|&(at, _)| at != operand) {
            let (Some(fill), count) =
                (self.graph.scalar(input), self.graph.ty(input).sizes[axis] as isize)
            else {
                return self.refuse(node, "joins a stream with more than padding");
            };
            x = self.pad(
                x,
                if at < operand { [count, 0] } else { [0, count] },
                Surround::Fill,
                fill.into(),
            )?;
        }
        Ok(x)
    }

    fn slide(
        &mut self,
        node: &Node,
        mut x: Stream,
        sliding: &Sliding,
        least: usize,
    ) -> Outcome<Stream> {
        let (stride, [before, _]) =
            (sliding.window.stride, sliding.window.padding_for(x.len).expect("it is verified"));
        let rate = divided(x.rate, stride)?;
        if before > 0 {
            let Some(fill) = sliding.fill else {
                return self.refuse(
                    node,
                    "leaves its padding out of its mean, which a stream's first run cannot",
                );
            };
            if x.padding != Padding::of(x.padding.count, fill) {
                x = self.new.delayed(x, 0)?;
            }
            x.padding = Padding::of(x.padding.count + before, fill);
        }
        let (items, delay) = self.new.window(x, [sliding.reach(), stride], least)?;
        let mut inputs = vec![items];
        for &input in &node.inputs[1..] {
            inputs.push(self.new.rewrite.get(input)?);
        }
        let op = match sliding.unpadded {
            Op::StepBy { axis, step } => {
                Op::StepBy { axis, step: step.min(self.new.ty(items).sizes[axis]) }
            }
            ref other => other.clone(),
        };
        let value = self.new.rewrite.builder.node(op, &inputs, &node.origin)?[0];
        Ok(Stream {
            value,
            rate,
            len: self.graph.ty(node.outputs[0]).sizes[x.axis],
            delay,
            padding: Padding::NONE,
            ..x
        })
    }

    /// The other ops that read several items of the time axis of their first operand.
    fn along_time(&mut self, node: &Node, x: Stream) -> Outcome<Stream> {
        let (axis, rank) = (x.axis, self.new.ty(x.value).sizes.len());
        match node.op {
            Op::Narrow { len: 1, .. } => self.refuse(node, "picks one moment of the clip; keep the time axis, and use the stream's newest item"),
            Op::Narrow { start, len, .. } => Ok(self.pad(x, [start, x.len - start - len].map(|own| -(own as isize)), Surround::Fill, 0.0)?),
            Op::Pad { ref margins, mode, fill } if mode != Surround::Circular || margins[axis][0] <= 0 => {
                let (mut others, mut x) = (margins.clone(), x);
                let own = std::mem::take(&mut others[axis]);
                if others.iter().any(|own| *own != [0; 2]) {
                    x = self.new.delayed(x, 0)?;
                    x.value = self.new.rewrite.builder.node(Op::Pad { margins: others, mode, fill }, &[x.value], &node.origin)?[0];
                }
                Ok(self.pad(x, own, mode, fill)?)
            }
            Op::Scan { running: running @ (Running::Sum | Running::Product), reversed: false, .. } => {
                let (x, identity) = (self.new.delayed(x, 0)?, if running == Running::Sum { 0.0 } else { 1.0 });
                let (items, ty) = (self.new.cleared(x, identity)?, self.new.ty(x.value));
                let value = self.new.carry((ty.with_sizes(ty.sizes.with(axis, 1)), None), identity, Axes::in_order(rank), |new, total| {
                    let all = new.apply(Op::Concat { axis }, &[total, items]).and_then(|all| new.apply(node.op.clone(), &[all]))?;
                    Ok([new.narrow(all, axis, 1, x.rate)?, new.narrow(all, axis, x.rate, 1)?])
                })?;
                Ok(Stream { value, ..x })
            }
            Op::OverlapAdd { hop } if axis + 2 == rank => Ok(self.overlap_add(node, x, hop)?),
            _ => match recurrence(self.graph, node) {
                Some((own, start)) if own == axis => Ok(self.recur(node, x, start)?),
                _ => self.refuse(node, NEEDS_ALL),
            },
        }
    }

    /// An op that gives its state after each step, and whose operand `start` has the one before.
    fn recur(&mut self, node: &Node, x: Stream, start: usize) -> Result<Stream> {
        // Its first step is then the first of a run.
        let (x, graph) = (self.new.aligned(x, x.rate)?, self.graph);
        let reader = self.uses[node.outputs[0]].only_reader();
        let integers =
            reader.and_then(|id| QuantType::of(&graph.values[graph.nodes[id].outputs[0]]));
        let mut inputs = vec![x.value];
        for &input in &node.inputs[1..] {
            inputs.push(self.new.rewrite.get(input)?);
        }
        let (ty, first) = (
            graph.ty(node.inputs[start]),
            graph.weight(node.inputs[start]).and_then(|own| graph.constant(own)),
        );
        let is_zero = first.is_some_and(|own| own.lies_within(0.0..=0.0).is_ok_and(|all| all));
        let is_plain = integers.is_none_or(|own| own.params.zero_point == 0);
        let value =
            self.new.carry((ty, integers), 0.0, Axes::in_order(ty.sizes.len()), |new, state| {
                inputs[start] = match x.delay == 0 && is_zero && is_plain {
                    true => state,
                    false => new
                        .until(x.delay / x.rate, inputs[start], state)
                        .and_then(|own| new.round(own, integers))?,
                };
                let states = new.rewrite.builder.node(node.op.clone(), &inputs, &node.origin)?[0];
                let last = new
                    .round(states, integers)
                    .and_then(|all| new.narrow(all, x.axis, x.rate - 1, 1))?;
                Ok([states, new.apply(Op::Reshape { sizes: ty.sizes }, &[last])?])
            })?;
        Ok(Stream { value, ..x })
    }

    fn overlap_add(&mut self, node: &Node, x: Stream, hop: usize) -> Result<Stream> {
        let x = self.new.delayed(x, 0)?;
        let (ty, rate) = (self.new.ty(x.value), x.rate * hop);
        let (axis, len) = (x.axis, ty.sizes[x.axis + 1]);
        let lengthened = |new: &mut History<'_>, x, after: usize| {
            let margins = Vec::from_iter(
                (0..=axis).map(|own| [0, if own == axis { after as isize } else { 0 }]),
            );
            new.apply(Op::Pad { margins, mode: Surround::Fill, fill: 0.0 }, &[x])
        };
        // What reaches past this run's samples is added to the next run's.
        let add = |new: &mut History<'_>, value| {
            let frames = new.cleared(Stream { value, ..x }, 0.0)?;
            let sums =
                new.rewrite.builder.node(Op::OverlapAdd { hop }, &[frames], &node.origin)?[0];
            let Some(tail @ 1..) = len.checked_sub(hop) else {
                return lengthened(new, sums, hop - len);
            };
            let ty = new.ty(sums);
            new.carry(
                (ty.with_sizes(ty.sizes.with(axis, tail)), None),
                0.0,
                Axes::in_order(axis + 1),
                |new, state| {
                    let all = lengthened(new, state, rate).and_then(|earlier| {
                        new.apply(Op::Binary { function: Binary::Add }, &[earlier, sums])
                    })?;
                    Ok([new.narrow(all, axis, 0, rate)?, new.narrow(all, axis, rate, tail)?])
                },
            )
        };
        let mut value = add(&mut self.new, x.value)?;
        if let Some(&weights) = node.inputs.get(1) {
            let (weights, new) = (self.new.rewrite.get(weights)?, &mut self.new);
            let each = ty
                .sizes
                .iter()
                .enumerate()
                .map(|(own, &size)| if own < axis { 1 } else { size })
                .collect();
            let totals = new
                .apply(Op::Broadcast { sizes: each }, &[weights])
                .and_then(|own| add(new, own))?;
            // Where they are 0, so are the sums.
            let least = new.full(new.ty(totals), f32::MIN_POSITIVE.into())?;
            let totals = new.apply(Op::Binary { function: Binary::Maximum }, &[totals, least])?;
            let totals = new.apply(Op::Broadcast { sizes: new.ty(value).sizes }, &[totals])?;
            value = new.apply(Op::Binary { function: Binary::Div }, &[value, totals])?;
        }
        Ok(Stream {
            value,
            rate,
            len: self.graph.ty(node.outputs[0]).sizes[axis],
            delay: x.delay * hop,
            ..x
        })
    }
}

const NEEDS_ALL: &str = "needs the whole clip; do it outside the stream, or use a window, `cumsum` or a recurrent layer";
