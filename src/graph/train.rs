//! From the graph of a loss and its gradients to that of a whole training step.
//!
//! A step that is not finite must change nothing, so no weight moves before every gradient is known to be finite. Meanwhile a
//! gradient that is a product of smaller matrices is kept as those, whose norms bound it, and it is then computed a few rows at a time.

use super::ir::{Training, TrainingOp, Uses};
use super::passes::{Rewrite, prune};
use super::{Builder, Graph, Node, Op, Origin, TensorType, ValueId};
use crate::runtime::{Binary, Comparison, Rule};
use crate::tensor::{Array, Axes, Scalar};
use crate::{DType, Result};

/// What a state of the traced graph is.
#[derive(Clone, Debug)]
pub enum Kind {
    /// A parameter, and the output that has its gradient, if one reaches it.
    Parameter(Option<usize>),
    Buffer,
    Stream,
}

/// The graph of a loss. Its outputs are the loss, so many other numbers to report, and then gradients.
#[derive(Clone, Debug)]
pub struct Traced {
    pub graph: Graph,
    pub values: usize,
    /// One for each state, which is named by its key.
    pub kinds: Vec<Kind>,
}

/// How the weights learn.
pub struct Recipe<'a> {
    pub rule: Rule,
    /// The names of the moments that the rule keeps.
    pub moments: [Option<&'static str>; 3],
    pub maximize: bool,
    pub max_norm: Option<f64>,
    pub average_decay: Option<f64>,
    pub settings: &'a dyn Fn(&str) -> Settings,
    /// Whether the buffer of this key is finite, and so must stay so.
    pub is_finite: &'a dyn Fn(&str) -> bool,
}

/// Those of one parameter, as in the step that updates it.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub rate: [f64; 2],
    pub weight_decay: f64,
    pub average_start: isize,
}

#[derive(Clone, Debug)]
pub struct Update {
    /// The parameter's. Its moments, its average and its count of steps follow it.
    pub state: usize,
    /// The outputs that have its gradient: whole, or as the two factors of a product.
    pub gradient: std::ops::Range<usize>,
    pub settings: Settings,
}

/// A step, which its updates end. The learning rate is its last input.
///
/// Its outputs are the loss, whether the step is skipped, the gradients' norm if they are clipped, and the reported numbers. Those
/// are `reported`. Then come whether the step is taken, what the gradients are multiplied by, and the gradients.
#[derive(Clone, Debug)]
pub struct TrainingGraph {
    pub graph: Graph,
    pub reported: usize,
    pub updates: Vec<Update>,
    pub rule: Rule,
    pub moments: [Option<&'static str>; 3],
    pub average_decay: Option<f64>,
}

/// The state that says whether the last step was skipped. There is one only beside random streams.
pub const SKIPPED: &str = "was skipped";

/// Zeros that take no memory. A training plan is given its state once it is compiled.
pub fn blank(builder: &mut Builder, ty: TensorType) -> Result<ValueId> {
    builder.constant(&Array::repeat(ty.dtype, Scalar::Int(0), ty.sizes)?)
}

fn scalar(dtype: DType) -> TensorType {
    TensorType { dtype, sizes: Axes::default() }
}

/// Ops on single numbers.
struct Numbers<'a>(&'a mut Builder);

impl Numbers<'_> {
    fn number(&mut self, value: f64) -> Result<ValueId> {
        self.0.constant(&Array::repeat(DType::F32, Scalar::Float(value), Axes::default())?)
    }

    fn binary(&mut self, function: Binary, a: ValueId, b: ValueId) -> Result<ValueId> {
        self.0.apply(Op::Binary { function }, &[a, b])
    }

    fn with(&mut self, function: Binary, a: ValueId, b: f64) -> Result<ValueId> {
        self.number(b).and_then(|b| self.binary(function, a, b))
    }

    fn norm(&mut self, x: ValueId) -> Result<ValueId> {
        let op = Training { op: TrainingOp::Norm, sizes: Axes::default() };
        Ok(self.0.node(Op::Training { op }, &[x], &Origin::of("norm"))?[0])
    }

    fn norm_of_all(&mut self, numbers: &[ValueId]) -> Result<ValueId> {
        let each = numbers
            .iter()
            .map(|&own| self.0.apply(Op::Reshape { sizes: Axes::from_iter([1]) }, &[own]));
        let each = each.collect::<Result<Vec<_>>>()?;
        self.0.apply(Op::Concat { axis: 0 }, &each).and_then(|all| self.norm(all))
    }

    fn choose(&mut self, holds: ValueId, yes: ValueId, no: ValueId) -> Result<ValueId> {
        let holds = self.0.apply(Op::Broadcast { sizes: self.0.graph.ty(yes).sizes }, &[holds])?;
        self.0.apply(Op::Select {}, &[holds, yes, no])
    }
}

