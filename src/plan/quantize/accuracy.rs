//! How far a quantized plan is from the model, and what is to blame.

use std::fmt::{self, Display};

use super::blame::{blame, by_site};
use super::progress::Reporter;
use super::samples::Samples;
use super::trial::Trial;
use crate::graph::ValueId;
use crate::graph::quantize::{Precision, Site, Structure, WeightFormat, quantize, simulate};
use crate::plan::program::Target;
use crate::plan::summary::{percent, type_of};
use crate::runtime::values_of;
use crate::table::table;
use crate::{DType, Result};

/// The errors of a quantized plan, from [`Plan::accuracy`](crate::plan::Plan::accuracy). It prints as tables.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The model's outputs in order. One that is a position, as from `argmax`, is measured by its scores.
    pub outputs: Vec<OutputAccuracy>,
    /// Each tensor and each step's weights that are rounded, from the most harmful to the least.
    pub tensors: Vec<TensorAccuracy>,
    /// The model's `f32` steps in order, apart from those that only rearrange. A step's place here is its number.
    pub steps: Vec<StepAccuracy>,
}

/// How far one output is from the model's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutputAccuracy {
    /// The output's name.
    pub name: String,
    /// The root mean square of the differences over the output's spread, in its worst channel. The quantization guide
    /// has the whole definition.
    pub error: f64,
    /// The axis and the index of that channel.
    pub worst_channel: Option<(usize, usize)>,
    /// The largest difference of any element, in the output's own units.
    pub largest_difference: f64,
    /// The axis that is taken to hold classes: that of a softmax or an `argmax`, axis 1 after a convolution and in images, or else the last.
    pub class_axis: Option<usize>,
    /// How often the largest element along that axis is another one.
    pub top_class_changes: Option<f64>,
}

/// What rounding one tensor, or one step's weights, does to the outputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorAccuracy {
    /// Such as `the output of step 2 (linear)`.
    pub name: String,
    /// `I8` or `I16`.
    pub dtype: DType,
    /// The [error](Accuracy::error) of the model if nothing else is rounded.
    pub error: f64,
}

/// The errors of one step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepAccuracy {
    /// The ops that it does.
    pub name: String,
    /// The path of its layer, if the plan [has paths](crate::plan::Plan::with_paths).
    pub path: Option<String>,
    /// The shape of its output.
    pub output: Vec<usize>,
    /// What it writes: `I8`, `I16` or `F32`.
    pub dtype: DType,
    /// Whether it has weights in int8.
    pub has_int8_weights: bool,
    /// How its weights are stored, unless that is `f32`.
    pub weight_format: Option<WeightFormat>,
    /// The [error](Accuracy::error) that it causes in the model's outputs, by rounding its weights, its output, and the
    /// floats that it reads.
    pub own_error: f64,
    /// How far its own output is from the model's, with the errors of the steps before it: the root mean square of the
    /// differences, over that of the `f32` values.
    pub total_error: f64,
}

impl Accuracy {
    /// The error of the worst output, which is what a [tolerance](crate::plan::QuantizeOptions::with_tolerance) limits.
    pub fn error(&self) -> f64 {
        self.outputs.iter().fold(0.0, |most, own| own.error.max(most))
    }

    /// The number of the step with the largest error of its own, for [`keep_in_f32`](crate::plan::Plan::keep_in_f32).
    pub fn worst(&self) -> Option<usize> {
        (0..self.steps.len())
            .max_by(|&a, &b| self.steps[a].own_error.total_cmp(&self.steps[b].own_error))
    }
}

impl Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// The rest are in the fields.
        const MOST_TENSORS: usize = 5;
        let mut rows =
            vec![["", "step", "output", "type", "own error", "total error"].map(String::from)];
        for (number, step) in self.steps.iter().enumerate() {
            let name = step
                .path
                .as_ref()
                .map_or(step.name.clone(), |path| format!("{path}: {}", step.name));
            let (output, dtype) =
                (format!("{:?}", step.output), type_of(step.dtype, step.weight_format));
            rows.push([
                number.to_string(),
                name,
                output,
                dtype,
                percent(step.own_error),
                percent(step.total_error),
            ]);
        }
        writeln!(f, "{}\n", table(&rows, 4))?;

        let mut rows = vec![
            ["output", "worst channel", "error", "largest difference", "top class changes"]
                .map(String::from),
        ];
        for own in &self.outputs {
            let channel = own
                .worst_channel
                .map(|(axis, index)| format!("{index} of axis {axis}"))
                .unwrap_or_default();
            let changes = own.top_class_changes.zip(own.class_axis);
            let changes =
                changes.map(|(share, axis)| format!("{} along axis {axis}", percent(share)));
            let difference = format!("{:.2e}", own.largest_difference);
            rows.push([
                own.name.clone(),
                channel,
                percent(own.error),
                difference,
                changes.unwrap_or_default(),
            ]);
        }
        writeln!(f, "{}", table(&rows, 2))?;

        let mut rows = vec![["most to blame", "type", "error alone"].map(String::from)];
        rows.extend(
            self.tensors
                .iter()
                .take(MOST_TENSORS)
                .map(|own| [own.name.clone(), own.dtype.to_string(), percent(own.error)]),
        );
        if rows.len() > 1 {
            writeln!(f, "\n{}", table(&rows, 2))?;
        }
        Ok(())
    }
}

