//! `Attention` and `RotaryEmbedding`.

use shapewise::DType::{Bool, I64};
use shapewise::plan::import::{Op, Value};
use shapewise::runtime::{Reduction, Unary};

use crate::error::{Outcome, need};
use crate::graph::count;
use crate::onnx::node::{Node, size};

/// An input as `[batch, heads, steps, width]`. If it has three axes, `attribute` has its number of heads.
fn heads(node: &Node<'_, '_>, index: usize, attribute: &str) -> Outcome<Value> {
    let x = node.input(index)?;
    let &[batch, steps, width] = &*x.sizes else {
        node.allow(&[attribute]);
        return node.ranked::<4>(index).map(|(x, _)| x);
    };
    let heads = node.positive(attribute, None)?;
    node.permute(node.reshape(x, &[batch, steps, heads, width / heads])?, &[0, 2, 1, 3])
}

/// `x` in the layout of the first input.
fn as_given(node: &Node<'_, '_>, x: Value) -> Outcome<Value> {
    match node.input(0)?.sizes.len() {
        3 => node.reshape(
            node.permute(x, &[0, 2, 1, 3])?,
            &[x.sizes[0], x.sizes[2], count(&[x.sizes[1], x.sizes[3]])],
        ),
        _ => Ok(x),
    }
}

/// What is added to scores of these `sizes`, for the mask and for the keys that a query may not see.
fn bias(node: &Node<'_, '_>, scores: Value, sizes: [usize; 4], past: usize) -> Outcome<Value> {
    let mut bias = match node.optional(3) {
        Some(mask) if mask.dtype == Bool => {
            node.select(mask, node.full(scores.dtype, 0.0, &[])?, f64::NEG_INFINITY)?
        }
        Some(mask) => node.cast(mask, scores.dtype)?,
        None => node.full(scores.dtype, 0.0, &[])?,
    };
    if let Some(&short) = bias.sizes.last().filter(|&&own| own < sizes[3] && node.opset >= 24) {
        let mut margins = vec![[0; 2]; bias.sizes.len()];
        margins[bias.sizes.len() - 1][1] = (sizes[3] - short) as isize;
        bias = node.pad(bias, margins, f64::NEG_INFINITY)?;
    }
    let (keys, lens) = (
        node.positions(&sizes, 3)?,
        node.optional(6).map(|own| node.along(own, 0, 4)).transpose()?,
    );
    let offset = lens
        .map_or_else(|| node.full(I64, past as f64, &[]), |lens| node.sub(lens, sizes[2] as f64))?;
    let ahead = node.sub(keys, node.add(node.positions(&sizes, 2)?, offset)?)?;
    let window =
        |name| node.int(name).map(|own| own.filter(|&size| size >= 0).map(|size| size as f64));
    let allowed = [
        lens.map(|lens| node.lt(keys, lens)),
        node.flag("is_causal", false)?.then(|| node.le(ahead, 0.0)),
        window("left_window_size")?.map(|size| node.ge(ahead, -size)),
        window("right_window_size")?.map(|size| node.le(ahead, size)),
    ];
    allowed
        .into_iter()
        .flatten()
        .try_fold(bias, |bias, allowed| node.select(allowed?, bias, f64::NEG_INFINITY))
}

pub fn attention(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    node.allow(&["softmax_precision"]);
    let (queries, new) = (
        heads(node, 0, "q_num_heads")?,
        [heads(node, 1, "kv_num_heads")?, heads(node, 2, "kv_num_heads")?],
    );
    let cached = |at: usize| {
        node.optional(4 + at).map_or(Ok(new[at]), |past| node.concat(&[past, new[at]], 2))
    };
    let (cache, &[batch, count_of_heads, steps, width]) =
        ([cached(0)?, cached(1)?], &*queries.sizes)
    else {
        unreachable!("it has four axes")
    };
    let shared = |own: Value| {
        let &[batch, heads @ (1..), keys, width] = &*own.sizes else {
            return need(false, "it has no heads").map(|()| own);
        };
        let grouped = node.broadcast(
            node.unsqueeze(own, 2)?,
            &[batch, heads, count_of_heads / heads, keys, width],
        )?;
        node.reshape(grouped, &[batch, count_of_heads, keys, width])
    };
    let (keys, values) = (shared(cache[0])?, shared(cache[1])?);
    let (scale, cap) = (
        node.optional_float("scale")?.unwrap_or(1.0 / (width as f64).sqrt()),
        node.float("softcap", 0.0)?,
    );
    let bias = bias(
        node,
        queries,
        [batch, count_of_heads, steps, keys.sizes[2]],
        keys.sizes[2] - new[0].sizes[2],
    )?;
    let stage = size(node.int("qk_matmul_output_mode")?.unwrap_or(0))?;
    if cap <= 0.0 && !node.wants(3) {
        return Ok(vec![
            as_given(node, node.attention([queries, keys, values], Some(bias), scale, false)?)?,
            cache[0],
            cache[1],
        ]);
    }
    let scores = node.mul(node.matmul(queries, node.transpose(keys)?, None)?, scale)?;
    let capped = if cap > 0.0 {
        node.mul(node.unary(Unary::Tanh, node.div(scores, cap)?)?, cap)?
    } else {
        scores
    };
    let masked = node.add(capped, node.broadcast(bias, &scores.sizes)?)?;
    let sees_none = node.eq(node.reduce(Reduction::Max, masked, &[3])?, f64::NEG_INFINITY)?;
    let weights =
        node.select(sees_none, 0.0, node.op(Op::Softmax { log: false, axis: 3 }, &[masked])?)?;
    need(stage < 4, "it has no such `qk_matmul_output_mode`")?;
    Ok(vec![
        as_given(node, node.matmul(weights, values, None)?)?,
        cache[0],
        cache[1],
        [scores, capped, masked, weights][stage],
    ])
}

pub fn rotary(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, is_interleaved) = (heads(node, 0, "num_heads")?, node.flag("interleaved", false)?);
    let turned = Some(size(node.int("rotary_embedding_dim")?.unwrap_or(0))?)
        .filter(|&own| own > 0)
        .unwrap_or(x.sizes[3]);
    let table = |index| {
        let own = node.at_least(index, 2)?;
        let own = node.optional(3).map_or(Ok(own), |positions| node.take(own, 0, positions))?;
        need(own.sizes.len() == 3, "its tables do not fit its input")?;
        node.unsqueeze(node.narrow(own, 2, 0, turned / 2)?, 1)
    };
    let (cos, sin, pairs) = (table(1)?, table(2)?, turned / 2);
    let (axis, last) = if is_interleaved { (4, [pairs, 2]) } else { (3, [2, pairs]) };
    let both = node.reshape(node.narrow(x, 3, 0, turned)?, &[&x.sizes[..3], &last].concat())?;
    let (a, b) = (node.item(both, axis, 0)?, node.item(both, axis, 1)?);
    let parts = [
        node.sub(node.mul(a, cos)?, node.mul(b, sin)?)?,
        node.add(node.mul(a, sin)?, node.mul(b, cos)?)?,
    ];
    let mut parts = vec![node.reshape(node.stack(&parts, axis)?, &x.sizes.with(3, turned))?];
    parts.extend(
        (turned < x.sizes[3])
            .then(|| node.narrow(x, 3, turned, x.sizes[3] - turned))
            .transpose()?,
    );
    as_given(node, node.concat(&parts, 3)?)
}
