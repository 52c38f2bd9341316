//! Resizing and sampling images.

use shapewise::plan::import::{Kind, Op, Value};
use shapewise::runtime::{Filter, GridPadding, Unary};

use super::layout::listed_or_all;
use crate::error::{Outcome, need};
use crate::graph::count;
use crate::onnx::node::{Node, required, sizes};

/// How all axes are resized.
struct Method {
    mode: &'static str,
    coordinates: &'static str,
    rounding: &'static str,
    /// The `a` of Keys' cubic.
    cubic: f64,
    antialias: bool,
    excludes_outside: bool,
    /// What lies outside a region of interest.
    fill: f64,
}

#[derive(Clone, Copy)]
struct Axis {
    axis: usize,
    input: usize,
    output: usize,
    scale: f64,
    region: [f64; 2],
}

impl Method {
    /// Where the output `at` lies among the inputs.
    fn position(
        &self,
        Axis { input, output, scale, region: [start, end], .. }: Axis,
        at: usize,
    ) -> f64 {
        let (at, last, input) = (at as f64, output as f64 - 1.0, input as f64);
        match self.coordinates {
            "pytorch_half_pixel" | "align_corners" if output == 1 => 0.0,
            "align_corners" => at * (input - 1.0) / last,
            "asymmetric" => at / scale,
            "tf_half_pixel_for_nn" => (at + 0.5) / scale,
            "tf_crop_and_resize" => {
                (input - 1.0) * (start + (end - start) * if output == 1 { 0.5 } else { at / last })
            }
            "half_pixel_symmetric" => {
                (input - output as f64 / scale) / 2.0 + (at + 0.5) / scale - 0.5
            }
            _ => (at + 0.5) / scale - 0.5,
        }
    }

    fn nearest(&self, own: Axis, at: usize) -> usize {
        // Runtimes compute in `f32`, where a position that is meant to be whole or a tie is.
        let position = f64::from(self.position(own, at) as f32);
        let index = match self.rounding {
            "floor" => position.floor(),
            "ceil" => position.ceil(),
            "round_prefer_ceil" => (position + 0.5).floor(),
            _ => (position - 0.5).ceil(),
        };
        (index as usize).min(own.input - 1)
    }

    fn weight(&self, distance: f64) -> f64 {
        let (x, a) = (distance.abs(), self.cubic);
        match self.mode {
            "linear" => (1.0 - x).max(0.0),
            _ if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            _ if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 0.0,
        }
    }

    /// The step that resizes as PyTorch does, if that is the same.
    fn as_step(&self, own @ Axis { axis, input, output, scale, .. }: Axis) -> Option<Op> {
        let align_corners = self.coordinates == "align_corners";
        let is_centred = matches!(self.coordinates, "half_pixel" | "pytorch_half_pixel")
            && output > 1
            && (scale * input as f64 - output as f64).abs() < 1e-9;
        let filter = match self.mode {
            "nearest"
                if output.is_multiple_of(input)
                    && (0..output).all(|at| self.nearest(own, at) == at / (output / input)) =>
            {
                Kind::Nearest
            }
            "nearest" => return None,
            _ if !(align_corners || is_centred) || self.antialias && scale < 1.0 => return None,
            "linear" => Kind::Linear,
            _ if self.cubic == -0.75 && !self.excludes_outside => Kind::Cubic,
            _ => return None,
        };
        let align_corners = align_corners && self.mode != "nearest";
        Some(Op::Resample {
            axis,
            filter,
            input,
            output,
            factor: None,
            align_corners,
            antialias: false,
            transposed: false,
        })
    }

    /// A weighted sum of gathered pixels.
    fn interpolate(
        &self,
        node: &Node<'_, '_>,
        x: Value,
        own @ Axis { axis, input, output, .. }: Axis,
    ) -> Outcome<Value> {
        let stretch = if self.antialias { own.scale.min(1.0) } else { 1.0 };
        let radius = (if self.mode == "linear" { 1.0 } else { 2.0 } / stretch).ceil();
        let taps = (2.0 * radius) as usize;
        node.graph().spend(count(&[output, taps, 32]))?;
        let source =
            |at: usize, tap: usize| self.position(own, at).floor() - radius + 1.0 + tap as f64;
        let weight = |at, tap| match source(at, tap) {
            outside if self.excludes_outside && !(0.0..input as f64).contains(&outside) => 0.0,
            inside => self.weight((inside - self.position(own, at)) * stretch),
        };
        let totals =
            Vec::from_iter((0..output).map(|at| (0..taps).map(|tap| weight(at, tap)).sum::<f64>()));
        let term = |tap| {
            let weights =
                node.cast(node.list(output, |at| weight(at, tap) / totals[at])?, x.dtype)?;
            node.mul(
                node.pick(x, axis, output, |at| (source(at, tap) as usize).min(input - 1))?,
                node.along(weights, axis, x.sizes.len())?,
            )
        };
        (1..taps).try_fold(term(0)?, |sum, tap| node.add(sum, term(tap)?))
    }

