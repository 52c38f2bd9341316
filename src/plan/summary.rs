//! What a plan does, and what that costs.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::WeightFormat;
use super::memory::live_bytes;
use super::program::{Program, Step};
use crate::DType;
use crate::runtime::call::Slot;
use crate::table::table;
use crate::tensor::ranking;

/// A plan's steps and memory. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlanSummary {
    /// The steps, in the order in which they run.
    pub steps: Vec<StepSummary>,
    /// The size of the arena, which holds every tensor but the inputs, the state and the weights.
    pub arena_bytes: usize,
    /// What lies in the arena, and when.
    pub buffers: Vec<BufferSummary>,
    /// For each output, the step that finishes it, unless it is empty.
    pub output_steps: Vec<Option<usize>>,
    /// The most bytes that tensors take at once: no arena could be smaller.
    pub live_bytes: usize,
    /// The size of the [state](crate::nn::State), which lies apart from the arena.
    pub state_bytes: usize,
    /// What some steps need besides the arena on this CPU, for each thread.
    pub scratch_bytes: usize,
    /// The size of the weights and other constants, as packed for this CPU.
    pub weight_bytes: usize,
    /// For a [stream](super::Plan::streaming), each output's name and [delay](super::TensorInfo::delay).
    pub delays: Vec<(String, usize)>,
    /// For a [bounded](super::Plan::bounded) plan, the lengths that a run can have. The steps are shown at the longest.
    pub lengths: Option<RangeInclusive<usize>>,
    /// What [`quantize`](super::Plan::quantize) gave more than 8 bits to meet its tolerance. Plan files do not keep this list.
    pub raised: Vec<Raised>,
    /// The calibration samples that were so much larger than the rest that they saturate, counted through the batches.
    pub outliers: Vec<usize>,
}

/// A part of the arena that holds a tensor, or several that are computed in each other's place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferSummary {
    /// Where it lies in the arena.
    pub bytes: Range<usize>,
    /// From the first step that writes it to the last that reads it. The outputs are read by one after the last.
    pub steps: Range<usize>,
}

/// A tensor, or a step's weights, for which int8 was too coarse.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Raised {
    /// Such as `the output of step 2 (linear)`, where steps are counted as in an [`Accuracy`](super::Accuracy).
    pub name: String,
    /// `I16` or `F32`.
    pub dtype: DType,
    /// The next narrower type that was tried.
    pub narrower: DType,
    /// The [error](super::Accuracy::error) that it caused alone in that type.
    pub error: f64,
}

/// One step of a plan.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepSummary {
    /// The ops that it does, such as `conv + batch_norm + relu`.
    pub name: String,
    /// The shape of each tensor that it reads, apart from a layer's weights.
    pub inputs: Vec<Vec<usize>>,
    /// The earlier steps whose results it reads or adds to, by their numbers.
    pub producers: Vec<usize>,
    /// The plan's inputs that it reads, by their numbers.
    pub plan_inputs: Vec<usize>,
    /// The shape of its output.
    pub output: Vec<usize>,
    /// The element type of its output.
    pub dtype: DType,
    /// Whether it has weights that were [quantized](super::Plan::quantize) to int8.
    pub has_int8_weights: bool,
    /// How its weights are stored, unless that is `f32`.
    pub weight_format: Option<WeightFormat>,
    /// The multiply-adds of a convolution or product as plain sums, padding included; else 0.
    pub multiply_adds: usize,
    /// Whether its op has no planned step. It then allocates, and the plan cannot be emitted.
    pub is_eager: bool,
    /// Its median time, in a [profile](super::Plan::profile).
    pub time: Option<Duration>,
}

impl StepSummary {
    pub(super) fn of(step: &Step) -> Self {
        let weight_format = step.parts().find_map(|part| part.about.weights);
        Self {
            name: step.parts().map(|part| part.about.name.as_str()).collect::<Vec<_>>().join(" + "),
            inputs: step
                .producers()
                .first()
                .map_or(step, |own| &own.step)
                .about
                .inputs
                .iter()
                .map(|sizes| sizes.to_vec())
                .collect(),
            producers: Vec::new(),
            plan_inputs: Vec::new(),
            output: step.ty.sizes.to_vec(),
            dtype: step.ty.dtype,
            has_int8_weights: weight_format == Some(WeightFormat::Int8),
            weight_format,
            multiply_adds: step
                .parts()
                .map(|part| part.about.multiply_adds)
                .fold(0, usize::saturating_add),
            is_eager: step.call().is_none(),
            time: None,
        }
    }

    pub(super) fn input_shapes(&self) -> String {
        self.inputs.iter().map(|sizes| format!("{sizes:?}")).collect::<Vec<_>>().join(", ")
    }
}

