//! Dead code elimination.

use super::Rewrite;
use crate::Result;
use crate::graph::{Graph, Source};

/// Leaves out the nodes and constants that no output or state depends on.
pub fn prune(graph: Graph) -> Result<Graph> {
    let mut is_live = vec![false; graph.values.len()];
    graph.results().for_each(|value| is_live[value] = true);
    let mut nodes = Vec::new();
    for node in graph.nodes.iter().rev() {
        if node.outputs.iter().any(|&output| is_live[output]) {
            node.inputs.iter().for_each(|&input| is_live[input] = true);
            nodes.push(node);
        }
    }
    if is_live
        .iter()
        .zip(&graph.values)
        .all(|(&is_live, own)| is_live || matches!(own.source, Source::Input(_)))
    {
        return Ok(graph);
    }
    let mut rewrite = Rewrite::new(&graph)?;
    nodes.into_iter().rev().try_for_each(|node| rewrite.copy(node).map(drop))?;
    rewrite.finish()
}