/// The two matrices of which `node` is the product.
fn factors(graph: &Graph, node: &Node) -> Option<[ValueId; 2]> {
    let (Op::MatMul {}, &[a, b], 2, DType::F32) = (
        &node.op,
        &*node.inputs,
        graph.ty(node.outputs[0]).sizes.len(),
        graph.ty(node.outputs[0]).dtype,
    ) else {
        return None;
    };
    Some([a, b])
}

/// Copies `node`, in a form that takes less time or memory if there is one.
fn add(rewrite: &mut Rewrite<'_>, uses: &[Uses], node: &Node) -> Result<()> {
    let (inputs, is_alone) = (rewrite.inputs(node)?, uses[node.inputs[0]].count == 1);
    let (before, builder) =
        (rewrite.producer(inputs[0]).filter(|_| is_alone), &mut rewrite.builder);
    let new = match (&node.op, &before) {
        // A linear layer's weight comes transposed, and its gradient should lie as it does.
        (Op::Permute { order }, Some(product)) if **order == [1, 0] => {
            match factors(&builder.graph, product) {
                Some([a, b]) => {
                    let flipped = [
                        builder.apply(node.op.clone(), &[b])?,
                        builder.apply(node.op.clone(), &[a])?,
                    ];
                    Some(builder.node(Op::MatMul {}, &flipped, &product.origin)?[0])
                }
                None => None,
            }
        }
        // Only the maxima get a gradient, so a `relu` before a pool need not be kept.
        (
            Op::Binary { function: Binary::WherePositive },
            Some(
                unpool @ Node {
                    op: Op::Training { op: Training { op: TrainingOp::MaxPoolGradient, .. } },
                    ..
                },
            ),
        ) => match builder.graph.producer(unpool.inputs[1]).cloned() {
            Some(pool) if pool.outputs.len() == 2 && pool.inputs[0] == inputs[1] => {
                let masked = builder.node(
                    node.op.clone(),
                    &[unpool.inputs[0], pool.outputs[0]],
                    &node.origin,
                )?[0];
                Some(
                    builder.node(unpool.op.clone(), &[masked, unpool.inputs[1]], &unpool.origin)?
                        [0],
                )
            }
            _ => None,
        },
        _ => None,
    };
    match new {
        Some(new) => rewrite.set(node.outputs[0], new),
        None => drop(rewrite.copy_with(node, &inputs)?),
    }
    Ok(())
}

/// Adds the states, and returns the number of each old one.
fn add_states(
    rewrite: &mut Rewrite<'_>,
    traced: &Traced,
    recipe: &Recipe<'_>,
) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for (state, kind) in traced.graph.states.iter().zip(&traced.kinds) {
        let (ty, key) = (traced.graph.ty(state.value), &state.name);
        let mut add = |name: String, ty| {
            blank(&mut rewrite.builder, ty).map(|zeros| rewrite.builder.state(name, zeros))
        };
        let value =
            add(format!("{}/{key}", if let Kind::Stream = kind { "random" } else { "model" }), ty)?;
        let mut count = 1;
        if let Kind::Parameter(Some(_)) = kind {
            for name in
                recipe.moments.into_iter().flatten().chain(recipe.average_decay.map(|_| "average"))
            {
                count += add(format!("{name}/{key}"), ty).map(|_| 1)?;
            }
            count += add(format!("step/{key}"), scalar(DType::I64)).map(|_| 1)?;
        }
        rewrite.set(state.value, value);
        places.push(rewrite.builder.graph.states.len() - count);
    }
    Ok(places)
}

