//! `shapewise emit`

mod firmware;
mod folder;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::folder::Files;
use crate::arrays::Runs;
use crate::model::Model;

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

/// What cargo and rustc take as the name of a crate in `folder`.
fn crate_name(folder: &Path) -> String {
    const TAKEN: &str = "abstract alloc as async await become box break build const continue core cortex_m_rt crate deps do dyn else enum \
        examples extern false final fn for gen if impl in incremental let loop macro match mod move mut override priv proc_macro pub ref \
        return self semihosting shapewise static std struct super test trait true try type typeof unsafe unsized use virtual where while yield";
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = Vec::from_iter(
        name.split(|own: char| !own.is_ascii_alphanumeric()).filter(|word| !word.is_empty()),
    )
    .join("_");
    if name.starts_with(|own: char| own.is_ascii_alphabetic())
        && !TAKEN.split(' ').any(|own| own == name)
    {
        return name;
    }
    format!("model_{name}").trim_end_matches('_').to_owned()
}

/// Emitted code needs the very library that wrote it: the one beside this command's source, or else that version of the registry's.
fn dependency() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .filter(|root| root.join("crates/kernels").is_dir());
    // JSON's strings are also TOML's.
    let path = root
        .and_then(Path::to_str)
        .map(|root| format!(", path = {}", serde_json::Value::from(root)));
    format!(
        "{{ version = \"={}\"{}, default-features = false }}",
        env!("CARGO_PKG_VERSION"),
        path.unwrap_or_default()
    )
}

/// Whether `folder` is inside a workspace that does not name it, where cargo would refuse to build it.
fn is_stray(folder: &Path) -> bool {
    let workspace = folder.ancestors().skip(1).find_map(|root| {
        let manifest = fs::read_to_string(root.join("Cargo.toml"))
            .ok()
            .filter(|own| own.lines().any(|line| line.starts_with("[workspace")))?;
        Some((manifest, folder.strip_prefix(root).ok()?.to_string_lossy().replace('\\', "/")))
    });
    let siblings = |path: &str| format!("{}*\"", path.trim_end_matches(|own| own != '/'));
    workspace.is_some_and(|(manifest, path)| {
        !manifest.contains(&format!("{path}\""))
            && !manifest.contains(&format!("\"{}", siblings(&path)))
    })
}

impl Emit {
    pub fn run(self) -> Result<String> {
        let runs = if self.steps { Runs::Steps } else { Runs::One };
        let (plan, inputs) = self.model.load_with(self.inputs.as_deref(), runs, |plan| if plan.states().len() > 0 { 10 } else { 1 })?;
        let (staging, folder) = (tempfile::tempdir()?, std::path::absolute(&self.to)?);
        plan.emit_to(staging.path(), "model")?;
        let (name, mut files) = (crate_name(&folder), Files::new());
        for entry in fs::read_dir(staging.path())? {
            let entry = entry?;
            files.insert(format!("src/{}", entry.file_name().display()), fs::read(entry.path())?);
        }
        let mut manifest = include_str!("Cargo.toml.in")
            .replace("@NAME@", &name)
            .replace("@SHAPEWISE@", &dependency());
        if self.firmware {
            let mut plan = plan.portable()?;
            firmware::add(&mut files, &name, &mut plan, &inputs)?;
            manifest += include_str!("firmware.toml.in");
        }
        if self.firmware || is_stray(&folder) {
            manifest += "\n# A workspace of its own. To make it part of another, remove this.\n[workspace]\n";
        }
        files.insert("Cargo.toml".to_owned(), manifest.into());
        files.insert("src/lib.rs".to_owned(), include_bytes!("lib.rs.in").into());
        folder::write(&self.to, &files)?;
        let next = if self.firmware {
            "`cargo run --release` there runs it in QEMU"
        } else {
            "`cargo doc --open` there shows its items"
        };
        Ok(format!("wrote the crate `{name}` to {}; {next}", self.to.display()))
    }
}
