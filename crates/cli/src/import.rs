//! `shapewise import`

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use shapewise_import::rust;

use crate::dependency::Code;
use crate::model::{Format, Model};
use crate::package::{self, Files};

/// Writes a float model as typed Rust, which can be read, changed and trained further
///
/// DIR becomes a crate, with the model in `src/lib.rs` and its weights in `model.safetensors`. Each size that an ONNX
/// model names becomes a named dim, unless it is given. A file that you have changed is never written over.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise import resnet18.onnx --to resnet18
  shapewise import unet.onnx --to unet --size height=256 --size width=256")]
pub struct Import {
    #[command(flatten)]
    model: Model,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Import {
    pub fn run(self) -> Result<String> {
        let source = match self.model.format()? {
            Format::Onnx => rust::from_onnx(&self.model.onnx()?)?,
            Format::Tflite => rust::from_tflite(&self.model.path)?,
            Format::Plan => bail!(
                "{}: a plan file has no layers to write; `shapewise export` makes ONNX of it",
                self.model.path.display()
            ),
        };
        let (staging, folder) = (tempfile::tempdir()?, std::path::absolute(&self.to)?);
        let (code, weights) =
            (staging.path().join("lib.rs"), staging.path().join("model.safetensors"));
        let style = "use_small_heuristics = \"Max\"\n";
        fs::write(&code, source.code).and(fs::write(staging.path().join("rustfmt.toml"), style))?;
        source.weights.save(&weights)?;
        let is_formatted = Command::new("rustfmt")
            .arg("--edition=2024")
            .arg(&code)
            .output()
            .is_ok_and(|own| own.status.success());
        let files = [
            ("Cargo.toml", package::manifest(&folder, Code::Typed, "")),
            ("rustfmt.toml", style.into()),
            ("src/lib.rs", fs::read(code)?),
            ("model.safetensors", fs::read(weights)?),
        ];
        package::write(
            &folder,
            &Files::from(files.map(|(name, contents)| (name.to_owned(), contents))),
        )?;
        let notes = source.fixed.iter().map(|name| {
            format!("\nthe size {name:?} is 1, as the model does not work the same for every size")
        });
        let outside = (!source.outside_modules.is_empty()).then(|| {
            format!(
                "\nthe file does not say which modules these layers were in, so name them too when you freeze or load one: {}",
                source.outside_modules.join(", ")
            )
        });
        let notes: String = notes
            .chain(outside)
            .chain(
                (!is_formatted)
                    .then(|| "\nrustfmt did not run, so run `cargo fmt` there".to_owned()),
            )
            .collect();
        Ok(format!("wrote the crate `{}` to {}{notes}", package::name(&folder), self.to.display()))
    }
}
