//! Writes the ops that lengthen an axis by a whole factor as ops that keep it, and reshapes.

use crate::graph::passes::Rewrite;
use crate::graph::{Builder, Graph, Node, Op, ValueId};
use crate::ops::resize::resample::Kind;
use crate::runtime::Surround;
use crate::shape::{MAX_RANK, WindowSizes};
use crate::tensor::{Array, Axes, RawTensor};
use crate::{DType, Result};

/// Each output sample of a transposed convolution is then computed once, with no patches that reach into the next chunk.
pub fn interleave(graph: &Graph) -> Result<Graph> {
    interleave_within(graph, usize::MAX)
}

/// The same, apart from the convolutions that would have over `growth` times their weights.
pub fn interleave_within(graph: &Graph, growth: usize) -> Result<Graph> {
    let is_within = |windows: &[WindowSizes]| {
        let all = |size: &dyn Fn(&WindowSizes) -> usize| {
            windows.iter().map(size).fold(1, usize::saturating_mul)
        };
        all(&|own| own.stride.saturating_mul(ordinary(own).kernel))
            <= all(&|own| own.kernel).saturating_mul(growth)
    };
    let mut rewrite = Rewrite::new(graph)?;
    rewrite.builder.keeps_equals = true;
    for node in &graph.nodes {
        let (x, constants) = (
            graph.ty(node.inputs[0]),
            node.inputs[1..].iter().map(|&own| graph.constant(own)).collect::<Option<Vec<_>>>(),
        );
        let new = match (&node.op, constants) {
            (Op::ConvTranspose { windows, groups }, Some(constants))
                if x.dtype == DType::F32 && constants[0].len() > 0 && is_within(windows) =>
            {
                polyphase(
                    rewrite.get(node.inputs[0])?,
                    &mut rewrite.builder,
                    node,
                    (windows, *groups),
                    &constants,
                )?
            }
            (
                &Op::Resample {
                    axis,
                    filter: Kind::Nearest | Kind::NearestExact,
                    input,
                    output,
                    factor,
                    transposed: false,
                    ..
                },
                _,
            ) if output.is_multiple_of(input)
                && factor.is_some_and(|own| own.fract() == 0.0)
                && x.sizes.len() < MAX_RANK =>
            {
                let split = |copies| {
                    x.sizes[..=axis]
                        .iter()
                        .chain(&[copies])
                        .chain(&x.sizes[axis + 1..])
                        .copied()
                        .collect()
                };
                let ops = [
                    Op::Reshape { sizes: split(1) },
                    Op::Broadcast { sizes: split(output / input) },
                    Op::Reshape { sizes: x.sizes.with(axis, output) },
                ];
                let first = rewrite.get(node.inputs[0])?;
                ops.into_iter().try_fold(first, |x, op| rewrite.builder.apply(op, &[x]))?
            }
            _ => rewrite.copy(node)?,
        };
        rewrite.set(node.outputs[0], new);
    }
    rewrite.finish()
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// How many inputs before its own an output reads through a tap.
fn lag(window: &WindowSizes, tap: usize) -> usize {
    tap * window.dilation / window.stride
}

/// The window of the convolution that stands for a transposed one.
fn ordinary(window: &WindowSizes) -> WindowSizes {
    let (reach, dilation) = (
        lag(window, window.kernel - 1),
        (0..window.kernel).fold(0, |all, tap| gcd(lag(window, tap), all)).max(1),
    );
    let after = reach + window.output_padding.div_ceil(window.stride);
    WindowSizes::new(reach / dilation + 1).with_dilation(dilation).with_uneven_padding(reach, after)
}

/// A convolution with an output channel for each place within a stride, whose results are then interleaved.
fn polyphase(
    x: ValueId,
    builder: &mut Builder,
    node: &Node,
    (windows, groups): (&[WindowSizes], usize),
    constants: &[Array],
) -> Result<ValueId> {
    let (weight, sizes) = (constants[0].contiguous()?, builder.graph.ty(x).sizes);
    let (inputs, outputs) = (weight.sizes()[0] / groups, weight.sizes()[1]);
    let (plain, phases) = (
        Vec::from_iter(windows.iter().map(ordinary)),
        windows.iter().map(|own| own.stride).product::<usize>(),
    );
    let kernel: Axes = plain.iter().map(|own| own.kernel).collect();
    let (taps, old_taps) =
        (kernel.iter().product::<usize>(), weight.len() / (groups * inputs * outputs));
    let mut filters = Array::row_major(
        DType::F32,
        &Axes::from_iter([groups * outputs * phases, inputs]).followed_by(&kernel),
    )?
    .zeroed();
    let all = filters.dense_mut::<f32>();
    for (at, &own) in weight.dense::<f32>().iter().enumerate() {
        let (input, output) = (at / old_taps / outputs, at / old_taps % outputs);
        let (mut rest, mut phase, mut place) = (old_taps, 0, 0);
        for (window, new) in windows.iter().zip(&plain) {
            rest /= window.kernel;
            let tap = at / rest % window.kernel;
            phase = phase * window.stride + tap * window.dilation % window.stride;
            place = place * new.kernel + new.kernel - 1 - lag(window, tap) / new.dilation;
        }
        all[(((input / inputs * outputs + output) * phases + phase) * inputs + input % inputs)
            * taps
            + place] = own;
    }
    let mut operands = vec![x, builder.constant(&filters)?];
    for bias in &constants[1..] {
        let each = RawTensor::from(bias.clone()).unsqueeze(1)?.broadcast(&[bias.len(), phases])?;
        operands.push(builder.constant(&each.reshape(&[bias.len() * phases])?.array)?);
    }
    let mut y = builder.node(Op::Conv { windows: plain, groups }, &operands, &node.origin)?[0];
    let mut margins = vec![[0; 2]; sizes.len()];
    for (axis, window) in (2..sizes.len()).zip(windows).rev() {
        let (own, stride) = (builder.graph.ty(y).sizes, window.stride);
        let split = Axes::from_iter([own[0], own[1] / stride, stride]).followed_by(&own[2..]);
        let order = (0..2).chain(3..=axis + 1).chain([2]).chain(axis + 2..split.len()).collect();
        for op in [
            Op::Reshape { sizes: split },
            Op::Permute { order },
            Op::Reshape { sizes: own.with(1, own[1] / stride).with(axis, own[axis] * stride) },
        ] {
            y = builder.apply(op, &[y])?;
        }
        let (before, len) = (
            window.padding.map_or(0, |own| own[0]),
            window.transposed_size(sizes[axis]).expect("it is verified"),
        );
        margins[axis] =
            [-(before as isize), (before + len) as isize - (own[axis] * stride) as isize];
    }
    if margins.iter().all(|own| *own == [0; 2]) {
        Ok(y)
    } else {
        builder.apply(Op::Pad { margins, mode: Surround::Fill, fill: 0.0 }, &[y])
    }
}
