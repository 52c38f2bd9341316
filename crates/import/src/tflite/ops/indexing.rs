//! Slices and lookups.

use shapewise::DType::{F32, I16, I32, I64};
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::{Binary, Comparison, Reduction};

use super::layers::float_weight;
use crate::error::{Outcome, need, unsupported};
use crate::graph::{Graph, count, resolve};
use crate::tflite::node::{Node, size};

pub fn slice(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, starts, lens) = (node.input(0)?, node.sizes(1)?, node.integers(2)?);
    need(
        [starts.len(), lens.len()] == [x.sizes.len(); 2],
        "it needs a start and a size for each axis",
    )?;
    starts.into_iter().zip(lens).enumerate().try_fold(x, |x, (axis, (start, len))| {
        node.narrow(
            x,
            axis,
            start,
            if len == -1 { x.sizes[axis].saturating_sub(start) } else { size(len)? },
        )
    })
}

/// `x[start:end:step]` along `axis`, as in Python.
fn stride(
    graph: &mut Graph,
    x: Value,
    axis: usize,
    [start, end]: [Option<i64>; 2],
    step: i64,
) -> Outcome<Value> {
    let (len, apart) = (x.sizes[axis] as i64, step.unsigned_abs().min(1 << 40) as i64);
    let (first, past) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let place =
        |at: i64| if at < 0 { at + len } else { at }.clamp(first.min(past), first.max(past));
    let (start, end) = (start.map_or(first, place), end.map_or(past, place));
    let span = ((end - start) * step.signum()).max(0);
    if step < 0 {
        return graph.pick(x, axis, ((span + apart - 1) / apart) as usize, |at| {
            (start - at as i64 * apart) as usize
        });
    }
    let part = graph.narrow(x, axis, start as usize, span as usize)?;
    graph.op(Op::StepBy { axis, step: apart.min(span.max(1)) as usize }, &[part])
}

pub fn strided_slice(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (mut x, starts, ends, steps, options) =
        (node.input(0)?, node.integers(1)?, node.integers(2)?, node.integers(3)?, node.options());
    need(
        [starts.len(), ends.len()] == [steps.len(); 2] && steps.len() <= 12 && !steps.contains(&0),
        "it needs a start, an end and a step for each axis",
    )?;
    let [no_start, no_end, ellipsis, new_axis, shrink] =
        [0, 1, 2, 3, 4].map(|field| options.get::<i32>(field));
    let (masks, is_relative) =
        ([no_start?, no_end?, ellipsis?, new_axis?, shrink?], options.flag(5)?);
    let (mut sizes, mut axis, rank) = (Vec::new(), 0, x.sizes.len());
    for (item, &step) in steps.iter().enumerate() {
        let [no_start, no_end, is_ellipsis, is_new, shrinks] =
            masks.map(|mask| mask >> item & 1 == 1);
        if is_ellipsis {
            let later = (item + 1..steps.len()).filter(|later| masks[3] >> later & 1 == 0).count();
            let end = rank.saturating_sub(later).max(axis);
            sizes.extend(&x.sizes[axis..end]);
            axis = end;
        } else if is_new {
            sizes.push(1);
        } else {
            need(axis < rank, "it slices more axes than there are")?;
            let end =
                if is_relative { ends[item].saturating_add(starts[item]) } else { ends[item] };
            let start = Some(starts[item]).filter(|_| !no_start);
            x = match shrinks {
                true => stride(node, x, axis, [start, None], 1)
                    .and_then(|own| node.narrow(own, axis, 0, 1))?,
                false => stride(node, x, axis, [start, Some(end).filter(|_| !no_end)], step)?,
            };
            sizes.extend((!shrinks).then_some(x.sizes[axis]));
            axis += 1;
        }
    }
    node.reshape(x, &[&sizes, &x.sizes[axis..]].concat())
}

pub fn reverse(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.integers(1)?
        .into_iter()
        .try_fold(x, |x, axis| node.reverse(x, resolve(axis, x.sizes.len())?))
}

fn indices(node: &mut Node<'_, '_>, operand: usize) -> Outcome<Value> {
    let own = node.input(operand)?;
    need(matches!(own.dtype, I16 | I32 | I64), "its indices are not integers")
        .and_then(|()| node.cast(own, I64))
}

/// The items of `x` along `axis` at `indices`, of any shape.
fn take(graph: &mut Graph, x: Value, axis: usize, indices: Value) -> Outcome<Value> {
    let items = graph
        .reshape(indices, &[count(&indices.sizes)])
        .and_then(|list| graph.op(Op::IndexSelect { axis }, &[x, list]))?;
    graph.reshape(items, &[&x.sizes[..axis], &indices.sizes, &x.sizes[axis + 1..]].concat())
}

