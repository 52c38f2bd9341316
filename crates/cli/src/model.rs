//! The file that each command starts from.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use shapewise::plan::DynPlan;
use shapewise_import::tflite;

#[derive(clap::Args)]
pub struct Model {
    /// A `.tflite` file or a plan file
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    /// The most memory that the model may take [default: 1 GiB, or 4 for a plan file, plus a multiple of its size]
    #[arg(long, value_name = "BYTES")]
    memory_limit: Option<usize>,
}

impl Model {
    /// The file's contents say what it is. Its name only decides whose error a file of another kind gets.
    pub fn load(&self) -> shapewise_import::Result<DynPlan> {
        let (path, mut start) = (&self.path, [0; 8]);
        // The reader says why a file cannot be read.
        let is_read = path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        let is_plan = is_read && start.starts_with(b"\x89SWPLAN")
            || !start.ends_with(b"TFL3") && path.extension().is_some_and(|own| own == "plan");
        match (is_plan, self.memory_limit) {
            (true, None) => Ok(DynPlan::load(path)?),
            (true, Some(bytes)) => Ok(DynPlan::load_with_limit(path, bytes)?),
            (false, None) => tflite::load(path),
            (false, Some(bytes)) => tflite::load_with_limit(path, bytes),
        }
    }
}

/// Fails if writing `target` would replace one of the command's `sources`.
pub fn keep_sources(target: &Path, sources: &[&Path]) -> Result<()> {
    let is_source = fs::canonicalize(target).is_ok_and(|target| {
        sources.iter().any(|own| fs::canonicalize(own).is_ok_and(|own| own == target))
    });
    ensure!(
        !is_source,
        "{}: it is read by this command, and would be lost; write to another file",
        target.display()
    );
    Ok(())
}

/// Replaces a file all at once, or not at all.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Ok(shapewise::plan::import::replace_file(path, contents)?)
}