impl TrainingGraph {
    pub fn new(traced: &Traced, recipe: &Recipe<'_>) -> Result<Self> {
        let (old, mut rewrite) = (&traced.graph, Rewrite::without_states(&traced.graph));
        rewrite.builder.input("learning_rate".to_owned(), scalar(DType::F32), None);
        let (places, uses) = (add_states(&mut rewrite, traced, recipe)?, old.uses());

        // What only the buffers need comes last, where it parts no layer from its epilogue.
        let mut is_early = vec![false; old.values.len()];
        old.outputs.iter().for_each(|port| is_early[port.value] = true);
        for node in old.nodes.iter().rev() {
            if node.outputs.iter().any(|&own| is_early[own]) {
                node.inputs.iter().chain(&node.outputs).for_each(|&own| is_early[own] = true);
            }
        }
        for early in [true, false] {
            let mut nodes = old.nodes.iter().filter(|node| is_early[node.outputs[0]] == early);
            nodes.try_for_each(|node| add(&mut rewrite, &uses, node))?;
        }
        let outputs =
            old.outputs.iter().map(|port| rewrite.get(port.value)).collect::<Result<Vec<_>>>()?;
        let nexts =
            old.states.iter().map(|state| rewrite.get(state.next)).collect::<Result<Vec<_>>>()?;

        let reported = 2 + usize::from(recipe.max_norm.is_some()) + traced.values;
        let (mut ops, mut gradients, mut updates) =
            (Numbers(&mut rewrite.builder), Vec::new(), Vec::new());
        let (mut norms, mut others) = (Vec::new(), vec![outputs[0]]);
        for (index, (state, kind)) in old.states.iter().zip(&traced.kinds).enumerate() {
            match *kind {
                Kind::Parameter(Some(output)) => {
                    let (whole, graph, first) =
                        (outputs[output], &ops.0.graph, reported + 2 + gradients.len());
                    let are_smaller = |both: &[ValueId; 2]| {
                        both.iter().map(|&own| graph.ty(own).len()).sum::<usize>()
                            < graph.ty(whole).len()
                    };
                    match graph
                        .producer(whole)
                        .and_then(|node| factors(graph, node))
                        .filter(are_smaller)
                    {
                        Some([a, b]) if recipe.max_norm.is_none() => {
                            let both = [ops.norm(a)?, ops.norm(b)?];
                            norms.push(ops.binary(Binary::Mul, both[0], both[1])?);
                            gradients.extend([a, b]);
                        }
                        _ => {
                            norms.push(ops.norm(whole)?);
                            gradients.push(whole);
                        }
                    }
                    let (gradient, settings) =
                        (first..reported + 2 + gradients.len(), (recipe.settings)(&state.name));
                    updates.push(Update { state: places[index], gradient, settings });
                }
                Kind::Buffer
                    if old.ty(state.value).dtype == DType::F32
                        && (recipe.is_finite)(&state.name) =>
                {
                    others.push(ops.norm(nexts[index])?);
                }
                _ => {}
            }
        }
        let norm = ops.norm_of_all(&norms)?;
        others.push(norm);
        let (all, infinity) = (ops.norm_of_all(&others)?, ops.number(f64::INFINITY)?);
        let is_taken = ops.0.apply(Op::Compare { comparison: Comparison::Lt }, &[all, infinity])?;
        let no = blank(ops.0, scalar(DType::Bool))?;
        let is_skipped =
            ops.0.apply(Op::Compare { comparison: Comparison::Eq }, &[is_taken, no])?;
        let mut scale = ops.number(if recipe.maximize { -1.0 } else { 1.0 })?;
        if let Some(max_norm) = recipe.max_norm {
            let (most, divisor) = (ops.number(max_norm)?, ops.with(Binary::Add, norm, 1e-6)?);
            let factor = ops
                .binary(Binary::Div, most, divisor)
                .and_then(|own| ops.with(Binary::Minimum, own, 1.0))?;
            scale = ops.binary(Binary::Mul, factor, scale)?;
        }

        // After one skipped step the streams go back. If it happens again, the masks may be the cause.
        let mut draws_on = is_taken;
        if traced.kinds.iter().any(|kind| matches!(kind, Kind::Stream)) {
            let was_skipped = ops.0.state(SKIPPED.to_owned(), no);
            ops.0.graph.states.last_mut().expect("it was added").next = is_skipped;
            draws_on = ops.choose(was_skipped, was_skipped, is_taken)?;
        }
        for ((kind, &place), &next) in traced.kinds.iter().zip(&places).zip(&nexts) {
            let (now, holds) = (
                ops.0.graph.states[place].value,
                if let Kind::Stream = kind { draws_on } else { is_taken },
            );
            if next != now {
                ops.0.graph.states[place].next = ops.choose(holds, next, now)?;
            }
        }

        let reports = [outputs[0], is_skipped].into_iter().chain(recipe.max_norm.map(|_| norm));
        let all = reports
            .chain(outputs[1..=traced.values].iter().copied())
            .chain([is_taken, scale])
            .chain(gradients);
        for (index, value) in all.enumerate() {
            let name = ["loss", "skipped"]
                .get(index)
                .map_or_else(|| format!("output_{index}"), |&own| own.to_owned());
            rewrite.builder.output(name, value);
        }
        let Recipe { rule, moments, average_decay, .. } = *recipe;
        Ok(Self {
            graph: prune(rewrite.builder.finish())?,
            reported,
            updates,
            rule,
            moments,
            average_decay,
        })
    }

    /// `other`, a graph of the same model that changes none of its states, on all the states of this one.
    pub fn sharing_state(&self, other: &Graph) -> Result<Graph> {
        let mut rewrite = Rewrite::without_states(other);
        for state in &self.graph.states {
            let zeros = blank(&mut rewrite.builder, self.graph.ty(state.value))?;
            let value = rewrite.builder.state(state.name.clone(), zeros);
            if let Some(own) = other
                .states
                .iter()
                .find(|own| Some(&*own.name) == state.name.strip_prefix("model/"))
            {
                rewrite.set(own.value, value);
            }
        }
        other.nodes.iter().try_for_each(|node| rewrite.copy(node).map(drop))?;
        rewrite.set_outputs(None)?;
        Ok(rewrite.builder.finish())
    }
}
