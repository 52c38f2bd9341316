//! Ops that give a tensor another shape or order, join tensors, or pad them.

use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::Surround;

use crate::error::{Outcome, need, unsupported};
use crate::graph::{axes, common_sizes, count, resolve};
use crate::onnx::convert::Tensor;
use crate::onnx::node::{Node, required, size, sizes};

/// `listed` among `rank` axes, none twice.
pub fn resolve_all(listed: &[i64], rank: usize) -> Outcome<Axes> {
    let own = axes(
        &listed.iter().take(7).map(|&axis| resolve(axis, rank)).collect::<Outcome<Vec<_>>>()?,
    )?;
    need((1..own.len()).all(|at| !own[..at].contains(&own[at])), "an axis repeats").map(|()| own)
}

/// The same, or all axes.
pub fn listed_or_all(listed: Option<Vec<i64>>, rank: usize) -> Outcome<Axes> {
    listed.map_or(Ok(Axes::in_order(rank)), |own| resolve_all(&own, rank))
}

pub fn identity(node: &Node<'_, '_>) -> Outcome<Tensor> {
    node.required_tensor(0)
}

pub fn reshape(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, wanted, keeps_zeros) =
        (node.input(0)?, node.constant::<i64>(1)?, node.flag("allowzero", false)?);
    let own = |(axis, &wanted): (usize, &i64)| match wanted {
        -1 => Ok(1),
        0 if !keeps_zeros => x
            .sizes
            .get(axis)
            .map_or_else(|| unsupported("it copies a size that its input lacks"), |&own| Ok(own)),
        _ => size(wanted),
    };
    let mut sizes =
        axes(&wanted.iter().take(7).enumerate().map(own).collect::<Outcome<Vec<_>>>()?)?;
    if let Some(open) = wanted.iter().position(|&own| own == -1) {
        need(
            count(&sizes) > 0 && !wanted[open + 1..].contains(&-1),
            "the size that is -1 cannot be worked out",
        )?;
        sizes = sizes.with(open, count(&x.sizes) / count(&sizes));
    }
    node.as_transposed(x, &sizes)
        .map_or_else(|| node.reshape(x, &sizes), |whole| node.transpose(whole))
}

pub fn flatten(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, axis) = (node.input(0)?, node.int("axis")?.unwrap_or(1));
    let axis =
        if axis == x.sizes.len() as i64 { x.sizes.len() } else { resolve(axis, x.sizes.len())? };
    node.reshape(x, &[count(&x.sizes[..axis]), count(&x.sizes[axis..])])
}

pub fn squeeze(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    let gone = match node.moved("axes", 13, 1)?.filter(|own| !own.is_empty()) {
        Some(listed) => resolve_all(&listed, x.sizes.len())?,
        None => (0..x.sizes.len()).filter(|&axis| x.sizes[axis] == 1).collect(),
    };
    need(
        gone.iter().all(|&axis| x.sizes[axis] == 1),
        "an axis that it removes does not have size 1",
    )?;
    node.reshape(x, &x.sizes.pick(&gone.others(x.sizes.len())))
}

pub fn unsqueeze(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, listed) = (node.input(0)?, required("axes", node.moved("axes", 13, 1)?)?);
    let ones = axes(&vec![1; x.sizes.len() + listed.len().min(7)])?;
    let kept = resolve_all(&listed, ones.len())?.others(ones.len());
    node.reshape(
        x,
        &kept.iter().zip(&*x.sizes).fold(ones, |sizes, (&axis, &size)| sizes.with(axis, size)),
    )
}

pub fn transpose(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.reordered(
        x,
        &node.ints("perm")?.map_or_else(|| Ok((0..x.sizes.len()).rev().collect()), sizes)?,
    )
}

pub fn expand(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, wanted) = (node.input(0)?, sizes(node.constant(1)?)?);
    let sizes = common_sizes([&wanted, &*x.sizes].into_iter());
    node.broadcast(x, &sizes)
}

pub fn tile(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, repeats) = (node.input(0)?, sizes(node.constant(1)?)?);
    need(repeats.len() == x.sizes.len(), "it needs a count for each axis")?;
    repeats.into_iter().enumerate().filter(|&(_, times)| times != 1).try_fold(
        x,
        |x, (axis, times)| {
            let (outer, inner) = (count(&x.sizes[..axis]), count(&x.sizes[axis..]));
            let repeated =
                node.broadcast(node.reshape(x, &[outer, 1, inner])?, &[outer, times, inner])?;
            node.reshape(repeated, &x.sizes.with(axis, x.sizes[axis].saturating_mul(times)))
        },
    )
}

pub fn concat(node: &Node<'_, '_>) -> Outcome<Value> {
    let mut parts = node.inputs()?;
    // PyTorch joins an empty list to a tensor of any shape.
    if parts.iter().any(|own| *own.sizes != [0]) {
        parts.retain(|own| *own.sizes != [0]);
    }
    node.concat(&parts, resolve(required("axis", node.int("axis")?)?, parts[0].sizes.len())?)
}

