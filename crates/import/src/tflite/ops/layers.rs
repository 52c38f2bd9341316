//! Convolutions and matrix products. The file's images are NHWC, and the graph's are NCHW views of the same elements.

use shapewise::DType::{self, F32, I8, I16, I32, I64};
use shapewise::plan::import::{Op, TfliteOp, Value};
use shapewise::runtime::{Multiplier, OutputStage};
use shapewise::shape::WindowSizes;

use super::conversions::numbers;
use crate::error::{Outcome, need, unsupported};
use crate::graph::{Graph, common_sizes, count};
use crate::tflite::node::{Limits, Node, UNLIMITED};
use crate::tflite::quantization::{Quantization, multiplier, narrow_zero_point};
use crate::tflite::schema::Type;

pub const TO_NCHW: &[usize] = &[0, 3, 1, 2];
pub const TO_NHWC: &[usize] = &[0, 2, 3, 1];

/// The windows along the height and the width. The options start with the padding, and the strides along the width and the height.
pub fn windows(
    node: &Node<'_, '_>,
    kernel: [usize; 2],
    dilation: [usize; 2],
) -> Outcome<Vec<WindowSizes>> {
    let is_same = is_same(node.options().get::<u8>(0)?.into())?;
    let window = |axis: usize| {
        let own = WindowSizes::new(kernel[axis])
            .with_stride(node.positive(2 - axis, 0)?)
            .with_dilation(dilation[axis]);
        Ok(if is_same { own.with_same_padding() } else { own })
    };
    (0..2).map(window).collect()
}

fn is_same(padding: i32) -> Outcome<bool> {
    need(matches!(padding, 0 | 1), "its padding is neither SAME nor VALID").map(|()| padding == 0)
}

/// The weight that is this operand, with its axes in `order`, for `f32` activations. The file has its channels on `axis`.
///
/// One of bytes stays so. LiteRT would round the activations to bytes too, in another way in each of its back ends.
pub fn float_weight(
    node: &mut Node<'_, '_>,
    operand: usize,
    order: &[usize],
    axis: usize,
) -> Outcome<Value> {
    let index = node.index(operand)?;
    let stored = node.converter.scope.dequantized.get(&index).copied().unwrap_or(index);
    let (tensor, weight) = (node.converter.tensor(stored)?, node.converter.value(stored)?);
    if weight.dtype == F32 {
        return node.permute(weight, order);
    }
    need(
        weight.dtype == I8 && (tensor.ty != Type::U8 || stored != index),
        &format!("f32 with weights of {} is not supported", tensor.ty),
    )?;
    match (tensor.channel_scales(axis), order.iter().position(|&own| own == axis)) {
        (Ok((scales, 0)), Some(axis)) if node.is_constant(weight) && count(&weight.sizes) > 0 => {
            node.permute(weight, order)
                .and_then(|bytes| Ok(node.scaled_weight(bytes, scales, axis)?))
        }
        _ => numbers(node, weight, &tensor).and_then(|own| node.permute(own, order)),
    }
}

/// A convolution of integers, apart from its input.
pub struct IntegerLayer {
    pub weight: Value,
    /// In the type of the sums.
    pub bias: Value,
    pub multipliers: Vec<Multiplier>,
    pub zero_points: [i8; 2],
    pub to: DType,
    pub output: OutputStage,
}

impl IntegerLayer {
    /// The node's weights are its second operand, with their channels on `axis`.
    fn of(
        node: &mut Node<'_, '_>,
        (from, axis): (Quantization, usize),
        bias: Option<Value>,
        limits: Limits,
    ) -> Outcome<Self> {
        let (weight, tensor, to) =
            (node.input(1)?, node.tensor(1)?, node.result()?.quantization()?);
        need(
            weight.dtype == I8,
            &format!("integers with weights of {} are not supported", tensor.ty),
        )?;
        need(count(&weight.sizes) > 0, "its weight is empty")?;
        let ((scales, zero_point), is_unsigned) =
            (tensor.channel_scales(axis)?, node.is_unsigned()?);
        let product = |scale: f32| {
            if is_unsigned { (from.scale * scale).into() } else { from.scale() * f64::from(scale) }
        };
        let bias = match bias {
            Some(bias) => node.reshape(bias, &[scales.len()])?,
            None => node.zeros(if from.dtype == I16 { I64 } else { I32 }, scales.len())?,
        };
        Ok(Self {
            weight,
            bias,
            multipliers: scales
                .into_iter()
                .map(|scale| multiplier(product(scale) / to.scale()))
                .collect::<Outcome<_>>()?,
            zero_points: [narrow_zero_point(from)?, zero_point],
            to: to.dtype,
            output: to.stage(limits),
        })
    }

