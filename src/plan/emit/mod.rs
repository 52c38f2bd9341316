//! Writes a program as `no_std` Rust. Nothing in the result depends on this machine's CPU.

mod budget;
mod options;
mod ports;
mod self_test;
mod state;
mod steps;
mod training;
mod weights;

use std::fmt::Write;
use std::io::Write as _;
use std::path::{Path, PathBuf};

pub use budget::arena_bytes;
pub use options::{EmitOptions, Emitted, Favor};
pub use self_test::Recording;
pub use training::{fingerprint, training};

use self::ports::{array_type, nested, nested_mut};
use self::steps::Steps;
use self::weights::Weights;
use super::memory::tops;
use super::program::Program;
use crate::graph::Graph;
use crate::graph::trace::numbered;
use crate::io::{atomic, build_inputs};
use crate::runtime::call::{Failure, Slot};
use crate::{Error, Result};

/// Appends a line to a string.
macro_rules! push_line {
    ($to:expr, $($format:tt)*) => { writeln!($to, $($format)*).expect("writing to a string cannot fail") };
}
use push_line;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::op("emit", &[], reason))
}

/// Where a build script writes. It also tells cargo which files to watch.
pub fn cargo_folder() -> Result<PathBuf> {
    let (Some(folder), Some(loaded)) = (std::env::var_os("OUT_DIR"), build_inputs::files()) else {
        return refuse("this is not a build script; `emit_to` writes to a folder of your choice");
    };
    for path in loaded {
        // Cargo reads one instruction per line.
        match path.to_str().filter(|path| !path.contains(['\n', '\r'])) {
            Some(path) => println!("cargo::rerun-if-changed={path}"),
            None => {
                return refuse(format!(
                    "cargo cannot watch the file {path:?}; give it a plainer name"
                ));
            }
        }
    }
    Ok(folder.into())
}

/// `template` with each `@KEY@` replaced. What is put in is not searched for keys.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value = |key| values.iter().find(|own| own.0 == key).expect("each key has a value").1;
    template
        .split('@')
        .enumerate()
        .map(|(index, part)| if index % 2 == 0 { part } else { value(part) })
        .collect()
}

/// A name may come from a file, and must stay inside its comment.
fn comment(name: &str) -> String {
    name.chars().map(|own| if own == ' ' || own.is_ascii_graphic() { own } else { '?' }).collect()
}

fn one_or_tuple(items: Vec<String>) -> String {
    if items.len() == 1 { items.concat() } else { format!("({})", items.join(", ")) }
}

/// What `examples/firmware/run` finds for each kind of step on each core, with room to spare.
fn stack_bytes(program: &Program) -> usize {
    const LEAN: [&str; 9] = [
        "Int8Linear",
        "Int8Conv",
        "Int8Depthwise",
        "TfliteAdd",
        "TfliteSumPool",
        "TfliteSoftmax",
        "LookupTable",
        "Quantize",
        "Dequantize",
    ];
    let mut kinds =
        program.steps.iter().flat_map(|step| step.parts()).filter_map(|step| step.call());
    if kinds.all(|call| LEAN.contains(&call.kind)) { 2048 } else { 4096 }
}

fn check(name: &str, options: &EmitOptions) -> Result<()> {
    let has_only = |text: &str, others: &[u8]| {
        !text.is_empty()
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
    };
    match &options.section {
        _ if !has_only(name, b"_-") => {
            refuse(format!("the name {name:?} may have only ASCII letters, digits, `_` and `-`"))
        }
        Some(section) if !has_only(section, b"_.") => refuse(format!(
            "the section {section:?} may have only ASCII letters, digits, `_` and `.`"
        )),
        Some(_) if options.replaceable_weights => refuse(
            "replaceable weights are not linked in, and so are in no section; leave one of the two out",
        ),
        _ => Ok(()),
    }
}