pub fn split(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let x = node.input(0)?;
    let (axis, parts) = (node.axis(0, x.sizes.len())?, node.outputs.len());
    let (total, stated) = (x.sizes[axis], node.int("num_outputs")?);
    need(
        parts > 0 && stated.is_none_or(|own| own == parts as i64),
        "it has another number of outputs than it says",
    )?;
    let each = total.div_ceil(parts);
    let even =
        || (0..parts).map(|at| each.min(total.saturating_sub(at.saturating_mul(each)))).collect();
    let lens = node
        .moved("split", 13, 1)?
        .filter(|own| !own.is_empty())
        .map_or_else(|| Ok(even()), sizes)?;
    need(
        lens.iter().try_fold(0_usize, |sum, &len| sum.checked_add(len)) == Some(total),
        "its parts do not add up to the axis",
    )?;
    let mut end = 0;
    let part = |len: usize| {
        end += len;
        node.narrow(x, axis, end - len, len)
    };
    lens.into_iter().map(part).collect()
}

pub fn depth_to_space(node: &Node<'_, '_>) -> Outcome<Value> {
    let ((x, [batch, channels, height, width]), side) =
        (node.ranked(0)?, node.positive("blocksize", None)?);
    let depth = channels / side / side;
    need(depth > 0, "it has too few channels")?;
    if node.choice("mode", &["DCR", "CRD"])? == "CRD" {
        return node.op(Op::PixelShuffle { factor: side }, &[x]);
    }
    let blocks = node.permute(
        node.reshape(x, &[batch, side, side, depth, height, width])?,
        &[0, 3, 4, 1, 5, 2],
    )?;
    node.reshape(blocks, &[batch, depth, height.saturating_mul(side), width.saturating_mul(side)])
}

pub fn space_to_depth(node: &Node<'_, '_>) -> Outcome<Value> {
    let ((x, [batch, channels, height, width]), side) =
        (node.ranked(0)?, node.positive("blocksize", None)?);
    if node.choice("mode", &["DCR", "CRD"])? == "CRD" {
        return node.op(Op::PixelUnshuffle { factor: side }, &[x]);
    }
    let blocks = node.reshape(x, &[batch, channels, height / side, side, width / side, side])?;
    node.reshape(
        node.permute(blocks, &[0, 3, 5, 1, 2, 4])?,
        &[batch, count(&[channels, side, side]), height / side, width / side],
    )
}

fn margin(number: i64) -> Outcome<isize> {
    i32::try_from(number)
        .map_or_else(|_| unsupported("a margin is too large"), |own| Ok(own as isize))
}

pub fn pad(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, mode) =
        (node.at_least(0, 1)?, node.choice("mode", &["constant", "reflect", "edge", "wrap"])?);
    let (amounts, along) = (
        required("pads", node.moved("pads", 11, 1)?)?,
        listed_or_all(node.optional_constant(3)?, x.sizes.len())?,
    );
    need(amounts.len() == 2 * along.len(), "it needs two margins for each axis")?;
    let mut margins = vec![[0; 2]; x.sizes.len()];
    for (at, &axis) in along.iter().enumerate() {
        margins[axis] = [margin(amounts[at])?, margin(amounts[at + along.len()])?];
    }
    let fill = match node.optional(2).filter(|own| count(&own.sizes) > 0) {
        Some(fill) => node.reshape(fill, &[])?,
        None => node.full(x.dtype, node.float("value", 0.0)?, &[])?,
    };
    if mode == "constant" {
        return match node.number(fill) {
            Some(number) => node.pad(x, margins, number),
            None => node.select(
                node.pad(node.full(shapewise::DType::Bool, 1.0, &x.sizes)?, margins.clone(), 0.0)?,
                node.pad(x, margins, 0.0)?,
                fill,
            ),
        };
    }
    // What is cropped is not repeated.
    let x = node.pad(x, margins.iter().map(|own| own.map(|side| side.min(0))).collect(), 0.0)?;
    margins.iter_mut().flatten().for_each(|side| *side = (*side).max(0));
    let mode = match mode {
        "reflect" => Surround::Reflect,
        "edge" => Surround::Replicate,
        _ => Surround::Circular,
    };
    let mut x = x;
    // A step reflects once, and NumPy as often as it takes.
    for (axis, own @ &mut [before, after]) in margins.iter_mut().enumerate() {
        let len = x.sizes[axis] as isize;
        if mode == Surround::Reflect && len > 0 && before.max(after) >= len {
            let period = (2 * len - 2).max(1);
            let source = |at: usize| (at as isize - before).rem_euclid(period);
            x = node.pick(x, axis, (len + before + after) as usize, |at| {
                source(at).min(period - source(at)) as usize
            })?;
            *own = [0; 2];
        }
    }
    node.op(Op::Pad { margins, mode, fill: 0.0 }, &[x])
}

pub fn center_crop_pad(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, wanted) = (node.input(0)?, node.constant::<i64>(1)?);
    let (along, mut margins) =
        (listed_or_all(node.ints("axes")?, x.sizes.len())?, vec![[0; 2]; x.sizes.len()]);
    need(wanted.len() == along.len(), "it needs a size for each axis")?;
    for (&axis, wanted) in along.iter().zip(wanted) {
        let growth = margin(wanted)? - x.sizes[axis] as isize;
        margins[axis] = [growth / 2, growth - growth / 2];
    }
    node.pad(x, margins, 0.0)
}
