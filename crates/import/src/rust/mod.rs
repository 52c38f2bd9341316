//! Writes a float model as typed Rust, with its weights in a safetensors file.
//!
//! The source has a struct for each of the model's modules that holds several layers, one generic type for blocks that repeat, and a
//! named dim for each size that is still open. It can be read, changed and trained further.
//!
//! ```no_run
//! let source = shapewise_import::rust::from_onnx(&shapewise_import::onnx::Model::open("resnet18.onnx")?)?;
//! println!("{}", source.code);
//! source.weights.save("model.safetensors")?;
//! # Ok::<(), shapewise_import::Error>(())
//! ```

mod layers;
mod lift;
mod modules;
mod open_sizes;
mod ops;
mod sizes;
mod structs;
mod text;

use std::collections::HashMap;
use std::path::Path;

use shapewise::io::StateDict;
use shapewise::plan::import::{GraphBuilder, format_error};

use self::lift::Lifter;
use self::sizes::Net;
use crate::error::{Fault, Faults};
use crate::{Error, Result, onnx, tflite};

/// A model as Rust.
#[derive(Debug)]
#[non_exhaustive]
pub struct Source {
    /// A library's `lib.rs`, which defines `Model`. It is not formatted.
    pub code: String,
    /// What `Model::load` reads, once it has been saved.
    pub weights: StateDict,
    /// The file's names for the sizes that could not stay open, and so are 1.
    pub fixed: Vec<String>,
    /// The keys of the layers whose module the file does not tell, if it tells that of others. No module's pattern finds them.
    pub outside_modules: Vec<String>,
}

/// The source of an ONNX model. Each size that has a name and has not been given becomes a named dim.
///
/// # Errors
/// As for [`Model::compile`](onnx::Model::compile). Also if the model is quantized or has state, has ops that no typed op stands for, or if a
/// size other than the batch changes what it computes.
pub fn from_onnx(model: &onnx::Model) -> Result<Source> {
    let open = model.open_sizes();
    open_sizes::source(model, &open).or_else(|error| {
        let (fixed, rest): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|name| model.is_batch(name));
        if fixed.is_empty() {
            Err(error)
        } else {
            open_sizes::source(model, &rest).map(|source| Source { fixed, ..source })
        }
    })
}

/// The source of a float TFLite model.
///
/// # Errors
/// As for [`tflite::load`]. Also if the model is quantized or has state, or has ops that no typed op stands for.
pub fn from_tflite(path: impl AsRef<Path>) -> Result<Source> {
    write(&tflite::graph(path.as_ref())?, None, &[], &HashMap::new(), path.as_ref())
}

/// The `second` graph is of the same model, with other sizes for the `names`, which come with it.
fn write(
    first: &GraphBuilder,
    second: Option<(&GraphBuilder, sizes::Probe)>,
    names: &[String],
    classes: &HashMap<String, String>,
    path: &Path,
) -> Result<Source> {
    let refuse = |reason: String| {
        Error::Other(format_error(path, format!("it cannot be written as Rust, because {reason}")))
    };
    if !first.states().is_empty() {
        return Err(refuse("it has state; an ONNX model's can stay inputs and outputs".to_owned()));
    }
    let net = Net::new(first, second, names).map_err(|fault| match fault {
        Fault::Unsupported(reason) => refuse(reason),
        other => other.in_file(path, usize::MAX),
    })?;
    let (mut lifter, mut faults) = (Lifter::new(&net), Faults::default());
    for (at, node) in net.nodes.iter().enumerate() {
        let (op, place) =
            node.step.as_ref().map_or(("constant", ""), |step| (step.name(), &step.path));
        faults.note(op, place, lifter.lift(at)).map_err(|fault| fault.in_file(path, usize::MAX))?;
    }
    if !faults.missing.is_empty() {
        return Err(refuse(
            faults.missing.iter().fold("of".to_owned(), |text, own| format!("{text}\n  {own}")),
        ));
    }
    let nameless = std::mem::take(&mut lifter.nameless);
    let (root, weights) = lifter.finish().map_err(|fault| fault.in_file(path, usize::MAX))?;
    let has_modules = weights.keys().any(|key| key.matches('.').count() > 1);
    let title = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Source {
        code: text::library(&title, &net, &structs::define(modules::nest(root), classes)),
        weights,
        fixed: Vec::new(),
        outside_modules: if has_modules { nameless } else { Vec::new() },
    })
}
