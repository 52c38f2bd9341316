//! Normalization.

use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::Unary;

use super::layout::resolve_all;
use super::reduce::{l1, l2};
use crate::error::{Outcome, need, unsupported};
use crate::graph::{axes, count};
use crate::onnx::builder::{Builder, Expression};
use crate::onnx::node::Node;

/// A layer norm or, unless it is `centred`, an RMS norm. Its weight and bias are lists.
#[derive(Clone, Copy)]
pub struct Norm {
    pub x: Value,
    /// In order.
    pub axes: Axes,
    pub centred: bool,
    pub eps: f64,
    pub weight: Option<Value>,
    pub bias: Option<Value>,
}

impl Builder {
    pub fn norm(&self, norm: Norm) -> Outcome<Value> {
        let Norm { x, axes, centred, eps, weight, bias } = norm;
        let (others, width) = (axes.others(x.sizes.len()), count(&x.sizes.pick(&axes)));
        let order = others.followed_by(&axes);
        let rows =
            self.reshape(self.permute(x, &order)?, &[count(&x.sizes.pick(&others)), width])?;
        let ones = bias
            .filter(|_| weight.is_none())
            .map(|_| self.cast(self.list(width, |_| 1_u8)?, x.dtype))
            .transpose()?;
        let operands = Vec::from_iter([Some(rows), weight.or(ones), bias].into_iter().flatten());
        self.graph().rename_origin(if centred { "layer_norm" } else { "rms_norm" });
        let rows = self.op(Op::LayerNorm { centred, eps }, &operands)?;
        let result =
            self.permute(self.reshape(rows, &x.sizes.pick(&order))?, &Axes::ranking(&order))?;
        Ok(self.made(result, Expression::Norm(norm)))
    }

    /// `term` as a list, if it has a number for each feature of `norm`.
    pub fn per_feature(&self, term: Value, norm: &Norm) -> Outcome<Option<Value>> {
        let (sizes, rank) = (norm.x.sizes, norm.x.sizes.len());
        let own = |axis: usize| {
            (axis + term.sizes.len()).checked_sub(rank).map_or(1, |at| term.sizes[at])
        };
        let fits = term.sizes.len() <= rank
            && (0..rank)
                .all(|axis| own(axis) == if norm.axes.contains(&axis) { sizes[axis] } else { 1 });
        fits.then(|| self.reshape(term, &[count(&term.sizes)])).transpose()
    }

    /// Of each of `groups` of channels, and then a weight and a bias for each channel.
    fn group_norm(
        &self,
        x: Value,
        groups: usize,
        eps: f64,
        [weight, bias]: [Value; 2],
    ) -> Outcome<Value> {
        need(
            groups > 0 && x.sizes[1].is_multiple_of(groups),
            "its channels do not split into its groups",
        )?;
        let grouped = self.reshape(x, &[x.sizes[0], groups, count(&x.sizes[1..]) / groups])?;
        let plain = self.norm(Norm {
            x: grouped,
            axes: axes(&[2])?,
            centred: true,
            eps,
            weight: None,
            bias: None,
        })?;
        let (plain, rank) = (self.reshape(plain, &x.sizes)?, x.sizes.len());
        self.add(self.mul(plain, self.along(weight, 1, rank)?)?, self.along(bias, 1, rank)?)
    }
}

pub fn layer(node: &Node<'_, '_>, centred: bool) -> Outcome<Vec<Value>> {
    node.allow(&["stash_type"]);
    let (x, weight, bias) =
        (node.input(0)?, node.input(1)?, centred.then(|| node.optional(2)).flatten());
    let (axes, eps): (Axes, _) =
        ((node.axis(-1, x.sizes.len())?..x.sizes.len()).collect(), node.float("epsilon", 1e-5)?);
    let plain = Norm { x, axes, centred, eps, weight: None, bias: None };
    let y = match (
        node.per_feature(weight, &plain)?,
        bias.map(|own| node.per_feature(own, &plain)).transpose()?,
    ) {
        (weight @ Some(_), bias @ (None | Some(Some(_)))) => {
            node.norm(Norm { weight, bias: bias.flatten(), ..plain })?
        }
        _ => {
            let scaled = node.mul(node.norm(plain)?, weight)?;
            bias.map_or(Ok(scaled), |bias| node.add(scaled, bias))?
        }
    };
    if !centred || node.outputs.len() < 2 {
        return Ok(vec![y]);
    }
    let mean = node.mean(x, &axes)?;
    let variance = node.mean(node.unary(Unary::Square, node.sub(x, mean)?)?, &axes)?;
    Ok(vec![y, mean, node.unary(Unary::Rsqrt, node.add(variance, eps)?)?])
}