    fn convolve(
        &self,
        graph: &mut Graph,
        [x, weight]: [Value; 2],
        windows: Vec<WindowSizes>,
        groups: usize,
    ) -> Outcome<Value> {
        let Self { bias, ref multipliers, zero_points, to, output, .. } = *self;
        let pairs = graph.constant(
            multipliers.iter().flat_map(|own| [own.mantissa, own.exponent()]).collect(),
        )?;
        let pairs = graph.reshape(pairs, &[multipliers.len(), 2])?;
        graph.tflite(
            TfliteOp::Conv { windows, groups, zero_points, to, output },
            &[x, weight, bias, pairs],
        )
    }

    /// From the rows of `x`, as many as it has, to `[rows, outputs]`. The weight is `[outputs, inputs of a group]`.
    pub fn multiply(&self, graph: &mut Graph, x: Value, groups: usize) -> Outcome<Value> {
        let &[outputs, each @ (1..)] = &*self.weight.sizes else {
            return unsupported("its weight is not a matrix");
        };
        let rows = count(&x.sizes) / (each * groups);
        let operands = [
            graph.reshape(x, &[rows, each * groups, 1])?,
            graph.reshape(self.weight, &[outputs, each, 1])?,
        ];
        self.convolve(graph, operands, vec![WindowSizes::new(1)], groups)
            .and_then(|own| graph.reshape(own, &[rows, outputs]))
    }
}

/// If the images `x` were padded with zeros, as in models from PyTorch, the `windows` do that instead. It saves a copy.
fn without_pad(
    node: &Node<'_, '_>,
    x: Value,
    windows: Vec<WindowSizes>,
) -> Outcome<(Value, Vec<WindowSizes>)> {
    let zero = f64::from(node.tensor(0)?.zero());
    let Some((Op::Pad { margins, fill, .. }, operands)) = node.producer(x) else {
        return Ok((x, windows));
    };
    let widened = |(axis, window): (usize, &WindowSizes)| {
        let ([before, after], more) = (window.padding_for(x.sizes[axis])?, margins[axis]);
        Some(window.with_uneven_padding(
            before.checked_add(more[0].try_into().ok()?)?,
            after.checked_add(more[1].try_into().ok()?)?,
        ))
    };
    let suits =
        *fill == zero && [margins[0], margins[3]] == [[0; 2]; 2] && count(&operands[0].sizes) > 0;
    Ok(match (1..).zip(&windows).map(widened).collect() {
        Some(own) if suits => (operands[0], own),
        _ => (x, windows),
    })
}

/// A convolution whose weight takes that `order` to be `[outputs, inputs, height, width]`. The options from `field` on are its
/// activation and dilations.
fn convolution(node: &mut Node<'_, '_>, order: &[usize], field: usize) -> Outcome<Value> {
    let ((x, [.., channels]), (_, sizes)) = (node.ranked::<4>(0)?, node.ranked::<4>(1)?);
    let dilation = [node.positive(field + 2, 1)?, node.positive(field + 1, 1)?];
    let (windows, groups) =
        (windows(node, [sizes[1], sizes[2]], dilation)?, channels / sizes[order[1]].max(1));
    let (x, windows) = without_pad(node, x, windows)?;
    let (x, bias, limits) = (node.permute(x, TO_NCHW)?, node.optional(2)?, node.activation(field)?);
    let images = if x.dtype == F32 {
        let operands: Vec<_> =
            [x, float_weight(node, 1, order, order[0])?].into_iter().chain(bias).collect();
        node.op(Op::Conv { windows, groups }, &operands)
            .and_then(|own| node.activate(own, limits))?
    } else {
        let layer = IntegerLayer::of(node, (node.quantization(0)?, order[0]), bias, limits)?;
        node.permute(layer.weight, order)
            .and_then(|weight| layer.convolve(node, [x, weight], windows, groups))?
    };
    node.permute(images, TO_NHWC)
}

pub fn conv(node: &mut Node<'_, '_>) -> Outcome<Value> {
    convolution(node, TO_NCHW, 3)
}

