//! Convolutions, pools and the other ops on images.

use shapewise::DType::I32;
use shapewise::plan::import::{Kind, Op, Step, Value};
use shapewise::runtime::{Divisor, Filter, GridPadding};
use shapewise::shape::WindowSizes;

use super::Attribute::{self, Int, Text};
use super::{Exporter, Name, ints};
use crate::error::{Outcome, unsupported};
use crate::graph::{count, with_batch};

type Attributes = Vec<(&'static str, Attribute<'static>)>;

fn paddings(windows: &[WindowSizes], spatial: &[usize]) -> Vec<[usize; 2]> {
    windows
        .iter()
        .zip(spatial)
        .map(|(window, &size)| window.padding_for(size).or(window.padding).unwrap_or_default())
        .collect()
}

fn placed(windows: &[WindowSizes], paddings: &[[usize; 2]]) -> Attributes {
    vec![
        ("strides", ints(windows.iter().map(|own| own.stride))),
        ("dilations", ints(windows.iter().map(|own| own.dilation))),
        (
            "pads",
            ints([0, 1].into_iter().flat_map(|side| paddings.iter().map(move |own| own[side]))),
        ),
    ]
}

fn sliding(
    windows: &[WindowSizes],
    paddings: &[[usize; 2]],
    others: impl IntoIterator<Item = (&'static str, Attribute<'static>)>,
) -> Attributes {
    placed(windows, paddings)
        .into_iter()
        .chain([("kernel_shape", ints(windows.iter().map(|own| own.kernel)))])
        .chain(others)
        .collect()
}

/// The padding with which a pool has the sizes of `result` without ceil mode.
fn rounded_up(windows: &[WindowSizes], x: Value, result: Value) -> Vec<[usize; 2]> {
    let own = |(at, [before, after]): (usize, [usize; 2])| {
        let end = (result.sizes[at + 2] - 1) * windows[at].stride
            + (windows[at].kernel - 1) * windows[at].dilation
            + 1;
        [before, after.max(end.saturating_sub(before + x.sizes[at + 2]))]
    };
    paddings(windows, &x.sizes[2..]).into_iter().enumerate().map(own).collect()
}

fn margins(paddings: &[[usize; 2]]) -> Vec<[isize; 2]> {
    with_batch(paddings.iter().map(|own| own.map(|side| side as isize)))
}

impl Exporter {
    /// `[batch, channels, groups, taps]`, of the pixels that `source` gives for each group and tap along each axis.
    fn windows(
        &self,
        x: Name,
        sizes: &[usize],
        [groups, taps]: [&[usize]; 2],
        source: impl Fn(usize, usize, usize) -> usize,
    ) -> (Name, Name) {
        let digit = |flat: usize, sizes: &[usize], axis: usize| {
            flat / count(&sizes[axis + 1..]) % sizes[axis]
        };
        let pixel = |at: usize| {
            let along = |axis| {
                source(
                    axis,
                    digit(at / count(taps), groups, axis),
                    digit(at % count(taps), taps, axis),
                ) * count(&sizes[axis + 3..])
            };
            (0..taps.len()).map(along).sum::<usize>() as i64
        };
        let pixels = self
            .indices(&[count(groups), count(taps)], (0..count(groups) * count(taps)).map(pixel));
        (
            self.along(
                "Gather",
                &[self.reshape(x, &[sizes[0], sizes[1], count(&sizes[2..])]), pixels],
                2,
            ),
            pixels,
        )
    }

    fn unfold(&self, x: Name, value: Value, windows: &[WindowSizes], result: Value) -> Name {
        let paddings = paddings(windows, &value.sizes[2..]);
        let padded = value.sizes.ending_in(&Vec::from_iter(
            paddings.iter().zip(&value.sizes[2..]).map(|(own, size)| own[0] + size + own[1]),
        ));
        let outputs = Vec::from_iter(
            windows
                .iter()
                .zip(&value.sizes[2..])
                .filter_map(|(window, &size)| window.output_size(size)),
        );
        let (kernel, x) = (
            Vec::from_iter(windows.iter().map(|own| own.kernel)),
            self.pad(x, &margins(&paddings), "constant", None),
        );
        self.reshape(
            self.windows(x, &padded, [&kernel, &outputs], |axis, tap, at| {
                at * windows[axis].stride + tap * windows[axis].dilation
            })
            .0,
            &result.sizes,
        )
    }

