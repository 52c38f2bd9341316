//! Writes a program as `no_std` Rust. Nothing in the result depends on this machine's CPU.

use std::collections::HashMap;
use std::fmt::Write;
use std::io::Write as _;
use std::ops::Range;
use std::path::Path;

use super::place::ALIGNMENT;
use super::program::{Argument, Form, Kernel, Port, Program, Slot, Step};
use super::summary::StepSummary;
use crate::io::{atomic, build_inputs};
use crate::{DType, Error, Result};

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::op("emit", &[], reason))
}

pub fn for_cargo(program: &Program, name: &str) -> Result<()> {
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
    to_folder(program, Path::new(&folder), name)
}

pub fn to_folder(program: &Program, folder: &Path, name: &str) -> Result<()> {
    if name.is_empty()
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return refuse(format!(
            "the name {name:?} may have only ASCII letters, digits, `_` and `-`"
        ));
    }
    if let Some((port, _)) = program.outputs.iter().find(|(port, _)| port.len() == 0) {
        return refuse(format!("an output of shape {:?} has no elements", port.sizes));
    }
    let mut emitter = Emitter {
        program,
        weights: Vec::new(),
        stored: HashMap::new(),
        definitions: String::new(),
        body: String::new(),
        scratch: Vec::new(),
    };
    for (index, step) in program.steps.iter().enumerate() {
        emitter.step(index, step)?;
    }
    let code = emitter.module(name);
    for (extension, contents) in [("weights", emitter.weights.as_slice()), ("rs", code.as_bytes())]
    {
        let path = folder.join(format!("{name}.{extension}"));
        atomic::replace(&path, |file| file.write_all(contents)).map_err(Error::io(&path))?;
    }
    Ok(())
}

struct Emitter<'a> {
    program: &'a Program,
    /// Little-endian.
    weights: Vec<u8>,
    /// Where in `weights` each constant is.
    stored: HashMap<usize, Range<usize>>,
    definitions: String,
    body: String,
    /// What each step needs that takes scratch. That depends on the CPU which the code is built for.
    scratch: Vec<String>,
}

/// Appends a line to a string.
macro_rules! push_line {
    ($to:expr, $($format:tt)*) => { writeln!($to, $($format)*).expect("writing to a string cannot fail") };
}

fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::ComplexF32 => "::shapewise::Complex<f32>",
        DType::ComplexF64 => "::shapewise::Complex<f64>",
        other => other.name(),
    }
}

/// The name of the type that stands for `dtype` in an arena.
fn stored_as(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "u8",
        DType::F16 | DType::BF16 => "u16",
        other => type_name(other),
    }
}

/// `[[f32; 10]; 1]` for the shape `[1, 10]`.
fn array_type(port: &Port) -> String {
    port.sizes
        .iter()
        .rev()
        .fold(type_name(port.dtype).to_owned(), |inner, size| format!("[{inner}; {size}]"))
}

/// `input` if there is one, and else `input_0`, `input_1` and so on.
fn numbered(name: &str, index: usize, count: usize) -> String {
    if count == 1 { name.to_owned() } else { format!("{name}_{index}") }
}

fn one_or_tuple(items: Vec<String>) -> String {
    if items.len() == 1 { items.concat() } else { format!("({})", items.join(", ")) }
}

