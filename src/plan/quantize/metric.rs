//! How far an output is from the model's. `docs/quantization.md` defines the measure, and says why.

use crate::graph::quantize::{Structure, union};
use crate::graph::{Graph, Node, Op, ValueId};
use crate::runtime::{Binary, Unary};
use crate::tensor::{Array, Axes, Layout};
use crate::{DType, Result};

const EMPTY: [f32; 2] = [f32::INFINITY, f32::NEG_INFINITY];
/// What is this many times smaller than the rest of an output is measured by its own size.
const FAR: f32 = 8.0;
/// A constant term that makes the spread this many times larger, as a mask does, does not count.
const OFFSET: f32 = 32.0;
/// A layer's own bias of up to this size is part of its result. In an untrained network, it is most of that.
const LARGEST_ORDINARY_BIAS: f32 = 16.0;
/// With fewer elements, a channel's range is mostly chance. Its error is also averaged with so many ordinary ones.
const FEW: usize = 8;
/// One sample may be this many times worse than the error.
const WORST_SAMPLE: f64 = 8.0;
/// An element's largest error, which is also that of a NaN or an infinity.
const RUIN: f32 = 1e3;
/// `f32` itself is no more exact than this share of a number.
const RESOLUTION: f32 = 1e-5;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Numbers,
    /// Means over channels, some of which are nearly always off. Their sizes say nothing of their units.
    Features,
    /// What a sigmoid gives, which is mostly near its ends.
    Scores,
    /// They add up to 1 along this axis.
    Probabilities(usize),
    Truth,
}

/// An axis whose items may have units of their own.
#[derive(Clone)]
struct Channels {
    axis: usize,
    /// So many elements in a row are of one item.
    run: usize,
    ranges: Vec<[f32; 2]>,
    /// How often each item has its least value, as one that is mostly off does.
    least: Vec<usize>,
    /// Each item's own scale, or infinity.
    scales: Vec<f32>,
}

/// A value that is compared with the model's: an output or, for a class or a decision, what that is made from.
pub struct Metric {
    pub name: String,
    pub value: ValueId,
    sizes: Axes,
    kind: Kind,
    pub class_axis: Option<usize>,
    /// What a constant adds to each element.
    offsets: Option<Array>,
    /// What masked elements are filled with.
    fill: Option<f32>,
    /// If it is concatenated, the axis and the size of each part.
    parts: Option<(usize, Vec<usize>)>,
    channels: Vec<Channels>,
    /// The spread and the middle of each sample that was seen.
    seen: Vec<[f32; 2]>,
    range: [f32; 2],
    count: usize,
    /// The least scale of a sample, and the usual middle.
    typical: [f32; 2],
}

/// The node that computed the elements of `value`, past those that only move them.
fn source(graph: &Graph, mut value: ValueId) -> Option<&Node> {
    loop {
        match graph.producer(value)? {
            node if node.op.only_moves() => value = node.inputs[0],
            node => return Some(node),
        }
    }
}

/// That of the layer or the softmax that `value` comes from, elementwise. Otherwise it is axis 1 in images, and else the last.
fn likely_class_axis(graph: &Graph, mut value: ValueId) -> Option<usize> {
    let sizes = graph.ty(value).sizes;
    while let Some(node) = graph.producer(value) {
        let alike = node
            .inputs
            .iter()
            .find(|&&own| graph.ty(own).sizes == sizes && !graph.is_constant(own));
        match (&node.op, alike) {
            (Op::Conv { .. } | Op::ConvTranspose { .. }, _) => return Some(1),
            (&Op::Softmax { axis, .. }, _) => return Some(axis),
            (Op::Unary { .. } | Op::Binary { .. }, Some(&own)) => value = own,
            _ => break,
        }
    }
    if sizes.len() > 3 { Some(1) } else { sizes.len().checked_sub(1) }
}

