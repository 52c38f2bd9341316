//! Ensembles of decision trees. All trees take a step down at once, as often as the deepest needs.

use std::collections::HashMap;

use shapewise::DType::I64;
use shapewise::plan::import::{Op, Value};

use super::ml::{classified, list, rows};
use crate::error::{Outcome, need, unsupported};
use crate::graph::count;
use crate::onnx::node::{Node, required};

/// The sums of the weights of the leaves that each row reaches, and the number of trees. `kind` starts the names of the leaves' attributes.
fn sums(node: &Node<'_, '_>, kind: &str, width: usize) -> Outcome<(Value, usize)> {
    // They only say which nodes are worth putting first.
    node.allow(&["nodes_hitrates"]);
    let (ints, floats) = (
        |name: &str| required(name, node.ints(name)?),
        |name: &str| required(name, node.floats(name)?),
    );
    let (trees, ids, features, limits) = (
        ints("nodes_treeids")?,
        ints("nodes_nodeids")?,
        ints("nodes_featureids")?,
        floats("nodes_values")?,
    );
    let (modes, children, len) = (
        required("nodes_modes", node.texts("nodes_modes")?)?,
        [ints("nodes_falsenodeids")?, ints("nodes_truenodeids")?],
        ids.len(),
    );
    let missing = node
        .ints("nodes_missing_value_tracks_true")?
        .filter(|own| !own.is_empty())
        .unwrap_or(vec![0; len]);
    let lens = [
        trees.len(),
        features.len(),
        limits.len(),
        modes.len(),
        children[0].len(),
        children[1].len(),
        missing.len(),
    ];
    need(len > 0 && lens == [len; 7], "its lists have different lengths")?;
    node.graph().spend(count(&[len, width.saturating_add(32), 4]))?;
    let places: HashMap<_, _> = trees.iter().zip(&ids).zip(0..).collect();
    let place = |tree: i64, id: i64| {
        places
            .get(&(&tree, &id))
            .map_or_else(|| unsupported("it names a node that it lacks"), |&own: &usize| Ok(own))
    };
    // A leaf is its own child, so a row that has reached one stays.
    let child = |at: usize| {
        if modes[at / 2] == "LEAF" {
            Ok(at / 2)
        } else {
            place(trees[at / 2], children[at % 2][at / 2])
        }
    };
    let next: Vec<_> = (0..2 * len).map(child).collect::<Outcome<_>>()?;
    let roots = Vec::from_iter((0..len).filter(|&at| at == 0 || trees[at] != trees[at - 1]));
    let mut branches = modes.iter().filter(|mode| *mode != "LEAF");
    let mode = branches.next().map_or("BRANCH_LEQ", String::as_str);
    need(
        matches!(mode, "BRANCH_LEQ" | "BRANCH_LT") && branches.all(|own| own == mode),
        "all its branches must be `BRANCH_LEQ`, or all `BRANCH_LT`",
    )?;

    let (leaves, weights) = (
        [
            ints(&format!("{kind}_treeids"))?,
            ints(&format!("{kind}_nodeids"))?,
            ints(&format!("{kind}_ids"))?,
        ],
        floats(&format!("{kind}_weights"))?,
    );
    need(
        leaves.iter().all(|own| own.len() == weights.len())
            && leaves[2].iter().all(|id| (0..width as i64).contains(id)),
        "its leaves do not fit its outputs",
    )?;
    let mut table = vec![0.0; len * width];
    for (at, weight) in weights.into_iter().enumerate() {
        table[place(leaves[0][at], leaves[1][at])? * width + leaves[2][at] as usize] += weight;
    }

    let x = rows(node)?;
    let (sizes, column) =
        ([x.sizes[0], roots.len()], |item: &dyn Fn(usize) -> i64| node.list(len, item));
    let look_up = |table, at| node.op(Op::IndexSelect { axis: 0 }, &[table, at]);
    let (features, limits) = (
        column(&|at| if modes[at] == "LEAF" { 0 } else { features[at] })?,
        node.list(len, |at| limits[at])?,
    );
    let (goes_right, steps) = (
        missing
            .iter()
            .any(|&own| own != 0)
            .then(|| node.list(len, |at| missing[at] != 0))
            .transpose()?,
        node.list(2 * len, |at| next[at] as i64)?,
    );
    let mut at = node.reshape(
        node.broadcast(node.list(roots.len(), |at| roots[at] as i64)?, &sizes)?,
        &[count(&sizes)],
    )?;
    let (mut level, mut seen) = (roots, 0);
    loop {
        level.retain(|&own| modes[own] != "LEAF");
        seen += level.len();
        need(seen <= len, "its nodes do not make trees")?;
        if level.is_empty() {
            break;
        }
        let values = node.reshape(
            node.op(Op::Gather { axis: 1 }, &[x, node.reshape(look_up(features, at)?, &sizes)?])?,
            &at.sizes,
        )?;
        let mut holds = if mode == "BRANCH_LT" {
            node.lt(values, look_up(limits, at)?)?
        } else {
            node.le(values, look_up(limits, at)?)?
        };
        if let Some(if_missing) = goes_right {
            holds = node.select(node.ne(values, values)?, look_up(if_missing, at)?, holds)?;
        }
        at = look_up(steps, node.add(node.add(at, at)?, node.cast(holds, I64)?)?)?;
        level = level.iter().flat_map(|own| [next[2 * own], next[2 * own + 1]]).collect();
    }
    let each = look_up(node.reshape(node.list(table.len(), |at| table[at])?, &[len, width])?, at)?;
    Ok((
        node.item(node.sum(node.reshape(each, &[sizes[0], sizes[1], width])?, &[1])?, 1, 0)?,
        sizes[1],
    ))
}

fn with_base(node: &Node<'_, '_>, scores: Value) -> Outcome<Value> {
    list(node, "base_values")?
        .map_or(Ok(scores), |base| node.add(scores, node.broadcast(base, &scores.sizes)?))
}

pub fn regressor(node: &Node<'_, '_>) -> Outcome<Value> {
    node.choice("post_transform", &["NONE"])?;
    let (sums, trees) = sums(node, "target", node.positive("n_targets", None)?)?;
    with_base(
        node,
        if node.choice("aggregate_function", &["SUM", "AVERAGE"])? == "SUM" {
            sums
        } else {
            node.div(sums, trees as f64)?
        },
    )
}

pub fn classifier(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let labels = required("classlabels_int64s", node.ints("classlabels_int64s")?)?;
    let is_lone = labels.len() == 2
        && node.ints("class_ids")?.is_some_and(|ids| ids.iter().all(|&id| id == 0));
    need(labels.len() > 1, "it needs two classes or more")?;
    let mut scores =
        with_base(node, sums(node, "class", if is_lone { 1 } else { labels.len() })?.0)?;
    // With two classes, the leaves may have only the second's chance, or its log odds.
    if is_lone {
        let are_chances =
            node.floats("class_weights")?.is_some_and(|all| all.iter().all(|&own| own >= 0.0));
        let transform = node.text("post_transform")?.unwrap_or("NONE".to_owned());
        need(
            transform == if are_chances { "NONE" } else { "LOGISTIC" },
            "runtimes do not agree on what its one score for two classes means",
        )?;
        scores = node.concat(&[node.sub(f64::from(are_chances), scores)?, scores], 1)?;
    }
    classified(node, &labels, scores)
}
