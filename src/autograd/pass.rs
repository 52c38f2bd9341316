//! The backward pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::accumulator::Accumulator;
use crate::Result;
use crate::tensor::{Backward, Node, NodeId, RawTensor, with_recording};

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
    /// The gradients of `targets` or, without any, of all that is a leaf. They are recorded, and so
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
        let first = Accumulator::of(upstream);
        let (mut waiting, mut found) = (BTreeMap::new(), BTreeMap::new());
        waiting.insert(root.id, (root, first));
        with_recording(record, || {
            while let Some((id, (node, total))) = waiting.pop_last() {
                let gradient = total.finish()?;
                if targets.map_or_else(|| node.is_leaf(), |targets| targets.contains(&id)) {
                    found.insert(id, gradient.clone());
                }
                let deliver = &mut |source: &Arc<Node>, place, gradient| {
                    let (_, total) = waiting
                        .entry(source.id)
                        .or_insert_with(|| (Arc::clone(source), Accumulator::default()));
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
