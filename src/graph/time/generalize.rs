//! From the traces of a model at two lengths to one graph for any.
//!
//! One trace cannot tell a size from a number that happens to equal it. The two must be the same ops, and whatever differs between
//! them must be a known function of the length: the end of a range, positions, or the divisor of a mean.

use super::constants::{Formula, formula, is_prefix};
use super::extents::{Extent, Extents, plus};
use super::masks::length_of;
use super::{refusal, upsample};
use crate::graph::passes::Rewrite;
use crate::graph::{Graph, Node, Op, Source, ValueId};
use crate::runtime::{Binary, Length, Unary};
use crate::tensor::{Array, Axes, Scalar};
use crate::{DType, Error, Result};

const OTHER_EXAMPLES: &str = "try a shorter example of another length, such as a prime over 2";

/// The graph of the `long` trace, whose inputs have a length on the axis where those of the `short` one differ.
pub fn generalize(long: &Graph, short: &Graph) -> Result<Graph> {
    let refuse = |reason: String| Err(Error::op("bounded", &[], reason));
    let (long, short) = (upsample::interleave(long)?, upsample::interleave(short)?);
    let (mut rewrite, mut runs) = (Rewrite::new(&long)?, None);
    for (port, (own, other)) in
        rewrite.builder.graph.inputs.iter_mut().zip(long.inputs.iter().zip(&short.inputs))
    {
        let [own, other] = [long.ty(own.value).sizes, short.ty(other.value).sizes];
        for axis in (0..own.len())
            .filter(|&axis| own.get(axis) != other.get(axis) || own.len() != other.len())
        {
            let pair = [
                own[axis],
                other.get(axis).copied().filter(|_| own.len() == other.len()).unwrap_or(0),
            ];
            if port.length_axis.replace(axis).is_some()
                || *runs.get_or_insert(pair) != pair
                || !(1..pair[0]).contains(&pair[1])
            {
                return refuse(format!(
                    "the examples of {other:?} and {own:?} must differ in one length, which is greater in the second"
                ));
            }
        }
    }
    let Some(runs) = runs else { return refuse("the two examples have the same sizes".to_owned()) };
    let mut pass = Pass {
        short: &short,
        rewrite,
        runs,
        extents: Extents::default(),
        lengths: vec![Length::GIVEN],
        twins: vec![None; long.values.len()],
    };
    let sources =
        long.inputs.iter().map(|own| own.value).zip(short.inputs.iter().map(|own| own.value));
    sources
        .chain(
            long.states.iter().map(|own| own.value).zip(short.states.iter().map(|own| own.value)),
        )
        .for_each(|(own, twin)| pass.twins[own] = Some(twin));
    pass.extents.update(&pass.rewrite.builder.graph)?;
    for (node, twin) in long.nodes.iter().zip(&short.nodes) {
        pass.node(node, twin)?;
    }
    let counts = |graph: &Graph| [graph.nodes.len(), graph.states.len(), graph.outputs.len()];
    let mut is_alike = counts(&long) == counts(&short);
    let initials = |graph: &Graph| {
        Vec::from_iter(graph.results().chain(graph.states.iter().map(|own| own.initial)))
    };
    for (own, twin) in initials(&long).into_iter().zip(initials(&short)) {
        is_alike &= match (long.constant(own), short.constant(twin)) {
            (Some(own), Some(twin)) => own.sizes() == twin.sizes() && is_prefix(&own, &twin, &[]),
            _ => pass.twins[own] == Some(twin),
        };
    }
    if !is_alike {
        return refuse(format!(
            "the model does other ops, or has other states or constant outputs, at the two lengths; {OTHER_EXAMPLES}"
        ));
    }
    pass.rewrite.finish()
}

struct Pass<'a> {
    short: &'a Graph,
    /// From the long graph.
    rewrite: Rewrite<'a>,
    runs: [usize; 2],
    /// Those of the new graph, and each length among them.
    extents: Extents,
    lengths: Vec<Length>,
    /// For each value of the long graph that is no constant, that of the short one.
    twins: Vec<Option<ValueId>>,
}