/// The constant that was last added to `value`, in its shape.
fn offsets(graph: &Graph, value: ValueId) -> Result<Option<Array>> {
    let (Some(node), sizes) = (graph.producer(value), graph.ty(value).sizes) else {
        return Ok(None);
    };
    Ok(match (&node.op, node.inputs.iter().rev().find_map(|&own| graph.constant(own))) {
        (Op::Binary { function: Binary::Add }, term) => term,
        (Op::MatMul {} | Op::Conv { .. }, Some(bias))
            if node.inputs.len() == 3 && bias.sizes().len() == 1 =>
        {
            let is_added = node.origin.ops.iter().any(|op| op == "bias");
            let is_large =
                bias.to_vec::<f32>()?.iter().any(|own| own.abs() > LARGEST_ORDINARY_BIAS);
            let strides = sizes.iter().map(|_| 0).collect::<Axes>().with(1, bias.layout.strides[0]);
            (is_added || is_large).then(|| bias.view(Layout { sizes, strides, ..bias.layout }))
        }
        // Only their row-major order counts.
        (Op::Reshape { .. }, _) => offsets(graph, node.inputs[0])?,
        (op, _) if op.as_view().is_some() => {
            match offsets(graph, node.inputs[0])?.map(|own| own.contiguous()).transpose()? {
                Some(own) => {
                    let whole = own.view(Layout {
                        offset: own.layout.offset,
                        ..Layout::row_major(graph.ty(node.inputs[0]).sizes)?
                    });
                    Some(op.eval(&[whole])?[0].clone())
                }
                None => None,
            }
        }
        _ => None,
    })
}

impl Metric {
    /// Those of the outputs of the graph of `structure`.
    pub fn all(structure: &Structure<'_>) -> Result<Vec<Self>> {
        let (graph, mut all) = (structure.graph, Vec::new());
        for port in graph.outputs.iter().filter(|port| graph.ty(port.value).len() > 0) {
            let mut node = source(graph, port.value);
            while let Some(Node { op: Op::Cast { .. }, inputs, .. }) =
                node.filter(|_| graph.ty(port.value).dtype != DType::F32)
            {
                node = source(graph, inputs[0])
                    .filter(|own| matches!(own.op, Op::ArgReduce { .. } | Op::Compare { .. }));
            }
            let mut add =
                |name, value, axis| Self::new(graph, name, value, axis).map(|own| all.push(own));
            match node.map(|node| (&node.op, node.inputs[0])) {
                // Near a tie, the least error changes a position.
                Some((&(Op::ArgReduce { axis, .. } | Op::ArgSort { axis, .. }), x)) => {
                    add(port.name.clone(), x, Some(axis))?
                }
                Some((Op::Compare { .. }, x)) if !graph.is_constant(x) => {
                    add(port.name.clone(), port.value, None)?;
                    add(format!("{}, before its comparison", port.name), x, None)?;
                }
                _ => add(port.name.clone(), port.value, None)?,
            }
        }
        Ok(all)
    }