    fn resize(&self, node: &Node<'_, '_>, mut x: Value, axes: &[Axis]) -> Outcome<Value> {
        need(
            x.dtype.is_float() || self.mode == "nearest",
            "runtimes do not agree on how interpolated integers are rounded",
        )?;
        for &own in axes {
            need(
                own.input > 0 && own.output > 0 && own.scale > 0.0 && own.scale.is_finite(),
                "a size or a scale is not positive",
            )?;
            node.graph().spend(own.output.saturating_mul(8))?;
            let is_whole = (own.scale * own.input as f64 - own.output as f64).abs() < 1e-4;
            need(
                is_whole || self.coordinates != "align_corners",
                "runtimes do not agree on `align_corners` with a scale that gives no whole size",
            )?;
            if own.input == own.output
                && (0..own.output).all(|at| self.position(own, at) == at as f64)
            {
                continue;
            }
            x = match self.as_step(own).filter(|_| x.dtype.is_float()) {
                Some(step) => node.op(step, &[x])?,
                None if self.mode == "nearest" => {
                    node.pick(x, own.axis, own.output, |at| self.nearest(own, at))?
                }
                None => self.interpolate(node, x, own)?,
            };
        }
        for &own in axes.iter().filter(|_| self.coordinates == "tf_crop_and_resize") {
            let inside = node.list(own.output, |at| {
                (0.0..=own.input as f32 - 1.0).contains(&(self.position(own, at) as f32))
            })?;
            x = node.select(node.along(inside, own.axis, x.sizes.len())?, x, self.fill)?;
        }
        Ok(x)
    }
}

fn scaled(x: Value, axis: usize, scale: f32) -> Axis {
    let input = x.sizes[axis];
    Axis {
        axis,
        input,
        output: (input as f32 * scale) as usize,
        scale: scale.into(),
        region: [0.0, 1.0],
    }
}

/// `Upsample`, and `Resize` of opset 10.
pub fn upsample(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, mode) = (node.input(0)?, node.choice("mode", &["nearest", "linear"])?);
    let scales = if node.opset < 9 {
        required("scales", node.floats("scales")?)?
    } else {
        node.constant(1)?
    };
    need(scales.len() == x.sizes.len(), "it needs a scale for each axis")?;
    scales.iter().enumerate().try_fold(x, |x, (axis, &scale)| {
        // As ONNX Runtime has it. The specification is silent.
        let rounding = if scale < 1.0 { "ceil" } else { "floor" };
        let method = Method {
            mode,
            coordinates: "asymmetric",
            rounding,
            cubic: 0.0,
            antialias: false,
            excludes_outside: false,
            fill: 0.0,
        };
        method.resize(node, x, &[scaled(x, axis, scale)])
    })
}

