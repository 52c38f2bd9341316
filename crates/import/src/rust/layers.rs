//! The nodes that become layers.

use shapewise::plan::import::{Op, Value};
use shapewise::runtime::{Binary, Cell, Comparison, Divisor};
use shapewise::shape::WindowSizes;
use shapewise::{DType, DynTensor};

use super::lift::{LARGEST, Lifter, Stored};
use super::modules::Field;
use super::sizes::{Dim, Type};
use super::text;
use crate::error::{Outcome, need};
use crate::graph::count;

/// A setting of a window: one number if all axes have it, and nothing if that is the `default`.
fn setting(
    name: &str,
    windows: &[WindowSizes],
    default: impl Fn(&WindowSizes) -> String,
    value: impl Fn(&WindowSizes) -> String,
) -> String {
    let each = Vec::from_iter(windows.iter().map(&value));
    match () {
        () if windows.iter().all(|own| value(own) == default(own)) => String::new(),
        () if each.iter().all(|own| *own == each[0]) => format!(", {name} = {}", each[0]),
        () => format!(", {name} = ({})", each.join(", ")),
    }
}

/// The settings of `layer!`, each after a comma.
fn settings(windows: &[WindowSizes], is_pool: bool) -> String {
    let padding = |own: &WindowSizes| match own.padding {
        None => "\"same\"".to_owned(),
        Some([before, after]) if before == after => before.to_string(),
        Some(uneven) => format!("{uneven:?}"),
    };
    let all = [
        setting("kernel_size", windows, |_| String::new(), |own| own.kernel.to_string()),
        setting(
            "stride",
            windows,
            |own| if is_pool { own.kernel } else { 1 }.to_string(),
            |own| own.stride.to_string(),
        ),
        setting("padding", windows, |_| "0".to_owned(), padding),
        setting(
            "output_padding",
            windows,
            |_| "0".to_owned(),
            |own| own.output_padding.to_string(),
        ),
        setting("dilation", windows, |_| "1".to_owned(), |own| own.dilation.to_string()),
        setting(
            "ceil_mode",
            &windows[..1],
            |_| "false".to_owned(),
            |own| own.ceil_mode.to_string(),
        ),
    ];
    all.concat()
}

fn flag(name: &str, is_on: bool) -> String {
    if is_on { String::new() } else { format!(", {name} = false") }
}

fn whole(value: Value) -> Stored {
    Stored::Part { value, part: value.sizes, sizes: value.sizes.to_vec() }
}

/// An `eps` that is not the layer's own.
fn eps(own: f64, default: Option<f32>) -> String {
    if Some(own as f32) == default { String::new() } else { format!("eps = {:e}", own as f32) }
}