/// A program as the text of a module, but for its weights.
struct Module {
    parts: Vec<(&'static str, String)>,
    emitted: Emitted,
}

impl Module {
    /// `items` gives what it has besides its ports and steps, and is told whether a run can fail.
    fn new(
        (graph, program): (&Graph, &Program),
        name: &str,
        weights: &mut Weights,
        items: &mut dyn FnMut(&mut Weights, bool) -> Result<String>,
    ) -> Result<Self> {
        if let Some(output) = program.outputs.iter().find(|output| output.ty.len() == 0) {
            return refuse(format!("an output of shape {:?} has no elements", output.ty.sizes));
        }
        let failures = program
            .steps
            .iter()
            .map(|step| step.failure)
            .chain(program.lengths.iter().map(|_| Failure::Value));
        let error = match failures.max() {
            None | Some(Failure::Never) => None,
            Some(Failure::Index) => Some("::shapewise::IndexError"),
            Some(Failure::Value) => Some("::shapewise::RunError"),
        };
        let (outcome, (functions, constants)) = (
            error.map(|own| format!(" -> Result<(), {own}>")).unwrap_or_default(),
            Default::default(),
        );
        let mut steps = Steps {
            program,
            weights,
            outcome: &outcome,
            functions,
            constants,
            ends: vec![program.arena_bytes.to_string()],
        };
        let all = Vec::from_iter(
            program
                .steps
                .iter()
                .zip(tops(program))
                .flat_map(|(step, top)| step.parts().map(move |part| (part, top))),
        );
        all.iter()
            .enumerate()
            .try_for_each(|(index, &(step, top))| steps.push(index, step, top))?;
        let Steps { functions, constants, ends, .. } = steps;

        let items = ports::ports(graph, program.outputs.len(), weights)
            + &ports::lengths(program)
            + &items(weights, error.is_some())?;
        let emitted = Emitted {
            arena_bytes: arena_bytes(program),
            state_bytes: program.state_bytes(),
            weight_bytes: 0,
            stack_bytes: stack_bytes(program),
            patches: 1,
            multiply_adds: program
                .steps
                .iter()
                .map(|step| step.about.multiply_adds)
                .fold(0, usize::saturating_add),
            can_fail: error.is_some(),
        };
        let mut parts = vec![("ITEMS", items), ("FUNCTIONS", functions)];
        parts.extend(interface(program, weights.is_replaceable, error));
        parts.extend([
            ("CONSTANTS", constants),
            ("VERSION", env!("CARGO_PKG_VERSION").to_owned()),
            ("NAME", name.to_owned()),
            ("ARENA", ends.join(", ")),
            ("STACK", emitted.stack_bytes.to_string()),
            ("STEPS", all.len().to_string()),
            ("ALL", Vec::from_iter((0..all.len()).map(|index| format!("step_{index}"))).join(", ")),
            ("OUTCOME", outcome),
        ]);
        Ok(Self { parts, emitted })
    }

    /// All of it that depends on how the weights are laid out.
    fn layout(&self) -> String {
        self.parts.iter().take_while(|own| own.0 != "CONSTANTS").map(|own| own.1.as_str()).collect()
    }

