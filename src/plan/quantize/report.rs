//! How far each step of a quantized plan is from the model.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::coded::Coded;
use super::lowering::{Forms, Lowering, clippers};
use super::{Batches, Precision, Weights, lower};
use crate::ops::layout::view::View;
use crate::plan::compiled::finished;
use crate::plan::graph::{Graph, Id, Kind};
use crate::plan::machine::Machine;
use crate::plan::program::Target;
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

/// The node of each step of an [`Accuracy`]. A sum that is clipped counts as part of its reader.
pub fn numbered(graph: &Graph) -> Vec<Id> {
    let clippers = clippers(graph);
    let computes = |&id: &Id| {
        let node = &graph.nodes[id];
        matches!(node.kind, Kind::Layer(_) | Kind::Norm(_) | Kind::Op(_))
            && node.op_as::<View>().is_none()
            && node.dtype == DType::F32
            && clippers[id].is_none()
    };
    (0..graph.nodes.len()).filter(computes).collect()
}

fn name_of(graph: &Graph, clippers: &[Option<Id>], id: Id) -> String {
    let node = &graph.nodes[id];
    match (&node.kind, node.inputs.as_slice()) {
        (Kind::Layer(layer), _) => layer.name.clone(),
        (Kind::Op(op), &[sum]) if clippers[sum].is_some() => {
            format!("{} + {}", name_of(graph, clippers, sum), op.name())
        }
        (Kind::Op(op), _) => op.name().to_owned(),
        _ => "batch_norm".to_owned(),
    }
}

pub fn measure(
    graph: &Graph,
    precision: &Precision,
    target: Target,
    batches: Batches<'_>,
) -> Result<Accuracy> {
    let (ids, clippers, as_recorded) = (numbered(graph), clippers(graph), Precision::default());
    let (mut whole, mut steps) = (Lowering::new(graph, precision, target), Vec::new());
    // Here each step is done twice: as in the plan, for an output, and in `f32`, for its readers.
    let (mut apart, mut exact) =
        (Lowering::new(graph, precision, target), vec![None; graph.nodes.len()]);
    for (id, node) in
        graph.nodes.iter().enumerate().filter(|(_, node)| !matches!(node.kind, Kind::Removed))
    {
        let first = whole.program.steps.len();
        whole.node(id)?;
        let inputs: Vec<_> = node.inputs.iter().filter_map(|&input| exact[input].clone()).collect();
        let value = exact[id].insert(apart.program.node(node, &inputs, Weights::F32)?).clone();
        apart.node(id)?;
        if ids.binary_search(&id).is_err() {
            continue;
        }
        let has_int8_weights =
            whole.program.steps[first..].iter().any(|step| step.kernel.has_int8_weights());
        let dtype = if whole.forms[id].coded.is_some() { DType::I8 } else { DType::F32 };
        let (name, output) = (name_of(graph, &clippers, id), node.sizes.to_vec());
        steps.push(StepAccuracy {
            name,
            output,
            dtype,
            has_int8_weights,
            own_error: 0.0,
            total_error: 0.0,
        });
        apart.output(id)?;
        apart.forms[id] = Forms::plain(value);
        // Its readers must find bytes where they do in the plan, or they would stay in `f32`.
        if let Some(coding) = whole.coding(id).filter(|_| dtype == DType::I8) {
            apart.forms[id].coded = Some(Coded::new(apart.bytes(id, coding)?, coding)?);
        }
    }
    ids.iter().try_for_each(|&id| whole.output(id))?;
    let machine = |program| Machine::new(Arc::new(finished(program)?), 1);
    let mut machines = [
        machine(lower(graph, &as_recorded, target, &ids)?)?,
        machine(apart.program)?,
        machine(whole.program)?,
    ];

    // For each step, the sums of the squares of its values and of both errors.
    let (mut squares, mut count) = (vec![[0.0_f64; 3]; ids.len()], 0);
    batches(&mut |batch| {
        machines.iter_mut().try_for_each(|machine| machine.run(batch, None))?;
        let [exact, own, total] = machines
            .each_ref()
            .map(|machine| machine.outputs().map(|(_, bytes)| values_of::<f32>(bytes)));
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