impl Lifter<'_> {
    fn floats(&self, value: Value) -> Outcome<DynTensor> {
        let bytes = self.net.graph.bytes(value, value.sizes)?;
        Ok(DynTensor::from_vec(
            &value.sizes,
            bytes.as_chunks().0.iter().map(|&own| f32::from_le_bytes(own)).collect(),
        )?)
    }

    /// The indices at `at`, without the ops that let them count from the end. An `Embedding` refuses those that do.
    fn indices(&self, at: usize) -> usize {
        let (net, source) = (self.net, self.net.source(at));
        let is_wrapped = matches!((net.op(source), &*net.nodes[source].inputs), (Some(Op::Select {}), &[mask, wrapped, plain])
            if matches!(net.op(mask), Some(Op::Compare { comparison: Comparison::Lt })) && net.nodes[mask].inputs[0] == plain
                && net.number(net.nodes[mask].inputs[1]) == Some(0.0) && net.nodes[wrapped].inputs.first() == Some(&plain));
        let is_broadcast =
            count(&net.nodes[source].value.sizes) != count(&net.nodes[at].value.sizes);
        if is_wrapped
            && !is_broadcast
            && net.nodes[source].step.as_ref().is_some_and(|own| {
                own.path == net.nodes[at].step.as_ref().map_or("", |own| &own.path)
            })
        {
            net.nodes[source].inputs[2]
        } else {
            at
        }
    }

    /// The matrix at `at`, with the axes that its rows were made of.
    fn rows(&mut self, at: usize) -> Outcome<usize> {
        let (own, matrix) = (self.loose(at)?, &self.net.nodes[at].ty.dims);
        let dims = self.statements[own].ty.dims.clone();
        let kept = (1..dims.len()).rev().find(|&len| {
            Dim::product(&dims[..len]) == matrix[0] && Dim::product(&dims[len..]) == matrix[1]
        });
        Ok(self.reshaped(
            own,
            &kept
                .filter(|&len| len + 1 == dims.len() || matrix[0].names != 0 || len > 1)
                .map_or(matrix.clone(), |len| [&dims[..len], &matrix[1..]].concat()),
        ))
    }

    /// A statement that calls a new field on `x`, and gives it a last axis of `width`.
    fn on_rows(
        &mut self,
        x: usize,
        width: usize,
        field: Field,
        weight: Option<Value>,
        weights: Vec<(&str, Stored)>,
    ) -> usize {
        let mut ty = self.statements[x].ty.clone();
        *ty.dims.last_mut().expect("it has rows") = Dim::of(width);
        let own = self.push("#.forward($0)", &[x], &ty);
        self.give_field(own, field, weight, weights);
        own
    }

    /// The same for images, whose sizes are `Dyn` for a moment where the compiler could not work them out.
    fn on_images(
        &mut self,
        at: usize,
        windows: &[WindowSizes],
        field: Field,
        weight: Option<Value>,
        weights: Vec<(&str, Stored)>,
    ) -> Outcome<usize> {
        let node = &self.net.nodes[at];
        let (x, given) = (self.exact(node.inputs[0])?, &self.net.nodes[node.inputs[0]].ty.dims);
        let own = if given[2..]
            .iter()
            .chain(&node.ty.dims[2..])
            .all(|own| own.factor <= LARGEST && !own.is_dyn())
        {
            self.push("#.forward($0)", &[x], &node.ty)
        } else {
            self.annotated(
                format!("#.forward($0.fit::<s![_, _{}]>()).fit()", ", Dyn".repeat(windows.len())),
                &[x],
                &node.ty,
            )
        };
        let is_centred = |own: &WindowSizes| {
            own.padding == Some([own.dilation * (own.kernel - 1) / 2; 2])
                && own.kernel % 2 == 1
                && !own.ceil_mode
        };
        if windows.iter().all(is_centred)
            && !self.statements[own].is_annotated
            && !matches!(self.net.op(at), Some(Op::ConvTranspose { .. }))
        {
            self.statements[own].strides = Some(windows.iter().map(|own| own.stride).collect());
        }
        self.give_field(own, field, weight, weights);
        Ok(own)
    }

    fn conv(
        &mut self,
        at: usize,
        kind: &str,
        windows: &[WindowSizes],
        groups: usize,
        parts: &[Value],
    ) -> Outcome<usize> {
        let node = &self.net.nodes[at];
        let channels = [self.net.nodes[node.inputs[0]].value.sizes[1], node.value.sizes[1], groups];
        let grouped = if groups > 1 { ", groups = ~2" } else { "" };
        let ty = format!(
            "layer!({kind}{}d(~0, ~1{}{grouped}{}))",
            windows.len(),
            settings(windows, false),
            flag("bias", parts.len() > 1)
        );
        let bounds = Vec::from_iter(
            ["Const<~0>: DivisibleBy<~2>", "Const<~1>: DivisibleBy<~2>"]
                .map(str::to_owned)
                .into_iter()
                .filter(|_| groups > 1),
        );
        let field =
            Field { bounds, ..Field::new("conv", ty, &channels[..2 + usize::from(groups > 1)]) };
        self.on_images(
            at,
            windows,
            field,
            Some(parts[0]),
            ["weight", "bias"].into_iter().zip(parts.iter().copied().map(whole)).collect(),
        )
    }

    /// Makes a constant that is added to a `Linear` its bias.
    fn bias(&mut self, at: usize) -> Outcome<Option<usize>> {
        let (net, inputs) = (self.net, &self.net.nodes[at].inputs);
        let Some(side) =
            (0..2).find(|&side| net.is_fixed(inputs[side]) && !net.is_fixed(inputs[1 - side]))
        else {
            return Ok(None);
        };
        let (x, term, product) =
            (inputs[1 - side], net.nodes[inputs[side]].value, net.source(inputs[1 - side]));
        let (Some(Op::MatMul {}), Some(&own), Some(part)) =
            (net.op(product), self.lifted.get(&product), net.graph.distinct_sizes(term))
        else {
            return Ok(None);
        };
        let is_alone = [x, product].iter().all(|&own| net.nodes[own].readers.len() == 1)
            && (x == product || net.nodes[x].inputs == [product]);
        let Some(field) = self.statements[own]
            .field
            .as_mut()
            .filter(|field| field.ty == "NoBias<Linear<~0, ~1>>")
        else {
            return Ok(None);
        };
        if !is_alone
            || count(&part) != field.sizes[1]
            || part.last() != Some(&field.sizes[1])
            || count(&net.nodes[product].value.sizes) != count(&term.sizes)
        {
            return Ok(None);
        }
        "Linear<~0, ~1>".clone_into(&mut field.ty);
        self.weights.entry(field.key.clone()).or_default().push((
            "bias".to_owned(),
            Stored::Part { value: term, part, sizes: vec![field.sizes[1]] },
        ));
        Ok(Some(own))
    }

    /// It takes the place of the `Linear` that gives the input's share of the gates.
    fn rnn(&mut self, at: usize, cell: Cell, parts: &[Value]) -> Outcome<usize> {
        let (net, node) = (self.net, &self.net.nodes[at]);
        let (product, [batch, steps], hidden) = (
            &net.nodes[net.source(node.inputs[0])],
            [node.ty.dims[0], node.ty.dims[1]],
            parts[0].sizes[1],
        );
        let is_layer = matches!(net.op(net.source(node.inputs[0])), Some(Op::MatMul {}))
            && product.inputs.len() == 3
            && product.inputs[1..].iter().all(|&own| net.is_fixed(own));
        need(is_layer && hidden <= LARGEST / 2, "its weights are not constants, or are too large")?;
        let (weight, bias) =
            (net.nodes[product.inputs[1]].value, net.nodes[product.inputs[2]].value);
        let (loose, features) = (self.loose(product.inputs[0])?, weight.sizes[0]);
        let x = self.reshaped(loose, &[batch, steps, Dim::of(features)]);
        let inner =
            [vec![0.0; (cell.gates() - 1) * hidden], self.floats(parts[1])?.to_vec()].concat();
        let weights = vec![
            ("weight_ih_l0", Stored::Floats(self.floats(weight)?.transpose(0, 1)?)),
            ("weight_hh_l0", whole(parts[0])),
            ("bias_ih_l0", whole(bias)),
            ("bias_hh_l0", Stored::Floats(DynTensor::from_vec(&bias.sizes, inner)?)),
        ];
        let reads_outputs = |&reader: &usize| {
            matches!(net.op(reader), Some(&Op::Narrow { axis: 2, start: 0, len }) if len == hidden)
                && reader != at
        };
        let is_plain = net.number(node.inputs[3]) == Some(0.0)
            && (cell != Cell::Lstm || node.readers.iter().all(reads_outputs));
        let own = if is_plain {
            self.push(
                "#.forward($0)",
                &[x],
                &Type { dims: vec![batch, steps, Dim::of(hidden)], ..node.ty.clone() },
            )
        } else {
            let start = self.exact(node.inputs[3])?;
            let [first, second] =
                [0, hidden].map(|at| format!("@1.narrow::<1, {hidden}>({at}).unsqueeze::<0>()"));
            // Importers read an LSTM's memory only after its last step.
            need(
                cell != Cell::Lstm
                    || node.readers.iter().all(|&own| {
                        matches!(net.op(own), Some(Op::Narrow { .. } | Op::Reshape { .. }))
                    }),
                "its sequences have lengths of their own",
            )?;
            let code = match cell {
                Cell::Lstm => format!(
                    "{{ let (y, (_, memory)) = #.forward(($0, ({first}, {second}))); (&y, &memory.transpose::<0, 1>().broadcast_to(y.shape())).concat::<2>() }}"
                ),
                _ => "#.forward(($0, @1.unsqueeze::<0>())).0".to_owned(),
            };
            self.annotated(code, &[x, start], &node.ty)
        };
        let kind = match cell {
            Cell::Lstm => "Lstm",
            Cell::Gru => "Gru",
            Cell::Tanh | Cell::Relu => "Rnn",
        };
        let attribute = if cell == Cell::Relu { "relu = true" } else { "" }.to_owned();
        self.give_field(
            own,
            Field {
                attribute,
                ..Field::new(cell.name(), format!("{kind}<~0, ~1>"), &[features, hidden])
            },
            None,
            weights,
        );
        Ok(own)
    }

    /// The statement of the node at `at`, if that is a layer.
    pub fn layer(&mut self, at: usize) -> Outcome<Option<usize>> {
        let (net, node) = (self.net, &self.net.nodes[at]);
        let (op, x) = (net.op(at).expect("it has a step"), node.inputs[0]);
        let parts = Vec::from_iter(
            node.inputs[1..]
                .iter()
                .take_while(|&&own| net.is_fixed(own))
                .map(|&own| net.nodes[own].value),
        );
        let (has_weights, sizes) = (parts.len() + 1 == node.inputs.len(), node.value.sizes);
        let named = |names: &[&'static str]| {
            Vec::from_iter(names.iter().copied().zip(parts.iter().copied().map(whole)))
        };
        let is_even = |windows: &[WindowSizes]| {
            windows.iter().all(|own| own.padding.is_some_and(|[before, after]| before == after))
        };
        let is_pool = |windows: &[WindowSizes]| {
            windows.iter().all(|own| !own.ceil_mode)
                || windows.iter().all(|own| own.ceil_mode) && is_even(windows)
        };
        let pool = |kind: &str, windows: &[WindowSizes]| {
            Field::new(
                "pool",
                format!("layer!({kind}Pool{}d({}))", windows.len(), &settings(windows, true)[2..]),
                &[],
            )
        };
        Ok(Some(match *op {
            _ if node.ty.dtype != DType::F32 => return Ok(None),
            Op::Binary { function: Binary::Add } => return self.bias(at),
            Op::Conv { ref windows, groups } if has_weights => {
                self.conv(at, "Conv", windows, groups, &parts)?
            }
            Op::ConvTranspose { ref windows, groups } if has_weights && is_even(windows) => {
                self.conv(at, "ConvTranspose", windows, groups, &parts)?
            }
            Op::MaxPool { ref windows } if is_pool(windows) => {
                self.on_images(at, windows, pool("Max", windows), None, Vec::new())?
            }
            Op::AvgPool { ref windows, divisor }
                if is_pool(windows) && windows.iter().all(|own| own.dilation == 1) =>
            {
                let is_default = divisor == Divisor::WithPadding
                    || divisor == Divisor::WithoutPadding
                        && windows.iter().all(|own| own.padding == Some([0; 2]));
                let attribute = if is_default {
                    String::new()
                } else {
                    format!("divisor = Divisor::{divisor:?}")
                };
                self.on_images(
                    at,
                    windows,
                    Field { attribute, ..pool("Avg", windows) },
                    None,
                    Vec::new(),
                )?
            }
            Op::MatMul {} if has_weights && sizes.len() == 2 => {
                let mut weights = named(&["", "bias"]);
                weights[0] = ("weight", Stored::Floats(self.floats(parts[0])?.transpose(0, 1)?));
                let (x, ty) = (
                    self.rows(x)?,
                    if parts.len() > 1 { "Linear<~0, ~1>" } else { "NoBias<Linear<~0, ~1>>" },
                );
                self.on_rows(
                    x,
                    sizes[1],
                    Field::new("linear", ty.to_owned(), &parts[0].sizes),
                    Some(parts[0]),
                    weights,
                )
            }
            Op::LayerNorm { centred, eps: own }
                if has_weights
                    && (centred || parts.len() < 2)
                    && node.ty.dims[1].number().is_some() =>
            {
                let ty = match (centred, parts.len()) {
                    (true, 2) => "LayerNorm<~0>",
                    (true, 1) => "NoBias<LayerNorm<~0>>",
                    (true, _) => "NoAffine<LayerNorm<~0>>",
                    (false, 1) => "RmsNorm<~0>",
                    (false, _) => "NoAffine<RmsNorm<~0>>",
                };
                let (x, field) = (
                    self.rows(x)?,
                    Field {
                        attribute: eps(own, centred.then_some(1e-5)),
                        ..Field::new("norm", ty.to_owned(), &[sizes[1]])
                    },
                );
                self.on_rows(x, sizes[1], field, parts.first().copied(), named(&["weight", "bias"]))
            }
            Op::BatchNorm { eps: own } if has_weights && sizes.len() <= 5 => {
                let (x, ty) = (self.exact(x)?, format!("BatchNorm{}d<~0>", sizes.len().max(3) - 2));
                let statement = self.pointwise("#.forward($0)", &[x], &node.ty);
                let field = Field {
                    attribute: eps(own, Some(1e-5)),
                    ..Field::new("norm", ty, &[sizes[1]])
                };
                self.give_field(
                    statement,
                    field,
                    Some(parts[0]),
                    named(&["weight", "bias", "running_mean", "running_var"]),
                );
                statement
            }
            Op::IndexSelect { axis: 0 }
                if net.is_fixed(x)
                    && sizes.len() == 2
                    && net.nodes[x].ty.dims.iter().all(|own| own.names == 0) =>
            {
                let (table, indices) =
                    (net.nodes[x].value, self.loose(self.indices(node.inputs[1]))?);
                let indices = if self.statements[indices].ty.dims.len() < 6 {
                    indices
                } else {
                    self.exact(node.inputs[1])?
                };
                let dims = [&self.statements[indices].ty.dims, &node.ty.dims[1..]].concat();
                let own = self.push("#.forward($0)", &[indices], &Type { dims, ..node.ty.clone() });
                self.give_field(
                    own,
                    Field::new("embedding", "Embedding<~0, ~1>".to_owned(), &table.sizes),
                    Some(table),
                    vec![("weight", whole(table))],
                );
                own
            }
            Op::Rnn { cell, cell_clip } if parts.len() >= 2 && cell_clip.0.is_none() => {
                self.rnn(at, cell, &parts)?
            }
            _ => return Ok(None),
        }))
    }
}

/// The windows as a slice, for an op on a `DynTensor`.
pub fn windows_value(windows: &[WindowSizes]) -> String {
    let window = |own: &WindowSizes| {
        let (
            WindowSizes { kernel, stride, dilation, ceil_mode, output_padding, .. },
            [before, after],
        ) = (own, own.padding.unwrap_or_default());
        let calls = [
            (*stride != 1, format!(".with_stride({stride})")),
            (before + after > 0, format!(".with_uneven_padding({before}, {after})")),
            (*dilation != 1, format!(".with_dilation({dilation})")),
            (*ceil_mode, ".with_ceil_mode(true)".to_owned()),
            (*output_padding > 0, format!(".with_output_padding({output_padding})")),
        ];
        calls
            .into_iter()
            .filter(|(is_needed, _)| *is_needed)
            .fold(format!("WindowSizes::new({kernel})"), |all, (_, call)| all + &call)
    };
    format!("&[{}]", text::list(windows.iter().map(window)))
}
