//! The ops that only move elements, or make constants. They copy integers whatever their scales, as TFLite does.

use shapewise::DType::{I32, I64};
use shapewise::plan::import::Value;

use crate::error::{Outcome, need, unsupported};
use crate::graph::{common_sizes, count, resolve};
use crate::tflite::node::{Node, UNLIMITED, size};

pub fn reshape(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, declared) = (node.input(0)?, node.result()?.sizes()?);
    // TFLite Micro reads only the output's shape, so the new one need be no constant.
    if count(&declared) == count(&x.sizes) {
        return node.reshape(x, &declared);
    }
    let wanted = if node.has(1) {
        node.integers(1)?
    } else {
        node.options().vector::<i32>(0)?.iter().take(7).map(i64::from).collect()
    };
    let known = wanted
        .iter()
        .filter(|&&own| own != -1)
        .map(|&own| size(own))
        .collect::<Outcome<Vec<_>>>()?;
    let rest = count(&x.sizes) / count(&known).max(1);
    node.reshape(x, &Vec::from_iter(wanted.into_iter().map(|own| own.try_into().unwrap_or(rest))))
}

pub fn squeeze(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    let named = node
        .options()
        .vector::<i32>(0)?
        .iter()
        .take(8)
        .map(|axis| resolve(axis, x.sizes.len()))
        .collect::<Outcome<Vec<_>>>()?;
    let stays =
        |axis: &usize| if named.is_empty() { x.sizes[*axis] != 1 } else { !named.contains(axis) };
    node.reshape(x, &x.sizes.pick(&Vec::from_iter((0..x.sizes.len()).filter(stays))))
}

fn with_axis(node: &mut Node<'_, '_>, x: Value, axis: usize) -> Outcome<Value> {
    node.reshape(x, &[&x.sizes[..axis], &[1], &x.sizes[axis..]].concat())
}

pub fn expand_dims(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    resolve(node.integer(1)?, x.sizes.len() + 1).and_then(|axis| with_axis(node, x, axis))
}

pub fn transpose(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    let order = node
        .integers(1)?
        .into_iter()
        .map(|axis| resolve(axis, x.sizes.len()))
        .collect::<Outcome<Vec<_>>>()?;
    node.permute(x, &order)
}

pub fn broadcast_to(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, sizes) = (node.input(0)?, node.sizes(1)?);
    node.broadcast(x, &sizes)
}

pub fn tile(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, times) = (node.input(0)?, node.sizes(1)?);
    need(times.len() == x.sizes.len(), "it needs a count for each axis")?;
    times.into_iter().enumerate().filter(|&(_, times)| times != 1).try_fold(
        x,
        |x, (axis, times)| {
            let (outer, inner) = (count(&x.sizes[..axis]), count(&x.sizes[axis..]));
            let tiled = node
                .reshape(x, &[outer, 1, inner])
                .and_then(|own| node.broadcast(own, &[outer, times, inner]))?;
            node.reshape(tiled, &x.sizes.with(axis, x.sizes[axis].saturating_mul(times)))
        },
    )
}

pub fn concatenation(node: &mut Node<'_, '_>) -> Outcome<Value> {
    need(node.activation(1)? == UNLIMITED, "it cannot have a fused activation")?;
    let (mut parts, result) = (node.inputs()?, node.result()?);
    for (operand, part) in parts.iter_mut().enumerate() {
        let own = node.tensor(operand)?;
        if let Some(((scale, zero_point), to)) = own
            .declared_quantization()
            .zip(result.declared_quantization())
            .filter(|(own, to)| own != to && part.dtype != I32)
        {
            need(node.is_unsigned()?, "its operands have different scales")?;
            let ratio = scale * (1.0 / to.0);
            *part = node.tabulate(*part, part.dtype, |byte| {
                (((byte + 128) as f32 * ratio + -zero_point as f32 * ratio).round() + to.1 as f32)
                    as u8 as i32
                    - 128
            })?;
        }
    }
    let axis = resolve(node.options().get::<i32>(0)?, parts[0].sizes.len())?;
    node.concat(&parts, axis)
}

pub fn pack(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (parts, axis) = (node.inputs()?, node.options().get::<i32>(1)?);
    let parts = parts
        .into_iter()
        .map(|part| with_axis(node, part, resolve(axis, part.sizes.len() + 1)?))
        .collect::<Outcome<Vec<_>>>()?;
    node.concat(&parts, resolve(axis, parts[0].sizes.len())?)
}

