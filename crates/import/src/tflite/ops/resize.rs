//! Resizing images.

use shapewise::DType::{F32, U8};
use shapewise::plan::import::{Kind, Op, TfliteOp, Value};
use shapewise::runtime::{Binary, Positions};

use crate::error::{Outcome, need, unsupported};
use crate::graph::Graph;
use crate::tflite::node::Node;

/// Where the outputs lie among the inputs, along one axis.
#[derive(Clone, Copy)]
struct Axis {
    axis: usize,
    input: usize,
    output: usize,
    align_corners: bool,
    half_pixel_centers: bool,
}

impl Axis {
    /// The distance between outputs, as a fraction.
    fn ratio(self) -> [usize; 2] {
        let ends = usize::from(self.align_corners && self.output > 1);
        [self.input - ends, self.output - ends]
    }

    /// Where the output `at` lies, with the first pixel from 0 to 1.
    fn position(self, at: usize) -> f32 {
        let [inputs, outputs] = self.ratio().map(|own| own as f32);
        (at as f32 + if self.half_pixel_centers { 0.5 } else { 0.0 }) * (inputs / outputs)
    }
}

/// The images, with their height and width. The two flags are the options from `field` on.
fn images(node: &mut Node<'_, '_>, field: usize) -> Outcome<(Value, [Axis; 2])> {
    let ((x, sizes), align_corners, half_pixel_centers) =
        (node.ranked::<4>(0)?, node.options().flag(field)?, node.options().flag(field + 1)?);
    let (&[height @ (1..), width @ (1..)], false) = (&*node.sizes(1)?, sizes.contains(&0)) else {
        return unsupported("it needs images, and a positive height and width");
    };
    Ok((
        x,
        [(1, height), (2, width)].map(|(axis, output)| Axis {
            axis,
            input: sizes[axis],
            output,
            align_corners,
            half_pixel_centers,
        }),
    ))
}

pub fn nearest(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, axes) = images(node, 0)?;
    axes.into_iter().try_fold(x, |x, own| {
        let round = if own.align_corners { f32::round } else { f32::floor };
        node.pick(x, own.axis, own.output, |at| {
            (round(own.position(at)) as usize).min(own.input - 1)
        })
    })
}

pub fn bilinear(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let (x, axes) = images(node, 2)?;
    need(
        !(axes[0].align_corners && axes[0].half_pixel_centers),
        "it cannot have both aligned corners and half-pixel centers",
    )?;
    if x.dtype == F32 {
        let Axis { align_corners, half_pixel_centers, .. } = axes[0];
        let resample = |x, Axis { axis, input, output, .. }| {
            let (filter, factor, antialias, transposed) = (Kind::Linear, None, false, false);
            node.op(
                Op::Resample {
                    axis,
                    filter,
                    input,
                    output,
                    factor,
                    align_corners,
                    antialias,
                    transposed,
                },
                &[x],
            )
        };
        // With neither, the positions are TensorFlow 1's, which `Resample` does not have.
        return if align_corners || half_pixel_centers {
            axes.into_iter().try_fold(x, resample)
        } else {
            interpolate(node, x, axes)
        };
    }
    if node.is_unsigned()? {
        let floats = node.cast(x, F32).and_then(|own| node.with_number(Binary::Add, own, 128))?;
        let rounded = interpolate(node, floats, axes)
            .and_then(|own| node.with_number(Binary::Add, own, 0.5))?;
        return node.cast(rounded, U8).and_then(|own| node.held(own));
    }
    need(axes.iter().all(|own| own.input < 1 << 21), "its images are too large")?;
    let positions = axes.map(|own| {
        let [inputs, outputs] = own.ratio();
        let step = ((1024 * inputs + outputs / 2) / outputs) as i32;
        Positions {
            first: if own.half_pixel_centers { step / 2 - 512 } else { 0 },
            step,
            count: own.output,
        }
    });
    node.tflite(TfliteOp::ResizeBilinear { positions }, &[x])
}

/// Weighs the four pixels around each output, with the products and sums in LiteRT's order.
fn interpolate(graph: &mut Graph, x: Value, axes: [Axis; 2]) -> Outcome<Value> {
    let mut terms = Vec::new();
    for corner in [[0, 0], [1, 0], [0, 1], [1, 1]] {
        let (mut term, mut weights) = (x, Vec::new());
        for (own, side) in axes.into_iter().zip(corner) {
            let position = |at| own.position(at) - if own.half_pixel_centers { 0.5 } else { 0.0 };
            let share = |at| position(at) - position(at).floor().max(0.0);
            term = graph.pick(term, own.axis, own.output, |at| {
                ([f32::floor, f32::ceil][side](position(at)) as usize).min(own.input - 1)
            })?;
            let list =
                graph.list(own.output, |at| if side == 0 { 1.0 - share(at) } else { share(at) })?;
            weights.push(graph.reshape(list, &[own.output, 1, 1][..4 - own.axis])?);
        }
        terms.push(
            weights
                .into_iter()
                .try_fold(term, |term, weight| graph.binary(Binary::Mul, term, weight))?,
        );
    }
    terms[1..].iter().try_fold(terms[0], |sum, &term| graph.binary(Binary::Add, sum, term))
}
