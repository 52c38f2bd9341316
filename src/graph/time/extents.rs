//! Which axes of each value follow the length that a run is given.
//!
//! Every tensor has its sizes at the longest run. The items past a shorter one's are unspecified, and an op that would mix them into
//! the others has them [masked](super::mask_ends) first.

use super::axes::{Sliding, follows, harmless_fill, recurrence, reshaped};
use super::refusal;
use crate::graph::{Graph, Node, Op, ValueId};
use crate::runtime::{Length, Reduction, Running, Surround};
use crate::tensor::Few;
use crate::{DType, Result};

/// Of each `size` items along `axis`, the first `length` count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub axis: usize,
    pub size: usize,
    pub length: Length,
    /// So many after those are padding, which a later op reads.
    pub margin: usize,
}

impl Extent {
    /// The items that must be computed.
    pub fn computed(&self) -> Length {
        plus(self.length, self.margin.min(self.size) as isize)
    }
}

pub fn plus(length: Length, items: isize) -> Length {
    Length { extra: length.extra.saturating_add(items), ..length }
}

fn times(length: Length, factor: usize) -> Option<Length> {
    Some(Length {
        factor: length.factor.checked_mul(factor)?,
        extra: length.extra.checked_mul(factor.try_into().ok()?)?,
        ..length
    })
}

/// Rounded down. Equal functions come out equal.
fn over(Length { offset, divisor, factor, extra }: Length, by: usize) -> Option<Length> {
    if factor.is_multiple_of(by) {
        return Some(Length {
            offset,
            divisor,
            factor: factor / by,
            extra: extra.div_euclid(by as isize),
        });
    }
    let whole = isize::try_from(
        divisor
            .checked_mul(by / factor.max(1))
            .filter(|_| factor > 0 && by.is_multiple_of(factor))?,
    )
    .ok()?;
    let shift = extra
        .div_euclid(factor as isize)
        .checked_mul(divisor as isize)?
        .checked_add_unsigned(offset)?;
    Some(Length {
        offset: shift.rem_euclid(whole) as usize,
        divisor: whole as usize,
        factor: 1,
        extra: shift.div_euclid(whole),
    })
}

/// What an op does with the extent of an operand.
#[derive(Default)]
pub struct Effect {
    /// That of its output.
    pub out: Option<Extent>,
    /// How many items after the length it reads, and what those must be.
    pub mask: Option<(usize, f64)>,
    /// The fewest items that it takes.
    least: usize,
}

const ALL: usize = usize::MAX;

/// `None` if it cannot have one there.
pub fn effect(graph: &Graph, node: &Node, operand: usize, own: Extent) -> Option<Effect> {
    let (from, to) = (graph.ty(node.inputs[operand]), graph.ty(node.outputs[0]).sizes);
    let (Extent { axis, size, length, .. }, is_last) = (own, own.axis + 1 == from.sizes.len());
    let giving = |length: Length| Effect {
        out: Some(Extent { axis, size: to[axis], length, margin: 0 }),
        ..Effect::default()
    };
    let masking = |fill: f64| Effect { mask: Some((ALL, fill)), ..Effect::default() };
    if let Some(axis) = follows(graph, node, operand, axis) {
        let fill = harmless_fill(&node.op, operand);
        let margin = if fill.is_some() { 0 } else { own.margin };
        return Some(Effect {
            out: Some(Extent { axis, margin, ..own }),
            mask: fill.map(|fill| (ALL, fill)),
            least: 0,
        });
    }
    Some(match node.op {
        Op::Length { .. } => Effect::default(),
        Op::PadEnd { count, .. } => {
            Effect { out: Some(Extent { margin: count, ..own }), ..Effect::default() }
        }
        Op::Reshape { sizes } => {
            let (axis, size, [old, new]) = reshaped(from.sizes, axis, size, sizes)?;
            let all = times(length, old).filter(|all| {
                all.factor.is_multiple_of(new) && all.extra.unsigned_abs().is_multiple_of(new)
            })?;
            let margin = own.margin.saturating_mul(old).div_ceil(new);
            Effect {
                out: Some(Extent { axis, size, length: over(all, new)?, margin }),
                ..Effect::default()
            }
        }
        Op::MatMul {} => masking(0.0),
        Op::Reduce { reduction, .. } | Op::ArgReduce { reduction, .. }
            if size == from.sizes[axis] || matches!(node.op, Op::Reduce { .. }) =>
        {
            masking(match reduction {
                Reduction::Sum => 0.0,
                Reduction::Product => 1.0,
                Reduction::Max => f64::NEG_INFINITY,
                Reduction::Min => f64::INFINITY,
            })
        }
        _ if size != from.sizes[axis] => return None,
        Op::Narrow { len, .. } => giving(plus(length, len as isize - size as isize)),
        Op::Concat { .. } if operand + 1 == node.inputs.len() => {
            giving(plus(length, (to[axis] - size) as isize))
        }
        Op::Pad { ref margins, mode, .. } if mode != Surround::Circular => {
            let widest = margins[axis][0].max(margins[axis][1]).max(0).unsigned_abs();
            Effect {
                least: if mode == Surround::Reflect { widest + 1 } else { 0 },
                ..giving(plus(length, to[axis] as isize - size as isize))
            }
        }
        Op::IndexSelect { .. } | Op::Gather { .. } => {
            let indices = graph
                .constant(node.inputs[1])
                .map(|own| own.view(own.layout.distinct()).to_vec::<i64>());
            Effect {
                least: indices
                    .and_then(|own| own.ok()?.into_iter().max())
                    .map_or(0, |last| last.saturating_add(1).max(0) as usize),
                ..Effect::default()
            }
        }
        Op::Softmax { .. } => Effect { mask: Some((ALL, f64::NEG_INFINITY)), ..giving(length) },
        Op::Scan { reversed: false, .. } => giving(length),
        Op::Scan { running: Running::Sum, .. } => {
            Effect { mask: Some((ALL, 0.0)), ..giving(length) }
        }
        Op::OverlapAdd { hop } if !is_last && node.inputs.len() == 1 => {
            let extra = from.sizes[axis + 1] as isize - hop as isize;
            Effect {
                mask: Some((from.sizes[axis + 1].div_ceil(hop), 0.0)),
                ..giving(plus(times(length, hop)?, extra))
            }
        }
        Op::Append { .. } if operand == 1 => Effect::default(),
        // It is told how many queries and keys count.
        Op::Attention { .. } | Op::PartialAttention { .. } if from.dtype == DType::F32 => {
            match (operand, is_last) {
                (0, false) | (3, false) => giving(length),
                (1 | 2, false) | (3 | 5, true) => Effect::default(),
                _ => return None,
            }
        }
        _ if operand > 0 => return None,
        _ if recurrence(graph, node).is_some_and(|own| own.0 == axis) => giving(length),
        _ => {
            let sliding = Sliding::of(graph, node, axis)?;
            let (window, reach) = (sliding.window, sliding.reach());
            let [before, mut after] = window
                .padding
                .or_else(|| window.padding_for(size).filter(|_| window.stride == 1))?;
            if window.ceil_mode {
                // A mean would leave that out.
                after = Some(after.max((after + window.stride - 1).min(reach)))
                    .filter(|_| matches!(node.op, Op::MaxPool { .. }))?;
            }
            let mask = if after > 0 { Some((after, sliding.fill?)) } else { None };
            let reached = plus(length, (before + after) as isize - reach as isize - 1);
            Effect { mask, ..giving(plus(over(reached, window.stride)?, 1)) }
        }
    })
}

