//! `shapewise emit`

mod c;
mod firmware;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use shapewise::plan::{EmitOptions, Favor, import};

use crate::arrays::{Arrays, Runs};
use crate::dependency::Code;
use crate::model::Model;
use crate::package::{self, Files};

/// Writes a model as a `no_std` crate that builds as it is, for Rust or for C
///
/// The crate has `run`, the types of its inputs and outputs, and their scales and zero points. Emitting to the same folder again
/// replaces what was emitted, but nothing that you have changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise emit model.tflite --to keywords
  shapewise emit model.tflite --to keywords --c --ram 32000
  shapewise emit model.tflite --to firmware --firmware && cd firmware && cargo run --release")]
#[command(group = clap::ArgGroup::new("checked").args(["firmware", "self_test"]).multiple(true))]
pub struct Emit {
    #[command(flatten)]
    model: Model,
    /// The crate's folder, which also gives it its name
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Make it a static library with a header, for C and C++. Its inputs lie in the arena
    #[arg(long)]
    c: bool,
    /// Add a program for a Cortex-M4 in QEMU, which runs the model and compares its outputs with this computer's
    #[arg(long, conflicts_with_all = ["c", "section", "replaceable_weights"])]
    firmware: bool,
    /// Add `self_test`, which makes that comparison for one run
    #[arg(long)]
    self_test: bool,
    /// The inputs of those, as for `run` [default: seeded ones]
    #[arg(long, value_name = "IN.npz", requires = "checked")]
    inputs: Option<PathBuf>,
    /// They have one more axis in front, as for `run`
    #[arg(long, requires = "inputs")]
    steps: bool,
    /// The most that the arena and the state may take together. The first layers run in patches if that needs it
    #[arg(long, value_name = "BYTES")]
    ram: Option<usize>,
    /// Put the inputs in the arena, where later tensors take their place
    #[arg(long)]
    inputs_in_arena: bool,
    /// What to spare where there is a choice
    #[arg(long, default_value = "speed", value_parser = ["speed", "flash"])]
    favor: String,
    /// Put the weights in the linker's section of this name
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// Leave the weights in `src/model.weights`, which the firmware checks and reads at any address
    #[arg(long, conflicts_with = "section")]
    replaceable_weights: bool,
}

/// `template` with each `@KEY@` replaced.
fn fill(template: &str, values: &[(&str, String)]) -> Vec<u8> {
    values
        .iter()
        .fold(template.to_owned(), |code, (key, value)| code.replace(&format!("@{key}@"), value))
        .into()
}

impl Emit {
    fn options(&self, inputs: &Arrays) -> Result<EmitOptions> {
        let mut own = EmitOptions::default()
            .with_favor(if self.favor == "flash" { Favor::Flash } else { Favor::Speed })
            .with_inputs_in_arena(self.inputs_in_arena || self.c)
            .with_replaceable_weights(self.replaceable_weights);
        own = self.ram.into_iter().fold(own, EmitOptions::with_ram_limit);
        own = self.section.iter().fold(own, EmitOptions::with_section);
        Ok(if self.self_test { import::with_self_test(own, inputs.first()?) } else { own })
    }

    pub fn run(self) -> Result<String> {
        let runs = if self.steps { Runs::Steps } else { Runs::One };
        let (plan, inputs) = self.model.load_with(self.inputs.as_deref(), runs, |plan| {
            if plan.states().len() > 0 { 10 } else { 1 }
        })?;
        let (staging, folder) = (tempfile::tempdir()?, std::path::absolute(&self.to)?);
        let emitted = plan.emit_with("model", &self.options(&inputs)?.with_folder(&staging))?;
        let (name, mut files) = (package::name(&folder), Files::new());
        for entry in fs::read_dir(staging.path())? {
            let entry = entry?;
            files.insert(format!("src/{}", entry.file_name().display()), fs::read(entry.path())?);
        }
        files.insert("src/lib.rs".to_owned(), include_bytes!("lib.rs.in").into());
        let (more, next) = if self.firmware {
            firmware::add(
                &mut files,
                &name,
                &mut plan.portable()?,
                &inputs,
                [emitted.can_fail, self.inputs_in_arena],
            )?;
            (
                include_str!("firmware.toml.in"),
                "`cargo run --release` there runs it in QEMU".to_owned(),
            )
        } else if self.c {
            let library = c::Library {
                name: &name,
                plan: &plan,
                emitted: &emitted,
                takes_weights: self.replaceable_weights,
                has_self_test: self.self_test,
            };
            library.add(&mut files);
            (
                include_str!("c.toml.in"),
                format!(
                    "`cargo build --release --target TARGET` there builds lib{name}.a, for {name}.h"
                ),
            )
        } else {
            ("", "`cargo doc --open` there shows its items".to_owned())
        };
        files.insert("Cargo.toml".to_owned(), package::manifest(&folder, Code::Emitted, more));
        package::write(&self.to, &files)?;
        let patches = if emitted.patches > 1 {
            format!(", with the first layers in {} patches", emitted.patches)
        } else {
            String::new()
        };
        Ok(format!(
            "wrote the crate `{name}` to {}; {next}\nin bytes: {} of weights, {} of state, and an arena of at most {}{patches}",
            self.to.display(),
            emitted.weight_bytes,
            emitted.state_bytes,
            emitted.arena_bytes
        ))
    }
}
