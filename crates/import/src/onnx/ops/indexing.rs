//! Slicing, gathering and scattering.

use shapewise::DType::{Bool, I64};
use shapewise::plan::import::{Axes, Op, Value};

use super::layout::resolve_all;
use crate::error::{Outcome, need, unsupported};
use crate::graph::{count, resolve};
use crate::onnx::builder::Builder;
use crate::onnx::node::{Node, required, size};

impl Builder {
    /// Indices of an axis of `size`, none of which counts from the end. One that is out of range stays so.
    fn counted_from_start(&self, indices: Value, size: usize) -> Outcome<Value> {
        need(!indices.dtype.is_float(), "its indices are not integers")?;
        let own = self.cast(indices, I64)?;
        self.select(self.lt(own, 0.0)?, self.add(own, size as f64)?, own)
    }

    /// The items of `x` along `axis`, with the axes of `indices` in place of that one.
    pub fn take(&self, x: Value, axis: usize, indices: Value) -> Outcome<Value> {
        let sizes = [&x.sizes[..axis], &*indices.sizes, &x.sizes[axis + 1..]].concat();
        let list = self
            .reshape(self.counted_from_start(indices, x.sizes[axis])?, &[count(&indices.sizes)])?;
        let items = match self.elements::<i64>(list)?.as_deref() {
            // Those in a row are a view.
            Some(all @ &[first @ (0..), ..])
                if all.iter().zip(first..=i64::MAX).filter(|(own, next)| *own == next).count()
                    == all.len() =>
            {
                self.narrow(x, axis, first as usize, all.len())?
            }
            _ => self.op(Op::IndexSelect { axis }, &[x, list])?,
        };
        self.reshape(items, &sizes)
    }

    /// Each index times `stride`. It is looked up, so that one which is out of range is an error, and not another element.
    fn offsets(&self, indices: Value, size: usize, stride: usize) -> Outcome<Value> {
        self.take(self.list(size, |at| (at * stride) as i64)?, 0, indices)
    }

    /// For each tuple on the last axis of `indices`, its place among the items of these `sizes`.
    fn places(&self, indices: Value, sizes: &[usize]) -> Outcome<Value> {
        let last = indices.sizes.len() - 1;
        (0..sizes.len()).try_fold(self.full(I64, 0.0, &indices.sizes[..last])?, |sum, at| {
            self.add(
                sum,
                self.offsets(self.item(indices, last, at)?, sizes[at], count(&sizes[at + 1..]))?,
            )
        })
    }

    /// Puts `updates` in the rows `places` of `x`, which is taken as rows of `width`.
    pub fn scatter_rows(
        &self,
        x: Value,
        width: usize,
        places: Value,
        updates: Value,
        add: bool,
    ) -> Outcome<Value> {
        let (len, x_sizes) = (count(&places.sizes), x.sizes);
        if count(&updates.sizes) == 0 || count(&x_sizes) == 0 {
            return Ok(x);
        }
        let places = self.broadcast(self.reshape(places, &[len, 1])?, &[len, width])?;
        let (x, updates) = (
            self.reshape(x, &[count(&x_sizes) / width, width])?,
            self.reshape(updates, &[len, width])?,
        );
        let result = match add {
            true => self.widely(x, |x| {
                self.op(Op::Scatter { axis: 0, add }, &[x, places, self.wide(updates)?])
            })?,
            false => self.op(Op::Scatter { axis: 0, add }, &[x, places, updates])?,
        };
        self.reshape(result, &x_sizes)
    }
}