impl PlanSummary {
    pub(super) fn of(program: &Program) -> Self {
        let (mut steps, mut writers) = (Vec::new(), HashMap::new());
        for (index, step) in program.steps.iter().enumerate() {
            let mut own = StepSummary::of(step);
            for slot in
                step.parts().flat_map(|part| &part.arguments).map(|own| own.slot).chain([step.out])
            {
                match slot {
                    Slot::Input(input) if !own.plan_inputs.contains(&input) => {
                        own.plan_inputs.push(input)
                    }
                    _ => own
                        .producers
                        .extend(writers.get(&slot).filter(|step| !own.producers.contains(step))),
                }
            }
            writers.insert(step.out, index);
            steps.push(own);
        }
        let buffer = |(index, steps): (usize, Option<_>)| {
            Some(BufferSummary { bytes: program.range(Slot::Buffer(index)), steps: steps? })
        };
        Self {
            steps,
            buffers: program.lifetimes().into_iter().enumerate().filter_map(buffer).collect(),
            output_steps: program
                .outputs
                .iter()
                .map(|own| writers.get(&Slot::Buffer(own.buffer)).copied())
                .collect(),
            arena_bytes: program.arena_bytes,
            live_bytes: live_bytes(program),
            state_bytes: program.state_bytes(),
            scratch_bytes: program.scratch_bytes(),
            weight_bytes: program.constants.iter().map(|bytes| bytes.len()).sum(),
            delays: Vec::new(),
            lengths: program.lengths.as_ref().map(|own| own.range[0]..=own.range[1]),
            raised: Vec::new(),
            outliers: Vec::new(),
        }
    }

    pub(super) fn with_times(mut self, times: Vec<Vec<Duration>>) -> Self {
        for (step, times) in self.steps.iter_mut().zip(times) {
            let order = ranking(times.len(), |run| times[run]);
            step.time = order.get(times.len() / 2).map(|&run| times[run]);
        }
        self
    }

    /// The multiply-adds of all steps.
    pub fn multiply_adds(&self) -> usize {
        self.steps.iter().map(|step| step.multiply_adds).fold(0, usize::saturating_add)
    }
}

/// What a step computes in.
pub(super) fn type_of(dtype: DType, weights: Option<WeightFormat>) -> String {
    weights
        .filter(|_| dtype != DType::I8)
        .map_or(dtype.to_string(), |format| format!("{dtype}, {format} weights"))
}

pub(super) fn percent(share: f64) -> String {
    if share < 10.0 { format!("{:.2}%", 100.0 * share) } else { "over 1000%".to_owned() }
}

/// 1234567 as 1,234,567.
fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

impl Display for PlanSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = |time: Option<Duration>| {
            time.map(|time| format!("{:.1}", time.as_secs_f64() * 1e6)).unwrap_or_default()
        };
        let total = self
            .steps
            .iter()
            .map(|step| step.time)
            .sum::<Option<Duration>>()
            .filter(|_| !self.steps.is_empty());
        let mut rows = vec![
            ["step", "input", "output", "type", "multiply-adds", total.map_or("", |_| "µs")]
                .map(String::from),
        ];
        for step in &self.steps {
            let name = format!("{}{}", step.name, if step.is_eager { " (eager)" } else { "" });
            let work =
                if step.multiply_adds > 0 { grouped(step.multiply_adds) } else { String::new() };
            rows.push([
                name,
                step.input_shapes(),
                format!("{:?}", step.output),
                type_of(step.dtype, step.weight_format),
                work,
                micros(step.time),
            ]);
        }
        rows.push([
            "total".into(),
            String::new(),
            String::new(),
            String::new(),
            grouped(self.multiply_adds()),
            micros(total),
        ]);

        writeln!(f, "{}", table(&rows, 4))?;
        let [arena, live, weights] =
            [self.arena_bytes, self.live_bytes, self.weight_bytes].map(grouped);
        write!(f, "arena: {arena} bytes (at least {live} are needed); weights: {weights} bytes")?;
        if self.state_bytes > 0 {
            write!(f, "; state: {} bytes", grouped(self.state_bytes))?;
        }
        if self.scratch_bytes > 0 {
            write!(f, "; scratch: {} bytes", grouped(self.scratch_bytes))?;
        }
        for (name, delay) in &self.delays {
            write!(f, "\ndelay of {name:?}: {}", grouped(*delay))?;
        }
        if let Some(lengths) = &self.lengths {
            write!(f, "\nlengths: {} to {}", grouped(*lengths.start()), grouped(*lengths.end()))?;
        }
        for Raised { name, dtype, narrower, error } in &self.raised {
            write!(
                f,
                "\nraised to {dtype}: {name}, which alone causes an error of {} in {narrower}",
                percent(*error)
            )?;
        }
        if !self.outliers.is_empty() {
            write!(f, "\noutliers, which saturate: the calibration samples {:?}", self.outliers)?;
        }
        if self.steps.iter().any(|step| step.is_eager) {
            write!(f, "\nan eager step allocates on each run, and cannot be emitted")?;
        }
        Ok(())
    }
}