pub fn gather(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, at) = (node.input(0)?, indices(node, 1)?);
    let (axis, shared) =
        (resolve(node.options().get::<i32>(0)?, x.sizes.len())?, node.options().get::<i32>(1)?);
    let shared = size(i64::from(shared) + if shared < 0 { at.sizes.len() as i64 } else { 0 })?;
    if shared == 0 {
        return take(node, x, axis, at);
    }
    need(
        shared <= axis && at.sizes.get(..shared) == Some(&x.sizes[..shared]),
        "its batch axes do not fit",
    )?;
    let [batch, outer, each, inner] =
        [&x.sizes[..shared], &x.sizes[shared..axis], &at.sizes[shared..], &x.sizes[axis + 1..]]
            .map(count);
    let places = node
        .reshape(at, &[batch, 1, each, 1])
        .and_then(|own| node.broadcast(own, &[batch, outer, each, inner]))?;
    let picked = node
        .reshape(x, &[batch, outer, x.sizes[axis], inner])
        .and_then(|own| node.op(Op::Gather { axis: 2 }, &[own, places]))?;
    node.reshape(picked, &[&x.sizes[..axis], &at.sizes[shared..], &x.sizes[axis + 1..]].concat())
}

/// The places in row-major order of the `coordinates`, which lie along the last axis, among these `sizes`.
fn flatten(graph: &mut Graph, coordinates: Value, sizes: &[usize]) -> Outcome<Value> {
    let strides = graph.list(sizes.len(), |axis| count(&sizes[axis + 1..]) as i64)?;
    graph
        .binary(Binary::Mul, coordinates, strides)
        .and_then(|terms| graph.reduce(Reduction::Sum, terms, &[terms.sizes.len() - 1]))
}

/// Each coordinate from 0 to its `most`.
fn clamped(
    graph: &mut Graph,
    coordinates: Value,
    len: usize,
    most: impl Fn(usize) -> i64,
) -> Outcome<Value> {
    let most = graph.list(len, most)?;
    graph
        .binary(Binary::AtMost, coordinates, most)
        .and_then(|own| graph.with_number(Binary::AtLeast, own, 0))
}

pub fn gather_nd(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, at) = (node.input(0)?, indices(node, 1)?);
    let Some((batch, (leading, item))) = at
        .sizes
        .split_last()
        .and_then(|(&len, batch)| Some((batch, x.sizes.split_at_checked(len)?)))
    else {
        return unsupported("it has more coordinates than axes");
    };
    // One coordinate out of range makes the place negative, which the lookup refuses.
    let within = clamped(node, at, leading.len(), |axis| leading[axis] as i64 - 1)?;
    let (is_within, outside) =
        (node.compare(Comparison::Eq, at, within)?, node.scalar(I64, -(count(leading) as f64))?);
    let places = node
        .select(is_within, at, outside)
        .and_then(|own| flatten(node, own, leading))
        .and_then(|own| node.reshape(own, batch))?;
    node.reshape(x, &[&[count(leading)], item].concat())
        .and_then(|rows| take(node, rows, 0, places))
}

pub fn embedding_lookup(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (at, mut table) = (indices(node, 0)?, node.input(1)?);
    need(table.sizes.len() >= 2, "its table has fewer than two axes")?;
    if node.result()?.ty.dtype() == Some(F32) {
        table = float_weight(node, 1, &Axes::in_order(table.sizes.len()), 0)?;
    }
    take(node, table, 0, at)
}

/// The start is moved so that the update fits.
pub fn dynamic_update_slice(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, update, start) = (node.input(0)?, node.input(1)?, indices(node, 2)?);
    let (rank, len) = (x.sizes.len(), count(&update.sizes));
    let fits = update.sizes.len() == rank
        && *start.sizes == [rank]
        && update.sizes.iter().zip(&*x.sizes).all(|(own, size)| own <= size);
    need(fits, "its update does not fit")?;
    let first = clamped(node, start, rank, |axis| (x.sizes[axis] - update.sizes[axis]) as i64)
        .and_then(|own| flatten(node, own, &x.sizes))?;
    let offset = |at: usize| {
        (0..rank)
            .map(|axis| {
                at / count(&update.sizes[axis + 1..]) % update.sizes[axis]
                    * count(&x.sizes[axis + 1..])
            })
            .sum::<usize>() as i64
    };
    let places =
        node.list(len, offset).and_then(|offsets| node.binary(Binary::Add, offsets, first))?;
    let operands = [node.reshape(x, &[count(&x.sizes)])?, places, node.reshape(update, &[len])?];
    node.op(Op::Scatter { axis: 0, add: false }, &operands)
        .and_then(|own| node.reshape(own, &x.sizes))
}
