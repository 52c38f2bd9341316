//! `Einsum`, as diagonals, sums and a matrix product for each further input.

use shapewise::plan::import::Value;
use shapewise::shape::MAX_RANK;

use crate::error::{Outcome, need, unsupported};
use crate::graph::count;
use crate::onnx::builder::Builder;
use crate::onnx::node::{Node, required};

/// A tensor with a label for each axis. Those of the ellipsis count down to 0.
struct Term {
    value: Value,
    labels: Vec<usize>,
}

/// With the labels of an ellipsis of `hidden` axes in its place.
fn spelled_out(labels: &[usize], hidden: usize) -> Vec<usize> {
    labels
        .iter()
        .flat_map(|&label| if label == 0 { 0..hidden } else { label..label + 1 }.rev())
        .collect()
}

impl Term {
    fn new(graph: &Builder, value: Value, labels: &[usize]) -> Outcome<Self> {
        let mut own =
            Self { value, labels: spelled_out(labels, value.sizes.len() + 1 - labels.len()) };
        while let Some(second) =
            (0..own.labels.len()).find(|&at| own.labels[..at].contains(&own.labels[at]))
        {
            let (label, size) = (own.labels[second], own.value.sizes[second]);
            need(own.size(label) == size, "a diagonal has axes of different sizes")?;
            // Another label for a moment, to merge the two axes.
            own.labels[second] = usize::MAX;
            let (both, mut labels) =
                ([label, usize::MAX], own.those(|other| other != label && other != usize::MAX));
            let merged =
                own.arranged(graph, &Vec::from_iter(labels.chunks(1).chain([&both[..]])))?;
            let value = graph.pick(merged, labels.len(), size, |at| at * (size + 1))?;
            labels.push(label);
            own = Self { value, labels };
        }
        Ok(own)
    }

    fn axis(&self, label: usize) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn has(&self, label: usize) -> bool {
        self.labels.contains(&label)
    }

    fn size(&self, label: usize) -> usize {
        self.axis(label).map_or(1, |axis| self.value.sizes[axis])
    }

    fn those(&self, keep: impl Fn(usize) -> bool) -> Vec<usize> {
        self.labels.iter().copied().filter(|&label| keep(label)).collect()
    }

    /// With an axis for each group of labels.
    fn arranged(&self, graph: &Builder, groups: &[&[usize]]) -> Outcome<Value> {
        let order =
            Vec::from_iter(groups.concat().into_iter().filter_map(|label| self.axis(label)));
        let sizes = groups
            .iter()
            .map(|group| count(&Vec::from_iter(group.iter().map(|&label| self.size(label)))));
        graph.reshape(graph.permute(self.value, &order)?, &Vec::from_iter(sizes))
    }

    fn summed(&self, graph: &Builder, keep: impl Fn(usize) -> bool) -> Outcome<Self> {
        let (gone, labels) = (
            Vec::from_iter((0..self.labels.len()).filter(|&axis| !keep(self.labels[axis]))),
            self.those(&keep),
        );
        let sizes = Vec::from_iter(labels.iter().map(|&label| self.size(label)));
        Ok(Self { value: graph.reshape(graph.sum(self.value, &gone)?, &sizes)?, labels })
    }

    fn times(self, graph: &Builder, other: Self, keep: impl Fn(usize) -> bool) -> Outcome<Self> {
        let a = self.summed(graph, |label| keep(label) || other.has(label))?;
        let b = other.summed(graph, |label| keep(label) || a.has(label))?;
        let (batch, inner) =
            (a.those(|label| b.has(label) && keep(label)), a.those(|label| !keep(label)));
        let (rows, columns) = (a.those(|label| !b.has(label)), b.those(|label| !a.has(label)));
        need(
            inner.iter().all(|&label| a.size(label) == b.size(label)),
            "an axis that it sums has two sizes",
        )?;
        let matrices = |term: &Self, last: [&[usize]; 2]| {
            term.arranged(graph, &Vec::from_iter(batch.chunks(1).chain(last)))
        };
        let product = graph.matmul(
            matrices(&a, [&rows, &inner])?,
            matrices(&b, [&inner, &columns])?,
            None,
        )?;
        let own = rows
            .iter()
            .map(|&label| a.size(label))
            .chain(columns.iter().map(|&label| b.size(label)));
        let sizes = Vec::from_iter(product.sizes[..batch.len()].iter().copied().chain(own));
        Ok(Self { value: graph.reshape(product, &sizes)?, labels: [batch, rows, columns].concat() })
    }
}

/// A label for each letter, and 0 for the ellipsis.
fn labels(term: &str) -> Outcome<Vec<usize>> {
    let label = |letter: char| match letter {
        '*' => Ok(0),
        _ if letter.is_ascii_alphabetic() => Ok(letter as usize),
        _ => unsupported("its equation is malformed"),
    };
    need(
        term.len() <= 9 && !term.contains('*'),
        "its equation is malformed, or has over six axes",
    )?;
    term.replacen("...", "*", 1).chars().map(label).collect()
}

pub fn einsum(node: &Node<'_, '_>) -> Outcome<Value> {
    let (equation, operands) =
        (required("equation", node.text("equation")?)?.replace(' ', ""), node.inputs()?);
    let (left, right) =
        equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let inputs: Vec<_> = left.split(',').take(33).map(labels).collect::<Outcome<_>>()?;
    let times = |label: usize| inputs.iter().flatten().filter(|&&own| own == label).count();
    let implicit =
        || (0..128).filter(|&label| times(label) == 1 || label == 0 && times(0) > 0).collect();
    let output = right.map_or_else(|| Ok(implicit()), labels)?;
    let fits = |(labels, own): (&Vec<usize>, &Value)| {
        labels.len() == own.sizes.len()
            || labels.contains(&0) && labels.len() <= own.sizes.len() + 1
    };
    let is_given = |at: usize| {
        (output[at] == 0 || times(output[at]) > 0) && !output[..at].contains(&output[at])
    };
    need(
        inputs.len() == operands.len()
            && inputs.iter().zip(&operands).all(fits)
            && (0..output.len()).all(is_given),
        "its equation does not fit its inputs",
    )?;
    need(
        operands.iter().all(|own| own.dtype == operands[0].dtype && own.dtype.is_float()),
        "it takes floats of one type",
    )?;
    let terms = inputs.iter().zip(operands).map(|(labels, value)| Term::new(node, value, labels));
    let mut terms: Vec<_> = terms.collect::<Outcome<_>>()?;
    let hidden = terms
        .iter()
        .flat_map(|own| &own.labels)
        .filter(|&&label| label < MAX_RANK)
        .max()
        .map_or(0, |last| last + 1);
    let output = spelled_out(&output, hidden);
    let mut result = terms.remove(0);
    loop {
        let next = (!terms.is_empty()).then(|| terms.remove(0));
        let is_needed = |label| output.contains(&label) || terms.iter().any(|own| own.has(label));
        match next {
            Some(next) => result = result.times(node, next, is_needed)?,
            None => {
                return result
                    .summed(node, is_needed)?
                    .arranged(node, &Vec::from_iter(output.chunks(1)));
            }
        }
    }
}
