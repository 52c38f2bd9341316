//! `shapewise emit`

mod firmware;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::arrays::Runs;
use crate::model::Model;
use crate::package::{self, Files};

/// Writes a model as a `no_std` crate that builds as it is
///
/// The crate has `run`, the types of its inputs and outputs, and their scales and zero points. Emitting to the same folder again
/// replaces what was emitted, but nothing that you have changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise emit model.tflite --to keywords
  shapewise emit model.tflite --to firmware --firmware && cd firmware && cargo run --release")]
pub struct Emit {
    #[command(flatten)]
    model: Model,
    /// The crate's folder, which also gives it its name
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Add a program for a Cortex-M4 in QEMU, which runs the model and compares its outputs with this computer's
    #[arg(long)]
    firmware: bool,
    /// That program's inputs, as for `run` [default: seeded ones]
    #[arg(long, value_name = "IN.npz", requires = "firmware")]
    inputs: Option<PathBuf>,
    /// They have one more axis in front, as for `run`
    #[arg(long, requires = "inputs")]
    steps: bool,
}

impl Emit {
    pub fn run(self) -> Result<String> {
        let runs = if self.steps { Runs::Steps } else { Runs::One };
        let (plan, inputs) = self.model.load_with(self.inputs.as_deref(), runs, |plan| {
            if plan.states().len() > 0 { 10 } else { 1 }
        })?;
        let (staging, folder) = (tempfile::tempdir()?, std::path::absolute(&self.to)?);
        plan.emit_to(staging.path(), "model")?;
        let (name, mut files) = (package::name(&folder), Files::new());
        for entry in fs::read_dir(staging.path())? {
            let entry = entry?;
            files.insert(format!("src/{}", entry.file_name().display()), fs::read(entry.path())?);
        }
        if self.firmware {
            firmware::add(&mut files, &name, &mut plan.portable()?, &inputs)?;
        }
        let more = if self.firmware { include_str!("firmware.toml.in") } else { "" };
        files.insert("Cargo.toml".to_owned(), package::manifest(&folder, false, more));
        files.insert("src/lib.rs".to_owned(), include_bytes!("lib.rs.in").into());
        package::write(&self.to, &files)?;
        let next = if self.firmware {
            "`cargo run --release` there runs it in QEMU"
        } else {
            "`cargo doc --open` there shows its items"
        };
        Ok(format!("wrote the crate `{name}` to {}; {next}", self.to.display()))
    }
}