impl Emitter<'_> {
    /// The place of a constant in `weights`.
    fn constant(&mut self, constant: usize, dtype: DType) -> Range<usize> {
        let (program, weights) = (self.program, &mut self.weights);
        let store = || {
            let start = weights.len().next_multiple_of(ALIGNMENT);
            weights.resize(start, 0);
            weights.extend(&*program.constants[constant]);
            if cfg!(target_endian = "big") {
                weights[start..].chunks_mut(dtype.part().size()).for_each(<[u8]>::reverse);
            }
            start..weights.len()
        };
        self.stored.entry(constant).or_insert_with(store).clone()
    }

    fn argument(&mut self, step: &Step, index: usize) -> String {
        let Argument { slot, offset, dtype, form } = step.arguments[index];
        let get = |place: &str, bytes: Range<usize>| {
            format!("{place}.get::<{}>({:?})", stored_as(dtype), bytes.start + offset..bytes.end)
        };
        let slice = match slot {
            Slot::Buffer(buffer) if buffer == step.out => return "rt::Operand::Output".to_owned(),
            Slot::Buffer(buffer) => get("rest", self.program.range(buffer)),
            Slot::Constant(constant) => get("WEIGHTS", self.constant(constant, dtype)),
            Slot::Input(input) if offset == 0 => {
                numbered("input", input, self.program.inputs.len())
            }
            Slot::Input(input) => format!(
                "{}.split_at({}).1",
                numbered("input", input, self.program.inputs.len()),
                offset / dtype.size()
            ),
            Slot::Absent => "&[]".to_owned(),
        };
        match form {
            Form::Slice => slice,
            Form::Aligned => format!("rt::Operand::Slice({slice})"),
            Form::Repeated => format!("rt::Operand::Scalar({slice}[0])"),
        }
    }

    fn step(&mut self, index: usize, step: &Step) -> Result<()> {
        let (summary, dtype) = (StepSummary::of(step), step.arguments[0].dtype);
        let kernel = &step.kernel;
        let Some((kind, value)) = kernel.definition() else {
            return refuse(format!(
                "`{}` of {} in {dtype} has no planned step, so it runs only on a host",
                step.name,
                summary.input_shapes()
            ));
        };
        let about = format!("{}: {} to {:?}", step.name, summary.input_shapes(), summary.output);
        push_line!(
            self.definitions,
            "\n// {about}\n#[allow(clippy::approx_constant, clippy::unreadable_literal)]\nconst STEP_{index}: rt::{kind} = {value};"
        );

        let mut arguments: String = (0..step.arguments.len())
            .map(|index| format!("        {},\n", self.argument(step, index)))
            .collect();
        if kernel.scratch_bytes().is_some() {
            arguments += "        scratch,\n";
            self.scratch.push(format!("STEP_{index}.scratch_bytes()"));
        }
        let rest = if arguments.contains("rest.") { "rest" } else { "_" };
        let check = match step.can_fail() {
            true => "?",
            false if kernel.checks_indices() => ".ok()",
            false => "",
        };
        let (out, range) = (stored_as(step.port.dtype), self.program.range(step.out));
        push_line!(
            self.body,
            "\n    // {about}\n    let (out, {rest}) = rt::split::<{out}>(arena, {range:?});"
        );
        push_line!(
            self.body,
            "    STEP_{index}.run(\n        context,\n{arguments}        out,\n    ){check};"
        );
        Ok(())
    }

    /// The parameters of `run`, and the statements that flatten those that steps read.
    fn inputs(&self) -> (String, String) {
        let (program, mut parameters, mut statements) =
            (self.program, String::new(), String::new());
        for (index, port) in program.inputs.iter().enumerate() {
            let name = numbered("input", index, program.inputs.len());
            let is_read = program
                .steps
                .iter()
                .flat_map(|step| &step.arguments)
                .any(|argument| argument.slot == Slot::Input(index));
            push_line!(
                parameters,
                "    {}{name}: &{},",
                if is_read { "" } else { "_" },
                array_type(port)
            );
            let flat = match port.sizes.len() {
                0 => format!("::core::slice::from_ref({name})"),
                1 => format!("{name}.as_slice()"),
                rank => format!("{name}{}", ".as_flattened()".repeat(rank - 1)),
            };
            match port.dtype {
                _ if !is_read => {}
                DType::Bool => push_line!(statements, "    let {name} = rt::bytes_of({flat});"),
                _ => push_line!(statements, "    let {name} = {flat};"),
            }
        }
        (parameters, statements)
    }

    /// The type that `run` returns, and the statements that end it.
    fn outputs(&self) -> (String, String) {
        let (program, mut statements) = (self.program, String::new());
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (index, (port, _)) in program.outputs.iter().enumerate() {
            let name = numbered("output", index, program.outputs.len());
            push_line!(
                statements,
                "    let {name} = rt::values_of::<{}>(&arena[{:?}]);",
                type_name(port.dtype),
                program.output_range(index)
            );
            let nested: String =
                port.sizes.iter().rev().map(|size| format!(".as_chunks::<{size}>().0")).collect();
            types.push(format!("&'a {}", array_type(port)));
            values.push(format!("&{name}{nested}[0]"));
        }
        let (types, values) = (one_or_tuple(types), one_or_tuple(values));
        let checks_values =
            program.steps.iter().any(|step| matches!(step.kernel, Kernel::Check(_)));
        let error = if checks_values { "RunError" } else { "IndexError" };
        match program.steps.iter().any(Step::can_fail) {
            true => (
                format!("Result<{types}, ::shapewise::{error}>"),
                format!("{statements}    Ok({values})"),
            ),
            false => (types, format!("{statements}    {values}")),
        }
    }

    fn module(&self, name: &str) -> String {
        let ((parameters, flatten), (returns, finish)) = (self.inputs(), self.outputs());
        let errors = if returns.starts_with("Result") {
            "\n///\n/// # Errors\n/// If an index or a value is out of range."
        } else {
            ""
        };
        let tensors = self.program.arena_bytes;
        let (arena, split) = match self.scratch.as_slice() {
            [] => (tensors.to_string(), String::new()),
            each => (
                format!("{tensors} + rt::room_for(&[{}])", each.join(", ")),
                format!("    let (arena, scratch) = arena.split_at_mut({tensors});\n"),
            ),
        };
        let values = [
            ("VERSION", env!("CARGO_PKG_VERSION")),
            ("NAME", name),
            ("ARENA", &arena),
            ("WEIGHTS", &self.weights.len().to_string()),
            ("DEFINITIONS", &self.definitions),
            ("ERRORS", errors),
            ("PARAMETERS", &parameters),
            ("RETURNS", &returns),
            ("BODY", &format!("{split}{flatten}{}\n{finish}", self.body)),
        ];
        values.iter().fold(include_str!("emitted.rs.in").to_owned(), |code, (key, value)| {
            code.replace(&format!("@{key}@"), value)
        })
    }
}
