//! How far each step of a quantized plan is from the model.

use std::fmt::{self, Display};

use super::Batches;
use crate::graph::Graph;
use crate::graph::quantize::{Precision, Probe, quantize, steps};
use crate::plan::program::Target;
use crate::plan::run::Executor;
use crate::plan::summary::type_of;
use crate::runtime::values_of;
use crate::table::table;
use crate::{DType, Error, Result};

/// The error of each step of a quantized plan, from [`Plan::accuracy`](crate::plan::Plan::accuracy). It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The model's `f32` steps in order, apart from those that only rearrange. A step's place here is its number.
    pub steps: Vec<StepAccuracy>,
}

/// The errors of one step. Each is the root mean square of the differences from `f32`, over that of the `f32` values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepAccuracy {
    /// The ops that it does.
    pub name: String,
    /// The shape of its output.
    pub output: Vec<usize>,
    /// What it computes in: `I8` or `F32`.
    pub dtype: DType,
    /// Whether it has quantized weights.
    pub has_int8_weights: bool,
    /// Its error on the `f32` model's inputs to it, which it rounds first if it computes in int8.
    pub own_error: f64,
    /// Its error in the plan, with that of the steps before it.
    pub total_error: f64,
}

impl Accuracy {
    /// The number of the step with the largest error of its own, for [`keep_in_f32`](crate::plan::Plan::keep_in_f32).
    pub fn worst(&self) -> Option<usize> {
        (0..self.steps.len())
            .max_by(|&a, &b| self.steps[a].own_error.total_cmp(&self.steps[b].own_error))
    }
}

impl Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows =
            vec![["", "step", "output", "type", "own error", "total error"].map(String::from)];
        for (number, step) in self.steps.iter().enumerate() {
            let [own, total] =
                [step.own_error, step.total_error].map(|error| format!("{:.2}%", 100.0 * error));
            rows.push([
                number.to_string(),
                step.name.clone(),
                format!("{:?}", step.output),
                type_of(step.dtype, step.has_int8_weights),
                own,
                total,
            ]);
        }
        writeln!(f, "{}", table(&rows, 4))
    }
}

pub fn measure(
    graph: &Graph,
    precision: &Precision,
    target: Target,
    batches: Batches<'_>,
) -> Result<Accuracy> {
    let (exact, own, total) = (
        quantize(graph, &Precision::default(), Probe::Total)?,
        quantize(graph, precision, Probe::Own)?,
        quantize(graph, precision, Probe::Total)?,
    );
    let step = |((name, output), &(is_int8, has_int8_weights))| StepAccuracy {
        name,
        output: graph.ty(output).sizes.to_vec(),
        dtype: if is_int8 { DType::I8 } else { DType::F32 },
        has_int8_weights,
        own_error: 0.0,
        total_error: 0.0,
    };
    let mut steps: Vec<_> = steps(graph).into_iter().zip(&total.steps).map(step).collect();
    let executor = |graph: &Graph| Executor::of(graph, target, 1);
    let mut executors = [executor(&exact.graph)?, executor(&own.graph)?, executor(&total.graph)?];

    // For each step, the sums of the squares of its values and of both errors.
    let (mut squares, mut count) = (vec![[0.0_f64; 3]; steps.len()], 0);
    batches(&mut |batch| {
        executors.iter_mut().try_for_each(|executor| executor.run(batch, None))?;
        let [exact, own, total] = executors
            .each_ref()
            .map(|executor| executor.outputs().map(|(_, bytes)| values_of::<f32>(bytes)));
        for (((exact, own), total), squares) in exact.zip(own).zip(total).zip(&mut squares) {
            for ((&exact, own), total) in
                exact.iter().zip(own).zip(total).filter(|((exact, _), _)| exact.is_finite())
            {
                squares
                    .iter_mut()
                    .zip([exact, own - exact, total - exact])
                    .for_each(|(sum, term)| *sum += f64::from(term).powi(2));
            }
        }
        count += 1;
        Ok(())
    })?;
    if count == 0 {
        return Err(Error::op("accuracy", &[], "there is no batch to measure on"));
    }
    for (step, [values, errors @ ..]) in steps.iter_mut().zip(squares) {
        [step.own_error, step.total_error] =
            errors.map(|error| if error == 0.0 { 0.0 } else { (error / values).sqrt() });
    }
    Ok(Accuracy { steps })
}