    /// `stored` are the items that stand for the `weights`.
    fn text(&self, weights: &Weights, stored: &str) -> String {
        let (len, parts) = (
            weights.bytes.len().to_string(),
            self.parts.iter().map(|(key, value)| (*key, value.as_str())),
        );
        fill(
            include_str!("module.rs.in"),
            &Vec::from_iter(parts.chain([("WEIGHTS", stored), ("WEIGHT_BYTES", &len)])),
        )
    }
}

/// The code is written last, as it includes the others.
fn write_files(
    folder: &Path,
    name: &str,
    initial: Option<&[u8]>,
    weights: &Weights,
    code: &str,
) -> Result<()> {
    let files = [("weights", weights.bytes.as_slice()), ("rs", code.as_bytes())];
    for (extension, contents) in initial.map(|own| ("state", own)).into_iter().chain(files) {
        let path = folder.join(format!("{name}.{extension}"));
        atomic::replace(&path, |file| file.write_all(contents)).map_err(Error::io(&path))?;
    }
    Ok(())
}

pub fn to_folder(
    graph: &Graph,
    folder: &Path,
    name: &str,
    options: &EmitOptions,
    recording: Option<Recording>,
) -> Result<Emitted> {
    check(name, options)?;
    let (program, patches) = budget::choose(graph, options)?;
    let (mut weights, mut initial) = (Weights::new(options.replaceable_weights), None);
    let module = Module::new((graph, &program), name, &mut weights, &mut |weights, can_fail| {
        let mut items;
        (items, initial) =
            state::definitions((graph, &program), &format!("{name}.state"), weights)?;
        items.extend(
            recording.as_ref().map(|own| self_test::definition(&program, own, can_fail, weights)),
        );
        Ok(items)
    })?;
    let stored = weights.finish(name, options, &module.layout());
    write_files(folder, name, initial.as_deref(), &weights, &module.text(&weights, &stored))?;
    Ok(Emitted { weight_bytes: weights.bytes.len(), patches, ..module.emitted })
}

/// The parts of the module that say what a run takes and returns.
fn interface(
    program: &Program,
    takes_weights: bool,
    error: Option<&str>,
) -> Vec<(&'static str, String)> {
    let input = |index: usize| numbered("input", index, program.inputs.len());
    let (mut parameters, mut fill) = (Vec::new(), String::new());
    parameters.extend(
        (!program.states.is_empty()).then(|| ("state".to_owned(), "&'b mut State".to_owned())),
    );
    parameters.extend(takes_weights.then(|| ("weights".to_owned(), "Weights<'b>".to_owned())));
    if program.input_buffers.is_empty() {
        parameters.extend(
            program
                .inputs
                .iter()
                .enumerate()
                .map(|(index, ty)| (input(index), format!("&'b {}", array_type(ty)))),
        );
    } else {
        let (types, names): (Vec<_>, Vec<_>) = program
            .inputs
            .iter()
            .enumerate()
            .map(|(index, ty)| (format!("&mut {}", array_type(ty)), input(index)))
            .unzip();
        let ranges = Vec::from_iter(
            program
                .input_buffers
                .iter()
                .map(|&own| format!("{:?}", program.range(Slot::Buffer(own)))),
        );
        let arrays = Vec::from_iter(
            program.inputs.iter().zip(&names).map(|(ty, name)| nested_mut(ty, name)),
        );
        push_line!(
            fill,
            "    #[allow(clippy::single_range_in_vec_init)]\n    let [{}] = rt::apart(&mut arena.0.0, [{}]);\n    fill({});",
            names.join(", "),
            ranges.join(", "),
            arrays.join(", ")
        );
        parameters.push(("fill".to_owned(), format!("impl FnOnce({})", types.join(", "))));
    }
    parameters.extend(program.lengths.iter().map(|_| ("length".to_owned(), "usize".to_owned())));
    let each = |is_kept: bool, text: &dyn Fn(&str, &str) -> String| {
        String::from_iter(
            parameters
                .iter()
                .filter(|own| !is_kept || own.0 != "fill")
                .map(|(name, ty)| text(name, ty)),
        )
    };

    let types = one_or_tuple(
        program.outputs.iter().map(|own| format!("&'a {}", array_type(&own.ty))).collect(),
    );
    let values = one_or_tuple(
        program
            .outputs
            .iter()
            .map(|own| {
                nested(&own.ty, &format!("&self.arena.0.0[{:?}]", program.output_range(own)))
            })
            .collect(),
    );
    let [result, ok] = [true, false].map(|is_type| {
        move |own: &str| {
            error.map_or(own.to_owned(), |error| {
                if is_type { format!("Result<{own}, {error}>") } else { format!("Ok({own})") }
            })
        }
    });
    let errors =
        error.map_or("", |_| "\n///\n/// # Errors\n/// If an index or a value is out of range.");
    vec![
        (
            "PARAMETERS",
            each(false, &|name, ty| {
                format!("    {name}: {},\n", ty.replace("&'b ", "&").replace("'b", "'_"))
            }),
        ),
        ("BORROWED", each(false, &|name, ty| format!("    {name}: {ty},\n"))),
        ("ARGUMENTS", each(false, &|name, _| format!(", {name}"))),
        ("FIELDS", each(true, &|name, ty| format!("    {name}: {ty},\n"))),
        ("NAMES", each(true, &|name, _| format!(", {name}"))),
        ("FILL", fill),
        ("RETURNS", result(&types)),
        ("ADVANCED", result("bool")),
        ("DONE", ok("self.next == STEPS")),
        ("FINISH", format!("        {}", ok(&values))),
        ("CHECK", error.map_or("", |_| "?").to_owned()),
        ("ERRORS", errors.to_owned()),
        ("METHOD_ERRORS", errors.replace('\n', "\n    ")),
    ]
}