impl Pass<'_> {
    fn refuse<T>(&self, node: &Node, reason: &str) -> Result<T> {
        Err(refusal("bounded", self.rewrite.old, node, reason))
    }

    fn apply(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        let value = self.rewrite.builder.apply(op, inputs)?;
        self.extents.update(&self.rewrite.builder.graph).map(|()| value)
    }

    /// The only item of `found`.
    fn only<T>(&self, node: &Node, found: impl Iterator<Item = T>, otherwise: &str) -> Result<T> {
        match <[T; 1]>::try_from(Vec::from_iter(found)) {
            Ok([only]) => Ok(only),
            Err(all) if all.is_empty() => self.refuse(node, otherwise),
            Err(_) => self.refuse(node, &format!("has a size or a number that fits several of the model's lengths; {OTHER_EXAMPLES}")),
        }
    }

    /// The extents that the `sizes` of the two traces show, apart from those that are `known`.
    fn loose(
        &self,
        node: &Node,
        [long, short]: [Axes; 2],
        known: &[Extent],
    ) -> Result<Vec<Extent>> {
        let extent = |axis: usize| {
            let fits = |&length: &Length| {
                let [size, len] = self.runs.map(|run| length.of(run));
                (size > 0
                    && long[axis].is_multiple_of(size)
                    && long[axis] / size * len == short[axis])
                    .then_some(Extent { axis, size, length, margin: 0 })
            };
            let mut all = Vec::from_iter(self.lengths.iter().filter_map(fits));
            // A whole axis is likelier than one that is merged with a batch.
            if all.iter().any(|own| own.size == long[axis]) {
                all.retain(|own| own.size == long[axis]);
            }
            all.extend(
                fits(&plus(Length::GIVEN, long[axis] as isize - self.runs[0] as isize))
                    .filter(|_| all.is_empty()),
            );
            self.only(
                node,
                all.into_iter(),
                "has a size that follows the length in no way that a plan can",
            )
        };
        (0..long.len())
            .filter(|&axis| long[axis] != short[axis] && known.iter().all(|own| own.axis != axis))
            .map(extent)
            .collect()
    }

    fn bounded(&mut self, x: ValueId, extents: &[Extent]) -> Result<ValueId> {
        extents.iter().try_fold(x, |x, &Extent { axis, size, length, .. }| {
            self.apply(Op::Bounded { axis, size, length }, &[x])
        })
    }

    /// What stands for a constant operand of `node`. The others are `beside` it.
    fn constant(
        &mut self,
        node: &Node,
        [long, short]: [&Array; 2],
        beside: &[ValueId],
    ) -> Result<ValueId> {
        if (long.dtype(), long.sizes().len()) != (short.dtype(), short.sizes().len()) {
            return self
                .refuse(node, &format!("differs between the two lengths; {OTHER_EXAMPLES}"));
        }
        // The other operands of an elementwise op have the same axes, and it stays a constant.
        let shared = beside
            .iter()
            .filter(|_| node.op.is_elementwise())
            .flat_map(|&own| self.extents.of(own))
            .copied();
        let mut all = Vec::from_iter(shared);
        let loose = self.loose(node, [long.sizes(), short.sizes()], &all)?;
        all.extend(&loose);
        let (x, ty) = (self.rewrite.builder.constant(long)?, (long.dtype(), long.sizes()));
        if is_prefix(long, short, &all) {
            return self.bounded(x, &loose);
        }
        // A sum says which length its mean is over, and a tensor which its indices are in.
        let graph = &self.rewrite.builder.graph;
        let sums = beside
            .iter()
            .filter_map(|&own| graph.producer(own))
            .filter(|own| matches!(own.op, Op::Reduce { .. }));
        let near = sums.map(|own| own.inputs[0]).chain(
            beside
                .iter()
                .copied()
                .filter(|_| matches!(node.op, Op::Narrow { .. } | Op::IndexSelect { .. })),
        );
        let summed =
            Vec::from_iter(near.flat_map(|own| self.extents.of(own)).map(|own| own.length));
        let fitting = |lengths: &[Length]| {
            Vec::from_iter(
                lengths
                    .iter()
                    .filter_map(|&own| Some((own, formula(long, short, &all, own, self.runs)?))),
            )
        };
        let mut found = Some(fitting(&summed))
            .filter(|own| !own.is_empty())
            .unwrap_or_else(|| fitting(&self.lengths));
        // Lengths that round alike give one function.
        found.sort_by_key(|(own, _)| (own.offset, own.divisor));
        found.dedup_by_key(|(own, _)| (own.offset, own.divisor));
        let (length, formula) = self.only(node, found.into_iter(), "has a constant that follows the length in no way that a plan can; compute it from a tensor")?;
        let (mut value, longest) =
            (length_of(&mut self.rewrite.builder, length)?, length.of(self.runs[0]) as f64);
        let (factor, term) = match formula {
            Formula::Shifted(factor) => (factor as f64, -(factor as f64) * longest),
            Formula::Linear { factor, term } => (factor, term),
            Formula::Inverse { factor } => (factor, 0.0),
        };
        let base = if long.layout.is_repeated() && ty.0 == DType::I64 {
            long.strided::<i64>()[0] as f64
        } else {
            0.0
        };
        if ty.0 != DType::I64 {
            value = self.apply(Op::Cast { to: ty.0 }, &[value])?;
        }
        for (function, number, identity) in
            [(Binary::Mul, factor, 1.0), (Binary::Add, term + base, 0.0)]
        {
            if number != identity {
                let number = self.rewrite.builder.constant(&Array::repeat(
                    ty.0,
                    Scalar::Float(number),
                    Axes::default(),
                )?)?;
                value = self.apply(Op::Binary { function }, &[value, number])?;
            }
        }
        if let Formula::Inverse { .. } = formula {
            value = self.apply(Op::Unary { function: Unary::Recip }, &[value])?;
        }
        value = self.apply(Op::Broadcast { sizes: ty.1 }, &[value])?;
        if !long.layout.is_repeated() {
            value = self.apply(Op::Binary { function: Binary::Add }, &[value, x])?;
        }
        self.bounded(value, &loose)
    }

    fn node(&mut self, node: &Node, twin: &Node) -> Result<()> {
        let (long, short) = (self.rewrite.old, self.short);
        let is_constant = |graph: &Graph, value: ValueId| {
            matches!(graph.values[value].source, Source::Constant { .. })
        };
        let are_twins = |(&own, &other): (&ValueId, &ValueId)| {
            self.twins[own] == Some(other) || is_constant(long, own) && is_constant(short, other)
        };
        if (node.op.name(), node.inputs.len()) != (twin.op.name(), twin.inputs.len())
            || !node.inputs.iter().zip(&twin.inputs).all(are_twins)
        {
            return self.refuse(
                node,
                &format!("is not what the model does at the shorter length; {OTHER_EXAMPLES}"),
            );
        }
        let computed = node.inputs.iter().filter(|&&own| !is_constant(long, own));
        let (beside, mut inputs) =
            (computed.map(|&own| self.rewrite.get(own)).collect::<Result<Vec<_>>>()?, Vec::new());
        for (&own, &other) in node.inputs.iter().zip(&twin.inputs) {
            inputs.push(match (long.constant(own), short.constant(other)) {
                (Some(own), Some(other)) => self.constant(node, [&own, &other], &beside)?,
                _ => self.rewrite.get(own)?,
            });
        }
        let mut op = node.op.clone();
        match (&node.op, &twin.op) {
            (Op::Reshape { .. } | Op::Broadcast { .. }, _) => {}
            (
                &Op::Narrow { axis, start, len },
                &Op::Narrow { axis: other, start: first, len: count },
            ) if axis == other => {
                let sizes =
                    [long.ty(node.inputs[0]).sizes[axis], short.ty(twin.inputs[0]).sizes[axis]];
                let follows = self.extents.along(inputs[0], axis).is_some();
                if follows && sizes[0] == sizes[1] {
                    return self.refuse(
                        node,
                        &format!("has the same size at both lengths; {OTHER_EXAMPLES}"),
                    );
                }
                // Along the length, a `Narrow` keeps its distance from both ends.
                if start != first || follows && sizes[0] - len != sizes[1] - count {
                    let [all, some] = [start..start + len, first..first + count]
                        .map(|own| Array::from_vec(Vec::from_iter(own.map(|at| at as i64))));
                    inputs.push(self.constant(node, [&all, &some], &beside)?);
                    op = Op::IndexSelect { axis };
                }
            }
            _ if node.op.attributes() == twin.op.attributes() => {}
            _ => {
                return self
                    .refuse(node, "has settings that follow the length, which a plan's cannot");
            }
        }
        let outputs = self.rewrite.builder.node(op, &inputs, &node.origin)?;
        self.extents.update(&self.rewrite.builder.graph)?;
        for ((&own, &other), mut new) in node.outputs.iter().zip(&twin.outputs).zip(outputs) {
            let sizes = [long.ty(own).sizes, short.ty(other).sizes];
            let agrees = |own: &Extent| {
                sizes[0][own.axis] / own.size * own.length.of(self.runs[1]) == sizes[1][own.axis]
            };
            if sizes[0].len() != sizes[1].len() || !self.extents.of(new).iter().all(agrees) {
                return self.refuse(node, "mixes the length with other axes");
            }
            let loose = self.loose(node, sizes, self.extents.of(new))?;
            if !loose.is_empty() && !matches!(node.op, Op::Broadcast { .. } | Op::Narrow { .. }) {
                return self.refuse(node, "mixes the length with other axes");
            }
            new = self.bounded(new, &loose)?;
            for extent in self.extents.of(new) {
                if !self.lengths.contains(&extent.length) {
                    self.lengths.push(extent.length);
                }
            }
            self.rewrite.set(own, new);
            self.twins[own] = Some(other);
        }
        Ok(())
    }
}