pub fn batch(node: &Node<'_, '_>) -> Outcome<Value> {
    node.allow(&["momentum"]);
    let trains = node.flag("training_mode", false)?
        || (1..5).any(|output| node.wants(output))
        || !node.flag("is_test", node.opset >= 7)?;
    need(!trains, "training mode is not supported; export the model after `eval()`")?;
    need(node.flag("spatial", true)?, "spatial = 0 is not supported")?;
    let x = node.at_least(0, 1)?;
    let mut operands = vec![if x.sizes.len() == 1 { node.unsqueeze(x, 1)? } else { x }];
    for index in 1..5 {
        operands.push(node.cast(node.input(index)?, x.dtype)?);
    }
    node.graph().rename_origin("batch_norm");
    node.reshape(node.op(Op::BatchNorm { eps: node.float("epsilon", 1e-5)? }, &operands)?, &x.sizes)
}

pub fn instance(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.at_least(0, 2)?;
    node.group_norm(x, x.sizes[1], node.float("epsilon", 1e-5)?, [node.input(1)?, node.input(2)?])
}

pub fn group(node: &Node<'_, '_>) -> Outcome<Value> {
    node.allow(&["stash_type"]);
    let (x, groups) = (node.at_least(0, 2)?, node.positive("num_groups", None)?);
    // Before opset 21, a whole group shares its weight and its bias.
    let per_channel = |index| match node.opset {
        ..21 => node.broadcast(
            node.reshape(node.input(index)?, &[groups, 1])?,
            &[groups, x.sizes[1] / groups],
        ),
        _ => node.input(index),
    };
    node.group_norm(x, groups, node.float("epsilon", 1e-5)?, [per_channel(1)?, per_channel(2)?])
}

pub fn mean_variance(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    let along = resolve_all(&node.ints("axes")?.unwrap_or(vec![0, 2, 3]), x.sizes.len())?;
    let centred = node.sub(x, node.mean(x, &along)?)?;
    let deviation =
        node.unary(Unary::Sqrt, node.mean(node.unary(Unary::Square, centred)?, &along)?)?;
    node.div(centred, node.add(deviation, node.float("epsilon", 1e-9)?)?)
}

/// `x` over its `norm`, and 0 where that is 0.
pub fn unit_length(node: &Node<'_, '_>, x: Value, norm: Value) -> Outcome<Value> {
    node.div(x, node.select(node.eq(norm, 0.0)?, 1.0, norm)?)
}

pub fn lp(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    let axis = node.axis(-1, x.sizes.len())?;
    match node.int("p")?.unwrap_or(2) {
        1 => unit_length(node, x, l1(node, x, &[axis])?),
        2 => unit_length(node, x, l2(node, x, &[axis])?),
        _ => unsupported("p must be 1 or 2"),
    }
}

pub fn local_response(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, size) = (node.at_least(0, 2)?, node.positive("size", None)?);
    let (channels, squares) = (x.sizes[1], node.unary(Unary::Square, x)?);
    let [before, after] = [(size - 1) / 2, size / 2].map(|reach| reach.min(channels));
    let mut margins = vec![[0; 2]; x.sizes.len()];
    margins[1] = [before as isize, after as isize];
    let padded = node.pad(squares, margins, 0.0)?;
    let sum = (1..=before + after).try_fold(node.narrow(padded, 1, 0, channels)?, |sum, at| {
        node.add(sum, node.narrow(padded, 1, at, channels)?)
    })?;
    let base = node
        .add(node.mul(sum, node.float("alpha", 1e-4)? / size as f64)?, node.float("bias", 1.0)?)?;
    node.div(x, node.pow(base, node.float("beta", 0.75)?)?)
}