pub fn slice(node: &Node<'_, '_>) -> Outcome<Value> {
    let (mut x, starts, ends) = (
        node.input(0)?,
        required("starts", node.moved("starts", 10, 1)?)?,
        required("ends", node.moved("ends", 10, 2)?)?,
    );
    let along = node.moved("axes", 10, 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let (along, steps) = (
        resolve_all(&along, x.sizes.len())?,
        node.optional_constant(4)?.unwrap_or(vec![1_i64; starts.len()]),
    );
    need(
        [starts.len(), ends.len(), steps.len()] == [along.len(); 3],
        "its lists have different lengths",
    )?;
    need(!steps.contains(&0), "a step is 0")?;
    for (at, &axis) in along.iter().enumerate() {
        let (size, step) = (x.sizes[axis] as i128, i128::from(steps[at]));
        let [start, end] =
            [starts[at], ends[at]].map(|own| i128::from(own) + if own < 0 { size } else { 0 });
        let (start, end) = match step {
            1.. => (start.clamp(0, size), end.clamp(0, size)),
            _ => (start.max(0).min(size - 1), end.max(-1).min(size - 1)),
        };
        let len = (((end - start) * step.signum() + step.abs() - 1).max(0) / step.abs()) as usize;
        x = match (len, step) {
            (0, _) => node.narrow(x, axis, 0, 0)?,
            (1, _) | (_, 1) => node.narrow(x, axis, start as usize, len)?,
            (_, 2..) => node.op(
                Op::StepBy { axis, step: step as usize },
                &[node.narrow(x, axis, start as usize, (end - start) as usize)?],
            )?,
            _ => node.pick(x, axis, len, |at| (start + at as i128 * step) as usize)?,
        };
    }
    Ok(x)
}

pub fn gather(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    node.take(x, node.axis(0, x.sizes.len())?, node.input(1)?)
}

/// A tensor, indices that are no larger on the other axes, and the axis.
fn elements(node: &Node<'_, '_>) -> Outcome<(Value, Value, usize)> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let (axis, rank) = (node.axis(0, x.sizes.len())?, x.sizes.len());
    let fits = indices.sizes.len() == rank
        && (0..rank).all(|own| own == axis || indices.sizes[own] <= x.sizes[own]);
    need(fits, "its indices do not fit its tensor").map(|()| (x, indices, axis))
}

pub fn gather_elements(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, indices, axis) = elements(node)?;
    let part = (0..x.sizes.len())
        .filter(|&own| own != axis)
        .try_fold(x, |x, own| node.narrow(x, own, 0, indices.sizes[own]))?;
    node.op(Op::Gather { axis }, &[part, node.counted_from_start(indices, x.sizes[axis])?])
}

fn adds(node: &Node<'_, '_>) -> Outcome<bool> {
    Ok(node.choice("reduction", &["none", "add"])? == "add")
}

pub fn scatter_elements(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, indices, axis) = elements(node)?;
    let (stride, updates) = (|axis: usize| count(&x.sizes[axis + 1..]), node.input(2)?);
    need(updates.sizes == indices.sizes, "it needs an update for each index")?;
    let others = (0..x.sizes.len()).filter(|&own| own != axis).try_fold(
        node.full(I64, 0.0, &[])?,
        |sum, own| {
            node.add(sum, node.mul(node.positions(&indices.sizes, own)?, stride(own) as f64)?)
        },
    )?;
    node.scatter_rows(
        x,
        1,
        node.add(node.offsets(indices, x.sizes[axis], stride(axis))?, others)?,
        updates,
        adds(node)?,
    )
}

/// A tensor, tuples of indices, and the axis after those that they and a batch of `batch` axes index.
fn tuples(node: &Node<'_, '_>, batch: usize) -> Outcome<(Value, Value, usize)> {
    let (x, indices) = (node.input(0)?, node.at_least(1, batch.saturating_add(1))?);
    let end = indices.sizes[indices.sizes.len() - 1].saturating_add(batch);
    need(
        end <= x.sizes.len() && x.sizes[..batch] == indices.sizes[..batch],
        "its indices do not fit its tensor",
    )
    .map(|()| (x, indices, end))
}

pub fn gather_nd(node: &Node<'_, '_>) -> Outcome<Value> {
    let batch = size(node.int("batch_dims")?.unwrap_or(0))?;
    let (x, indices, end) = tuples(node, batch)?;
    let (mut places, each) =
        (node.places(indices, &x.sizes[batch..end])?, count(&x.sizes[batch..end]));
    if batch > 0 {
        let starts = node.list(count(&x.sizes[..batch]), |at| (at * each) as i64)?;
        places = node.add(
            places,
            node.reshape(
                starts,
                &[&x.sizes[..batch], &vec![1; places.sizes.len() - batch]].concat(),
            )?,
        )?;
    }
    node.take(node.reshape(x, &[&[count(&x.sizes[..end])], &x.sizes[end..]].concat())?, 0, places)
}

pub fn scatter_nd(node: &Node<'_, '_>) -> Outcome<Value> {
    let ((x, indices, end), updates) = (tuples(node, 0)?, node.input(2)?);
    let places = node.places(indices, &x.sizes[..end])?;
    need(
        *updates.sizes == [&*places.sizes, &x.sizes[end..]].concat(),
        "it needs an update for each index",
    )?;
    node.scatter_rows(x, count(&x.sizes[end..]), places, updates, adds(node)?)
}