/// The shapes give its depth multiplier, as they do in LiteRT.
pub fn depthwise_conv(node: &mut Node<'_, '_>) -> Outcome<Value> {
    convolution(node, &[3, 0, 1, 2], 4)
}

/// How a transposed convolution spreads its input, along the height and the width.
struct Upsampling {
    is_same: bool,
    strides: [usize; 2],
    output: [usize; 2],
}

/// The operands of these numbers are the images and the bias.
fn transposed(
    node: &mut Node<'_, '_>,
    [images, bias]: [usize; 2],
    upsampling: &Upsampling,
    limits: Limits,
) -> Outcome<Value> {
    let ((x, [batch, height, width, channels]), (_, [_, rows, columns, _])) =
        (node.ranked(images)?, node.ranked(1)?);
    let (bias, input, kernel, Upsampling { strides, output, .. }) =
        (node.optional(bias)?, [height, width], [rows, columns], upsampling);
    need(
        !input.contains(&0) && !kernel.contains(&0) && !output.contains(&0),
        "an image or its weight is empty",
    )?;
    // What the convolution from the output to the input would pad, which this one crops.
    let before = [0, 1].map(|axis| {
        if upsampling.is_same {
            (kernel[axis] - 1).saturating_sub((output[axis] - 1) % strides[axis]) / 2
        } else {
            0
        }
    });
    if x.dtype == F32 {
        let window = |axis: usize| {
            let (full, end) =
                ((input[axis] - 1) * strides[axis] + kernel[axis], before[axis] + output[axis]);
            WindowSizes::new(kernel[axis])
                .with_stride(strides[axis])
                .with_uneven_padding(before[axis], full.saturating_sub(end))
                .with_output_padding(end.saturating_sub(full))
        };
        let operands: Vec<_> =
            [node.permute(x, TO_NCHW)?, float_weight(node, 1, &[3, 0, 1, 2], 0)?]
                .into_iter()
                .chain(bias)
                .collect();
        let images = node
            .op(Op::ConvTranspose { windows: vec![window(0), window(1)], groups: 1 }, &operands)?;
        return node.activate(images, limits).and_then(|own| node.permute(own, TO_NHWC));
    }
    // With zeros between the pixels and the weight turned round, it is a plain convolution.
    let bias = bias
        .map(|bias| node.cast(bias, if x.dtype == I16 { I64 } else { bias.dtype }))
        .transpose()?;
    let layer = IntegerLayer::of(node, (node.quantization(images)?, 0), bias, limits)?;
    let gaps = [0, 0, strides[0] - 1, 0, strides[1] - 1, 0].map(|gap| [0, gap as isize]);
    let x = node
        .reshape(x, &[batch, height, 1, width, 1, channels])
        .and_then(|x| node.pad(x, gaps.into(), layer.zero_points[0]))?;
    let x = node
        .reshape(x, &[batch, height * strides[0], width * strides[1], channels])
        .and_then(|x| node.permute(x, TO_NCHW))?;
    let (mut x, mut weight, mut windows) = (x, node.permute(layer.weight, TO_NCHW)?, Vec::new());
    for axis in 0..2 {
        let (len, end) = (x.sizes[axis + 2], before[axis] + output[axis]);
        (x, weight) = (node.narrow(x, axis + 2, 0, len.min(end))?, node.reverse(weight, axis + 2)?);
        windows.push(
            WindowSizes::new(kernel[axis])
                .with_uneven_padding(kernel[axis] - 1 - before[axis], end.saturating_sub(len)),
        );
    }
    layer.convolve(node, [x, weight], windows, 1).and_then(|own| node.permute(own, TO_NHWC))
}

pub fn transpose_conv(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let [_, height, width, _] = *node.sizes(0)? else {
        return unsupported("its output does not have 4 axes");
    };
    let (is_same, strides) = (
        is_same(node.options().get::<u8>(0)?.into())?,
        [node.positive(2, 0)?, node.positive(1, 0)?],
    );
    transposed(
        node,
        [2, 3],
        &Upsampling { is_same, strides, output: [height, width] },
        node.activation(3)?,
    )
}