#[derive(Default)]
pub struct Extents {
    all: Vec<Few<Extent>>,
    /// The shortest run and the longest, if runs have a length.
    range: Option<[usize; 2]>,
    visited: usize,
}

impl Extents {
    pub fn find(graph: &Graph) -> Result<Self> {
        let mut own = Self::default();
        own.update(graph)?;
        if let Some(state) = graph.states.iter().find(|state| !own.of(state.next).is_empty()) {
            return Err(crate::Error::op(
                "bounded",
                &[],
                format!("the state {:?} would have the run's length", state.name),
            ));
        }
        Ok(own)
    }

    pub fn of(&self, value: ValueId) -> &[Extent] {
        self.all.get(value).map_or(&[], |own| own)
    }

    pub fn along(&self, value: ValueId, axis: usize) -> Option<Extent> {
        self.of(value).iter().copied().find(|own| own.axis == axis)
    }

    pub fn range(&self) -> Option<[usize; 2]> {
        self.range
    }

    /// Looks at the nodes that `graph` has got since the last call.
    pub fn update(&mut self, graph: &Graph) -> Result<()> {
        let inputs = graph.inputs.iter().filter_map(|port| Some((port.value, port.length_axis?)));
        for (value, axis) in inputs.filter(|_| self.all.is_empty()).collect::<Vec<_>>() {
            let size = graph.ty(value).sizes[axis];
            self.all.resize(graph.values.len(), Few::new());
            self.all[value].push(Extent { axis, size, length: Length::GIVEN, margin: 0 });
            self.range = Some([1, size]);
        }
        let Some(mut range) = self.range else { return Ok(()) };
        self.all.resize(graph.values.len(), Few::new());
        for node in &graph.nodes[self.visited..] {
            self.all[node.outputs[0]] = self.of_output(graph, node, &mut range)?;
        }
        (self.visited, self.range) = (graph.nodes.len(), Some(range));
        Ok(())
    }

    fn of_output(
        &self,
        graph: &Graph,
        node: &Node,
        [least, most]: &mut [usize; 2],
    ) -> Result<Few<Extent>> {
        let (mut all, refuse) =
            (Few::<Extent>::new(), |reason| Err(refusal("bounded", graph, node, reason)));
        let mut need = |length: Length, items: usize| {
            let (mut low, mut high) = (*least, *most);
            while low < high {
                let middle = low + (high - low) / 2;
                if length.of(middle) >= items { high = middle } else { low = middle + 1 }
            }
            *least = low;
        };
        let mut found = Vec::new();
        for (operand, &input) in node.inputs.iter().enumerate() {
            for &own in self.of(input) {
                let Some(Effect { out, least, .. }) = effect(graph, node, operand, own) else {
                    return refuse("cannot work along an axis whose length each run gives");
                };
                need(own.length, least);
                found.extend(out);
            }
        }
        if let Op::Bounded { axis, size, length } = node.op {
            found.push(Extent { axis, size, length, margin: 0 });
        }
        for own in found {
            need(own.length, 1);
            match all.iter_mut().find(|other| other.axis == own.axis) {
                _ if own.size == 0 || own.length.of(*most) != own.size => {
                    return refuse("has an axis that does not follow the length");
                }
                Some(other) if (other.size, other.length) == (own.size, own.length) => {
                    other.margin = other.margin.max(own.margin)
                }
                Some(_) => return refuse("has operands whose lengths agree only for some runs"),
                None => all.push(own),
            }
        }
        all.sort_unstable_by_key(|own| own.axis);
        Ok(all)
    }
}