pub fn tensor_scatter(node: &Node<'_, '_>) -> Outcome<Value> {
    let (cache, update) = (node.input(0)?, node.input(1)?);
    let (axis, rank) = (node.axis(-2, cache.sizes.len())?, cache.sizes.len());
    need(axis > 0 && update.sizes.len() == rank, "its update does not fit its cache")?;
    let starts = node
        .optional(2)
        .map_or_else(|| node.full(I64, 0.0, &[]), |own| node.along(own, 0, rank))?;
    let mut places = node.add(starts, node.positions(&update.sizes, axis)?)?;
    if node.choice("mode", &["linear", "circular"])? == "circular" {
        places = node.divide(places, node.full(I64, cache.sizes[axis] as f64, &[])?)?[1];
    }
    node.op(
        Op::Scatter { axis, add: false },
        &[cache, node.broadcast(places, &update.sizes)?, update],
    )
}

pub fn one_hot(node: &Node<'_, '_>) -> Outcome<Value> {
    let (indices, depth, (values, _)) =
        (node.cast(node.input(0)?, I64)?, size(node.scalar(1)?)?, node.ranked::<1>(2)?);
    let axis = node.axis(-1, indices.sizes.len() + 1)?;
    let own = node.unsqueeze(
        if node.opset < 11 { indices } else { node.counted_from_start(indices, depth)? },
        axis,
    )?;
    let is_hot = node.eq(own, node.positions(&own.sizes.with(axis, depth), axis)?)?;
    node.select(is_hot, node.item(values, 0, 1)?, node.item(values, 0, 0)?)
}

pub fn triangle(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.at_least(0, 2)?;
    let (sizes, shift) = (
        &x.sizes[x.sizes.len() - 2..],
        node.optional(1).map_or_else(|| node.full(I64, 0.0, &[]), |own| node.reshape(own, &[]))?,
    );
    let distance = node.sub(node.positions(sizes, 1)?, node.positions(sizes, 0)?)?;
    node.select(
        if node.flag("upper", true)? {
            node.ge(distance, shift)?
        } else {
            node.le(distance, shift)?
        },
        x,
        0.0,
    )
}

impl Builder {
    /// Reverses the first `lens` items along `time`, for each item along `batch`.
    pub fn reverse_sequences(
        &self,
        x: Value,
        lens: Value,
        time: usize,
        batch: usize,
    ) -> Outcome<Value> {
        let (lens, steps) = (
            self.along(self.cast(lens, I64)?, batch, x.sizes.len())?,
            self.positions(&x.sizes, time)?,
        );
        let sources =
            self.select(self.lt(steps, lens)?, self.sub(self.sub(lens, 1.0)?, steps)?, steps)?;
        self.op(Op::Gather { axis: time }, &[x, self.broadcast(sources, &x.sizes)?])
    }
}

pub fn reverse_sequence(node: &Node<'_, '_>) -> Outcome<Value> {
    match (node.int("time_axis")?.unwrap_or(0), node.int("batch_axis")?.unwrap_or(1)) {
        (time @ 0, batch @ 1) | (time @ 1, batch @ 0) => node.reverse_sequences(
            node.at_least(0, 2)?,
            node.input(1)?,
            time as usize,
            batch as usize,
        ),
        _ => unsupported("its axes must be 0 and 1"),
    }
}

/// The places of the elements of a constant input that are not 0.
fn chosen(node: &Node<'_, '_>, index: usize) -> Outcome<Vec<usize>> {
    let tensor = node.required_tensor(index)?;
    let truths = node.known::<bool>(
        crate::onnx::convert::Tensor { value: node.cast(tensor.value, Bool)?, ..tensor },
        "the size of its output",
    )?;
    node.graph().spend(truths.len().saturating_mul(size_of::<usize>()))?;
    Ok((0..truths.len()).filter(|&at| truths[at]).collect())
}

pub fn compress(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, places) = (node.input(0)?, chosen(node, 1)?);
    let (x, axis) = match node.int("axis")? {
        Some(axis) => (x, resolve(axis, x.sizes.len())?),
        None => (node.reshape(x, &[count(&x.sizes)])?, 0),
    };
    node.pick(x, axis, places.len(), |at| places[at])
}

pub fn non_zero(node: &Node<'_, '_>) -> Outcome<Value> {
    let (sizes, places): (Axes, _) = (node.at_least(0, 1)?.sizes, chosen(node, 0)?);
    let index =
        |axis: usize, place: usize| (place / count(&sizes[axis + 1..]) % sizes[axis]) as i64;
    let list = node.list(sizes.len() * places.len(), |at| {
        index(at / places.len(), places[at % places.len()])
    })?;
    node.reshape(list, &[sizes.len(), places.len()])
}