    /// ONNX's output padding is less than the stride, so a larger one is added afterwards.
    fn conv_transpose(
        &self,
        inputs: &[Name],
        value: Value,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Name {
        let (given, groups) = (paddings(windows, &value.sizes[2..]), ("group", Int(groups as i64)));
        if windows.iter().all(|own| own.output_padding < own.stride) {
            let extra = ("output_padding", ints(windows.iter().map(|own| own.output_padding)));
            return self.with("ConvTranspose", inputs, &sliding(windows, &given, [groups, extra]));
        }
        let whole = self.with(
            "ConvTranspose",
            &inputs[..2],
            &sliding(windows, &vec![[0; 2]; windows.len()], [groups]),
        );
        let sides = windows.iter().zip(given).map(|(own, [before, after])| {
            [-(before as isize), own.output_padding as isize - after as isize]
        });
        let result = self.pad(whole, &with_batch(sides), "constant", None);
        let spatial = self.list(&Vec::from_iter(1..=windows.len()));
        inputs.get(2).map_or(result, |&bias| {
            self.op("Add", &[result, self.op("Unsqueeze", &[bias, spatial])])
        })
    }

    fn adaptive_max_pool(&self, x: Name, value: Value, result: Value) -> Outcome<Vec<Name>> {
        let (inputs, outputs) = (&value.sizes[2..], &result.sizes[2..]);
        let taps = Vec::from_iter(
            inputs.iter().zip(outputs).map(|(input, &output)| input.div_ceil(output) + 1),
        );
        // A short window repeats its last pixel.
        let source = |axis: usize, at: usize, tap: usize| {
            (at * inputs[axis] / outputs[axis] + tap)
                .min(((at + 1) * inputs[axis]).div_ceil(outputs[axis]) - 1)
        };
        let (windows, pixels) = self.windows(x, &value.sizes, [outputs, &taps], source);
        let all = self.op("Expand", &[pixels, self.list(&[value.sizes[0], value.sizes[1], 1, 1])]);
        let chosen = self.cast(
            self.along("GatherElements", &[all, self.along("ArgMax", &[windows], 3)], 3),
            I32,
        )?;
        Ok(vec![
            self.reshape(self.reduce("ReduceMax", windows, &[3], true), &result.sizes),
            self.reshape(chosen, &result.sizes),
        ])
    }

    fn average_pool(
        &self,
        x: Name,
        value: Value,
        windows: &[WindowSizes],
        divisor: Divisor,
        result: Value,
    ) -> Outcome<Name> {
        let (given, needed) =
            (paddings(windows, &value.sizes[2..]), rounded_up(windows, value, result));
        let pool = |x, paddings: &[_], counts_padding: bool| {
            self.with(
                "AveragePool",
                &[x],
                &sliding(windows, paddings, [("count_include_pad", Int(counts_padding.into()))]),
            )
        };
        Ok(match divisor {
            Divisor::WithoutPadding => pool(x, &needed, false),
            Divisor::WithPadding if given == needed => pool(x, &given, true),
            Divisor::WithPadding => {
                let beyond = Vec::from_iter(
                    needed.iter().zip(&given).map(|(needed, given)| [0, needed[1] - given[1]]),
                );
                pool(self.pad(x, &margins(&given), "constant", None), &beyond, false)
            }
            Divisor::Fixed(divisor) => {
                let taps: f64 = windows.iter().map(|own| own.kernel as f64).product();
                self.op(
                    "Mul",
                    &[pool(x, &needed, true), self.number(value.dtype, taps / divisor as f64)?],
                )
            }
            _ => return unsupported("ONNX has no such divisor"),
        })
    }

    /// A weighted sum of gathered pixels, unless `Resize` is sure to read the same ones.
    fn resample(&self, step: &Step, x: Name) -> Outcome<Name> {
        let Op::Resample {
            axis,
            filter,
            input,
            output,
            factor,
            align_corners,
            antialias,
            transposed,
        } = step.op
        else {
            unreachable!("it is asked of one")
        };
        let Value { dtype, sizes, .. } = step.outputs[0];
        let is_plain = sizes.len() == 4
            && axis >= 2
            && !antialias
            && !transposed
            && factor.is_none_or(|own| own * input as f64 == output as f64);
        let settings = match filter {
            Kind::Linear if is_plain => {
                Some(("linear", if align_corners { "align_corners" } else { "half_pixel" }))
            }
            Kind::Nearest
                if is_plain
                    && output.is_multiple_of(input)
                    && (output / input).is_power_of_two() =>
            {
                Some(("nearest", "asymmetric"))
            }
            _ => None,
        };
        if let Some((mode, coordinates)) = settings {
            let attributes = [
                ("mode", Text(mode)),
                ("coordinate_transformation_mode", Text(coordinates)),
                ("nearest_mode", Text("floor")),
            ];
            return Ok(self.node_of(
                "Resize",
                vec![Some(x), None, None, Some(self.list(&sizes))],
                &attributes,
                1,
            )[0]);
        }
        let (rows, along) =
            (step.taps()?, [&[sizes[axis]][..], &vec![1; sizes.len() - axis - 1]].concat());
        let term = |tap: usize| {
            let taps = rows.iter().map(|row| {
                row.get(tap).copied().unwrap_or((row.first().map_or(0, |own| own.0), 0.0))
            });
            let pixels = self.along(
                "Gather",
                &[x, self.indices(&[rows.len()], taps.clone().map(|own| own.0.into()))],
                axis,
            );
            Ok(self.op("Mul", &[pixels, self.floats(dtype, &along, taps.map(|own| own.1))?]))
        };
        Ok(self.op(
            "Sum",
            &(0..rows.iter().map(Vec::len).max().unwrap_or(1))
                .map(term)
                .collect::<Outcome<Vec<_>>>()?,
        ))
    }

    pub(super) fn on_images(&self, step: &Step, inputs: &[Name]) -> Outcome<Vec<Name>> {
        let (x, value, result) = (inputs[0], step.inputs[0], step.outputs[0]);
        let (sizes, spatial) = (value.sizes, value.sizes.get(2..).unwrap_or_default());
        let output = match step.op {
            Op::Conv { ref windows, groups } => self.with(
                "Conv",
                inputs,
                &sliding(windows, &paddings(windows, spatial), [("group", Int(groups as i64))]),
            ),
            Op::ConvTranspose { ref windows, groups } => {
                self.conv_transpose(inputs, value, windows, groups)
            }
            Op::Unfold { ref windows } => self.unfold(x, value, windows, result),
            Op::Fold { ref windows, sizes } => {
                let kernel = Vec::from_iter(windows.iter().map(|own| own.kernel));
                self.with(
                    "Col2Im",
                    &[x, self.list(&sizes), self.list(&kernel)],
                    &placed(windows, &paddings(windows, &sizes)),
                )
            }
            Op::MaxPool { ref windows } | Op::MaxPoolWithIndices { ref windows } => {
                let attributes = match windows.iter().all(|own| own.ceil_mode) {
                    true => sliding(windows, &paddings(windows, spatial), [("ceil_mode", Int(1))]),
                    false => sliding(windows, &rounded_up(windows, value, result), []),
                };
                let mut outputs =
                    self.node_of("MaxPool", vec![Some(x)], &attributes, step.outputs.len());
                // ONNX counts from the first pixel of the whole batch.
                if let Some(indices) = outputs.get_mut(1) {
                    *indices =
                        self.cast(self.op("Mod", &[*indices, self.list(&[count(spatial)])]), I32)?;
                }
                return Ok(outputs);
            }
            Op::AvgPool { ref windows, divisor } => {
                self.average_pool(x, value, windows, divisor, result)?
            }
            Op::AdaptiveMaxPool { .. } => return self.adaptive_max_pool(x, value, result),
            Op::MaxUnpool { sizes: wanted } => {
                let zeros = self.op(
                    "Expand",
                    &[
                        self.number(value.dtype, 0.0)?,
                        self.list(&[sizes[0], sizes[1], count(&wanted)]),
                    ],
                );
                let [indices, values] = [inputs[1], x]
                    .map(|own| self.reshape(own, &[sizes[0], sizes[1], count(spatial)]));
                self.reshape(
                    self.along("ScatterElements", &[zeros, indices, values], 2),
                    &result.sizes,
                )
            }
            Op::Resample { .. } => self.resample(step, x)?,
            // ONNX rounds before it reflects, and so breaks ties the other way.
            Op::GridSample {
                filter: Filter::Nearest,
                padding: GridPadding::Reflection,
                align_corners,
            } => {
                let [one, four] = [self.number(value.dtype, 1.0)?, self.number(value.dtype, 4.0)?];
                let shifted = self.op("Sub", &[inputs[1], one]);
                let within = self.op(
                    "Sub",
                    &[
                        shifted,
                        self.op(
                            "Mul",
                            &[self.op("Round", &[self.op("Div", &[shifted, four])]), four],
                        ),
                    ],
                );
                let settings = [
                    ("mode", Text("nearest")),
                    ("padding_mode", Text("border")),
                    ("align_corners", Int(align_corners.into())),
                ];
                self.with(
                    "GridSample",
                    &[x, self.op("Sub", &[one, self.op("Abs", &[within])])],
                    &settings,
                )
            }
            Op::GridSample { filter, padding, align_corners } => {
                let mode = match filter {
                    Filter::Nearest => "nearest",
                    Filter::Linear => "linear",
                    Filter::Cubic => "cubic",
                };
                let padding = match padding {
                    GridPadding::Zeros => "zeros",
                    GridPadding::Border => "border",
                    GridPadding::Reflection => "reflection",
                    _ => return unsupported("ONNX has no such padding"),
                };
                self.with(
                    "GridSample",
                    inputs,
                    &[
                        ("mode", Text(mode)),
                        ("padding_mode", Text(padding)),
                        ("align_corners", Int(align_corners.into())),
                    ],
                )
            }
            Op::PixelShuffle { factor } => self.with(
                "DepthToSpace",
                &[x],
                &[("blocksize", Int(factor as i64)), ("mode", Text("CRD"))],
            ),
            Op::PixelUnshuffle { factor } => {
                let blocks = self.reshape(
                    x,
                    &[sizes[0], sizes[1], sizes[2] / factor, factor, sizes[3] / factor, factor],
                );
                self.reshape(self.permute(blocks, &[0, 1, 3, 5, 2, 4]), &result.sizes)
            }
            Op::ChannelShuffle { groups } => self.reshape(
                self.permute(
                    self.reshape(x, &[sizes[0], groups, sizes[1] / groups, sizes[2]]),
                    &[0, 2, 1, 3],
                ),
                &sizes,
            ),
            _ => return unsupported("ONNX has no such op"),
        };
        Ok(vec![output])
    }
}
