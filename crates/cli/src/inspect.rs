//! `shapewise inspect`

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use shapewise::plan::{DynPlan, PlanSummary, StepSummary, TensorInfo, import};
use shapewise_import::{Error, Missing, Unsupported};

use crate::model::{Model, keep_sources, replace};
use crate::svg;

/// Roughly the code of a Cortex-M4 firmware, fitted to the sizes that `examples/firmware/run` measures.
fn code_bytes(steps: &[StepSummary]) -> usize {
    let kernels =
        HashSet::<_>::from_iter(steps.iter().map(|own| (own.name.split(' ').next(), own.dtype)));
    1500 + 3000 * kernels.len() + 150 * steps.len()
}

/// Says what a model takes and returns, what it does, what that costs, and all that is unsupported
///
/// The steps and the memory are those of the code that `emit` writes with no options.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise inspect model.tflite
  shapewise inspect model.tflite --json
  shapewise inspect model.plan --graph graph.svg --arena arena.svg")]
pub struct Inspect {
    #[command(flatten)]
    model: Model,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Draw the steps, and what each reads
    #[arg(long, value_name = "FILE.svg")]
    graph: Option<PathBuf>,
    /// Draw what lies in the arena at each step
    #[arg(long, value_name = "FILE.svg")]
    arena: Option<PathBuf>,
}

/// An input, an output or a state.
struct Port<'a> {
    name: &'a str,
    dtype: String,
    sizes: &'a [usize],
    quantization: Option<(f32, i32)>,
}

impl<'a> From<TensorInfo<'a>> for Port<'a> {
    fn from(TensorInfo { name, dtype, sizes, quantization, .. }: TensorInfo<'a>) -> Self {
        Self { name, dtype: dtype.to_string(), sizes, quantization }
    }
}

impl<'a> From<&'a shapewise_import::Port> for Port<'a> {
    fn from(own: &'a shapewise_import::Port) -> Self {
        Self {
            name: &own.name,
            dtype: own.dtype.clone(),
            sizes: &own.sizes,
            quantization: own.quantization,
        }
    }
}

fn ports_json<'a>(ports: impl IntoIterator<Item: Into<Port<'a>>>) -> Value {
    let object = |Port { name, dtype, sizes, quantization }| {
        let (scale, zero_point) = quantization.unzip();
        json!({"name": name, "dtype": dtype, "shape": sizes, "scale": scale, "zero_point": zero_point})
    };
    ports.into_iter().map(Into::into).map(object).collect()
}

fn ports_text<'a>(title: &str, ports: impl IntoIterator<Item: Into<Port<'a>>>) -> String {
    let line = |Port { name, dtype, sizes, quantization }| {
        let scale = quantization
            .map(|(scale, zero_point)| format!(", scale {scale}, zero point {zero_point}"));
        format!("\n  {}: {dtype}{sizes:?}{}", name.escape_debug(), scale.unwrap_or_default())
    };
    let lines: String = ports.into_iter().map(Into::into).map(line).collect();
    format!("{title}:{}\n", if lines.is_empty() { " none" } else { &lines })
}

pub fn steps(summary: &PlanSummary) -> Value {
    let object = |step: &StepSummary| {
        let mut own = json!({"name": step.name, "inputs": step.inputs, "output": step.output, "dtype": step.dtype.to_string(), "multiply_adds": step.multiply_adds});
        if let Some(time) = step.time {
            own["us"] = (time.as_secs_f64() * 1e6).into();
        }
        own
    };
    summary.steps.iter().map(object).collect()
}

impl Inspect {
    pub fn run(self) -> Result<String> {
        let error = match self.model.load() {
            Ok(plan) => return self.describe(&plan.portable()?),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Error::Unsupported(own)) if self.graph.is_none() && self.arena.is_none() => {
                Ok(self.describe_missing(own))
            }
            _ => Err(error),
        }
    }

    fn describe_missing(
        &self,
        Unsupported { missing, inputs, outputs, .. }: &Unsupported,
    ) -> String {
        if self.json {
            let object = |Missing { op, reason, count, node, .. }: &Missing| json!({"op": op, "reason": reason, "count": count, "node": node});
            return json!({"inputs": ports_json(inputs), "outputs": ports_json(outputs), "unsupported": Value::from_iter(missing.iter().map(object))}).to_string();
        }
        let lines: String = missing.iter().map(|own| format!("\n  {own}")).collect();
        format!(
            "{}{}\nunsupported, so that the model cannot be imported:{lines}",
            ports_text("inputs", inputs),
            ports_text("outputs", outputs)
        )
    }

    fn describe(&self, plan: &DynPlan) -> Result<String> {
        let summary = plan.summary();
        for (path, draw) in [
            (&self.graph, svg::graph as fn(&_, &_) -> _),
            (&self.arena, |_, summary| svg::arena(summary)),
        ] {
            if let Some(path) = path {
                keep_sources(path, &[&self.model.path])?;
                replace(path, draw(plan, &summary).as_bytes())?;
            }
        }
        let (weights, code) = (summary.weight_bytes, code_bytes(&summary.steps));
        let (arena, state) = (import::emitted_arena_bytes(plan), summary.state_bytes);
        let inputs: usize =
            plan.inputs().map(|own| own.dtype.size() * own.sizes.iter().product::<usize>()).sum();
        let (flash, ram) = (weights + code, arena + state + inputs);
        if self.json {
            let object = json!({
                "inputs": ports_json(plan.inputs()), "outputs": ports_json(plan.outputs()), "state": ports_json(plan.states()),
                "steps": steps(&summary), "multiply_adds": summary.multiply_adds(), "unsupported": [],
                "flash_bytes": flash, "weight_bytes": weights,
                "ram_bytes": ram, "arena_bytes": arena, "state_bytes": state, "input_bytes": inputs,
            });
            return Ok(object.to_string());
        }
        let ports = [
            ports_text("inputs", plan.inputs()),
            ports_text("outputs", plan.outputs()),
            ports_text("state", plan.states()),
        ]
        .concat();
        Ok(format!(
            "{ports}\n{summary}\n\non a microcontroller:\n  \
             flash: about {flash} bytes, of which {weights} are weights and the rest is an estimate of the code\n  \
             RAM: at most {ram} bytes and the stack: {arena} of arena, {state} of state and {inputs} of inputs"
        ))
    }
}
