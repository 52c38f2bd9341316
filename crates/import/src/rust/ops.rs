//! The nodes that become calls on tensors.

use shapewise::DType;
use shapewise::plan::import::{Kind, Op};
use shapewise::runtime::{Binary, Reduction, Running, Surround, Transform, Unary};

use super::layers::windows_value;
use super::lift::{LARGEST, Lifter};
use super::sizes::{Dim, Leaf, Type};
use super::text;
use crate::error::{Outcome, need, unsupported};
use crate::onnx::step_name;

impl Lifter<'_> {
    fn operands(&mut self, at: usize) -> Outcome<Vec<usize>> {
        self.net.nodes[at].inputs.iter().map(|&own| self.exact(own)).collect()
    }

    /// The node at `at` as a number in the code, if it is one.
    fn scalar(&self, at: usize) -> Option<String> {
        let dtype = self.net.nodes[at].ty.dtype;
        match self.net.nodes[self.net.source(at)].leaf? {
            Leaf::Number(own) => Some(text::literal(own, dtype)),
            Leaf::Size(own) => Some(text::size_as(own, dtype)),
            _ => None,
        }
    }

    /// An elementwise `template`, whose operands after the first `tensors` may be numbers.
    fn elementwise(&mut self, at: usize, template: &str, tensors: usize) -> Outcome<usize> {
        let (node, mut code, mut inputs) = (&self.net.nodes[at], template.to_owned(), Vec::new());
        for (place, &input) in node.inputs.iter().enumerate() {
            let operand = match self.scalar(input).filter(|_| place >= tensors) {
                Some(number) => number,
                None => {
                    inputs.push(self.exact(input)?);
                    format!(
                        "{}{}",
                        if template.starts_with('@') && place == 0 { "" } else { "$" },
                        inputs.len() - 1
                    )
                }
            };
            code = code.replace(&format!("{{{place}}}"), &operand);
        }
        Ok(self.pointwise(code, &inputs, &node.ty))
    }

    /// A sum that is then divided by its number of terms.
    fn mean(&mut self, at: usize) -> Outcome<Option<usize>> {
        let (net, node) = (self.net, &self.net.nodes[at]);
        let Some(&Op::Reduce { reduction: Reduction::Sum, axes }) = net.op(node.inputs[0]) else {
            return Ok(None);
        };
        let source = net.nodes[node.inputs[0]].inputs[0];
        let terms =
            Dim::product(&Vec::from_iter(axes.iter().map(|&axis| net.nodes[source].ty.dims[axis])));
        let divisor = net.nodes[net.source(node.inputs[1])].leaf;
        if divisor != Some(Leaf::Size(terms))
            && divisor != terms.number().map(|own| Leaf::Number(own as f64))
            || divisor.is_none()
        {
            return Ok(None);
        }
        self.reduction(at, source, "mean", &axes).map(Some)
    }

    /// It drops its axes if all that read it reshape it.
    fn reduction(
        &mut self,
        at: usize,
        source: usize,
        name: &str,
        axes: &[usize],
    ) -> Outcome<usize> {
        let (net, node) = (self.net, &self.net.nodes[at]);
        let (x, keeps) = (
            self.exact(source)?,
            !node.readers.iter().all(|&own| matches!(net.op(own), Some(Op::Reshape { .. }))),
        );
        let dims = node
            .ty
            .dims
            .iter()
            .enumerate()
            .filter(|(axis, _)| keeps || !axes.contains(axis))
            .map(|(_, &dim)| dim)
            .collect();
        let keep = if keeps { "_keep" } else { "" };
        let code = match axes {
            [axis] => format!("@0.{name}_axis{keep}::<{axis}>()"),
            _ => format!("@0.{name}_axes{keep}::<axes![{}]>()", text::list(axes)),
        };
        let own = self.push(code, &[x], &Type { dims, ..node.ty.clone() });
        if keeps && axes.iter().copied().eq(2..node.ty.dims.len()) {
            self.statements[own].strides = Some(vec![0; axes.len()]);
        }
        Ok(own)
    }

    fn binary(&mut self, at: usize, function: Binary) -> Outcome<usize> {
        use Binary::*;
        let (net, node) = (self.net, &self.net.nodes[at]);
        if let Some(mean) = (function == Div).then(|| self.mean(at)).transpose()?.flatten() {
            return Ok(mean);
        }
        let numbers = [0, 1].map(|side| self.scalar(node.inputs[side]));
        let (template, broadcasting) = match function {
            Add => ("{0} + {1}", Some("add")),
            Sub => ("{0} - {1}", Some("sub")),
            Mul => ("{0} * {1}", Some("mul")),
            Div => ("{0} / {1}", Some("div")),
            Maximum => ("{0}.maximum({1})", Some("maximum")),
            Minimum => ("{0}.minimum({1})", Some("minimum")),
            AtLeast => ("{0}.clamp_min({1})", None),
            AtMost => ("{0}.clamp_max({1})", None),
            Pow => ("{0}.pow({1})", None),
            Leak if net.number(node.inputs[1]).is_some_and(f64::is_finite) => {
                let (x, slope) =
                    (self.exact(node.inputs[0])?, numbers[1].as_deref().unwrap_or_default());
                return Ok(self.pointwise(
                    format!("$0.leaky_relu({})", slope.trim_end_matches("_f32")),
                    &[x],
                    &node.ty,
                ));
            }
            Leak => ("{0}.prelu({1})", None),
            LogAddExp => ("{0}.log_add_exp({1})", None),
            _ => return unsupported("no typed op stands for it"),
        };
        let is_thin = |&own: &usize| {
            net.thin(own) != own
                || net.is_fixed(own)
                    && net.graph.distinct_sizes(net.nodes[own].value)
                        != Some(net.nodes[own].value.sizes)
        };
        let full = node.inputs.iter().filter(|own| !is_thin(own)).count();
        match (broadcasting, &numbers) {
            (Some(_), [Some(number), None]) if matches!(function, Add | Mul) => {
                let x = self.exact(node.inputs[1])?;
                Ok(self.pointwise(
                    template.replace("{0}", "$0").replace("{1}", number),
                    &[x],
                    &node.ty,
                ))
            }
            (Some(name), [None, None])
                if full == 1 && !node.ty.dims.iter().any(|own| own.is_dyn()) =>
            {
                let inputs = [self.thin(node.inputs[0])?, self.thin(node.inputs[1])?];
                Ok(self.pointwise(format!("@0.broadcast_{name}(%1)"), &inputs, &node.ty))
            }
            _ => self.elementwise(at, template, 1),
        }
    }

    fn permute(&mut self, at: usize, order: &[usize]) -> Outcome<usize> {
        let (node, rank) = (&self.net.nodes[at], order.len());
        let (moved, loose) = (
            Vec::from_iter((0..rank).filter(|&axis| order[axis] != axis)),
            self.loose(node.inputs[0])?,
        );
        if let ([batch @ .., heads, steps, width], true) =
            (&*node.ty.dims, rank >= 3 && moved == [rank - 3, rank - 2])
            && let Some(all) =
                Dim::product(&[*heads, *width]).number().filter(|&own| own <= LARGEST)
            && self.statements[loose].ty.dims == [batch, &[*steps, Dim::of(all)]].concat()
        {
            return Ok(self.push(
                format!("@0.split_heads::<{}>()", heads.factor),
                &[loose],
                &node.ty,
            ));
        }
        let (x, code) = match *moved {
            [a, b] => (self.exact(node.inputs[0])?, format!("@0.transpose::<{a}, {b}>()")),
            _ => (
                self.exact(node.inputs[0])?,
                format!("@0.permute::<axes![{}]>()", text::list(order)),
            ),
        };
        Ok(self.push(code, &[x], &node.ty))
    }

    fn narrow(&mut self, at: usize, axis: usize, start: usize) -> Outcome<usize> {
        let (net, node) = (self.net, &self.net.nodes[at]);
        let (loose, whole, len) =
            (self.loose(node.inputs[0])?, &net.nodes[node.inputs[0]], node.ty.dims[axis]);
        // An LSTM whose memory nothing reads has given only this.
        if self.statements[loose].ty == node.ty {
            return Ok(loose);
        }
        let Some(Op::Narrow { start: other, .. }) = node.other else {
            unreachable!("the graphs have the same ops")
        };
        let from_end = whole.value.sizes[axis] - start;
        let start = match Dim::fitting([start, other], net.probe) {
            Some(start) => text::size(start),
            None if Dim::fitting([start + from_end, other + from_end], net.probe)
                == Some(whole.ty.dims[axis]) =>
            {
                format!("{} - {from_end}", text::size(whole.ty.dims[axis]))
            }
            None => return unsupported("where it starts depends on the open sizes"),
        };
        let x = self.exact(node.inputs[0])?;
        Ok(match len.number().filter(|_| whole.ty.dims[axis].names == 0) {
            Some(1)
                if node
                    .readers
                    .iter()
                    .all(|&own| matches!(net.op(own), Some(Op::Reshape { .. }))) =>
            {
                let dims = [&node.ty.dims[..axis], &node.ty.dims[axis + 1..]].concat();
                self.push(
                    format!("@0.select::<{axis}>({start})"),
                    &[x],
                    &Type { dims, ..node.ty.clone() },
                )
            }
            Some(len) => self.push(format!("@0.narrow::<{axis}, {len}>({start})"), &[x], &node.ty),
            None => self.dynamic(
                &format!("@0.as_dyn().narrow({axis}, {start}, {})", text::size(len)),
                &[x],
                &node.ty,
            ),
        })
    }

    fn attention(&mut self, at: usize, scale: f64, causal: bool) -> Outcome<usize> {
        let node = &self.net.nodes[at];
        let (mut inputs, dims) = (Vec::new(), &self.net.nodes[node.inputs[0]].ty.dims);
        for &own in &node.inputs[..3] {
            inputs.push(self.exact(own)?);
        }
        let mut mask = format!("AttentionMask::{}()", if causal { "causal" } else { "default" });
        if let Some(&bias) = node.inputs.get(3) {
            let thin = self.thin(bias)?;
            let own = &self.statements[thin].ty.dims;
            inputs.push(
                self.reshaped(thin, &[&vec![Dim::of(1); dims.len() - own.len()][..], own].concat()),
            );
            mask += ".adding(@3.as_dyn())";
        }
        let is_usual = (scale * (dims[dims.len() - 1].factor as f64).sqrt() - 1.0).abs() < 1e-6
            && dims[dims.len() - 1].names == 0;
        let scale = if is_usual {
            "None".to_owned()
        } else {
            format!("Some({})", text::literal(scale, DType::F64))
        };
        Ok(match dims[..dims.len() - 2].last().is_none_or(|heads| heads.names == 0) {
            true => self.push(format!("@0.attention(%1, %2, &{mask}, {scale})"), &inputs, &node.ty),
            false => self.dynamic(
                &format!("@0.as_dyn().attention(@1.as_dyn(), @2.as_dyn(), &{mask}, {scale})"),
                &inputs,
                &node.ty,
            ),
        })
    }

    /// The call on `DynTensor`s that does `op`, whose operands are `@0`, `@1` and so on.
    fn dynamic_call(&self, at: usize, op: &Op) -> Outcome<String> {
        let node = &self.net.nodes[at];
        let bias = if node.inputs.len() > 2 { "Some(@2.as_dyn())" } else { "None" };
        let interpolation = |name: &str, aligns: bool| {
            format!(
                "Interpolation::{name}{}",
                if aligns { ".with_align_corners(true)" } else { "" }
            )
        };
        let call = match *op {
            Op::Concat { axis } => {
                return Ok(format!(
                    "DynTensor::concat([{}], {axis})",
                    text::list((0..node.inputs.len()).map(|at| format!("@{at}.as_dyn()")))
                ));
            }
            Op::StepBy { axis, step } => format!("step_by({axis}, {step})"),
            Op::Pad { ref margins, mode, fill } => {
                let mode = match mode {
                    Surround::Fill => format!("Constant({})", text::literal(fill, DType::F64)),
                    other => format!("{other:?}"),
                };
                let margins = margins
                    .iter()
                    .enumerate()
                    .skip_while(|(at, own)| **own == [0; 2] && at + 1 < margins.len());
                format!(
                    "pad(&[{}], PadMode::{mode})",
                    text::list(margins.map(|(_, [before, after])| format!("({before}, {after})")))
                )
            }
            Op::Frames { len, hop } => format!("frames({len}, {hop})"),
            Op::Fft { transform, len } => match transform {
                Transform::Forward => "fft(-1)".to_owned(),
                Transform::Inverse => "ifft(-1)".to_owned(),
                Transform::Real => "rfft(-1)".to_owned(),
                Transform::InverseReal => format!("irfft(-1, {len})"),
            },
            Op::PixelShuffle { factor } => format!("pixel_shuffle({factor})"),
            Op::PixelUnshuffle { factor } => format!("pixel_unshuffle({factor})"),
            Op::IndexSelect { axis } => format!("index_select({axis}, @1.as_dyn())"),
            Op::Gather { axis } => format!("gather({axis}, @1.as_dyn())"),
            Op::Scatter { axis, add } => format!(
                "scatter{}({axis}, @1.as_dyn(), @2.as_dyn())",
                if add { "_add" } else { "" }
            ),
            Op::Conv { ref windows, groups } => {
                format!("conv(@1.as_dyn(), {bias}, {}, {groups})", windows_value(windows))
            }
            Op::ConvTranspose { ref windows, groups } => {
                format!("conv_transpose(@1.as_dyn(), {bias}, {}, {groups})", windows_value(windows))
            }
            Op::MaxPool { ref windows } => format!("max_pool({})", windows_value(windows)),
            Op::AvgPool { ref windows, divisor } => {
                format!("avg_pool_with({}, Divisor::{divisor:?})", windows_value(windows))
            }
            Op::Resample {
                axis,
                filter,
                factor: None,
                align_corners,
                antialias: false,
                transposed: false,
                ..
            } => {
                let name = match filter {
                    Kind::NearestExact => "NEAREST_EXACT".to_owned(),
                    other => format!("{other:?}").to_uppercase(),
                };
                let extents = |dims: &[Dim]| {
                    text::list(dims.iter().map(|&own| format!("Extent::Size({})", text::size(own))))
                };
                let call = |dims| {
                    format!(
                        "interpolate(&[{}], {})",
                        extents(dims),
                        interpolation(&name, align_corners)
                    )
                };
                match &*node.ty.dims {
                    [_, _, spatial @ ..] if axis >= 2 && spatial.len() <= 3 => call(spatial),
                    // The channels are last.
                    &[_, height, width, _] if axis == 1 => format!(
                        "transpose(1, 3).and_then(|x| x.{}?.transpose(1, 3))",
                        call(&[width, height])
                    ),
                    _ => return unsupported("it resizes an axis that is not spatial"),
                }
            }
            Op::GridSample { filter, padding, align_corners } => {
                let name = format!("{filter:?}").to_uppercase();
                format!(
                    "grid_sample(@1.as_dyn(), {}, GridPadding::{padding:?})",
                    interpolation(&name, align_corners)
                )
            }
            Op::Tflite { .. } | Op::Quantize { .. } | Op::Dequantize {} => {
                return unsupported("only a float model can be written as Rust");
            }
            _ => return unsupported("no typed op stands for it"),
        };
        Ok(format!("@0.as_dyn().{call}"))
    }

    /// The statement of the node at `at`.
    pub fn op(&mut self, at: usize) -> Outcome<usize> {
        let (net, node) = (self.net, &self.net.nodes[at]);
        let step = node.step.as_ref().expect("it has a step");
        let follows_sizes = matches!(step.op, Op::Narrow { .. } | Op::Resample { .. });
        need(
            follows_sizes || format!("{:?}", Some(&step.op)) == format!("{:?}", node.other),
            "its settings depend on the open sizes",
        )?;
        let is_small = |axis: usize| {
            node.inputs.iter().chain([&at]).all(|&own| {
                net.nodes[own].ty.dims[axis].number().is_some_and(|size| size <= LARGEST)
            })
        };
        let code = match step.op {
            Op::Unary { function: Unary::Negate } => return self.elementwise(at, "-{0}", 1),
            Op::Unary { function: Unary::ExpM1 } => return self.elementwise(at, "{0}.exp_m1()", 1),
            Op::Unary { function } => {
                return self.elementwise(
                    at,
                    &format!("{{0}}.{}()", step_name(&format!("{function:?}"))),
                    1,
                );
            }
            Op::Binary { function } => return self.binary(at, function),
            Op::Compare { comparison } => {
                return self.elementwise(
                    at,
                    &format!("@{{0}}.{}({{1}})", step_name(&format!("{comparison:?}"))),
                    1,
                );
            }
            Op::Select {}
                if node.ty.dtype == DType::Bool && net.number(node.inputs[2]) == Some(0.0) =>
            {
                return self.elementwise(at, "{0} & {1}", 2);
            }
            Op::Select {} => return self.elementwise(at, "@{0}.choose({1}, {2})", 1),
            Op::Cast { to } => return self.elementwise(at, &format!("@{{0}}.cast::<{to}>()"), 1),
            Op::Complex {} => "@0.complex(%1)".to_owned(),
            Op::ComplexPart { imaginary } => {
                format!("@0.{}()", if imaginary { "imag" } else { "real" })
            }
            Op::Permute { order } => return self.permute(at, &order),
            Op::Narrow { axis, start, .. } => return self.narrow(at, axis, start),
            Op::Attention { scale, causal } => return self.attention(at, scale, causal),
            Op::Reduce { reduction, axes } => {
                let name = if reduction == Reduction::Product {
                    "prod".to_owned()
                } else {
                    step_name(&format!("{reduction:?}"))
                };
                return self.reduction(at, node.inputs[0], &name, &axes);
            }
            Op::ArgReduce { reduction, axis } => {
                return self.reduction(
                    at,
                    node.inputs[0],
                    if reduction == Reduction::Max { "argmax" } else { "argmin" },
                    &[axis],
                );
            }
            Op::Softmax { log, axis } => {
                format!("$0.{}softmax::<{axis}>()", if log { "log_" } else { "" })
            }
            Op::Scan { running: running @ (Running::Sum | Running::Product), reversed, axis } => {
                let flip = if reversed { format!(".flip::<{axis}>()") } else { String::new() };
                format!(
                    "@0{flip}.cum{}::<{axis}>(){flip}",
                    if running == Running::Sum { "sum" } else { "prod" }
                )
            }
            Op::ArgSort { axis, descending, .. } => format!(
                "@0.argsort::<{axis}>(SortOrder::{})",
                if descending { "Descending" } else { "Ascending" }
            ),
            Op::MatMul {} => format!(
                "@0.matmul(%1){}",
                if node.inputs.len() > 2 { ".broadcast_add(%2)" } else { "" }
            ),
            Op::Concat { axis } if (2..=4).contains(&node.inputs.len()) && is_small(axis) => {
                format!(
                    "({}).concat::<{axis}>()",
                    text::list((0..node.inputs.len()).map(|at| format!("%{at}")))
                )
            }
            ref other => {
                let (call, inputs) = (self.dynamic_call(at, other)?, self.operands(at)?);
                return Ok(self.dynamic(&call, &inputs, &node.ty));
            }
        };
        let inputs = self.operands(at)?;
        Ok(self.push(code, &inputs, &node.ty))
    }
}