    fn new(graph: &Graph, name: String, value: ValueId, class_axis: Option<usize>) -> Result<Self> {
        let (ty, node) = (graph.ty(value), source(graph, value));
        let (sizes, rank, direct) = (ty.sizes, ty.sizes.len(), graph.producer(value));
        let is_mean = |node: &Node| match node.op {
            Op::Binary { function: Binary::Div | Binary::Mul }
                if graph.scalar(node.inputs[1]).is_some() =>
            {
                matches!(source(graph, node.inputs[0]), Some(Node { op: Op::Reduce { .. }, .. }))
            }
            ref op => matches!(
                op,
                Op::AvgPool { .. } | Op::MaxPool { .. } | Op::Softmax { log: false, .. }
            ),
        };
        let kind = match (node.map(|node| &node.op), direct.map(|node| &node.op)) {
            _ if ty.dtype == DType::Bool => Kind::Truth,
            (_, Some(&Op::Softmax { log: false, axis })) => Kind::Probabilities(axis),
            (Some(Op::Unary { function: Unary::Sigmoid | Unary::Hardsigmoid }), _) => Kind::Scores,
            _ if node.is_some_and(is_mean) => Kind::Features,
            _ => Kind::Numbers,
        };
        let class_axis = class_axis.or(match kind {
            Kind::Probabilities(axis) => Some(axis),
            _ if ty.dtype != DType::F32 => None,
            _ => likely_class_axis(graph, value),
        });
        let parts = match direct {
            Some(Node { op: Op::Concat { axis }, inputs, .. }) => {
                Some((*axis, inputs.iter().map(|&own| graph.ty(own).sizes[*axis]).collect()))
            }
            _ => None,
        };
        let mut axes: Vec<_> = [1, rank.saturating_sub(1)]
            .into_iter()
            .chain(parts.as_ref().map(|own| own.0))
            .collect();
        axes.retain(|&axis| axis < rank && sizes[axis] > 1);
        axes.sort_unstable();
        axes.dedup();
        let channels = |axis: usize| {
            let [_, len, run] = sizes.around(axis);
            Channels {
                axis,
                run,
                ranges: vec![EMPTY; len],
                least: vec![0; len],
                scales: vec![f32::INFINITY; len],
            }
        };
        let fill = node
            .filter(|node| matches!(node.op, Op::Select {}))
            .and_then(|node| node.inputs[1..].iter().find_map(|&own| graph.scalar(own)));
        Ok(Self {
            name,
            value,
            sizes,
            kind,
            class_axis: class_axis.filter(|&axis| sizes[axis] > 1),
            offsets: if ty.dtype == DType::F32 {
                offsets(graph, value)?.map(|own| own.contiguous()).transpose()?
            } else {
                None
            },
            fill,
            parts,
            channels: axes.into_iter().map(channels).collect(),
            seen: Vec::new(),
            range: EMPTY,
            count: 0,
            typical: [1.0, 0.0],
        })
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The range of a `sample` of the model's output that starts at the element `first`, and its spread.
    fn extent(&self, first: usize, sample: &[f32]) -> Option<([f32; 2], f32)> {
        let (mut range, mut bare) =
            (if let Kind::Probabilities(_) = self.kind { [0.0; 2] } else { EMPTY }, EMPTY);
        let offsets = self.offsets.as_ref().map_or(&[][..], |own| &own.dense::<f32>()[first..]);
        for (at, &own) in
            sample.iter().enumerate().filter(|(_, own)| own.is_finite() && Some(**own) != self.fill)
        {
            range = union(range, [own; 2]);
            bare = offsets.get(at).map_or(bare, |offset| union(bare, [own - offset; 2]));
        }
        let [spread, bare] = [range, bare].map(|[low, high]| high - low);
        (spread >= 0.0)
            .then_some((range, if bare > 0.0 && OFFSET * bare < spread { bare } else { spread }))
    }

    /// Takes note of a `sample` of the model's output that starts at the element `first`.
    pub fn observe(&mut self, first: usize, sample: &[f32]) {
        if let Some((range, spread)) = self.extent(first, sample) {
            self.seen.push([spread, range[0].midpoint(range[1])]);
            self.range = union(self.range, range);
        }
        self.count += sample.len();
        for Channels { run, ranges, least, .. } in &mut self.channels {
            for (at, &own) in
                (first..).zip(sample).filter(|(_, own)| own.is_finite() && Some(**own) != self.fill)
            {
                let index = at / *run % ranges.len();
                least[index] = if own < ranges[index][0] {
                    1
                } else {
                    least[index] + usize::from(own == ranges[index][0])
                };
                ranges[index] = union(ranges[index], [own; 2]);
            }
        }
    }

    /// Sets the scales, once all samples have been observed.
    pub fn settle(&mut self) {
        let sorted = |side: usize| {
            let mut all: Vec<_> = self.seen.iter().map(|own| own[side]).collect();
            all.sort_unstable_by(f32::total_cmp);
            move |tenths: usize| all.get(all.len() * tenths / 10).copied().unwrap_or(0.0)
        };
        let (spreads, middles, [low, high]) = (sorted(0), sorted(1), self.range);
        let usual = match self.kind {
            Kind::Scores => high - low,
            Kind::Probabilities(axis) => spreads(5).max((FAR / self.sizes[axis] as f32).min(1.0)),
            _ => spreads(5).max(middles(9) - middles(1)),
        };
        let least = [usual, high - low, high.max(-low)]
            .into_iter()
            .find(|own| *own > 0.0 && own.is_finite());
        self.typical = [least.unwrap_or(1.0), middles(5)];

        for Channels { axis, ranges, least, scales, .. } in
            self.channels.iter_mut().filter(|_| self.kind == Kind::Numbers)
        {
            let (each, widest) = (
                self.count / ranges.len(),
                ranges.iter().fold(0.0, |most, [low, high]| (high - low).max(most)),
            );
            // If no channel varies much, the output hardly depends on the input, and its channels have no units to tell.
            let is_telling = each >= FEW && 4.0 * widest > self.typical[0];
            for ((scale, [low, high]), least) in scales.iter_mut().zip(&*ranges).zip(least) {
                if is_telling
                    && 4 * *least <= each
                    && low < high
                    && 2.0 * FAR * (high - low) < widest
                {
                    *scale = 2.0 * (high - low);
                }
            }
            let mut start = 0;
            for &len in self.parts.iter().filter(|own| own.0 == *axis).flat_map(|own| &own.1) {
                let largest = ranges[start..][..len]
                    .iter()
                    .fold(0.0, |most, [low, high]| high.max(-low).max(most));
                if largest > 0.0 && FAR * largest < high.max(-low) {
                    scales[start..][..len]
                        .iter_mut()
                        .for_each(|scale| *scale = scale.min(largest / 2.0));
                }
                start += len;
            }
        }
    }

    pub fn tally(&self) -> Tally {
        Tally {
            channels: self.channels.iter().map(|own| vec![0.0; own.ranges.len()]).collect(),
            ..Tally::default()
        }
    }

    /// Adds a sample that starts at the element `first` to `tally`, and returns its error.
    pub fn compare(&self, tally: &mut Tally, first: usize, expected: &[f32], found: &[f32]) -> f64 {
        let own = self.extent(first, expected).map_or(0.0, |([low, high], spread)| {
            spread.max((low.midpoint(high) - self.typical[1]).abs())
        });
        let (scale, mut squares) =
            (if self.kind == Kind::Truth { 1.0 } else { own.max(self.typical[0]) }, 0.0);
        for (at, (&expected, &found)) in
            (first..).zip(expected.iter().zip(found)).filter(|(_, (a, b))| a != b && !a.is_nan())
        {
            let index = |own: &Channels| at / own.run % own.scales.len();
            let scale =
                self.channels.iter().fold(scale, |least, own| least.min(own.scales[index(own)]));
            let difference = (found - expected).abs();
            let error = f64::from((difference / scale.max(RESOLUTION * expected.abs())).min(RUIN));
            tally
                .channels
                .iter_mut()
                .zip(&self.channels)
                .for_each(|(sums, own)| sums[index(own)] += error * error);
            squares += error * error;
            tally.largest_difference = tally.largest_difference.max(if difference.is_nan() {
                f32::INFINITY
            } else {
                difference
            });
        }
        let error = (squares / expected.len() as f64).sqrt();
        (tally.squares, tally.count, tally.worst_sample) =
            (tally.squares + squares, tally.count + expected.len(), tally.worst_sample.max(error));

        if let Some([_, len, inner]) = self
            .class_axis
            .map(|axis| self.sizes.around(axis))
            .filter(|own| expected.len().is_multiple_of(own[1] * own[2]))
        {
            for start in
                (0..expected.len() / len).map(|row| row / inner * len * inner + row % inner)
            {
                let row = || (0..len).map(|class| start + class * inner);
                let top = |all: &[f32]| {
                    row().rev().max_by(|&a, &b| all[a].total_cmp(&all[b])).unwrap_or(start)
                };
                tally.rows += 1;
                tally.changed_rows += usize::from(expected[top(found)] < expected[top(expected)]);
                if let Kind::Probabilities(_) = self.kind {
                    let excess: f32 =
                        row().map(|at| found[at] - expected[at]).filter(|own| !own.is_nan()).sum();
                    tally.squared_totals += f64::from(excess.abs().min(RUIN)).powi(2);
                }
            }
        }
        error
    }

    pub fn verdict(&self, tally: &Tally) -> Verdict {
        let (count, rows) = (tally.count.max(1) as f64, tally.rows.max(1) as f64);
        let (mean, mut worst) = (tally.squares / count, None);
        let mut square =
            mean.max(tally.squared_totals / rows).max((tally.worst_sample / WORST_SAMPLE).powi(2));
        let mut highest = 0.0;
        for (sums, channels) in tally.channels.iter().zip(&self.channels) {
            for (index, sum) in sums.iter().enumerate() {
                let own = (sum + FEW as f64 * mean) / (count / sums.len() as f64 + FEW as f64);
                if own > highest {
                    (highest, square, worst) = (own, square.max(own), Some((channels.axis, index)));
                }
            }
        }
        // One decision may change by chance, and each other counts as an error of a half.
        let decisions = (tally.squares - 1.0).max(0.0) / count / 2.0;
        let [error, mean] =
            if self.kind == Kind::Truth { [decisions; 2] } else { [square.sqrt(), mean.sqrt()] };
        let changes =
            self.class_axis.filter(|_| tally.rows > 0).map(|_| tally.changed_rows as f64 / rows);
        Verdict {
            error,
            mean,
            worst_channel: worst,
            largest_difference: tally.largest_difference,
            top_class_changes: changes,
        }
    }
}

/// The sums over the samples that have been compared.
#[derive(Default)]
pub struct Tally {
    squares: f64,
    count: usize,
    worst_sample: f64,
    channels: Vec<Vec<f64>>,
    largest_difference: f32,
    /// Along the axis of the classes.
    rows: usize,
    changed_rows: usize,
    squared_totals: f64,
}

pub struct Verdict {
    pub error: f64,
    /// The root mean square over all elements alike.
    pub mean: f64,
    pub worst_channel: Option<(usize, usize)>,
    pub largest_difference: f32,
    pub top_class_changes: Option<f64>,
}