/// Its options are a C struct: the padding, where SAME is 1, and the strides along the width and the height.
pub fn transpose_conv_with_bias(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let options: Vec<_> = node
        .operator
        .custom_options
        .as_chunks()
        .0
        .iter()
        .take(4)
        .map(|&own| i32::from_le_bytes(own))
        .collect();
    let (&[padding @ 1..=2, wide @ (1..), high @ (1..)], &[_, height, width, _]) =
        (&*options, &*node.result()?.sizes()?)
    else {
        return unsupported("its options or its output's shape are not known");
    };
    transposed(
        node,
        [0, 2],
        &Upsampling {
            is_same: padding == 1,
            strides: [high as usize, wide as usize],
            output: [height, width],
        },
        UNLIMITED,
    )
}

pub fn fully_connected(node: &mut Node<'_, '_>) -> Outcome<Value> {
    need(node.options().get::<u8>(1)? == 0, "shuffled weights are not supported")?;
    let (x, (_, [outputs, inputs]), bias, limits) =
        (node.input(0)?, node.ranked(1)?, node.optional(2)?, node.activation(0)?);
    let rows = if x.dtype == F32 {
        let bias = bias.map(|bias| node.reshape(bias, &[outputs])).transpose()?;
        let operands = [
            node.reshape(x, &[count(&x.sizes) / inputs.max(1), inputs])?,
            float_weight(node, 1, &[1, 0], 0)?,
        ];
        node.op(Op::MatMul {}, &Vec::from_iter(operands.into_iter().chain(bias)))
            .and_then(|own| node.activate(own, limits))?
    } else {
        IntegerLayer::of(node, (node.quantization(0)?, 0), bias, limits)?.multiply(node, x, 1)?
    };
    if node.options().flag(2)? && !x.sizes.is_empty() {
        node.reshape(rows, &x.sizes.ending_in(&[outputs]))
    } else {
        Ok(rows)
    }
}

pub fn batch_matmul(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (a, b, is_adjoint) = (node.input(0)?, node.input(1)?, node.options().flag(1)?);
    // Both have the terms of each sum on their last axis.
    let (a, columns) = (
        if node.options().flag(0)? { node.transpose(a)? } else { a },
        if is_adjoint { b } else { node.transpose(b)? },
    );
    let ([a_batch @ .., rows, k], [b_batch @ .., outputs, other_k]) = (&*a.sizes, &*columns.sizes)
    else {
        return unsupported("a matrix has fewer than two axes");
    };
    need(k == other_k, "its matrices do not fit each other")?;
    let batch = common_sizes([a_batch, b_batch].into_iter());
    let product = if a.dtype == F32 && b_batch.is_empty() {
        let (order, axis) = if is_adjoint { ([1, 0], 0) } else { ([0, 1], 1) };
        let operands =
            [node.reshape(a, &[count(a_batch) * rows, *k])?, float_weight(node, 1, &order, axis)?];
        node.op(Op::MatMul {}, &operands)?
    } else if a.dtype == I8 && node.is_constant(b) && count(b_batch) == 1 {
        let layer = IntegerLayer::of(
            node,
            (node.quantization(0)?, b_batch.len() + usize::from(!is_adjoint)),
            None,
            UNLIMITED,
        )?;
        IntegerLayer { weight: node.reshape(columns, &[*outputs, *k])?, ..layer }
            .multiply(node, a, 1)?
    } else {
        let columns = if (a.dtype, b.dtype) == (F32, I8) {
            let tensor = node.tensor(1)?;
            numbers(node, b, &tensor)
                .and_then(|b| if is_adjoint { Ok(b) } else { node.transpose(b) })?
        } else {
            columns
        };
        let mut stacked = |x: Value, rows: usize| {
            node.broadcast(x, &[&batch[..], &[rows, *k]].concat()).and_then(|x| {
                if a.dtype == F32 { Ok(x) } else { node.reshape(x, &[count(&batch), rows, *k]) }
            })
        };
        let operands = [stacked(a, *rows)?, stacked(columns, *outputs)?];
        if a.dtype == F32 {
            node.transpose(operands[1])
                .and_then(|rhs| node.op(Op::MatMul {}, &[operands[0], rhs]))?
        } else {
            let ([first, to], second) = (node.ends()?, node.quantization(1)?);
            let (zero_points, multiplier) = (
                [narrow_zero_point(first)?, narrow_zero_point(second)?],
                multiplier(first.scale() * second.scale() / to.scale())?,
            );
            node.tflite(
                TfliteOp::MatMul { zero_points, multiplier, output: to.whole() },
                &operands,
            )?
        }
    };
    node.reshape(product, &[&batch[..], &[*rows, *outputs]].concat())
}