/// The parts of `x` of these sizes along `axis`, which must be all of it.
fn parts(node: &mut Node<'_, '_>, x: Value, axis: usize, sizes: &[usize]) -> Outcome<Vec<Value>> {
    need(
        sizes.len() == node.operator.outputs.len() && sizes.iter().sum::<usize>() == x.sizes[axis],
        "its parts do not add up to the whole",
    )?;
    let mut end = 0;
    let part = |&len: &usize| {
        end += len;
        node.narrow(x, axis, end - len, len)
    };
    sizes.iter().map(part).collect()
}

pub fn unpack(node: &mut Node<'_, '_>) -> Outcome<Vec<Value>> {
    let x = node.input(0)?;
    let axis = resolve(node.options().get::<i32>(1)?, x.sizes.len())?;
    let items = parts(node, x, axis, &vec![1; node.operator.outputs.len()])?;
    items.into_iter().map(|item| node.reshape(item, &x.sizes.without(axis))).collect()
}

pub fn split(node: &mut Node<'_, '_>) -> Outcome<Vec<Value>> {
    let (x, outputs) = (node.input(1)?, node.operator.outputs.len());
    let axis = resolve(node.integer(0)?, x.sizes.len())?;
    parts(node, x, axis, &vec![x.sizes[axis] / outputs.max(1); outputs])
}

pub fn split_v(node: &mut Node<'_, '_>) -> Outcome<Vec<Value>> {
    let (x, wanted) = (node.input(0)?, node.integers(1)?);
    let axis = resolve(node.integer(2)?, x.sizes.len())?;
    let known: usize = wanted.iter().filter_map(|&own| size(own).ok()).sum();
    let sizes = wanted
        .into_iter()
        .map(|own| if own == -1 { Ok(x.sizes[axis].saturating_sub(known)) } else { size(own) });
    parts(node, x, axis, &sizes.collect::<Outcome<Vec<_>>>()?)
}

/// The operand of this number as a margin before and after each of so many `axes`.
fn margins(node: &mut Node<'_, '_>, operand: usize, axes: usize) -> Outcome<Vec<[usize; 2]>> {
    let all = node.sizes(operand)?;
    need(all.len() == 2 * axes, "it needs two margins for each axis")
        .map(|()| all.as_chunks().0.to_vec())
}

fn signed(margins: impl IntoIterator<Item = [usize; 2]>) -> Vec<[isize; 2]> {
    margins.into_iter().map(|margin| margin.map(usize::cast_signed)).collect()
}

pub fn pad(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let x = node.input(0)?;
    let fill = match node.optional(2)?.map(|fill| node.elements::<f64>(fill)).transpose()? {
        None => node.result()?.zero().into(),
        Some(Some(own)) if own.len() == 1 => own[0],
        Some(_) => return unsupported("its value is not one constant"),
    };
    margins(node, 1, x.sizes.len()).and_then(|margins| node.pad(x, signed(margins), fill))
}

pub fn mirror_pad(node: &mut Node<'_, '_>) -> Outcome<Value> {
    // REFLECT leaves out the edge, and SYMMETRIC has it twice.
    let (x, skipped) = (node.input(0)?, usize::from(!node.options().flag(0)?));
    margins(node, 1, x.sizes.len())?
        .into_iter()
        .enumerate()
        .filter(|(_, margin)| *margin != [0; 2])
        .try_fold(x, |x, (axis, [before, after])| {
            let len = x.sizes[axis];
            need(before.max(after) + skipped <= len, "a margin is larger than what it mirrors")?;
            node.pick(x, axis, before + len + after, |at| match at.checked_sub(before) {
                None => before - 1 - at + skipped,
                Some(at) if at < len => at,
                Some(at) => 2 * len - 1 - at - skipped,
            })
        })
}

/// `x` as the first sizes, with its axes in `order`, and then as the second.
fn shuffle(
    node: &mut Node<'_, '_>,
    x: Value,
    order: &[usize],
    [from, to]: [&[usize]; 2],
) -> Outcome<Value> {
    node.reshape(x, from)
        .and_then(|own| node.permute(own, order))
        .and_then(|own| node.reshape(own, to))
}

pub fn depth_to_space(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ((x, [batch, height, width, channels]), block) = (node.ranked(0)?, node.positive(0, 0)?);
    let depth = channels / block / block;
    shuffle(
        node,
        x,
        &[0, 1, 3, 2, 4, 5],
        [
            &[batch, height, width, block, block, depth],
            &[batch, count(&[height, block]), count(&[width, block]), depth],
        ],
    )
}

