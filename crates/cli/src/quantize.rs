//! `shapewise quantize`

use std::path::PathBuf;

use anyhow::Result;
use shapewise::plan::QuantizeOptions;

use crate::arrays::Runs;
use crate::model::{Model, keep_sources};
use crate::progress;

/// Writes a float model as an int8 plan, and prints how close that is
///
/// The plan takes and returns what the model does. What int8 would ruin gets 16 bits or stays in f32, and the report says so.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise quantize float.tflite --samples samples.npz --to int8.plan
  shapewise quantize float.plan --samples samples.npz --to int8.plan --integers-only --tolerance 0.1")]
pub struct Quantize {
    #[command(flatten)]
    model: Model,
    /// Typical inputs, named as for `run`: with one more axis in front, or as one batch. A model with state takes them in order
    #[arg(long, value_name = "IN.npz")]
    samples: PathBuf,
    /// The plan file to write
    #[arg(long, value_name = "OUT")]
    to: PathBuf,
    /// The greatest error of an output, as a share of its size [default: 0.04]
    #[arg(long)]
    tolerance: Option<f64>,
    /// Leave no arithmetic in floats, for a core with no FPU
    #[arg(long)]
    integers_only: bool,
}

impl Quantize {
    pub fn run(self) -> Result<String> {
        keep_sources(&self.to, &[&self.model.path, &self.samples])?;
        let ((plan, samples), bar) =
            (self.model.load_for(&self.samples, Runs::Samples)?, progress::bar("quantizing", 0));
        let options = QuantizeOptions::default()
            .with_integers_only(self.integers_only)
            .with_progress(move |progress| {
                bar.set_message(progress.stage);
                bar.set_length(progress.total as u64);
                bar.set_position(progress.done as u64);
            });
        let options = self.tolerance.into_iter().fold(options, QuantizeOptions::with_tolerance);
        let batches = || (0..samples.runs).map(|run| samples.of_run(run));
        let int8 = plan.quantize_with(batches(), &options)?;
        let accuracy = int8.accuracy(batches())?;
        int8.save(&self.to)?;
        Ok(format!("{}\n\n{accuracy}\nwrote {}", int8.summary(), self.to.display()))
    }
}
