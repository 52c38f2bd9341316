//! The backward pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Result;
use crate::tensor::{
    Array, Axes, Backward, Node, NodeId, Place, RawTensor, Scalar, with_recording,
};

/// The gradient that a node has been given so far.
#[derive(Default)]
struct Total {
    whole: Option<RawTensor>,
    /// Gradients of parts that do not overlap, by their start. Padding each with zeros would make
    /// a loop over the steps of a sequence take quadratic time.
    parts: BTreeMap<usize, RawTensor>,
    /// The node's sizes, and the axis that those parts lie along.
    along: (Axes, usize),
}

impl Total {
    fn add(&mut self, gradient: RawTensor) -> Result<()> {
        self.whole = Some(match self.whole.take() {
            Some(earlier) if earlier.dtype().size() == 2 => {
                RawTensor::in_floats([earlier, gradient], &|[a, b]| a.add(b))?
            }
            Some(earlier) => earlier.add(gradient)?,
            None => gradient,
        });
        Ok(())
    }

    fn add_part(&mut self, Place { sizes, axis, start }: Place, gradient: RawTensor) -> Result<()> {
        let end = start + gradient.sizes()[axis].max(1);
        let last_before = self.parts.range(..end).next_back();
        let overlaps =
            |(&other, part): (&usize, &RawTensor)| other + part.sizes()[axis].max(1) > start;
        if self.along.1 != axis || last_before.is_some_and(overlaps) {
            self.join_parts()?;
        }
        self.along = (sizes, axis);
        self.parts.insert(start, gradient);
        Ok(())
    }

    fn join_parts(&mut self) -> Result<()> {
        let Some(dtype) = self.parts.values().next().map(RawTensor::dtype) else { return Ok(()) };
        let ((sizes, axis), mut joined, mut end) = (self.along, Vec::new(), 0);
        let zeros =
            |len| Array::repeat(dtype, Scalar::Int(0), sizes.with(axis, len)).map(RawTensor::from);
        for (start, part) in std::mem::take(&mut self.parts) {
            if start > end {
                joined.push(zeros(start - end)?);
            }
            end = start + part.sizes()[axis];
            joined.push(part);
        }
        joined.push(zeros(sizes[axis] - end)?);
        self.add(RawTensor::concat(joined, axis as isize)?)
    }

    fn finish(mut self) -> Result<RawTensor> {
        self.join_parts()?;
        Ok(self.whole.expect("a node waits only once it has a gradient"))
    }
}

/// The nodes through which a gradient can flow from `root` to one of `targets`.
fn leading_to(root: &Node, targets: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    fn sources(node: &Node) -> impl Iterator<Item = &Node> {
        node.inputs.iter().filter_map(|edge| edge.node.as_deref())
    }
    let (mut reached, mut waiting) = (BTreeMap::new(), vec![root]);
    while let Some(node) = waiting.pop() {
        let is_late_enough = targets.first().is_some_and(|&oldest| node.id >= oldest);
        if node.tracked && is_late_enough && reached.insert(node.id, node).is_none() {
            waiting.extend(sources(node));
        }
    }
    let mut leading = targets.clone();
    for (id, node) in reached {
        if sources(node).any(|source| leading.contains(&source.id)) {
            leading.insert(id);
        }
    }
    leading
}

impl RawTensor {
    /// The gradients of `targets` or, without any, of all that is watched. They are recorded, and so
    /// have gradients themselves, if `record`. The part of the graph that nothing else holds is freed on the way.
    pub(super) fn pull_back(
        mut self,
        op: &'static str,
        upstream: Self,
        targets: Option<&BTreeSet<NodeId>>,
        record: bool,
    ) -> Result<BTreeMap<NodeId, Self>> {
        let Some(root) = self.node.take().filter(|node| node.tracked) else {
            let reason = "it depends on no parameter or `tracked` tensor; was it computed under `no_grad`, or detached?";
            return self.refuse(op, reason);
        };
        let wanted = targets.map(|targets| leading_to(&root, targets));
        // An op is newer than its inputs. So the newest node that waits has all of its gradient,
        // and a loop can visit a graph of any depth.
        let first = Total { whole: Some(upstream), ..Total::default() };
        let (mut waiting, mut found) = (BTreeMap::new(), BTreeMap::new());
        waiting.insert(root.id, (root, first));
        with_recording(record, || {
            while let Some((id, (node, total))) = waiting.pop_last() {
                let gradient = total.finish()?;
                if targets.map_or_else(|| node.is_watched(), |targets| targets.contains(&id)) {
                    found.insert(id, gradient.clone());
                }
                let deliver = &mut |source: &Arc<Node>, place, gradient| {
                    let (_, total) = waiting
                        .entry(source.id)
                        .or_insert_with(|| (Arc::clone(source), Total::default()));
                    match place {
                        Some(place) => total.add_part(place, gradient),
                        None => total.add(gradient),
                    }
                };
                let mut pass = Backward { node: &node, wanted: wanted.as_ref(), deliver };
                if (0..pass.input_count()).any(|index| pass.needs(index)) {
                    node.op.backward(gradient, &mut pass)?;
                }
            }
            Ok(found)
        })
    }
}
