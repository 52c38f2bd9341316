//! Finds which sizes follow a model's open ones, by comparing its graphs for two values of each.

use std::collections::{BTreeMap, HashMap};

use shapewise::DType;
use shapewise::plan::import::{GraphBuilder, Op, Step, Value};

use crate::error::{Outcome, need, unsupported};
use crate::graph::count;

/// A value for each open size. They are primes, so that no two products of them are equal, nor any a usual size.
pub type Probe = [usize; 4];
pub const FIRST: Probe = [7, 11, 13, 17];

/// A number times the open sizes that `names` has a bit for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim {
    pub factor: usize,
    pub names: u8,
}

impl Dim {
    pub const fn of(factor: usize) -> Self {
        Self { factor, names: 0 }
    }

    pub fn number(self) -> Option<usize> {
        (self.names == 0).then_some(self.factor)
    }

    /// Whether it is a product that no type spells, and so `Dyn`.
    pub fn is_dyn(self) -> bool {
        self.names != 0 && (self.factor != 1 || self.names.count_ones() > 1)
    }

    pub fn product(dims: &[Self]) -> Self {
        dims.iter().fold(Self::of(1), |all, own| Self {
            factor: all.factor.saturating_mul(own.factor),
            names: all.names | own.names,
        })
    }

    fn at(self, probe: Probe) -> usize {
        (0..4)
            .filter(|bit| self.names & 1 << bit != 0)
            .fold(self.factor, |size, bit| size.saturating_mul(probe[bit]))
    }

    /// The one that has these sizes, for the first probe and for `other`.
    pub fn fitting([first, second]: [usize; 2], other: Probe) -> Option<Self> {
        let with = |names| Self { factor: first / Self { factor: 1, names }.at(FIRST), names };
        (0..16).map(with).find(|own| [own.at(FIRST), own.at(other)] == [first, second])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub dims: Vec<Dim>,
}

/// What a value that no op computes is.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaf {
    Input,
    /// It is the same whatever the open sizes, but for how often it repeats.
    Constant,
    Number(f64),
    /// One of the sizes, as a number.
    Size(Dim),
    /// 0, 1, 2 and so on in row-major order, where it does not repeat.
    Positions,
}

pub struct Node {
    pub ty: Type,
    /// In the first graph.
    pub value: Value,
    pub leaf: Option<Leaf>,
    pub step: Option<Step>,
    /// The op in the second graph.
    pub other: Option<Op>,
    /// Places among the nodes.
    pub inputs: Vec<usize>,
    pub readers: Vec<usize>,
}

/// What the outputs depend on, each node after its inputs.
pub struct Net<'g> {
    pub graph: &'g GraphBuilder,
    /// The open sizes in the second graph.
    pub probe: Probe,
    pub names: Vec<String>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<(String, usize)>,
    pub outputs: Vec<(String, usize)>,
}

fn constant(graphs: [&GraphBuilder; 2], values: [Value; 2], probe: Probe) -> Outcome<Option<Leaf>> {
    let (Some(first), Some(second)) =
        (graphs[0].distinct_sizes(values[0]), graphs[1].distinct_sizes(values[1]))
    else {
        return Ok(None);
    };
    let bytes = [graphs[0].bytes(values[0], first)?, graphs[1].bytes(values[1], second)?];
    let (width, is_fixed) = (values[0].dtype.size(), first == second && bytes[0] == bytes[1]);
    let counts = |own: &Vec<u8>| {
        values[0].dtype == DType::I64
            && own.as_chunks().0.iter().zip(0..).all(|(own, at)| i64::from_le_bytes(*own) == at)
    };
    let is_weight =
        graphs[0].name_of(values[0]).is_some() && values[0].dtype.is_float() && count(&first) > 1;
    let number = |at: usize| {
        let is_uniform = !is_weight
            && !bytes[at].is_empty()
            && bytes[at].chunks(width).all(|own| *own == bytes[at][..width]);
        graphs[at].first_number(values[at]).filter(|_| is_uniform)
    };
    Ok(match (number(0), number(1)) {
        (Some(a), Some(b))
            if a.to_bits() == b.to_bits()
                && (!is_fixed || count(&first) == 1 || !values[0].dtype.is_float()) =>
        {
            Some(Leaf::Number(a))
        }
        (Some(a), Some(b)) if a != b => Dim::fitting([a as usize, b as usize], probe)
            .filter(|_| a >= 0.0 && a.fract() == 0.0)
            .map(Leaf::Size),
        _ if bytes.iter().all(counts) && count(&first) > 1 => Some(Leaf::Positions),
        _ => is_fixed.then_some(Leaf::Constant),
    })
}