pub fn measure(
    structure: &Structure<'_>,
    precision: &Precision,
    target: Target,
    samples: &Samples,
) -> Result<Accuracy> {
    let (graph, trial) = (
        structure.graph,
        Trial::new(structure, samples, Some(target), Reporter::new(Some(&|_| {})))?,
    );
    let (quantized, names) =
        (quantize(structure, precision, Some(&trial.values))?, structure.steps());
    let outcome = trial.run(&quantized.graph, &Vec::from_iter(0..samples.len()), true, None)?;
    let output =
        |(metric, verdict): (&super::metric::Metric, &super::metric::Verdict)| OutputAccuracy {
            name: metric.name.clone(),
            error: verdict.error,
            worst_channel: verdict.worst_channel,
            largest_difference: verdict.largest_difference.into(),
            class_axis: metric.class_axis,
            top_class_changes: verdict.top_class_changes,
        };
    let outputs = trial.metrics.iter().zip(&outcome.verdicts).map(output).collect();

    let values: Vec<_> = names.iter().map(|own| own.1).collect();
    let step = |(((name, value), &(dtype, weight_format)), total_error): (
        (&(String, ValueId), _),
        f64,
    )| StepAccuracy {
        name: name.clone(),
        path: structure.paths(*value).next().map(str::to_owned),
        output: graph.ty(*value).sizes.to_vec(),
        dtype,
        has_int8_weights: weight_format == Some(WeightFormat::Int8),
        weight_format,
        own_error: 0.0,
        total_error,
    };
    let totals = total_errors(structure, precision, &trial, &values)?;
    let mut steps: Vec<_> = names.iter().zip(&quantized.steps).zip(totals).map(step).collect();

    let (sites, mut tensors) = (by_site(&quantized.roundings), Vec::new());
    let readers = first_readers(structure, &values);
    for (own, error) in sites.iter().zip(blame(
        structure,
        precision.calibration(),
        &trial,
        &sites,
        &outcome.batches,
    )?) {
        let site @ (Site::Tensor(value) | Site::Weights(value)) = own[0].site;
        // What is computed in floats is rounded by the step that reads it.
        let writer = values
            .binary_search(&value)
            .ok()
            .filter(|&number| site == Site::Weights(value) || steps[number].dtype != DType::F32);
        if let Some(number) = writer.or(readers[value]) {
            steps[number].own_error = steps[number].own_error.hypot(error);
        }
        tensors.push(TensorAccuracy {
            name: structure.describe(site, &names),
            dtype: own[0].width().dtype(),
            error,
        });
    }
    tensors.sort_by(|a, b| b.error.total_cmp(&a.error));
    Ok(Accuracy { outputs, tensors, steps })
}

/// For each key, the number of the first step that reads it. `steps` are their outputs.
fn first_readers(structure: &Structure<'_>, steps: &[ValueId]) -> Vec<Option<usize>> {
    let mut readers = vec![None; structure.graph.values.len()];
    for (number, &output) in steps.iter().enumerate().rev() {
        let inputs = structure.nodes_of(output).into_iter().flat_map(|node| &node.inputs);
        inputs.for_each(|&input| readers[structure.key(input)] = Some(number));
    }
    readers
}

/// [`StepAccuracy::total_error`] for each of `values`.
fn total_errors(
    structure: &Structure<'_>,
    precision: &Precision,
    trial: &Trial<'_>,
    values: &[ValueId],
) -> Result<Vec<f64>> {
    let mut exact = trial.executor(&simulate(structure, None, [], values)?)?;
    let mut rounded = trial.executor(&quantize(structure, precision, Some(values))?.graph)?;
    // The sums of the squares of each value and of its errors.
    let mut squares = vec![[0.0_f64; 2]; values.len()];
    for batch in 0..trial.samples.len() {
        [&mut exact, &mut rounded]
            .into_iter()
            .try_for_each(|executor| trial.samples.run(executor, batch))?;
        for (((_, exact), (_, found)), [values, errors]) in
            exact.outputs().zip(rounded.outputs()).zip(&mut squares)
        {
            for (&exact, found) in values_of::<f32>(exact)
                .iter()
                .zip(values_of::<f32>(found))
                .filter(|own| own.0.is_finite())
            {
                (*values, *errors) = (
                    *values + f64::from(exact).powi(2),
                    *errors + f64::from(found - exact).powi(2),
                );
            }
        }
    }
    Ok(squares
        .into_iter()
        .map(|[values, errors]| if errors == 0.0 { 0.0 } else { (errors / values).sqrt() })
        .collect())
}
