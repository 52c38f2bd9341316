//! `shapewise export`

use std::path::PathBuf;

use anyhow::Result;

use crate::model::{Model, keep_sources};

/// Writes a model as ONNX, for another runtime or for Netron
///
/// Each state becomes an input, and an output with `_next` after its name. A quantized plan is in the QDQ form.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise export net.plan --to net.onnx")]
pub struct Export {
    #[command(flatten)]
    model: Model,
    /// The file to write
    #[arg(long, value_name = "FILE.onnx")]
    to: PathBuf,
}

impl Export {
    pub fn run(self) -> Result<String> {
        keep_sources(&self.to, &[&self.model.path])?;
        shapewise_import::onnx::save(&self.model.load()?, &self.to)?;
        Ok(format!("wrote {}", self.to.display()))
    }
}