pub fn resize(node: &Node<'_, '_>) -> Outcome<Value> {
    const COORDINATES: &[&str] = &[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ];
    if node.opset < 11 {
        return upsample(node);
    }
    let method = Method {
        mode: node.choice("mode", &["nearest", "linear", "cubic"])?,
        coordinates: node.choice("coordinate_transformation_mode", COORDINATES)?,
        rounding: node.choice(
            "nearest_mode",
            &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
        )?,
        cubic: node.float("cubic_coeff_a", -0.75)?,
        antialias: node.flag("antialias", false)?,
        excludes_outside: node.flag("exclude_outside", false)?,
        fill: node.float("extrapolation_value", 0.0)?,
    };
    let (x, policy) = (
        node.input(0)?,
        node.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?,
    );
    let along = listed_or_all(node.ints("axes")?, x.sizes.len())?;
    let (scales, outputs) = (
        node.optional_constant::<f32>(2)?.unwrap_or_default(),
        sizes(node.optional_constant(3)?.unwrap_or_default())?,
    );
    need(
        scales.len() + outputs.len() == along.len() && (scales.is_empty() || outputs.is_empty()),
        "it needs a scale or else a size for each axis",
    )?;
    let ratios =
        || along.iter().zip(&outputs).map(|(&axis, &output)| output as f64 / x.sizes[axis] as f64);
    let common = match policy {
        "stretch" => None,
        "not_larger" => ratios().reduce(f64::min),
        _ => ratios().reduce(f64::max),
    };
    let sized = along.iter().zip(ratios()).map(|(&axis, ratio)| {
        let scale = common.unwrap_or(ratio);
        Axis {
            output: (scale * x.sizes[axis] as f64).round() as usize,
            scale,
            ..scaled(x, axis, 1.0)
        }
    });
    let mut axes = Vec::from_iter(
        along.iter().zip(scales).map(|(&axis, scale)| scaled(x, axis, scale)).chain(sized),
    );
    if node.optional(1).is_some() && method.coordinates == "tf_crop_and_resize" {
        let region = node.constant::<f64>(1)?;
        need(
            region.len() == 2 * axes.len() && !outputs.is_empty(),
            "a region of interest needs two numbers and a size for each axis",
        )?;
        (0..axes.len()).for_each(|at| axes[at].region = [region[at], region[at + along.len()]]);
    }
    method.resize(node, x, &axes)
}

pub fn grid_sample(node: &Node<'_, '_>) -> Outcome<Value> {
    let filter =
        match node.choice("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
            "nearest" => Filter::Nearest,
            "cubic" | "bicubic" => Filter::Cubic,
            _ => Filter::Linear,
        };
    let padding = match node.choice("padding_mode", &["zeros", "border", "reflection"])? {
        "zeros" => GridPadding::Zeros,
        "border" => GridPadding::Border,
        _ => GridPadding::Reflection,
    };
    let (x, align_corners) = (node.at_least(0, 3)?, node.flag("align_corners", false)?);
    let mut grid = node.cast(node.input(1)?, x.dtype)?;
    // ONNX rounds before it reflects, and so breaks ties the other way.
    if (filter, padding) == (Filter::Nearest, GridPadding::Reflection) {
        let last = x.sizes.len() - 1;
        let sizes = node.cast(node.list(last - 1, |at| x.sizes[last - at] as f64)?, x.dtype)?;
        let (span, start) =
            if align_corners { (node.max(node.sub(sizes, 1.0)?, 1.0)?, 0.0) } else { (sizes, 1.0) };
        let pixels = node.unary(
            Unary::Round,
            node.div(node.sub(node.mul(node.add(grid, 1.0)?, span)?, start)?, 2.0)?,
        )?;
        grid = node.sub(node.div(node.add(node.mul(pixels, 2.0)?, start)?, span)?, 1.0)?;
    }
    node.op(Op::GridSample { filter, padding, align_corners }, &[x, grid])
}

pub fn affine_grid(node: &Node<'_, '_>) -> Outcome<Value> {
    let ((matrices, [batch, rank, _]), wanted, aligns) =
        (node.ranked(0)?, sizes(node.constant(1)?)?, node.flag("align_corners", false)?);
    need(matches!(rank, 2 | 3) && wanted.len() == rank + 2, "its matrices do not fit its size")?;
    let spatial = &wanted[2..];
    let coordinate = |axis: usize| {
        let size = spatial[axis] as f64;
        let line = node.list(spatial[axis], |at| {
            (2.0 * at as f64 + 1.0 - size) / (size - f64::from(aligns)).max(1.0)
        })?;
        node.broadcast(node.along(node.cast(line, matrices.dtype)?, axis, rank)?, spatial)
    };
    let parts: Vec<_> = (0..rank)
        .rev()
        .map(coordinate)
        .chain([node.full(matrices.dtype, 1.0, spatial)])
        .collect::<Outcome<_>>()?;
    let points = node.reshape(node.stack(&parts, rank)?, &[count(spatial), rank + 1])?;
    node.reshape(
        node.matmul(points, node.transpose(matrices)?, None)?,
        &[&[batch], spatial, &[rank]].concat(),
    )
}