pub fn space_to_depth(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ((x, [batch, height, width, channels]), block) = (node.ranked(0)?, node.positive(0, 0)?);
    let (rows, columns) = (height / block, width / block);
    shuffle(
        node,
        x,
        &[0, 1, 3, 2, 4, 5],
        [
            &[batch, rows, block, columns, block, channels],
            &[batch, rows, columns, count(&[block, block, channels])],
        ],
    )
}

/// The first operand as images, with the block and the margins of their four axes. One of three axes gets a width of 1.
fn blocks(node: &mut Node<'_, '_>) -> Outcome<(Value, [usize; 2], [[usize; 2]; 4])> {
    let (x, block) = (node.input(0)?, node.sizes(1)?);
    match (&*block, &*margins(node, 2, block.len())?, x.sizes.len()) {
        (&[high @ (1..)], &[rows], 3) => {
            Ok((with_axis(node, x, 2)?, [high, 1], [[0; 2], rows, [0; 2], [0; 2]]))
        }
        (&[high @ (1..), wide @ (1..)], &[rows, columns], 4) => {
            Ok((x, [high, wide], [[0; 2], rows, columns, [0; 2]]))
        }
        _ => unsupported("it needs a positive block for each of one or two spatial axes"),
    }
}

/// `images` with as many axes as the first operand has.
fn like_input(node: &mut Node<'_, '_>, images: Value) -> Outcome<Value> {
    if node.input(0)?.sizes.len() == 3 {
        node.reshape(images, &images.sizes.without(2))
    } else {
        Ok(images)
    }
}

pub fn space_to_batch(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ((x, [high, wide], margins), zero) = (blocks(node)?, node.result()?.zero());
    let x = node.pad(x, signed(margins), zero)?;
    let [batch, rows, columns, channels] =
        [x.sizes[0], x.sizes[1] / high, x.sizes[2] / wide, x.sizes[3]];
    let sizes: [&[_]; 2] = [
        &[batch, rows, high, columns, wide, channels],
        &[count(&[high, wide, batch]), rows, columns, channels],
    ];
    shuffle(node, x, &[2, 4, 0, 1, 3, 5], sizes).and_then(|own| like_input(node, own))
}

pub fn batch_to_space(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, [high, wide], crops) = blocks(node)?;
    let [batch, rows, columns, channels] =
        [x.sizes[0] / high / wide, x.sizes[1], x.sizes[2], x.sizes[3]];
    let sizes: [&[_]; 2] = [
        &[high, wide, batch, rows, columns, channels],
        &[batch, count(&[rows, high]), count(&[columns, wide]), channels],
    ];
    let whole = shuffle(node, x, &[2, 3, 0, 4, 1, 5], sizes)?;
    let crop = |x: Value, (axis, [before, after]): (usize, [usize; 2])| {
        node.narrow(x, axis, before, x.sizes[axis].saturating_sub(before + after))
    };
    crops.into_iter().enumerate().try_fold(whole, crop).and_then(|own| like_input(node, own))
}

fn size_list(node: &mut Node<'_, '_>, sizes: &[usize]) -> Outcome<Value> {
    let to = if node.result()?.ty.dtype() == Some(I64) { I64 } else { I32 };
    node.list(sizes.len(), |axis| sizes[axis] as i64).and_then(|own| node.cast(own, to))
}

pub fn shape(node: &mut Node<'_, '_>) -> Outcome<Value> {
    node.input(0).and_then(|x| size_list(node, &x.sizes))
}

pub fn broadcast_args(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let shapes = [node.sizes(0)?, node.sizes(1)?];
    let sizes = common_sizes(shapes.iter().map(Vec::as_slice));
    let fits = |own: &Vec<usize>| {
        own.iter().rev().zip(sizes.iter().rev()).all(|(own, size)| *own == 1 || own == size)
    };
    need(shapes.iter().all(fits), "its shapes do not broadcast")
        .and_then(|()| size_list(node, &sizes))
}

pub fn fill(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (sizes, value) = (node.sizes(0)?, node.input(1)?);
    node.reshape(value, &[]).and_then(|own| node.broadcast(own, &sizes))
}

/// TFLite Micro writes the integer 0, whatever the zero point.
pub fn zeros_like(node: &mut Node<'_, '_>) -> Outcome<Value> {
    node.input(0).and_then(|x| node.full(x.dtype, 0, &x.sizes))
}
