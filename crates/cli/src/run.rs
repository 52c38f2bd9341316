//! `shapewise run`

use std::path::PathBuf;

use anyhow::Result;

use crate::arrays::Runs;
use crate::model::{Model, keep_sources};

/// Runs a model on the arrays of a NumPy archive
///
/// Arrays go by the model's names, or in its order as `arr_0`, `arr_1`. The outputs are written by name, in the model's
/// order. Both have the model's own element types.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  python -c 'import numpy; numpy.savez(\"in.npz\", numpy.zeros((1, 49, 10, 1), \"int8\"))'
  shapewise run keywords.tflite --inputs in.npz --outputs out.npz
  shapewise run wake_word.tflite --inputs frames.npz --outputs scores.npz --steps
  shapewise run vad.onnx --inputs frames.npz --outputs scores.npz --steps --state state=stateN --constant sr=16000")]
pub struct Run {
    #[command(flatten)]
    model: Model,
    /// An archive that `numpy.savez` wrote
    #[arg(long, value_name = "IN.npz")]
    inputs: PathBuf,
    /// The archive to write
    #[arg(long, value_name = "OUT.npz")]
    outputs: PathBuf,
    /// Each array has one more axis in front; the model runs once for each entry, and keeps its state
    #[arg(long)]
    steps: bool,
}

impl Run {
    pub fn run(self) -> Result<String> {
        keep_sources(&self.outputs, &[&self.model.path, &self.inputs])?;
        let runs = if self.steps { Runs::Steps } else { Runs::One };
        let (mut plan, inputs) = self.model.load_for(&self.inputs, runs)?;
        inputs.through(&mut plan)?.save(&self.outputs, runs)?;
        let outputs = Vec::from_iter(plan.outputs().map(|own| own.to_string()));
        let each = if self.steps { " for each step" } else { "" };
        Ok(format!("wrote {}, with {}{each}", self.outputs.display(), outputs.join(", ")))
    }
}
