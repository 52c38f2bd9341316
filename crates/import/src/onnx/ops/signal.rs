//! Fourier transforms. ONNX keeps a complex number's two parts on the last axis.

use shapewise::DType::F32;
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::Transform;

use crate::error::{Outcome, need};
use crate::graph::{count, resolve};
use crate::onnx::convert::Tensor;
use crate::onnx::node::{Node, size};

/// The real part of the first input and any imaginary one, each with `axis` moved to the end, and the order of their axes.
fn parts(node: &Node<'_, '_>, axis: i64) -> Outcome<(Vec<Value>, Axes)> {
    let x = node.at_least(0, 2)?;
    let (last, axis) = (x.sizes.len() - 1, resolve(axis, x.sizes.len())?);
    need(
        axis < last && matches!(x.sizes[last], 1 | 2),
        "its last axis must be one or two parts of a number",
    )?;
    let order: Axes = (0..last).filter(|&own| own != axis).chain([axis]).collect();
    let part = |at| node.permute(node.item(x, last, at)?, &order);
    Ok(((0..x.sizes[last]).map(part).collect::<Outcome<_>>()?, order))
}

/// The parts of the `transform` of those `parts`.
fn transformed(
    node: &Node<'_, '_>,
    parts: &[Value],
    transform: Transform,
    len: usize,
) -> Outcome<Vec<Value>> {
    let x = match (parts, transform) {
        (&[real], Transform::Real) => real,
        // Half of the work, and its symmetry is exact.
        (&[real], Transform::Forward) => {
            let (halves, last) =
                (transformed(node, parts, Transform::Real, len)?, real.sizes.len() - 1);
            let sources = node.list(len, |bin| bin.min(len - bin) as i64)?;
            let signs = node.cast(
                node.list(len, |bin| if 2 * bin > len { -1.0_f32 } else { 1.0 })?,
                real.dtype,
            )?;
            let mirrored = |half| node.op(Op::IndexSelect { axis: last }, &[half, sources]);
            return Ok(vec![mirrored(halves[0])?, node.mul(mirrored(halves[1])?, signs)?]);
        }
        (_, Transform::Real) => {
            return crate::error::unsupported("a one-sided transform needs a real input");
        }
        (&[real], _) => {
            node.op(Op::Complex {}, &[real, node.full(real.dtype, 0.0, &real.sizes)?])?
        }
        _ => node.op(Op::Complex {}, parts)?,
    };
    let y = node.op(Op::Fft { transform, len }, &[x])?;
    match transform {
        Transform::InverseReal => Ok(vec![y]),
        _ => [false, true]
            .into_iter()
            .map(|imaginary| node.op(Op::ComplexPart { imaginary }, &[y]))
            .collect(),
    }
}

fn optional_size(node: &Node<'_, '_>, index: usize) -> Outcome<Option<usize>> {
    node.peek(index).map(|_| size(node.scalar(index)?)).transpose()
}

pub fn dft(node: &Node<'_, '_>) -> Outcome<Value> {
    let axis = match node.opset {
        ..20 => node.int("axis")?.unwrap_or(1),
        _ => node.peek(2).map_or(Ok(-2), |_| node.scalar(2))?,
    };
    let (parts, order) = parts(node, axis)?;
    let (last, given) = (order.len() - 1, parts[0].sizes[order.len() - 1]);
    let transform = match (node.flag("inverse", false)?, node.flag("onesided", false)?) {
        (false, false) => Transform::Forward,
        (true, false) => Transform::Inverse,
        (false, true) => Transform::Real,
        (true, true) => Transform::InverseReal,
    };
    let is_halved = transform == Transform::InverseReal;
    let len = optional_size(node, 1)?.unwrap_or(if is_halved {
        given.saturating_sub(1).saturating_mul(2)
    } else {
        given
    });
    need((1..=1 << 28).contains(&len) && given > 0, "it takes from 1 to 2^28 samples")?;
    let wanted = if is_halved { len / 2 + 1 } else { len };
    let mut margins = vec![[0; 2]; order.len()];
    margins[last][1] = wanted as isize - given as isize;
    let parts = parts
        .iter()
        .map(|&own| node.pad(own, margins.clone(), 0.0))
        .collect::<Outcome<Vec<_>>>()?;
    let parts = transformed(node, &parts, transform, len)?
        .into_iter()
        .map(|own| node.permute(own, &Axes::ranking(&order)));
    node.stack(&parts.collect::<Outcome<Vec<_>>>()?, order.len())
}

pub fn stft(node: &Node<'_, '_>) -> Outcome<Value> {
    let ((_, [_, samples, _]), (parts, _), window) =
        (node.ranked(0)?, parts(node, 1)?, node.optional(2));
    let len = optional_size(node, 3)?.or(window.map(|own| count(&own.sizes))).unwrap_or(samples);
    need(window.is_none_or(|own| *own.sizes == [len]), "its window must be as long as a frame")?;
    let framed = |&part: &Value| {
        let frames = node.op(Op::Frames { len, hop: size(node.scalar(1)?)? }, &[part])?;
        window.map_or(Ok(frames), |window| node.mul(frames, window))
    };
    let transform = if node.flag("onesided", true)? { Transform::Real } else { Transform::Forward };
    node.stack(
        &transformed(
            node,
            &parts.iter().map(framed).collect::<Outcome<Vec<_>>>()?,
            transform,
            len,
        )?,
        3,
    )
}

/// Unlike those of other libraries, its triangles have their corners on bins, and end a step under the upper edge.
pub fn mel_weights(node: &Node<'_, '_>) -> Outcome<Tensor> {
    let [filters, len, rate] = [0, 1, 2].map(|index| size(node.scalar(index)?));
    let (filters, len, rate) = (filters?, len?, rate? as f64);
    let [low, high] = [node.scalar::<f64>(3)?, node.scalar(4)?];
    let bin = |hertz: f64| ((len as f64 + 1.0) * hertz / rate).floor();
    need(
        rate > 0.0 && 0.0 <= low && low <= high && bin(high) <= (len / 2) as f64,
        "its edges must rise from 0 to half of the sample rate",
    )?;
    let [first, last] = [low, high].map(|hertz| 2595.0 * libm::log10(1.0 + hertz / 700.0));
    let corner = |at: usize| {
        bin(700.0
            * (libm::pow(
                10.0,
                (first + (last - first) / (filters as f64 + 2.0) * at as f64) / 2595.0,
            ) - 1.0))
    };
    let weight = |at: usize| {
        let (bin, [start, peak, end]) =
            ((at / filters) as f64, [0, 1, 2].map(|step| corner(at % filters + step)));
        if bin == peak {
            1.0
        } else {
            (if bin < peak { (bin - start) / (peak - start) } else { (end - bin) / (end - peak) })
                .max(0.0)
        }
    };
    let sizes = [len / 2 + 1, filters];
    node.as_type(
        node.reshape(node.list(count(&sizes), weight)?, &sizes)?,
        node.dtype("output_datatype")?.unwrap_or(F32),
    )
}