impl<'g> Net<'g> {
    pub fn new(
        graph: &'g GraphBuilder,
        second: Option<(&GraphBuilder, Probe)>,
        names: &[String],
    ) -> Outcome<Self> {
        let (second, probe) = second.unwrap_or((graph, FIRST));
        let graphs = [graph, second];
        let [inputs, outputs] = [GraphBuilder::inputs, GraphBuilder::outputs]
            .map(|ports| Vec::from_iter(ports(graphs[0]).into_iter().zip(ports(graphs[1]))));
        let mut waiting = Vec::from_iter(
            inputs.iter().chain(&outputs).map(|(first, second)| [first.1, second.1]),
        );
        // Equal constants are one value, and which are equal can differ between the graphs.
        let (mut found, key) = (BTreeMap::new(), |values: [Value; 2]| values.map(|own| own.id));
        while let Some(values) = waiting.pop() {
            if found.contains_key(&key(values)) {
                continue;
            }
            let steps = [0, 1].map(|at| graphs[at].step(values[at]));
            let leaf = constant(graphs, values, probe)?.or(steps
                .iter()
                .all(Option::is_none)
                .then_some(Leaf::Input)
                .filter(|_| !graph.is_constant(values[0])));
            let (step, other, operands) = match (leaf, steps) {
                (Some(_), _) => (None, None, Vec::new()),
                (None, [Some(first), Some(second)])
                    if first.name() == second.name()
                        && first.inputs.len() == second.inputs.len() =>
                {
                    let operands = Vec::from_iter(
                        first.inputs.iter().zip(&second.inputs).map(|(&a, &b)| [a, b]),
                    );
                    (Some(first), Some(second.op), operands)
                }
                _ => return unsupported("what it computes depends on its sizes"),
            };
            need(
                values[0].sizes.len() == values[1].sizes.len(),
                "the number of a tensor's axes depends on its sizes",
            )?;
            let Some(dims) = values[0]
                .sizes
                .iter()
                .zip(&*values[1].sizes)
                .map(|(&a, &b)| Dim::fitting([a, b], probe))
                .collect()
            else {
                return unsupported("one of its sizes is not a multiple of the open ones");
            };
            waiting.extend(&operands);
            let (ty, (inputs, readers)) =
                (Type { dtype: values[0].dtype, dims }, Default::default());
            found.insert(
                key(values),
                (Node { ty, value: values[0], leaf, step, other, inputs, readers }, operands),
            );
        }
        let places: HashMap<_, _> = found.keys().copied().zip(0..).collect();
        let placed = |(node, operands): (Node, Vec<_>)| Node {
            inputs: operands.into_iter().map(|own| places[&key(own)]).collect(),
            ..node
        };
        let mut nodes = Vec::from_iter(found.into_values().map(placed));
        for at in 0..nodes.len() {
            nodes[at].inputs.clone().into_iter().for_each(|input| nodes[input].readers.push(at));
        }
        let [inputs, outputs] = [inputs, outputs].map(|all| {
            Vec::from_iter(all.into_iter().map(|((name, a), (_, b))| (name, places[&key([a, b])])))
        });
        // An output counts as its own reader.
        outputs.iter().for_each(|&(_, at)| nodes[at].readers.push(at));
        Ok(Self { graph, probe, names: names.to_vec(), nodes, inputs, outputs })
    }

    pub fn op(&self, at: usize) -> Option<&Op> {
        self.nodes[at].step.as_ref().map(|step| &step.op)
    }

    /// The node at `at` before it was broadcast.
    pub fn thin(&self, at: usize) -> usize {
        if let Some(Op::Broadcast { .. }) = self.op(at) { self.nodes[at].inputs[0] } else { at }
    }

    /// The node at `at` before it was broadcast or reshaped.
    pub fn source(&self, mut at: usize) -> usize {
        while let Some(Op::Broadcast { .. } | Op::Reshape { .. }) = self.op(at) {
            at = self.nodes[at].inputs[0];
        }
        at
    }

    pub fn number(&self, at: usize) -> Option<f64> {
        if let Some(Leaf::Number(own)) = self.nodes[self.source(at)].leaf {
            Some(own)
        } else {
            None
        }
    }

    /// Whether the graph has its elements, and they do not depend on the open sizes.
    pub fn is_fixed(&self, at: usize) -> bool {
        self.graph.is_constant(self.nodes[at].value)
            && matches!(self.nodes[at].leaf, Some(Leaf::Constant | Leaf::Number(_)))
    }
}
